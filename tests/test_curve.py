import math

import numpy as np
import pytest
import torch

import tensorad_torch as tad

from .books import assert_close, curve_on, f64

TENORS = [1 / 12, 0.25, 0.5, 0.75, 1, 2, 3, 5, 7, 10, 20, 30]
PAR_YIELDS = [0.037, 0.0372, 0.0378, 0.038, 0.0381, 0.039, 0.0393, 0.04, 0.042, 0.044, 0.05, 0.049]
both_interpolations = pytest.mark.parametrize("interpolation", ["linear_zero", "log_discount"])


def test_linear_zero_is_linear_inside_and_flat_outside(device):
    curve = tad.Curve([1, 3], [0.02, 0.04], device=device)
    assert_close(curve.zero_rate([0, 0.5, 1, 1.5, 3, 50]), [0.02, 0.02, 0.02, 0.025, 0.04, 0.04])
    assert_close(curve.discount(2), math.exp(-0.06), 1e-15)
    assert_close(curve.forward_rate(1, 3), 0.05, 1e-15)


def test_log_discount_has_constant_forwards_and_continues_the_last(device):
    curve = tad.Curve([1, 3], [0.02, 0.04], "log_discount", device=device)
    forwards = curve.forward_rate([0, 0.2, 1, 2, 3, 10], [0.5, 1, 1.5, 3, 4, 40])
    assert_close(forwards, [0.02, 0.02, 0.05, 0.05, 0.05, 0.05], 1e-14)
    assert_close(curve.discount(0), 1.0, 0)


def test_scenarios_lead_the_result(device):
    curve = tad.Curve([1, 3], [[0.02, 0.04], [0.03, 0.07]], device=device)
    assert_close(
        curve.zero_rate([[1], [2], [3]]), [[[0.02], [0.03], [0.04]], [[0.03], [0.05], [0.07]]]
    )
    assert curve.discount(1.0).shape == (2,)


@both_interpolations
@pytest.mark.parametrize("frequency", [1, 2, 12])
def test_bootstrap_reprices_its_par_bonds(interpolation, frequency, device):
    curve = tad.Curve.from_par_yields(TENORS, PAR_YIELDS, frequency, interpolation, device=device)
    assert curve.times.tolist() == TENORS
    for tenor, quote in zip(TENORS, PAR_YIELDS, strict=True):
        dates = [tenor - j / frequency for j in range(math.ceil(tenor * frequency))]
        coupons = f64([quote * min(t, 1 / frequency) for t in dates], device)
        assert_close((coupons * curve.discount(dates)).sum() + curve.discount(tenor), 1.0, 1e-14)


@pytest.mark.parametrize("quote", [0.05, 0.0, -0.007])
def test_flat_par_yields_give_flat_zero_rates(quote, device):
    tenors = torch.arange(1, 361, dtype=torch.float64, device=device) / 2
    curve = tad.Curve.from_par_yields(tenors, quote)
    assert_close(curve.zero_rates, [2 * math.log1p(quote / 2)] * 360, 1e-12)


def test_host_numbers_stay_exact_beside_a_float32_tensor():
    curve = tad.Curve([0.1, 0.7], torch.tensor([0.25, 0.5]))
    assert curve.times.dtype == curve.zero_rates.dtype == torch.float32
    assert_close(curve.zero_rate(f64([0.4])), [0.375], 1e-16)
    assert curve.to(torch.float64).times.tolist() == [0.1, 0.7]


@pytest.mark.parametrize(
    "build",
    [
        lambda rates, _: tad.Curve([1, 3], rates),
        lambda rates, _: tad.Curve(np.array([1.0, 3.0]), rates),
        lambda rates, device: tad.Curve([1, 3], rates, dtype=torch.float64, device=device),
        lambda rates, device: tad.Curve([1, 3], rates).to(device, torch.float64),
    ],
)
def test_a_curve_follows_its_tensor_through_casts_and_moves(build, device):
    rates = torch.tensor([0.25, 0.5], requires_grad=True)
    curve = build(rates, device)
    with torch.no_grad():
        rates += 0.125
    assert_close(curve.zero_rate(2), 0.5)
    curve.zero_rate(2).backward()
    assert rates.grad.tolist() == [0.5, 0.5]


def test_a_masked_bad_time_or_scenario_spoils_no_gradient(device):
    rates = f64([[0.02, 0.04], [math.nan, 0.04]], device, requires_grad=True)
    t = f64([3, math.nan, 1], device, requires_grad=True)
    curve = tad.Curve([1, 3], rates)
    forwards = curve.forward_rate(1, t)
    assert forwards.isnan().tolist() == [[False, True, True], [True] * 3]
    (curve.discount(t)[0, 0] + forwards[0, 0]).backward()
    assert_close(rates.grad, [[-0.5, 1.5 - 3 * math.exp(-0.12)], [0, 0]])
    assert_close(t.grad, [-0.04 * math.exp(-0.12) - 0.005, 0, 0])


def test_to(device):
    moved = curve_on("cpu").to(device, torch.float32)
    assert (moved.times.dtype, moved.zero_rates.device.type) == (torch.float32, device)
    assert_close(moved.zero_rate(1.5), 0.0345, 1e-8)
    with pytest.raises(TypeError, match=r"float32 or torch\.float64, but is torch\.float16"):
        moved.to(torch.float16)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tad.Curve([1, 1], [0.1, 0.1]), r"times must rise, but times\[1\] is 1 after 1"),
        (lambda: tad.Curve([-1, 1], [0.1, 0.1]), r"times\[0\] must be finite and not negative"),
        (lambda: tad.Curve([0, 1], [0.1, 0.1], "log_discount"), "must be finite and positive"),
        (lambda: tad.Curve([], []), "times must be 1-D and not empty"),
        (lambda: tad.Curve([1, 2], [0.1] * 3), "zero_rates has 3 values .* there are 2 times"),
        (lambda: tad.Curve([1], [0.1], "cubic"), "interpolation must be one of .* but is 'cubic'"),
        (lambda: tad.Curve([1], [0.1]).forward_rate(2, 2), "t2 - t1 must be other than 0"),
        (
            lambda: tad.Curve.from_par_yields([1, 2], [0.05, 5.25]),
            r"\[1\] .* 5.25 percent, pass 0.0525",
        ),
        (lambda: tad.Curve.from_par_yields([1, 2], [-0.9, 0.9]), "no curve with positive discount"),
        (lambda: tad.Curve.from_par_yields([1], [0.05], 0), "frequency must be from 1 to 12"),
    ],
)
def test_bad_host_values_raise(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_bad_tensor_gives_nan_in_its_scenario_and_validate_names_it(device):
    quotes = f64([[0.05, 0.05], [0.05, 5.25]], device, requires_grad=True)
    curve = tad.Curve.from_par_yields([1, 2], quotes)
    assert curve.zero_rates.isnan().tolist() == [[False, False], [True, True]]
    curve.zero_rates[0].sum().backward()
    assert quotes.grad.isfinite().all()
    with pytest.raises(ValueError, match=r"par_yields\[1, 1\] .* 5.25 percent"):
        tad.validate(curve)


def test_unsorted_knots_in_a_tensor_give_nan(device):
    curve = tad.Curve(f64([1, 3, 2], device), [0.01, 0.02, 0.03])
    assert curve.discount([0.5, 2.5]).isnan().all()
    with pytest.raises(ValueError, match=r"times\[2\] is 2 after 3"):
        tad.validate(curve)
