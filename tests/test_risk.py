"""Each bond's sensitivities: to zero rates, to par yields and to its own yield."""

import math

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.bonds import (
    Book,
    par_key_rate_dv01,
    price,
    price_from_yield,
    risk,
    yield_risk,
    z_spread,
)

from . import references
from .books import KNOTS, RATES, assert_close, curve_on, f64, plain_price, ragged

both_interpolations = pytest.mark.parametrize("interpolation", ["linear_zero", "log_discount"])


@pytest.mark.parametrize("compounding", ["continuous", 2])
def test_risk_is_the_derivatives_of_the_price(compounding, device):
    flows = ragged(9, device)
    per_year = 0 if compounding == "continuous" else compounding
    rates, shift = f64(RATES, device), f64(0.0, device)

    def plain(rates):
        return plain_price(*flows, 0.01, rates, per_year)

    measures = risk(Book.from_cashflows(*flows), curve_on(device), 0.01, compounding=compounding)
    by_knot = torch.func.jacfwd(plain)(rates)
    second = torch.func.jacfwd(torch.func.jacfwd(lambda x: plain(rates + x)))(shift)
    assert_close(measures.dirty_price, plain(rates))
    assert_close(measures.key_rate_dv01, -1e-4 * by_knot, 1e-14)
    assert_close(measures.dv01, measures.key_rate_dv01.sum(1), 1e-14)
    assert_close(measures.duration, -by_knot.sum(1) / plain(rates), 1e-12)
    assert_close(measures.convexity, second / plain(rates))


@both_interpolations
@pytest.mark.parametrize("compounding", ["continuous", 2])
def test_convexity_by_double_backward(interpolation, compounding, device):
    """Each bond has a scenario of its own, and so its own shift."""
    book = Book.from_cashflows(*ragged(7, device, longest=70))
    shifts = f64([[0.0]] * 7, device, requires_grad=True)
    curves = tad.Curve(KNOTS, f64(RATES, device) + shifts, interpolation)
    prices = price(book, curves, 0.01, compounding=compounding).diagonal()
    (slopes,) = torch.autograd.grad(prices.sum(), shifts, create_graph=True)
    (bends,) = torch.autograd.grad(slopes.sum(), shifts)
    measures = risk(book, curve_on(device, interpolation), 0.01, compounding=compounding)
    assert_close(measures.duration, -slopes[:, 0] / prices, 1e-12)
    assert_close(measures.convexity, bends[:, 0] / prices)


@both_interpolations
def test_par_key_rates_are_the_slopes_by_the_quotes(interpolation, device):
    flows, tenors = ragged(9, device, longest=70), f64(KNOTS, device)
    quotes = f64(RATES, device) + f64([[0.0], [0.01]], device)
    method = int(interpolation == "log_discount")

    def plain(quotes):
        rates = references.bootstrap_par_yields(tenors, quotes, method, 2)
        curve = {"knots": tenors, "zero_rates": rates, "interpolation": method, "compounding": 0}
        return references.price(references.Flows.ragged(*flows), f64(0.01, device), **curve)

    curves = tad.Curve.from_par_yields(tenors, quotes, interpolation=interpolation)
    expected = torch.stack([-1e-4 * torch.func.jacfwd(plain)(row) for row in quotes])
    assert_close(par_key_rate_dv01(Book.from_cashflows(*flows), curves, 0.01), expected, 1e-13)


def test_a_par_bond_is_exposed_to_its_own_quote_alone(device):
    times = f64([0.5 * k for k in range(1, 11)], device)
    book = Book.from_cashflows(times, [1.9] * 9 + [101.9], [0, 10])
    curve = tad.Curve.from_par_yields(KNOTS, RATES, device=device)
    annuity = 50 * curve.discount(times).sum().item()
    assert_close(par_key_rate_dv01(book, curve), [[0, 0, 0, 1e-4 * annuity, 0, 0]], 1e-15)


def test_par_key_rates_are_differentiable_past_a_masked_row(device):
    book = Book.from_cashflows(*ragged(3, device))

    def good_rows(quotes, spreads):
        curve = tad.Curve.from_par_yields(KNOTS, quotes)
        matrix = par_key_rate_dv01(book, curve, spreads + f64([0, math.nan, 0], device))
        assert matrix[1].isnan().all()
        return 1e3 * matrix[::2]

    assert torch.autograd.gradcheck(good_rows, (f64(RATES, device, True), f64(0.01, device, True)))


def test_par_key_rates_need_the_quotes_that_made_the_curve():
    book, quotes = Book.from_cashflows(*ragged(3)), f64(RATES)
    with pytest.raises(ValueError, match=r"must come from Curve\.from_par_yields"):
        par_key_rate_dv01(book, curve_on("cpu"))
    curve = tad.Curve.from_par_yields(KNOTS, quotes)
    quotes += 0.01
    with pytest.raises(ValueError, match="quotes have changed in place"):
        par_key_rate_dv01(book, curve)


def test_one_flow_left(device):
    book, curve = (
        Book.from_terms("2024-07-30", "2025-01-15", 0.225, device=device),
        curve_on(device),
    )
    assert_close(price_from_yield(book, 0.1005, dirty=True), [106.341944], 5e-7)
    assert_close(yield_risk(book, 0.1005).modified, [0.438979], 5e-7)
    key_rates = risk(book, curve, z_spread(book, curve, 106.341944, dirty=True)).key_rate_dv01
    t = 169 / 365
    shares = f64([[1 - t, t - 0.25, 0, 0, 0, 0]]) / 0.75
    assert_close(key_rates, 1e-4 * 106.341944 * t * shares)


@pytest.mark.parametrize("convention", ["street", "compounded", "treasury"])
def test_a_one_year_zero(convention, device):
    book = Book.from_terms("2026-03-24", "2027-03-24", 0.0, frequency=1, device=device)
    measures = torch.cat(yield_risk(book, 0.05, convention=convention))
    assert_close(measures, [1, 1 / 1.05, 2 / 1.05**2, 0.01 / 1.05**2], 1e-14)
    assert_close(measures[1], 0.952381, 5e-7)


@pytest.mark.parametrize("convention", ["street", "compounded", "treasury"])
def test_yield_risk_is_the_differences_of_the_price(convention, device):
    maturities = ["2026-05-15", "2026-11-30", "2036-02-15", "2055-08-15"]
    book = Book.from_terms("2026-03-24", maturities, 0.05, frequency=[2, 1, 4, 12], device=device)
    yields, step = f64([0.04, 0.3, -0.005, 0.05], device), 1e-5
    down, dirty, up = (
        price_from_yield(book, yields + k * step, convention=convention, dirty=True)
        for k in (-1, 0, 1)
    )
    measures = yield_risk(book, yields, convention=convention)
    assert_close(measures.dv01, 1e-4 * (down - up) / (2 * step), 1e-8)
    assert_close(measures.modified, (down - up) / (2 * step * dirty), 1e-6)
    assert_close(measures.convexity, (down + up - 2 * dirty) / (step**2 * dirty), 1e-4)
