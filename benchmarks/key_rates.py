"""The `[bonds, knots]` matrix of key-rate DV01s. The peers use its closed form, not autograd."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad

from .books import KNOTS, ramps, summed_rates, uneven_bonds
from .entrants import jax_entrant, load_jax, to_jax, torch_entrant, torch_peers
from .measure import OURS, Entrant, Workload


def _by_ramps(times: Any, flows: Any, spreads: Any, rates: Any, xp: Any = torch) -> Any:
    """A knot's weight is the ramp up to it less the ramp after it. The sums fuse into one pass."""
    losses = 1e-4 * times * flows * xp.exp(-(summed_rates(times, rates) + spreads[:, None]) * times)
    sums = [losses.sum(1), *((losses * ramp).sum(1) for ramp in ramps(times))]
    return xp.stack([*(before - after for before, after in pairwise(sums)), sums[-1]], 1)


def _by_scatter(
    times: Tensor, flows: Tensor, spreads: Tensor, rates: Tensor, knots: Tensor
) -> Tensor:
    """The fewest passes without a compiler."""
    k = (torch.bucketize(times, knots) - 1).clamp(0, len(knots) - 2)
    blend = ((times - knots[k]) / knots.diff()[k]).clamp(0, 1)
    rate = torch.lerp(rates[k], rates[k + 1], blend) + spreads[:, None]
    losses = 1e-4 * times * flows * torch.exp(-rate * times)
    upper = losses * blend
    matrix = times.new_zeros(len(times), len(knots))
    return matrix.scatter_add_(1, k, losses - upper).scatter_add_(1, k + 1, upper)


def workload(device: torch.device, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 16
    bonds = uneven_bonds(scale << power, device)
    curve = tad.Curve(bonds.knots, bonds.rates)
    arrays = (bonds.times, bonds.flows, bonds.spreads, bonds.rates)

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(
            OURS, lambda: tad.bonds.risk(bonds.book, curve, bonds.spreads).key_rate_dv01, ()
        )
        yield from torch_peers(partial(_by_ramps, *arrays), (), ", ramps")
        yield from torch_peers(partial(_by_scatter, *arrays, bonds.knots), (), ", scatter")
        if jax := load_jax(device, float64=True):
            copies = (to_jax(jax, x) for x in arrays)
            yield jax_entrant("JAX", jax, lambda *x: (_by_ramps(*x, xp=jax.numpy),), *copies)

    description = f"2^{power} bonds of 1-60 uneven flows, {len(KNOTS)} knots, float64"
    # Each flow's time; each bond's coupon, last amount, spread, four measures and key rates.
    moved = 8 * int(bonds.flows.count_nonzero()) + (7 + len(KNOTS)) * bonds.spreads.nbytes
    return Workload("key-rates", description, entrants(), 1e-10, moved)
