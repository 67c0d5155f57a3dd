"""Files of par yields."""

import datetime
import math

import numpy as np
import pytest
import torch

from tensorad_torch.io import read_par_yield_history, read_par_yields

from .files import RESAVINGS, write_lines, write_workbook

DATE = "2026-03-24"
ROWS = [
    ["Date", "10 Yr", "1.5 Month", "3 Mo"],
    ["03/25/2026", "4.400", "3.7", "3.8"],
    ["03/24/2026", "4.390", "", "0.5"],
]


def curve_in(path, **options):
    return [x.tolist() for x in read_par_yields(path, DATE, **options)]


@pytest.mark.parametrize("resave", RESAVINGS.values(), ids=RESAVINGS)
def test_resavings(resave, tmp_path):
    path = resave(tmp_path, ROWS)
    assert curve_in(path) == [[0.25, 10], [0.005, 0.0439]]
    dates, tenors, par_yields = read_par_yield_history(path)
    assert (dates.dtype, dates.astype(str).tolist()) == ("datetime64[D]", [DATE, "2026-03-25"])
    assert (tenors.dtype, tenors.tolist()) == (torch.float64, [0.125, 0.25, 10])
    np.testing.assert_array_equal(par_yields, [[math.nan, 0.005, 0.0439], [0.037, 0.038, 0.044]])


@pytest.mark.parametrize(
    "lines",
    [
        ["observation_date,DGS3MO,DGS1,DGS10", "2026-03-24,0.5,.,4.39"],
        [",3 Mo,10 Yr", "2026-03-24,0.5,4.39"],
        ["Date,3 Mo,10 Yr,note", "2026-03-24,0.5,4.39"],
        ["DATE;3M (%);10Y (%)", "24-Mar-26;0,500;4,390"],
        ["Unnamed: 0,date,3-month,10 years,note", "0,46105,0.005,0.0439,ok"],
        ["Date,3m,10y", "20260324,0.5%,4.39%", "2026-03-24,0.50%,4.390%", "2026-03-25,?,4.4%"],
    ],
)
def test_spellings(lines, tmp_path):
    assert curve_in(write_lines(tmp_path, *lines)) == [[0.25, 10], [0.005, 0.0439]]


def test_a_workbook_with_percent_formats(tmp_path):
    rows = [["Date", "3 Mo (%)", "10 Yr"], [datetime.datetime(2026, 3, 24), 0.005, 0.0439]]
    path = write_workbook(tmp_path, {"Par": rows}, {"B": "0.00%", "C": "0%"})
    assert curve_in(path) == [[0.25, 10], [0.005, 0.0439]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Date,1 Yr", "2026-03-20,3.8"], "no row is dated 2026-03-24; the nearest is 2026-03-20"),
        (["Date,1 Yr", "2026-03-24,3.8", "2026-03-24,3.9"], "lines 2, 3 are all dated"),
        (["Date,1 Yr,2 Yr", "2026-03-24,3.8,abc"], "line 2: 'abc' in column '2 Yr'"),
        (["Date,1 Yr,2 Yr", "2026-03-24,3,8,3,9"], "line 2 has more cells than the header"),
        (["Date,1 Yr,2 Yr,5 Yr", "2026-03-24,3.8,4.1"], "line 2 has fewer cells than the header"),
        (["Date,1 Yr,2 Yr,5 Yr", "2026-03-24,3.8,3.9,0.00"], "'0.00' in column '5 Yr' is far"),
        (["Date,1 Mo,1 Yr,5 Yr", "2026-03-24,0.037,3.9,4"], "'0.037' in column '1 Mo' is far"),
        (["Date,One Year,2 Yr", "2026-03-24,3.8,3.9"], "column 'One Year' is not a tenor"),
        (["Date,1 Yr,12 Mo", "2026-03-24,3.8,3.8"], "are one tenor"),
        (["Date,1 Yr,USGG10", "2026-03-24,3.8,4.4"], "column 'USGG10' is not a tenor"),
        (["Date,1 Yr", "2026-03-24,0.125"], r"percent or in decimals.*units= \(--curve-units\)"),
        (["Date,1 Yr", "03/04/2026,3.8"], "could be month-first or day-first"),
        (["Date,1 Yr", "2026-03-24,N/A"], "has no yields"),
        (["Day,1 Yr", "2026-03-24,3.8"], "no column is named 'Date'"),
    ],
)
def test_unreadable_curve_files(lines, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        curve_in(write_lines(tmp_path, *lines))


def test_a_slip_in_one_row_does_not_pass_for_decimals_in_another(tmp_path):
    lines = ["Date,1 Yr,2 Yr", "2026-03-20,3.7,3.8", "2026-03-23,3.7,3.8", "2026-03-24,0.037,0.038"]
    with pytest.raises(ValueError, match="line 4 seems to be in decimals, unlike"):
        curve_in(write_lines(tmp_path, *lines))


def test_the_history_leaves_out_holidays_and_summaries_but_no_curve(tmp_path):
    lines = ["Date,1 Yr", "01/02/98,5.5", "01/01/98,", "Average,5.5"]
    dates, _, par_yields = read_par_yield_history(
        write_lines(tmp_path, *lines), date_order="day-first"
    )
    assert (dates.tolist(), par_yields.tolist()) == ([datetime.date(1998, 2, 1)], [[0.055]])
    for slip, message in (("1998-02-30,5.4", "'1998-02-30' is not a"), ("1998-02-03,x", "'x' in")):
        with pytest.raises(ValueError, match=f"line 5: {message}"):
            read_par_yield_history(write_lines(tmp_path, *lines, slip), date_order="day-first")


def test_the_treasurys_own_layout(market_file):
    path = market_file("par_yields_2025_as_downloaded.csv")
    tenors, par_yields = read_par_yields(path, "2025-01-02")
    assert (len(tenors), tenors[1].item()) == (13, 2 / 12)
    assert par_yields[[0, -1]].tolist() == [0.0445, 0.0479]
    dates, tenors, history = read_par_yield_history(path)
    assert (str(dates[0]), str(dates[-1]), len(tenors)) == ("2025-01-02", "2025-09-26", 14)
    assert history[0].isnan().tolist() == [False, True] + [False] * 12


def test_a_yield_of_zero_stands_on_a_steep_curve_or_if_confirmed(tmp_path):
    steep = write_lines(tmp_path, "Date,1 Mo,1 Yr,10 Yr", "2026-03-24,0.00,0.3,3.5")
    assert curve_in(steep)[1] == [0, 0.003, 0.035]
    inverted = write_lines(tmp_path, "Date,1 Yr,10 Yr", "2026-03-24,3.5,0")
    assert curve_in(inverted, units="percent")[1] == [0.035, 0]
