"""Payoffs written in PyTorch: an Asian against the built-in one, and an autocallable."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad
from examples.autocallable import Autocallable

from . import asian as built_in
from .entrants import leaves_of, torch_entrant, with_plain_peers
from .exotics import plain_loadings
from .measure import OURS, Entrant, Workload

ASSETS, QUARTERS, YEARS, WIDTH, FIRST_CALL_DATE = 3, 20, 5.0, 0.01, 3


class Asian(tad.mc.Payoff):
    def __init__(self, strike: Tensor) -> None:
        self.strike = strike

    def start(self, spot: Tensor) -> tuple[Tensor]:
        return (torch.zeros_like(spot),)

    def step(self, state: tuple[Tensor], spot: Tensor, time: Tensor) -> tuple[tuple[Tensor], float]:
        return (state[0] + spot,), 0.0

    def finish(self, state: tuple[Tensor], spot: Tensor) -> Tensor:
        return torch.relu(state[0] / built_in.STEPS - self.strike)


def asian(device: torch.device) -> Workload:
    power = 20 if device.type == "cuda" else 16
    paths, leaves = 1 << power, built_in.contract(device)

    def written(
        spot: Tensor, strike: Tensor, rate: Tensor, vol: Tensor, maturity: Tensor
    ) -> Tensor:
        model = tad.mc.GBM(spot, rate, vol)
        return tad.mc.price(model, Asian(strike), maturity, paths=paths, steps=built_in.STEPS).value

    entrants = [
        torch_entrant(OURS, written, leaves),
        torch_entrant("the built-in Asian", partial(built_in.fused, paths=paths), leaves),
        torch_entrant("torch eager", partial(built_in.plain_summing_draws, paths=paths), leaves),
    ]
    description = f"GBM, 2^{power} paths x {built_in.STEPS} steps, float32, value and 5 Greeks"
    return Workload("user-asian", description, entrants, tolerance=14 / paths**0.5)


def _note_leaves(device: torch.device) -> list[Tensor]:
    """Spots, vols, correlations, rate, coupon, its level, the call levels and the protection."""
    correlation, levels = 0.5 + 0.5 * torch.eye(ASSETS), torch.linspace(1, 0.81, QUARTERS)
    market = [1.0] * ASSETS, [0.25] * ASSETS, correlation.tolist(), 0.03
    return leaves_of(device, *market, 0.02, 0.7, levels.tolist(), 0.6)


def _fused_note(paths: int, device: torch.device) -> Any:
    fixings = tad.mc.PerAsset(torch.ones(ASSETS, device=device))
    is_callable = tad.mc.Schedule(torch.arange(QUARTERS, device=device) >= FIRST_CALL_DATE)

    def value(
        spots: Tensor, vols: Tensor, correlation: Tensor, rate: Tensor, *terms: Tensor
    ) -> Tensor:
        coupon, coupon_level, call_levels, protection = terms
        calls = tad.mc.Schedule(call_levels), is_callable
        note = Autocallable(fixings, coupon, coupon_level, *calls, protection, WIDTH)
        model = tad.mc.MultiGBM(spots, rate, vols, correlation)
        return tad.mc.price(model, note, YEARS, paths=paths, steps=QUARTERS).value

    return value


def _plain_note(
    xp: Any, z: Any, spots: Any, vols: Any, correlation: Any, rate: Any, *terms: Any
) -> Any:
    """`z` is [assets, dates, paths]. Only the states are stepped; one exp serves all assets."""
    coupon, coupon_level, call_levels, protection = terms
    dt, walks, loadings = YEARS / QUARTERS, z.cumsum(1), plain_loadings(xp, vols, correlation)
    times = dt * xp.ones_like(call_levels).cumsum(0)[:, None]
    logs = [
        xp.log(spots[a])
        + (rate - vols[a] ** 2 / 2) * times
        + dt**0.5 * sum(loadings[a, b] * walks[b] for b in range(a + 1))
        for a in range(ASSETS)
    ]
    worst = xp.exp(xp.minimum(xp.minimum(logs[0], logs[1]), logs[2]))

    def above(x: Any, level: Any) -> Any:
        return 0.5 + 0.5 * xp.tanh((x - level) * (0.5 / WIDTH))

    alive, missed, cash = 1.0, 0.0, 0.0
    for date, level in enumerate(worst):
        pays, due = above(level, coupon_level), missed + coupon
        ends = above(level, call_levels[date]) if date >= FIRST_CALL_DATE else 0.0
        discount = xp.exp(-rate * dt * (date + 1))
        cash = cash + discount * alive * (pays * due + ends)
        alive, missed = alive * (1 - ends), (1 - pays) * due
    is_protected = above(level, protection)
    return (cash + discount * alive * (is_protected + (1 - is_protected) * level)).mean()


def autocallable(device: torch.device, scale: int = 1) -> Workload:
    power = 22 if device.type == "cuda" else 18
    paths, shape = scale << power, (ASSETS, QUARTERS, scale << power)
    entrants = with_plain_peers(
        _fused_note(paths, device), _plain_note, shape, _note_leaves(device)
    )
    description = (
        f"worst of {ASSETS} with memory coupons, 2^{power} paths x {QUARTERS} dates, float32, "
        "Greeks by the model and by every level"
    )
    return Workload("autocallable", description, entrants, tolerance=100 / paths**0.5)


def _first_call_seconds(device: torch.device) -> float:
    """In this process, after a built-in payoff has started the device and autograd."""
    warm_up = torch_entrant("", partial(built_in.fused, paths=1024), built_in.contract(device))
    warm_up.run()[0].item()
    entrant = torch_entrant(OURS, _fused_note(1024, device), _note_leaves(device))
    start = time.perf_counter()
    entrant.run()[-1].item()
    return time.perf_counter() - start


def first_call(device: torch.device) -> Workload:
    def entrants() -> Iterator[Entrant]:
        with tempfile.TemporaryDirectory() as cache:

            def in_a_new_process() -> float:
                command = [sys.executable, "-m", __name__, str(device)]
                # NVRTC has a cache of its own, which an earlier run would have filled.
                caches = {"TENSORAD_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
                return float(subprocess.check_output(command, env=os.environ | caches))

            for name in (f"{OURS}, an empty cache", f"{OURS}, from the disk cache"):
                yield Entrant(name, tuple, uses_torch=False, own_timer=in_a_new_process)

    description = "the autocallable's first value and Greeks in a process, 1,024 paths"
    return Workload("first-call", description, entrants(), tolerance=0)


if __name__ == "__main__":
    print(_first_call_seconds(torch.device(sys.argv[1])))
