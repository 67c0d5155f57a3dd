"""Creation, views, dtypes and exchange, against NumPy and PyTorch."""

import gc
import itertools
import operator

import numpy as np
import pytest
import scipy.stats
import torch

import tensorad_torch as tad
from tensorad_torch import engine

from ..tensor_ops.table import evaluate as evaluate_in_torch
from ..tensor_ops.table import every_row
from .tapes import as_list, assert_equal, to_engine, to_torch

DTYPES = ["float64", "float32", "float16", "bfloat16", "int64", "int32", "bool"]
every_dtype = pytest.mark.parametrize("name", DTYPES)


@pytest.mark.sanitizer
@every_dtype
def test_filled_tensors(name, device):
    ours, theirs = {"dtype": name, "device": device}, {"dtype": getattr(torch, name)}
    assert_equal(engine.zeros((2, 0, 3), **ours), torch.zeros(2, 0, 3, **theirs))
    assert_equal(engine.ones(1031, **ours), torch.ones(1031, **theirs))
    assert_equal(engine.full((), 1, **ours), torch.ones((), **theirs))
    assert_equal(engine.eye(3, 5, **ours), torch.eye(3, 5, **theirs))
    like = engine.empty((2, 3), order="F", **ours)
    assert (like.strides, engine.empty_like(like).shape) == ((1, 2), (2, 3))
    assert_equal(engine.ones_like(like), torch.ones(2, 3, **theirs))
    assert_equal(engine.triu(engine.full_like(like, 1)), torch.ones(2, 3, **theirs).triu())
    assert_equal(engine.diag(engine.ones(3, **ours), -1), torch.ones(3, **theirs).diag(-1))


@pytest.mark.sanitizer
def test_ranges(device):
    for arguments in [(5,), (1, 2, 0.1), (3, -4, -2), (2, 2)]:
        expected = torch.arange(*arguments, dtype=torch.float64)
        assert_equal(engine.arange(*arguments, device=device), expected, rtol=1e-15, atol=0)
    assert_equal(
        engine.arange(-3, 2000, 7, dtype="int32", device=device), torch.arange(-3, 2000, 7).int()
    )
    for count in (0, 1, 1000):
        expected = torch.linspace(0.1, 0.7, count, dtype=torch.float64)
        assert_equal(engine.linspace(0.1, 0.7, count, device=device), expected, rtol=1e-15, atol=0)
    assert engine.linspace(0.1, 0.7, 7, device=device)[-1].item() == 0.7


def test_slices_are_numpys_and_share_memory():
    array = np.arange(5.0)
    x = engine.from_dlpack(array)
    places = [None, *range(-7, 8)]
    for key in itertools.starmap(
        slice, itertools.product(places, places, [1, 2, -1, -3, 2**63 - 1])
    ):
        found = x[key].numpy()
        assert found.tolist() == array[key].tolist()
        assert found.size == 0 or np.shares_memory(found, array)


@pytest.mark.sanitizer
@every_dtype
def test_moves_of_every_dtype(name, device):
    array = np.random.default_rng(0).integers(0, 2 if name == "bool" else 100, (3, 4, 37))
    x = engine.tensor(array, name, device)
    for function in [
        lambda a: a[::-1, None, ..., -1:3:-5],
        lambda a: a.T.reshape(-1, 6),
        lambda a: a[:, [3, -4, 3]],
        lambda a: a[array[..., 0] % 2 == 0],
    ]:
        assert function(x).tolist() == function(array).tolist()
    assert engine.cat([x[1:], x[:0], x], 0).tolist() == np.concatenate([array[1:], array]).tolist()
    assert engine.stack([x, x[::-1]], -1).tolist() == np.stack([array, array[::-1]], -1).tolist()
    x[1:] = x[:-1]  # they overlap
    assert x.tolist() == array[[0, 0, 1]].tolist()


@pytest.mark.sanitizer
@every_dtype
def test_conversions_are_pytorchs(name, device):
    source = (50 * torch.randn(5, 33, dtype=torch.float64)).relu().to(getattr(torch, name))
    for target in DTYPES:
        assert_equal(to_engine(source, device).T.to(target), source.T.to(getattr(torch, target)))


@pytest.mark.sanitizer
def test_integers_are_exact(device):
    a, b = torch.tensor([[2**60 + 1], [-5]]), torch.tensor([2**60, 3, -5])
    for function in (operator.add, operator.sub, operator.eq, operator.lt, operator.ge):
        assert_equal(function(to_engine(a, device), to_engine(b, device)), function(a, b))
    assert_equal(3 * to_engine(b, device), 3 * b)
    assert (to_engine(b, device) > 0).sum().item() == 2


@pytest.mark.sanitizer
@pytest.mark.parametrize("name", ["bool", "int32", "int64"])
def test_bools_keep_pytorchs_dtypes(name, device):
    a, b = torch.tensor([[True], [False]]), torch.tensor([0, 3]).to(getattr(torch, name))
    for function in [
        lambda _, a, b: a + b,
        lambda _, a, b: a * b,
        lambda _, a, b: True * b + 2,
        lambda library, a, b: library.where(a, b, a),
        lambda library, a, b: library.where(a, False, b),
        lambda library, a, b: library.masked_select(b, a),
    ]:
        found = function(engine, to_engine(a, device), to_engine(b, device))
        expected = function(torch, a, b)
        assert (f"torch.{found.dtype}", found.tolist()) == (str(expected.dtype), expected.tolist())


@every_row
@pytest.mark.parametrize("narrow", [torch.float32, torch.bfloat16])
def test_narrow_dtypes_and_reversed_strides_give_the_values_of_tad_ops(row, narrow, device):
    def reversed_twice(x):
        return to_engine(x.flip(-1))[..., ::-1] if x.dim() > 0 else to_engine(x)

    tensors = row.tensors((5, 19), device, narrow)
    expected, _ = evaluate_in_torch(row._replace(has_gradient=False), tad.ops, tensors)
    found = as_list(row.call(engine, *map(reversed_twice, tensors)))
    for x, y in zip(found, expected, strict=True):
        assert_equal(
            x, y.detach(), rtol=2 * torch.finfo(narrow).eps, atol=4 * torch.finfo(narrow).eps
        )


def test_a_view_keeps_its_storage():
    x = engine.arange(1000)
    view, array, other = x[::-100], x.numpy(), torch.from_dlpack(x)
    del x
    gc.collect()
    engine.zeros(1000)
    assert (view[0].item(), array[5], other[7].item()) == (999, 5, 7)


@every_dtype
def test_dlpack_does_not_copy(name, device):
    source = torch.zeros(4, 6, dtype=getattr(torch, name), device=device)[1:, ::2].T
    x = engine.from_dlpack(source)
    assert (x.shape, x.strides, x.dtype) == (source.shape, source.stride(), name)
    x.copy_(1)
    assert source.all()
    assert torch.from_dlpack(x).data_ptr() == source.data_ptr()


def test_a_read_only_array_stays_so():
    array = np.ones(3)
    array.flags.writeable = False
    x = engine.from_dlpack(array)
    with pytest.raises(ValueError, match="read-only"):
        x.add_(1)
    assert not x.numpy().flags.writeable


def test_python_values():
    assert [engine.tensor(x).dtype for x in (1.0, [1], [[True]], np.ones(1, "int8"))] == [
        "float64",
        "int64",
        "bool",
        "int64",
    ]
    assert (np.float32(2) * engine.ones(1, dtype="float32")).dtype == "float32"
    assert "[1, 2.5]" in repr(engine.tensor([1, 2.5]))


def test_matrix_types(device):
    def placed(*values):
        return engine.tensor(values, device=device)

    other = engine.normal((3, 2), device=device)
    for matrix, rows in [
        (engine.IdentityMatrix(3), [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        (engine.DiagonalMatrix(placed(1.0, 2, 3)), [[1, 0, 0], [0, 2, 0], [0, 0, 3]]),
        (engine.BandedMatrix(placed([9.0, 1, 2], [3, 4, 5]), 1), [[3, 1, 0], [0, 4, 2], [0, 0, 5]]),
        (
            engine.TriangularMatrix(placed(1.0, 2, 3, 4, 5, 6), False),
            [[1, 0, 0], [2, 3, 0], [4, 5, 6]],
        ),
        (
            engine.CooMatrix(placed([0, 1, 0], [2, 0, 2]), placed(1.0, 2, 3), 2, 3),
            [[0, 0, 4], [2, 0, 0]],
        ),
    ]:
        assert matrix.dense().tolist() == rows
        np.testing.assert_allclose((matrix @ other).tolist(), np.array(rows) @ other.tolist())


@pytest.mark.sanitizer
def test_dense_forms_keep_an_infinity_in_its_place(device):
    def placed(*values):
        return engine.tensor(values, device=device)

    inf, nan = np.inf, np.nan
    for matrix, rows in [
        (engine.DiagonalMatrix(placed(inf, 2)), [[inf, 0], [0, 2]]),
        (engine.BandedMatrix(placed([nan, inf], [3, 4], [5, nan]), 1), [[3, inf], [5, 4]]),
        (engine.TriangularMatrix(placed(1.0, inf, 3), False), [[1, 0], [inf, 3]]),
        (
            engine.TriangularMatrix(placed([1.0, inf, 3], [4, 5, 6]), True),
            [[[1, inf], [0, 3]], [[4, 5], [0, 6]]],
        ),
        (engine.CooMatrix(placed([0, 0], [2, 1]), placed(-inf, 2), 1, 3), [[0, 2, -inf]]),
    ]:
        assert matrix.dense().tolist() == rows


def test_dense_form_gives_its_entries_their_gradients(device):
    bands = engine.tensor(np.ones((2, 3)), "float64", device, requires_grad=True)
    weights = engine.tensor(np.arange(1, 10).reshape(3, 3), "float64", device)
    (engine.BandedMatrix(bands, 1).dense() * weights).sum().backward()
    assert bands.grad.tolist() == [[0, 2, 6], [1, 5, 9]]


def test_dense_form_refuses_what_is_no_matrix(device):
    entries = engine.ones((2,), device=device)
    with pytest.raises(ValueError, match="packed triangle"):
        engine.TriangularMatrix(entries, False).dense()
    with pytest.raises(ValueError, match="bands are"):
        engine.BandedMatrix(entries, 0).dense()
    with pytest.raises(IndexError, match=r"entry 1 is at \(0, 3\)"):
        engine.CooMatrix(engine.tensor([[0, 0], [1, 3]], device=device), entries, 2, 3).dense()


def seeded(device):
    return {"device": device, "generator": engine.Generator(7)}


@pytest.mark.sanitizer
@pytest.mark.parametrize("name", ["float64", "float32"])
def test_distributions(name, device):
    for draw, arguments, law in [
        (engine.uniform, (-1, 3), scipy.stats.uniform(-1, 4)),
        (engine.normal, (2, 0.5), scipy.stats.norm(2, 0.5)),
        (engine.exponential, (4,), scipy.stats.expon(scale=0.25)),
    ]:
        x = draw(50_001, *arguments, dtype=name, **seeded(device))
        assert scipy.stats.kstest(x.tolist(), law.cdf).pvalue > 1e-3
        assert abs(np.corrcoef(x[1:].tolist(), x[:-1].tolist())[0, 1]) < 0.02
        assert_equal(x, draw(50_001, *arguments, dtype=name, **seeded("cpu")), rtol=1e-5, atol=1e-5)


def test_a_range_of_halves_leaves_out_its_end(device):
    assert engine.amax(engine.uniform(50_000, dtype="bfloat16", **seeded(device))).item() < 1


@pytest.mark.sanitizer
def test_discrete_draws(device):
    counts = np.bincount((engine.integers(30_000, -2, 5, **seeded(device)) + 2).tolist())
    assert len(counts) == 7
    assert scipy.stats.chisquare(counts).pvalue > 1e-3
    assert sorted(engine.permutation(1000, **seeded(device)).tolist()) == list(range(1000))

    generator = engine.Generator(7)
    weights = engine.tensor([1.0, 0, 2, 5], device=device)
    counts = np.bincount(engine.multinomial(weights, 8000, True, generator=generator).tolist())
    assert counts[1] == 0
    assert scipy.stats.chisquare(counts[[0, 2, 3]], [1000, 2000, 5000]).pvalue > 1e-3
    rows = np.array(engine.multinomial(weights.expand(8000, 4), 3, generator=generator).tolist())
    assert (np.sort(rows) == [0, 2, 3]).all()
    assert (
        scipy.stats.chisquare(np.bincount(rows[:, 0])[[0, 2, 3]], [1000, 2000, 5000]).pvalue > 1e-3
    )


def test_permutations_are_equally_likely():
    generator = engine.Generator(0)
    orders = [engine.permutation(4, generator=generator).tolist() for _ in range(2400)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24
    assert scipy.stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: engine.zeros((1,) * 9), ValueError, "8 axes"),
        (lambda x: engine.zeros(-1), ValueError, "negative"),
        (lambda x: engine.zeros(1, dtype="complex64"), ValueError, "dtype must be one of"),
        (lambda x: engine.zeros(1, device="tpu"), ValueError, "device must be"),
        (lambda x: engine.zeros(1, dtype="int32", requires_grad=True), TypeError, "floating"),
        (lambda x: engine.full(1, 2.0**40, dtype="int32"), ValueError, "int32"),
        (lambda x: engine.arange(0, 1, 0), ValueError, "step"),
        (lambda x: engine.tensor([1j]), TypeError, "real numbers"),
        (lambda x: engine.from_dlpack([1.0]), TypeError, "__dlpack__"),
        (lambda x: engine.uniform(1, 2, 1), ValueError, "low"),
        (lambda x: engine.integers(1, 2, 2), ValueError, "low"),
        (lambda x: engine.multinomial(-x, 1), ValueError, "weights"),
        (lambda x: engine.multinomial(engine.tensor([1.0, 0]), 2), ValueError, "replacement"),
        (lambda x: x[2], IndexError, "2"),
        (lambda x: x[[0, 2]], IndexError, "2"),
        (lambda x: x[0, 0, 0], IndexError, "each axis once"),
        (lambda x: x.reshape(4, -1), ValueError, r"\[2, 3\]"),
        (lambda x: x.permute(0, 0), ValueError, r"\[0, 0\]"),
        (lambda x: x.expand(4, 3), ValueError, "broadcast"),
        (lambda x: x[0].expand(2, 3).add_(1), ValueError, "share memory"),
        (lambda x: x + x.T, ValueError, "broadcast"),
        (lambda x: x @ x, ValueError, "inner sizes"),
        (lambda x: x + torch.ones(()), TypeError, "operand"),
        (lambda x: x.item(), ValueError, "element"),
        (lambda x: engine.cat([x, x.T]), ValueError, r"\[3, 2\]"),
        (lambda x: torch.from_dlpack(x[::-1]), BufferError, "negative stride"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(engine.ones((2, 3)))


@pytest.mark.cuda
def test_devices_do_not_mix():
    x = engine.ones(2, device="cuda")
    assert to_torch(x * engine.tensor(2.0)).tolist() == [2, 2]
    with pytest.raises(ValueError, match="one device"):
        x + engine.ones(2)
