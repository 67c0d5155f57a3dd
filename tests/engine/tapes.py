"""The engine's tape and PyTorch's behind one interface, and the comparison of the two."""

import torch

from tensorad_torch import engine

from ..contract.tools import error


def to_engine(x, device=None):
    """A copy. What is not a tensor stays as it is."""
    if not isinstance(x, torch.Tensor):
        return x
    return engine.tensor(x.detach(), device=device)


def to_torch(x):
    return torch.from_dlpack(x.clone()) if isinstance(x, engine.Tensor) else x


def assert_equal(actual, expected, **tolerances):
    """The dtypes too."""
    tolerances = tolerances or {"rtol": 0, "atol": 0}
    torch.testing.assert_close(
        to_torch(actual), to_torch(expected), check_device=False, equal_nan=True, **tolerances
    )


def as_list(results):
    return [results] if isinstance(results, (torch.Tensor, engine.Tensor)) else list(results)


def derivatives(function, values, order):
    """For each order from 0, a list of PyTorch tensors: the results, and then the gradients of a
    random quadratic in those of the order before. The values' type picks the tape."""
    is_engine = any(isinstance(x, engine.Tensor) for x in values)
    grad, place = (engine.grad, to_engine) if is_engine else (torch.autograd.grad, lambda x: x)
    leaves = [x.detach().requires_grad_() for x in values]
    levels = [as_list(function(*leaves))]
    generator = torch.Generator().manual_seed(3)
    for _ in range(order):
        total = 0
        for x in levels[-1] + leaves:
            weights = torch.randn(tuple(x.shape), generator=generator, dtype=torch.float64)
            if "float" in str(x.dtype):
                y = x * place(weights.to(x.device))
                total = total + (y + 0.01 * y * y).sum()
        levels.append(list(grad(total, leaves, create_graph=len(levels) < order)))
    return [[to_torch(x.detach()) for x in level] for level in levels]


def assert_same_derivatives(ours, theirs, values, order, device, tolerance=1e-9):
    """`values` are PyTorch's, on the CPU, where the reference runs."""
    actual = derivatives(ours, [to_engine(x, device) for x in values], order)
    expected = derivatives(theirs, values, order)
    for level, (found, truth) in enumerate(zip(actual, expected, strict=True)):
        for x, y in zip(found, truth, strict=True):
            assert x.dtype == y.dtype
            assert error(x.double(), y.double()) <= tolerance, f"order {level}"
