"""An arithmetic Asian call under GBM, with five Greeks. Random numbers are part of the work."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import jax_entrant, load_jax, torch_entrant, torch_peers
from .measure import OURS, Entrant, Workload

STEPS = 252
SPOT_STRIKE_RATE_VOL_MATURITY = (100.0, 100.0, 0.03, 0.2, 1.0)


def contract(device: torch.device) -> list[Tensor]:
    return [
        torch.tensor(x, device=device, requires_grad=True) for x in SPOT_STRIKE_RATE_VOL_MATURITY
    ]


def fused(
    spot: Tensor, strike: Tensor, rate: Tensor, vol: Tensor, maturity: Tensor, *, paths: int
) -> Tensor:
    model, payoff = tad.mc.GBM(spot, rate, vol), tad.mc.Asian(strike)
    return tad.mc.price(model, payoff, maturity, paths=paths, steps=STEPS).value


def plain(
    spot: Tensor, strike: Tensor, rate: Tensor, vol: Tensor, maturity: Tensor, *, paths: int
) -> Tensor:
    dt = maturity / STEPS
    draws = torch.randn(paths, STEPS, device=spot.device)
    growth = ((rate - vol * vol / 2) * dt + vol * dt.sqrt() * draws).cumsum(1)
    return torch.exp(-rate * maturity) * (spot * growth.exp().mean(1) - strike).relu().mean()


def plain_summing_draws(
    spot: Tensor, strike: Tensor, rate: Tensor, vol: Tensor, maturity: Tensor, *, paths: int
) -> Tensor:
    """The cumulative sum is of the draws alone, so that backward does not pass through it."""
    dt = maturity / STEPS
    walk = torch.randn(paths, STEPS, device=spot.device).cumsum(1)
    step = torch.arange(1, STEPS + 1, device=spot.device)
    growth = (rate - vol * vol / 2) * dt * step + vol * dt.sqrt() * walk
    return torch.exp(-rate * maturity) * (spot * growth.exp().mean(1) - strike).relu().mean()


def _jax_peers(jax: Any, paths: int) -> Iterator[Entrant]:
    jnp = jax.numpy

    def discounted(p: Any, mean_growth: Any) -> Any:
        spot, strike, rate, _, maturity = p
        return jnp.exp(-rate * maturity) * jax.nn.relu(spot * mean_growth - strike).mean()

    def growth(p: Any, step: Any, walk: Any) -> Any:
        _, _, rate, vol, maturity = p
        dt = maturity / STEPS
        return jnp.exp((rate - vol * vol / 2) * dt * step + vol * jnp.sqrt(dt) * walk)

    def whole(p: Any, key: Any) -> Any:
        walk = jnp.cumsum(jax.random.normal(key, (STEPS, paths)), 0)
        return discounted(p, growth(p, jnp.arange(1, STEPS + 1)[:, None], walk).mean(0))

    def scanned(p: Any, key: Any) -> Any:
        def advance(state: Any, item: Any) -> tuple[Any, None]:
            walk = state[0] + jax.random.normal(item[0], (paths,))
            return (walk, state[1] + growth(p, item[1], walk)), None

        items = jax.random.split(key, STEPS), jnp.arange(1, STEPS + 1)
        (_, total), _ = jax.lax.scan(advance, (jnp.zeros(paths),) * 2, items, unroll=12)
        return discounted(p, total / STEPS)

    def reverse(p: Any, key: Any) -> tuple[Any, ...]:
        value, gradient = jax.value_and_grad(whole)(p, key)
        return value, *gradient

    def forward(p: Any, key: Any) -> tuple[Any, ...]:
        gradient, value = jax.jacfwd(lambda q: (scanned(q, key),) * 2, has_aux=True)(p)
        return value, *gradient

    parameters = jnp.array(SPOT_STRIKE_RATE_VOL_MATURITY)
    for generator in ("threefry2x32", "rbg"):
        key = jax.random.key(0, impl=generator)
        yield jax_entrant(f"JAX, reverse, {generator}", jax, reverse, parameters, key)
        yield jax_entrant(f"JAX, forward scan, {generator}", jax, forward, parameters, key)


def workload(device: torch.device, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 16
    paths, leaves = scale << power, contract(device)

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, partial(fused, paths=paths), leaves)
        yield from torch_peers(partial(plain, paths=paths), leaves)
        yield from torch_peers(partial(plain_summing_draws, paths=paths), leaves, ", summing draws")
        if jax := load_jax(device, float64=False):
            yield from _jax_peers(jax, paths)

    description = f"GBM, 2^{power} paths x {STEPS} steps, float32, value and 5 Greeks"
    # Each entrant has its own draws. The noisiest result has a deviation of 2 / sqrt(paths).
    return Workload("asian", description, entrants(), tolerance=14 / paths**0.5)


def long_workload(device: torch.device) -> Workload:
    """Shows that memory does not grow with the paths. No peer can hold them."""
    entrant = torch_entrant(OURS, partial(fused, paths=1 << 28), contract(device))
    return Workload("asian, long", f"the same with 2^28 paths x {STEPS} steps", [entrant], 0)
