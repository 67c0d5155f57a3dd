"""Building a book from its terms, on the CPU."""

import importlib
import importlib.util
from collections.abc import Iterator

import numpy as np

import tensorad_torch as tad

from .books import QUANTLIB_BONDS, SETTLEMENT, quantlib_bonds
from .measure import OURS, Entrant, Workload

BONDS = 1_000_000


def workload() -> Workload:
    rng = np.random.default_rng(0)
    maturities = SETTLEMENT + rng.integers(1, 30 * 365, BONDS)
    coupons = rng.uniform(0.005, 0.08, BONDS)

    def quantlib() -> tuple[np.ndarray]:
        ql = importlib.import_module("QuantLib")
        today = ql.DateParser.parseISO(str(SETTLEMENT))
        return (
            np.array([x.accruedAmount(today) for x in quantlib_bonds(ql, maturities, coupons)]),
        )

    def entrants() -> Iterator[Entrant]:
        build = tad.bonds.Book.from_terms
        yield Entrant(OURS, lambda: (build(SETTLEMENT, maturities, coupons).accrued,))
        if importlib.util.find_spec("QuantLib"):
            yield Entrant("QuantLib", quantlib, QUANTLIB_BONDS / BONDS, uses_torch=False)

    description = f"{BONDS:,} semiannual bonds that mature on any day of the next 30 years"
    return Workload("schedules", description, entrants(), 1e-12)
