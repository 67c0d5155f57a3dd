"""Users' payoffs inside models: compiled, exported, transformed and captured."""

import pytest
import torch

from tensorad_torch import mc

from . import user_payoffs as own
from .books import assert_close, f64
from .streams import assert_replays_without_synchronising
from .test_mc_integration import compiled, with_gradients
from .test_user_payoff_tracing import Learned, Leg, Written

OPTIONS = {"paths": 96, "steps": 3, "seed": 1}


def job(spot, cap, levels, correlation):
    """Three payoffs that are made on the way, with numbers, tensors, flags and both markers."""
    fixings = mc.PerAsset(spot * cap.new_ones(2))
    note = own.Autocallable(
        fixings, cap, 0.8, mc.Schedule(levels), mc.Schedule(levels < 1.05), 0.7, 0.05
    )
    heston = mc.Heston(spot, 0.02, 0.04, 1.5, 0.04, 0.4, -0.6)
    terms = (
        mc.price(mc.GBM(spot, 0.03, 0.2), own.Cliquet(-0.05, cap), 1.0, **OPTIONS),
        mc.price(
            heston,
            own.TargetRedemptionForward(0.98, cap, width=0.05),
            1.0,
            sampler="sobol",
            **OPTIONS,
        ),
        mc.price(mc.MultiGBM(spot, 0.03, 0.25, correlation), note, 1.0, **OPTIONS),
    )
    return sum(term.value for term in terms)


def inputs(device):
    values = 1.0, 0.06, [1.1, 1.0, 0.9], [[1, 0.3], [0.3, 1]]
    return tuple(f64(x, device, requires_grad=True) for x in values)


@pytest.mark.parametrize("dynamic", [False, True])
def test_compile(dynamic, device):
    torch.compiler.reset()
    backend = "aot_eager" if dynamic else "inductor"
    function, arguments = (
        torch.compile(job, fullgraph=True, dynamic=dynamic, backend=backend),
        inputs(device),
    )
    torch.testing.assert_close(*(with_gradients(f, arguments) for f in (function, job)))


def value_of(payoff, spot):
    return mc.price(mc.GBM(spot, 0.03, 0.2), payoff, 1.0, **OPTIONS).value


def powers(spot, p):
    return sum(leg.size * (spot - leg.strike) ** i for i in range(p.n) for leg in p.legs)


class Coupons(mc.Payoff):
    def __init__(self, amounts, flags):
        self.amounts, self.flags = mc.Schedule(amounts), mc.Schedule(flags)

    def step(self, state, spot, time):
        return state, torch.where(self.flags.at(time), self.amounts.at(time) * spot, 0.0)


@pytest.mark.parametrize(
    "make",
    [
        lambda i: own.Cliquet(-0.01 * i, f64(0.02 * i)),
        lambda i: Written(powers, n=i, legs=[Leg(f64(0.9), 0.1 * i)]),
        lambda i: Coupons([0.1, 0.2 * i, 0.3], [i > 1, True, False]),
        lambda i: Learned().requires_grad_(i > 1),
    ],
    ids=["numbers", "count", "lists", "module"],
)
def test_a_compiled_function_follows_its_payoff(make):
    function, spot = compiled(value_of), f64(1.0)
    for i in (1, 2, 3):
        assert_close(function(make(i), spot), value_of(make(i), spot))


SIZE, SIZES = 1.0, [1.0]


def test_a_compiled_function_sees_changes_outside_the_payoff(monkeypatch):
    factor, spot = 1.0, f64(1.0)

    class Note(mc.Payoff):
        notional = 1.0

        def finish(self, state, spot):
            return spot * SIZE * factor * self.notional

    function = compiled(value_of)
    before = function(Note(), spot)
    monkeypatch.setitem(globals(), "SIZE", 2.0)
    assert_close(function(Note(), spot), 2 * before)
    factor = 3.0
    assert_close(function(Note(), spot), 6 * before)
    Note.notional = 5.0
    assert_close(function(Note(), spot), 30 * before)
    with pytest.raises(Exception, match="reads SIZES from outside itself"):
        function(Written(lambda s, p: s * SIZES[0]), spot)


def test_a_jump_raises_under_compile():
    with pytest.raises(Exception, match=r"tad\.mc\.above"):
        compiled(value_of)(Written(lambda s, p: s > 1), f64(1.0, requires_grad=True))


def test_export(device):
    class Model(torch.nn.Module):
        def forward(self, spot, cap, levels, correlation):
            return job(spot, cap, levels, correlation)

    mc._user.plans._plans._entries.clear()  # so that export is the first to trace them
    spot, *rest = inputs(device)
    exported = torch.export.export(Model(), (spot, *rest)).module()
    assert_close(exported(1.1 * spot, *rest), job(1.1 * spot, *rest))


def test_func_transforms(device):
    spot, cap, *rest = arguments = inputs(device)
    by_cap = with_gradients(job, arguments)[2]
    for transform in (torch.func.grad, torch.func.jacfwd):
        mc._user.plans._plans._entries.clear()
        mapped = torch.func.vmap(transform(lambda x: job(spot, x, *rest)))
        assert_close(mapped(cap * f64([1.0, 1.1], device))[0], by_cap)


@pytest.mark.parametrize("mode", [torch.inference_mode(), compiled], ids=["inference", "compiled"])
def test_greeks(mode, device):
    cap = f64(0.05, device, True)
    arguments = mc.GBM(1.0, 0.03, 0.2), own.Cliquet(-0.04, cap), 1.0
    found = mode(lambda: mc.greeks(*arguments, **OPTIONS))()
    assert_close(
        found["cap"].value, *torch.autograd.grad(mc.price(*arguments, **OPTIONS).value, cap)
    )


@pytest.mark.cuda
def test_the_job_never_synchronises_and_replays_in_a_graph():
    arguments = inputs("cuda")
    with_gradients(job, arguments)  # compiles the payoffs
    assert_replays_without_synchronising(lambda: with_gradients(job, arguments), arguments[1])
