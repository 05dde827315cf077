"""Activations and dropout: what stands between two weight layers. Their slopes scale the gradient.

With `inplace`, the result is also written into the input: see writes.py.
"""

import math
from collections.abc import Callable
from math import inf

from ..core.arguments import check_choice, check_range
from ..core.for_ops import Array, Rule, Shape, Tensor, axes, is_grad_enabled, op, random, record
from ..kernels import activations as kernels
from .operands import floating, is_tensor
from .reductions import sum_of_products
from .writes import into_input


@op("activation", "g·(1 - y²)", reads="output", range=(-1, 1))
def tanh(x: Tensor) -> Tensor:
    """tanh′(x) = 1 - tanh(x)²: at most 1, and near 0 once |x| > 2. That is saturation."""
    x = floating(x)
    return record(tanh, x.xp.tanh(x.array), (x, lambda grad, y: grad * (1 - y * y)))


@op("activation", "g·y·(1 - y)", reads="output", range=(0, 1))
def sigmoid(x: Tensor) -> Tensor:
    """σ(x) = 1/(1 + e⁻ˣ). σ′ = σ·(1 - σ) is at most ¼, so every layer shrinks the gradient."""
    x = floating(x)
    return record(sigmoid, kernels.sigmoid(x.array), (x, lambda grad, y: grad * y * (1 - y)))


@op("activation", "g where x > 0, else 0", reads="output", range=(0, inf))
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0). Its slope is 1 or 0, so a gradient passes whole or not at all."""
    if inplace:
        return into_input(relu, input)
    value = kernels.positive_part(input.array)
    return record(relu, value, (input, lambda grad, y: keep(grad, y.array != 0)))


@op("arithmetic", "g where the mask is True", linear=True)
def keep(x: Tensor, mask: Array) -> Tensor:
    """x where the mask is True, and zero elsewhere. So is the gradient."""
    value = kernels.keep_where(mask, x.array)
    return record(keep, value, (x, lambda grad: keep(grad, mask)), mask=mask)


@op("activation", "g where x > 0, else g·slope")
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x above zero and slope·x below, so that a unit that is off still gets some gradient."""
    if inplace:
        return into_input(leaky_relu, input, negative_slope)
    if is_tensor(negative_slope):  # it may be learned
        return input.where(input > 0, negative_slope * input)
    x = floating(input)
    slope = x._of(kernels.one_or(x.array > 0, x.dtype.type(negative_slope)))
    value = slope.array * x.array
    return record(leaky_relu, value, (x, lambda grad: grad * slope), negative_slope=negative_slope)


@op("activation", "g where x > 0, else g·α·eˣ", reads="input")
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above zero and α·(eˣ - 1) below."""
    if inplace:
        return into_input(elu, input, alpha)
    if is_tensor(alpha):
        return input.where(input > 0, alpha * elu(input))
    x = floating(input)
    value, slope = kernels.elu(x.array, float(alpha))
    rule = _times(slope, x, lambda: (alpha * x.clamp(max=0).exp()).where(~(x > 0), 1))
    return record(elu, value, (x, rule), alpha=alpha)


@op("activation", "g·σ(x)·(1 + x·(1 - σ(x)))", reads="input", range=(-0.279, inf))
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x·σ(x): a ReLU whose switch opens gradually."""
    if inplace:
        return into_input(silu, input)
    x = floating(input)
    value, slope = kernels.gated(x.array, 1, 0)
    return record(silu, value, (x, _times(slope, x, lambda: _gated_slope(x, 1, 0))))


@op("activation", "g·(Φ(x) + x·φ(x))", reads="input", range=(-0.171, inf))
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x·Φ(x), a smooth ReLU. Φ is the chance that a standard normal number is below x.

    With φ = Φ′, the bell curve, its slope is Φ + x·φ.
    The approximation is Φ ≈ (1 + tanh u)/2 = σ(2u), where u = √(2/π)·(x + 0.044715·x³).
    """
    check_choice("approximate", approximate, ("none", "tanh"))
    x = floating(input)
    if approximate == "none":
        value, slope = kernels.gelu(x.array)
        rule = _times(slope, x, lambda: normal_cdf(x) + _near(x) * _bell(x))
    else:
        a = 2 * math.sqrt(2 / math.pi)
        value, slope = kernels.gated(x.array, a, 0.044715 * a)
        rule = _times(slope, x, lambda: _gated_slope(x, a, 0.044715 * a))
    return record(gelu, value, (x, rule), approximate=approximate)


def _times(slope: Array, x: Tensor, formula: Callable[[], Tensor]) -> Rule:
    """The rule for a slope that the forward pass has worked out along with the value.

    A second derivative needs it as a function of x, so a recorded backward uses its formula.
    """
    return lambda grad: grad * (formula() if is_grad_enabled() else x._of(slope))


def _gated_slope(x: Tensor, a: float, b: float) -> Tensor:
    """Of x·σ(u), where u = a·x + b·x³:  σ·(1 + x·u′·(1 - σ))."""
    x = _near(x)
    gate = sigmoid(a * x + b * x**3)
    return gate * (1 + x * (a + 3 * b * x * x) * (1 - gate))


def _bell(x: Tensor) -> Tensor:
    return (-0.5 * _near(x) ** 2).exp() / math.sqrt(2 * math.pi)


def _near(x: Tensor) -> Tensor:
    return x.clamp(-kernels.FAR, kernels.FAR)


@op("activation", "g·φ(x)", reads="x", range=(0, 1))
def normal_cdf(x: Tensor) -> Tensor:
    return record(normal_cdf, kernels.normal_cdf(x.array), (x, lambda grad: grad * _bell(x)))


@op("activation", "g·σ(βx)", reads="input", range=(0, inf))
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """ln(1 + e^(βx))/β, and x itself once βx is past the threshold."""
    if is_tensor(beta):
        return softplus(beta * input, 1.0, threshold) / beta
    x = floating(input)
    scaled = float(beta) * x.array
    is_past = scaled > threshold
    value = x.xp.where(is_past, x.array, kernels.softplus(scaled) / float(beta))
    rule = (x, lambda grad: grad.where(x._of(is_past), grad * sigmoid(beta * x)))
    return record(softplus, value, rule, beta=beta, threshold=threshold)


@op("softmax", "y·(g - Σg·y)", reads="output", range=(0, 1))
def softmax(x: Tensor, dim: int) -> Tensor:
    """y = eˣ/Σeˣ, and ∂x = y·(g - Σ g·y). Shifting x by its maximum avoids overflow."""
    x, over = floating(x), axes.many_axes([dim], x.ndim)
    return record_softmax(x, kernels.softmax(x.array, over)[0], over)


def record_softmax(x: Tensor, value: Array, over: Shape) -> Tensor:
    rule = (x, lambda grad, y: y * (grad - sum_of_products(grad, y, over)))
    return record(softmax, value, rule, dim=max(over, default=0))


@op("softmax", "g - eʸ·Σg", reads="output", range=(-inf, 0))
def log_softmax(x: Tensor, dim: int) -> Tensor:
    """y = x - ln Σeˣ, and ∂x = g - eʸ·Σg. It stays exact where softmax underflows to 0."""
    x, over = floating(x), axes.many_axes([dim], x.ndim)
    rule = (x, lambda grad, y: grad - y.exp() * grad.sum(over, keepdim=True))
    _, shifted, whole = kernels.softmax(x.array, over)
    return record(log_softmax, shifted - x.xp.log(whole), rule, dim=max(over, default=0))


@op("arithmetic", "g/(1 - p) where x was kept, else 0", linear=True)
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each value with probability p. Dividing the rest by 1 - p keeps the mean."""
    check_range("the dropout probability", p, 0, 1)
    if not training or p == 0:
        return input
    if inplace:
        return into_input(dropout, input, p)
    if p == 1:
        return input * 0
    x = floating(input)
    # Sending a host mask to the GPU at every step would be slow, so only a key is drawn here.
    key = random.generator().integers(2**64, dtype="uint64")
    kept = kernels.random_mask(x.shape, 1 - p, key, x.xp)  # the same on both backends
    value = kernels.keep_where(kept, x.array) / float(1 - p)
    return record(dropout, value, (x, lambda grad: keep(grad, kept) / (1 - p)), p=p)
