"""Small books and curves for the tests of the public interface."""

import torch

import tensorad_torch as tad

from . import references

KNOTS = [0.25, 1.0, 2.0, 5.0, 10.0, 30.0]
RATES = [0.030, 0.033, 0.036, 0.038, 0.042, 0.047]


def f64(values, device="cpu", requires_grad=False):
    return torch.tensor(values, dtype=torch.float64, device=device, requires_grad=requires_grad)


def curve_on(device, interpolation="linear_zero"):
    return tad.Curve(KNOTS, RATES, interpolation, device=device)


def ragged(bonds, device="cpu", longest=40):
    """Times, amounts and offsets of coupon bonds of random lengths."""
    counts = torch.randint(1, longest + 1, (bonds,))
    offsets = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    number = torch.arange(offsets[-1]) - offsets[:-1].repeat_interleave(counts)
    times = 0.5 * number + 0.05 + 0.4 * torch.rand(len(number), dtype=torch.float64)
    amounts = 1 + 2 * torch.rand_like(times)
    amounts[offsets[1:] - 1] += 100
    return times.to(device), amounts.to(device), offsets.to(device)


def plain_price(times, amounts, offsets, spread=0.0, rates=None, compounding=0):
    return references.price(
        references.Flows.ragged(times, amounts, offsets),
        torch.as_tensor(spread, dtype=torch.float64, device=times.device),
        knots=f64(KNOTS, times.device),
        zero_rates=f64(RATES, times.device) if rates is None else rates,
        interpolation=0,
        compounding=compounding,
    )


def assert_close(actual, expected, tolerance=1e-10):
    expected = torch.as_tensor(expected, dtype=actual.dtype, device=actual.device)
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)
