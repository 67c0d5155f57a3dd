"""The vmap rule of every op: the mapped dimension becomes one more batch axis of a single call.

It is in Python because PyTorch's wheels lack a header that its C++ vmap interface includes.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor


class _Slot(NamedTuple):
    name: str
    core_rank: int
    broadcasts: bool


def _batched_call(
    op: Any, slots: list[_Slot], _: object, in_dims: Sequence[int | None], *arguments: Any
) -> tuple[Any, Any]:
    present = [
        (i, x, x.dim() - (in_dims[i] is not None))
        for i, x in enumerate(arguments)
        if isinstance(x, Tensor)
    ]
    batch_rank = max(0, *(rank - slots[i].core_rank for i, _, rank in present))
    device = next((x.device for _, x, _ in present if not x.is_cpu), "cpu")
    aligned = list(arguments)
    for i, x, rank in present:
        dim, slot = in_dims[i], slots[i]
        if dim is None:
            continue
        if rank < slot.core_rank and not slot.broadcasts:
            raise ValueError(
                f"{op.name()}: under vmap, {slot.name} must have at least {slot.core_rank} "
                f"dimension(s), but has {rank}"
            )
        x = x.movedim(dim, 0)[(slice(None), *[None] * (batch_rank + slot.core_rank - rank))]
        aligned[i] = x.to(device) if rank == 0 else x  # mapped, it is no longer a 0-d CPU tensor
    results = op(*aligned)
    if isinstance(results, tuple):
        return results, tuple(None if x is None else 0 for x in results)
    return results, 0


def register_vmap_rules(description: dict[str, list[tuple[str, int, bool]]]) -> None:
    for name, tensors in description.items():
        op = getattr(torch.ops.tensorad, name).default
        torch.library.register_vmap(op, partial(_batched_call, op, [_Slot(*x) for x in tensors]))
