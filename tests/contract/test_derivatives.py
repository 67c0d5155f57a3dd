"""A derivative is right, to the row's order, or it raises. It is never silently zero."""

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap

from .samples import Case
from .table import bind, every_function, every_row, is_real, rows_of_order
from .tools import SMALL, RecordedOps, assert_near, error, moved, scalar

every_variant = pytest.mark.parametrize("variant", range(4))


def along_random_plane(function, arguments):
    """The op as a function of two numbers, each of which moves every real argument."""
    function, values = bind(function, arguments)
    generator = torch.Generator().manual_seed(2)
    axes = [0.1 * x * torch.randn(2, *x.shape, generator=generator).to(x) for x in values]
    return lambda p: function(
        *(x + p[0] * a + p[1] * b for x, (a, b) in zip(values, axes, strict=True))
    )


def compare(transform, row, arguments, device, dtype=torch.float64, tolerance=1e-9):
    origin = torch.zeros(2, dtype=torch.float64)
    ours = along_random_plane(row.call, moved(arguments, device, dtype))
    theirs = along_random_plane(row.expected, arguments)
    actual = transform(lambda p: scalar(ours(p)))(origin.to(device, dtype))
    assert_near(actual, transform(lambda p: scalar(theirs(p)))(origin), tolerance)


def conditioned(row, variant, device):
    """The op with arguments of order 1, which finite differences need."""
    function, values = bind(row.call, moved(row.sample(SMALL._replace(variant=variant)), device))
    scales = [x.abs().max() for x in values]

    def scaled(*units):
        return function(*(x * scale for x, scale in zip(units, scales, strict=True)))

    return scaled, [(x / scale).requires_grad_() for x, scale in zip(values, scales, strict=True)]


@rows_of_order(1)
@pytest.mark.parametrize("variant", [0, 3])
def test_gradcheck(row, variant, device):
    assert gradcheck(
        *conditioned(row, variant, device),
        check_forward_ad=True,
        check_batched_grad=True,
        check_batched_forward_grad=True,
    )


@rows_of_order(2)
@pytest.mark.parametrize("variant", [0, 3])
def test_gradgradcheck(row, variant, device):
    assert gradgradcheck(
        *conditioned(row, variant, device), check_fwd_over_rev=True, check_batched_grad=True
    )


@rows_of_order(1)
@every_variant
@pytest.mark.parametrize("transform", [grad, jacrev, jacfwd])
def test_first_order_transforms(row, variant, transform, device):
    compare(transform, row, row.sample(SMALL._replace(variant=variant, batch=(2,))), device)


def double_backward(function):
    return lambda p: torch.autograd.functional.hessian(function, p)


def hessian_vector_product(function):
    """Differentiates a second-order op by its direction, which is still second order."""
    return lambda p: torch.autograd.functional.hvp(function, p, torch.ones_like(p))[1]


def duals_through_plain_backward(function):
    def tangent_of_gradient(p):
        with forward_ad.dual_level():
            x = forward_ad.make_dual(p.clone().requires_grad_(), torch.ones_like(p))
            return forward_ad.unpack_dual(torch.autograd.grad(function(x), x)[0]).tangent

    return tangent_of_gradient


SECOND_ORDER = {
    "hessian": hessian,
    "jacfwd-jacfwd": lambda f: jacfwd(jacfwd(f)),
    "jacrev-jacfwd": lambda f: jacrev(jacfwd(f)),
    "jacrev-jacrev": lambda f: jacrev(jacrev(f)),
    "double-backward": double_backward,
    "hvp": hessian_vector_product,
    "dual-backward": duals_through_plain_backward,
}
every_second_order = pytest.mark.parametrize("transform", SECOND_ORDER.values(), ids=SECOND_ORDER)


@rows_of_order(2)
@every_second_order
@pytest.mark.parametrize("variant", [1, 2])
def test_second_order_transforms(row, variant, transform, device):
    compare(transform, row, row.sample(SMALL._replace(variant=variant, batch=(2,))), device)


@pytest.mark.sanitizer
@rows_of_order(2)
def test_second_order_in_float32(row, device):
    arguments = row.sample(SMALL._replace(size=min(130, row.largest // 16), flows=4))
    compare(hessian, row, arguments, device, torch.float32, tolerance=2e-4)


@rows_of_order(2)
def test_second_derivative_of_op_plus_square(row, device):
    """If the op dropped out of the second derivative, the square would hide it from autograd."""
    compare(
        lambda f: double_backward(lambda p: f(p) + (p**2).sum()), row, row.sample(SMALL), device
    )


@every_row
@pytest.mark.parametrize("transform", [jacrev, jacfwd])
def test_one_order_more_raises(row, transform, device):
    plane = along_random_plane(row.call, moved(row.sample(SMALL), device))

    def function(p):
        return scalar(plane(p)) + (p**4).sum()

    for _ in range(row.order + 1):
        function = transform(function)
    with pytest.raises(NotImplementedError, match="derivatives go to order"):
        function(torch.zeros(2, dtype=torch.float64, device=device))


@every_row
def test_vmap_runs_one_batched_kernel(row, device):
    arguments = row.sample(SMALL._replace(batch=(2,)))
    placed = moved(arguments, device)
    for name in filter(lambda name: is_real(arguments[name]), arguments):
        x = arguments[name]
        stacked = torch.stack([x, x * 1.01, x * 0.99], -1)
        with RecordedOps() as recorded:
            actual = vmap(bind(row.call, placed, [name])[0], in_dims=-1)(stacked.to(device))
        assert [called for called, _ in recorded.calls].count(row.name) == 1
        expected = [row.expected(**arguments | {name: each}) for each in stacked.unbind(-1)]
        assert_near(actual, [torch.stack(results) for results in zip(*expected, strict=True)])


@pytest.mark.sanitizer
@every_function
def test_only_the_gradients_asked_for_are_computed(row, device, dtype):
    """Some masks have kernels of their own."""
    arguments = row.sample(Case(min(300, row.largest // 16)))
    function, values = bind(row.call, moved(arguments, device, dtype))
    reference, reference_values = bind(row.expected, moved(arguments, requires_grad=True))
    expected = torch.autograd.grad(scalar(reference(*reference_values)), reference_values)
    for i, truth in enumerate(expected):
        leaves = [x.detach().requires_grad_(k == i) for k, x in enumerate(values)]
        loss = scalar(function(*leaves))
        with RecordedOps() as recorded:
            (gradient,) = torch.autograd.grad(loss, leaves[i])
        ((_, results),) = recorded.calls
        assert sum(x is not None for x in results) == 1
        assert error(gradient, truth) < (1e-11 if dtype == torch.float64 else 2e-5)


@every_function
def test_one_tangent_at_a_time(row, device):
    arguments = row.sample(SMALL)
    for name in filter(lambda name: is_real(arguments[name]), arguments):
        direction = torch.randn_like(arguments[name])
        actual = jvp(*bind(row.call, moved(arguments, device), [name]), (direction.to(device),))
        expected = jvp(*bind(row.expected, arguments, [name]), (direction,))
        assert_near(actual[0], expected[0])
        # Together, since one result's tangent may be nothing but rounding error.
        assert_near(*(torch.cat([x.flatten() for x in each[1]]) for each in (actual, expected)))


@every_function
def test_each_result_alone_has_its_gradient(row, device):
    def gradient(function, arguments, i):
        plane = along_random_plane(function, arguments)
        return grad(lambda p: scalar(plane(p)[i : i + 1]))

    arguments = row.sample(SMALL._replace(variant=2))
    origin = torch.zeros(2, dtype=torch.float64)
    for i in range(row.outputs):
        actual = gradient(row.call, moved(arguments, device), i)(origin.to(device))
        assert_near(actual, gradient(row.expected, arguments, i)(origin))
