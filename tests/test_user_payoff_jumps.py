"""Which payoffs jump or have a kink, and so which of their Greeks are given."""

import re

import pytest
import torch

from tensorad_torch import mc

from .books import assert_close, f64
from .test_user_payoff_tracing import Written, price, stepped
from .user_payoffs import DATES, Leaves, assert_as_stepped, make_model

CONTINUOUS = [
    lambda s, p: torch.where(s > p.k, s - p.k, 0.0),
    lambda s, p: torch.where(s / p.k >= 1, s, p.k),
    lambda s, p: (s - p.k) * (s > p.k),
    lambda s, p: torch.where(s - 1 > 0.1, 3 * (s - 1), 0.3),
    lambda s, p: torch.where(s > 1, s.log(), 0.0),
    lambda s, p: torch.where(s - 1 > 0, (s - 1).clamp(max=0.05), 0.0),
    lambda s, p: torch.where((s - 1).abs() > p.k / 10, (s - 1).abs(), p.k / 10),
    lambda s, p: torch.where(s < 0.9, 0.9, torch.where(s < p.k, s, s * s / p.k)),
    lambda s, p: torch.where(s < 0.9, 0.9, torch.where(s > 1.1, 1.1, s)),
    lambda s, p: torch.where(s > p.k, torch.minimum(s - p.k, p.k / 10), 0.0),
    lambda s, p: s * (s > p.k) + s * (s <= p.k),
    lambda s, p: torch.where(p.k > 1, s, 2 * s),
    lambda s, p: (s > 1, s)[1],
    lambda s, p: torch.where(p.k / s > 1, p.k - s, 0.0),
    lambda s, p: (s - 1).abs() / ((s - 1).abs() + p.k) + torch.relu(s - p.k) / s,
    lambda s, p: (s - 1) / ((s - 1) ** 2 + p.k).sqrt(),
]
JUMPING = [
    lambda s, p: (s > p.k).double(),
    lambda s, p: torch.where(s > p.k, s - 1, 0.0),
    lambda s, p: torch.where(s > 1, s - 1 + 1e-9, 0.0),
    lambda s, p: (s - 1) * (s > 1) * (s < 1.2),
    lambda s, p: torch.where((s - 1) * (s - p.k) > 0, s - 1, 0.0),
    lambda s, p: torch.where(s * s > 1, s - 1.1, 0.0),
    lambda s, p: torch.where(s.relu() == 0, 1.0, s),
    lambda s, p: torch.where((s > 1) & (s / p.k > 1 / p.k), 1.0, s - s),
    lambda s, p: torch.where(s < 1.1, 1.1, torch.where(s > 0.9, 0.9, s)),
    lambda s, p: torch.where(s > 1, torch.minimum(s, p.k), 0.0),
    lambda s, p: (s - 1).sign(),
    lambda s, p: (s - 1) / (s - 1).abs(),
    lambda s, p: torch.relu(s - 1) / (s - 1),
    lambda s, p: torch.relu(s - 1).bool() * 1.0,
    lambda s, p: torch.where(s > 1, torch.maximum(p.k, 2 - p.k), 2 - p.k),
    lambda s, p: torch.where(s > 1, p.k.relu(), 0.0),
    lambda s, p: (s - 1) / (1 - s).abs(),
    lambda s, p: (torch.maximum(s, p.k) - p.k) / (s - p.k),
    lambda s, p: (s - 1) * ((s - 1) ** 2).rsqrt(),
    lambda s, p: (s - 1) / torch.stack([s, 2 - s]).std(),
    lambda s, p: torch.where((s.log() - 0.1) * (s - 0.9) * (1.2 - s) > 0, s.log() - 0.1, 0.0),
]


@pytest.mark.parametrize("cash", CONTINUOUS)
def test_branches_that_meet_are_no_jump(cash):
    leaf = Leaves()
    assert_as_stepped(make_model("gbm", leaf), Written(cash, k=leaf("k", 1.05)), leaf)


@pytest.mark.parametrize("cash", JUMPING)
def test_a_jump_has_a_price_but_no_greeks(cash):
    payoff, options = Written(cash, k=f64(1.05)), {"paths": 64, "steps": DATES, "seed": 1}
    assert_close(price(payoff), stepped(payoff))
    advice = r"tad\.mc\.above.*allow_biased_greeks"
    line = re.escape(f'File "{__file__}", line {cash.__code__.co_firstlineno}')
    for function in (mc.price, mc.greeks):
        with pytest.raises(NotImplementedError, match=f"(?s){advice}.*{line}"):
            function(make_model("gbm", Leaves()), payoff, 1.0, **options)
    with pytest.raises(NotImplementedError, match=advice):
        torch.func.jacfwd(lambda x: mc.price(mc.GBM(x, 0.0, 0.2), payoff, 1.0, **options).value)(
            f64(1.0)
        )


@pytest.mark.parametrize("antithetic", [False, True])
def test_branches_that_meet_for_some_terms_give_nan_greeks_for_the_others(antithetic):
    leaf, options = Leaves(), {"paths": 64, "steps": DATES, "seed": 1, "antithetic": antithetic}
    collar = Written(lambda s, p: torch.where(s < p.low, p.low, torch.where(s > 1.1, 1.1, s)))
    collar.low, model = leaf("low", [0.9, 1.2]), make_model("gbm", leaf)
    assert mc.price(model, collar, 1.0, **options).value.isfinite().all()
    for is_allowed in (False, True):
        found = mc.greeks(model, collar, 1.0, allow_biased_greeks=is_allowed, **options)
        for name in ("spot", "vol", "low"):
            assert found[name].value.isnan().tolist() == [False, not is_allowed]


@pytest.mark.parametrize("model", ["gbm", "heston"])
def test_a_jump_for_some_terms_taints_the_greek_of_what_is_only_compared(model):
    def cash(spot, p):
        return torch.where(spot < p.level, p.low, torch.maximum(spot, p.low))

    payoff, options = Written(cash, level=f64([0.8, 1.1]), low=0.9), {"paths": 64, "steps": DATES}
    found = mc.greeks(make_model(model, Leaves()), payoff, 1.0, **options)
    for name in ("spot", "level", "low"):
        assert found[name].value.isnan().tolist() == [False, True]


def second_derivative(cash, name="spot"):
    leaf = Leaves()
    payoff, model = Written(cash, k=leaf("k", 0.0)), make_model("gbm", leaf)
    value = mc.price(model, payoff, 1.0, paths=64, steps=DATES, seed=1).value
    (delta,) = torch.autograd.grad(value, leaf["spot"], create_graph=True)
    return torch.autograd.grad(delta, leaf[name])[0]


@pytest.mark.parametrize(
    "cash", [lambda s, p: ((s - 1) ** 2).sqrt(), lambda s, p: torch.stack([s, 2 - s]).std()]
)
def test_the_root_of_a_square_is_a_kink(cash):
    with pytest.raises(NotImplementedError, match="payoff with a kink"):
        second_derivative(cash)


def test_the_root_of_a_spot_is_no_kink():
    def cash(spot, p):
        return (spot / (2 + p.k)).sqrt()

    assert_close(second_derivative(cash), -stepped(Written(cash, k=0.0)) / (4 * 1.02**2))


def test_a_term_of_zero_keeps_its_mixed_derivative():
    found = second_derivative(lambda s, p: p.k * s.log(), "k")
    assert_close(found, stepped(Written(lambda s, p: 1.0)) / 1.02)


@pytest.mark.parametrize("is_paid", [False, True])
def test_a_jump_that_is_carried_in_the_state(is_paid):
    class Payoff(mc.Payoff):
        def start(self, spot):
            return spot, spot, spot < 0.5

        def step(self, state, spot, time):
            return (spot, state[0], state[2] | (state[1] < 0.9)), torch.where(time > 0.5, spot, 0.0)

        def finish(self, state, spot):
            return spot * state[2] if is_paid else spot

    leaf = Leaves()
    assert_as_stepped(make_model("gbm", leaf), Payoff(), leaf, is_paid)
    if is_paid:
        with pytest.raises(NotImplementedError, match="jumps on a hard comparison"):
            assert_as_stepped(make_model("gbm", leaf), Payoff(), leaf)
