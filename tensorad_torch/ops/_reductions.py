"""Reductions over any axes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from .._library import ops as raw
from ._arguments import Dims, axes_mask, checked_dim, common_dtype, floating, widened
from ._elementwise import abs, maximum, minimum, ne
from ._public import public
from ._settings import real_number

_LARGEST, _SMALLEST = 0, 1
_SUM, _MEAN = 0, 1
_VARIANCE, _DEVIATION = 0, 1


def _results(label: str, op: Any, x: Tensor, dim: Dims, keepdim: bool, *more: float) -> Any:
    return op(x, axes_mask(label, dim, floating(label, x).dim()), *more, int(not keepdim))


_reduced: Callable[..., Tensor] = _results


@public
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x = floating("sum", input, dtype)
    return _reduced("sum", raw._copy_sum.default, x if dtype else widened(x), dim, keepdim, _SUM)


@public
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    x = floating("mean", input, dtype)
    return _reduced("mean", raw._copy_sum.default, x, dim, keepdim, _MEAN)


def _check_not_empty(label: str, x: Tensor, dim: Dims) -> None:
    if not guard_or_false(floating(label, x).numel() == 0):  # else the kernel checks it
        return
    mask = axes_mask(label, dim, x.dim())
    for axis, size in enumerate(x.shape):
        if mask >> (x.dim() - 1 - axis) & 1 and guard_or_false(size == 0):
            raise IndexError(
                f"ops.{label}: axis {axis} of a tensor of shape {list(x.shape)} is empty"
            )


def _extreme(label: str, mode: int, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    _check_not_empty(label, x, dim)
    return _reduced(label, raw._extreme.default, x, dim, keepdim, mode)


def _indexed(label: str, mode: int, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    dim = checked_dim(label, dim, floating(label, x).dim())
    _check_not_empty(label, x, dim)
    found: tuple[Tensor, Tensor] = _results(
        label, raw._indexed_extreme.default, x, dim, keepdim, mode
    )
    return found


def _index(label: str, mode: int, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    x = floating(label, x).detach()
    if dim is not None:
        return _indexed(label, mode, x, dim, keepdim)[1]
    index = _indexed(label, mode, x.reshape(-1), 0, False)[1]
    return index.view([1] * x.dim()) if keepdim else index


@public
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    return _extreme("amax", _LARGEST, input, dim, keepdim)


@public
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    return _extreme("amin", _SMALLEST, input, dim, keepdim)


def _dim_and_other(
    label: str, second: Any, keepdim: bool | None, dim: int | None, other: Tensor | None
) -> tuple[int | None, Tensor | None]:
    """As in PyTorch, a tensor in second place is `other`, unless `keepdim` comes with it."""
    given = [x for x in (second, dim, other) if x is not None]
    if len(given) > 1 or (other is not None and keepdim is not None):
        raise TypeError(
            f"ops.{label}: it takes one dim, or a second tensor with neither dim nor keepdim"
        )
    if isinstance(second, Tensor) and keepdim is None:
        return None, second
    return dim if second is None else second, other


@public
def max(
    input: Tensor,
    dim_or_other: int | Tensor | None = None,
    keepdim: bool | None = None,
    *,
    dim: int | None = None,
    other: Tensor | None = None,
) -> Any:
    """The largest element; with a dim, values and indices; with a second tensor, `maximum`."""
    dim, other = _dim_and_other("max", dim_or_other, keepdim, dim, other)
    if other is not None:
        return maximum(input, other)
    if dim is None:
        return _extreme("max", _LARGEST, input, None, bool(keepdim))
    return torch.return_types.max(_indexed("max", _LARGEST, input, dim, bool(keepdim)))


@public
def min(
    input: Tensor,
    dim_or_other: int | Tensor | None = None,
    keepdim: bool | None = None,
    *,
    dim: int | None = None,
    other: Tensor | None = None,
) -> Any:
    """The smallest element; with a dim, values and indices; with a second tensor, `minimum`."""
    dim, other = _dim_and_other("min", dim_or_other, keepdim, dim, other)
    if other is not None:
        return minimum(input, other)
    if dim is None:
        return _extreme("min", _SMALLEST, input, None, bool(keepdim))
    return torch.return_types.min(_indexed("min", _SMALLEST, input, dim, bool(keepdim)))


@public
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _index("argmax", _LARGEST, input, dim, keepdim)


@public
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _index("argmin", _SMALLEST, input, dim, keepdim)


def _spread(
    label: str,
    mode: int,
    x: Tensor,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> Tensor:
    if isinstance(dim, bool):  # as in var(x, False)
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    elif unbiased is not None:
        raise TypeError(f"ops.{label}: give unbiased or correction, not both")
    correction = real_number(label, "correction", correction)
    result: Tensor = _results(label, raw._moments.default, x, dim, keepdim, mode, correction)[0]
    return result


@public
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread("var", _VARIANCE, input, dim, unbiased, keepdim, correction)


@public
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread("std", _DEVIATION, input, dim, unbiased, keepdim, correction)


@public
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """The vector norm of any order, over all of the axes in `dim`."""
    if isinstance(p, str) and p != "fro":
        raise NotImplementedError(f"ops.norm: p must be a number or 'fro', but is {p!r}")
    order = 2.0 if p is None or isinstance(p, str) else real_number("norm", "p", p)
    x = floating("norm", input, dtype)
    x = x if dtype else widened(x)
    if order in (math.inf, -math.inf):
        return _extreme("norm", _LARGEST if order > 0 else _SMALLEST, abs(x), dim, keepdim)
    if order == 0:
        return _reduced("norm", raw._copy_sum.default, ne(x, 0).to(x.dtype), dim, keepdim, _SUM)
    return _reduced("norm", raw._norm.default, x, dim, keepdim, order)


@public
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    x = floating("logsumexp", input, common_dtype("logsumexp", [input], makes_float=True))
    return _reduced("logsumexp", raw._logsumexp.default, widened(x), dim, keepdim)


@public
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    a, b = floating("dot", input), floating("dot", tensor)
    if a.dim() != 1 or a.shape != b.shape:
        raise ValueError(
            "ops.dot: it takes two vectors of one length, "
            f"but got shapes {list(a.shape)} and {list(b.shape)}"
        )
    if a.dtype != b.dtype:
        a, b = widened(a), widened(b)
    result: Tensor = raw._mul_sum.default(a, b, 1, _SUM, drops_axes=1)
    return result
