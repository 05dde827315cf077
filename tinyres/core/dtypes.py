"""Which dtype a result gets.

NumPy widens: float32 times int64 is float64, at twice the memory and time. tinyres follows PyTorch:
bool < integer < float, the higher kind wins as it is, and a lone number never widens an array.
"""

from typing import Any

import numpy as np

from .axes import Size, unpack
from .backend import Array, is_array, module_of

DType = Any  # anything that numpy.dtype accepts

float32 = np.dtype("float32")
float64 = np.dtype("float64")
int32 = np.dtype("int32")
int64 = np.dtype("int64")
uint8 = np.dtype("uint8")
bool_ = np.dtype("bool")

_RANK = {"b": 0, "u": 1, "i": 1, "f": 2}


def to_array(data: object, dtype: DType = None) -> Array:
    """Numbers as an array. Arrays keep their dtype; Python floats become float32."""
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if getattr(first, "requires_grad", False):
        raise TypeError(
            "these tensors would lose their gradients: join them with stack(), "
            "or take each one's .item() or .detach()"
        )
    if first is not data and getattr(first, "device", None) == "cuda":
        data = _on_cpu(data)
    # asarray also turns subclasses into plain arrays. For np.matrix, * would be a matrix product.
    array: Array = data if is_array(data) and module_of(data) is not np else np.asarray(data)
    if dtype is None:
        has_dtype = hasattr(first, "dtype")
        dtype = float32 if array.dtype == float64 and not has_dtype else array.dtype
    for each in (array.dtype, np.dtype(dtype)):
        if each.kind not in _RANK:
            raise TypeError(f"a tensor holds bools, integers or floats, not {each} values")
    return array.astype(np.dtype(dtype).newbyteorder("="), copy=False)


def data_or_shape(args: tuple[Any, ...], dtype: DType) -> Array:
    """To PyTorch's old constructors, integers or a Size are a shape to fill, and a list is data."""
    if len(args) == 1 and not isinstance(args[0], int | np.integer | Size):
        return to_array(getattr(args[0], "array", args[0]), dtype)
    return np.zeros(unpack(args) if args else 0, dtype)


def _on_cpu(tensors: Any) -> Any:
    """As in PyTorch, tensor([a, b]) is on the CPU, wherever a and b are."""
    if isinstance(tensors, list | tuple):
        return [_on_cpu(part) for part in tensors]
    return tensors.cpu() if hasattr(tensors, "cpu") else tensors


def common_dtype(a: Array, b: Array) -> DType:
    """The dtype in which two arrays meet. The higher kind wins, and then one that has axes."""
    rank_a, rank_b = ((_RANK[x.dtype.kind], x.ndim > 0) for x in (a, b))
    if rank_a == rank_b:
        return np.promote_types(a.dtype, b.dtype)
    return a.dtype if rank_a > rank_b else b.dtype


def number_for(number: Any, array: Array) -> Array:
    """A Python or NumPy number as a 0-d array, on the device of the array that it will meet."""
    dtype = array.dtype
    if dtype.kind != "f":
        own = to_array(number.item() if isinstance(number, np.generic) else number).dtype
        dtype = own if _RANK[own.kind] > _RANK[dtype.kind] else dtype
    value = np.array(number, dtype)
    if isinstance(array, np.ndarray):
        return value
    return module_of(array).full((), value[()], dtype)  # filled on the GPU: nothing is sent over
