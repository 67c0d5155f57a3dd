"""Random bonds from terms, with QuantLib as the oracle.

Where docs/bonds.md names a difference, the oracle is told the other rule, and the last tests show
that each difference is real.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import tensorad_torch as tad
from tensorad_torch.bonds import Book

ql = pytest.importorskip("QuantLib")

DAY_COUNTS = {
    "ACT/ACT ICMA": None,  # it needs the schedule
    "ACT/ACT ISDA": ql.ActualActual(ql.ActualActual.ISDA),
    "ACT/360": ql.Actual360(),
    "ACT/365F": ql.Actual365Fixed(),
    "30/360": ql.Thirty360(ql.Thirty360.BondBasis),
    "30/360 US": ql.Thirty360(ql.Thirty360.USA),
    "30E/360": ql.Thirty360(ql.Thirty360.European),
}
KNOT_DAYS, ZERO_RATES = [30, 365, 3650, 14600], [0.03, 0.035, 0.04, 0.05]


class Terms(NamedTuple):
    """The arguments of `Book.from_terms` after the settlement date."""

    maturity: ql.Date
    coupon: float
    frequency: int = 2
    day_count: str = "ACT/ACT ICMA"
    dated: ql.Date | None = None
    first_coupon: ql.Date | None = None
    redemption: float = 100.0
    end_of_month: bool = True
    ex_coupon_days: int = 0

    @property
    def rolls(self):
        return self.end_of_month and ql.Date.isEndOfMonth(self.maturity)

    def regular_dates(self, since):
        return list(self.schedule(since - 800, ql.Date()))[1:]

    def schedule(self, start, first):
        rule = (ql.NullCalendar(), ql.Unadjusted, ql.Unadjusted, ql.DateGeneration.Backward)
        return ql.Schedule(
            start, self.maturity, ql.Period(self.frequency), *rule, self.rolls, first
        )


def draw_terms(rng, today):
    maturity = today + int(rng.integers(3, rng.choice([400, 30 * 365])))
    if rng.random() < 0.3:
        maturity = ql.Date.endOfMonth(maturity)
    terms = Terms(
        maturity,
        coupon=rng.uniform(0, 0.12) * (rng.random() > 0.1),
        frequency=int(rng.choice([1, 2, 4, 12])),
        day_count=str(rng.choice(list(DAY_COUNTS))),
        redemption=rng.choice([100.0, 102.5]),
        end_of_month=bool(rng.random() < 0.8),
        ex_coupon_days=int(rng.choice([0, 7, 20])),
    )
    drifts = terms.day_count == "ACT/ACT ICMA" and maturity.dayOfMonth() > 28 and not terms.rolls
    if rng.random() < 0.4 or drifts or terms.coupon == 0:
        return terms
    dated = min(today - int(rng.integers(-10, 365 // terms.frequency)), maturity - 2)
    ahead = [day for day in terms.regular_dates(dated) if day > dated]
    first = rng.choice([None, *ahead[:2]])
    return terms._replace(dated=dated, first_coupon=first)


def quantlib_bond(terms, today, level_coupons=True):
    regular = terms.regular_dates(today - 800)
    schedule = terms.schedule(terms.dated or regular[0], terms.first_coupon or ql.Date())
    day_count = DAY_COUNTS[terms.day_count] or ql.ActualActual(
        ql.ActualActual.ISMA, terms.schedule(regular[0], ql.Date())
    )
    ex_coupon = (ql.Period(terms.ex_coupon_days, ql.Days), ql.NullCalendar())

    def bond(rates):
        rest = (ql.Unadjusted, terms.redemption, ql.Date(), ql.NullCalendar(), *ex_coupon)
        return ql.FixedRateBond(0, 100, schedule, rates, day_count, *rest)

    periods = list(pairwise(schedule))
    whole = set(pairwise(regular))
    rates = [
        terms.coupon / terms.frequency / day_count.yearFraction(*period)
        if level_coupons and terms.day_count.startswith("30") and period in whole
        else terms.coupon
        for period in periods
    ]
    return bond(rates), day_count, bond([terms.coupon]).accruedAmount(today)


def book_of(today, bonds):
    def plain(value):
        return value.ISO() if isinstance(value, ql.Date) else value

    columns = {name: [plain(getattr(bond, name)) for bond in bonds] for name in Terms._fields}
    return Book.from_terms(today.ISO(), **columns)


def curves(today, interpolation):
    dates = [today + days for days in (0, *KNOT_DAYS)]
    times, rates = np.divide((0, *KNOT_DAYS), 365), np.array([ZERO_RATES[0], *ZERO_RATES])
    if interpolation == "linear_zero":
        theirs = ql.ZeroCurve(dates, rates.tolist(), ql.Actual365Fixed())
    else:
        theirs = ql.DiscountCurve(dates, np.exp(-rates * times).tolist(), ql.Actual365Fixed())
    return tad.Curve(times[1:], ZERO_RATES, interpolation), theirs


def quantlib_figures(terms, today, ytm, curve, compounding):
    bond, day_count, accrued = quantlib_bond(terms, today)
    rate = ql.InterestRate(ytm, day_count, ql.Compounded, terms.frequency)
    clean = ql.BondFunctions.cleanPrice(bond, rate, today)
    quote = ql.BondPrice(clean, ql.BondPrice.Clean)
    rule = (ql.Continuous, ql.NoFrequency) if compounding == "continuous" else (ql.Compounded, 2)
    return {
        "accrued": accrued,
        "price": clean + bond.accruedAmount(today) - accrued,
        "yield": bond.bondYield(quote, day_count, ql.Compounded, terms.frequency, today, 1e-12),
        "macaulay": ql.BondFunctions.duration(bond, rate, ql.Duration.Macaulay, today),
        "modified": ql.BondFunctions.duration(bond, rate, ql.Duration.Modified, today),
        "convexity": ql.BondFunctions.convexity(bond, rate, today),
        "spread": ql.BondFunctions.zSpread(
            bond, quote, curve, ql.Actual365Fixed(), *rule, today, 1e-12
        ),
    }


@pytest.mark.parametrize("seed", range(12))
def test_random_bonds(seed):
    rng = np.random.default_rng(seed)
    today = ql.Date(1, 1, 2024) + int(rng.integers(0, 1500))
    if seed % 3 == 0:
        today = ql.Date.endOfMonth(ql.Date(1, 2 if seed % 2 else today.month(), today.year()))
    ql.Settings.instance().evaluationDate = today
    compounding = ("continuous", 2)[seed // 2 % 2]
    curve, their_curve = curves(today, ("linear_zero", "log_discount")[seed % 2])
    bonds = [draw_terms(rng, today) for _ in range(250)]
    yields = rng.uniform(-0.02, rng.choice([0.1, 0.5], len(bonds)))
    expected = [
        quantlib_figures(terms, today, ytm, their_curve, compounding)
        for terms, ytm in zip(bonds, yields, strict=True)
    ]

    book, prices = book_of(today, bonds), [figures["price"] for figures in expected]
    risk = tad.bonds.yield_risk(book, yields, convention="compounded")
    actual = {
        "accrued": book.accrued,
        "price": tad.bonds.price_from_yield(book, yields, convention="compounded"),
        "yield": tad.bonds.yield_from_price(book, prices, convention="compounded"),
        "macaulay": risk.macaulay,
        "modified": risk.modified,
        "convexity": risk.convexity,
        "spread": tad.bonds.z_spread(book, curve, prices, compounding=compounding),
    }
    for i, figures in enumerate(expected):
        ours = {name: values[i].item() for name, values in actual.items()}
        assert ours == pytest.approx(figures, rel=0, abs=1e-8), bonds[i]


def undiscounted(terms, today):
    """The sum of the remaining flows: ours, and QuantLib's as it comes."""
    bond, *_ = quantlib_bond(terms, today, level_coupons=False)
    theirs = sum(flow.amount() for flow in bond.cashflows() if flow.date() > today)
    return tad.bonds.price_from_yield(book_of(today, [terms]), 0.0, dirty=True).item(), theirs


def test_quantlib_pays_a_regular_thirty_day_coupon_by_its_days():
    terms = Terms(ql.Date(31, 8, 2027), 0.036, day_count="30/360")
    assert undiscounted(terms, ql.Date(1, 4, 2027)) == pytest.approx((101.80, 101.83))


def test_quantlib_measures_an_odd_period_back_from_the_first_coupon():
    """From 28 February it reaches 28 August, where the bond's own dates are on the 30th."""
    terms = Terms(ql.Date(30, 8, 2027), 0.04, dated=ql.Date(1, 11, 2026))
    day_count = ql.ActualActual(ql.ActualActual.ISMA)
    bond = ql.FixedRateBond(0, 100, terms.schedule(terms.dated, ql.Date()), [0.04], day_count)
    assert bond.cashflows()[0].amount() == pytest.approx(2 * 119 / 184)
    assert undiscounted(terms, ql.Date(1, 12, 2026))[0] == pytest.approx(102 + 2 * 119 / 182)
