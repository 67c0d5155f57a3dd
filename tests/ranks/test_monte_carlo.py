"""Paths that are shared among ranks, against one process that walks them all."""

import pytest
import torch
import torch.distributed as dist

import tensorad_torch as tad
from tensorad_torch import mc

from ..user_payoffs import DATES, Leaves, autocallable, cliquet, make_model
from .pool import assert_all_raise, assert_same, rank_of

STRIKES = [0.9, 1.0, 1.1]
CONTRACTS = {
    "asian": ("gbm", lambda leaf: mc.Asian(leaf("strike", STRIKES)), {"steps": 13}),
    "barrier": (
        "gbm",
        lambda leaf: mc.Barrier(1.0, leaf("level", 0.8), "down-and-out"),
        {"steps": 7},
    ),
    "digital": ("heston", lambda leaf: mc.Digital(leaf("strike", 1.0)), {"steps": 8}),
    "surface": ("local_vol", lambda _: mc.European(1.0), {"steps": 6, "antithetic": True}),
    "basket": ("multi", lambda leaf: mc.Basket(1.0, leaf("weights", [0.2, 0.3, 0.5])), {}),
    "cliquet": ("gbm", cliquet, {"steps": 6}),
    "autocallable": ("multi", autocallable, {"steps": DATES}),
    "bermudan": (
        "gbm",
        lambda leaf: mc.Bermudan(mc.European(leaf("strike", STRIKES), "put")),
        {"steps": 9},
    ),
    "heston bermudan": (
        "heston",
        lambda _: mc.Bermudan(mc.European(1.1, "put")),
        {"steps": 5, "substeps": 2, "antithetic": True},
    ),
    "worst-of bermudan": ("multi", lambda _: mc.Bermudan(mc.WorstOf(1.0, "put")), {"steps": 4}),
}
every_sampler = pytest.mark.parametrize("sampler", ["pseudo", "sobol"])


def contract(name, device, dtype=torch.float64):
    model, payoff, options = CONTRACTS[name]
    leaf = Leaves(device, dtype)
    arguments = make_model(model, leaf, curve="bermudan" in name), payoff(leaf), leaf("time", 1.3)
    return leaf, arguments, {"paths": 2006, "seed": 5} | options


def priced(group, name, device, more, dtype=torch.float64):
    leaf, arguments, options = contract(name, device, dtype)
    value, stderr = mc.price(*arguments, **options | more, group=group)
    weights = torch.arange(1, value.numel() + 1).to(value).view(value.shape)
    return value, stderr, torch.autograd.grad(value, list(leaf.values()), weights)


def all_greeks(group, name, device, more):
    _, arguments, options = contract(name, device)
    return {k: tuple(x) for k, x in mc.greeks(*arguments, **options | more, group=group).items()}


@every_sampler
@pytest.mark.parametrize("function", [priced, all_greeks])
@pytest.mark.parametrize("name", CONTRACTS)
def test_each_rank_gets_the_result_of_one_process(function, name, sampler, pool):
    expected = function(None, name, pool.device, {"sampler": sampler})
    for found in pool.run(function, name, pool.device, {"sampler": sampler}):
        assert_same(found, expected)


@every_sampler
@pytest.mark.parametrize("paths", [3, 4, 31])
def test_a_few_paths(paths, sampler, pool):
    more = {"paths": paths, "sampler": sampler}
    for function in (priced, all_greeks):
        expected = function(None, "asian", pool.device, more)
        assert_same(pool.run(function, "asian", pool.device, more), [expected] * pool.size)


def test_float32(pool):
    expected = priced(None, "asian", pool.device, {}, torch.float32)
    for found in pool.run(priced, "asian", pool.device, {}, torch.float32):
        assert_same(found, expected, 1e-5)


def on_uneven_dates(group, device):
    leaf = Leaves(device)
    model, times = make_model("multi", leaf), leaf("times", [0.2, 0.5, 0.6, 1.0])
    payoff = mc.Bermudan(mc.BestOf(1.1, "put"))
    seeds = torch.tensor([3, 4], device=device)
    value = mc.price(model, payoff, 1.0, paths=999, times=times, seed=seeds, group=group).value
    return value, torch.autograd.grad(value[1], list(leaf.values()))


def with_own_generators(group, device):
    torch.manual_seed(rank_of(group))
    model = mc.GBM(100.0, 0.03, 0.2)
    options = {"paths": 999, "dtype": torch.float64, "device": device, "group": group}
    with torch.inference_mode():
        first, second = (mc.price(model, mc.European(100), 1.0, **options) for _ in range(2))
        return (
            tuple(first),
            tuple(second),
            tuple(mc.greeks(model, mc.European(90), 1, **options)["vol"]),
        )


def second_derivatives(group, device):
    leaf, arguments, options = contract("asian", device)
    value = mc.price(*arguments, **options, group=group).value
    delta, vega = torch.autograd.grad(
        value.square().sum(), (leaf["spot"], leaf["vol"]), create_graph=True
    )
    return torch.autograd.grad(delta + 2 * vega, list(leaf.values()))


def heston_gamma(group, device):
    leaf = Leaves(device)
    model = make_model("heston", leaf)
    value = mc.price(model, mc.European(1.0), 1.0, paths=999, steps=4, seed=1, group=group).value
    (delta,) = torch.autograd.grad(value, leaf["spot"], create_graph=True)
    return torch.autograd.grad(delta, leaf["spot"])


def with_a_bad_contract(group, device):
    leaf = Leaves(device)
    model = mc.GBM(leaf("spot", 1.0), 0.03, leaf("vol", [0.2, -0.2]))
    value, stderr = mc.price(model, mc.European(1.0), 1.0, paths=99, seed=1, group=group)
    assert value[1].isnan()
    first = torch.autograd.grad(value[0] ** 2, list(leaf.values()), create_graph=True)
    second = torch.autograd.grad(first[0], list(leaf.values()))
    assert all(x.isfinite().all() for x in second)
    return value, stderr, first, second


def vectorised_jacobian(group, device):
    def value(spot):
        model = mc.GBM(spot, 0.03, 0.2)
        return mc.price(model, mc.European(1.0), 1.0, paths=99, seed=1, group=group).value

    spots = Leaves(device)("spot", STRIKES)
    return torch.autograd.functional.jacobian(value, spots, vectorize=True)


def compiled_and_checkpointed(group, device):
    def loss(vol):
        model = mc.GBM(1.0, 0.03, vol.exp())
        return mc.price(model, mc.European(1.0), 1.0, paths=99, seed=1, group=group).value ** 2

    vol = Leaves(device)("vol", -1.5)
    again = torch.utils.checkpoint.checkpoint(loss, vol, use_reentrant=False)
    return [
        torch.autograd.grad(x, vol) for x in (torch.compile(loss, backend="aot_eager")(vol), again)
    ]


@pytest.mark.parametrize(
    "function",
    [
        on_uneven_dates,
        with_own_generators,
        second_derivatives,
        heston_gamma,
        with_a_bad_contract,
        vectorised_jacobian,
        compiled_and_checkpointed,
    ],
)
def test_as_in_one_process(function, pool):
    assert_same(pool.run(function, pool.device), [function(None, pool.device)] * pool.size)


def with_own_losses(group, device):
    """Rank 1 takes no derivative at all."""
    leaf, arguments, options = contract("asian", device)
    value = mc.price(*arguments, **options, group=group).value
    return () if rank_of(group) == 1 else torch.autograd.grad(value[rank_of(group)], leaf["spot"])


def test_backward_is_each_rank_s_own(pool):
    deltas = all_greeks(None, "asian", pool.device, {"paths": 2048})["spot"]
    for rank, found in enumerate(pool.run(with_own_losses, pool.device)):
        if rank != 1:
            assert abs(found[0] - deltas[0][rank].cpu()) < deltas[1][rank].cpu()
    assert (deltas[0].diff().abs() > 5 * deltas[1].max()).all()


class Calibration(torch.nn.Module):
    def __init__(self, group, device):
        super().__init__()
        self.group = group
        self.log_vol = torch.nn.Parameter(torch.tensor([-1.5], dtype=torch.float64, device=device))

    def forward(self):
        model, payoff = mc.GBM(1.0, 0.03, self.log_vol.exp()), mc.Asian(1.0)
        return mc.price(model, payoff, 1.0, paths=999, steps=4, seed=1, group=self.group).value


def trained(group, device, size):
    """Each rank has a quote of its own."""
    model = Calibration(group, device)
    quotes = 0.1 + 0.02 * torch.arange(size).to(model.log_vol)
    priced_by = model
    if group is not None:
        priced_by = torch.nn.parallel.DistributedDataParallel(model)
        quotes = quotes[dist.get_rank(group)]
    optimiser = torch.optim.SGD(model.parameters(), lr=20)
    for _ in range(3):
        optimiser.zero_grad()
        (priced_by() - quotes).square().mean().backward()
        optimiser.step()
    return model.log_vol, model.log_vol.grad


def test_inside_distributed_data_parallel(pool):
    expected = trained(None, pool.device, pool.size)
    assert expected[0] > -1.4
    assert_same(pool.run(trained, pool.device, pool.size), [expected] * pool.size)


def differing(group, device, what):
    def own(name, usual, other):
        return other if what == name and rank_of(group) == 1 else usual

    vol = torch.tensor(own("vol", 0.2, 0.2000001), dtype=torch.float64, device=device)
    model = mc.GBM(1.0, 0.03, vol.requires_grad_(own("gradient", True, False)))
    payoff = mc.European(own("batch", 1.0, [1.0, 1.0]), own("kind", "call", "put"))
    options = {"paths": own("paths", 99, 98), "seed": own("seed", 1, 2), "group": group}
    value = own("function", mc.price, mc.greeks)(model, payoff, 1.0, **options).value
    (vega,) = torch.autograd.grad(value, vol, create_graph=True)
    torch.autograd.grad(vega * own("direction", 1, 2), vol)


@pytest.mark.parametrize(
    ("what", "text"),
    [
        ("vol", "vol must be the same on every rank of the group, but ranges from 0.2"),
        ("direction", "of the second derivative must be the same on every rank"),
        *(
            (what, "every rank must make the same call")
            for what in ("gradient", "batch", "kind", "paths", "seed", "function")
        ),
    ],
)
def test_ranks_that_differ_all_raise(what, text, several):
    assert_all_raise(several.outcomes(differing, several.device, what), ValueError, text)


def differing_beside(group, device, usual):
    vols = Leaves(device)("vol", [usual, usual, 0.1 + 0.1 * rank_of(group)])
    mc.price(mc.GBM(1.0, 0.03, vols), mc.European(1.0), 1.0, paths=99, group=group)


@pytest.mark.parametrize("usual", [torch.nan, torch.inf])
def test_values_that_are_not_finite_hide_no_difference(usual, several):
    outcomes = several.outcomes(differing_beside, several.device, usual)
    assert_all_raise(outcomes, ValueError, "vol must be the same on every rank")


def changed_before_gamma(group, device, what):
    leaf = Leaves(device)
    given = {"vol": leaf("vol", 0.2).detach(), "seed": torch.tensor(1, device=device)}
    model = mc.GBM(leaf("spot", 1.0), 0.03, given["vol"])
    value = mc.price(model, mc.European(1.0), 1.0, paths=99, seed=given["seed"], group=group).value
    (delta,) = torch.autograd.grad(value, leaf["spot"], create_graph=True)
    given[what].mul_(2)
    torch.autograd.grad(delta, leaf["spot"])


@pytest.mark.parametrize("what", ["vol", "seed"])
def test_a_change_in_place_is_noticed(what, pool):
    outcomes = pool.outcomes(changed_before_gamma, pool.device, what)
    assert_all_raise(outcomes, RuntimeError, "modified by an inplace operation")


def failing_on_rank_1(group, device, function):
    model, payoff = mc.GBM(1.0, 0.03, 0.2), mc.European(1.0)
    function(model, payoff, 1.0, paths=0 if rank_of(group) == 1 else 99, device=device, group=group)


@pytest.mark.parametrize("function", [mc.price, mc.greeks])
def test_an_error_on_one_rank_ends_the_call_on_all(function, several):
    outcomes = several.outcomes(failing_on_rank_1, several.device, function)
    assert_all_raise([outcomes.pop(1)], ValueError, "paths")
    assert_all_raise(outcomes, RuntimeError, "rank 1 of the group failed")
    expected = heston_gamma(None, several.device)
    assert_same(several.run(heston_gamma, several.device), [expected] * several.size)


def misused(group, device, how):
    leaf = Leaves(device)
    vol, options = (
        leaf("vol", 0.2),
        {"paths": 1 if how == "paths" else 99, "seed": 1, "group": group},
    )
    rate = tad.Curve(leaf("knots", [1.0, 2.0]), [0.02, 0.03]) if how == "knots" else 0.03

    def value(vol, function=mc.price):
        return function(mc.GBM(1.0, rate, vol), mc.European(1.0), 1.0, **options)

    if how == "func":
        torch.func.grad(lambda x: value(x).value)(vol)
    if how == "forward":
        with torch.autograd.forward_ad.dual_level():
            value(torch.autograd.forward_ad.make_dual(vol, torch.ones_like(vol)))
    if how == "greeks":
        value(vol, mc.greeks)["spot"].value.backward()
    result = value(vol).value
    for _ in range(3):
        (result,) = torch.autograd.grad(result, vol, create_graph=True)


@pytest.mark.parametrize(
    ("how", "text"),
    [
        ("func", "torch.func and forward mode are not supported"),
        ("forward", "torch.func and forward mode are not supported"),
        ("greeks", "differentiate mc.price twice instead"),
        ("knots", "a curve's times have no gradient"),
        ("third", "derivatives go up to the second"),
    ],
)
def test_derivatives_that_would_be_wrong_raise(how, text, pool):
    assert_all_raise(pool.outcomes(misused, pool.device, how), NotImplementedError, text)


def test_fewer_paths_than_ranks(several):
    assert_all_raise(several.outcomes(misused, several.device, "paths"), ValueError, "too few")
