"""A book of bonds: built once, priced often."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._dates import Dates
from .._promotion import DeviceLike, Numeric, check_dtype, common_device, target_of
from . import _terms
from ._cashflows import flows_from_cashflows
from ._flows import LiveFlows, StoredFlows
from ._layout import SLICE_WIDTH

_BAD_AMOUNT = "an amount that is not finite, a coupon beyond 1 (100%) or a negative redemption"


class Book:
    """The remaining cash flows of many bonds, per 100 face.

    Build one with `from_terms` or `from_cashflows`.
    """

    def __init__(self, flows: StoredFlows | LiveFlows) -> None:
        if not isinstance(flows, StoredFlows | LiveFlows):
            raise TypeError("Book: build one with Book.from_terms or Book.from_cashflows")
        self._flows = flows

    @classmethod
    def from_terms(
        cls,
        settlement: Dates,
        maturity: Dates,
        coupon: Numeric,
        *,
        frequency: int | Numeric = 2,
        day_count: str | Sequence[str] = "ACT/ACT ICMA",
        dated: Dates | None = None,
        first_coupon: Dates | None = None,
        redemption: Numeric = 100.0,
        end_of_month: bool | Sequence[bool] = True,
        ex_coupon_days: int | Numeric = 0,
        ex_coupon_calendar: np.busdaycalendar | None = None,
        dtype: torch.dtype = torch.float64,
        device: DeviceLike | None = None,
    ) -> Self:
        """Fixed-rate bonds whose coupon dates are counted back from maturity; a bill has coupon 0.

        Each term is one value or one per bond. `day_count` is `"ACT/ACT ICMA"`, `"ACT/ACT ISDA"`,
        `"ACT/360"`, `"ACT/365F"`, `"30/360"`, `"30/360 US"` or `"30E/360"`. Interest starts on
        `dated`, and is first paid on `first_coupon`, by default the next coupon date; None in
        either means that it is not given. With `end_of_month`, a maturity on a month's last day
        puts every coupon on a month's last day.

        A payment due on the settlement date belongs to the seller, and so does a coupon due within
        `ex_coupon_days` of it. Those are calendar days, or `ex_coupon_calendar`'s business days.
        """
        check_dtype(_terms.LABEL, dtype)
        home = common_device((coupon, redemption)) if device is None else torch.device(device)
        flows = _terms.flows_from_terms(
            settlement,
            maturity,
            coupon,
            frequency=frequency,
            day_count=day_count,
            dated=dated,
            first_coupon=first_coupon,
            redemption=redemption,
            end_of_month=end_of_month,
            ex_coupon_days=ex_coupon_days,
            ex_coupon_calendar=ex_coupon_calendar,
            device=home,
        )
        return cls(flows.to(dtype, home))

    @classmethod
    def from_cashflows(
        cls, times: Numeric, amounts: Numeric, offsets: Numeric, *, frequency: int | Numeric = 2
    ) -> Self:
        """Bond i pays `amounts[offsets[i]:offsets[i + 1]]` at those `times`, in years.

        Accrued interest is 0, and `frequency` is how often a yield compounds. If `times` or
        `amounts` requires a gradient the book follows both tensors; otherwise it takes a copy.
        """
        return cls(flows_from_cashflows(times, amounts, offsets, frequency))

    @property
    def accrued(self) -> Tensor:
        """Accrued interest per 100 face, `[bonds]`."""
        return self._flows.accrued

    @property
    def dtype(self) -> torch.dtype:
        return self._flows.accrued.dtype

    @property
    def device(self) -> torch.device:
        return self._flows.accrued.device

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """The book with another dtype or device. Takes the arguments of `Tensor.to`."""
        dtype, device = target_of("Book.to", self.dtype, self.device, *args, **kwargs)
        return type(self)(self._flows.to(dtype, device))

    def __len__(self) -> int:
        return self._flows.accrued.shape[0]

    def __getitem__(self, index: Any) -> Self:
        """The book of the bonds that an integer, a slice, indices or a mask picks."""
        picked = np.arange(len(self))[index.cpu().numpy() if isinstance(index, Tensor) else index]
        if np.ndim(picked) > 1:
            raise IndexError(f"Book: an index must be 0-D or 1-D, but is {np.ndim(picked)}-D")
        bonds = torch.as_tensor(np.array(picked, ndmin=1), device=self.device)
        return type(self)(self._flows.select(bonds))

    def __repr__(self) -> str:
        return f"Book({len(self)} bonds, {self.dtype}, {self.device})"

    def _validate(self) -> None:
        layout = self._flows.layout
        for values, rule in (
            (self._flows.times(), "a time that is negative or not finite"),
            (self._flows.amounts(), _BAD_AMOUNT),
        ):
            bad = torch.nonzero(~values.isfinite())
            if len(bad) > 0:
                row, column = divmod(int(bad[0]), SLICE_WIDTH)
                in_slice = int((layout.slices[1:] <= row).sum())
                bond = int(layout.order[in_slice * SLICE_WIDTH + column])
                flow = row - int(layout.slices[in_slice])
                raise ValueError(f"Book: flow {flow} of bond {bond} has {rule}")
