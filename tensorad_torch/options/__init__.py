"""European options in closed form, each one fused kernel with its own backward."""

from ._formulas import Status, black_scholes, heston, implied_vol

__all__ = ["Status", "black_scholes", "heston", "implied_vol"]
