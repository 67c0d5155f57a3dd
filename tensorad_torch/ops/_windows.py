"""Ops on a window that slides along the last axis."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from .._library import ops as raw
from ._arguments import HALVES, floating, shaped
from ._elementwise import mul
from ._lines import contiguous
from ._public import public
from ._settings import real_number, whole_number

Size: TypeAlias = int | Sequence[int]
_MOST = 2**30


def window_size(label: str, name: str, value: Any, low: int = 1) -> int:
    if isinstance(value, tuple | list) and len(value) == 1:
        value = value[0]
    if isinstance(value, torch.SymInt):
        value = int(value)
    return whole_number(label, name, value, low, _MOST)


def _check_lines(label: str, x: Tensor) -> None:
    if floating(label, x).dim() not in (2, 3):
        raise ValueError(
            f"ops.{label}: input must be [batch, channels, length] or [channels, length], "
            f"but has shape {list(x.shape)}"
        )


def _rows(x: Tensor, *more: int) -> Tensor:
    return x.reshape(math.prod(x.shape[:-1]), *more, x.shape[-1])


class _Pooling(NamedTuple):
    outputs: int
    taps: int
    stride: int
    padding: int
    dilation: int


def _pooling(
    label: str,
    x: Tensor,
    size: Size,
    stride: Size | None,
    padding: Size,
    dilation: Size,
    ceil_mode: bool,
) -> _Pooling:
    _check_lines(label, x)
    taps, dilation = (
        window_size(label, "kernel_size", size),
        window_size(label, "dilation", dilation),
    )
    is_default = stride is None or (isinstance(stride, tuple | list) and not stride)
    stride = taps if is_default else window_size(label, "stride", stride)
    padding, length = window_size(label, "padding", padding, 0), x.shape[-1]
    if 2 * padding > taps:
        raise ValueError(
            f"ops.{label}: padding must be at most half of kernel_size, {taps}, but is {padding}"
        )
    span = (taps - 1) * dilation + 1
    last_start = length + 2 * padding - span
    if ceil_mode:  # one more window may start in the input, and run past the padding
        last_start = min(last_start + stride - 1, length + padding - 1)
    if last_start < 0 or length == 0:
        raise ValueError(
            f"ops.{label}: a window spans {span} elements, "
            f"but the input has {length} and a padding of {padding}"
        )
    return _Pooling(last_start // stride + 1, taps, stride, padding, dilation)


@public
def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    pool = _pooling("avg_pool1d", input, kernel_size, stride, padding, 1, ceil_mode)
    counts_differ = ceil_mode or (pool.padding > 0 and not count_include_pad)
    x = input.float() if counts_differ and input.dtype in HALVES else input
    result: Tensor = raw._correlate.default(_rows(x, 1, 1), None, None, 1, *pool, 1 / pool.taps)
    if counts_differ:
        margin = pool.padding if count_include_pad else 0
        starts = torch.arange(pool.outputs, device=x.device) * pool.stride - pool.padding
        counts = (starts + pool.taps).clamp(max=x.shape[-1] + margin) - starts.clamp(min=-margin)
        result = mul(result, pool.taps / counts.to(x.dtype)).to(input.dtype)
    return shaped(result, (*x.shape[:-1], pool.outputs))


@public
def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    pool = _pooling("max_pool1d", input, kernel_size, stride, padding, dilation, ceil_mode)
    values, indices = raw._max_pool.default(_rows(input), *pool)
    shape = (*input.shape[:-1], pool.outputs)
    values = shaped(values, shape)
    return (values, indices.view(shape)) if return_indices else values


def _check_has_axis(label: str, x: Tensor) -> None:
    if floating(label, x).dim() == 0:
        raise ValueError(f"ops.{label}: x must have an axis, but is 0-d")


@public
def moving_sum(x: Tensor, window: int) -> Tensor:
    """Along the last axis, the sum of each element and the `window - 1` before it.

    Each sum is taken afresh, so a large or NaN element spoils only the windows that hold it.
    """
    _check_has_axis("moving_sum", x)
    window = window_size("moving_sum", "window", window)
    pool = _Pooling(x.shape[-1], window, 1, window - 1, 1)
    result: Tensor = raw._correlate.default(_rows(x, 1, 1), None, None, 1, *pool, 1.0)
    return shaped(result, x.shape)


@public
def stencil1d(x: Tensor, weights: Tensor | Sequence[float], iterations: int = 1) -> Tensor:
    """Along the last axis, `y[i] = sum(weights[k] * x[i + k - len(weights) // 2])`, with zeros
    beyond the ends, `iterations` times over. The number of weights is odd."""
    _check_has_axis("stencil1d", x)
    if not isinstance(weights, Tensor):
        numbers = [real_number("stencil1d", "a weight in a list", each) for each in weights]
        weights = torch.tensor(numbers, dtype=x.dtype, device=x.device)
    if weights.dim() != 1 or weights.shape[0] % 2 == 0 or weights.is_complex():
        raise ValueError(
            "ops.stencil1d: weights must be an odd number of real numbers, "
            "so that one is the centre, "
            f"but are {weights.dtype} of shape {list(weights.shape)}"
        )
    if whole_number("stencil1d", "iterations", iterations, 0) == 0:
        return contiguous(x)
    taps, lines = weights.shape[0], _rows(x, 1, 1)
    weights = weights.to(x.dtype).reshape(1, 1, 1, taps)
    for _ in range(iterations):
        lines = raw._correlate.default(lines, weights, None, 1, x.shape[-1], taps, 1, taps // 2, 1)
    return shaped(lines, x.shape)
