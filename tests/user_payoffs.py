"""Users' payoffs and models for the tests, and their prices by PyTorch on stored paths."""

import random

import torch

import tensorad_torch as tad
from examples.autocallable import Autocallable
from examples.cliquet import Cliquet
from examples.target_redemption_forward import TargetRedemptionForward
from tensorad_torch import mc

DATES = 7  # one more than a block of draws
MODELS = ["gbm", "heston", "local_vol", "multi"]


class Leaves(dict):
    """Makes named tensors that require gradients, and keeps them."""

    def __init__(self, device="cpu", dtype=torch.float64):
        self.options = {"device": device, "dtype": dtype, "requires_grad": True}

    def __call__(self, name, value):
        return self.setdefault(name, torch.tensor(value, **self.options))


def make_model(name, leaf, curve=False, assets=3):
    """Its spots are near 1."""
    rate = (
        tad.Curve([0.4, 1.0, 2.0], leaf("rates", [0.02, 0.04, 0.03]))
        if curve
        else leaf("rate", 0.03)
    )
    if name == "multi":
        spot = leaf("spot", [1 + 0.02 * a for a in range(assets)])
        vol = leaf("vol", [0.2 + 0.01 * a for a in range(assets)])
        correlation = leaf("correlation", (0.3 + 0.7 * torch.eye(assets)).tolist())
        return mc.MultiGBM(spot, rate, vol, correlation, leaf("dividend", [0.01] * assets))
    spot, dividend = leaf("spot", 1.02), leaf("dividend", 0.01)
    if name == "gbm":
        return mc.GBM(spot, rate, leaf("vol", 0.2), dividend)
    if name == "heston":
        own = {"v0": 0.04, "kappa": 1.5, "theta": 0.05, "xi": 0.5, "rho": -0.6}
        return mc.Heston(spot, rate, *(leaf(*each) for each in own.items()), dividend)
    vols = leaf("vols", [[0.25, 0.2, 0.18], [0.3, 0.22, 0.2]])
    return mc.LocalVol(
        spot, rate, leaf("nodes", [0.2, 1.1]), leaf("levels", [0.8, 1.0, 1.3]), vols, dividend
    )


def autocallable(leaf, assets=3, dates=DATES):
    return Autocallable(
        mc.PerAsset(leaf("fixings", [1.0] * assets)),
        leaf("coupon", 0.02),
        leaf("coupon_level", 0.85),
        mc.Schedule(leaf("call_level", [1 - 0.1 * date / dates for date in range(dates)])),
        mc.Schedule([date > 1 for date in range(dates)]),
        leaf("protection", 0.75),
        0.02,
    )


def forward(leaf):
    return TargetRedemptionForward(
        leaf("strike", 0.98), leaf("target", 0.3), leaf("leverage", 2.0), 0.02
    )


def cliquet(leaf):
    return Cliquet(leaf("floor", -0.04), leaf("cap", 0.06))


def discounted_cash(model, payoff, maturity, **options):
    """Of each path, from the payoff's own methods as PyTorch runs them."""
    spot = mc.simulate(model, maturity, **options).spot
    dates = spot.shape[1] - 1
    times = maturity * torch.arange(1, dates + 1).to(spot) / dates
    if "times" in options:
        times = torch.cat([options["times"][:-1], times[-1:]])
    rates = model.rate.zero_rate(times) if isinstance(model.rate, tad.Curve) else model.rate
    return (mc.cash_flows(payoff, spot, times) * torch.exp(-rates * times)).sum(1)


def value_and_gradients(value, leaves):
    gradients = torch.autograd.grad(value, list(leaves.values()), materialize_grads=True)
    return {"value": value.detach(), **dict(zip(leaves, gradients, strict=True))}


def stepped(model, payoff, leaves, maturity=1.3, **options):
    """The value and every gradient, from the payoff's own methods."""
    cash = discounted_cash(model, payoff, leaves("maturity", maturity), **options)
    return value_and_gradients(cash.mean(), leaves)


def assert_priced_at(expected, model, payoff, leaves, maturity=1.3, **options):
    """The value with and without gradients, and every gradient, to 1e-8."""
    maturity = leaves("maturity", maturity)
    expected = {name: x.to(maturity.device) for name, x in expected.items()}
    closeness = {"rtol": 1e-8, "atol": 1e-11}
    value = mc.price(model, payoff, maturity, **options).value
    torch.testing.assert_close(value_and_gradients(value, leaves), expected, **closeness)
    with torch.no_grad():
        value = mc.price(model, payoff, maturity, **options).value
    torch.testing.assert_close(value, expected["value"], **closeness)


def assert_as_stepped(model, payoff, leaves, allow_biased_greeks=False, **options):
    options = {"paths": 150, "seed": 1} | ({} if "times" in options else {"steps": DATES}) | options
    expected = stepped(model, payoff, leaves, **options)
    assert_priced_at(
        expected, model, payoff, leaves, allow_biased_greeks=allow_biased_greeks, **options
    )
    return expected


# Each keeps its result near its operands in size, and its slope finite.
_FUNCTIONS = [
    lambda a, b, c: a + b,
    lambda a, b, c: a - 0.5 * b,
    lambda a, b, c: torch.tanh(a) * b + c,
    lambda a, b, c: a / (1 + b * b),
    lambda a, b, c: -a,
    lambda a, b, c: a.abs() - 0.7,
    lambda a, b, c: torch.exp(-(a**2)),
    lambda a, b, c: torch.log(0.5 + a.square()),
    lambda a, b, c: torch.sqrt(0.1 + a.abs()),
    lambda a, b, c: (0.2 + a.sigmoid()) ** torch.tanh(b),
    lambda a, b, c: torch.nn.functional.softplus(a, 3.0),
    lambda a, b, c: torch.relu(a - b),
    lambda a, b, c: torch.minimum(a, b),
    lambda a, b, c: torch.maximum(a, 1.1 * b),
    lambda a, b, c: a.clamp(-0.3, 1.05),
    lambda a, b, c: torch.stack([a, b, c]).amax(0),
    lambda a, b, c: torch.where(a > b + 0.013, c, a),
    lambda a, b, c: a * ((b <= 0.97) | ~(c < 0.41)),
    lambda a, b, c: mc.above(a, b, 0.3),
]
_OVER_ASSETS = [torch.amin, torch.amax, torch.mean, torch.prod, torch.logsumexp]


class RandomPayoff(mc.Payoff):
    """Each method grows expressions from its inputs. States may be swapped, kept or unused."""

    def __init__(self, seed, leaf, dates=DATES):
        own = random.Random(seed)
        self.seed, self.states = seed, own.randint(0, 4)
        self.terms = [leaf(f"term{i}", own.uniform(0.5, 1.5)) for i in range(own.randint(1, 3))]
        self.schedules = [
            mc.Schedule(leaf(f"schedule{i}", [own.uniform(0.5, 1.5) for _ in range(dates)]))
            for i in range(own.choice([0, 0, 1, 2]))
        ]

    def _grown(self, method, spot, inputs, count):
        own = random.Random(f"{self.seed} {method}")
        spots = [*spot, own.choice(_OVER_ASSETS)(spot, -1)] if spot.dim() else [spot]
        values = [*self.terms, *inputs, *spots]
        for _ in range(own.randint(2, 14)):
            values.append(own.choice(_FUNCTIONS)(*own.choices(values, k=3)))
        return tuple(own.choices(values, k=count)), sum(values[-4:]) + spots[0]

    def start(self, spot):
        return self._grown("start", spot, [], self.states)[0]

    def step(self, state, spot, time):
        inputs = [*state, time, *(each.at(time) for each in self.schedules)]
        following, cash = self._grown("step", spot, inputs, self.states)
        return following, cash if self.seed % 3 else 0.0

    def finish(self, state, spot):
        return self._grown("finish", spot, state, 0)[1] + sum(state)
