"""Early exercise: published values, trees, and the regression's own op."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

import tensorad_torch as tad
from tensorad_torch.mc import GBM, Bermudan, BestOf, Digital, European, MultiGBM, greeks, price

from . import mc_references
from .books import f64
from .contract.tools import poisoned_outputs
from .mc_tools import assert_within, black_scholes_models, every_model, options

LONGSTAFF_SCHWARTZ = [
    [4.4779, 4.8403, 7.1013, 8.5068],
    [2.3141, 2.8846, 5.3119, 6.9170],
    [1.1099, 1.6898, 3.9477, 5.6412],
]


@pytest.mark.parametrize(
    ("column", "vol", "maturity"), [(0, 0.2, 1), (1, 0.2, 2), (2, 0.4, 1), (3, 0.4, 2)]
)
def test_longstaff_and_schwartzs_puts(column, vol, maturity, device):
    """The fitted rule may be worth half a cent less than the best."""
    model, payoff = GBM([36, 40, 44], 0.06, vol), Bermudan(European(40, "put"))
    estimate = price(
        model, payoff, maturity, **options(device, steps=50 * maturity, antithetic=True)
    )
    assert_within(estimate, [row[column] for row in LONGSTAFF_SCHWARTZ], bias=0.005, precision=0.02)


@pytest.mark.parametrize(("assets", "low", "high"), [(2, 13.892, 13.934), (5, 26.109, 26.292)])
def test_andersen_and_broadies_best_of(assets, low, high, device):
    """The fitted rule may be worth 0.3% less than the lower bound."""
    model = MultiGBM(100.0, 0.05, 0.2, np.eye(assets), 0.1)
    estimate = price(model, Bermudan(BestOf(100)), 3.0, **options(device, 2**19, steps=9))
    low *= 0.997
    assert_within(estimate, (low + high) / 2, bias=(high - low) / 2, precision=0.03)


def bermudan_put_on_a_tree(spot, rate, vol, strike, dates=10, between=400):
    steps = dates * between
    up = vol / math.sqrt(steps)
    chance = (math.exp(rate / steps) - math.exp(-up)) / (2 * math.sinh(up))
    value = np.zeros(steps + 1)
    for step in range(steps, 0, -1):
        if step % between == 0:
            value = np.maximum(value, strike - spot * np.exp(up * np.arange(-step, step + 1, 2)))
        value = math.exp(-rate / steps) * (chance * value[1:] + (1 - chance) * value[:-1])
    return value[0]


@every_model
def test_bermudan_greeks_against_a_tree(model, device):
    """They hold the fitted rule still, and its error moves them by up to 2%."""
    point = {"spot": 38.0, "rate": 0.06, "vol": 0.3, "strike": 40.0}
    arguments = (
        black_scholes_models(38.0, 0.06, 0.3, 0.0)[model],
        Bermudan(European(40, "put")),
        1.0,
    )
    own = options(device, steps=10)
    assert_within(price(*arguments, **own), bermudan_put_on_a_tree(**point), bias=0.005)
    found = greeks(*arguments, **own)
    for name in point.keys() & found.keys():
        step = 0.02 * point[name]
        up, down = (
            bermudan_put_on_a_tree(**point | {name: point[name] + x}) for x in (step, -step)
        )
        truth = (up - down) / (2 * step)
        assert_within(found[name], truth, bias=0.02 * abs(truth), precision=0.01 * abs(truth))


def test_greeks_near_the_exercise_boundary(device):
    """Waiting is worth cents here, and a path's cash varies by dollars."""
    found = greeks(
        GBM(82.0, 0.05, 0.2), Bermudan(European(100, "put")), 1.0, **options(device, steps=50)
    )
    point = {"spot": 82.0, "rate": 0.05, "vol": 0.2, "strike": 100.0}
    for name, step in {"vol": 0.002, "rate": 0.001}.items():
        up, down = (
            bermudan_put_on_a_tree(**point | {name: point[name] + x}, dates=50, between=200)
            for x in (step, -step)
        )
        truth = (up - down) / (2 * step)
        assert_within(found[name], truth, bias=0.1 * abs(truth), precision=0.01 * abs(truth))


@pytest.mark.parametrize(("kind", "rate", "vol"), [("call", 0.05, 0.6), ("put", 0.0, 0.2)])
def test_an_option_that_should_never_be_exercised_is_european(kind, rate, vol, device, dtype):
    arguments = GBM(100.0, rate, vol), Bermudan(European(100, kind)), 5.0
    own = options(device, 2**16, steps=30, dtype=dtype)
    rate = f64(rate, requires_grad=True)
    exact = tad.options.black_scholes(100.0, 100.0, 5.0, rate, vol, kind=kind)
    assert_within(price(*arguments, **own), exact, precision=1)
    assert_within(
        greeks(*arguments, **own)["rate"], torch.autograd.grad(exact, rate)[0], precision=1
    )


def test_a_volatile_call_with_dividends_is_its_mirrored_put(device):
    """By put-call symmetry, which swaps the rate and the dividend."""
    call, put = (
        price(
            GBM(100, rate, 0.8, dividend),
            Bermudan(European(100, kind)),
            3.0,
            **options(device, 2**18, steps=36),
        )
        for kind, rate, dividend in (("call", 0.05, 0.08), ("put", 0.08, 0.05))
    )
    assert_within(call, put.value, bias=4 * put.stderr.item(), precision=0.3)


EXERCISE = torch.ops.tensorad._mc_exercise.default


def exercise_arguments(assets, device):
    """A best-of call, over five dates."""
    dividends = torch.linspace(0.08, 0.12, assets, dtype=torch.float64, device=device)
    model = MultiGBM(100.0, 0.05, 0.3, np.eye(assets), dividends)
    spots = tad.mc.simulate(model, 2.0, paths=3001, steps=5, seed=2).spot.movedim(0, -1)
    times = 0.4 * torch.arange(6).to(spots)
    discounts, kept = torch.exp(-0.05 * times), torch.exp(-dividends * times[:, None])
    return spots, None, discounts, f64(100.0, device), None, kept, mc_references.BEST, 1


@pytest.mark.sanitizer
@pytest.mark.parametrize("assets", [1, 3])
def test_exercise_dates_are_those_of_a_plain_regression(assets, device):
    arguments = exercise_arguments(assets, device)
    spots, discounts, kept = (arguments[i].cpu() for i in (0, 2, 5))
    cash = (spots.amax(1) - 100).relu() * discounts[:, None]
    value, expected = cash[-1], torch.full((3001,), 4)
    for point in range(4, 0, -1):
        ranked, order = spots[point].sort(0, descending=True)
        paying, leader = cash[point] > 0, order[0]
        forward = ranked[0] * discounts[point] * (kept[point + 1] / kept[point])[leader]
        value = value - paying * (
            spots[point + 1].gather(0, leader[None])[0] * discounts[point + 1] - forward
        )
        scale = 1 + (ranked[0] / 100 - 1).abs()
        a, *rest = (ranked / 100 - 1) / scale
        others = (
            [a**4]
            if assets == 1
            else [*rest, rest[0] ** 2, a * rest[0], a * rest[1], rest[0] * rest[1]]
        )
        features = torch.stack([a**0, a, a**2, a**3, *others], 1)
        fit = torch.linalg.lstsq(features[paying], (value / scale)[paying, None]).solution[:, 0]
        waiting = torch.maximum(scale * (features @ fit), forward - 100 * discounts[point + 1])
        taken = paying & (cash[point] > waiting)
        value, expected = cash[point].where(taken, value), expected.masked_fill(taken, point - 1)
    assert expected.unique().numel() == 5
    with poisoned_outputs():
        assert EXERCISE(*arguments).cpu().equal(expected.int())


@pytest.mark.sanitizer
@pytest.mark.parametrize("assets", [1, 3])
def test_steps_on_stretches_of_the_paths_give_the_same_dates(assets, device):
    step = torch.ops.tensorad._mc_exercise_step.default
    spots, *market, payoff, is_call = arguments = exercise_arguments(assets, device)
    stretches, dates = spots.split([1000, 1, 2000], -1), None
    cash, sums = [None] * 3, None
    for point in reversed(range(5)):
        calls = [
            (own, *market, later, sums, payoff, is_call, point)
            for own, later in zip(stretches, cash, strict=True)
        ]
        with poisoned_outputs():
            taken, cash, shares = zip(*(step(*call) for call in calls), strict=True)
        taken, sums = torch.cat(taken), sum(shares)
        dates = taken if dates is None else taken.where(taken >= 0, dates)
    assert dates.equal(EXERCISE(*arguments))
    assert set(torch.library.opcheck(step, calls[0]).values()) == {"SUCCESS"}
    for point in (3, 5):
        with pytest.raises(ValueError, match="point must come before the last"):
            step(spots, *market, None, None, payoff, is_call, point)


def test_exercise_takes_batches_layouts_and_float32(device):
    spots, _, discounts, strike, _, kept, *codes = arguments = exercise_arguments(3, device)
    strikes, expected = torch.stack([1.1 * strike, strike]), EXERCISE(*arguments)
    assert set(torch.library.opcheck(EXERCISE, arguments).values()) == {"SUCCESS"}
    batched = EXERCISE(spots.mT.contiguous().mT, None, discounts, strikes, None, kept, *codes)
    assert batched[1].equal(expected)
    assert not batched[0].equal(expected)
    mapped = torch.func.vmap(lambda x: EXERCISE(spots, None, discounts, x, None, kept, *codes))
    assert mapped(strikes).equal(batched)
    single = EXERCISE(*(x.float() if isinstance(x, torch.Tensor) else x for x in arguments))
    assert (single != expected).sum() <= 3
    assert EXERCISE(spots[..., :0], *arguments[1:]).shape == (0,)
    with pytest.raises(ValueError, match="discounts"):
        EXERCISE(spots, None, discounts[1:], *arguments[3:])


def test_a_bermudan_digitals_greeks_must_be_allowed(device):
    spot = f64(100.0, device, requires_grad=True)
    arguments, own = (GBM(spot, 0.0, 0.2), Bermudan(Digital(100)), 1), options(device, steps=1)
    estimate = price(*arguments, **own)
    assert_within(estimate, stats.norm.cdf(-0.1))
    with pytest.raises(NotImplementedError, match="allow_biased_greeks=True"):
        estimate.value.backward()
    price(*arguments, **own, allow_biased_greeks=True).value.backward()
    assert spot.grad == 0
