"""Gradient clipping."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ._elementwise import add, clamp, div
from ._public import public
from ._reductions import norm


@public
@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients in place so that their joint norm is at most `max_norm`, and returns the
    norm that they had. `foreach` chooses how PyTorch works, and changes no result."""
    parameters = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [x.grad for x in parameters if x.grad is not None]
    if not grads:
        return torch.tensor(0.0)
    order = float(norm_type)
    total = norm(torch.stack([norm(x, order).to(grads[0].device) for x in grads]), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"ops.clip_grad_norm_: the norm of order {order:g} is {total.item()}")
    factor = clamp(div(float(max_norm), add(total, 1e-6)), max=1.0)
    for device in {x.device for x in grads}:
        torch._foreach_mul_([x for x in grads if x.device == device], factor.to(device))
    return total
