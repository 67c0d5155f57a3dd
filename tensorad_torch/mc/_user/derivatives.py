"""Derivatives of a graph, as more nodes of it. One rule serves both directions."""

from collections.abc import Callable, Iterable, Mapping

from .graph import COMPARISONS, Graph


def _through(graph: Graph, number: int, i: int, seed: int) -> int:
    """The seed times the node's derivative by operand i.

    A seed that a branch has zeroed is zeroed afterwards, so that the branch not taken gives no NaN.
    """
    operation, operands, _ = graph[seed]
    if operation == "negate":  # signs move outwards, until a sum absorbs them
        return graph.apply("negate", _through(graph, number, i, *operands))
    is_harmless = graph[number].operation in ("where", "add", "subtract", "negate")
    if operation != "where" or graph.zero not in operands[1:] or is_harmless:
        return _scaled(graph, number, i, seed)
    sides = (x if x == graph.zero else _scaled(graph, number, i, x) for x in operands[1:])
    return graph.apply("where", operands[0], *sides)


def _scaled(graph: Graph, number: int, i: int, seed: int) -> int:
    """At a kink the slope is PyTorch's. One that may be infinite passes a zero seed on."""
    operation, operands, _ = graph[number]
    f, zero, one, x = graph.apply, graph.zero, graph.one, operands[i]
    first, last = operands[0], operands[-1]

    def times(slope: int) -> int:
        return f("multiply", seed, slope)

    def steeply(slope: int, seed: int = seed) -> int:
        return f("scale", seed, slope)

    def unless_zero(guard: int, result: int) -> int:
        return f("where", f("equal", guard, zero), zero, result)

    match operation:
        case "add":
            return seed
        case "subtract" | "negate":
            return f("negate", seed) if i == len(operands) - 1 else seed
        case "multiply":
            return times(operands[1 - i])
        case "divide":
            share = steeply(f("inverse", last))
            return f("negate", steeply(number, share)) if i else share
        case "magnitude":
            return unless_zero(x, f("where", f("less", x, zero), f("negate", seed), seed))
        case "exponential":
            return times(number)
        case "logarithm":
            return steeply(f("inverse", x))
        case "log_one_plus":
            return steeply(f("inverse", f("add", one, x)))
        case "log_add_exp":
            return steeply(f("sigmoid", f("subtract", x, operands[1 - i])))
        case "root":
            return steeply(f("inverse", f("add", number, number)))
        case "sigmoid":
            return times(f("multiply", number, f("subtract", one, number)))
        case "tanh":
            return times(f("subtract", one, f("multiply", number, number)))
        case "softplus":
            return times(f("sigmoid", x))
        case "power" if i == 0:
            slope = f("multiply", last, f("power", x, f("subtract", last, one)))
            return steeply(unless_zero(last, slope))
        case "power":
            slope = f("multiply", number, f("logarithm", first))
            return steeply(unless_zero(first, slope))
        case "minimum" | "maximum":
            ties = graph.total(f("equal", each, number) for each in operands)
            return f("where", f("equal", x, number), times(f("inverse", ties)), zero)
        case "at_least" | "at_most":
            is_first = f("equal", first, number)
            return f("where", is_first, zero, seed) if i else f("where", is_first, seed, zero)
        case "where":
            return f("where", first, seed if i == 1 else zero, seed if i == 2 else zero)
    assert operation in COMPARISONS
    return zero


def pull_back(
    graph: Graph, seeds: Iterable[tuple[int, int]], ends: Callable[[int], bool] = lambda _: False
) -> dict[int, int]:
    """From pairs of a node and its cotangent, the cotangents of the leaves and the `ends`."""
    parts: dict[int, list[int]] = {}
    for number, seed in seeds:
        parts.setdefault(number, []).append(seed)
    found = {}
    for number in reversed(graph.reached(parts, ends)):
        cotangent = graph.total(parts.get(number, ()))
        if cotangent == graph.zero:
            continue
        if ends(number) or not graph[number].operands:
            found[number] = cotangent
            continue
        for i, operand in enumerate(graph[number].operands):
            parts.setdefault(operand, []).append(_through(graph, number, i, cotangent))
    return found


def push_forward(graph: Graph, roots: Iterable[int], seeds: Mapping[int, int]) -> list[int]:
    """The tangents of the roots, given those of some leaves."""
    roots = list(roots)
    tangents: dict[int, int] = {}
    for number in graph.reached(roots):
        operation, operands, _ = graph[number]
        if not operands:
            tangents[number] = seeds.get(number, graph.zero)
        elif operation == "where":
            tangents[number] = graph.apply(
                "where", operands[0], *map(tangents.__getitem__, operands[1:])
            )
        else:
            tangents[number] = graph.total(
                _through(graph, number, i, tangents[x])
                for i, x in enumerate(operands)
                if tangents[x] != graph.zero
            )
    return [tangents[x] for x in roots]
