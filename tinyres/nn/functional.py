"""The function form of each layer. The code is in ops/."""

from typing import TYPE_CHECKING

from ..core.tensor import Tensor
from ..missing import refuse_with_advice
from ..ops.activations import dropout, gelu, leaky_relu, relu
from ..ops.attention import scaled_dot_product_attention
from ..ops.combine import pad
from ..ops.conv import conv2d
from ..ops.linear import embedding, linear
from ..ops.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss, nll_loss
from ..ops.normalize import batch_norm, group_norm, layer_norm
from ..ops.pool import adaptive_avg_pool2d, avg_pool2d, interpolate, max_pool2d

sigmoid, tanh = Tensor.sigmoid, Tensor.tanh
softmax, log_softmax = Tensor.softmax, Tensor.log_softmax

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "pad",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "softmax",
    "tanh",
]

if not TYPE_CHECKING:
    __getattr__ = refuse_with_advice(__name__)
