"""The largest and the smallest. Only a winner moves the result, so only it gets the gradient."""

from typing import Any, NamedTuple

from ..core.for_ops import Dims, Tensor, axes, check_axes, op, record
from .indexing import take_along
from .operands import is_tensor


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


@op("reduction", "g to the winner", reads="x", name="max")
def amax(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme(amax, x, dim, keepdim)


@op("reduction", "g to the winner", reads="x", name="min")
def amin(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme(amin, x, dim, keepdim)


def _extreme(function: Any, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """Ties share the gradient evenly."""
    over = axes.many_axes(dim, x.ndim)
    best = x._of((x.array.max if function is amax else x.array.min)(over, keepdims=True))

    def rule(grad: Tensor) -> Tensor:
        winners = (x == best) | x.isnan()
        return (grad.reshape(best.shape) / winners.sum(over, keepdim=True)).where(winners, 0)

    value = best.array if keepdim else best.array.reshape(axes.without(x.shape, over))
    return record(function, value.copy(), (x, rule), dim=over, keepdim=keepdim)


def max(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest value or, along `dim`, (values, indices). There the first of a tie wins."""
    if is_tensor(dim):
        return x.maximum(dim)
    return amax(x) if dim is None else pick(x, x.argmax(dim, True), dim, keepdim)


def min(x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    if is_tensor(dim):
        return x.minimum(dim)
    return amin(x) if dim is None else pick(x, x.argmin(dim, True), dim, keepdim)


def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Extremes:
    """The k largest values, or smallest, and their indices. They always come sorted."""
    check_axes("topk or sort", x, "…, values")
    if not 0 <= k <= x.size(dim):
        raise ValueError(f"cannot take the top {k} of {x.size(dim)} values")
    return pick(x, _top(x, k, axes.one_axis(dim, x.ndim), largest), dim, keepdim=True)


@op("reduction", name="argsort")
def _top(x: Tensor, k: int, dim: int, largest: bool) -> Tensor:
    ascending = x.xp.argsort(x.array, dim, kind="stable")
    order = x.xp.flip(ascending, dim) if largest else ascending
    return record(_top, order[axes.along(dim, slice(k))], (x, None), k=k, dim=dim, largest=largest)


def pick(x: Tensor, indices: Tensor, dim: int, keepdim: bool) -> Extremes:
    """The values at those indices along `dim`, and the indices."""
    found = (take_along(x, dim, indices), indices)
    return Extremes(*(part if keepdim else part.squeeze(dim) for part in found))
