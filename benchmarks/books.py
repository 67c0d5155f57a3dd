"""The books and the curve of the bond workloads, for TensorAD and for its peers."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

KNOTS = np.array([0.08, 0.25, 0.5, 1, 2, 3, 5, 7, 10, 20, 30.0])
ZERO_RATES = np.linspace(0.035, 0.048, len(KNOTS))
MOST_FLOWS = 60
SETTLEMENT = np.datetime64("2026-03-24")
QUANTLIB_BONDS = 500


class Bonds(NamedTuple):
    book: tad.bonds.Book
    times: Tensor  # [bonds, MOST_FLOWS], for the peers
    flows: Tensor  # the same, padded with zeros
    spreads: Tensor
    prices: Tensor  # dirty, at those spreads
    knots: Tensor
    rates: Tensor
    terms: tuple[np.ndarray, np.ndarray] | None = None  # maturities and coupons


def _priced(book: tad.bonds.Book, times: Tensor, flows: Tensor) -> Bonds:
    drawn = np.random.default_rng(1).uniform(0, 0.05, len(book))
    spreads, knots, rates = (
        torch.tensor(x, device=book.device) for x in (drawn, KNOTS, ZERO_RATES)
    )
    yields = gathered_rates(times, knots, rates) + spreads[:, None]
    prices = (flows * torch.exp(-yields * times)).sum(1)
    return Bonds(book, times, flows, spreads, prices, knots, rates)


def uneven_bonds(size: int, device: torch.device) -> Bonds:
    """1 to 60 flows each, in random order of length, and no two on the same date."""
    rng = np.random.default_rng(0)
    first, counts, days, coupons = (
        torch.as_tensor(x, device=device)
        for x in (
            rng.uniform(0.01, 0.5, (size, 1)),
            rng.integers(1, MOST_FLOWS + 1, (size, 1)),
            rng.integers(0, 4, (size, MOST_FLOWS)),
            rng.uniform(0.25, 4, (size, 1)),
        )
    )
    j = torch.arange(MOST_FLOWS, device=device)
    times = first + 0.5 * j + days.double() / 365
    flows = (j < counts) * coupons + 100.0 * (j == counts - 1)
    offsets = np.append(0, counts.cpu().numpy().cumsum())
    book = tad.bonds.Book.from_cashflows(times[j < counts], flows[j < counts], offsets)
    return _priced(book, times, flows)


def dated_bonds(size: int, device: torch.device) -> Bonds:
    """Semiannual bonds that mature on the 15th of a month, up to 30 years out."""
    rng = np.random.default_rng(0)
    months = SETTLEMENT.astype("datetime64[M]") + rng.integers(1, 6 * MOST_FLOWS, size)
    coupons = rng.uniform(0.005, 0.08, size)
    dates = (months[:, None] - 6 * np.arange(MOST_FLOWS)).astype("datetime64[D]") + 14
    times = np.maximum((dates - SETTLEMENT).astype(float), 0) / 365
    flows = (times > 0) * 50 * coupons[:, None] + 100.0 * (np.arange(MOST_FLOWS) == 0)
    book = tad.bonds.Book.from_terms(SETTLEMENT, dates[:, 0], coupons, device=device)
    padded = (torch.tensor(x, device=device) for x in (times, flows))
    return _priced(book, *padded)._replace(terms=(dates[:, 0], coupons))


def gathered_rates(times: Tensor, knots: Tensor, rates: Tensor) -> Tensor:
    """The fewest operations, which suits small calls."""
    k = (torch.bucketize(times, knots) - 1).clamp(0, len(knots) - 2)
    weight = ((times - knots[k]) / knots.diff()[k]).clamp(0, 1)
    return torch.lerp(rates[k], rates[k + 1], weight)


def summed_rates(times: Any, rates: Any) -> Any:
    """A sum of ramps: its backward is a reduction and not a scatter, which suits large books."""
    return rates[0] + sum((rates[k + 1] - rates[k]) * x for k, x in enumerate(ramps(times)))


def ramps(times: Any) -> list[Any]:
    """For each pair of neighbouring knots, how far each time is from the first to the second."""
    return [((times - start) * gain).clip(0, 1) for start, gain in _SEGMENTS]


_SEGMENTS = list(zip(KNOTS.tolist(), (1 / np.diff(KNOTS)).tolist(), strict=False))


def quantlib_bonds(ql: Any, maturities: np.ndarray, coupons: np.ndarray) -> list[Any]:
    """The first QUANTLIB_BONDS of those semiannual bonds."""
    start = ql.DateParser.parseISO(str(SETTLEMENT)) - 400
    period, day_count = ql.Period(ql.Semiannual), ql.ActualActual(ql.ActualActual.ISMA)
    bonds = []
    for maturity, coupon in zip(maturities[:QUANTLIB_BONDS], coupons, strict=False):
        end = ql.DateParser.parseISO(str(maturity))
        schedule = ql.MakeSchedule(start, end, period, backwards=True, endOfMonth=True)
        bonds.append(ql.FixedRateBond(0, 100, schedule, [coupon], day_count))
    return bonds
