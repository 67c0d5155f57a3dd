"""A book's value under many curves, and the gradients of their mean to curves and holdings."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

from .books import KNOTS, Bonds, dated_bonds, uneven_bonds
from .entrants import jax_entrant, load_jax, to_jax, torch_entrant
from .measure import OURS, Entrant, Workload


class Flows(NamedTuple):
    """What the peers prepare beforehand. A date is a time on which at least one flow falls."""

    times: Any  # [flows], rising and without padding
    amounts: Any
    owners: Any  # each flow's bond
    dates: Any  # each flow's date, or None if no two share one
    levers: list[tuple[Any, Any]]  # by segment, for its dates: what multiplies each knot's rate


def _prepare(bonds: Bonds, dated: bool) -> Flows:
    paid = bonds.flows != 0
    times, order = bonds.times[paid].sort()
    distinct, dates = times.unique_consecutive(return_inverse=True) if dated else (times, None)
    segments = (torch.bucketize(distinct, bonds.knots) - 1).clamp(0, len(KNOTS) - 2)
    levers = []
    for k, width in enumerate(np.diff(KNOTS)):
        t = distinct[segments == k]
        upper = t * ((t - KNOTS[k]) / width).clamp(0, 1)
        levers.append((t - upper, upper))
    return Flows(times, bonds.flows[paid][order], paid.nonzero()[order, 0], dates, levers)


def _torch_totals(terms: Tensor, index: Tensor, size: int) -> Tensor:
    return terms.new_zeros(size).index_add(0, index, terms)


def _values(
    flows: Flows,
    spreads: Any,
    rates: Any,
    holdings: Any,
    xp: Any = torch,
    totals: Callable[[Any, Any, int], Any] = _torch_totals,
) -> tuple[Any, Any]:
    """One exponential for each scenario and date, with no gather inside that loop."""
    worth = holdings[flows.owners] * flows.amounts * xp.exp(-spreads[flows.owners] * flows.times)
    if flows.dates is not None:
        worth = totals(worth, flows.dates, sum(len(lower) for lower, _ in flows.levers))
    values, start = 0, 0
    for k, (lower, upper) in enumerate(flows.levers):
        discounts = xp.exp(-rates[:, k, None] * lower - rates[:, k + 1, None] * upper)
        values = values + (discounts * worth[start : start + len(lower)]).sum(1) / 100
        start += len(lower)
    return values, values.mean()


def _in_chunks(
    name: str, function: Callable[..., Any], rates: Tensor, holdings: Tensor, chunks: int
) -> Entrant:
    """Equal shares of the scenarios in turn, so that what backward needs fits in memory."""

    def run() -> tuple[Tensor, ...]:
        parts = []
        for chunk in rates.chunk(chunks):
            values, mean = function(chunk, holdings)
            leaves = (chunk, holdings)
            gradients = torch.autograd.grad(mean / chunks, leaves) if mean.requires_grad else ()
            parts.append((values.detach(), *gradients))
        values, *gradients = zip(*parts, strict=True)
        results = (torch.cat(values), torch.cat(values).mean())
        return (*results, torch.cat(gradients[0]), sum(gradients[1])) if gradients else results

    return Entrant(name, run)


def _jax_peer(jax: Any, flows: Flows, *arrays: Tensor, gradients: bool) -> Entrant:
    def totals(terms: Any, index: Any, size: int) -> Any:
        return jax.ops.segment_sum(terms, index, size, indices_are_sorted=True)

    def run(flows: Flows, spreads: Any, *leaves: Any) -> tuple[Any, ...]:
        function = partial(_values, flows, spreads, xp=jax.numpy, totals=totals)
        if not gradients:
            return function(*leaves)
        both = jax.value_and_grad(lambda *x: jax.checkpoint(function)(*x)[::-1], (0, 1), True)
        (mean, values), by_leaf = both(*leaves)
        return values, mean, *by_leaf

    return jax_entrant("JAX", jax, run, *jax.tree.map(partial(to_jax, jax), (flows, *arrays)))


def workload(device: torch.device, dated: bool, gradients: bool, scale: int = 1) -> Workload:
    scenarios, size = (1000, 100_000) if device.type == "cuda" else (100, 10_000)
    size *= scale
    bonds = (dated_bonds if dated else uneven_bonds)(size, device)
    rng = np.random.default_rng(2)
    moves = rng.normal(0, 0.01, (scenarios, 1)) + rng.normal(0, 0.002, (scenarios, len(KNOTS)))
    rates = (bonds.rates + torch.tensor(moves, device=device)).requires_grad_(gradients)
    holdings = torch.tensor(rng.uniform(1e5, 1e6, size), device=device, requires_grad=gradients)

    def fused(rates: Tensor = rates, holdings: Tensor = holdings) -> tuple[Tensor, Tensor]:
        curves = tad.Curve(bonds.knots, rates)
        values = tad.bonds.portfolio_value(bonds.book, curves, holdings, bonds.spreads)
        return values, values.mean()

    def entrants() -> Iterator[Entrant]:
        leaves = (rates, holdings) if gradients else ()
        yield torch_entrant(OURS, fused, leaves)
        flows = _prepare(bonds, dated)
        plain = partial(_values, flows, bonds.spreads)
        compiled = torch.compile(plain, dynamic=False)
        if dated:
            yield torch_entrant("torch eager", plain, leaves)
        else:
            yield _in_chunks("torch eager", plain, rates, holdings, 4)
        yield torch_entrant(
            "torch.compile", compiled if gradients else partial(compiled, rates, holdings), leaves
        )
        if jax := load_jax(device, float64=True):
            yield _jax_peer(jax, flows, bonds.spreads, rates, holdings, gradients=gradients)

    name = "scenarios" + (", dated" if dated else ", with gradients" * gradients)
    kind = "bonds from terms" if dated else "bonds of 1-60 uneven flows"
    work = "gradients to every curve and holding" if gradients else "values alone"
    description = f"{scenarios:,} curves x {size:,} {kind}, {len(KNOTS)} knots, float64, {work}"
    return Workload(name, description, entrants(), 1e-11)
