"""Expressions on real numbers. Equal ones share a number, above those of their operands."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

# Those of csrc/kernels/user_payoff/arithmetic.h. `minimum` and `maximum` take any number of
# operands, which share the derivative at a tie; `at_least` and `at_most` give it to the first.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "negate": np.negative,
    "magnitude": np.abs,
    "inverse": np.reciprocal,
    "exponential": np.exp,
    "logarithm": np.log,
    "log_one_plus": np.log1p,
    "root": np.sqrt,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(x, 0),
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "scale": lambda seed, slope: 0 if seed == 0 else seed * slope,
    "divide": np.divide,
    "power": np.power,
    "log_add_exp": np.logaddexp,
    "minimum": lambda *x: np.min(x),
    "maximum": lambda *x: np.max(x),
    "at_least": np.maximum,
    "at_most": np.minimum,
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
    "where": np.where,
}
COMPARISONS = ("less", "less_equal", "equal")
EXTREMES = ("minimum", "maximum", "at_least", "at_most")
_COMMUTING = ("add", "multiply", "equal", "minimum", "maximum")


def evaluate(operation: str, values: Iterable[float]) -> float:
    with np.errstate(all="ignore"):
        return float(_FUNCTIONS[operation](*map(np.float64, values)))


class Node(NamedTuple):
    operation: str
    operands: tuple[int, ...] = ()
    label: Any = None  # of a leaf: a constant's value, a port's index or a variable's name


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self.zero, self.one = self.constant(0), self.constant(1)

    def __getitem__(self, number: int) -> Node:
        return self.nodes[number]

    def insert(self, node: Node) -> int:
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return number

    def leaf(self, operation: str, label: Hashable = 0) -> int:
        return self.insert(Node(operation, (), label))

    def constant(self, value: float) -> int:
        return self.leaf("constant", math.nan if math.isnan(value) else float(value))

    def value(self, number: int) -> float | None:
        node = self.nodes[number]
        return node.label if node.operation == "constant" else None

    def apply(self, operation: str, *operands: int) -> int:
        values = self._values_of(operands)
        if len(values) == len(operands):
            return self.constant(evaluate(operation, values))
        if operation in _COMMUTING:
            operands = tuple(sorted(operands))
        simpler = self._simplified(operation, operands)
        return self.insert(Node(operation, operands)) if simpler is None else simpler

    def total(self, terms: Iterable[int]) -> int:
        return reduce(lambda a, b: self.apply("add", a, b), terms, self.zero)

    def reached(
        self, roots: Iterable[int], ends: Callable[[int], bool] = lambda _: False
    ) -> list[int]:
        """The roots and all that they use, operands first. It goes no further than the `ends`."""
        seen = set(roots)
        waiting = list(seen)
        while waiting:
            number = waiting.pop()
            new = set() if ends(number) else set(self.nodes[number].operands) - seen
            seen |= new
            waiting += new
        return sorted(seen)

    def leaves(self, roots: Iterable[int]) -> list[Node]:
        return [self[x] for x in self.reached(roots) if not self[x].operands]

    def depending(self, roots: Iterable[int], is_source: Callable[[Node], bool]) -> set[int]:
        """Those of `reached` that are a source, or use one."""
        found: set[int] = set()
        for number in self.reached(roots):
            if is_source(self[number]) or not found.isdisjoint(self[number].operands):
                found.add(number)
        return found

    def substitute(self, roots: Iterable[int], replacements: Mapping[int, int]) -> list[int]:
        roots = list(roots)
        new: dict[int, int] = {}
        for number in self.reached(roots):
            operation, operands, _ = self[number]
            changed = tuple(new[x] for x in operands)
            if changed == operands or number in replacements:
                new[number] = replacements.get(number, number)
            else:
                new[number] = self.apply(operation, *changed)
        return [new[x] for x in roots]

    def _values_of(self, operands: tuple[int, ...]) -> list[float]:
        return [value for x in operands if (value := self.value(x)) is not None]

    def _simplified(self, operation: str, operands: tuple[int, ...]) -> int | None:
        """Zero and one have the lowest numbers, so they come first where operands commute."""
        first, last = operands[0], operands[-1]
        match operation:
            case "add" if first == self.zero:
                return last
            case "add" | "subtract" if self[last].operation == "negate":
                opposite = "subtract" if operation == "add" else "add"
                return self.apply(opposite, first, *self[last].operands)
            case "add" if self[first].operation == "negate":
                return self.apply("subtract", last, *self[first].operands)
            case "subtract" if self[first].operation == "negate":
                return self.apply("negate", self.apply("add", *self[first].operands, last))
            case "multiply" if first in (self.zero, self.one):
                return first if first == self.zero else last
            case "scale" if any(math.isfinite(x) for x in self._values_of(operands)):
                return self.apply("multiply", first, last)
            case "subtract" if last == self.zero:
                return first
            case "divide" if last == self.one:
                return first
            case "negate" if self[first].operation == "negate":
                return self[first].operands[0]
            case "where" if operands[1] == last or self.value(first) is not None:
                return last if first == self.zero else operands[1]
            case _ if operation in EXTREMES and first == last:
                return first
            case "power" if (exponent := self.value(last)) is not None:
                return self._constant_power(first, exponent)
        return None

    def _constant_power(self, base: int, exponent: float) -> int | None:
        if exponent == 0.5:
            return self.apply("root", base)
        if not exponent.is_integer() or abs(exponent) > 64:
            return None
        result = self.one
        for bit in f"{int(abs(exponent)):b}":
            result = self.apply("multiply", result, result)
            result = self.apply("multiply", result, base if bit == "1" else self.one)
        return self.apply("divide", self.one, result) if exponent < 0 else result
