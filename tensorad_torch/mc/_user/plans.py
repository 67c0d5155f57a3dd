"""From a payoff's layout to its program, worked out once for each."""

import contextlib
import enum
import threading
import types
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from . import attributes
from .captures import SCALARS, Captures, Path, name_of
from .errors import NeedsValues
from .jumps import smoothness
from .passes import write_program
from .tracing import Setting, Trace, quote, trace

_MOST_PLANS = 512
_ROOTS = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, enum.Enum)
_Value = TypeVar("_Value")


class Plan(NamedTuple):
    """Either `needs` names leaves whose values a new request must give, or the rest is filled."""

    needs: tuple[int, ...] = ()
    programs: tuple[str, str] = ("", "")  # the second is for allow_biased_greeks
    terms: tuple[int, ...] = ()  # leaves
    schedules: tuple[int, ...] = ()
    order: int = 0  # of the derivatives that have no bias
    jump: str = ""  # the user's line, for order 0
    scalars: tuple[tuple[Path, Any], ...] = ()  # that the code reads from outside the payoff
    objects: tuple[Path, ...] = ()  # the rest of what it reads there
    eager_only: str | None = None  # why torch.compile cannot follow it


class _Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        return self._entries.get(key)

    def put(self, key: Hashable, value: _Value) -> _Value:
        with self._lock:
            self._entries[key] = value
            if len(self._entries) > _MOST_PLANS:
                self._entries.popitem(last=False)
        return value


_plans, _programs = _Cache(), _Cache()


def roots_of(layout: attributes.Layout) -> list[Any]:
    """The classes, functions, modules and members of enumerations in it."""
    parts = [x[1] for x in attributes.walk(layout) if x[0] in ("object", "record", "constant")]
    return [x for x in parts if isinstance(x, _ROOTS)]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def mentioned_names(layout: attributes.Layout) -> tuple[str, ...]:
    """All that the code in the layout might look up, or that an `__init__` there might set."""
    roots = roots_of(layout)
    makers = [vars(base).get("__init__") for x in roots for base in getattr(x, "__mro__", ())]
    set_up = {
        name for x in makers if isinstance(x, types.FunctionType) for name in x.__code__.co_names
    }
    names = set_up | Captures(roots).names
    return tuple(sorted(x for x in names if x.isidentifier() and not x.startswith("__")))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def find_plan(
    layout: attributes.Layout,
    assets: int,
    dtype: torch.dtype,
    known: tuple[tuple[int, float], ...],
    by_numbers: bool,
    is_gbm: bool,
) -> tuple[Any, ...]:
    """A Plan's fields. With `by_numbers`, attributes that are Python numbers get derivatives."""
    key = (layout, assets, dtype, repr(known), by_numbers, is_gbm)
    entry: tuple[tuple[Any, ...], Captures] | None = _plans.get(key)
    if entry is None or not entry[1].are_unchanged():
        captures = Captures(roots_of(layout))
        plan = _made(Setting(layout, assets, dtype), dict(known), captures, by_numbers, is_gbm)
        entry = _plans.put(key, (tuple(plan), captures))
    return entry[0]


def _made(
    setting: Setting, known: dict[int, float], captures: Captures, by_numbers: bool, is_gbm: bool
) -> Plan:
    leaves = attributes.leaves_in(setting.layout)
    numbers = tuple(i for i, x in enumerate(leaves) if x[1] == attributes.NUMBER and i not in known)
    for code, reads in captures.reads.items():
        if reads.tensor_test is not None:
            where = quote(code.co_filename, reads.tensor_test)
            raise TypeError(f"mc.Payoff: type() cannot tell a tensor here; use isinstance{where}")
    inspects = any(x.inspects for x in captures.reads.values())
    if numbers and inspects:
        return Plan(needs=numbers)
    try:
        traced = trace(setting, known)
    except NeedsValues as signal:
        return Plan(needs=tuple(sorted(signal.leaves)))
    except Exception:
        if not numbers:
            raise
        return Plan(needs=numbers)  # it may do with them what only Python's numbers can
    if by_numbers and not inspects:
        traced = _with_fewest_constants(setting, known, traced)
    passive = {i for i, x in enumerate(leaves) if x[2]} | set(() if by_numbers else numbers)
    active = tuple(x for x, leaf in traced.owners.items() if leaf not in passive)
    programs, order, jump = _compiled(traced, active, is_gbm)
    scalars = tuple((k, x) for k, x in captures.values.items() if isinstance(x, SCALARS))
    objects = tuple(k for k, x in captures.values.items() if not isinstance(x, SCALARS))
    ports = traced.terms, traced.schedules
    return Plan((), programs, *ports, order, jump, scalars, objects, _eager_only(captures))


def _with_fewest_constants(setting: Setting, known: dict[int, float], traced: Trace) -> Trace:
    """A failure makes constants of all numbers, and those that did not cause it have Greeks."""
    for leaf in list(known):
        fewer = {i: x for i, x in known.items() if i != leaf}
        with contextlib.suppress(Exception, NeedsValues):
            traced, known = trace(setting, fewer), fewer
    return traced


def _eager_only(captures: Captures) -> str | None:
    numpy_scalars = (name_of(k) for k, x in captures.values.items() if isinstance(x, np.number))
    if name := captures.mutable or next(numpy_scalars, None):
        return (
            f"reads {name} from outside itself, and torch.compile would not see that change; make "
            "it an attribute"
        )
    if any(x.computes_names for x in captures.reads.values()):
        return (
            "looks attributes up by names that it computes, which torch.compile cannot follow; "
            "keep them in a dict"
        )
    return None


def _compiled(
    traced: Trace, active: tuple[int, ...], is_gbm: bool
) -> tuple[tuple[str, str], int, str]:
    contract = traced.contract
    key = (tuple(contract.graph.nodes), contract[1:], active, is_gbm)
    entry = _programs.get(key)
    if entry is None:
        order, jump, condition = smoothness(contract)
        careful = lax = write_program(contract, active, is_gbm, contract.graph.one)
        if order > 0 and condition != contract.graph.one:
            careful = write_program(contract, active, is_gbm, condition)
        entry = _programs.put(key, ((careful, lax), order, jump))
    programs, order, jump = entry
    return programs, order, quote(*traced.lines[jump]) if jump in traced.lines else ""
