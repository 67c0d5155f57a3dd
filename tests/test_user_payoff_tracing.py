"""What a payoff may be written with, and what it may not."""

import collections
import dataclasses
import functools
import math
import numbers
import operator
import types
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional

import tensorad_torch as tad
from tensorad_torch import mc

from . import user_payoffs as own
from .books import assert_close, f64
from .user_payoffs import DATES, Leaves, assert_as_stepped, make_model

MIXING = [[0.5, 0.1, 0.2], [0.3, 0.7, 0.1], [0.0, 0.2, 0.9]]


class Written(mc.Payoff):
    """Pays `cash(spot, self)` on each date."""

    def __init__(self, cash, **attributes):
        self.cash = cash
        vars(self).update(attributes)

    def step(self, state, spot, time):
        return state, self.cash(spot, self)


def price(payoff, model="gbm", **options):
    options = {"paths": 64, "steps": DATES, "seed": 1} | options
    with torch.no_grad():
        return mc.price(make_model(model, Leaves()), payoff, 1.0, **options).value


def stepped(payoff, model="gbm"):
    market = make_model(model, Leaves())
    return own.discounted_cash(market, payoff, 1.0, paths=64, steps=DATES, seed=1).mean()


def by_class(value):
    match value:
        case int():
            return 3.0
        case torch.Tensor():
            return 5 * value
    return 0.0


def accumulated(spot, count):
    total = spot.clone()
    count += 1
    total += spot
    total *= count
    return total + spot


OF_ONE_ASSET = [
    lambda s, p: 2 - s + (+s) * 3 / p.k - 1 / s,
    lambda s, p: torch.add(s, p.k, alpha=2) + torch.sub(s, p.k, alpha=3) + s.mul(2).div(p.k).neg(),
    lambda s, p: s**2 + s**-3 + s**0.5 + s**1.7 + 2**s + s**p.k + torch.pow(s, exponent=0),
    lambda s, p: (s - 1) ** p.n + (s - 1) ** 3 + (1 - s) ** (p.n + 1),
    lambda s, p: s.rsqrt() + s.reciprocal() + s.expm1() + s.log1p() + s.log2() + s.log10(),
    lambda s, p: (
        torch.special.expit(40 * (s - 1)) + torch.tanh(s - 1) + torch.tanh(900 * (s - p.k))
    ),
    lambda s, p: functional.relu(s - p.k) + functional.softplus(s, beta=2) + functional.sigmoid(s),
    lambda s, p: torch.clamp(s, min=p.k) + s.clip(max=1.1) + s.clamp(p.k, 2 * p.k) + s.clamp_min(1),
    lambda s, p: torch.min(s, p.k) + s.max(other=p.k) + abs(s - p.k) + s.clamp(1.2, 0.9),
    lambda s, p: torch.lerp(s, p.k, 0.3) + torch.logaddexp(s, p.k) + (s - 1).sign() * s,
    lambda s, p: s.where(s > 1, p.k) + torch.where(s <= 1, 2.0, s) + s.masked_fill(s >= 1.1, 0.5),
    lambda s, p: s * ((s > 1) & (s < 1.2) | (s < 0.9) ^ (s != p.k)) + (s == s).to(s.dtype),
    lambda s, p: s * ((s > 1) + (s > 1.1)) + (s > 1).double() + (s > 1.1).long() + (s > 1) * p.on,
    lambda s, p: s * torch.logical_not(torch.logical_or(s > 1.1, torch.logical_and(s, s < 0.9))),
    lambda s, p: (
        torch.full_like(s, p.n) + torch.ones_like(s) + s.new_full((), 2.0) + s.new_tensor(p.n)
    ),
    lambda s, p: (
        torch.tensor(0.25) * s + np.float64(2) * s + torch.zeros((), dtype=s.dtype, device=s.device)
    ),
    lambda s, p: (
        torch.as_tensor(p.n) / s
        - torch.tensor(3.0) / s
        + (torch.tensor(1.0) - s)
        + (torch.tensor(1.0) < s)
    ),
    lambda s, p: s * math.exp(p.n) + sum(s**i for i in range(p.n)) + max(p.n, 1) + p.n // 2,
    lambda s, p: s * p.n if isinstance(p.n, int) else s,
    lambda s, p: s * p.n if isinstance(p.n, numbers.Number) else s,
    lambda s, p: s * p.n if np.isscalar(p.n) else s,
    lambda s, p: s * p.n if type(p.n) is int else s,
    lambda s, p: s if hasattr(p.n, "shape") else s * p.n,
    lambda s, p: torch.minimum(s, p.k) if isinstance(p.k, torch.Tensor) else s,
    lambda s, p: torch.minimum(s, p.k) if torch.is_tensor(p.k) and torch.is_tensor(s) else s,
    lambda s, p: by_class(p.n) * s + by_class(p.k),
    lambda s, p: s * {1: 0.2, 2: 0.5}.get(p.n, 0.0),
    lambda s, p: s * (p.n in {2, 3}),
    lambda s, p: s * len(f"{p.n}"),
    lambda s, p: s * ((p.n > 0) + (p.n > 1)),
    lambda s, p: torch.logaddexp(s.new_tensor(-1e30), s) + s.logaddexp(s.new_tensor(-math.inf)),
    lambda s, p: 1e12 * (torch.expm1(1e-12 * s) + torch.log1p(1e-12 * s)) + torch.expm1(-90 * s),
    lambda s, p: (
        s * s.new_tensor(2.7, dtype=torch.long) + torch.full_like(s, 1.5, dtype=torch.long)
    ),
    lambda s, p: accumulated(s, p.n),
]
OF_ASSETS = [
    lambda s, p: s[0] + 2 * s[..., -1] + s[..., 1:].sum(-1) + s[[0, 2]].prod() + s[..., p.n],
    lambda s, p: s.amin(-1) + s.amax(dim=-1) + s.min() + torch.max(s, -1)[0] + s.min(axis=0).values,
    lambda s, p: (s / s.mean(-1, keepdim=True)).max() + s.var(-1) + s.std(correction=0),
    lambda s, p: (
        (s * p.w).sum(-1) + s @ p.w + torch.dot(p.w, s) + p.w[1] + (p.w - s).sum() + p.w.sum()
    ),
    lambda s, p: (
        (s.softmax(-1) * s).sum() + torch.logsumexp(-9 * s, -1) + functional.softmax(s, -1)[0]
    ),
    lambda s, p: (
        s.sort().values[1] + s.topk(2).values.mean() + torch.sort(s, descending=True)[0][0]
    ),
    lambda s, p: (s > 1).all(-1) * s[0] + (s > 1).any() * s[1] + (s > p.k).sum(-1),
    lambda s, p: (
        torch.cat([s, s.flip((-1,))[:1], p.k[None]]).mean()
        + torch.stack(s.unbind(-1)[:2], -1).sum()
    ),
    lambda s, p: (s @ s.new_tensor(MIXING))[0] + (torch.tensor(MIXING, dtype=s.dtype) @ s)[1],
    lambda s, p: (s[:, None] - s).abs().sum((0, 1)) + p.k.expand_as(s).sum() + s.shape[-1] + len(s),
    lambda s, p: (
        sum(x * w for x, w in zip(s, p.w, strict=True)) + s.amin(-1, keepdim=True).squeeze(-1)
    ),
    lambda s, p: torch.stack([s[0], s[0], p.k, p.k, 0 * s[1] + 1.05]).amax(),
    lambda s, p: s.var(False) + s.std(False),
    lambda s, p: s.masked_fill(torch.tensor([True, False, False]), -1e30).softmax(-1) @ s,
    lambda s, p: s.masked_fill(torch.tensor([True, True, False]), -math.inf).logsumexp(-1),
]


@pytest.mark.parametrize(
    ("model", "cash"), [*(("gbm", x) for x in OF_ONE_ASSET), *(("multi", x) for x in OF_ASSETS)]
)
def test_functions_are_pytorchs(model, cash):
    leaf = Leaves()
    weights = mc.PerAsset(leaf("w", [0.2, 0.5, 0.3]))
    payoff = Written(cash, k=leaf("k", 1.05), n=2, on=torch.tensor(True), w=weights)
    assert_as_stepped(make_model(model, leaf), payoff, leaf, True)


class Memory(NamedTuple):
    highs: torch.Tensor
    flags: dict


def test_a_state_may_be_nested_and_widen():
    class Payoff(mc.Payoff):
        def start(self, spot):
            return Memory(
                spot.new_zeros(()), {"hit": spot.new_zeros((), dtype=torch.bool), "count": 0}
            )

        def step(self, state, spot, time):
            state.flags["count"] += ~state.flags["hit"]
            flags = {"count": state.flags["count"], "hit": state.flags["hit"] | (spot < 0.9).any()}
            return Memory(torch.maximum(state.highs, spot), flags), 0

        def finish(self, state, spot):
            return state.highs.sum() * state.flags["count"]

    leaf = Leaves()
    assert_as_stepped(make_model("multi", leaf), Payoff(), leaf, True)


@dataclasses.dataclass(frozen=True, slots=True)
class Leg:
    strike: torch.Tensor
    size: float

    @property
    def doubled(self):
        return 2 * self.size


def test_attributes_may_be_nested():
    leaf = Leaves()
    legs = [Leg(leaf("low", 0.9), 1.0), Leg(leaf("high", 1.1), -0.5)]

    def cash(spot, p):
        spread = sum(leg.doubled * (spot - leg.strike).relu() for leg in p.legs)
        return spread * p.terms["scale"] + p.more.shift(spot) if p.kind == "spread" else 0.0

    more = types.SimpleNamespace(shift=functools.partial(torch.mul, other=leaf("factor", 3.0)))
    payoff = Written(
        cash, legs=legs, terms={"scale": np.array(2.0)}, more=more, kind="spread", unused={1, 2}
    )
    assert_as_stepped(make_model("gbm", leaf), payoff, leaf)
    found = mc.greeks(mc.GBM(1.0, 0.0, 0.2), payoff, 1.0, paths=64, steps=2)
    assert {"legs[1].strike", "legs[0].size", "terms[scale]"} <= set(found)


class Learned(mc.Payoff, torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.strike = torch.nn.Parameter(f64(0.95))
        self.register_buffer("size", f64(2.0))
        self.shape = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Tanh())

    def finish(self, state, spot):
        return self.size * self.shape(spot - self.strike)


def test_a_payoff_may_be_a_module():
    leaf, payoff = Leaves(), Learned()
    leaf["strike"] = payoff.strike
    assert assert_as_stepped(make_model("gbm", leaf), payoff, leaf)["strike"] < 0


def test_a_modules_hooks_run():
    shape = torch.nn.Identity()
    payoff = Written(lambda s, p: p.shape(s), shape=shape)
    before = price(payoff)
    shape.register_forward_hook(lambda module, inputs, output: 2 * output)
    shape.register_forward_pre_hook(lambda module, inputs: 3 * inputs[0])
    assert_close(price(payoff), 6 * before)


def test_an_attribute_that_is_not_read_sets_no_batch_or_dtype():
    assert_close(
        price(Written(lambda s, p: s, history=torch.rand(5))), price(Written(lambda s, p: s))
    )


@pytest.mark.parametrize(
    "cash",
    [
        lambda s, p: s * p.k if p.type == "call" and isinstance(p.n, int) else s,
        lambda s, p: s * p.k * (p.n // 2),
        lambda s, p: s * p.k * np.sqrt(p.n - 1),
    ],
)
def test_a_number_that_python_needs_leaves_the_others_their_greeks(cash):
    payoff, model = Written(cash, k=0.5, n=2, type="call"), make_model("gbm", Leaves())
    found = mc.greeks(model, payoff, 1.0, paths=64, steps=DATES, seed=1)
    assert_close(found["k"].value, stepped(Written(lambda s, p: s)))


def test_type_cannot_tell_a_tensor():
    with pytest.raises(TypeError, match=r"(?s)use isinstance.*is torch\.Tensor"):
        price(Written(lambda s, p: s if type(s) is torch.Tensor else 0.0))


def test_a_branch_that_is_not_taken_may_divide_by_zero():
    def cash(spot, p):
        ratio = spot / p.count
        return torch.where(p.count > 0, ratio, spot) + torch.where(p.count > 1, 2 * ratio, 0.0)

    model, options = make_model("heston", Leaves()), {"paths": 64, "steps": DATES, "seed": 1}
    found = mc.greeks(model, Written(cash, count=f64(0.0)), 1.0, **options)
    assert_close(found["spot"].value, stepped(Written(lambda s, p: s), "heston") / 1.02)


REFUSED = [
    (lambda s, p: s if s > 1 else 0.0, r"Python's `if`.*torch\.where"),
    (lambda s, p: max(s - 1, 0), r"torch\.maximum"),
    (lambda s, p: s if p.k > 1 else 0.0, "or a tensor"),
    (lambda s, p: 1 < s < 2, "`&`"),
    (lambda s, p: math.exp(s), r"torch\.exp for math\.exp"),
    (lambda s, p: s.item(), "cannot become a Python number"),
    (lambda s, p: np.asarray(s), "NumPy cannot"),
    (lambda s, p: [1, 2][s], r"Schedule\(values\)\.at"),
    (lambda s, p: torch.floor(s), "floor is not supported"),
    (lambda s, p: s % 1, "mod is not supported"),
    (lambda s, p: s.detach(), "detach is not supported"),
    (lambda s, p: s + torch.randn_like(s), "randn_like is not supported"),
    (lambda s, p: s + torch.rand(()), "another result each time"),
    (lambda s, p: s.clamp_(min=1), "write clamp"),
    (lambda s, p: s.long(), "rounding to torch.int64"),
    (lambda s, p: torch.as_tensor(s, dtype=torch.long), "rounding to torch.int64"),
    (lambda s, p: operator.iadd(s, 1) - s, "under another name"),
    (lambda s, p: operator.imul(p.k, 2) * s, "under another name"),
    (lambda s, p: torch.no_grad()(torch.exp)(s), "no_grad is not supported"),
    (lambda s, p: s * p.counts["a"], "the attribute counts is a Counter"),
    (lambda s, p: s.to(torch.bfloat16), "rounding to torch.bfloat16"),
    (lambda s, p: torch.div(s, 2, rounding_mode="floor"), "rounding_mode"),
    (lambda s, p: s & s, "take comparisons"),
    (lambda s, p: s.mean(), "about one path"),
    (lambda s, p: p.k[0], "PerAsset or tad.mc.Schedule"),
    (lambda s, p: s * p.dated, r"\.at\(time\)"),
    (lambda s, p: p.dated * s, r"\.at\(time\)"),
    (lambda s, p: p.dated.values[0], r"\.at\(time\)"),
    (lambda s, p: p.dated.at(s), "takes the `time`"),
    (lambda s, p: s * torch.ones((), requires_grad=True), "make it an attribute"),
    (lambda s, p: s * (1 in p.odd), "the attribute odd is a set"),
    (lambda s, p: torch.stack([s, s]).min(0).indices + s, "index of an asset"),
    (lambda s, p: torch.stack([s, s]) + torch.ones(3), r"\[2\] and \[3\] do not broadcast"),
]


@pytest.mark.parametrize(("cash", "message"), REFUSED)
def test_what_cannot_be_traced_is_named_with_its_line(cash, message):
    payoff = Written(cash, k=torch.tensor(1.0), n=2, dated=mc.Schedule([1.0] * DATES), odd={1})
    payoff.counts = collections.Counter()
    with pytest.raises(TypeError, match=message) as raised:
        price(payoff)
    assert "in Written.step" in str(raised.value)
    line = Written.step if "another result" in message else cash
    assert f'File "{__file__}", line {line.__code__.co_firstlineno}\n' in str(raised.value)


def with_methods(**methods):
    return type("Note", (mc.Payoff,), methods)()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({}, "Note pays nothing"),
        ({"step": lambda p, state, s, t: s}, r"must return \(state, cash\)"),
        (
            {"step": lambda p, state, s, t: ((s,), 0.0)},
            r"like that of start\(\), \(\), but its state is \(x\)",
        ),
        ({"finish": lambda p, state, s: None}, "gives None"),
        ({"finish": lambda p, state, s: s}, r"has shape \[3\]; reduce over the assets"),
        ({"finish": lambda p, state, s: (s[0], s[1])}, "must be one number"),
        ({"finish": lambda p, state, s: "1"}, "but got a str"),
        ({"finish": lambda p, state, s: setattr(p, "last", s) or 0.0}, "changes an attribute"),
        ({"finish": lambda p, state, s: s[:, 0]}, "about one path"),
        (
            {"start": lambda p, s: (s,), "step": lambda p, state, s, t: ((s[0],), 0)},
            "must keep its shape",
        ),
    ],
)
def test_malformed_methods(methods, message):
    with pytest.raises(TypeError, match=message):
        price(with_methods(**methods), "multi")


def test_a_value_cannot_be_smuggled_between_methods():
    kept = []
    payoff = with_methods(
        start=lambda p, s: kept.append(s) or (), finish=lambda p, state, s: s / kept[-1]
    )
    with pytest.raises(TypeError, match="pass it in the state"):
        price(payoff)


def test_a_fault_of_the_users_own_comes_through():
    with pytest.raises(AttributeError, match="'Written' object has no attribute 'strike'"):
        price(Written(lambda s, p: s - p.strike, n=1))


@pytest.mark.parametrize(
    ("attribute", "message"),
    [
        (mc.Schedule([1.0, 2.0]), r"Schedule x needs a value for each of the 7 dates.*\[2\]"),
        (mc.Schedule(1.0), "Schedule x needs a value for each"),
        (mc.PerAsset([1.0, 2.0]), r"PerAsset x needs a value for each of the 3 asset.*\[2\]"),
        (math.nan, "x must be a number, but is nan"),
        (torch.ones(4), r"do not broadcast: .*x \[4\], y \[5\]"),
    ],
)
def test_bad_attributes(attribute, message):
    class Payoff(mc.Payoff):
        def step(self, state, spot, time):
            x = self.x.at(time) if hasattr(self.x, "at") else self.x
            return state, (spot * x).sum() * self.y

    payoff = Payoff()
    payoff.x, payoff.y = attribute, torch.ones(5)
    with pytest.raises(ValueError, match=message):
        price(payoff, "multi")


def test_a_tangent_from_outside_the_payoff_is_refused():
    with forward_ad.dual_level():
        scale = forward_ad.make_dual(f64(2.0), f64(1.0))
        with pytest.raises(TypeError, match="make it an attribute"):
            price(Written(lambda s, p: s * scale))


def test_a_list_of_tensors_must_be_stacked():
    payoff = Written(lambda s, p: s @ p.w, w=mc.PerAsset([f64(1.0, requires_grad=True)] * 3))
    with pytest.raises(TypeError, match=r"join tensors with torch\.stack"):
        mc.price(make_model("multi", Leaves()), payoff, 1.0, paths=64, steps=DATES)


def test_validate_names_a_nan():
    tad.validate(own.Cliquet(-torch.inf, torch.ones(2)))
    with pytest.raises(ValueError, match=r"mc.Cliquet: cap\[1\] must be a number"):
        tad.validate(own.Cliquet(0.0, torch.tensor([1, torch.nan])))


def test_a_smooth_step_needs_a_width():
    assert_close(mc.above(f64(1.5), 1.0, 0.25), 1 / (1 + math.exp(-2)))
    assert_close(mc.above(1.5, 1.0, 0.25), 1 / (1 + math.exp(-2)))
    assert price(Written(lambda s, p: mc.above(s, 1.0, p.width), width=-0.1)).isnan()
    with pytest.raises(ValueError, match="width must be finite and positive, but is 0"):
        price(Written(lambda s, p: mc.above(s, 1.0, 0)))


def chain(spot, payoff):
    for _ in range(payoff.length):
        spot = spot.tanh()
    return spot


def test_the_limit_on_size():
    assert_close(price(Written(chain, length=2000)), stepped(Written(chain, length=2000)))
    for length in (2001, 10**9):
        with pytest.raises((ValueError, TypeError), match="more than 2000 operations"):
            price(Written(chain, length=length))
