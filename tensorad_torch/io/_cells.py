"""Numbers, rates and dates in cells. What a whole column leaves ambiguous is an error."""

import datetime
import math
import re
from collections.abc import Iterable

from .._checks import choose
from ._table import Table

_NUMBER = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+|(?=\.\d))(\.\d*)?([eE][+-]?\d+)?")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)")
_SLASHED_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)")
_DIVISORS = {"percent": 100, "decimal": 1}
_DAY_IS_FIRST = {"month-first": False, "day-first": True}
# A column that stays below this is in decimals. Above 1 it is in percent; between, it is unclear.
_DECIMAL_RATE_LIMIT = 0.1


def amount(text: str) -> float | None:
    """A finite number, with commas only between thousands."""
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", ""))
    return value if math.isfinite(value) else None


def number(text: str) -> float | None:
    """A price or a rate. These have no thousands, so 99,125 would be a decimal comma."""
    return None if "," in text else amount(text)


def rate(text: str, units: str) -> float | None:
    """A decimal rate. A percent sign overrides the column's units."""
    value = number(text.removesuffix("%").rstrip())
    return None if value is None else value / _DIVISORS["percent" if "%" in text else units]


def rate_units(table: Table, columns: Iterable[int], units: str | None, option: str) -> str:
    if units is not None:
        choose(str(table.path), option, units, _DIVISORS)
        return units
    columns = list(columns)
    cells = [cell for column in columns for cell in table.cells(column)]
    largest = max((abs(number(cell) or 0) for cell in cells), default=0)
    marked = any("%" in text for text in (*cells, *(table.header[i] for i in columns)))
    if largest > 1 or (marked and largest == 0) or "%" in table.header[columns[0]]:
        return "percent"
    if largest < _DECIMAL_RATE_LIMIT and not marked:
        return "decimal"
    raise table.error(
        f"column {table.header[columns[0]]!r} could be in percent or in decimals; "
        f"say which with {spelled(option)}"
    )


def date_order(table: Table, column: int, order: str | None) -> str:
    """Month-first, day-first, or ISO if it needs neither. `order` settles only what is open."""
    if order is not None:
        choose(str(table.path), "date_order", order, _DAY_IS_FIRST)
    matches = [match for cell in table.cells(column) if (match := _SLASHED_DATE.fullmatch(cell))]
    if not matches:
        return "ISO"
    day_first = any(int(match[1]) > 12 for match in matches)
    month_first = any(int(match[2]) > 12 for match in matches)
    if day_first != month_first:
        return "day-first" if day_first else "month-first"
    if order is None:
        raise table.error(
            f"dates like {matches[0][0]} in column {table.header[column]!r} could have the day or "
            f"the month first; say which with {spelled('date_order')}"
        )
    return order


def date(text: str, order: str, near: datetime.date) -> datetime.date | None:
    """A two-digit year is the one closest to `near`."""
    if match := _ISO_DATE.fullmatch(text):
        year, month, day = map(int, match.groups())
    elif order in _DAY_IS_FIRST and (match := _SLASHED_DATE.fullmatch(text)):
        month, day, year = map(int, match.groups())
        if _DAY_IS_FIRST[order]:
            month, day = day, month
        if len(match[3]) == 2:
            year = near.year + (year - near.year + 49) % 100 - 49
    else:
        return None
    try:
        return datetime.date(year, month, day)
    except ValueError:
        return None


def spelled(option: str) -> str:
    flag = {"units": "curve-units"}.get(option, option.replace("_", "-"))
    return f"{option}= (--{flag})"
