"""Ops that join tensors, or choose between them."""

import functools
from collections.abc import Sequence
from typing import Any

from ..core import Tensor, axes, op, record
from ..core.creation import tensor
from .operands import Operand, operands


@axes.more_keywords
@op("move", "g, cut apart", again=lambda *parts, dim: cat(parts, dim))
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an existing axis. Each part gets its own slice of the gradient."""
    _check_list(tensors)
    widest = functools.reduce(lambda a, b: operands(a, b)[0], tensors)
    filled = [part for part in tensors if part.array.shape != (0,)]  # tensor([]) fits anything
    parts = [part.to(widest.dtype) for part in filled or tensors]
    axis = axes.one_axis(dim, parts[0].ndim)
    if len({(part.ndim, axes.without(part.shape, (axis,))) for part in parts}) > 1:
        shapes = ", ".join(str(shape) for shape in dict.fromkeys(part.shape for part in parts))
        raise ValueError(f"cat needs shapes that differ only along dim {dim}, and got {shapes}")
    value = widest.xp.concatenate([part.array for part in parts], axis)
    slices = axes.pieces([part.shape[axis] for part in parts], value.shape[axis])
    rules = [lambda grad, piece=piece: grad[axes.along(axis, piece)] for piece in slices]
    return record(cat, value, *zip(parts, rules, strict=True), dim=axis)


@axes.more_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    _check_list(tensors)
    if len(shapes := {part.shape for part in tensors}) > 1:
        raise ValueError(f"stack needs tensors of one shape, and got {sorted(shapes)}")
    return cat([part.unsqueeze(dim) for part in tensors], dim)


def _check_list(tensors: Sequence[Tensor]) -> None:
    if not isinstance(tensors, Sequence) or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError("cat and stack take a list of Tensors, as in cat([a, b])")
    if not tensors:
        raise ValueError("cat and stack need at least one tensor")


def where(condition: Tensor, input: Operand = None, other: Operand = None) -> Any:
    """input where the condition holds, other elsewhere. Alone, the places where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if not isinstance(input, Tensor) and not isinstance(other, Tensor):
        input, other = (side.to(condition.device) for side in operands(tensor(input), other))
    return Tensor.where(input, condition, other)
