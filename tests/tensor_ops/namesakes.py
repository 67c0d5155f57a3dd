"""`tad.ops` in plain PyTorch."""

from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": partial(torch.nn.functional.gelu, approximate="tanh"),
}


def _clamp_gives_its_input_a_tie():
    x = torch.zeros((), requires_grad=True)
    return torch.autograd.grad(x.clamp(min=0), x)[0].item() == 1


def clamp_with_ties_to_its_input(x, min=None, max=None):
    """PyTorch 2.11's choice of gradient at a bound or a NaN, for the releases with another."""
    result = torch.clamp(x, min, max).detach()
    low, high = -torch.inf if min is None else min, torch.inf if max is None else max
    for source, is_taken in [
        (x, (x >= low) & (x <= high)),
        (min, (x < low) & (True if max is None else low < high)),
        (max, (x > high) | (high < low)),
    ]:
        if torch.is_tensor(source):
            result = torch.where(is_taken, source.to(result.dtype), result)
    return result


class Plain:
    """The namesakes, and the few ops that have none."""

    clip_grad_norm_ = staticmethod(torch.nn.utils.clip_grad_norm_)
    clamp = staticmethod(
        torch.clamp if _clamp_gives_its_input_a_tie() else clamp_with_ties_to_its_input
    )

    def __getattr__(self, name):
        is_deprecated = name in ("tanh", "sigmoid")
        return getattr(torch if is_deprecated else torch.nn.functional, name, None) or getattr(
            torch, name
        )

    def axpy(self, alpha, x, y):
        return alpha * x + y

    def mul_add_relu(self, a, b, c):
        return torch.relu(a * b + c)

    def moving_sum(self, x, window):
        windows = torch.nn.functional.pad(x, (window, 0)).unfold(-1, window, 1)[..., 1:, :]
        return windows.sum(-1, dtype=x.dtype)

    def histc(self, x, *arguments, **options):
        """On a GPU, PyTorch's takes no halves."""
        return torch.histc(x.cpu(), *arguments, **options).to(x.device)

    def stencil1d(self, x, weights, iterations=1):
        half = len(weights) // 2
        for _ in range(iterations):
            x = (
                torch.nn.functional.pad(x, (half + 1, half)).unfold(-1, len(weights), 1)[..., 1:, :]
                @ weights
            )
        return x

    def partition(self, x, pivot):
        return x[torch.argsort(~(x < pivot), stable=True)], (x < pivot).sum()

    def topk(self, x, k, dim=-1, largest=True):
        """PyTorch's leaves the order of equal elements open."""
        found = x.sort(dim=dim, descending=largest, stable=True)
        return torch.return_types.topk(
            [each.narrow(dim, 0, k) if x.dim() else each for each in found]
        )

    def linear(self, *arguments, activation=None):
        return ACTIVATIONS[activation](torch.nn.functional.linear(*arguments))

    def matmul(self, a, b, bias=None, activation=None):
        return ACTIVATIONS[activation](a @ b if bias is None else a @ b + bias)

    def layer_norm_linear(self, x, norm_weight, norm_bias, weight, bias=None, eps=1e-5):
        return self.linear(
            self.layer_norm(x, x.shape[-1:], norm_weight, norm_bias, eps), weight, bias
        )

    def scaled_dot_product_attention(self, *arguments, **options):
        """Its fused kernels have no second derivative."""
        with sdpa_kernel(SDPBackend.MATH):
            return torch.nn.functional.scaled_dot_product_attention(*arguments, **options)

    def diagonal_matmul(self, diagonal, other):
        return torch.diag_embed(diagonal) @ other

    def banded_matmul(self, bands, other, upper):
        i, j = torch.meshgrid(
            [torch.arange(bands.shape[-1], device=bands.device)] * 2, indexing="ij"
        )
        band = upper + i - j
        is_stored = (band >= 0) & (band < bands.shape[-2])
        return bands[..., band * is_stored, j].where(is_stored, 0) @ other

    def triangular_matmul(self, packed, other, *, upper):
        n = other.shape[-min(other.dim(), 2)]
        indices = (torch.triu_indices if upper else torch.tril_indices)(n, n, device=packed.device)
        return self.coo_matmul(indices, packed, (n, n), other)

    def coo_matmul(self, indices, values, size, other):
        dense = values.new_zeros(*values.shape[:-1], size[0] * size[1])
        dense = dense.index_add(-1, indices[0] * size[1] + indices[1], values)
        return dense.unflatten(-1, size) @ other

    def solve_triangular(self, a, b, **options):
        """PyTorch's takes no halves."""
        wide = torch.promote_types(a.dtype, torch.float32)
        result = torch.linalg.solve_triangular(a.to(wide), b.to(wide), **options)
        return result if torch.is_autocast_enabled(a.device.type) else result.to(a.dtype)

    def contiguous(self, x):
        return x.clone(memory_format=torch.contiguous_format)


plain = Plain()
