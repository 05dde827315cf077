"""Arithmetic between a large array and a few numbers that are broadcast over it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .arrays import Array, Shape, is_on_gpu, terms
from .gpu import sums as gpu
from .gpu.launch import evaluate
from .sums import total, total_of_products


@contextmanager
def small_buffers() -> Iterator[None]:
    """Makes `images * per_channel` twice as fast, with the same result.

    NumPy copies a broadcast value into a buffer if it repeats fewer times than the buffer is long.
    With a short buffer, it reads the value where it lies.
    """
    with np.errstate():  # puts the buffer's size back afterwards
        np.setbufsize(512)
        yield


@small_buffers()
def standardized(x: Array, over: Shape, eps: float) -> tuple[Array, Array, Array, Array]:
    """(x - μ)/σ, μ, the variance, and σ = √(variance + ε). The means are over the given axes."""
    if is_on_gpu(x):
        return gpu.standardized(x, over, eps)
    count = terms(x, over)
    mean = total(x, over) / count
    y = x - mean
    variance = total_of_products(y, y, over) / count
    std = np.sqrt(variance + eps)
    y *= 1 / std
    return y, mean, variance, std


@small_buffers()
def scaled_and_shifted(x: Array, scale: Array, shift: Array | None) -> Array:
    """x·scale + shift"""
    if shift is not None and is_on_gpu(x):
        return evaluate("x * scale + shift", x=x, scale=scale, shift=shift)
    y = x * scale
    if shift is not None:
        y += shift
    return y


def blend(old: Array, new: Array, share: float) -> Array:
    """(1 - share)·old + share·new"""
    if is_on_gpu(old):
        return evaluate("(1 - share) * old + share * now", old=old, now=new, share=float(share))
    return (1 - share) * old + share * new
