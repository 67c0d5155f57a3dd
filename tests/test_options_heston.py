"""Heston prices by Fourier integration, against published values, QuantLib and limiting cases."""

import math

import pytest
import torch

from tensorad_torch.options import black_scholes, heston

from .books import assert_close, f64
from .option_samples import gradients, leaves, uniform

PUBLISHED = {  # strikes; maturity, rate, v0, kappa, theta, xi, rho, dividend; calls; tolerance
    "lewis": (
        [80, 100, 120],
        (1, 0.01, 0.04, 4, 0.25, 1, -0.5, 0.02),
        [26.774758743999, 16.070154917029, 9.024913483458],
        6e-13,
    ),
    "kahl-jaeckel": ([200], (10, 0, 0.16, 1, 0.16, 2, -0.8), [4.9521147], 5e-8),
    "andersen": (
        [70, 100, 140],
        (10, 0, 0.04, 0.5, 0.04, 1, -0.9),
        [35.84976970, 13.08467014, 0.29577444],
        5e-9,
    ),
}


def sometimes(values, *specials):
    for special in specials:
        values = torch.where(torch.rand_like(values) < 0.08, special, values)
    return values


def hard_terms(count):
    """From a day to 30 years, strikes up to 20 times from the spot, and Feller often broken."""
    return [
        uniform(90, 110, count),
        100 * (3 * uniform(-1, 1, count) ** 3).exp(),
        (10 ** uniform(0, 4.04, count)).round() / 365,
        uniform(-0.02, 0.08, count),
        10 ** uniform(-2.5, 0, count),
        sometimes(10 ** uniform(-2, 1.3, count), 1e-4),
        10 ** uniform(-2.5, 0, count),
        10 ** uniform(-2, 0.6, count),
        sometimes(uniform(-1, 1, count), -0.999, 0.999),
        uniform(0, 0.05, count),
    ]


@pytest.mark.parametrize(("strikes", "rest", "calls", "error"), PUBLISHED.values(), ids=PUBLISHED)
def test_published_prices(strikes, rest, calls, error, device, dtype):
    price = heston(100, torch.tensor(strikes, dtype=dtype, device=device), *rest)
    assert price.dtype == dtype
    assert_close(price, calls, error if dtype == torch.float64 else 5e-6)


def test_greeks_with_feller_broken(device):
    v0, xi = leaves([0.04, 0.8], device)
    price = heston(100, 100, 1, 0, v0, 1.5, 0.04, xi, -0.7)
    by_v0, by_xi = gradients(price, [v0, xi])
    assert_close(price, 6.228, 5e-4)
    assert_close(by_v0, 46.301, 5e-4)
    assert_close(by_xi, -2.48679, 5e-6)


def test_against_quantlib(device):
    """Each of QuantLib's quadratures is off in some corner, so the nearest of three is taken."""
    ql = pytest.importorskip("QuantLib")
    today = ql.Date(2, 1, 2026)
    ql.Settings.instance().evaluationDate = today
    laguerre = ql.FourierIntegration.gaussLaguerre(192)

    def flat(rate):
        return ql.YieldTermStructureHandle(ql.FlatForward(today, rate, ql.Actual365Fixed()))

    def prices(is_call, spot, strike, maturity, rate, *rest):
        *variance, dividend = rest
        quote = ql.QuoteHandle(ql.SimpleQuote(spot))
        model = ql.HestonModel(ql.HestonProcess(flat(rate), flat(dividend), quote, *variance))
        payoff = ql.PlainVanillaPayoff(ql.Option.Call if is_call else ql.Option.Put, strike)
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(today + round(365 * maturity)))
        for engine in (
            ql.AnalyticHestonEngine(model, 1e-12, 100_000),
            ql.AnalyticHestonEngine(model, ql.AnalyticHestonEngine.AngledContour, laguerre),
            ql.ExponentialFittingHestonEngine(model),
        ):
            option.setPricingEngine(engine)
            try:
                yield option.NPV()
            except RuntimeError:  # out of evaluations
                yield math.inf

    terms, is_call = hard_terms(500), (torch.rand(500) < 0.5).tolist()
    rows = zip(is_call, *(x.tolist() for x in terms), strict=True)
    expected = f64([list(prices(*row)) for row in rows], device)
    actual = heston(*(x.to(device) for x in terms), kind=is_call)
    assert (actual[:, None] - expected).abs().amin(1).max() < 1e-9


@pytest.mark.parametrize("xi", [0.0, 1e-14])
@pytest.mark.parametrize("kappa", [0.0, 1e-9, 0.1, 3.0])
def test_without_vol_of_vol_it_is_black_scholes(kappa, xi, device):
    """To a relative error, in prices down to 1e-200."""
    strikes = [25.0, 60.0, 95.0, 100.0, 130.0, 400.0]
    values = [100.0, strikes, 0.05, 0.03, 0.04, kappa, 0.09, 0.01]
    inputs = leaves([x if x is strikes else [x] * len(strikes) for x in values], device)
    spot, strike, maturity, rate, v0, kappa, theta, dividend = inputs
    memory = sum((-kappa * maturity) ** n / math.factorial(n + 1) for n in range(12))
    vol = (v0 * memory + theta * (1 - memory)).sqrt()
    kind = strike > spot
    expected = black_scholes(spot, strike, maturity, rate, vol, dividend, kind=kind)
    actual = heston(spot, strike, maturity, rate, v0, kappa, theta, xi, -0.5, dividend, kind=kind)
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=0)
    torch.testing.assert_close(
        gradients(actual.log(), inputs), gradients(expected.log(), inputs), rtol=1e-8, atol=1e-8
    )


def test_slope_by_xi_where_the_variance_is_constant(device):
    """To first order in xi, the price gains rho xi v T S / 2 times d^2(price) / dS dv."""
    spot, v0, xi = leaves([100.0, 0.04, 0.0], device)
    (delta,) = gradients(black_scholes(spot, 110, 2, 0.03, v0.sqrt()), spot, create_graph=True)
    expected = -0.6 * 0.04 * 2 * 100 / 2 * gradients(delta, v0)
    assert_close(gradients(heston(spot, 110, 2, 0.03, v0, 0, 0.1, xi, -0.6), xi), expected)


def test_derivatives_on_hard_terms(device):
    """Differences move the contour, which derivatives hold fixed."""
    terms = torch.stack(hard_terms(400)).to(device)
    direction = 0.1 * terms * torch.randn_like(terms)
    is_call = torch.rand(400, device=device) < 0.5

    def price(x):
        return heston(*x, kind=is_call)

    def elasticities(x):
        return terms * torch.func.grad(lambda y: price(y).sum())(x)

    for function in (price, elasticities):
        _, tangent = torch.func.jvp(function, (terms,), (direction,))
        up, down = (function(terms + step * direction) for step in (1e-6, -1e-6))
        torch.testing.assert_close(tangent, (up - down) / 2e-6, rtol=1e-5, atol=1e-5)


def test_the_edges_of_the_parameters_converge(device):
    terms = hard_terms(3000)
    edges = {2: [1e-6], 4: [0.0], 5: [0.0], 6: [0.0], 7: [0.0, 1e-8, 10.0], 8: [-1.0, 1.0]}
    inputs = [sometimes(x, *edges.get(i, [])).to(device) for i, x in enumerate(terms)]
    spot, strike, maturity, rate, *_, dividend = (x.requires_grad_() for x in inputs)
    call = heston(*inputs)
    delta, by_strike, *_ = slopes = gradients(call, inputs)
    assert slopes.isfinite().all()
    assert_close(spot * delta + strike * by_strike, call, 1e-9)  # it is homogeneous in the two
    for share in (delta * (dividend * maturity).exp(), -by_strike * (rate * maturity).exp()):
        assert ((share > -1e-10) & (share < 1 + 1e-10)).all()  # these are probabilities


def test_perfect_correlation_bounds_the_spot(device):
    """With rho = -1, log(S / F) is at most (v0 + kappa theta T) / xi, which is 0.16 here."""
    strikes = 100 * f64([0.15, 0.1601], device).exp()
    inside, beyond = heston(100, strikes, 1, 0, 0.04, 1, 0.04, 0.5, -1)
    assert inside > 1e-4
    assert beyond == 0


def test_without_time_or_variance_it_is_intrinsic(device):
    spot = f64([80.0, 120.0], device, requires_grad=True)
    for maturity, variance in ((0, 0.04), (1, 0)):
        price = heston(spot, 100, maturity, 0, variance, 2, variance, 0.5, -0.5, kind="put")
        assert price.tolist() == [20, 0]
        assert_close(gradients(price, spot), [[-1, 0]])
    assert_close(heston(spot, 0, 1, 0, 0.04, 2, 0.04, 0.5, -0.5), spot)


def test_an_integral_that_diverges_is_nan(device):
    """At the money, the price rises from zero variance with an infinite slope."""
    v0 = f64([0.0, 0.04], device, requires_grad=True)
    (slopes,) = gradients(heston(100, 100, 1, 0, v0, 1, 0, 0.5, -0.5), v0)
    assert slopes.isnan().tolist() == [True, False]
