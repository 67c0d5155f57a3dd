"""`tad.ops.matmul` against PyTorch's, without gradients."""

from collections.abc import Iterator
from functools import partial

import torch

import tensorad_torch as tad

from .measure import OURS, Entrant, Workload, queued_seconds, tf32_switches

# Rows, columns and depth.
SQUARE = [(4096,) * 3, (8192,) * 3]
ODD = [(4095, 4097, 4099), (16, 8192, 8192), (8192, 8192, 64), (256, 256, 65536)]
TOLERANCES = {torch.bfloat16: 2e-2, torch.float32: 1e-4, torch.float64: 1e-12}


def _entrants(size: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Iterator[Entrant]:
    rows, columns, depth = size
    a, b = (torch.randn(x, dtype=dtype, device=device) for x in [(rows, depth), (depth, columns)])
    for name, library in [(OURS, tad.ops), ("torch eager", torch)]:
        run = partial(lambda matmul: (matmul(a, b),), library.matmul)
        yield Entrant(name, run, own_timer=partial(queued_seconds, run, device))


def workloads(device: torch.device) -> Iterator[Workload]:
    on_gpu = device.type == "cuda"
    for dtype in TOLERANCES if on_gpu else [torch.float32, torch.float64]:
        for size in SQUARE + ODD if on_gpu else [(1024,) * 3]:
            description = f"{' x '.join(map(str, size))}, {str(dtype).removeprefix('torch.')}"
            yield Workload("matmul", description, _entrants(size, dtype, device), TOLERANCES[dtype])
    if on_gpu:
        with tf32_switches(True):
            entrants = _entrants(SQUARE[0], torch.float32, device)
            yield Workload("matmul", "4096 x 4096 x 4096, TF32", entrants, 2e-3)
