"""Normalization: whatever the layers before did to the signal's size, reset it to 1.

BatchNorm, LayerNorm and GroupNorm are one op, `standardize`, over different axes. A learned scale
and shift follow, so that the network can still choose another size.
"""

from collections.abc import Sequence

from ..core import Array, Shape, Tensor, axes, check_split, graph, memory, op, record
from ..kernels.arrays import terms
from ..kernels.normalize import blend, scaled_and_shifted, small_buffers, standardized
from . import reductions
from .arithmetic import unchanged
from .operands import check_floats, check_match


@op("norm", "(g - mean(g) - y·mean(g·y))/σ", reads="output")
def standardize(x: Tensor, over: Shape, eps: float) -> tuple[Tensor, Array, Array]:
    """y = (x - μ)/σ, with σ = √(variance + ε), over the given axes. Returns y, μ and the variance.

    Let g be the gradient at y. Shifting all of x changes nothing, so g loses its mean. Stretching
    x changes nothing either, so g loses its part along y. The textbook's normalize.py derives it:

        ∂x = (g - mean(g) - y·mean(g·y))/σ

    Below, `std` is σ as a Tensor. Only second derivatives need its own rule, ∂σ/∂x = y/n.
    """
    value, mean, variance, sigma = standardized(x.array, over, eps)
    n = terms(value, over)

    def average(t: Tensor) -> Tensor:
        return reductions.mean(t, over, keepdim=True)

    @small_buffers  # only for speed
    def rule(grad: Tensor, y: Tensor) -> Tensor:
        std = graph.by_product(y, sigma, lambda grad_std: grad_std * y / n)
        return (grad - average(grad) - y * average(grad * y)) / std

    return record(standardize, value, (x, rule), over=over, eps=eps), mean, variance


@op("arithmetic", "g·γ to x, Σg·x to γ, Σg to β", reads="x scale")
def scale_shift(x: Tensor, scale: Tensor, shift: Tensor | None = None) -> Tensor:
    """x·scale + shift, where scale and shift are broadcast over x."""
    value = scaled_and_shifted(x.array, scale.array, None if shift is None else shift.array)
    over = axes.stretched(scale.array.shape, x.array.shape)
    return record(
        scale_shift,
        value,
        (x, lambda grad: scale_shift(grad, scale)),
        (scale, lambda grad: reductions.sum_of_products(grad, x, over)),
        *([] if shift is None else [(shift, unchanged)]),
    )


def affine(y: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> Tensor:
    """y·γ + β, with both in that shape. Either may be missing."""
    gamma, beta = (t if t is None or t.shape == shape else t.reshape(shape) for t in (weight, bias))
    if gamma is None:
        return y if beta is None else y + beta
    return y * gamma if beta is None else scale_shift(y, gamma, beta)


def check_features(op: str, x: Tensor, shape: Shape, *per_feature: Tensor | None) -> None:
    check_floats(op, x)
    if not shape:
        raise ValueError(f"{op} expects (batch, channels, …), not shape {x.shape}")
    for tensor in per_feature:
        if tensor is not None:
            check_match(op, x, tensor)
            if tensor.shape != shape:
                raise ValueError(
                    f"{op} was built for features of shape {tensor.shape} and got {shape}, "
                    f"from an input of shape {x.shape}: match its size to the layer before it"
                )


def per_channel(x: Tensor) -> Shape:
    """The shape in which one number per channel broadcasts against (N, C, …)."""
    return (x.shape[1], *[1] * (x.ndim - 2))


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of (N, C, …) over the batch.

    In evaluation one sample must not depend on the others, so running averages stand in:
    running ← (1 - momentum)·running + momentum·batch's.
    """
    x = input
    check_features("batch_norm", x, x.shape[1:2], running_mean, running_var, weight, bias)
    shape = per_channel(x)
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm needs running_mean and running_var unless it is training")
        y = (x - running_mean.reshape(shape).clone()) / (running_var.reshape(shape) + eps).sqrt()
        return affine(y, weight, bias, shape)

    over = (0, *range(2, x.ndim))
    count = axes.count(x.shape, over)
    if count == 0:
        return affine(x.clone(), weight, bias, shape)
    if count == 1:
        raise ValueError(
            f"batch_norm cannot take a variance from one value per channel (shape {x.shape}): "
            "use a larger batch, or call model.eval() first"
        )
    y, mean, variance = standardize(x, over, eps)
    keep_average(running_mean, mean, momentum)
    keep_average(running_var, variance * (count / (count - 1)), momentum)  # the unbiased one
    return affine(y, weight, bias, shape)


def keep_average(running: Tensor | None, latest: Array, momentum: float) -> None:
    if running is not None:
        blend(running.array, latest.ravel(), momentum)
        memory.count_write(running)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each sample over its last axes. The batch plays no part."""
    over = last_axes("layer_norm", input, normalized_shape, weight, bias)
    y, _, _ = standardize(input, over, eps)
    return affine(y, weight, bias, input.shape[over[0] :])


def last_axes(op: str, x: Tensor, sizes: int | Sequence[int], *per_feature: Tensor | None) -> Shape:
    """The axes that a norm of features of those sizes works over."""
    shape = axes.unpack((sizes,))
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{op} expects a shape that ends in {shape}, and got {x.shape}")
    check_features(op, x, shape, *per_feature)
    return tuple(range(x.ndim - len(shape), x.ndim))


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each sample of (N, C, …) over groups of channels. One group is LayerNorm."""
    x = input
    check_features("group_norm", x, x.shape[1:2], weight, bias)
    check_split(x.shape[1], "channels", num_groups)
    grouped = x.reshape(len(x), num_groups, x.shape[1] // num_groups, *x.shape[2:])
    y, _, _ = standardize(grouped, tuple(range(2, grouped.ndim)), eps)
    return affine(y.reshape(x.shape), weight, bias, per_channel(x))
