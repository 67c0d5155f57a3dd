"""Each family of tensor kernels past 32-bit indices. The input is zero but for its last rows."""

import pytest
import torch

import tensorad_torch as tad

from .namesakes import plain
from .table import named

pytestmark = [pytest.mark.cuda, pytest.mark.huge]
WIDTH, TAIL = 4096, 2
ROWS = 2**31 // WIDTH + TAIL


@pytest.fixture
def x():
    whole = torch.zeros(ROWS, WIDTH, dtype=torch.bfloat16, device="cuda")
    whole[-TAIL:] = torch.randn(TAIL, WIDTH)
    return whole


def assert_near(actual, exact):
    scale = exact.abs().max().item()
    torch.testing.assert_close(actual.double(), exact.double(), rtol=0, atol=scale / 64)


def convolved(library, x, weight):
    return library.conv1d(x[:, None], weight[None, None, :5], padding=2)[:, 0]


# Each is of a library, the input and a vector, and keeps the rows apart.
BY_ROWS = {
    "mul": named("mul"),
    "var": lambda library, x, _: library.var(x, 1),
    "cumsum": lambda library, x, _: library.cumsum(x, 1),
    "softmax": lambda library, x, _: library.softmax(x, 1),
    "layer_norm": lambda library, x, weight: library.layer_norm(x, [WIDTH], weight),
    "linear": lambda library, x, weight: library.linear(x, weight.expand(WIDTH, -1) / 64),
    "conv1d": convolved,
    "conv2d": lambda library, x, weight: library.conv2d(
        x.view(-1, 1, 64, 64), weight[:9].view(1, 1, 3, 3), padding=1
    ),
    "conv2d of many channels": lambda library, x, weight: library.conv2d(
        x.view(-1, 64, 8, 8), weight.view(64, 64, 1, 1)
    ),
    "layer_norm_linear": lambda library, x, weight: library.layer_norm_linear(
        x, weight, None, weight.expand(WIDTH, -1) / 64
    ),
    "attention": lambda library, x, weight: library.scaled_dot_product_attention(
        *[x.view(-1, 1, 32, 128)] * 2, library.mul(x, weight).view(-1, 1, 32, 128), scale=0.01
    ),
    "banded_matmul": lambda library, x, weight: library.banded_matmul(
        weight[:192].view(1, 3, 64), x.view(-1, 64, 64), 1
    ),
    "max_pool1d": lambda library, x, _: library.max_pool1d(x, 16),
    "topk": lambda library, x, _: library.topk(x, 8).values,
}


@pytest.mark.parametrize("call", BY_ROWS.values(), ids=BY_ROWS)
def test_rows(call, x):
    """A result is its own incoming gradient in the last rows, and the others get zero."""
    weight = torch.randn(WIDTH).to(x)
    found = []
    for library, leaves in [(tad.ops, [x, weight]), (plain, [x[-TAIL:].double(), weight.double()])]:
        result = call(library, *(each.requires_grad_() for each in leaves))
        incoming = torch.zeros_like(result)
        incoming[-TAIL:] = result.detach()[-TAIL:]
        by_x, by_weight = torch.autograd.grad(result, leaves, incoming, materialize_grads=True)
        found.append([result[-TAIL:], by_x[-TAIL:], by_weight])
    for actual, exact in zip(*found, strict=True):
        assert_near(actual, exact)


def test_reductions_across_rows(x):
    tail = x[-TAIL:].double()
    assert_near(tad.ops.sum(x, 0), tail.sum(0))
    assert_near(tad.ops.norm(x), tail.norm())
    assert tad.ops.argmax(x) == 2**31 + tail.argmax()


def test_scans_across_rows(x):
    tail = x[-TAIL:].double()
    assert_near(tad.ops.cumsum(x, 0)[-TAIL:], tail.cumsum(0))
    assert_near(tad.ops.cumsum(x.flatten(), 0)[2**31 :], tail.flatten().cumsum(0))


def test_transposed_copy(x):
    assert torch.equal(tad.ops.transpose_copy(x, 0, 1)[:, -TAIL:], x[-TAIL:].T)


def test_histc(x):
    counts = x[-TAIL:].double().histc(4, -6, 6)
    counts[2] += 2**31
    assert torch.equal(tad.ops.histc(x, 4, -6, 6), counts.to(x))


def test_topk_of_a_vector(x):
    expected = plain.topk(x[-TAIL:].flatten(), 8)
    assert torch.equal(tad.ops.topk(x.flatten(), 8).indices, 2**31 + expected.indices)


def test_partition(x):
    expected, count = plain.partition(x[-TAIL:].flatten(), 0)
    moved, below = tad.ops.partition(x.flatten(), 0)
    assert below == count
    assert torch.equal(torch.cat([moved[:count], moved[2**31 + count :]]), expected)


def test_embedding(x):
    indices = torch.tensor([ROWS - 1, 0, ROWS - 1], device=x.device)
    rows = tad.ops.embedding(indices, x.requires_grad_())
    assert torch.equal(rows, x[indices])
    rows.backward(rows)
    assert torch.equal(x.grad[-1], 2 * x[-1])
