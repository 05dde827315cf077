"""Sums over axes, fast and without drift.

NumPy adds most terms one at a time. In float32 a million terms of 100 then come out 1% wrong. So a
long sum is taken in two stages: a few thousand terms at a time, and then those sums in float64.
"""

import numpy as np

from .arrays import Array, Shape, is_on_gpu, terms
from .gpu.launch import evaluate, kernel, parameters

_FEW = 4096  # terms, which cannot drift


def total(array: Array, axes: Shape) -> Array:
    """array.sum(axes, keepdims=True)"""
    if array.dtype.kind != "f":
        return array.sum(axes, dtype=np.int64, keepdims=True)
    if array.size <= _FEW or (is_on_gpu(array) and len(axes) == array.ndim):  # CuPy is good at that
        return np.add.reduce(array, axes, keepdims=True)
    if is_on_gpu(array):
        return total_on_gpu("x", axes, x=array)
    if axes == (0,) and array.ndim == 2 and len(array) <= _FEW:  # a bias's gradient
        return np.ones((1, len(array)), array.dtype) @ array
    return _in_two_stages(axes, array)


def mean_of(array: Array, axes: Shape) -> Array:
    """array.mean(axes, keepdims=True)"""
    if is_on_gpu(array) and len(axes) < array.ndim:  # one launch fewer
        return total_on_gpu("x", axes, terms(array, axes), x=array)
    return total(array, axes) / terms(array, axes)


def total_of_products(a: Array, b: Array, axes: Shape) -> Array:
    """total(a * b, axes) for arrays of one shape, without storing a large a * b."""
    if is_on_gpu(a):
        return total_on_gpu("x * y", axes, x=a, y=b)
    return total(a * b, axes) if a.size <= _FEW else _in_two_stages(axes, a, b)


def _in_two_stages(axes: Shape, *factors: Array) -> Array:
    """On short runs, einsum is four times as fast as NumPy's sum."""
    a, every = factors[0], list(range(factors[0].ndim))
    first = sorted(axes, key=a.strides.__getitem__)  # the axes along which neighbours lie closest
    while terms(a, first) > _FEW:
        first.pop()
    labelled = [part for factor in factors for part in (factor, every)]
    sums = np.einsum(*labelled, [axis for axis in every if axis not in first])
    sums = sums.reshape([1 if axis in first else a.shape[axis] for axis in every])
    if terms(sums, axes) == 1 and sums.size < a.size:
        return sums
    return np.add.reduce(sums, axes, np.float64, keepdims=True).astype(a.dtype)


def total_on_gpu(term: str, axes: Shape, divisor: int = 1, **arrays: Array) -> Array:
    """total(term)/divisor, without storing the terms. The array called x has their shape.

    CuPy gives each sum one block of threads. BatchNorm has only a few dozen long sums, and most of
    the GPU would be idle. So each image is summed first, and then the batch.
    """
    if not axes:
        return evaluate(term, **arrays)
    if len(axes) > 1 and terms(arrays["x"], axes) > _FEW:
        return total_on_gpu("x", axes[:1], divisor, x=total_on_gpu(term, axes[1:], **arrays))
    inputs = parameters(arrays) + ", float64 divisor"
    combine, finish, start = "a + b", "sum = a / divisor", "0"
    summed = kernel("ReductionKernel", "sum", inputs, "T sum", term, combine, finish, start)
    return summed(*arrays.values(), float(divisor), axis=axes, keepdims=True)
