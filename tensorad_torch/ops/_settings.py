"""Arguments that a kernel takes as plain numbers. A tensor of one element will do for them."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._checks import check_count


def unwrapped(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) and value.numel() == 1 else value


def whole_number(label: str, name: str, value: Any, low: int = 1, high: int = 2**63 - 1) -> int:
    return check_count(f"ops.{label}", name, unwrapped(value), low, high)


def _may_vary(x: Tensor) -> bool:
    """A tensor inside one transform of `torch.func` hides what the outer ones want of it."""
    tangent = unpack_dual(x).tangent  # type: ignore[no-untyped-call]
    return (
        x.requires_grad or tangent is not None or torch._C._functorch.is_functorch_wrapped_tensor(x)
    )


def real_number(label: str, name: str, value: Any) -> float:
    """It has no derivative, so a tensor that may want one is refused."""
    if isinstance(value, Tensor):
        if _may_vary(value):
            raise TypeError(
                f"ops.{label}: {name} has no derivative, so it must be a number, "
                "but is a tensor under autograd or torch.func"
            )
        is_number = value.numel() == 1 and not value.is_complex()
    else:
        is_number = value is not None and not isinstance(value, str | complex | list | tuple)
    if not is_number:
        raise TypeError(f"ops.{label}: {name} must be a real number, but is {value!r:.60}")
    return float(value)
