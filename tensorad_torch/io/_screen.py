"""Finds the rows of a bond file that are not regular, semiannual, fixed-rate nominal bonds."""

import datetime
import re

from . import _cells as cells
from ._table import Row, Table

# Any cell can say so: a type, a description or a ticker.
_INFLATION = r"\b(TIPS|TII|LINKERS?)\b|INFLATION|INDEX.?LINKED"
_FLOATING = r"\b(FRNS?|FLOAT(ING|ERS?)?|VARIABLE)\b"
_WRONG_KINDS = {
    _INFLATION: "inflation-linked (TIPS), not a nominal bond",
    _FLOATING: "floating rate, not a fixed-rate bond",
}
# Columns that state a term, and the only values that agree with what is priced.
_TERMS = {
    ("frequency", "coupon frequency", "freq"): r"2(\.0*)?|S|SA|6M|SEMI.*",
    ("day count", "day count convention", "basis"): r"A(CT|CTUAL)?/A(CT|CTUAL)?\W*(ICMA|ISMA)?\W*",
}
_YEAR, _HALF_YEAR = datetime.timedelta(days=366), datetime.timedelta(days=184)


def _on_schedule(date: datetime.date, maturity: datetime.date) -> bool:
    at_month_ends = all((day + datetime.timedelta(days=1)).day == 1 for day in (date, maturity))
    return (maturity.month - date.month) % 6 == 0 and (date.day == maturity.day or at_month_ends)


class Screen:
    def __init__(self, table: Table, settlement: datetime.date, date_order: str) -> None:
        self._table, self._settlement, self._order = table, settlement, date_order
        self._terms = [(i, text) for names, text in _TERMS.items() for i in table.columns(names)]
        # Interest must have started, and the first coupon must be at most one period away.
        self._first_dates = [
            *((i, settlement) for i in table.columns(["dated", "dated date"])),
            *(
                (i, settlement + _HALF_YEAR)
                for i in table.columns(["first coupon", "first coupon date"])
            ),
        ]

    def assumptions(self) -> list[str]:
        calls = self._table.columns(["call date", "next call date"])
        count = sum(any(row.cells[i] for i in calls) for row in self._table.rows)
        return [f"rows with a call date ({count}) are valued to maturity"] if count else []

    def wrong_kind(self, row: Row) -> str | None:
        text = " ".join(row.cells).upper().replace("_", " ")
        return next((why for kind, why in _WRONG_KINDS.items() if re.search(kind, text)), None)

    def wrong_terms(self, row: Row, maturity: datetime.date) -> str | None:
        header = self._table.header
        for column, expected in self._terms:
            if row.cells[column] and not re.fullmatch(expected, row.cells[column].upper()):
                return f"{header[column]} {row.cells[column]!r} is not supported"
        for column, latest in self._first_dates:
            text = row.cells[column]
            date = cells.date(text, self._order, self._settlement)
            long_past = date is not None and date < self._settlement - _YEAR
            regular = date is not None and date <= latest and _on_schedule(date, maturity)
            if text and not long_past and not regular:
                return f"{header[column]} {text!r} may make an odd first coupon"
        return None
