"""Holdings: their value under many scenarios, and their weights and risk."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.bonds import Book, portfolio_risk, portfolio_value

from . import references
from .books import KNOTS, RATES, assert_close, curve_on, f64, plain_price, ragged


def scenarios(count, device, size=0.01):
    return f64(RATES, device) + size * torch.randn(count, len(KNOTS)).to(device, torch.float64)


def faces(*shape, device):
    return 1e6 * (0.5 + torch.rand(shape, dtype=torch.float64, device=device))


def assert_matches_plain(flows, rates, knots=KNOTS, interpolation="linear_zero", tolerance=2e-14):
    """Each scenario's value, and each bond's gradient, to its own size."""
    device, bonds = rates.device, len(flows[2]) - 1
    leaves = [rates, faces(bonds, device=device), 2e-8 * faces(bonds, device=device)]
    rates, holdings, spreads = (x.requires_grad_() for x in leaves)
    curves = tad.Curve(knots, rates, interpolation)
    actual = portfolio_value(Book.from_cashflows(*flows), curves, holdings, spreads)
    expected = references.portfolio_value(
        references.Flows.ragged(*flows),
        spreads,
        f64(knots, device),
        rates,
        holdings,
        interpolation=int(interpolation == "log_discount"),
        compounding=0,
    )
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=0)
    weights = 1 / expected.detach()
    ours, theirs = (torch.autograd.grad(x @ weights, leaves) for x in (actual, expected))
    torch.testing.assert_close(ours[0], theirs[0], rtol=0, atol=100 * tolerance)
    torch.testing.assert_close(ours[1:], theirs[1:], rtol=100 * tolerance, atol=0)


@pytest.mark.parametrize("interpolation", ["linear_zero", "log_discount"])
@pytest.mark.parametrize("count", [1, 7, 8, 300])
def test_scenarios_from_quiet_to_wild(count, interpolation, device):
    """The moves run from a basis point to 20%, and so far past the equivalent flows' reach."""
    sizes = torch.logspace(-4, -0.7, count, device=device)[:, None]
    rates = scenarios(count, device, sizes)
    assert_matches_plain(ragged(70, device, longest=80), rates, interpolation=interpolation)


@pytest.mark.parametrize("time", [0.0, 5.0, 10.0, 12.3, 19.99, 109.9, 110.0, 400.0])
def test_one_flow_is_exact_on_both_sides_of_the_reach(time, device):
    """No other flow can hide its error. Levels, and then slopes, sweep through the limit."""
    flows = f64([time], device), f64([100.0], device), torch.tensor([0, 1], device=device)
    sweep = torch.linspace(-0.6, 0.6, 241, dtype=torch.float64, device=device)[:, None]
    rates = torch.cat([sweep * f64([1, 1], device), 0.03 + sweep * f64([0, 0.2], device)])
    assert_matches_plain(flows, rates, [5.0, 20.0], tolerance=1e-13 * max(1, time / 100))


def test_knots_past_the_horizon_or_at_zero(device):
    knots = [0.0, 10.0, 20.0, 110.0, 150.0, 200.0]
    assert_matches_plain(ragged(40, device, longest=200), scenarios(20, device, 1e-3), knots)


@pytest.mark.parametrize(
    ("curves", "held", "spread"),
    [
        ((), (), ()),
        ((9,), (), ()),
        ((), (3,), ()),
        ((9,), (9,), ()),
        ((9,), (3, 1), ()),
        ((9, 1), (), (2,)),
        ((2, 1, 9), (3, 1), (2, 1, 1)),
    ],
)
def test_leading_axes_broadcast_as_in_price(curves, held, spread, device):
    flows = ragged(5, device)
    rates = scenarios(math.prod(curves), device).view(*curves, -1)
    holdings, spreads = faces(*held, 5, device=device), 1e-8 * faces(*spread, 5, device=device)
    actual = portfolio_value(
        Book.from_cashflows(*flows), tad.Curve(KNOTS, rates), holdings, spreads
    )
    assert_close(actual, (plain_price(*flows, spreads, rates) * holdings).sum(-1) / 100, 1e-7)


def test_the_value_is_dirty_and_one_number_holds_every_bond(device):
    book = Book.from_terms("2026-03-24", ["2027-05-15", "2040-02-15"], 0.05, device=device)
    curve = curve_on(device)
    clean = tad.bonds.price(book, curve, 0.01, compounding=2)
    value = portfolio_value(book, curve, 200, 0.01, compounding=2)
    assert_close(value, 2 * (clean + book.accrued).sum())


@pytest.mark.parametrize("count", [2, 20])
def test_a_bad_bond_gives_nan_unless_it_is_not_held(count, device):
    book, rates = Book.from_cashflows(*ragged(4, device)), scenarios(count, device)
    curves = tad.Curve(KNOTS, rates.requires_grad_())
    spreads = f64([0.01, math.nan, 0.02, 0.0], device)
    assert portfolio_value(book, curves, 100, spreads).isnan().all()
    assert portfolio_value(book, curves, f64([1, math.inf, 1, 1], device)).isnan().all()
    assert portfolio_risk(book, curves, 100, spreads).duration.isnan().all()

    good = spreads.isfinite()
    for measure in (portfolio_value, lambda *x: portfolio_risk(*x).convexity):
        size = f64(100.0, device, requires_grad=True)
        masked = measure(book, curves, size * good, spreads)
        without = measure(book[good], curves, size, spreads[good])
        assert_close(masked, without)
        gradients = (torch.autograd.grad(x.sum(), (rates, size)) for x in (masked, without))
        torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("count", [3, 20])
def test_a_bad_scenario_can_be_masked(count, device):
    flows, rates = ragged(4, device), scenarios(count, device)
    rates[0, -1] = math.nan  # a knot that no flow needs still makes the curve bad
    holdings = faces(4, device=device).requires_grad_()
    values = portfolio_value(Book.from_cashflows(*flows), tad.Curve(KNOTS, rates), holdings)
    assert values.isnan().tolist() == [True] + [False] * (count - 1)
    values[1:].sum().backward()
    assert_close(holdings.grad, plain_price(*flows, rates=rates[1:]).sum(0) / 100)


MEMORY = """
import resource, sys, torch, tensorad_torch as tad
device, compounding, count = sys.argv[1], sys.argv[2], 8192
options = {"dtype": torch.float64, "device": device, "requires_grad": True}
book = tad.bonds.Book.from_cashflows(torch.ones(count), torch.ones(count), range(count + 1))
book, holdings = book.to(device), torch.ones(count, **options)
def peak(scenarios):
    curves = tad.Curve([1.0], torch.zeros(scenarios, 1, **options))
    rule = compounding if compounding == "continuous" else int(compounding)
    tad.bonds.portfolio_value(book, curves, holdings, compounding=rule).sum().backward()
    host = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return torch.cuda.max_memory_allocated() if device == "cuda" else host
print(-peak(8) + peak(count))
"""


@pytest.mark.parametrize("compounding", ["continuous", "2"])
def test_nothing_is_stored_for_each_scenario_and_bond(compounding, device):
    """8,192 x 8,192 prices would take 512 MiB."""
    command = [sys.executable, "-c", MEMORY, device, compounding]
    growth = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    assert int(growth) < 64 * 2**20


def test_weights_and_duration(device):
    book = Book.from_cashflows(f64([2, 5, 10], device), [100] * 3, [0, 1, 2, 3])
    holdings = f64([400, 350, 250], device, requires_grad=True)
    totals = portfolio_risk(book, tad.Curve([2, 10], 0.0, device=device), holdings)
    assert_close(totals.value, 1000)
    assert_close(totals.weights, [0.4, 0.35, 0.25])
    assert_close(totals.duration, 5.05)
    assert_close(totals.dv01, 0.505)
    assert_close(totals.convexity, 0.4 * 4 + 0.35 * 25 + 0.25 * 100)
    assert_close(totals.key_rate_dv01, [0.08 + 0.175 * 5 / 8, 0.25 + 0.175 * 3 / 8])
    totals.duration.backward()
    assert_close(holdings.grad, (f64([2, 5, 10]) - 5.05) / 1000)


def test_every_total_is_differentiable_in_holdings_even_at_zero(device):
    book, curve = Book.from_cashflows(*ragged(4, device)), curve_on(device)
    holdings = f64([30, 0, -10, 50], device, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: tuple(portfolio_risk(book, curve, x)), holdings)
    many = tad.Curve(KNOTS, scenarios(9, device))
    assert torch.autograd.gradcheck(lambda x: portfolio_value(book, many, x), holdings)


@pytest.mark.parametrize("function", [portfolio_value, portfolio_risk])
def test_bad_holdings(function):
    book, curve = Book.from_cashflows(*ragged(5)), curve_on("cpu")
    with pytest.raises(ValueError, match="holdings has 4 rows but the book has 5 bonds"):
        function(book, curve, torch.ones(4))
    with pytest.raises(ValueError, match=r"shape \[5, 1\] would be 5 scenarios"):
        function(book, curve, torch.ones(5, 1))
    with pytest.raises(ValueError, match=r"holdings\[1\] must be finite"):
        function(book, curve, [1, math.nan, 1, 1, 1])
