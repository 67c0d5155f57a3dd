"""Convolutions of small whole numbers, whose sums are exact in any order."""

import random

import pytest
import torch

import tensorad_torch as tad

from ..contract.tools import poisoned_outputs
from .namesakes import plain
from .table import DTYPES

pytestmark = pytest.mark.filterwarnings("ignore:Using padding=")


def whole_numbers(*shape):
    return torch.randint(-2, 3, shape, dtype=torch.float64)


def assert_exact(x, weight, kind, device, **options):
    leaves = [each.requires_grad_() for each in (x, weight, whole_numbers(len(weight)))]
    exact = plain.conv2d(*leaves, **options)
    incoming = whole_numbers(*exact.shape)
    expected = [exact, *torch.autograd.grad(exact, leaves, incoming)]
    leaves = [each.detach().to(device, kind).requires_grad_() for each in leaves]
    with poisoned_outputs():
        result = tad.ops.conv2d(*leaves, **options)
        found = [result, *torch.autograd.grad(result, leaves, incoming.to(result))]
    for ours, theirs in zip(found, expected, strict=True):
        assert torch.equal(ours.cpu(), theirs.to(kind)), (x.shape, weight.shape, options)


@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.sanitizer), *range(1, 6)])
def test_random_settings(seed, kind, device):
    draw = random.Random(seed).randint
    for _ in range(40):
        groups, most = draw(1, 3), draw(1, 8)
        taps, stride, padding, dilation = (
            (draw(low, high), draw(low, high)) for low, high in [(1, 4), (1, 3), (0, 4), (1, 3)]
        )
        sides = [
            max((k - 1) * d + 1 - 2 * p, 1) + draw(0, 40)
            for k, d, p in zip(taps, dilation, padding, strict=True)
        ]
        weight = whole_numbers(groups * draw(1, most), draw(1, most), *taps)
        x = whole_numbers(draw(1, 3), groups * weight.shape[1], *sides)
        settings = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        assert_exact(x, weight, kind, device, **settings)


@pytest.mark.sanitizer
@pytest.mark.parametrize("kind", DTYPES, ids=str)
@pytest.mark.parametrize("taps", [3, 5, 7])
def test_small_square_filters(taps, kind, device):
    for x, filters, groups, padding in [
        ((2, 1, 16, 32), 1, 1, taps // 2),
        ((3, 5, 9, 27), 5, 5, (0, 8)),
        ((2, 4, 23, 7), 6, 2, (1, 0)),
    ]:
        weight = whole_numbers(filters, x[1] // groups, taps, taps)
        assert_exact(whole_numbers(*x), weight, kind, device, padding=padding, groups=groups)


@pytest.mark.parametrize("kind", [*DTYPES, "tf32"], ids=str)
@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        pytest.param((3, 20, 9, 13), (70, 20, 3, 3), {"padding": 1}, marks=pytest.mark.sanitizer),
        ((4, 128, 16, 16), (136, 64, 3, 3), {"padding": 1, "groups": 2}),
        ((5, 3, 37, 41), (64, 3, 7, 7), {"padding": 3, "stride": 2}),
        ((300, 40, 1, 1), (24, 40, 1, 1), {}),
    ],
    ids=str,
)
def test_many_channels(x, weight, options, kind, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", kind == "tf32")
    kind = torch.float32 if kind == "tf32" else kind
    assert_exact(whole_numbers(*x), whole_numbers(*weight), kind, device, **options)


@pytest.mark.cuda
@pytest.mark.parametrize(("allowed", "expected"), [(False, 1 + 2**-12), (True, 1)])
def test_pytorchs_tf32_switch_is_followed(allowed, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
    x, weight = torch.full((1, 8, 2, 2), 1 + 2**-12).cuda(), torch.eye(8).view(8, 8, 1, 1).cuda()
    assert tad.ops.conv2d(x, weight).unique().tolist() == [expected]


@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        ((3, 9, 11), (7, 3, 4, 2), {"padding": "same", "dilation": (1, 3)}),
        ((2, 1, 9, 11), (1, 1, 2, 5), {"padding": "valid", "stride": [2]}),
        ((2, 3, 32, 32), (8, 3, 16, 16), {"stride": 16}),
        ((2, 2, 5, 5), (2, 1, 1, 1), {"stride": 9, "padding": 6, "groups": 2}),
        ((1, 1, 40, 50), (1, 1, 31, 33), {"padding": 15}),
        ((70_000, 1, 2, 2), (1, 1, 2, 1), {}),
        ((70_000, 5, 1, 2), (5, 5, 1, 1), {}),
        ((0, 5, 4, 4), (6, 5, 3, 3), {}),
        ((0, 1, 4, 4), (1, 1, 3, 3), {}),
    ],
    ids=str,
)
def test_what_people_pass(x, weight, options, device):
    assert_exact(whole_numbers(*x), whole_numbers(*weight), torch.float32, device, **options)


def test_a_batch_that_is_taken_in_several_parts(device):
    x, weight = whole_numbers(7, 32, 64, 64), whole_numbers(8, 16, 3, 3)
    assert_exact(x, weight, torch.float32, device, padding=1, groups=2)


@pytest.mark.parametrize("channels", [4, 5])
def test_terms_that_float16_cannot_hold_may_cancel(channels, device):
    def full(value, *shape):
        return torch.full(shape, value, dtype=torch.float16, device=device, requires_grad=True)

    x, weight = full(128, 1, channels, 1, 1), full(128, channels, channels, 1, 1)
    result = tad.ops.conv2d(x, weight, full(-32768, channels))
    assert result.unique().tolist() == [16384 * (channels - 2)]

    x, signs = full(1, 1, channels, 1, 3), torch.tensor([4, -4]).to(x)
    result = tad.ops.conv2d(x, signs.expand(channels, channels, 1, 2), padding=(0, 1))
    assert not torch.autograd.grad(result, x, torch.full_like(result, 8192))[0].any()

    x = signs.repeat_interleave(1024 if device == "cpu" else 16384)
    result = tad.ops.conv2d(x.view(-1, 1, 1, 1).expand(-1, channels, 16, 16), weight)
    assert not torch.autograd.grad(result, weight, torch.ones_like(result))[0].any()


@pytest.mark.parametrize("height", [5, 2**62])
def test_the_raw_gradient_by_the_weights_needs_the_input(height):
    sizes, steps = (1, height, 1, 1, 1), (1, 0, 1)
    with pytest.raises(ValueError, match=r"by_weight needs input|the image's height"):
        torch.ops.tensorad._correlate_images_backward(
            torch.ones(4, 1, 1, 1, 1), None, None, *sizes, 2, *steps, *steps
        )


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize("stride", [1, 2])
def test_nan_reaches_only_the_windows_that_hold_it(stride, channels, device):
    """A run of lanes reads past the ends of its row, and a band past its last row."""
    x, weight = torch.randn(2, channels, 12, 22), torch.randn(channels, channels, 3, 3)
    x[0, 0, 4, -1] = x[1, 0, -1, 0] = torch.nan
    found = []
    for library, place in [(tad.ops, device), (plain, "cpu")]:
        leaves = [each.to(place).double().requires_grad_() for each in (x, weight)]
        result = library.conv2d(*leaves, None, stride, (0, 1))
        found.append([result, *torch.autograd.grad(result.sum(), leaves)])
    torch.testing.assert_close(*found, equal_nan=True, check_device=False)


X = torch.ones(2, 4, 5, 6)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((X[0, 0], X), ValueError, r"must be \[batch, channels, height, width\]"),
        ((X, X[:, :3]), ValueError, r"shape \[2, 3, 5, 6\] for 4 channels"),
        ((X, X[..., :0]), ValueError, "weight must be"),
        ((X, X, X), ValueError, r"bias must have shape \[2\]"),
        ((X[:, :, :4], X), ValueError, "spans 5 elements, but the padded input has 4"),
        ((X, X, None, (1, 2), "same"), ValueError, "needs a stride of 1"),
        ((X, X, None, (1, 0)), ValueError, "stride must be from 1"),
        ((X, X, None, 1, (1, 1, 1)), TypeError, "padding must be an integer"),
        ((X, X.double()), TypeError, "weight must be float32"),
    ],
)
def test_bad_input_is_named(arguments, kind, message):
    with pytest.raises(kind, match=f"^ops.conv2d: .*{message}"):
        tad.ops.conv2d(*arguments)
