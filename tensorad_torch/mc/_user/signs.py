"""Finds expressions that no path can take to zero."""

from .graph import Graph

_POSITIVE = ("spot", "exponential", "sigmoid", "softplus")


def never_zero(graph: Graph, numbers: list[int], random: set[int]) -> set[int]:
    """Of the `numbers`, which come operands first. One that is not random counts too."""
    positive: set[int] = set()
    not_negative = {graph.zero}
    found: set[int] = set()
    for number in numbers:
        operation, operands, label = graph[number]
        factors = operands[:1] if operation == "power" else operands
        is_product = operation in ("multiply", "divide", "root", "power")
        is_sum = operation == "add" and not_negative.issuperset(operands)
        if (
            operation in _POSITIVE
            or (operation == "constant" and label > 0)
            or (is_product and positive.issuperset(factors))
            or (is_sum and not positive.isdisjoint(operands))
        ):
            positive.add(number)
        if (
            number in positive
            or is_sum
            or is_square(graph, number)
            or (is_product and not_negative.issuperset(factors))
        ):
            not_negative.add(number)
        if number in positive or number not in random or (is_product and found.issuperset(factors)):
            found.add(number)
    return found


def is_square(graph: Graph, number: int) -> bool:
    operation, operands, _ = graph[number]
    return operation == "multiply" and operands[0] == operands[1]
