"""Three array routines that the obvious NumPy call does too slowly or too inexactly.

They know nothing of gradients, and a first reading can skip them. Each names its textbook twin.
"""

import math

import numpy as np

from .axes import Shape
from .backend import Array, module_of

_LONGEST_FLOAT32_SUM = 4096


def total(array: Array, axes: Shape) -> Array:
    """array.sum(axes, keepdims=True), without the drift of a long float32 sum.

    NumPy adds neighbours in memory pairwise, which is accurate, but all else one term at a time.
    A million terms of 100 then come out 1% wrong, so such sums are carried in float64.
    """
    if array.dtype.kind != "f":
        return array.sum(axes, dtype=np.int64, keepdims=True)
    if not isinstance(array, np.ndarray):
        return array.sum(axes, keepdims=True)
    if _terms_one_at_a_time(array, axes) > _LONGEST_FLOAT32_SUM:
        return array.sum(axes, dtype=np.float64, keepdims=True).astype(array.dtype)
    return np.add.reduce(array, axes, keepdims=True)


def total_of_products(a: Array, b: Array, axes: Shape) -> Array:
    """total(a * b, axes) for arrays of one shape. einsum does it without storing a * b."""
    if not isinstance(a, np.ndarray) or _terms_one_at_a_time(a, axes) > _LONGEST_FLOAT32_SUM:
        return total(a * b, axes)
    every = list(range(a.ndim))
    sums = np.einsum(a, every, b, every, [axis for axis in every if axis not in axes])
    return sums.reshape([1 if axis in axes else a.shape[axis] for axis in every])


def _terms_one_at_a_time(array: Array, axes: Shape) -> int:
    """How many of a sum's terms remain once each run of neighbours in memory counts as one."""
    if array.size <= _LONGEST_FLOAT32_SUM:
        return 0
    remaining, run = set(axes), array.itemsize
    for axis in sorted(range(array.ndim), key=array.strides.__getitem__):
        if array.shape[axis] == 1:
            continue
        if axis not in remaining or array.strides[axis] != run:
            break
        remaining.remove(axis)
        run *= array.shape[axis]
    return math.prod(array.shape[axis] for axis in remaining)


def keep_where(mask: Array, array: Array) -> Array:
    """where(mask, array, 0), several times faster.

    `where` branches on every element, and the CPU guesses wrong half the time. Multiplying by the
    mask has no branch, but inf·0 is NaN. Multiplying the *bit patterns* as integers is exact.
    """
    if not isinstance(array, np.ndarray):
        return module_of(array).where(mask, array, array.dtype.type(0))
    return (array.view(f"i{array.itemsize}") * mask).view(array.dtype)
