"""What an array is here: NumPy's or CuPy's. CuPy is never imported just to ask."""

import math
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # a numpy.ndarray or a cupy.ndarray
Shape = tuple[int, ...]
Key = tuple[Any, ...]  # what stands between the brackets of array[…]


def is_array(value: object) -> bool:
    cupy = sys.modules.get("cupy")  # if nobody has imported CuPy, there are no CuPy arrays
    return isinstance(value, np.ndarray) or (cupy is not None and isinstance(value, cupy.ndarray))


def is_on_gpu(array: Array) -> bool:
    return not isinstance(array, (np.ndarray, np.generic))


def module_of(array: Array) -> ModuleType:
    return np if isinstance(array, (np.ndarray, np.generic)) else sys.modules["cupy"]


def terms(array: Array, axes: Sequence[int]) -> int:
    """How many numbers a sum over those axes turns into one."""
    return math.prod([array.shape[axis] for axis in axes])


def has_arrays(key: Key) -> bool:
    """Index arrays pick a copy, and may pick an element twice. Other keys give a view."""
    return any(is_array(part) for part in key)


def on_host(key: Sequence[Any]) -> Key:
    return tuple(part.get() if is_array(part) and is_on_gpu(part) else part for part in key)


def shape_only(array: Array) -> np.ndarray:
    """A NumPy array of that shape whose elements take no memory, to try a key on."""
    return np.empty(array.shape, dtype=[])
