"""A row for each way to call a tensor op. It runs on `tad.ops`, and on PyTorch's namesakes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import tensorad_torch as tad

DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def eighths(*shape):
    """Sums of their products are exact, so no rounding moves one across a kink."""
    return torch.randint(-6, 7, shape, dtype=torch.float64) / 8


def positive(*shape):
    return torch.rand(shape, dtype=torch.float64) + 0.5


def share(*shape):
    return torch.rand(shape, dtype=torch.float64)


def flags(*shape):
    return torch.rand(shape) < 0.5


def classes(count, *shape):
    """A fifth of them are ignored, but not the first."""
    ignored = torch.rand(shape) < 0.2
    ignored.view(-1)[:1] = False
    return torch.randint(max(count, 1), shape).masked_fill(ignored, -100)


class Row(NamedTuple):
    name: str
    call: Callable  # of a library, then the tensors
    sample: Callable  # of two sizes
    fixed: tuple[int, ...] = ()  # tensors that have no gradient
    has_gradient: bool = True
    needs_elements: bool = False

    def __str__(self):
        return self.name

    def tensors(self, size, device="cpu", dtype=torch.float64):
        """Values that the dtype holds exactly."""
        return [
            x.to(device, dtype) if x.is_floating_point() else x.to(device)
            for x in self.sample(*size)
        ]

    def bind(self, library, tensors):
        """A function of the differentiable tensors, which gives a tuple, and those tensors."""
        free = [i for i, x in enumerate(tensors) if x.is_floating_point() and i not in self.fixed]

        def function(*values):
            given = dict(zip(free, values, strict=True))
            results = self.call(library, *(given.get(i, x) for i, x in enumerate(tensors)))
            return tuple(tree_leaves(results))

        return function, [tensors[i] for i in free]


def one(make=normal):
    return lambda m, n: [make(m, n)]


def cube(m, n):
    return [normal(m, 3, n)]


def named(name, *arguments, **options):
    return lambda library, *x: getattr(library, name)(*x, *arguments, **options)


def row(
    name, sample, *arguments, label="", fixed=(), has_gradient=True, needs_elements=False, **options
):
    words = [name, label, *map(str, arguments), *(f"{k}={x}" for k, x in options.items())]
    title = "-".join(filter(None, words)).replace(" ", "")
    return Row(
        title, named(name, *arguments, **options), sample, fixed, has_gradient, needs_elements
    )


def pairs(make):
    yield "whole", lambda m, n: [make(m, n), make(m, n)]
    yield "row", lambda m, n: [make(m, n), make(n)]
    yield "outer", lambda m, n: [make(m, 1), make(2, 1, n)]


def elementwise():
    for name in ("neg", "abs", "exp", "sin", "cos", "tanh", "sigmoid", "relu", "gelu"):
        yield row(name, one())
    yield from (row(name, one(positive)) for name in ("log", "sqrt"))
    yield row("gelu", one(), approximate="tanh")
    for name, make in [("mul", normal), ("div", positive), ("pow", positive), ("maximum", normal)]:
        yield from (row(name, sample, label=label) for label, sample in pairs(make))
    (_, whole), (_, by_row), (_, outer) = pairs(normal)
    yield row("add", by_row, alpha=0.75)
    yield row("sub", outer)
    yield row("minimum", by_row)
    yield row("mul", lambda m, n: [normal(), normal(m, n)], label="0-d")
    yield row("div", one(), 3)
    yield Row("div-by-a-size", lambda library, x: library.div(x, x.shape[0] + 1), one())
    yield from (row("pow", one(positive), exponent) for exponent in (2, -0.5, 1.75))
    yield Row("pow-of-a-number", lambda library, x: library.pow(2.0, x), one())
    yield row("clamp", one(), min=-0.5)
    yield row("clamp", lambda m, n: [normal(m, n), normal(n) - 0.5, normal(m, 1) + 0.5])
    yield row("where", lambda m, n: [flags(m, n), normal(m, n), normal(n)])
    yield row("where", lambda m, n: [flags(m, 1), normal(m, n)], -2.0)
    yield from (
        row(name, outer, has_gradient=False) for name in ("eq", "ne", "lt", "le", "gt", "ge")
    )
    yield row("axpy", lambda m, n: [normal(), *whole(m, n)])
    yield row("mul_add_relu", lambda m, n: [normal(m, n), normal(n), normal(n)])


def reductions():
    for name in ("sum", "mean", "logsumexp"):
        yield from (row(name, cube, dim) for dim in (-1, 0, (0, 2)))
    yield row("sum", one())
    yield row("mean", cube, 1, True)
    for name, dim in [
        ("amax", -1),
        ("amax", (0, 2)),
        ("amin", 0),
        ("amin", ()),
        ("max", -1),
        ("min", 0),
    ]:
        yield row(name, cube, dim, needs_elements=True)
    for name, dim in [("argmax", -1), ("argmax", None), ("argmin", 0)]:
        yield row(name, cube, dim, has_gradient=False, needs_elements=True)
    yield row("var", cube, -1, correction=0)
    yield row("var", cube, (0, 1), keepdim=True)
    yield row("std", cube)
    yield row("std", cube, 1, False)
    yield from (row("norm", cube, p, dim) for p, dim in [("fro", None), (2, 0), (1, -1), (3.5, 1)])
    yield row("norm", cube, torch.inf, -1, needs_elements=True)
    yield row("dot", lambda m, n: [normal(m * n) + 0.5, normal(m * n) + 0.5])


def lines():
    for name in ("cumsum", "softmax", "log_softmax"):
        yield from (row(name, one(), dim) for dim in (-1, 0))
        yield row(name, cube, 1)
    yield row("diff", cube, 2, 1)
    yield Row(
        "diff-prepend",
        lambda library, x, y: library.diff(x, prepend=y),
        lambda m, n: [normal(m, n), normal(m, 1)],
    )
    yield row("transpose_copy", one(), 0, 1)
    yield row("permute_copy", cube, (2, 1, 0))


def norms():
    def layer_norm(library, x, *affine):
        return library.layer_norm(x, x.shape[1:], *affine)

    def in_training(library, x, *affine):
        return library.batch_norm(x, None, None, *affine, training=True)

    yield Row("layer_norm", layer_norm, lambda m, n: [normal(m, n), normal(n), normal(n)])
    yield Row("layer_norm-of-two-axes", layer_norm, cube)
    yield Row(
        "batch_norm",
        in_training,
        lambda m, n: [normal(m + 4, n), normal(n), normal(n)],
        needs_elements=True,
    )
    yield Row(
        "batch_norm-of-images", in_training, lambda m, n: [normal(m, 2, 3, n)], needs_elements=True
    )
    yield row(
        "batch_norm",
        lambda m, n: [normal(m, n, 2), normal(n), positive(n), normal(n), normal(n)],
        label="running",
        fixed=(1, 2),
        needs_elements=True,
    )


def losses():
    logits = "binary_cross_entropy_with_logits"
    for reduction in ("none", "mean", "sum"):
        yield row("mse_loss", lambda m, n: [normal(m, n), normal(m, n)], reduction=reduction)
        yield row(logits, lambda m, n: [normal(m, n), share(m, n)], reduction=reduction)
        yield row(
            "cross_entropy",
            lambda m, n: [normal(m, n), classes(n, m)],
            reduction=reduction,
            needs_elements=True,
        )
    yield Row(
        f"{logits}-weights",
        lambda library, x, y, weight, of_ones: getattr(library, logits)(
            x, y, weight, pos_weight=of_ones
        ),
        lambda m, n: [normal(m, n), share(m, n), positive(m, 1), positive(n)],
        fixed=(2, 3),
    )
    for label, sample in [
        ("weights", lambda m, n: [normal(m, n), classes(n, m), positive(n)]),
        ("images", lambda m, n: [normal(m, n, 2), classes(n, m, 2), positive(n)]),
        ("unbatched", lambda m, n: [normal(n), classes(n), positive(n)]),
        ("probabilities", lambda m, n: [normal(m, n), share(m, n), positive(n)]),
    ]:
        yield row(
            "cross_entropy",
            sample,
            label=label,
            fixed=(2,),
            needs_elements=True,
            label_smoothing=0.25,
        )


def windows():
    def conv(channels, filters, each, taps, has_bias=True):
        return lambda m, n: [
            normal(m, channels, n + 3),
            normal(filters, each, taps),
            normal(filters),
        ][: 2 + has_bias]

    yield row("conv1d", conv(1, 1, 1, 15, False), padding=7)
    yield row("conv1d", conv(3, 3, 1, 4), padding="same", groups=3)
    yield row("conv1d", conv(2, 9, 2, 19), padding=8)
    yield row("conv1d", conv(4, 6, 2, 3), stride=3, padding=2, dilation=2, groups=2)
    yield row("conv1d", conv(2, 2, 1, 2), dilation=700, padding=350, groups=2)
    yield Row(
        "conv1d-unbatched",
        named("conv1d", stride=(2,)),
        lambda m, n: [normal(2, m * n + 3), normal(1, 2, 3)],
    )
    for name in ("avg_pool1d", "max_pool1d"):
        yield row(name, cube, 3, 1, 1, needs_elements=True)
        yield row(name, one(), 2, padding=1, ceil_mode=True, needs_elements=True)
    yield row("avg_pool1d", cube, 20, 7, 10, True, False, needs_elements=True)
    yield row(
        "max_pool1d", lambda m, n: [normal(m, n + 4)], 3, 2, 1, 2, False, True, needs_elements=True
    )
    yield from (row("moving_sum", one(), window) for window in (3, 40))
    yield row("stencil1d", lambda m, n: [normal(m, n), normal(5)], 2)


def images():
    def conv(channels, filters, each, taps, has_bias=True):
        return lambda m, n: [
            normal(2, channels, m + 2, n + 3),
            normal(filters, each, *taps),
            normal(filters),
        ][: 2 + has_bias]

    yield row("conv2d", conv(2, 2, 1, (3, 4), False), padding="same", groups=2)
    yield row("conv2d", conv(2, 3, 2, (2, 3)), stride=(2, 3), padding=(1, 2), dilation=(2, 1))
    yield row("conv2d", conv(3, 6, 3, (3, 2)), padding=1)
    yield row("conv2d", conv(6, 12, 3, (2, 2)), stride=2, padding=(1, 0), dilation=2, groups=2)


def attention():
    name = "scaled_dot_product_attention"

    def heads(of_queries, of_keys, mask=lambda m, n: []):
        return lambda m, n: [
            normal(2, of_queries, m, 3),
            normal(2, of_keys, n, 3),
            normal(2, of_keys, n, 2),
            *mask(m, n),
        ]

    yield row(name, heads(2, 2))
    yield row(name, heads(4, 2), is_causal=True, scale=0.75, enable_gqa=True)
    yield row(name, heads(2, 1, lambda m, n: [flags(m, n)]), label="bools")
    yield row(name, heads(2, 2, lambda m, n: [normal(2, 1, 1, n)]), label="a-trained-mask")
    yield row(name, lambda m, n: [normal(m, 17), normal(n, 17), normal(n, 4)], label="unbatched")


def structured():
    """The references are dense, so a matrix's size stays small."""

    def side(m):
        return m if m < 200 else 200

    def packed(m, n, *batch):
        return [normal(*batch, side(m) * (side(m) + 1) // 2), normal(2, side(m), n)]

    def entries(m, n):
        rows, columns = side(m) + 1, side(m) + 2
        indices = torch.stack([torch.randint(x, (3 * m,)) for x in (rows, columns)])
        return [indices, normal(3 * m), normal(columns, n)]

    def coo_matmul(library, indices, values, other):
        return library.coo_matmul(indices, values, (other.shape[0] - 1, other.shape[0]), other)

    def dominant(m, *batch):
        return normal(*batch, side(m), side(m)) / (1 + side(m)) + torch.diag(positive(side(m)) + 1)

    yield row("diagonal_matmul", lambda m, n: [normal(side(m)), normal(side(m), n)])
    yield row("banded_matmul", lambda m, n: [normal(4, side(m)), normal(side(m), n)], 1)
    yield row("banded_matmul", lambda m, n: [normal(side(n), 3, side(m)), normal(side(m))], 2)
    yield row("triangular_matmul", packed, upper=False)
    yield row("triangular_matmul", lambda m, n: packed(m, n, 2), upper=True)
    yield Row("coo_matmul", coo_matmul, entries)
    yield row("solve_triangular", lambda m, n: [dominant(m, 2), normal(2, side(m), n)], upper=False)
    yield row(
        "solve_triangular",
        lambda m, n: [dominant(m), normal(2, n, side(m))],
        upper=False,
        left=False,
        unitriangular=True,
    )


def products():
    yield row("matmul", lambda m, n: [normal(m, n), normal(n, 5)])
    yield row("matmul", lambda m, n: [normal(2, 1, 3, m), normal(3, m, n)], label="broadcast")
    yield row("matmul", lambda m, n: [normal(m), normal(2, m, n)], label="of-a-vector")
    yield row("bmm", lambda m, n: [normal(m, 2, n), normal(m, n, 3)])
    yield row("linear", lambda m, n: [normal(m, 2, 9), normal(n, 9), normal(n)])
    for activation in ("relu", "gelu"):
        yield row(
            "linear",
            lambda m, n: [eighths(m, 9), eighths(n, 9), eighths(n) + 2**-7],
            activation=activation,
        )
    yield row(
        "layer_norm_linear",
        lambda m, n: [normal(m, 9), normal(9), normal(9), normal(n, 9), normal(n)],
    )
    yield row("tensordot", lambda m, n: [normal(m, 3, n), normal(n, 2, m)], ([0, 2], [2, 0]))


def selections():
    def lookup(rows):
        return lambda m, n: [torch.randint(rows or m + 2, (m, 2)), normal(rows or m + 2, n)]

    def first(library, x, **options):
        return library.topk(x, min(x.shape[options.get("dim", -1)], options.pop("k")), **options)

    yield row("embedding", lookup(None))
    yield row("embedding", lookup(3), label="of-few-rows")
    yield Row("topk", partial(first, k=2), one())
    yield Row("topk-smallest", partial(first, k=3, dim=0, largest=False), cube)
    yield Row(
        "topk-many", lambda library, x: library.topk(x, 300), lambda m, n: [normal(2, m * n + 300)]
    )
    yield row("partition", lambda m, n: [normal(m * n)], 0.25)
    yield row("partition", lambda m, n: [normal(m * n), normal()], fixed=(1,))
    yield row("histc", one(), 16, -2, 2, has_gradient=False, fixed=(0,))


ROWS = [*elementwise(), *reductions(), *lines(), *norms(), *losses(), *windows(), *selections()]
ROWS += [*products(), *images(), *attention(), *structured()]
every_row = pytest.mark.parametrize("row", ROWS, ids=str)
every_differentiable_row = pytest.mark.parametrize(
    "row", [x for x in ROWS if x.has_gradient], ids=str
)


def cotangents(results):
    """The same on every device, and exact in every dtype."""
    generator = torch.Generator().manual_seed(1)
    return [
        torch.randn(x.shape, generator=generator).mul(16).round().div(16).to(x) for x in results
    ]


def evaluate(row, library, tensors, layout=lambda x: x, **options):
    """The results, and the gradients. `layout` is applied to the inputs and incoming gradients."""
    function, values = row.bind(library, [layout(x) for x in tensors])
    leaves = [x.detach().requires_grad_() for x in values]
    results = function(*leaves)
    reals = [x for x in results if x.is_floating_point()]
    if not row.has_gradient:
        return results, ()
    return results, torch.autograd.grad(
        reals, leaves, [layout(x) for x in cotangents(reals)], **options
    )


class RawCalls(TorchDispatchMode):
    """Keeps the first call of each raw op."""

    def __init__(self):
        super().__init__()
        self.first = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "tensorad":
            self.first.setdefault(op._opname, (op, args))
        return op(*args, **(kwargs or {}))


def raw_calls():
    """Of every op that the rows reach, with derivatives to the second order."""
    with RawCalls() as calls, torch.enable_grad():
        for each in ROWS:
            function, values = each.bind(tad.ops, each.tensors((3, 5)))
            leaves = [x.requires_grad_() for x in values]
            results = function(*leaves)
            for _ in range(2):
                total = sum(x.square().sum() for x in results if x is not None and x.requires_grad)
                if torch.is_tensor(total):
                    torch.autograd.grad(total, leaves, retain_graph=True, allow_unused=True)
                    results = torch.autograd.grad(
                        total, leaves, create_graph=True, allow_unused=True
                    )
    return calls.first
