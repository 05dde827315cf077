"""What an op does with its arguments first: make them Tensors that fit each other, or refuse."""

from typing import Any

import numpy as np

from ..core.for_ops import Tensor, backend, dtypes
from ..core.memory.versions import PRIVATE

Operand = Any  # a Tensor, a number or an array


def is_tensor(obj: object) -> bool:
    return hasattr(obj, "_node")  # the class is built on the ops, so they cannot import it


def operands(a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
    """The two sides of an op as Tensors of one dtype on one device. One must be a Tensor."""
    if not (hasattr(a, "_node") and hasattr(b, "_node")):
        a, b = (a, as_operand(a, b)) if is_tensor(a) else (as_operand(b, a), b)
    if type(a.array) is not type(b.array):
        backend.check_same_device(a.array, b.array)
    if a.array.dtype == b.array.dtype:
        return a, b
    dtype = dtypes.common_dtype(a.array, b.array)
    return a.to(dtype), b.to(dtype)


def as_operand(x: Tensor, data: Any) -> Tensor:
    """A number, list or array as a constant that is about to meet x. A Tensor stays as it is."""
    if is_tensor(data):
        return data
    if isinstance(data, (int, float, np.number, np.bool_)):
        return x._of(dtypes.number_for(data, x.array), PRIVATE)
    # Writes to the caller's raw array cannot be counted, so rules get a copy of their own.
    return x._of(dtypes.to_array(data).copy())


def floating(x: Tensor) -> Tensor:
    return x if x.array.dtype.kind == "f" else x.float()


def check_tensor(op: str, x: object, name: str = "x") -> None:
    if not is_tensor(x):
        raise TypeError(f"{op} takes a Tensor, not {type(x).__name__}: use tinyres.tensor({name})")


def check_tensors(op: str, input: Tensor, other: Tensor, name: str = "target") -> None:
    """Both must be Tensors, on one device."""
    if type(getattr(input, "array", None)) is not type(getattr(other, "array", 0)):
        check_tensor(op, input, "input")
        check_tensor(op, other, name)
        backend.check_same_device(input.array, other.array)


def check_floats(op: str, x: Tensor) -> None:
    check_tensor(op, x)
    if x.array.dtype.kind != "f":
        raise TypeError(f"{op} takes floats, not {x.dtype} values: use .float()")


def check_match(op: str, x: Tensor, weight: Tensor) -> None:
    """Products do not convert dtypes: one float64 array would quietly widen a whole model."""
    check_tensors(op, x, weight, "weight")
    if x.array.dtype != weight.array.dtype:
        raise TypeError(
            f"{op} got {x.dtype} values and {weight.dtype} weights: convert the input with "
            f".to(tinyres.{weight.dtype}), or both with .float() or .double()"
        )
