"""The same numbers in another place: off the graph, in another dtype or device, or outside."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.for_ops import Tensor, backend, dtypes, memory, op, record
from .operands import is_tensor


@op("copy", "nothing")
def detach(x: Tensor) -> Tensor:
    """The same memory, cut off from the graph."""
    result = record(detach, x.array, (x, None), is_view=True)
    if x._strides is not None:
        memory.layout.follow(result, x, lambda array: array)
    return result


def set_data(x: Tensor, source: Tensor) -> None:
    """x.data = source: move x to the source's memory. It keeps its place in the graph."""
    if not is_tensor(source):
        raise TypeError(f".data must be a Tensor, not {type(source).__name__}")
    if x.requires_grad and not source.is_floating_point():
        raise TypeError(f"a tensor that requires grad cannot hold {source.dtype} values")
    memory.count_write(x)
    memory.layout.take_over(x, source)


@op("copy", "g, converted back")
def to(x: Tensor, device: Any = None, dtype: Any = None, non_blocking: object = False) -> Tensor:
    """On another device, in another dtype, or both: to("cuda"), to(float64), to(tensor)."""
    if is_tensor(device):
        device, dtype = device.device, device.dtype
    elif not isinstance(device, str | None):
        device, dtype = None, device
    value = x.array if device is None else backend.move(x.array, device)
    value = value if dtype is None else dtypes.to_array(value, dtype)
    if value is x.array:
        return x
    home = x.device
    rule = (lambda grad: to(grad, home)) if value.dtype.kind == "f" else None
    return record(to, value, (x, rule), device=device, dtype=dtype)


def converter(target: Any) -> Callable[[Tensor], Tensor]:
    """The method for one dtype or device, such as x.float() or x.cpu()."""
    return lambda x: to(x, target)


# Leaving tinyres. On a GPU each of these waits for the device.


def item(x: Tensor) -> Any:
    """The only element, as a Python number."""
    if x.array.size != 1:
        raise ValueError(
            f"a tensor of shape {x.shape} is not one number: reduce it first, "
            "with .mean(), .sum() or .any(), or use .tolist()"
        )
    return x.array.item()


def as_number(convert: Callable[[Any], Any]) -> Callable[[Tensor], Any]:
    """The method for float(x), int(x) or `if x`."""
    return lambda x: convert(item(x))


def numpy(x: Tensor) -> np.ndarray:
    """The NumPy array itself, not a copy."""
    if x.requires_grad:
        raise RuntimeError("NumPy cannot track this tensor's gradient: use .detach().numpy()")
    if x.device != "cpu":
        raise TypeError("this tensor is on cuda and NumPy on the cpu: use .cpu().numpy()")
    memory.layout.reorder(x)  # from here on, nobody can tell us of a write
    return x.array


def text(x: Tensor) -> str:
    values = backend.move(x.array, "cpu")
    parts = [np.array2string(values, precision=4, separator=", ", prefix="tensor(")]
    if x.device != "cpu":
        parts.append(f"device='{x.device}'")
    if x.dtype not in (dtypes.float32, dtypes.int64, bool):
        parts.append(f"dtype={x.dtype}")
    if x._node is not None:
        parts.append("requires_grad=True" if x.is_leaf else f"op='{x._node.op}'")
    return f"tensor({', '.join(parts)})"
