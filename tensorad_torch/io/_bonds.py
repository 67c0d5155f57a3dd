"""A file of fixed-rate bonds with their prices, and perhaps the face held."""

import datetime
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import DECIMAL_RATE
from .._dates import DateLike, to_date
from .._promotion import DeviceLike
from ..bonds import Book
from . import _cells as cells
from ._screen import Screen
from ._table import PathLike, Row, Table, read_table

_IDS = ("id", "cusip", "isin", "security id", "ticker")
_COUPONS = ("coupon", "coupon rate", "cpn", "rate", "interest rate")
_MATURITIES = ("maturity", "maturity date")
_PRICES = ("price", "clean price", "buy", "sell", "end of day", "bid", "ask", "mid", "last")
_FACES = ("face", "face value", "par", "par value", "nominal", "notional", "quantity")
_DEFAULT_FACE = 100.0
_LONGEST_BILL = datetime.timedelta(days=366)


class Skipped(NamedTuple):
    line: int
    id: str
    reason: str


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
    assumptions: list[str]  # how the file was read, in words


class _Bond(NamedTuple):
    id: str
    maturity: datetime.date
    coupon: float
    price: float
    face: float


class _SkipError(Exception):
    """The reason that a row is not priced."""


def _live_column(
    table: Table, names: tuple[str, ...], chosen: str | None, option: str
) -> int | None:
    """The column that was chosen, or the only one of these names that is not all zero or blank."""
    if chosen is not None:
        return table.column(chosen)
    named = table.columns(names)
    live = [i for i in named if any(map(cells.amount, table.cells(i)))] or named[:1]
    if len(live) > 1:
        found = " and ".join(repr(table.header[i]) for i in live)
        raise table.error(
            f"columns {found} each hold values; name one with {cells.spelled(option)}"
        )
    return live[0] if live else None


class _RowReader:
    def __init__(
        self,
        table: Table,
        settlement: datetime.date,
        price_column: str | None,
        face_column: str | None,
        coupon_units: str | None,
        date_order: str | None,
    ) -> None:
        self._table, self._settlement = table, settlement
        self._id = table.optional_column(_IDS)
        self._coupon = table.column(*_COUPONS)
        self._maturity = table.column(*_MATURITIES)
        price = _live_column(table, _PRICES, price_column, "price_column")
        if price is None:
            raise table.error(f"no price column; name one with {cells.spelled('price_column')}")
        self._price = price
        self._face = _live_column(table, _FACES, face_column, "face_column")
        self._units = cells.rate_units(table, [self._coupon], coupon_units, "coupon_units")
        self._order = cells.date_order(table, self._maturity, date_order)
        self._screen = Screen(table, settlement, self._order)

    def assumptions(self) -> list[str]:
        header = self._table.header
        face = "100 face of each bond" if self._face is None else f"face from {header[self._face]}"
        units = "percent" if self._units == "percent" else "decimals"
        return [
            f"clean prices from {header[self._price]}, {face}",
            f"coupons in {units}, {self._order} dates",
            "regular semiannual coupons on ACT/ACT ICMA, bills on ACT/365F",
            *self._screen.assumptions(),
        ]

    def id(self, row: Row) -> str:
        return f"line {row.line}" if self._id is None else row.cells[self._id]

    def bond(self, row: Row) -> _Bond:
        if self._table.overflows(row):
            raise _SkipError("more cells than the header")
        if reason := self._screen.wrong_kind(row):
            raise _SkipError(reason)
        maturity = cells.date(row.cells[self._maturity], self._order, self._settlement)
        if maturity is None:
            raise self._unreadable(row, self._maturity, "a date")
        if maturity <= self._settlement:
            raise _SkipError(f"matured on {maturity}")
        coupon = cells.rate(row.cells[self._coupon], self._units)
        if coupon is None or not DECIMAL_RATE.holds(coupon):
            raise self._unreadable(row, self._coupon, "a coupon rate")
        if coupon and (reason := self._screen.wrong_terms(row, maturity)):
            raise _SkipError(reason)
        price = cells.number(row.cells[self._price])
        if price is None or price <= 0:
            raise self._unreadable(row, self._price, "a price")
        if self._face is None:
            return _Bond(self.id(row), maturity, coupon, price, _DEFAULT_FACE)
        face = cells.amount(row.cells[self._face])
        if face is None:
            raise self._unreadable(row, self._face, "an amount")
        return _Bond(self.id(row), maturity, coupon, price, face)

    def _unreadable(self, row: Row, column: int, expected: str) -> _SkipError:
        return _SkipError(f"{self._table.header[column]} {row.cells[column]!r} is not {expected}")


def read_bonds(
    path: PathLike,
    settlement: DateLike,
    *,
    price_column: str | None = None,
    face_column: str | None = None,
    coupon_units: str | None = None,
    date_order: str | None = None,
    dtype: torch.dtype = torch.float64,
    device: DeviceLike | None = None,
) -> Holdings:
    """Reads semiannual bonds and bills from a CSV file with a header row.

    No row is dropped in silence: `skipped` lists each that is not priced, with its line and reason.
    `price_column`, `face_column`, `coupon_units` (`"percent"` or `"decimal"`) and `date_order`
    (`"month-first"` or `"day-first"`) are needed only if the file leaves them open.
    """
    day = to_date("io.read_bonds", "settlement", settlement)
    table = read_table(path)
    reader = _RowReader(table, day, price_column, face_column, coupon_units, date_order)
    bonds, skipped = [], []
    for row in table.rows:
        try:
            bonds.append(reader.bond(row))
        except _SkipError as reason:
            skipped.append(Skipped(row.line, reader.id(row), str(reason)))

    maturities, coupons = [bond.maturity for bond in bonds], [bond.coupon for bond in bonds]
    # ACT/365F makes a bill's street yield its investment rate.
    day_counts = [
        "ACT/365F" if bond.coupon == 0 and bond.maturity - day <= _LONGEST_BILL else "ACT/ACT ICMA"
        for bond in bonds
    ]
    return Holdings(
        Book.from_terms(day, maturities, coupons, day_count=day_counts, dtype=dtype, device=device),
        torch.tensor([bond.price for bond in bonds], dtype=dtype, device=device),
        torch.tensor([bond.face for bond in bonds], dtype=dtype, device=device),
        [bond.id for bond in bonds],
        skipped,
        maturities,
        torch.tensor(coupons, dtype=dtype, device=device),
        reader.assumptions(),
    )
