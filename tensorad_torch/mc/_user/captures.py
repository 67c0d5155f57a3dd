"""What a payoff's code reads from outside the payoff: globals, closures and class attributes.

A trace holds their values as constants, so it is stale once one of them changes.
"""

import enum
import inspect
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

# The index of a root, and then the way from it: an attribute's name, or a key in a tuple.
Path: TypeAlias = tuple[Any, ...]
SCALARS = (bool, int, float, str, types.NoneType)
_FROZEN = (*SCALARS, bytes, range, enum.Enum, np.number, np.ufunc, torch.dtype, torch.device)
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_TRUSTED = {"torch", "numpy", "tensorad_torch", *sys.stdlib_module_names} - {"__main__"}


def follow(roots: Sequence[Any], path: Path) -> Any:
    value = roots[path[0]]
    for way in path[1:]:
        value = getattr(value, way) if isinstance(way, str) else value[way[0]]
    return value


class Captures(NamedTuple):
    values: dict[Path, Any]
    mutable: str | None  # names one, such as a list or a tensor, whose changes cannot be seen
    names: set[str]  # any that the code might look up

    def are_unchanged(self, roots: Sequence[Any]) -> bool:
        try:
            return self.mutable is None and all(
                follow(roots, k) is x for k, x in self.values.items()
            )
        except (AttributeError, LookupError, ValueError):
            return False


def find_captures(roots: Sequence[Any]) -> Captures:
    """`roots` are the classes, functions and modules in a payoff's layout."""
    values: dict[Path, Any] = {}
    names = {"start", "step", "finish", "forward", "__call__"}
    mutable, count = None, -1
    while count != len(values) + len(names):
        count = len(values) + len(names)
        waiting: list[tuple[Path, Any]] = [((i,), x) for i, x in enumerate(roots)]
        seen = set()
        while waiting:
            path, value = waiting.pop()
            if not isinstance(value, (*_FROZEN, *_CODE, tuple)):
                mutable = next(x if isinstance(x, str) else x[0] for x in path[::-1] if x != (0,))
            elif id(value) not in seen:
                seen.add(id(value))
                found = [(path + way, follow([value], (0, *way))) for way in _ways(value, names)]
                values.update((k, x) for k, x in found if not inspect.ismethod(x))
                waiting += [
                    ((*k, "__func__"), x.__func__) if inspect.ismethod(x) else (k, x)
                    for k, x in found
                ]
    return Captures(values, mutable, names)


def _is_trusted(value: Any) -> bool:
    if isinstance(
        value, types.FunctionType
    ):  # a decorator's wrapper takes the name of its function
        module = value.__globals__.get("__name__")
    else:
        module = value.__name__ if inspect.ismodule(value) else value.__module__
    return str(module).partition(".")[0] in _TRUSTED


def _ways(value: Any, names: set[str]) -> Iterator[Path]:
    """The ways on from a value. A function adds what it mentions to `names`."""
    if isinstance(value, tuple):
        yield from (((i,),) for i in range(len(value)))
    elif not isinstance(value, _CODE):
        return
    elif _is_trusted(value):
        yield from (
            [("__wrapped__",)]
            if inspect.isfunction(value) and hasattr(value, "__wrapped__")
            else []
        )
    elif isinstance(value, types.FunctionType):
        mentioned = set(_mentions(value.__code__))
        names |= mentioned
        yield from (("__globals__", (x,)) for x in sorted(mentioned & value.__globals__.keys()))
        for i, name in enumerate(value.__code__.co_freevars):
            if name != "__class__" and _is_filled(value, i):
                yield ("__closure__", (i,), "cell_contents")
        yield from (("__defaults__", (i,)) for i in range(len(value.__defaults__ or ())))
        yield from (("__kwdefaults__", (x,)) for x in value.__kwdefaults__ or ())
    elif isinstance(value, types.ModuleType):
        yield from ((x,) for x in sorted(names & vars(value).keys()))
    elif isinstance(value, type):
        yield from _members(value, names)


def _members(cls: type, names: set[str]) -> Iterator[Path]:
    """Of each base apart, since super() reaches those that are overridden."""
    for i, base in enumerate(cls.__mro__):
        start = ("__mro__", (i,)) if i else ()
        own = {} if _is_trusted(base) else vars(base)
        for name in sorted(names & own.keys()):
            if isinstance(own[name], property):
                yield (*start, name, "fget")
            elif not isinstance(own[name], types.MemberDescriptorType | types.GetSetDescriptorType):
                yield from {(*start, name), (name,)}


def _is_filled(function: Any, cell: int) -> bool:
    try:
        function.__closure__[cell].cell_contents  # noqa: B018
    except ValueError:
        return False
    return True


def _mentions(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _mentions(constant)
        elif isinstance(constant, str) and constant.isidentifier():  # for getattr
            yield constant
