"""Prices, Greeks and paths."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._promotion import DeviceLike, Numeric
from ._arguments import Sampling
from ._group import greeks_in_group, price_in_group
from ._models import Model
from ._parts import Estimate, greeks_by_part, pooled
from ._payoffs import AnyPayoff
from ._sampling import PARTS
from ._simulation import Simulation


class Paths(NamedTuple):
    """Views of arrays that are stored date by date, so one date of all paths is contiguous."""

    spot: Tensor  # [*batch, paths, dates + 1], and then assets
    variance: Tensor | None  # under Heston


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
    share their random numbers. `seed=None` draws one from PyTorch's generator. The ranks of a
    `group` share the paths, and each gets the whole result.
    """
    sampling = Sampling(paths, steps, times, substeps, seed, sampler, antithetic, dtype, device)
    if group is not None:
        return price_in_group(group, model, payoff, maturity, sampling, allow_biased_greeks)
    run = Simulation("mc.price", model, payoff, maturity, sampling)
    parts = min(PARTS, run.samples) if run.is_sobol else 1
    value, stderr = run.price(run.values, allow_biased_greeks, parts, run.exercise())
    return pooled(value) if parts > 1 else Estimate(value, stderr)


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
    sampling = Sampling(paths, steps, times, substeps, seed, sampler, antithetic, dtype, device)
    if group is not None:
        return greeks_in_group(group, model, payoff, maturity, sampling, allow_biased_greeks)
    run = Simulation("mc.greeks", model, payoff, maturity, sampling, for_greeks=True)
    by_part = greeks_by_part(run, allow_biased_greeks, min(PARTS, run.samples), run.exercise)
    return {name: pooled(x) for name, x in by_part.items()}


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
