"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._library import ops as raw
from ._arguments import (
    check_shapes,
    checked_dim,
    common_batch,
    factors,
    floating,
    lowered,
    mismatch,
    shaped,
    stacked,
    widened,
)
from ._elementwise import add
from ._norms import layer_norm
from ._public import public
from ._reductions import sum
from ._settings import whole_number


def _by_rows(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` as one product. The result has the leading axes of both."""
    (*first, depth), second = x.shape, weight.shape[:-1]
    columns = math.prod(second)
    result: Tensor = raw._product.default(
        x.reshape(1, math.prod(first), depth),
        weight.reshape(1, columns, depth),
        None if bias is None else bias.expand(1, 1, columns),
    )
    return shaped(result, (*first, *second))


@public
def matmul(input: Tensor, other: Tensor) -> Tensor:
    a, b = factors("matmul", input, other)
    if not a.dim() or not b.dim():
        raise mismatch("matmul", "both factors need an axis", a, b)
    if a.shape[-1] != b.shape[-min(b.dim(), 2)]:
        raise mismatch("matmul", "the inner sizes must be equal", a, b)
    if b.dim() <= 2:
        return _by_rows(a, b.t())
    rows = a if a.dim() > 1 else a[None]
    batch = common_batch("matmul", a, 2, b)
    result: Tensor = raw._product.default(stacked(rows, batch, 2), stacked(b, batch, 2).mT, None)
    return shaped(result, (*batch, *a.shape[-2:-1], b.shape[-1]))


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    a, b = factors("bmm", input, mat2)
    if a.dim() != 3 or b.dim() != 3 or a.shape[0] != b.shape[0] or a.shape[2] != b.shape[1]:
        raise mismatch("bmm", "it takes [batch, m, k] and [batch, k, n]", a, b)
    result: Tensor = raw._product.default(a, b.mT, None)
    return result


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    x, weight = factors("linear", input, weight)
    if not x.dim() or weight.dim() not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise mismatch("linear", "it takes [..., k] and a weight of [n, k] or [k]", x, weight)
    if bias is not None:
        bias = lowered(floating("linear", bias))
        if bias.dtype is not x.dtype:
            raise TypeError(f"ops.linear: bias must be {x.dtype}, but is {bias.dtype}")
    if bias is None or bias.shape == weight.shape[:-1]:
        return _by_rows(x, weight, bias)
    result = _by_rows(x, weight)
    total = add(result, bias)
    if total.shape != result.shape:
        raise mismatch("linear", "the result must keep its shape when bias is added", result, bias)
    return total


@public
def layer_norm_linear(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`linear` of the `layer_norm` over the last axis. It runs the two in turn."""
    check_shapes("layer_norm_linear", x.shape[-1:], norm_weight=norm_weight, norm_bias=norm_bias)
    if not x.dim():
        raise mismatch("layer_norm_linear", "x needs an axis", x, weight)
    return linear(layer_norm(x, x.shape[-1:], norm_weight, norm_bias, eps), weight, bias)


def _paired_axes(dims: Any, a: Tensor, b: Tensor) -> tuple[list[int], list[int]]:
    if isinstance(dims, Tensor) and dims.numel() > 1:
        dims = dims.tolist()
    if not isinstance(dims, tuple | list):
        count = whole_number("tensordot", "dims", dims, 0, min(a.dim(), b.dim()))
        return list(range(a.dim() - count, a.dim())), list(range(count))
    lists = [x if isinstance(x, Sequence) else [x] for x in dims]
    if len(lists) != 2 or len(lists[0]) != len(lists[1]):
        raise ValueError(
            f"ops.tensordot: dims must be a count or two lists of one length, but is {dims}"
        )
    of_a = [checked_dim("tensordot", x, a.dim()) for x in lists[0]]
    of_b = [checked_dim("tensordot", x, b.dim()) for x in lists[1]]
    if len(set(of_a)) < len(of_a) or len(set(of_b)) < len(of_b):
        raise ValueError(f"ops.tensordot: dims names an axis twice: {dims}")
    if of_a and not (a.dim() and b.dim()):
        raise mismatch("tensordot", "both factors need an axis", a, b)
    return of_a, of_b


@public
def tensordot(a: Tensor, b: Tensor, dims: int | Tensor | Sequence[Sequence[int]] = 2) -> Tensor:
    of_a, of_b = _paired_axes(dims, floating("tensordot", a), floating("tensordot", b))
    # Autocast widens these factors on a GPU. On the CPU it narrows them, unless no axis is left.
    if a.is_cuda and a.dtype is not b.dtype:
        a, b = widened(a), widened(b)
    has_axes = a.dim() + b.dim() > 2 * len(of_a)
    a, b = factors("tensordot", a, b, lowers=has_axes and not a.is_cuda)
    for i, j in zip(of_a, of_b, strict=True):
        if a.shape[i] == b.shape[j]:
            continue
        if a.shape[i] != 1 and b.shape[j] != 1:
            raise mismatch("tensordot", f"the axes {i} and {j} must have one size", a, b)
        a, b = sum(a, i, True, dtype=a.dtype), sum(b, j, True, dtype=b.dtype)

    def as_lines(x: Tensor, paired: list[int]) -> Tensor:
        free = [i for i in range(x.dim()) if i not in paired]
        depth = math.prod([x.shape[i] for i in paired])
        return x.permute(free + paired).reshape(*[x.shape[i] for i in free], depth)

    return _by_rows(as_lines(a, of_a), as_lines(b, of_b))
