"""The sliced layout in which the kernels read a book's ragged flows.

Bonds of similar length share a slice of 32 lanes, and each row of a slice holds one flow of each.
So a GPU thread or a SIMD lane owns a bond, and every load is contiguous.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

SLICE_WIDTH = 32
# Bonds are sorted within windows this long: little padding, and results are scattered only locally.
_SORT_WINDOW = 8192


class Layout(NamedTuple):
    bounds: Tensor  # [2 * slices + 1]: each slice's first row, and the end of its level coupons
    order: Tensor  # [bonds]: the bond in each lane
    starts: Tensor  # [bonds]: the slot of each bond's first flow
    counts: Tensor  # [bonds]

    @property
    def slices(self) -> Tensor:
        """`[slices + 1]`: the row at which each slice starts."""
        return self.bounds[::2]

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device) for tensor in self))

    def with_level_coupons(self, amounts: Tensor) -> Self:
        """Marks how far each slice's amounts repeat its second row, so that kernels skip them."""
        if torch._C._functorch.is_functorch_wrapped_tensor(amounts):  # it may hide a batch
            return self
        rows = amounts.detach().view(-1, SLICE_WIDTH)
        changes = (rows[1:] != rows[:-1]).any(1).nonzero()[:, 0] + 1
        first = torch.searchsorted(changes, self.slices[:-1] + 2)
        bounds = self.bounds.clone()
        bounds[1::2] = pad(changes, (0, 1), value=len(rows))[first].minimum(self.slices[1:])
        return self._replace(bounds=bounds)

    def scaled(self, slots: Tensor, per_bond: Tensor) -> Tensor:
        """Each slot times its bond's factor."""
        factors = _by_lane(per_bond[self.order], 0).repeat_interleave(self.slices.diff(), dim=0)
        return factors.mul_(slots.view(-1, SLICE_WIDTH)).view(-1)


class Packing(NamedTuple):
    """Takes flat per-flow values to their slots. Padding repeats a bond's last flow."""

    source: Tensor  # [slots]
    is_flow: Tensor  # [slots]: false in padding
    owner: Tensor  # [slots]: the bond; the number of bonds where there is no flow to repeat

    def to(self, device: torch.device) -> Self:
        return type(self)(*(tensor.to(device) for tensor in self))

    def times(self, flat: Tensor, bonds: int) -> Tensor:
        return flat.index_select(0, self.source).where(self.owner < bonds, 0)

    def amounts(self, flat: Tensor) -> Tensor:
        return flat.index_select(0, self.source).where(self.is_flow, 0)


def _by_lane(values: Tensor, empty: int) -> Tensor:
    return pad(values, (0, -values.shape[0] % SLICE_WIDTH), value=empty).view(-1, SLICE_WIDTH)


def arrange(counts: Tensor) -> Layout:
    """The layout for bonds with these numbers of flows."""
    lanes = torch.arange(counts.shape[0], device=counts.device)
    order = torch.argsort((lanes // _SORT_WINDOW << 40) - counts, stable=True)
    slices = pad(_by_lane(counts[order], 0).amax(1).cumsum(0), (1, 0))
    lane_starts = slices[lanes // SLICE_WIDTH] * SLICE_WIDTH + lanes % SLICE_WIDTH
    return Layout(
        slices.repeat_interleave(2)[:-1], order, lanes.scatter(0, order, lane_starts), counts
    )


def plan(starts: Tensor, counts: Tensor, stride: int = 1) -> tuple[Layout, Packing]:
    """The layout and packing for bonds whose flow j is at `starts + j * stride` of a flat array."""
    layout, bonds = arrange(counts), counts.shape[0]
    lane_counts = _by_lane(counts[layout.order], 0)
    slice_of_row = torch.repeat_interleave(layout.slices.diff())
    rows = torch.arange(slice_of_row.shape[0], device=counts.device)
    flow = (rows - layout.slices[slice_of_row])[:, None]
    slot_counts = lane_counts[slice_of_row]
    first = _by_lane(starts[layout.order], 0).where(lane_counts > 0, 0)[slice_of_row]
    source = first + stride * torch.minimum(flow, slot_counts - 1).clamp(min=0)
    owner = _by_lane(layout.order, bonds).where(lane_counts > 0, bonds)[slice_of_row]
    return layout, Packing(source.view(-1), (flow < slot_counts).view(-1), owner.view(-1))
