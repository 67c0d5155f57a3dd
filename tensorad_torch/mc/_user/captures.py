"""What a payoff's code reads from outside the payoff: globals, closures and class attributes.

A trace holds their values as constants, so it is stale once one of them changes.
"""

import dataclasses
import enum
import inspect
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from .bytecode import Reads, find_reads

# The index of a root, and then the way from it: an attribute's name, or a key in a tuple.
Path: TypeAlias = tuple[Any, ...]
SCALARS = (bool, int, float, str, types.NoneType)
_FROZEN = (*SCALARS, bytes, range, enum.Enum, np.number, np.ufunc, torch.dtype, torch.device)
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)
_TRUSTED = {"torch", "numpy", "tensorad_torch", *sys.stdlib_module_names} - {"__main__"}
_METHODS = ("start", "step", "finish")
_MAKERS = ("__new__", "__init__", "__post_init__")
_OPAQUE = {"globals", "eval", "exec", "__import__", "open", "environ", "getenv", "import_module"}


def follow(roots: Sequence[Any], path: Path) -> Any:
    value = roots[path[0]]
    for way in path[1:]:
        value = getattr(value, way) if isinstance(way, str) else value[way[0]]
    return value


class Captures:
    """Of the `roots`: the classes, functions and modules in a payoff's layout."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.values: dict[Path, Any] = {}
        self.mutable: str | None = None  # names one, such as a list, whose changes cannot be seen
        self.names = {*_METHODS, "forward"}  # any attribute that the code might look up
        self.reads: dict[types.CodeType, Reads] = {}
        self._roots = roots
        self._sizes: dict[Any, int] = {}  # of namespaces, which may gain a name that was missed
        count = -1
        while count != len(self.values) + len(self.names):
            count = len(self.values) + len(self.names)
            self._search()

    def are_unchanged(self) -> bool:
        try:
            return (
                self.mutable is None
                and all(len(vars(x)) == size for x, size in self._sizes.items())
                and all(follow(self._roots, k) is x for k, x in self.values.items())
            )
        except (AttributeError, LookupError, ValueError):
            return False

    def _search(self) -> None:
        waiting: list[tuple[Path, Any]] = [((i,), x) for i, x in enumerate(self._roots)]
        seen = set()
        while waiting:
            path, value = waiting.pop()
            may_be_called = len(path) > 1 and path[-1] != "__class__"
            if not isinstance(value, (*_FROZEN, *_CODE, tuple)):
                self.mutable = name_of(path)
            elif (id(value), may_be_called) not in seen:
                seen.add((id(value), may_be_called))
                for way in list(self._ways(value, may_be_called)):
                    found = follow([value], (0, *way))
                    if inspect.ismethod(found):  # each reading makes another
                        waiting.append(((*path, *way, "__self__"), found.__self__))
                        way, found = (*way, "__func__"), found.__func__
                    self.values[path + way] = found
                    waiting.append((path + way, found))

    def _ways(self, value: Any, may_be_called: bool) -> Iterator[Path]:
        """The ways on from a value."""
        if isinstance(value, tuple | enum.Enum) and not _is_trusted(type(value)):
            yield ("__class__",)
        if isinstance(value, enum.Enum):
            yield ("value",)
        elif isinstance(value, tuple):
            yield from (((i,),) for i in range(len(value)))
        elif isinstance(value, types.BuiltinFunctionType):
            if not isinstance(value.__self__, types.ModuleType | type | None):
                yield ("__self__",)
        elif isinstance(value, _CODE) and _is_trusted(value):
            if inspect.isfunction(value) and hasattr(value, "__wrapped__"):
                yield ("__wrapped__",)
        elif isinstance(value, type):
            yield from self._members(value, may_be_called)
        elif isinstance(value, types.FunctionType | types.ModuleType):
            if isinstance(value, types.FunctionType):
                yield from self._variables(value)
            self._sizes[value] = len(vars(value))
            yield from ((x,) for x in sorted(self.names & vars(value).keys()))

    def _variables(self, function: types.FunctionType) -> Iterator[Path]:
        reads = self.reads[function.__code__] = find_reads(function.__code__)
        self.names |= reads.names
        unseen = {x for x in reads.imports if x.partition(".")[0] not in _TRUSTED}
        unseen |= _OPAQUE & (reads.globals | (reads.names - {"eval", "open"}))
        if unseen:
            self.mutable = min(unseen) or "a module"
        yield from (("__globals__", (x,)) for x in sorted(reads.globals & {*function.__globals__}))
        for i, name in enumerate(function.__code__.co_freevars):
            if name != "__class__" and _is_filled(function, i):
                yield ("__closure__", (i,), "cell_contents")
        yield from (("__defaults__", (i,)) for i in range(len(function.__defaults__ or ())))
        yield from (("__kwdefaults__", (x,)) for x in function.__kwdefaults__ or ())

    def _members(self, cls: type, may_be_called: bool) -> Iterator[Path]:
        """Of each base apart, since super() reaches those that are overridden."""
        yield from ((x,) for x in _METHODS if inspect.isfunction(getattr(cls, x, None)))
        for i, base in enumerate(cls.__mro__):
            if _is_trusted(base):
                continue
            start, own = ("__mro__", (i,)) if i else (), vars(base)
            self._sizes[base] = len(own)
            special = {
                k for k in own if _is_special(base, k) and (may_be_called or k not in _MAKERS)
            }
            for name in sorted(special | (self.names & own.keys())):
                if isinstance(own[name], property):
                    yield (*start, name, "fget")
                elif not _is_field(own[name]):
                    yield from {(*start, name), (name,)}


def name_of(path: Path) -> str:
    """The last name on it that the user wrote."""
    names = [x if isinstance(x, str) else x[0] for x in path[:0:-1]]
    return next((x for x in names if isinstance(x, str) and not x.startswith("__")), "a value")


def _is_trusted(value: Any) -> bool:
    if isinstance(value, types.FunctionType):
        # A decorator's wrapper takes the `__module__` of its function.
        module = value.__globals__.get("__name__")
    else:
        module = value.__name__ if inspect.ismodule(value) else value.__module__
    return str(module).partition(".")[0] in _TRUSTED


def _is_special(cls: type, name: str) -> bool:
    """Whether it is a method of the user's that Python may call without its name."""
    method = getattr(cls, name) if name.startswith("__") else None
    if not inspect.isfunction(method) or _is_trusted(method):
        return False
    is_generated = dataclasses.is_dataclass(cls) or issubclass(cls, tuple)
    return not (is_generated and method.__code__.co_filename == "<string>")


def _is_field(member: object) -> bool:
    """A slot, or a field of a named tuple."""
    return inspect.isdatadescriptor(member) and _is_trusted(type(member))


def _is_filled(function: Any, cell: int) -> bool:
    try:
        function.__closure__[cell].cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
