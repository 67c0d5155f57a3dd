"""Ops along one axis, and the copy that changes a layout."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import check_count
from .._library import ops as raw
from ._arguments import axis_bit, checked_dim, floating, widened
from ._elementwise import sub


def _along(label: str, op: Any, x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    x = floating(label, x, dtype)
    x = x if dtype else widened(x)
    bit = axis_bit(label, dim, x.dim())
    result: Tensor = op(x, bit) if x.dim() else op(x.unsqueeze(0), bit).squeeze(0)
    return result


def _implicit(x: Tensor, dim: int | None) -> int:
    """PyTorch's old choice of a softmax's axis."""
    return int(x.dim() not in (0, 1, 3)) if dim is None else dim


def softmax(input: Tensor, dim: int | None = None, *, dtype: torch.dtype | None = None) -> Tensor:
    return _along("softmax", raw._softmax.default, input, _implicit(input, dim), dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, *, dtype: torch.dtype | None = None
) -> Tensor:
    return _along("log_softmax", raw._log_softmax.default, input, _implicit(input, dim), dtype)


def cumsum(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    return _along("cumsum", raw._cumsum.default, input, dim, dtype)


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if floating("diff", input).dim() == 0:
        raise ValueError("ops.diff: input must have an axis, but is 0-d")
    dim, x = checked_dim("diff", dim, input.dim()), input
    if check_count("ops.diff", "n", n, 0) == 0:
        return contiguous(x)
    if prepend is not None or append is not None:
        x = torch.cat([each for each in (prepend, x, append) if each is not None], dim)
    before = (slice(None),) * dim
    for _ in range(n):
        x = sub(x[(*before, slice(1, None))], x[(*before, slice(None, -1))])
    return x


def contiguous(input: Tensor) -> Tensor:
    """A contiguous copy. A transposed input goes through tiles."""
    result: Tensor = raw._copy.default(floating("contiguous", input))
    return result


def transpose_copy(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return contiguous(floating("transpose_copy", input).transpose(dim0, dim1))


def permute_copy(input: Tensor, dims: Sequence[int]) -> Tensor:
    return contiguous(floating("permute_copy", input).permute(tuple(dims)))
