"""Dates in their several spellings, as NumPy days."""

import datetime
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._checks import element, first_true

DateLike: TypeAlias = datetime.date | str | np.datetime64
Dates: TypeAlias = DateLike | Sequence[DateLike | None] | ArrayLike

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_FIRST, _LAST = (day.toordinal() - _EPOCH for day in (datetime.date.min, datetime.date.max))
_MISSING = int(np.datetime64("NaT", "D").astype(np.int64))
_UNREADABLE = _MISSING + 1


def _day_number(value: Any) -> int:
    if isinstance(value, str):
        try:
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            return _UNREADABLE if value else _MISSING
    if (
        value is None or type(value).__name__ == "NAType" or value != value
    ):  # pandas is not imported
        return _MISSING
    if isinstance(value, datetime.date):  # of a datetime, the date where it was written
        return value.toordinal() - _EPOCH
    if isinstance(value, np.datetime64) and not _is_coarse(value.dtype):
        return int(value.astype("datetime64[D]").astype(np.int64))
    return _UNREADABLE


def _is_coarse(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M")


class _DayNumbers(dict[Any, int]):
    """Reads each distinct value once."""

    def __missing__(self, value: Any) -> int:
        number = _day_number(value)
        if getattr(value, "tzinfo", None) is None:  # equal instants can fall on different dates
            self[value] = number
        return number


def to_days(
    label: str, name: str, dates: Dates | None, *, optional: bool = False
) -> NDArray[np.datetime64]:
    """If the dates are `optional`, None, NaN, NaT and the empty string give NaT."""
    array = np.asarray(dates, dtype=object if isinstance(dates, list | tuple) else None)
    if _is_coarse(array.dtype):
        raise ValueError(f"{label}: {name} must name a day, but has dtype {array.dtype}")
    if array.dtype.kind == "M":
        numbers = array.astype("datetime64[D]").astype(np.int64)
    else:
        read = map(_DayNumbers().__getitem__, array.ravel().tolist())
        numbers = np.fromiter(read, np.int64, array.size).reshape(array.shape)
    bad = ((numbers < _FIRST) | (numbers > _LAST)) & ((numbers != _MISSING) | (not optional))
    if bad.any():
        index = first_true(bad)
        raise ValueError(
            f"{label}: {element(name, index)} must be a date or an ISO string like '2026-03-24', "
            f"but is {str(array[index])!r}"
        )
    return numbers.astype("datetime64[D]")


def to_date(label: str, name: str, date: DateLike) -> datetime.date:
    days = to_days(label, name, date)
    if days.ndim != 0:
        raise ValueError(f"{label}: {name} must be one date, but has shape {list(days.shape)}")
    return datetime.date.fromisoformat(str(days))
