"""Each kernel family past 32-bit indices, and Monte Carlo's memory."""

import math

import pytest
import torch

import tensorad_torch as tad

from . import mc_references
from .books import assert_close, f64

pytestmark = [pytest.mark.cuda, pytest.mark.huge]
HUGE = 2**31 + 4096


def test_zero_coupon():
    rate = torch.full((HUGE,), 0.05, device="cuda")
    rate[-1] = -10.0
    expected = math.exp(20), math.exp(-0.1)
    assert tad.bonds.zero_coupon_price(1, 2, rate)[-1].item() == pytest.approx(
        expected[0], rel=1e-6
    )
    total = tad.bonds.zero_coupon_portfolio(1, 2, rate.requires_grad_()).value
    assert total.item() == pytest.approx(expected[0] + (HUGE - 1) * expected[1], rel=1e-6)
    total.backward()
    assert rate.grad[-2:].tolist() == pytest.approx([-2 * expected[1], -2 * expected[0]], rel=1e-6)


def test_options():
    """The three formulas share their indexing, and two of them are run."""
    vol = torch.full((HUGE,), 0.2, device="cuda")
    vol[-1] = 0.4
    prices = tad.options.black_scholes(100, 100, 1, 0.05, vol)
    assert_close(prices[-2:], [10.4505836, 18.0229515], 1e-4)
    del vol
    tad.options.implied_vol(prices.requires_grad_(), 100, 100, 1, 0.05)[-2:].sum().backward()
    assert_close(1 / prices.grad[-2:], [37.5240347, 37.8419832], 1e-3)


def test_curve():
    t = torch.full((HUGE,), 1.0, device="cuda")
    t[-1] = 3.0
    rates = torch.tensor([0.25, 0.5], device="cuda", requires_grad=True)
    values = tad.Curve([1.0, 3.0], rates).zero_rate(t)
    assert values[-2:].tolist() == [0.25, 0.5]
    values.sum().backward()
    assert rates.grad.tolist() == pytest.approx([HUGE - 1, 1])


def test_book():
    """Built in the kernels' layout: 2^25 + 64 bonds with 64 flows of 1 at time 1."""
    bonds = HUGE // 64
    times, amounts = torch.ones(HUGE, device="cuda"), torch.ones(HUGE, device="cuda")
    amounts[-1] = 65.0
    slices, order = 32 * torch.arange(bonds // 16 + 1).cuda(), torch.arange(bonds, device="cuda")
    book = (times, amounts.requires_grad_(), slices, order)
    knots, rates = torch.ones(1, device="cuda"), torch.zeros(1, device="cuda", requires_grad=True)
    prices = torch.ops.tensorad._bond_price(*book, None, knots, rates, None, 0, 0)
    assert prices[-2:].tolist() == [64, 128]
    spreads, *_ = torch.ops.tensorad._bond_z_spread(
        *book, torch.tensor(64.0), knots, rates, None, 0, 0
    )
    assert_close(spreads[-2:], [0, math.log(2)], 1e-6)
    spreads.sum().backward()
    assert_close(amounts.grad[-2:], [1 / 64, 1 / 128], 1e-7)
    assert rates.grad.item() == pytest.approx(-bonds, rel=1e-6)

    amounts.requires_grad_(False)
    curves = torch.zeros(8, 1, device="cuda")
    holdings = torch.zeros(bonds, device="cuda")
    holdings[-1] = 100
    values = torch.ops.tensorad._bond_portfolio_value(
        *book, None, knots, curves, holdings.requires_grad_(), 0, 0
    )
    assert_close(values, [128] * 8, 1e-4)
    values.mean().backward()
    assert_close(holdings.grad[-2:], [0.64, 1.28], 1e-6)


def test_key_rate_matrix():
    """2^26 + 128 bonds with one flow, on the last of 28 knots: 32 columns."""
    bonds = HUGE // 32
    times, amounts = torch.full((bonds,), 32.0, device="cuda"), torch.ones(bonds, device="cuda")
    amounts[-1] = 2.0
    book = (times, amounts, torch.arange(bonds // 16 + 1).cuda() // 2, torch.arange(bonds).cuda())
    knots = torch.arange(5.0, 33.0, device="cuda")
    matrix = torch.ops.tensorad._bond_risk(*book, None, knots, 0 * knots, 0, 0)
    assert_close(matrix[-2:, -2:], [[0, 32e-4], [0, 64e-4]], 1e-9)


@pytest.mark.parametrize(("paths", "steps"), [(2**25, 252), (2**33, 1)])
def test_monte_carlo_in_constant_memory(paths, steps):
    contract = [f64(x, "cuda", True) for x in (100, 0.05, 0.2, 0.01, 100, 1)]
    model, payoff = tad.mc.GBM(*contract[:4]), tad.mc.Asian(contract[4], average="geometric")

    def simulate(paths):
        options = {"paths": paths, "steps": steps, "seed": 4, "dtype": torch.float32}
        return tad.mc.price(model, payoff, contract[5], **options)

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    value, stderr = simulate(paths)
    value.backward()
    assert torch.cuda.max_memory_allocated() - before < 16 * 2**20
    assert abs(value - mc_references.geometric_asian(*contract, steps, "call")) < 4 * stderr
    assert simulate(paths // 2).value != value  # it would be equal if the path counter wrapped


SURFACE = [0.0, 1.0], [80.0, 120.0], [[0.2] * 2] * 2


@pytest.mark.parametrize(
    "model",
    [
        lambda spot: tad.mc.Heston(spot, 0.05, 0.04, 1.0, 0.04, 0.0, -0.5),
        lambda spot: tad.mc.LocalVol(spot, 0.05, *SURFACE),
        lambda spot: tad.mc.MultiGBM(spot, 0.05, 0.2, [[1.0]]),
    ],
    ids=["heston", "local_vol", "multi_gbm"],
)
def test_every_model_past_2_to_the_32_steps(model):
    """All three are Black-Scholes here."""
    spot = torch.tensor(100.0, device="cuda", requires_grad=True)
    several = isinstance(model(spot), tad.mc.MultiGBM)
    payoff, paths = (tad.mc.BestOf(100), 2**33) if several else (tad.mc.European(100), 2**25)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    value, stderr = tad.mc.price(model(spot), payoff, 1.0, paths=paths, steps=252, seed=4)
    value.backward()
    assert torch.cuda.max_memory_allocated() - before < 32 * 2**20
    assert abs(value - 10.4505836) < 4 * stderr + 2e-3
    assert abs(spot.grad - 0.6368307) < 4e-4


def test_simulate():
    vol = torch.tensor(0.2, device="cuda", requires_grad=True)
    spots = tad.mc.simulate(tad.mc.GBM(1.0, 0.0, vol), 1.0, paths=2**26 + 64, steps=32, seed=4).spot
    log_spot = spots[-1, -1].log()
    log_spot.backward()
    assert_close(spots[:, -1].mean(), 1.0, 1e-4)
    assert_close(vol.grad, (log_spot + 0.02) / 0.2 - 0.2, 1e-5)
