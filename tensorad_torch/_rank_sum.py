"""A sum of the ranks' shares, which each rank can differentiate as if it had computed all of it.

Each element of the sum has its own copy of the common inputs, so one backward pass gives a rank's
share of the whole Jacobian. That is summed along with the value. A first derivative then needs no
message, and is right whatever loss each rank makes of the sum.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.graph import Node

from ._ranks import Ranks


class Job(NamedTuple):
    ranks: Ranks
    # From the inputs to this rank's share, and then to tensors that are summed without derivatives.
    compute: Callable[[Sequence[Tensor]], Sequence[Tensor]]
    common: int  # leading inputs that all ranks have alike. They have the share's axes first
    held: Sequence[Tensor]  # what else `compute` reads, saved so that a change to it is noticed
    ddp: bool = False  # whether the other inputs' gradients are of the total of the ranks' losses


def summed(job: Job, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The sums of what `job.compute` gives. Common inputs must all need a gradient."""
    # Only of a node that is no leaf can autograd say whether its gradient is wanted.
    results: Sequence[Tensor] = _Sum.apply(job, *(x.view_as(x) for x in inputs))  # type: ignore[no-untyped-call]
    return results[: len(results) - job.common]


def without_derivative(result: Tensor, inputs: Sequence[Tensor], reason: str) -> Tensor:
    """`result`, whose backward raises instead of leaving out its dependence on the inputs."""
    final: Tensor = _Final.apply(reason, result, *inputs)  # type: ignore[no-untyped-call]
    return final


class _Final(Function):
    @staticmethod
    def forward(ctx: Any, reason: str, result: Tensor, *inputs: Tensor) -> Tensor:
        ctx.reason = reason
        return result.clone()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> None:
        raise NotImplementedError(ctx.reason)


class _Sum(Function):
    """Its last results are the Jacobian's blocks, so that second derivatives come back here."""

    @staticmethod
    def forward(ctx: Any, job: Job, *inputs: Tensor) -> tuple[Tensor, ...]:
        leaves = [x.detach().requires_grad_(i < job.common) for i, x in enumerate(inputs)]
        with torch.enable_grad():
            share, *extras = job.compute(leaves)
            blocks = _gradients([share.sum()], leaves[: job.common])
        value, *rest = job.ranks.total("the sum", [share, *extras, *blocks])
        ctx.job = job
        ctx.mark_non_differentiable(*rest[: len(extras)])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs, *rest[len(extras) :], *job.held)
        return value, *rest

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        job: Job = ctx.job
        saved, count = ctx.saved_tensors, len(ctx.next_functions)
        inputs, blocks = saved[:count], saved[count : count + job.common]
        nodes = [node for node, _ in ctx.next_functions]
        wanted = [i for i, x in enumerate(nodes) if x and torch._C._will_engine_execute_node(x)]
        _refuse_mixed_gradients(job, {i: nodes[i] for i in wanted})
        cotangent, directions = cotangents[0], cotangents[len(cotangents) - job.common :]
        found: dict[int, Tensor] = {}
        if cotangent is not None:
            found = {i: _applied(blocks[i], cotangent) for i in wanted if i < job.common}
            if any(nodes[job.common :]):
                found |= _by_own(job, inputs, [i for i in wanted if i >= job.common], cotangent)
        given = {i: x for i, x in enumerate(directions) if x is not None}
        if given:
            with job.ranks:
                second = _second(job, inputs, wanted, given)
            for i, x in second.items():
                found[i] = found[i] + x if i in found else x
        return None, *map(found.get, range(count))


def _ancestors(nodes: Iterable[Node]) -> set[Node]:
    found = set(nodes)
    pending = list(found)
    while pending:
        parents = {x for x, _ in pending.pop().next_functions if x is not None} - found
        found |= parents
        pending += parents
    return found


def _refuse_mixed_gradients(job: Job, nodes: dict[int, Node]) -> None:
    """A whole gradient plus this rank's share of another is right only once it is averaged."""
    common = [x for i, x in nodes.items() if i < job.common]
    own = [x for i, x in nodes.items() if i >= job.common]
    if (
        common
        and own
        and job.ranks.size > 1
        and not job.ddp
        and _ancestors(common) & _ancestors(own)
    ):
        raise ValueError(
            f"{job.ranks.label}: the curve and this rank's spreads, holdings or flows come from "
            "one tensor, whose gradient would be neither whole nor this rank's share. Detach one "
            "of them, or pass ddp=True and average the gradients over the ranks"
        )


def _gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    cotangents: Sequence[Tensor] | None = None,
    create_graph: bool = False,
) -> Sequence[Tensor]:
    if not inputs or not any(x.requires_grad for x in outputs):
        return [torch.zeros_like(x) for x in inputs]
    return torch.autograd.grad(
        outputs, inputs, cotangents, create_graph=create_graph, materialize_grads=True
    )


def _applied(block: Tensor, cotangent: Tensor) -> Tensor:
    """An element that the loss leaves out counts for nothing, even if it is NaN."""
    cotangent = cotangent.reshape(cotangent.shape + (1,) * (block.dim() - cotangent.dim()))
    return cotangent * block.where(block.isfinite() | (cotangent != 0), 0)


def _by_own(
    job: Job, inputs: Sequence[Tensor], wanted: Sequence[int], cotangent: Tensor
) -> dict[int, Tensor]:
    """By inputs that only this rank has."""
    weights = job.ranks.total("its backward pass", [cotangent])[0] if job.ddp else cotangent
    if not wanted:
        return {}
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        share = job.compute(inputs)[0]
    found = _gradients([share], [inputs[i] for i in wanted], [weights], create_graph)
    if job.ddp:
        reason = f"{job.ranks.label}: with ddp=True, gradients by a rank's own bonds are final"
        found = [without_derivative(x, [cotangent, *inputs], reason) for x in found]
    return dict(zip(wanted, found, strict=True))


def _second(
    job: Job, inputs: Sequence[Tensor], wanted: Sequence[int], directions: dict[int, Tensor]
) -> dict[int, Tensor]:
    """The Jacobian's derivative along the directions. All ranks work on each other's."""
    ranks, common = job.ranks, [i for i in wanted if i < job.common]
    named = {f"direction {i} of the second derivative": x for i, x in directions.items()}
    ranks.agree(("second derivative", common), named)
    leaves = [
        x.detach().requires_grad_(i in wanted or i in directions) for i, x in enumerate(inputs)
    ]
    with torch.enable_grad():
        share = job.compute(leaves)[0]
        # As in the first derivative, an element that is left out counts for nothing.
        moves = [(x != 0)[..., None].flatten(share.dim()).any(-1) for x in directions.values()]
        counts = torch.stack(moves).any(0).to(share)
        blocks = _gradients([share], [leaves[i] for i in directions], [counts], create_graph=True)
        slope = sum(
            (x * y.detach()).sum() for x, y in zip(blocks, directions.values(), strict=True)
        )
        found = _gradients([torch.as_tensor(slope)], [leaves[i] for i in wanted])
    whole = ranks.total("second derivatives", found[: len(common)]) if common else []
    own = [x * ranks.size if job.ddp else x for x in found[len(common) :]]
    reason = f"{ranks.label}: with a group, derivatives go up to the second"
    sources = [*inputs, *directions.values()]
    return {
        i: without_derivative(x, sources, reason)
        for i, x in zip(wanted, [*whole, *own], strict=True)
    }
