"""Picking elements out, and putting them back. Each is the other's rule."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.for_ops import Tensor, axes, backend, check_same_device, check_sizes, op, record
from ..kernels.arrays import Array, Key, Shape, has_arrays, is_array, is_on_gpu, on_host, shape_only
from ..kernels.portable import add_at, assign
from .operands import is_tensor
from .shapes import record_view


def getitem(x: Tensor, key: Any) -> Tensor:
    """x[key]"""
    given, plain = key if isinstance(key, tuple) else (key,), plain_key(key, x.array)
    pairs = zip(given, plain, strict=False)
    indices = [part if is_tensor(part) else x._of(a) for part, a in pairs if is_array(a)]
    return index(*integers_first(x, plain), indices)


def _index_again(x: Tensor, *indices: Tensor, key: Key) -> Tensor:
    new = iter(indices)
    return getitem(x, tuple(next(new, part) if is_array(part) else part for part in key))


@op("move", "g, moved back", again=_index_again)
def index(x: Tensor, key: Key, indices: Sequence[Tensor] = ()) -> Tensor:
    """Each picked element's gradient goes back to where it was picked from.

    The key holds copies of the `indices`, which only show an observer where they came from.
    """
    shape = x.shape

    def rule(grad: Tensor) -> Tensor:
        return scatter(shape, [(key, grad)])

    if has_arrays(key):
        return record(index, x.array[key], (x, rule), *((i, None) for i in indices), key=key)
    return record_view(index, x, lambda array: array[key], rule, key=key)


def _scatter_again(*pieces: Tensor, shape: Shape, keys: Sequence[Key]) -> Tensor:
    return scatter(shape, list(zip(keys, pieces, strict=True)))


@op("move", "g, picked out again", again=_scatter_again)
def scatter(shape: Shape, pieces: Sequence[tuple[Key, Tensor]]) -> Tensor:
    """Zeros, with each piece added in at its key."""
    first = pieces[0][1]
    value = first.xp.zeros_like(first.array, shape=shape)  # in the pieces' memory order
    for key, piece in pieces:
        add_at(value, key, piece.array)  # `+=` would count a repeated index once
    rules = [(piece, functools.partial(index, key=key)) for key, piece in pieces]
    return record(scatter, value, *rules, shape=shape, keys=[key for key, _ in pieces])


@op("move", "g to whichever number is there now", again=lambda x, values, key: put(x, key, values))
def put(x: Tensor, key: Key, values: Tensor) -> Tensor:
    """A copy of x, with x[key] replaced. What was overwritten no longer has any effect."""
    value = x.array.copy()
    assign(value, key, values.array)
    nothing = x._of(x.xp.zeros((), x.dtype))
    return record(
        put,
        value,
        (x, lambda grad: put(grad, key, nothing)),
        (values, lambda grad: index(grad, key)),
        key=key,
    )


def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """For dim = 1: result[i, j] = x[i, index[i, j]]."""
    check_along("gather", x, dim, index)
    return take_along(x, dim, index)


def check_along(op: str, x: Tensor, dim: int, index: Tensor) -> None:
    axis = axes.one_axis(dim, x.ndim)
    axes.check_indices(f"{op} index", index, axes.count(x.shape, dim))
    if index.ndim != x.ndim or any(n > x.shape[i] for i, n in enumerate(index.shape) if i != axis):
        raise ValueError(f"{op}'s index has shape {index.shape}, the tensor {x.shape}")


def take_along(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    """`gather`, for indices that are known to fit."""
    if x.ndim == 0:
        return x.clone()
    axis = axes.one_axis(dim, x.ndim)
    key = key_along(axis, indices)
    return index(x, key, [indices if i == axis else x._of(part) for i, part in enumerate(key)])


def key_along(axis: int, indices: Tensor) -> Key:
    """The indices along one axis, and each element's own position along the others."""
    key = list(indices.xp.ix_(*(indices.xp.arange(size) for size in indices.shape)))
    key[axis] = indices.array.copy()
    return tuple(key)


def split(x: Tensor, size: Any = None, dim: int = 0, **pytorch: Any) -> tuple[Tensor, ...]:
    """Pieces of one size, or of the listed sizes. PyTorch has two other names for those."""
    size = pytorch.pop("split_size", pytorch.pop("split_size_or_sections", size))
    if pytorch or size is None:
        raise TypeError("split takes the size of its pieces, and a dim")
    axis = axes.one_axis(dim, x.ndim)
    return tuple(x[axes.along(axis, piece)] for piece in axes.pieces(size, x.size(dim)))


def chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    check_sizes(chunks=chunks)
    return split(x, max(math.ceil(x.size(dim) / chunks), 1), dim)


def plain_key(key: Any, array: Array) -> Key:
    """An index as a tuple of ints, slices and private copies of arrays, on the array's device."""
    parts = [_plain(part, array) for part in (key if isinstance(key, tuple) else (key,))]
    if is_on_gpu(array):  # CuPy wraps indices around and accepts x[1.5], so NumPy tries first
        shape_only(array)[on_host(parts)]
        parts = [backend.move(part, "cuda") if is_array(part) else part for part in parts]
    # With an ellipsis NumPy answers x[0, 1] with a 0-d view instead of a loose number.
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _plain(part: Any, array: Array) -> Any:
    part = getattr(part, "array", part)
    if isinstance(part, list | tuple | range | bool):
        part = np.asarray(part, dtype=np.int64 if np.size(part) == 0 else None)
    if not is_array(part):
        return part
    if part.dtype.kind == "f":
        raise IndexError(f"indices must be integers or bools, not {part.dtype}: use .long()")
    if part.dtype == np.uint8:  # PyTorch's older kind of mask
        part = part != 0
        if not set(part.shape) <= set(array.shape):
            raise IndexError("a uint8 index is a mask, and this does not fit: use .long()")
    if is_on_gpu(part):
        check_same_device(array, part)
    # x[tensor(0)] is a view, like x[0]. The copy protects backward from a later write.
    return int(part) if part.ndim == 0 and part.dtype.kind != "b" else part.copy()


def integers_first(x: Tensor, key: Key) -> tuple[Tensor, Key]:
    """Beside index arrays, apply the key's integers. Returns that view, and the rest of the key.

    In x[0, :, [1, 2]] NumPy counts the 0 as an index array and moves the picked axis to the front.
    PyTorch takes x[0] and then [:, [1, 2]], which leaves it in place.
    """
    rest = tuple(part for part in key if not isinstance(part, int | np.integer))
    if len(rest) == len(key) or not has_arrays(key):
        return x, key
    integers: list[Any] = []
    for part in key:
        if part is ... or isinstance(part, int | np.integer):
            integers.append(part)
        elif part is not None:
            is_mask = is_array(part) and part.dtype.kind == "b"
            integers += [slice(None)] * (part.ndim if is_mask else 1)
    return index(x, tuple(integers)), rest
