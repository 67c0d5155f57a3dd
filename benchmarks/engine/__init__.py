"""The engine against LibTorch, both from C++. The program in this folder does the timing."""

import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from ..measure import Entrant, Workload

BUILD = Path(__file__).resolve().parents[2] / "build"


def program() -> Path:
    """TENSORAD_ENGINE_BENCHMARK names one that was built on another machine."""
    if given := os.environ.get("TENSORAD_ENGINE_BENCHMARK"):
        return Path(given)
    tree = max(BUILD.glob("c*/build.ninja"), key=lambda x: x.stat().st_mtime).parent
    ninja = [sys.executable, "-m", "ninja", "-C", tree, "engine_benchmark"]
    subprocess.run(ninja, check=True, stdout=sys.stderr)
    return tree / "benchmarks" / "engine" / "engine_benchmark"


def _entrant(name: str, seconds: str, result: str) -> Entrant:
    return Entrant(
        name, lambda: [np.array(float(result))], uses_torch=False, own_timer=lambda: float(seconds)
    )


def workloads(device: torch.device) -> Iterator[Workload]:
    output = subprocess.check_output([program(), str(device)], text=True)
    for name, rows in groupby((x.split("\t") for x in output.splitlines()), lambda x: x[0]):
        entrants = [_entrant(*row[1:]) for row in rows]
        yield Workload(name, "the engine, from C++", entrants, 0.03 if "bfloat" in name else 1e-3)
