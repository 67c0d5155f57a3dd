"""Dates in cells. What cannot be read is NaT."""

import datetime
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._checks import choose
from ._table import Column, Table, spelled

# Where the year, the month and the day stand.
ORDERS = {"month-first": (2, 0, 1), "day-first": (2, 1, 0), "year-first": (0, 1, 2)}
_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTHS = {
    name[:length]: str(month) for month, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_WEEKDAY_OR_TIME = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+"
    r"|[t, ]+\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?(\d\d)?)?$"
)
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_YEAR_LEADS = re.compile(r"(\d{4})(?:[/. -]+(\d\d?)[/. -]+(\d\d?)|(\d\d)(\d\d)(?:[.,]0+)?)")
_ALL_NUMBERS = re.compile(r"(\d\d?)[/. -]+(\d\d?)[/. -]+(\d{4}|\d\d)")
_SERIAL = re.compile(r"([1-9]\d{4})(?:[.,]\d+)?")
_SERIAL_ZERO = datetime.date(1899, 12, 30)
_LONGEST_DATE = 60


def _plain(text: str) -> str:
    return _WEEKDAY_OR_TIME.sub("", text[:_LONGEST_DATE].lower())


def _parts(text: str, order: str | None) -> Sequence[str] | None:
    """The year, the month and the day."""
    if match := _YEAR_LEADS.fullmatch(text):
        return [part for part in match.groups() if part]
    if match := _ALL_NUMBERS.fullmatch(text):
        return None if order is None else [match[1 + i] for i in ORDERS[order]]
    words = re.findall(r"\d+|[^\W\d]+", _ORDINAL.sub("", text))
    numbers = [word for word in words if word.isdecimal()]
    months = [_MONTHS[word] for word in words if word in _MONTHS]
    if (len(words), len(numbers), len(months)) != (3, 2, 1):
        return None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return year, months[0], day


def date(text: str, order: str | None, near_year: int) -> datetime.date | None:
    """A two-digit year is the one closest to `near_year`."""
    text = _plain(text)
    if match := _SERIAL.fullmatch(text):
        return _SERIAL_ZERO + datetime.timedelta(int(match[1]))
    parts = _parts(text, order)
    if parts is None or len(parts[0]) not in (2, 4) or len(parts[2]) > 2:
        return None
    year, month, day = map(int, parts)
    if len(parts[0]) == 2:
        year = near_year + (year - near_year + 49) % 100 - 49
    try:
        return datetime.date(year, month, day)
    except ValueError:
        return None


class DateReader:
    """Reads the date columns of one file, which share an order. `given` settles what is open."""

    def __init__(
        self, table: Table, columns: Sequence[Column], given: str | None, near_year: int
    ) -> None:
        if given is not None:
            choose(str(table.path), "date_order", given, ORDERS)
        self._near_year = near_year
        homes = {_plain(text): column for column in reversed(columns) for text in column.texts}
        self._has_serials = any(map(_SERIAL.fullmatch, homes))
        readings = {
            text: {order: day for order in ORDERS if (day := date(text, order, near_year))}
            for text in filter(_ALL_NUMBERS.fullmatch, homes)
        }
        readings = {text: days for text, days in readings.items() if days}
        self._order = self._evident_order(list(readings.values()), given) if readings else None
        if readings and self._order is None:
            text = max(readings, key=lambda text: len(set(readings[text].values())))
            orders = list(readings[text]) if len(readings[text]) > 1 else list(ORDERS)[:2]
            raise table.error(
                f"dates like {text} in column {homes[text].name!r} could be "
                f"{' or '.join(orders)}; say which with {spelled('date_order')}"
            )

    @staticmethod
    def _evident_order(readings: list[dict[str, datetime.date]], given: str | None) -> str | None:
        fitting = [order for order in ORDERS if all(order in days for days in readings)]
        usual = [order for order in fitting if order != "year-first"]
        if given in fitting or not usual:
            return given
        return usual[0] if all(days[usual[0]] == days[usual[-1]] for days in readings) else None

    def read(self, column: Column) -> NDArray[np.datetime64]:
        return column.map(lambda text: date(text, self._order, self._near_year), "datetime64[D]")

    def describe(self) -> str:
        serials = ", with spreadsheet serials counted from 1900" if self._has_serials else ""
        return f"{self._order or 'unambiguous'} dates{serials}"
