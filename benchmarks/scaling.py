"""TensorAD alone on ten times a workload's size. Time and memory should grow no more than that."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

import tensorad_torch as tad

from . import (
    asian,
    exotics,
    heston,
    implied_vol,
    key_rates,
    local_vol,
    scenarios,
    tensor_ops,
    user_payoffs,
    z_spread,
    zero_coupon,
)
from .measure import OURS, Entrant, Workload

Maker = Callable[..., Workload]  # of a device, and a scale by keyword


def _op(name: str, *shapes: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Maker:
    """Its backward pass, with more of each first axis but that of a matrix of weights."""
    function = partial(tad.ops.softmax, dim=1) if name == "softmax" else getattr(tad.ops, name)

    def workload(device: torch.device, scale: int) -> Workload:
        sizes = [(x[0] * scale, *x[1:]) for x in shapes]
        if name == "matmul":
            sizes[1] = shapes[1]
        entrants = tensor_ops.one_way({OURS: function}, sizes, dtype, device, is_backward=True)
        return Workload(f"{name}, backward", "", entrants, 0)

    return workload


PRICING: list[Maker] = [
    asian.workload,
    heston.workload,
    local_vol.workload,
    exotics.basket,
    exotics.bermudan,
    user_payoffs.autocallable,
    implied_vol.workload,
    partial(z_spread.workload, dated=False),
    key_rates.workload,
    partial(scenarios.workload, dated=False, gradients=True),
]
ON_GPU_ALONE: list[Maker] = [
    zero_coupon.portfolio,
    _op("softmax", tensor_ops.LARGE),
    _op("matmul", (4096, 4096), (4096, 4096), dtype=torch.bfloat16),
    _op("scaled_dot_product_attention", *[(4, 16, 4096, 128)] * 3, dtype=torch.bfloat16),
]


def _entrants(usual: Workload, make: Maker, device: torch.device) -> Iterator[Entrant]:
    for scale in (1, 10):
        entrant = next(iter((usual if scale == 1 else make(device, scale=scale)).entrants))
        entrant.name = OURS if scale == 1 else "ten times the work"
        yield entrant


def workloads(device: torch.device) -> Iterator[Workload]:
    for make in PRICING + (ON_GPU_ALONE if device.type == "cuda" else []):
        usual = make(device, scale=1)
        yield Workload(
            usual.name,
            "at its size, and at ten times that",
            _entrants(usual, make, device),
            0,
            has_peers=False,
        )
