"""A book's flows in the sliced layout: stored once, or packed anew from trained tensors."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._checks import NON_NEGATIVE
from ._layout import SLICE_WIDTH, Layout, Packing, plan


class YieldClock(NamedTuple):
    """Time as a yield counts it, and for two conventions how long each bond earns simple interest.

    Their frequency is 0 where nothing is left to compound after that.
    """

    times: Tensor  # [slots]
    treasury_stub: Tensor
    treasury_frequency: Tensor
    street_stub: Tensor
    street_frequency: Tensor


@dataclass(frozen=True)
class StoredFlows:
    layout: Layout
    frequency: Tensor
    accrued: Tensor
    curve_times: Tensor
    slot_amounts: Tensor
    yield_clock: YieldClock

    def times(self) -> Tensor:
        return self.curve_times

    def amounts(self) -> Tensor:
        return self.slot_amounts

    def clock(self) -> YieldClock:
        return self.yield_clock

    def to(self, dtype: torch.dtype, device: torch.device) -> Self:
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)

        times = move(self.curve_times)
        clock_times, *per_bond = self.yield_clock
        clock_times = times if clock_times is self.curve_times else move(clock_times)
        return type(self)(
            self.layout.to(device),
            move(self.frequency),
            move(self.accrued),
            times,
            move(self.slot_amounts),
            YieldClock(clock_times, *map(move, per_bond)),
        )

    def select(self, bonds: Tensor) -> Self:
        layout, packing = plan(self.layout.starts[bonds], self.layout.counts[bonds], SLICE_WIDTH)
        clock_times, *per_bond = self.yield_clock
        amounts = packing.amounts(self.slot_amounts)
        return type(self)(
            layout.with_level_coupons(amounts),
            self.frequency[bonds],
            self.accrued[bonds],
            packing.times(self.curve_times, len(bonds)),
            amounts,
            YieldClock(packing.times(clock_times, len(bonds)), *(x[bonds] for x in per_bond)),
        )


@dataclass(frozen=True)
class LiveFlows:
    """Follows the user's flat tensors, so that an optimiser's steps on them are seen."""

    layout: Layout
    frequency: Tensor
    accrued: Tensor
    packing: Packing
    flat_starts: Tensor
    flat_times: Tensor
    flat_amounts: Tensor

    def times(self) -> Tensor:
        flat = self.flat_times.to(self.accrued)
        return self.packing.times(
            flat.where(NON_NEGATIVE.holds(flat), torch.nan), self.accrued.shape[0]
        )

    def amounts(self) -> Tensor:
        return self.packing.amounts(self.flat_amounts.to(self.accrued))

    def clock(self) -> YieldClock:
        """Coupon dates are taken to fall whole periods before the first flow."""
        times, bonds = self.times(), self.accrued.shape[0]

        def per_bond(reduction: str) -> Tensor:
            start = times.new_zeros(bonds + 1)
            owner = self.packing.owner
            return start.scatter_reduce(0, owner, times, reduction, include_self=False)[:bonds]

        first, last = per_bond("amin"), per_bond("amax")
        whole_periods = (torch.ceil(first.detach() * self.frequency) - 1).clamp(min=0)
        is_last = (first == last) & (whole_periods == 0)
        stub, frequency = first - whole_periods / self.frequency, self.frequency.where(~is_last, 0)
        return YieldClock(times, stub, frequency, stub.where(is_last, 0), frequency)

    def stored(self) -> StoredFlows:
        clock, amounts = self.clock(), self.amounts()
        layout = self.layout.with_level_coupons(amounts)
        return StoredFlows(layout, self.frequency, self.accrued, clock.times, amounts, clock)

    def to(self, dtype: torch.dtype, device: torch.device) -> Self:
        return replace(
            self,
            layout=self.layout.to(device),
            frequency=self.frequency.to(device),
            accrued=self.accrued.to(device, dtype),
            packing=self.packing.to(device),
            flat_starts=self.flat_starts.to(device),
        )

    def select(self, bonds: Tensor) -> Self:
        layout, packing = plan(self.flat_starts[bonds], self.layout.counts[bonds])
        return replace(
            self,
            layout=layout,
            frequency=self.frequency[bonds],
            accrued=self.accrued[bonds],
            packing=packing,
            flat_starts=self.flat_starts[bonds],
        )
