"""Arithmetic between a large array and a few numbers that are broadcast over it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array, Shape, is_on_gpu, terms
from .gpu.launch import evaluate
from .sums import mean_of, total_of_products, total_on_gpu


def small_buffers(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `images * per_channel` twice as fast inside the function, with the same result.

    NumPy copies a broadcast value into a buffer if it repeats fewer times than the buffer is long.
    With a short buffer, it reads the value where it lies.
    """

    def call(x: Any, *others: Any) -> Any:
        if math.prod(x.shape) < 2**17:  # too small to repay the switch
            return function(x, *others)
        with np.errstate():  # puts the buffer's size back afterwards
            np.setbufsize(512)
            return function(x, *others)

    return call


@small_buffers
def standardized(x: Array, over: Shape, eps: float) -> tuple[Array, Array, Array, Array]:
    """(x - μ)/σ, μ, the variance, and σ = √(variance + ε). The means are over the given axes."""
    mean = mean_of(x, over)
    if is_on_gpu(x):
        variance = total_on_gpu("(x - mean) * (x - mean)", over, terms(x, over), x=x, mean=mean)
        std = evaluate("sqrt(variance + eps)", variance=variance, eps=float(eps))
        return evaluate("(x - mean) / sigma", x=x, mean=mean, sigma=std), mean, variance, std
    y = x - mean
    variance = total_of_products(y, y, over) / terms(x, over)
    std = np.sqrt(variance + eps)
    y *= 1 / std
    return y, mean, variance, std


@small_buffers
def scaled_and_shifted(x: Array, scale: Array, shift: Array | None) -> Array:
    """x·scale + shift"""
    if shift is not None and is_on_gpu(x):
        return evaluate("x * scale + shift", x=x, scale=scale, shift=shift)
    y = x * scale
    if shift is not None:
        y += shift
    return y


def blend(old: Array, new: Array, share: float) -> None:
    """old ← (1 - share)·old + share·new"""
    if is_on_gpu(old):
        old[...] = evaluate("(1 - share) * old + share * now", old=old, now=new, share=float(share))
    else:
        old[...] = (1 - share) * old + share * new
