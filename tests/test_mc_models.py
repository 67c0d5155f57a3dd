"""Heston, local volatility, curves and uneven dates, and `simulate`."""

import math

import numpy as np
import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.mc import (
    GBM,
    Asian,
    Barrier,
    Basket,
    Digital,
    European,
    Heston,
    LocalVol,
    Lookback,
    MultiGBM,
    greeks,
    price,
    simulate,
)

from . import mc_references
from .books import assert_close, f64
from .mc_tools import assert_within, leaves

FELLER_BROKEN = {
    "spot": 100.0,
    "rate": 0.0,
    "v0": 0.04,
    "kappa": 1.5,
    "theta": 0.04,
    "xi": 0.8,
    "rho": -0.7,
}


@pytest.mark.parametrize(
    ("model", "maturity", "strikes", "truths"),
    [
        (
            Heston(100, 0.01, 0.04, 4, 0.25, 1, -0.5, 0.02),
            1,
            [80, 100, 120],
            [26.774758743999, 16.070154917029, 9.024913483458],
        ),
        (Heston(100, 0, 0.16, 1, 0.16, 2, -0.8), 10, [200], [4.9521147]),
        (
            Heston(100, 0, 0.04, 0.5, 0.04, 1, -0.9),
            10,
            [70, 100, 140],
            [35.84976970, 13.08467014, 0.29577444],
        ),
    ],
    ids=["lewis", "kahl-jaeckel", "andersen"],
)
def test_published_heston_values(model, maturity, strikes, truths, device):
    """32 steps a year leave a bias of under a cent."""
    estimate = price(
        model, European(strikes), maturity, paths=2**17, steps=32 * maturity, seed=1, device=device
    )
    assert_within(estimate, truths, bias=0.01, precision=0.1)


def test_heston_greeks_with_the_feller_condition_broken(device, dtype):
    arguments = Heston(**FELLER_BROKEN), European(100), 1.0
    own = {"paths": 2**20, "steps": 50, "seed": 1, "device": device, "dtype": dtype}
    assert_within(price(*arguments, **own), 6.228, bias=0.005)
    found = greeks(*arguments, **own)
    assert found["v0"].value.item() == pytest.approx(46.301, rel=0.03)
    assert found["xi"].value.item() == pytest.approx(-2.48679, rel=0.03)
    x = leaves(FELLER_BROKEN | {"dividend": 0.0, "strike": 100.0, "maturity": 1.0}, device)
    exact = torch.autograd.grad(tad.options.heston(**x), list(x.values()))
    for name, truth in zip(x, exact, strict=True):
        assert found[name].value.item() == pytest.approx(truth.item(), rel=0.03), name


def test_heston_gamma_and_vanna(device):
    runs = 32

    def slopes_of_delta(value, x):
        (delta,) = torch.autograd.grad(value.sum(), x["spot"], create_graph=True)
        return torch.stack(torch.autograd.grad(delta.sum(), (x["spot"], x["v0"])))

    x = leaves({name: [value] * runs for name, value in FELLER_BROKEN.items()}, device)
    estimate = price(Heston(**x), European(100), 1, paths=4096, steps=50, seed=torch.arange(runs))
    samples, point = slopes_of_delta(estimate.value, x), leaves(FELLER_BROKEN, device)
    truth = slopes_of_delta(tad.options.heston(**point, strike=100, maturity=1), point).cpu()
    assert_within(
        (samples.mean(1), samples.std(1) / runs**0.5),
        truth,
        0.02 * truth.abs(),
        precision=f64([1e-4, 0.03]),
    )


def test_heston_without_noise_of_its_own_says_which_greeks_it_lacks(device):
    model, own = (
        Heston(**FELLER_BROKEN | {"rho": -1.0}),
        {"paths": 999, "steps": 20, "device": device},
    )
    european, jumping = (greeks(model, x, 1, **own) for x in (European(100), Digital(100)))
    assert {name for name, x in european.items() if x.value.isnan()} == {"rho"}
    assert all(x.value.isnan() for x in jumping.values())


@pytest.mark.parametrize(
    ("monitoring", "steps", "substeps"),
    [("continuous", 25, 1), ("discrete", 12, 1), ("discrete", 4, 5)],
)
def test_a_barriers_greeks_where_hestons_variance_reaches_zero(monitoring, steps, substeps, device):
    """There the drift alone carries paths over the barrier, which is most of the delta."""
    point, payoff = (
        FELLER_BROKEN | {"rate": 0.05},
        Barrier(100, 115, "up-and-out", monitoring=monitoring),
    )
    own = {"paths": 2**18, "steps": steps, "substeps": substeps, "seed": 1, "device": device}
    found = greeks(Heston(**point), payoff, 1.0, **own)
    for name, step in {"spot": 0.5, "rate": 0.005, "xi": 0.04}.items():
        bumped = Heston(**point | {name: f64([point[name] - step, point[name] + step], device)})
        slope = price(bumped, payoff, 1.0, **own).value.diff().item() / (2 * step)
        assert_within(found[name], slope, bias=0.05 * abs(slope), precision=0.1 * abs(slope))


def missing_greeks(model, payoff, device):
    found = greeks(model, payoff, 1.0, paths=999, steps=20, seed=1, device=device)
    assert price(model, payoff, 1.0, paths=999, steps=20, device=device).value.isfinite()
    return {name for name, x in found.items() if x.value.isnan().any()}


@pytest.mark.parametrize("size", [0.0, 1e-9])
@pytest.mark.parametrize("name", ["kappa", "theta"])
def test_a_variance_that_sticks_at_zero_has_no_greek_by_its_pull(name, size, device):
    model = Heston(**FELLER_BROKEN | {name: size})
    assert name in missing_greeks(model, European(100), device) <= {"kappa", "theta"}
    assert "spot" in missing_greeks(model, Barrier(100, 115, "up-and-out"), device)


def test_a_jump_has_no_greeks_where_local_volatility_is_zero(device):
    model = LocalVol(100, 0.03, [0, 0.5, 0.6], [100], [[0.2], [0.2], [0.0]])
    assert not missing_greeks(model, European(100), device)
    for payoff in (Digital(100), Barrier(100, 115, "up-and-out")):
        assert "spot" in missing_greeks(model, payoff, device)


@pytest.mark.parametrize(
    ("model", "payoff", "maturity", "is_reached"),
    [
        (LocalVol(100, 0, [0, 0.01, 0.02], [100], [[1.5], [1.5], [0.2]]), European(100), 10, True),
        (LocalVol(100, 0, [0, 0.01], [100], [[0.2], [20.0]]), European(100), 1, False),
        (Heston(100, 0.03, 0.04, 1.5, 20.0, 0.5, -0.7), European(100), 5, False),
        (GBM(100, 0, 2.0), Barrier(100, 150, "up-and-out"), 6, True),
        (GBM(100, 0, [20.0]), Lookback(kind="put"), 1, False),
        (MultiGBM([100, 100], 0, [8, 8], np.eye(2).tolist()), Basket(0, [1, -1], "put"), 1, False),
        (MultiGBM([100, 100], 0, [1, 1], np.eye(2).tolist()), Basket(0, [1, -1], "put"), 1, True),
    ],
)
def test_a_value_in_a_tail_that_no_path_reaches_is_nan(model, payoff, maturity, is_reached, device):
    value = price(model, payoff, maturity, paths=10_000, steps=20, device=device).value
    assert value.isfinite() == is_reached


def test_a_date_at_time_zero_is_bad_in_a_tensor_too(device):
    times = f64([[0.01, 0.5, 1], [0, 0.5, 1]], device)
    value = price(GBM(100, 0, 0.2), Asian(100), 1.0, paths=64, times=times).value
    assert value.isnan().tolist() == [False, True]


@pytest.mark.parametrize("payoff", [Barrier(100, 90, "down-and-out"), Lookback(100)])
def test_continuous_monitoring_follows_a_curve_between_dates(payoff, device):
    model = GBM(100, tad.Curve([0.25, 1, 5], f64([0, 0.01, 0.06], device)), 0.15)
    one, many = (price(model, payoff, 5.0, paths=2**16, steps=n, seed=n) for n in (1, 200))
    assert_within(one, many.value, bias=4 * many.stderr.item(), precision=0.2)


def test_the_martingale_correction_holds_on_long_steps(device):
    model = Heston(100, 0.0, 0.09, 0.5, 0.09, 1.0, -0.9)
    assert_within(
        price(model, European(0), 8, paths=2**18, steps=4, seed=1, device=device),
        100,
        precision=0.2,
    )


def test_local_vol_in_time_alone_is_black_scholes_with_its_vegas(device):
    vols = f64([[0.1], [0.3], [0.2]], device, requires_grad=True)
    model = LocalVol(100.0, 0.03, [0.25, 0.5, 1.0], [100.0], vols)
    middles = (torch.arange(24).to(vols) + 0.5) / 24
    hats = mc_references._hats(middles, f64([0.25, 0.5, 1.0], device))
    exact = tad.options.black_scholes(100.0, 105.0, 1.0, 0.03, (hats @ vols).square().mean().sqrt())
    own = {"paths": 2**17, "steps": 24, "seed": 1}
    assert_within(price(model, European(105), 1, **own), exact, precision=0.05)
    assert_within(
        greeks(model, European(105), 1, **own)["vols"],
        torch.autograd.grad(exact, vols)[0],
        precision=0.3,
    )


def test_local_vol_in_spot_is_a_normal_model(device, dtype):
    """A volatility of 20 / S makes the spot Brownian. 100 Euler steps are within a cent."""
    spots = np.geomspace(10, 250, 300)
    model, strikes = LocalVol(100.0, 0.0, [0.0], spots, 20 / spots[None]), f64([80, 100, 130])
    d = (100 - strikes) / 20
    density = torch.exp(-(d**2) / 2) / math.sqrt(2 * math.pi)
    arguments = model, European(strikes), 1.0
    own = {"paths": 2**16, "steps": 100, "seed": 1, "device": device, "dtype": dtype}
    assert_within(price(*arguments, **own), 20 * (d * torch.special.ndtr(d) + density), 0.01, 0.08)
    found = greeks(*arguments, **own)
    assert_within(found["spot"], torch.special.ndtr(d), 0.002, precision=0.004)
    by_scale = (found["vols"].value * torch.tensor(20 / spots, device=device)).sum((-2, -1))
    assert_close(by_scale, 20 * density, 0.25)


def test_a_curve_and_uneven_dates_give_rho_by_knot(device):
    rates, times = f64([0.01, 0.05, 0.03], device, True), f64([0.1, 0.15, 0.9, 1.6, 2.0], device)
    curve = tad.Curve([0.5, 1.5, 3.0], rates)
    mean = math.log(100) + ((curve.zero_rate(times) - 0.25**2 / 2) * times).mean()
    deviation = 0.25 * torch.minimum(times, times[:, None]).mean().sqrt()
    d2 = (mean - math.log(100)) / deviation
    asset = torch.exp(mean + deviation**2 / 2) * torch.special.ndtr(d2 + deviation)
    exact = curve.discount(2.0) * (asset - 100 * torch.special.ndtr(d2))
    (rhos,) = torch.autograd.grad(exact, rates)

    arguments = GBM(100.0, curve, 0.25), Asian(100, average="geometric"), 2.0
    own = {"paths": 2**17, "times": times.tolist(), "seed": 1}
    estimate, found = price(*arguments, **own), greeks(*arguments, **own)["rate"]
    assert_within(estimate, exact, precision=0.05)
    assert_within(found, rhos, precision=0.2)
    assert_close(torch.autograd.grad(estimate.value, rates)[0], found.value, 1e-10)


def test_a_curves_scenarios_are_the_batch(device):
    curves = tad.Curve([1.0], f64([[0.01], [0.05]], device))
    values = (
        price(GBM(100, rate, 0.2), Asian(100), 1, paths=999, steps=3, seed=1).value
        for rate in (curves, f64([0.01, 0.05], device))
    )
    assert_close(*values)


MODELS = {
    "gbm": GBM(100.0, 0.05, 0.3, 0.01),
    "heston": Heston(**FELLER_BROKEN | {"rate": 0.05, "dividend": 0.01}),
    "local_vol": LocalVol(
        100.0, 0.05, [0, 1], [80, 100, 130], [[0.4, 0.3, 0.25], [0.3, 0.2, 0.2]], 0.01
    ),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("sampler", ["pseudo", "sobol"])
@pytest.mark.parametrize("antithetic", [False, True])
def test_simulate_has_the_draws_of_price(model, sampler, antithetic, device):
    """A discrete lookback hides no noise, so its value is the plain mean over the paths."""
    own = {
        "paths": 640,
        "times": [0.1, 0.5, 2.0],
        "substeps": 1 + 2 * (type(model) is not GBM),
        "seed": 5,
        "sampler": sampler,
    }
    own |= {"antithetic": antithetic, "device": device, "dtype": torch.float64}
    paths = simulate(model, 2.0, **own)
    assert paths.spot.shape == (640, 4)
    assert paths.spot[:, 0].eq(100).all()
    assert (paths.variance is not None) == (type(model) is Heston)
    cash = math.exp(-0.1) * (paths.spot.amax(1) - 90)
    estimate = price(model, Lookback(90, monitoring="discrete"), 2.0, **own)
    assert_close(estimate.value, cash.mean())
    pairs = cash.view(1 + antithetic, -1).mean(0)
    independent = pairs.view(-1, 32).mean(0) if sampler == "sobol" else pairs
    assert_close(estimate.stderr, independent.std() / len(independent) ** 0.5)


def test_simulated_assets_have_their_covariance(device):
    correlation = f64([[1, 0.6, -0.3], [0.6, 1, 0], [-0.3, 0, 1]], device)
    vols = f64([0.1, 0.2, 0.3], device)
    spots = simulate(
        MultiGBM([[1.0], [2.0]], 0.0, vols, correlation),
        2.0,
        paths=2**16,
        steps=2,
        sampler="sobol",
        seed=1,
    ).spot
    assert spots.shape == (2, 2**16, 3, 3)
    assert_close(spots[1, :, -1].mean(0), [2, 2, 2], 2e-3)
    assert_close(spots[0, :, -1].log().T.cov(), 2 * vols[:, None] * vols * correlation, 5e-4)


def test_simulate_saves_no_paths_for_backward(device):
    saved, vol = [], f64(0.2, device, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.append(x.numel()) or x, lambda x: x
    ):
        spots = simulate(GBM(100.0, 0.0, vol), 1.0, paths=1000, steps=50).spot
    assert max(saved) == 1
    spots[:, -1].log().sum().backward()
    assert_close(vol.grad, ((torch.log(spots[:, -1] / 100) + 0.02) / 0.2 - 0.2).sum(), 1e-9)


BAD_TENSORS = [
    (
        lambda t: Heston(100, 0, 0.04, 1, 0.04, 0.5, t([-0.5, -1.5])),
        r"rho\[1\] must be from -1 to 1",
    ),
    (
        lambda t: Heston(100, 0, t([0.04, -0.04]), 1, 0.04, 0.5, 0),
        r"v0\[1\] must be finite and not neg",
    ),
    (lambda t: LocalVol(100, 0, [0], t([[90, 110], [110, 90]]), [[0.2, 0.3]]), "spots must rise"),
    (
        lambda t: LocalVol(100, 0, [0], [90, 110], t([[[0.2, 0.3]], [[0.2, -0.3]]])),
        r"vols\[1, 0, 1\]",
    ),
    (
        lambda t: MultiGBM(100, 0, 0.2, t([[[1, 0.5], [0.5, 1]], [[1, 1.5], [1.5, 1]]])),
        r"correlation\[1\] must be positive definite",
    ),
    (lambda t: MultiGBM(100, 0, 0.2, t([[[1, 0], [0, 1]], [[0.04, 0], [0, 0.04]]])), "diagonal"),
    (
        lambda t: MultiGBM(100, 0, 0.2, t([[[1, 0], [0, 1]], [[1.04, 1.02], [1.02, 1.04]]])),
        "positive definite",
    ),
    (lambda t: MultiGBM(100, 0, t([[0.2, 0.2], [0.2, -0.2]]), np.eye(2)), r"vol\[1, 1\]"),
]


@pytest.mark.sanitizer
@pytest.mark.parametrize(("build", "message"), BAD_TENSORS)
def test_a_bad_model_raises_or_gives_nan_in_its_own_contract(build, message, device):
    with pytest.raises(ValueError, match=message):
        build(np.array)
    model = build(lambda x: f64(x, device))
    model.spot = f64(100.0, device, requires_grad=True)
    payoff = tad.mc.BestOf(100) if type(model) is MultiGBM else European(100)
    value = price(model, payoff, 1, paths=64, steps=3).value
    spots = simulate(model, 1, paths=64, steps=3).spot
    assert value.isnan().tolist() == [False, True]
    assert spots[0].isfinite().all()
    assert spots[1].isnan().all()
    (value[0] + spots[0].mean()).backward()
    assert model.spot.grad > 1
    with pytest.raises(ValueError, match=message):
        tad.validate(model)
