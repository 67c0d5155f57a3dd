"""Layer and batch normalisation."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._library import ops as raw
from ._arguments import HALVES, check_shapes, floating, promoted, shaped, widened
from ._elementwise import add, axpy, div, mul, sqrt
from ._lines import contiguous
from ._public import public
from ._settings import real_number


@public
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    x = widened(floating("layer_norm", input))
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"ops.layer_norm: input's shape must end with normalized_shape, {list(shape)}, "
            f"but is {list(x.shape)}"
        )
    check_shapes("layer_norm", shape, weight=weight, bias=bias)
    operands = [x, widened(weight), widened(bias)]
    if x.dtype in HALVES and any(
        each is not None and each.dtype is torch.float32 for each in operands
    ):
        operands = [None if each is None else each.float() for each in operands]
    if len(shape) > 1:
        operands = [None if each is None else each.flatten(-len(shape)) for each in operands]
    result: Tensor = raw._layer_norm.default(*operands, 1, 0, real_number("layer_norm", "eps", eps))
    result = shaped(result, x.shape) if len(shape) > 1 else result
    return result if result.dtype is x.dtype else result.to(x.dtype)


@public
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Over every axis but 1. In training it updates the running statistics, if there are any."""
    if floating("batch_norm", input).dim() < 2:
        raise ValueError(
            "ops.batch_norm: input must be [batch, channels, ...], "
            f"but has shape {list(input.shape)}"
        )
    named = {
        "running_mean": running_mean,
        "running_var": running_var,
        "weight": weight,
        "bias": bias,
    }
    check_shapes("batch_norm", input.shape[1:2], **named)
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError(
            "ops.batch_norm: running_mean and running_var come together, "
            "and only training can do without them"
        )
    for name, each in named.items():
        if each is not None and not each.is_floating_point():
            raise TypeError(f"ops.batch_norm: {name} must be floating, but is {each.dtype}")
    if not (eps > 0 if training else eps >= 0):
        raise ValueError(f"ops.batch_norm: eps must be positive, but is {eps}")
    x = input.float() if input.dtype in HALVES else input

    def by_channel(each: Tensor) -> Tensor:
        return each.to(x.dtype).reshape(each.shape[0], *[1] * (x.dim() - 2))

    count = math.prod((x.shape[0], *x.shape[2:]))
    if training and count == 1:
        raise ValueError(
            "ops.batch_norm: training needs more than one value in each channel, "
            f"but input has shape {list(x.shape)}"
        )
    if count == 0:  # its statistics would be NaN, and so would the gradients
        mean = variance = x.new_ones(())
    elif training:
        variance, mean = raw._moments.default(x, (1 << x.dim()) - 1 - (1 << (x.dim() - 2)))
        if running_mean is not None and running_var is not None:
            _update(running_mean, mean.detach(), momentum)
            _update(running_var, variance.detach() * count / (count - 1), momentum)
    else:
        assert running_mean is not None
        assert running_var is not None
        # The backward pass reads the mean, which training may have moved by then.
        mean, variance = contiguous(by_channel(running_mean)), by_channel(running_var)
    scale = div(1 if weight is None else by_channel(weight), sqrt(add(variance, eps)))
    tensors, constants, _ = promoted(
        "batch_norm", x, mean, scale, 0 if bias is None else by_channel(bias)
    )
    result: Tensor = raw._rescale.default(*tensors, 0.0, *constants)
    return result.to(input.dtype)


def _update(running: Tensor, latest: Tensor, momentum: float) -> None:
    with torch.no_grad():
        running.copy_(axpy(1 - momentum, running.to(latest.dtype), mul(latest.view(-1), momentum)))
