"""Zero-coupon bonds given as plain tensors."""

from typing import NamedTuple

from torch import Tensor

from .._library import ops
from .._promotion import Numeric, promote


class ZeroCouponPortfolio(NamedTuple):
    """The total value, and value-weighted means of yield, maturity and maturity squared."""

    value: Tensor
    mean_yield: Tensor
    duration: Tensor
    convexity: Tensor


def zero_coupon_price(
    face: Numeric, maturity: Numeric, rate: Numeric, spread: Numeric = 0.0
) -> Tensor:
    """`face * exp(-(rate + spread) * maturity)`, with broadcasting."""
    named = {"face": face, "maturity": maturity, "rate": rate, "spread": spread}
    price: Tensor = ops.zero_coupon_price.default(*promote("bonds.zero_coupon_price", named))
    return price


def zero_coupon_portfolio(
    face: Numeric, maturity: Numeric, rate: Numeric, spread: Numeric = 0.0
) -> ZeroCouponPortfolio:
    """Totals over the last axis, in one pass. Leading axes are separate portfolios."""
    named = {"face": face, "maturity": maturity, "rate": rate, "spread": spread}
    tensors = promote("bonds.zero_coupon_portfolio", named)
    return ZeroCouponPortfolio(*ops.zero_coupon_portfolio.default(*tensors))
