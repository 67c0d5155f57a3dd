"""`tad.ops` against their namesakes, forward and backward, at one large shape and at odd ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import tensorad_torch as tad

from .measure import OURS, Entrant, Workload, queued_seconds

Shape = tuple[int, int]
LARGE = (16384, 8192)
ODD_SHAPES = {"narrow": (2**23, 16), "wide": (512, 262144), "tiny": (8, 32)}


class Op(NamedTuple):
    name: str
    call: Callable[..., Tensor]  # of a library, the input, and the other tensors
    # Traffic in units of the input's size. It is 0 for a view, and None if there is no backward.
    forward: int
    backward: int | None
    others: Callable[[int], list[tuple[int, ...]]] = lambda width: []
    dtype: torch.dtype = torch.float32


class Namesakes:
    def __getattr__(self, name: str) -> Any:
        return getattr(functional, name, None) or getattr(torch, name)

    def contiguous(self, x: Tensor) -> Tensor:
        return x.contiguous()


OPS = [
    Op("exp", lambda lib, x: lib.exp(x), 2, 3),
    Op("mul by a row", lambda lib, x, w: lib.mul(x, w), 2, 3, lambda n: [(n,)]),
    Op("sum", lambda lib, x: lib.sum(x), 1, 0),
    Op("sum, axis 0", lambda lib, x: lib.sum(x, 0), 1, 0),
    Op("var, axis 1", lambda lib, x: lib.var(x, 1), 1, 2),
    Op("argmax, axis 1", lambda lib, x: lib.argmax(x, 1), 1, None),
    Op("cumsum, axis 1", lambda lib, x: lib.cumsum(x, 1), 2, 2),
    Op("cumsum, axis 0", lambda lib, x: lib.cumsum(x, 0), 2, 2),
    Op("transposed copy", lambda lib, x: lib.contiguous(x.t()), 2, 0),
    Op("softmax", lambda lib, x: lib.softmax(x, 1), 2, 3),
    Op("softmax, bfloat16", lambda lib, x: lib.softmax(x, 1), 2, 3, dtype=torch.bfloat16),
    Op(
        "layer_norm",
        lambda lib, x, w, b: lib.layer_norm(x, x.shape[1:], w, b),
        2,
        3,
        lambda n: [(n,), (n,)],
    ),
    Op(
        "conv1d, 15 taps",
        lambda lib, x, w: lib.conv1d(x[:, None], w, padding=7),
        2,
        3,
        lambda n: [(1, 1, 15)],
    ),
    Op("avg_pool1d, 3 taps", lambda lib, x: lib.avg_pool1d(x[:, None], 3, 1, 1), 2, 2),
    Op("histc, 256 bins", lambda lib, x: lib.histc(x, 256, -4, 4), 1, None),
]
# The others do not depend on where the rows end.
ROW_OPS = [op for op in OPS if op.name not in ("exp", "sum", "histc, 256 bins")]


def one_way(
    functions: Mapping[str, Callable[..., Tensor]],
    shapes: Sequence[tuple[int, ...]],
    dtype: torch.dtype,
    device: torch.device,
    is_backward: bool,
) -> Iterator[Entrant]:
    """Each function's forward or backward pass alone, on the same random tensors."""
    inputs = [torch.randn(x, dtype=dtype, device=device, requires_grad=is_backward) for x in shapes]
    cotangent = None

    def forward(function: Callable[..., Tensor]) -> tuple[Tensor]:
        return (function(*inputs),)

    for name, function in functions.items():
        run = partial(forward, function)
        if is_backward:
            (result,) = run()
            cotangent = torch.randn_like(result) if cotangent is None else cotangent
            run = partial(torch.autograd.grad, result, inputs, cotangent, retain_graph=True)
        yield Entrant(name, run, own_timer=partial(queued_seconds, run, device))


def _entrants(op: Op, shape: Shape, device: torch.device, is_backward: bool) -> Iterator[Entrant]:
    plain = partial(op.call, Namesakes())
    functions = {
        OURS: partial(op.call, tad.ops),
        "torch eager": plain,
        "torch.compile": torch.compile(plain, dynamic=False),
    }
    return one_way(functions, [shape, *op.others(shape[1])], op.dtype, device, is_backward)


def _workloads(ops: list[Op], shape: Shape, device: torch.device) -> Iterator[Workload]:
    torch._functorch.config.donated_buffer = False  # so that a compiled backward can run again
    for op in ops:
        size = shape[0] * shape[1] * op.dtype.itemsize
        for suffix, passes in [("", op.forward), (", backward", op.backward)]:
            if passes is not None:
                entrants = _entrants(op, shape, device, is_backward=bool(suffix))
                # On a GPU, PyTorch's gradient by conv1d's weights has an error of 2e-3 itself.
                has_rough_peer = "conv1d" in op.name and bool(suffix) and device.type == "cuda"
                tolerance = 3e-2 if op.dtype.itemsize == 2 or has_rough_peer else 2e-3
                yield Workload(
                    op.name + suffix,
                    f"Tensor ops on {list(shape)}",
                    entrants,
                    tolerance,
                    passes * size,
                )


SUITES = {"tensor": partial(_workloads, OPS, LARGE)} | {
    f"tensor-{name}": partial(_workloads, ROW_OPS, shape) for name, shape in ODD_SHAPES.items()
}
