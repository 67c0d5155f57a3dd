"""Products with matrices that are stored compactly, and the triangular solve.

The matrix stands on the left. `other` is a vector, or matrices whose batches broadcast with it.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .._library import ops as raw
from ._arguments import HALVES, common_batch, factors, mismatch, shaped, stacked, widened
from ._elementwise import mul
from ._lines import contiguous, reshaped_copy
from ._public import public
from ._settings import whole_number

_UPPER, _PACKED, _UNIT_DIAGONAL = 2, 4, 8


def _check_size(label: str, rule: str, fits: bool, matrix: Tensor, other: Tensor) -> None:
    if not fits:
        raise mismatch(label, f"it takes {rule}, and a vector of n or [..., n, k]", matrix, other)


def _length(other: Tensor) -> int:
    """-1 if there is no axis to multiply along."""
    return other.shape[-min(other.dim(), 2)] if other.dim() else -1


def _applied(
    label: str,
    run: Callable[[Tensor, Tensor], Tensor],
    matrix: Tensor,
    own: int,
    other: Tensor,
    finish: Callable[[Tensor, Sequence[int]], Tensor] = shaped,
) -> Tensor:
    """`run` takes one batch axis. The matrix has `own` axes after its batch."""
    batch = common_batch(label, matrix, own, other)
    lines = other if other.dim() > 1 else other[:, None]
    length, width = lines.shape[-2:]
    if matrix.dim() == own and batch:  # one matrix serves all, as more columns
        result = run(
            matrix[None], lines.movedim(-2, 0).reshape(1, length, math.prod(batch) * width)
        )
        return contiguous(result.view(result.shape[1], *batch, width).movedim(0, -2))

    result = run(stacked(matrix, batch, own), stacked(lines, batch, 2))
    return finish(result, (*batch, result.shape[1], *other.shape[1:][-1:]))


@public
def diagonal_matmul(diagonal: Tensor, other: Tensor) -> Tensor:
    """`torch.diag_embed(diagonal) @ other`."""
    diagonal, other = factors("diagonal_matmul", diagonal, other)
    fits = diagonal.dim() > 0 and diagonal.shape[-1] == _length(other)
    _check_size("diagonal_matmul", "[..., n]", fits, diagonal, other)
    common_batch("diagonal_matmul", diagonal, 1, other)
    return mul(diagonal[..., None] if other.dim() > 1 else diagonal, other)


@public
def banded_matmul(bands: Tensor, other: Tensor, upper: int) -> Tensor:
    """`a @ other`, where `a[i, j]` is `bands[upper + i - j, j]`, as in SciPy's `solve_banded`.

    `upper` counts the diagonals above the main one. The corners of `bands` are not read.
    """
    bands, other = factors("banded_matmul", bands, other)
    fits = bands.dim() > 1 and bands.shape[-2] > 0 and bands.shape[-1] == _length(other)
    _check_size("banded_matmul", "[..., diagonals, n]", fits, bands, other)
    upper = whole_number("banded_matmul", "upper", upper, 0, bands.shape[-2] - 1)
    return _applied(
        "banded_matmul",
        lambda a, x: raw._patterned_product.default(a.flatten(1), x, 0, upper),
        bands,
        2,
        other,
    )


@public
def triangular_matmul(packed: Tensor, other: Tensor, *, upper: bool) -> Tensor:
    """`a @ other`, where `packed` has the triangle of `a` row by row.

    That is the order of `torch.tril_indices` and of `torch.triu_indices`.
    """
    packed, other = factors("triangular_matmul", packed, other)
    n = _length(other)
    fits = packed.dim() > 0 and n >= 0 and 2 * packed.shape[-1] == n * (n + 1)
    _check_size("triangular_matmul", "[..., n (n + 1) / 2]", fits, packed, other)
    mode = _PACKED + (_UPPER if upper else 0)
    return _applied(
        "triangular_matmul",
        lambda a, x: raw._patterned_product.default(a, x, mode),
        packed,
        1,
        other,
    )


@public
def coo_matmul(indices: Tensor, values: Tensor, size: Sequence[int], other: Tensor) -> Tensor:
    """`torch.sparse_coo_tensor(indices, values, size) @ other`. Entries at one place add up.

    `values` may have batch axes in front. A bad index raises on the CPU, and gives NaN on a GPU.
    """
    values, other = factors("coo_matmul", values, other)
    if indices.dtype not in (torch.int64, torch.int32):
        raise TypeError(f"ops.coo_matmul: indices must be int64 or int32, but are {indices.dtype}")
    if not values.dim() or indices.shape != (2, values.shape[-1]):
        raise mismatch("coo_matmul", "it takes [2, entries] and [..., entries]", indices, values)
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(
        isinstance(x, (int, torch.SymInt, np.integer)) and x >= 0 for x in size
    ):
        raise ValueError(f"ops.coo_matmul: size must be the rows and the columns, but is {size!r}")
    if size[1] != _length(other):
        raise ValueError(
            f"ops.coo_matmul: the matrix has {size[1]} columns, "
            f"but other has shape {list(other.shape)}"
        )

    def run(entries: Tensor, x: Tensor) -> Tensor:
        rows, columns = indices.long()[:, None].expand(2, *entries.shape).unbind()
        result: Tensor = raw._sparse_product.default(entries, x, rows, columns, size[0])
        return result

    return _applied("coo_matmul", run, values, 1, other)


@public
def solve_triangular(
    A: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
) -> Tensor:
    """As in `torch.linalg`; `B` may be a vector too. The rest of `A` is not read."""
    a, b = factors("solve_triangular", widened(A, True), widened(B, True), lowers=False)
    is_flipped = not left and b.dim() > 1
    side = b.mT if is_flipped else b
    if a.dim() < 2 or a.shape[-2:] != (_length(side),) * 2:
        expected = "[..., n, k]" if left else "[..., k, n]"
        raise mismatch("solve_triangular", f"it takes [..., n, n] and {expected}", a, b)
    common_batch("solve_triangular", a, 2, b)
    mode = (_UPPER if bool(upper) == bool(left) else 0) + (_UNIT_DIAGONAL if unitriangular else 0)
    wide = torch.float32 if a.dtype in HALVES else a.dtype
    result = _applied(
        "solve_triangular",
        lambda a, x: raw._solve_triangular.default(a, x, mode),
        (a if left else a.mT).to(wide),
        2,
        side.to(wide),
        reshaped_copy,
    )
    return (contiguous(result.mT) if is_flipped else result).to(a.dtype)
