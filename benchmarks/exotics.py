"""A barrier, a basket and a Bermudan under GBM, with their Greeks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import leaves_of, torch_entrant, with_plain_peers
from .measure import OURS, Entrant, Workload

STEPS, ASSETS, EXERCISE_DATES = 252, 5, 50


def _plain_barrier(
    xp: Any, z: Any, spot: Any, strike: Any, barrier: Any, rate: Any, vol: Any, maturity: Any
) -> Any:
    """Distances from the barrier are in a step's deviations. Backward skips the cumulative sum."""
    deviation = vol * xp.sqrt(maturity / STEPS)
    pace = (rate - vol * vol / 2) * maturity / STEPS / deviation
    distance = (
        xp.log(spot / barrier) / deviation + pace * xp.ones_like(z[0]).cumsum(0) + z.cumsum(1)
    )
    product = distance.clip(0, 1e9) * (distance - pace - z).clip(0, 1e9)
    survival = xp.exp(xp.log((1 - xp.exp(-2 * product)).clip(1e-30, 1)).sum(1))
    gain = (barrier * xp.exp(distance[:, -1] * deviation) - strike).clip(0, 1e30)
    return xp.exp(-rate * maturity) * (survival * gain).mean()


def barrier(device: torch.device) -> Workload:
    power = 20 if device.type == "cuda" else 16
    paths, leaves = 1 << power, leaves_of(device, 100.0, 100.0, 85.0, 0.03, 0.2, 1.0)

    def fused(
        spot: Tensor, strike: Tensor, level: Tensor, rate: Tensor, vol: Tensor, maturity: Tensor
    ) -> Tensor:
        model, payoff = tad.mc.GBM(spot, rate, vol), tad.mc.Barrier(strike, level, "down-and-out")
        return tad.mc.price(model, payoff, maturity, paths=paths, steps=STEPS).value

    description = f"continuous down-and-out, 2^{power} paths x {STEPS} steps, float32, 6 Greeks"
    entrants = with_plain_peers(fused, _plain_barrier, (paths, STEPS), leaves)
    return Workload("barrier", description, entrants, tolerance=80 / paths**0.5)


def plain_loadings(xp: Any, vols: Any, correlation: Any) -> Any:
    off_diagonal = (correlation + correlation.T) / 2 - xp.diag(xp.diag(correlation))
    return vols[:, None] * xp.linalg.cholesky(off_diagonal + xp.diag(xp.ones_like(vols)))


def _plain_basket(
    xp: Any, z: Any, spots: Any, vols: Any, correlation: Any, weights: Any, rate: Any
) -> Any:
    """Paths are the last axis, and the small product is written out, so that it fuses."""
    loadings = plain_loadings(xp, vols, correlation)
    forwards = weights * spots * xp.exp(rate - vols * vols / 2)
    total = sum(
        forwards[a] * xp.exp(sum(loadings[a, b] * z[b] for b in range(a + 1)))
        for a in range(ASSETS)
    )
    return xp.exp(-rate) * (total - 100).clip(0, 1e30).mean()


def basket(device: torch.device, scale: int = 1) -> Workload:
    """One step reaches maturity, so it has as many draws as the others with more paths."""
    power = 26 if device.type == "cuda" else 20
    paths, correlation = scale << power, (0.5 + 0.5 * torch.eye(ASSETS)).tolist()
    leaves = leaves_of(device, [100.0] * ASSETS, [0.3] * ASSETS, correlation, [0.2] * ASSETS, 0.03)

    def fused(
        spots: Tensor, vols: Tensor, correlation: Tensor, weights: Tensor, rate: Tensor
    ) -> Tensor:
        model = tad.mc.MultiGBM(spots, rate, vols, correlation)
        return tad.mc.price(model, tad.mc.Basket(100.0, weights), 1.0, paths=paths).value

    description = f"{ASSETS} assets, 2^{power} paths, float32, Greeks with those by correlation"
    entrants = with_plain_peers(fused, _plain_basket, (ASSETS, paths), leaves)
    return Workload("basket", description, entrants, tolerance=80 / paths**0.5)


def _regress(
    spots: Tensor, strike: Tensor, discount: Tensor, value: Tensor
) -> tuple[Tensor, Tensor]:
    """One date of Longstaff and Schwartz, by normal equations in float64."""
    cash = (strike - spots).relu() * discount
    a, paying = (spots / strike - 1).double(), cash > 0
    powers = [a**k * paying for k in range(9)]
    moments = torch.stack([x.sum() for x in powers]).unfold(0, 5, 1)
    fit = torch.linalg.solve_ex(moments, torch.stack([(x * value).sum() for x in powers[:5]]))[0]
    taken = paying & (cash >= sum(fit[k] * powers[k] for k in range(5)))
    return cash.where(taken, value), taken


def _plain_bermudan(
    regress: Callable[..., Any], paths: int, spot: Tensor, strike: Tensor, rate: Tensor, vol: Tensor
) -> Tensor:
    """Only the spot at exercise is differentiated."""
    times = torch.arange(1, EXERCISE_DATES + 1, device=spot.device) / EXERCISE_DATES
    walks = (
        torch.randn(paths, EXERCISE_DATES, device=spot.device).cumsum(1).T.contiguous()
        * EXERCISE_DATES**-0.5
    )
    with torch.no_grad():
        spots = spot * torch.exp((rate - vol * vol / 2) * times[:, None] + vol * walks)
        discounts = torch.exp(-rate * times)
        value = (strike - spots[-1]).relu() * discounts[-1]
        dates = torch.full((paths,), EXERCISE_DATES - 1, device=spot.device)
        for date in range(EXERCISE_DATES - 2, -1, -1):
            value, taken = regress(spots[date], strike.detach(), discounts[date], value)
            dates.masked_fill_(taken, date)
    time, walk = times[dates], walks.gather(0, dates[None])[0]
    gain = strike - spot * torch.exp((rate - vol * vol / 2) * time + vol * walk)
    return (torch.exp(-rate * time) * gain.relu()).mean()


def bermudan(device: torch.device, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 16
    paths, leaves = scale << power, leaves_of(device, 36.0, 40.0, 0.06, 0.2)

    def fused(spot: Tensor, strike: Tensor, rate: Tensor, vol: Tensor) -> Tensor:
        model, payoff = tad.mc.GBM(spot, rate, vol), tad.mc.Bermudan(tad.mc.European(strike, "put"))
        return tad.mc.price(model, payoff, 1.0, paths=paths, steps=EXERCISE_DATES).value

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, fused, leaves)
        yield torch_entrant("torch eager", partial(_plain_bermudan, _regress, paths), leaves)
        compiled = torch.compile(_regress, dynamic=False)
        yield torch_entrant("torch.compile", partial(_plain_bermudan, compiled, paths), leaves)

    description = f"a put, 2^{power} paths x {EXERCISE_DATES} dates, float32, 4 Greeks"
    return Workload("bermudan", description, entrants(), tolerance=40 / paths**0.5)
