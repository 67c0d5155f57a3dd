"""Seeded graphs with shared nodes, views and broadcasting, on both tapes."""

import random

import pytest
import torch

from tensorad_torch import engine

from .tapes import assert_same_derivatives, to_engine

SIZES = (1, 2, 3, 4)


def elementwise(rng, x):
    return rng.choice(
        [
            *(
                lambda L, a, name=name: getattr(L, name)(a)
                for name in ("neg", "sin", "cos", "tanh", "sigmoid", "exp")
            ),
            lambda L, a: L.log(1 + a * a),
            lambda L, a: L.sqrt(2 + L.sin(a)),
            lambda L, a: L.relu(a - 0.123),
            lambda L, a: L.clamp(a, -0.456, 0.789),
            lambda L, a: a**3,
        ]
    )


def along_an_axis(rng, x):
    dim, keepdim = rng.randrange(-x.dim(), x.dim()), rng.random() < 0.5
    name = rng.choice(["sum", "mean", "logsumexp", "cumsum", "softmax", "log_softmax"])
    rest = [keepdim] if name in ("sum", "mean", "logsumexp") else []
    return lambda L, a: getattr(L, name)(a, dim, *rest)


def sliced(rng, x):
    dim = rng.randrange(x.dim())
    size = x.shape[dim]
    start = rng.randrange(-size, size)
    key = slice(start, None, rng.choice([1, 2, -1, -2]))
    before = (slice(None),) * dim
    if rng.random() < 0.25:
        return lambda L, a: a[(*before, start)]
    # PyTorch has no negative steps.
    return lambda L, a: a[(*before, key if L is engine else list(range(size))[key])]


def rearranged(rng, x):
    axes, sizes = (rng.sample(each, x.dim()) for each in (range(x.dim()), x.shape))
    wider = [rng.choice(SIZES) if size == 1 else size for size in (1, *x.shape)]
    return rng.choice(
        [lambda L, a: a.permute(axes), lambda L, a: a.reshape(sizes), lambda L, a: a.expand(wider)]
    )


def looked_up(rng, x):
    dim = rng.randrange(x.dim())
    places = [rng.randrange(x.shape[dim]) for _ in range(rng.choice(SIZES))]
    return lambda L, a: a[(*(slice(None),) * dim, places)]


def combined(rng, x, y):
    return rng.choice(
        [
            lambda L, a, b: a + b,
            lambda L, a, b: L.sub(a, b, alpha=0.7),
            lambda L, a, b: a * b,
            lambda L, a, b: a / (1.5 + L.cos(b)),
            lambda L, a, b: L.maximum(a, b + 0.321),
            lambda L, a, b: L.where(a > 0.234, a * a, b),
            lambda L, a, b: a @ b,
            lambda L, a, b: L.cat([a, b], -1),
            lambda L, a, b: L.stack([a, b], 0),
        ]
    )


ONE_INPUT = [elementwise, along_an_axis, sliced, rearranged, looked_up]


def random_graph(seed):
    """A function of a library and some leaves, and those leaves."""
    rng = random.Random(seed)
    generator = torch.Generator().manual_seed(seed)
    whole = [rng.choice(SIZES[1:]) for _ in range(3)]
    shapes = [[rng.choice([1, x, x]) for x in whole[rng.randrange(4) :]] for _ in range(3)]
    leaves = [torch.randn(x, generator=generator, dtype=torch.float64) for x in [whole, *shapes]]
    nodes, steps = list(leaves), []

    def add(step, places):
        nodes.append(step(torch, *(nodes[i] for i in places)))
        steps.append((step, places))

    length = rng.randrange(5, 30)
    while len(steps) < length:
        places = [rng.randrange(len(nodes)) for _ in range(rng.choice([1, 2]))]
        given = [nodes[i] for i in places]
        if len(given) == 1 and given[0].dim() == 0:
            step = elementwise(rng, *given)
        else:
            step = (rng.choice(ONE_INPUT) if len(given) == 1 else combined)(rng, *given)
        try:
            result = step(torch, *given)
        except (RuntimeError, IndexError):  # the shapes do not suit
            continue
        if result.dim() <= 6 and result.numel() <= 500:
            add(step, places)
            if result.abs().max() > 3:
                nodes[-1], steps[-1] = (
                    torch.sin(result),
                    (lambda L, *x, f=step: L.sin(f(L, *x)), places),
                )

    def function(library, *values):
        found = list(values)
        for step, places in steps:
            found.append(step(library, *(found[i] for i in places)))
        used = {i for _, places in steps for i in places}
        # One result, so that one which cancels is not judged by its own size.
        ends = [x.reshape(-1) for i, x in enumerate(found) if i not in used or i == 0]
        return library.cat(ends, 0)

    return function, leaves


@pytest.mark.parametrize("first", range(0, 1000, 50))
def test_random_graphs(first, device):
    for seed in range(first, first + 50):
        function, leaves = random_graph(seed)
        print("seed", seed)
        assert_same_derivatives(
            lambda *x, f=function: f(engine, *x),
            lambda *x, f=function: f(torch, *x),
            leaves,
            3,
            device,
        )


def test_the_graphs_reach_views_and_sums_over_shared_nodes():
    def run():
        for seed in range(50):
            function, leaves = random_graph(seed)
            function(engine, *(to_engine(x).requires_grad_() for x in leaves)).sum().backward()

    assert {"slice", "permute", "reshape", "expand", "cat", "_product"} <= engine.rules_applied_by(
        run
    )
