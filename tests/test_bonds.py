"""Prices, spreads and yields through the public interface."""

import math

import numpy as np
import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.bonds import (
    Book,
    Status,
    price,
    price_from_yield,
    risk,
    yield_from_price,
    yield_risk,
    z_spread,
)

from . import references
from .books import KNOTS, RATES, assert_close, curve_on, f64, plain_price, ragged


def test_quarterly_z_spread_and_its_slope(device):
    times = [0.25 * k for k in range(1, 9)]
    book = Book.from_cashflows(f64(times * 2, device), ([0.75] * 7 + [100.75]) * 2, [0, 8, 16])
    curve = tad.Curve([1.0], [4 * math.log1p(0.03 / 4)], device=device)
    prices = f64([98, 99], device, requires_grad=True)
    spreads = z_spread(book, curve, prices, compounding=4)
    assert_close(spreads[0], 0.0104605249, 5e-11)
    assert_close(spreads[1], 0.00520002, 5e-9)
    spreads.sum().backward()
    assert_close(prices.grad[0], -0.00529118, 5e-9)


@pytest.mark.parametrize("compounding", ["continuous", 2])
def test_price_to_spread_to_price_from_1_to_300(compounding, device):
    times, amounts, offsets = ragged(600, device, longest=60)
    prices = torch.linspace(1, 300, 600, dtype=torch.float64, device=device)
    book = Book.from_cashflows(times, amounts, offsets)
    spreads = z_spread(book, curve_on(device), prices, compounding=compounding)
    per_year = 0 if compounding == "continuous" else compounding
    assert_close(plain_price(times, amounts, offsets, spreads, None, per_year), prices, 1e-10)
    assert_close(price(book, curve_on(device), spreads, compounding=compounding), prices, 1e-10)


def test_spreads_are_exact_on_both_sides_of_the_series_reach(device):
    times = (0.5 * torch.arange(1, 61, dtype=torch.float64, device=device)).repeat(401)
    amounts = torch.where(times == 30, 102.0, 2.0).double()
    offsets = 60 * torch.arange(402, device=device)
    spreads = torch.linspace(-0.1, 0.3, 401, dtype=torch.float64, device=device)
    prices = plain_price(times, amounts, offsets, spreads)
    assert_close(
        z_spread(Book.from_cashflows(times, amounts, offsets), curve_on(device), prices),
        spreads,
        1e-15,
    )


def test_flows_of_mixed_or_negative_sign(device):
    book = Book.from_cashflows(
        f64([0, 1, 2, 1, 2, 1, 2], device), [-100, 10, 110, -5, -105, -50, 200], [0, 3, 5, 7]
    )
    ytm = yield_from_price(book, [0.0, -100.0, 200 / 1.21 - 50 / 1.1], convention="compounded")
    assert_close((1 + ytm / 2) ** 2 - 1, [0.1, 0.05, 0.1], 1e-13)


@pytest.mark.parametrize("solver", ["spread", "yield"])
def test_a_failed_row_spoils_no_other_row_and_no_masked_gradient(solver, device):
    times, amounts, offsets = ragged(70, device)
    amounts[offsets[40]] = math.nan
    prices = torch.full((70,), 95.0, dtype=torch.float64, device=device)
    prices[3], prices[20], prices[33] = -1.0, math.nan, 0.0

    def solve(keep):
        leaves = [x.clone().requires_grad_() for x in (prices, amounts, f64(RATES, device))]
        book = Book.from_cashflows(times, leaves[1], offsets)[keep]
        if solver == "spread":
            curve = tad.Curve(KNOTS, leaves[2])
            values, status = z_spread(book, curve, leaves[0][keep], return_status=True)
        else:
            values, status = yield_from_price(book, leaves[0][keep], return_status=True)
        loss = values.square().where(status == Status.SOLVED, 0).sum()  # sends NaN into failed rows
        return values, status, torch.autograd.grad(loss, leaves, materialize_grads=True)

    values, status, gradients = solve(slice(None))
    failed = {i: Status(code) for i, code in enumerate(status.tolist()) if code}
    no_solution, invalid = Status.NO_SOLUTION, Status.INVALID_INPUT
    assert failed == {3: no_solution, 20: invalid, 33: no_solution, 40: invalid}
    assert values.isnan().equal(status != 0)
    good_values, _, good_gradients = solve(status == 0)
    assert_close(values[status == 0], good_values, 1e-15)
    torch.testing.assert_close(gradients, good_gradients, rtol=1e-12, atol=1e-18)


def test_one_unsolvable_row_among_a_million(device):
    count, bad = 1_000_000, 654_321
    maturities = np.datetime64("2026-03-24") + np.random.default_rng(0).integers(30, 1800, count)
    book = Book.from_terms("2026-03-24", maturities, 0.04, device=device)
    spreads = 0.05 * torch.rand(count, dtype=torch.float64, device=device)
    rates = f64(RATES, device, requires_grad=True)
    curve, good = tad.Curve(KNOTS, rates), torch.arange(count, device=device) != bad
    clean = price(book, curve, spreads).detach()

    def solve(prices):
        values, status = z_spread(book, curve, prices.requires_grad_(), return_status=True)
        loss = values.square().where(good, 0).sum()
        return values, status, torch.autograd.grad(loss, (rates, prices))

    values, status, gradients = solve(clean.where(good, -50.0))
    assert status.nonzero().tolist() == values.isnan().nonzero().tolist() == [[bad]]
    assert status[bad] == Status.NO_SOLUTION
    assert_close(values[good], spreads[good], 1e-13)
    torch.testing.assert_close(gradients, solve(clean)[2], rtol=1e-12, atol=0)


MEASURES = {
    "price": price,
    "duration": lambda *x: risk(*x).duration,
    "convexity": lambda *x: risk(*x).convexity,
    "key_rates": lambda *x: risk(*x).key_rate_dv01.sum(1),
    "yield": lambda book, curve, s: price_from_yield(book, s + curve.zero_rates[0]),
    "modified": lambda book, curve, s: yield_risk(book, s + curve.zero_rates[0]).modified,
}


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_bad_spread_gives_nan_and_can_be_masked(measure, bad, device):
    book, rates = Book.from_cashflows(*ragged(5, device)), f64(RATES, device, True)
    spreads, good = f64([0, 0, bad, 0, 0], device), [0, 1, 3, 4]
    values = measure(book, tad.Curve(KNOTS, rates), spreads)
    assert values.isnan().tolist() == [False, False, True, False, False]
    without = measure(book[good], tad.Curve(KNOTS, rates), spreads[good])
    gradients = (torch.autograd.grad(x.sum(), rates) for x in (values[good], without))
    torch.testing.assert_close(*gradients)


def test_an_infinite_zero_rate_gives_nan(device):
    curve = tad.Curve([1.0], f64([math.inf], device))
    assert price(Book.from_cashflows(*ragged(5, device)), curve).isnan().all()


def test_backward_reaches_the_par_yields(device):
    flows = ragged(50, device)
    quotes = f64(RATES, device, requires_grad=True)
    actual = price(Book.from_cashflows(*flows), tad.Curve.from_par_yields(KNOTS, quotes))
    rates = references.bootstrap_par_yields(f64(KNOTS, device), quotes, 0, 2)
    expected = plain_price(*flows, rates=rates)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), quotes) for x in (actual, expected)))


def test_scenario_curves_lead_the_results(device):
    flows = ragged(40, device)
    rates = f64(RATES, device) + f64([[-0.01], [0.0], [0.02]], device)
    book, curve = Book.from_cashflows(*flows), tad.Curve(KNOTS, rates)
    assert_close(price(book, curve), plain_price(*flows, rates=rates))
    assert_close(z_spread(book, curve, plain_price(*flows)), [[x] * 40 for x in (0.01, 0, -0.02)])
    assert risk(book, curve).key_rate_dv01.shape == (3, 40, len(KNOTS))


def test_clean_is_dirty_less_accrued(device):
    book, curve = (
        Book.from_terms("2024-08-29", "2031-06-30", 0.0425, device=device),
        curve_on(device),
    )
    dirty = price(book, curve, 0.01, dirty=True)
    assert_close(dirty - price(book, curve, 0.01), [0.692935], 5e-7)
    assert_close(z_spread(book, curve, dirty, dirty=True), [0.01])


def test_a_float32_spread_on_a_float64_book_gives_float64(device):
    spreads = torch.full((4,), 0.25, device=device, requires_grad=True)
    flows = ragged(4, device)
    prices = price(Book.from_cashflows(*flows), curve_on(device), spreads)
    assert_close(prices, plain_price(*flows, 0.25))
    prices.sum().backward()
    assert (prices.dtype, spreads.grad.dtype) == (torch.float64, torch.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda b, c: z_spread(b, c, torch.ones(4)),
            ValueError,
            "^bonds.z_spread: price has 4 rows but the book has 5 bonds$",
        ),
        (lambda b, c: price(b, c, compounding="annual"), ValueError, "'continuous' or payments"),
        (lambda b, c: price(b, c, compounding=0), ValueError, "compounding must be from 1 to 366"),
        (lambda b, c: price(b, c, compounding=2.5), TypeError, "compounding must be an integer"),
        (lambda b, c: price(c, b), TypeError, "book must be a Book, but is Curve"),
        (lambda b, c: risk(b, c, math.inf), ValueError, "bonds.risk: spread must be finite"),
        (lambda b, c: price_from_yield(b, 0.1, convention="isma"), ValueError, "convention must"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(Book.from_cashflows(*ragged(5)), curve_on("cpu"))


@pytest.mark.cuda
def test_mixed_devices_raise():
    with pytest.raises(ValueError, match="book is on cuda:0 but the curve is on cpu"):
        price(Book.from_cashflows(*ragged(5, "cuda")), curve_on("cpu"))
