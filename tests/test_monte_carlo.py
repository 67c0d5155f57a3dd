"""`price` under GBM: closed forms, batches, seeds and bad input."""

import math

import numpy as np
import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.mc import GBM, Asian, European

from . import mc_references
from .books import assert_close, f64

CONTRACT = {
    "spot": 100,
    "rate": 0.05,
    "vol": 0.25,
    "dividend": 0.02,
    "strike": 105,
    "maturity": 1.5,
}
MODEL = GBM(100.0, 0.05, 0.2)


def simulate(spot, rate, vol, dividend, strike, maturity, *, steps, kind, **options):
    payoff = European(strike, kind) if steps == 1 else Asian(strike, kind, "geometric")
    return tad.mc.price(GBM(spot, rate, vol, dividend), payoff, maturity, steps=steps, **options)


@pytest.mark.parametrize("steps", [1, 13, 252], ids=["european", "asian13", "asian252"])
@pytest.mark.parametrize("kind", ["call", "put"])
def test_price_and_every_greek_match_the_closed_form(steps, kind, device, dtype):
    runs = 64
    leaves = [torch.full((runs,), float(x), dtype=dtype, device=device) for x in CONTRACT.values()]
    leaves = [x.requires_grad_() for x in leaves]
    estimate = simulate(*leaves, steps=steps, kind=kind, paths=20_000, seed=torch.arange(runs))
    samples = torch.stack([estimate.value, *torch.autograd.grad(estimate.value.sum(), leaves)])

    exact = [f64(x, device, requires_grad=True) for x in CONTRACT.values()]
    value = mc_references.geometric_asian(*exact, steps, kind)
    truths = torch.stack([value, *torch.autograd.grad(value, exact)])
    errors = samples.std(1) / math.sqrt(runs)
    assert ((samples.mean(1) - truths).abs() < 4 * errors).all()
    assert (errors < 0.01 * truths.abs()).all()


def test_the_95_percent_interval_covers_95_percent(device):
    value, stderr = simulate(
        *CONTRACT.values(), steps=1, kind="call", paths=4096, device=device, seed=torch.arange(2000)
    )
    truth = mc_references.geometric_asian(*(f64(x) for x in CONTRACT.values()), 1, "call")
    assert 0.935 < ((value - truth).abs() < 1.96 * stderr).double().mean() < 0.965


def test_without_time_or_volatility_the_value_is_intrinsic(device):
    vol, maturity = f64([0.2, 0.0], device, True), f64([0.0, 2.0], device, True)
    spot = f64([110.0, 110.0], device, True)
    value, stderr = tad.mc.price(GBM(spot, 0.05, vol), European(100), maturity, paths=1000, seed=0)
    assert_close(value, [10, 110 - 100 * math.exp(-0.1)])
    assert_close(stderr, [0, 0], 1e-7)
    value.sum().backward()
    assert_close(spot.grad, [1, 1])
    assert vol.grad.isfinite().all()
    assert maturity.grad[0].isnan()  # no pathwise estimate exists there
    assert_close(maturity.grad[1], 5 * math.exp(-0.1))


def test_float32_does_not_drift_over_many_steps(device):
    steps = 1_000_000
    value = tad.mc.price(GBM(1.0, 0.0, 0.0, -0.3), Asian(0), 1, paths=2, steps=steps, device=device)
    assert value.value.item() == pytest.approx(math.expm1(0.3) / 0.3, rel=3e-6)


def test_a_batch_shares_its_random_numbers(device):
    strikes, vols = f64([90, 100, 110], device), f64([[0.1], [0.3]], device)

    def value(vol, strike):
        return tad.mc.price(
            GBM(100, 0.03, vol), Asian(strike), 1, paths=3000, steps=5, seed=9
        ).value

    singly = [[value(vol[0], strike).item() for strike in strikes] for vol in vols]
    assert_close(value(vols, strikes), singly, 1e-12)


def test_seeds(device):
    def value(seed):
        return tad.mc.price(MODEL, European(100), 1, paths=999, seed=seed, device=device).value

    assert value(5) == value(torch.tensor(5)) != value(6)
    assert value(2**64 - 1) == value(-1) != value(2**32 - 1)
    torch.manual_seed(1)
    first, second = value(None), value(None)
    torch.manual_seed(1)
    assert value(None) == first != second
    assert (first.device.type, first.dtype) == (device, torch.float32)


def test_backward_sees_the_draws_of_forward(device):
    spot, strike = f64(100.0, device, True), f64(100.0, device, True)
    value = tad.mc.price(GBM(spot, 0.05, 0.2), Asian(strike), 1, paths=500, steps=7).value
    value.backward()
    assert_close(spot * spot.grad + strike * strike.grad, value, 1e-12)  # it is homogeneous


def test_a_bad_tensor_value_gives_nan_in_its_contract_and_validate_names_it(device):
    spot, vols = f64(100.0, device, True), f64([0.2, -0.2, math.nan], device)
    model = GBM(spot, 0.05, vols)
    value, stderr = tad.mc.price(model, European(100), 1, paths=100)
    assert value.isnan().tolist() == stderr.isnan().tolist() == [False, True, True]
    value[0].backward()
    assert 0 < spot.grad < 1
    with pytest.raises(ValueError, match=r"mc.GBM: vol\[1\] must be finite and not negative"):
        tad.validate(model)


def test_a_call_beyond_the_reach_of_its_paths_says_so(device):
    """Every path ends near zero, which would give 0 with a standard error of 0 for 100."""
    model = GBM(100, 0.0, f64(20.0, device))
    assert tad.mc.price(model, European(100), 1, paths=10_000).value.isnan()
    assert_close(tad.mc.price(model, European(100, "put"), 1, paths=10_000).value, 100.0)
    with pytest.raises(ValueError, match="10000 paths cannot reach the tail"):
        tad.mc.price(GBM(100, 0.0, 20), European(100), 1, paths=10_000)


def priced(payoff=None, maturity=1.0, **options):
    return lambda: tad.mc.price(MODEL, payoff or European(100), maturity, **{"paths": 9} | options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: GBM(100, 0.05, -0.2),
            ValueError,
            "vol must be finite and not negative, but is -0.2",
        ),
        (lambda: European(100, "straddle"), ValueError, "kind must be one of 'call', 'put'"),
        (lambda: Asian(100, average="harmonic"), ValueError, "average must be one of"),
        (priced(type("Capped", (European,), {})(100)), TypeError, "payoff must be one of"),
        (priced(paths=0), ValueError, "paths must be .* but is 0"),
        (priced(paths=10**30), ValueError, "paths must be from 1 to"),
        (priced(paths=1e6), TypeError, "paths must be an integer"),
        (priced(maturity=-1), ValueError, "maturity must be finite and not negative"),
        (priced(Asian(100)), ValueError, "steps or times must give the contract's dates"),
        (priced(Asian(100), steps=2**25), ValueError, "must be from 1 to 16777216"),
        (priced(seed=torch.tensor(1.0)), TypeError, "seed must be int64"),
        (priced(dtype=torch.float16), TypeError, "dtype must be"),
        (priced(sampler="halton"), ValueError, "sampler must be one of 'pseudo', 'sobol'"),
        (priced(antithetic=True), ValueError, "antithetic paths come in pairs, but paths is 9"),
        (priced(times=[0.5, 0.9]), ValueError, "times must end at the maturity"),
        (priced(times=[0.5, 0.2, 1.0]), ValueError, r"times\[1\] is 0.2 after 0.5"),
        (priced(times=[0.5, 1.0], steps=3), ValueError, "times must have steps=3 dates"),
        (priced(tad.mc.BestOf(100)), TypeError, "BestOf needs MultiGBM"),
        (priced(group=object()), TypeError, "group must be a torch.distributed process group"),
        (lambda: tad.mc.Barrier(100, 90, "out"), ValueError, "style must be one of"),
        (lambda: tad.mc.Bermudan(Asian(100)), TypeError, "payoff must be one of European"),
        (
            lambda: tad.mc.price(
                tad.mc.MultiGBM(1, 0, 0.2, np.eye(17)), tad.mc.BestOf(1), 1, paths=9
            ),
            ValueError,
            "1 to 16 assets, but there are 17",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.cuda
def test_cpu_and_gpu_draw_the_same_numbers(dtype):
    options = {"paths": 100_000, "steps": 50, "seed": 11, "dtype": dtype}
    on_cpu, on_gpu = (
        tad.mc.price(MODEL, Asian(100), 1, device=x, **options) for x in ("cpu", "cuda")
    )
    tolerance = 5e-6 if dtype == torch.float32 else 1e-13
    torch.testing.assert_close(on_gpu, on_cpu, rtol=tolerance, atol=0, check_device=False)
