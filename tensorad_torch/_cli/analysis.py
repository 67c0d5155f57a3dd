"""The numbers of the bond report."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .. import bonds
from .._curve import Curve
from .._validate import validate
from ..io import Holdings

_BASIS_POINT = 1e-4


@dataclass(frozen=True)
class Analysis:
    """Per-bond figures are per 100 face. Totals are in money, over the bonds that were solved."""

    holdings: Holdings
    ytm: Tensor
    z_spread: Tensor
    risk: bonds.Risk
    status: Tensor
    face: float
    value: float
    dv01: float
    curve: Curve
    tenors: Tensor
    par_yields: Tensor
    par_dv01: Tensor


def analyse(holdings: Holdings, tenors: Tensor, par_yields: Tensor) -> Analysis:
    book = holdings.book
    quotes = par_yields.to(book.device, copy=True).requires_grad_()
    curve = Curve.from_par_yields(tenors.to(book.device), quotes)
    validate(curve)
    with torch.no_grad():
        ytm, ytm_status = bonds.yield_from_price(book, holdings.price, return_status=True)
        spread, spread_status = bonds.z_spread(book, curve, holdings.price, return_status=True)
        risk = bonds.risk(book, curve, spread)
    solved = spread_status == bonds.Status.SOLVED
    units = holdings.face[solved] / 100

    # Spreads are held, so the gradient says how the book moves with each quoted par yield.
    value = (bonds.price(book, curve, spread, dirty=True)[solved] * units).sum()
    value.backward()  # type: ignore[no-untyped-call]
    assert quotes.grad is not None
    return Analysis(
        holdings,
        ytm,
        spread,
        risk,
        ytm_status.where(solved, spread_status),
        face=holdings.face[solved].sum().item(),
        value=value.item(),
        dv01=(risk.dv01[solved] * units).sum().item(),
        curve=curve,
        tenors=tenors,
        par_yields=par_yields,
        par_dv01=0 - quotes.grad * _BASIS_POINT,  # not negated, which would print -0
    )
