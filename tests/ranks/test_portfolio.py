"""A book that is dealt out among ranks, against one process that holds it all."""

import pytest
import torch

import tensorad_torch as tad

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
