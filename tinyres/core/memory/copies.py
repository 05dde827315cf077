"""A copy or a pickle of a tensor holds its numbers and a user's own attributes, and is a leaf."""

import copy
from typing import Any

from ..backend import Array, is_on_gpu, module_of
from ..hints import Tensor
from .layout import reorder, take_over
from .versions import Version


def get_state(x: Tensor) -> tuple[Any, ...]:
    if not x.is_leaf:
        raise RuntimeError("a computed tensor cannot be copied with its graph: use .detach()")
    reorder(x)
    return x.array, x.requires_grad, x._grad, {k: v for k, v in vars(x).items() if k != "_leaf"}


def set_state(x: Tensor, state: tuple[Any, ...], version: Version | None = None) -> None:
    array, requires_grad, x._grad, *attributes = state
    vars(x).update(*attributes)
    take_over(x, x._of(array, version))
    x._node = None
    x.requires_grad = requires_grad


def shallow_copy(x: Tensor) -> Tensor:
    """It shares x's memory, so it shares the count of writes."""
    new = object.__new__(type(x))
    set_state(new, x.__getstate__(), x._version)
    return new


def deep_copy(x: Tensor, memo: dict[int, Any]) -> Tensor:
    """Tensors that share memory and are copied together share the copy of it, as in PyTorch."""
    new = memo[id(x)] = object.__new__(type(x))
    array, *rest = x.__getstate__()
    if any(step % array.itemsize for step in array.strides):  # a column of packed records
        array = array.copy()
    whole, xp = x._version.whole, x.xp
    if whole is None or not xp.may_share_memory(whole, array):
        whole = array
    if -id(whole) not in memo:  # negative, so as not to stand for a copy of that raw array
        memo[-id(whole)] = (span := _span(whole)), Version(whole=span.copy())
    old, version = memo[-id(whole)]
    start = (_address(array) - _address(old)) // array.itemsize
    array = xp.lib.stride_tricks.as_strided(version.whole[start:], array.shape, array.strides)
    set_state(new, (array, *copy.deepcopy(rest, memo)), version)
    return new


def _span(array: Array) -> Array:
    """The memory from its lowest address to its highest, gaps included, as a vector."""
    forwards = array[*(slice(None, None, -1 if step < 0 else 1) for step in array.strides), ...]
    reach = sum((size - 1) * step for size, step in zip(array.shape, forwards.strides, strict=True))
    length = array.size and reach // array.itemsize + 1
    return module_of(array).lib.stride_tricks.as_strided(forwards, (length,), (array.itemsize,))


def _address(array: Array) -> int:
    return array.data.ptr if is_on_gpu(array) else array.ctypes.data
