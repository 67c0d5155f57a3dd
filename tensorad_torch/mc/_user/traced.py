"""The stand-in for a tensor while a payoff is traced: an array of a graph's nodes."""

import abc
import contextlib
import inspect
import numbers
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ..._checks import may_vary
from .bytecode import is_testing_a_class
from .errors import NeedsValues, Untraceable
from .graph import COMPARISONS, Graph
from .operators import Operators
from .payoff import PerAsset, Schedule

MOST_NODES = 2000  # of a payoff, once what it does not use is dropped
TOO_LARGE = (
    f"the payoff has more than {MOST_NODES} operations, counting each asset's; a loop over dates "
    "belongs in step(), with its numbers in a tad.mc.Schedule"
)
READ_BY_TIME = "a Schedule is read in step(), with .at(time); the state can carry its value on"
_SUPPORTED = (
    "it may use arithmetic, comparisons, where, minimum, maximum, clamp, relu, abs, exp, log, "
    "sqrt, pow, sigmoid, tanh, and indexing and reductions over assets"
)
_LIBRARIES = tuple(str(Path(x).parent) for x in (torch.__file__, np.__file__, __file__))
_CLASS_TESTS = (torch.is_tensor.__code__, np.isscalar.__code__)


@dataclass
class Recording:
    dtype: torch.dtype
    graph: Graph = field(default_factory=Graph)
    number_terms: set[tuple[int, int]] = field(default_factory=set)  # those of Python numbers
    lines: dict[int, tuple[str, int]] = field(default_factory=dict)  # of nodes that may jump


recording: ContextVar[Recording] = ContextVar("recording")


def is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith((*_LIBRARIES, contextlib.__file__))


def _user_tests_a_class(frame: FrameType) -> bool:
    while frame.f_back is not None and frame.f_code is abc.ABCMeta.__instancecheck__.__code__:
        frame = frame.f_back
    if frame.f_back is not None and frame.f_code in _CLASS_TESTS:
        return is_users(frame.f_back)
    return is_users(frame) and is_testing_a_class(frame)


def _in_place(name: str) -> Callable[..., "Traced"]:
    """PyTorch would change the value for all its names, so the others may not be used again."""

    def method(self: "Traced", other: Any) -> "Traced":
        result: Traced = self._call(name, self, other)
        self.is_overwritten = not _python_numbers([self])
        return result

    return method


class Traced(Operators):
    """It has no axis of paths or contracts: the spot of one asset is 0-d."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}  # by PyTorch's names
    device: ClassVar = torch.device("cpu")

    def __init__(self, nodes: ArrayLike, is_flag: bool = False) -> None:
        self.nodes: NDArray[np.int64] = np.asarray(nodes, dtype=np.int64)
        self.is_flag = is_flag  # as a torch.bool tensor is
        self.recording = recording.get()
        self.is_overwritten = False

    def copy(self) -> "Traced":
        twin = Traced(self.nodes)
        vars(twin).update(vars(self))
        return twin

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What isinstance falls back on. PyTorch's C++ asks too, and must not be told Tensor."""
        if not _user_tests_a_class(sys._getframe(1)):
            return Traced
        leave_to_python(self)
        return Tensor

    @property
    def shape(self) -> torch.Size:
        return torch.Size(self.nodes.shape)

    @property
    def ndim(self) -> int:
        return self.nodes.ndim

    @property
    def dtype(self) -> torch.dtype:
        return torch.bool if self.is_flag else self.recording.dtype

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return call(getattr(function, "__name__", str(function)), *args, **(kwargs or {}))

    def _call(self, name: str, *arguments: Any) -> Any:
        return call(f"__{name.rstrip('_')}__", *arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not callable(getattr(Tensor, name, None)):
            raise AttributeError(f"a value in a payoff has no attribute {name!r}")
        if name == "where":
            return lambda condition, other: call(name, condition, self, other)
        return partial(call, name, self)

    def __len__(self) -> int:
        return int(self.nodes.shape[axis_of(self, 0)])

    def __iter__(self) -> Iterator["Traced"]:
        return (self[i] for i in range(len(self)))

    __iadd__, __isub__, __imul__, __ipow__ = map(_in_place, ("add", "sub", "mul", "pow"))
    __itruediv__, __iand__, __ior__, __ixor__ = map(_in_place, ("truediv", "and", "or", "xor"))

    def __hash__(self) -> int:
        leave_to_python(self)
        return id(self)

    def __repr__(self) -> str:
        leave_to_python(self)
        return f"<traced value of shape {list(self.shape)}>"

    def __setitem__(self, *_: object) -> NoReturn:
        raise Untraceable("values cannot be changed in place; use torch.where or torch.stack")

    def __bool__(self) -> bool:
        return bool(
            self.known(
                "Python's `if`, `and`, `or`, `not`, `min` and `max` cannot branch on a simulated "
                "value or a tensor; write torch.where(condition, a, b), `&`, `|`, `~`, "
                "torch.minimum or torch.maximum"
            )
        )

    def __float__(self) -> float:
        return self.known(
            "a simulated value or a tensor cannot become a Python number; use torch's functions, "
            "such as torch.exp for math.exp"
        )

    def __int__(self) -> int:
        return int(float(self))

    def __index__(self) -> int:
        return int(
            self.known(
                "a simulated value or a tensor cannot be an index or a count; choose with "
                "torch.where, and read a date's value with tad.mc.Schedule(values).at(time)"
            )
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise Untraceable("NumPy cannot compute on a simulated value; use torch's functions")

    def known(self, otherwise: str) -> float:
        if self.nodes.size == 1:
            leave_to_python(self)
            if (value := self.recording.graph.value(lift(self).nodes.item())) is not None:
                return value
        raise Untraceable(otherwise)


def _python_numbers(values: Iterable[Any]) -> set[int]:
    """The leaves that the values are made of, if those are all Python numbers."""
    current = recording.get(None)
    if current is None:
        return set()
    roots = [
        node
        for x in values
        if isinstance(x, Traced) and x.recording is current
        for node in x.nodes.ravel().tolist()
    ]
    ports = [x for x in current.graph.leaves(roots) if x.operation != "constant"]
    are_numbers = all(x.operation == "term" and x.label in current.number_terms for x in ports)
    return {x.label[0] for x in ports} if are_numbers else set()


def leave_to_python(*values: Any) -> None:
    """If they stand for Python numbers, the trace starts again with the numbers themselves."""
    if leaves := _python_numbers(values):
        raise NeedsValues(leaves)


def call(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in Traced.functions:
        is_in_place = name.endswith("_") and name[:-1] in Traced.functions
        advice = f"write {name[:-1]}" if is_in_place else _SUPPORTED
        shown = name.strip("_") if name.startswith("__") else name
        raise Untraceable(f"{shown} is not supported in a payoff; {advice}")
    function = Traced.functions[name]
    for alias, usual in (("axis", "dim"), ("keepdims", "keepdim")):
        if alias in kwargs:
            kwargs[usual] = kwargs.pop(alias)
    if "input" in kwargs and name != "where":
        args = (kwargs.pop("input"), *args)
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise Untraceable(f"{name} does not take these arguments in a payoff: {error}") from None
    return function(*args, **kwargs)


def lift(value: Any) -> Traced:
    """Numbers and tensors that do not come from the payoff's attributes become constants."""
    if isinstance(value, PerAsset):
        value = value.values
    if isinstance(value, Schedule):
        raise Untraceable(READ_BY_TIME)
    if isinstance(value, Traced):
        if value.recording is not recording.get():
            raise Untraceable("this value was kept from an earlier call; pass it in the state")
        if value.is_overwritten:
            raise Untraceable(
                "this value was changed in place, as by `a += b`, under another name; write "
                "`a = a + b`"
            )
        return value
    if isinstance(value, Tensor):
        if may_vary(value):
            raise Untraceable(
                "this tensor comes from outside the payoff, so it would get no gradient; make it "
                "an attribute of the payoff"
            )
        value = np.array(value.tolist())
    if not isinstance(value, numbers.Real | np.ndarray | np.bool_):
        raise Untraceable(f"expected a number or a tensor, but got a {type(value).__name__}")
    array, graph = np.asarray(value), recording.get().graph
    nodes = np.reshape([graph.constant(float(x)) for x in array.flat], array.shape)
    return Traced(nodes, array.dtype == bool)


def apply(operation: str, *values: Any, is_flag: bool = False) -> Traced:
    """One operation of the graph on each element, with broadcasting."""
    arrays, current = [lift(x).nodes for x in values], recording.get()
    try:
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
    except ValueError:
        shapes = " and ".join(str(list(x.shape)) for x in arrays)
        raise Untraceable(f"the shapes {shapes} do not broadcast") from None
    columns = (np.broadcast_to(x, shape).ravel().tolist() for x in arrays)
    nodes = [current.graph.apply(operation, *each) for each in zip(*columns, strict=True)]
    if len(current.graph.nodes) > 20 * MOST_NODES:
        raise Untraceable(TOO_LARGE)
    if operation in (*COMPARISONS, "divide"):
        places = (x for x in traceback.walk_stack(inspect.currentframe()) if is_users(x[0]))
        for frame, line in islice(places, 1):
            current.lines = dict.fromkeys(nodes, (frame.f_code.co_filename, line)) | current.lines
    return Traced(np.reshape(nodes, shape), is_flag or operation in COMPARISONS)


NO_SUCH_AXIS = (
    "a payoff is about one path and one date, so only several assets make an axis, the last; mark "
    "an attribute's axis with tad.mc.PerAsset or tad.mc.Schedule"
)


def axis_of(x: Traced, dim: int) -> int:
    if not -x.ndim <= dim < x.ndim:
        raise Untraceable(f"a value of shape {list(x.shape)} has no axis {dim}: {NO_SUCH_AXIS}")
    return dim % x.ndim
