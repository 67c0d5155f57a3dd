"""A book that is dealt out among ranks, against one process that holds it all."""

from unittest import mock

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch.bonds import _portfolio

from ..books import KNOTS, RATES, f64
from .pool import assert_all_raise, assert_same, rank_of

BONDS = 41
MATURITIES = [f"{2027 + i % 29}-0{1 + i % 9}-15" for i in range(BONDS)]
COUPONS = [0.01 + 0.001 * i for i in range(BONDS)]


def stretch(rank, size):
    """Of three ranks, one has no bonds."""
    bounds = {1: [0, BONDS], 2: [0, 7, BONDS], 3: [0, 30, 30, BONDS]}[size]
    return slice(*bounds[rank : rank + 2])


def own_bonds(group):
    return stretch(rank_of(group), 1 if group is None else group.size())


def book_of(group, device):
    own = own_bonds(group)
    return tad.bonds.Book.from_terms("2026-03-24", MATURITIES[own], COUPONS[own], device=device)


def valued(group, device, scenarios, portfolios):
    generator = torch.Generator().manual_seed(1)

    def noise(*shape):
        return torch.randn(shape, dtype=torch.float64, generator=generator).to(device)

    rates = f64(RATES, device) + 0.01 * noise(*scenarios, len(RATES))
    holdings, spreads = noise(*portfolios, BONDS), 0.01 * noise(BONDS)
    own = own_bonds(group)
    leaves = [x.clone().requires_grad_() for x in (rates, holdings[..., own], spreads[own])]
    book, curve = book_of(group, device), tad.Curve(KNOTS, leaves[0])
    value = tad.bonds.portfolio_value(book, curve, *leaves[1:], group=group)
    first = torch.autograd.grad(
        (value * noise(*value.shape)).square().sum(), leaves, create_graph=True
    )
    second = torch.autograd.grad((first[0] * noise(*rates.shape)).sum(), leaves)
    return value, first, second


@pytest.mark.parametrize(
    ("scenarios", "portfolios"), [((), ()), ((20,), ()), ((), (2,)), ((3,), (2, 1))]
)
def test_the_curve_s_derivatives_are_whole_and_the_others_local(scenarios, portfolios, pool):
    value, *orders = valued(None, pool.device, scenarios, portfolios)
    for rank, found in enumerate(pool.run(valued, pool.device, scenarios, portfolios)):
        own = stretch(rank, pool.size)
        local = [(curve, *(x[..., own] for x in rest)) for curve, *rest in orders]
        assert_same(found, (value, *local))


class Desk(torch.nn.Module):
    """One network gives every rank's spreads."""

    def __init__(self, group, device):
        super().__init__()
        torch.manual_seed(1)
        self.group, self.book = group, book_of(group, device)
        self.features = torch.randn(BONDS, 3, dtype=torch.float64)[own_bonds(group)].to(device)
        self.spreads = torch.nn.Linear(3, 1, dtype=torch.float64).to(device)
        self.rates = torch.nn.Parameter(f64(RATES, device))

    def forward(self):
        spreads, curve = 0.01 * self.spreads(self.features)[:, 0], tad.Curve(KNOTS, self.rates)
        return tad.bonds.portfolio_value(self.book, curve, 1.0, spreads, group=self.group, ddp=True)


def desk_gradients(group, device, size):
    """Each rank has a target of its own."""
    desk = Desk(group, device)
    targets, valued_by = 30 + 4 * f64(range(size), device), desk
    if group is not None:
        targets, valued_by = (
            targets[rank_of(group)],
            torch.nn.parallel.DistributedDataParallel(desk),
        )
    (valued_by() - targets).square().mean().backward()
    return [x.grad for x in desk.parameters()]


def test_inside_distributed_data_parallel(pool):
    expected = desk_gradients(None, pool.device, pool.size)
    assert_same(pool.run(desk_gradients, pool.device, pool.size), [expected] * pool.size)


def on_own_curve(group, device):
    curve = tad.Curve(KNOTS, f64(RATES, device) + 1e-4 * rank_of(group))
    tad.bonds.portfolio_value(book_of(group, device), curve, 1.0, group=group)


def test_the_curve_must_be_common(several):
    outcomes = several.outcomes(on_own_curve, several.device)
    assert_all_raise(outcomes, ValueError, "the curve's zero_rates must be the same on every rank")


def twice_with_ddp(group, device):
    desk = Desk(group, device)
    (slope,) = torch.autograd.grad(desk(), desk.spreads.bias, create_graph=True)
    slope.backward()


def test_a_scaled_gradient_is_not_differentiated(pool):
    assert_all_raise(pool.outcomes(twice_with_ddp, pool.device), NotImplementedError, "are final")


def worth(group, device, holdings=1.0, spread=0.0):
    curve = tad.Curve(KNOTS, f64(RATES, device))
    return tad.bonds.portfolio_value(book_of(group, device), curve, holdings, spread, group=group)


def with_a_slip_on_rank_0(group, device, name):
    worth(group, device, **{name: f64([0.01] * 99, device) if rank_of(group) == 0 else 0.01})


@pytest.mark.parametrize("name", ["holdings", "spread"])
def test_after_an_error_on_one_rank_the_next_call_is_right(name, several):
    """Holdings are refused before the ranks compare their calls, and spreads after."""
    own, *others = several.outcomes(with_a_slip_on_rank_0, several.device, name)
    assert_all_raise([own], ValueError, name)
    assert_all_raise(others, RuntimeError, "rank 0 of the group failed")
    assert_same(several.run(worth, several.device), [worth(None, several.device)] * several.size)


def after_an_interrupt_on_rank_0(world, device):
    group = torch.distributed.new_group()
    if rank_of(world) == 0:
        interrupted = mock.patch.object(_portfolio, "on_curve", side_effect=KeyboardInterrupt)
        with interrupted, pytest.raises(KeyboardInterrupt):
            worth(group, device)
    worth(group, device)


def test_ranks_that_are_out_of_step_raise(several):
    outcomes = several.outcomes(after_an_interrupt_on_rank_0, several.device)
    assert_all_raise(outcomes, ValueError, "the same calls in the same order")


def with_losses_of_different_calls(group, device):
    desk = Desk(group, device)
    values = desk(), desk()
    values[rank_of(group) == 0].backward()


def test_with_ddp_the_backward_passes_are_of_one_call(several):
    outcomes = several.outcomes(with_losses_of_different_calls, several.device)
    assert_all_raise(outcomes, ValueError, "the same calls in the same order")


def changed_before_backward(group, device):
    rates, holdings = f64(RATES, device), f64(1.0, device).requires_grad_()
    book, curve = book_of(group, device), tad.Curve(KNOTS, rates)
    value = tad.bonds.portfolio_value(book, curve, holdings, group=group)
    rates += 0.05
    value.backward()


def test_a_change_in_place_is_noticed(pool):
    outcomes = pool.outcomes(changed_before_backward, pool.device)
    assert_all_raise(outcomes, RuntimeError, "modified by an inplace operation")


def with_spreads_from_the_curve(group, device, ddp):
    rates = f64(RATES, device).requires_grad_()
    book, curve = book_of(group, device), tad.Curve(KNOTS, rates)
    spreads = tad.bonds.z_spread(book, curve, 95.0)
    tad.bonds.portfolio_value(book, curve, 100.0, spreads, group=group, ddp=ddp).backward()
    return rates.grad


def test_spreads_that_come_from_the_curve(several):
    """They hold each price at 95, so the curve has no effect."""
    outcomes = several.outcomes(with_spreads_from_the_curve, several.device, False)
    assert_all_raise(outcomes, ValueError, "come from one tensor")
    gradients = torch.stack(several.run(with_spreads_from_the_curve, several.device, True))
    assert gradients.mean(0).abs().max() < 1e-10 * gradients.abs().max()


def beside_a_bad_scenario(group, device):
    shift, holdings = (f64(x, device).requires_grad_() for x in (0.0, 100.0))
    curve = tad.Curve(KNOTS, f64([RATES, [torch.nan] * len(RATES)], device) + shift)
    value = tad.bonds.portfolio_value(book_of(group, device), curve, holdings, group=group)
    (slope,) = torch.autograd.grad(value[0], shift, create_graph=True)
    return torch.stack(torch.autograd.grad(slope, (shift, holdings)))


def test_a_scenario_that_is_left_out_spoils_no_second_derivative(pool):
    expected = beside_a_bad_scenario(None, pool.device)
    assert expected.isfinite().all()
    convexities, cross_terms = torch.stack(pool.run(beside_a_bad_scenario, pool.device)).T
    assert_same(convexities, expected[0].expand(pool.size))
    assert_same(cross_terms.sum(), expected[1])
