"""Dates in their several spellings, as NumPy days."""

import datetime
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._checks import element, first_true

DateLike: TypeAlias = datetime.date | str | np.datetime64
Dates: TypeAlias = DateLike | Sequence[DateLike] | ArrayLike


def _to_day(value: Any) -> np.datetime64:
    if isinstance(value, str):
        value = datetime.datetime.fromisoformat(value)
    if isinstance(value, datetime.datetime) and value == value:  # pandas' NaT is a datetime too
        value = value.date()  # the date where it was written, whatever its time zone
    if type(value) is datetime.date or isinstance(value, np.datetime64):
        day: np.datetime64 = np.datetime64(value).astype("datetime64[D]")
        return day
    raise ValueError


def to_days(label: str, name: str, dates: Dates) -> NDArray[np.datetime64]:
    array = np.asarray(dates)
    if array.dtype in (np.dtype("datetime64[Y]"), np.dtype("datetime64[M]")):
        raise ValueError(f"{label}: {name} must name a day, but has dtype {array.dtype}")
    if array.dtype.kind != "M":
        values = array.ravel().tolist()
        parsed = {}
        for value in set(values):
            try:
                parsed[value] = _to_day(value)
            except ValueError:
                parsed[value] = np.datetime64("NaT", "D")
        days = np.array([parsed[value] for value in values], "datetime64[D]").reshape(array.shape)
    else:
        days = array.astype("datetime64[D]")
    missing = np.isnat(days)
    if missing.any():
        index = first_true(missing)
        raise ValueError(
            f"{label}: {element(name, index)} must be a date or an ISO string like '2026-03-24', "
            f"but is {str(array[index])!r}"
        )
    return days


def to_date(label: str, name: str, date: DateLike) -> datetime.date:
    days = to_days(label, name, date)
    if days.ndim != 0:
        raise ValueError(f"{label}: {name} must be one date, but has shape {list(days.shape)}")
    return datetime.date.fromisoformat(str(days))
