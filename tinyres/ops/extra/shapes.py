"""PyTorch's further ways to rearrange a tensor, composed of views and indexing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.axes import along, one_axis
from ...core.for_ops import Array, Shape, Tensor, axes, backend, check_axes, op
from ...kernels.windows import Ints
from ..indexing import index, scatter
from ..operands import is_tensor
from ..shapes import record_view


def t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise ValueError(f"t() is for matrices, not shape {x.shape}: use .transpose(i, j)")
    return x.T


def view_as(x: Tensor, other: Tensor) -> Tensor:
    return x.view(other.shape)


def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return x.reshape(other.shape)


def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return x.expand(other.shape)


def unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    axis = one_axis(dim, x.ndim)
    return x.reshape(*x.shape[:axis], *sizes, *x.shape[axis + 1 :])


def movedim(x: Tensor, source: Ints, destination: Ints) -> Tensor:
    moved = [one_axis(dim, x.ndim) for dim in axes.unpack((source,))]
    places = [one_axis(dim, x.ndim) for dim in axes.unpack((destination,))]
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x.permute(order if x.ndim else ())


def select(x: Tensor, dim: int, index: int) -> Tensor:
    return x[along(one_axis(dim, x.ndim), index)]


def narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    first = int(start) + (x.size(dim) if start < 0 else 0)
    if not 0 <= first <= first + length <= x.size(dim):
        raise IndexError(f"{length} values from {start} do not lie within {x.size(dim)}")
    return x[along(one_axis(dim, x.ndim), slice(first, first + length))]


def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(select(x, dim, position) for position in range(x.size(dim)))


def flip(x: Tensor, *positional: Any, dims: Ints = ()) -> Tensor:
    dims = axes.unpack(positional or (dims,))
    flipped = axes.many_axes(dims, x.ndim) if dims else ()
    return x[tuple(np.s_[::-1] if i in flipped else np.s_[:] for i in range(x.ndim))].clone()


def roll(x: Tensor, shifts: Ints, dims: Ints = ()) -> Tensor:
    if not axes.unpack((dims,)):
        return roll(x.flatten(), shifts, 0).reshape(x.shape)
    for shift, dim in zip(axes.unpack((shifts,)), axes.unpack((dims,)), strict=True):
        length = x.size(dim)
        x = index(x, along(one_axis(dim, x.ndim), (x.xp.arange(length) - shift) % max(length, 1)))
    return x


def repeat(x: Tensor, *positional: Any, repeats: Sequence[int] = ()) -> Tensor:
    """Copies side by side: each axis gets a new one before it, which is expanded and merged."""
    times = axes.unpack(positional) or tuple(repeats)
    if len(times) < x.ndim:
        raise ValueError(f"repeat needs a count for each axis of {x.shape}, and got {times}")
    pairs = list(zip(times, (1,) * (len(times) - x.ndim) + x.shape, strict=True))
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    copies = spaced.expand([n for pair in pairs for n in pair]).clone()
    return copies.reshape([count * size for count, size in pairs])


def tile(x: Tensor, *positional: Any, dims: Sequence[int] = ()) -> Tensor:
    times = axes.unpack(positional) or tuple(dims)
    return repeat(x, (1,) * (x.ndim - len(times)) + times)


def repeat_interleave(x: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    if dim is None:
        return repeat_interleave(x.flatten(), repeats, 0)
    counts = repeats.expand(x.size(dim)).tolist() if is_tensor(repeats) else int(repeats)
    return index(x, along(one_axis(dim, x.ndim), x.xp.arange(x.size(dim)).repeat(counts)))


@op("move", "g, moved back")
def strided(x: Tensor, shape: Shape, steps: np.ndarray) -> Tensor:
    """A view in which one step along axis i goes steps[i, j] steps along each axis j of x."""
    xp, whole = x.xp, x.shape

    def move(array: Array) -> Array:
        strides = (steps @ array.strides).tolist()
        return backend.module_of(array).lib.stride_tricks.as_strided(array, shape, strides)

    def rule(grad: Tensor) -> Tensor:
        places = xp.arange(math.prod(whole))
        return scatter(places.shape, [((move(places.reshape(whole)),), grad)]).reshape(whole)

    return record_view(strided, x, move, rule, shape=shape, steps=steps)


def unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows along an axis, with their contents in a new last axis."""
    check_axes("unfold", x, "…, length")
    axis, shape = one_axis(dimension, x.ndim), [*x.shape, size]
    if not 0 <= size <= shape[axis] or step < 1:
        raise ValueError(f"windows of {size}, {step} apart, do not fit a length of {shape[axis]}")
    steps = np.eye(x.ndim, dtype=int)[[*range(x.ndim), axis]]
    shape[axis], steps[axis, axis] = (shape[axis] - size) // step + 1, step
    return strided(x, tuple(shape), steps)


# Matrices


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
    check_axes("tril", input, "…, rows, columns")
    lower = input.xp.tri(*input.shape[-2:], diagonal, dtype=bool)
    return input.masked_fill(input._of(~lower), 0)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
    return input.masked_fill(tril(input.new_ones(input.shape[-2:]), diagonal - 1).bool(), 0)


def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    matrices = movedim(x, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    steps = np.eye(x.ndim - 1, x.ndim, dtype=int)
    steps[-1, -1] = 1  # one down and one to the right
    return strided(matrices, (*matrices.shape[:-2], min(matrices.shape[-2:])), steps)


def diag_embed(x: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    steps, side = x.xp.arange(x.shape[-1]), x.shape[-1] + abs(offset)
    key = (..., steps + max(-offset, 0), steps + max(offset, 0))
    return movedim(scatter((*x.shape[:-1], side, side), [(key, x)]), (-2, -1), (dim1, dim2))


def diag(x: Tensor, diagonal: int = 0) -> Tensor:
    check_axes("diag", x, "rows, [columns]")
    return diag_embed(x, diagonal) if x.ndim == 1 else x.diagonal(diagonal).clone()


def trace(x: Tensor) -> Tensor:
    return diagonal(x).sum(-1)
