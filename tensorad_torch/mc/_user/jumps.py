"""Finds whether a payoff jumps, or has a kink, as a function of the simulated spots.

A comparison of a with b is harmless if a routine's results are the same for a < b, a = b and a > b
wherever a equals b. That is an identity between rational functions, and it is tested at one random
point modulo a large prime. All other operations are taken as unknown functions, so a payoff may be
said to jump when it does not, but hardly the other way round.
"""

import hashlib
import math
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from .graph import COMPARISONS, EXTREMES, Graph, Node, evaluate
from .passes import Contract
from .signs import is_square, never_zero

_PRIME = 2**127 - 1
_ROUNDING = 1e-6
_RATIONAL = ("add", "subtract", "negate", "multiply", "divide", "where")


class Smoothness(NamedTuple):
    order: int  # of the derivatives that a path gives without bias
    jump: int | None  # the node at fault, for order 0
    condition: int  # a node of the terms alone, such as floor <= cap; at 0 there is a jump


def smoothness(contract: Contract) -> Smoothness:
    graph = contract.graph
    live = _live_states(contract)
    random: set[int] = set()

    def is_random(node: Node) -> bool:
        return node.operation == "spot" or (node.operation == "state" and node.label in random)

    following = {i: contract.following[i] for i in live}
    while True:
        tainted = graph.depending(following.values(), is_random)
        new = {i for i, x in following.items() if x in tainted}
        if new <= random:
            break
        random |= new

    order, condition = 2, graph.one
    for results in ([*following.values(), contract.cash], [contract.final_cash]):
        tainted = graph.depending(results, is_random)
        point = _Point(graph, results, tainted)
        if (quotient := point.jumping_quotient()) is not None:
            return Smoothness(0, quotient, graph.zero)
        for number in sorted(tainted):
            operation, operands, _ = graph[number]
            if operation in (*COMPARISONS, *EXTREMES, "magnitude") or point.may_fold(number):
                order = 1
            if operation in COMPARISONS and not point.sides_meet(*operands):
                condition = graph.apply("multiply", condition, point.condition_to_meet(*operands))
            if condition == graph.zero:
                return Smoothness(0, number, graph.zero)
    return Smoothness(order, None, condition)


def _live_states(contract: Contract) -> list[int]:
    live: set[int] = set()
    roots = [contract.cash, contract.final_cash]
    while new := {x.label for x in contract.graph.leaves(roots) if x.operation == "state"} - live:
        live |= new
        roots = [contract.following[i] for i in new]
    return sorted(live)


def _unknown(*key: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=16).digest()) % _PRIME


class _Point:
    """A routine's nodes, evaluated at random leaves."""

    def __init__(self, graph: Graph, results: list[int], random: set[int]) -> None:
        self._graph, self._results, self._random = graph, results, random
        self._order = graph.reached([graph.zero, *results])
        self._reals: dict[int, float] = {}  # the residues that are known to stand for a number
        self._values: dict[int, int] = {}
        self._evaluate(self._order)
        self._never_zero = never_zero(graph, self._order, random)

    def sides_meet(self, a: int, b: int) -> bool:
        """First with one side set to the other, and then by solving a = b for what they hold."""
        free, bound = self._free_and_bound(a, b)
        if self._agree(a, b, {free: self._values[bound]}):
            return True
        roots, is_complete = self._roots(a, b)
        return is_complete and bool(roots) and all(self._agree(a, b, root) for root in roots)

    def condition_to_meet(self, a: int, b: int) -> int:
        """What the terms must satisfy, if the branches there are choices with one in common.

        So `where(x < floor, floor, where(x > cap, cap, x))` needs `floor == min(floor, cap)`.
        """
        graph, tests = self._graph, self._tests(a, b)
        f, condition = (
            graph.apply,
            graph.one if tests.keys().isdisjoint(self._results) else graph.zero,
        )
        for operation, operands, _ in map(graph.__getitem__, self._order):
            if tests.keys().isdisjoint(operands):
                continue
            if operation != "where" or not tests.keys().isdisjoint(operands[1:]):
                return graph.zero
            free, bound = self._free_and_bound(a, b)
            yes, no = graph.substitute(operands[1:], {free: bound})
            self._evaluate(graph.reached([yes, no]))
            if self._values[yes] == self._values[no]:
                continue
            is_fixed = all(x.operation in ("constant", "term") for x in graph.leaves([yes, no]))
            is_digital = self._random.isdisjoint(operands[1:])
            if is_digital or not is_fixed or self._choices(yes).isdisjoint(self._choices(no)):
                return graph.zero
            gap, size = f("magnitude", f("subtract", yes, no)), f("magnitude", yes)
            is_near = f("less", gap, f("multiply", size, graph.constant(_ROUNDING)))
            condition = f(
                "multiply", condition, f("where", f("equal", yes, no), graph.one, is_near)
            )
        return condition

    def may_fold(self, number: int) -> bool:
        """Whether it is a root of what may touch zero, as sqrt(x * x) is."""
        operation, operands, _ = self._graph[number]
        return operation in ("root", "power") and operands[0] not in self._never_zero

    def jumping_quotient(self) -> int | None:
        """One that divides by zero at a kink, as x / abs(x) and relu(x) * (1 / x) do."""
        nodes = {x: self._graph[x] for x in self._order}
        divisors = {
            node.operands[1]: x
            for x, node in nodes.items()
            if node.operation == "divide" and node.operands[1] not in self._never_zero
        }
        for a, b in self._kinks() if divisors else ():
            free, bound = self._free_and_bound(a, b)
            for surface in ({free: self._values[bound]}, *self._roots(a, b)[0]):
                values = self._with(surface, max(divisors))
                for divisor, quotient in divisors.items():
                    if values[divisor] == 0:
                        return quotient
        return None

    def _kinks(self) -> set[tuple[int, int]]:
        """Pairs of nodes that are equal at one."""
        graph, pairs = self._graph, set[tuple[int, int]]()
        folded = graph.reached(x for x in self._order if self.may_fold(x))
        for number in self._order:
            operation, operands, _ = graph[number]
            if operation in EXTREMES:
                pairs.update(combinations(operands, 2))
            elif operation == "magnitude":
                pairs.add((operands[0], graph.zero))
        pairs.update((graph[x].operands[0], graph.zero) for x in folded if is_square(graph, x))
        return {pair for pair in pairs if not self._random.isdisjoint(pair)}

    def _evaluate(self, numbers: list[int]) -> None:
        for number in numbers:
            if number not in self._values:
                self._values[number] = self._compute(self._graph[number], self._values)

    def _free_and_bound(self, a: int, b: int) -> tuple[int, int]:
        """A random one of the two, which the other does not use, and that other."""
        low, high = sorted((a, b))
        return (high, low) if high in self._random else (low, high)

    def _tests(self, a: int, b: int) -> dict[int, Node]:
        nodes = {x: self._graph[x] for x in self._order}
        return {
            k: x for k, x in nodes.items() if x.operation in COMPARISONS and {*x.operands} == {a, b}
        }

    def _choices(self, number: int) -> set[int]:
        found, waiting = set(), {number}
        while waiting:
            number = max(waiting)
            operation, operands, _ = self._graph[number]
            waiting = waiting - {number}
            if operation in (*EXTREMES, "where"):
                waiting.update(operands[operation == "where" :])
            else:
                found.add(self._values[number])
        return found

    def _roots(self, a: int, b: int) -> tuple[list[dict[int, int]], bool]:
        """A zero of a - b in each random unknown, and whether those are all its zeros.

        They are if it is a ratio of affine functions of each. Such a ratio keeps cross-ratios, so
        its values at three points give its zero.
        """

        def gap(forced: dict[int, int]) -> int:
            values = self._with(forced, max(a, b))
            return (values[a] - values[b]) % _PRIME

        def is_unknown(x: int) -> bool:
            return self._graph[x].operation not in _RATIONAL

        roots, is_complete = [], True
        for x in self._graph.reached([a, b], is_unknown):
            if is_unknown(x) and x in self._random:
                p, q, r = (gap({x: (self._values[x] + step) % _PRIME}) for step in range(3))
                if (divisor := (q * (p + r) - 2 * p * r) % _PRIME) != 0:
                    shift = 2 * p * (q - r) * pow(divisor, -1, _PRIME)
                    root = {x: (self._values[x] + shift) % _PRIME}
                    roots += [root] if gap(root) == 0 else []
                    is_complete &= root in roots
        return roots, is_complete

    def _agree(self, a: int, b: int, surface: dict[int, int]) -> bool:
        tests, seen = self._tests(a, b), set()
        for side in (-1, 0, 1):
            real = {a: side, b: 0}
            truths = {
                x: int(evaluate(node.operation, map(real.__getitem__, node.operands)))
                for x, node in tests.items()
            }
            values = self._with(surface | truths)
            seen.add(tuple(values[x] for x in self._results))
        return len(seen) == 1

    def _with(self, forced: dict[int, int], last: float = math.inf) -> dict[int, int]:
        values, changed = self._values | forced, set(forced)
        for number in self._order:
            node = self._graph[number]
            if number <= last and number not in forced and not changed.isdisjoint(node.operands):
                values[number] = self._compute(node, values)
                changed.add(number)
        return values

    def _residue(self, real: float) -> int:
        """Of the decimal that prints it, so that 3 times 0.1 is 0.3."""
        if math.isfinite(real):
            ratio = Fraction(repr(real))
            residue = ratio.numerator * pow(ratio.denominator, -1, _PRIME) % _PRIME
        else:
            residue = _unknown(real)
        self._reals[residue] = real
        return residue

    def _compute(self, node: Node, values: dict[int, int]) -> int:
        x = [values[each] for each in node.operands]
        match node.operation:
            case "constant":
                return self._residue(node.label)
            case "add":
                return (x[0] + x[1]) % _PRIME
            case "subtract":
                return (x[0] - x[1]) % _PRIME
            case "negate":
                return -x[0] % _PRIME
            case "multiply":
                return x[0] * x[1] % _PRIME
            case "divide" if x[1] != 0:
                return x[0] * pow(x[1], -1, _PRIME) % _PRIME
            case "where":
                return (x[0] * x[1] + (1 - x[0]) * x[2]) % _PRIME
            case operation if operation in EXTREMES and len(set(x)) == 1:
                return x[0]
            case "power" if x[0] in (0, 1):
                return x[0]
            case operation if operation in COMPARISONS and x[0] == x[1]:
                pass  # it switches at the same place, so its result stays unknown
            case operation if x and set(x) <= self._reals.keys():
                return self._residue(evaluate(operation, (self._reals[each] for each in x)))
        return _unknown(node.operation, node.label, x)
