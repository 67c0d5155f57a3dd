"""Each example runs, and reaches what it sets out to."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from .books import assert_close

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def variables_after(name, *arguments):
        source = (EXAMPLES / name).read_text()
        for package in re.findall(r"^(?:from|import) (tqdm|matplotlib)", source, re.MULTILINE):
            pytest.importorskip(package)
        monkeypatch.chdir(tmp_path)  # plots are saved there
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        out = capsys.readouterr().out
        assert re.search(r"\d", out)
        assert "nan" not in out
        return variables

    return variables_after


def check_fit(error, fitted, truth, **_):
    assert error < 1.1  # the noise is 1 bp
    assert_close(*(curve.zero_rate([1, 2, 5, 10, 20]) for curve in (fitted, truth)), 1e-4)


def check_var(value_at_risk, shortfall, losses, shares, **_):
    assert (losses > value_at_risk).double().mean() < 0.025
    assert (losses >= value_at_risk).double().mean() >= 0.025
    assert shortfall > value_at_risk > 0
    assert shares.sum() == pytest.approx(shortfall.item(), rel=1e-9)


def check_rebalance(start, end, target, **_):
    assert (end.weights > 0).all()
    torch.testing.assert_close(end.value, start.value)
    assert abs(start.duration - target.sum()) > 1
    assert_close(end.duration, target.sum(), 0.005)
    assert_close(1e4 * end.key_rate_dv01 / end.value, target, 0.005)


def check_spread_model(error, unseen_spreads, **_):
    assert error < 0.05 * 1e4 * unseen_spreads.std()


def check_heston(error, fitted, truth, **_):
    assert error < 6e-4  # the noise is 5e-4
    torch.testing.assert_close(fitted, truth, rtol=0.03, atol=0)
    assert Path("heston_calibration.png").read_bytes().startswith(b"\x89PNG")


def check_vega_map(vegas, **_):
    """Early on, only nodes near the spot matter; the last fixings have the least weight."""
    assert Path("vega_map.png").stat().st_size > 0
    assert vegas[0, :4].abs().max() < 1e-3 * vegas[0].max()
    assert vegas[1].sum() > vegas[5].sum() > vegas[-1].sum() > 0


def check_hedging(risks, **_):
    assert Path("deep_hedging.png").stat().st_size > 0
    assert 0 < risks["network"] < 0.9 * risks["delta"]


def check_autocallable(estimate, greeks, at_fair_coupon, **_):
    """The holder is short of volatility, and gains when the shares move together."""
    assert estimate.value < 0.95
    assert at_fair_coupon.item() == pytest.approx(1, abs=1e-5)
    assert (greeks["vol"].value < 0).all()
    assert greeks["correlation"].value[0, 1] > 0


def check_forward(value, strike, **_):
    assert abs(value) < 1e-5
    assert 1 < strike < 1.1  # better than the spot, in return for the leverage


def check_cliquet(values, vegas, **_):
    assert (values.diff() > 0).all()
    assert (vegas > 0).all()  # without a cap, each return is a call


CHECKS = {
    "autocallable.py": check_autocallable,
    "target_redemption_forward.py": check_forward,
    "cliquet.py": check_cliquet,
    "vega_map.py": check_vega_map,
    "deep_hedging.py": check_hedging,
    "heston_calibration.py": check_heston,
    "nelson_siegel_svensson.py": check_fit,
    "historical_var.py": check_var,
    "rebalance.py": check_rebalance,
    "spread_model.py": check_spread_model,
}


@pytest.mark.parametrize("name", sorted(x.name for x in EXAMPLES.glob("*.py")))
def test_example(name, run):
    variables = run(name)
    if name in CHECKS:
        CHECKS[name](**variables)


def test_two_ranks_fit_what_one_process_does(run):
    alone = run("many_ranks.py")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    out = subprocess.check_output(
        [sys.executable, *launch, "--nproc-per-node=2", EXAMPLES / "many_ranks.py"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(EXAMPLES.parent)},
        text=True,
    )
    assert abs(alone["error"]) < 1e-6
    assert float(re.search(r"volatility ([\d.]+)", out)[1]) == pytest.approx(
        alone["pricer"].vol.item(), abs=1e-10
    )


def test_var_from_a_published_history(run, market_file):
    variables = run("historical_var.py", str(market_file("par_yields_2025_as_downloaded.csv")))
    assert len(variables["tenors"]) == 13  # one tenor began during the year
    check_var(**variables)
