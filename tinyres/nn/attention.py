"""Multi-head attention: several small attentions side by side, each on its own projection."""

import math
from typing import Any

from ..core import Shape, Tensor, check_axes, check_range, check_sizes, check_split
from ..ops.attention import as_penalty, attention_weights
from ..ops.combine import cat
from . import functional as F
from .initializers import xavier_normal_, xavier_uniform_, zeros_
from .layers import Linear, new_parameter
from .module import Module


class MultiheadAttention(Module):
    """Takes (L, N, E), or (N, L, E) with `batch_first`, or (L, E). Returns (output, weights).

    Here a bool mask is True where a query may *not* look: the opposite of
    scaled_dot_product_attention, in PyTorch too. `attn_mask` is (L, S) or (N·heads, L, S), and
    `key_padding_mask` is (N, S).
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        **placement: Any,
    ) -> None:
        super().__init__()
        check_sizes(embed_dim=embed_dim, num_heads=num_heads)
        check_split(embed_dim, "features", num_heads, "heads")
        check_range("dropout", dropout, 0, 1)
        self._check_not_overridden("_reset_parameters")
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.dropout, self.batch_first = dropout, batch_first
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.head_dim, self.add_zero_attn = embed_dim // num_heads, add_zero_attn

        def drawn(initializer: Any, *shape: int) -> Tensor:
            return initializer(new_parameter(*shape, **placement))

        # The query, key and value projections: stacked, if they have one shape.
        stacked = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = drawn(xavier_uniform_, 3 * embed_dim, embed_dim) if stacked else None
        self.q_proj_weight = None if stacked else drawn(xavier_uniform_, embed_dim, embed_dim)
        self.k_proj_weight = None if stacked else drawn(xavier_uniform_, embed_dim, self.kdim)
        self.v_proj_weight = None if stacked else drawn(xavier_uniform_, embed_dim, self.vdim)
        self.in_proj_bias = new_parameter(3 * embed_dim, **placement) if bias else None
        self.bias_k = drawn(xavier_normal_, 1, 1, embed_dim) if add_bias_kv else None
        self.bias_v = drawn(xavier_normal_, 1, 1, embed_dim) if add_bias_kv else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, **placement)
        if bias:
            zeros_(self.out_proj.bias)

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
        layout = "[batch], tokens" if self.batch_first else "tokens, [batch]"
        check_axes("attention", query, f"{layout}, features")
        if is_causal and attn_mask is None:
            raise ValueError("is_causal only describes attn_mask: pass the causal mask as well")
        swap = query.ndim == 3 and not self.batch_first
        inputs = [x.transpose(0, 1) if swap else x for x in (query, key, value)]
        biases = (None,) * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        q, k, v = map(self._split_heads, map(F.linear, inputs, self.projections(), biases))
        penalty = self._penalty(attn_mask, key_padding_mask, q, k)
        if self.bias_k is not None or self.add_zero_attn:
            k, v = self._lengthened(k, self.bias_k), self._lengthened(v, self.bias_v)
            if penalty is not None:  # every query may look at the added keys
                penalty = F.pad(penalty, (0, k.shape[-2] - penalty.shape[-1]))
        weights = attention_weights(q, k, penalty)
        weights = F.dropout(weights, self.dropout, self.training)  # (N, heads, L, S)
        joined = (weights @ v).transpose(-3, -2).flatten(-2)  # (N, L, E)
        output = F.linear(joined, self.out_proj.weight, self.out_proj.bias)
        output = output.transpose(0, 1) if swap else output
        if not need_weights:
            return output, None
        return output, weights.mean(-3) if average_attn_weights else weights

    def projections(self) -> Any:
        """The matrices that make the queries, the keys and the values."""
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        return apart if self.in_proj_weight is None else self.in_proj_weight.chunk(3)

    def _split_heads(self, x: Tensor) -> Tensor:
        """(N, L, E) → (N, heads, L, E/heads)"""
        return x.reshape(*x.shape[:-1], self.num_heads, self.head_dim).transpose(-3, -2)

    def _lengthened(self, x: Tensor, learned: Tensor | None) -> Tensor:
        """The keys or values, and then a learned one, a zero one, or both."""
        if learned is not None:
            x = cat([x, learned.reshape(self.num_heads, 1, -1).expand(*x.shape[:-2], 1, -1)], -2)
        return F.pad(x, (0, 0, 0, int(self.add_zero_attn)))

    def _penalty(
        self, mask: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor
    ) -> Tensor | None:
        """Both masks as one, shaped to add to the scores."""
        penalties = []
        batch, pairs = q.shape[:-3], (q.shape[-2], k.shape[-2])
        if mask is not None:
            _check_mask("attn_mask", mask, pairs, (math.prod(q.shape[:-2]), *pairs))
            mask = mask.reshape(*q.shape[:-2], *pairs) if mask.ndim == 3 else mask
            penalties.append(as_penalty(mask, q))
        if padding is not None:
            _check_mask("key_padding_mask", padding, (*batch, k.shape[-2]))
            penalties.append(as_penalty(padding, q)[..., None, None, :])
        return sum(penalties[1:], penalties[0]) if penalties else None


def _check_mask(name: str, mask: Tensor, *shapes: Shape) -> None:
    if mask.shape not in shapes:
        raise ValueError(
            f"{name} must have shape {' or '.join(map(str, shapes))}, not {mask.shape}: "
            "if the batch is the first axis of the input, pass batch_first=True"
        )
