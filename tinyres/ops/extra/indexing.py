"""PyTorch's named ways to index and to sort, composed of picking and putting."""

from typing import Any

from ...core.for_ops import Tensor, axes
from .. import indexing
from ..extremes import Extremes, pick
from ..operands import Operand, as_operand


def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return indexing.index(x, _slices(x, dim, index))


def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    return x + indexing.scatter(x.shape, [(_slices(x, dim, index), alpha * source)])


def index_fill(x: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    return x.masked_fill(index_copy(x.new_zeros(x.shape), dim, index, x.new_ones(())) != 0, value)


def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return indexing.put(x, _slices(x, dim, index), source)


def _slices(x: Tensor, dim: int, index: Tensor) -> axes.Key:
    axes.check_indices("index", index, x.size(dim))
    if index.ndim > 1:
        raise IndexError(f"the index must be a vector, not of shape {index.shape}")
    return axes.along(axes.one_axis(dim, x.ndim), index.array.reshape(-1).copy())


def scatter(x: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    """The reverse of gather. For dim = 1: result[i, index[i, j]] = src[i, j]."""
    return indexing.put(x, *_scattered(x, dim, index, value if src is None else src))


def scatter_add(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return x + indexing.scatter(x.shape, [_scattered(x, dim, index, src)])


def _scattered(x: Tensor, dim: int, index: Tensor, src: Operand) -> tuple[axes.Key, Tensor]:
    """Where the values go, and the part of `src` that goes there."""
    indexing.check_along("scatter", x, dim, index)
    src = as_operand(x, src)
    if src.ndim and (src := src[tuple(map(slice, index.shape))]).shape != index.shape:
        raise ValueError(f"scatter's source must be as large as its index, {index.shape}")
    return indexing.key_along(axes.one_axis(dim, x.ndim), index), src


def take_along_dim(x: Tensor, indices: Tensor, dim: int) -> Tensor:
    axis, shape = axes.one_axis(dim, x.ndim), tuple(map(max, x.shape, indices.shape))
    sizes = [-1 if i == axis else size for i, size in enumerate(shape)]
    return x.expand(sizes).gather(dim, indices.expand(sizes))


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x = x.where(mask, x)  # which checks the mask, and broadcasts the two
    return x[mask.expand(x.shape)]


def nonzero(x: Tensor, *, as_tuple: bool = False) -> Any:
    if as_tuple:
        return nonzero(x if x.ndim else x[None]).unbind(1)
    return x._of(x.xp.argwhere(x.array))


def argsort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    return sort(x, dim, descending).indices


def sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Extremes:
    """Always stable: ties keep their order. topk turns a stable order around, so turn x first."""
    length = axes.count(x.shape, dim)
    if not descending:
        return x.topk(length, dim, largest=False)
    values, indices = x.flip(dim).topk(length, dim)
    return Extremes(values, length - 1 - indices)


def median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middles, or NaN if there is one. Without `dim`, ties share the gradient."""
    if dim is None:
        middle = median(x.detach().flatten(), 0).values
        return x[(x == middle) | x.isnan()].amax()
    last = axes.count(x.shape, dim) - 1
    place = x.isnan().any(dim, keepdim=True).long() * (last - last // 2) + last // 2
    return pick(x, argsort(x, dim).gather(dim, place), dim, keepdim)
