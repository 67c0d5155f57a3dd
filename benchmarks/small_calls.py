"""Each function on 8 elements, forward and backward, against the plain PyTorch expression."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

import tensorad_torch as tad

from . import asian, books, z_spread, zero_coupon
from .entrants import torch_entrant
from .measure import OURS, Workload

SIZE = 8


def _workload(
    name: str,
    ours: Callable[..., Tensor],
    plain: Callable[..., Tensor],
    leaves: Sequence[Tensor],
    tolerance: float = 1e-5,
) -> Workload:
    entrants = [
        torch_entrant(OURS, lambda *x: ours(*x).sum(), leaves),
        torch_entrant("torch eager", lambda *x: plain(*x).sum(), leaves),
    ]
    return Workload(f"small {name}", f"{SIZE} elements", entrants, tolerance)


def workloads(device: torch.device) -> Iterator[Workload]:
    bonds = [torch.rand(SIZE, device=device, requires_grad=True) for _ in range(4)]
    yield _workload(
        "zero_coupon_price", tad.bonds.zero_coupon_price, zero_coupon.plain_price, bonds
    )
    yield _workload(
        "zero_coupon_portfolio", zero_coupon.fused_total, zero_coupon.plain_total, bonds
    )

    data = books.uneven_bonds(SIZE, device)
    book, times, flows, knots = data.book, data.times, data.flows, data.knots
    rates = data.rates.clone().requires_grad_()
    spreads = torch.full_like(data.prices, 0.01).requires_grad_()
    prices = data.prices.clone().requires_grad_()

    def plain_price(spread: Tensor, zero: Tensor) -> Tensor:
        rate = books.gathered_rates(times, knots, zero) + spread[:, None]
        return (flows * torch.exp(-rate * times)).sum(1)

    yield _workload(
        "price",
        lambda spread, zero: tad.bonds.price(book, tad.Curve(knots, zero), spread),
        plain_price,
        (spreads, rates),
    )
    yield _workload(
        "z_spread",
        lambda price, zero: tad.bonds.z_spread(book, tad.Curve(knots, zero), price),
        lambda price, zero: z_spread.solve(
            flows * torch.exp(-books.gathered_rates(times, knots, zero) * times), times, price
        ),
        (prices, rates),
    )
    periods = -2 * times
    yield _workload(
        "price_from_yield",
        lambda ytm: tad.bonds.price_from_yield(book, ytm, convention="compounded"),
        lambda ytm: (flows * (1 + ytm[:, None] / 2) ** periods).sum(1),
        (spreads,),
    )
    # Eight paths agree with another eight only loosely; the large workload checks the values.
    yield _workload(
        "mc.price",
        lambda *x: asian.fused(*x, paths=SIZE),
        lambda *x: asian.plain(*x, paths=SIZE),
        asian.contract(device),
        tolerance=torch.inf,
    )
