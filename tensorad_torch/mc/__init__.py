"""Monte Carlo prices with standard errors, whose Greeks come from `backward()`."""

from ._contracts import GBM, Asian, European
from ._price import Estimate, price

__all__ = ["GBM", "Asian", "Estimate", "European", "price"]
