"""Attention against its formula in float64: sizes, masks, and what people pass to the namesake."""

import warnings

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import tensorad_torch as tad

from ..contract.tools import RecordedOps
from .namesakes import plain
from .table import DTYPES, Row, evaluate, flags, named, normal
from .test_values import assert_as_good_as_pytorch

attention = tad.ops.scaled_dot_product_attention
NAME = "scaled_dot_product_attention"


def operands(heads, groups, queries, keys, depth, width, batch=1):
    sizes = [(heads, queries, depth), (groups, keys, depth), (groups, keys, width)]
    return [normal(batch, *size) for size in sizes]


def assert_as_pytorch(tensors, device, *arguments, **options):
    row = Row("", named(NAME, *arguments, **options), None)
    found = evaluate(row, tad.ops, [x.to(device) for x in tensors])
    expected = evaluate(row, plain, tensors, materialize_grads=True)
    torch.testing.assert_close(found, expected, check_device=False)


# Heads of queries and of keys, queries, keys, depth and width: either side of a set of lanes, a
# tile, a team and a split.
SMALL = [
    (2, 2, 33, 65, 24, 40),
    (6, 2, 1, 700, 16, 8),
    (3, 1, 130, 31, 7, 1),
    (1, 1, 600, 650, 72, 128),
]
LARGE = [(1, 1, 257, 257, 128, 128), (40, 40, 129, 64, 64, 64), (8, 1, 1, 20_000, 128, 128)]
LARGE += [(2, 1, 600, 1100, 32, 17), (4, 1, 3, 300, 576, 512)]


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize("mask", ["none", "causal", "bools", "both"])
@pytest.mark.parametrize(
    "size", [*(pytest.param(x, marks=pytest.mark.sanitizer) for x in SMALL), *LARGE], ids=str
)
def test_sizes(size, mask, kind, device):
    def call(library, query, key, value, sees):
        is_causal = mask in ("causal", "both")
        if library is plain and mask == "both":  # it takes only one of the two
            sees, is_causal = sees.tril(), False
        sees = sees if mask in ("bools", "both") else None
        return getattr(library, NAME)(query, key, value, sees, 0, is_causal, enable_gqa=True)

    row = Row("", call, lambda *_: [*operands(*size), flags(size[0], *size[2:4])])
    assert_as_good_as_pytorch(row, size, kind, device)


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("queries", "keys", "depth"), [(200, 900, 128), (900, 200, 40)])
def test_halves_with_shared_keys_and_heads_after_positions(queries, keys, depth, kind, device):
    def call(library, query, key, value):
        key, value = (x.transpose(1, 2).expand(3, -1, -1, -1) for x in (key, value))
        sees = torch.ones(queries, keys).tril(keys - queries).bool()
        with warnings.catch_warnings(action="ignore"):
            mask = sees if library is plain else causal_lower_right(queries, keys)
        return getattr(library, NAME)(
            query.transpose(1, 2), key, value, mask, scale=-0.1, enable_gqa=True
        )

    row = Row("", call, lambda: [normal(3, queries, 24, depth), *normal(2, 1, keys, 12, depth)])
    assert_as_good_as_pytorch(row, (), kind, device)


@pytest.mark.cuda
@pytest.mark.sanitizer
@pytest.mark.parametrize("mask", ["none", "causal"])
def test_a_block_that_takes_several_tasks(mask):
    test_sizes((140, 140, 130, 130, 8, 8), mask, torch.bfloat16, "cuda")


@pytest.mark.cuda
@pytest.mark.parametrize("size", SMALL, ids=str)
def test_halves_without_the_kernels_of_sm_90(size, monkeypatch):
    monkeypatch.setenv("TENSORAD_TENSOR_CORES", "sm80")
    test_sizes(size, "both", torch.bfloat16, "cuda")


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4), (5, 4), (5, 2), ()],
        [(2, 3, 4), (5, 4), (2, 5, 2), (5,)],
        [(3, 4), (2, 5, 4), (1, 5, 2), (3, 1)],
        [(2, 1, 3, 3, 4), (3, 1, 5, 4), (1, 3, 5, 2), (2, 1, 1, 3, 5)],
        [(1, 2, 3, 4), (3, 1, 5, 4), (3, 2, 5, 4), (3, 2, 1, 5)],
        [(2, 0, 3, 4), (2, 0, 5, 4), (2, 0, 5, 2), (3, 5)],
        [(0, 2, 3, 4), (0, 2, 5, 4), (0, 2, 5, 2), (3, 5)],
        [(2, 3, 0), (2, 5, 0), (2, 5, 2), (3, 5)],
        [(2, 3, 4), (2, 5, 4), (2, 5, 0), (3, 5)],
    ],
    ids=str,
)
def test_batches_broadcast_and_axes_may_be_empty(shapes, device):
    tensors = [normal(*x) for x in shapes]
    assert_as_pytorch(tensors[:3], device)
    assert_as_pytorch(tensors, device)


def test_keys_and_values_may_have_groups_of_their_own(device):
    tensors = [normal(2, 6, 3, 4), normal(2, 2, 5, 4), normal(2, 3, 5, 4)]
    assert_as_pytorch(tensors, device, enable_gqa=True)


@pytest.mark.filterwarnings("ignore:Lower right causal bias")
@pytest.mark.parametrize(("queries", "keys"), [(1, 600), (40, 70), (70, 40)])
def test_pytorchs_causal_biases(queries, keys, device):
    tensors = operands(2, 2, queries, keys, 4, 3)
    for bias, lead in [(causal_upper_left, 0), (causal_lower_right, keys - queries)]:
        ours = Row("", named(NAME, bias(queries, keys)), None)
        theirs = Row("", named(NAME, torch.ones(queries, keys).tril(lead).bool()), None)
        for create_graph in (False, True):
            torch.testing.assert_close(
                evaluate(ours, tad.ops, [x.to(device) for x in tensors], create_graph=create_graph),
                evaluate(theirs, plain, tensors),
                check_device=False,
            )


@pytest.mark.parametrize("keys", [5, 700])
@pytest.mark.parametrize("low", [-torch.inf, torch.finfo(torch.float32).min], ids=str)
@pytest.mark.parametrize("kind", [torch.float32, torch.float16], ids=str)
def test_a_row_that_is_masked_whole(kind, low, keys, device):
    """It gives zeros under minus infinity, and the mean under a number that swallows the scores."""
    mask = torch.zeros(3, keys)
    mask[0], mask[1, :-1] = low, low
    tensors = [x.to(kind) for x in operands(1, 1, 3, keys, 4, 2)]
    row = Row("", lambda library, *x: getattr(library, NAME)(*x, mask.to(x[0].device)), None)
    found = evaluate(row, tad.ops, [x.to(device) for x in tensors])
    close = {"check_device": False} | ({"rtol": 2e-3, "atol": 3e-3} if kind.itemsize == 2 else {})
    torch.testing.assert_close(found, evaluate(row, plain, tensors), **close)
    expected = tensors[2][0, 0].mean(0) * (low > -torch.inf)
    torch.testing.assert_close(found[0][0][0, 0, 0], expected, **close)


@pytest.mark.parametrize("keys", [5, 700])
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("kind", [torch.float64, torch.bfloat16], ids=str)
def test_a_score_that_is_not_finite_spoils_its_own_row(kind, bad, keys, device):
    mask = torch.zeros(3, keys)
    mask[1, -2] = bad
    result = attention(*(x.to(device, kind) for x in [*operands(1, 1, 3, keys, 4, 2), mask]))
    assert result[0, 0].isnan().tolist() == [[False] * 2, [True] * 2, [False] * 2]


def test_large_scores_do_not_overflow(device):
    assert_as_pytorch([300 * x for x in operands(2, 2, 40, 300, 8, 8)], device, scale=-0.01)


def test_a_float32_mask_keeps_its_precision_with_halves(device):
    query, key, value = (x.to(device, torch.float16) for x in operands(1, 1, 2, 3, 4, 2))
    mask = torch.tensor([-1e5, -1e5 - 1, -1e5 - 0.5], device=device)
    expected = plain.scaled_dot_product_attention(
        query.double(), key.double(), value.double(), mask
    )
    torch.testing.assert_close(
        attention(query, key, value, mask).double(), expected, rtol=0, atol=2e-2
    )


@pytest.mark.parametrize("gradient", ["autograd", "func"])
def test_no_result_has_an_entry_for_each_score(gradient, device):
    tensors = [x.to(device) for x in operands(4, 2, 300, 400, 8, 8)]
    padding = (torch.arange(400, device=device) < 390).expand(4, 300, 400)

    def total(*x):
        return attention(*x, padding, is_causal=True, enable_gqa=True).sum()

    with RecordedOps() as recorded:
        if gradient == "func":
            torch.func.grad(total, (0, 1, 2))(*tensors)
        else:
            total(*(x.requires_grad_() for x in tensors)).backward()
    assert [name for name, _ in recorded.calls] == ["_where", "_attend", "_attend_backward"]
    assert recorded.calls[0][1].numel() == 400


def test_a_causal_bias_compiles(device):
    tensors, bias = [x.to(device) for x in operands(4, 2, 5, 7, 3, 3)], causal_lower_right(5, 7)
    torch.compiler.reset()
    function = torch.compile(
        lambda *x: attention(*x, bias, enable_gqa=True), backend="aot_eager", fullgraph=True
    )
    sees = torch.ones(5, 7, device=device).tril(2).bool()
    torch.testing.assert_close(
        function(*tensors), getattr(plain, NAME)(*tensors, sees, enable_gqa=True)
    )


def test_dropout_keeps_a_share_of_the_weights_and_scales_them(device):
    query, key, _ = (x.to(device) for x in operands(4, 2, 100, 50, 4, 1))
    value = torch.eye(50).to(key).expand(1, 2, 50, 50).clone().requires_grad_()
    weights = plain.scaled_dot_product_attention(query, key, value, None, 0, True, enable_gqa=True)
    dropped = attention(query, key, value, None, 0.25, True, enable_gqa=True)
    is_kept = dropped != 0
    torch.testing.assert_close(dropped, weights * is_kept / 0.75)
    assert (is_kept.sum() / (weights != 0).sum()).item() == pytest.approx(0.75, abs=0.02)
    (by_value,) = torch.autograd.grad(dropped.sum(), value)
    torch.testing.assert_close(by_value[0, :, :, 0], dropped.view(2, 200, 50).sum(1))


Q, K, V = operands(4, 4, 3, 5, 2, 6)


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "message"),
    [
        ((Q[0, 0, 0], K, V), {}, ValueError, r"\[\.\.\., queries, depth\]"),
        ((Q, V, V), {}, ValueError, r"\[1, 4, 3, 2\], \[1, 4, 5, 6\] and"),
        ((Q, K, V[:, :, :4]), {}, ValueError, r"keys, width\]"),
        ((Q, K[:, :2], V[:, :2]), {}, ValueError, "batches that broadcast"),
        ((Q, K[:, :3], V[:, :3]), {"enable_gqa": True}, ValueError, "a multiple of"),
        ((Q, K[:, :0], V[:, :0]), {"enable_gqa": True}, ValueError, "a multiple of"),
        ((Q, K, V, normal(2, 1, 3, 5)), {}, ValueError, "a mask that fits the scores"),
        ((Q, K, V, torch.ones(3, 5).long()), {}, TypeError, "attn_mask must be bool or floating"),
        ((Q, K, V, [[True]]), {}, TypeError, "attn_mask must be a tensor, but is list"),
        ((Q, K, V, causal_lower_right(3, 4)), {}, ValueError, r"a causal bias for \(3, 4\)"),
        ((Q, K, V), {"is_causal": "False"}, TypeError, "is_causal must be a bool"),
        (
            (torch.nested.as_nested_tensor(Q, layout=torch.jagged), K, V),
            {},
            NotImplementedError,
            "nested",
        ),
        ((Q, K, V.float()), {}, TypeError, "one dtype"),
        ((Q, K, V), {"dropout_p": 1.5}, ValueError, "dropout_p must be from 0 to 1"),
        ((Q, K, V), {"scale": normal().requires_grad_()}, TypeError, "scale has no derivative"),
    ],
)
def test_bad_input_is_named(arguments, options, kind, message):
    with pytest.raises(kind, match=f"^ops.{NAME}: .*{message}"):
        attention(*arguments, **options)
