"""The processes that share one call. Every exchange is an all-reduce, which all backends have.

Each message follows a header of fixed size, which shows that all ranks are at one step of one call.
A rank that fails sends one last header, which meets the others' next, wherever they are.
"""

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from typing import Self, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

_LOWEST = -(2**63)
_ROUNDINGS = 64  # by which two ranks' copies of a value may differ
_NOT_FINITE = 1e300  # stands in for NaN, and twice it for infinity
_Function = TypeVar("_Function")
_calls_made: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # by group


def uncompiled(function: _Function) -> _Function:
    """The ranks' agreement is read on the host, which torch.compile cannot trace."""
    return cast(_Function, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


class Ranks:
    """One call on a group. An exception inside `with` makes the other ranks raise too."""

    def __init__(self, label: str, group: object) -> None:
        if not dist.is_available() or not isinstance(group, dist.ProcessGroup):
            raise TypeError(
                f"{label}: group must be a torch.distributed process group that has this process, "
                f"but is {group!r}"
            )
        self.label, self.group = label, group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self._call = _calls_made[group] = _calls_made.get(group, 0) + 1
        self._takes_cpu = "cpu:" in dist.get_backend_config(group)
        self._device = torch.device("cpu" if self._takes_cpu else "cuda")
        self._all_know_of_failure = False

    def __enter__(self) -> Self:
        self._all_know_of_failure = False
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not self._all_know_of_failure:
            with contextlib.suppress(RuntimeError):  # the first error is the one to show
                self._highest([0, 0, _LOWEST, self.rank])

    def work_on(self, device: torch.device) -> None:
        if device.type != "cpu":
            self._device = device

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
        """Raises on every rank unless all make the same call. Gives rank 0's `number`."""
        own = self._joined(list(values.values()))
        own = own.nan_to_num(_NOT_FINITE, 2 * _NOT_FINITE, -2 * _NOT_FINITE)
        shapes = [(name, list(x.shape), x.dtype) for name, x in values.items()]
        first = self._meet((call, shapes), number)
        highest, negated = self._reduced(torch.stack([own, -own]), dist.ReduceOp.MAX).cpu()
        self._compare(values, highest, -negated)
        return first

    def total(self, step: str, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Sums over the ranks, in one message of float64."""
        sums = self.total_in_place(step, self._joined(tensors))
        pieces = sums.split([x.numel() for x in tensors])  # type: ignore[no-untyped-call]
        return [y.view(x.shape).to(x, copy=True) for x, y in zip(tensors, pieces, strict=True)]

    def total_in_place(self, step: str, tensor: Tensor) -> Tensor:
        message = tensor.to(self._device)
        self._meet((step, list(tensor.shape)))
        return self._reduced(message, dist.ReduceOp.SUM).to(tensor.device)

    def _meet(self, step: object, number: int = 0) -> int:
        text = f"call {self._call} of this group, {self.label}, with {step!r}"
        digest = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())
        header = [digest, -digest, number if self.rank == 0 else _LOWEST, -1]
        highest, negated, first, failed = self._highest(header)
        self._all_know_of_failure = failed >= 0 or highest != -negated
        if failed >= 0:
            raise RuntimeError(f"{self.label}: rank {failed} of the group failed; see its error")
        if highest != -negated:
            raise ValueError(
                f"{self.label}: every rank must make the same calls in the same order, with the "
                "same options, shapes and need of gradients, but they differ. "
                f"Rank {self.rank} is at {text:.600}"
            )
        return first

    def _highest(self, header: list[int]) -> list[int]:
        """A rank may fail before it knows the call's device, so this stays on the CPU if it can."""
        message = torch.tensor(header, device="cpu" if self._takes_cpu else self._device)
        return self._reduced(message, dist.ReduceOp.MAX).tolist()

    def _compare(self, values: Mapping[str, Tensor], highest: Tensor, lowest: Tensor) -> None:
        sizes = [x.numel() for x in values.values()]
        pieces = (x.split(sizes) for x in (highest, lowest))  # type: ignore[no-untyped-call]
        for (name, x), high, low in zip(values.items(), *pieces, strict=True):
            size = high.abs().maximum(low.abs())
            # A computed value near zero has the rounding errors of its neighbours.
            scale = size.maximum(size[size < _NOT_FINITE].median().nan_to_num())
            differs = high - low > scale * (_ROUNDINGS * torch.finfo(x.dtype).eps)
            if differs.any():
                self._all_know_of_failure = True
                raise ValueError(
                    f"{self.label}: {name} must be the same on every rank of the group, but "
                    f"ranges from {low[differs][0]:.17g} to {high[differs][0]:.17g}"
                )

    def _joined(self, tensors: Sequence[Tensor]) -> Tensor:
        return torch.cat([x.detach().to(self._device, torch.float64).flatten() for x in tensors])

    def _reduced(self, tensor: Tensor, op: "dist.ReduceOp.RedOpType") -> Tensor:
        try:
            dist.all_reduce(tensor, op, self.group)
        except RuntimeError as error:
            self._all_know_of_failure = True
            error.add_note(f"{self.label}: a rank has died, or has not made this call in time")
            raise
        return tensor
