"""Arguments that a kernel takes as plain numbers. A tensor of one element will do for them."""

from typing import Any

from torch import Tensor

from .._checks import check_count, may_vary

_NOT_REAL = (type(None), str, complex, list, tuple)


def unwrapped(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) and value.numel() == 1 else value


def whole_number(label: str, name: str, value: Any, low: int = 1, high: int = 2**63 - 1) -> int:
    return check_count(f"ops.{label}", name, unwrapped(value), low, high)


def real_number(label: str, name: str, value: Any) -> float:
    """It has no derivative, so a tensor that may want one is refused."""
    if isinstance(value, Tensor):
        if may_vary(value):
            raise TypeError(
                f"ops.{label}: {name} has no derivative, so it must be a number, "
                "but is a tensor under autograd or torch.func"
            )
        is_number = value.numel() == 1 and not value.is_complex()
    else:
        is_number = not isinstance(value, _NOT_REAL)
    if not is_number:
        raise TypeError(f"ops.{label}: {name} must be a real number, but is {value!r:.60}")
    return float(value)
