"""Bond books: prices, spreads, yields and risk, each one fused kernel with its own backward."""

from ._book import Book
from ._portfolio import PortfolioRisk, portfolio_risk, portfolio_value
from ._pricing import Status, price, price_from_yield, yield_from_price, z_spread
from ._risk import Risk, YieldRisk, par_key_rate_dv01, risk, yield_risk
from ._zero_coupon import ZeroCouponPortfolio, zero_coupon_portfolio, zero_coupon_price

__all__ = [
    "Book",
    "PortfolioRisk",
    "Risk",
    "Status",
    "YieldRisk",
    "ZeroCouponPortfolio",
    "par_key_rate_dv01",
    "portfolio_risk",
    "portfolio_value",
    "price",
    "price_from_yield",
    "risk",
    "yield_from_price",
    "yield_risk",
    "z_spread",
    "zero_coupon_portfolio",
    "zero_coupon_price",
]
