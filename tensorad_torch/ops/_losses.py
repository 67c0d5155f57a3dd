"""Losses. A mean or a sum is taken in the pass that computes the terms."""

import warnings
from typing import Any

import torch
from torch import Tensor

from .._checks import choose, refuse_unsupported
from .._library import ops as raw
from ._arguments import (
    HALVES,
    Operand,
    check_shapes,
    common_dtype,
    floating,
    promoted,
    shaped,
    widened,
)
from ._elementwise import axpy, div, mul, neg
from ._lines import log_softmax
from ._public import public
from ._reductions import mean, sum
from ._settings import real_number, whole_number

_MODES = {"none": None, "sum": 0, "mean": 1}


def _mode(label: str, size_average: object, reduce: object, reduction: str) -> int | None:
    refuse_unsupported(
        f"ops.{label}", size_average=size_average is not None, reduce=reduce is not None
    )
    return choose(f"ops.{label}", "reduction", reduction, _MODES)


def _loss(label: str, terms: Any, total: Any, mode: int | None, *values: Operand) -> Tensor:
    """The values are the input, the target and any weights. Weights do not decide the dtype."""
    x, y, *weights = (widened(each, also_on_cpu=True) for each in values)
    tensors, constants, _ = promoted(label, x, y, *weights)
    rank = max(each.dim() for each in tensors if each is not None)
    if mode is None:
        result: Tensor = terms(*tensors, 0.0, *constants)
    else:
        result = total(*tensors, (1 << rank) - 1, mode, 1, *constants)
    return result if result.dtype is x.dtype else result.to(common_dtype(label, (x, y), True))


@public
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    mode = _mode("mse_loss", size_average, reduce, reduction)
    if not torch.compiler.is_compiling() and input.shape != target.shape:
        shapes = f"{list(input.shape)} and {list(target.shape)}"
        warnings.warn(f"ops.mse_loss: input and target broadcast, from {shapes}", stacklevel=2)
    ops = raw._squared_error.default, raw._squared_error_sum.default
    if weight is None:
        return _loss("mse_loss", *ops, mode, input, target)
    check_shapes("mse_loss", input.shape, weight=weight)
    terms = mul(_loss("mse_loss", *ops, None, input, target), weight)
    if mode is None:
        return terms
    return div(mean(terms), mean(weight.to(terms.dtype))) if mode else sum(terms)


def _broadcasts_to(shape: torch.Size, whole: torch.Size) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(own in (size, 1) for own, size in pairs)


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    label = "binary_cross_entropy_with_logits"
    mode = _mode(label, size_average, reduce, reduction)
    check_shapes(label, floating(label, input).shape, target=target)
    weights = [1.0 if x is None else x for x in (weight, pos_weight)]
    for name, x in zip(("weight", "pos_weight"), weights, strict=True):
        if isinstance(x, Tensor) and not _broadcasts_to(x.shape, input.shape):
            raise ValueError(
                f"ops.{label}: {name} must broadcast to {list(input.shape)}, "
                f"but has shape {list(x.shape)}"
            )
    return _loss(
        label, raw._logit_loss.default, raw._logit_loss_sum.default, mode, input, target, *weights
    )


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`target` holds classes, or probabilities in input's shape.

    A class that is out of range raises on the CPU, and gives NaN on a GPU.
    """
    mode = _mode("cross_entropy", size_average, reduce, reduction)
    x = widened(floating("cross_entropy", input), also_on_cpu=True)
    label_smoothing = real_number("cross_entropy", "label_smoothing", label_smoothing)
    if not 0 <= label_smoothing <= 1:
        raise ValueError(
            f"ops.cross_entropy: label_smoothing must be from 0 to 1, but is {label_smoothing}"
        )
    ignore_index = whole_number("cross_entropy", "ignore_index", ignore_index, -(2**63))
    if x.dim() == 0:
        raise ValueError("ops.cross_entropy: input must have an axis of classes, but is 0-d")
    dim = min(x.dim() - 1, 1)
    check_shapes("cross_entropy", (x.shape[dim],), weight=weight)
    if weight is not None:
        weight = weight.to(x.dtype).view(x.shape[dim], *[1] * (x.dim() - 1 - dim))
    if target.is_floating_point():
        refuse_unsupported("ops.cross_entropy, with probabilities", ignore_index=ignore_index >= 0)
        return _against_probabilities(x, dim, target, weight, mode, label_smoothing)

    shape = (*x.shape[:dim], *x.shape[dim + 1 :])
    if target.dtype not in (torch.int64, torch.uint8):
        raise TypeError(f"ops.cross_entropy: target must be int64 or floating, not {target.dtype}")
    if x.dim() == 1 and target.shape == (1,):
        target = target.squeeze(0)
    check_shapes("cross_entropy", shape, target=target)
    axes = 1 << (x.dim() - 1 - dim)
    losses, shares = raw._cross_entropy.default(
        x, target.long().unsqueeze(dim), weight, axes, ignore_index, label_smoothing
    )
    if mode is None:
        result: Tensor = shaped(losses, shape)
    else:
        result = div(sum(losses), sum(shares)) if mode else sum(losses)
    return result.to(x.dtype)


def _against_probabilities(
    x: Tensor, dim: int, target: Tensor, weight: Tensor | None, mode: int | None, smoothing: float
) -> Tensor:
    check_shapes("cross_entropy, with probabilities", x.shape, target=target)
    dtype = torch.promote_types(x.dtype, target.dtype)
    wide = torch.float32 if dtype in HALVES else dtype
    shares = target.to(wide)
    if smoothing > 0:
        shares = axpy(1 - smoothing, shares, smoothing / max(x.shape[dim], 1))
    if weight is not None:
        shares = mul(shares, weight)
    losses = neg(
        raw._mul_sum.default(
            log_softmax(x, dim, dtype=wide), shares, 1 << (x.dim() - 1 - dim), drops_axes=1
        )
    )
    return (losses if mode is None else mean(losses) if mode else sum(losses)).to(dtype)
