"""Amounts, prices and rates in cells. What cannot be read is NaN."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import choose
from ._table import CURRENCIES, Column, Mask, Table, spelled

_MARKS = {".": "point", ",": "comma"}
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019\uff0e\uff0c\uff05", "--   '.,%")
_CURRENCY = re.compile(rf"^([(+-]?) ?(?:{CURRENCIES}) ?| ?(?:{CURRENCIES})$")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(?:\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\1\d{{3}})*)"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_FRACTION = re.compile(r"(\d+)(?: ?([¼½¾⅛⅜⅝⅞])|[ -](\d{1,3})/(2|4|8|16|32|64|128|256))")
_THIRTY_SECONDS = re.compile(
    r"(\d+)[-':]([0-2]\d|3[01])(?:([0-7])|(\+)|( ?[¼½¾⅛⅜⅝⅞]| [1-7]/[248]|[.,]\d+))?"
)
_MARK_SAMPLE = 2000  # cells beyond it that disagree are unreadable, not misread
_DIVISORS = {"percent": 100, "decimal": 1}
# Rates below this look like decimals, and those above 1 like percent.
SMALL_RATE = 0.1
_HIGHEST_USUAL_RATE = 0.25


def amount(text: str, mark: str, *, thousands: bool = True) -> float:
    """`mark` is the decimal mark."""
    if not text.isascii():
        text = text.translate(_PLAIN_SIGNS)
    match = _NUMBERS[mark].fullmatch(text) or _NUMBERS[mark].fullmatch(_without_money_signs(text))
    if match is None or (match[1] and not thousands):
        return math.nan
    return float((match[0].replace(match[1], "") if match[1] else match[0]).replace(mark, "."))


def _without_money_signs(text: str) -> str:
    """Accountants' brackets make an amount negative."""
    text = _CURRENCY.sub(r"\1", text)
    return "-" + text[1:-1] if text.startswith("(") and text.endswith(")") else text


def _without_percent(text: str) -> str:
    return text[:-1].rstrip() if text.endswith(("%", "\uff05")) else text


def number(text: str, mark: str) -> float:
    """A price or a rate, with any percent sign dropped. These have fractions, but no thousands."""
    text = _without_percent(text)
    value = amount(text, mark, thousands=False)
    if math.isnan(value) and (match := _FRACTION.fullmatch(text)):
        part = unicodedata.numeric(match[2]) if match[2] else int(match[3]) / int(match[4])
        return float(match[1]) + part if part < 1 else math.nan
    return value


def plain_number(text: str) -> float:
    """For terms that have no thousands, so that either mark is a decimal mark."""
    return number(text.replace(",", "."), ".")


def has_thirty_seconds(column: Column) -> bool:
    return any(map(_THIRTY_SECONDS.fullmatch, column.texts))


def price(text: str, mark: str) -> float:
    """In 32nds, a third digit counts eighths of a 32nd, and a plus is four of them."""
    if not (match := _THIRTY_SECONDS.fullmatch(text)):
        return number(text, mark)
    whole, ticks, eighths, plus, fraction = match.groups()
    part = plain_number("0" + fraction) if fraction else 0.5 if plus else int(eighths or 0) / 8
    return float(whole) + (int(ticks) + part) / 32


def may_be_dotted_ticks(text: str) -> bool:
    """Some write 99-16 as 99.16."""
    return re.fullmatch(r"\d+[.,](?!0+$)([0-2]\d{0,2}|3([01]\d?)?)0*", text) is not None


def read(column: Column, read_cell: Callable[[str, str], float], mark: str) -> NDArray[np.float64]:
    """Plain numbers, which are most, take a short cut. What overflows is unreadable too."""
    values = np.array(
        [
            float(x.replace(mark, "."))
            if x.replace(mark, "", 1).isdecimal()
            else read_cell(x, mark)
            for x in column.texts
        ]
    )
    return np.where(np.isfinite(values), values, math.nan)[column.codes]


class _Votes(NamedTuple):
    """Rows by the mark that they show."""

    sure: Counter[str]
    unsure: Counter[str]  # as in 1,250, where the mark might set off thousands
    example: str


def _votes(column: Column) -> _Votes:
    sure, unsure, example = Counter[str](), Counter[str](), ""
    rows = np.bincount(column.codes)
    marked = ((i, text) for i, text in enumerate(column.texts) if "." in text or "," in text)
    for i, text in itertools.islice(marked, _MARK_SAMPLE):
        fitting = [mark for mark in _MARKS if not math.isnan(amount(_without_percent(text), mark))]
        if len(fitting) == 1:
            sure[fitting[0]] += rows[i]
        elif fitting:
            unsure["." if "." in text else ","] += rows[i]
            example = example or text
    return _Votes(sure, unsure, example)


def _winner(votes: Counter[str]) -> str | None:
    return None if votes["."] == votes[","] else max(_MARKS, key=votes.__getitem__)


def decimal_marks(
    table: Table, numbers: Sequence[Column], amounts: Column | None = None, given: str | None = None
) -> dict[Column, str]:
    """Each column's own cells decide, and then the other columns'. Only `amounts` has thousands."""
    columns = [*numbers, *([amounts] if amounts else [])]
    if given is not None:
        choose(str(table.path), "decimal_mark", given, _MARKS)
        return dict.fromkeys(columns, given)
    votes = {column: _votes(column) for column in columns}
    pooled = sum((votes[column].sure for column in columns), Counter[str]())
    pooled = sum((votes[column].unsure for column in numbers), pooled)
    shared = _winner(pooled) or ("." if table.separator == "," else None)
    if (
        amounts
        and votes[amounts].unsure
        and (shared is None or _winner(votes[amounts].sure) not in (None, shared))
    ):
        raise table.error(
            f"{votes[amounts].example!r} in column {amounts.name!r} could have thousands or "
            f"decimals; give the decimal mark with {spelled('decimal_mark')}"
        )
    usual = shared or "."
    return {
        column: _winner(own.sure + Counter({usual: own.unsure[usual]})) or usual
        for column, own in votes.items()
    }


def describe_marks(marks: dict[Column, str]) -> str:
    return "decimal " + " and ".join(f"{_MARKS[mark]}s" for mark in dict.fromkeys(marks.values()))


def says_percent(name: str) -> bool:
    return re.search(r"%|percent|pct", name, re.IGNORECASE) is not None


def _likely_units(bare: NDArray[np.float64], is_marked: bool) -> str | None:
    """`bare` has the sizes of the rates that are not zero and have no percent sign."""
    small = np.count_nonzero(bare < SMALL_RATE)
    if small == len(bare):
        return "decimal" if not is_marked else "percent" if small == 0 else None
    if 2 * small < len(bare):  # one slip, such as 4.25 among decimals, must not rescale the rest
        return "percent" if is_marked or bare.max() > 1 else None
    too_fine_for_percent = bare.max() < _HIGHEST_USUAL_RATE and (bare != bare.round(3)).any()
    return "decimal" if too_fine_for_percent and not is_marked else None


def rates(
    table: Table,
    columns: Sequence[Column],
    marks: dict[Column, str],
    telling_rows: Mask,
    units: str | None,
    option: tuple[str, str],
) -> tuple[NDArray[np.float64], str]:
    """Decimals, `[rows, columns]`, and the file's units. A cell's percent sign overrides those."""
    values = np.stack([read(x, number, marks[x]) for x in columns], axis=1)
    signed = np.stack([x.map(lambda t: t != _without_percent(t), bool) for x in columns], axis=1)
    if units is None:
        told, told_signs = np.abs(values[telling_rows]), signed[telling_rows]
        in_header = any(says_percent(column.name) for column in columns)
        units = _likely_units(told[(told > 0) & ~told_signs], in_header or bool(told_signs.any()))
    if units is None:
        raise table.error(
            f"column {columns[0].name!r} could be in percent or in decimals; "
            f"say which with {spelled(*option)}"
        )
    in_percent = signed | (choose(str(table.path), option[0], units, _DIVISORS) == 100)
    with np.errstate(over="ignore"):
        # Rounded, so that 4.1% is the same float as 0.041.
        return np.where(in_percent, np.round(values / 100, 15), values), units


def describe_units(units: str) -> str:
    return "percent" if units == "percent" else "decimals"
