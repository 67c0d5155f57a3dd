"""Z-spreads of a book, with the gradients of their mean to every price and to the curve."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import jax_entrant, load_jax, to_jax, torch_entrant, torch_peers
from .measure import OURS, Entrant, Workload

KNOTS = np.array([0.08, 0.25, 0.5, 1, 2, 3, 5, 7, 10, 20, 30.0])
ZERO_RATES = np.linspace(0.035, 0.048, len(KNOTS))
MOST_FLOWS = 60
NEWTON_STEPS = 4  # and one more that carries the gradient
SETTLEMENT = np.datetime64("2026-03-24")
QUANTLIB_BONDS = 500


class Bonds(NamedTuple):
    book: tad.bonds.Book
    times: Tensor  # [bonds, MOST_FLOWS], for the peers
    flows: Tensor  # the same, padded with zeros
    prices: Tensor  # dirty
    knots: Tensor
    rates: Tensor
    terms: tuple[np.ndarray, np.ndarray] | None = None  # maturities and coupons


def _priced(book: tad.bonds.Book, times: np.ndarray, flows: np.ndarray) -> Bonds:
    spreads = np.random.default_rng(1).uniform(0, 0.05, (len(book), 1))
    prices = (flows * np.exp(-(np.interp(times, KNOTS, ZERO_RATES) + spreads) * times)).sum(1)
    arrays = (times, flows, prices, KNOTS, ZERO_RATES)
    return Bonds(book, *(torch.tensor(x, device=book.device) for x in arrays))


def uneven_bonds(size: int, device: torch.device) -> Bonds:
    """1 to 60 flows each, in random order of length, and no two on the same date."""
    rng = np.random.default_rng(0)
    first, counts = rng.uniform(0.01, 0.5, (size, 1)), rng.integers(1, MOST_FLOWS + 1, (size, 1))
    j = np.arange(MOST_FLOWS)
    times = first + 0.5 * j + rng.integers(0, 4, (size, MOST_FLOWS)) / 365
    flows = (j < counts) * rng.uniform(0.25, 4, (size, 1)) + 100.0 * (j == counts - 1)
    flat = (torch.tensor(x[j < counts], device=device) for x in (times, flows))
    return _priced(
        tad.bonds.Book.from_cashflows(*flat, np.append(0, counts.cumsum())), times, flows
    )


def dated_bonds(size: int, device: torch.device) -> Bonds:
    """Semiannual bonds that mature on the 15th of a month, up to 30 years out."""
    rng = np.random.default_rng(0)
    months = SETTLEMENT.astype("datetime64[M]") + rng.integers(1, 6 * MOST_FLOWS, size)
    coupons = rng.uniform(0.005, 0.08, size)
    dates = (months[:, None] - 6 * np.arange(MOST_FLOWS)).astype("datetime64[D]") + 14
    times = np.maximum((dates - SETTLEMENT).astype(float), 0) / 365
    flows = (times > 0) * 50 * coupons[:, None] + 100.0 * (np.arange(MOST_FLOWS) == 0)
    book = tad.bonds.Book.from_terms(SETTLEMENT, dates[:, 0], coupons, device=device)
    return _priced(book, times, flows)._replace(terms=(dates[:, 0], coupons))


def gathered_rates(times: Tensor, knots: Tensor, rates: Tensor) -> Tensor:
    """The fewest operations, which suits small calls."""
    k = (torch.bucketize(times, knots) - 1).clamp(0, len(knots) - 2)
    weight = ((times - knots[k]) / knots.diff()[k]).clamp(0, 1)
    return torch.lerp(rates[k], rates[k + 1], weight)


def summed_rates(times: Any, rates: Any) -> Any:
    """A sum of ramps: its backward is a reduction and not a scatter, which suits large books."""
    ramps = (((times - start) / width).clip(0, 1) for start, width in _SEGMENTS)
    return rates[0] + sum((rates[k + 1] - rates[k]) * ramp for k, ramp in enumerate(ramps))


_SEGMENTS = list(zip(KNOTS.tolist(), np.diff(KNOTS).tolist(), strict=False))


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
    quoted = []
    for maturity, coupon, price in zip(maturities, coupons, clean, strict=False):
        end = ql.DateParser.parseISO(str(maturity))
        schedule = ql.MakeSchedule(today - 400, end, ql.Period(ql.Semiannual), backwards=True)
        bond = ql.FixedRateBond(0, 100, schedule, [coupon], ql.ActualActual(ql.ActualActual.ISMA))
        quoted.append((bond, ql.BondPrice(price, ql.BondPrice.Clean)))

    def run() -> tuple[np.ndarray]:
        rule = (ql.Actual365Fixed(), ql.Continuous, ql.NoFrequency, today)
        return (np.array([ql.BondFunctions.zSpread(*each, curve, *rule) for each in quoted]),)

    share = len(quoted) / len(bonds.book)
    return Entrant("QuantLib, no gradients", run, share, uses_torch=False)


def workload(device: torch.device, dated: bool) -> Workload:
    power = 20 if device.type == "cuda" else 16
    bonds = (dated_bonds if dated else uneven_bonds)(1 << power, device)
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
    # Forward and backward each read a time and an amount for every flow.
    moved = 2 * 16 * int(bonds.flows.count_nonzero()) + 3 * bonds.prices.nbytes
    return Workload("z-spread" + ", dated" * dated, description, entrants(), 1e-8, moved)
