"""Regular coupon schedules, counted back from maturity, for a whole book at once."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Days: TypeAlias = NDArray[np.datetime64]
Integers: TypeAlias = NDArray[np.int64]
Reals: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

DAYS_PER_YEAR = 365


class Schedule(NamedTuple):
    """Fractions are years in the bond's day count; times the coupon rate they give the interest."""

    counts: Integers  # this and the next three have one value per bond
    accrued_fraction: Reals
    first_period: Reals
    in_last_period: Flags
    curve_times: Reals  # this and the rest have one value per flow
    yield_times: Reals
    coupon_fraction: Reals


class _CouponDates:
    """The day number of the coupon date `back` periods before a bond's maturity."""

    def __init__(
        self, settlement: Days, maturity: Days, months: Integers, end_of_month: Flags
    ) -> None:
        first = settlement.min().astype("datetime64[M]") - 13
        calendar = np.arange(first, maturity.max().astype("datetime64[M]") + 2)
        self._month_start = calendar.astype("datetime64[D]").astype(np.int64)
        self._month_length = np.diff(self._month_start)
        self._months = months
        self._month = (maturity.astype("datetime64[M]") - first).astype(np.int64)
        day = maturity.astype(np.int64) - self._month_start[self._month]
        self._day = np.where(end_of_month & (day == self._month_length[self._month] - 1), 30, day)

    def __call__(self, back: Integers, bond: Integers | slice = slice(None)) -> Integers:
        month = self._month[bond] - back * self._months[bond]
        day = np.minimum(self._day[bond], self._month_length[month] - 1)
        days: Integers = self._month_start[month] + day
        return days


def build_schedule(
    settlement: Days,
    maturity: Days,
    frequency: Integers,
    is_icma: Flags,
    end_of_month: Flags,
    pays_coupons: Flags,
) -> Schedule:
    """Bonds that are not ACT/ACT ICMA are ACT/365F. A payment due on settlement is left out."""
    if len(maturity) == 0:
        none = np.zeros(0)
        return Schedule(none.astype(np.int64), none, none, none.astype(bool), none, none, none)
    months = 12 // frequency
    coupon_date = _CouponDates(settlement, maturity, months, end_of_month)
    today = settlement.astype(np.int64)
    months_left = maturity.astype("datetime64[M]") - settlement.astype("datetime64[M]")
    periods = months_left.astype(np.int64) // months
    periods += coupon_date(periods) > today

    previous, upcoming = coupon_date(periods), coupon_date(periods - 1)
    year = np.where(is_icma, (upcoming - previous) * frequency, DAYS_PER_YEAR)
    first_period = (upcoming - today) / year

    counts = np.where(pays_coupons, periods, 1)
    bond = np.repeat(np.arange(len(counts)), counts)
    back = np.cumsum(counts)[bond] - 1 - np.arange(len(bond))
    paid = coupon_date(back, bond)
    curve_times = (paid - today[bond]) / DAYS_PER_YEAR
    yield_times = first_period[bond] + (periods[bond] - 1 - back) / frequency[bond]
    coupon_fraction = 1 / frequency[bond]
    actual = np.flatnonzero(~is_icma[bond])
    yield_times[actual] = curve_times[actual]
    period_days = paid[actual] - coupon_date(back[actual] + 1, bond[actual])
    coupon_fraction[actual] = period_days / DAYS_PER_YEAR
    return Schedule(
        counts,
        (today - previous) / year,
        first_period,
        periods == 1,
        curve_times,
        yield_times,
        coupon_fraction,
    )
