"""Activations beyond Tensor's own relu, tanh and sigmoid, and dropout.

`inplace` is accepted so that PyTorch code runs, but these always return a new tensor.
"""

import math

from ..core.random import coin_flips
from ..core.tensor import Tensor, record
from .erf import normal_cdf

_FLAT = 40  # beyond ±40, Φ is exactly 0 or 1, and powers of x could only overflow


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu()


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x above zero and slope·x below, so that a unit that is off still gets some gradient."""
    return input.where(input > 0, negative_slope * input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x·Φ(x), a smooth ReLU. Φ is the chance that a standard normal number is below x."""
    x = input._floating()
    if approximate == "tanh":
        z = x.clamp(-_FLAT, _FLAT)
        return x * (0.5 + 0.5 * (math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z)).tanh())
    if approximate != "none":
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return x * _normal_cdf(x)


def _normal_cdf(x: Tensor) -> Tensor:
    """Φ′(x) = e^(-x²/2)/√(2π), the bell curve."""

    def rule(grad: Tensor) -> Tensor:
        z = x.clamp(-_FLAT, _FLAT)
        return grad * (-0.5 * z * z).exp() / math.sqrt(2 * math.pi)

    return record("normal_cdf", normal_cdf(x.array), (x, rule))


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each value with probability p. Dividing the rest by 1 - p keeps the mean."""
    check_probability(p)
    if not training or p == 0:
        return input
    if p == 1:
        return input * 0
    return input._keep(coin_flips(input.shape, 1 - p, input.xp)) / (1 - p)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be between 0 and 1, not {p}")
