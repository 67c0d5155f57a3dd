"""A mixture of experts."""

from typing import Any

import torch
from torch import Tensor

from .. import ops
from .._checks import check_count
from ._layers import GELU, Linear

_LABEL = "nn.MixtureOfExperts"


class MixtureOfExperts(torch.nn.Module):
    """A router sends each token to `top_k` of the experts, and each runs on its own tokens alone.

    An expert is two linear layers with a GELU between them. A token's result is the sum of its
    experts' results, weighted by the router's probabilities. If `top_k` is above 1, those are
    scaled to add up to 1. No token is dropped.

    It returns that result and the load-balancing loss of Fedus, Zoph and Shazeer (2022): `experts`
    times the sum, over the experts, of their share of the choices times their mean probability.
    That is 1 when the load is even.

    The numbers of tokens are read on the host, so it waits for a GPU and is not for CUDA graphs.
    """

    def __init__(
        self,
        features: int,
        hidden_features: int,
        experts: int,
        top_k: int = 2,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        experts = check_count(_LABEL, "experts", experts)
        self.top_k = check_count(_LABEL, "top_k", top_k, 1, experts)
        self.router = Linear(features, experts, False, device, dtype)
        self.experts = torch.nn.ModuleList(
            torch.nn.Sequential(
                Linear(features, hidden_features, bias, device, dtype),
                GELU(),
                Linear(hidden_features, features, bias, device, dtype),
            )
            for _ in range(experts)
        )

    def extra_repr(self) -> str:
        return f"top_k={self.top_k}"

    def forward(self, input: Tensor) -> tuple[Tensor, Tensor]:
        features, count = self.router.in_features, len(self.experts)
        if input.shape[-1:] != (features,):
            raise ValueError(
                f"{_LABEL}: input must be [..., {features}], but has shape {list(input.shape)}"
            )
        tokens = input.reshape(-1, features)
        logits = self.router(tokens)
        shares = ops.softmax(logits, -1, dtype=torch.promote_types(logits.dtype, torch.float32))
        weights, chosen = ops.topk(shares, self.top_k)
        if self.top_k > 1:
            weights = ops.div(weights, ops.sum(weights, -1, True))

        choices = chosen.flatten()
        order = choices.argsort(stable=True)
        loads = choices.new_zeros(count).scatter_add(0, choices, torch.ones_like(choices))
        given = torch.split(ops.embedding(order // self.top_k, tokens), loads.tolist())
        results = torch.cat([expert(x) for expert, x in zip(self.experts, given, strict=True)])
        by_token = ops.embedding(order.argsort().view_as(chosen), results)
        mixed = ops.sum(ops.mul(by_token, weights[..., None]), 1).to(results.dtype)

        size = max(tokens.shape[0], 1)
        overlap = ops.sum(ops.mul(ops.div(ops.sum(shares, 0), size), loads))
        return mixed.view(input.shape), ops.mul(ops.div(overlap, size), count / self.top_k)
