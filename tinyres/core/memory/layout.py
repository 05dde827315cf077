"""The order in which a tensor's numbers lie in its memory.

Kernels pick that order for speed, and it must not show. But whether `reshape` gives a view or a
copy depends on it. So a tensor that lies in an unusual order claims the strides that it would have
in PyTorch, and those decide. Where they promise a view that the real order cannot give, or NumPy is
handed the memory, the numbers are *reordered*: they move to where those strides say, and every view
of them moves along.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...kernels.arrays import Array, Shape
from ..hints import Tensor

Move = Callable[[Array], Array]  # takes a view of an array


def strides_of(x: Tensor) -> Shape:
    """The steps between neighbours along each axis, in elements, as PyTorch would have them."""
    return x._strides or tuple([step // x.array.itemsize for step in x.array.strides])


def _outline(x: Tensor) -> np.ndarray:
    """An array with x's shape and those strides, and no memory. Take views of it; never read it."""
    return as_strided(np.empty(1, bool), x.array.shape, strides_of(x))


def is_contiguous(x: Tensor) -> bool:
    return (x.array if x._strides is None else _outline(x)).flags.c_contiguous


def repeats_elements(x: Tensor) -> bool:
    """Whether two places may share memory: a step lands within the reach of the smaller ones."""
    reach = 0
    for step, size in sorted(zip(map(abs, strides_of(x)), x.array.shape, strict=True)):
        if size > 1 and step <= reach:
            return x.array.size > 0
        reach += step * (size - 1)
    return False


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
    y._strides = _without_gaps(shape, next(alike, ()))


@functools.lru_cache(1024)
def _without_gaps(shape: Shape, like: Shape) -> Shape:
    """Strides for that shape, in the order of those others."""
    model = as_strided(np.empty(1, bool), shape, like or None)
    return np.empty_like(model).strides  # a bool takes one byte, so these count elements


def follow(view: Tensor, x: Tensor, move: Move) -> None:
    """view.array is move(x.array), and x's order is unusual. List the view, so that it can move."""
    _block_of(x).tensors[id(view)] = view
    view._strides, view._moves = move(_outline(x)).strides, (*(x._moves or ()), move)


def _block_of(x: Tensor) -> Any:
    """x's version. Until that lists some tensors, x is the only one, and the whole block."""
    block = x._version
    if block.tensors is None:
        block.whole, block.strides = x.array, x._strides
        block.tensors = WeakValueDictionary({id(x): x})
    return block


def reorder(x: Tensor) -> None:
    """Make x really lie in the order that it claims."""
    if x._strides is None:
        return
    block = _block_of(x)
    order = _slowest_first(block.strides)
    whole = block.whole.transpose(order)
    block.whole = (whole if whole.flags.c_contiguous else whole.copy()).transpose(np.argsort(order))
    for tensor in block.tensors.values():
        if tensor._version is block:
            tensor.array = block.whole
            for move in tensor._moves or ():
                tensor.array = move(tensor.array)
            tensor._strides = tensor._moves = None
    block.tensors = None


def take_over(x: Tensor, other: Tensor) -> None:
    """Move x to the other's memory. It is no view of it: their histories stay apart."""
    reorder(other)
    x.array, x._version = other.array, other._version
    x._source = x._views = x._strides = x._moves = None


def can_view(x: Tensor, shape: Shape) -> bool:
    """Whether x can be viewed in that shape. If so, x.array.reshape(shape) is now that view."""
    if not _reshapes_freely(x.array.shape, strides_of(x), shape):
        return False
    if x._strides and not _reshapes_freely(x.array.shape, x.array.strides, shape):
        reorder(x)
    return True


def _reshapes_freely(before: Shape, strides: Shape, after: Shape) -> bool:
    """Ask NumPy, with an array whose elements take no memory."""
    trial = as_strided(np.empty(1, dtype=[]), before, strides)
    return trial.reshape(after).base is trial
