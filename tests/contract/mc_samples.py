"""Random, valid arguments for the Monte Carlo ops. A case's size is its number of paths."""

from functools import partial
from typing import NamedTuple

import torch

from tensorad_torch import mc
from tensorad_torch.mc._user.binding import Binding

from .. import mc_references as plain
from ..mc_references import DISCRETE, KNOCK_IN, UP
from .samples import uniform


class Variant(NamedTuple):
    payoff: int = plain.EUROPEAN
    is_call: int = 1
    style: int = 0
    uneven: bool = False  # with a curve and substeps
    antithetic: int = 0
    parts: int = 1
    early: bool = False
    rebate: bool = True


# The first four have second derivatives.
SINGLE = [
    Variant(),
    Variant(plain.ARITHMETIC),
    Variant(plain.DIGITAL, 0, uneven=True),
    Variant(plain.GEOMETRIC, 0, uneven=True, antithetic=1),
    Variant(plain.GEOMETRIC),
    Variant(plain.ARITHMETIC, 0, parts=3),
    *(Variant(plain.BARRIER, style % 2, style, uneven=style % 3 == 0) for style in range(8)),
    Variant(plain.BARRIER, rebate=False),
    Variant(plain.BARRIER, 0, UP | KNOCK_IN),
    Variant(plain.BARRIER, 1, KNOCK_IN | DISCRETE, antithetic=1),
    Variant(plain.FIXED, uneven=True),
    Variant(plain.FIXED, 0, DISCRETE, uneven=True),
    Variant(plain.FLOATING, 0, DISCRETE),
    Variant(plain.FLOATING, antithetic=1),
    Variant(plain.EUROPEAN, 0, uneven=True, antithetic=1, parts=3, early=True),
]
MULTI = [
    Variant(plain.BASKET),
    Variant(plain.BEST),
    Variant(plain.WORST, 0, uneven=True, antithetic=1),
    Variant(plain.BASKET, 0, parts=2),
    Variant(plain.BEST, uneven=True, antithetic=1, parts=3, early=True),
    Variant(plain.BASKET, 0, early=True),
]


def _assets(case):
    return min(case.knots, 16)


def _gbm(case):
    return {"vol": uniform(0.15, 0.3, *case.batch)}


def _heston(case):
    """Odd variants break the Feller condition, so that the variance's step takes both forms."""
    wild = case.variant % 2 and case.size < 600  # with more paths, one would sit on the switch
    return {
        "v0": uniform(0.03, 0.05, *case.batch),
        "kappa": uniform(1, 2),
        "theta": uniform(0.04, 0.06),
        "xi": uniform(0.7, 0.9) if wild else uniform(0.15, 0.25),
        "rho": uniform(-0.7, -0.3),
    }


def _local_vol(case):
    """Paths leave it on all sides. For many paths it has no smile, or one would sit on a kink."""
    spots, times = min(case.knots, 60), 1 + 2 * (case.knots > 1)
    smile = uniform(0, 0.1 / spots, times, spots) * (
        case.size * torch.Size(case.batch).numel() < 600
    )
    return {
        "surface_times": 0.1 + uniform(0.1, 0.2, times).cumsum(0),
        "surface_spots": 80 + 45 * uniform(0.3, 1.7, spots).cumsum(0) / spots,
        "vols": uniform(0.15, 0.3, *case.batch, times, 1) + smile,
    }


def _multi(case):
    assets = _assets(case)
    return {"loadings": uniform(0.1, 0.3, *case.batch, assets, assets) / assets**0.5}


def _paths(model, case, variant):
    dates = min(case.flows + case.variant % 4, 2 if case.size > 10_000 else 14)
    steps = dates * (1 + variant.uneven)
    assets = (_assets(case),) if model is _multi else ()
    arguments = {
        "spot": uniform(95, 105, *assets),
        "rate": uniform(0.01, 0.05),
        "dividend": uniform(0, 0.02, *assets),
        "maturity": uniform(0.5, 1.5),
    }
    if variant.uneven:
        shares = uniform(0.5, 1.5, dates).cumsum(0)
        arguments["times"] = arguments["maturity"] * shares / shares[-1]
        arguments["interest"] = uniform(0, 0.04 / steps, steps).cumsum(0)
    options = {
        "paths": max(case.size, 3) << variant.antithetic,
        "dates": dates,
        "steps": steps,
        "antithetic": variant.antithetic,
    }
    return arguments | {"seed": torch.tensor(-(2**40) - 12345)} | model(case) | options


def _simulation(model, case):
    variant = Variant(uneven=case.variant >= 2, antithetic=case.variant % 2)
    return _paths(model, case, variant) | {"first_sample": (2**32 - 2, 0, 77, 0)[case.variant % 4]}


def _price(model, case):
    variant = (MULTI if model is _multi else SINGLE)[case.variant]
    arguments = _paths(model, case, variant)
    # In the money, so that even three paths have a payoff.
    strikes = (50, 95) if variant.is_call else (110, 200)
    if case.size < 20 and model in (_multi, _local_vol):
        strikes = (10, 20) if variant.is_call else (400, 500)
    if variant.payoff == plain.DIGITAL:
        strikes = (95, 105)
    arguments["strike"] = uniform(*strikes, *case.batch[-1:])
    if variant.payoff == plain.BASKET:
        arguments["weights"] = uniform(0.5, 1.5, _assets(case)) / _assets(case)
    if variant.payoff == plain.BARRIER:
        arguments["barrier"] = uniform(112, 120) if variant.style & UP else uniform(82, 90)
        arguments |= {"rebate": uniform(1, 3)} if variant.rebate else {}
    if variant.parts > 1:
        arguments["part"] = torch.randint(variant.parts, case.batch)
    if variant.early:
        size = (arguments["paths"],)
        arguments["exercise"] = torch.randint(arguments["dates"], size, dtype=torch.int32)
    names = ("parts", "payoff", "is_call", "style")
    return arguments | {name: getattr(variant, name) for name in names} | {"allow_biased_greeks": 1}


class Note(mc.Payoff):
    """It is smooth, and reads and writes every port."""

    def __init__(self):
        self.trigger, self.coupon = torch.ones(2)
        self.levels = mc.Schedule([1.0])

    def start(self, spot):
        return (spot.mean() / 100).sqrt(), 1.0

    def step(self, state, spot, time):
        first, alive = state
        ends = torch.sigmoid(3 * (spot.mean() / 100 - self.trigger * self.levels.at(time)))
        return (first, alive * (1 - ends / 4)), alive * ends * (1 + self.coupon * time)

    def finish(self, state, spot):
        return state[1] * spot.mean() / 100 / state[0]


def program_of(payoff, assets):
    binding = Binding("mc.price", payoff)
    binding.trace(assets, torch.float64, False, True, ())
    return binding.plan.programs[0]


USER = [
    Variant(),
    Variant(),
    Variant(uneven=True),
    Variant(uneven=True, antithetic=1),
    Variant(parts=3),
]


def _user_price(model, case):
    variant = USER[case.variant]
    arguments = _paths(model, case, variant)
    arguments["terms"] = uniform(0.9, 1.1, *case.batch[-1:], 2)
    arguments["schedules"] = uniform(0.9, 1.1, 1, arguments["dates"])
    if variant.parts > 1:
        arguments["part"] = torch.randint(variant.parts, case.batch)
    program = program_of(Note(), _assets(case) if model is _multi else 1)
    return arguments | {"parts": variant.parts, "sound_order": 2, "program": program}


def _user_function(name, model, reference, order):
    def one_asset(**arguments):
        return plain.simulate(reference, **arguments)[0].unsqueeze(-2)

    price = partial(plain.user_price, plain.multi_simulate if model is _multi else one_asset)
    return f"_mc_{name}_user_price", partial(_user_price, model), price, 1, order, len(USER)


def correlations(case):
    assets = min(case.size, 16)
    factors = torch.randn(*case.batch, assets, 3 * assets + 3, dtype=torch.float64)
    factors = torch.nn.functional.normalize(factors, dim=-1)
    skew = uniform(-0.01, 0.01, assets, assets)
    return {"vol": uniform(0.1, 0.4, assets), "correlation": factors @ factors.mT + skew - skew.T}


def _functions(name, model, price, simulate, orders):
    variants = len(MULTI if model is _multi else SINGLE)
    outputs = 1 + (model is _heston)
    return [
        (f"_mc_{name}_price", partial(_price, model), price, 1, orders[0], variants),
        (f"_mc_{name}_simulate", partial(_simulation, model), simulate, outputs, orders[1], 4),
    ]


def _single(name, model, reference, order):
    plains = partial(plain.price, reference), partial(plain.simulate, reference)
    return _functions(name, model, *plains, (order, order))


# Heston's gamma is of a higher order than its row, and has a test of its own.
FUNCTIONS = [
    *_single("gbm", _gbm, plain.Gbm, 2),
    *_single("heston", _heston, plain.Heston, 1),
    *_single("local_vol", _local_vol, plain.LocalVol, 1),
    *_functions("multi_gbm", _multi, plain.multi_price, plain.multi_simulate, (1, 2)),
    _user_function("gbm", _gbm, plain.Gbm, 2),
    _user_function("heston", _heston, plain.Heston, 1),
    _user_function("local_vol", _local_vol, plain.LocalVol, 1),
    _user_function("multi_gbm", _multi, None, 2),
]
