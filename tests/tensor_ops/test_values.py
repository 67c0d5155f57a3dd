"""Values and gradients against PyTorch's in float64, at every size, dtype and layout."""

import pytest
import torch

import tensorad_torch as tad

from ..contract.tools import assert_same_bits, error, poisoned_outputs
from .namesakes import plain
from .table import DTYPES, ROWS, evaluate, every_row

every_dtype = pytest.mark.parametrize("kind", DTYPES, ids=lambda x: str(x)[6:])
# Either side of a chunk, a team, a tile and a span, along each axis.
SIZES = [(1, 1), (3, 7), (9, 8), (17, 33), (5, 111), (65, 128), (130, 63), (3, 3584), (1100, 5)]
LARGE_SIZES = [(2, 8193), (70_000, 2), (2, 70_000), (300, 520)]


def in_float64(tensors):
    return [x.double() if x.is_floating_point() else x for x in tensors]


def assert_as_good_as_pytorch(row, size, kind, device):
    """Its error may be twice PyTorch's own, or three times for a gradient, plus a floor."""
    tensors = row.tensors(size, dtype=kind)
    expected = evaluate(row, plain, in_float64(tensors))
    pytorchs = evaluate(row, plain, tensors)
    with poisoned_outputs():
        actual = evaluate(row, tad.ops, [x.to(device) for x in tensors])
    floor = {torch.float64: 256, torch.float32: 8}.get(kind, 1) * torch.finfo(kind).eps
    for factor, *results in zip((2, 3), actual, pytorchs, expected, strict=True):
        for ours, theirs, exact in zip(*results, strict=True):
            assert (ours.dtype, ours.device.type) == (theirs.dtype, device)
            if not exact.is_floating_point():
                assert torch.equal(ours.cpu(), exact), size
                continue
            fits = exact.to(kind).isfinite()
            assert not ours.cpu()[~fits].isfinite().any(), size
            ours, theirs, exact = (x.cpu().where(fits, 0) for x in (ours, theirs, exact))
            # Where the answer is zero, an error is relative to the inputs.
            offset = 0 if exact.abs().sum() > 1e-6 else 1
            ours, theirs, exact = (x.double() + offset for x in (ours, theirs, exact))
            allowed = factor * error(theirs, exact) + floor
            assert error(ours, exact) <= min(allowed, 0.2), size


@pytest.mark.sanitizer
@every_row
def test_a_small_size(row, device):
    assert_as_good_as_pytorch(row, (17, 33), torch.float32, device)
    assert_as_good_as_pytorch(row, (17, 40), torch.bfloat16, device)
    assert_as_good_as_pytorch(row, (17, 12), torch.float32, device)


@pytest.mark.sanitizer
@every_row
def test_a_size_that_is_split_between_blocks(row, device):
    assert_as_good_as_pytorch(row, (17_000, 2), torch.float32, device)


@pytest.mark.parametrize("largest", [pytest.param(True, marks=pytest.mark.sanitizer), False])
@pytest.mark.parametrize("k", [1, 100, 3000])
def test_topk_of_long_rows_with_ties(k, largest, device):
    x = torch.randn(2, 70_001).mul(2).round()
    x[1, ::9000] = torch.nan
    expected = plain.topk(x, k, largest=largest).indices
    assert torch.equal(tad.ops.topk(x.to(device), k, largest=largest).indices.cpu(), expected)


@every_dtype
@every_row
def test_sizes(row, kind, device):
    for size in SIZES + (LARGE_SIZES if kind.itemsize > 2 else []):
        assert_as_good_as_pytorch(row, size, kind, device)


WIDE = [x for x in ROWS if x.name in ("softmax--1", "log_softmax--1", "layer_norm", "cumsum--1")]
WIDE += [x for x in ROWS if x.name.startswith("cross_entropy-weights")]


@pytest.mark.parametrize("kind", [torch.float64, torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("row", WIDE, ids=str)
@pytest.mark.parametrize(
    "width",
    [
        *(2**power + more for power in (9, 10, 12, 14, 17, 18) for more in (0, 1, 8)),
        *(pytest.param(x, marks=pytest.mark.sanitizer) for x in (2056, 40_000, 300_001)),
    ],
)
def test_each_team_of_a_row(width, row, kind, device):
    assert len(WIDE) == 5
    assert_as_good_as_pytorch(row, (3, width), kind, device)


LOOKING_AHEAD = ("layer_norm", "mul-row", "var--1", "argmin-0", "cumsum-0", "avg_pool1d-3-1-1")
LOOKING_AHEAD += ("conv1d-padding=7", "conv1d-padding=same")


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("size", "kind"),
    [
        pytest.param((1100, 1024), torch.float32, marks=pytest.mark.sanitizer),
        ((270, 8192), torch.float32),
        ((300, 8189), torch.float64),
        ((2200, 1024), torch.bfloat16),
        ((70_000, 16), torch.float32),
    ],
    ids=str,
)
@pytest.mark.parametrize("row", [x for x in ROWS if x.name.startswith(LOOKING_AHEAD)], ids=str)
def test_teams_that_fetch_their_next_turn(row, size, kind):
    assert_as_good_as_pytorch(row, size, kind, "cuda")


@pytest.mark.parametrize("bins", [7, 100, 3000, 9000])
@pytest.mark.parametrize(("low", "high"), [(-1.3, 2.9), (0, 3e-25), (-7e22, 1e23)])
def test_histc_at_the_edges_of_its_bins(low, high, bins, dtype, device):
    edges = torch.linspace(low, high, bins + 1, dtype=dtype)
    x = torch.cat([edges, edges.nextafter(edges[:1]), edges.nextafter(edges[-1:])]).repeat(7)
    start, end = edges[0], edges[-1]
    places = ((x - start) * bins / (end - start).expand_as(x).clone()).long().clamp(max=bins - 1)
    counts = tad.ops.histc(x.to(device), bins, low, high)
    assert counts.tolist() == places.bincount(minlength=bins).tolist()


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("size", [(0, 5), (5, 0)], ids=str)
@pytest.mark.parametrize("row", [x for x in ROWS if not x.needs_elements], ids=str)
def test_empty(row, size, device):
    tensors = row.tensors(size, device)
    with poisoned_outputs():
        actual = evaluate(row, tad.ops, tensors)
    expected = evaluate(row, plain, [x.cpu() for x in tensors], materialize_grads=True)
    torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)


def misaligned(offset):
    return lambda x: x.new_empty(x.numel() + offset)[offset:].view(x.shape).copy_(x)


def reversed_axes(x):
    order = [*reversed(range(x.dim()))]
    return x.permute(order).contiguous().permute(order)


def repeated(x):
    return x[:1].expand(x.shape) if x.dim() > 1 else x


LAYOUTS = {
    "transposed": reversed_axes,
    "stepped": lambda x: torch.stack([x, x], -1)[..., 1],
    "expanded": repeated,
    **{f"offset {i}": misaligned(i) for i in range(1, 8)},
}


# Layouts reach only the drivers, so one row of each is enough for the sanitizers.
DRIVERS = ("mul-row", "where", "sum-0", "var--1-correction=0", "cumsum--1", "cumsum-0", "topk")
DRIVERS += ("layer_norm", "softmax-0", "transpose_copy-0-1", "conv1d-padding=7", "histc-16--2-2")
DRIVERS += ("embedding", "max_pool1d-3-1-1", "cross_entropy-reduction=mean", "partition")


@pytest.mark.parametrize(
    "row",
    [pytest.param(x, marks=[pytest.mark.sanitizer] if x.name in DRIVERS else []) for x in ROWS],
    ids=str,
)
def test_layouts(row, device):
    for kind, tolerance in [(torch.float64, 1e-11), (torch.float16, 1e-2)]:
        tensors = row.tensors((19, 72), device, kind)
        before = [x.clone() for x in tensors]
        for name, layout in LAYOUTS.items():
            actual = evaluate(row, tad.ops, tensors, layout)
            expected = evaluate(row, tad.ops, tensors, lambda x: layout(x).contiguous().clone())  # noqa: B023
            torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, msg=name)
        assert_same_bits(tensors, before)


SPECIAL = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    3.0,
    -2.5,
    100.0,
    -100.0,
    1e-30,
    1e6,
    torch.inf,
    -torch.inf,
    torch.nan,
]


def assert_as_pytorch(name, *arguments, device, **options):
    found = []
    for library, place in [(tad.ops, device), (plain, "cpu")]:
        given = [
            x.detach().to(place).requires_grad_() if torch.is_tensor(x) else x for x in arguments
        ]
        result = getattr(library, name)(*given, **options)
        result = result[0] if isinstance(result, tuple) else result
        leaves = [x for x in given if torch.is_tensor(x)]
        gradients = torch.autograd.grad(result.sum(), leaves) if result.requires_grad else ()
        if name == "var":  # where it is NaN, PyTorch's gradient is partly infinite
            gradients = [x.where(x.isfinite(), torch.nan) for x in gradients]
        found.append([result, *gradients])
    torch.testing.assert_close(*found, equal_nan=True, check_device=False)


@every_dtype
@pytest.mark.parametrize(
    "name", ["neg", "abs", "exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "relu"]
)
def test_special_values_of_one_input(name, kind, device):
    assert_as_pytorch(name, torch.tensor(SPECIAL, dtype=kind), device=device)


@pytest.mark.parametrize(
    "name", ["add", "mul", "div", "pow", "maximum", "minimum", "clamp", "eq", "ne", "lt", "ge"]
)
def test_special_values_of_two_inputs(name, dtype, device):
    a, b = torch.meshgrid([torch.tensor(SPECIAL, dtype=dtype)] * 2, indexing="ij")
    assert_as_pytorch(name, a, b, device=device)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize(
    "name",
    [
        "sum",
        "amax",
        "amin",
        "max",
        "argmax",
        "argmin",
        "var",
        "logsumexp",
        "cumsum",
        "softmax",
        "log_softmax",
    ],
)
def test_special_rows(name, dim, dtype, device):
    x = torch.randn(8, 70, dtype=dtype)
    x[0], x[1], x[2, 3], x[3, 40], x[4, [50, 9]] = (
        -torch.inf,
        0.25,
        -torch.inf,
        torch.inf,
        torch.nan,
    )
    x[5, [7, 23, 66]], x[6] = 9.0, x[6] * 300
    assert_as_pytorch(name, x if dim else x.T.contiguous(), dim, device=device)


@pytest.mark.parametrize("width", [3, 7, 100, 3000, 70_000])
def test_a_level_row_is_normalised_to_zero(width, device):
    x = torch.tensor([[3.3], [1000.1], [-10_000.1], [1e6 + 0.1]], device=device).repeat(1, width)
    cotangent = torch.randn_like(x)
    y = tad.ops.layer_norm(x.requires_grad_(), [width])
    assert not y.any()
    exact = (cotangent - cotangent.mean(1, keepdim=True)).double() / 1e-5**0.5
    assert error(torch.autograd.grad(y, x, cotangent)[0], exact) < 1e-4
    assert not tad.ops.batch_norm(x.T, None, None, training=True).any()


@pytest.mark.parametrize("dim", [0, 1])
def test_a_large_mean_cancels_nothing(dim, device):
    x = (1e4 + torch.randn(3000, 3000, device=device)).float()
    assert error(tad.ops.var(x, dim), x.double().var(dim)) < 2e-7
    exact = plain.layer_norm(x.double(), [3000])
    assert error(tad.ops.layer_norm(x, [3000]), exact) <= 2 * error(
        plain.layer_norm(x, [3000]), exact
    )


@pytest.mark.parametrize("kind", DTYPES[2:], ids=str)
def test_every_half_converts_as_in_pytorch(kind, device):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16, device=device).view(kind)
    for factor in (1.0, 0.75, 3.0, 1 + 2**-8, 1 + 2**-11):
        expected = (every.float() * factor).to(kind)
        torch.testing.assert_close(
            tad.ops.mul(every, factor), expected, rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("name", ["sin", "cos", "tanh"])
def test_functions_keep_their_relative_accuracy(name, dtype, device):
    sizes = torch.cat([torch.logspace(-20, 7, 20_000), torch.arange(1, 9000) * (torch.pi / 2)])
    x = torch.cat([sizes, -sizes]).to(dtype)
    ratio = getattr(tad.ops, name)(x.to(device)).cpu() / getattr(torch, name)(x.double())
    assert (ratio - 1).abs().max() < 4 * torch.finfo(dtype).eps


def test_reference_values(device):
    x, y = (torch.tensor(v, device=device, requires_grad=True) for v in (3.0, 4.0))
    value = tad.ops.add(tad.ops.mul(x, y), x)
    assert [float(v.detach()) for v in (value, *torch.autograd.grad(value, [x, y]))] == [15, 5, 3]

    def cubic(w):
        return tad.ops.mul(tad.ops.pow(w[0], 2), w[1])

    assert torch.func.hessian(cubic)(torch.tensor([2.0, 3.0], device=device))[0].tolist() == [6, 4]

    ramp = torch.arange(8.0, device=device)
    correlated = tad.ops.conv1d(ramp[None, :6], ramp[None, None, :3], padding=2)
    assert correlated[0, 2:].tolist() == [5, 8, 11, 14, 5, 0]
    assert tad.ops.stencil1d(ramp[:6], [0, 0, 0, 1, 2]).tolist() == [5, 8, 11, 14, 5, 0]
    assert tad.ops.moving_sum(ramp, 3).tolist() == [0, 1, 3, 6, 9, 12, 15, 18]

    def matrix(*rows):
        return torch.tensor(rows, dtype=torch.float64, device=device)

    bias = matrix(0, 0).requires_grad_()
    hidden = tad.ops.relu(matrix(1, 2) @ matrix([1, 0, 1], [0, 1, 1]))
    output = tad.ops.sigmoid(tad.ops.add(hidden @ matrix([1, -1], [0, 1], [1, 0]), bias))
    loss = tad.ops.mse_loss(output, matrix(1, 0))
    assert loss.item() == pytest.approx(0.26738507, abs=1e-8)
    assert torch.autograd.grad(loss, bias)[0].tolist() == pytest.approx(
        [-0.00031769, 0.14373484], abs=1e-8
    )
