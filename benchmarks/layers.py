"""Attention, convolutions and other layers against eager PyTorch, forward and backward."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import tensorad_torch as tad

from .measure import OURS, Workload
from .tensor_ops import Namesakes, one_way


class Layer(NamedTuple):
    name: str
    call: Callable[..., Tensor]  # of a library and the tensors
    shapes: list[tuple[int, ...]]
    dtype: torch.dtype = torch.float32
    has_backward: bool = True


def _named(name: str, **options: Any) -> Callable[..., Tensor]:
    return lambda library, *x: getattr(library, name)(*x, **options)


def _attention(on_gpu: bool) -> Iterator[Layer]:
    call = partial(_named, "scaled_dot_product_attention")
    shape, dtype = (
        ((4, 16, 4096, 128), torch.bfloat16) if on_gpu else ((1, 8, 1024, 64), torch.float32)
    )
    yield Layer(str(list(shape)), call(), [shape] * 3, dtype)
    yield Layer(f"{list(shape)}, causal", call(is_causal=True), [shape] * 3, dtype)
    shapes = [(1, 32, 1, 128), *[(1, 8, 32768, 128)] * 2]
    yield Layer("1 query of 32 heads, 32768 keys of 8", call(enable_gqa=True), shapes, dtype, False)


def _conv2d(on_gpu: bool) -> Iterator[Layer]:
    batch = 64 if on_gpu else 8
    for name, channels, side, taps, groups in [
        ("1 channel, 5 x 5", 1, 512, 5, 1),
        ("depthwise, 3 x 3", 64, 112, 3, 64),
        ("64 channels, 3 x 3", 64, 56, 3, 1),
    ]:
        shapes = [(batch, channels, side, side), (channels, channels // groups, taps, taps)]
        call = _named("conv2d", padding=taps // 2, groups=groups)
        yield Layer(f"{name}, {list(shapes[0])}", call, shapes)


def _layer_norm_linear(on_gpu: bool) -> Iterator[Layer]:
    rows, dtype = (65536, torch.bfloat16) if on_gpu else (4096, torch.float32)
    for width in (128, 256, 512, 1024):
        shapes = [(rows, width), (width,), (width,), (width, width), (width,)]
        yield Layer(str(list(shapes[0])), _named("layer_norm_linear"), shapes, dtype)


def _solve_triangular(on_gpu: bool) -> Iterator[Layer]:
    def call(library: Any, a: Tensor, b: Tensor) -> Tensor:
        # With a unit diagonal, small entries keep the matrix far from singular.
        solved: Tensor = library.solve_triangular(a / len(a), b, upper=False, unitriangular=True)
        return solved

    size = 4096 if on_gpu else 1024
    for columns in (1, size):
        yield Layer(f"{size} rows, {columns} columns", call, [(size, size), (size, columns)])


class _Peer(Namesakes):
    solve_triangular = staticmethod(torch.linalg.solve_triangular)

    def layer_norm_linear(self, x: Tensor, *weights: Tensor) -> Any:
        return self.linear(self.layer_norm(x, x.shape[-1:], *weights[:2]), *weights[2:])


def _workloads(
    suite: str, layers: Callable[[bool], Iterator[Layer]], device: torch.device
) -> Iterator[Workload]:
    for name, call, shapes, dtype, has_backward in layers(device.type == "cuda"):
        functions = {OURS: partial(call, tad.ops), "torch eager": partial(call, _Peer())}
        for suffix in ["", ", backward"][: 1 + has_backward]:
            entrants = one_way(functions, shapes, dtype, device, is_backward=bool(suffix))
            description = f"{suite}, {str(dtype).removeprefix('torch.')}"
            yield Workload(
                name + suffix, description, entrants, 3e-2 if dtype.itemsize == 2 else 2e-3
            )


SUITES = {
    name: partial(_workloads, name, layers)
    for name, layers in [
        ("attention", _attention),
        ("conv2d", _conv2d),
        ("layer-norm-linear", _layer_norm_linear),
        ("solve-triangular", _solve_triangular),
    ]
}
