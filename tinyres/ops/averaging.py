"""What all losses share: the way from each sample's loss to one number."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import Array, Tensor, axes, backend, check_choice, constant
from ..kernels.activations import keep_where
from ..kernels.sums import total, total_of_products

_REDUCTIONS = ("mean", "sum", "none")


def average(
    each: Array, reduction: str, counted: Array = None, axis: int = 0
) -> tuple[Array, Callable[[Tensor], Tensor]]:
    """The loss y = Σ each/N, and the way back from ∂y to a sample's share of it, ∂y/N.

    `counted` is 0 for a sample that is ignored. It and `each` then have a class axis of length 1.
    """
    check_choice("reduction", reduction, _REDUCTIONS)
    each = each if counted is None else keep_where(counted != 0, each)
    every, weight = tuple(range(each.ndim)), 1 if counted is None else counted
    if reduction == "none":
        value = each if counted is None else each.squeeze(axis)
    else:
        value = total(each, every).reshape(())
    if reduction == "mean":
        count: Any = each.size if counted is None else total(counted, every).reshape(())
        value = value / count
        weight = weight / (count + (count == 0))  # a mean of nothing is NaN, but spoils no weight
    factor, shape = weight if counted is None else constant(weight), each.shape
    return value, lambda grad: (grad.reshape(shape) if grad.ndim else grad) * factor


def times(chance: Array, surprise: Array) -> Array:
    """chance·surprise, where 0·∞ = 0: what never happens costs nothing."""
    return chance * keep_where(chance != 0, surprise)


def expected(chance: Array, surprise: Array, axis: int) -> Array:
    """The sum of `times` along an axis, which is kept."""
    # The plain sum is quicker, and tells by a NaN where it is wrong.
    if not backend.is_on_gpu(chance):
        with np.errstate(invalid="ignore"):
            if not np.isnan(plain := total_of_products(chance, surprise, (axis,))).any():
                return plain
    return total(times(chance, surprise), (axis,))


# For losses that are composed of other ops, as those with weights are


def weighted(chance: Tensor, surprise: Tensor) -> Tensor:
    """`times`, for Tensors."""
    return chance * surprise.masked_fill((chance == 0) & (surprise == math.inf), 0)


def reduced(each: Tensor, reduction: str) -> Tensor:
    check_choice("reduction", reduction, _REDUCTIONS)
    return each if reduction == "none" else getattr(each, reduction)()


def scaled(each: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return each
    axes.stretched(weight.shape, each.shape)  # raises if the weight would stretch the losses
    return each * weight.to(each.dtype)


def averaged(each: Tensor, weights: Tensor, reduction: str) -> Tensor:
    """For losses that carry their weights already: a mean divides by the sum of those."""
    if reduction != "mean":
        return reduced(each, reduction)
    whole = weights.sum()
    return (each.sum() / (whole + (whole == 0))).masked_fill(whole == 0, math.nan)
