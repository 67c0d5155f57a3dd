"""A European call under Heston's QE scheme, with seven Greeks.

Like TensorAD, the peers integrate the spot's own noise exactly, and so draw one number a step.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import jax_entrant, load_jax, torch_entrant
from .measure import OURS, Entrant, Workload

STEPS, STRIKE = 252, 100.0
SPOT_RATE_V0_KAPPA_THETA_XI_RHO = (100.0, 0.03, 0.04, 1.5, 0.04, 0.3, -0.7)
COMPILED_STEPS = 4  # at a time


def _step(xp: Any, ndtr: Callable[[Any], Any], p: Any, state: Any, z: Any) -> tuple[Any, ...]:
    """The state is the variance, the log spot's mean, and its variance."""
    (kappa, theta, xi, rho), (v, mean, hidden), dt = p[3:], state, 1 / STEPS
    e = xp.exp(-kappa * dt)
    m = theta + (v - theta) * e
    psi = xi * xi * (1 - e) / kappa * (v * e + theta * (1 - e) / 2) / (m * m)
    tilt = rho / xi * (1 + kappa * dt / 2) - rho * rho * dt / 4
    t = 2 / psi.clip(0, 1.5)
    b2 = t - 1 + xp.sqrt(t * (t - 1))
    a = m / (1 + b2)
    chance = 2 / (psi.clip(1.5, 1e30) + 1)
    narrow, room = psi < 1.5, 1 - 2 * tilt * a
    tail = xp.log(chance / ndtr(-z)).clip(0, 1e30) * m / chance
    w = xp.where(narrow, a * (xp.sqrt(b2) + z) ** 2, tail)
    moment = xp.where(narrow, room, (1 + tilt * m / (1 - tilt * m / chance)) ** -2)
    lean = tilt * w - xp.where(narrow, tilt * b2 * a / room, 0.0) + xp.log(moment) / 2
    return w, mean + lean, hidden + (1 - rho * rho) * dt / 2 * (v + w)


def _value(xp: Any, ndtr: Callable[[Any], Any], p: Any, state: Any) -> Any:
    forward, deviation = p[0] * xp.exp(state[1] + p[1]), xp.sqrt(state[2])
    d1 = xp.log(forward / STRIKE) / deviation + deviation / 2
    return xp.exp(-p[1]) * (forward * ndtr(d1) - STRIKE * ndtr(d1 - deviation)).mean()


def _torch_steps(p: tuple[Tensor, ...], state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    for _ in range(COMPILED_STEPS):
        state = _step(torch, torch.special.ndtr, p, state, torch.randn_like(state[0]))
    return state


def _looped(steps: Callable[..., Any], paths: int) -> Callable[..., Tensor]:
    def value(*p: Tensor) -> Tensor:
        zeros = torch.zeros(paths, device=p[0].device)
        state = (p[2] + zeros, p[2] * zeros, p[2] * zeros)
        for _ in range(STEPS // COMPILED_STEPS):
            state = steps(p, state)
        return _value(torch, torch.special.ndtr, p, state)

    return value


def _jax_peers(jax: Any, paths: int) -> Iterator[Entrant]:
    jnp, ndtr = jax.numpy, jax.scipy.special.ndtr

    def value(p: Any, key: Any) -> Any:
        @jax.checkpoint  # or reverse mode would keep over 40 GiB
        def advance(state: Any, own: Any) -> tuple[Any, None]:
            return _step(jnp, ndtr, p, state, jax.random.normal(own, (paths,))), None

        zeros, keys = jnp.zeros(paths), jax.random.split(key, STEPS)
        return _value(
            jnp, ndtr, p, jax.lax.scan(advance, (p[2] + zeros, zeros, zeros), keys, unroll=4)[0]
        )

    def forward(p: Any, key: Any) -> tuple[Any, ...]:
        gradient, price = jax.jacfwd(lambda q: (value(q, key),) * 2, has_aux=True)(p)
        return price, *gradient

    def reverse(p: Any, key: Any) -> tuple[Any, ...]:
        price, gradient = jax.value_and_grad(value)(p, key)
        return price, *gradient

    arguments = jnp.array(SPOT_RATE_V0_KAPPA_THETA_XI_RHO), jax.random.key(0, impl="rbg")
    yield jax_entrant("JAX, forward", jax, forward, *arguments)
    yield jax_entrant("JAX, reverse", jax, reverse, *arguments)


def workload(device: torch.device, scale: int = 1) -> Workload:
    power = 20 if device.type == "cuda" else 14
    paths = scale << power
    leaves = [
        torch.tensor(x, device=device, requires_grad=True) for x in SPOT_RATE_V0_KAPPA_THETA_XI_RHO
    ]

    def fused(*p: Tensor) -> Tensor:
        call = tad.mc.European(STRIKE)
        return tad.mc.price(tad.mc.Heston(*p), call, 1.0, paths=paths, steps=STEPS).value

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, fused, leaves)
        yield torch_entrant("torch eager", _looped(_torch_steps, paths), leaves)
        yield torch_entrant(
            "torch.compile", _looped(torch.compile(_torch_steps, dynamic=False), paths), leaves
        )
        if jax := load_jax(device, float64=False):
            yield from _jax_peers(jax, paths)

    description = f"QE scheme, 2^{power} paths x {STEPS} steps, float32, value and 7 Greeks"
    # Each entrant has its own draws, and the Greek by rho is small beside its noise.
    return Workload("heston", description, entrants(), tolerance=60 / paths**0.5, least_scale=2.0)
