"""However a bond file is saved, it gives the same bonds."""

import datetime
import os
import threading
import zipfile

import pytest

from tensorad_torch.io import _source, _table, read_bonds

from .files import RESAVINGS, write_csv, write_lines, write_workbook

SETTLEMENT = "2026-03-24"
HEADER = ["id", "coupon", "maturity", "price", "face"]
BONDS = [
    ["A1", 0.041, datetime.date(2027, 2, 28), 97.515625, 250000.0],
    ["B2", 0.04625, datetime.date(2035, 11, 5), 100.125, 1250000.5],
    ["C3", 0.1125, datetime.date(2056, 2, 15), 99.5078125, -500.0],
]
TEXT = [HEADER, *([str(x) for x in bond] for bond in BONDS)]


def bonds_in(path, **options):
    found = read_bonds(path, SETTLEMENT, **options)
    columns = (found.coupon.tolist(), found.maturity, found.price.tolist(), found.face.tolist())
    return [list(bond) for bond in zip(found.ids, *columns, strict=True)]


def respelled(name, cells):
    column = HEADER.index(name)
    return [[*row[:column], x, *row[column + 1 :]] for row, x in zip(TEXT, cells, strict=True)]


@pytest.mark.parametrize("resave", RESAVINGS.values(), ids=RESAVINGS)
def test_resavings(resave, tmp_path):
    assert bonds_in(resave(tmp_path, TEXT)) == BONDS


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", ["CUSIP", '="A1"', "B2\0", " C3"]),
        ("coupon", ["Coupon (%)", "4.1", "4.625", "11.25"]),
        ("coupon", ["CPN", "4.1%", "4.625 %", "11.25"]),
        ("coupon", ["coupon_rate", "4,1\u00a0%", "4,625%", "11,25%"]),
        ("coupon", ["Rate", "4.1", "4 5/8", "11¼"]),
        ("coupon", ["coupon", "4.1E-02", ".04625", "1.125e-1"]),
        ("price", ["Price Bid", "97-16+", "100-04", "99-162"]),
        ("price", ["PX_LAST", "97'164", "100:04", "99-16¼"]),
        ("price", ["Price (USD)", "$97.515625", "100.125 USD", "99.5078125%"]),
        ("face", ["Par Value", "250,000", "1,250,000.50", "(500)"]),
        ("face", ["Nominal", "250 000", "1\u202f250\u202f000.5", "\u2212500"]),
        ("face", ["Quantity", "250'000", "$1,250,000.50", "-$500"]),
        ("maturity", ["MaturityDate", "2/28/27", "11/5/35", "2/15/56"]),
        ("maturity", ["maturity", "28.02.2027", "05.11.2035", "15.02.2056"]),
        ("maturity", ["maturity", "28-Feb-27", "5NOV2035", "15 February 2056"]),
        ("maturity", ["maturity", "Sunday, February 28, 2027", "Nov. 5th, 2035", "2056-Feb-15"]),
        ("maturity", ["maturity", "2027/02/28", "20351105", "2056-02-15T00:00:00Z"]),
        ("maturity", ["maturity", "2/28/2027 12:00:00 AM", "11/5/2035 0:00", "2/15/2056"]),
        ("maturity", ["maturity", "46446", "49618.0", "57025"]),
    ],
)
def test_spellings(name, cells, tmp_path):
    assert bonds_in(write_csv(tmp_path, respelled(name, cells))) == BONDS


def test_a_two_digit_year_comes_first_only_when_told(tmp_path):
    path = write_csv(
        tmp_path, respelled("maturity", ["maturity", "27/02/28", "35/11/05", "56/02/15"])
    )
    with pytest.raises(ValueError, match="could be day-first or year-first; say which"):
        bonds_in(path)
    assert bonds_in(path, date_order="year-first") == BONDS


def test_points_between_thousands(tmp_path):
    rows = [[x.replace(".", ",") for x in row] for row in TEXT]
    rows[1][4], rows[2][4] = "250.000", "1.250.000,50 €"
    assert bonds_in(write_csv(tmp_path, rows, delimiter=";", encoding="cp1252")) == BONDS


@pytest.mark.parametrize(
    ("header", "scale", "number_format"),
    [("coupon", 1, "General"), ("Coupon (%)", 1, "0.0%"), ("coupon", 100, '0.00"%"')],
)
def test_workbooks_give_stored_values_not_shown_ones(header, scale, number_format, tmp_path):
    rows = [[name, round(scale * coupon, 9), *rest] for name, coupon, *rest in BONDS]
    sheets = {"Bonds": [["id", header, *HEADER[2:]], *rows]}
    assert bonds_in(write_workbook(tmp_path, sheets, {"B": number_format, "D": "0.0"})) == BONDS


def test_a_workbooks_numbers_have_no_thousands(tmp_path):
    path = write_workbook(tmp_path, {"Bonds": [HEADER, ["A", "4,5%", "2030-01-15", "99,5", 1.125]]})
    assert bonds_in(path) == [["A", 0.045, datetime.date(2030, 1, 15), 99.5, 1.125]]


def test_a_note_beside_a_workbooks_table_spoils_no_row(tmp_path):
    sheets = {"Bonds": [HEADER, [*BONDS[0], None, "check this"], *BONDS[1:]]}
    assert bonds_in(write_workbook(tmp_path, sheets)) == BONDS


def test_two_sheets_of_bonds_need_one_named(tmp_path):
    path = write_workbook(tmp_path, {"Old": TEXT[:2], "New": TEXT})
    with pytest.raises(ValueError, match=r"'Old' and 'New' each .* sheet= \(--sheet\)"):
        bonds_in(path)
    with pytest.raises(ValueError, match="no sheet is named 'new'; the file has 'Old', 'New'"):
        bonds_in(path, sheet="new")
    assert bonds_in(path, sheet="New") == BONDS


def test_fedinvest_needs_no_header(tmp_path):
    path = write_lines(
        tmp_path,
        "912000AA1,MARKET BASED NOTE,0.041,02/28/2027,,0.000000,97.5,0.000000",
        "912000BB2,TIPS,0.00125,04/15/2030,,0.000000,95.0,0.000000",
    )
    assert bonds_in(path) == [["912000AA1", 0.041, datetime.date(2027, 2, 28), 97.5, 100]]


def test_fedinvests_columns_are_not_forced_on_a_file_with_a_header(tmp_path):
    lines = ("CUSIP,Type,Rate,Maturity,Call,A,B,C", "912000AA1,NOTE,0.041,02/28/2027,,0,5000,0")
    with pytest.raises(ValueError, match="no column is named 'price'"):
        bonds_in(write_lines(tmp_path, *lines))


def test_the_layouts_that_users_bring_agree(market_file):
    clean = market_file("layouts/clean.csv")
    expected, others = bonds_in(clean), set(clean.parent.iterdir()) - {clean}
    assert (len(expected), len(others)) == (6, 5)
    for path in others:
        compared = 4 if "headerless" in path.name else 5  # that one has no holdings
        assert [x[:compared] for x in bonds_in(path)] == [x[:compared] for x in expected], path


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"\xd0\xcf\x11\xe0 old", "save it as .xlsx or CSV"),
        (bytes(range(256)), "no column is named"),
        (b'coupon,maturity,price\n"4%,2030-01-15,99\n4%,2031-01-15,99\n', "line 2 is not valid"),
        (b'coupon,maturity,price,face\n4%,2030-01-15,99,"250,0', "line 2 is not valid"),
        (b"coupon,maturity,price\n4%,2030-01-15,99\nprice,maturity,coupon\n", "line 3 starts a"),
    ],
)
def test_broken_files_name_the_cause(content, message, tmp_path):
    path = tmp_path / "input.csv"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"input.csv: .*{message}"):
        bonds_in(path)


def test_a_workbook_cut_short(tmp_path):
    path = write_workbook(tmp_path, {"Bonds": TEXT})
    os.truncate(path, 1000)
    with pytest.raises(ValueError, match=r"not a readable \.xlsx"):
        bonds_in(path)


def test_a_file_past_the_limit_is_refused(tmp_path):
    path = write_csv(tmp_path, TEXT)
    os.truncate(path, 512 * 2**20 + 1)
    with pytest.raises(ValueError, match="the file is larger than the limit of 512 MiB"):
        bonds_in(path)


def test_a_workbook_is_measured_unzipped(tmp_path, monkeypatch):
    monkeypatch.setattr(_source, "MOST_BYTES", 2**20)
    path = write_workbook(tmp_path, {"Bonds": TEXT})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**20))
    with pytest.raises(ValueError, match="unzipped workbook is larger than the limit of 1 MiB"):
        bonds_in(path)


def test_a_pipe_is_read_up_to_the_limit(tmp_path, monkeypatch):
    content, pipe = write_csv(tmp_path, TEXT).read_bytes(), tmp_path / "pipe"
    os.mkfifo(pipe)

    def read_with_limit(limit):
        monkeypatch.setattr(_source, "MOST_BYTES", limit)
        writer = threading.Thread(target=pipe.write_bytes, args=(content,), daemon=True)
        writer.start()
        return bonds_in(pipe)

    assert read_with_limit(len(content)) == BONDS
    with pytest.raises(ValueError, match="larger than the limit"):
        read_with_limit(len(content) - 1)


def test_short_rows_under_a_wide_header_count_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(_table, "MOST_CELLS", 1000)
    with pytest.raises(ValueError, match="larger than the limit of 1,000 cells"):
        bonds_in(write_csv(tmp_path, [HEADER + [""] * 400, *TEXT[1:]]))


def test_lines_are_counted_across_chunks_and_cells_of_two_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(_table, "_MOST_SHARED_TEXTS", 100)
    rows = [[f"B{i}", "4%", "2030-01-15", f"{90 + i / 1024}", i] for i in range(10_000)]
    rows[5][0], rows[9000][3] = "two\nlines", "?"
    holdings = read_bonds(write_csv(tmp_path, [["Title"], [], HEADER, *rows]), SETTLEMENT)
    assert holdings.skipped == [(9005, "B9000", "price '?' is not a price")]
    assert holdings.face.tolist() == [i for i in range(10_000) if i != 9000]
    assert (holdings.price == 90 + holdings.face / 1024).all()
