"""The engine's bonds, options and Monte Carlo give what `tad`'s do, with the same gradients."""

import math
from types import SimpleNamespace

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch import engine

from .tapes import assert_equal, assert_same_derivatives, to_engine

SETTLEMENT = "2026-03-24"
TERMS = [
    {"maturity": "2030-02-28", "coupon": 0.04},
    {"maturity": "2026-06-30", "coupon": 0.0, "day_count": "ACT/360"},
    {"maturity": "2045-08-15", "coupon": 0.025, "frequency": 1, "day_count": "30E/360"},
    {"maturity": "2031-04-01", "coupon": 0.06, "ex_coupon_days": 10, "redemption": 101.0},
    {"maturity": "2029-11-15", "coupon": 0.05, "dated": "2026-02-01", "first_coupon": "2026-11-15"},
    *({"maturity": f"{2027 + i % 20}-05-{1 + i % 28:02}", "coupon": i / 900} for i in range(35)),
]
DEFAULTS = {"frequency": 2, "day_count": "ACT/ACT ICMA", "ex_coupon_days": 0, "redemption": 100.0}


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def book_of(library, device):
    if library is engine:
        terms = [engine.bonds.Terms(SETTLEMENT, **x) for x in TERMS]
        return engine.bonds.Book.from_terms(terms, device=device)
    columns = {key: [(DEFAULTS | x).get(key) for x in TERMS] for x in TERMS for key in x}
    return tad.bonds.Book.from_terms(SETTLEMENT, **columns)


def values_of(result):
    return result.values if isinstance(result, engine.Solved) else result


def compare(function, values, order, device):
    """function(library, *tensors)"""
    assert_same_derivatives(
        lambda *x: values_of(function(engine, *x)),
        lambda *x: function(tad, *x),
        values,
        order,
        device,
    )


KNOTS, RATES = doubles(1, 5, 10, 30), doubles(0.038, 0.04, 0.044, 0.049)
BOND_CALLS = {
    "price": lambda B, book, curve, x: B.price(book, curve, x),
    "dirty": lambda B, book, curve, x: B.price(book, curve, x, compounding=2, dirty=True),
    "z_spread": lambda B, book, curve, x: B.z_spread(book, curve, 95 + 100 * x, compounding=4),
    "price_from_yield": lambda B, book, curve, x: B.price_from_yield(
        book, x, convention="treasury"
    ),
    "yield_from_price": lambda B, book, curve, x: B.yield_from_price(book, 95 + 100 * x),
    "risk": lambda B, book, curve, x: B.risk(book, curve, x),
    "yield_risk": lambda B, book, curve, x: B.yield_risk(book, x, convention="compounded"),
    "portfolio_value": lambda B, book, curve, x: B.portfolio_value(book, curve, 1e3 * x, 0.01),
    "zero_coupon_price": lambda B, book, curve, x: B.zero_coupon_price(100, 50 * x, 0.03, x),
    "zero_coupon_portfolio": lambda B, book, curve, x: B.zero_coupon_portfolio(100, 50 * x, x),
    "curve": lambda B, book, curve, x: (curve.discount(900 * x), curve.forward_rate(x, 2.0)),
}


@pytest.mark.parametrize("call", BOND_CALLS.values(), ids=BOND_CALLS)
@pytest.mark.parametrize("is_bootstrapped", [False, True])
def test_bonds(call, is_bootstrapped, device):
    def function(library, rates, x):
        knots = to_engine(KNOTS, device) if library is engine else KNOTS
        if is_bootstrapped:
            curve = library.Curve.from_par_yields(knots, rates)
        else:
            curve = library.Curve(knots, rates, interpolation="log_discount")
        return values_of(call(library.bonds, book_of(library, device), curve, x))

    compare(function, [RATES, 0.05 * torch.rand(len(TERMS), dtype=torch.float64)], 2, device)


@pytest.mark.parametrize("follows", [False, True])
def test_cash_flows_under_scenarios(follows, device):
    def function(library, knots, rates, times, amounts):
        flows = (times, amounts) if follows else (times.detach(), amounts.detach())
        book = library.bonds.Book.from_cashflows(*flows, [0, 1, 4, 6], frequency=4)
        curve = library.Curve(knots.detach(), rates)
        return library.bonds.price(book, curve), library.bonds.price_from_yield(book, rates[0, :3])

    flows = [doubles(2, 0.5, 1.5, 7, 3, 40), doubles(100, 3, 3, 103, 5, 105)]
    compare(function, [KNOTS, torch.stack([RATES, 2 * RATES]), *flows], 2, device)


def test_a_row_that_fails_has_a_status(device):
    prices = engine.tensor([10.0, 200, math.nan], device=device)
    vols, status = engine.options.implied_vol(prices, 100, 100, 1, 0)
    assert status.tolist() == [0, 2, 1]
    assert [math.isnan(x) for x in vols.tolist()] == [False, True, True]


def test_closed_forms(device):
    def function(library, spot, strike, vol):
        options = library.options
        price = options.black_scholes(spot, strike, 1.5, 0.03, vol, 0.01, kind=strike > 100)
        put = options.heston(spot, strike, 1.5, 0.03, vol * vol, 1.5, 0.04, 0.5, -0.7, kind="put")
        return price, put, values_of(options.implied_vol(put, spot, strike, 1.5, 0.03, kind="put"))

    compare(function, [doubles(100)[0], doubles(90, 110), doubles([0.2], [0.3])], 2, device)


def constants(library, device):
    def place(x):
        return to_engine(x, device) if library is engine else x

    return SimpleNamespace(
        curve=library.Curve(place(KNOTS / 4), place(RATES)),
        surface=[place(x) for x in (doubles(0, 1), doubles(80, 100, 130))],
        skew=place(doubles([1.3, 1, 0.9], [1.2, 1.1, 1])),
        pair=place(doubles(1, 1.1)),
        correlation=place(doubles([1, 0.3], [0.3, 1])),
        times=place(doubles(0.1, 0.4, 1)),
    )


MODELS = {
    "gbm": lambda mc, c, spot, vol: mc.GBM(spot, 0.03, vol, 0.01),
    "on-a-curve": lambda mc, c, spot, vol: mc.GBM(spot * c.pair, c.curve, vol),
    "heston": lambda mc, c, spot, vol: mc.Heston(spot, 0.03, vol * vol, 1.5, 0.04, 0.5, -0.7),
    "local-vol": lambda mc, c, spot, vol: mc.LocalVol(spot, 0.03, *c.surface, vol * c.skew),
    "multi": lambda mc, c, spot, vol: mc.MultiGBM(spot * c.pair, 0.03, vol, c.correlation),
}
SINGLE = {
    "european": lambda mc, c, k: mc.European(k, kind="put"),
    "digital": lambda mc, c, k: mc.Digital(k),
    "asian": lambda mc, c, k: mc.Asian(k, average="geometric"),
    "barrier": lambda mc, c, k: mc.Barrier(k, 0.9 * k, "down-and-out", rebate=1.0),
    "knock-in": lambda mc, c, k: mc.Barrier(k, 120.0, "up-and-in", monitoring="discrete"),
    "lookback": lambda mc, c, k: mc.Lookback(k),
    "floating": lambda mc, c, k: mc.Lookback(kind="put", monitoring="discrete"),
    "bermudan": lambda mc, c, k: mc.Bermudan(mc.European(k, kind="put")),
}
SEVERAL = {
    "basket": lambda mc, c, k: mc.Basket(k, 0.5 * c.pair),
    "worst-of": lambda mc, c, k: mc.WorstOf(k, kind="put"),
    "bermudan": lambda mc, c, k: mc.Bermudan(mc.BestOf(k)),
}
CONTRACTS = [
    pytest.param(model, payoff, id=f"{name}-{title}")
    for name, model in MODELS.items()
    for title, payoff in (SEVERAL if name == "multi" else SINGLE).items()
]
SAMPLINGS = {
    "even": lambda c: {"steps": 4},
    "uneven": lambda c: {"times": c.times, "substeps": 2, "antithetic": True},
    "sobol": lambda c: {"steps": 4, "sampler": "sobol"},
}
every_sampling = pytest.mark.parametrize("sampling", SAMPLINGS.values(), ids=SAMPLINGS)
MARKET = [doubles(x)[0] for x in (100, 0.2, 101)]


@pytest.mark.parametrize(("model", "payoff"), CONTRACTS)
@every_sampling
def test_estimates_and_greeks(model, payoff, sampling, device):
    def run(name, library, spot, vol, strike):
        mc, fixed = library.mc, constants(library, device)
        contract = model(mc, fixed, spot, vol), payoff(mc, fixed, strike), 1.0
        return getattr(mc, name)(*contract, paths=1024, seed=5, **sampling(fixed))

    compare(lambda *x: run("price", *x), MARKET, 1, device)
    found = run("greeks", engine, *(to_engine(x, device) for x in MARKET))
    expected = run("greeks", tad, *MARKET)
    assert found.keys() == expected.keys()
    for name, estimate in expected.items():
        for x, y in zip(found[name], estimate, strict=True):
            assert_equal(x, y, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@every_sampling
def test_paths(model, sampling, device):
    def function(library, spot, vol):
        fixed = constants(library, device)
        own = model(library.mc, fixed, spot, vol)
        paths = library.mc.simulate(own, 1.0, paths=64, seed=5, **sampling(fixed))
        return [x for x in (paths.spot, getattr(paths, "variance", None)) if x is not None]

    compare(function, MARKET[:2], 1, device)


def simulated(model=None, payoff=None, **sampling):
    model, payoff = model or engine.mc.GBM(100, 0, 0.2), payoff or engine.mc.European(100)
    return engine.mc.price(model, payoff, 1.0, **{"paths": 100} | sampling)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: simulated(engine.mc.GBM(100, 0, -0.2)), ValueError, "vol"),
        (lambda: simulated(engine.mc.GBM(100, 0, 9.0)), ValueError, "cannot reach the tail"),
        (lambda: simulated(paths=0), ValueError, "paths"),
        (lambda: simulated(paths=101, antithetic=True), ValueError, "pairs"),
        (lambda: simulated(payoff=engine.mc.Asian(100)), ValueError, "steps"),
        (lambda: simulated(payoff=engine.mc.BestOf(100)), TypeError, "MultiGBM"),
        (lambda: engine.options.black_scholes(-1, 100, 1, 0, 0.2), ValueError, "spot"),
        (lambda: engine.Curve(engine.ones(2), engine.ones(3)), ValueError, "knots"),
        (
            lambda: engine.bonds.Book.from_cashflows(engine.ones(2), engine.ones(2), [0, 3]),
            ValueError,
            "offsets",
        ),
        (
            lambda: engine.bonds.Book.from_terms(
                [engine.bonds.Terms(SETTLEMENT, "2020-01-01", 0.01)]
            ),
            ValueError,
            "matur",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
