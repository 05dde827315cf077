"""The first third of a Tensor: an array, what can be asked of it, and how it prints."""

import operator
from types import ModuleType
from typing import Any

import numpy as np

from . import backend
from .axes import Shape, one_axis
from .backend import Array, Device
from .dtypes import DType, float32, int64
from .graph import Node, Version


class Storage:
    """Holds `array`, the raw NumPy or CuPy array. Nothing done to it directly is tracked."""

    __slots__ = ("__weakref__", "_grad", "_node", "_version", "array")
    array: Array
    _node: Node | None  # its place in the graph; None if it needs no gradient
    _version: Version
    _grad: Any

    __array_ufunc__ = None  # makes `array * tensor` call the tensor's __rmul__

    @property
    def xp(self) -> ModuleType:
        """The module that owns the array: numpy or cupy."""
        return backend.module_of(self.array)

    @property
    def device(self) -> Device:
        return backend.device_of(self.array)

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    def dim(self) -> int:
        return self.array.ndim

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the length of one axis."""
        return self.shape if dim is None else self.shape[one_axis(dim, self.ndim)]

    def numel(self) -> int:
        return self.array.size

    def is_floating_point(self) -> bool:
        return self.array.dtype.kind == "f"

    def __len__(self) -> int:
        return len(self.array)

    # Leaving tinyres. On a GPU each of these waits for the device.

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.array.size != 1:
            raise ValueError(
                f"a tensor of shape {self.shape} is not one number: reduce it first, "
                "with .mean(), .sum() or .any(), or use .tolist()"
            )
        return self.array.item()

    def tolist(self) -> Any:
        return self.array.tolist()

    def numpy(self) -> np.ndarray:
        """The NumPy array itself, not a copy."""
        if self._node is not None:
            raise RuntimeError("NumPy cannot track this tensor's gradient: use .detach().numpy()")
        if self.device != "cpu":
            raise TypeError("this tensor is on cuda and NumPy on the cpu: use .cpu().numpy()")
        return self.array

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or self.ndim == 0 else repr(self)

    def __repr__(self) -> str:
        values = backend.move(self.array, "cpu")
        parts = [np.array2string(values, precision=4, separator=", ", prefix="tensor(")]
        if self.device != "cpu":
            parts.append(f"device='{self.device}'")
        if self.dtype not in (float32, int64, bool):
            parts.append(f"dtype={self.dtype}")
        if self._node is not None:
            parts.append(f"op='{self._node.op}'" if self._node.parents else "requires_grad=True")
        return f"tensor({', '.join(parts)})"
