"""The Transformer's decoder, and the whole model. The encoder is in nn/transformer.py."""

import copy
import math
from typing import Any

from ...core import Tensor, full
from ..containers import ModuleList
from ..initializers import xavier_uniform_
from ..module import Module
from ..transformer import Function, TransformerEncoder, TransformerEncoderLayer, TransformerLayer


class TransformerDecoderLayer(TransformerLayer):
    """Three residual branches: attend to itself, attend to the encoder's output, feed forward."""

    _attentions = ("self_attn", "multihead_attn")
    multihead_attn: Module

    def __init__(self, d_model: int, nhead: int, *args: Any, **options: Any) -> None:
        super().__init__(d_model, nhead, *args, **options)
        self.norm3, self.dropout3 = copy.deepcopy((self.norm2, self.dropout2))

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        other = memory, memory_mask, memory_key_padding_mask, memory_is_causal
        first = (lambda x: self._sa_block(x, *own)), self.norm1
        second = (lambda x: self._mha_block(x, *other)), self.norm2
        return self._blocks(tgt, first, second, (self._ff_block, self.norm3))

    def _mha_block(
        self, x: Tensor, memory: Tensor, mask: Any, padding: Any, is_causal: bool = False
    ) -> Tensor:
        y, _ = self.multihead_attn(x, memory, memory, padding, False, mask, is_causal=is_causal)
        return self.dropout2(y)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class TransformerDecoder(Module):
    """Copies of one layer, and an optional last norm. Masks are passed on to each layer."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(self, tgt: Tensor, memory: Tensor, *masks: Any, **named_masks: Any) -> Tensor:
        for layer in self.layers:
            tgt = layer(tgt, memory, *masks, **named_masks)
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder, and a decoder that reads its output. Matrices start as Glorot's.

    Further options, such as batch_first, are its layers', and are given by name.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Function = "relu",
        **options: Any,
    ) -> None:
        super().__init__()
        settings = d_model, nhead, dim_feedforward, dropout, activation
        layer: TransformerLayer = TransformerEncoderLayer(*settings, **options)
        self.encoder = TransformerEncoder(layer, num_encoder_layers, copy.deepcopy(layer.norm1))
        layer = TransformerDecoderLayer(*settings, **options)
        self.decoder = TransformerDecoder(layer, num_decoder_layers, copy.deepcopy(layer.norm1))
        self.d_model, self.nhead, self.batch_first = d_model, nhead, layer.self_attn.batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        **hints: bool,  # the decoder's tgt_is_causal and memory_is_causal
    ) -> Tensor:
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        masks = {"tgt_mask": tgt_mask, "tgt_key_padding_mask": tgt_key_padding_mask}
        masks |= {"memory_mask": memory_mask, "memory_key_padding_mask": memory_key_padding_mask}
        return self.decoder(tgt, memory, **masks, **hints)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """The causal mask: -∞ where the key comes after the query."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
