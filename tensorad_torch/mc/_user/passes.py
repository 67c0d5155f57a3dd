"""A traced payoff as a program: its value, and its gradients by a sweep back or by tangents."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple, TypeAlias

from .derivatives import pull_back, push_forward
from .graph import Graph, Node
from .lowering import Pass, Routine, drop_unread, lower, merge_twins, varying_in

_Values: TypeAlias = dict[Hashable, int]
_PAID = "paid"  # a state of our own: the discounted cash so far
_PORTS = {"term": "by_term", "schedule": "by_schedule", "time": "by_time"}
# A sweep back costs about this many instructions a step more than its own routines.
_SWEEP_COST = 40
_MOST_TANGENT_NODES = 4096
# On the CPU these cost more than a save and a restore.
_COSTLY = {"spot", "discount", "divide", "inverse", "root", "power", "minimum", "maximum", "tanh"}
_COSTLY |= {"exponential", "logarithm", "log_one_plus", "log_add_exp", "sigmoid", "softplus"}


class Contract(NamedTuple):
    """What tracing finds. The leaves are constants, ports, and ("state", i)."""

    graph: Graph
    first: tuple[int, ...]  # the states after `start`
    following: tuple[int, ...]  # after `step`
    cash: int  # of a step
    final_cash: int

    def roots(self) -> list[int]:
        return [*self.first, *self.following, self.cash, self.final_cash]


def write_program(
    contract: Contract, active: Collection[int], has_tangents: bool, condition: int
) -> str:
    """`active` holds the terms and schedules, as leaves, that get a derivative.

    The derivatives are NaN unless the terms meet the `condition`.
    """
    passes = _Passes(contract, active, condition)
    code = {"value": lower(contract.graph, passes.value())}
    reverse = passes.reverse()
    code["reverse"] = lower(contract.graph, passes.with_tape(reverse, ()))
    if has_tangents and (tangent := passes.tangent()):
        forward, back = lower(contract.graph, tangent), code["reverse"]
        if len(forward["step"]) <= len(back["step"]) + len(back["step_back"]) + _SWEEP_COST:
            code["tangent"] = forward
    code["taped"] = lower(contract.graph, passes.with_tape(reverse, _COSTLY))
    return " ".join(
        line
        for name, routines in code.items()
        for routine, lines in routines.items()
        for line in (f"{name} {routine}", *lines)
    )


class _Loop:
    """Variables with their first values and their values after each turn, as few as will do.

    One that is a constant at first is taken for that constant, until a turn is seen to change it.
    """

    def __init__(self, graph: Graph, first: _Values, turn: Callable[[_Values], _Values]) -> None:
        self.now = dict(first)
        changing = {name for name, x in first.items() if graph.value(x) is None}
        while True:
            self.now |= {name: graph.leaf("variable", name) for name in first if name in changing}
            following = turn(self.now)
            changed = {name: x for name, x in following.items() if x != self.now[name]}
            if changing.issuperset(changed):
                break
            changing.update(changed)
        self.first = {name: x for name, x in first.items() if name in changing}
        self.following = changed


class _Passes:
    def __init__(self, contract: Contract, active: Collection[int], condition: int) -> None:
        graph = self.graph = contract.graph
        self.active = active
        self.taint = graph.apply("where", condition, graph.zero, graph.constant(math.nan))
        discount, paid = graph.leaf("discount"), graph.leaf("state", _PAID)
        step_paid, total = (
            graph.apply("add", paid, graph.apply("multiply", cash, discount))
            for cash in (contract.cash, contract.final_cash)
        )
        names = [*range(len(contract.first)), _PAID]
        leaves = {name: graph.leaf("state", name) for name in names}

        def given(states: _Values, roots: list[int]) -> list[int]:
            return graph.substitute(roots, {leaves[name]: states[name] for name in names})

        def turn(states: _Values) -> _Values:
            return dict(zip(names, given(states, [*contract.following, step_paid]), strict=True))

        self.states = _Loop(
            graph, dict(zip(names, [*contract.first, graph.zero], strict=True)), turn
        )
        (self.total,) = given(self.states.now, [total])
        value = self.value()
        drop_unread(graph, value)
        self.states.first, self.states.following = (
            value["start"].assignments,
            value["step"].assignments,
        )

    def value(self) -> Pass:
        return {
            "start": Routine(dict(self.states.first)),
            "step": Routine(dict(self.states.following)),
            "finish": Routine(writes=[("pay", 0, self.total)]),
        }

    def reverse(self) -> Pass:
        """A cotangent is kept for each state, and for each expression in the terms alone."""
        graph, states = self.graph, self.states
        moving = graph.depending(
            [self.total, *states.following.values()],
            lambda node: not node.operands and node.operation not in ("constant", "term"),
        )
        fixed = graph.reached([self.total, *states.following.values()], lambda x: x not in moving)
        # Each keeps the cotangent of a node, and is handed to what `start` computes for it.
        kept = {x: x for x in fixed if x not in moving and graph.value(x) is None}
        kept |= {states.now[name]: x for name, x in states.first.items()}
        sources = {x: x for x in kept} | {states.now[k]: x for k, x in states.following.items()}

        def back(seeds: list[tuple[int, int]]) -> dict[int, int]:
            return pull_back(graph, seeds, lambda x: x not in moving)

        def step_back(cotangents: _Values) -> dict[int, int]:
            return back([(sources[x], cotangents["by", x]) for x in kept])

        def of_kept(found: dict[int, int]) -> _Values:
            return {("by", x): found.get(x, graph.zero) for x in kept}

        at_finish = back([(self.total, graph.one)])
        loop = _Loop(graph, of_kept(at_finish), lambda now: of_kept(step_back(now)))
        at_start = pull_back(graph, [(first, loop.now["by", x]) for x, first in kept.items()])
        routines = self.value()
        routines["finish"].assignments = loop.first
        routines["finish"].writes += self._writes([self.total], at_finish, kept)
        routines["step_back"] = Routine(
            loop.following, self._writes(states.following.values(), step_back(loop.now), kept)
        )
        routines["start_back"] = Routine(writes=self._writes(kept.values(), at_start, ()))
        drop_unread(graph, routines)
        return routines

    def tangent(self) -> Pass | None:
        """For even_steps.h, where the log spot is count * mean + walk * deviation."""
        graph, states = self.graph, self.states
        spot, discount, count = (graph.leaf(name) for name in ("spot", "discount", "count"))
        directions = {
            ("by_log_spot", 0): {spot: spot},
            ("by_mean", 0): {spot: graph.apply("multiply", spot, count)},
            ("by_deviation", 0): {spot: graph.apply("multiply", spot, graph.leaf("walk"))},
            ("by_interest", 0): {
                discount: graph.apply("negate", graph.apply("multiply", discount, count))
            },
            ("by_maturity", 0): {graph.leaf("time"): graph.leaf("share")},
        }
        terms = [x for x in self.active if graph[x].operation == "term"]
        directions |= {("by_term", graph[x].label): {x: graph.one} for x in terms}
        size = len(graph.reached([self.total, *states.first.values(), *states.following.values()]))
        if size * len(directions) > _MOST_TANGENT_NODES:
            return None
        routines = self.value()
        for direction, seeds in directions.items():
            loop, total = self._along(direction, seeds)
            routines["start"].assignments |= loop.first
            routines["step"].assignments |= loop.following
            routines["finish"].writes += [(*direction, total)] if total != graph.zero else []
        merge_twins(graph, routines)
        return routines

    def _along(self, direction: tuple[str, int], seeds: dict[int, int]) -> tuple[_Loop, int]:
        """The tangents of the states, and that of the total."""
        graph, states = self.graph, self.states

        def tangents(values: _Values, seeds: dict[int, int]) -> _Values:
            found = push_forward(graph, values.values(), seeds)
            return {(direction, name): x for name, x in zip(values, found, strict=True)}

        def with_states(now: _Values) -> dict[int, int]:
            return seeds | {states.now[name]: now[direction, name] for name in states.first}

        moves_start = direction[0] in ("by_log_spot", "by_term")
        first = tangents(states.first, seeds if moves_start else {})
        loop = _Loop(graph, first, lambda now: tangents(states.following, with_states(now)))
        (total,) = push_forward(graph, [self.total], with_states(loop.now))
        return loop, graph.apply("add", total, self.taint)

    def _writes(
        self, results: Iterable[int], cotangents: dict[int, int], kept: Collection[int]
    ) -> list[tuple[str, int, int]]:
        graph, writes = self.graph, []
        if self.taint != graph.zero:  # a jump moves with what is only compared, too
            cotangents = dict.fromkeys(graph.reached(results), graph.zero) | cotangents
        for leaf, cotangent in cotangents.items():
            port, _, index = graph[leaf]
            if port == "spot":
                writes.append(("by_log_spot", index, graph.apply("multiply", cotangent, leaf)))
            elif port == "discount":
                writes.append(
                    (
                        "by_interest",
                        0,
                        graph.apply("negate", graph.apply("multiply", cotangent, leaf)),
                    )
                )
            elif port == "time" or (leaf in self.active and leaf not in kept):
                writes.append((_PORTS[port], index, cotangent))
        return [(port, i, graph.apply("add", x, self.taint)) for port, i, x in writes]

    def with_tape(self, routines: Pass, costly: Collection[str]) -> Pass:
        """The sweep back reads from a tape the changing states, as they were before each step, and
        the step's `costly` results. It works the rest out again."""
        graph = self.graph
        routines = {
            name: Routine(dict(x.assignments), list(x.writes)) for name, x in routines.items()
        }
        step, back = routines["step"], routines["step_back"]

        varying = varying_in(graph, step)

        def is_saved(x: int) -> bool:
            operation, _, label = graph[x]
            if operation == "variable":
                return label in self.states.following
            return x in varying and operation in costly

        read = [x for x in graph.reached(back.roots(), is_saved) if is_saved(x)]
        step.writes += [("save", k, x) for k, x in enumerate(read)]
        back.substitute(
            graph, {x: graph.insert(Node("restore", (), k)) for k, x in enumerate(read)}
        )
        return routines
