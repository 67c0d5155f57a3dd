"""Matrix products. Most are of small whole numbers, whose sums are exact in any order."""

import itertools
import math

import pytest
import torch

import tensorad_torch as tad

from ..contract.tools import RecordedOps, error
from .namesakes import ACTIVATIONS, plain
from .table import DTYPES, Row, named, normal
from .test_values import assert_as_good_as_pytorch

# Batch, rows, columns and depth: either side of each tile, stage, span and band.
SMALL = [(1, 65, 136, 72), (2, 130, 257, 333), (1, 7, 9, 1031), (2, 3, 520, 40), (3, 23, 2, 501)]
LARGE = [(1, 128, 256, 64), (3, 193, 520, 8), (1, 70, 130, 4000), (1, 2200, 2600, 200)]
LARGE += [(150, 72, 136, 80), (1, 1, 300, 257), (1, 300, 1, 257), (2, 90, 140, 1)]
LARGE += [(1, 1, 3000, 257), (1, 5000, 1, 257), (2, 900, 340, 1), (40, 3, 520, 40)]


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
    found = tad.ops.bmm(a, b, bias=bias.to(a), activation="relu")
    assert torch.equal(found.cpu(), (exact + bias).relu().to(kind))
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


@pytest.fixture
def _tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)


@pytest.mark.cuda
@pytest.mark.usefixtures("_tf32")
@every_size
def test_tf32(size):
    assert_exact(size, torch.float32, "cuda")


@pytest.mark.cuda
def test_factors_are_rounded_to_tf32_only_under_pytorchs_switch(request):
    x = torch.tensor([[1 + 2**-12], [1 + 3 * 2**-12], [-torch.inf]], device="cuda")
    x = torch.cat([x, x[2:] * 0])
    one = torch.ones_like(x[:1])
    torch.testing.assert_close(tad.ops.matmul(x, one), x, rtol=0, atol=0, equal_nan=True)
    request.getfixturevalue("_tf32")
    *numbers, nan = tad.ops.matmul(x, one).flatten().tolist()
    assert numbers == [1, 1 + 2**-10, -torch.inf]
    assert math.isnan(nan)


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh"])
@pytest.mark.parametrize(
    "size", [pytest.param(x, marks=pytest.mark.sanitizer) for x in SMALL], ids=str
)
def test_an_activation_is_applied_by_the_product(size, activation, kind, device):
    batch, rows, columns, depth = size
    a, b = whole_numbers(batch, rows, depth) / 8, whole_numbers(batch, depth, columns) / 8
    bias = whole_numbers(columns)
    a[0, 0, 0] = torch.nan
    with RecordedOps() as recorded:
        found = tad.ops.matmul(
            a.to(device, kind),
            b.to(device, kind),
            bias=bias.to(device, kind),
            activation=activation,
        )
    assert [name for name, _ in recorded.calls] == ["_product"]
    expected = ACTIVATIONS[activation](a.double() @ b.double() + bias)
    torch.testing.assert_close(found.cpu(), expected.to(kind), equal_nan=True)


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_the_raw_product_has_the_derivatives_of_its_activation(mode, device):
    leaves = [normal(*x).to(device).requires_grad_() for x in [(2, 3, 4), (2, 5, 4), (2, 1, 5)]]

    def product(*x):
        return torch.ops.tensorad._product(*x, mode)

    assert torch.autograd.gradcheck(product, leaves, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(product, leaves, check_fwd_over_rev=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    "shapes",
    [[(3, 4), (4, 3), (3, 1)], [(3, 4), (4,), (3,)], [(4,), (2, 4, 3), (3,)], [(4,), (4,), ()]],
    ids=str,
)
def test_a_bias_broadcasts_to_the_result(shapes, activation, device):
    a, b, bias = (normal(*x).to(device) for x in shapes)
    options = {"bias": bias, "activation": activation}
    torch.testing.assert_close(tad.ops.matmul(a, b, **options), plain.matmul(a, b, **options))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_change_to_a_rectified_result_is_noticed(is_compiled):
    x, weight = normal(2, 3, 3).requires_grad_(), normal(4, 3)

    def layer(x):
        return tad.ops.linear(x, weight, activation="relu")

    torch.compiler.reset()
    result = torch.compile(layer, backend="aot_eager", disable=not is_compiled)(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.add_(1).sum().backward()


def test_an_unknown_activation_is_named():
    with pytest.raises(ValueError, match=r"^ops.linear: activation must be one of 'relu'"):
        tad.ops.linear(normal(3), normal(3), activation="silu")


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize(
    "size",
    [pytest.param(x[1:], marks=pytest.mark.sanitizer) for x in SMALL]
    + [(17_500, 264, 256), (70, 130, 4000)],
    ids=str,
)
def test_layer_norm_linear(size, kind, device):
    def sample(rows, columns, depth):
        x = normal(rows, depth) * normal(rows, 1).exp() + 3 * normal(rows, 1)
        return [
            x,
            normal(depth),
            normal(depth),
            normal(columns, depth) / depth**0.5,
            normal(columns),
        ]

    assert_as_good_as_pytorch(Row("", named("layer_norm_linear"), sample), size, kind, device)


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize("columns", [5, 72])
def test_layer_norm_linear_loses_nothing_to_a_large_mean(columns, kind, device):
    signs = torch.tensor([[1.0, -1.0], [0.0, 0.0], [-1.0, 1.0]]).repeat(1, 32)
    weight = whole_numbers(columns, 64)
    x = (signs + min(1 / torch.finfo(kind).eps, 2**23)).to(device, kind)
    found = tad.ops.layer_norm_linear(x, None, None, weight.to(x), eps=1e-20)
    assert error(found, signs @ weight.T) < 1e-7


def test_layer_norm_linear_of_a_level_row_near_overflow(device):
    x = torch.full((1, 8), 2.0**123, device=device)
    assert not tad.ops.layer_norm_linear(x, None, None, torch.ones(2, 8).to(x)).any()


def test_layer_norm_linear_neither_writes_nor_saves_the_norm(device):
    leaves = [normal(*x).to(device).requires_grad_() for x in [(7, 9), (9,), (9,), (4, 9), (4,)]]
    saved = []
    with RecordedOps() as recorded, torch.autograd.graph.saved_tensors_hooks(saved.append, id):
        tad.ops.layer_norm_linear(*leaves)
    assert [name for name, _ in recorded.calls] == ["_normalised_product"]
    assert {x.data_ptr() for x in saved} == {x.data_ptr() for x in leaves[:4]}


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
