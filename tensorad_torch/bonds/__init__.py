"""Bond books: prices, spreads, yields and risk, each one fused kernel with its own backward."""

from ._book import Book
from ._pricing import Risk, Status, price, price_from_yield, risk, yield_from_price, z_spread
from ._zero_coupon import ZeroCouponPortfolio, zero_coupon_portfolio, zero_coupon_price

__all__ = [
    "Book",
    "Risk",
    "Status",
    "ZeroCouponPortfolio",
    "price",
    "price_from_yield",
    "risk",
    "yield_from_price",
    "z_spread",
    "zero_coupon_portfolio",
    "zero_coupon_price",
]
