"""From a pass's expressions to the text that csrc/kernels/user_payoff/program.h reads."""

from collections import Counter
from collections.abc import Hashable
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


def _invariants(graph: Graph, loop: Routine) -> list[int]:
    def varies(node: Node) -> bool:
        if node.operation == "variable":
            return node.label in loop.assignments
        return not node.operands and node.operation not in ("constant", "term")

    varying = graph.depending(loop.roots(), varies)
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


class _Writer:
    """Writes one routine, in the order of the nodes' numbers. `held` nodes are in registers."""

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
        nodes = self._fused([*(x for _, _, x in routine.writes), *sources.values()])
        last_use = {x: number for number, node in nodes.items() for x in node.operands}
        targets = {x: name for name, x in sources.items()}
        writes: dict[int, list[str]] = {}
        for port, index, x in routine.writes:
            writes.setdefault(x, []).append(f"{port} {{}} {index}")
        temporaries: set[int] = set()

        for number, node in nodes.items():
            if node.operation == "variable":
                self._places[number] = registers.of_variable(node.label)
            elif number not in held:
                old = graph.leaf("variable", targets[number]) if number in targets else None
                is_last = old is not None and (
                    old not in nodes or max(old, last_use.get(old, 0)) <= number
                )
                if is_last and len(node.operands) <= 2 + (node.operation not in _EXTREMES):
                    self._places[number] = registers.of_variable(targets[number])
                else:
                    self._places[number] = registers.temporary()
                    temporaries.add(number)
                self._compute(self._places[number], node)
            self.lines += [line.format(self._places[number]) for line in writes.get(number, ())]
            for x in sorted(temporaries.intersection((number, *node.operands))):
                if last_use.get(x, x) == number and x not in targets:
                    temporaries.remove(x)
                    registers.free.append(self._places[x])
        for name, x in sources.items():
            if self._places[x] != registers.of_variable(name):
                self.lines.append(f"copy {registers.of_variable(name)} {self._places[x]}")
        registers.free += [self._places[x] for x in sorted(temporaries)]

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
