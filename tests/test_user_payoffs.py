"""Users' payoffs in the kernels, against the same classes stepped by PyTorch."""

import pytest
import torch

from tensorad_torch import mc
from tensorad_torch.mc._user import passes, plans

from . import user_payoffs as own
from .books import assert_close, f64
from .mc_references import geometric_asian
from .mc_tools import assert_within
from .user_payoffs import DATES, MODELS, Leaves, assert_as_stepped, make_model

CONTRACTS = [
    *((model, make) for model in MODELS[:3] for make in (own.cliquet, own.forward)),
    ("multi", own.autocallable),
]
every_contract = pytest.mark.parametrize(("model", "make"), CONTRACTS)
UNEVEN = [0.1, 0.15, 0.4, 0.7, 0.75, 1.0, 1.3]


@pytest.mark.sanitizer
@every_contract
@pytest.mark.parametrize("way", ["plain", "sobol", "antithetic", "uneven"])
def test_the_examples(model, make, way, device):
    leaf = Leaves(device)
    options = {
        "plain": {},
        "sobol": {"sampler": "sobol", "paths": 128},
        "antithetic": {"antithetic": True},
        "uneven": {"times": leaf("times", UNEVEN) if way == "uneven" else None, "substeps": 3},
    }[way]
    expected = assert_as_stepped(
        make_model(model, leaf, way == "uneven"), make(leaf), leaf, **options
    )
    assert all(x.abs().max() > 0 for x in expected.values())


@pytest.mark.parametrize("seed", range(96))
def test_random_graphs(seed, device):
    leaf, uneven = Leaves(device), seed % 7 == 0
    model = make_model([*MODELS, "gbm"][seed % 5], leaf, uneven, assets=[2, 3, 7][seed % 3])
    options = {"times": leaf("times", UNEVEN)} if uneven else {}
    assert_as_stepped(model, own.RandomPayoff(seed, leaf), leaf, True, paths=70, **options)


@pytest.mark.parametrize("seed", range(96))
def test_the_short_tape_of_a_gpu_on_the_cpu(seed, monkeypatch):
    monkeypatch.setattr(passes, "_COSTLY", ())
    for cache in ("_plans", "_programs"):
        monkeypatch.setattr(plans, cache, plans._Cache())
    test_random_graphs(seed, "cpu")


@pytest.mark.sanitizer
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("paths", "dates"), [(1, 1), (33, 6), (37, 300)])
def test_few_paths_and_many_dates(model, paths, dates, device):
    """The longest tape does not fit in shared memory, and has more draws than the CPU keeps."""

    def contract(leaf):
        payoff = own.autocallable(leaf, 16, dates) if model == "multi" else own.forward(leaf)
        return make_model(model, leaf, assets=16), payoff, leaf

    options = {"paths": paths, "steps": dates, "seed": 1}
    expected = own.stepped(*contract(Leaves("cpu")), **options)
    own.assert_priced_at(expected, *contract(Leaves(device)), **options)


@pytest.mark.parametrize(
    ("assets", "paths", "dates"),
    [
        pytest.param(3, 37, 300, marks=pytest.mark.sanitizer, id="some draws are made again"),
        pytest.param(6, 70, 20, marks=pytest.mark.sanitizer, id="the most assets"),
        pytest.param(2, 1_600_043, 3, id="runs of paths, and idle lanes in the last"),
    ],
)
def test_even_steps_on_a_few_assets(assets, paths, dates, device, dtype):
    def contract(leaf):
        model = make_model("multi", leaf, assets=assets)
        return model, own.autocallable(leaf, assets, dates), leaf("maturity", 1.3)

    options = {"paths": paths, "steps": dates, "seed": 1}
    exact, leaf = Leaves("cpu"), Leaves(device, dtype)
    cash = own.discounted_cash(*contract(exact), **options)
    estimate = mc.price(*contract(leaf), **options)
    rtol, atol = (1e-8, 1e-11) if dtype is torch.float64 else (2e-3, 1e-4)
    torch.testing.assert_close(
        own.value_and_gradients(estimate.value, leaf),
        {name: x.to(device) for name, x in own.value_and_gradients(cash.mean(), exact).items()},
        rtol=rtol,
        atol=atol,
        check_dtype=False,
    )
    assert estimate.stderr.item() == pytest.approx(cash.std().item() / paths**0.5, rel=rtol)


def test_states_that_start_equal_and_part_later(device):
    class Delays(mc.Payoff):
        def start(self, spot):
            return (spot.new_zeros(()),) * 5

        def step(self, state, spot, time):
            total, twin, late, later, _ = state
            return (total + spot, twin + spot, total, late, later), 0.0

        def finish(self, state, spot):
            return sum((i + 1) * x.square() for i, x in enumerate(state))

    leaf = Leaves(device)
    assert_as_stepped(make_model("gbm", leaf), Delays(), leaf)


@pytest.mark.parametrize("function", [torch.div, torch.minimum, torch.maximum])
def test_extreme_operands(function, device):
    class Pair(mc.Payoff):
        def __init__(self, a, b):
            self.a, self.b = a, b

        def finish(self, state, spot):
            return function(self.a, self.b)

    sizes = torch.tensor([0, 1e-42, 3e-39, 1e-20, 0.3, 1, 41, 82, 97, 1e20, 1e38, 3e38, torch.inf])
    b = torch.cat([sizes, -sizes]).to(device)
    a = b[:, None]
    value = mc.price(mc.GBM(1.0, 0.0, 0.2), Pair(a, b), 1.0, paths=1).value
    expected = function(a, b)
    finite = expected.isfinite()
    torch.testing.assert_close(value[finite], expected[finite], rtol=2**-23, atol=1e-44)
    assert not value[~finite].isfinite().any()
    assert torch.equal(value[expected == 1], expected[expected == 1])


@every_contract
def test_float32(model, make, device):
    results = []
    for dtype in (torch.float32, torch.float64):
        leaf = Leaves(device, dtype)
        value = mc.price(
            make_model(model, leaf), make(leaf), 1.3, paths=4096, steps=DATES, seed=1
        ).value
        assert value.dtype == dtype
        results.append(own.value_and_gradients(value, leaf))
    torch.testing.assert_close(*results, rtol=2e-3, atol=1e-4, check_dtype=False)


@every_contract
@pytest.mark.parametrize("antithetic", [False, True])
def test_standard_error(model, make, antithetic, device):
    leaf, options = (
        Leaves(device),
        {"paths": 500, "steps": DATES, "seed": 2, "antithetic": antithetic},
    )
    arguments = make_model(model, leaf), make(leaf), 1.3
    samples = own.discounted_cash(*arguments, **options).view(1 + antithetic, -1).mean(0)
    assert_close(mc.price(*arguments, **options).stderr, samples.std() / len(samples) ** 0.5, 1e-9)


def test_a_batch_is_its_contracts(device):
    leaf = Leaves(device)
    model, note = make_model("multi", leaf), own.autocallable(leaf)
    vols = leaf("vols", [[[0.2, 0.3, 0.25]], [[0.1, 0.15, 0.4]]])
    coupons = leaf("coupons", [0.01, 0.02, 0.03, 0.04])
    levels = leaf("levels", (0.9 + 0.2 * torch.rand(2, 1, DATES)).tolist())
    fixings = leaf("all_fixings", (0.9 + 0.2 * torch.rand(4, 3)).tolist())
    options, weights = {"paths": 100, "steps": DATES, "seed": 1}, torch.rand(2, 4).to(vols)

    def priced(price, vol, coupon, level, fixing):
        model.vol, note.coupon, note.call_level.values, note.fixings.values = (
            vol,
            coupon,
            level,
            fixing,
        )
        return price(model, note, 1.3, **options)

    whole = priced(mc.price, vols, coupons, levels, fixings).value
    apart = sum(
        weights[i, j]
        * priced(own.discounted_cash, vols[i, 0], coupons[j], levels[i, 0], fixings[j]).mean()
        for i in range(2)
        for j in range(4)
    )
    results = (own.value_and_gradients(x, leaf) for x in ((whole * weights).sum(), apart))
    torch.testing.assert_close(*results, rtol=1e-8, atol=1e-11)


class GeometricAsian(mc.Payoff):
    def __init__(self, strike, dates):
        self.strike, self.dates = strike, dates

    def start(self, spot):
        return (0.0,)

    def step(self, state, spot, time):
        return (state[0] + spot.log(),), 0.0

    def finish(self, state, spot):
        return torch.relu(torch.exp(state[0] / self.dates) - self.strike)


@pytest.mark.parametrize("sampler", ["pseudo", "sobol"])
def test_greeks_meet_a_closed_form(sampler, device):
    point = {
        "spot": 100.0,
        "rate": 0.03,
        "vol": 0.2,
        "dividend": 0.01,
        "strike": 95.0,
        "maturity": 1.5,
    }
    *market, strike, maturity = point.values()
    options = {"paths": 2**16, "steps": 12, "seed": 1, "sampler": sampler, "device": device}
    found = mc.greeks(mc.GBM(*market), GeometricAsian(strike, 12), maturity, **options)
    leaf = Leaves()
    exact = geometric_asian(*(leaf(*each) for each in point.items()), 12, "call")
    for name, truth in own.value_and_gradients(exact, leaf).items():
        if name != "value":
            assert_within(found[name], truth, precision=0.02 * truth.abs())


def test_greeks_are_named_as_the_attributes(device):
    leaf = Leaves(device)
    model, note = make_model("multi", leaf), own.autocallable(leaf)
    options = {"paths": 320, "steps": DATES, "seed": 1}
    found = mc.greeks(model, note, 1.3, **options)
    assert set(found) == {*leaf, "maturity", "width"}
    note.width = leaf("width", note.width)
    expected = own.value_and_gradients(
        own.discounted_cash(model, note, 1.3, **options).mean(), leaf
    )
    torch.testing.assert_close({k: found[k].value for k in leaf}, {k: expected[k] for k in leaf})


def test_an_attribute_may_have_the_name_of_a_models_field(device):
    class Swap(mc.Payoff):
        def __init__(self):
            self.rate, self.spot, self.dates, self.weights = 0.5, 2.0, 3.0, 7.0

        def finish(self, state, spot):
            return self.rate * self.spot + self.dates * self.weights

    found = mc.greeks(mc.GBM(1.0, 0.0, 0.2), Swap(), 1.0, paths=64, device=device)
    expected = {
        "payoff.rate": 2.0,
        "payoff.spot": 0.5,
        "payoff.dates": 7.0,
        "weights": 3.0,
        "rate": -22.0,
    }
    assert {name: found[name].value.item() for name in expected} == pytest.approx(expected)


class SmoothNote(mc.Payoff):
    def __init__(self, level):
        self.level = level

    def start(self, spot):
        return (spot, 1.0)

    def step(self, state, spot, time):
        first, alive = state
        ends = mc.above((spot / first**0.3).unsqueeze(-1).mean(), self.level, 0.1)
        return (first, alive * (1 - ends)), alive * ends * torch.tanh(time)

    def finish(self, state, spot):
        return state[1] * torch.nn.functional.softplus(spot.unsqueeze(-1).sum() - self.level)


@pytest.mark.sanitizer
@pytest.mark.parametrize("model", ["gbm", "multi"])
def test_second_derivatives_of_a_smooth_payoff(model, device):
    leaf = Leaves(device)
    arguments = make_model(model, leaf), SmoothNote(leaf("level", 1.05)), leaf("maturity", 1.3)
    options, inputs = {"paths": 100, "steps": DATES, "seed": 1}, list(leaf.values())
    directions = [torch.randn_like(x) for x in inputs]
    products = [
        torch.autograd.grad(
            torch.autograd.grad(value, inputs, create_graph=True), inputs, directions
        )
        for value in (
            mc.price(*arguments, **options).value,
            own.discounted_cash(*arguments, **options).mean(),
        )
    ]
    torch.testing.assert_close(*products, rtol=1e-8, atol=1e-11)


def test_a_kink_refuses_second_derivatives(device):
    leaf = Leaves(device)
    value = mc.price(make_model("gbm", leaf), own.cliquet(leaf), 1.0, paths=64, steps=3).value
    (delta,) = torch.autograd.grad(value, leaf["vol"], create_graph=True)
    with pytest.raises(NotImplementedError, match="order 1 for a payoff with a kink"):
        torch.autograd.grad(delta, leaf["vol"])


def test_a_payoff_at_maturity_needs_no_dates(device):
    class Forward(mc.Payoff):
        def finish(self, state, spot):
            return spot - 90

    estimate = mc.price(mc.GBM(100.0, 0.0, 0.2), Forward(), 1.0, paths=2**14, seed=1, device=device)
    assert_within(estimate, 10.0, precision=0.2)
    with pytest.raises(ValueError, match="steps or times must give the contract's dates"):
        mc.price(mc.GBM(1.0, 0.0, 0.2), own.cliquet(Leaves()), 1.0, paths=8)


@pytest.mark.parametrize("model", MODELS[:3])
def test_an_infinite_term_is_a_value_and_nan_stays_in_its_contract(model, device):
    leaf, options = Leaves(device), {"paths": 100, "steps": 3, "seed": 1}
    market, caps = make_model(model, leaf), leaf("caps", [1e9, torch.inf, torch.nan])
    values = mc.price(market, own.Cliquet(-torch.inf, caps), 1.0, **options).value
    assert_close(
        values[:2],
        own.discounted_cash(market, own.Cliquet(-1e9, 1e9), 1.0, **options).mean().expand(2),
    )
    assert values[2].isnan()


@pytest.mark.parametrize(
    "cash",
    [
        torch.log,
        torch.sqrt,
        lambda x: x**0.3,
        lambda x: x.log().relu(),
        lambda x: x.log().clamp(0, 1),
    ],
)
def test_a_path_outside_a_functions_domain_gives_nan(cash, device):
    class Payoff(mc.Payoff):
        def __init__(self):
            self.cash = cash

        def finish(self, state, spot):
            return self.cash(spot - 0.8)

    assert mc.price(
        mc.GBM(f64(1.0, device), 0.0, 0.2), Payoff(), 1.0, paths=200, seed=1
    ).value.isnan()


def test_a_branch_that_is_not_taken_leaves_no_nan_in_the_greeks(device):
    class Payoff(mc.Payoff):
        def __init__(self, is_guarded):
            self.is_guarded = is_guarded

        def step(self, state, spot, time):
            gain = (spot - 1).clamp(min=1e-300) if self.is_guarded else spot - 1
            return state, torch.where(spot > 1, gain.sqrt() * gain, 0.0)

    for options in ({}, {"antithetic": True}):
        leaf, options = Leaves(device), {"paths": 100, "steps": 3, "seed": 1, **options}
        model = make_model("gbm", leaf)
        values = (
            mc.price(model, Payoff(False), 1.0, **options).value,
            own.discounted_cash(model, Payoff(True), 1.0, **options).mean(),
        )
        torch.testing.assert_close(*(own.value_and_gradients(x, leaf) for x in values))
