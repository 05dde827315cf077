"""More ways to set a signal's size, and distances between vectors."""

from collections.abc import Sequence

import numpy as np

from ...core import Dims, Tensor, axes
from .. import normalize as norms
from ..padding import pad


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of each sample of (N, C, …) by itself."""
    x = input
    if not use_input_stats:
        return norms.batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    norms.check_features("instance_norm", x, x.shape[1:2], running_mean, running_var, weight, bias)
    over = tuple(range(2, x.ndim))
    if (pixels := axes.count(x.shape, over) if over else 1) < 2:
        raise ValueError(f"instance_norm cannot take a variance from one pixel (shape {x.shape})")
    y, mean, variance = norms.standardize(x, over, eps)
    if len(x):
        norms.keep_average(running_mean, mean.mean(0), momentum)
        norms.keep_average(running_var, variance.mean(0) * (pixels / (pixels - 1)), momentum)
    return norms.affine(y, weight, bias, norms.per_channel(x))


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """x/√(mean(x²) + ε) over the last axes. Unlike LayerNorm, it leaves the mean in."""
    x, over = input, norms.last_axes("rms_norm", input, normalized_shape, weight)
    mean_square = (x * x).mean(over, keepdim=True)
    y = x / (mean_square + (float(np.finfo(x.dtype).eps) if eps is None else eps)).sqrt()
    return y if weight is None else y * weight


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """AlexNet's: x/(k + α·mean(x²))^β, with the mean over `size` neighbouring channels."""
    if input.ndim < 3 or size < 1:
        raise ValueError(f"need (batch, channels, …) and a size, not {input.shape} and {size}")
    squares = pad(input * input, (0, 0) * (input.ndim - 2) + (size // 2, (size - 1) // 2))
    total = sum(squares[:, first : first + input.shape[1]] for first in range(size))
    return input / (k + alpha * total / size) ** beta


def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Vectors of length 1. Zeros stay zeros."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    if x1.shape != x2.shape:  # a length is taken after broadcasting
        x1, x2 = x1 + x2.new_zeros(x2.shape), x2 + x1.new_zeros(x1.shape)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return (x1 - x2 + eps).norm(p, -1, keepdim)
