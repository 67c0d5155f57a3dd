import datetime

import pytest

from tensorad_torch.io import Skipped, read_bonds, read_par_yields

from .books import assert_close

SETTLEMENT = "2026-03-24"


@pytest.fixture
def file(tmp_path):
    def write(*lines, encoding="utf-8"):
        path = tmp_path / "input.csv"
        path.write_bytes("\r\n".join(lines).encode(encoding))
        return path

    return write


def test_bonds_as_a_spreadsheet_saves_them(file):
    path = file(
        "CUSIP,Security Type,RATE,Maturity Date,Sell,Par Value,",
        'A1,NOTE,4.250%,06/30/31,99.5,"1,000,000",',
        ",,,,,,",
        "B2,BOND,0.5%,02/15/56,60,-500",
        encoding="utf-8-sig",
    )
    holdings = read_bonds(path, "2024-08-29")
    assert (holdings.ids, holdings.skipped) == (["A1", "B2"], [])
    assert holdings.maturity == [datetime.date(2031, 6, 30), datetime.date(2056, 2, 15)]
    assert_close(holdings.coupon, [0.0425, 0.005])
    assert (holdings.price.tolist(), holdings.face.tolist()) == ([99.5, 60], [1e6, -500])
    assert_close(holdings.book.accrued[0], 0.692935, 5e-7)


def test_no_row_is_dropped_in_silence(file):
    holdings = read_bonds(
        file(
            "id,type,coupon,maturity,price",
            "good,note,0.04,2030-01-15,100",
            "real,TIPS,0.01,2030-01-15,100",
            "reset,MARKET BASED FRN,0.04,2028-01-31,100",
            "old,note,0.04,2026-03-24,100",
            "unquoted,note,0.04,2030-01-15,0.000",
            'comma,note,0.04,2030-01-15,"99,125"',
            "when,note,0.04,2030-02-30,100",
            "shifted,note,0.04,2030-01-15,99,5",
            "short,note",
        ),
        SETTLEMENT,
    )
    assert holdings.ids == ["good"]
    assert holdings.skipped == [
        Skipped(3, "real", "inflation-linked (TIPS), not a nominal bond"),
        Skipped(4, "reset", "floating rate, not a fixed-rate bond"),
        Skipped(5, "old", "matured on 2026-03-24"),
        Skipped(6, "unquoted", "price '0.000' is not a price"),
        Skipped(7, "comma", "price '99,125' is not a price"),
        Skipped(8, "when", "maturity '2030-02-30' is not a date"),
        Skipped(9, "shifted", "more cells than the header"),
        Skipped(10, "short", "maturity '' is not a date"),
    ]


@pytest.mark.parametrize(
    ("column", "text", "reason"),
    [
        ("Security Description", "US TIPS 4 2031", "inflation-linked"),
        ("ticker", "TII 4 01/15/31", "inflation-linked"),
        ("type", "tips_note", "inflation-linked"),
        ("type", "FRNs", "floating rate"),
        ("Coupon Type", "Variable Rate", "floating rate"),
        ("frequency", "1", "frequency '1' is not supported"),
        ("Day Count", "30/360", "is not supported"),
        ("Day Count", "ACT/ACT ISDA", "is not supported"),
        ("dated", "2026-03-01", "odd first coupon"),
        ("first coupon", "2027-01-15", "odd first coupon"),
        ("cusip", "912FRN1X3", None),
        ("frequency", "Semi-Annual", None),
        ("Day Count", "Act/Act (ICMA)", None),
        ("dated", "2026-01-15", None),
        ("dated", "2021-03-01", None),
    ],
)
def test_other_instruments_and_terms_are_never_priced_as_plain(column, text, reason, file):
    path = file(f"{column},coupon,maturity,price", f"{text},4%,2031-01-15,99")
    skipped = read_bonds(path, SETTLEMENT).skipped
    assert [reason in row.reason for row in skipped] == [True] * (reason is not None)


def test_call_dates_are_flagged_and_old_two_digit_years_have_matured(file):
    path = file("coupon,maturity,price,call date", "4%,07/15/31,99,07/15/27", "4%,07/15/04,99,")
    holdings = read_bonds(path, SETTLEMENT, date_order="day-first")  # the file says otherwise
    assert holdings.maturity == [datetime.date(2031, 7, 15)]
    assert holdings.skipped[0].reason == "matured on 2004-07-15"
    assert "rows with a call date (1) are valued to maturity" in holdings.assumptions


@pytest.mark.parametrize(
    ("lines", "option", "message"),
    [
        (
            ["coupon,maturity,price,par,quantity", "0.5%,2030-02-01,99,1000,5"],
            {"face_column": "par"},
            "each hold",
        ),
        (["coupon,maturity,price", "0.5,2030-02-01,99"], {"coupon_units": "percent"}, "percent or"),
        (["coupon,maturity,price", "0.5%,01/02/2030,99"], {"date_order": "day-first"}, "day or"),
        (
            ["coupon,maturity,bid,ask", "0.5%,2030-02-01,99,100"],
            {"price_column": "BID"},
            "each hold",
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(lines, option, message, file):
    with pytest.raises(ValueError, match=f"{message} .* {next(iter(option))}="):
        read_bonds(file(*lines), SETTLEMENT)
    holdings = read_bonds(file(*lines), SETTLEMENT, **option)
    assert holdings.maturity == [datetime.date(2030, 2, 1)]
    assert (holdings.coupon.item(), holdings.price.item()) == (0.005, 99)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "the file is empty"),
        (["id,maturity,price"], "no column is named 'coupon'; the header has: id, maturity, price"),
        (["coupon,Coupon,maturity,price"], "more than one column is named 'coupon'"),
        (["coupon,maturity,price", '"0.04,2030-01-15,99'], "line 2 is not valid CSV"),
    ],
)
def test_unreadable_bond_files(lines, message, file):
    with pytest.raises(ValueError, match=f"input.csv: {message}"):
        read_bonds(file(*lines), SETTLEMENT)


def test_par_yields_skip_blank_tenors_and_sort_the_rest(file):
    path = file('Date,"10 Yr","1.5 Month","3 Mo"', "03/25/2026,4.4,3.7,3.8", "03/24/2026,4.39,,0.5")
    tenors, par_yields = read_par_yields(path, SETTLEMENT)
    assert tenors.tolist() == [0.25, 10]
    assert_close(par_yields, [0.005, 0.0439], 1e-17)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Date,1 Yr", "2026-03-20,3.8"], "no row is dated 2026-03-24; the nearest is 2026-03-20"),
        (["Date,1 Yr", "2026-03-24,3.8", "2026-03-24,3.9"], "lines 2, 3 are all dated"),
        (["Date,1 Yr,2 Yr", "2026-03-24,3.8,abc"], "line 2: 'abc' in column '2 Yr'"),
        (["Date,1 Yr,12 Mo", "2026-03-24,3.8,3.8"], "are one tenor"),
        (["Date,4 Wk,1 Yr", "2026-03-24,3.8,3.8"], "column '4 Wk' is not a tenor"),
        (["Date,1 Yr,DGS10", "2026-03-24,3.8,4.4"], "column 'DGS10' is not a tenor"),
        (["Date,1 Yr", "2026-03-24,0.125"], "percent or in decimals"),
        (["Day,1 Yr", "2026-03-24,3.8"], "no column is named 'Date'"),
    ],
)
def test_unreadable_curve_files(lines, message, file):
    with pytest.raises(ValueError, match=message):
        read_par_yields(file(*lines), SETTLEMENT)


def test_the_treasurys_own_layout(market_file):
    tenors, par_yields = read_par_yields(
        market_file("par_yields_2025_as_downloaded.csv"), "2025-01-02"
    )
    assert (len(tenors), tenors[1].item()) == (13, 2 / 12)
    assert_close(par_yields[[0, -1]], [0.0445, 0.0479])
