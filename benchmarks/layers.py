"""Attention, convolutions and other layers against eager PyTorch, forward and backward."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import tensorad_torch as tad

from .measure import OURS, Workload, tf32_switches
from .tensor_ops import Namesakes, one_way


class Layer(NamedTuple):
    name: str
    call: Callable[..., Tensor]  # of a library and the tensors
    shapes: list[tuple[int, ...]]
    dtype: torch.dtype = torch.float32
    has_backward: bool = True
    allows_tf32: bool = False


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
    if on_gpu:
        yield Layer("[4, 32, 4096, 64]", call(), [(4, 32, 4096, 64)] * 3, dtype)
        yield Layer(
            "[16, 16, 512, 64], causal", call(is_causal=True), [(16, 16, 512, 64)] * 3, dtype
        )
        sees = torch.rand(2048, 2048, device="cuda") < 0.9
        yield Layer(
            "[4, 16, 2048, 128], masked", call(attn_mask=sees), [(4, 16, 2048, 128)] * 3, dtype
        )
        yield Layer("[4, 8, 1024, 64]", call(), [(4, 8, 1024, 64)] * 3)


def _conv2d(on_gpu: bool) -> Iterator[Layer]:
    torch.backends.cudnn.benchmark = True
    batch = 64 if on_gpu else 8
    for name, channels, side, taps, groups in [
        ("1 channel, 5 x 5", 1, 512, 5, 1),
        ("depthwise, 3 x 3", 64, 112, 3, 64),
        ("64 channels, 3 x 3", 64, 56, 3, 1),
    ]:
        shapes = [(batch, channels, side, side), (channels, channels // groups, taps, taps)]
        call = _named("conv2d", padding=taps // 2, groups=groups)
        layer = Layer(f"{name}, {list(shapes[0])}", call, shapes)
        yield layer._replace(allows_tf32=on_gpu)  # as PyTorch does by default
        if on_gpu and channels > groups:
            yield layer
        if on_gpu:
            yield layer._replace(dtype=torch.bfloat16)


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


def _structured(on_gpu: bool) -> Iterator[Layer]:
    size, columns, side = (1 << 20, 64, 4096) if on_gpu else (1 << 16, 64, 1024)
    other = (size, columns)
    yield Layer(
        f"5 bands of {size}, {columns} columns",
        _named("banded_matmul", upper=2),
        [(5, size), other],
    )
    shapes = [(side * (side + 1) // 2,), (side, columns)]
    yield Layer(
        f"triangle of {side}, {columns} columns", _named("triangular_matmul", upper=False), shapes
    )
    indices = torch.randint(size, (2, 8 * size), device="cuda" if on_gpu else "cpu")

    def call(library: Any, values: Tensor, x: Tensor) -> Tensor:
        result: Tensor = library.coo_matmul(indices, values, (size, size), x)
        return result

    yield Layer(f"{8 * size} entries in {size} rows, {columns} columns", call, [(8 * size,), other])


class _Peer(Namesakes):
    solve_triangular = staticmethod(torch.linalg.solve_triangular)

    def banded_matmul(self, bands: Tensor, x: Tensor, upper: int) -> Any:
        size, lower = len(x), len(bands) - 1 - upper
        total = x.new_zeros(upper + size + lower, x.shape[1])
        for i, band in enumerate(bands):
            total[i : i + size].addcmul_(band[:, None], x)
        return total[upper : upper + size]

    def triangular_matmul(self, packed: Tensor, x: Tensor, upper: bool) -> Any:
        is_stored = x.new_ones(len(x), len(x), dtype=torch.bool)
        is_stored = is_stored.triu() if upper else is_stored.tril()
        return x.new_zeros(is_stored.shape).masked_scatter(is_stored, packed) @ x

    def coo_matmul(self, indices: Tensor, values: Tensor, size: tuple[int, int], x: Tensor) -> Any:
        """The gradient of torch.sparse.mm by the values is a dense product."""
        terms = values[:, None] * x.index_select(0, indices[1])
        return x.new_zeros(size[0], x.shape[1]).index_add(0, indices[0], terms)

    def layer_norm_linear(self, x: Tensor, *weights: Tensor) -> Any:
        return self.linear(self.layer_norm(x, x.shape[-1:], *weights[:2]), *weights[2:])


def _workloads(
    suite: str, layers: Callable[[bool], Iterator[Layer]], device: torch.device
) -> Iterator[Workload]:
    for name, call, shapes, dtype, has_backward, allows_tf32 in layers(device.type == "cuda"):
        functions = {OURS: partial(call, tad.ops), "torch eager": partial(call, _Peer())}
        kind = str(dtype).removeprefix("torch.") + (", TF32 allowed" if allows_tf32 else "")
        tolerance = 3e-2 if dtype.itemsize == 2 else 2e-3
        for suffix in ["", ", backward"][: 1 + has_backward]:
            entrants = one_way(functions, shapes, dtype, device, is_backward=bool(suffix))
            with tf32_switches(allows_tf32):
                yield Workload(f"{name}, {kind}{suffix}", suite, entrants, tolerance)


SUITES = {
    name: partial(_workloads, name, layers)
    for name, layers in [
        ("attention", _attention),
        ("conv2d", _conv2d),
        ("layer-norm-linear", _layer_norm_linear),
        ("solve-triangular", _solve_triangular),
        ("structured", _structured),
    ]
}
