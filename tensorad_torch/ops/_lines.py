"""Ops along one axis, and the copy that changes a layout."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._library import ops as raw
from ._arguments import axis_bit, check_shapes, checked_dim, floating, shaped, widened
from ._elementwise import sub
from ._public import public
from ._settings import whole_number


def _along(label: str, op: Any, x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    x = floating(label, x, dtype)
    x = x if dtype else widened(x)
    bit = axis_bit(label, dim, x.dim())
    result: Tensor = op(x, bit) if x.dim() else op(x.unsqueeze(0), bit).squeeze(0)
    return result


def _softmax(
    label: str, op: Any, x: Tensor, dim: int | None, third: object, dtype: torch.dtype | None
) -> Tensor:
    """The third argument is a dtype in `torch`, and the depth of a warning in `functional`."""
    if dim is None:  # PyTorch's old choice
        dim = int(x.dim() not in (0, 1, 3))
    return _along(label, op, x, dim, third if isinstance(third, torch.dtype) else dtype)


@public
def softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int | torch.dtype | None = 3,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return _softmax("softmax", raw._softmax.default, input, dim, _stacklevel, dtype)


@public
def log_softmax(
    input: Tensor,
    dim: int | None = None,
    _stacklevel: int | torch.dtype | None = 3,
    dtype: torch.dtype | None = None,
) -> Tensor:
    return _softmax("log_softmax", raw._log_softmax.default, input, dim, _stacklevel, dtype)


@public
def cumsum(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    return _along("cumsum", raw._cumsum.default, input, dim, dtype)


@public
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
    if whole_number("diff", "n", n, 0) == 0:
        return contiguous(x)
    for name, end in (("prepend", prepend), ("append", append)):
        if end is not None:
            length = end.shape[dim] if end.dim() == x.dim() else 1
            check_shapes("diff", (*x.shape[:dim], length, *x.shape[dim + 1 :]), **{name: end})
    if prepend is not None or append is not None:
        x = torch.cat([each for each in (prepend, x, append) if each is not None], dim)
    before = (slice(None),) * dim
    for _ in range(n):
        x = sub(x[(*before, slice(1, None))], x[(*before, slice(None, -1))])
    return x


@public
def contiguous(input: Tensor) -> Tensor:
    """A contiguous copy. A transposed input goes through tiles."""
    result: Tensor = raw._copy.default(floating("contiguous", input))
    return result


@public
def transpose_copy(input: Tensor, dim0: int, dim1: int) -> Tensor:
    rank = floating("transpose_copy", input).dim()
    first, second = (checked_dim("transpose_copy", dim, rank) for dim in (dim0, dim1))
    return contiguous(input.transpose(first, second))


@public
def permute_copy(input: Tensor, dims: Sequence[int]) -> Tensor:
    rank = floating("permute_copy", input).dim()
    order = [checked_dim("permute_copy", dim, rank) for dim in dims]
    if sorted(order) != list(range(rank)):
        raise ValueError(
            f"ops.permute_copy: dims must name each of {rank} axes once, but is {dims}"
        )
    return contiguous(input.permute(order))


def reshaped_copy(result: Tensor, shape: Sequence[int]) -> Tensor:
    """As `shaped`, for a result that its rule has saved."""
    return shaped(contiguous(result), shape)
