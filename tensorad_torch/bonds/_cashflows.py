"""From flat, ragged cash flows to a book's flows."""

import numpy as np
import torch
from torch import Tensor

from .. import _checks as checks
from .._promotion import Numeric, common_device, common_dtype, to_tensor
from ._flows import LiveFlows, StoredFlows
from ._layout import plan

LABEL = "Book.from_cashflows"


def _integers(name: str, values: Numeric, device: torch.device) -> Tensor:
    if not isinstance(values, Tensor):
        values = torch.from_numpy(np.array(checks.host_array(LABEL, name, values)))
    if values.is_floating_point() or values.is_complex() or values.dtype is torch.bool:
        raise TypeError(f"{LABEL}: {name} must hold integers, but is {values.dtype}")
    return values.to(device, torch.int64, copy=True)


def _check_offsets(offsets: Tensor, flows: int) -> None:
    if offsets.dim() != 1 or offsets.shape[0] == 0:
        raise ValueError(
            f"{LABEL}: offsets must be 1-D, with one more entry than there are bonds, "
            f"but has shape {list(offsets.shape)}"
        )
    broken = torch.cat([offsets[:1] != 0, offsets[1:] < offsets[:-1]]) | (offsets > flows)
    broken[-1] |= offsets[-1] != flows
    if broken.any():
        i = int(broken.byte().argmax())
        raise ValueError(
            f"{LABEL}: offsets must rise from 0 to the number of flows, {flows}, "
            f"but offsets[{i}] is {int(offsets[i])}"
        )


def _frequencies(frequency: Numeric, bonds: int, device: torch.device) -> Tensor:
    per_year = _integers("frequency", frequency, device)
    if per_year.shape not in ((), (1,), (bonds,)):
        raise ValueError(
            f"{LABEL}: frequency must be one value or one for each of {bonds} bonds, "
            f"but has shape {list(per_year.shape)}"
        )
    if (per_year < 1).any():
        raise ValueError(f"{LABEL}: frequency must be at least 1, but is {int(per_year.min())}")
    return per_year.expand(bonds).contiguous()


def flows_from_cashflows(
    times: Numeric, amounts: Numeric, offsets: Numeric, frequency: Numeric
) -> StoredFlows | LiveFlows:
    checks.check_unless_tensor(LABEL, "times", times, checks.NON_NEGATIVE)
    dtype = common_dtype((times, amounts), torch.float64)
    device = common_device((times, amounts))
    when = to_tensor(LABEL, "times", times, dtype, device)
    paid = to_tensor(LABEL, "amounts", amounts, dtype, device)
    if when.dim() != 1 or paid.shape not in ((), when.shape):
        raise ValueError(
            f"{LABEL}: times and amounts must be 1-D and of one length, "
            f"but have shapes {list(when.shape)} and {list(paid.shape)}"
        )
    if paid.dim() == 1 and when.device != paid.device:
        raise ValueError(f"{LABEL}: times is on {when.device} but amounts is on {paid.device}")
    bounds = _integers("offsets", offsets, device)
    _check_offsets(bounds, when.shape[0])

    bonds = bounds.shape[0] - 1
    layout, packing = plan(bounds[:-1], bounds.diff())
    flows = LiveFlows(
        layout,
        _frequencies(frequency, bonds, device),
        torch.zeros(bonds, dtype=dtype, device=device),
        packing,
        bounds[:-1],
        # The caller's own tensors, not their casts, are what an optimiser updates.
        times if isinstance(times, Tensor) else when,
        (amounts if isinstance(amounts, Tensor) else paid).expand(when.shape),
    )
    return flows if when.requires_grad or paid.requires_grad else flows.stored()
