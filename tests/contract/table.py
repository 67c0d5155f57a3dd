"""One row for each registered op. A function's row yields those of its two derivative ops."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
import torch

import tensorad_torch  # noqa: F401  (registers the ops)

from .. import mc_references, references
from . import mc_samples, samples
from .option_rows import OPTION_ROWS
from .samples import on_sliced_book


def is_real(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def as_tuple(results):
    return (results,) if isinstance(results, torch.Tensor) else tuple(results)


@dataclass(frozen=True)
class Row:
    name: str
    sample: Callable  # Case -> arguments by name
    reference: Callable  # arguments by name -> the differentiable results
    outputs: int = 1  # how many results, from the first, are differentiable
    order: int = 2
    largest: int = 2**31  # the largest size that the reference can check in good time
    smallest: int = 0
    floor: float = 8  # the error allowed beyond PyTorch's own, in units of float32's epsilon
    variants: int = 4  # those beyond four have their values and first derivatives checked
    split: Callable = tuple  # parts results that hold several quantities, to judge each by its size
    function: "Row | None" = None  # for a derivative op, the row of what it differentiates

    @property
    def op(self):
        return getattr(torch.ops.tensorad, self.name).default

    @property
    def is_random(self):
        return any(argument.name == "seed" for argument in self.op._schema.arguments)

    def raw_arguments(self, arguments):
        """Positional, with the saved results and the mask that the op also takes."""
        schema = self.op._schema.arguments
        everything = {"wanted": 2**18 - 1}  # a value op needs no mask: autograd fills it in
        given = (everything if self.function else {"wanted": 0}) | arguments
        if self.function and any(argument.name.startswith("saved_") for argument in schema):
            op = self.function.op
            results = as_tuple(op(*self.function.raw_arguments(arguments | everything)))
            for result, value in zip(op._schema.returns, results, strict=True):
                given[f"saved_{result.name}"] = value.detach()
        return tuple(given.get(argument.name) for argument in schema)

    def call(self, **arguments):
        results = as_tuple(self.op(*self.raw_arguments(arguments)))
        if not self.name.endswith("_backward"):
            return self.split(results[: self.outputs])
        names = (result.name.removeprefix("d_") for result in self.op._schema.returns)
        by_name = dict(zip(names, results, strict=True))
        return tuple(
            by_name[name].sum_to_size(x.shape) for name, x in arguments.items() if name in by_name
        )

    def expected(self, **arguments):
        return self.split(as_tuple(self.reference(**arguments)))

    def __str__(self):
        return self.name


def bind(function, arguments, names=None):
    """`function` of some real arguments alone, and their values."""
    names = names or [name for name, value in arguments.items() if is_real(value)]

    def bound(*values):
        return function(**{**arguments, **dict(zip(names, values, strict=True))})

    return bound, tuple(arguments[name] for name in names)


def _split(arguments, prefix):
    extra = tuple(value for name, value in arguments.items() if name.startswith(prefix))
    return {name: x for name, x in arguments.items() if not name.startswith(prefix)}, extra


def _derivative_rows(row):
    split, row = row.split, replace(row, split=tuple)

    def with_directions(case):
        arguments = row.sample(case)
        reals = {name: x for name, x in arguments.items() if is_real(x)}
        return arguments | {f"u_{name}": torch.randn_like(x) for name, x in reals.items()}

    def with_cotangents(case):
        arguments = row.sample(case)
        results = zip(row.op._schema.returns, row.call(**arguments), strict=False)
        return arguments | {f"grad_{result.name}": 1 + torch.rand_like(x) for result, x in results}

    def jvp(**arguments):
        primals, directions = _split(arguments, "u_")
        return torch.func.jvp(*bind(row.expected, primals), directions)[1]

    def vjp(**arguments):
        primals, cotangents = _split(arguments, "grad_")
        function, values = bind(row.expected, primals)
        return torch.func.vjp(function, *values)[1](cotangents)

    derived = replace(row, order=row.order - 1, function=row)
    stem = "_" + row.name.removeprefix("_")
    return [
        replace(
            derived, name=f"{stem}_tangent", sample=with_directions, reference=jvp, split=split
        ),
        replace(derived, name=f"{stem}_backward", sample=with_cotangents, reference=vjp),
    ]


def _simulation_row(name, sample, reference, outputs, order, variants):
    """On the GPU, float32 draws and steps come from instructions that are good to 2^-21."""
    return Row(name, sample, reference, outputs, order, smallest=1, floor=32, variants=variants)


def _columns(results):
    (table,) = results
    return *table[..., :4].unbind(-1), table[..., 4:]


FUNCTIONS = [
    Row("zero_coupon_price", samples.zero_coupon, references.zero_coupon_price),
    Row(
        "zero_coupon_portfolio",
        samples.zero_coupon,
        references.zero_coupon_portfolio,
        outputs=4,
        smallest=1,
    ),
    Row("curve_zero_rate", samples.curve_lookups, references.curve_zero_rate),
    Row(
        "bootstrap_par_yields",
        samples.par_yields,
        references.bootstrap_par_yields,
        smallest=1,
        largest=111,
    ),
    *(Row(**fields) for fields in OPTION_ROWS),
    Row("_bond_price", samples.spreads, on_sliced_book(references.price)),
    Row("_bond_z_spread", samples.curve_prices, on_sliced_book(references.z_spread)),
    Row("_bond_price_from_yield", samples.yields, on_sliced_book(references.price_from_yield)),
    Row(
        "_bond_yield_from_price", samples.yield_prices, on_sliced_book(references.yield_from_price)
    ),
    Row("_bond_risk", samples.risk, on_sliced_book(references.risk), outputs=5, split=_columns),
    Row("_bond_yield_risk", samples.yield_risk, on_sliced_book(references.yield_risk), outputs=4),
    Row("_bond_portfolio_value", samples.portfolio, on_sliced_book(references.portfolio_value)),
    *(_simulation_row(*each) for each in mc_samples.FUNCTIONS),
    Row("_mc_loadings", mc_samples.correlations, mc_references.loadings, smallest=1),
]
ROWS = [each for row in FUNCTIONS for each in (row, *_derivative_rows(row))]

# Ops that give indices have no derivatives, and tests of their own.
INDEX_OPS = {"_mc_exercise", "_mc_exercise_step"}

every_row = pytest.mark.parametrize("row", ROWS, ids=str)
every_function = pytest.mark.parametrize("row", FUNCTIONS, ids=str)


def rows_of_order(order):
    return pytest.mark.parametrize("row", [row for row in ROWS if row.order >= order], ids=str)
