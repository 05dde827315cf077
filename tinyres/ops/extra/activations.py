"""More activations, and dropout of whole channels."""

from collections.abc import Callable

from ...core import Tensor, check_axes, check_range, check_split
from .. import activations, arithmetic
from ..operands import check_match, floating
from ..writes import into_input


def _gated(input: Tensor, gate: Callable[[Tensor], Tensor], inplace: bool = False) -> Tensor:
    """x·gate(x), for a gate from 0 to 1. Far from zero that is ReLU, but computes as ∞·0."""
    if inplace:
        return into_input(_gated, input, gate)
    x = floating(input)
    if not (abs(x.array) > 1000).any():
        return x * gate(x)
    is_far = x.abs() > 1000
    near = x.masked_fill(is_far, 0)
    return x.relu().where(is_far, near * gate(near))


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x·tanh(softplus(x))"""
    return _gated(input, lambda x: activations.softplus(x, threshold=1000).tanh(), inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return _gated(input, hardsigmoid, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return into_input(hardsigmoid, input) if inplace else relu6(input + 3) / 6


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0, 6, inplace)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """clamp, but with slope 0 right at the bounds, as ReLU has."""
    if inplace:
        return into_input(hardtanh, input, min_val, max_val)
    check_range("max_val", max_val, min_val)
    return input.masked_fill(input <= min_val, min_val).masked_fill(input >= max_val, max_val)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x above zero and α·(e^(x/α) - 1) below, so that the slopes meet for any α."""
    if inplace:
        return into_input(celu, input, alpha)
    if alpha == 0:
        raise ValueError("celu divides by alpha, which cannot be 0")
    return input.where(input > 0, alpha * (input.clamp(max=0) / alpha).expm1())


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """ELU with the two constants that keep mean 0 and variance 1 under LeCun's weights."""
    if inplace:
        return into_input(selu, input)
    return 1.0507009873554805 * activations.elu(input, 1.6732632423543772)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is learned: one in all, or one for each channel of (N, C, …)."""
    check_match("prelu", input, weight)
    if weight.numel() != 1 and weight.shape != input.shape[1:2]:
        raise ValueError(f"{weight.numel()} slopes do not fit the channels of shape {input.shape}")
    slope = weight.reshape(() if weight.numel() == 1 else (-1, *[1] * (input.ndim - 2)))
    return input.where(input > 0, slope * input.clamp(max=0))


def logsigmoid(input: Tensor) -> Tensor:
    return -activations.softplus(-floating(input), threshold=1000)


def softsign(input: Tensor) -> Tensor:
    return input / (1 + input.abs())


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """One half of the features, gated by the other."""
    check_split(input.size(dim), "features", 2, "halves")
    values, gate = input.split([input.size(dim) // 2] * 2, dim)
    return values * gate.sigmoid()


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero whole channels of (N, C, L) or (C, L)."""
    check_axes("dropout1d", input, "[batch], channels, length")
    return _drop_slices(input, input.ndim - 1, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero whole channels of (N, C, …). Neighbouring pixels would stand in for a single one."""
    check_axes("dropout2d", input, "batch, channels, …")
    return _drop_slices(input, 2, p, training, inplace)


def _drop_slices(x: Tensor, leading: int, p: float, training: bool, inplace: bool) -> Tensor:
    kept = x.new_ones(*x.shape[:leading], *[1] * (x.ndim - leading))
    kept = activations.dropout(kept, p, training)
    if not training or p == 0:
        return x
    return into_input(arithmetic.mul, x, kept) if inplace else x * kept
