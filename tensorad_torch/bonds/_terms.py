"""From a bond's terms to its flows."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _checks as checks
from .._dates import Dates, to_days
from .._promotion import Numeric, to_tensor
from . import _schedule as schedule
from ._flows import StoredFlows, YieldClock
from ._layout import SLICE_WIDTH

LABEL = "Book.from_terms"
# In the order of DayCount in csrc/kernels/bonds/day_count.h.
DAY_COUNTS = (
    "ACT/ACT ICMA", "ACT/ACT ISDA", "ACT/360", "ACT/365F", "30/360", "30/360 US", "30E/360"
)  # fmt: skip
_DAY_COUNT_CODES = {name: code for code, name in enumerate(DAY_COUNTS)}
_FREQUENCY = checks.Rule("1, 2, 3, 4, 6 or 12", lambda x: np.isin(x, (1, 2, 3, 4, 6, 12)))
_DAYS = checks.Rule("a whole number from 0 to 365", lambda x: (x >= 0) & (x <= 365) & (x % 1 == 0))


def _book_size(terms: dict[str, Any]) -> int:
    size, first = 1, None
    for name, term in terms.items():
        if term.ndim > 1:
            raise ValueError(
                f"{LABEL}: {name} must be one value or one per bond, "
                f"but has shape {list(term.shape)}"
            )
        if term.ndim == 0 or len(term) == 1:
            continue
        if first is not None and len(term) != size:
            raise ValueError(f"{LABEL}: {name} has {len(term)} values but {first} has {size}")
        size, first = len(term), name
    return size


def _day_count_codes(day_count: object) -> NDArray[np.int32]:
    names = np.asarray(day_count, dtype=object)
    listed = names.ravel().tolist()
    for name in dict.fromkeys(listed):
        checks.choose(LABEL, "day_count", name, _DAY_COUNT_CODES)
    return np.fromiter(map(_DAY_COUNT_CODES.get, listed), np.int32).reshape(names.shape)


def _flags(name: str, value: object) -> NDArray[np.bool_]:
    flags = np.asarray(value)
    if flags.dtype != np.bool_ and flags.size > 0:
        raise TypeError(f"{LABEL}: {name} must be True or False, but is {value!r:.60}")
    return flags


def _numbers(name: str, value: object, rule: checks.Rule) -> NDArray[Any]:
    array = checks.host_array(LABEL, name, value)
    checks.check_values(LABEL, name, array, rule)
    return array


def _calendar_terms(
    settlement: Dates,
    maturity: Dates,
    frequency: object,
    dated: Dates | None,
    first_coupon: Dates | None,
    end_of_month: object,
    ex_coupon_days: object,
) -> dict[str, NDArray[Any]]:
    return {
        "settlement": to_days(LABEL, "settlement", settlement),
        "maturity": to_days(LABEL, "maturity", maturity),
        "dated": to_days(LABEL, "dated", dated, optional=True),
        "first_coupon": to_days(LABEL, "first_coupon", first_coupon, optional=True),
        "frequency": _numbers("frequency", frequency, _FREQUENCY),
        "end_of_month": _flags("end_of_month", end_of_month),
        "ex_coupon_days": _numbers("ex_coupon_days", ex_coupon_days, _DAYS),
    }


def _records(terms: dict[str, NDArray[Any]], size: int) -> NDArray[np.void]:
    records = np.zeros(size, schedule.TERMS)
    for name, term in terms.items():
        is_date = name in schedule.DATE_FIELDS
        records[name] = term.astype(np.int64).clip(min=schedule.NO_DATE) if is_date else term
    return records


def _as_calendar_days(terms: dict[str, NDArray[Any]], calendar: object) -> NDArray[np.int64]:
    """A coupon is within n business days if it is due by the nth business day after settlement."""
    if not isinstance(calendar, np.busdaycalendar):
        raise TypeError(
            f"{LABEL}: ex_coupon_calendar must be a numpy.busdaycalendar, "
            f"but is {type(calendar).__name__}"
        )
    settlement, days = terms["settlement"], terms["ex_coupon_days"].astype(np.int64)
    last = np.busday_offset(settlement, days, roll="backward", busdaycal=calendar)
    return np.asarray(last - settlement).astype(np.int64).clip(min=0)


def faults(
    settlement: Dates,
    maturity: Dates,
    *,
    frequency: object = 2,
    dated: Dates | None = None,
    first_coupon: Dates | None = None,
    end_of_month: object = True,
    ex_coupon_days: object = 0,
) -> dict[int, str]:
    """Why `flows_from_terms` would refuse each bond that it would refuse."""
    terms = _calendar_terms(
        settlement, maturity, frequency, dated, first_coupon, end_of_month, ex_coupon_days
    )
    records = _records(terms, _book_size(terms))
    standings = schedule.find_standings(records)
    refused = np.flatnonzero(standings["fault"]).tolist()
    return {i: schedule.describe_fault(records[i], standings[i]) for i in refused}


def flows_from_terms(
    settlement: Dates,
    maturity: Dates,
    coupon: Numeric,
    *,
    frequency: object,
    day_count: object,
    dated: Dates | None,
    first_coupon: Dates | None,
    redemption: Numeric,
    end_of_month: object,
    ex_coupon_days: object,
    ex_coupon_calendar: object,
    device: torch.device,
) -> StoredFlows:
    """In float64. The flows stay differentiable in `coupon` and `redemption`."""
    checks.check_unless_tensor(LABEL, "coupon", coupon, checks.DECIMAL_RATE)
    checks.check_unless_tensor(LABEL, "redemption", redemption, checks.NON_NEGATIVE)
    terms = _calendar_terms(
        settlement, maturity, frequency, dated, first_coupon, end_of_month, ex_coupon_days
    )
    terms["day_count"] = _day_count_codes(day_count)
    rate = to_tensor(LABEL, "coupon", coupon, torch.float64, device).to(device)
    principal = to_tensor(LABEL, "redemption", redemption, torch.float64, device).to(device)
    size = _book_size({**terms, "coupon": rate, "redemption": principal})
    if ex_coupon_calendar is not None:
        terms["ex_coupon_days"] = _as_calendar_days(terms, ex_coupon_calendar)

    # C++ applies the terms that are numbers. Tensors are applied below, where autograd sees them;
    # such a coupon keeps its dates even if it is zero, since it has a derivative.
    terms["interest"] = (
        np.ones(()) if isinstance(coupon, Tensor) else 100 * np.asarray(coupon, np.float64)
    )
    terms["pays_coupons"] = terms["interest"] != 0
    late_principal = isinstance(coupon, Tensor) or isinstance(redemption, Tensor)
    terms["principal"] = np.asarray(0 if late_principal else redemption, np.float64)
    records = _records(terms, size)
    standings = schedule.find_standings(records)
    if standings["fault"].any():
        (i,) = checks.first_true(standings["fault"] != 0)
        raise ValueError(f"{LABEL}: bond {i}: {schedule.describe_fault(records[i], standings[i])}")
    layout, flows = schedule.write_flows(records, standings)
    layout = layout.to(device)

    def field(array: NDArray[np.void], name: str) -> Tensor:
        return torch.as_tensor(array[name].copy(), device=device)

    curve_times, yield_times, amounts = (torch.as_tensor(x, device=device) for x in flows)
    interest = 100 * rate.where(rate.abs() <= 1, torch.nan).expand(size)
    if isinstance(coupon, Tensor):
        amounts = layout.scaled(amounts, interest)
    if late_principal:
        last_slots = layout.starts + (layout.counts - 1) * SLICE_WIDTH
        principal = principal.where(principal >= 0, torch.nan)
        amounts = amounts.index_add(0, last_slots, principal.expand(size))
    per_year = field(records, "frequency").long()
    clock = YieldClock(
        yield_times,
        field(standings, "first_period"),
        per_year.where(~field(standings, "in_last_regular_period"), 0),
        field(standings, "last_period"),
        per_year.where(~field(standings, "one_payment_left"), 0),
    )
    accrued = interest * field(standings, "accrued_fraction")
    layout = layout.with_level_coupons(amounts)
    return StoredFlows(layout, per_year, accrued, curve_times, amounts, clock)
