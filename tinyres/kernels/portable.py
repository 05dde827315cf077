"""Calls in which CuPy would quietly differ from NumPy, or NumPy is needlessly slow."""

import math
from typing import Any

import numpy as np

from .arrays import Array, Key, has_arrays, is_array, is_on_gpu, module_of, on_host, shape_only
from .gpu.launch import evaluate


def assign(target: Array, key: Key, source: Any) -> None:
    """target[key] = source"""
    if is_on_gpu(target):
        if not is_array(source):
            source = target.dtype.type(source)  # refuses 300 as a uint8, and NaN as an integer
        elif module_of(target).may_share_memory(target, source):
            source = source.copy()  # or x[order] = x would read what it has already overwritten
        if source.ndim and has_arrays(key):  # CuPy lets any shape be written to no elements
            shape_only(target)[on_host(key)] = shape_only(source)
    target[key] = source


def add_at(target: Array, key: Key, source: Array) -> None:
    """target[key] += source, where an index that is repeated counts each time."""
    if not has_arrays(key):
        target[key] += source
    elif is_on_gpu(target) and target.itemsize < 4:  # CUDA's atomic addition takes nothing smaller
        wide = target.astype(np.float32 if target.dtype.kind == "f" else np.int32)
        add_at(wide, key, source)
        target[...] = wide
    elif is_on_gpu(target) and target.dtype == np.int64:  # nor these. Unsigned ones add alike
        add_at(target.view(np.uint64), key, source.astype(np.uint64))
    elif not is_on_gpu(target) and (axis := _only_axis(target, key)) is not None:
        _add_along(target, axis, key[axis], source)
    else:
        module_of(target).add.at(target, key, source)


def _only_axis(target: Array, key: Key) -> int | None:
    """The axis along which the key has integers, if it takes all of every other."""
    *before, indices = key[:-1] if key[-1] is ... else key
    takes_all = all(isinstance(part, slice) and part == slice(None) for part in before)
    are_integers = is_array(indices) and indices.dtype.kind == "i"
    is_dense = target.flags.c_contiguous and target.size
    return len(before) if takes_all and are_integers and is_dense else None


def _add_along(target: Array, axis: int, indices: Array, source: Array) -> None:
    """NumPy's add.at is four times as fast on a flat array, and pays by the element."""
    outer, length, inner = target.shape[:axis], target.shape[axis], target.shape[axis + 1 :]
    flat, width = target.reshape(-1), math.prod(inner)
    values = np.broadcast_to(source, (*outer, *indices.shape, *inner)).ravel()
    if flat.dtype == values.dtype == np.float32 and width % 2 == 0:  # so add two as one
        flat, values, width = flat.view(np.complex64), values.view(np.complex64), width // 2
    rows = np.arange(math.prod(outer))[:, None] * length + indices.ravel() % length
    np.add.at(flat, (rows[..., None] * width + np.arange(width)).ravel(), values)


def power(base: Array, exponent: Array) -> Array:
    """base**exponent"""
    if is_on_gpu(base) and exponent.dtype.kind == "i" and base.size and (exponent < 0).any():
        raise ValueError("Integers to negative integer powers are not allowed.")
    if not is_on_gpu(base) and exponent.ndim == 0 and exponent in (3, 4):  # pow() is 20× slower
        return base * base * (base if exponent == 3 else base * base)
    return base**exponent


# CuPy rounds a/b first, so that 1 // 0.1 is 10 and not 9. fmod is exact, but has the sign of a.
_SIGNS_DIFFER = "(fmod(a, b) != 0 && (a < 0) != (b < 0))"


def floor_divide(a: Array, b: Array) -> Array:
    """a // b"""
    if is_on_gpu(a) and a.dtype.kind == "f":
        return evaluate(f"b == 0 ? a / b : rint((a - fmod(a, b)) / b) - {_SIGNS_DIFFER}", a=a, b=b)
    return a // b


def remainder(a: Array, b: Array) -> Array:
    """a % b"""
    if is_on_gpu(a) and a.dtype.kind == "f":
        return evaluate(f"fmod(a, b) + ({_SIGNS_DIFFER} ? b : T(0))", a=a, b=b)
    return a % b
