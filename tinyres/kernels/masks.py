"""Zeroing part of an array, as ReLU, its gradient and dropout do."""

import math
from types import ModuleType

import numpy as np

from .arrays import Array, Shape, module_of
from .gpu.launch import kernel


def positive_part(array: Array) -> Array:
    """maximum(array, 0). Against a lone number, NumPy's clip is twice as fast as its maximum."""
    if isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.size > 2048:
        return array.clip(0, np.inf)
    return np.maximum(array, 0)  # which hands a CuPy array on to CuPy


def keep_where(mask: Array, array: Array) -> Array:
    """where(mask, array, 0), several times faster.

    `where` branches on every element, and the CPU guesses wrong half the time. Multiplying by the
    mask has no branch, but inf·0 is NaN. Multiplying the *bit patterns* as integers is exact.
    """
    if not isinstance(array, np.ndarray):
        return module_of(array).where(mask, array, array.dtype.type(0))
    bits = array.view(f"i{array.itemsize}")
    if mask.shape == bits.shape and mask.ndim == 4:
        # The mask comes from the forward pass. Taking on its memory order here keeps the backward
        # pass in the order that convolution likes, too.
        bits = in_order_of(mask, bits)
    return (bits * mask).view(array.dtype)


def in_order_of(model: Array, array: Array) -> Array:
    """The array, with its axes laid out in memory as the model's are. It has the model's shape."""
    if np.argsort(array.strides).tolist() == np.argsort(model.strides).tolist():
        return array
    copy = np.empty_like(model, array.dtype)
    copy[...] = array
    return copy


def random_mask(shape: Shape, probability: float, key: np.uint64, xp: ModuleType) -> Array:
    """True with that probability: key + position, scrambled by the SplitMix64 generator's steps."""
    stride, mixes = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
    limit = np.uint64(min(int(probability * 2**64), 2**64 - 1))
    if xp is not np:
        steps = "".join(f"key = (key ^ key >> {shift}) * {factor}ULL; " for shift, factor in mixes)
        code = f"unsigned long long key = first + i * {stride}ULL; {steps} heads = key < limit"
        flip = kernel(
            "ElementwiseKernel", "coins", "uint64 first, uint64 limit", "bool heads", code
        )
        return flip(key, limit, xp.empty(shape, bool))
    bits = np.arange(math.prod(shape), dtype=np.uint64)
    bits *= stride
    bits += key
    for shift, factor in mixes:
        bits ^= bits >> shift
        bits *= factor
    return (bits < limit).reshape(shape)


def one_or(mask: Array, other: Array) -> Array:
    """where(mask, 1, other), in other's dtype and without a branch."""
    result = ~mask * other
    result += mask
    return result
