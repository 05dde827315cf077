"""Shapes and axes: from the many ways of writing them to one."""

import functools
import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..kernels.arrays import Key, Shape
from .arguments import check_range
from .facts import Function

Dims = int | Sequence[int] | None


class Size(tuple[int, ...]):
    """A tensor's shape. It is a tuple that Tensor(…) does not mistake for data."""

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if isinstance(index, slice) else found

    def numel(self) -> int:
        return math.prod(self)


def more_keywords(function: Function) -> Function:
    """As in PyTorch, `axis=` and `keepdims=` are `dim=` and `keepdim=`; `dtype=` converts first."""
    names = {"axis": "dim", "keepdims": "keepdim"}

    @functools.wraps(function)
    def call(*args: Any, dtype: Any = None, **options: Any) -> Any:
        options = options and {names.get(name, name): value for name, value in options.items()}
        if dtype is None:
            return function(*args, **options)
        return function(args[0].to(dtype), *args[1:], **options).to(dtype)

    return call  # type: ignore[return-value]


@functools.lru_cache(1024)
def shared(shape: Shape) -> Shape:
    """One tuple for all equal shapes. Every object that a graph keeps is work for the collector."""
    return shape


def unpack(sizes: tuple[Any, ...]) -> Shape:
    """Both f(2, 3) and f((2, 3)) mean the same."""
    return tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes


def one_axis(dim: int, ndim: int) -> int:
    """Negative dims count from the end. A 0-d tensor answers to 0 and -1."""
    if not isinstance(dim, (int, np.integer)):
        raise TypeError(f"dim must be an integer, not {type(dim).__name__}")
    axes = max(ndim, 1)
    if not -axes <= dim < axes:
        raise IndexError(f"dim {dim} is out of range for a tensor with {ndim} dimensions")
    return dim % axes


def many_axes(dim: Dims, ndim: int) -> Shape:
    """The axes to reduce over, sorted. None, or no axis at all, means all of them."""
    dims = dim if isinstance(dim, (tuple, list)) else () if dim is None else (dim,)
    axes = sorted([one_axis(each, ndim) for each in dims])  # type: ignore[arg-type]
    if len(set(axes)) != len(axes):
        raise ValueError(f"dim {dim} names an axis twice")
    return tuple(axes) if axes and ndim else tuple(range(ndim))


def count(shape: Shape, dim: Dims) -> int:
    """How many numbers a reduction over `dim` turns into one."""
    return math.prod(shape[axis] for axis in many_axes(dim, len(shape)))


def without(shape: Shape, axes: Shape) -> Shape:
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def along(axis: int, index: Any) -> Key:
    """The key that applies an index to one axis and takes all of the others."""
    return (*[slice(None)] * axis, index)


def check_indices(what: str, indices: Any, count: int) -> None:
    """NumPy would read -1 as the last entry, and CuPy wraps every index around."""
    if not hasattr(indices, "array"):
        raise TypeError(f"{what} values must be in a Tensor: use tinyres.tensor(values)")
    if indices.dtype.kind not in "iu":
        raise TypeError(f"each {what} must be an integer, not {indices.dtype}: use .long()")
    outside = (indices.array < 0) | (indices.array >= count)
    if outside.any():
        raise IndexError(f"{what} {indices.array[outside][0]} is outside 0 to {count - 1}")


@functools.lru_cache(1024)
def stretched(small: Shape, large: Shape) -> Shape:
    """The axes of `large` that broadcasting from `small` adds or stretches."""
    added = len(large) - len(small)
    padded = (1,) * added + small
    if added < 0 or any(b < 0 or a not in (1, b) for a, b in zip(padded, large, strict=True)):
        raise ValueError(f"shape {small} does not broadcast to {large}")
    return tuple(axis for axis, size in enumerate(large) if padded[axis] != size)


def pieces(size: int | Sequence[int], length: int) -> list[slice]:
    """Slices that cut a length into pieces of one size, or of the listed sizes."""
    if not isinstance(size, Sequence):
        check_range("the size of a piece", size, 1)
        return [slice(start, start + size) for start in range(0, max(length, 1), size)]
    if sum(size) != length or min(size, default=0) < 0:
        raise ValueError(f"the sizes {list(size)} must be 0 or more, and add up to {length}")
    return [slice(end - each, end) for each, end in zip(size, accumulate(size), strict=True)]
