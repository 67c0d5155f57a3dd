"""A history of par yield curves: a Date column, and one column for each tenor."""

import datetime
import re

import torch
from torch import Tensor

from .._checks import DECIMAL_RATE
from .._dates import DateLike, to_date
from . import _cells as cells
from ._table import PathLike, Row, Table, read_table

_TENOR = re.compile(r"(\d+(?:\.\d+)?)[ -]*(?:(m|mo|mos|months?)|y|yr|yrs|years?)", re.IGNORECASE)
_NOT_QUOTED = {"", "n/a", "na", "nd"}


def _tenor_columns(table: Table) -> dict[float, int]:
    columns: dict[float, int] = {}
    for column, name in enumerate(table.header):
        match = _TENOR.fullmatch(name)
        if match is None:
            if re.search(r"\d", name):
                raise table.error(f"column {name!r} is not a tenor like '3 Mo' or '10 Yr'")
            continue
        years = float(match[1]) / (12 if match[2] else 1)
        if years in columns:
            raise table.error(
                f"columns {table.header[columns[years]]!r} and {name!r} are one tenor"
            )
        columns[years] = column
    if not columns:
        raise table.error("no column is a tenor like '3 Mo' or '10 Yr'")
    return dict(sorted(columns.items()))


def _row_of(table: Table, day: datetime.date, date_order: str | None) -> Row:
    column = table.column("Date")
    order = cells.date_order(table, column, date_order)
    dates = [cells.date(text, order, day) for text in table.cells(column)]
    rows = [row for row, date in zip(table.rows, dates, strict=True) if date == day]
    if not rows:
        known = sorted(date for date in dates if date)
        if not known:
            raise table.error("column 'Date' has no dates like 2026-03-24 or 03/24/2026")
        nearest = min(known, key=lambda date: abs(date - day))
        raise table.error(
            f"no row is dated {day}; the nearest is {nearest}, in {known[0]} to {known[-1]}"
        )
    if any(row.cells != rows[0].cells for row in rows):
        raise table.error(f"lines {', '.join(str(row.line) for row in rows)} are all dated {day}")
    if table.overflows(rows[0]):
        raise table.error(f"line {rows[0].line} has more cells than the header")
    return rows[0]


def read_par_yields(
    path: PathLike, date: DateLike, *, units: str | None = None, date_order: str | None = None
) -> tuple[Tensor, Tensor]:
    """One date's tenors in years and par yields in decimals, as float64 tensors.

    Tenors without a quote on that date are left out. `units` (`"percent"` or `"decimal"`) and
    `date_order` (`"month-first"` or `"day-first"`) are needed only if the file leaves them open.
    """
    day = to_date("io.read_par_yields", "date", date)
    table = read_table(path)
    columns = _tenor_columns(table)
    row = _row_of(table, day, date_order)
    units = cells.rate_units(table, columns.values(), units, "units")
    quotes = {}
    for tenor, column in columns.items():
        text = row.cells[column]
        if text.lower() in _NOT_QUOTED:
            continue
        quote = cells.rate(text, units)
        if quote is None or not DECIMAL_RATE.holds(quote):
            raise table.error(
                f"line {row.line}: {text!r} in column {table.header[column]!r} is not a "
                f"{units} yield"
            )
        quotes[tenor] = quote
    if not quotes:
        raise table.error(f"line {row.line}, dated {day}, has no yields")
    return (
        torch.tensor(list(quotes), dtype=torch.float64),
        torch.tensor(list(quotes.values()), dtype=torch.float64),
    )
