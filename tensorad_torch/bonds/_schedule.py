"""The C++ schedule builder. The records mirror csrc/kernels/bonds/schedule.h."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .._library import c_functions
from ._layout import SLICE_WIDTH, Layout, arrange

NO_DATE = np.iinfo(np.int32).min
DATE_FIELDS = ("settlement", "maturity", "dated", "first_coupon")


def _record(*groups: tuple[type, tuple[str, ...]]) -> np.dtype[np.void]:
    return np.dtype([(name, kind) for kind, names in groups for name in names], align=True)


TERMS = _record(
    (np.float64, ("interest", "principal")),
    (np.int32, (*DATE_FIELDS, "frequency", "day_count", "ex_coupon_days")),
    (np.bool_, ("end_of_month", "pays_coupons")),
)
_STANDING = _record(
    (np.float64, ("accrued_fraction", "first_period", "last_period")),
    (np.int32, ("flows",)),
    (np.bool_, ("in_last_regular_period", "one_payment_left")),
    (np.uint8, ("fault",)),
)
# By TermsFault, from 1.
_FAULTS = (
    "maturity must be after settlement, but it matures on {maturity} and settles on {settlement}",
    "dated must be before maturity and the first coupon, but is {dated}",
    "first_coupon {first_coupon} is not on the schedule of {frequency} coupon(s) a year counted "
    "back from {maturity}, with end_of_month={end_of_month}",
    "first_coupon {first_coupon} is more than a period after settlement, so dated must be given",
    "ex_coupon_days must be less than a coupon period, but is {ex_coupon_days}",
)


class SlicedFlows(NamedTuple):
    curve_times: NDArray[np.float64]
    yield_times: NDArray[np.float64]
    amounts: NDArray[np.float64]


def _call(function: Any, terms: NDArray[np.void], *arrays: NDArray[Any]) -> None:
    first, *rest = (ctypes.c_void_p(array.ctypes.data) for array in (terms, *arrays))
    function(first, ctypes.c_int64(len(terms)), *rest)


def find_standings(terms: NDArray[np.void]) -> NDArray[np.void]:
    standings = np.empty(len(terms), _STANDING)
    _call(c_functions.tensorad_find_standings, terms, standings)
    return standings


def describe_fault(terms: np.void, standing: np.void) -> str:
    values = dict(zip(TERMS.names or (), terms.item(), strict=True))
    values |= {name: np.datetime64(values[name], "D") for name in DATE_FIELDS}
    return _FAULTS[int(standing["fault"]) - 1].format(**values)


def write_flows(terms: NDArray[np.void], standings: NDArray[np.void]) -> tuple[Layout, SlicedFlows]:
    with torch._C._DisableFuncTorch():  # under torch.func, even a new tensor hides its memory
        layout = arrange(torch.from_numpy(standings["flows"].astype(np.int64)))
        slices, order = layout.slices.contiguous().numpy(), layout.order.numpy()
    flows = SlicedFlows(*(np.empty(slices[-1] * SLICE_WIDTH) for _ in SlicedFlows._fields))
    _call(c_functions.tensorad_write_flows, terms, slices, order, *flows)
    return layout, flows
