"""Implied volatilities: accuracy, failed rows and gradients."""

import math

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.options import Status, black_scholes, implied_vol

from .books import assert_close, f64
from .option_samples import gradients, leaves, out_of_the_money, uniform


def test_reference_value(device):
    vol = implied_vol(f64(107.35, device), 3576.1, 3575, 0.139726, -0.00618873, kind="put")
    assert_close(vol, 0.199417, 5e-7)


def test_statuses_are_those_of_bonds():
    assert {x.name: x.value for x in Status} == {x.name: x.value for x in tad.bonds.Status}


def test_against_quantlib(device):
    ql = pytest.importorskip("QuantLib")
    ranges = [(70, 140), (0.5, 10), (-0.02, 0.08), (0, 0.04), (0.15, 1.2)]
    strike, maturity, rate, dividend, vol = (uniform(*each, 500) for each in ranges)
    forward, discount = 100 * ((rate - dividend) * maturity).exp(), (-rate * maturity).exp()
    rows = torch.stack([strike, forward, vol * maturity.sqrt(), discount], 1).tolist()
    for kind, code in (("call", ql.Option.Call), ("put", ql.Option.Put)):
        price = f64([ql.blackFormula(code, *row) for row in rows], device)
        terms = (x.to(device) for x in (strike, maturity, rate, dividend))
        assert_close(implied_vol(price, 100, *terms, kind=kind), vol, 1e-12)


def test_inverts_prices_to_rounding_at_any_moneyness(device, dtype):
    largest = 13 if dtype == torch.float64 else 7
    strike, vol, _ = (x.to(device) for x in out_of_the_money(200_000, dtype, largest))
    price = black_scholes(1, strike, 1, 0, vol, kind=strike >= 1)
    found, status = implied_vol(price, 1, strike, 1, 0, kind=strike >= 1, return_status=True)
    assert (status == Status.SOLVED).all()
    # Near its ceiling a price has fewer digits that tell of the volatility.
    headroom = 1 - price / strike.clamp(max=1)
    assert ((found / vol - 1).abs() * headroom).max() < 24 * torch.finfo(dtype).eps


def test_gradients_in_the_far_wings(device):
    """The round trip is the volatility, whatever the terms."""
    strike, vol, _ = out_of_the_money(2000, torch.float64, largest_vol=3)
    strike, vol = leaves([strike.tolist(), vol.tolist()], device)
    price = black_scholes(1, strike, 1, 0, vol, kind=strike >= 1)
    found = implied_vol(price, 1, strike, 1, 0, kind=strike >= 1)
    by_strike, by_vol = gradients(found, [strike, vol])
    assert_close(by_vol, torch.ones_like(vol), 1e-10)
    assert_close(by_strike * strike, torch.zeros_like(vol), 1e-10)


ROWS = [  # price, strike, maturity, status; of calls on a spot of 100, at a rate of 5%
    (12.0, 100.0, 1.0, Status.SOLVED),
    (math.nan, 100.0, 1.0, Status.INVALID_INPUT),
    (12.0, -100.0, 1.0, Status.INVALID_INPUT),
    (12.0, 100.0, -1.0, Status.INVALID_INPUT),
    (12.0, 100.0, 0.0, Status.NO_SOLUTION),
    (12.0, 0.0, 1.0, Status.NO_SOLUTION),
    (-1.0, 120.0, 1.0, Status.NO_SOLUTION),
    (0.0, 120.0, 1.0, Status.NO_SOLUTION),
    (12.0, 80.0, 1.0, Status.NO_SOLUTION),
    (100 - 80 * math.exp(-0.05), 80.0, 1.0, Status.NO_SOLUTION),
    (100.0, 100.0, 1.0, Status.NO_SOLUTION),
    (101.0, 100.0, 1.0, Status.NO_SOLUTION),
]


def test_failed_rows(device, dtype):
    *columns, expected = zip(*ROWS, strict=True)
    price, strike, maturity, spot = leaves([*columns, 100.0], device, dtype)
    vol, status = implied_vol(price, spot, strike, maturity, 0.05, return_status=True)
    assert status.tolist() == list(expected)
    assert vol.isnan().tolist() == [x != Status.SOLVED for x in expected]

    def derivatives(vols):
        """The square sends NaN back into each failed row."""
        first = torch.autograd.grad(vols.square().nansum(), [spot, price], create_graph=True)
        return first, torch.autograd.grad(first[0], [spot, price])

    alone = implied_vol(price[0], spot, strike[0], maturity[0], 0.05)
    torch.testing.assert_close(derivatives(vol), derivatives(alone))
