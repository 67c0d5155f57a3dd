"""The `tensorad` command, on the sample and on a real Treasury file."""

import datetime
import io
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import tensorad_torch as tad
from tensorad_torch._cli.analysis import analyse, next_business_day
from tensorad_torch._cli.main import main

SAMPLES = Path(tad.__file__).parent / "_cli"
BONDS, CURVE = SAMPLES / "synthetic_bonds.csv", SAMPLES / "synthetic_par_yields.csv"


@pytest.fixture
def run(capsys):
    def command(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return command


def sample(*options, bonds=BONDS):
    return "bonds", bonds, "--curve", CURVE, "--date", "2026-01-15", *options


@pytest.fixture
def treasuries(market_file):
    prices, curve = (
        market_file("treasury_prices_2026-03-24.csv"),
        market_file("par_yields_2026.csv"),
    )
    dates = ("--date", "2026-03-24", "--settle", "2026-03-24")
    return "bonds", prices, "--curve", curve, *dates, "--price-column", "SELL"


def table_of(run, *arguments):
    code, out, _ = run(*arguments, "--out", "-")
    assert code == 0
    return pd.read_csv(io.StringIO(out), index_col="id", float_precision="round_trip")


def test_treasury_yields_match_the_file(run, treasuries, device):
    ours = table_of(run, *treasuries, "--device", device)
    theirs = pd.read_csv(treasuries[1], index_col="CUSIP")
    assert set(ours.index) == set(theirs.index[theirs["Type"].isin(["BILL", "NOTE", "BOND"])])
    assert (ours["status"] == "solved").all()
    theirs = theirs.loc[ours.index]
    gap = (ours["yield"] - theirs["Sell yield"].str.rstrip("%").astype(float) / 100).abs()
    # Over six months, counted by calendar month: from October on.
    is_long, is_bill = ours["maturity"] >= "2026-10-01", theirs["Type"] == "BILL"
    assert (is_long & ~is_bill).sum() == 320
    assert gap[is_long & ~is_bill].max() < 1e-4
    assert gap[is_bill & (ours["maturity"] <= "2026-09-22")].max() < 1e-5


def test_treasury_report_lists_what_it_skipped(run, treasuries, device):
    code, out, _ = run(*treasuries, "--device", device)
    assert code == 0
    assert f"Device      {device}" in out
    assert (out.count("inflation-linked"), out.count("floating rate")) == (53, 8)
    assert re.search(r"^Bonds +400$", out, re.MULTILINE)
    assert re.search(r"^30 Yr +4\.940 +\d", out, re.MULTILINE)


@pytest.mark.cuda
def test_cpu_and_gpu_agree(run, treasuries):
    on_cpu, on_gpu = (table_of(run, *treasuries, "--device", x) for x in ("cpu", "cuda"))
    pd.testing.assert_frame_equal(on_gpu, on_cpu, rtol=0, atol=1e-9)
    curve = tad.io.read_par_yields(treasuries[3], "2026-03-24")
    books = (
        tad.io.read_bonds(treasuries[1], "2026-03-24", price_column="SELL", device=x)
        for x in ("cpu", "cuda")
    )
    on_cpu, on_gpu = (analyse(holdings, *curve) for holdings in books)
    torch.testing.assert_close(on_gpu.par_dv01.cpu(), on_cpu.par_dv01, rtol=0, atol=1e-9)
    assert (on_gpu.value, on_gpu.dv01) == pytest.approx(
        (on_cpu.value, on_cpu.dv01), rel=0, abs=1e-9
    )


def test_par_dv01_matches_bumping_each_quote(device):
    holdings = tad.io.read_bonds(BONDS, "2026-01-15", device=device)
    tenors, quotes = (x.to(device) for x in tad.io.read_par_yields(CURVE, "2026-01-15"))
    analysis = analyse(holdings, tenors, quotes)

    def values(bump):
        curves = tad.Curve.from_par_yields(
            tenors, quotes + bump * torch.eye(len(quotes)).to(quotes)
        )
        return tad.bonds.price(holdings.book, curves, analysis.z_spread) @ holdings.face / 100

    torch.testing.assert_close(
        analysis.par_dv01, 50 * (values(-1e-6) - values(1e-6)), rtol=1e-6, atol=1e-5
    )
    market_value = (holdings.price + holdings.book.accrued) @ holdings.face / 100
    assert analysis.value == pytest.approx(market_value.item(), rel=1e-13)


def test_out_writes_the_documented_columns_and_keeps_ids_as_text(run, tmp_path):
    bonds, out = tmp_path / "bonds.csv", tmp_path / "out.csv"
    bonds.write_text("id,coupon,maturity,price\n=1+1,4%,2031-01-16,100\n")
    assert run(*sample("--out", out, bonds=bonds))[0] == 0
    header, row = out.read_text().splitlines()
    assert (
        header == "id,maturity,coupon,price,accrued,yield,z_spread,duration,convexity,dv01,status"
    )
    assert row.startswith("'=1+1,2031-01-16,0.04,100.0,0.0,")
    assert float(row.split(",")[5]) == pytest.approx(0.04, abs=1e-14)
    assert sorted(tmp_path.iterdir()) == [bonds, out]


@pytest.mark.parametrize(
    ("day", "following"),
    [("2026-03-24", "2026-03-25"), ("2026-01-16", "2026-01-20"), ("2025-04-17", "2025-04-21")],
)
def test_default_settlement(day, following):
    assert str(next_business_day(datetime.date.fromisoformat(day))) == following


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (sample(bonds="absent.csv"), "absent.csv: No such file"),
        (sample("--curve", "absent.csv"), "absent.csv: No such file"),
        (sample("--date", "2026-01-14"), "no row is dated 2026-01-14"),
        (sample("--price-column", "MID"), "no column is named 'MID'"),
        (sample("--settle", "2099-01-01"), "no row can be priced; line 2: matured"),
        (sample("--out", "absent/out.csv"), "absent/out.csv: No such file"),
        (sample("--out", BONDS), "would overwrite an input file"),
    ],
)
def test_bad_input_gives_one_line_and_a_non_zero_exit(run, arguments, message):
    code, out, err = run(*arguments)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_a_bad_date_gives_one_line_from_a_real_process():
    command = [sys.executable, "-m", "tensorad_torch", *map(str, sample("--date", "tomorrow"))]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "'tomorrow' is not a date" in process.stderr


def test_demo(run, device):
    code, out, _ = run("demo", "--device", device)
    assert code == 0
    assert out.startswith("SYNTHETIC")
    assert f"on {device} (" in out
    value, stderr = map(float, re.search(r"^European +(\S+) +(\S+)", out, re.MULTILINE).groups())
    assert abs(value - 9.41340) < 4 * stderr  # Black-Scholes


def test_info(run):
    code, out, _ = run("info")
    assert code == 0
    assert torch.__version__ in out
