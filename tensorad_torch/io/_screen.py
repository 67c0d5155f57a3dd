"""Sets aside the rows of a bond file that cannot be priced, each with its reason."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _number_cells as numbers
from ._bond_columns import BondColumns
from ._table import Column, Mask, Table, is_blank


class Skipped(NamedTuple):
    """A row that is not priced."""

    line: int
    id: str
    reason: str


class _Words(NamedTuple):
    stems: tuple[str, ...]  # a quick test, which spares most columns the pattern
    pattern: str


_OTHER_KINDS = {
    "inflation-linked (TIPS), not a nominal bond": _Words(
        ("TIPS", "TII", "LINK", "INFL"), r"\b(TIPS|TII|LINKERS?|INFL)\b|INFLATION|INDEX.?LINKED"
    ),
    "floating rate, not a fixed-rate bond": _Words(
        ("FRN", "FLOAT", "FLTG", "VARIABLE"),
        r"\b(FRNS?|FLTG|FLOAT(ING(RATE)?|ERS?)?|VARIABLE)\b(?!.(ANNUITY|INSURANCE|ADJ))",
    ),
    "a stepped coupon, not a fixed-rate bond": _Words(("STEP",), r"\bSTEP.?(UP|DOWN|CPN|COUPON)\b"),
    "amortising, not repaid at once": _Words(
        ("MBS", "CMO", "AMORTI", "SINK"), r"\b([CR]?MBS|CMO|AMORTI[SZ]ING|SINKABLE|SINKING)\b"
    ),
}
_CASH = _Words(("CASH", "MONEY", "SWEEP"), r"\b(CASH|MONEY MARKET|SWEEP)\b")
_CALLABLE = _Words(("CALL",), r"\bCALLABLE\b|\bCALL PROTECT|\bMAKE.?WHOLE CALL|\bCALL ?@? ?\d")
_DENIAL = re.compile(r"\b(NON|NOT|NO)\W*$")
# A yes under "Call Protection" says that there is no call.
_PROTECTION = re.compile(r"\b(CALL|SINKING FUND) PROTECT")
_PLAIN_COUPON = re.compile(
    r"FIX(ED)?( (RATE|COUPON))?|F|ZERO.*|DISCOUNT.*|NONE|PLAIN.*|STRAIGHT|OID"
)
# Their words are not about the security.
_OWNERS = (
    "fund", "fund name", "account", "account name", "portfolio", "portfolio name", "benchmark",
    "strategy",
)  # fmt: skip
_LONGEST_QUOTE = 60
_FEWEST_BOND_CELLS = 3  # a coupon, a maturity and a price
_YES = ("y", "yes", "t", "true", "1", "1.0", "1,0", "x")
_NO = ("n", "no", "f", "false", "0", "0.0", "0,0", "none", "nc")
_TOTAL = _Words(("TOTAL",), r"^(GRAND |SUB-?)?TOTALS?:?$")


def _shouted(text: str) -> str:
    return text.upper().replace("_", " ")


def _quoted(cells: list[str]) -> str:
    text = " ".join(filter(None, cells))
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def _mentions(column: Column, words: _Words) -> Mask:
    """The rows whose cell has the words, or affirms them under a header that has them."""
    pattern = re.compile(words.pattern)

    def affirms(text: str) -> bool:
        text = _shouted(text)
        return not _PROTECTION.search(text) and any(
            not _DENIAL.search(text, max(match.start() - 8, 0), match.start())
            for match in pattern.finditer(text)
        )

    header = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name)
    if pattern.search(_shouted(header)):
        answers = _YES if affirms(header) else _NO
        return column.map(lambda text: text.lower() in answers or affirms(text), bool)
    everything = " ".join(column.texts).upper()
    if not any(stem in everything for stem in words.stems):
        return np.zeros(len(column.codes), bool)
    return column.map(affirms, bool)


def _states_a_call(text: str) -> bool:
    denies = text.lower() in _NO or re.match(r"no[nt]?\W*call|bullet", text, re.IGNORECASE)
    return not (is_blank(text) or denies or numbers.plain_number(text) == 0)


def _is_odd_coupon(text: str) -> bool:
    return not (is_blank(text) or _PLAIN_COUPON.fullmatch(_shouted(text).replace("-", " ")))


def _scales_principal(text: str) -> bool:
    factor = numbers.plain_number(text)
    return factor > 0 and factor not in (1, 100)


class Screen:
    """A row keeps the first reason that is found against it."""

    def __init__(self, table: Table, columns: BondColumns) -> None:
        self._table, self._columns = table, columns
        self._reasons: dict[int, str] = {}
        others = [*columns.figures(), *table.named(_OWNERS)]
        self._prose = [column for column in table.columns if column not in others]
        self.kept: Mask = np.ones(len(table.lines), bool)

    def skip(self, rows: Mask, reason: str | Callable[[int], str]) -> None:
        for row in np.flatnonzero(rows & self.kept).tolist():
            self.skip_row(row, reason if isinstance(reason, str) else reason(row))

    def skip_row(self, row: int, reason: str) -> None:
        self._reasons[row], self.kept[row] = reason, False

    def skip_unreadable(self, rows: Mask, column: Column, expected: str) -> None:
        self.skip(rows, lambda row: f"{column.name} {column[row]!r:.80} is not {expected}")

    def _mention(self, words: _Words) -> Mask:
        rows = np.zeros_like(self.kept)
        for column in self._prose:
            rows |= _mentions(column, words)
        return rows

    def skip_other_rows(self, has_maturity: Mask) -> None:
        """Cash, totals, notes, and securities that are not fixed-rate bullet bonds."""
        table, columns = self._table, self._columns
        for row in np.flatnonzero(~has_maturity).tolist():
            if math.isnan(numbers.number(columns.coupon[row], ".")) and table.repeats_header(row):
                self.skip_row(row, "repeats the header")
        if columns.id:
            self.skip(_mentions(columns.id, _TOTAL), "a total")
        if not has_maturity.all():
            self.skip(~has_maturity & self._mention(_CASH), "cash, not a bond")
            is_note = ~(columns.coupon.filled() | columns.maturity.filled())
            self.skip(is_note, lambda row: f"no coupon and no maturity: {_quoted(table.row(row))}")
        self.skip(table.overflows, "more cells than the header")
        for reason, words in _OTHER_KINDS.items():
            self.skip(self._mention(words), reason)
        for column in table.named(("coupon type", "cpn type", "cpn typ")):
            self.skip_unreadable(column.map(_is_odd_coupon, bool), column, "a fixed coupon")
        for column in table.named(("factor", "pool factor", "current factor", "index ratio")):
            scaled = column.map(_scales_principal, bool)
            self.skip_unreadable(scaled, column, "1, so the principal is not fixed")
        self.skip_unreadable(~has_maturity, columns.maturity, "a date")

    def callable_rows(self) -> Mask:
        rows = self._mention(_CALLABLE)
        for column in self._columns.calls:
            rows |= column.map(_states_a_call, bool)
        return rows

    def ids(self, rows: NDArray[np.intp]) -> list[str]:
        """A row without one goes by its line."""
        column, lines = self._columns.id, self._table.lines[rows].tolist()
        texts = np.array(column.texts, object)[column.codes[rows]] if column else [""] * len(rows)
        return [text or f"line {line}" for text, line in zip(texts, lines, strict=True)]

    def skipped(self) -> list[Skipped]:
        rows = np.flatnonzero(~self.kept)
        reasons = map(self._reasons.__getitem__, rows.tolist())
        wide_titles = [
            Skipped(line, f"line {line}", f"above the header: {_quoted(cells)}")
            for line, cells in self._table.titles
            if sum(map(bool, cells)) >= _FEWEST_BOND_CELLS
        ]
        lines = self._table.lines[rows].tolist()
        return [*wide_titles, *map(Skipped, lines, self.ids(rows), reasons)]
