"""Sums over axes, fast and without drift.

NumPy adds most terms one at a time. In float32 a million terms of 100 then come out 1% wrong. So a
long sum is taken in two stages: a few thousand terms at a time, and then those sums in float64.
"""

import functools
import math
from itertools import takewhile

import numpy as np

from .arrays import Array, Shape, is_on_gpu, terms
from .gpu import sums as gpu

_FEW = 4096  # terms, which cannot drift


def total(array: Array, axes: Shape) -> Array:
    """array.sum(axes, keepdims=True)"""
    if array.dtype.kind != "f":
        return array.sum(axes, dtype=np.int64, keepdims=True)
    if array.size <= _FEW:
        return np.add.reduce(array, axes, keepdims=True)
    if is_on_gpu(array):
        return gpu.total(array, axes)
    if axes == (0,) and array.ndim == 2 and len(array) <= _FEW:  # a bias's gradient
        return np.ones((1, len(array)), array.dtype) @ array
    return _in_two_stages(axes, array)


def mean_of(array: Array, axes: Shape) -> Array:
    """array.mean(axes, keepdims=True)"""
    if is_on_gpu(array) and len(axes) < array.ndim:  # one launch fewer
        return gpu.total_of("x", axes, terms(array, axes), x=array)
    return total(array, axes) / terms(array, axes)


def total_of_products(a: Array, b: Array, axes: Shape) -> Array:
    """total(a * b, axes) for arrays of one shape, without storing a large a * b."""
    if is_on_gpu(a):
        return gpu.total_of("x * y", axes, x=a, y=b)
    return total(a * b, axes) if a.size <= _FEW else _in_two_stages(axes, a, b)


def _in_two_stages(axes: Shape, *factors: Array) -> Array:
    a, every = factors[0], range(factors[0].ndim)
    order, first, run = _plan(a.shape, a.strides, axes)
    laid_out, length = [factor.transpose(order) for factor in factors], terms(a, run)
    if length >= 32 and all(each.flags.c_contiguous for each in laid_out):  # BLAS is twice as fast
        rows, *other = [each.reshape(-1, length) for each in laid_out]
        sums = np.vecdot(rows, *other) if other else rows @ np.ones(length, a.dtype)
        sums = sums.reshape([1 if axis in run else a.shape[axis] for axis in order])
        sums = sums.transpose([order.index(axis) for axis in every])
    else:  # which is still four times as fast as NumPy's sum of short runs
        labelled = [part for factor in factors for part in (factor, list(every))]
        sums = np.einsum(*labelled, [axis for axis in every if axis not in first])
        sums = sums.reshape([1 if axis in first else a.shape[axis] for axis in every])
    if terms(sums, axes) == 1 and sums.size < a.size:
        return sums
    return np.add.reduce(sums, axes, np.float64, keepdims=True).astype(a.dtype)


@functools.lru_cache(1024)
def _plan(shape: Shape, strides: Shape, axes: Shape) -> tuple[list[int], list[int], list[int]]:
    """All axes as they lie in memory, those for the first stage, and those that form one run."""
    order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
    first = [axis for axis in order if axis in axes]
    while math.prod(shape[axis] for axis in first) > _FEW:
        del first[0]
    return order, first, list(takewhile(first.__contains__, reversed(order)))
