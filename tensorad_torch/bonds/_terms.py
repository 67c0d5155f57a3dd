"""From a bond's terms to its flows."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _checks as checks
from .._dates import Dates, to_days
from .._promotion import Numeric, to_tensor
from ._flows import StoredFlows, YieldClock
from ._layout import plan
from ._schedule import build_schedule

LABEL = "Book.from_terms"
_IS_ICMA = {"ACT/ACT ICMA": True, "ACT/365F": False}
_FREQUENCY = checks.Rule("1, 2, 3, 4, 6 or 12", lambda x: np.isin(x, (1, 2, 3, 4, 6, 12)))


def _book_size(terms: dict[str, NDArray[Any] | Tensor]) -> int:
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


def _is_icma(day_count: object) -> NDArray[np.bool_]:
    names = np.asarray(day_count)
    for name in set(names.ravel().tolist()):
        checks.choose(LABEL, "day_count", name, _IS_ICMA)
    return np.isin(names, [name for name, is_icma in _IS_ICMA.items() if is_icma])


def _flags(name: str, value: object) -> NDArray[np.bool_]:
    flags = np.asarray(value)
    if flags.dtype != np.bool_:
        raise TypeError(f"{LABEL}: {name} must be True or False, but is {value!r:.60}")
    return flags


def flows_from_terms(
    settlement: Dates,
    maturity: Dates,
    coupon: Numeric,
    frequency: object,
    day_count: object,
    redemption: Numeric,
    end_of_month: object,
    device: torch.device,
) -> StoredFlows:
    """In float64. The flows stay differentiable in `coupon` and `redemption`."""
    checks.check_unless_tensor(LABEL, "coupon", coupon, checks.DECIMAL_RATE)
    checks.check_values(LABEL, "frequency", frequency, _FREQUENCY)
    calendar: dict[str, NDArray[Any]] = {
        "settlement": to_days(LABEL, "settlement", settlement),
        "maturity": to_days(LABEL, "maturity", maturity),
        "frequency": checks.host_array(LABEL, "frequency", frequency).astype(np.int64),
        "day_count": _is_icma(day_count),
        "end_of_month": _flags("end_of_month", end_of_month),
    }
    rate = to_tensor(LABEL, "coupon", coupon, torch.float64, device).to(device)
    principal = to_tensor(LABEL, "redemption", redemption, torch.float64, device).to(device)
    size = _book_size({**calendar, "coupon": rate, "redemption": principal})
    settles, matures, per_year, is_icma, rolls = (
        np.broadcast_to(term, size) for term in calendar.values()
    )
    matured = matures <= settles
    if matured.any():
        (i,) = checks.first_true(matured)
        raise ValueError(
            f"{LABEL}: maturity must be after settlement, "
            f"but bond {i} matures on {matures[i]} and settles on {settles[i]}"
        )
    # A coupon in a tensor keeps its dates even if it is zero, since it has a derivative.
    pays_coupons = isinstance(coupon, Tensor) or np.asarray(coupon) != 0
    schedule = build_schedule(
        settles, matures, per_year, is_icma, rolls, np.broadcast_to(pays_coupons, size)
    )

    def on_device(array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=device)

    counts, frequencies = on_device(schedule.counts), on_device(per_year.copy())
    ends = counts.cumsum(0)
    layout, packing = plan(ends - counts, counts)
    interest = 100 * rate.where(rate.abs() <= 1, torch.nan).expand(size)
    amounts = interest.repeat_interleave(counts) * on_device(schedule.coupon_fraction)
    amounts = amounts.index_add(0, ends - 1, principal.expand(size))
    clock = YieldClock.of(
        packing.times(on_device(schedule.yield_times), size),
        on_device(schedule.first_period),
        on_device(schedule.in_last_period),
        frequencies,
    )
    return StoredFlows(
        layout,
        frequencies,
        interest * on_device(schedule.accrued_fraction),
        packing.times(on_device(schedule.curve_times), size),
        packing.amounts(amounts),
        clock,
    )
