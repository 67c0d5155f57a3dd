"""Each bond's conventions: from its row where the file has them, and otherwise from the options."""

import datetime
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..bonds import _terms
from . import _number_cells as numbers
from ._date_cells import DateReader
from ._screen import Screen
from ._table import Column, Mask, name_key

_FREQUENCY_NAMES = {
    1: ("annual", "annually", "yearly", "a", "ann", "12m", "1y"),
    2: ("semiannual", "semiannually", "semi", "halfyearly", "s", "sa", "6m"),
    3: ("four-monthly", "4m"),
    4: ("quarterly", "quarter", "q", "qtr", "3m"),
    6: ("two-monthly", "2m"),
    12: ("monthly", "m", "1m"),
}
_FREQUENCIES = {name_key(x): count for count, names in _FREQUENCY_NAMES.items() for x in names}
# The digits are the codes of a spreadsheet's PRICE and YIELD, and count only under "basis".
_DAY_COUNT_SPELLINGS = {
    "ACT/ACT ICMA": r"(actact|aa)(icma|isma|bond)?|(icma|isma)(actact)?|1",
    "ACT/ACT ISDA": r"(actact|aa)isda|isdaactact",
    "ACT/360": r"(act|a)360|2",
    "ACT/365F": r"(act|a)365(f|fixed)?|3",
    "30/360": r"30360(bond|bondbasis|isda)?|bondbasis",
    "30/360 US": r"30360(us|sia|nasd)|30u360|us30360|0",
    "30E/360": r"30e360|30360(icma|isma|eu|european)|(icma|isma)30360|eurobondbasis|4",
}
_LONGEST_BILL = np.timedelta64(366, "D")
_ONE_DAY = np.timedelta64(1, "D")


def _frequencies(column: Column) -> NDArray[np.float64]:
    counts = column.map(numbers.plain_number, float)
    if "month" in name_key(column.name):
        counts = 12 / np.where(counts > 0, counts, math.nan)
    # A column of 3, 6 and 12 is more likely to count months than payments.
    elif np.isin(counts, (3, 6)).any() and not np.isin(counts, (2, 4)).any():
        counts[:] = math.nan
    named = column.map(lambda text: _FREQUENCIES.get(name_key(text), math.nan), float)
    return np.where(np.isin(counts, list(_FREQUENCY_NAMES)), counts, named)


def _day_counts(column: Column) -> NDArray[np.float64]:
    """As indices into DAY_COUNTS."""

    def index(text: str) -> float:
        key = name_key(re.sub(r"^(\d)[.,]0+$", r"\1", text)).replace("actual", "act")
        if len(key) > 1 or name_key(column.name) == "basis":
            for name, spellings in _DAY_COUNT_SPELLINGS.items():
                if re.fullmatch(spellings, key):
                    return _terms.DAY_COUNTS.index(name)
        return math.nan

    return column.map(index, float)


def _redemptions(column: Column) -> NDArray[np.float64]:
    values = column.map(numbers.plain_number, float)
    return np.where((values > 10) & (values < 500), values, math.nan)  # not per 1 or per 1,000


def _day_numbers(column: Column) -> NDArray[np.float64]:
    values = column.map(numbers.plain_number, float)
    return np.where(np.isin(values, np.arange(366)), values, math.nan)


def _is_month_end(days: NDArray[np.datetime64]) -> Mask:
    return np.asarray((days + _ONE_DAY).astype("datetime64[M]") != days.astype("datetime64[M]"))


def read_conventions(
    columns: dict[str, Column],
    defaults: dict[str, Any],
    settlement: datetime.date,
    maturity: NDArray[np.datetime64],
    pays_coupons: Mask,
    dates: DateReader,
    screen: Screen,
) -> dict[str, Any]:
    """The keywords of `Book.from_terms` for the rows that `screen` keeps after this."""
    terms = {name: np.full(len(maturity), x) for name, x in defaults.items() if name != "day_count"}
    terms["day_count"] = np.full(len(maturity), _terms.DAY_COUNTS.index("ACT/ACT ICMA"))
    if defaults["day_count"] is not None:
        terms["day_count"][:] = _terms.DAY_COUNTS.index(defaults["day_count"])
    else:  # ACT/365F makes a bill's street yield its investment rate.
        is_bill = ~pays_coupons & (maturity - np.datetime64(settlement) <= _LONGEST_BILL)
        terms["day_count"][is_bill] = _terms.DAY_COUNTS.index("ACT/365F")

    readers: dict[str, tuple[Callable[[Column], NDArray[Any]], str]] = {
        "frequency": (_frequencies, "a clear frequency, like 2, 6M or semiannual"),
        "day_count": (_day_counts, "a supported day count"),
        "dated": (dates.read, "a date"),
        "first_coupon": (dates.read, "a date"),
        "redemption": (_redemptions, "a redemption per 100 face"),
        "ex_coupon_days": (_day_numbers, "a number of days"),
    }
    for name, column in columns.items():
        read, expected = readers[name]
        values = read(column)
        unread = np.isnan(values)
        # Files fill the coupon terms of a zero with anything: "0", "none", "at maturity".
        matters = pays_coupons | (name in ("day_count", "redemption"))
        screen.skip_unreadable(unread & column.filled() & matters, column, expected)
        terms[name] = np.where(unread, terms[name], values)
    for name in ("dated", "first_coupon"):
        terms[name][~pays_coupons] = np.datetime64("NaT", "D")
    first = terms["first_coupon"]
    terms["end_of_month"] &= np.isnat(first) | _is_month_end(first)

    rows = np.flatnonzero(screen.kept)
    calendar = {x: terms[x][rows] for x in terms if x not in ("day_count", "redemption")}
    for i, reason in _terms.faults(settlement, maturity[rows], **calendar).items():
        screen.skip_row(int(rows[i]), reason)
    terms["day_count"] = np.array(_terms.DAY_COUNTS, object)[terms["day_count"].astype(int)]
    return {name: values[screen.kept] for name, values in terms.items()}


def describe_conventions(columns: dict[str, Column], defaults: dict[str, Any]) -> list[str]:
    def given(name: str) -> str:
        return "none" if np.isnat(defaults[name]) else str(defaults[name])

    usual = {
        "frequency": _FREQUENCY_NAMES[defaults["frequency"]][0],
        "day_count": defaults["day_count"] or "ACT/ACT ICMA, bills on ACT/365F",
        "dated": given("dated"),
        "first_coupon": given("first_coupon"),
        "redemption": f"{defaults['redemption']:g}",
        "ex_coupon_days": f"{defaults['ex_coupon_days']:g}",
    }
    phrases = [
        f"{name.replace('_', ' ')} "
        + (f"from {columns[name].name}, else {value}" if name in columns else value)
        for name, value in usual.items()
    ]
    rolls = "month-end rolls" if defaults["end_of_month"] else "no month-end rolls"
    return ["; ".join([*phrases[:2], rolls]), "; ".join(phrases[2:])]
