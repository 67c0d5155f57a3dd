"""Parts a payoff's attributes into numbers, which may change between calls, and all the rest.

torch.compile traces `take_apart`, so it uses plain Python alone, and a layout holds only constants.
"""

import enum
import functools
import inspect
import types
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from .errors import Untraceable
from .payoff import PerAsset, Schedule

Layout: TypeAlias = tuple[Any, ...]  # a kind, and then what `Copy` needs of it
NUMBER, TENSOR, SCHEDULE, PER_ASSET = "number", "tensor", "schedule", "per asset"
_CONSTANTS = (
    *(bool, str, bytes, types.NoneType, range, torch.dtype, torch.device),
    *(type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType),
)
_KEYS = (str, int, float, enum.Enum)
_DEPTH = 6  # of objects in objects


class Leaf(NamedTuple):
    name: str
    kind: str
    is_flag: bool
    value: Any

    def core_rank(self) -> int:
        return int(self.kind in (SCHEDULE, PER_ASSET))


class Unreadable:
    """Stands for an attribute that a trace cannot follow. Only its use is an error."""

    def __init__(self, name: str, kind: str) -> None:
        self._fault = (
            f"the attribute {name} is a {kind}, which a payoff cannot use; keep numbers, tensors "
            "and plain objects, lists or plain dicts of them, with strings or numbers as keys"
        )

    def _refuse(self, *_: object, **__: object) -> Any:
        raise Untraceable(self._fault)

    __getattr__ = __getitem__ = __call__ = __bool__ = __iter__ = __contains__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __str__ = _refuse


def take_apart(payoff: object, only: tuple[str, ...] | None = None) -> tuple[Layout, list[Leaf]]:
    """`only` names the attributes to look for, in place of all that there are."""
    leaves: list[Leaf] = []
    return _layout(payoff, leaves, only, "", 0), leaves


def _layout(
    value: Any, leaves: list[Leaf], only: tuple[str, ...] | None, name: str, depth: int
) -> Layout:
    kind = _kind_of_leaf(value)
    if kind is not None:
        numbers = value.values if kind in (SCHEDULE, PER_ASSET) else value
        leaves.append(Leaf(name, kind, _is_flag(numbers), numbers))
        return ("leaf", kind, leaves[-1].is_flag, name)
    if isinstance(value, enum.Enum):  # members of two classes may be equal
        return ("constant", value, type(value))
    if isinstance(value, _CONSTANTS):
        return ("constant", value)
    if isinstance(value, np.bool_):
        return ("constant", bool(value))

    def parts(items: Any, form: str) -> Layout:
        return tuple((k, _layout(x, leaves, only, form.format(k), depth + 1)) for k, x in items)

    if depth < _DEPTH:
        fields = name + ".{}" if name else "{}"
        if type(value) in (list, tuple):
            return ("sequence", type(value), parts(enumerate(value), name + "[{}]"))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ("record", type(value), parts(zip(value._fields, value, strict=True), fields))
        if type(value) in (dict, OrderedDict) and all(isinstance(k, _KEYS) for k in value):
            return ("dict", dict, parts(value.items(), name + "[{}]"))
        if isinstance(value, functools.partial):
            pieces = (value.func, value.args, value.keywords)
            return ("partial", functools.partial, parts(enumerate(pieces), name + "[{}]"))
        if _declared(type(value)) is not None:
            return ("object", type(value), parts(_fields(value, only), fields))
    return ("unreadable", name, type(value).__name__)


class Copy:
    """What was taken apart, with other leaves. No `__init__` of the user's runs."""

    def __init__(self, layout: Layout, leaves: Iterable[Any]) -> None:
        self._leaves = iter(leaves)
        self._holders: list[Any] = []  # all parts of it that can be changed
        self.whole = self._built(layout)
        self._first_contents = self._contents()

    def was_changed(self) -> bool:
        pairs = zip_longest(self._first_contents, self._contents(), fillvalue=(None, None))
        return any(key != other or x is not y for (key, x), (other, y) in pairs)

    def _contents(self) -> list[tuple[Any, Any]]:
        found: list[tuple[Any, Any]] = []
        for x in self._holders:
            if isinstance(x, list | dict):
                found += enumerate(x) if isinstance(x, list) else x.items()
            else:
                found += _fields(x, None)
        return found

    def _built(self, layout: Layout) -> Any:
        match layout:
            case ("leaf", kind, *_):
                wrapper = {SCHEDULE: Schedule, PER_ASSET: PerAsset}.get(kind)
                return next(self._leaves) if wrapper is None else wrapper(next(self._leaves))
            case ("constant", value, *_):
                return value
            case ("unreadable", name, kind):
                return Unreadable(name, kind)
        form, cls, parts = layout
        items = {key: self._built(part) for key, part in parts}
        match form:
            case "partial":
                return cls(items[0], *items[1], **items[2])
            case "record":
                return cls._make(items.values())
            case "sequence" if cls is tuple:
                return tuple(items.values())
            case "sequence" | "dict":
                self._holders.append(items if form == "dict" else list(items.values()))
            case _:
                self._holders.append(_instance(cls, items))
        return self._holders[-1]


def _instance(cls: type, fields: dict[str, Any]) -> Any:
    copy = _blank(cls)
    if isinstance(copy, nn.Module):
        nn.Module.__init__(copy)
        copy._modules.update({k: x for k, x in fields.items() if isinstance(x, nn.Module)})
    for key, item in fields.items():
        object.__setattr__(copy, key, item)
    return copy


def walk(layout: Layout) -> Iterator[Layout]:
    yield layout
    if layout[0] not in ("leaf", "constant", "unreadable"):
        for _, part in layout[2]:
            yield from walk(part)


def leaves_in(layout: Layout) -> list[Layout]:
    """In the order of `take_apart`."""
    return [x for x in walk(layout) if x[0] == "leaf"]


def _kind_of_leaf(value: object) -> str | None:
    if type(value) is Schedule:
        return SCHEDULE
    if type(value) is PerAsset:
        return PER_ASSET
    if isinstance(value, Tensor | np.ndarray):
        return TENSOR
    is_number = isinstance(value, float | int | np.floating | np.integer)
    return NUMBER if is_number and not isinstance(value, bool | enum.Enum) else None


def _is_flag(numbers: object) -> bool:
    if isinstance(numbers, list | tuple):
        return len(numbers) > 0 and all(_is_flag(x) for x in numbers)
    if isinstance(numbers, np.ndarray) and torch.compiler.is_compiling():
        numbers = torch.from_numpy(numbers)  # the compiler cannot read an array's dtype
    if isinstance(numbers, Tensor):
        return numbers.dtype is torch.bool
    if isinstance(numbers, float | int):
        return isinstance(numbers, bool)
    return bool(getattr(numbers, "dtype", None) == "bool")


def _blank(cls: type) -> Any:
    return (types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else object).__new__(
        cls
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _declared(cls: type) -> tuple[tuple[str, ...], tuple[str, ...], bool] | None:
    """The names of a class's slots and data, those of its code, and whether it has a `__dict__`.

    None for a class that is written in C.
    """
    return _cached_declared(cls)


@functools.lru_cache(maxsize=256)
def _cached_declared(cls: type) -> tuple[tuple[str, ...], tuple[str, ...], bool] | None:
    try:
        has_dict = hasattr(_blank(cls), "__dict__")
    except TypeError:
        return None
    bases = [base for base in cls.__mro__[::-1] if base is not nn.Module]
    members = {k: x for base in bases for k, x in vars(base).items() if not k.startswith("__")}
    data = [
        k for k, x in members.items() if inspect.ismemberdescriptor(x) or not hasattr(x, "__get__")
    ]
    return tuple(data), tuple(k for k in dir(cls) if k not in data), has_dict


_HOOKS = tuple(k for k in vars(nn.Module()) if k.startswith("_forward_"))
_OF_EVERY_MODULE = tuple(k for k in vars(nn.Module()) if k != "training")


def _fields(value: Any, only: tuple[str, ...] | None) -> list[tuple[str, Any]]:
    data, code, has_dict = _declared(type(value))
    fields = {k: getattr(value, k) for k in data if hasattr(value, k)}
    if has_dict and only is None:
        fields.update(value.__dict__)
    elif has_dict and only is not None:
        found = [k for k in only if (k in value.__dict__ if k in code else hasattr(value, k))]
        fields.update({k: getattr(value, k) for k in found})
    if isinstance(value, nn.Module):
        fields = {k: x for k, x in fields.items() if k not in _OF_EVERY_MODULE}
        fields.update({**value._parameters, **value._buffers, **value._modules})
        fields.update({k: getattr(value, k) for k in _HOOKS if len(getattr(value, k)) > 0})
    return list(fields.items())
