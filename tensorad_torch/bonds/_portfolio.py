"""A book with the face held of each bond: its value in money, and its risk."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._curve import Curve
from .._library import ops
from .._promotion import Numeric, to_tensor
from .._rank_sum import Job, summed
from .._ranks import Ranks, uncompiled
from ._book import Book
from ._operands import on_curve
from ._risk import risk_of

_BASIS_POINTS = 1e4
_VALUE = "bonds.portfolio_value"


class PortfolioRisk(NamedTuple):
    """Against the curve's zero rates. Values and DV01s are in the money of the holdings."""

    value: Tensor
    weights: Tensor  # [bonds]: shares of the value
    dv01: Tensor
    duration: Tensor
    convexity: Tensor
    key_rate_dv01: Tensor  # [knots]


def _face(label: str, book: Book, holdings: Numeric, dtype: torch.dtype) -> Tensor:
    face, bonds = to_tensor(label, "holdings", holdings, dtype, book.device), len(book)
    if face.dim() > 0 and face.shape[-1] != 1 and face.shape[-1] != bonds:
        raise ValueError(
            f"{label}: holdings has {face.shape[-1]} rows but the book has {bonds} bonds"
        )
    if face.dim() == 2 and face.shape[1] == 1 and bonds > 1 and face.shape[0] == bonds:
        raise ValueError(
            f"{label}: holdings of shape [{bonds}, 1] would be {bonds} scenarios; squeeze it to "
            "hold one amount of each bond, or expand it if scenarios are meant"
        )
    return face


def _leading(tensor: Tensor, rank: int) -> Tensor:
    """With `rank` axes before its last."""
    return tensor[(None,) * (rank + 1 - tensor.dim())] if tensor.dim() > 0 else tensor


def _value_with_leading_axes(
    flows: Sequence[Tensor],
    spread: Tensor,
    knots: Tensor,
    rates: Tensor,
    face: Tensor,
    options: Sequence[int],
) -> Tensor:
    """The axes along which only the curve varies become the op's one axis of scenarios."""
    rank = max(x.dim() for x in (spread, rates, face)) - 1
    spread, rates, face = (_leading(x, rank) for x in (spread, rates, face))
    per_bond = [x for x in (spread, face) if x.dim() > 0]
    axes = [axis for axis in range(rank) if all(x.shape[axis] == 1 for x in per_bond)]
    kept = rank - len(axes)
    last = list(range(kept, rank))
    spread, face = (x.squeeze(axes) if x.dim() > 0 else x for x in (spread, face))
    rates = rates.movedim(axes, last)
    scenarios = rates.flatten(kept, -2) if axes else rates.unsqueeze(-2)
    values: Tensor = ops._bond_portfolio_value.default(
        *flows, spread, knots, scenarios, face, *options
    )
    return values.reshape(values.shape[:-1] + rates.shape[kept:-1]).movedim(last, axes)


def _value(
    flows: Sequence[Tensor],
    spread: Tensor,
    knots: Tensor,
    rates: Tensor,
    face: Tensor,
    options: Sequence[int],
) -> Tensor:
    if rates.dim() != 2 or spread.dim() > 1 or face.dim() > 1:
        return _value_with_leading_axes(flows, spread, knots, rates, face, options)
    values: Tensor = ops._bond_portfolio_value.default(*flows, spread, knots, rates, face, *options)
    return values


def _shared_value(
    ranks: Ranks,
    ddp: bool,
    knots: Tensor,
    rates: Tensor,
    own: Sequence[Tensor],
    options: Sequence[int],
) -> Tensor:
    """`own` is the book's flows, then the spreads and the holdings."""
    ranks.work_on(rates.device)
    ranks.refuse_transforms([knots, rates, *own])

    def varies(*tensors: Tensor) -> bool:
        return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)

    if varies(knots):
        raise NotImplementedError(f"{ranks.label}: with a group, a curve's times have no gradient")
    batch = torch.broadcast_shapes(*(x.shape[:-1] for x in (rates, *own[-2:])))  # type: ignore[no-untyped-call]
    call = options, batch, varies(rates), ddp and varies(*own)
    ranks.agree(call, {"the curve's times": knots, "the curve's zero_rates": rates})
    common = [rates.expand(*batch, -1)] if varies(rates) else []

    def compute(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        *flows, spread, face = inputs[len(common) :]
        return [_value(flows, spread, knots, inputs[0] if common else rates, face, options)]

    return summed(Job(ranks, compute, len(common), (knots, rates), ddp), [*common, *own])[0]


def _operands(
    book: Book, curve: Curve, holdings: Numeric, spread: Numeric, compounding: str | int
) -> tuple[Tensor, Tensor, Sequence[Tensor], Sequence[int]]:
    """The knots, the rates, the tensors of the bonds, and the op's options."""
    tensors, options = on_curve(_VALUE, book, curve, "spread", spread, compounding, holdings)
    *flows, spreads, knots, rates = tensors
    return knots, rates, (*flows, spreads, _face(_VALUE, book, holdings, rates.dtype)), options


@uncompiled
def _value_in_group(group: object, ddp: bool, *arguments: Any) -> Tensor:
    with Ranks(_VALUE, group) as ranks:
        return _shared_value(ranks, ddp, *_operands(*arguments))


def portfolio_value(
    book: Book,
    curve: Curve,
    holdings: Numeric,
    spread: Numeric = 0.0,
    *,
    compounding: str | int = "continuous",
    group: object = None,
    ddp: bool = False,
) -> Tensor:
    """The dirty value of `holdings`, given in face, under each of the curve's scenarios.

    Neither it nor its backward stores a number for each scenario and bond. A bond with a holding
    of 0 counts for nothing, even if its spread is NaN.

    With a `group`, each rank gives its own bonds and gets the value of all. The curve's gradient is
    whole on every rank, and the others are by its own bonds. `ddp=True` scales those for
    DistributedDataParallel, which averages over the ranks.
    """
    arguments = book, curve, holdings, spread, compounding
    if group is not None:
        return _value_in_group(group, ddp, *arguments)
    knots, rates, (*flows, spreads, face), options = _operands(*arguments)
    return _value(flows, spreads, knots, rates, face, options)


def portfolio_risk(
    book: Book,
    curve: Curve,
    holdings: Numeric,
    spread: Numeric = 0.0,
    *,
    compounding: str | int = "continuous",
) -> PortfolioRisk:
    """The totals of `risk` over `holdings`, given in face. All are differentiable in them."""
    label = "bonds.portfolio_risk"
    tensors, options = on_curve(label, book, curve, "spread", spread, compounding, holdings)
    price, dv01, _, convexity, key_rates = risk_of(tensors, options)
    face = _face(label, book, holdings, price.dtype)
    units = torch.full_like(price, 0.01) * face
    counts = (units != 0) | price.isfinite()
    values = units * price.where(counts, 0)
    value, total_dv01 = values.sum(-1), (units * dv01.where(counts, 0)).sum(-1)
    weights = values / value[..., None]
    return PortfolioRisk(
        value,
        weights,
        total_dv01,
        total_dv01 * _BASIS_POINTS / value,
        (weights * convexity.where(counts & (price != 0), 0)).sum(-1),
        (units[..., None] * key_rates.where(counts[..., None], 0)).sum(-2),
    )
