"""From a pass's expressions to the text that csrc/kernels/user_payoff/program.h reads."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from .graph import Graph, Node

_EXTREMES = {
    "minimum": "minimum",
    "maximum": "maximum",
    "at_most": "minimum",
    "at_least": "maximum",
}
_BEFORE_LOOP = {"step": "start", "step_back": "finish"}


@dataclass
class Routine:
    """All of its expressions see the variables as they were before it."""

    assignments: dict[Hashable, int] = field(default_factory=dict)
    writes: list[tuple[str, int, int]] = field(default_factory=list)  # port, index, node

    def roots(self) -> list[int]:
        return [*(x for _, _, x in self.writes), *self.assignments.values()]

    def substitute(self, graph: Graph, replacements: Mapping[int, int]) -> None:
        new = dict(zip(self.roots(), graph.substitute(self.roots(), replacements), strict=True))
        self.assignments = {name: new[x] for name, x in self.assignments.items()}
        self.writes = [(port, index, new[x]) for port, index, x in self.writes]


Pass: TypeAlias = dict[str, Routine]


def drop_unread(graph: Graph, routines: Pass) -> None:
    """Keeps the variables that some port's number depends on."""
    live: set[Hashable] = set()
    roots = [x for routine in routines.values() for _, _, x in routine.writes]
    while new := {x.label for x in graph.leaves(roots) if x.operation == "variable"} - live:
        live |= new
        roots = [x for each in routines.values() for k, x in each.assignments.items() if k in new]
    for routine in routines.values():
        routine.assignments = {k: x for k, x in routine.assignments.items() if k in live}


def merge_twins(graph: Graph, routines: Pass) -> None:
    """Makes one of variables that are always equal, as a sum of spots and its tangent are.

    Those that start equal are taken to stay so, until a step is seen to part them.
    """
    first, following = routines["start"].assignments, routines["step"].assignments
    leaves = {name: graph.leaf("variable", name) for name in first}
    marks: dict[Hashable, Hashable] = dict(first)
    while True:
        leaders: dict[Hashable, int] = {}
        twins = {x: leaders.setdefault(marks[name], x) for name, x in leaves.items()}
        after = graph.substitute((following.get(name, x) for name, x in leaves.items()), twins)
        marks = {name: (twins[x], y) for (name, x), y in zip(leaves.items(), after, strict=True)}
        if len(set(marks.values())) == len(leaders):
            break
    for routine in routines.values():
        routine.substitute(graph, twins)


def lower(graph: Graph, routines: Pass) -> dict[str, list[str]]:
    """Each routine's instructions."""
    drop_unread(graph, routines)
    registers = _Registers()
    code: dict[str, list[str]] = {}
    for name, routine in routines.items():
        held: dict[int, int] = {}
        if name in _BEFORE_LOOP:
            # What is the same on every date is computed once, after the routine before the loop.
            once = Routine({(name, x): x for x in _invariants(graph, routine)})
            code[_BEFORE_LOOP[name]] += _Writer(graph, once, registers, {}).lines
            held = {x: registers.of_variable(key) for key, x in once.assignments.items()}
        code[name] = _Writer(graph, routine, registers, held).lines
    return code


def varying_in(graph: Graph, loop: Routine) -> set[int]:
    """The nodes of a loop that may differ from one turn to the next."""

    def varies(node: Node) -> bool:
        if node.operation == "variable":
            return node.label in loop.assignments
        return not node.operands and node.operation not in ("constant", "term")

    return graph.depending(loop.roots(), varies)


def _invariants(graph: Graph, loop: Routine) -> list[int]:
    varying = varying_in(graph, loop)
    used = graph.reached(loop.roots(), lambda x: x not in varying)
    return [x for x in used if x not in varying and graph[x].operation != "variable"]


class _Registers:
    def __init__(self) -> None:
        self._numbers = count()
        self._variables: dict[Hashable, int] = {}
        self.free: list[int] = []

    def of_variable(self, name: Hashable) -> int:
        if name not in self._variables:
            self._variables[name] = next(self._numbers)
        return self._variables[name]

    def temporary(self) -> int:
        return self.free.pop() if self.free else next(self._numbers)


def _by_depth(nodes: dict[int, Node]) -> list[int]:
    """So that the processor overlaps chains, each of which waits on its last result."""
    depths: dict[int, int] = {}
    for number, node in nodes.items():
        depths[number] = 1 + max((depths[x] for x in node.operands), default=0)
    return sorted(nodes, key=lambda x: (depths[x], nodes[x].operation != "variable"))


class _Writer:
    """Writes one routine. The `held` nodes are in registers already."""

    def __init__(
        self, graph: Graph, routine: Routine, registers: _Registers, held: dict[int, int]
    ) -> None:
        self.lines: list[str] = []
        self._graph, self._registers, self._places = graph, registers, dict(held)
        # A variable's old value may be needed after the variable is set, so it goes through a copy.
        sources = {
            name: graph.insert(Node("copy", (x,))) if graph[x].operation == "variable" else x
            for name, x in routine.assignments.items()
        }
        self._nodes = self._fused([*(x for _, _, x in routine.writes), *sources.values()])
        self._targets = {x: name for name, x in sources.items()}
        self._unread = Counter(x for node in self._nodes.values() for x in node.operands)
        self._temporaries: set[int] = set()
        writes: dict[int, list[tuple[str, int]]] = {}
        for port, index, x in routine.writes:
            writes.setdefault(x, []).append((port, index))

        for number in _by_depth(self._nodes):
            node = self._nodes[number]
            self._unread.subtract(node.operands)
            if node.operation == "variable":
                self._places[number] = registers.of_variable(node.label)
            elif number not in held:
                self._places[number] = self._register_for(number)
                self._compute(self._places[number], node)
            self.lines += [
                f"{port} {self._places[number]} {i}" for port, i in writes.get(number, ())
            ]
            self._release(
                x
                for x in (number, *node.operands)
                if not self._unread[x] and x not in self._targets
            )
        for name, x in sources.items():
            if self._places[x] != registers.of_variable(name):
                self.lines.append(f"copy {registers.of_variable(name)} {self._places[x]}")
        self._release(sorted(self._temporaries))

    def _register_for(self, number: int) -> int:
        """That of the variable it is for, if nothing will read the old value again."""
        operation, operands, _ = self._nodes[number]
        is_one_instruction = operation not in _EXTREMES or len(operands) == 2
        if number in self._targets and is_one_instruction:
            name = self._targets[number]
            if not self._unread[self._graph.leaf("variable", name)]:
                return self._registers.of_variable(name)
        self._temporaries.add(number)
        return self._registers.temporary()

    def _release(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number in self._temporaries:
                self._temporaries.remove(number)
                self._registers.free.append(self._places[number])

    def _fused(self, roots: list[int]) -> dict[int, Node]:
        """The nodes to compute. A product whose only use is a sum becomes part of it."""
        nodes = {
            x: Node("held") if x in self._places else self._graph[x]
            for x in self._graph.reached(roots, self._places.__contains__)
        }
        uses = Counter(roots + [x for node in nodes.values() for x in node.operands])
        for number, node in list(nodes.items()):
            if node.operation != "add":
                continue
            for product, other in (node.operands[::-1], node.operands):
                if nodes[product].operation == "multiply" and uses[product] == 1:
                    nodes[number] = Node("multiply_add", (*nodes.pop(product).operands, other))
                    break
        return nodes

    def _compute(self, register: int, node: Node) -> None:
        operands = [self._places[x] for x in node.operands]
        if node.operation in _EXTREMES:
            for i in range(1, len(operands)):
                so_far = register if i > 1 else operands[0]
                self.lines.append(f"{_EXTREMES[node.operation]} {register} {so_far} {operands[i]}")
        else:
            words = (node.operation, register, *(operands or [node.label]))
            self.lines.append(" ".join(map(str, words)))
