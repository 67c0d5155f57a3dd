"""Each bond's sensitivities to a curve, to its quotes and to the bond's own yield."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._curve import Curve
from .._library import ops
from .._promotion import Numeric
from ._book import Book
from ._operands import at_yield, on_curve


class Risk(NamedTuple):
    """Sensitivities to the curve's zero rates, per 100 face. A DV01 is the price lost.

    The fields are views of one table: clone one to keep it without the rest.
    """

    dirty_price: Tensor
    dv01: Tensor
    duration: Tensor
    convexity: Tensor
    key_rate_dv01: Tensor  # [bonds, knots]; its rows sum to dv01


class YieldRisk(NamedTuple):
    """Sensitivities to the yield. All but `dv01` are relative to the dirty price."""

    macaulay: Tensor  # the mean time of the flows, weighted by present value
    modified: Tensor
    convexity: Tensor
    dv01: Tensor  # per 100 face


def risk_of(tensors: tuple[Tensor, ...], options: tuple[int, int]) -> Risk:
    """The op's table has a row for each bond: four measures, the key rates, and padding."""
    table: Tensor = ops._bond_risk.default(*tensors, *options)
    knots = tensors[-1].shape[-1]
    return Risk(
        table[..., 0], table[..., 1], table[..., 2], table[..., 3], table[..., 4 : 4 + knots]
    )


def risk(
    book: Book, curve: Curve, spread: Numeric = 0.0, *, compounding: str | int = "continuous"
) -> Risk:
    """Each bond's sensitivities to the curve's continuous zero rates, with the spread held."""
    tensors, options = on_curve("bonds.risk", book, curve, "spread", spread, compounding)
    return risk_of(tensors, options)


def par_key_rate_dv01(
    book: Book, curve: Curve, spread: Numeric = 0.0, *, compounding: str | int = "continuous"
) -> Tensor:
    """`[bonds, tenors]`: the price lost when one of the curve's par yields rises a basis point.

    The curve must come from `Curve.from_par_yields`. The spread and the other quotes are held.
    """
    label = "bonds.par_key_rate_dv01"
    tensors, options = on_curve(label, book, curve, "spread", spread, compounding)
    jacobian = curve._par_jacobian(label).double()  # neither TF32 nor autocast narrows float64
    by_zero_rate = risk_of(tensors, options).key_rate_dv01
    if not jacobian.requires_grad:
        return (by_zero_rate.double() @ jacobian).to(by_zero_rate.dtype)
    # A bad row or curve would send NaN back through the product even if it is masked out of a loss.
    good = by_zero_rate[..., :1].isfinite()
    restated = by_zero_rate.where(good, 0).double() @ jacobian.where(jacobian.isfinite(), 0)
    return restated.where(good, torch.nan).to(by_zero_rate.dtype)


def yield_risk(book: Book, ytm: Numeric, *, convention: str = "street") -> YieldRisk:
    """Durations, convexity and DV01 from the exact derivatives of `price_from_yield`."""
    tensors, clock = at_yield("bonds.yield_risk", book, "ytm", ytm, convention)
    return YieldRisk(*ops._bond_yield_risk.default(*tensors, *clock))
