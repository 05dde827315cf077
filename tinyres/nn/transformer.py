"""The Transformer encoder: attention and a small MLP in turn, each wrapped as a residual block.

pre-norm     x + α·F(N(x))     the skip path is clear from the loss to the input
post-norm    N(x + α·F(x))     every norm rescales the gradient, so it often needs warm-up
no skips     F(N(x)) or N(F(x))    attention only averages, so all tokens soon look the same
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from ..core import Tensor, check_choice
from .attention import MultiheadAttention
from .blocks import ACTIVATIONS
from .containers import ModuleList, Sequential
from .layers import Linear
from .module import Module
from .norms import LayerNorm
from .stateless import Dropout

Function = Callable[[Tensor], Tensor]


class TransformerLayer(Module):
    """What the layers of an encoder and a decoder share: branches, each with a skip and a norm.

    It takes PyTorch's arguments, and has four more choices.

    norm_first          may be a pair, (attention, feed-forward), to mix the two orders
    residual            False takes the skips out
    residual_dropout    drops from each branch's output; `dropout`, inside, is its default
    branch_scale        α. nn.init's rezero_ and deepnorm_ set it too
    """

    self_attn: MultiheadAttention
    _attentions: tuple[str, ...] = ("self_attn",)
    residual = True
    branch_scale: float | Tensor = 1.0

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Function = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool | Sequence[bool] = False,
        bias: bool = True,
        *,
        residual: bool = True,
        residual_dropout: float | None = None,
        branch_scale: float = 1.0,
        **placement: Any,
    ) -> None:
        super().__init__()
        if isinstance(activation, str):
            check_choice("activation", activation, ACTIVATIONS)
            activation = ACTIVATIONS[activation]()
        options: Any = {"dropout": dropout, "bias": bias, "batch_first": batch_first} | placement
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, **options))
        self.linear1 = Linear(d_model, dim_feedforward, bias, **placement)
        self.activation = activation
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, **placement)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias, **placement)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias, **placement)
        last = dropout if residual_dropout is None else residual_dropout
        self.dropout1, self.dropout2 = Dropout(last), Dropout(last)
        self.norm_first, self.residual, self.branch_scale = norm_first, residual, branch_scale

    def branches(self) -> list[Module]:
        """The weights of each F, for the initializers: every attention, then the MLP."""
        attentions = [each for each in self.children() if isinstance(each, MultiheadAttention)]
        return [*attentions, Sequential(self.linear1, self.linear2)]

    def _blocks(self, x: Tensor, *blocks: tuple[Function, Module]) -> Tensor:
        """Pass x through each branch F, with its skip and its norm N."""
        order = self.norm_first
        orders = order if isinstance(order, Sequence) else [order] * len(blocks)
        for (branch, norm), norm_first in zip(blocks, orders, strict=True):
            y = branch(norm(x) if norm_first else x)
            if self.residual:
                y = x + self.branch_scale * y
            x = y if norm_first else norm(y)
        return x

    # A branch is a method, under the name by which PyTorch's users replace it.

    def _sa_block(
        self, x: Tensor, attn_mask: Any, key_padding_mask: Any, is_causal: bool = False
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask}
        y, _ = self.self_attn(x, x, x, need_weights=False, is_causal=is_causal, **masks)
        return self.dropout1(y)


class TransformerEncoderLayer(TransformerLayer):
    """Two branches: each token attends to the others, and then passes through a small MLP."""

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            return self._sa_block(x, src_mask, src_key_padding_mask, is_causal=is_causal)

        return self._blocks(src, (attend, self.norm1), (self._ff_block, self.norm2))

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class TransformerEncoder(Module):
    """Copies of one layer, and an optional last norm. As in PyTorch, the copies start equal."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,  # these two are PyTorch's switches for speed
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        for layer in self.layers:
            src = layer(src, **masks, is_causal=bool(is_causal))
        return src if self.norm is None else self.norm(src)
