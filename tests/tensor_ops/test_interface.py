"""What people pass to the namesakes, and the errors."""

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import tensorad_torch as tad

from .namesakes import plain
from .table import ROWS


def tensor(*shape, kind=torch.float32):
    generator = torch.Generator().manual_seed(len(shape))
    return (3 * torch.randn(shape, generator=generator)).to(kind)


X, SCALAR, RANK_8 = tensor(2, 3, 4), tensor(), tensor(2, 1, 3, 2, 2, 3, 2, 2)
ONE = torch.tensor(1)
HALF, DOUBLE = torch.float16, torch.float64
CALLS = [
    # PyTorch rounds this scalar to float16 first and we do not, so it is one that float16 holds.
    ("add", X.half(), SCALAR.half().double()),
    ("add", SCALAR.half(), SCALAR.double()),
    ("add", X.half(), X.bfloat16()),
    ("mul", SCALAR.half(), 0.1),
    ("mul", X, X > 0),
    ("mul", X.long(), 0.5),
    ("mul", RANK_8, tensor(2, 1, 2, 1, 3, 1, 2)),
    ("mul", X.long(), np.float32(0.5)),
    ("mul", (X / 64).half(), torch.tensor(65536.0)),
    ("div", (100 * X).half(), torch.tensor(1e5)),
    ("div", (100 * X).half(), torch.tensor(100_000)),
    ("div", X.long(), 4),
    ("sub", 1, X),
    ("exp", X.int()),
    ("eq", torch.tensor([0.1, 0.2], dtype=HALF), 0.1),
    ("eq", torch.tensor([0.1, 0.2], dtype=HALF), torch.tensor(0.1)),
    ("clamp", X, 1, -1),
    ("clamp", X, {"max": SCALAR}),
    ("where", X > 0, 1.0, 0),
    ("sum", SCALAR, -1),
    ("sum", X, []),
    ("sum", X, {"axis": (0, 2), "keepdims": True}),
    ("sum", X.long(), {"dtype": DOUBLE}),
    ("sum", RANK_8.permute(7, 2, 0, 1, 5, 3, 6, 4), (0, 2, -1, 5), True),
    ("mean", X.half(), None, True),
    ("max", X),
    ("max", X, X.flip(0)),
    ("min", X, {"other": X.flip(0)}),
    ("max", SCALAR, 0),
    ("max", X, ONE),
    ("max", X, {"dim": ONE}),
    ("min", X, ONE, False),
    ("sum", X, (ONE, 0)),
    ("add", X, X, {"alpha": SCALAR}),
    ("topk", X, 2 * ONE, ONE),
    ("histc", X, 3 * ONE, X.min(), SCALAR),
    ("avg_pool1d", X, 2 * ONE),
    ("min", X, {"dim": -2, "keepdim": True}),
    ("argmax", X.mT, {"keepdim": True}),
    ("argmin", SCALAR),
    ("amax", tensor(0, 3), 1),
    ("var", X, False),
    ("var", X, {"dim": 1, "correction": 1.5}),
    ("var", X, {"dim": 0, "correction": 5}),
    ("std", SCALAR),
    ("norm", X, 0),
    ("norm", X, -torch.inf, (0, 1)),
    ("norm", X, -1.5, 0),
    ("norm", X, {"dim": (1, 2), "dtype": DOUBLE}),
    ("logsumexp", SCALAR, 0),
    ("logsumexp", X.long(), 1),
    ("cumsum", X, {"axis": 1}),
    ("cumsum", SCALAR, 0),
    ("cumsum", X.half(), 1, {"dtype": DOUBLE}),
    ("softmax", SCALAR, -1),
    ("softmax", X),
    ("softmax", X, 1, 3, DOUBLE),
    ("log_softmax", X[0], {"dtype": DOUBLE}),
    ("diff", X, 9),
    ("diff", X, 0),
    ("diff", X, {"dim": 0, "append": X}),
    ("layer_norm", X.bfloat16(), [4], tensor(4), tensor(4)),
    ("layer_norm", X[0, 0], (4,), None, tensor(4), 0.5),
    ("mse_loss", SCALAR, SCALAR + 1),
    ("mse_loss", X, X[0], {"reduction": "none"}),
    ("mse_loss", X, X.flip(0), {"weight": X.abs()}),
    ("cross_entropy", X[0], torch.tensor([1, 3, 1]), {"ignore_index": 1}),
    ("cross_entropy", X[0], torch.tensor([1, 1, 1]), {"ignore_index": 1}),
    ("cross_entropy", X[0, 0], torch.tensor([2]), {"reduction": "none"}),
    ("cross_entropy", tensor(0, 3), torch.zeros(0).long(), {"reduction": "sum"}),
    ("cross_entropy", torch.tensor([[0, -torch.inf, 1]]), torch.tensor([2])),
    ("binary_cross_entropy_with_logits", 100 * X, (X > 1).float()),
    ("binary_cross_entropy_with_logits", X, X.sigmoid(), X.abs().double()),
    ("conv1d", X, tensor(5, 3, 2), None, (1,), "valid", [3]),
    ("conv1d", X[0], tensor(6, 1, 4), tensor(6), {"padding": "same", "dilation": 3, "groups": 3}),
    ("conv1d", X, tensor(1, 3, 1), {"stride": 9, "padding": 6}),
    ("avg_pool1d", X, (3,), (), (1,)),
    ("avg_pool1d", X[0], 3, 2, {"ceil_mode": True}),
    ("avg_pool1d", X, 5, 2, {"ceil_mode": True}),
    ("max_pool1d", X, 2, {"return_indices": True}),
    ("max_pool1d", X.round(), 3, 1, 1, {"return_indices": True}),
    ("max_pool1d", X.log(), 2, 3, 1, {"ceil_mode": True}),
    ("embedding", torch.tensor(2), X[0]),
    ("embedding", torch.tensor([[2, 0]], dtype=torch.int32), X[0].T, -1),
    ("histc", X),
    ("histc", torch.arange(11.0), 5, 0, 10),
    ("histc", torch.full((4,), 2.0), 3),
    ("histc", X.log(), 4, -1, 1),
    ("histc", tensor(0), 3),
    ("histc", tensor(99_999), 5000, {"min": -4.0, "max": 4.0}),
    ("topk", SCALAR, 1),
    ("topk", X, 0),
    ("topk", X.log(), 4),
    ("topk", X.round(), 2, 1, False),
    ("topk", tensor(3, 9000).round(), 2500),
    ("partition", X.log().flatten(), 0),
    ("matmul", X[0, 0], X[1, 1]),
    ("matmul", X, X[0, 0]),
    ("matmul", X[0, :, 0], X[1]),
    ("matmul", X[0], X.mT),
    ("matmul", X[:, None], X.mT),
    ("matmul", tensor(0, 3, 4), X[0].T),
    ("linear", X[0, 0], X[1]),
    ("linear", X, X[0, 0]),
    ("linear", X[0], X[1], SCALAR),
    ("linear", X[0], X[1], tensor(3, 3)),
    ("linear", tensor(2, 0), tensor(3, 0), tensor(3)),
    ("tensordot", X, X[0]),
    ("tensordot", X, X[0], 0),
    ("tensordot", torch.tensor([[torch.inf]]), torch.tensor([[2.0], [-1.0]]), 1),
    ("tensordot", X, X, 3 * ONE),
    ("tensordot", X, X[:, :1], [[-2, 0], [1, 0]]),
    ("tensordot", X, X, torch.tensor([[0, 2], [0, 2]])),
    ("moving_sum", X, 10**6),
    ("stencil1d", X[0, 0], tensor(41), 0),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("call", CALLS, ids=lambda x: x[0])
def test_gives_the_namesakes_result(call, device):
    name, *arguments = call
    options = arguments.pop() if isinstance(arguments[-1], dict) else {}

    def there(x):
        return x.to(device) if torch.is_tensor(x) else x

    actual = getattr(tad.ops, name)(
        *map(there, arguments), **{k: there(x) for k, x in options.items()}
    )
    expected = getattr(plain, name)(*arguments, **options)
    assert type(actual) is type(expected)
    torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)


def test_softmax_takes_a_dtype_in_the_place_where_torch_has_it():
    torch.testing.assert_close(tad.ops.softmax(X, 1, DOUBLE), torch.softmax(X, 1, DOUBLE))


def test_every_op_has_a_row():
    tested = {row.name.split("-")[0] for row in ROWS}
    assert set(tad.ops.__all__) - tested == {"clip_grad_norm_", "contiguous"}


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (("add", X, tensor(5)), ValueError, r"ops.add: .*\[5\] has size 5 on axis -1, where 4"),
        (("add", X.long(), 1), TypeError, "ops.add: it needs a float16.* torch.int64"),
        (("mul", X, X.cfloat()), TypeError, "ops.mul: .* complex"),
        (("mul", X, "2"), TypeError, "ops.mul: it takes tensors and real numbers, but got '2'"),
        (("exp", RANK_8[None]), ValueError, "ops.exp: a tensor may have 8 axes, but one has 9"),
        (("div", X, 2, {"rounding_mode": "floor"}), NotImplementedError, "rounding_mode"),
        (("relu", X, True), NotImplementedError, "inplace"),
        (("gelu", X, "quick"), ValueError, "approximate must be one of 'none', 'tanh'"),
        (("clamp", X), ValueError, "both None"),
        (("where", X, X, X), TypeError, "condition must be a bool tensor"),
        (("sum", X, 3), IndexError, "ops.sum: dim must be from -3 to 2, but is 3"),
        (("sum", X, (1, -2)), ValueError, "names an axis twice"),
        (("max", X, (0, 1)), TypeError, "ops.max: dim must be an integer"),
        (("argmax", tensor(2, 0), 1), IndexError, "ops.argmax: axis 1 .* is empty"),
        (("norm", X, "nuc"), NotImplementedError, "'nuc'"),
        (("dot", X, X), ValueError, "two vectors of one length"),
        (("layer_norm", X, [3]), ValueError, "must end with normalized_shape"),
        (("layer_norm", X, [4], tensor(1)), ValueError, r"weight must have shape \[4\]"),
        (("batch_norm", X[:1, :, 0], None, None, {"training": True}), ValueError, "more than one"),
        (("batch_norm", X, None, None), ValueError, "only training can do without"),
        (("mse_loss", X, X, {"reduction": "all"}), ValueError, "reduction must be one of"),
        (("cross_entropy", X[0], torch.tensor([0, 4, 1])), IndexError, "0 to 3 .* number 1 is 4"),
        (("cross_entropy", X[0], torch.tensor([0])), ValueError, r"must have shape \[3\]"),
        (("cross_entropy", X[0], torch.zeros(3).int()), TypeError, "int64 or floating"),
        (("cross_entropy", X[0], [0, 1, 2]), TypeError, "target must be a tensor, but is list"),
        (("cross_entropy", X, X, {"ignore_index": None}), TypeError, "ignore_index must be an"),
        (("mse_loss", X, 1.0), TypeError, "target must be a tensor, but is float"),
        (("softmax", [1.0]), TypeError, "input must be a tensor, but is list"),
        (("sub", X, tensor(5)), ValueError, "the shapes do not broadcast"),
        (("gt", X, tensor(5)), ValueError, "the shapes do not broadcast"),
        (("sum", RANK_8[None]), ValueError, "a tensor may have 8 axes"),
        (("dot", X[0, 0], X[0, 0].double()), TypeError, "must be float32"),
        (("max", X, 1, {"other": X}), TypeError, "neither dim nor keepdim"),
        (("diff", X, {"prepend": X[:1]}), ValueError, r"prepend must have shape \[2, 3, 4\]"),
        (("permute_copy", X, (0, 0, 1)), ValueError, "each of 3 axes once"),
        (("transpose_copy", X, 0, 3), IndexError, "dim must be from -3 to 2"),
        (("batch_norm", X, None, None, {"training": True, "eps": 0}), ValueError, "eps must be"),
        (("batch_norm", X, *torch.ones(2, 3).long()), TypeError, "running_mean must be floating"),
        (
            ("binary_cross_entropy_with_logits", X, X, {"pos_weight": tensor(5)}),
            ValueError,
            r"pos_weight must broadcast to \[2, 3, 4\]",
        ),
        (("conv1d", X, tensor(2, 2, 2)), ValueError, r"shape \[2, 2, 2\] for 3 channels"),
        (
            ("conv1d", X, tensor(2, 3, 5)),
            ValueError,
            "spans 5 elements, but the padded input has 4",
        ),
        (("conv1d", X, tensor(2, 3, 1), None, 2, "same"), ValueError, "needs a stride of 1"),
        (("conv1d", X, tensor(2, 3, 1), None, 0), ValueError, "stride must be from 1"),
        (("conv1d", X, tensor(2, 3, 1).double()), TypeError, "weight must be float32"),
        (("avg_pool1d", X, 3, 1, 2), ValueError, "at most half of kernel_size"),
        (("max_pool1d", X[0, 0], 2), ValueError, r"must be \[batch, channels, length\]"),
        (("stencil1d", X, [1.0, 2.0]), ValueError, "an odd number"),
        (("moving_sum", X, 0), ValueError, "window must be from 1"),
        (("embedding", torch.tensor([0, 3]), X[0]), IndexError, "0 to 2, but number 1 is 3"),
        (("embedding", torch.tensor([0]), X[0], 3), ValueError, "padding_idx must be from -3 to 2"),
        (("embedding", torch.tensor([0]), X[0], None, 1.0), NotImplementedError, "max_norm"),
        (("histc", X, 4, 2, 1), ValueError, "in order, but are 2 and 1"),
        (("topk", X, 2.0 * ONE), TypeError, "k must be an integer, but is 2.0"),
        (("add", X, X, {"alpha": "2"}), TypeError, "alpha must be a real number, but is '2'"),
        (("norm", X, X), TypeError, "p must be a real number"),
        (("topk", X, 5), ValueError, "k must be from 0 to 4, but is 5"),
        (("matmul", X, X), ValueError, r"inner sizes must be equal.* \[2, 3, 4\] and"),
        (("matmul", X, tensor(3, 4, 1)), ValueError, "the batches must broadcast"),
        (("matmul", X, SCALAR), ValueError, "both factors need an axis"),
        (("matmul", X, X.mT.double()), TypeError, "one dtype, but have torch.float32 and"),
        (("bmm", X, X[0].T), ValueError, r"\[batch, m, k\]"),
        (("linear", X, X[0].T), ValueError, r"a weight of \[n, k\]"),
        (("linear", X, X[0], tensor(3).double()), TypeError, "bias must be torch.float32"),
        (("linear", X, X[0], tensor(5)), ValueError, "do not broadcast"),
        (("tensordot", X, X, 4), ValueError, "dims must be from 0 to 3"),
        (("tensordot", X, X, ([0], [1])), ValueError, "axes 0 and 1 must have one size"),
        (("tensordot", X, X, ([0, 0], [0, 1])), ValueError, "names an axis twice"),
        (("partition", X, 0), ValueError, "a vector and one number"),
    ],
    ids=lambda x: x[0] if isinstance(x, tuple) else "",
)
def test_bad_input_is_named(call, kind, message):
    name, *arguments = call
    options = arguments.pop() if isinstance(arguments[-1], dict) else {}
    with pytest.raises(kind, match=message) as caught:
        getattr(tad.ops, name)(*arguments, **options)
    assert str(caught.value).startswith(f"ops.{name}: ")


SETTINGS = {
    "add: alpha": lambda x: tad.ops.add(X, X, alpha=x),
    "sub: alpha": lambda x: tad.ops.sub(X, X, alpha=x),
    "norm: p": lambda x: tad.ops.norm(X, x),
    "var: correction": lambda x: tad.ops.var(X, correction=x),
    "layer_norm: eps": lambda x: tad.ops.layer_norm(X, [4], eps=x),
    "cross_entropy: label_smoothing": lambda x: tad.ops.cross_entropy(X, X, label_smoothing=x),
    "stencil1d: a weight in a list": lambda x: tad.ops.stencil1d(X, [x, 1 - 2 * x, x]),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_takes_a_tensor_but_never_drops_its_derivative(name):
    call, value = SETTINGS[name], torch.tensor(0.25)
    assert torch.equal(call(value), call(0.25))

    def hidden(outer):
        return torch.func.grad(lambda inner: inner * call(1 * outer).sum())(value)

    def with_a_tangent():
        with forward_ad.dual_level():
            call(forward_ad.make_dual(value, value))

    for differentiate in (
        lambda: call(value.clone().requires_grad_()),
        lambda: torch.func.grad(hidden)(value),
        with_a_tangent,
    ):
        with pytest.raises(TypeError, match=f"ops.{name} has no derivative"):
            differentiate()


@pytest.mark.cuda
@pytest.mark.sanitizer
def test_a_bad_class_spoils_its_own_row_on_a_gpu():
    x = torch.randn(4, 5, device="cuda", requires_grad=True)
    losses = tad.ops.cross_entropy(
        x, torch.tensor([0, 5, -1, 2**40], device="cuda"), reduction="none"
    )
    (gradient,) = torch.autograd.grad(losses.sum(), x)
    assert losses.isnan().tolist() == gradient.isnan().all(1).tolist() == [False, True, True, True]


@pytest.mark.cuda
@pytest.mark.sanitizer
def test_a_bad_index_spoils_its_own_row_on_a_gpu():
    table = torch.randn(3, 5, device="cuda", requires_grad=True)
    rows = tad.ops.embedding(torch.tensor([1, 3, -1, 2**40], device="cuda"), table)
    assert rows.isnan().all(1).tolist() == [False, True, True, True]
    assert torch.autograd.grad(rows.sum(), table)[0][:, 0].tolist() == [0, 1, 0]


def test_the_padding_row_has_no_derivative(device):
    table, indices = tensor(4, 3).to(device), torch.tensor([2, 0, 2, 3], device=device)
    expected = torch.autograd.functional.jacobian(lambda x: plain.embedding(indices, x, -2), table)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        actual = transform(lambda x: tad.ops.embedding(indices, x, -2))(table)
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("order", [2, 1, "inf"])
@pytest.mark.parametrize("limit", [0.5, 1e4])
def test_clipping(order, limit, device):
    found = []
    for library in (tad.ops, plain):
        parameters = [torch.zeros_like(x, device=device) for x in (X, SCALAR, X[0], X)]
        for parameter, gradient in zip(parameters, (X, SCALAR, X[1]), strict=False):
            parameter.grad = gradient.to(device, copy=True)
        total = library.clip_grad_norm_(iter(parameters), limit, order)
        found.append([total, *(x.grad for x in parameters)])
    torch.testing.assert_close(*found)
    parameters[0].grad[0] = torch.nan
    with pytest.raises(RuntimeError, match="is nan"):
        tad.ops.clip_grad_norm_(parameters, limit, order, error_if_nonfinite=True)
