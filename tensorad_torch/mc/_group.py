"""Prices and Greeks whose paths are shared among the ranks of a process group.

A draw depends on its sample's number alone, so the ranks together walk the paths of one process.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._library import ops
from .._promotion import Numeric
from .._rank_sum import Job, summed, without_derivative
from .._ranks import Ranks, uncompiled
from ._arguments import Sampling
from ._models import Model
from ._parts import Estimate, greeks_by_part, pooled
from ._payoffs import AnyPayoff
from ._sampling import PARTS
from ._simulation import Simulation


@uncompiled
def price_in_group(
    group: object,
    model: Model,
    payoff: AnyPayoff,
    maturity: Numeric,
    sampling: Sampling,
    allow_bias: bool,
) -> Estimate:
    with Ranks("mc.price", group) as ranks:
        run = Simulation(ranks.label, model, payoff, maturity, sampling)
        return _price(ranks, run, sampling, allow_bias)


@uncompiled
def greeks_in_group(
    group: object,
    model: Model,
    payoff: AnyPayoff,
    maturity: Numeric,
    sampling: Sampling,
    allow_bias: bool,
) -> dict[str, Estimate]:
    with Ranks("mc.greeks", group) as ranks:
        run = Simulation(ranks.label, model, payoff, maturity, sampling, for_greeks=True)
        return _greeks(ranks, run, sampling, allow_bias)


def _price(ranks: Ranks, run: Simulation, sampling: Sampling, allow_bias: bool) -> Estimate:
    varied = [name for name, x in run.values.items() if x.requires_grad and torch.is_grad_enabled()]
    _join(ranks, run, sampling, (allow_bias, varied))
    exercise = _exercise(run, ranks)
    parts = min(PARTS, run.samples) if run.is_sobol else ranks.size
    own = ranks.share(parts)
    values = {name: x.detach() for name, x in run.values.items()}

    def compute(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        given = values | dict(zip(varied, inputs, strict=True))
        means, errors = run.price(given, allow_bias, parts, exercise, own)
        if run.is_sobol:
            return means.sum(0) / parts, _among(means, own, parts)
        count = len(range(ranks.rank, run.samples, parts))
        mean = means[0].detach().double()
        variance = errors[0].double().square() * (count - 1) if count > 1 else 0
        weight = count / run.samples
        return means[0] * weight, torch.stack([mean, variance + mean.square()]) * weight

    batch = run.batch_shape()
    copies = [run.values[x].to(run.device).expand((*batch, *run.core_shape(x))) for x in varied]
    held = [*values.values(), run.seed, *([] if run.curve is None else [run.knots])]
    value, statistics = summed(Job(ranks, compute, len(varied), held), copies)
    if run.is_sobol:
        return Estimate(value, pooled(statistics).stderr)
    mean, mean_square = statistics
    return Estimate(
        value, ((mean_square - mean**2).relu() / (run.samples - 1)).sqrt().to(run.dtype)
    )


def _greeks(
    ranks: Ranks, run: Simulation, sampling: Sampling, allow_bias: bool
) -> dict[str, Estimate]:
    _join(ranks, run, sampling, allow_bias)
    inputs, parts = list(run.values.values()), min(PARTS, run.samples)
    own = ranks.share(parts)
    run.values = {name: x.detach() for name, x in run.values.items()}
    found = greeks_by_part(run, allow_bias, parts, lambda: _exercise(run, ranks), own)
    whole = ranks.total("the Greeks", [_among(x, own, parts) for x in found.values()])
    reason = "mc.greeks: with a group its results are final; differentiate mc.price twice instead"
    return {
        name: pooled(without_derivative(x, inputs, reason))
        for name, x in zip(found, whole, strict=True)
    }


def _join(ranks: Ranks, run: Simulation, sampling: Sampling, options: object) -> None:
    """Checks that the ranks have one contract, and gives them one seed."""
    ranks.work_on(run.device)
    values = run.values | ({} if run.curve is None else {"the curve's times": run.knots})
    ranks.refuse_transforms(list(values.values()))
    if run.curve is not None and run.knots.requires_grad and torch.is_grad_enabled():
        raise NotImplementedError(f"{run.label}: with a group, a curve's times have no gradient")
    is_drawn = sampling.seed is None
    call = options, None if is_drawn else run.seed.tolist(), run.description()
    seed = ranks.agree(call, values, int(run.seed) if is_drawn else 0)
    if is_drawn:
        run.seed = torch.full_like(run.seed, seed)
    if run.samples < ranks.size:
        raise ValueError(
            f"{run.label}: paths is the total over the group, and {run.paths} are too few for "
            f"{ranks.size} ranks"
        )


def _among(by_own_part: Tensor, own: range, parts: int) -> Tensor:
    """With zeros for the others' parts, so that a sum over the ranks gathers them."""
    whole = by_own_part.new_zeros(parts, *by_own_part.shape[1:])
    whole[own.start : own.stop] = by_own_part.detach()
    return whole


def _exercise(run: Simulation, ranks: Ranks) -> Tensor | None:
    """A rank stores a stretch of the paths, and each date's regression is over all of them."""
    if not run.early:
        return None
    own = ranks.share(run.samples)
    operands = run.regression_operands(own)
    dates = cash = sums = None
    for point in reversed(range(run.dates)):
        if sums is not None:
            (sums,) = ranks.total("a regression", [sums])
        taken, cash, sums = ops._mc_exercise_step.default(
            *operands, cash, sums, *run.code[:2], point
        )
        dates = taken if dates is None else taken.where(taken >= 0, dates)
    assert dates is not None
    mirrors = 1 + run.antithetic
    whole = dates.new_zeros(*dates.shape[:-1], mirrors, run.samples)
    whole[..., own.start : own.stop] = dates.unflatten(-1, (mirrors, len(own)))
    return ranks.total_in_place("the exercise dates", whole).flatten(-2)
