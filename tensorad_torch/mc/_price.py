"""Prices, Greeks and paths."""

import contextlib
import math
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _checks as checks
from .._promotion import DeviceLike, Numeric
from ._models import Model
from ._payoffs import AnyPayoff
from ._sampling import PARTS
from ._simulation import Sampling, Simulation


class Estimate(NamedTuple):
    value: Tensor
    stderr: Tensor  # it has no gradient


class Paths(NamedTuple):
    """Views of arrays that are stored date by date, so one date of all paths is contiguous."""

    spot: Tensor  # [*batch, paths, dates + 1], and then assets
    variance: Tensor | None  # under Heston


def _pooled(by_part: Tensor) -> Estimate:
    parts, mean = by_part.shape[0], by_part.mean(0)
    squares = (by_part.detach() - mean.detach()).square().sum(0)
    spread = squares.sqrt() * (1 / math.sqrt(parts * (parts - 1)) if parts > 1 else math.nan)
    # Sobol's parts can agree more closely than they are rounded.
    return Estimate(mean, spread.maximum(mean.detach().abs() * (2 * torch.finfo(mean.dtype).eps)))


def price(
    model: Model,
    payoff: AnyPayoff,
    maturity: Numeric,
    *,
    paths: int,
    steps: int | None = None,
    times: Numeric | None = None,
    substeps: int = 1,
    seed: int | Tensor | None = None,
    sampler: str = "pseudo",
    antithetic: bool = False,
    group: object = None,
    allow_biased_greeks: bool = False,
    dtype: torch.dtype | None = None,
    device: DeviceLike | None = None,
) -> Estimate:
    """The discounted mean payoff and its standard error, for each contract of the batch.

    The contract's dates are `steps` even ones, or `times`; `substeps` refines the model between
    them. `value.backward()` gives the Greeks, and raises for any that would be biased. Contracts
    share their random numbers. `seed=None` draws one from PyTorch's generator.
    """
    checks.refuse_unsupported("mc.price", group=group is not None)
    sampling = Sampling(paths, steps, times, substeps, seed, sampler, antithetic, dtype, device)
    run = Simulation("mc.price", model, payoff, maturity, sampling)
    parts = min(PARTS, run.samples) if run.is_sobol else 1
    value, stderr = run.price(run.values, allow_biased_greeks, parts, run.exercise())
    return _pooled(value) if parts > 1 else Estimate(value, stderr)


def greeks(
    model: Model,
    payoff: AnyPayoff,
    maturity: Numeric,
    *,
    paths: int,
    steps: int | None = None,
    times: Numeric | None = None,
    substeps: int = 1,
    seed: int | Tensor | None = None,
    sampler: str = "pseudo",
    antithetic: bool = False,
    group: object = None,
    allow_biased_greeks: bool = False,
    dtype: torch.dtype | None = None,
    device: DeviceLike | None = None,
) -> dict[str, Estimate]:
    """Each contract's derivative by `"maturity"` and by every numeric field, with standard errors.

    A Greek has the batch's shape, and then the field's own axes. For a `Curve`, `"rate"` is by its
    zero rates. The arguments and the draws are those of `price`.
    """
    checks.refuse_unsupported("mc.greeks", group=group is not None)
    sampling = Sampling(paths, steps, times, substeps, seed, sampler, antithetic, dtype, device)
    run = Simulation("mc.greeks", model, payoff, maturity, sampling, for_greeks=True)
    parts, batch = min(PARTS, run.samples), run.batch_shape()
    # Inference mode would make every gradient zero.
    inferring = not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()
    with torch.inference_mode(False) if inferring else contextlib.nullcontext():
        if inferring:
            run.copy_tensors()
        exercise = run.exercise()
        # Each part of each contract has a copy of its own, and so a gradient of its own.
        zero = torch.zeros((), dtype=run.dtype, device=run.device)
        copies = {
            name: (x + zero).expand(parts, *batch, *run.core_shape(name))
            for name, x in run.values.items()
            if run.has_greek(name)
        }

        def total(own: dict[str, Tensor]) -> Tensor:
            return run.price({**run.values, **own}, allow_biased_greeks, parts, exercise)[0].sum()

        gradients = torch.func.grad(total)(copies)
    return {name: _pooled(x) for name, x in gradients.items()}


def simulate(
    model: Model,
    maturity: Numeric,
    *,
    paths: int,
    steps: int | None = None,
    times: Numeric | None = None,
    substeps: int = 1,
    seed: int | Tensor | None = None,
    sampler: str = "pseudo",
    antithetic: bool = False,
    dtype: torch.dtype | None = None,
    device: DeviceLike | None = None,
) -> Paths:
    """Differentiable paths at time 0 and on each date. Backward draws their random numbers again.

    With `antithetic`, the second half of the paths mirrors the first.
    """
    sampling = Sampling(paths, steps, times, substeps, seed, sampler, antithetic, dtype, device)
    run = Simulation("mc.simulate", model, None, maturity, sampling)
    spots, variances = run.simulate(run.values)
    return Paths(
        spots.movedim(-1, -3) if run.has_assets else spots.mT,
        None if variances is None else variances.mT,
    )
