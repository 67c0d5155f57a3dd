"""Zero-coupon bonds: a large portfolio, and calls on 8 elements."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import jax_entrant, load_jax, to_jax, torch_entrant, torch_peers
from .measure import OURS, Entrant, Workload


def plain_price(face: Tensor, maturity: Tensor, rate: Tensor, spread: Tensor) -> Tensor:
    return face * torch.exp(-(rate + spread) * maturity)


def fused_total(*bonds: Tensor) -> Tensor:
    return tad.bonds.zero_coupon_portfolio(*bonds).value


def plain_total(*bonds: Tensor) -> Tensor:
    return plain_price(*bonds).sum()


def portfolio(device: torch.device, scale: int = 1) -> Workload:
    power = 26 if device.type == "cuda" else 24
    leaves = [torch.rand(scale << power, device=device, requires_grad=True) for _ in range(4)]

    def entrants() -> Iterator[Entrant]:
        yield torch_entrant(OURS, fused_total, leaves)
        yield from torch_peers(plain_total, leaves)
        if jax := load_jax(device, float64=False):

            def total(face: Any, maturity: Any, rate: Any, spread: Any) -> Any:
                return (face * jax.numpy.exp(-(rate + spread) * maturity)).sum()

            def with_gradients(*bonds: Any) -> tuple[Any, ...]:
                value, gradients = jax.value_and_grad(total, range(4))(*bonds)
                return value, *gradients

            yield jax_entrant("JAX", jax, with_gradients, *(to_jax(jax, x) for x in leaves))

    # Forward reads four arrays; backward reads them again and returns four gradients.
    description = f"2^{power} bonds, float32, the total and 4 gradients"
    return Workload("zero-coupon", description, entrants(), 1e-4, 12 * leaves[0].nbytes)
