"""Matrix products of small whole numbers, whose sums are exact in any order."""

import itertools

import pytest
import torch

import tensorad_torch as tad

from .table import DTYPES

# Batch, rows, columns and depth: either side of each tile, stage, span and band.
SMALL = [(1, 65, 136, 72), (2, 130, 257, 333), (1, 7, 9, 1031)]
LARGE = [(1, 128, 256, 64), (3, 193, 520, 8), (1, 70, 130, 4000), (1, 2200, 2600, 200)]
LARGE += [(150, 72, 136, 80), (1, 1, 300, 257), (1, 300, 1, 257), (2, 90, 140, 1)]


def whole_numbers(*shape):
    return torch.randint(-3, 4, shape, dtype=torch.float32)


def stored(x, is_transposed):
    return x.mT.contiguous().mT if is_transposed else x


def assert_exact(size, kind, device):
    batch, rows, columns, depth = size
    a, b = whole_numbers(batch, rows, depth), whole_numbers(batch, depth, columns)
    bias = whole_numbers(columns)
    exact = a @ b
    a, b = a.to(device, kind), b.to(device, kind)
    for first, second in itertools.product([False, True], repeat=2):
        found = tad.ops.bmm(stored(a, first), stored(b, second))
        assert torch.equal(found.cpu(), exact.to(kind)), (first, second)
    found = tad.ops.linear(a[0], b[0].T, bias.to(a))
    assert torch.equal(found.cpu(), (exact[0] + bias).to(kind))
    assert torch.equal(tad.ops.matmul(a[0], b)[0].cpu(), exact[0].to(kind))


every_size = pytest.mark.parametrize(
    "size", [*(pytest.param(x, marks=pytest.mark.sanitizer) for x in SMALL), *LARGE], ids=str
)


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@every_size
def test_every_transposition(size, kind, device):
    assert_exact(size, kind, device)


@pytest.mark.cuda
@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16], ids=str)
@every_size
def test_the_kernels_of_sm_80(size, kind, monkeypatch):
    monkeypatch.setenv("TENSORAD_TENSOR_CORES", "sm80")
    assert_exact(size, kind, "cuda")


@pytest.mark.parametrize("dims", [1, 2])
def test_autocast_treats_tensordot_as_pytorch_does(dims, device):
    x = torch.full((3, 3), 256.0, device=device)
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(tad.ops.tensordot(x, x, dims), torch.tensordot(x, x, dims))


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize(("rows", "columns", "depth"), [(70, 131, 45), (72, 136, 40)])
def test_what_lies_beside_a_factor_is_not_read(rows, columns, depth, kind, device):
    a, b = whole_numbers(rows, depth), whole_numbers(depth, columns)

    def among_nans(x):
        frame = torch.full((144, 144), torch.nan, dtype=kind, device=device)
        return frame[: x.shape[0], : x.shape[1]].copy_(x)

    for first, second in itertools.product(
        [among_nans(a), among_nans(a.T).T], [among_nans(b), among_nans(b.T).T]
    ):
        assert torch.equal(tad.ops.matmul(first, second).cpu(), (a @ b).to(kind))
