"""Turns a function into an entrant that computes its value and gradients."""

import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .measure import OURS, Entrant


def torch_entrant(name: str, function: Callable[..., Any], leaves: Sequence[Tensor]) -> Entrant:
    """`function` gives the scalar to differentiate, or a tuple that ends with it.

    Without leaves, only the function is run.
    """

    def run() -> tuple[Tensor, ...]:
        outputs = function(*leaves)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return outputs + torch.autograd.grad(outputs[-1], leaves) if leaves else outputs

    return Entrant(name, run)


def torch_peers(
    function: Callable[..., Any], leaves: Sequence[Tensor], form: str = ""
) -> Iterator[Entrant]:
    yield torch_entrant(f"torch eager{form}", function, leaves)
    yield torch_entrant(f"torch.compile{form}", torch.compile(function, dynamic=False), leaves)


def load_jax(device: torch.device, float64: bool) -> Any:
    """JAX on this device, or None if it is not installed for it."""
    if importlib.util.find_spec("jax") is None:
        return None
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", float64)
    return jax if (jax.default_backend() == "gpu") == (device.type == "cuda") else None


def jax_entrant(name: str, jax: Any, function: Callable[..., Any], *arguments: Any) -> Entrant:
    compiled = jax.jit(function)
    return Entrant(name, lambda: jax.block_until_ready(compiled(*arguments)), uses_torch=False)


def to_jax(jax: Any, tensor: Tensor) -> Any:
    return jax.numpy.asarray(tensor.detach().cpu().numpy())


def leaves_of(device: torch.device, *values: Any) -> list[Tensor]:
    return [torch.tensor(x, device=device, requires_grad=True) for x in values]


def with_plain_peers(
    fused: Callable[..., Tensor],
    plain: Callable[..., Any],
    shape: tuple[int, ...],
    leaves: Sequence[Tensor],
) -> Iterator[Entrant]:
    """`plain` takes an array library, normal draws of that shape, and the leaves."""
    device = leaves[0].device
    yield torch_entrant(OURS, fused, leaves)
    yield from torch_peers(lambda *x: plain(torch, torch.randn(shape, device=device), *x), leaves)
    if jax := load_jax(device, float64=False):

        def run(x: Any, key: Any) -> tuple[Any, ...]:
            own = partial(plain, jax.numpy, jax.random.normal(key, shape))
            value, gradients = jax.value_and_grad(lambda y: own(*y))(x)
            return value, *gradients

        yield jax_entrant(
            "JAX", jax, run, [to_jax(jax, x) for x in leaves], jax.random.key(0, impl="rbg")
        )
