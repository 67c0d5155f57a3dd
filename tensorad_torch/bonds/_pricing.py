"""Prices, spreads, yields and risk of a book. Each is one kernel."""

import enum
from typing import Any, Literal, NamedTuple, overload

import torch
from torch import Tensor

from .. import _checks as checks
from .._curve import Curve
from .._library import ops
from .._promotion import Numeric, common_dtype, to_tensor
from ._book import Book

_BASIS_POINTS = 1e4
_CONVENTIONS = dict.fromkeys(("street", "compounded", "treasury"))


class Status(enum.IntEnum):
    """How solving a row ended. Any status but SOLVED comes with NaN."""

    SOLVED = 0
    INVALID_INPUT = 1  # a price, flow or curve value is bad
    NO_SOLUTION = 2  # no rate was found that reaches this price
    NOT_CONVERGED = 3  # a solution was bracketed, but not reached in 100 steps


class Risk(NamedTuple):
    """Sensitivities to the curve's zero rates, per 100 face. A DV01 is the price lost."""

    dirty_price: Tensor
    dv01: Tensor
    duration: Tensor
    convexity: Tensor
    key_rate_dv01: Tensor  # [bonds, knots]; its rows sum to dv01


def _check_type(label: str, name: str, value: object, expected: type) -> None:
    if not isinstance(value, expected):
        raise TypeError(
            f"{label}: {name} must be a {expected.__name__}, but is {type(value).__name__}"
        )


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


def _book_operands(
    label: str, book: Book, times: Tensor, name: str, quote: Numeric, dtype: torch.dtype
) -> tuple[Tensor, ...]:
    flows = book._flows
    return (
        _cast(times, dtype),
        _cast(flows.amounts(), dtype),
        flows.layout.slices,
        flows.layout.order,
        to_tensor(label, name, quote, dtype, book.device),
    )


def _accrued(book: Book, dirty: bool, dtype: torch.dtype) -> Tensor | None:
    return None if dirty else _cast(book.accrued, dtype)


def _on_curve(
    label: str, book: Book, curve: Curve, name: str, quote: Numeric, compounding: str | int
) -> tuple[tuple[Tensor, ...], tuple[int, int]]:
    """An op's tensors up to the accrued interest, and its options."""
    _check_type(label, "book", book, Book)
    _check_type(label, "curve", curve, Curve)
    if book.device != curve.device:
        raise ValueError(
            f"{label}: the book is on {book.device} but the curve is on {curve.device}; "
            "move one with .to()"
        )
    if compounding == "continuous":
        per_year = 0
    elif isinstance(compounding, str):
        raise ValueError(
            f"{label}: compounding must be 'continuous' or payments a year, but is {compounding!r}"
        )
    else:
        per_year = checks.check_count(label, "compounding", compounding, high=366)
    dtype = curve.dtype if curve.dtype is torch.float64 else common_dtype((book.accrued, quote))
    operands = _book_operands(label, book, book._flows.times(), name, quote, dtype)
    return (*operands, *curve._operands(dtype)), (curve._method, per_year)


def _at_yield(
    label: str, book: Book, name: str, quote: Numeric, convention: str, dirty: bool
) -> tuple[Tensor | None, ...]:
    _check_type(label, "book", book, Book)
    checks.choose(label, "convention", convention, _CONVENTIONS)
    dtype = common_dtype((book.accrued, quote))
    clock = book._flows.clock()
    if convention == "compounded":
        stub, frequency = None, book._flows.frequency
    elif convention == "street":
        stub, frequency = _cast(clock.street_stub, dtype), clock.street_frequency
    else:
        stub, frequency = _cast(clock.treasury_stub, dtype), clock.treasury_frequency
    operands = _book_operands(label, book, clock.times, name, quote, dtype)
    return (*operands, stub, frequency, _accrued(book, dirty, dtype))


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
    tensors, options = _on_curve("bonds.price", book, curve, "spread", spread, compounding)
    accrued = _accrued(book, dirty, tensors[0].dtype)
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
    tensors, options = _on_curve("bonds.z_spread", book, curve, "price", price, compounding)
    accrued = _accrued(book, dirty, tensors[0].dtype)
    spreads, _, status = ops._bond_z_spread.default(*tensors, accrued, *options)
    return (spreads, status) if return_status else spreads


def price_from_yield(
    book: Book, ytm: Numeric, *, convention: str = "street", dirty: bool = False
) -> Tensor:
    """Prices per 100 face at a yield that compounds at each bond's frequency.

    `"compounded"` compounds over every period and part of one. `"street"` uses simple interest in
    the last period, and `"treasury"` for the first part-period.
    """
    operands = _at_yield("bonds.price_from_yield", book, "ytm", ytm, convention, dirty)
    prices: Tensor = ops._bond_price_from_yield.default(*operands)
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
    operands = _at_yield("bonds.yield_from_price", book, "price", price, convention, dirty)
    yields, _, status = ops._bond_yield_from_price.default(*operands)
    return (yields, status) if return_status else yields


def risk(
    book: Book, curve: Curve, spread: Numeric = 0.0, *, compounding: str | int = "continuous"
) -> Risk:
    """Each bond's sensitivities to the curve's continuous zero rates, with the spread held."""
    tensors, options = _on_curve("bonds.risk", book, curve, "spread", spread, compounding)
    dirty_price, dv01, curvature, key_rate_dv01 = ops._bond_risk.default(*tensors, *options)
    # Dividing by a bad price would send NaN back even from a row that is masked out of the loss.
    good = dirty_price.abs() > 0
    divisor = dirty_price.where(good, 1)
    duration = (dv01 * _BASIS_POINTS / divisor).where(good, torch.nan)
    convexity = (curvature / divisor).where(good, torch.nan)
    return Risk(dirty_price, dv01, duration, convexity, key_rate_dv01)
