"""Market conventions, against published prices and sums that can be done on paper."""

import numpy as np
import pandas as pd
import pytest

from tensorad_torch.bonds import Book, price_from_yield, yield_from_price

from .books import assert_close


def total_paid(book):
    return price_from_yield(book, 0.0, dirty=True)


APPENDIX_B = [
    (8.75, "1990-05-15", "1990-05-15", "1990-11-15", "2020-05-15", 8.84, 99.057893, 0),
    (8.5, "1990-04-02", "1990-04-02", "1990-09-30", "1992-03-31", 8.59, 99.838183, 0),
    (8.5, "1990-03-01", "1990-03-01", "1990-11-15", "1995-05-15", 8.53, 99.805118, 0),
    (9.5, "1985-11-15", "1985-11-29", "1986-05-15", "1995-11-15", 9.54, 99.730918, 0.367403),
    (10.75, "1985-07-02", "1985-11-04", "1986-02-15", "2005-08-15", 10.47, 102.214586, 3.672798),
    (10.5, "1983-05-16", "1983-08-15", "1983-11-15", "1991-05-15", 10.53, 99.777074, 2.596467),
    (9.75, "1988-10-15", "1988-11-15", "1989-06-15", "1994-12-15", 9.79, 99.738045, 0.825820),
]


@pytest.mark.parametrize(
    ("coupon", "dated", "settlement", "first", "maturity", "ytm", "clean", "accrued"), APPENDIX_B
)
def test_the_examples_of_31_cfr_356_appendix_b(
    coupon, dated, settlement, first, maturity, ytm, clean, accrued, device
):
    book = Book.from_terms(
        settlement, maturity, coupon / 100, dated=dated, first_coupon=first, device=device
    )
    assert_close(book.accrued, [accrued], 1e-6)
    assert_close(price_from_yield(book, ytm / 100, convention="treasury"), [clean], 1e-6)
    assert_close(yield_from_price(book, clean, convention="treasury"), [ytm / 100], 1e-8)


def test_official_auction_prices(market_file, device):
    notes = pd.read_csv(market_file("auctions_2y_2010-2017.csv"))
    book = Book.from_terms(
        notes.IssueDate,
        notes.MaturityDate,
        notes.InterestRate / 100,
        dated=notes.DatedDate,
        first_coupon=notes.FirstInterestPaymentDate,
        device=device,
    )
    assert len(book) == 96
    prices = price_from_yield(book, notes.HighYield / 100, convention="treasury")
    assert_close(prices, notes.HighPrice.tolist(), 1e-6)
    assert_close(book.accrued, (notes.AccruedInterest.fillna(0) / 10).tolist(), 1e-6)


@pytest.mark.parametrize(
    ("settlement", "maturity", "coupon", "ytm", "convention", "clean"),
    [
        ("1985-11-29", "1995-11-15", 0.095, 0.0954, "street", 99.738573),
        ("1983-08-15", "1983-11-15", 0.0, 0.1, "treasury", 100 / (1 + 0.05 * 92 / 184)),
        ("2020-12-30", "2021-01-17", 0.0725, 0.0795, "street", 99.953226),
        ("2020-12-30", "2021-01-17", 0.0725, 0.0795, "compounded", 99.960220),
        ("2024-07-30", "2025-01-15", 0.225, 0.1005, "street", 106.341944 - 11.25 * 15 / 184),
        ("2026-02-15", "2036-02-15", 0.0, 0.04, "street", 100 / 1.02**20),
        ("2026-02-15", "2036-02-15", 0.0, -0.01, "street", 100 / 0.995**20),
    ],
)
def test_yield_conventions(settlement, maturity, coupon, ytm, convention, clean, device):
    book = Book.from_terms(settlement, maturity, coupon, device=device)
    assert_close(price_from_yield(book, ytm, convention=convention), [clean], 1e-6)
    assert_close(yield_from_price(book, clean, convention=convention), [ytm], 2e-7)


@pytest.mark.parametrize("quote", [99.99, 101.0, 20.0])
def test_a_bill_has_its_simple_yield_however_extreme(quote, device):
    bill = Book.from_terms("2026-03-24", "2026-03-25", 0, day_count="ACT/365F", device=device)
    assert yield_from_price(bill, quote).item() == pytest.approx((100 / quote - 1) * 365, rel=1e-10)


def test_a_distressed_corporate(device):
    book = Book.from_terms("2018-04-25", "2031-08-15", 0.09, day_count="30/360", device=device)
    assert_close(yield_from_price(book, 58.4), [0.16960811], 5e-9)


@pytest.mark.parametrize(
    ("settlement", "maturity", "coupon", "accrued"),
    [
        ("2020-12-30", "2021-01-17", 0.0725, 3.270380),
        ("2024-08-29", "2031-06-30", 0.0425, 0.692935),
        ("2023-12-15", "2024-10-31", 0.015, 0.185440),
        ("2024-03-01", "2026-02-28", 0.0368, 0.01),  # one day after 29 February, of 184
        ("2025-05-15", "2030-11-15", 0.05, 0.0),
    ],
)
def test_accrued(settlement, maturity, coupon, accrued, device):
    book = Book.from_terms(settlement, maturity, coupon, device=device)
    assert_close(book.accrued, [accrued], 5e-7)


@pytest.mark.parametrize(
    ("day_count", "accrued", "paid"),
    [
        ("ACT/ACT ICMA", 31 / 184 / 2, 1),
        ("ACT/ACT ISDA", 31 / 365, 307 / 365 + 59 / 366),
        ("ACT/360", 31 / 360, 366 / 360),
        ("ACT/365F", 31 / 365, 366 / 365),
        ("30/360", 33 / 360, 1),
        ("30/360 US", 30 / 360, 1),
        ("30E/360", 32 / 360, 1),
    ],
)
def test_each_day_count_from_the_end_of_february(day_count, accrued, paid):
    book = Book.from_terms("2027-03-31", "2028-02-29", 0.05, day_count=day_count)
    assert_close(book.accrued, [5 * accrued])
    assert_close(total_paid(book), [100 + 5 * paid])


def test_without_end_of_month_coupons_keep_their_day():
    book = Book.from_terms("2024-08-29", "2031-06-30", 0.0425, end_of_month=False)
    assert_close(book.accrued, [2.125 * 60 / 183])


def test_a_payment_on_the_settlement_date_belongs_to_the_seller():
    book = Book.from_terms("2025-05-15", "2026-05-15", 0.05, redemption=101)
    assert_close(total_paid(book), [106.0])


def test_an_odd_period_is_measured_on_the_bonds_own_roll_day():
    """The first coupon is cut short by February, but its period runs from 30 August."""
    book = Book.from_terms("2026-12-01", "2027-08-30", 0.0364, dated="2026-11-01")
    assert_close(book.accrued, [0.30])  # a cent a day, in a period of 182
    assert_close(total_paid(book), [100 + 1.19 + 1.82])


def test_before_the_dated_date_nothing_has_accrued():
    book = Book.from_terms("2026-02-10", "2027-02-15", 0.04, dated="2026-02-15")
    assert_close(book.accrued, [0.0])
    assert_close(price_from_yield(book, 0.04), [100 / 1.02 ** (5 / 184)])


LONDON = np.busdaycalendar(holidays=["2013-05-27"])


@pytest.mark.parametrize(
    "rule", [{"ex_coupon_days": 8}, {"ex_coupon_days": 6, "ex_coupon_calendar": LONDON}]
)
def test_a_gilt_goes_ex_coupon(rule, device):
    book = Book.from_terms(["2013-05-29", "2013-05-30"], "2021-06-07", 0.08, **rule, device=device)
    assert_close(book.accrued, [3.8021978, -0.1758242], 5e-8)
    assert_close(yield_from_price(book, 103.0), [0.07495181, 0.07496184], 1e-8)


def test_the_last_coupon_goes_ex_but_the_principal_does_not():
    book = Book.from_terms("2021-06-01", "2021-06-07", 0.0364, ex_coupon_days=8)
    assert_close(book.accrued, [-0.06])
    assert_close(price_from_yield(book, 0.05, dirty=True), [100 / (1 + 0.025 * 6 / 182)])


@pytest.mark.parametrize(
    ("terms", "payment"),
    [
        ({"ex_coupon_days": 8}, 102),
        ({"dated": "2020-12-01", "first_coupon": "2021-06-07"}, 102 + 2 * 6 / 183),
    ],
)
def test_one_payment_more_than_a_period_away(terms, payment):
    book = Book.from_terms("2020-12-01", "2021-06-07", 0.04, **terms)
    part = 6 / 183
    growth = {
        "street": 1 + 0.03 * (1 + part),
        "treasury": (1 + 0.03 * part) * 1.03,
        "compounded": 1.03 ** (1 + part),
    }
    for convention, factor in growth.items():
        dirty = price_from_yield(book, 0.06, convention=convention, dirty=True)
        assert_close(dirty, [payment / factor])


def test_an_amortising_step_up_bond_from_its_flows(device):
    """Half is repaid each year; the coupon steps from 4% to 6%."""
    book = Book.from_cashflows([1.0, 2.0], [54.0, 53.0], [0, 2], frequency=1).to(device)
    assert_close(yield_from_price(book, 54 / 1.05 + 53 / 1.05**2), [0.05], 1e-14)
