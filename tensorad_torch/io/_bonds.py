"""A file of fixed-rate bonds with their prices, and perhaps the face held."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _checks as checks
from .._dates import DateLike, to_date
from .._promotion import DeviceLike, check_dtype
from ..bonds import Book, _terms
from . import _number_cells as numbers
from ._bond_columns import BondColumns, read_bond_table, short_rows
from ._conventions import describe_conventions, read_conventions
from ._date_cells import DateReader
from ._screen import Screen, Skipped
from ._table import Column, Mask, PathLike, Table

_LABEL = "io.read_bonds"
_DEFAULT_FACE = 100.0


@dataclass(frozen=True)
class Holdings:
    """The rows that can be priced, in file order, and those that cannot."""

    book: Book
    price: Tensor  # clean, per 100 face
    face: Tensor  # 100 each if the file has no such column
    ids: list[str]
    skipped: list[Skipped]
    maturity: list[datetime.date]
    coupon: Tensor
    is_callable: Tensor  # such a bond is valued to maturity all the same
    assumptions: list[str]  # how the file was read, in words


def _checked_defaults(**options: Any) -> dict[str, Any]:
    """A bad option raises, even if every row of the file overrides it."""
    if options["day_count"] is not None:
        checks.choose(_LABEL, "day_count", options["day_count"], dict.fromkeys(_terms.DAY_COUNTS))
    for name in ("dated", "first_coupon"):
        day = None if options[name] is None else to_date(_LABEL, name, options[name])
        options[name] = np.datetime64(day or "NaT", "D")
    if checks.check_count(_LABEL, "frequency", options["frequency"], high=12) not in (
        1,
        2,
        3,
        4,
        6,
        12,
    ):
        raise ValueError(f"{_LABEL}: frequency must divide 12, but is {options['frequency']}")
    checks.check_count(_LABEL, "ex_coupon_days", options["ex_coupon_days"], low=0, high=365)
    checks.check_values(_LABEL, "redemption", options["redemption"], checks.POSITIVE)
    if not isinstance(options["end_of_month"], bool):
        raise TypeError(f"{_LABEL}: end_of_month must be True or False")
    return options


def _is_dirty(price: Column) -> bool:
    return re.search(r"dirty|full|invoice", price.name, re.IGNORECASE) is not None


def _describe_prices(columns: BondColumns) -> str:
    price, face = columns.price, columns.face
    kind = "dirty prices, less accrued," if _is_dirty(price) else "clean prices"
    ticks = " (32nds)" if numbers.has_thirty_seconds(price) else ""
    held = f"face from {face.name}" if face else "100 face of each bond"
    shorts = f", negative where {columns.direction.name} says short" if columns.direction else ""
    return f"{kind} from {price.name}{ticks}, {held}{shorts}"


def _cautions(table: Table, kept: Mask, flagged: dict[str, Mask]) -> list[str]:
    cautions = [
        f"{text}: {(rows & kept).sum():,}, the first on line {table.lines[rows & kept][0]}"
        for text, rows in flagged.items()
        if (rows & kept).any()
    ]
    for column in table.named(("currency", "ccy", "market currency")):
        names = sorted(
            {column.texts[code].upper() for code in np.unique(column.codes[kept])} - {""}
        )
        if len(names) > 1:
            cautions.append(f"currencies are mixed, and not converted: {', '.join(names):.200}")
    return cautions


def read_bonds(
    path: PathLike,
    settlement: DateLike,
    *,
    price_column: str | None = None,
    face_column: str | None = None,
    coupon_column: str | None = None,
    maturity_column: str | None = None,
    id_column: str | None = None,
    coupon_units: str | None = None,
    date_order: str | None = None,
    decimal_mark: str | None = None,
    sheet: str | None = None,
    frequency: int = 2,
    day_count: str | None = None,
    dated: DateLike | None = None,
    first_coupon: DateLike | None = None,
    redemption: float = 100.0,
    end_of_month: bool = True,
    ex_coupon_days: int = 0,
    dtype: torch.dtype = torch.float64,
    device: DeviceLike | None = None,
) -> Holdings:
    """Reads fixed-rate bonds and bills from a CSV file or an .xlsx workbook of up to 512 MiB.

    No row is dropped in silence: `skipped` lists each that is not priced, with its line and reason.

    The `*_column` options, `coupon_units` (`"percent"` or `"decimal"`), `date_order`
    (`"month-first"`, `"day-first"` or `"year-first"`), `decimal_mark` (`"."` or `","`) and `sheet`
    are needed only if the file leaves them open; the error then names the one to give.

    The options from `frequency` on are those of `Book.from_terms`, for the rows that do not state
    their own. With no `day_count`, bonds are on ACT/ACT ICMA and bills on ACT/365F.
    """
    day = to_date(_LABEL, "settlement", settlement)
    check_dtype(_LABEL, dtype)
    defaults = _checked_defaults(
        frequency=frequency,
        day_count=day_count,
        dated=dated,
        first_coupon=first_coupon,
        redemption=redemption,
        end_of_month=end_of_month,
        ex_coupon_days=ex_coupon_days,
    )
    table, columns = read_bond_table(
        path,
        sheet,
        price_column=price_column,
        face_column=face_column,
        coupon_column=coupon_column,
        maturity_column=maturity_column,
        id_column=id_column,
    )
    screen = Screen(table, columns)

    first_dates = [columns.terms[x] for x in ("dated", "first_coupon") if x in columns.terms]
    dates = DateReader(table, [columns.maturity, *first_dates], date_order, day.year)
    maturity = dates.read(columns.maturity)
    screen.skip_other_rows(~np.isnat(maturity))

    marks = numbers.decimal_marks(
        table, [columns.coupon, columns.price], columns.face, decimal_mark
    )
    rates, units = numbers.rates(
        table, [columns.coupon], marks, screen.kept, coupon_units, ("coupon_units", "coupon-units")
    )
    coupon = rates[:, 0]
    screen.skip(maturity <= np.datetime64(day), lambda row: f"matured on {maturity[row]}")
    screen.skip_unreadable(~checks.DECIMAL_RATE.holds(coupon), columns.coupon, "a coupon rate")
    price = numbers.read(columns.price, numbers.price, marks[columns.price])
    screen.skip_unreadable(~checks.POSITIVE.holds(price), columns.price, "a price")
    if "32nd" in columns.price.name.lower():
        dotted = columns.price.map(numbers.may_be_dotted_ticks, bool)
        screen.skip_unreadable(dotted, columns.price, "clearly in 32nds, like 99-16")
    face = np.full(len(price), _DEFAULT_FACE)
    if held := columns.face:
        face = numbers.read(held, numbers.amount, marks[held])
        screen.skip_unreadable(np.isnan(face), held, "an amount")
    if columns.direction:
        face = np.where(short_rows(columns.direction), -np.abs(face), face)
    terms = read_conventions(columns.terms, defaults, day, maturity, coupon != 0, dates, screen)

    kept, is_callable = screen.kept, screen.callable_rows()
    book = Book.from_terms(day, maturity[kept], coupon[kept], **terms, dtype=dtype, device=device)

    def tensor(values: NDArray[Any], dtype: torch.dtype = dtype) -> Tensor:
        return torch.as_tensor(values[kept], dtype=dtype, device=book.device)

    is_tiny = (units == "percent") & (coupon > 0) & (coupon < numbers.SMALL_RATE / 100)
    flagged = {
        "callable bonds are valued to maturity": is_callable,
        "rows with fewer cells than the header are taken to lack the last": (
            table.ends_before(x for x in table.columns if x.name)
        ),
        "coupons under 0.1% are taken as written": is_tiny,
        "prices under 2 or over 500 are taken as per 100 face": (price < 2) | (price > 500),
    }
    return Holdings(
        book,
        tensor(price) - book.accrued if _is_dirty(columns.price) else tensor(price),
        tensor(face),
        screen.ids(np.flatnonzero(kept)),
        screen.skipped(),
        maturity[kept].tolist(),
        tensor(coupon),
        tensor(is_callable, torch.bool),
        [
            table.description,
            _describe_prices(columns),
            f"coupons in {numbers.describe_units(units)}; {numbers.describe_marks(marks)}; "
            + dates.describe(),
            *describe_conventions(columns.terms, defaults),
            *table.unused([columns.id, columns.direction, *columns.figures(), *columns.calls]),
            *_cautions(table, kept, flagged),
        ],
    )
