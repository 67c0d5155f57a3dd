"""Z-spreads of a book, with the gradients of their mean to every price and to the curve."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

from .books import (
    KNOTS,
    QUANTLIB_BONDS,
    SETTLEMENT,
    ZERO_RATES,
    Bonds,
    dated_bonds,
    quantlib_bonds,
    summed_rates,
    uneven_bonds,
)
from .entrants import jax_entrant, load_jax, to_jax, torch_entrant, torch_peers
from .measure import OURS, Entrant, Workload

NEWTON_STEPS = 4  # and one more that carries the gradient


def solve(
    pv: Any, times: Any, prices: Any, xp: Any = torch, stop: Callable[[Any], Any] = Tensor.detach
) -> Any:
    """Newton on the log price without gradients; a last step gives the implicit ones."""
    spread = xp.zeros_like(prices)
    for _ in range(NEWTON_STEPS):
        terms = stop(pv) * xp.exp(-spread[:, None] * times)
        value = terms.sum(1)
        spread = spread + xp.log(value / stop(prices)) * value / (terms * times).sum(1)
    terms = pv * xp.exp(-spread[:, None] * times)
    return spread + (terms.sum(1) - prices) / stop((terms * times).sum(1))


def _plain(times: Any, flows: Any, prices: Any, rates: Any, **backend: Any) -> tuple[Any, Any]:
    pv = flows * backend.get("xp", torch).exp(-summed_rates(times, rates) * times)
    spreads = solve(pv, times, prices, **backend)
    return spreads, spreads.mean()


def _jax_peer(jax: Any, bonds: Bonds) -> Entrant:
    def run(times: Any, flows: Any, *leaves: Any) -> tuple[Any, ...]:
        def mean_first(*x: Any) -> tuple[Any, Any]:
            return _plain(times, flows, *x, xp=jax.numpy, stop=jax.lax.stop_gradient)[::-1]

        (mean, spreads), gradients = jax.value_and_grad(mean_first, (0, 1), has_aux=True)(*leaves)
        return spreads, mean, *gradients

    arrays = (bonds.times, bonds.flows, bonds.prices, bonds.rates)
    return jax_entrant("JAX", jax, run, *(to_jax(jax, x) for x in arrays))


def _quantlib_peer(bonds: Bonds, maturities: np.ndarray, coupons: np.ndarray) -> Entrant:
    """Spreads alone, of bonds that are already built; it has no gradients."""
    ql = importlib.import_module("QuantLib")
    today = ql.DateParser.parseISO(str(SETTLEMENT))
    ql.Settings.instance().evaluationDate = today
    # QuantLib's knots are whole days. Those either side of each of ours give the same curve.
    days = np.unique([0, *np.floor(KNOTS * 365), *np.ceil(KNOTS * 365), 31 * 365])
    rates = np.interp(days / 365, KNOTS, ZERO_RATES).tolist()
    curve = ql.ZeroCurve([today + int(day) for day in days], rates, ql.Actual365Fixed())
    curve.enableExtrapolation()
    clean = (bonds.prices - bonds.book.accrued)[:QUANTLIB_BONDS].tolist()
    built = quantlib_bonds(ql, maturities, coupons)
    quoted = [(x, ql.BondPrice(p, ql.BondPrice.Clean)) for x, p in zip(built, clean, strict=True)]

    def run() -> tuple[np.ndarray]:
        rule = (ql.Actual365Fixed(), ql.Continuous, ql.NoFrequency, today)
        return (np.array([ql.BondFunctions.zSpread(*each, curve, *rule) for each in quoted]),)

    share = len(quoted) / len(bonds.book)
    return Entrant("QuantLib, no gradients", run, share, uses_torch=False)


def workload(device: torch.device, dated: bool, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 16
    bonds = (dated_bonds if dated else uneven_bonds)(scale << power, device)
    leaves = [x.clone().requires_grad_() for x in (bonds.prices, bonds.rates)]

    def fused(prices: Tensor, rates: Tensor) -> tuple[Tensor, Tensor]:
        spreads = tad.bonds.z_spread(bonds.book, tad.Curve(bonds.knots, rates), prices, dirty=True)
        return spreads, spreads.mean()

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, fused, leaves)
        yield from torch_peers(partial(_plain, bonds.times, bonds.flows), leaves)
        if jax := load_jax(device, float64=True):
            yield _jax_peer(jax, bonds)
        if bonds.terms and device.type == "cpu" and importlib.util.find_spec("QuantLib"):
            yield _quantlib_peer(bonds, *bonds.terms)

    kind = "bonds from terms" if dated else "bonds of 1-60 uneven flows"
    description = f"2^{power} {kind}, {len(KNOTS)} knots, float64, gradients to prices and curve"
    # Forward and backward each read every flow's time, and each bond's coupon and last amount.
    moved = 2 * 8 * int(bonds.flows.count_nonzero()) + 7 * bonds.prices.nbytes
    return Workload("z-spread" + ", dated" * dated, description, entrants(), 1e-8, moved)
