import math

import numpy as np
import pytest
import torch

from tensorad_torch.bonds import zero_coupon_portfolio, zero_coupon_price

from . import references
from .books import assert_close, f64


def ladder(device):
    i = torch.arange(1024, dtype=torch.float64, device=device)
    face = f64([1000, 5000, 10000], device)[i.long() % 3]
    return face, 0.25 + 0.25 * (i % 120), 0.02 + 0.001 * (i % 31), 0.001 + 0.001 * (i % 30)


def test_1024_bond_portfolio(device):
    face, maturity, rate, spread = ladder(device)
    totals = zero_coupon_portfolio(face, maturity, rate.requires_grad_(), spread)
    assert_close(totals.value, 2_831_177.1661, 5e-5)
    assert_close(totals.mean_yield, 0.04815494, 5e-9)
    assert_close(totals.duration, 11.18907316, 5e-9)
    assert_close(totals.convexity, 188.602119, 5e-7)
    prices = zero_coupon_price(face, maturity, rate, spread)
    assert_close(prices[2], 9814.24688, 5e-6)
    assert_close((prices / totals.value).sum(), 1.0, 1e-14)
    totals.value.backward()
    assert_close(rate.grad[2], -7360.68516, 5e-6)


def test_a_portfolio_worth_nothing_has_no_means_but_keeps_its_gradient(device):
    assert zero_coupon_portfolio(f64([], device), 1, 0.1).value == 0
    face = f64([1, -1], device, requires_grad=True)
    totals = zero_coupon_portfolio(face, 2, 0.5)
    assert totals.duration.isnan()
    torch.stack(totals)[0].backward()
    assert_close(face.grad, [math.exp(-1)] * 2)


def test_a_masked_bad_bond_or_portfolio_spoils_no_gradient(device):
    rate, maturity = f64(0.5, device, True), f64([[2], [math.nan]], device)
    totals = zero_coupon_portfolio(1, maturity, rate)
    (zero_coupon_price(1, maturity, rate)[0, 0] + totals.value[0] + totals.mean_yield[0]).backward()
    assert_close(rate.grad, 1 - 4 * math.exp(-1))


def test_rate_and_spread_accumulate_their_gradients_apart(device):
    rate, spread = f64([0.25], device, True), f64([0.25], device, True)
    zero_coupon_price(1, 2, rate, spread).backward()
    zero_coupon_price(1, 2, rate, 0.25).backward()
    assert_close(torch.cat([rate.grad, spread.grad]), [-4 / math.e, -2 / math.e])


def test_long_float32_sum_accumulates_wide(device):
    face = torch.full((1 << 25,), 1.1, device=device)
    total = zero_coupon_portfolio(face, 0.0, 0.0).value
    assert total.item() == pytest.approx(face[0].item() * 2**25, rel=2e-7)


def test_special_values_are_as_in_pytorch(device, dtype):
    special = [
        math.inf,
        -math.inf,
        math.nan,
        0.0,
        1.0,
        -1.0,
        88.0,
        -88.5,
        95.0,
        709.0,
        -709.5,
        730.0,
    ]
    values = torch.tensor(special, dtype=dtype, device=device)
    bonds = [x.clone().requires_grad_() for x in torch.cartesian_prod(*[values] * 3).unbind(1)]
    actual, expected = zero_coupon_price(*bonds), references.zero_coupon_price(*bonds, 0)
    tiny = 1e3 * torch.finfo(dtype).smallest_normal * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=tiny, equal_nan=True)
    by_face = (torch.autograd.grad(x.sum(), bonds[0]) for x in (actual, expected))
    torch.testing.assert_close(*by_face, rtol=1e-6, atol=tiny, equal_nan=True)


def test_a_python_number_never_passes_through_float32(device):
    price = zero_coupon_price(f64(100.0, device), 0.1, 0.3, 0.7)
    assert price.shape == ()
    assert price.item() == pytest.approx(100 * math.exp(-0.1), rel=1e-15)


@pytest.mark.parametrize(
    ("face", "rate", "expected"),
    [
        (torch.ones(2), torch.ones(2, dtype=torch.float64), torch.float64),
        (torch.ones(2), torch.ones((), dtype=torch.float64), torch.float32),
        (torch.ones(2, dtype=torch.int64), torch.ones((), dtype=torch.float64), torch.float64),
        (torch.ones(2, dtype=torch.bfloat16), 0.1, torch.float32),
        (np.ones(2), torch.ones(2), torch.float64),
        ([1, 2], 0.1, torch.float32),
    ],
)
def test_promotion(face, rate, expected):
    assert zero_coupon_price(face, 1, rate).dtype == expected


def test_leading_axes_are_separate_portfolios(device):
    face, maturity, rate, spread = ladder(device)
    shifts = f64([[-0.01], [0.0], [0.01]], device)
    values = zero_coupon_portfolio(face, maturity, rate + shifts, spread).value
    expected = references.zero_coupon_price(face, maturity, rate + shifts, spread).sum(1)
    assert_close(values, expected, 1e-7)


@pytest.mark.parametrize(
    ("rate", "error", "message"),
    [
        (math.nan, ValueError, "rate must be finite, but is nan"),
        (np.array([0.1, np.inf]), ValueError, r"rate\[1\] must be finite, but is inf"),
        (np.ma.array([0.1, 0.2], mask=[0, 1]), ValueError, "rate has masked elements"),
        ("0.05", TypeError, "rate must be a number"),
        (None, TypeError, "rate must be a number"),
        (torch.ones(2, dtype=torch.complex64), TypeError, "rate must hold real numbers"),
        (torch.ones(3), ValueError, "rate has size 3 in dimension 0"),
    ],
)
def test_bad_input(rate, error, message):
    with pytest.raises(error, match=f"bonds.zero_coupon_price: {message}"):
        zero_coupon_price(torch.ones(2), 1.0, rate)
