"""The function form of each layer. The maths is in ops/."""

# ruff: noqa: F401, I001 (its imports are the public names, grouped by kind)
from typing import Any

from ..core import Tensor
from ..ops.activations import dropout, elu, gelu, leaky_relu, relu, sigmoid, silu, softplus, tanh
from ..ops.attention import scaled_dot_product_attention
from ..ops.conv import conv2d
from ..ops.elementwise_losses import binary_cross_entropy, binary_cross_entropy_with_logits
from ..ops.elementwise_losses import mse_loss
from ..ops.linear import embedding, linear
from ..ops.losses import cross_entropy, nll_loss, one_hot
from ..ops.normalize import batch_norm, group_norm, layer_norm
from ..ops.padding import pad
from ..ops.pool import adaptive_avg_pool2d, avg_pool2d, max_pool2d

# PyTorch's rarer functions
from ..ops.extra.activations import celu, glu, hardsigmoid, hardswish, hardtanh, logsigmoid, mish
from ..ops.extra.activations import dropout1d, dropout2d, prelu, relu6, selu, softsign
from ..ops.extra.losses import huber_loss, kl_div, l1_loss, smooth_l1_loss
from ..ops.extra.norms import instance_norm, local_response_norm, rms_norm
from ..ops.extra.norms import cosine_similarity, normalize, pairwise_distance
from ..ops.extra.resize import interpolate, pixel_shuffle, pixel_unshuffle
from ..ops.extra.rows import adaptive_avg_pool1d, adaptive_max_pool1d, avg_pool1d, max_pool1d
from ..ops.extra.rows import conv1d, conv_transpose1d
from ..ops.extra.windows import adaptive_max_pool2d, conv_transpose2d, fold, max_unpool2d, unfold


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    return input.to(dtype=dtype).softmax(_given_or_guessed(dim, input))


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    return input.to(dtype=dtype).log_softmax(_given_or_guessed(dim, input))


def _given_or_guessed(dim: int | None, x: Tensor) -> int:
    """PyTorch's guess is the class axis of (C,), (N, C), (C, H, W) and (N, C, H, W)."""
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


__all__ = [name for name in dir() if name[0].islower()]
