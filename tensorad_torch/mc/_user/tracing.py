"""Runs a payoff's methods on traced values, and names the user's line when that fails."""

import linecache
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves

from . import attributes
from .arrays import ARRAYS
from .elementwise import ELEMENTWISE
from .errors import Untraceable
from .graph import Graph
from .passes import Contract
from .traced import (
    MOST_NODES,
    READ_BY_TIME,
    TOO_LARGE,
    Recording,
    Traced,
    call,
    is_users,
    lift,
    recording,
)

Traced.functions.update(
    {name: x for names, x in (ELEMENTWISE | ARRAYS).items() for name in names.split()}
)


class Setting(NamedTuple):
    """All of a call that a trace depends on."""

    layout: attributes.Layout
    assets: int  # 0 under a model of one asset
    dtype: torch.dtype


class Trace(NamedTuple):
    contract: Contract
    terms: tuple[int, ...]  # the leaves that are read, in the kernels' order
    schedules: tuple[int, ...]
    owners: Mapping[int, int]  # the leaf of each node that is a term or a schedule
    lines: Mapping[int, tuple[str, int]]


def quote(file: str, line: int) -> str:
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'


def trace(setting: Setting, known: Mapping[int, float]) -> Trace:
    """`known` has the values of the leaves that are to be constants."""
    token = recording.set(Recording(setting.dtype))
    try:
        with (
            _disable_current_modes(),
            torch._C._DisableFuncTorch(),
            torch.device("cpu"),
            _Unoffered(),
        ):
            return _Tracer(setting, known).run()
    finally:
        recording.reset(token)


class _Unoffered(TorchFunctionMode):
    """PyTorch offers neither `torch.tensor([a, b])` nor `no_grad` to the class of a and b."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.tensor, torch.as_tensor) and any(
            isinstance(x, Traced) for x in tree_leaves(args)
        ):
            return call("tensor", *args, **(kwargs or {}))
        if function is torch._C._set_grad_enabled and not args[0]:
            raise Untraceable("torch.no_grad is not supported in a payoff")
        return function(*args, **(kwargs or {}))


class _Dated:
    """The values of a Schedule, which only `time` can read."""

    def __init__(self, value: Traced) -> None:
        self.today = value

    def __getitem__(self, _: object) -> Any:
        raise Untraceable(READ_BY_TIME)

    __getattr__ = __getitem__


def _read_schedule(values: object) -> Traced:
    if not isinstance(values, _Dated):
        raise Untraceable("this Schedule must be an attribute of the payoff, set in __init__")
    return values.today


class _Tracer:
    """A term's label is its leaf and asset until all are known, and then its index."""

    def __init__(self, setting: Setting, known: Mapping[int, float]) -> None:
        self.recording, self.assets = recording.get(), setting.assets
        self.graph = self.recording.graph
        self.leaves = attributes.leaves_in(setting.layout)
        values = [known[i] if i in known else self._leaf(i) for i in range(len(self.leaves))]
        self.copy = attributes.Copy(setting.layout, values)
        self.payoff = self.copy.whole

    def run(self) -> Trace:
        first, tree = self._call("start", self._spot("start"))
        like = first
        time = Traced(self.graph.leaf("time"))
        time._read_schedule = _read_schedule  # type: ignore[attr-defined]
        # A step may widen a state, from a number to the assets or from a flag to a number.
        while True:
            state = self._state(like)
            following, cash = self._step(tree, state, time)
            wider = [self._widened(a, b) for a, b in zip(like, following, strict=True)]
            if all(
                (a.shape, a.is_flag) == (b.shape, b.is_flag)
                for a, b in zip(like, wider, strict=True)
            ):
                break
            like = wider
        final = self._cash(
            "finish", self._call("finish", tree.unflatten(state), self._spot("finish"))[0]
        )

        def flat(values: list[Traced]) -> tuple[int, ...]:
            pairs = zip(values, like, strict=True)
            return tuple(int(x) for a, b in pairs for x in np.broadcast_to(a.nodes, b.shape).flat)

        return self._renumbered(Contract(self.graph, flat(first), flat(following), cash, final))

    def _leaf(self, i: int) -> Any:
        _, kind, is_flag, _ = self.leaves[i]
        if kind == attributes.SCHEDULE:
            return _Dated(Traced(self.graph.leaf("schedule", (i, 0)), is_flag))
        if kind == attributes.PER_ASSET:
            return Traced(
                [self.graph.leaf("term", (i, a)) for a in range(self.assets or 1)], is_flag
            )
        if kind == attributes.NUMBER:
            self.recording.number_terms.add((i, 0))
        return Traced(self.graph.leaf("term", (i, 0)), is_flag)

    def _spot(self, method: str) -> Traced:
        nodes = [self.graph.leaf("spot", (method, a)) for a in range(self.assets or 1)]
        return Traced(nodes if self.assets else nodes[0])

    def _state(self, like: list[Traced]) -> list[Traced]:
        numbers = iter(range(sum(x.nodes.size for x in like)))
        return [
            Traced(
                np.reshape(
                    [self.graph.leaf("state", next(numbers)) for _ in x.nodes.flat], x.shape
                ),
                x.is_flag,
            )
            for x in like
        ]

    def _step(self, tree: Any, state: list[Traced], time: Traced) -> tuple[list[Traced], int]:
        values, found = self._call("step", tree.unflatten(state), self._spot("step"), time)
        with self._blaming("step"):
            result = found.unflatten(values)
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise Untraceable("step() must return (state, cash), as in `return (total,), 0.0`")
            if _outline(result[0]) != _outline(tree.unflatten(state)):
                raise Untraceable(
                    f"step() must return (state, cash), with a state like that of start(), "
                    f"{_outline(tree.unflatten(state))}, but its state is {_outline(result[0])}"
                )
        return _in_order_of(tree.unflatten(state), result[0]), self._cash("step", [result[1]])

    def _cash(self, method: str, values: list[Any]) -> int:
        with self._blaming(method):
            if len(values) != 1 or not isinstance(values[0], Traced):
                raise Untraceable(f"the cash of {method}() must be one number; 0.0 pays nothing")
            if values[0].nodes.size != 1:
                raise Untraceable(
                    f"the cash of {method}() must be one number, but has shape "
                    f"{list(values[0].shape)}; reduce over the assets, as with .sum(-1)"
                )
        return int(values[0].nodes.item())

    def _widened(self, old: Traced, new: Traced) -> Traced:
        with self._blaming("step"):
            if old.shape != new.shape and old.ndim > 0:
                raise Untraceable(
                    f"a part of the state has shape {list(old.shape)}, but step() gives it shape "
                    f"{list(new.shape)}; it must keep its shape"
                )
        return Traced(np.broadcast_to(old.nodes, new.shape), old.is_flag and new.is_flag)

    def _call(self, method: str, *arguments: Any) -> tuple[list[Traced], Any]:
        """Its results as a flat list, and their tree. It runs twice, to see that it is pure."""
        with self._blaming(method):
            results = []
            for _ in range(2):
                copies = [_copied(x) for x in arguments]
                values, tree = tree_flatten(getattr(self.payoff, method)(*copies))
                if any(x is None for x in values):
                    raise Untraceable(
                        f"{method}() gives None; the empty state is (), and no cash is 0.0"
                    )
                results.append([lift(x) for x in values])
            if self.copy.was_changed():
                raise Untraceable(
                    f"{method}() changes an attribute, but it is traced once for all paths and "
                    "dates; keep what changes in the state"
                )
            once, again = ([x.nodes.tolist() for x in each] for each in results)
            if once != again:
                raise Untraceable(
                    f"{method}() gives another result each time, as with a counter or random "
                    "numbers of its own, but it is traced once; keep what changes in the state"
                )
            own = {"start": ("term",), "finish": ("term", "state")}.get(
                method, ("term", "state", "time", "schedule")
            )
            for node in self.graph.leaves(
                x for each in results[0] for x in each.nodes.ravel().tolist()
            ):
                if node.operation not in ("constant", *own) and (
                    node.operation != "spot" or node.label[0] != method
                ):
                    raise Untraceable(
                        f"{method}() uses a value of another method; pass it in the state"
                    )
        return results[0], tree

    @contextmanager
    def _blaming(self, method: str) -> Iterator[None]:
        try:
            yield
        except Untraceable as error:
            frames = traceback.walk_tb(error.__traceback__)
            places = [(x.f_code.co_filename, line) for x, line in frames if is_users(x)]
            code = getattr(getattr(self.payoff, method), "__code__", None)
            if not places and code is not None:
                places = [(code.co_filename, code.co_firstlineno)]
            where = "".join(quote(*x) for x in places[-1:])
            raise TypeError(
                f"mc.Payoff: in {type(self.payoff).__name__}.{method}: {error}{where}"
            ).with_traceback(error.__traceback__) from None

    def _renumbered(self, old: Contract) -> Trace:
        """Into a new graph of only what is used, with the kernels' indices for its ports."""
        used = self.graph.reached(old.roots())
        if sum(bool(self.graph[x].operands) for x in used) > MOST_NODES:
            raise ValueError(f"mc.Payoff: in {type(self.payoff).__name__}: {TOO_LARGE}")
        read = {
            port: sorted({self.graph[x].label[0] for x in used if self.graph[x].operation == port})
            for port in ("term", "schedule")
        }
        indices = {(i, 0): k for k, i in enumerate(read["schedule"])}
        places = [
            (i, a)
            for i in read["term"]
            for a in range(self.assets or 1)
            if a == 0 or self.leaves[i][1] == attributes.PER_ASSET
        ]
        indices |= {place: k for k, place in enumerate(places)}
        graph = Graph()
        new: dict[int, int] = {}
        for number in used:
            operation, operands, label = self.graph[number]
            if operands:
                new[number] = graph.apply(operation, *(new[x] for x in operands))
            else:
                label = (
                    indices[label]
                    if operation in read
                    else label[1]
                    if operation == "spot"
                    else label
                )
                new[number] = graph.leaf(operation, label)
        first, following = (tuple(new[x] for x in each) for each in (old.first, old.following))
        contract = Contract(graph, first, following, new[old.cash], new[old.final_cash])
        lines = {new[x]: line for x, line in self.recording.lines.items() if x in new}
        owners = {new[x]: self.graph[x].label[0] for x in used if self.graph[x].operation in read}
        return Trace(contract, tuple(read["term"]), tuple(read["schedule"]), owners, lines)


def _copied(state: Any) -> Any:
    """With containers and values of its own, which a method may then change."""
    values, tree = tree_flatten(state)
    return tree.unflatten([x.copy() for x in values])


def _in_order_of(first: Any, second: Any) -> list[Traced]:
    """The leaves of the second, which has the same outline."""
    if not isinstance(first, tuple | list | dict):
        return [second]
    keys = first if isinstance(first, dict) else range(len(first))
    return [x for key in keys for x in _in_order_of(first[key], second[key])]


def _outline(state: Any) -> str:
    if isinstance(state, dict):
        return (
            "{"
            + ", ".join(f"{key!r}: {_outline(state[key])}" for key in sorted(state, key=repr))
            + "}"
        )
    return "(" + ", ".join(map(_outline, state)) + ")" if isinstance(state, tuple | list) else "x"
