"""Timing, memory, and the check that every entrant computed the same thing."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

OURS = "TensorAD"


@dataclass
class Entrant:
    name: str
    run: Callable[[], Sequence[Any]]  # the value, then the gradients
    share_of_work: float = 1.0  # a slow peer does a part of the work, and its time is scaled up
    uses_torch: bool = True
    own_timer: Callable[[], float] | None = None  # seconds, for what cannot be run again and again


@dataclass
class Workload:
    name: str
    description: str
    entrants: Iterable[Entrant]  # TensorAD first
    tolerance: float  # relative to each result's largest element
    bytes_moved: int | None = None  # each input read once a pass, each output written once
    least_scale: float = 0.0  # a result that is smaller than this is compared as if it were this
    has_peers: bool = True  # or else every entrant is TensorAD, on work of its own


@dataclass
class Result:
    name: str
    seconds: float
    peak_bytes: int | None


def _seconds(run: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    run()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def median_seconds(run: Callable[[], object], device: torch.device, budget: float = 0.7) -> float:
    """Wall time of one call and the wait for the device, after a warm-up."""
    once = partial(_seconds, run, device)
    deadline = time.perf_counter() + budget / 4
    while once() and time.perf_counter() < deadline:
        pass
    return statistics.median(once() for _ in range(min(2001, max(5, int(budget / once())))))


def queued_seconds(run: Callable[[], object], device: torch.device) -> float:
    """The same for one of ten calls in a row, as in a model: a launch overlaps the last kernel.

    A launch is nothing beside a call of 10 ms, and one of a second on a GPU is timed just once.
    """
    if device.type == "cuda" and (first := _seconds(run, device)) > 1:
        return first
    repeats = 10 if device.type == "cuda" and _seconds(run, device) < 0.01 else 1

    def in_a_row() -> None:
        for _ in range(repeats):
            run()

    return median_seconds(in_a_row, device, budget=0.15) / repeats


@contextmanager
def tf32_switches(is_on: bool) -> Iterator[None]:
    """PyTorch's, for products and for convolutions. TensorAD follows them too."""
    products, convolutions = torch.backends.cuda.matmul, torch.backends.cudnn
    before = products.allow_tf32, convolutions.allow_tf32
    products.allow_tf32 = convolutions.allow_tf32 = is_on
    try:
        yield
    finally:
        products.allow_tf32, convolutions.allow_tf32 = before


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read plus bytes written per second, by a copy far larger than the caches."""
    source = torch.rand(1 << (29 if device.type == "cuda" else 26), device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / queued_seconds(lambda: target.copy_(source), device)


def _peak_bytes(entrant: Entrant, device: torch.device) -> int | None:
    if device.type != "cuda" or not entrant.uses_torch:
        return None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    entrant.run()
    return torch.cuda.max_memory_allocated() - before


def _on_host(values: Sequence[Any]) -> list[np.ndarray]:
    """The first million elements of each are enough to compare."""
    heads = (x.reshape(-1)[: 1 << 20] for x in values)
    return [
        np.asarray(x.detach().cpu().double() if isinstance(x, torch.Tensor) else x) for x in heads
    ]


def run_workload(workload: Workload, device: torch.device) -> list[Result]:
    results, ours = [], None
    for entrant in workload.entrants:
        values = _on_host(entrant.run()[: None if workload.has_peers else 0])
        ours = ours or values
        # A peer that does part of the work gives the first results, or the first rows of them.
        for i, (value, expected) in enumerate(zip(values, ours, strict=entrant.share_of_work == 1)):
            scale = max(np.abs(expected).max(), workload.least_scale)
            error = np.abs(value - expected[: len(value)]).max() / scale
            if not error <= workload.tolerance:
                raise RuntimeError(
                    f"{workload.name}: result {i} of {entrant.name} is off by {error:.1e}"
                )
        seconds = entrant.own_timer() if entrant.own_timer else median_seconds(entrant.run, device)
        seconds /= entrant.share_of_work
        results.append(Result(entrant.name, seconds, _peak_bytes(entrant, device)))
        torch.cuda.empty_cache()  # JAX cannot use what PyTorch has cached
    gc.collect()
    torch.compiler.reset()
    torch.cuda.empty_cache()
    return results
