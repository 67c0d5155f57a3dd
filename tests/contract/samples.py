"""Random, valid arguments for each raw op, by name, in float64 on the CPU."""

import math
from typing import NamedTuple

import torch

from tensorad_torch.bonds._layout import plan

from .. import references


class Case(NamedTuple):
    size: int  # bonds, times, tenors or paths
    batch: tuple = ()
    variant: int = 0  # picks the options, and which arguments carry the batch
    knots: int = 5
    flows: int = 12  # of the longest bond; steps for Monte Carlo

    def __str__(self):
        return "-".join(f"{name}{value}" for name, value in self._asdict().items()).replace(" ", "")


def uniform(low, high, *shape):
    return low + (high - low) * torch.rand(shape, dtype=torch.float64)


def zero_coupon(case):
    shape = (*case.batch, case.size)
    # Variant 1 broadcasts: an outer product of scenarios and bonds, and a scalar.
    shapes = [shape] * 4 if case.variant % 2 == 0 else [shape[-1:], shape, (*case.batch, 1), ()]
    ranges = {"face": (50, 150), "maturity": (0.1, 30), "rate": (-0.01, 0.06), "spread": (0, 0.03)}
    return {
        name: uniform(*bounds, *own)
        for (name, bounds), own in zip(ranges.items(), shapes, strict=True)
    }


def _knots(count, longest):
    gaps = uniform(0.5, 1.5, count + 1).cumsum(0)
    return longest * gaps[:-1] / gaps[-1]


def _curve(case, longest):
    rates = uniform(0.03, 0.04, *case.batch, 1) + uniform(0, 0.02, case.knots) / case.knots**0.5
    return {"knots": _knots(case.knots, longest), "zero_rates": rates}


def curve_lookups(case):
    times = uniform(0, 12, *(case.batch if case.variant >= 2 else ()), case.size)
    return {**_curve(case, 10), "t": times, "interpolation": case.variant % 2}


def par_yields(case):
    tenors = _knots(case.size, 30 if case.variant else 3)
    quotes = uniform(0.02, 0.04, *case.batch, 1) + 0.01 * torch.tanh(tenors / 5)
    return {
        "tenors": tenors,
        "par_yields": quotes + uniform(0, 1e-4, case.size),
        "interpolation": case.variant % 2,
        "frequency": (2, 2, 1, 4)[case.variant],
    }


def _book(case):
    counts = torch.randint(1, case.flows + 1, (case.size,))
    counts[:1] = case.flows
    ends = counts.cumsum(0)
    layout, packing = plan(ends - counts, counts)
    number = torch.arange(int(counts.sum())) - (ends - counts).repeat_interleave(counts)
    times = 0.5 + (number + uniform(0, 0.9, len(number))) * min(2.0, 30 / case.flows)
    amounts = uniform(1, 4, len(number)).index_add(0, ends - 1, uniform(99, 101, case.size))
    return {
        "times": packing.times(times, case.size),
        "amounts": packing.amounts(amounts),
        "slices": layout.bounds,
        "order": layout.order,
    }


def _rates(case, batch=()):
    """Mostly ordinary, but one bond in seven is distressed, which takes the solver's other path."""
    rates = uniform(-0.01, 0.06, *batch, case.size)
    rates[..., 3::7] += 0.3
    return rates


def on_sliced_book(reference):
    """Adapts a reference on `Flows` to a raw op's arguments."""

    def adapted(times, amounts, slices, order, **rest):
        return reference(references.Flows.sliced(times, amounts, slices, order), **rest)

    return adapted


def spreads(case):
    return {
        **_book(case),
        "spread": _rates(case),
        **_curve(case, min(1.5 * case.flows, 25)),
        "accrued": uniform(0, 2, case.size),
        "interpolation": case.variant % 2,
        "compounding": (0, 0, 2, 12)[case.variant],
    }


def risk(case):
    return {name: value for name, value in spreads(case).items() if name != "accrued"}


def yields(case):
    frequency = torch.tensor([2, 1, 4, 12, 2])[torch.arange(case.size) % 5]
    if case.variant == 1:
        frequency[1::2] = 0  # simple interest alone
    return {
        **_book(case),
        "ytm": _rates(case, case.batch),
        "stub": uniform(0.2, 0.5, case.size),
        "frequency": frequency,
        "accrued": uniform(0, 2, case.size),
    }


def yield_risk(case):
    return {name: value for name, value in yields(case).items() if name != "accrued"}


def portfolio(case):
    """From eight scenarios on there are equivalent flows, which the last is too steep for."""
    arguments = risk(case)
    count = (8, 10, 2, 3)[case.variant] if case.size * math.prod(case.batch) < 2**15 else 2
    rates = arguments["zero_rates"][..., None, :] + uniform(-0.01, 0.01, count, case.knots)
    rates[..., -1, -1] += 0.6 * (count >= 8)
    options = {name: arguments.pop(name) for name in ("interpolation", "compounding")}
    return arguments | {"zero_rates": rates, "holdings": uniform(10, 50, case.size)} | options


def _quoted_by_price(sample, quote, reference):
    def priced(case):
        arguments = sample(case)
        price = on_sliced_book(reference)(**arguments)
        return dict(("price", price) if item[0] == quote else item for item in arguments.items())

    return priced


curve_prices = _quoted_by_price(spreads, "spread", references.price)
yield_prices = _quoted_by_price(yields, "ytm", references.price_from_yield)
