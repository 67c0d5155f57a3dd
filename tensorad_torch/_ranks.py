"""The processes that share one call. Every exchange is an all-reduce, which all backends have."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

_LOWEST = -(2**63)
_ROUNDINGS = 64  # by which two ranks' copies of a value may differ
_Function = TypeVar("_Function")


def uncompiled(function: _Function) -> _Function:
    """The ranks' agreement is read on the host, which torch.compile cannot trace."""
    return cast(_Function, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


class Ranks:
    def __init__(self, label: str, group: object, device: torch.device) -> None:
        if not dist.is_available() or not isinstance(group, dist.ProcessGroup):
            raise TypeError(
                f"{label}: group must be a torch.distributed process group that has this process, "
                f"but is {group!r}"
            )
        self.label, self.group = label, group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        needs_gpu = device.type == "cpu" and dist.get_backend(group) == "nccl"
        self.device = torch.device("cuda") if needs_gpu else device

    def share(self, count: int) -> range:
        """This rank's stretch of that many things."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def refuse_transforms(self, tensors: Sequence[Tensor]) -> None:
        has_tangents = any(unpack_dual(x).tangent is not None for x in tensors)  # type: ignore[no-untyped-call]
        if has_tangents or torch._C._are_functorch_transforms_active():
            raise NotImplementedError(
                f"{self.label}: with a group, use backward() or torch.autograd.grad; torch.func "
                "and forward mode are not supported"
            )

    def agree(self, call: object, values: Mapping[str, Tensor], number: int = 0) -> int:
        """Raises on every rank unless all make the same call. Gives rank 0's `number`.

        The first message has a fixed size, and shows that the later ones will match.
        """
        shapes = [(name, list(x.shape), x.dtype) for name, x in values.items()]
        text = repr((self.label, call, shapes))
        digest = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())
        header = torch.tensor([digest, -digest, number if self.rank == 0 else _LOWEST])
        highest, lowest, first = self._reduced(header, dist.ReduceOp.MAX).tolist()
        if highest != -lowest:
            raise ValueError(
                f"{self.label}: every rank must make the same call, with the same options, shapes "
                f"and need of gradients, but they differ. Rank {self.rank} has {text:.600}"
            )
        if values:
            self._compare(values)
        return int(first)

    def total(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Sums over the ranks, in one message of float64."""
        sums = self._reduced(self._joined(tensors), dist.ReduceOp.SUM)
        pieces = sums.split([x.numel() for x in tensors])  # type: ignore[no-untyped-call]
        return [y.view(x.shape).to(x, copy=True) for x, y in zip(tensors, pieces, strict=True)]

    def total_of_integers(self, tensor: Tensor) -> Tensor:
        return self._reduced(tensor, dist.ReduceOp.SUM).to(tensor.device)

    def _compare(self, values: Mapping[str, Tensor]) -> None:
        own = self._joined(list(values.values())).nan_to_num(1e300, 2e300, -2e300)
        highest, negated = self._reduced(torch.stack([own, -own]), dist.ReduceOp.MAX).cpu()
        sizes = [x.numel() for x in values.values()]
        for (name, x), high, low in zip(
            values.items(), highest.split(sizes), (-negated).split(sizes), strict=True
        ):
            size = high.abs().maximum(low.abs())
            # A computed value near zero has the rounding errors of its neighbours.
            scale = size.maximum(size.median().nan_to_num())
            differs = high - low > scale * (_ROUNDINGS * torch.finfo(x.dtype).eps)
            if differs.any():
                raise ValueError(
                    f"{self.label}: {name} must be the same on every rank of the group, but "
                    f"ranges from {low[differs][0]:.17g} to {high[differs][0]:.17g}"
                )

    def _joined(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([x.detach().to(self.device, torch.float64).flatten() for x in tensors])

    def _reduced(self, tensor: Tensor, op: "dist.ReduceOp.RedOpType") -> Tensor:
        tensor = tensor.to(self.device)
        try:
            dist.all_reduce(tensor, op, self.group)
        except RuntimeError as error:
            error.add_note(f"{self.label}: a rank has died, or has not made this call in time")
            raise
        return tensor
