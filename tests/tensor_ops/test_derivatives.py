"""Derivatives of every order and mode, against finite differences and against PyTorch's."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, vmap

import tensorad_torch as tad

from ..contract.tools import RecordedOps
from .namesakes import plain
from .table import evaluate, every_differentiable_row, every_row

SIZE = (2, 3)


def reals(function):
    return lambda *x: tuple(y for y in function(*x) if y.is_floating_point())


@every_differentiable_row
def test_gradcheck(row, device):
    function, values = row.bind(tad.ops, row.tensors(SIZE, device))
    leaves = [x.requires_grad_() for x in values]
    modes = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(
        function, leaves, check_forward_ad=True, check_batched_forward_grad=True, **modes
    )
    assert torch.autograd.gradgradcheck(reals(function), leaves, check_fwd_over_rev=True, **modes)


def scalar_of(row, library, tensors):
    """Of one vector. The square of the input would hide a second derivative of zero."""
    function, values = row.bind(library, tensors)

    def total(flat):
        parts = flat.split([x.numel() for x in values])
        results = reals(function)(*(x.view(y.shape) for x, y in zip(parts, values, strict=True)))
        return sum((y + y * y).sum() for y in results) + flat.square().sum()

    return total, torch.cat([x.flatten() for x in values])


def by_backward(function, x):
    return torch.autograd.functional.hessian(function, x)


@every_differentiable_row
def test_transforms(row, device):
    tensors = row.tensors(SIZE, device)
    (ours, x), (theirs, _) = (scalar_of(row, library, tensors) for library in (tad.ops, plain))
    first, second = torch.autograd.functional.jacobian(theirs, x), by_backward(theirs, x)
    for transform in (grad, jacrev, jacfwd):
        torch.testing.assert_close(transform(ours)(x), first)
    for nested in (hessian(ours), jacfwd(jacfwd(ours)), jacrev(jacfwd(ours)), jacrev(jacrev(ours))):
        torch.testing.assert_close(nested(x), second)

    direction = torch.randn_like(x)
    with forward_ad.dual_level():  # a dual tensor through a plain backward
        leaf = x.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(ours(forward_ad.make_dual(leaf, direction)), leaf)
        torch.testing.assert_close(forward_ad.unpack_dual(gradient).tangent, second @ direction)

    def curvature(y):
        return grad(lambda z: grad(ours)(z) @ direction)(y) @ direction

    step = 1e-6 * direction
    third = (curvature(x + step) - curvature(x - step)) / 2e-6
    torch.testing.assert_close(grad(curvature)(x) @ direction, third, rtol=1e-5, atol=1e-5)


@every_row
def test_vmap(row, device):
    """Over each tensor alone, and over all of them."""
    samples = [row.tensors(SIZE, device) for _ in range(3)]
    count = len(samples[0])
    for mapped in [*({i} for i in range(count)), set(range(count))]:
        given = [
            [x if i in mapped else samples[0][i] for i, x in enumerate(each)] for each in samples
        ]
        stacked = [
            torch.stack([each[i] for each in given], -1) if i in mapped else samples[0][i]
            for i in range(count)
        ]
        dims = tuple(-1 if i in mapped else None for i in range(count))
        actual = vmap(lambda *x: row.call(tad.ops, *x), dims)(*stacked)
        results = [row.call(plain, *each) for each in given]
        if isinstance(actual, tuple):
            actual, results = actual[0], [x[0] for x in results]
        torch.testing.assert_close(actual, torch.stack(results))


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16], ids=str)
@every_differentiable_row
def test_a_differentiable_gradient_is_as_precise_as_a_fused_one(row, kind, device):
    tensors = row.tensors((5, 70), device, kind)
    expected = evaluate(row, tad.ops, tensors)[1]
    for actual, fused in zip(
        evaluate(row, tad.ops, tensors, create_graph=True)[1], expected, strict=True
    ):
        tolerance = 2 * torch.finfo(kind).eps
        torch.testing.assert_close(
            actual, fused, rtol=tolerance, atol=tolerance * fused.abs().max().item()
        )


@every_differentiable_row
def test_hessian_by_each_input_alone(row, device):
    """A backward op then leaves its other results out."""
    tensors = row.tensors(SIZE, device)

    def by_one(library, i):
        function, values = row.bind(library, tensors)
        return lambda x: sum(
            y.sin().sum() + x.square().sum()
            for y in reals(function)(*values[:i], x, *values[i + 1 :])
        )

    for i, x in enumerate(row.bind(plain, tensors)[1]):
        torch.testing.assert_close(hessian(by_one(tad.ops, i))(x), by_backward(by_one(plain, i), x))


@pytest.mark.parametrize(
    ("values", "kind", "order", "expected"),
    [
        ([6e4, -6e4, 0], torch.float16, 1, [1, -1, 0]),
        ([1e30, -1e-30], torch.float32, 1, [1, -1]),
        ([1e10, 1e-38], torch.float32, 3, [1, 0]),
        ([0, 2], torch.float32, -1, [0, 0]),
    ],
    ids=["overflow", "tiny share", "tiny share squared", "norm of zero"],
)
def test_a_norms_gradient_at_the_ends_of_the_range(values, kind, order, expected, device):
    x = torch.tensor(values, dtype=kind, device=device, requires_grad=True)
    for create_graph in (False, True):
        (gradient,) = torch.autograd.grad(tad.ops.norm(x, order), x, create_graph=create_graph)
        torch.testing.assert_close(gradient, x.new_tensor(expected))


@every_differentiable_row
def test_a_frozen_result_takes_a_trained_term_in_place(row, device):
    """Autograd refuses that of a view."""
    function, values = row.bind(tad.ops, row.tensors(SIZE, device))
    with torch.no_grad():
        result = function(*values)[0]
    term = torch.ones_like(result, requires_grad=True)
    result += 3 * term
    assert torch.equal(torch.autograd.grad(result.sum(), term)[0], 3 * term.detach())


@every_differentiable_row
def test_a_change_to_a_result_never_spoils_its_gradient_in_silence(row, device):
    function, values = row.bind(tad.ops, row.tensors(SIZE, device))
    leaves = [x.requires_grad_() for x in values]
    expected = torch.autograd.grad(function(*leaves)[0].sum(), leaves)
    try:
        found = torch.autograd.grad(function(*leaves)[0].add_(1).sum(), leaves)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)  # noqa: PT017
    else:
        torch.testing.assert_close(found, expected)


def test_a_variance_may_be_changed_in_place(device):
    x = torch.randn(5, 3, device=device, requires_grad=True)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.var(x, 0).add_(1).sqrt().sum(), x) for each in (tad.ops, plain))
    )


def test_training_does_not_change_the_gradient_of_an_earlier_evaluation(device):
    model, x = tad.nn.BatchNorm1d(3).to(device), torch.randn(5, 3, device=device)
    evaluated = model.eval()(x)
    model.train()(x + 10)
    (gradient,) = torch.autograd.grad(evaluated.sum(), model.weight)
    torch.testing.assert_close(gradient, x.sum(0) / (1 + model.eps) ** 0.5)


def test_weights_of_losses_have_gradients(device):
    x, y = torch.randn(2, 4, 3, dtype=torch.float64, device=device)
    weights = [torch.rand(3, dtype=torch.float64, device=device, requires_grad=True) for _ in "ab"]
    target = torch.tensor([2, -100, 0, 2], device=device)
    assert torch.autograd.gradcheck(
        lambda w: tad.ops.cross_entropy(x, target, w, label_smoothing=0.1), weights[:1]
    )
    assert torch.autograd.gradcheck(
        lambda a, b: tad.ops.binary_cross_entropy_with_logits(x, y.sigmoid(), a, pos_weight=b),
        weights,
    )


def test_a_broadcast_is_reduced_in_one_op_and_only_if_asked(device):
    x, w = (
        torch.randn(6, 5, device=device, requires_grad=True),
        torch.randn(5, device=device, requires_grad=True),
    )
    y = tad.ops.mul(x, w)
    for wanted, shapes in [([x, w], [(6, 5), (1, 5)]), ([w], [None, (1, 5)])]:
        with RecordedOps() as recorded:
            torch.autograd.grad(y, wanted, torch.randn_like(y), retain_graph=True)
        ((name, results),) = recorded.calls
        assert (name, [None if r is None else r.shape for r in results]) == (
            "_mul_backward",
            shapes,
        )


def test_only_what_a_rule_reads_is_saved(device):
    leaf = torch.randn(4, device=device, requires_grad=True)
    x = leaf * 1
    results = [
        tad.ops.mul(x, 2),
        tad.ops.add(x, x),
        tad.ops.exp(x),
        tad.ops.mean(x),
        tad.ops.sin(x),
    ]
    x.add_(1)
    (gradient,) = torch.autograd.grad(sum(y.sum() for y in results[:-1]), leaf)
    torch.testing.assert_close(gradient, 4.25 + leaf.exp())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        results[-1].sum().backward()
