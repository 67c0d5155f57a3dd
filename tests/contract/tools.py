"""Moving, comparing and watching, for the contract tests."""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .samples import Case
from .table import is_real

SMALL = Case(size=3, knots=3, flows=2)
MEDIUM = Case(size=111, batch=(2,), variant=1)


def moved(arguments, device="cpu", dtype=torch.float64, requires_grad=False):
    def move(value):
        if is_real(value):
            return value.detach().to(device, dtype, copy=True).requires_grad_(requires_grad)
        return value.to(device) if isinstance(value, torch.Tensor) else value

    return {name: move(value) for name, value in arguments.items()}


def error(actual, expected):
    """The largest error, relative to the largest value. NaN is infinitely wrong."""
    assert actual.shape == expected.shape
    if expected.numel() == 0:
        return 0.0
    difference = (actual.detach().cpu().double() - expected.detach().cpu()).abs()
    scale = expected.detach().abs().max().item() or 1.0
    return difference.nan_to_num(torch.inf).max().item() / scale


def assert_near(actual, expected, tolerance=1e-9):
    pairs = zip(tree_leaves(actual), tree_leaves(expected), strict=True)
    errors = [error(a, e) for a, e in pairs]
    assert max(errors) <= tolerance, errors


def assert_same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=False)


def scalar(results):
    """A nonlinear scalar, so that its second derivative also uses the op's first."""
    return sum((x + 0.01 * x * x).sum() for x in results)


def values_and_gradients(function, values, differentiate=True):
    leaves = [x.detach().requires_grad_(differentiate) for x in values]
    results = function(*leaves)
    gradients = torch.autograd.grad(scalar(results), leaves) if differentiate else ()
    return (*(x.detach() for x in results), *gradients)


@contextlib.contextmanager
def poisoned_outputs():
    """In this mode PyTorch fills each new, empty tensor with NaN."""
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


class RecordedOps(TorchDispatchMode):
    """Lists (name, results) for each call that reaches a tensorad kernel."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        results = op(*args, **(kwargs or {}))
        if op.namespace == "tensorad":
            self.calls.append((op._opname, results))
        return results
