"""Checks of values on the host. Each error names the call, the argument, the rule and the value."""

import math
import numbers
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_compiling

_Choice = TypeVar("_Choice")


class Rule(NamedTuple):
    """`holds` takes a number, an array or a tensor, and must be false for NaN."""

    wording: str
    holds: Callable[[Any], Any]
    hint: Callable[[float], str] = lambda _: ""


def _percent_hint(value: float) -> str:
    if not math.isfinite(value):
        return ""
    return f"; if that is {value:g} percent, pass {value / 100:g}"


FINITE = Rule("finite", lambda x: abs(x) < math.inf)
NON_NEGATIVE = Rule("finite and not negative", lambda x: (x >= 0) & (x < math.inf))
POSITIVE = Rule("finite and positive", lambda x: (x > 0) & (x < math.inf))
DECIMAL_RATE = Rule("a decimal from -1 to 1", lambda x: abs(x) <= 1, _percent_hint)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def host_array(label: str, name: str, value: object) -> NDArray[Any]:
    """Real numbers as a NumPy array. A tensor is copied from its device, which synchronises."""
    if isinstance(value, Tensor):
        return value.detach().cpu().double().numpy()
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise ValueError(f"{label}: {name} has masked elements; fill or drop them")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        has_tensors = isinstance(value, list | tuple) and any(isinstance(x, Tensor) for x in value)
        cause = "join tensors with torch.stack" if has_tensors else error
        raise TypeError(
            f"{label}: {name} must be a number, a tensor or an array of numbers ({cause})"
        ) from None
    if array.dtype.kind == "O" and all(_is_number(x) for x in array.flat):  # from pandas
        array = array.astype(np.float64)
    if array.dtype.kind not in "iuf":
        raise TypeError(
            f"{label}: {name} must be a number, a tensor or an array of numbers, "
            f"but is {type(value).__name__} {value!r:.60}"
        )
    return array


def element(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def first_true(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def check_values(label: str, name: str, value: object, rule: Rule) -> None:
    """Raises for the first element that breaks the rule. Tensors are read too."""
    if isinstance(value, float | int):
        if type(value) is not bool and rule.holds(value):
            return
    elif is_compiling():  # arrays are traced as tensors, whose values cannot be read
        return
    array = host_array(label, name, value)
    broken = ~np.asarray(rule.holds(array))
    if broken.any():
        index = first_true(broken)
        found = float(array[index])
        raise ValueError(
            f"{label}: {element(name, index)} must be {rule.wording}, "
            f"but is {found:g}{rule.hint(found)}"
        )


def check_rising(label: str, name: str, knots: object) -> None:
    """Along the last axis."""
    values = np.atleast_1d(host_array(label, name, knots))
    falls = np.diff(values) <= 0
    if falls.any():
        *row, k = first_true(falls)
        raise ValueError(
            f"{label}: {name} must rise, but {element(name, (*row, k + 1))} is "
            f"{values[(*row, k + 1)]:g} after {values[(*row, k)]:g}"
        )


def check_unless_tensor(label: str, name: str, value: object, rule: Rule) -> None:
    """Reading a tensor would stall the GPU, so the kernels give NaN for its bad values instead."""
    if not isinstance(value, Tensor):
        check_values(label, name, value, rule)


def check_count(label: str, name: str, value: Any, low: int = 1, high: int = 2**63 - 1) -> int:
    if type(value) is not int and (type(value) is bool or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{label}: {name} must be an integer, but is {value!r}")
    count = int(value)
    if not low <= count <= high:
        raise ValueError(f"{label}: {name} must be from {low} to {high}, but is {count}")
    return count


def may_vary(x: Tensor) -> bool:
    """Whether reading it as a constant could lose a derivative. A tensor inside one transform of
    `torch.func` hides what the outer ones want of it."""
    tangent = unpack_dual(x).tangent  # type: ignore[no-untyped-call]
    return (
        x.requires_grad or tangent is not None or torch._C._functorch.is_functorch_wrapped_tensor(x)
    )


def choose(label: str, name: str, value: object, choices: Mapping[str, _Choice]) -> _Choice:
    if not isinstance(value, str) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise ValueError(f"{label}: {name} must be one of {allowed}, but is {value!r}")
    return choices[value]


def refuse_unsupported(label: str, **used: bool) -> None:
    """Arguments of the interface that this release cannot honour raise; none is ignored."""
    for name, is_used in used.items():
        if is_used:
            raise NotImplementedError(f"{label}: only the default of {name} is supported")
