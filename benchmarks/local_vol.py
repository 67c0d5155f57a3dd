"""A European call under local volatility, with the gradient to all 21 x 32 nodes of the surface.

The nodes are even in log spot, which the peers use and TensorAD is not told.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import jax_entrant, load_jax, to_jax, torch_entrant
from .measure import OURS, Entrant, Workload

STEPS, SPOT, RATE = 252, 100.0, 0.03
TIMES, LOG_SPOTS = np.linspace(0, 1, 21), np.linspace(-1, 1, 32)
VOLS = 0.2 - 0.05 * LOG_SPOTS + 0.1 * LOG_SPOTS**2 / (1 + TIMES[:, None])
# Each step's weights on the surface's rows.
BLENDS = np.stack([np.interp((np.arange(STEPS) + 0.5) / STEPS, TIMES, x) for x in np.eye(21)], 1)
COMPILED_STEPS = 4  # at a time


def _step(row: Any, nodes: Any, x: Any, z: Any) -> Any:
    """A sum of hats: its backward is a reduction, where a lookup's would be a contended scatter."""
    position = (x * 15.5 + 15.5).clip(0, 31)
    vol = ((1 - abs(position[:, None] - nodes)).clip(0, 1) * row).sum(1)
    return x + (RATE - vol * vol / 2) / STEPS + vol * STEPS**-0.5 * z


def _value(xp: Any, x: Any) -> Any:
    return math.exp(-RATE) * SPOT * (xp.exp(x) - 1).clip(0, 1e30).mean()


def _torch_steps(rows: Tensor, x: Tensor) -> Tensor:
    nodes = torch.arange(32, device=x.device)
    for row in rows:
        x = _step(row, nodes, x, torch.randn_like(x))
    return x


def _looped(steps: Callable[..., Tensor], paths: int, blends: Tensor) -> Callable[[Tensor], Tensor]:
    def value(vols: Tensor) -> Tensor:
        x = torch.zeros(paths, device=vols.device) * vols[0, 0]
        for rows in (blends @ vols).split(COMPILED_STEPS):
            x = steps(rows, x)
        return _value(torch, x)

    return value


def _jax_peer(jax: Any, paths: int, blends: Tensor, vols: Tensor) -> Entrant:
    jnp = jax.numpy

    def value(vols: Any, blends: Any, key: Any) -> Any:
        def advance(x: Any, item: Any) -> tuple[Any, None]:
            return _step(item[0], jnp.arange(32), x, jax.random.normal(item[1], (paths,))), None

        items = jnp.dot(blends, vols, precision="highest"), jax.random.split(key, STEPS)
        return _value(jnp, jax.lax.scan(jax.checkpoint(advance), jnp.zeros(paths), items)[0])

    arrays = to_jax(jax, vols), to_jax(jax, blends)
    return jax_entrant(
        "JAX", jax, jax.value_and_grad(value), *arrays, jax.random.key(0, impl="rbg")
    )


def workload(device: torch.device, gradients: bool = True, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 14
    paths = scale << power
    arrays = (TIMES, SPOT * np.exp(LOG_SPOTS), VOLS, BLENDS)
    times, spots, vols, blends = (
        torch.tensor(x, dtype=torch.float32, device=device) for x in arrays
    )
    leaves = [vols.requires_grad_()] if gradients else []

    def fused(vols: Tensor = vols) -> Tensor:
        model = tad.mc.LocalVol(SPOT, RATE, times, spots, vols)
        return tad.mc.price(model, tad.mc.European(SPOT), 1.0, paths=paths, steps=STEPS).value

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, fused, leaves)
        if not gradients:
            return
        # Eager would keep 100 GiB of hats for its backward.
        compiled = torch.compile(_torch_steps, dynamic=False)
        yield torch_entrant("torch.compile", _looped(compiled, paths, blends), leaves)
        if jax := load_jax(device, float64=False):
            yield _jax_peer(jax, paths, blends, vols)

    work = "value and 672 gradients" if gradients else "the price alone"
    description = f"2^{power} paths x {STEPS} steps, float32, {work}"
    return Workload("local-vol", description, entrants(), tolerance=100 / paths**0.5)
