"""Each payoff's value and Greeks against published values, closed forms and QuantLib."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from tensorad_torch.mc import (
    GBM,
    Asian,
    Barrier,
    Basket,
    Bermudan,
    BestOf,
    Digital,
    European,
    Lookback,
    MultiGBM,
    WorstOf,
    greeks,
    price,
)

from . import mc_references
from .books import assert_close, f64
from .mc_tools import (
    assert_within,
    black_scholes_models,
    digital,
    every_model,
    leaves,
    options,
    slopes,
)

MARKET = {"spot": 100.0, "rate": 0.08, "vol": 0.25, "dividend": 0.04}


@every_model
def test_a_digital_has_its_delta(model, device, dtype):
    arguments = black_scholes_models(100.0, 0.05, 0.2, 0.0)[model], Digital(100), 1.0
    own = options(device, steps=8, dtype=dtype)
    assert_within(price(*arguments, **own), 0.5323248, precision=2e-3)
    assert_within(greeks(*arguments, **own)["spot"], 0.0187620, precision=3e-4)


CLOSED_FORMS = {
    "european": (European, 1, lambda **x: mc_references.geometric_asian(**x, steps=1, kind="call")),
    "asian": (
        lambda k: Asian(k, average="geometric"),
        12,
        lambda **x: mc_references.geometric_asian(**x, steps=12, kind="call"),
    ),
    "digital": (Digital, 1, digital),
}


@pytest.mark.parametrize(("payoff", "steps", "exact"), CLOSED_FORMS.values(), ids=CLOSED_FORMS)
def test_gamma_vanna_and_volga(payoff, steps, exact, device):
    runs, contract = 32, MARKET | {"strike": 110.0, "maturity": 1.0}

    def second_derivatives(value, x):
        delta, vega = torch.autograd.grad(value.sum(), (x["spot"], x["vol"]), create_graph=True)
        gamma, vanna = torch.autograd.grad(delta.sum(), (x["spot"], x["vol"]), retain_graph=True)
        return torch.stack([gamma, vanna, *torch.autograd.grad(vega.sum(), x["vol"])])

    x = leaves({name: [value] * runs for name, value in contract.items()}, device)
    model, seeds = GBM(*(x[name] for name in MARKET)), torch.arange(runs)
    estimate = price(model, payoff(x["strike"]), x["maturity"], paths=8192, steps=steps, seed=seeds)
    samples = second_derivatives(estimate.value, x)
    point = leaves(contract, device)
    truth = second_derivatives(exact(**point), point)
    assert_within(
        (samples.mean(1), samples.std(1) / runs**0.5), truth, precision=0.1 * truth.abs().cpu()
    )


def test_the_arithmetic_asians_gamma_is_the_slope_of_its_delta(device):
    spots = f64([99.99, 100, 100.01], device, requires_grad=True)
    value = price(GBM(spots, 0.05, 0.2), Asian(100), 1, paths=20_000, steps=12, seed=1).value
    (deltas,) = torch.autograd.grad(value.sum(), spots, create_graph=True)
    (gammas,) = torch.autograd.grad(deltas.sum(), spots)
    assert 0.02 < gammas[1] < 0.04
    assert_close(gammas[1], (deltas[2] - deltas[0]) / 0.02, 1e-7)


@pytest.mark.parametrize(
    ("rate", "vol", "maturity", "truth"),
    [(0.02, 0.1, 1, 0.0559860), (0.05, 0.5, 1, 0.2464157), (0.05, 0.5, 2, 0.3500952)],
)
def test_linetskys_continuous_asians(rate, vol, maturity, truth, device):
    """500 fixings at the steps' ends add under 0.2% to the continuous average's value."""
    estimate = price(GBM(2.0, rate, vol), Asian(2.0), maturity, **options(device, 2**18, steps=500))
    assert_within(estimate, truth * 1.001, bias=0.001 * truth, precision=0.005 * truth)


HAUG = {
    "down-and-out": (95, 6.7924, 2.2947),
    "up-and-out": (105, 2.3580, 5.4932),
    "down-and-in": (95, 4.0109, 6.5677),
    "up-and-in": (105, 8.4482, 3.3721),
}
every_barrier = pytest.mark.parametrize(
    ("style", "kind"), [(s, k) for s in HAUG for k in ("call", "put")]
)


@every_model
@every_barrier
def test_haugs_barriers(model, style, kind, device):
    """With 8 steps, the time of the hit is worth less than 5e-4 of the rebate."""
    level, call, put = HAUG[style]
    payoff = Barrier(100, level, style, kind, rebate=3.0)
    estimate = price(black_scholes_models(**MARKET)[model], payoff, 0.5, **options(device, steps=8))
    assert_within(estimate, call if kind == "call" else put, bias=1.5e-3, precision=0.04)


def quantlib_value(instrument, engine, spot, rate, vol, dividend):
    """Over half a year. `instrument` takes QuantLib and the exercise."""
    ql = pytest.importorskip("QuantLib")
    today = ql.Settings.instance().evaluationDate = ql.Date(1, 1, 2026)
    curves = (
        ql.YieldTermStructureHandle(ql.FlatForward(today, x, ql.Actual360()))
        for x in (dividend, rate)
    )
    vols = ql.BlackVolTermStructureHandle(
        ql.BlackConstantVol(today, ql.NullCalendar(), vol, ql.Actual360())
    )
    process = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, vols)
    option = instrument(ql, ql.EuropeanExercise(today + 180))
    option.setPricingEngine(getattr(ql, engine)(process))
    return option.NPV()


@every_barrier
def test_barrier_greeks_against_quantlib(style, kind, device):
    def exact(strike, barrier, rebate, **market):
        def instrument(ql, exercise):
            barrier_type = getattr(ql.Barrier, style.title().replace("-And-", ""))
            payoff = ql.PlainVanillaPayoff(getattr(ql.Option, kind.title()), strike)
            return ql.BarrierOption(barrier_type, barrier, rebate, payoff, exercise)

        return quantlib_value(instrument, "AnalyticBarrierEngine", **market)

    terms = {"strike": 100.0, "barrier": 85.0 if "down" in style else 120.0, "rebate": 3.0}
    found = greeks(
        GBM(**MARKET),
        Barrier(**terms, style=style, kind=kind),
        0.5,
        **options(device, 2**18, steps=6),
    )
    for name, truth in slopes(exact, MARKET | terms).items():
        assert_within(found[name], truth, bias=1e-3 * abs(truth), precision=0.03 * abs(truth) + 0.1)


def discrete_barrier(spot, barrier, vol, dates=4):
    """A down barrier's two calls, by stepping a density on a grid that starts at the barrier."""
    dt, rate, strike, width = 0.5 / dates, 0.05, 100.0, 1e-3
    x = math.log(barrier) + width * (np.arange(1500) + 0.5)
    law = stats.norm((rate - vol**2 / 2) * dt, vol * math.sqrt(dt))
    mass, kernel = law.pdf(x - math.log(spot)) * width, law.pdf(x[:, None] - x) * width
    at_hit = (1 - mass.sum()) * math.exp(-rate * dt)
    for date in range(2, dates + 1):
        at_hit += (mass.sum() - (mass := kernel @ mass).sum()) * math.exp(-rate * dt * date)
    discount = math.exp(-rate * 0.5)
    out = discount * mass @ np.maximum(np.exp(x) - strike, 0)
    option = mc_references.geometric_asian(
        *f64([spot, rate, vol, 0, strike, 0.5]), 1, "call"
    ).item()
    return np.array([out + 2 * at_hit, option - out + 2 * discount * mass.sum()])


@every_model
def test_discrete_barriers_and_their_greeks(model, device):
    point = {"spot": 100.0, "barrier": 93.0, "vol": 0.3}
    values, exact = discrete_barrier(**point), slopes(discrete_barrier, point, 2e-3)
    dynamics = black_scholes_models(100.0, 0.05, 0.3, 0.0)[model]
    for i, style in enumerate(("down-and-out", "down-and-in")):
        arguments = dynamics, Barrier(100, 93, style, rebate=2.0, monitoring="discrete"), 0.5
        own = options(device, steps=4, substeps=2)
        assert_within(price(*arguments, **own), values[i], bias=1e-4, precision=0.05)
        found = greeks(*arguments, **own)
        for name in point.keys() & found.keys():
            assert_within(
                found[name], exact[name][i], bias=2e-3, precision=0.05 * abs(exact[name][i]) + 0.1
            )


@pytest.mark.parametrize("monitoring", ["continuous", "discrete"])
def test_a_barrier_that_is_already_crossed(monitoring, device):
    spots = f64([90.0, 95.0], device, requires_grad=True)
    model, own = GBM(spots, 0.05, 0.2), options(device, steps=4)
    out = price(
        model, Barrier(100, 95, "down-and-out", rebate=3.0, monitoring=monitoring), 1, **own
    )
    assert_close(out.value, [3, 3])
    assert_close(torch.autograd.grad(out.value.sum(), spots)[0], [0, 0])
    knocked_in = price(
        model, Barrier(100, 95, "down-and-in", rebate=3.0, monitoring=monitoring), 1, **own
    )
    assert_within(
        knocked_in,
        mc_references.geometric_asian(spots, *f64([0.05, 0.2, 0, 100, 1], device), 1, "call"),
    )


@every_model
@pytest.mark.parametrize("kind", ["call", "put"])
@pytest.mark.parametrize("strike", [None, 90.0, 110.0])
def test_lookbacks_against_quantlib(model, kind, strike, device):
    def exact(spot, **market):
        def instrument(ql, exercise):
            side = getattr(ql.Option, kind.title())
            if strike is None:
                return ql.ContinuousFloatingLookbackOption(
                    spot, ql.FloatingTypePayoff(side), exercise
                )
            return ql.ContinuousFixedLookbackOption(
                spot, ql.PlainVanillaPayoff(side, strike), exercise
            )

        engine = f"AnalyticContinuous{'Floating' if strike is None else 'Fixed'}LookbackEngine"
        return quantlib_value(instrument, engine, spot, **market)

    arguments = black_scholes_models(**MARKET)[model], Lookback(strike, kind), 0.5
    own = options(device, 2**16, steps=3)
    assert_within(price(*arguments, **own), exact(**MARKET), precision=0.08)
    found, truths = greeks(*arguments, **own), slopes(exact, MARKET)
    for name in truths.keys() & found.keys():
        assert_within(found[name], truths[name], precision=0.03 * abs(truths[name]))


def equal_correlations(assets, rho):
    return np.full((assets, assets), rho) + (1 - rho) * np.eye(assets)


def test_krekels_basket(device):
    model = MultiGBM(100.0, 0.0, 0.4, equal_correlations(4, 0.5))
    estimate = price(model, Basket([50, 100, 150], 0.25), 5.0, **options(device, 2**19))
    assert_within(estimate, [54.3101761, 28.0073695, 15.1640103], precision=0.12)


@pytest.mark.parametrize(("payoff", "truth"), [(BestOf(100), 21.619), (WorstOf(100), 6.844)])
def test_best_and_worst_of_two(payoff, truth, device):
    model = MultiGBM(100.0, 0.05, 0.3, equal_correlations(2, 0.5))
    assert_within(price(model, payoff, 1.0, **options(device, 2**19)), truth, 5e-4, precision=0.05)


@pytest.mark.parametrize("assets", [2, 16])
def test_exchange_option_greeks_against_margrabe(assets, device):
    """Between the first asset and the last. The correlation's two entries share its derivative."""
    x = leaves(
        {
            "spot": np.linspace(100, 95, assets),
            "vol": np.linspace(0.3, 0.2, assets),
            "dividend": np.linspace(0, 0.03, assets),
            "correlation": equal_correlations(assets, 0.4),
            "maturity": 1.5,
        },
        device,
    )
    (a, b), (u, v) = (
        (x["spot"] * torch.exp(-x["dividend"] * x["maturity"]))[[0, -1]],
        x["vol"][[0, -1]],
    )
    rho = (x["correlation"][0, -1] + x["correlation"][-1, 0]) / 2
    deviation = ((u**2 + v**2 - 2 * rho * u * v) * x["maturity"]).sqrt()
    d1 = torch.log(a / b) / deviation + deviation / 2
    exact = a * torch.special.ndtr(d1) - b * torch.special.ndtr(d1 - deviation)

    model = MultiGBM(x["spot"], 0.05, x["vol"], x["correlation"], x["dividend"])
    found = greeks(
        model, Basket(0.0, [1] + [0] * (assets - 2) + [-1]), x["maturity"], **options(device)
    )
    for name, truth in zip(x, torch.autograd.grad(exact, list(x.values())), strict=True):
        assert_within(found[name], truth, bias=0.01 * truth.abs().max().item(), precision=0.5)


@pytest.mark.parametrize(
    "payoff",
    [Barrier(100, 90, "down-and-out"), Lookback(), Bermudan(European(100, "put"))],
    ids=lambda x: type(x).__name__,
)
def test_a_gamma_that_would_be_biased_raises(payoff, device):
    spot = f64(100.0, device, requires_grad=True)
    value = price(GBM(spot, 0.05, 0.2), payoff, 1, paths=100, steps=3).value
    (delta,) = torch.autograd.grad(value + spot**2, spot, create_graph=True)
    with pytest.raises(NotImplementedError, match="derivatives go to order 1 for this payoff"):
        delta.backward()
