"""Tensor methods that PyTorch or Python expects, and that do no mathematics of their own."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...core.dtypes import DType, data_or_shape, float32, to_array
from ...core.for_ops import Tensor, axes, random
from ...core.hooks import HookHandle
from ..operands import Operand, is_tensor


def cuda(x: Tensor, device: Any = None, non_blocking: bool = False) -> Tensor:
    return x.to(device or "cuda")


def is_cuda(x: Tensor) -> bool:
    return x.device == "cuda"


def as_type(x: Tensor, dtype: DType) -> Tensor:
    """It takes FloatTensor and its kin too, which name a device as well."""
    if dtype is type(x._of(x.array)):
        return x.to("cpu", float32)
    return x.to(getattr(dtype, "device", None), dtype.dtype if hasattr(dtype, "device") else dtype)


def type_as(x: Tensor, other: Tensor) -> Tensor:
    return x.to(other)


def grad_fn(x: Tensor) -> Any:
    return None if x.is_leaf else x._node


def no_half(x: Tensor) -> NoReturn:
    raise AttributeError("tinyres has no half precision: compute in float32")


def register_hook(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Call hook(grad) when backward reaches x. What it returns replaces the gradient."""

    def checked(grad: Tensor) -> Tensor | None:
        new = hook(grad)
        if new is not None and not (is_tensor(new) and new.shape == grad.shape):
            raise TypeError(f"a hook must return None, or a Tensor of shape {grad.shape}")
        return new if new is None else new.to(grad.dtype)

    node = x._tracked_node()
    node.hooks = node.hooks or {}
    return HookHandle(node.hooks, checked)


def detach_(x: Tensor) -> Tensor:
    x._node = x._source = None
    return x


# New tensors, with the dtype and the device of an old one


def new_tensor(
    x: Tensor, data: Any, dtype: DType = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    array = to_array(getattr(data, "array", data), x.dtype if dtype is None else dtype)
    return x._of(array.copy()).to(device or x.device).requires_grad_(requires_grad)


def new_full(x: Tensor, size: Any, fill_value: Any, **options: Any) -> Tensor:
    dtype = x.dtype if options.get("dtype") is None else options["dtype"]
    number = fill_value.item() if is_tensor(fill_value) else fill_value
    return new_tensor(x, x.xp.full(size, np.full((), number, dtype)[()]), **options)


def new_zeros(x: Tensor, *shape: Any, size: Any = (), **options: Any) -> Tensor:
    return new_full(x, axes.unpack(shape) or size, 0, **options)


def new_ones(x: Tensor, *shape: Any, size: Any = (), **options: Any) -> Tensor:
    return new_full(x, axes.unpack(shape) or size, 1, **options)


def new(x: Tensor, *args: Any) -> Tensor:
    """It takes a shape or data. A tensor or an array that needs no converting is not copied."""
    if args and is_tensor(args[0]):
        return args[0].to(x)[...]
    return x._of(data_or_shape(args, x.dtype)).to(x.device)


# Random numbers


def bernoulli(x: Tensor, p: Operand = None, *, generator: Any = None) -> Tensor:
    """1 with probability p, and otherwise 0. Without p, x holds the probabilities."""
    chance = x if p is None else p
    draws = x._of(random.generator(generator).random(x.shape)).to(x.device)
    return (draws < (chance.double() if is_tensor(chance) else chance)).to(x.dtype)


def bernoulli_(x: Tensor, p: Operand = 0.5, *, generator: Any = None) -> Tensor:
    return x.copy_(bernoulli(x, p, generator=generator))


def exponential_(x: Tensor, lambd: float = 1, *, generator: Any = None) -> Tensor:
    return x.copy_(random.generator(generator).exponential(1 / lambd, x.shape))


def random_(x: Tensor, low: int, high: int | None = None, /, *, generator: Any = None) -> Tensor:
    return x.copy_(random.generator(generator).integers(low, high, x.shape))


# Python's protocols


def as_array(x: Tensor, dtype: DType = None, copy: bool | None = None) -> np.ndarray:
    return np.array(x.numpy(), dtype=dtype, copy=copy)


def from_array(x: Tensor, array: np.ndarray, ufunc: Any = None, *_: Any) -> Any:
    """NumPy calls it on a result. A ufunc's, such as np.sin(x), becomes a Tensor."""
    return array[()] if ufunc is None else x._of(array)


def formatted(x: Tensor, spec: str) -> str:
    return format(x.item(), spec) if spec or x.ndim == 0 else repr(x)
