"""A history of par yield curves: a Date column, and one column for each tenor."""

import datetime
import re

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._checks import DECIMAL_RATE
from .._dates import DateLike, to_date
from . import _number_cells as numbers
from ._date_cells import DateReader
from ._table import (
    Column,
    Layout,
    Mask,
    PathLike,
    Table,
    name_key,
    read_table,
    spelled,
    without_unit,
)

_DATES = ("Date", "observation date", "as of", "as of date", "curve date", "new date")
# DGS and BC_ are FRED's and the Treasury feed's prefixes.
_TENOR = re.compile(
    r"(?:dgs|bc_)?(\d+(?:[.,]\d+)?)[\s_-]*(w|wks?|weeks?|m|mos?|mths?|months?|y|yrs?|years?)\.?"
    r"|dgs(\d+)"
)
_PER_YEAR = {"w": 365 / 7, "m": 12, "y": 1}
_PLACEHOLDER_NAME = re.compile(r"(unnamed|column|field)\d+")
_HINT_OF_TENOR = re.compile(r"\d|^(one|two|three|four|five|six|seven|ten|twenty|thirty)[wmy]")
_CLEARLY_NOT_ZERO = 0.02
_UNITS_OPTION = ("units", "curve-units")
_CENTURY_MIDDLE = 2010  # two-digit years run from 1961 to 2060


def _tenor(name: str) -> float | None:
    match = _TENOR.fullmatch(without_unit(name).lower())
    if match is None:
        return None
    return float((match[1] or match[3]).replace(",", ".")) / _PER_YEAR[(match[2] or "y")[0]] or None


def _header_likeness(cells: list[str]) -> float:
    has_date = not set(map(name_key, _DATES)).isdisjoint(map(name_key, cells))
    return (has_date + 2 * any(map(_tenor, cells))) / 3


def _tenor_columns(table: Table) -> dict[float, Column]:
    columns: dict[float, Column] = {}
    for column in table.columns:
        years, key = _tenor(column.name), name_key(column.name)
        if years is None:
            if _HINT_OF_TENOR.search(key) and not _PLACEHOLDER_NAME.fullmatch(key):
                raise table.error(
                    f"column {column.name!r:.80} is not a tenor like '3 Mo' or '10 Yr'"
                )
        elif years in columns:
            raise table.error(f"columns {columns[years].name!r} and {column.name!r} are one tenor")
        else:
            columns[years] = column
    if not columns:
        raise table.error("no column is a tenor like '3 Mo' or '10 Yr'")
    return dict(sorted(columns.items()))


def _date_column(table: Table) -> Column:
    """pandas saves an index without a name under an empty header."""
    first = table.columns[0]
    is_index = not first.name or _PLACEHOLDER_NAME.fullmatch(name_key(first.name))
    return first if is_index and not table.named(_DATES) else table.column(*_DATES)


def _dropouts(tenors: NDArray[np.float64], yields: NDArray[np.float64]) -> Mask:
    """Quotes near zero that no curve has: past a sizeable yield, or among sizeable bill yields."""
    sizeable = yields > _CLEARLY_NOT_ZERO
    among_bills = sizeable[:, tenors <= 1].any(axis=1, keepdims=True)
    is_tiny = 100 * np.abs(yields) < numbers.SMALL_RATE
    return np.asarray(is_tiny & (np.logical_or.accumulate(sizeable, axis=1) | among_bills))


class CurveFile:
    """A row is checked only when it is used, so a slip on one date does not spoil the others."""

    def __init__(
        self,
        path: PathLike,
        units: str | None = None,
        date_order: str | None = None,
        sheet: str | None = None,
    ) -> None:
        self._table = table = read_table(path, Layout(_header_likeness, "curve-sheet"), sheet)
        by_tenor = _tenor_columns(table)
        self._tenors, self._columns = np.array(list(by_tenor)), list(by_tenor.values())
        self._date_column = _date_column(table)
        date_reader = DateReader(table, [self._date_column], date_order, _CENTURY_MIDDLE)
        self._dates = date_reader.read(self._date_column)
        self._dated = ~np.isnat(self._dates)
        for row in np.flatnonzero(~self._dated).tolist():
            table.repeats_header(row)
        if not self._dated.any():
            name = self._date_column.name
            raise table.error(f"column {name!r} has no dates like 2026-03-24 or 03/24/2026")
        marks = numbers.decimal_marks(table, self._columns)
        self._yields, self._units = numbers.rates(
            table, self._columns, marks, self._dated, units, _UNITS_OPTION
        )
        self._infers_units = units is None
        self._infers_percent = units is None and self._units == "percent"
        self.assumptions = [
            table.description,
            f"semiannual par yields in {numbers.describe_units(self._units)}; "
            f"{numbers.describe_marks(marks)}; {date_reader.describe()}",
            *table.unused([self._date_column, *self._columns]),
        ]

    def _one_row_per_date(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Checks the rows, and sorts them by date."""
        table, yields = self._table, self._yields[rows]
        for row in rows[table.overflows[rows]]:
            raise table.error(f"line {table.lines[row]} has more cells than the header")
        is_short = table.ends_before(self._columns)[rows] & ~np.isnan(yields).all(axis=1)
        for row in rows[is_short]:
            raise table.error(
                f"line {table.lines[row]} has fewer cells than the header, so its tenors are "
                "unclear; give each missing quote an empty cell"
            )
        for column, quotes in zip(self._columns, yields.T, strict=True):
            for row in rows[column.filled()[rows] & ~DECIMAL_RATE.holds(quotes)]:
                raise table.error(
                    f"line {table.lines[row]}: {column[row]!r:.80} in column {column.name!r} is "
                    f"not a {self._units} yield"
                )
        is_tiny = 100 * np.fmax.reduce(np.abs(yields), axis=1) < numbers.SMALL_RATE
        for row in rows[is_tiny & self._infers_percent]:
            if "%" not in "".join(table.row(row)):
                raise table.error(
                    f"line {table.lines[row]} seems to be in decimals, unlike the others; if it is "
                    f"in percent, say so with {spelled(*_UNITS_OPTION)}"
                )
        for i, tenor in np.argwhere(_dropouts(self._tenors, yields) & self._infers_units):
            row, column = rows[i], self._columns[tenor]
            raise table.error(
                f"line {table.lines[row]}: {column[row]!r:.80} in column {column.name!r} is far "
                "below the other tenors; leave a missing quote blank, or confirm this one with "
                + spelled(*_UNITS_OPTION)
            )
        _, firsts, groups = np.unique(self._dates[rows], return_index=True, return_inverse=True)
        agree = np.isclose(yields, yields[firsts[groups]], rtol=0, atol=0, equal_nan=True)
        for day in self._dates[rows[~agree.all(axis=1)]]:
            lines = ", ".join(map(str, table.lines[self._dates == day]))
            raise table.error(f"lines {lines:.200} are all dated {day}")
        return rows[firsts]

    def curve(self, date: datetime.date) -> tuple[Tensor, Tensor]:
        day = np.datetime64(date, "D")
        rows = self._one_row_per_date(np.flatnonzero(self._dates == day))
        if len(rows) == 0:
            known = self._dates[self._dated]
            raise self._table.error(
                f"no row is dated {day}; the nearest is {known[np.abs(known - day).argmin()]}, "
                f"in {known.min()} to {known.max()}"
            )
        quotes = self._yields[rows[0]]
        quoted = ~np.isnan(quotes)
        if not quoted.any():
            line = self._table.lines[rows[0]]
            raise self._table.error(f"line {line}, dated {day}, has no yields")
        return torch.from_numpy(self._tenors[quoted]), torch.from_numpy(quotes[quoted])

    def history(self) -> tuple[NDArray[np.datetime64], Tensor, Tensor]:
        has_yields = np.asarray(~np.isnan(self._yields).all(axis=1))
        is_summary = self._date_column.map(lambda x: bool(re.fullmatch(r"\D{4,}", x)), bool)
        for row in np.flatnonzero(has_yields & ~self._dated & ~is_summary).tolist():
            raise self._table.error(
                f"line {self._table.lines[row]}: {self._date_column[row]!r:.80} is not a date"
            )
        rows = self._one_row_per_date(np.flatnonzero(self._dated))
        rows = rows[has_yields[rows]]
        return (
            self._dates[rows],
            torch.from_numpy(self._tenors),
            torch.from_numpy(self._yields[rows]),
        )


def read_par_yields(
    path: PathLike,
    date: DateLike,
    *,
    units: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> tuple[Tensor, Tensor]:
    """One date's tenors in years and par yields in decimals, as float64 tensors.

    Tenors without a quote on that date are left out. `units` (`"percent"` or `"decimal"`),
    `date_order` (`"month-first"`, `"day-first"` or `"year-first"`) and a workbook's `sheet` are
    needed only if the file leaves them open.
    """
    day = to_date("io.read_par_yields", "date", date)
    return CurveFile(path, units, date_order, sheet).curve(day)


def read_par_yield_history(
    path: PathLike,
    *,
    units: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> tuple[NDArray[np.datetime64], Tensor, Tensor]:
    """Every curve of a file, as `(dates, tenors, par_yields)`.

    `dates` ascend, as `datetime64[D]`; one with no quote at all is left out. `tenors` are in years.
    `par_yields` is a float64 `[dates, tenors]` tensor in decimals, with NaN where a tenor is not
    quoted. The options are those of `read_par_yields`.
    """
    return CurveFile(path, units, date_order, sheet).history()
