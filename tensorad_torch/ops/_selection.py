"""Ops that look up, choose, reorder or count elements."""

import math
from typing import Any

import torch
from torch import Tensor

from .._checks import refuse_unsupported
from .._library import ops as raw
from ._arguments import Operand, checked_dim, floating, promoted, shaped
from ._public import public
from ._reductions import amax, amin
from ._settings import real_number, unwrapped, whole_number

_NO_PADDING = -1


@public
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """An index that is out of range raises on the CPU, and gives a row of NaN on a GPU."""
    refuse_unsupported(
        "ops.embedding",
        max_norm=max_norm is not None,
        scale_grad_by_freq=scale_grad_by_freq,
        sparse=sparse,
    )
    if not isinstance(input, Tensor) or input.dtype not in (torch.int64, torch.int32):
        found = input.dtype if isinstance(input, Tensor) else type(input).__name__
        raise TypeError(f"ops.embedding: input must be an int64 or int32 tensor, but is {found}")
    if floating("embedding", weight).dim() != 2:
        raise ValueError(
            f"ops.embedding: weight must be [rows, width], but has shape {list(weight.shape)}"
        )
    rows, width = weight.shape
    padding = _NO_PADDING
    if padding_idx is not None:
        padding = whole_number("embedding", "padding_idx", padding_idx, -rows, rows - 1)
        padding += rows if padding < 0 else 0
    result: Tensor = raw._embedding.default(
        weight[None], input.long().reshape(1, input.numel()), padding
    )
    return shaped(result, (*input.shape, width))


@public
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """If `min` equals `max`, the range is the input's own. One that is not finite gives NaN."""
    x = floating("histc", input).detach().reshape(1, input.numel())
    bins = whole_number("histc", "bins", bins)
    min, max = (real_number("histc", "a limit", unwrapped(each)) for each in (min, max))
    limits = (amin(x, 1, True), amax(x, 1, True)) if min == max and x.numel() else (None, None)
    counts: Tensor = raw._histc.default(x, *limits, bins, min, max)
    return shaped(counts, (bins,))


@public
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """The result is always in order, and the first of equal elements comes first."""
    dim = checked_dim("topk", dim, floating("topk", input).dim())
    x = input.transpose(dim, -1) if input.dim() else input[None]
    *others, length = x.shape
    k = whole_number("topk", "k", k, 0, length)
    if not input.dim() and k == 0:
        raise ValueError("ops.topk: k must be 1 for a 0-d input, but is 0")
    values, indices = raw._topk.default(x.reshape(math.prod(others), length), k, int(not largest))

    def placed(lines: Tensor) -> Tensor:
        return (
            lines.view(*others, k).transpose(dim, -1).contiguous()
            if input.dim()
            else lines.view(())
        )

    values, indices = placed(values), placed(indices)
    values = shaped(values, values.shape)
    return torch.return_types.topk((values, indices))


@public
def partition(x: Tensor, pivot: Operand) -> tuple[Tensor, Tensor]:
    """The elements below `pivot` and then the rest, each in their order, and how many are below."""
    if floating("partition", x).dim() != 1 or (isinstance(pivot, Tensor) and pivot.dim() != 0):
        shapes = [list(each.shape) for each in (x, pivot) if isinstance(each, Tensor)]
        raise ValueError(
            f"ops.partition: it takes a vector and one number, but got shapes {shapes}"
        )
    (_, given), (_, constant), _ = promoted("partition", x, pivot, rounds=True)
    given = None if given is None else given.detach().to(x.device).reshape(1)
    values, _, below = raw._partition.default(x[None], given, constant)
    return shaped(values, x.shape), shaped(below, ())
