"""Brings numbers, arrays and tensors to one floating dtype, as PyTorch would promote them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ._checks import FINITE, Rule, check_values, host_array

Numeric: TypeAlias = Tensor | float | NDArray[Any] | Sequence[Any]
DeviceLike: TypeAlias = torch.device | str | int

CPU = torch.device("cpu")
_ONE_PRICING_DTYPE = ({torch.float32}, {torch.float64})


def check_dtype(label: str, dtype: torch.dtype) -> torch.dtype:
    if dtype not in (torch.float32, torch.float64):
        raise TypeError(f"{label}: dtype must be torch.float32 or torch.float64, but is {dtype}")
    return dtype


def common_dtype(values: Iterable[object], fallback: torch.dtype | None = None) -> torch.dtype:
    """Floating tensors and arrays decide, 0-d ones only among themselves. Halves become float32."""
    best = 0  # 1, 2: a 0-d float32, float64; 3, 4: the same with dimensions
    for value in values:
        if isinstance(value, np.ndarray) and torch.compiler.is_compiling():
            value = torch.from_numpy(value)  # the compiler cannot read an array's dtype
        if isinstance(value, Tensor):
            if value.is_floating_point():
                best = max(best, 1 + (value.dtype is torch.float64) + (2 if value.dim() else 0))
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            best = max(best, 1 + (value.itemsize >= 8) + (2 if value.ndim else 0))
    if best == 0:
        best = 2 if (fallback or torch.get_default_dtype()) is torch.float64 else 1
    return torch.float32 if best % 2 else torch.float64


def common_device(values: Iterable[object]) -> torch.device:
    """That of the first tensor that is off the CPU. The ops reject real mixtures."""
    device = None
    for value in values:
        if isinstance(value, Tensor):
            if not value.is_cpu:
                return value.device
            device = CPU
    return device or torch.empty(0).device


def to_tensor(
    label: str,
    name: str,
    value: Numeric,
    dtype: torch.dtype,
    device: torch.device,
    rule: Rule = FINITE,
) -> Tensor:
    """A tensor is cast and stays where it is. A number stays on the host, to be passed by value."""
    if isinstance(value, Tensor):
        if value.dtype is dtype:
            return value
        if value.is_complex() or value.dtype is torch.bool:
            raise TypeError(f"{label}: {name} must hold real numbers, but is {value.dtype}")
        return value.to(dtype)
    check_values(label, name, value, rule)
    compiling = torch.compiler.is_compiling()
    if isinstance(value, float | int):
        return torch.full((), value, dtype=dtype, device=device if compiling else CPU)
    if compiling:
        return torch.as_tensor(value, dtype=dtype, device=device)
    array = torch.from_numpy(host_array(label, name, value).astype(np.float64, order="C"))
    # A CUDA graph would replay the copy from freed memory; a blocking copy makes its capture raise.
    queued = device.type == "cuda" and not torch.cuda.is_current_stream_capturing()
    return array.to(device, dtype, non_blocking=queued)


def promote(label: str, values: Mapping[str, Numeric]) -> list[Tensor]:
    ready = [x for x in values.values() if isinstance(x, Tensor)]
    if len(ready) == len(values) and {x.dtype for x in ready} in _ONE_PRICING_DTYPE:
        return ready
    dtype, device = common_dtype(values.values()), common_device(values.values())
    tensors = [to_tensor(label, name, value, dtype, device) for name, value in values.items()]
    if device != CPU and all(tensor.is_cpu for tensor in tensors):
        tensors[0] = tensors[0].to(device)  # only numbers were given, and the default is a GPU
    return tensors


def target_of(
    label: str, dtype: torch.dtype, device: torch.device, *args: Any, **kwargs: Any
) -> tuple[torch.dtype, torch.device]:
    """Where `Tensor.to(*args, **kwargs)` would take a tensor of this dtype and device."""
    moved = torch.empty(0, dtype=dtype, device=device).to(*args, **kwargs)
    return check_dtype(label, moved.dtype), moved.device
