"""The `tensorad` command, on the sample and on a real Treasury file."""

import datetime
import errno
import io
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import tensorad_torch as tad
from tensorad_torch._cli import export
from tensorad_torch._cli.analysis import analyse
from tensorad_torch._cli.main import main
from tensorad_torch._cli.settlement import next_business_day

from .files import write_lines

SAMPLES = Path(tad.__file__).parent / "_cli"
BONDS, CURVE = SAMPLES / "synthetic_bonds.csv", SAMPLES / "synthetic_par_yields.csv"


@pytest.fixture
def run(capsys):
    def command(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return command


def sample(*options, bonds=BONDS):
    return (
        "bonds",
        bonds,
        "--curve",
        CURVE,
        "--date",
        "2026-01-15",
        "--settle",
        "2026-01-16",
        *options,
    )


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
    return pd.read_csv(io.StringIO(out), index_col="id")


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


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)"])
def test_out_writes_the_documented_columns_and_keeps_ids_as_text(name, run, tmp_path):
    bonds = write_lines(tmp_path, "id,coupon,maturity,price", f"{name},4%,2031-01-16,100")
    out = tmp_path / "out.csv"
    assert run(*sample("--out", out, bonds=bonds))[0] == 0
    header, row = out.read_text().splitlines()
    assert (
        header == "id,maturity,coupon,price,accrued,yield,z_spread,duration,convexity,dv01,status"
    )
    assert row.startswith(f"'{name},2031-01-16,0.04,100.0,0.0,")
    assert float(row.split(",")[5]) == pytest.approx(0.04, abs=1e-14)
    assert sorted(tmp_path.iterdir()) == [bonds, out]


def test_out_is_replaced_whole_or_not_at_all(run, tmp_path, monkeypatch):
    out = tmp_path / "out.csv"
    out.write_text("before")
    out.chmod(0o600)

    def fill_the_disk(_, file):
        file.write("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(export, "write_csv", fill_the_disk)
        assert run(*sample("--out", out)) == (1, "", f"tensorad: {out}: No space left on device\n")
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "before")
    assert run(*sample("--out", out))[0] == 0
    assert (len(out.read_text().splitlines()), out.stat().st_mode & 0o777) == (7, 0o600)


def test_callable_bonds_are_flagged_in_the_report_and_in_out(run, tmp_path):
    rows = ("A,4%,2031-01-16,100,2028-01-16", "B,4%,2031-01-16,100,")
    arguments = sample(bonds=write_lines(tmp_path, "id,coupon,maturity,price,call date", *rows))
    assert table_of(run, *arguments)["status"].tolist() == ["callable_valued_to_maturity", "solved"]
    flagged = re.findall(r"^(\w) .* callable valued to maturity$", run(*arguments)[1], re.MULTILINE)
    assert flagged == ["A"]


def test_flags_set_the_conventions(run, tmp_path):
    bonds = write_lines(tmp_path, "cpn,due,price", "0.5,01/02/2031,100")
    reading = ("--maturity-column", "due", "--coupon-units", "percent", "--date-order", "day-first")
    terms = ("--frequency", "1", "--day-count", "act/360", "--dated", "2025-01-01")
    first = ("--first-coupon", "2026-02-01")
    table = table_of(run, *sample(*reading, *terms, *first, bonds=bonds))
    assert table["accrued"].item() == pytest.approx(0.5 * 380 / 360, abs=1e-14)


def test_with_out_on_standard_output_the_reading_goes_to_standard_error(run):
    pytest.importorskip("holidays")
    _, out, err = run("bonds", BONDS, "--curve", CURVE, "--date", "2026-01-15", "--out", "-")
    assert len(out.splitlines()) == 7
    for fact in ("coupons in percent", "yields in percent", "Settlement  2026-01-16", "line 8 "):
        assert fact in err


def test_a_long_report_keeps_its_unsolved_bonds_and_out_keeps_all(run, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_BONDS_PER_CHUNK", 400)
    rows = [f"B{i},4%,2031-01-16,100" for i in range(1005)]
    bad = "\x1b[31mbad,-90%,2026-01-17,1e-9"
    arguments = sample(bonds=write_lines(tmp_path, "id,coupon,maturity,price", *rows, bad))
    assert table_of(run, *arguments).index[:-1].tolist() == [f"B{i}" for i in range(1005)]
    out = run(*arguments)[1]
    assert re.search(r"^B999 .*\n\\x1b\[31mbad .* nan .*\n\.\.\. and 5 more", out, re.MULTILINE)


def test_the_plot_shows_the_curve_the_spreads_and_the_key_rates(run, tmp_path):
    pytest.importorskip("matplotlib")
    from tensorad_torch._cli.plot import draw

    assert run(*sample("--plot", tmp_path / "book.png"))[0] == 0
    assert [x.read_bytes()[:4] for x in tmp_path.iterdir()] == [b"\x89PNG"]
    day = datetime.date(2026, 1, 15)
    analysis = analyse(tad.io.read_bonds(BONDS, day), *tad.io.read_par_yields(CURVE, day))
    curve, spreads, key_rates = draw(analysis, day).axes
    assert curve.lines[1].get_xydata()[-1].tolist() == pytest.approx([30, 4.6])
    first_bond = [91 / 365, 1e4 * analysis.z_spread[0].item()]
    assert spreads.lines[0].get_xydata()[0].tolist() == pytest.approx(first_bond)
    assert [bar.get_height() for bar in key_rates.patches] == analysis.par_dv01.tolist()


@pytest.mark.parametrize(
    ("day", "following"),
    [
        ("2026-03-24", "2026-03-25"),
        ("2026-01-16", "2026-01-20"),  # Martin Luther King Day
        ("2026-10-09", "2026-10-13"),  # Columbus Day, when the stock market is open
        ("2025-04-17", "2025-04-21"),  # Good Friday
        ("2021-04-01", "2021-04-02"),  # a Good Friday with only an early close
        ("2018-12-04", "2018-12-06"),  # a day of mourning
        ("2026-03-21", "2026-03-23"),
    ],
)
def test_default_settlement(day, following):
    pytest.importorskip("holidays")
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
        (sample("--out", "absent/a.png", "--plot", "absent/a.png"), "would overwrite the file of"),
        (sample("--out", "absent/out.xlsx"), "the output is CSV"),
        (sample("--frequency", "5"), "frequency must divide 12"),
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


def test_only_what_needs_a_further_package_asks_for_it():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(("holidays", "matplotlib", "openpyxl")))
from tensorad_torch._cli import demo, main
demo._PATHS = 64
assert main.main(["demo", "--device", "cpu"]) == 0
sys.exit(main.main({[*map(str, sample("--device", "cpu", "--plot", "absent/a.png"))]}))
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stderr == "tensorad: this needs a missing package: pip install matplotlib\n"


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
