"""Long sums against exact ones. PyTorch's float64 cannot referee these: it rounds too."""

import math

import pytest
import torch

import tensorad_torch as tad

from ..contract.tools import error

TOLERANCE = 4 * torch.finfo(torch.float64).eps


def exact_sums(x):
    return torch.tensor([math.fsum(line) for line in x.tolist()], dtype=torch.float64)


@pytest.fixture(params=["random", "repeated"])
def lines(request):
    """A repeated term rounds the same way each time, so its errors do not average out."""
    x = torch.rand(8, 300_000, dtype=torch.float64) + 0.5
    return x if request.param == "random" else x[:, :1].expand_as(x).contiguous()


@pytest.fixture(params=[1, 0], ids=["rows", "columns"])
def dim(request):
    return request.param


def along(dim, lines, device):
    return (lines if dim else lines.T.contiguous()).to(device)


def test_reductions(lines, dim, device):
    x = along(dim, lines, device)
    assert error(tad.ops.sum(x, dim), exact_sums(lines)) <= TOLERANCE
    assert error(tad.ops.norm(x, 2, dim), exact_sums(lines * lines).sqrt()) <= TOLERANCE


def test_the_gradient_of_a_broadcast(lines, dim, device):
    x = along(dim, lines, device)
    factor = torch.ones_like(x.narrow(dim, 0, 1), requires_grad=True)
    tad.ops.mul(x, factor).sum().backward()
    assert error(factor.grad.flatten(), exact_sums(lines)) <= TOLERANCE


def test_the_sum_inside_a_row_op(lines, dim, device):
    logits = -lines
    logits[:, 0] = 0  # so the first probability is one over the sum
    first = tad.ops.softmax(along(dim, logits, device), dim).select(dim, 0)
    assert error(first, 1 / exact_sums(logits.exp())) <= TOLERANCE


def test_overflow_is_infinite(dim, device):
    x = along(dim, torch.full((8, 5000), 1e306, dtype=torch.float64), device)
    assert tad.ops.sum(x, dim).tolist() == [math.inf] * 8


@pytest.mark.parametrize(
    "size",
    [
        (3, 4097),
        (3, 2**14),
        *(pytest.param(x, marks=pytest.mark.sanitizer) for x in [(3, 40_003), (4, 40_000)]),
        (37, 9000),
        (4, 2**19 + 516),
        (1, 2**24 + 516),
    ],
    ids=str,
)
def test_running_sums_of_whole_numbers_are_exact(size, dim, dtype, device):
    """On a GPU, the sizes give a row's tiles a tree of no levels, one, two and three."""
    terms, incoming = torch.randint(-9, 10, (2, *size))
    x = along(dim, terms.to(dtype), device).requires_grad_()
    sums = tad.ops.cumsum(x, dim)
    sums.backward(along(dim, incoming.to(dtype), device))
    assert torch.equal(sums, along(dim, terms.cumsum(1).to(dtype), device))
    assert torch.equal(x.grad, along(dim, incoming.flip(1).cumsum(1).flip(1).to(dtype), device))


def test_a_running_sum_carries_a_nan_that_has_every_bit_set(device):
    x = torch.ones(50_000, dtype=torch.float64)
    x.view(torch.int64)[700] = -1
    sums = tad.ops.cumsum(x.to(device), 0)
    assert sums[:700].tolist() == list(range(1, 701))
    assert sums[700:].isnan().all()
