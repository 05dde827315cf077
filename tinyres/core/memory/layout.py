"""How a tensor lies in its memory: what it is a view of, and in which order its numbers come.

Kernels pick that order for speed, and it must not show. But whether `reshape` gives a view or a
copy depends on it. So a tensor that lies in an unusual order claims the strides that it would have
in PyTorch, and those decide. Where they promise a view that the real order cannot give, or NumPy is
handed the memory, the numbers are *reordered*: they move to where those strides say, and every view
of them moves along.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..axes import Shape, shape_only
from ..backend import Array
from ..hints import Tensor

Move = Callable[[Array], Array]  # takes a view of an array


class Source(NamedTuple):
    """How a view was taken. With it, gradients can follow a write to the view or to its source."""

    tensor: Tensor
    function: Callable[..., Tensor]
    rule: Callable[..., Tensor]
    settings: dict[str, Any]


class Block(NamedTuple):
    """Memory in an unusual order, the strides that it claims, and the tensors that view it."""

    whole: Array
    strides: Shape
    tensors: list[ref[Tensor]]


@dataclass(slots=True)
class Layout:
    source: Source | None = None  # if it is a view
    views: list[ref[Tensor]] | None = None  # those that were taken from it
    strides: Shape | None = None  # the claimed ones, if it lies in an unusual order
    moves: tuple[Move, ...] = ()  # then also the way to it from the whole block


PLAIN = Layout()  # most tensors have this one, so it is never changed


def own(x: Tensor) -> Layout:
    """x's layout, to be changed."""
    if x._layout is PLAIN:
        x._layout = Layout()
    return x._layout


def listed(item: Any, items: list[Any] | None) -> list[Any]:
    """The list with one more item, which it does not keep alive."""
    items = [] if items is None else items
    items.append(ref(item))
    if len(items) > 32 and len(items).bit_count() == 1:  # now and then, drop the dead
        items[:] = [each for each in items if each() is not None]
    return items


def alive(items: list[Any] | None) -> list[Any]:
    """What is left of such a list, each item once."""
    return list({item: None for each in items or () if (item := each()) is not None})


# Views


def share(view: Tensor, x: Tensor) -> None:
    """The view's array lies in x's memory."""
    view._version = x._version
    if x._version.whole is None:
        x._version.whole = x.array


def take_over(x: Tensor, other: Tensor) -> None:
    """Move x to the other's memory. It is no view of it: their histories stay apart."""
    reorder(other)
    x.array, x._version, x._layout = other.array, other._version, PLAIN


def note_view(view: Tensor, source: Source) -> None:
    own(view).source = source
    own(source.tensor).views = listed(view, source.tensor._layout.views)


def forget_source(x: Tensor) -> None:
    """From here on x has a history of its own."""
    if x._layout.source:
        x._layout.source = None


def views_of(x: Tensor) -> list[Any]:
    """Those that were taken from x itself, and still lie in its memory."""
    views = [view for view in alive(x._layout.views) if view._version is x._version]
    return [view for view in views if view._layout.source and view._layout.source.tensor is x]


# Order


def strides_of(x: Tensor) -> Shape:
    """The steps between neighbours along each axis, in elements, as PyTorch would have them."""
    return x._layout.strides or tuple([step // x.array.itemsize for step in x.array.strides])


def _outline(x: Tensor) -> np.ndarray:
    """An array with x's shape and those strides, and no memory. Take views of it; never read it."""
    return as_strided(np.empty(1, bool), x.array.shape, strides_of(x))


def is_contiguous(x: Tensor) -> bool:
    return (x.array if x._layout.strides is None else _outline(x)).flags.c_contiguous


def _slowest_first(strides: Shape) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def claim_usual_order(y: Tensor, follows: Sequence[Tensor]) -> None:
    """A new result lies row by row, except that an elementwise op follows its inputs' order.

    NumPy follows the input's order too, but CuPy never does.
    """
    if y.array.flags.c_contiguous and all(map(is_contiguous, follows)):
        return
    shape = y.array.shape
    alike = (steps for x in follows if x.array.shape == shape and 0 not in (steps := strides_of(x)))
    own(y).strides = _without_gaps(shape, next(alike, ()))


@functools.lru_cache(1024)
def _without_gaps(shape: Shape, like: Shape) -> Shape:
    """Strides for that shape, in the order of those others."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(_slowest_first(like) or range(len(shape))):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def follow(view: Tensor, x: Tensor, move: Move) -> None:
    """view.array is move(x.array). If x's order is unusual, list the view, so that it can move."""
    if x._layout.strides is not None:
        block = x._version.unusual = _block_of(x)
        listed(view, block.tensors)
        own(view).strides, view._layout.moves = move(_outline(x)).strides, (*x._layout.moves, move)


def _block_of(x: Tensor) -> Block:
    return x._version.unusual or Block(x.array, strides_of(x), [ref(x)])


def reorder(x: Tensor) -> None:
    """Make x really lie in the order that it claims."""
    if x._layout.strides is None:
        return
    version, block = x._version, _block_of(x)
    order = _slowest_first(block.strides)
    whole = block.whole.transpose(order)
    whole = (whole if whole.flags.c_contiguous else whole.copy()).transpose(np.argsort(order))
    version.whole, version.unusual = whole, None
    for tensor in alive(block.tensors):
        if tensor._version is version:
            tensor.array = whole
            for move in tensor._layout.moves:
                tensor.array = move(tensor.array)
            own(tensor).strides, tensor._layout.moves = None, ()


def can_view(x: Tensor, shape: Shape) -> bool:
    """Whether x can be viewed in that shape. If so, x.array.reshape(shape) is now that view."""
    if x._layout.strides is None and x.array.flags.c_contiguous:
        return True
    before, after = x.array.shape, shape_only(x.array).reshape(shape).shape  # without a -1
    if not _reshapes_freely(before, strides_of(x), after):
        return False
    if x._layout.strides and not _reshapes_freely(before, x.array.strides, after):
        reorder(x)
    return True


def _reshapes_freely(before: Shape, strides: Shape, after: Shape) -> bool:
    """Two axes can merge if a step along the first is a whole run along the second.

    Where they cannot, one of the new axes has to end too.
    """
    long = [(size, step) for size, step in zip(before, strides, strict=True) if size != 1]
    ends, count = set(accumulate(after, operator.mul)), 1
    for (size, step), (inner_size, inner_step) in pairwise(long):
        count *= size
        if step != inner_size * inner_step and count not in ends:
            return 0 in before
    return True
