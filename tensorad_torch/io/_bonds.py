"""A file of fixed-rate bonds with their prices, and perhaps the face held."""

import datetime
import re
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import DECIMAL_RATE
from .._dates import DateLike, to_date
from .._promotion import DeviceLike
from ..bonds import Book
from . import _cells as cells
from ._table import PathLike, Row, Table, read_table

_IDS = ("id", "cusip", "isin", "security id", "ticker")
_COUPONS = ("coupon", "coupon rate", "cpn", "rate", "interest rate")
_MATURITIES = ("maturity", "maturity date")
_PRICES = ("price", "clean price", "buy", "sell", "end of day", "bid", "ask", "mid", "last")
_FACES = ("face", "face value", "par", "par value", "nominal", "notional", "quantity")
_KINDS = ("security type", "type", "description", "name", "asset class")
_NOT_NOMINAL = {
    r"\bTIPS\b|\bTII\b|INFLATION|INDEX.?LINKED": "inflation-linked (TIPS), not a nominal bond",
    r"\bFRN\b|\bFLOAT": "floating rate, not a fixed-rate bond",
}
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


def _price_column(table: Table, name: str | None) -> int:
    if name is not None:
        return table.column(name)
    live = [i for i in table.columns(_PRICES) if any(map(cells.number, table.cells(i)))]
    if len(live) == 1:
        return live[0]
    found = " and ".join(repr(table.header[i]) for i in live)
    problem = f"columns {found} each hold prices" if live else "no price column was found"
    raise table.error(f"{problem}; name one with price_column= (--price-column)")


class _RowReader:
    def __init__(
        self,
        table: Table,
        settlement: datetime.date,
        price_column: str | None,
        coupon_units: str | None,
        date_order: str | None,
    ) -> None:
        self._table, self._settlement = table, settlement
        self._id = table.optional_column(_IDS)
        self._coupon = table.column(*_COUPONS)
        self._maturity = table.column(*_MATURITIES)
        self._price = _price_column(table, price_column)
        self._face = table.optional_column(_FACES)
        self._kinds = table.columns(_KINDS)
        self._units = cells.rate_units(table, [self._coupon], coupon_units, "coupon_units")
        self._order = cells.date_order(table, self._maturity, date_order)

    def assumptions(self) -> list[str]:
        header = self._table.header
        face = "100 face of each bond" if self._face is None else f"face from {header[self._face]}"
        units = "percent" if self._units == "percent" else "decimals"
        return [
            f"clean prices from {header[self._price]}, {face}",
            f"coupons in {units}, {self._order} dates",
            "regular semiannual coupons on ACT/ACT ICMA, bills on ACT/365F",
        ]

    def id(self, row: Row) -> str:
        return f"line {row.line}" if self._id is None else row.cells[self._id]

    def bond(self, row: Row) -> _Bond:
        if self._table.overflows(row):
            raise _SkipError("more cells than the header")
        kind = " ".join(row.cells[column] for column in self._kinds)
        for pattern, reason in _NOT_NOMINAL.items():
            if re.search(pattern, kind, re.IGNORECASE):
                raise _SkipError(reason)
        maturity = cells.date(row.cells[self._maturity], self._order, self._settlement.year - 20)
        if maturity is None:
            raise self._unreadable(row, self._maturity, "a date")
        if maturity <= self._settlement:
            raise _SkipError(f"matured on {maturity}")
        coupon = cells.rate(row.cells[self._coupon], self._units)
        if coupon is None or not DECIMAL_RATE.holds(coupon):
            raise self._unreadable(row, self._coupon, "a coupon rate")
        price = cells.number(row.cells[self._price])
        if price is None or price <= 0:
            raise self._unreadable(row, self._price, "a price")
        if self._face is None:
            return _Bond(self.id(row), maturity, coupon, price, _DEFAULT_FACE)
        face = cells.number(row.cells[self._face])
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
    coupon_units: str | None = None,
    date_order: str | None = None,
    dtype: torch.dtype = torch.float64,
    device: DeviceLike | None = None,
) -> Holdings:
    """Reads semiannual bonds and bills from a CSV file with a header row.

    No row is dropped in silence: `skipped` lists each that is not priced, with its line and reason.
    `price_column`, `coupon_units` (`"percent"` or `"decimal"`) and `date_order` (`"month-first"` or
    `"day-first"`) are needed only if the file leaves them open.
    """
    day = to_date("io.read_bonds", "settlement", settlement)
    table = read_table(path)
    reader = _RowReader(table, day, price_column, coupon_units, date_order)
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
