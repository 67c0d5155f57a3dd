"""What every public op shares: NumPy's spellings of arguments, and errors in its own name."""

import functools
import inspect
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

from torch import Tensor
from torch.compiler import is_compiling

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_LABEL = re.compile(r"^ops\.\w+")


def public(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    signature, label = inspect.signature(function), f"ops.{function.__name__}"
    spellings = tuple(pair for pair in _SPELLINGS.items() if pair[1] in signature.parameters)

    @functools.wraps(function)
    def op(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for other, own in spellings if options else ():
            if other in options and own not in options:
                options[own] = options.pop(other)
        if is_compiling():
            return function(*arguments, **options)
        try:
            return function(*arguments, **options)
        except AttributeError:
            _check_tensors(label, signature.bind(*arguments, **options))
            raise
        except (ValueError, TypeError, IndexError) as error:
            # It may come from one of the ops that this one is made of.
            error.args = (_LABEL.sub(label, str(error)),)
            raise

    # The compiler keeps its graphs, and counts them against its limit, by code object.
    plain = cast(FunctionType, op)
    plain.__code__ = plain.__code__.replace(co_name=function.__name__)
    return op


def _check_tensors(label: str, call: inspect.BoundArguments) -> None:
    for name, value in call.arguments.items():
        kind: Any = call.signature.parameters[name].annotation
        if kind in (Tensor, Tensor | None) and not isinstance(value, kind):
            found = type(value).__name__
            raise TypeError(f"{label}: {name} must be a tensor, but is {found}") from None
