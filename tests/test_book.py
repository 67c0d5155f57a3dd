"""Building books, and taking them apart."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.bonds import Book, price, price_from_yield

from .books import assert_close, curve_on, f64, plain_price, ragged


@pytest.mark.parametrize(
    "spell",
    [
        str,
        datetime.date.fromisoformat,
        np.datetime64,
        pd.Timestamp,
        lambda day: pd.Timestamp(f"{day} 23:30", tz="America/New_York"),
        lambda day: [day],
        lambda day: pd.Series(pd.to_datetime([day])),
        lambda day: pd.to_datetime([f"{day} 23:30"]).tz_localize("America/New_York"),
    ],
)
def test_date_spellings(spell):
    book = Book.from_terms(spell("2024-08-29"), spell("2031-06-30"), 0.0425)
    assert_close(book.accrued, [0.692935], 5e-7)


@pytest.mark.parametrize("year", ["0001", "9999"])
def test_the_ends_of_the_calendar(year):
    book = Book.from_terms(f"{year}-01-01", f"{year}-12-31", 0.0365, frequency=1)
    assert_close(book.accrued, [0.01])


def test_numbers_in_an_object_column():
    coupons = pd.Series([0.0425, Decimal("0.085"), 0], dtype=object)
    book = Book.from_terms("2024-08-29", "2031-06-30", coupons, redemption=0 * coupons + 100)
    assert_close(book.accrued, [0.692935, 1.38587, 0], 1e-6)


def test_terms_are_differentiable(device):
    def clean(coupon, redemption):
        book = Book.from_terms(
            "2026-03-24", ["2027-02-28", "2031-08-15"], coupon, redemption=redemption
        )
        return price(book, curve_on(device))

    terms = f64([0.0, 0.04], device, True), f64(100.0, device, True)
    assert torch.autograd.gradcheck(clean, terms, check_forward_ad=True)
    by_transform = torch.func.jacfwd(clean, (0, 1))(*terms)
    torch.testing.assert_close(by_transform, torch.autograd.functional.jacobian(clean, terms))
    assert_close(clean(*terms), clean([0.0, 0.04], 100.0 + f64(0.0, device)), 1e-12)


@pytest.mark.parametrize("missing", [None, "", np.nan, pd.NaT, pd.NA, np.datetime64("NaT", "D")])
def test_dated_may_be_missing_for_some_bonds(missing):
    for dated in ([missing, "2026-03-01"], pd.to_datetime(pd.Series([missing, "2026-03-01"]))):
        book = Book.from_terms("2026-03-24", "2030-01-15", 0.0362, dated=dated)
        assert_close(book.accrued, [0.68, 0.23])  # a cent a day, in a period of 181


def test_one_instant_in_two_time_zones_is_two_dates():
    instant = pd.Timestamp("2026-03-24 23:30", tz="America/New_York")
    book = Book.from_terms([instant, instant.tz_convert("Asia/Tokyo")], "2030-01-15", 0.0362)
    assert_close(book.accrued, [0.68, 0.69])


@pytest.mark.parametrize("bonds", [1, 33, 9000])
def test_ragged_flows_in_any_order(bonds, device):
    times, amounts, offsets = ragged(bonds, device)
    owner = torch.repeat_interleave(offsets.diff())
    shuffled = torch.argsort(owner + torch.rand_like(times))
    book = Book.from_cashflows(times[shuffled], amounts[shuffled], offsets)
    expected = plain_price(times, amounts, offsets, 0.01)
    assert_close(price(book, curve_on(device), 0.01), expected)
    assert_close(tad.bonds.z_spread(book, curve_on(device), expected), [0.01] * bonds, 1e-13)


@pytest.mark.sanitizer
def test_one_coupon_differs_anywhere_among_level_ones(device, dtype):
    """Kernels skip level coupons. In slice k, one bond's flow k is the only exception."""
    amounts = (1 + torch.rand(21, 32, 1, dtype=torch.float64)).repeat(1, 1, 21)
    amounts[range(21), range(21), range(21)] += 5
    times = (0.5 * torch.arange(1, 22, dtype=torch.float64)).repeat(21 * 32)
    flows = times, amounts.flatten(), 21 * torch.arange(21 * 32 + 1)
    book, expected = Book.from_cashflows(*flows).to(device, dtype), plain_price(*flows)
    assert (book._flows.layout.bounds.diff()[::2] > 2).sum() == 19  # or nothing is skipped
    for index in (slice(None), slice(7, None, 3)):
        assert_close(price(book[index], curve_on(device).to(dtype)), expected[index], 1e-4)


def test_bonds_without_flows_and_books_without_bonds(device):
    book = Book.from_cashflows(f64([1.0], device), [100.0], [0, 0, 1, 1])
    assert_close(price_from_yield(book, 0.0), [0, 100, 0])
    for empty in (book[:0], Book.from_terms("2026-01-01", [], [], device=device)):
        assert price(empty, curve_on(device)).shape == (0,)


def test_a_book_follows_flows_that_are_trained(device):
    times, amounts, offsets = ragged(40, device)
    leaves = times.requires_grad_(), amounts.requires_grad_()
    book = Book.from_cashflows(times, amounts, offsets)[5:]
    for _ in range(2):
        actual, expected = price(book, curve_on(device)), plain_price(times, amounts, offsets)[5:]
        assert_close(actual, expected)
        gradients = (torch.autograd.grad(x.square().sum(), leaves) for x in (actual, expected))
        torch.testing.assert_close(*gradients)
        with torch.no_grad():
            amounts += 1


@pytest.mark.parametrize("convention", ["street", "compounded", "treasury"])
def test_yield_conventions_are_differentiable_in_the_flows(convention, device):
    def clean(times, amounts):
        book = Book.from_cashflows(times, amounts, [0, 1, 3, 4], frequency=[2, 4, 1])
        return price_from_yield(book, 0.05, convention=convention)

    flows = f64([0.3, 0.9, 0.4, 2.2], device, True), f64([101, 102, 2, 100], device, True)
    assert torch.autograd.gradcheck(clean, flows, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(clean, flows)


def test_other_flows_are_copied():
    amounts = f64([100.0])
    book = Book.from_cashflows([1.0], amounts, [0, 1])
    amounts += 1
    assert_close(price_from_yield(book, 0.0), [100.0])


@pytest.mark.parametrize(
    "index", [3, -1, slice(10, 50, 3), [5, 5, 0], np.arange(70) % 3 == 0, torch.tensor([69, 1])]
)
def test_indexing(index, device):
    maturities = np.datetime64("2026-04-01") + 97 * np.random.default_rng(0).permutation(70)
    book = Book.from_terms("2026-03-24", maturities, np.linspace(0, 0.07, 70), device=device)
    for value in (lambda b: price(b, curve_on(device)), lambda b: price_from_yield(b, 0.04)):
        assert_close(value(book[index]), value(book)[index].reshape(-1), 1e-12)


def test_to(device):
    book = Book.from_terms("2024-08-29", "2031-06-30", 0.0425).to(device, torch.float32)
    assert (len(book), book.accrued.dtype, book.device.type) == (1, torch.float32, device)
    assert_close(price_from_yield(book, 0.0, dirty=True), [100 + 14 * 2.125], 1e-5)


def terms(**changes):
    given = {"settlement": "2026-03-24", "maturity": ["2030-01-15", "2031-01-15"], "coupon": 0.04}
    return lambda: Book.from_terms(**given | changes)


def flows(**changes):
    given = {"times": [1.0, 2.0], "amounts": [5.0, 105.0], "offsets": [0, 1, 2]}
    return lambda: Book.from_cashflows(**given | changes)


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (terms(coupon=4.25), ValueError, "if that is 4.25 percent, pass 0.0425"),
        (terms(coupon=[0.01] * 3), ValueError, "coupon has 3 values but maturity has 2"),
        (terms(settlement="2030-01-15"), ValueError, "bond 0: .* matures on 2030-01-15"),
        (terms(settlement="03/24/2026"), ValueError, "settlement must be a date .* '03/24/2026'"),
        (terms(settlement=20260324), ValueError, "settlement must be a date"),
        (terms(maturity=["2030-01-15", pd.NaT]), ValueError, r"maturity\[1\] must be a date"),
        (terms(maturity=np.datetime64("2030-02")), ValueError, "maturity must name a day"),
        (terms(redemption=-5), ValueError, "redemption must be finite and not negative"),
        (terms(frequency=5), ValueError, "frequency must be 1, 2, 3, 4, 6 or 12, but is 5"),
        (terms(day_count="BUS/252"), ValueError, "day_count must be one of"),
        (terms(end_of_month="no"), TypeError, "end_of_month must be True or False"),
        (terms(maturity=np.datetime64("12030-02-01")), ValueError, "maturity must be a date"),
        (terms(dated="1/1/2026"), ValueError, "dated must be a date"),
        (terms(dated="2030-01-15"), ValueError, "bond 0: dated must be before maturity"),
        (terms(dated="2026-07-15", first_coupon="2026-07-15"), ValueError, "dated must be before"),
        (terms(first_coupon="2026-07-16"), ValueError, "2026-07-16 is not on the schedule of 2"),
        (terms(first_coupon="2030-07-15"), ValueError, "bond 0: first_coupon 2030-07-15 is not"),
        (terms(first_coupon="2027-01-15"), ValueError, "so dated must be given"),
        (terms(ex_coupon_days=-1), ValueError, "ex_coupon_days must be a whole number"),
        (terms(ex_coupon_days=6.5), ValueError, "ex_coupon_days must be a whole number"),
        (terms(ex_coupon_days=30, frequency=12), ValueError, "less than a coupon period"),
        (terms(ex_coupon_calendar="UK"), TypeError, "must be a numpy.busdaycalendar"),
        (terms(dtype=torch.float16), TypeError, "dtype must be"),
        (flows(offsets=[0, 2, 1, 2]), ValueError, r"offsets must rise .* offsets\[2\] is 1"),
        (flows(offsets=[0, 3]), ValueError, r"number of flows, 2, but offsets\[1\] is 3"),
        (flows(offsets=[1, 2]), ValueError, r"offsets\[0\] is 1"),
        (flows(offsets=[0, 1]), ValueError, r"offsets\[1\] is 1"),
        (flows(offsets=[0.0, 2.0]), TypeError, "offsets must hold integers"),
        (flows(times=[1.0, -2.0]), ValueError, r"times\[1\] must be finite and not negative"),
        (flows(amounts=[1.0] * 3), ValueError, r"have shapes \[2\] and \[3\]"),
        (flows(frequency=0), ValueError, "frequency must be at least 1"),
    ],
)
def test_bad_input(build, error, message):
    with pytest.raises(error, match=message):
        build()


def test_a_bad_tensor_value_gives_nan_in_its_bond_and_validate_names_it(device):
    past = Book.from_cashflows(f64([1, 1, -2], device), [100.0] * 3, [0, 1, 3])
    percent = terms(coupon=f64([0.04, 4.0], device))()
    owing = terms(redemption=f64([100, -5], device))()
    causes = ("flow 1 of bond 1 has a time", "bond 1 has an amount", "a negative redemption")
    for book, message in zip((past, percent, owing), causes, strict=True):
        assert price(book, curve_on(device)).isnan().tolist() == [False, True]
        with pytest.raises(ValueError, match=message):
            tad.validate(book)
