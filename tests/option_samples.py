"""Random option terms, for the tests of tad.options."""

import torch


def uniform(low, high, count):
    return low + (high - low) * torch.rand(count, dtype=torch.float64)


def leaves(values, device, dtype=torch.float64):
    return [torch.tensor(x, dtype=dtype, device=device, requires_grad=True) for x in values]


def gradients(result, inputs, **options):
    return torch.stack(torch.autograd.grad(result.sum(), inputs, **options))


def out_of_the_money(count, dtype, largest_vol):
    """Strikes on a unit spot, total volatilities, and how many of those each strike is away.

    Prices reach down to the dtype's smallest.
    """
    reach = 35 if dtype == torch.float64 else 11
    vol = (largest_vol * 10 ** uniform(-5, 0, count)).to(dtype)
    strike = (reach * uniform(-1, 1, count) ** 3 * vol).clamp(-reach, reach).exp().to(dtype)
    return strike, vol, strike.double().log().abs() / vol
