"""Scaled dot-product attention."""

import math
from typing import Any

import torch
from torch import Tensor

from .._checks import may_vary
from .._library import ops as raw
from ._arguments import broadcast, factors, lowered, mismatch, stacked
from ._elementwise import add, eq, mul, where
from ._lines import reshaped_copy, softmax
from ._products import matmul
from ._public import public
from ._reductions import amax
from ._settings import real_number

# A causal query sees the keys up to its own place, which counts from the first or from the last.
NOT_CAUSAL, CAUSAL_FROM_FIRST, CAUSAL_FROM_LAST = 0, 1, 2
_SCALES_BY_DEPTH = 4
_LOWER_RIGHT = 2  # of PyTorch's CausalVariant
_LABEL = "scaled_dot_product_attention"


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """A query that sees no key gives zeros. Dropout and a trained mask hold every score."""
    for name, flag in [("is_causal", is_causal), ("enable_gqa", enable_gqa)]:
        if not isinstance(flag, bool):
            raise TypeError(f"ops.{_LABEL}: {name} must be a bool, but is {flag!r:.60}")
    if any(x.is_nested for x in (query, key, value)):
        raise NotImplementedError(f"ops.{_LABEL}: nested tensors are not supported; pad them")
    causal = CAUSAL_FROM_FIRST if is_causal else NOT_CAUSAL
    # The module that has this class is slow to import.
    if type(attn_mask).__name__ == "CausalBias":
        causal, attn_mask = _named_mask(attn_mask, query, key, is_causal), None
    dropout_p = real_number(_LABEL, "dropout_p", dropout_p)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"ops.{_LABEL}: dropout_p must be from 0 to 1, but is {dropout_p}")
    scale = None if scale is None else real_number(_LABEL, "scale", scale)
    query, key = factors(_LABEL, query, key)
    query, value = factors(_LABEL, query, value)
    if (
        min(query.dim(), key.dim(), value.dim()) < 2 + enable_gqa
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise mismatch(
            _LABEL,
            "it takes [..., queries, depth], [..., keys, depth] and [..., keys, width]",
            query,
            key,
            value,
        )
    if enable_gqa:
        if any(x.shape[-3] == 0 or query.shape[-3] % x.shape[-3] for x in (key, value)):
            raise mismatch(
                _LABEL,
                "it takes heads of queries that are a multiple of the others'",
                query,
                key,
                value,
            )
        if dropout_p or key.shape[-3] != value.shape[-3]:
            key, value = (
                x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value)
            )
    mask = (
        None if attn_mask is None else additive(attn_mask, query.dtype, f"ops.{_LABEL}: attn_mask")
    )
    return attend(query, key, value, mask, causal, scale, dropout_p, enable_gqa)


def _named_mask(mask: Any, query: Tensor, key: Tensor, is_causal: bool) -> int:
    """For `causal_upper_left` and `causal_lower_right` of `torch.nn.attention.bias`."""
    sizes = mask.seq_len_q, mask.seq_len_kv
    if is_causal or sizes != (*query.shape[-2:-1], *key.shape[-2:-1]):
        raise mismatch(_LABEL, f"it takes a causal bias for {sizes} without is_causal", query, key)
    return CAUSAL_FROM_LAST if mask.variant == _LOWER_RIGHT else CAUSAL_FROM_FIRST


def additive(mask: Tensor, dtype: torch.dtype, name: str) -> Tensor:
    """A mask as a term of the scores, which are float32 for halves. True lets a query see a key."""
    wide = torch.promote_types(dtype, torch.float32)
    if mask.dtype is not torch.bool and not mask.is_floating_point():
        raise TypeError(f"{name} must be bool or floating, but is {mask.dtype}")
    own = mask
    if not torch.compiler.is_compiling() and not may_vary(mask):  # a copy would fill repeated axes
        own = mask[tuple(slice(None if stride else 1) for stride in mask.stride())]
    if mask.dtype is torch.bool:
        own = where(own, mask.new_zeros((), dtype=wide), -math.inf)
    return own.to(wide).expand(mask.shape)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: int,
    scale: float | None = None,
    dropout_p: float = 0.0,
    is_grouped: bool = False,
) -> Tensor:
    """The mask is additive. Axis -3 has the heads, if there is one."""
    query, key, value = lowered(query), lowered(key), lowered(value)
    own = 3 if is_grouped else 2
    try:
        outer = broadcast(query.shape[:-own], key.shape[:-own], value.shape[:-own])
        rows = (*outer, *query.shape[-own:-1])
        scores = (*rows, key.shape[-2])
        fits = mask is None or broadcast(scores, mask.shape) == scores
    except RuntimeError:
        fits = False
    if not fits:
        given = (query, key, value) if mask is None else (query, key, value, mask)
        raise mismatch(
            _LABEL, "it takes batches that broadcast, and a mask that fits the scores", *given
        )
    if dropout_p:
        weights = attention_weights(query.expand(*rows, -1), key, mask, causal, scale)
        return matmul(torch.nn.functional.dropout(weights, dropout_p), value)

    *batch, heads, queries = rows if len(rows) > 1 else (1, *rows)
    groups = max([x.shape[-3] if x.dim() > 2 else 1 for x in (key, value)])

    def by_head(x: Tensor, count: int, *last: int) -> Tensor:
        """Batches are joined first, since that may copy."""
        if x.dim() == 4 and not last and x.shape[:2] == (*batch, count):
            return x
        x = stacked(x.reshape(*[1] * (3 - x.dim()), *x.shape), batch, 3)
        return x.expand(-1, count, *(last or (-1, -1)))

    result: Tensor = raw._attend.default(
        by_head(query, heads),
        by_head(key, groups if heads else 0),
        by_head(value, groups if heads else 0),
        None if mask is None else by_head(mask, heads, queries, key.shape[-2]),
        causal + (_SCALES_BY_DEPTH if scale is None else 0),
        scale or 0.0,
    )[0]
    return result if len(batch) == 1 else reshaped_copy(result, (*rows, value.shape[-1]))


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, causal: int, scale: float | None = None
) -> Tensor:
    """Every query's weight on every key, for callers that need them whole."""
    queries, keys, dtype = query.shape[-2], key.shape[-2], lowered(query).dtype
    wide = torch.promote_types(dtype, torch.float32)
    with torch.autocast("cuda" if query.is_cuda else "cpu", enabled=False):
        scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
        scores = matmul(mul(query.to(wide), scale), key.to(wide).mT)
        if mask is not None:
            scores = add(scores, mask)
        if causal:
            sees = scores.new_ones((queries, keys), dtype=torch.bool)
            scores = where(
                sees.tril(0 if causal == CAUSAL_FROM_FIRST else keys - queries), scores, -math.inf
            )
        if keys == 0:
            return scores.to(dtype)
        is_blind = eq(amax(scores.detach(), -1, True), -math.inf)
        return where(is_blind, 0, softmax(where(is_blind, 0, scores), -1)).to(dtype)
