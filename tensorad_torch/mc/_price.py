"""Simulation of a payoff under a model, in one kernel."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _checks as checks
from .._library import ops
from .._promotion import (
    CPU,
    DeviceLike,
    Numeric,
    check_dtype,
    common_device,
    common_dtype,
    to_tensor,
)
from ._contracts import AVERAGES, GBM, IS_CALL, Asian, European

_LABEL = "mc.price"


class Estimate(NamedTuple):
    value: Tensor
    stderr: Tensor


def _seed_tensor(seed: int | Tensor | None, device: torch.device, must_be_there: bool) -> Tensor:
    """The op takes a tensor, so that the compiler never merges two calls that should differ."""
    if seed is None:
        return torch.randint(2**62, (), device=device)
    if isinstance(seed, Tensor):
        return seed.to(device) if must_be_there or seed.dim() > 0 else seed
    seed = checks.check_count(_LABEL, "seed", seed, -(2**63), 2**64 - 1)
    home = device if must_be_there or torch.compiler.is_compiling() else CPU
    return torch.full((), seed - 2**64 if seed >= 2**63 else seed, dtype=torch.int64, device=home)


def _fixings(payoff: European | Asian, steps: int | None) -> tuple[int, int]:
    """How many fixings are averaged, and how. GBM reaches maturity exactly in one step."""
    if steps is not None:
        steps = checks.check_count(_LABEL, "steps", steps)
    if type(payoff) not in (European, Asian):  # a subclass's own methods would be ignored
        raise TypeError(f"{_LABEL}: payoff must be European or Asian, but is {type(payoff)}")
    if isinstance(payoff, European):
        return 1, AVERAGES["arithmetic"]
    if steps is None:
        raise ValueError(f"{_LABEL}: an Asian payoff needs steps, its number of fixings")
    return steps, checks.choose(_LABEL, "average", payoff.average, AVERAGES)


def _check_reach(vol: Numeric, maturity: Numeric, paths: int) -> None:
    """The kernel gives NaN by the same rule, for values that are not Python numbers."""
    if not isinstance(vol, float | int) or not isinstance(maturity, float | int):
        return
    if vol * vol * maturity > 2 * math.log(max(paths, 100)):
        raise ValueError(
            f"{_LABEL}: {paths} paths cannot reach the tail that holds a call's value at vol "
            f"{vol:g} and maturity {maturity:g}; vol is a decimal, as in 0.2 for 20%"
        )


def price(
    model: GBM,
    payoff: European | Asian,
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

    `value.backward()` gives every first-order Greek; a second derivative raises. Contracts share
    their random numbers. `seed=None` draws one from PyTorch's generator. GBM is stepped exactly and
    these payoffs are continuous, so `substeps` and `allow_biased_greeks` change nothing.
    """
    if type(model) is not GBM:
        raise TypeError(f"{_LABEL}: model must be a GBM, but is {type(model)}")
    checks.refuse_unsupported(
        _LABEL,
        times=times is not None,
        sampler=sampler != "pseudo",
        antithetic=antithetic,
        group=group is not None,
    )
    paths = checks.check_count(_LABEL, "paths", paths)
    checks.check_count(_LABEL, "substeps", substeps)
    fixings, average = _fixings(payoff, steps)
    is_call = checks.choose(_LABEL, "kind", payoff.kind, IS_CALL)
    checks.check_unless_tensor(_LABEL, "maturity", maturity, checks.NON_NEGATIVE)
    if is_call:
        _check_reach(model.vol, maturity, paths)

    named = {
        "spot": model.spot,
        "rate": model.rate,
        "vol": model.vol,
        "dividend": model.dividend,
        "strike": payoff.strike,
        "maturity": maturity,
    }
    dtype = common_dtype(named.values()) if dtype is None else check_dtype(_LABEL, dtype)
    home = common_device((*named.values(), seed)) if device is None else torch.device(device)
    parameters = [to_tensor(_LABEL, name, value, dtype, home) for name, value in named.items()]
    if device is not None:
        parameters = [x if x.is_cpu and x.dim() == 0 else x.to(home) for x in parameters]
    on_host = device is not None or all(x.is_cpu for x in parameters)
    # The last argument, the Greeks to compute, is filled in by autograd.
    value, stderr, _ = ops._mc_gbm_price.default(
        *parameters, _seed_tensor(seed, home, on_host), paths, fixings, average, is_call, 0
    )
    return Estimate(value, stderr)
