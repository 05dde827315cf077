"""7. Second fix: reset the signal in every layer.

An initializer sets the sizes once, and training then moves the weights. A *norm* measures the
signal on every pass, and brings it back to mean 0 and variance 1, whatever the weights have done.
A learned scale γ (its `weight`) and shift β (its `bias`) then let the network choose another size.

The two norms here differ in which numbers they measure together. For x of shape (N, features):

    BatchNorm    each column: one feature, over the examples of the batch
    LayerNorm    each row: one example, over its features

Say that a linear map y = x @ Wᵀ has weights k times too large, and a norm behind it. The norm
divides y by k, so its rule divides by k too. The signal comes out right. The linear map's ∂y is k
times too small, so ∂x = ∂y @ W comes out right as well. But ∂W = ∂yᵀ @ x has no W in it. It stays k
times too small, for weights that are k times too large, so these weights learn slowly.

What about collapse? After a linear map, LayerNorm does little more than rescale each example,
which leaves the cosine ρ as it is. BatchNorm does more. Split x = m + d, where m is each feature's
mean over the batch. The d of two examples are unrelated, so E[x·x′] ≈ E[m²], and ρ ≈ E[m²]/E[x²].
BatchNorm subtracts m, and so resets ρ to 0. With a ReLU, that has a price. Follow the signal from
one BatchNorm to the next:

                                         its mean square    its ρ
    the first BatchNorm's output         1                  0
    after a ReLU and Kaiming's weights   1                  1/π
    the next BatchNorm subtracts m       1 - 1/π            0
    and multiplies by 1/√(1 - 1/π)       1                  0

Now follow the gradient back up the table. The bottom row multiplies it by 1/√(1 - 1/π) = 1.21 too.
One row up, the signal lost 1/π of its mean square. The gradient loses only two averages over the
batch (see `standardize`), and both are near 0. And Kaiming's weights with their ReLU keep its size.
So the entries of ∂x grow 1.21 times in every layer, and 2,000 times in 40. BatchNorm has traded
collapse for an explosion, and deep networks use it together with the fix in the next file.

(A sigmoid shrinks d and the gradient about alike, and BatchNorm scales both back up. That rescues
the gradient's size, but a very deep network of them still learns slowly.)
"""

import numpy as np

from .layers import Module, Parameter
from .slips import check_shape
from .tensor import Array, Shape, Tensor, record


def standardize(x: Tensor, over: tuple[int, ...], eps: float) -> tuple[Tensor, Array, Array]:
    """Bring x to mean 0 and variance 1 along the axes `over`. Returns (y, mean, variance).

        μ = mean(x)      variance = mean((x - μ)²)      σ = √(variance + ε)      y = (x - μ)/σ

    The small ε keeps σ above 0. The means keep their axes, with length 1, so that they broadcast.
    Only y is a Tensor. The mean and the variance are bare arrays, which batch_norm will need.

    μ and σ are not constants: they are computed from x. Say that n entries are averaged together,
    and we nudge one of them, xⱼ. Then dμ/dxⱼ = 1/n. For σ, differentiate σ² = mean((x - μ)²) + ε:

        2σ·dσ/dxⱼ = 2(xⱼ - μ)/n        so dσ/dxⱼ = yⱼ/n

    (μ moves too, but that adds a multiple of Σ(x - μ), which is 0.) From yᵢ = (xᵢ - μ)/σ we get
    dyᵢ/dμ = -1/σ and dyᵢ/dσ = -yᵢ/σ. So xⱼ reaches each yᵢ by three paths:

        dyᵢ/dxⱼ = (1 if i = j else 0)/σ  -  1/(n·σ)  -  yᵢ·yⱼ/(n·σ)
                  directly                  through μ   through σ

    Multiply by ∂yᵢ and sum over i:

        ∂x = (∂y - mean(∂y) - y·mean(∂y·y))/σ
    """

    def average(values: Array) -> Array:
        return values.mean(axis=over, keepdims=True)

    mean = average(x.array)
    variance = average((x.array - mean) ** 2)
    std = x.xp.sqrt(variance + eps)
    y = (x.array - mean) / std

    def rule(grad: Array) -> Array:
        return (grad - average(grad) - y * average(grad * y)) / std

    return record("standardize", y, (x, rule)), mean, variance


def layer_norm(
    x: Tensor, normalized_shape: Shape, weight: Tensor, bias: Tensor, eps: float = 1e-5
) -> Tensor:
    """Standardize each example over its last axes, then scale and shift: y·γ + β.

    `normalized_shape` is the shape of those last axes, and of γ and β.
    """
    check_shape("x", x, *x.shape[: -len(normalized_shape)], *normalized_shape)
    over = tuple(range(-len(normalized_shape), 0))  # (-1,) for one axis, (-2, -1) for two
    y, _, _ = standardize(x, over, eps)
    return y * weight + bias


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of (N, C) or (N, C, H, W) over all other axes, then y·γ + β.

    Once training is over, an example's answer should not depend on the rest of its batch. So while
    `training`, we also keep running averages of each channel's mean and variance, in place:

        running ← running + momentum·(this batch's - running)

    Unlike SGD's, this momentum says how much the new value counts. A variance measured on n
    values comes out too small on average, so it is stored times n/(n - 1). Here n is N, or N·H·W.

    When not `training`, μ is the running mean and σ = √(running variance + ε). These really are
    constants, so the rule for y = (x - μ)/σ is just ∂x = ∂y/σ.

    The running averages, γ and β all have the shape (C,).
    """
    channels, is_image = weight.shape[0], len(x.shape) > 2
    check_shape("x", x, "N", channels, *(("H", "W") if is_image else ()))
    over = (0, 2, 3) if is_image else (0,)
    per_channel = (channels, 1, 1) if is_image else (channels,)  # a shape that broadcasts against x

    if training:
        n = x.array.size // channels
        if n < 2:
            raise ValueError("one value has no variance: use a larger batch, or call eval()")
        y, mean, variance = standardize(x, over, eps)
        batch_mean = mean.reshape(channels)
        batch_var = variance.reshape(channels) * n / (n - 1)
        running_mean.array += momentum * (batch_mean - running_mean.array)
        running_var.array += momentum * (batch_var - running_var.array)
    else:
        mean = running_mean.array.reshape(per_channel)
        std = x.xp.sqrt(running_var.array + eps).reshape(per_channel)
        y = record("standardize", (x.array - mean) / std, (x, lambda grad: grad / std))
    return y * weight.reshape(*per_channel) + bias.reshape(*per_channel)


class LayerNorm(Module):
    """layer_norm over the last axis. It starts with γ = 1 and β = 0."""

    def __init__(self, features: int) -> None:
        self.weight = Parameter(np.ones(features))
        self.bias = Parameter(np.zeros(features))

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(x, self.weight.shape, self.weight, self.bias)


class BatchNorm(Module):
    """batch_norm with its tensors. The running averages are not Parameters, so SGD skips them."""

    def __init__(self, channels: int) -> None:
        self.weight = Parameter(np.ones(channels))
        self.bias = Parameter(np.zeros(channels))
        self.running_mean = Tensor(np.zeros(channels))
        self.running_var = Tensor(np.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        return batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, self.training
        )
