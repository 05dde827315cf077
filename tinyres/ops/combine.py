"""Ops that join tensors, choose between them or add a border."""

import functools
from collections.abc import Sequence

from ..core import axes
from ..core.creation import ones
from ..core.dtypes import bool_
from ..core.tensor import Operand, Tensor, constant, operands, record, scatter


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an existing axis. Each part gets its own slice of the gradient."""
    if not tensors:
        raise ValueError("cat needs at least one tensor")
    widest = functools.reduce(lambda a, b: operands(a, b)[0], tensors)
    parts = [part.to(widest.dtype) for part in tensors]
    axis = axes.one_axis(dim, widest.ndim)
    value = widest.xp.concatenate([part.array for part in parts], axis)
    slices = axes.pieces([part.shape[axis] for part in parts], value.shape[axis])
    rules = [lambda grad, piece=piece: grad[axes.along(axis, piece)] for piece in slices]
    return record("cat", value, *zip(parts, rules, strict=True))


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    return cat([part.unsqueeze(dim) for part in tensors], dim)


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    """input where the condition holds, other elsewhere."""
    a, b = operands(input, other)
    if not isinstance(input, Tensor) and not isinstance(other, Tensor):
        a, b = a.to(condition.device), b.to(condition.device)
    return a.where(condition, b)


def maximum(input: Operand, other: Operand) -> Tensor:
    """The larger of the two gets the gradient. In a tie each gets half."""
    a, b = operands(input, other)

    def share(grad: Tensor, mine: Tensor, theirs: Tensor) -> Tensor:
        return (grad / 2).where(mine == theirs, grad).masked_fill(mine < theirs, 0)

    return record(
        "maximum",
        a.xp.maximum(a.array, b.array),
        (a, lambda grad: share(grad, a, b)),
        (b, lambda grad: share(grad, b, a)),
    )


def minimum(input: Operand, other: Operand) -> Tensor:
    a, b = operands(input, other)
    return a.where(a < b, b) if not a.is_floating_point() else -maximum(-a, -b)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
    lower = input.xp.tri(*input.shape[-2:], diagonal, dtype=bool_)
    return input.masked_fill(constant(~lower), 0)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
    return tril(input.mT, -diagonal).mT


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add a border. `pad` is (before, after) for the last axis, then the one before, and so on.

    A negative amount crops.

    >>> pad(Tensor([1.0, 2.0]), (1, 2))
    tensor([0., 1., 2., 0., 0.])
    """
    if mode != "constant":
        raise ValueError(f"pad supports only mode='constant', not {mode!r}")
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"pad needs pairs, at most one per axis of {input.shape}, not {pad}")
    amounts = [(0, 0)] * (input.ndim - len(pad) // 2)
    amounts += zip(pad[-2::-2], pad[::-2], strict=True)
    shape, source, target = [], [], []
    for size, (before, after) in zip(input.shape, amounts, strict=True):
        if size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"pad {pad} crops more than the shape {input.shape} holds")
        shape.append(before + size + after)
        source.append(slice(max(-before, 0), size - max(-after, 0)))
        target.append(slice(max(before, 0), shape[-1] - max(after, 0)))
    inner = input[tuple(source)] if min(pad, default=0) < 0 else input
    padded = scatter(tuple(shape), [(tuple(target), inner)])
    if not value:
        return padded
    inside = ones(inner.shape, dtype=bool_, device=input.device)
    return padded.masked_fill(~scatter(tuple(shape), [(tuple(target), inside)]), value)
