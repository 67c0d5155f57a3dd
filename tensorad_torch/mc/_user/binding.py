"""A user's payoff in one call: its program, and its attributes as the ops' operands."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from ... import _checks as checks
from ..._promotion import to_tensor
from . import attributes
from .attributes import PER_ASSET, SCHEDULE, Leaf
from .captures import follow
from .payoff import Payoff
from .plans import Plan, find_plan, mentioned_names, roots_of

_NOT_NAN = checks.Rule("a number", lambda x: abs(x) <= math.inf)
_HIGHEST_ORDER = 2


def validate_attributes(payoff: Payoff) -> None:
    for leaf in attributes.take_apart(payoff)[1]:
        if not leaf.is_flag:
            checks.check_values(f"mc.{type(payoff).__name__}", leaf.name, leaf.value, _NOT_NAN)


class Binding:
    plan: Plan

    def __init__(self, label: str, payoff: Payoff) -> None:
        self.label, self.name = label, type(payoff).__name__
        self.layout, self.leaves = _taken_apart(payoff)
        self.has_step = _overrides(payoff, "step")
        if not self.has_step and not _overrides(payoff, "finish"):
            raise TypeError(f"{label}: {self.name} pays nothing; give it a step or a finish method")
        self.read: dict[str, Leaf] = {}  # terms and then schedules, by their names in the call

    def trace(
        self,
        assets: int,
        dtype: torch.dtype,
        by_numbers: bool,
        is_gbm: bool,
        taken: Collection[str],
    ) -> None:
        """`assets` is 0 under a model of one. A name that is `taken` gets a prefix."""
        self.assets = guard_scalar(assets)
        known: tuple[tuple[int, float], ...] = ()
        while True:
            plan = Plan(*find_plan(self.layout, self.assets, dtype, known, by_numbers, is_gbm))
            if not plan.needs:
                break
            for leaf in (self.leaves[i] for i in plan.needs):
                checks.check_values(self.label, leaf.name, leaf.value, _NOT_NAN)
            known += tuple((i, _as_constant(self.leaves[i].value)) for i in plan.needs)
        self.plan = plan
        if torch.compiler.is_compiling():
            self._guard_captures()
        self.read = {}
        for i in (*plan.terms, *plan.schedules):
            leaf = self.leaves[i]
            self.read["payoff." + leaf.name if leaf.name in taken else leaf.name] = leaf

    def tensors(self, dtype: torch.dtype, device: torch.device) -> dict[str, Tensor]:
        def tensor(leaf: Leaf) -> Tensor:
            value = leaf.value
            if leaf.is_flag:
                value = value.to(dtype) if isinstance(value, Tensor) else np.multiply(value, 1.0)
            elif isinstance(value, float | int):  # it is stacked there, so it need not go by value
                checks.check_values(self.label, leaf.name, value, _NOT_NAN)
                return torch.full((), value, dtype=dtype, device=device)
            return to_tensor(self.label, leaf.name, value, dtype, device, _NOT_NAN)

        return {name: tensor(leaf) for name, leaf in self.read.items()}

    def check_axes(self, values: dict[str, Tensor], dates: int) -> None:
        for name, leaf in self.read.items():
            shape = list(values[name].shape)
            if leaf.kind == SCHEDULE and shape[-1:] != [dates]:
                raise ValueError(
                    f"{self.label}: the Schedule {leaf.name} needs a value for each of the "
                    f"{dates} dates on its last axis, but has shape {shape}"
                )
            if leaf.kind == PER_ASSET and shape[-1:] != [self.assets or 1]:
                raise ValueError(
                    f"{self.label}: the PerAsset {leaf.name} needs a value for each of the "
                    f"{self.assets or 1} asset(s) on its last axis, but has shape {shape}"
                )

    def refuse_jump(self) -> None:
        if self.plan.order == 0:
            raise NotImplementedError(
                f"{self.label}: {self.name} jumps on a hard comparison, so its Greeks would be "
                "wrong. Smooth it with tad.mc.above(x, level, width), or pass "
                f"allow_biased_greeks=True to have them anyway.{self.plan.jump}"
            )

    def operands(
        self, values: dict[str, Tensor], device: torch.device
    ) -> tuple[Tensor | None, Tensor | None]:
        """The terms as `[*batch, terms]`, and the schedules as `[*batch, schedules, dates]`."""
        terms: list[Tensor] = []
        schedules: list[Tensor] = []
        for name, leaf in self.read.items():
            x = values[name]
            if x.dim() == 0 and x.device.type != device.type:  # a copy would synchronise
                x = x * torch.ones((), dtype=x.dtype, device=device)
            elif x.device.type != device.type:
                raise RuntimeError(
                    f"{self.label}: {leaf.name} is on {x.device}, but the call is on {device}"
                )
            if leaf.kind == SCHEDULE:
                schedules.append(x)
            else:
                terms += x.unbind(-1) if leaf.kind == PER_ASSET else [x]
        return _stacked(terms, -1), _stacked(schedules, -2)

    def options(self, allow_bias: bool) -> tuple[int, str]:
        return _HIGHEST_ORDER if allow_bias else self.plan.order, self.plan.programs[
            1 if allow_bias else 0
        ]

    def _guard_captures(self) -> None:
        """torch.compile guards the values that it sees used, and compiles again on a change."""
        if self.plan.eager_only is not None:
            raise TypeError(f"{self.label}: {self.name} {self.plan.eager_only}")
        roots = roots_of(self.layout)
        for path in self.plan.objects:
            callable(follow(roots, path))  # any use will do
        for path, value in self.plan.scalars:
            if follow(roots, path) != value:
                raise RuntimeError(
                    f"{self.label}: a value that {self.name} reads changes as it runs"
                )


def _taken_apart(payoff: Payoff) -> tuple[attributes.Layout, list[Leaf]]:
    """torch.compile cannot list attributes, so it looks for those that the code names."""
    if not torch.compiler.is_compiling():
        return attributes.take_apart(payoff)
    names: tuple[str, ...] = ()
    while True:
        layout, leaves = attributes.take_apart(payoff, names)
        more = mentioned_names(layout)
        if len(more) == len(names):
            return layout, leaves
        names = more


def _overrides(payoff: Payoff, method: str) -> bool:
    return getattr(type(payoff), method) is not getattr(Payoff, method) or method in payoff.__dict__


def _as_constant(number: Any) -> Any:
    return number.item() if isinstance(number, np.number) else guard_scalar(number)


def _stacked(tensors: list[Tensor], axis: int) -> Tensor | None:
    if len(tensors) < 2:
        return tensors[0].unsqueeze(axis) if tensors else None
    if any(x.dim() >= -axis for x in tensors):  # some have a batch
        tensors = torch.broadcast_tensors(*tensors)  # type: ignore[no-untyped-call]
    return torch.stack(tensors, axis)
