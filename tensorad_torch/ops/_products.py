"""Matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import choose
from .._library import ops as raw
from ._arguments import (
    check_shapes,
    checked_dim,
    common_batch,
    factor_dtype,
    factors,
    floating,
    lowered,
    mismatch,
    shaped,
    stacked,
    widened,
)
from ._elementwise import add, gelu, relu
from ._norms import layer_norm
from ._public import public
from ._reductions import sum
from ._settings import real_number, whole_number

_RELU, _GELU, _TANH_GELU = 1, 2, 3
_ACTIVATIONS = {"relu": _RELU, "gelu": _GELU, "gelu_tanh": _TANH_GELU}


def _may_fuse(activation: int, *operands: Tensor | None) -> bool:
    """A GELU's gradient needs the sums, which the kernel does not keep. A ReLU's needs the result,
    and the compiler would not notice a change to a view of that."""
    if not torch.is_grad_enabled():
        return True
    if activation == _RELU:
        return not torch.compiler.is_compiling()
    return not any(x is not None and x.requires_grad for x in operands)


def _product(
    label: str,
    a: Tensor,
    b: Tensor,
    shape: Sequence[int],
    bias: Tensor | None = None,
    activation: str | None = None,
) -> Tensor:
    """`activation(a @ b.mT + bias)` for batches of matrices, where the product takes that shape."""
    mode = (
        0 if activation is None else choose(f"ops.{label}", "activation", activation, _ACTIVATIONS)
    )
    by_column = None
    if bias is not None:
        bias = lowered(floating(label, bias))
        if bias.dtype is not a.dtype:
            raise TypeError(f"ops.{label}: bias must be {a.dtype}, but is {bias.dtype}")
        if bias.shape == tuple(shape[-1:]) == (b.shape[1],):
            by_column, bias = bias.expand(a.shape[0], 1, -1), None
    fused = mode if mode and bias is None and _may_fuse(mode, a, b, by_column) else 0
    result: Tensor = raw._product.default(a, b, by_column, fused)
    may_be_saved = fused == _RELU and torch.is_grad_enabled()
    result = result.view(shape) if may_be_saved else shaped(result, shape)
    if bias is not None:
        sums, result = result, add(result, bias)
        if result.shape != sums.shape:
            raise mismatch(label, "the result must keep its shape when bias is added", sums, bias)
    if mode == fused:
        return result
    return relu(result) if mode == _RELU else gelu(result, "none" if mode == _GELU else "tanh")


def _by_rows(label: str, x: Tensor, weight: Tensor, *epilogue: Any) -> Tensor:
    """`x @ weight.T` as one product. The result has the leading axes of both."""
    (*first, depth), second = x.shape, weight.shape[:-1]
    a, b = x.reshape(1, math.prod(first), depth), weight.reshape(1, math.prod(second), depth)
    return _product(label, a, b, (*first, *second), *epilogue)


@public
def matmul(
    input: Tensor, other: Tensor, *, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """`bias` and `activation` are as for `linear`."""
    a, b = factors("matmul", input, other)
    if not a.dim() or not b.dim():
        raise mismatch("matmul", "both factors need an axis", a, b)
    if a.shape[-1] != b.shape[-min(b.dim(), 2)]:
        raise mismatch("matmul", "the inner sizes must be equal", a, b)
    if b.dim() <= 2:
        return _by_rows("matmul", a, b.t(), bias, activation)
    batch = common_batch("matmul", a, 2, b)
    shape = (*batch, *a.shape[-2:-1], b.shape[-1])
    rows = stacked(a if a.dim() > 1 else a[None], batch, 2)
    return _product("matmul", rows, stacked(b, batch, 2).mT, shape, bias, activation)


@public
def bmm(
    input: Tensor, mat2: Tensor, *, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """`bias` and `activation` are as for `linear`."""
    a, b = factors("bmm", input, mat2)
    if a.dim() != 3 or b.dim() != 3 or a.shape[0] != b.shape[0] or a.shape[2] != b.shape[1]:
        raise mismatch("bmm", "it takes [batch, m, k] and [batch, k, n]", a, b)
    return _product("bmm", a, b.mT, (*a.shape[:2], b.shape[2]), bias, activation)


def _check_linear(label: str, x: Tensor, weight: Tensor) -> None:
    if not x.dim() or weight.dim() not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise mismatch(label, "it takes [..., k] and a weight of [n, k] or [k]", x, weight)


@public
def linear(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, *, activation: str | None = None
) -> Tensor:
    """The activation, "relu", "gelu" or "gelu_tanh", is applied after the bias."""
    x, weight = factors("linear", input, weight)
    _check_linear("linear", x, weight)
    return _by_rows("linear", x, weight, bias, activation)


@public
def layer_norm_linear(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`linear` of the `layer_norm` over the last axis, which is neither written nor saved.

    With mixed dtypes, as under autocast, or a bias that is not a vector, the two run in turn.
    """
    label = "layer_norm_linear"
    _check_linear(label, floating(label, x), weight)
    width = x.shape[-1:]
    check_shapes(label, width, norm_weight=norm_weight, norm_bias=norm_bias)
    others = weight, bias, norm_weight, norm_bias
    if (
        weight.dim() == 1
        or (bias is not None and bias.shape != weight.shape[:1])
        or factor_dtype(x) is not x.dtype
        or any(each is not None and each.dtype is not x.dtype for each in others)
    ):
        return linear(layer_norm(x, width, norm_weight, norm_bias, eps), weight, bias)
    rows = x if x.dim() == 2 else x.reshape(math.prod(x.shape[:-1]), *width)
    result: Tensor = raw._normalised_product.default(rows, *others, real_number(label, "eps", eps))
    return result if x.dim() == 2 else shaped(result, (*x.shape[:-1], weight.shape[0]))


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

    return _by_rows("tensordot", as_lines(a, of_a), as_lines(b, of_b))
