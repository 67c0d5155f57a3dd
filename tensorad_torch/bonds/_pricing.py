"""Prices, spreads and yields of a book. Each is one kernel."""

import enum
from typing import Any, Literal, overload

from torch import Tensor

from .._curve import Curve
from .._library import ops
from .._promotion import Numeric
from ._book import Book
from ._operands import accrued_unless, at_yield, on_curve


class Status(enum.IntEnum):
    """How solving a row ended. Any status but SOLVED comes with NaN."""

    SOLVED = 0
    INVALID_INPUT = 1  # a price, flow or curve value is bad
    NO_SOLUTION = 2  # no rate was found that reaches this price
    NOT_CONVERGED = 3  # a solution was bracketed, but not reached in 100 steps


def price(
    book: Book,
    curve: Curve,
    spread: Numeric = 0.0,
    *,
    compounding: str | int = "continuous",
    dirty: bool = False,
) -> Tensor:
    """Prices per 100 face on the curve plus a spread, `[*scenarios, bonds]`.

    With `compounding=m`, the spread is added to the zero rate restated at m payments a year.
    """
    tensors, options = on_curve("bonds.price", book, curve, "spread", spread, compounding)
    accrued = accrued_unless(dirty, book, tensors)
    prices: Tensor = ops._bond_price.default(*tensors, accrued, *options)
    return prices


@overload
def z_spread(
    book: Book,
    curve: Curve,
    price: Numeric,
    *,
    compounding: str | int = ...,
    dirty: bool = ...,
    return_status: Literal[False] = ...,
) -> Tensor: ...
@overload
def z_spread(
    book: Book,
    curve: Curve,
    price: Numeric,
    *,
    compounding: str | int = ...,
    dirty: bool = ...,
    return_status: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def z_spread(
    book: Book,
    curve: Curve,
    price: Numeric,
    *,
    compounding: str | int = "continuous",
    dirty: bool = False,
    return_status: bool = False,
) -> Any:
    """The spread at which `bonds.price` gives `price`.

    A row with no solution is NaN, and backward ignores its incoming gradient. With
    `return_status`, the result is `(spreads, status)`; see `Status`.
    """
    tensors, options = on_curve("bonds.z_spread", book, curve, "price", price, compounding)
    accrued = accrued_unless(dirty, book, tensors)
    spreads, _, status = ops._bond_z_spread.default(*tensors, accrued, *options)
    return (spreads, status) if return_status else spreads


def price_from_yield(
    book: Book, ytm: Numeric, *, convention: str = "street", dirty: bool = False
) -> Tensor:
    """Prices per 100 face at a yield that compounds at each bond's frequency.

    `"compounded"` compounds over every period and part of one. `"street"` uses simple interest in
    the last period, and `"treasury"` for the first part-period.
    """
    tensors, clock = at_yield("bonds.price_from_yield", book, "ytm", ytm, convention)
    accrued = accrued_unless(dirty, book, tensors)
    prices: Tensor = ops._bond_price_from_yield.default(*tensors, *clock, accrued)
    return prices


@overload
def yield_from_price(
    book: Book,
    price: Numeric,
    *,
    convention: str = ...,
    dirty: bool = ...,
    return_status: Literal[False] = ...,
) -> Tensor: ...
@overload
def yield_from_price(
    book: Book,
    price: Numeric,
    *,
    convention: str = ...,
    dirty: bool = ...,
    return_status: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def yield_from_price(
    book: Book,
    price: Numeric,
    *,
    convention: str = "street",
    dirty: bool = False,
    return_status: bool = False,
) -> Any:
    """The yield at which `price_from_yield` gives `price`. Failed rows are as in `z_spread`."""
    tensors, clock = at_yield("bonds.yield_from_price", book, "price", price, convention)
    accrued = accrued_unless(dirty, book, tensors)
    yields, _, status = ops._bond_yield_from_price.default(*tensors, *clock, accrued)
    return (yields, status) if return_status else yields
