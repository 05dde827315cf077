"""Attention: each token becomes a weighted average of the tokens it may look at.

    attention(Q, K, V) = softmax(Q·Kᵀ/√d)·V

A dot product of d unit-sized terms has size √d. Without the division softmax would saturate.
"""

import math

from ..core import Tensor, axes, check_split
from .activations import dropout
from .combine import where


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
    """Query (…, L, d), key (…, S, d) and value (…, S, e) give (…, L, e).

    A bool mask is True where a query *may* look. A float mask is added to the scores. With
    `enable_gqa`, a group of query heads shares each key and value.
    """
    if enable_gqa:
        heads = query.size(-3)
        check_split(heads, "query heads", key.size(-3))
        key, value = (x.repeat_interleave(heads // x.size(-3), -3) for x in (key, value))
    if is_causal:
        if attn_mask is not None:
            raise ValueError("give attn_mask or is_causal=True, not both")
        # True on and below the diagonal: a query may see itself and the keys before it.
        attn_mask = query._of(query.xp.tri(query.shape[-2], key.shape[-2], dtype=bool))
    if attn_mask is not None and attn_mask.dtype == bool:
        attn_mask = ~attn_mask  # here True allows, and for `as_penalty` it blocks
    penalty = None if attn_mask is None else as_penalty(attn_mask, query)
    return dropout(attention_weights(query, key, penalty, scale), dropout_p) @ value


def attention_weights(
    query: Tensor, key: Tensor, penalty: Tensor | None, scale: float | None = None
) -> Tensor:
    """softmax(scale·Q·Kᵀ + penalty), (…, L, S). A query that may look nowhere gets zeros."""
    scores = (query * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)) @ key.mT
    if penalty is None:
        return scores.softmax(-1)
    axes.stretched(penalty.shape, scores.shape)  # raises if the mask does not fit the scores
    blind = (penalty == -math.inf).all(-1, keepdim=True)  # softmax would give 0/0 there
    return (scores + penalty.masked_fill(blind, 0)).softmax(-1) * ~blind


def as_penalty(mask: Tensor, like: Tensor) -> Tensor:
    """A mask as numbers to add to the scores: True, for blocked, becomes -∞."""
    if mask.dtype != bool and not mask.is_floating_point():
        raise TypeError(f"an attention mask must be bool or float, not {mask.dtype}: use .bool()")
    return (where(mask, -math.inf, 0.0) if mask.dtype == bool else mask).to(like.dtype)
