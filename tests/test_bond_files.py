"""What a bond file's rows mean: which are priced, on what terms, and what is left open."""

import datetime
import re

import pytest

from tensorad_torch.bonds import price_from_yield
from tensorad_torch.io import Skipped, read_bonds

from .books import assert_close
from .files import write_lines

SETTLEMENT = "2026-03-24"


@pytest.fixture
def read(tmp_path):
    def write_and_read(*lines, **options):
        return read_bonds(write_lines(tmp_path, *lines), SETTLEMENT, **options)

    return write_and_read


def test_no_row_is_dropped_in_silence(read):
    holdings = read(
        "id,type,coupon,maturity,price",
        "good,note,0.04,2030-01-15,100",
        "real,TIPS,0.01,2030-01-15,100",
        "reset,MARKET BASED FRN,0.04,2028-01-31,100",
        "old,note,0.04,2026-03-24,100",
        "unquoted,note,0.04,2030-01-15,0.000",
        'comma,note,0.04,2030-01-15,"99,125"',
        "ticks,note,0.04,2030-01-15,99-32",
        "when,note,0.04,2030-02-30,100",
        "year,note,0.04,2030,100",
        "rate,note,#REF!,2030-01-15,100",
        "shifted,note,0.04,2030-01-15,99,5",
        "-,USD Cash,0,-,100",
        "Total,,4.4,92000,900",
        '"Prices" are indicative',
    )
    assert holdings.ids == ["good"]
    assert holdings.skipped == [
        Skipped(3, "real", "inflation-linked (TIPS), not a nominal bond"),
        Skipped(4, "reset", "floating rate, not a fixed-rate bond"),
        Skipped(5, "old", "matured on 2026-03-24"),
        Skipped(6, "unquoted", "price '0.000' is not a price"),
        Skipped(7, "comma", "price '99,125' is not a price"),
        Skipped(8, "ticks", "price '99-32' is not a price"),
        Skipped(9, "when", "maturity '2030-02-30' is not a date"),
        Skipped(10, "year", "maturity '2030' is not a date"),
        Skipped(11, "rate", "coupon '#REF!' is not a coupon rate"),
        Skipped(12, "shifted", "more cells than the header"),
        Skipped(13, "-", "cash, not a bond"),
        Skipped(14, "Total", "a total"),
        Skipped(15, "Prices are indicative", "no coupon and no maturity: 'Prices are indicative'"),
    ]


def test_a_bond_above_the_header_is_no_title(read):
    holdings = read("Fund,Example", "4%,2030-01-15,98", "coupon,maturity,price", "4%,2030-01-15,99")
    assert holdings.ids == ["line 4"]
    assert holdings.skipped == [(2, "line 2", "above the header: '4% 2030-01-15 98'")]


def test_a_file_with_no_bonds_gives_an_empty_book(read):
    holdings = read("coupon,maturity,price,frequency")
    assert (len(holdings.book), holdings.ids, holdings.skipped) == (0, [], [])


@pytest.mark.parametrize(
    ("column", "text", "reason"),
    [
        ("Security Description", "US TIPS 4 2031", "inflation-linked"),
        ("ticker", "TII 4 01/15/31", "inflation-linked"),
        ("type", "tips_note", "inflation-linked"),
        ("Inflation Indexed", "Y", "inflation-linked"),
        ("type", "FRNs", "floating rate"),
        ("Coupon Type", "Variable Rate", "floating rate"),
        ("Coupon Type", "Step-up", "stepped coupon"),
        ("sector", "Agency MBS", "amortising"),
        ("frequency", "6", "frequency '6' is not a clear frequency"),
        ("frequency", "at maturity", "is not a clear frequency"),
        ("Day Count", "BUS/252", "'BUS/252' is not a supported day count"),
        ("Day Count", "1", "is not a supported day count"),
        ("dated", "soon", "dated 'soon' is not a date"),
        ("dated", "2032-01-15", "dated must be before maturity"),
        ("first coupon", "2027-01-15", "dated must be given"),
        ("first coupon", "2026-07-01", "is not on the schedule"),
        ("redemption", "1000", "is not a redemption per 100"),
        ("ex-div days", "1.5", "is not a number of days"),
        ("isFloater", "True", "floating rate"),
        ("InflationLinked", "1.0", "inflation-linked"),
        ("Sinking Fund Protection", "No", "amortising"),
        ("Coupon Type", "PIK", "'PIK' is not a fixed coupon"),
        ("CPN_TYP", "STEP", "'STEP' is not a fixed coupon"),
        ("Factor", "0.62", "the principal is not fixed"),
        ("Index Ratio", "1.25", "the principal is not fixed"),
        ("Factor", "1.000", None),
        ("Coupon Type", "Fixed-Rate", None),
        ("Sinking Fund Protection", "Yes", None),
        ("Description", "ACME 4 non-amortizing", None),
        ("Description", "Variable Annuity Life 4 2031", None),
        ("Fund", "Floating Rate Income", None),
        ("first coupon", "#N/A Field Not Applicable", None),
        ("dated", "<NA>", None),
        ("cusip", "912FRN1X3", None),
        ("Floating Rate", "N", None),
        ("Account Type", "Cash", None),
        ("Basis", "9875.50", None),
        ("dated", "N/A", None),
    ],
)
def test_other_instruments_and_terms_are_never_priced_as_plain(column, text, reason, read):
    holdings = read(
        f"coupon,maturity,price,{column}", "4%,2031-01-15,98", f"4%,2031-01-15,99,{text}"
    )
    assert holdings.price.tolist() == ([98] if reason else [98, 99])
    assert [reason in row.reason for row in holdings.skipped] == [True] * (reason is not None)


# A 4% bond of 2031-01-15 has accrued for 68 days, or 69 on 30/360, of a period of 181.
@pytest.mark.parametrize(
    ("column", "text", "option", "accrued"),
    [
        ("Coupon Frequency", "Annual", {"frequency": 1}, 4 * 68 / 365),
        ("freq", "4", {"frequency": 4}, 68 / 90),
        ("frequency", "1M", {"frequency": 12}, 9 / 31 / 3),
        ("Day Count", "30/360", {"day_count": "30/360"}, 4 * 69 / 360),
        ("day_count", "Actual/365 (Fixed)", {"day_count": "ACT/365F"}, 4 * 68 / 365),
        ("Basis", "2.0", {"day_count": "ACT/360"}, 4 * 68 / 360),
        ("DAY_CNT_DES", "ACT/360", {"day_count": "ACT/360"}, 4 * 68 / 360),
        ("Frequency (months)", "12", {"frequency": 1}, 4 * 68 / 365),
        ("Basis", "2", {"day_count": "ACT/360"}, 4 * 68 / 360),
        ("Dated Date", "1 Mar 2026", {"dated": "2026-03-01"}, 2 * 23 / 181),
        ("Ex-coupon days", "120", {"ex_coupon_days": 120}, -2 * 113 / 181),
    ],
)
def test_a_column_sets_a_convention_and_an_option_fills_its_gaps(
    column, text, option, accrued, read
):
    lines = (f"coupon,maturity,price,{column}", f"4%,2031-01-15,99,{text}", "4%,2031-01-15,99,")
    holdings = read(*lines)
    assert_close(holdings.book.accrued, [accrued, 2 * 68 / 181])
    assert f" from {column}, else " in "\n".join(holdings.assumptions)
    assert_close(read(*lines, **option).book.accrued, [accrued, accrued])


def test_a_long_first_coupon_and_a_redemption_above_par(read):
    from_columns = read(
        "coupon,maturity,price,dated,first coupon,redemption",
        "4%,2027-01-15,99,2025-12-15,2026-07-15,102",
    )
    options = {"dated": "2025-12-15", "first_coupon": "2026-07-15", "redemption": 102}
    for holdings in (from_columns, read("coupon,maturity,price", "4%,2027-01-15,99", **options)):
        assert_close(holdings.book.accrued, [2 * (31 / 184 + 68 / 181)])
        assert_close(price_from_yield(holdings.book, 0.0, dirty=True), [106 + 2 * 31 / 184])


def test_a_first_coupon_or_the_option_turns_month_end_rolls_off(read):
    lines = (
        "coupon,maturity,price,first coupon",
        "4%,2030-06-30,99,2020-12-30",
        "4%,2030-06-30,99",
    )
    assert_close(read(*lines).book.accrued, [2 * 84 / 182, 2 * 83 / 181])
    assert_close(read(*lines, end_of_month=False).book.accrued, [2 * 84 / 182] * 2)


def test_a_zero_needs_no_frequency_and_a_bill_counts_365_days(read):
    holdings = read("coupon,maturity,price,frequency", "0,2026-06-22,99,None")
    assert_close(price_from_yield(holdings.book, 0.04), [100 / (1 + 0.04 * 90 / 365)])


def test_a_dirty_price_loses_its_accrued_interest(read):
    holdings = read("coupon,maturity,Dirty Price", "4%,2031-01-15,100", price_column="dirty price")
    assert_close(holdings.price, [100 - 2 * 68 / 181])


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Call Date", ("07/15/27", "--")),
        ("Callable", ("Yes", "No")),
        ("Call Price", ("100", "0.00")),
        ("IsCallable", ("1.0", "0.0")),
        ("Non-Callable", ("No", "Yes")),
        ("Call Protection", ("No", "Yes")),
        ("NXT_CALL_DT", ("07/15/27", "#N/A Field Not Applicable")),
        ("Call Type", ("American", "Bullet")),
        ("Description", ("ACME 4 CALL 07/15/27", "ACME 4 Non - Callable")),
        ("Description", ("ACME 4 make whole call", "ACME 4 call protected")),
        ("Description", ("ACME 4 callable", "ACME 4 non-callable")),
    ],
)
def test_callable_bonds_are_flagged(column, cells, read):
    holdings = read(f"coupon,maturity,price,{column}", *(f"4%,2031-07-15,99,{x}" for x in cells))
    assert holdings.is_callable.tolist() == [True, False]
    assert "callable bonds are valued to maturity: 1, the first on line 2" in holdings.assumptions


def test_the_file_outranks_the_date_order_and_old_two_digit_years_have_matured(read):
    lines = ("coupon,maturity,price", "4%,07/15/31,99", "4%,07/15/04,99")
    holdings = read(*lines, date_order="day-first")
    assert holdings.maturity == [datetime.date(2031, 7, 15)]
    assert holdings.skipped[0].reason == "matured on 2004-07-15"


def test_the_assumptions_say_how_the_file_was_read(read):
    holdings = read(
        "Example fund",
        "ISIN;Coupon;Maturity;Bid;Par (000s);Currency",
        "A;4,5;15.01.2031;99-16;5;USD",
        "B;0,01;15.01.2031;80-16;5;EUR",
        "C;3;15.01.2031;955-16;5;EUR",
        day_count="30E/360",
        frequency=1,
    )
    assert holdings.assumptions == [
        "UTF-8 text split at semicolons, with the header on line 2; 1 title row(s) passed over",
        "clean prices from Bid (32nds), 100 face of each bond",
        "coupons in percent; decimal commas; day-first dates",
        "frequency annual; day count 30E/360; month-end rolls",
        "dated none; first coupon none; redemption 100; ex coupon days 0",
        "no figures taken from: Par (000s), Currency",
        "coupons under 0.1% are taken as written: 1, the first on line 4",
        "prices under 2 or over 500 are taken as per 100 face: 1, the first on line 5",
        "currencies are mixed, and not converted: EUR, USD",
    ]


@pytest.mark.parametrize(
    ("header", "row", "column", "option"),
    [
        (
            "coupon,maturity,price,par,qty",
            "0.5%,2030-02-01,99,100,5",
            "qty",
            {"face_column": "par"},
        ),
        (
            "cpn,maturity,price,face,position",
            "0.5%,2030-02-01,99,1,100",
            "face",
            {"face_column": "position"},
        ),
        ("coupon,maturity,bid,ask", "0.5%,2030-02-01,99,100", "ask", {"price_column": "BID"}),
        ("cpn,maturity,price", "0.5,2030-02-01,99", "cpn", {"coupon_units": "percent"}),
        ("cpn %,maturity,price", "0.005,2030-02-01,99", "cpn %", {"coupon_units": "decimal"}),
        ("cpn,maturity,price", "0.5%,01/02/2030,99", "maturity", {"date_order": "day-first"}),
        ("cpn;maturity;price;par", "5e-3;2030-02-01;99;100,000", "par", {"decimal_mark": ","}),
        ("cpn,coupon,maturity,price", "0.5%,250,2030-02-01,99", "cpn", {"coupon_column": "cpn"}),
        ("cpn,due,price", "0.5%,2030-02-01,99", "maturity date", {"maturity_column": "due"}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(header, row, column, option, read):
    (name,) = option
    with pytest.raises(ValueError, match=f"'{column}'.* {name}= .--{name.replace('_', '-')}"):
        read(header, row)
    holdings = read(header, row, **option)
    assert holdings.maturity == [datetime.date(2030, 2, 1)]
    assert [x.item() for x in (holdings.coupon, holdings.price, holdings.face)] == [0.005, 99, 100]


@pytest.mark.parametrize(
    ("rows", "option"),
    [
        (["0.04,2030-01-15,99", "0.05,2030-01-15,99", "4.25,2030-01-15,99"], "coupon_units="),
        (["4%,01/15/2030,99", "4%,15/01/2030,99", "4%,01/02/2030,99"], "date_order="),
        (['4.5%,2030-01-15,99.5,"250,000"', '4.5%,2030-01-15,99.5,"100,5"'], "decimal_mark="),
    ],
)
def test_one_odd_row_does_not_decide_for_the_others(rows, option, read):
    with pytest.raises(ValueError, match=option):
        read("coupon,maturity,price" + ",face" * (option == "decimal_mark="), *rows)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"frequency": 5}, "frequency must"),
        ({"day_count": "ACT"}, "day_count must be one of"),
        ({"dated": "soon"}, "dated must be a date"),
        ({"redemption": -1.0}, "redemption must be finite and positive"),
        ({"decimal_mark": ";"}, "decimal_mark must be one of"),
        ({"id_column": "ISIN"}, "no column is named 'ISIN'; the header has: cpn, maturity, price"),
    ],
)
def test_bad_options_raise(option, message, read):
    with pytest.raises(ValueError, match=re.escape(message)):
        read("cpn,maturity,price", "4%,2030-01-15,99", **option)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("Current Face,Original Face", ("250,250", "-500,-500")),
        ("Original Face", ("250", "-500")),
        ("Shares/Par", ("250", "-500")),
        ("Par Amt,Long/Short", ("250,L", "500,S")),
        ("Notional Amount,Side", ("250,Long", "-500,Short")),
        ("face,Position", ("250,LONG", "500,SHORT")),
    ],
)
def test_the_face_held_and_its_sign(header, rows, read):
    holdings = read(f"coupon,maturity,price,{header}", *(f"4%,2031-01-15,99,{x}" for x in rows))
    assert holdings.face.tolist() == [250, -500]


def test_parts_of_a_32nd_and_ticks_that_look_like_decimals(read):
    cells = ("99-16 1/4", "99-16.5", "99.00", "99.75", "99.16", "99.1")
    holdings = read("coupon,maturity,Price (32nds)", *(f"4%,2031-01-15,{x}" for x in cells))
    assert holdings.price.tolist() == [99 + 16.25 / 32, 99 + 16.5 / 32, 99, 99.75]
    assert ["not clearly in 32nds" in row.reason for row in holdings.skipped] == [True, True]


def test_a_row_that_lacks_a_cell_is_pointed_out(read):
    header, rows = (
        "coupon,maturity,yield,price,accrued,",
        ("4%,2031-01-15,4.2,99,3", "4%,2031-01-15,99,3"),
    )
    assert read(header, *rows).assumptions[-1].endswith("lack the last: 1, the first on line 3")
