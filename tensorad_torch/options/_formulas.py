"""Black-Scholes prices, implied volatilities and Heston prices."""

import enum
from typing import Any, Literal, overload

from torch import Tensor

from .._library import ops
from .._promotion import Numeric
from ._operands import Kind, operands


class Status(enum.IntEnum):
    """How solving a row ended. Any status but SOLVED comes with NaN."""

    SOLVED = 0
    INVALID_INPUT = 1  # a value is not finite, or a spot, strike or maturity is negative
    NO_SOLUTION = 2  # the price is not strictly between its bounds, or the maturity is zero
    NOT_CONVERGED = 3  # the price is between its bounds, but the iteration did not settle


def _terms(*values: Numeric) -> dict[str, Numeric]:
    return dict(zip(("spot", "strike", "maturity", "rate", "dividend"), values, strict=True))


def black_scholes(
    spot: Numeric,
    strike: Numeric,
    maturity: Numeric,
    rate: Numeric,
    vol: Numeric,
    dividend: Numeric = 0.0,
    *,
    kind: Kind = "call",
) -> Tensor:
    """Prices of European options. `kind` is "call", "put", or bools that are True for calls.

    At zero maturity or volatility the price is the discounted intrinsic value.
    """
    named = _terms(spot, strike, maturity, rate, dividend) | {"vol": vol}
    price: Tensor = ops._black_scholes.default(*operands("options.black_scholes", named, kind))
    return price


@overload
def implied_vol(
    price: Numeric,
    spot: Numeric,
    strike: Numeric,
    maturity: Numeric,
    rate: Numeric,
    dividend: Numeric = ...,
    *,
    kind: Kind = ...,
    return_status: Literal[False] = ...,
) -> Tensor: ...
@overload
def implied_vol(
    price: Numeric,
    spot: Numeric,
    strike: Numeric,
    maturity: Numeric,
    rate: Numeric,
    dividend: Numeric = ...,
    *,
    kind: Kind = ...,
    return_status: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def implied_vol(
    price: Numeric,
    spot: Numeric,
    strike: Numeric,
    maturity: Numeric,
    rate: Numeric,
    dividend: Numeric = 0.0,
    *,
    kind: Kind = "call",
    return_status: bool = False,
) -> Any:
    """The positive volatility at which `black_scholes` gives `price`.

    A row with no solution, such as a price at the intrinsic value, is NaN, and backward ignores
    its incoming gradient. With `return_status`, the result is `(vols, status)`; see `Status`.
    """
    named = _terms(spot, strike, maturity, rate, dividend) | {"price": price}
    vols, status = ops._implied_vol.default(*operands("options.implied_vol", named, kind))
    return (vols, status) if return_status else vols


def heston(
    spot: Numeric,
    strike: Numeric,
    maturity: Numeric,
    rate: Numeric,
    v0: Numeric,
    kappa: Numeric,
    theta: Numeric,
    xi: Numeric,
    rho: Numeric,
    dividend: Numeric = 0.0,
    *,
    kind: Kind = "call",
) -> Tensor:
    """Prices of European options when the variance follows `kappa (theta - v) dt + xi sqrt(v) dW`.

    It starts at `v0`, and `dW` has the correlation `rho` with the asset. A row whose Fourier
    integral does not converge is NaN.
    """
    model = {"v0": v0, "kappa": kappa, "theta": theta, "xi": xi, "rho": rho}
    named = _terms(spot, strike, maturity, rate, dividend) | model
    price: Tensor = ops._heston_fourier.default(*operands("options.heston", named, kind))
    return price
