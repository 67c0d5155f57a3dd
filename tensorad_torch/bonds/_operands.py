"""From the public arguments of a book's functions to those of their ops."""

import torch
from torch import Tensor

from .. import _checks as checks
from .._curve import Curve
from .._promotion import Numeric, common_dtype, to_tensor
from ._book import Book

_CONVENTIONS = dict.fromkeys(("street", "compounded", "treasury"))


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
        flows.layout.bounds,
        flows.layout.order,
        to_tensor(label, name, quote, dtype, book.device),
    )


def accrued_unless(dirty: bool, book: Book, tensors: tuple[Tensor, ...]) -> Tensor | None:
    return None if dirty else _cast(book.accrued, tensors[0].dtype)


def on_curve(
    label: str,
    book: Book,
    curve: Curve,
    name: str,
    quote: Numeric,
    compounding: str | int,
    holdings: Numeric | None = None,
) -> tuple[tuple[Tensor, ...], tuple[int, int]]:
    """An op's tensors up to the zero rates, and its options. Holdings only affect the dtype."""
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
    dtype = curve.dtype
    if dtype is not torch.float64:
        dtype = common_dtype((book.accrued, quote, holdings))
    operands = _book_operands(label, book, book._flows.times(), name, quote, dtype)
    return (*operands, *curve._operands(dtype)), (curve._method, per_year)


def at_yield(
    label: str, book: Book, name: str, quote: Numeric, convention: str
) -> tuple[tuple[Tensor, ...], tuple[Tensor | None, Tensor]]:
    """An op's tensors up to the quote, and then the stub and the frequency."""
    _check_type(label, "book", book, Book)
    checks.choose(label, "convention", convention, _CONVENTIONS)
    dtype = common_dtype((book.accrued, quote))
    clock = book._flows.clock()
    operands = _book_operands(label, book, clock.times, name, quote, dtype)
    if convention == "street":
        return operands, (_cast(clock.street_stub, dtype), clock.street_frequency)
    if convention == "treasury":
        return operands, (_cast(clock.treasury_stub, dtype), clock.treasury_frequency)
    return operands, (None, book._flows.frequency)
