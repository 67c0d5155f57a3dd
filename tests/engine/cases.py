"""A case for each way to reach a gradient rule. Its reference is made of native PyTorch ops."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F

from tensorad_torch import engine

from ..contract import table as pricing
from ..contract.tools import SMALL
from ..tensor_ops import table as tensor_ops
from ..tensor_ops.namesakes import Plain
from ..tensor_ops.table import normal, positive
from .tapes import as_list, to_engine

ORDER = 3  # to which the rules that have no highest order are checked


class Case(NamedTuple):
    name: str
    make: Callable  # device -> the engine's function, PyTorch's, and their arguments
    order: int = ORDER

    def __str__(self):
        return self.name


class Native(Plain):
    """PyTorch's fused norms treat their statistics as constants in a third derivative."""

    def layer_norm(self, x, shape, weight=None, bias=None, eps=1e-5):
        return self._normalised(x, tuple(range(-len(shape), 0)), weight, bias, eps)

    def batch_norm(self, x, mean, variance, weight=None, bias=None, training=False):
        def by_channel(y):
            return None if y is None else y.reshape(-1, *[1] * (x.dim() - 2))

        if not training:
            scale = by_channel(weight * (variance + 1e-5).rsqrt())
            return (x - by_channel(mean)) * scale + by_channel(bias)
        axes = (0, *range(2, x.dim()))
        return self._normalised(x, axes, by_channel(weight), by_channel(bias), 1e-5)

    def _normalised(self, x, axes, weight, bias, eps):
        centred = x - x.mean(axes, keepdim=True)
        y = centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()
        return y if weight is None else y * weight + bias


def of_tensor_op(row, size):
    def make(device):
        tensors = row.tensors(size)
        theirs, values = row.bind(Native(), tensors)
        free = [i for i, x in enumerate(tensors) if any(x is y for y in values)]

        def ours(*leaves):
            given = dict(zip(free, leaves, strict=True))
            return row.call(
                engine, *(given.get(i, to_engine(x, device)) for i, x in enumerate(tensors))
            )

        return ours, theirs, values

    return Case(f"{row}-{size[0]}x{size[1]}", make, ORDER if row.has_gradient else 0)


def _summed_to(x, shape):
    padded = (1,) * (x.ndim - len(shape)) + tuple(shape)
    axes = [i for i, size in enumerate(padded) if size == 1]
    return (x.sum(axes, True) if axes else x).reshape(tuple(shape))


def of_pricing_op(row, variant, only=None):
    """With `only`, the other arguments are held and have no direction, for one order more."""
    schema = row.op._schema

    def make(device):
        arguments = row.sample(SMALL._replace(variant=variant, batch=(2,)))
        raw = dict(
            zip((x.name for x in schema.arguments), row.raw_arguments(arguments), strict=True)
        )
        names = [name for name, x in arguments.items() if pricing.is_real(x)]
        if only:
            for name in (x for x in names if x.startswith("u_") and x not in only):
                raw[name], arguments[name] = None, torch.zeros_like(arguments[name])
            names = [name for name in names if name in only]

        def ours(*leaves):
            given = {name: to_engine(x, device) for name, x in raw.items()}
            given |= zip(names, leaves, strict=True)
            tensors = [x for x in given.values() if not isinstance(x, int)]
            integers = [int(x) for x in given.values() if isinstance(x, int)]
            results = engine.call_pricing_op(row.name, tensors, integers)
            if not row.name.endswith("_backward"):
                return results[: row.outputs]
            found = dict(
                zip((x.name.removeprefix("d_") for x in schema.returns), results, strict=True)
            )
            return [
                _summed_to(found[name], x.shape) for name, x in arguments.items() if name in found
            ]

        theirs, values = pricing.bind(row.reference, arguments, names)
        return ours, lambda *x: as_list(theirs(*x)), list(values)

    return Case(f"{row}-{variant}", make, row.order + bool(only))


def pair(name, ours, theirs, *shapes, sample=normal):
    """`theirs` is None where one expression serves both."""
    return Case(name, lambda device: (ours, theirs or ours, [sample(*x) for x in shapes]))


def indexed(name, function, indices, *shapes):
    """function(library, indices, *tensors)"""

    def ours(*x):
        return function(engine, engine.tensor(indices, device=x[0].device), *x)

    return pair(name, ours, lambda *x: function(torch, torch.tensor(indices), *x), *shapes)


def both(name, function, *shapes, **options):
    return pair(
        name, lambda *x: function(engine, *x), lambda *x: function(torch, *x), *shapes, **options
    )


def through_float32(x):
    """Scaled by a power of two and not squared, so that both sides round the same numbers."""
    return x.to("float32" if isinstance(x, engine.Tensor) else torch.float32) * 4


def views():
    yield pair("slice", lambda x: x[1:, -4:-1:2], None, (3, 6))
    yield pair("slice-backwards", lambda x: x[::-1, 4:0:-2], lambda x: x.flip(0)[:, [4, 2]], (3, 6))
    yield pair("slice-empty", lambda x: x[2:1], None, (3, 2))
    yield pair("select", lambda x: x[..., -2, None], None, (2, 3, 4))
    yield pair("permute", lambda x: x.permute(2, 0, -2), None, (2, 3, 4))
    yield pair("transpose", lambda x: x.mT, None, (2, 3, 4))
    yield pair("reshape", lambda x: x.reshape(-1, 6), None, (2, 3, 4))
    yield pair("reshape-that-copies", lambda x: x.transpose(0, 1).reshape(-1), None, (2, 3))
    yield pair("squeeze", lambda x: x.unsqueeze(-1).squeeze(0), None, (1, 3))
    yield pair("expand", lambda x: x.expand(2, -1, 4), None, (3, 1))
    yield pair("clone", lambda x: x.T.contiguous().clone(), None, (2, 3))
    yield pair("rank-8", lambda x: x.permute(*range(7, -1, -1))[0, 1] * x.sum(), None, (2, 1) * 4)
    yield pair("cast", through_float32, None, (5,))._replace(order=1)
    yield pair("transfer", lambda x: x.to("cpu") * x.to("cpu"), None, (5,))
    yield both("cat", lambda L, a, b: L.cat([a, b, a], -1), (2, 3), (2, 1))
    yield both("stack", lambda L, a, b: L.stack([a, b.T], 1), (2, 3), (3, 2))
    yield indexed("gather", lambda L, i, x: L.gather(x, 1, i), [[2, 2], [0, 1]], (2, 3))
    yield indexed("index", lambda L, i, x: x[:, i], [[2, -1], [0, 2]], (2, 3, 2))
    yield indexed("mask", lambda L, i, x: x[i], [[True, False, True]] * 2, (2, 3, 2))
    yield both("diag-of-a-vector", lambda L, x: L.diag(x, 1), (3,))
    yield both("diag-of-a-matrix", lambda L, x: L.diag(x, -1), (4, 3))
    yield both("tril", lambda L, x: L.tril(x, -1), (2, 4, 3))
    yield both("triu", lambda L, x: L.triu(x, 1), (3, 4))


def others():
    yield pair("softplus", engine.softplus, F.softplus, (7,))
    yield pair("normal_cdf", engine.normal_cdf, torch.special.ndtr, (7,))
    yield pair(
        "operators",
        lambda a, b: (2 - a) / b**1.5 + abs(-a) @ b,
        None,
        (3, 3),
        (3,),
        sample=positive,
    )
    yield pair(
        "linear-gelu_tanh",
        lambda *x: engine.linear(*x, activation="gelu_tanh"),
        lambda *x: F.gelu(F.linear(*x), approximate="tanh"),
        *[(2, 3), (4, 3), (4,)],
    )


PRICING_RULES = {rule.name for rule in engine.rules() if rule.family == "pricing"}
CASES = [
    *views(),
    *others(),
    *(of_tensor_op(row, size) for row in tensor_ops.ROWS for size in [(2, 3), (5, 37)]),
    *(
        of_pricing_op(row, variant)
        for row in pricing.ROWS
        if row.name in PRICING_RULES
        for variant in range(1, 3)
        if row.order > 0
    ),
    *(
        of_pricing_op(row, 0, only=("spot", "strike", "u_spot", "u_strike"))
        for row in pricing.ROWS
        if row.name in ("_mc_heston_price", "_mc_heston_price_tangent")
    ),
]
