"""Multi-head latent attention."""

from typing import Any

import torch
from torch import Tensor

from .. import ops
from .._checks import check_count
from ..ops._attention import CAUSAL_FROM_LAST, additive, attend
from ._layers import LayerNorm, Linear, is_plain

_LABEL = "nn.MultiheadLatentAttention"


class MultiheadLatentAttention(torch.nn.Module):
    """Causal self-attention whose keys and values come from one small latent for each token.

    It follows DeepSeek-V2 (2024), with a layer norm on the latent. Each head's query and key have
    `head_dim` features without a position, and `rotary_dim` that are turned by it. All heads share
    a key's turned features. The cache holds those and the latent, and no head's key or value.

    `forward` takes [batch, tokens, embed_dim] and the cache of the tokens before them, and returns
    the result and the cache of all: [batch, all tokens, latent_dim + rotary_dim]. In
    `key_padding_mask`, [batch, all tokens], True hides a token.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        latent_dim: int,
        head_dim: int | None = None,
        rotary_dim: int = 0,
        rotary_base: float = 10000.0,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_heads = heads = check_count(_LABEL, "num_heads", num_heads)
        if head_dim is None and embed_dim % heads:
            raise ValueError(
                f"{_LABEL}: without head_dim, embed_dim must be a multiple of num_heads, "
                f"but they are {embed_dim} and {heads}"
            )
        depth = embed_dim // heads if head_dim is None else head_dim
        self.head_dim = depth = check_count(_LABEL, "head_dim", depth)
        self.latent_dim = check_count(_LABEL, "latent_dim", latent_dim)
        self.rotary_dim, self.rotary_base = (
            check_count(_LABEL, "rotary_dim", rotary_dim, 0),
            rotary_base,
        )
        if rotary_dim % 2 or not rotary_base > 0:
            raise ValueError(
                f"{_LABEL}: rotary_dim must be even and rotary_base positive, "
                f"but they are {rotary_dim} and {rotary_base}"
            )
        self.query = Linear(embed_dim, heads * (depth + rotary_dim), False, device, dtype)
        self.compress = Linear(embed_dim, latent_dim + rotary_dim, False, device, dtype)
        self.norm = LayerNorm(latent_dim, device=device, dtype=dtype)
        self.key = Linear(latent_dim, heads * depth, False, device, dtype)
        self.value = Linear(latent_dim, heads * depth, False, device, dtype)
        self.output = Linear(heads * depth, embed_dim, False, device, dtype)

    def forward(
        self, input: Tensor, cache: Tensor | None = None, key_padding_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        self._check(input, cache, key_padding_mask)
        batch, tokens, _ = input.shape
        heads, depth, latent = self.num_heads, self.head_dim, self.latent_dim
        earlier = 0 if cache is None else cache.shape[1]
        compressed = self.compress(input)
        turn = self._turn(earlier, tokens, input)
        normed = self.norm(compressed[..., :latent]).to(compressed.dtype)
        added = torch.cat([normed, _turned(compressed[..., latent:], *turn)], -1)
        if cache is not None and cache.dtype is not added.dtype:
            raise TypeError(f"{_LABEL}: cache must be {added.dtype}, but is {cache.dtype}")
        cache = added if cache is None else torch.cat([cache, added], 1)

        query = (
            self.query(input).view(batch, tokens, heads, depth + self.rotary_dim).transpose(1, 2)
        )
        plain, turned = query[..., :depth], _turned(query[..., depth:], *turn)
        mask = key_padding_mask
        if mask is not None:
            mask = additive(~mask, query.dtype, _LABEL)[:, None, None]
        settings = mask, CAUSAL_FROM_LAST, (depth + self.rotary_dim) ** -0.5
        if earlier and is_plain(self.key, Linear) and is_plain(self.value, Linear):
            # The keys' matrix moves to the queries and the values' to the results, so that all
            # heads read the cache itself.
            query = torch.cat([self._for_each_head(plain, self.key.weight, False), turned], -1)
            mixed = attend(query, cache[:, None], cache[:, None, :, :latent], *settings)
            result = self._for_each_head(mixed, self.value.weight, True)
        else:
            key, value = (
                layer(cache[..., :latent])
                .view(batch, earlier + tokens, heads, depth)
                .transpose(1, 2)
                for layer in (self.key, self.value)
            )
            key = torch.cat([key, cache[:, None, :, latent:].expand(-1, heads, -1, -1)], -1)
            result = attend(torch.cat([plain, turned], -1), key, value, *settings)
        return self.output(result.transpose(1, 2).flatten(2)), cache

    def _check(self, x: Tensor, cache: Tensor | None, mask: Tensor | None) -> None:
        features, cached = self.query.in_features, self.compress.out_features
        if x.dim() != 3 or x.shape[2] != features:
            raise ValueError(
                f"{_LABEL}: input must be [batch, tokens, {features}], "
                f"but has shape {list(x.shape)}"
            )
        if cache is not None and (cache.dim() != 3 or cache.shape[::2] != (x.shape[0], cached)):
            raise ValueError(
                f"{_LABEL}: cache must be [{x.shape[0]}, tokens, {cached}], "
                f"but has shape {list(cache.shape)}"
            )
        shape = x.shape[0], x.shape[1] + (0 if cache is None else cache.shape[1])
        if mask is not None and (mask.dtype is not torch.bool or mask.shape != shape):
            raise ValueError(
                f"{_LABEL}: key_padding_mask must be bools of shape {list(shape)}, "
                f"but is {mask.dtype} of shape {list(mask.shape)}"
            )

    def _turn(self, first: int, tokens: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Cosines and sines, [tokens, rotary_dim / 2]. Far angles need float64."""
        options: dict[str, Any] = {"dtype": torch.float64, "device": like.device}
        powers = torch.arange(0, self.rotary_dim, 2, **options) / -max(self.rotary_dim, 1)
        places = torch.arange(first, first + tokens, **options)
        angles = ops.mul(places[:, None], ops.pow(self.rotary_base, powers))
        wide = torch.promote_types(like.dtype, torch.float32)
        return ops.cos(angles).to(wide), ops.sin(angles).to(wide)

    def _for_each_head(self, x: Tensor, weight: Tensor, from_latent: bool) -> Tensor:
        """Multiplies [batch, heads, tokens, features] by each head's part of a weight."""
        batch, heads, tokens, features = x.shape
        weight = weight.view(heads, self.head_dim, self.latent_dim)
        rows = x.transpose(0, 1).reshape(heads, batch * tokens, features)
        result = ops.bmm(rows, weight.mT if from_latent else weight)
        return result.view(heads, batch, tokens, result.shape[2]).transpose(0, 1)


def _turned(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """Feature i of the first half and of the second are a point, which turns by angle i."""
    a, b = x[..., : cosines.shape[1]], x[..., cosines.shape[1] :]
    first = ops.axpy(a, cosines, ops.mul(b, ops.neg(sines)))
    return torch.cat([first, ops.axpy(a, sines, ops.mul(b, cosines))], -1).to(x.dtype)
