"""Random bonds from terms, with QuantLib as the oracle."""

import numpy as np
import pytest

import tensorad_torch as tad

from .books import assert_close

ql = pytest.importorskip("QuantLib")


def to_quantlib(day):
    return ql.DateParser.parseISO(str(day))


@pytest.mark.parametrize("seed", range(4))
def test_accrued_price_yield_and_spread(seed):
    rng = np.random.default_rng(seed)
    settlement = np.datetime64("2024-01-01") + rng.integers(0, 800)
    maturities = settlement + rng.integers(1, 30 * 365, 200)
    maturities[:50] = (maturities[:50].astype("datetime64[M]") + 1).astype("datetime64[D]") - 1
    coupons, frequencies = rng.uniform(0, 0.1, 200), rng.choice([1, 2, 4, 12], 200)
    yields = rng.uniform(-0.01, 0.15, 200)

    today = ql.Settings.instance().evaluationDate = to_quantlib(settlement)
    days, rates = [0, 365, 3650, 14600], [0.03, 0.035, 0.04, 0.05]
    their_curve = ql.ZeroCurve([today + day for day in days], rates, ql.Actual365Fixed())
    expected = []
    for maturity, coupon, frequency, ytm in zip(
        maturities, coupons, frequencies.tolist(), yields, strict=True
    ):
        end = to_quantlib(maturity)
        schedule = ql.MakeSchedule(
            today - 800,
            end,
            ql.Period(frequency),
            backwards=True,
            endOfMonth=ql.Date.isEndOfMonth(end),
        )
        day_count = ql.ActualActual(ql.ActualActual.ISMA)
        bond = ql.FixedRateBond(0, 100, schedule, [coupon], day_count)
        clean = bond.cleanPrice(ytm, day_count, ql.Compounded, frequency, today)
        quote = ql.BondPrice(clean, ql.BondPrice.Clean)
        rule = (ql.Actual365Fixed(), ql.Continuous, ql.NoFrequency, today, 1e-13)
        spread = ql.BondFunctions.zSpread(bond, quote, their_curve, *rule)
        expected.append((bond.accruedAmount(today), clean, spread))
    accrued, clean, spreads = np.array(expected).T

    book = tad.bonds.Book.from_terms(settlement, maturities, coupons, frequency=frequencies)
    assert_close(book.accrued, accrued)
    assert_close(tad.bonds.price_from_yield(book, yields, convention="compounded"), clean)
    assert_close(tad.bonds.yield_from_price(book, clean, convention="compounded"), yields)
    assert_close(tad.bonds.z_spread(book, tad.Curve(np.divide(days, 365), rates), clean), spreads)
