"""The samplers, their standard errors, and interruption."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from tensorad_torch.mc import GBM, Asian, Digital, European, greeks, price, simulate

from . import mc_references
from .books import assert_close, f64

CONTRACT = [100.0, 0.05, 0.25, 0.02, 105.0, 1.5]
MODEL = GBM(*CONTRACT[:4])


def test_reference_philox_gives_the_published_vectors():
    """From the Random123 distribution. The contract tests hold the kernels to this reference."""
    philox = mc_references.philox
    assert philox([0] * 4, [0] * 2) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    digits_of_pi = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344], [0xA4093822, 0x299F31D0]
    assert philox(*digits_of_pi) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


def draws(steps, device, dtype=torch.float64, **options):
    model = GBM(1.0, 0.5, 1.0)
    spots = simulate(
        model, float(steps), steps=steps, seed=7, device=device, dtype=dtype, **options
    ).spot
    return spots.double().log().diff().cpu().numpy()


@pytest.mark.parametrize("sampler", ["pseudo", "sobol"])
def test_the_draws_are_independent_standard_normals(sampler, device, dtype):
    paths = 200_000
    z = draws(11, device, dtype, paths=paths, sampler=sampler)
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    assert abs(stats.kurtosis(z.ravel())) < 4 * (24 / z.size) ** 0.5
    correlations = np.corrcoef(np.hstack([z, z**2]).T) - np.eye(22)
    assert np.abs(correlations).max() < 5 * (5 / paths) ** 0.5


@pytest.mark.sanitizer
def test_each_scrambling_is_a_net_in_the_bridges_first_dimensions(device):
    """Of 256 points, every dyadic box of area 1/256 holds exactly one."""
    z = draws(2, device, paths=32 * 256, sampler="sobol").reshape(256, 32, 2)
    end, middle = (stats.norm.cdf((z[..., 0] + sign * z[..., 1]) / 2**0.5) for sign in (1, -1))
    for bits in range(9):
        boxes = np.floor(end * 2**bits) * 2 ** (8 - bits) + np.floor(middle * 2 ** (8 - bits))
        assert (np.sort(boxes, 0) == np.arange(256)[:, None]).all()
    assert len(np.unique(end[0])) == 32


@pytest.mark.parametrize("sampler", ["pseudo", "sobol"])
@pytest.mark.parametrize("antithetic", [False, True])
def test_the_95_percent_intervals_cover(sampler, antithetic, device):
    exact = [f64(x, requires_grad=True) for x in CONTRACT]
    truth = mc_references.geometric_asian(*exact, 8, "call")
    arguments = MODEL, Asian(105.0, average="geometric"), 1.5
    own = {"paths": 4096, "steps": 8, "seed": torch.arange(200), "sampler": sampler}
    own |= {"antithetic": antithetic, "device": device, "dtype": torch.float64}
    found = greeks(*arguments, **own)
    estimates = price(*arguments, **own), found["spot"], found["vol"]
    truths = truth, *torch.autograd.grad(truth, [exact[0], exact[2]])
    for (value, stderr), each in zip(estimates, truths, strict=True):
        assert 0.90 <= ((value - each.item()).abs() < 1.96 * stderr).double().mean() <= 0.99


def test_sobol_cuts_an_asians_error_tenfold(device, dtype):
    own = {"paths": 2**16, "steps": 32, "seed": torch.arange(16), "device": device, "dtype": dtype}
    pseudo, sobol = (price(MODEL, Asian(100), 1, sampler=x, **own) for x in ("pseudo", "sobol"))
    assert sobol.value.std() < pseudo.stderr.mean() / 10
    assert sobol.stderr.mean() < pseudo.stderr.mean() / 10
    assert abs(sobol.value.mean() - pseudo.value.mean()) < pseudo.stderr.mean()


def test_antithetic_paths_mirror_and_help(device):
    z = draws(7, device, paths=10, antithetic=True)
    assert_close(f64(z[5:]), -z[:5], 1e-12)
    plain, paired = (
        price(MODEL, European(50), 1, paths=10_000, antithetic=x, device=device)
        for x in (False, True)
    )
    assert paired.stderr < plain.stderr / 3


def test_sobol_refuses_what_is_past_its_range():
    with pytest.raises(ValueError, match="21201 dimensions, but 21202 steps"):
        price(MODEL, Asian(100), 1, paths=64, steps=21202, sampler="sobol")
    with pytest.raises(ValueError, match="at most 34359738368 paths"):
        price(MODEL, European(100), 1, paths=2**35 + 1, sampler="sobol")


ENDLESS = """
import signal
from {package} import mc
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: print("running", flush=True))
for payoff in (mc.Asian(100), mc.Lookback()):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        mc.price(mc.GBM(100, 0, 0.2), payoff, 1, paths=2**40, steps=252)
    except KeyboardInterrupt:
        print(mc.price(mc.GBM(100, 0, 0), mc.European(90), 1, paths=9).value.item())
"""


@pytest.mark.parametrize("package", ["tensorad_torch", "tensorad_torch.engine"])
def test_ctrl_c_ends_a_long_run_and_other_signals_do_not(package):
    command = [sys.executable, "-u", "-c", ENDLESS.format(package=package)]
    root = Path(__file__).parent.parent
    with subprocess.Popen(
        ["timeout", "--foreground", "120", *command], cwd=root, stdout=subprocess.PIPE, text=True
    ) as process:
        for _ in range(2):
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "10.0\n"
    assert process.returncode == os.EX_OK


def test_sobols_error_is_not_below_its_rounding(device):
    arguments = GBM(100.0, 0.05, 0.2), Digital(100), 1.0
    value, stderr = price(*arguments, paths=2**20, sampler="sobol", seed=1, device=device)
    assert abs(value.item() - 0.53232482) < 4 * stderr < 1e-6
