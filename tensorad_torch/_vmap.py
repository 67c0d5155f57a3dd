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


def _folded_call(
    op: Any,
    independent: str,
    letters: list[str],
    info: Any,
    in_dims: Sequence[int | None],
    *arguments: Any,
) -> tuple[Any, Any]:
    """A shaped op has no spare axis, so the mapped one joins one along which work is independent.

    `letters` has the axes of each input and output. Inputs that are not mapped are repeated.
    """
    count = len(letters) - len(op._schema.returns)
    named = dict(zip((x.name for x in op._schema.arguments), arguments, strict=False))
    needed = [x for x, dim in zip(letters[:count], in_dims, strict=False) if dim is not None]
    needed += [x for k, x in enumerate(letters[count:]) if named.get("wanted", -1) >> k & 1]
    letter = next(x for x in independent if all(x in each for each in needed))
    folded, size = list(arguments), 1
    for i, x in enumerate(arguments[:count]):
        if x is None or letter not in letters[i]:
            continue
        dim, axis = in_dims[i], letters[i].index(letter)
        x = x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
        size, folded[i] = x.shape[axis + 1], x.movedim(0, axis).flatten(axis, axis + 1)
    results = op(*folded)
    results = results if isinstance(results, tuple) else (results,)
    axes = tuple(
        None if x is None else own.index(letter)
        for x, own in zip(results, letters[count:], strict=True)
    )
    results = tuple(
        x if axis is None else x.unflatten(axis, (info.batch_size, size))
        for x, axis in zip(results, axes, strict=True)
    )
    return (results, axes) if len(results) > 1 else (results[0], axes[0])


def register_shaped_vmap_rules(description: str) -> None:
    for name, independent, *letters in map(str.split, description.splitlines()):
        op = getattr(torch.ops.tensorad, name).default
        torch.library.register_vmap(op, partial(_folded_call, op, independent, letters))
