"""Elementwise ops. They broadcast and promote as their namesakes in PyTorch do."""

import math
from typing import Any

import torch
from torch import Tensor

from .._checks import choose, refuse_unsupported
from .._library import ops as raw
from ._arguments import Operand, is_fraction, narrowed, promoted, widened
from ._public import public
from ._settings import real_number

_GELUS = {"none": raw._gelu.default, "tanh": raw._tanh_gelu.default}


def _apply(
    label: str, op: Any, *values: Operand, parameter: float = 0.0, makes_float: bool = False
) -> Tensor:
    tensors, constants, dtype = promoted(label, *values, makes_float=makes_float)
    return narrowed(op(*tensors, parameter, *constants), dtype)


def _compare(label: str, op: Any, a: Operand, b: Operand) -> Tensor:
    """Operands are compared as their common dtype holds them."""
    tensors, constants, _ = promoted(label, a, b, rounds=True)
    result: Tensor = op(*tensors, 0.0, *constants)
    return result


@public
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    alpha = real_number("add", "alpha", alpha)
    return _apply("add", raw._add.default, input, other, parameter=alpha)


@public
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    alpha = real_number("sub", "alpha", alpha)
    return _apply("sub", raw._add.default, input, other, parameter=-alpha)


@public
def mul(input: Operand, other: Operand) -> Tensor:
    return _apply("mul", raw._mul.default, input, other)


@public
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    refuse_unsupported("ops.div", rounding_mode=rounding_mode is not None)
    return _apply("div", raw._div.default, input, other, makes_float=True)


@public
def pow(input: Operand, exponent: Operand) -> Tensor:
    return _apply("pow", raw._pow.default, widened(input), widened(exponent))


@public
def neg(input: Tensor) -> Tensor:
    return _apply("neg", raw._neg.default, input)


@public
def abs(input: Tensor) -> Tensor:
    return _apply("abs", raw._abs.default, input)


@public
def exp(input: Tensor) -> Tensor:
    return _apply("exp", raw._exp.default, widened(input), makes_float=True)


@public
def log(input: Tensor) -> Tensor:
    return _apply("log", raw._log.default, widened(input), makes_float=True)


@public
def sqrt(input: Tensor) -> Tensor:
    return _apply("sqrt", raw._sqrt.default, input, makes_float=True)


@public
def sin(input: Tensor) -> Tensor:
    return _apply("sin", raw._sin.default, input, makes_float=True)


@public
def cos(input: Tensor) -> Tensor:
    return _apply("cos", raw._cos.default, input, makes_float=True)


@public
def tanh(input: Tensor) -> Tensor:
    return _apply("tanh", raw._tanh.default, input, makes_float=True)


@public
def sigmoid(input: Tensor) -> Tensor:
    return _apply("sigmoid", raw._sigmoid.default, input, makes_float=True)


@public
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    refuse_unsupported("ops.relu", inplace=inplace)
    return _apply("relu", raw._relu.default, input)


@public
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return _apply("gelu", choose("ops.gelu", "approximate", approximate, _GELUS), input)


@public
def maximum(input: Tensor, other: Tensor) -> Tensor:
    return _compare("maximum", raw._maximum.default, input, other)


@public
def minimum(input: Tensor, other: Tensor) -> Tensor:
    return _compare("minimum", raw._minimum.default, input, other)


@public
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if min is None and max is None:
        raise ValueError("ops.clamp: min and max are both None")
    # An absent bound must not make an integer input floating.
    tensors, constants, _ = promoted(
        "clamp", input, 0 if min is None else min, 0 if max is None else max, rounds=True
    )
    low, high = (
        -math.inf if min is None else constants[1],
        math.inf if max is None else constants[2],
    )
    result: Tensor = raw._clamp.default(*tensors, 0.0, constants[0], low, high)
    return result


@public
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    if not isinstance(condition, Tensor) or condition.dtype is not torch.bool:
        found = condition.dtype if isinstance(condition, Tensor) else type(condition).__name__
        raise TypeError(f"ops.where: condition must be a bool tensor, but is {found}")
    if not isinstance(input, Tensor) and not isinstance(other, Tensor):
        is_real = is_fraction(input) or is_fraction(other)
        dtype = torch.get_default_dtype() if is_real else None
        input = torch.full((), input, dtype=dtype, device=condition.device)
    tensors, constants, _ = promoted("where", input, other, rounds=True)
    result: Tensor = raw._where.default(condition, *tensors, 0.0, 0.0, *constants)
    return result


@public
def eq(input: Tensor, other: Operand) -> Tensor:
    return _compare("eq", raw._eq.default, input, other)


@public
def ne(input: Tensor, other: Operand) -> Tensor:
    return _compare("ne", raw._ne.default, input, other)


@public
def lt(input: Tensor, other: Operand) -> Tensor:
    return _compare("lt", raw._lt.default, input, other)


@public
def le(input: Tensor, other: Operand) -> Tensor:
    return _compare("le", raw._le.default, input, other)


@public
def gt(input: Tensor, other: Operand) -> Tensor:
    return _compare("gt", raw._lt.default, other, input)


@public
def ge(input: Tensor, other: Operand) -> Tensor:
    return _compare("ge", raw._le.default, other, input)


@public
def axpy(alpha: Operand, x: Tensor, y: Operand) -> Tensor:
    """`alpha * x + y`, in one pass."""
    return _apply("axpy", raw._axpy.default, alpha, x, y)


@public
def mul_add_relu(a: Operand, b: Operand, c: Operand) -> Tensor:
    """`relu(a * b + c)`, in one pass."""
    return _apply("mul_add_relu", raw._mul_add_relu.default, a, b, c)
