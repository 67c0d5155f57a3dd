"""Implied volatilities of many options, with the gradients of their sum to prices and terms."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import jax_entrant, load_jax, to_jax, torch_entrant, torch_peers
from .measure import OURS, Entrant, Workload

SPOT = 100.0
TOLERANCE = 1e-9
HALLEY_STEPS = 2  # and one of Newton's that carries the gradient: the fewest that meet TOLERANCE


def solve(
    price: Any,
    strike: Any,
    maturity: Any,
    rate: Any,
    xp: Any = torch,
    erfc: Callable[[Any], Any] = torch.erfc,
    stop: Callable[[Any], Any] = Tensor.detach,
) -> tuple[Any, Any]:
    """Halley's method on the log time value, from Bachelier's answer, and with no safeguards."""
    cash = strike * xp.exp(-rate * maturity)
    low, high = xp.clip(cash, None, SPOT), xp.clip(cash, SPOT, None)
    ratio, target = high / low, (price - (SPOT - low)) / low

    def share_and_slope(a: Any, ratio: Any, s: Any) -> tuple[Any, Any]:
        near = a / s - s / 2
        share = (erfc(near / math.sqrt(2)) - ratio * erfc((near + s) / math.sqrt(2))) / 2
        return share, xp.exp(-near * near / 2) / math.sqrt(2 * math.pi)

    fixed_ratio, fixed_target = stop(ratio), stop(target)
    a = xp.log(fixed_ratio)
    y = xp.log1p(a * xp.sqrt(fixed_ratio) / (math.sqrt(2 * math.pi) * fixed_target))
    h = y * xp.sqrt((1 + 0.35957 * y) / (1 + y * (1.9404 + 0.18012 * y)))
    s = a / h * (1 + (a / h) ** 2 / (8 * h * h + 24))
    for _ in range(HALLEY_STEPS):
        share, slope = share_and_slope(a, fixed_ratio, s)
        newton = xp.log(fixed_target / share) * share / slope
        s = s + newton / (1 + newton * (a * a / s**3 - s / 4 - slope / share) / 2)
    # The share is stationary in the `a` of its two tails, so only `ratio` needs a gradient.
    share, slope = share_and_slope(a, ratio, s)
    vols = (s + (target - share) / slope) / xp.sqrt(maturity)
    return vols, vols.sum()


def _jax_peer(jax: Any, leaves: list[Tensor]) -> Entrant:
    def total_first(*x: Any) -> tuple[Any, Any]:
        return solve(*x, xp=jax.numpy, erfc=jax.lax.erfc, stop=jax.lax.stop_gradient)[::-1]

    def run(*x: Any) -> tuple[Any, ...]:
        (total, vols), gradients = jax.value_and_grad(total_first, range(4), has_aux=True)(*x)
        return vols, total, *gradients

    return jax_entrant("JAX", jax, run, *(to_jax(jax, x) for x in leaves))


def workload(device: torch.device, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 18

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(scale << power, dtype=torch.float64, device=device).uniform_(low, high)

    vol, maturity, rate = uniform(0.1, 0.8), uniform(0.05, 3), uniform(0, 0.05)
    strike = SPOT * torch.exp(uniform(-3, 3) * vol * maturity.sqrt())
    price = tad.options.black_scholes(SPOT, strike, maturity, rate, vol)
    leaves = [x.requires_grad_() for x in (price, strike, maturity, rate)]

    def fused(price: Tensor, *terms: Tensor) -> tuple[Tensor, Tensor]:
        vols = tad.options.implied_vol(price, SPOT, *terms)
        return vols, vols.sum()

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, fused, leaves)
        yield from torch_peers(solve, leaves)
        if jax := load_jax(device, float64=True):
            yield _jax_peer(jax, leaves)

    # Forward moves 4 inputs, the result and a status; backward the inputs, result and 4 gradients.
    description = f"2^{power} calls within 3 deviations of the spot, float64, 4 gradients"
    return Workload("implied-vol", description, entrants(), TOLERANCE, 29 * price.nbytes // 2)
