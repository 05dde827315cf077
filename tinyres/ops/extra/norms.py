"""More ways to set a signal's size, and distances between vectors."""

from collections.abc import Sequence

import numpy as np

from ...core import Dims, axes, creation, modes
from ...core.tensor import Tensor, constant
from ..normalize import affine, batch_norm, check_features, per_channel, standardize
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
        return batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
    check_features("instance_norm", x, x.shape[1:2], running_mean, running_var, weight, bias)
    over = tuple(range(2, x.ndim))
    if (pixels := axes.count(x.shape, over) if over else 1) < 2:
        raise ValueError(f"instance_norm cannot take a variance from one pixel (shape {x.shape})")
    y, mean, variance = standardize(x, over, eps)
    unbiased = variance * pixels / (pixels - 1)
    with modes.no_grad():
        for running, latest in (running_mean, mean), (running_var, unbiased):
            if running is not None and len(x):
                running.mul_(1 - momentum).add_(momentum * constant(latest.mean(0).ravel()))
    return affine(y, weight, bias, per_channel(x))


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """x/√(mean(x²) + ε) over the last axes. Unlike LayerNorm, it leaves the mean in."""
    x, shape = input, axes.unpack((normalized_shape,))
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"rms_norm expects a shape that ends in {shape}, and got {x.shape}")
    check_features("rms_norm", x, shape, weight)
    mean_square = (x * x).mean(tuple(range(-len(shape), 0)), keepdim=True)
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
        x1, x2 = x1 + creation.zeros_like(x2), x2 + creation.zeros_like(x1)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    return (x1 - x2 + eps).norm(p, -1, keepdim)
