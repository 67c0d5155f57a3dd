"""Multi-head attention."""

import torch
from torch import Tensor

from .. import ops
from ..ops._attention import CAUSAL_FROM_FIRST, NOT_CAUSAL, additive, attend, attention_weights

_LABEL = "nn.MultiheadAttention"


class MultiheadAttention(torch.nn.MultiheadAttention):
    """Its memory is linear in the lengths only with `need_weights=False`, and without dropout.

    `is_causal` needs no `attn_mask`. As in PyTorch, one that comes with it must be the causal mask.
    """

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        self._check_inputs(query, key, value)
        is_batched = query.dim() == 3
        q, k, v = (self._by_head(x) for x in self._projected(query, key, value))
        mask = self._mask(q, k.shape[2], is_batched, attn_mask, key_padding_mask)
        causal = CAUSAL_FROM_FIRST if is_causal and attn_mask is None else NOT_CAUSAL
        if self.bias_k is not None or self.add_zero_attn:
            k, v, mask = self._with_extra_keys(q, k, v, mask, causal)
            causal = NOT_CAUSAL
        elif is_causal and key_padding_mask is None and not need_weights:
            mask, causal = None, CAUSAL_FROM_FIRST

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = torch.nn.functional.dropout(attention_weights(q, k, mask, causal), dropout)
            heads = ops.matmul(weights, v)
            weights = ops.mean(weights, 1) if average_attn_weights else weights
            weights = weights if is_batched else weights[0]
        else:
            heads = attend(q, k, v, mask, causal, dropout_p=dropout)
        joined = heads.transpose(1, 2) if self.batch_first else heads.permute(2, 0, 1, 3)
        joined = joined.reshape(query.shape)
        return ops.linear(joined, self.out_proj.weight, self.out_proj.bias), weights

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        if any(x.is_nested for x in (query, key, value)):
            raise NotImplementedError(
                f"{_LABEL}: nested tensors are not supported; pad them, or give a "
                "TransformerEncoder enable_nested_tensor=False"
            )
        batch = 0 if self.batch_first else 1
        if (
            query.dim() not in (2, 3)
            or key.dim() != query.dim()
            or key.shape[:-1] != value.shape[:-1]
            or [x.shape[-1] for x in (query, key, value)] != [self.embed_dim, self.kdim, self.vdim]
            or (query.dim() == 3 and query.shape[batch] != key.shape[batch])
        ):
            axes = "batch, length" if self.batch_first else "length, batch"
            raise ValueError(
                f"{_LABEL}: query, key and value must be [{axes}, features] or [length, features], "
                f"with {self.embed_dim}, {self.kdim} and {self.vdim} features, "
                f"but the shapes are {[list(x.shape) for x in (query, key, value)]}"
            )

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        weights: tuple[Tensor, ...]
        if not self._qkv_same_embed_dim:
            weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        elif query is key and key is value:
            return ops.linear(query, self.in_proj_weight, self.in_proj_bias).chunk(3, -1)
        else:
            weights = self.in_proj_weight.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        return tuple(
            ops.linear(*each) for each in zip((query, key, value), weights, biases, strict=True)
        )

    def _by_head(self, x: Tensor) -> Tensor:
        """[batch, heads, length, head_dim]"""
        x = x[None] if x.dim() == 2 else x if self.batch_first else x.transpose(0, 1)
        return x.view(*x.shape[:2], self.num_heads, self.head_dim).transpose(1, 2)

    def _mask(
        self, q: Tensor, keys: int, is_batched: bool, by_pair: Tensor | None, by_key: Tensor | None
    ) -> Tensor | None:
        """Their sum, as a term of the scores. In both, True hides a key."""
        batch, heads, queries, _ = q.shape

        def term(name: str, mask: Tensor, *shapes: tuple[int, ...]) -> Tensor:
            if not any(mask.shape == shape for shape in shapes):
                allowed = " or ".join(str(list(shape)) for shape in shapes)
                raise ValueError(
                    f"{_LABEL}: {name} must have shape {allowed}, but has {list(mask.shape)}"
                )
            return additive(
                ~mask if mask.dtype is torch.bool else mask, q.dtype, f"{_LABEL}: {name}"
            )

        if by_pair is not None:
            by_pair = term("attn_mask", by_pair, (queries, keys), (batch * heads, queries, keys))
            by_pair = torch.unflatten(by_pair, 0, (batch, heads)) if by_pair.dim() == 3 else by_pair
        if by_key is None:
            return by_pair
        by_key = term("key_padding_mask", by_key, (batch, keys) if is_batched else (keys,))
        by_key = by_key.view(batch, 1, 1, keys)
        return by_key if by_pair is None else ops.add(by_pair, by_key)

    def _with_extra_keys(
        self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: int
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Those of `add_bias_kv` and `add_zero_attn`. Every query sees them."""
        batch, heads, keys, depth = k.shape
        if causal:
            sees = additive(
                q.new_ones((q.shape[2], keys), dtype=torch.bool).tril(), q.dtype, _LABEL
            )
            mask = sees if mask is None else ops.add(mask, sees)

        def extended(x: Tensor, bias: Tensor | None) -> Tensor:
            if bias is not None:
                x = torch.cat([x, bias.to(x).view(heads, 1, depth).expand(batch, -1, -1, -1)], 2)
            return torch.nn.functional.pad(x, (0, 0, 0, int(self.add_zero_attn)))

        k, v = extended(k, self.bias_k), extended(v, self.bias_v)
        return k, v, None if mask is None else torch.nn.functional.pad(mask, (0, k.shape[2] - keys))
