"""Convolutions over lines and images."""

import math
from typing import NamedTuple

from torch import Tensor

from .._checks import choose
from .._library import ops as raw
from ._arguments import check_shapes, floating, lowered, shaped
from ._public import public
from ._windows import Size, window_size


class _Axis(NamedTuple):
    outputs: int
    stride: int
    padding: int  # before the start
    dilation: int


def _per_axis(label: str, name: str, value: Size, count: int, low: int = 1) -> list[int]:
    is_each = isinstance(value, tuple | list) and len(value) == count
    values = value if is_each else [value] * count
    return [window_size(label, name, x, low) for x in values]  # type: ignore[union-attr]


def _axes(
    label: str, x: Tensor, weight: Tensor, stride: Size, padding: Size | str, dilation: Size
) -> list[_Axis]:
    count = weight.dim() - 2
    strides = _per_axis(label, "stride", stride, count)
    dilations = _per_axis(label, "dilation", dilation, count)
    reaches = [(taps - 1) * step for taps, step in zip(weight.shape[2:], dilations, strict=True)]
    if isinstance(padding, str):
        all_zeros = choose(
            f"ops.{label}", "padding", padding, {"valid": [0] * count, "same": reaches}
        )
        if padding == "same" and strides != [1] * count:
            raise ValueError(f"ops.{label}: padding 'same' needs a stride of 1, but it is {stride}")
    else:
        all_zeros = [2 * each for each in _per_axis(label, "padding", padding, count, 0)]
    axes = []
    for length, zeros, reach, step, spacing in zip(
        x.shape[-count:], all_zeros, reaches, strides, dilations, strict=True
    ):
        if length + zeros <= reach:
            raise ValueError(
                f"ops.{label}: the weight spans {reach + 1} elements, "
                f"but the padded input has {length + zeros}"
            )
        axes.append(_Axis((length + zeros - reach - 1) // step + 1, step, zeros // 2, spacing))
    return axes


def _grouped(
    label: str, sides: tuple[str, ...], x: Tensor, weight: Tensor, bias: Tensor | None, groups: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The operands with an axis for the groups, and the input with one for the batch."""
    count, names = len(sides), ", ".join(sides)
    if floating(label, x).dim() - count not in (1, 2):
        raise ValueError(
            f"ops.{label}: input must be [batch, channels, {names}] or [channels, {names}], "
            f"but has shape {list(x.shape)}"
        )
    groups, channels = window_size(label, "groups", groups), x.shape[-count - 1]
    if (
        floating(label, weight).dim() != count + 2
        or weight.shape[1] * groups != channels
        or weight.shape[0] % groups
        or not math.prod(weight.shape[2:])
    ):
        raise ValueError(
            f"ops.{label}: weight must be [filters, channels / groups, {names}], "
            "with filters a multiple of groups, "
            f"but has shape {list(weight.shape)} for {channels} channels in {groups} group(s)"
        )
    filters, each, *taps = weight.shape
    check_shapes(label, (filters,), bias=bias)
    return (
        lowered(x).reshape(math.prod(x.shape[: -count - 1]), groups, each, *x.shape[-count:]),
        lowered(weight).reshape(groups, filters // groups, each, *taps),
        None if bias is None else lowered(bias).reshape(1, groups, filters // groups, *[1] * count),
    )


@public
def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    operands = _grouped("conv1d", ("length",), input, weight, bias, groups)
    ((outputs, *steps),) = _axes("conv1d", input, weight, stride, padding, dilation)
    _, filters, _, taps = operands[1].shape
    result: Tensor = raw._correlate.default(*operands, filters, outputs, taps, *steps)
    return shaped(result, (*input.shape[:-2], weight.shape[0], outputs))


@public
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    operands = _grouped("conv2d", ("height", "width"), input, weight, bias, groups)
    (rows, *down), (columns, *across) = _axes("conv2d", input, weight, stride, padding, dilation)
    result: Tensor = raw._correlate_images.default(*operands, rows, columns, *down, *across)
    return shaped(result, (*input.shape[:-3], weight.shape[0], rows, columns))
