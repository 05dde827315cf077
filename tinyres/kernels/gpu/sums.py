"""Sums that keep the whole GPU busy, and the normalization that is made of them.

CuPy gives each sum one block of threads. BatchNorm has only a few dozen sums, of up to a million
terms each, and most of the GPU would be idle. So each image is summed first, and then the batch.
"""

from ..arrays import Array, Shape, terms
from .launch import evaluate, kernel, parameters

_MOST_TERMS_IN_ONE_STAGE = 4096


def total_of(term: str, axes: Shape, divisor: int = 1, **arrays: Array) -> Array:
    """total(term)/divisor, without storing the terms. The array called x has their shape."""
    if not axes:
        return evaluate(term, **arrays)
    if len(axes) > 1 and terms(arrays["x"], axes) > _MOST_TERMS_IN_ONE_STAGE:
        return total_of("x", axes[:1], divisor, x=total_of(term, axes[1:], **arrays))
    inputs = parameters(arrays) + ", float64 divisor"
    combine, finish, start = "a + b", "sum = a / divisor", "0"
    summed = kernel("ReductionKernel", "sum", inputs, "T sum", term, combine, finish, start)
    return summed(*arrays.values(), float(divisor), axis=axes, keepdims=True)


def standardized(x: Array, over: Shape, eps: float) -> tuple[Array, Array, Array, Array]:
    """(x - μ)/σ, μ, the variance, and σ = √(variance + ε)"""
    mean = total_of("x", over, terms(x, over), x=x)
    variance = total_of("(x - mean) * (x - mean)", over, terms(x, over), x=x, mean=mean)
    std = evaluate("sqrt(variance + eps)", variance=variance, eps=float(eps))
    return evaluate("(x - mean) / sigma", x=x, mean=mean, sigma=std), mean, variance, std
