"""Estimates from parts of the paths. Sample i is in part i modulo their number."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ._simulation import Simulation


class Estimate(NamedTuple):
    value: Tensor
    stderr: Tensor  # it has no gradient


def pooled(by_part: Tensor) -> Estimate:
    parts, mean = by_part.shape[0], by_part.mean(0)
    squares = (by_part.detach() - mean.detach()).square().sum(0)
    spread = squares.sqrt() * (1 / math.sqrt(parts * (parts - 1)) if parts > 1 else math.nan)
    # Sobol's parts can agree more closely than they are rounded.
    return Estimate(mean, spread.maximum(mean.detach().abs() * (2 * torch.finfo(mean.dtype).eps)))


def greeks_by_part(
    run: Simulation,
    allow_bias: bool,
    parts: int,
    find_exercise: Callable[[], Tensor | None],
    own: range | None = None,
) -> dict[str, Tensor]:
    """With a leading axis for the parts in `own`, which by default is all of them."""
    count, batch = parts if own is None else len(own), run.batch_shape()
    # Inference mode would make every gradient zero.
    inferring = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
    with torch.inference_mode(False) if inferring else contextlib.nullcontext():
        if inferring:
            run.copy_tensors()
        exercise = find_exercise()
        # Each part of each contract has a copy of its own, and so a gradient of its own.
        zero = torch.zeros((), dtype=run.dtype, device=run.device)
        copies = {
            name: (x + zero).expand(count, *batch, *run.core_shape(name))
            for name, x in run.values.items()
            if run.has_greek(name)
        }

        def total(varied: dict[str, Tensor]) -> Tensor:
            return run.price({**run.values, **varied}, allow_bias, parts, exercise, own)[0].sum()

        gradients: dict[str, Tensor] = torch.func.grad(total)(copies)
    return gradients
