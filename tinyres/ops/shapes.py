"""Ops that only rearrange numbers. Each rule moves the gradient back to where they came from."""

import math
from typing import Any

import numpy as np

from ..core.for_ops import Array, Dims, Rule, Tensor, axes, is_grad_enabled, op, record
from ..core.memory import layout, versions
from .arithmetic import unchanged


@op("move", "g, moved back", again=lambda x, shape: reshape(x, shape))
def reshape(x: Tensor, *shape: Any) -> Tensor:
    """A view if the numbers already lie in that order, and otherwise a copy."""
    before, after = x.array.shape, axes.unpack(shape)

    def rule(grad: Tensor) -> Tensor:
        return reshape(grad, before)

    if (x.array.flags.c_contiguous and x._strides is None) or layout.can_view(x, after):
        return record_view(reshape, x, lambda array: array.reshape(after), rule, shape=after)
    return record(reshape, x.array.copy().reshape(after), (x, rule), shape=after)


def view(x: Tensor, *shape: Any) -> Tensor:
    """reshape, for writing through. If it had to copy, a write would be lost, and raises."""
    result = reshape(x, *shape)
    if result._version is not x._version:
        result._version.is_writable = False
    return result


def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    start, end = (axes.one_axis(dim, x.ndim) for dim in (start_dim, end_dim))
    if start > end:
        raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}")
    return reshape(x, *x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])


def squeeze(x: Tensor, dim: Dims = None) -> Tensor:
    named = () if dim in ((), []) else axes.many_axes(dim, x.ndim)
    return reshape(x, axes.without(x.shape, tuple(axis for axis in named if x.shape[axis] == 1)))


def unsqueeze(x: Tensor, dim: int) -> Tensor:
    axis = axes.one_axis(dim, x.ndim + 1)
    return reshape(x, *x.shape[:axis], 1, *x.shape[axis:])


@op("move", "g, moved back", again=lambda x, dims: permute(x, dims))
def permute(x: Tensor, *dims: Any) -> Tensor:
    order = [axes.one_axis(dim, x.ndim) for dim in axes.unpack(dims)]
    if sorted(order) != list(range(x.ndim)):
        raise ValueError(f"permute must name each axis of {x.shape} once, not {order}")
    return record_view(
        permute,
        x,
        lambda array: array.transpose(order),
        lambda grad: permute(grad, [order.index(axis) for axis in range(len(order))]),
        dims=order,
    )


@op("move", "g, moved back")
def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    return record_view(
        transpose,
        x,
        lambda array: array.swapaxes(dim0, dim1) if array.ndim else array,
        lambda grad: transpose(grad, dim0, dim1),
        dim0=dim0,
        dim1=dim1,
    )


@op("move", "g, summed over the copies", again=lambda x, shape: expand(x, shape))
def expand(x: Tensor, *sizes: Any) -> Tensor:
    """Broadcast without copying; -1 keeps a size. The walk sums the gradient back."""
    shape = axes.unpack(sizes)
    if -1 in shape:
        own = (-1,) * len(shape) + x.shape
        shape = tuple(own[i] if n == -1 else n for i, n in enumerate(shape, -len(shape)))
    axes.stretched(x.array.shape, shape)  # raises if it does not broadcast

    def broadcast(array: Array) -> Array:
        value = np.broadcast_to(array, shape)  # which hands a CuPy array on to CuPy
        return array.reshape(shape) if value.size == array.size else value  # that one is writable

    return record_view(expand, x, broadcast, unchanged, shape=shape)


@op("copy", "g, unchanged")
def clone(x: Tensor) -> Tensor:
    """A copy, with its axes in the same order in memory."""
    return record(clone, x.array.copy("C" if 0 in x.array.strides else "K"), (x, unchanged))


def packed(x: Tensor) -> Tensor:
    """A copy that lies row by row."""
    copy = record(clone, x.array.copy(), (x, unchanged))
    copy._strides = None
    return copy


def contiguous(x: Tensor) -> Tensor:
    return x if layout.is_contiguous(x) else packed(x)


def record_view(function: Any, x: Tensor, move: layout.Move, rule: Rule, **settings: Any) -> Tensor:
    """`record` for an op whose value, move(x.array), lies in x's own memory."""
    view = record(function, move(x.array), (x, rule), is_view=True, **settings)
    if x._strides is not None:
        layout.follow(view, x, move)
    if is_grad_enabled():
        versions.note_view(view, versions.Source(x, function, rule, settings))
    return view
