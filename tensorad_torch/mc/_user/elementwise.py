"""PyTorch's elementwise functions, on traced values."""

import math
from collections.abc import Callable
from typing import Any

from .errors import Untraceable
from .traced import Traced, apply, leave_to_python, lift


def _are_flags(*values: Any) -> bool:
    return all(lift(x).is_flag for x in values)


def flag(x: Any) -> Traced:
    return lift(x) if _are_flags(x) else _not(apply("equal", x, 0))


def _not(x: Any) -> Traced:
    return apply("subtract", 1, flag(x), is_flag=True)


def both(a: Any, b: Any) -> Traced:
    return apply("multiply", flag(a), flag(b), is_flag=True)


def either(a: Any, b: Any) -> Traced:
    return apply("where", flag(a), 1, flag(b), is_flag=True)


def _one_of(a: Any, b: Any) -> Traced:
    return apply("where", flag(a), _not(b), flag(b), is_flag=True)


def _bitwise(logical: Callable[..., Traced]) -> Callable[..., Traced]:
    def function(*values: Any) -> Traced:
        if not _are_flags(*values):
            raise Untraceable("`&`, `|`, `^` and `~` take comparisons; multiply real numbers")
        return logical(*values)

    return function


def add(a: Any, other: Any, *, alpha: Any = 1) -> Traced:
    if not _are_flags(a, other):
        return apply("add", a, multiply(other, alpha))
    leave_to_python(a, other)  # where True + True is 2
    return either(a, other)


def _subtract(a: Any, other: Any, *, alpha: Any = 1) -> Traced:
    return apply("subtract", a, multiply(other, alpha))


def multiply(a: Any, other: Any) -> Traced:
    return apply("multiply", a, other, is_flag=_are_flags(a, other))


def _binary(operation: str, is_reflected: bool = False) -> Callable[..., Traced]:
    return lambda a, other: apply(operation, *((other, a) if is_reflected else (a, other)))


def _unary(operation: str) -> Callable[..., Traced]:
    return lambda x: apply(operation, x)


def extreme(operation: str, *values: Any) -> Traced:
    return apply(operation, *values, is_flag=_are_flags(*values))


def _where(condition: Any, input: Any, other: Any) -> Traced:
    return apply("where", flag(condition), input, other, is_flag=_are_flags(input, other))


def _clamp(x: Any, min: Any = None, max: Any = None) -> Traced:
    if min is None and max is None:
        raise Untraceable("clamp needs min or max")
    raised = lift(x) if min is None else apply("at_least", x, min)
    return raised if max is None else apply("at_most", raised, max)


def _relu(x: Any, inplace: bool = False) -> Traced:
    if inplace:
        raise Untraceable("values cannot be changed in place; leave inplace=False")
    return apply("at_least", 0, x)


def _softplus(x: Any, beta: Any = 1, threshold: float = 20) -> Traced:
    """From a threshold of 20, PyTorch's straight line is within 2e-9 of the curve."""
    if threshold < 20:
        raise Untraceable("softplus needs a threshold of at least 20")
    return apply("divide", apply("softplus", multiply(x, beta)), beta)


def logaddexp(a: Any, other: Any) -> Traced:
    return apply("log_add_exp", a, other)


def _expm1(x: Any) -> Traced:
    """Nothing cancels in tanh(x / 2) (exp(x) + 1)."""
    return multiply(apply("tanh", multiply(x, 0.5)), apply("add", apply("exponential", x), 1))


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add __add__ __radd__": add,
    "sub subtract __sub__": _subtract,
    "rsub __rsub__": _binary("subtract", is_reflected=True),
    "mul multiply __mul__ __rmul__": multiply,
    "div divide true_divide __truediv__ __div__": _binary("divide"),
    "__rtruediv__ __rdiv__": _binary("divide", is_reflected=True),
    "pow __pow__": lambda x, exponent: apply("power", x, exponent),
    "__rpow__": _binary("power", is_reflected=True),
    "neg negative __neg__": _unary("negate"),
    "abs absolute __abs__": _unary("magnitude"),
    "sign sgn": lambda x: _subtract(apply("less", 0, x), apply("less", x, 0)),
    "square": lambda x: apply("multiply", x, x),
    "reciprocal": lambda x: apply("divide", 1, x),
    "sqrt": _unary("root"),
    "rsqrt": lambda x: apply("divide", 1, apply("root", x)),
    "exp": _unary("exponential"),
    "expm1": _expm1,
    "log": _unary("logarithm"),
    "log1p": _unary("log_one_plus"),
    "log2": lambda x: apply("divide", apply("logarithm", x), math.log(2)),
    "log10": lambda x: apply("divide", apply("logarithm", x), math.log(10)),
    "sigmoid special_expit": _unary("sigmoid"),
    "tanh": _unary("tanh"),
    "softplus": _softplus,
    "logaddexp": logaddexp,
    "lerp": lambda a, end, weight: apply("add", a, multiply(weight, _subtract(end, a))),
    "minimum": lambda a, other: extreme("minimum", a, other),
    "maximum": lambda a, other: extreme("maximum", a, other),
    "clamp clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min),
    "clamp_max": lambda x, max: _clamp(x, max=max),
    "relu": _relu,
    "where": _where,
    "masked_fill": lambda x, mask, value: _where(mask, value, x),
    "lt less __lt__": _binary("less"),
    "le less_equal __le__": _binary("less_equal"),
    "gt greater __gt__": _binary("less", is_reflected=True),
    "ge greater_equal __ge__": _binary("less_equal", is_reflected=True),
    "eq __eq__": _binary("equal"),
    "ne not_equal __ne__": lambda a, other: _not(apply("equal", a, other)),
    "logical_not": _not,
    "logical_and": lambda a, other: both(a, other),
    "logical_or": lambda a, other: either(a, other),
    "logical_xor": lambda a, other: _one_of(a, other),
    "bitwise_not __invert__": _bitwise(_not),
    "bitwise_and __and__ __rand__": _bitwise(both),
    "bitwise_or __or__ __ror__": _bitwise(either),
    "bitwise_xor __xor__ __rxor__": _bitwise(_one_of),
}
