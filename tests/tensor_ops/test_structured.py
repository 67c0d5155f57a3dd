"""Structured matrices against SciPy's and PyTorch's own, and at sizes where none could be dense."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import torch

import tensorad_torch as tad

from .namesakes import plain
from .table import Row, evaluate, named, normal


def assert_as_dense(call, tensors, device):
    row = Row("", call, None)
    found = evaluate(row, tad.ops, [x.to(device) for x in tensors])
    torch.testing.assert_close(found, evaluate(row, plain, tensors), check_device=False)
    assert found[0][0].is_contiguous()


@pytest.mark.sanitizer
@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 1)], ids=str)
@pytest.mark.parametrize("other", [(5,), (5, 1), (5, 19), (3, 5, 4)], ids=str)
def test_batches_broadcast(batch, other, device):
    x = normal(*other)
    indices = torch.stack([torch.randint(7, (12,)), torch.randint(5, (12,))]).int()
    assert_as_dense(named("diagonal_matmul"), [normal(*batch, 5), x], device)
    assert_as_dense(named("banded_matmul", 6), [normal(*batch, 13, 5), x], device)
    assert_as_dense(named("triangular_matmul", upper=True), [normal(*batch, 15), x], device)
    assert_as_dense(
        lambda library, i, values, y: library.coo_matmul(i, values, (7, 5), y),
        [indices, normal(*batch, 12), x],
        device,
    )
    if len(other) > 1:
        square = normal(*batch, 5, 5) + 9 * torch.eye(5)
        assert_as_dense(named("solve_triangular", upper=True), [square, x], device)


@pytest.mark.parametrize(("lower", "upper"), [(0, 0), (1, 1), (3, 0), (2, 5)])
def test_scipy_undoes_a_banded_product_and_the_corners_are_not_read(lower, upper, device):
    bands, x = normal(lower + upper + 1, 40), normal(40, 3)
    bands[upper] += 10
    rows = torch.arange(40) + torch.arange(-upper, lower + 1)[:, None]
    spoilt = bands.where((rows >= 0) & (rows < 40), torch.nan)
    product = tad.ops.banded_matmul(spoilt.to(device), x.to(device), upper).cpu()
    solved = scipy.linalg.solve_banded((lower, upper), bands.numpy(), product.numpy())
    torch.testing.assert_close(torch.from_numpy(solved), x)


def test_a_list_of_entries_is_pytorchs_sparse_matrix(device):
    sparse = (normal(30, 20) * (torch.rand(30, 20) < 0.2)).to(device).to_sparse()
    x = normal(20, 9).to(device)
    product = tad.ops.coo_matmul(
        sparse.indices(), sparse.values(), tuple(np.array(sparse.shape)), x
    )
    torch.testing.assert_close(product, sparse @ x)


def test_matrices_of_a_million_rows(device):
    n = 10**6
    x = normal(n).to(device).requires_grad_()
    bands = x.new_tensor([1, -2, 1])[:, None].expand(3, n).clone().requires_grad_()
    curvature = torch.nn.functional.pad(x, (1, 1)).diff(2)
    product = tad.ops.banded_matmul(bands, x, 1)
    torch.testing.assert_close(product, curvature)
    by_bands, by_x = torch.autograd.grad(product, [bands, x], x.detach())
    torch.testing.assert_close([by_bands[1], by_x], [x * x, curvature])

    order, values = torch.randperm(n, device=device), torch.randn_like(x, requires_grad=True)
    product = tad.ops.coo_matmul(torch.stack([order, order.sort().values]), values, (n, n), x)
    torch.testing.assert_close(product[order], values * x)
    torch.testing.assert_close(torch.autograd.grad(product.sum(), values)[0], x)


@pytest.mark.parametrize("size", [pytest.param(49, marks=pytest.mark.sanitizer), 48, 300])
@pytest.mark.parametrize("width", [1, 21])
def test_every_kind_of_solve_reads_only_its_triangle(size, width, device):
    a = normal(2, size, size) / size + 2 * torch.eye(size)
    for upper, left, unit in itertools.product([False, True], repeat=3):
        b = normal(2, size, width) if left else normal(2, width, size)
        call = named("solve_triangular", upper=upper, left=left, unitriangular=unit)
        is_read = torch.ones(size, size).triu(int(unit)).bool()
        assert_as_dense(call, [a.where(is_read if upper else is_read.T, torch.nan), b], device)


def test_a_solve_takes_a_vector(device):
    a, b = (normal(60, 60).tril() + 20 * torch.eye(60)).to(device), normal(60).to(device)
    torch.testing.assert_close(a @ tad.ops.solve_triangular(a, b, upper=False), b)
    torch.testing.assert_close(tad.ops.solve_triangular(a, b, upper=False, left=False) @ a, b)


def test_a_solve_is_float32_under_autocast(device):
    a = torch.eye(4, device=device) + 1
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(tad.ops.solve_triangular(a, a.triu() @ a, upper=True), a)


@pytest.mark.cuda
@pytest.mark.sanitizer
def test_a_bad_index_gives_nan_on_a_gpu():
    values, x = torch.ones(2, device="cuda"), torch.ones(3, device="cuda")
    for indices, expected in [
        ([[0, 1], [0, 3]], [False, True]),
        ([[0, 2**40], [0, 1]], [True] * 2),
    ]:
        product = tad.ops.coo_matmul(torch.tensor(indices, device="cuda"), values, (2, 3), x)
        assert product.isnan().tolist() == expected


X, PLACES = torch.ones(3, 3), torch.tensor([[0, 1, 2], [2, 1, 3]])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (("diagonal_matmul", X[0, :1], X), ValueError, r"it takes \[\.\.\., n\]"),
        (("diagonal_matmul", X[:2], X.expand(3, 3, 3)), ValueError, "batches must broadcast"),
        (("banded_matmul", X, X[:2], 1), ValueError, "diagonals, n"),
        (("banded_matmul", X, X, 3), ValueError, "upper must be from 0 to 2, but is 3"),
        (("banded_matmul", X, X.double(), 1), TypeError, "one dtype"),
        (("triangular_matmul", X[0], X, {"upper": True}), ValueError, r"n \(n \+ 1\) / 2"),
        (("coo_matmul", PLACES, X[0], (3, 3), X), IndexError, "a column must be from 0 to 2, but"),
        (("coo_matmul", PLACES, X[0], (2, 3), X), IndexError, "a row must be from 0 to 1, but"),
        (("coo_matmul", PLACES.T, X[0], (3, 3), X), ValueError, r"\[2, entries\]"),
        (("coo_matmul", X[:2], X[0], (3, 3), X), TypeError, "indices must be int64 or int32"),
        (("coo_matmul", PLACES, X[0], 3, X), ValueError, "size must be the rows and the columns"),
        (("coo_matmul", PLACES, X[0], (3, 4), X), ValueError, "the matrix has 4 columns"),
        (("solve_triangular", X[:2], X, {"upper": True}), ValueError, r"\[\.\.\., n, n\]"),
    ],
    ids=lambda x: x[0] if isinstance(x, tuple) else "",
)
def test_bad_input_is_named(call, kind, message):
    name, *arguments = call
    options = arguments.pop() if isinstance(arguments[-1], dict) else {}
    with pytest.raises(kind, match=f"^ops.{name}: .*{message}"):
        getattr(tad.ops, name)(*arguments, **options)
