"""Ways to make a tensor. Each takes the keywords `dtype`, `device` and `requires_grad`."""

from functools import partial
from typing import Any

import numpy as np

from . import backend
from .axes import Shape, unpack
from .backend import Array
from .dtypes import DType, float32, int64, to_array
from .random import generator
from .tensor import Tensor, constant


def _leaf(
    array: Array, *, dtype: DType = None, device: str | None = None, requires_grad: bool = False
) -> Tensor:
    """Unless a dtype is asked for, floats become float32 and integers int64."""
    usual = float32 if array.dtype.kind == "f" else int64
    array = to_array(array, usual if dtype is None else dtype)
    return constant(array).to(device).requires_grad_(requires_grad)


def _floats(draws: Array, options: dict[str, Any]) -> Tensor:
    result = _leaf(draws, **options)
    if not result.is_floating_point():
        raise TypeError(f"rand and randn draw floats, not {result.dtype} values: use randint")
    return result


def _shape(size: tuple[Any, ...], options: dict[str, Any]) -> Shape:
    """zeros(2, 3), zeros((2, 3)) and zeros(size=(2, 3)) mean the same."""
    return unpack(size or (options.pop("size", ()),))


def _generator(options: dict[str, Any]) -> Any:
    return generator(options.pop("generator", None))


def tensor(data: Any, dtype: DType = None, **options: Any) -> Tensor:
    """A copy of the data. Arrays keep their dtype; Python floats become float32.

    >>> tensor([[1, 2], [3, 4]]).dtype, tensor([0.5]).dtype
    (dtype('int64'), dtype('float32'))
    """
    array = to_array(data.array if isinstance(data, Tensor) else data, dtype)
    return _leaf(array.copy(), dtype=array.dtype, **options)


def from_numpy(array: Array) -> Tensor:
    """A tensor on the array's own memory. A CuPy array works too."""
    if not backend.is_array(array):
        raise TypeError(f"from_numpy takes an array, not {type(array).__name__}: use tensor()")
    return constant(to_array(array))


def as_tensor(data: Any, dtype: DType = None, device: str | None = None) -> Tensor:
    """The data as a tensor, copied only if it has to be."""
    return (data if isinstance(data, Tensor) else constant(to_array(data, dtype))).to(device, dtype)


def full(size: Shape, fill_value: Any, **options: Any) -> Tensor:
    dtype = to_array(fill_value, options.pop("dtype", None)).dtype
    xp = backend.module_for(options.get("device") or "cpu")
    if isinstance(fill_value, int):
        fill_value = dtype.type(fill_value)  # CuPy would refuse 10**30, even for a float
    return _leaf(xp.full(size, fill_value, dtype), dtype=dtype, **options)


def zeros(*size: Any, **options: Any) -> Tensor:
    return full(_shape(size, options), 0.0, **options)


def ones(*size: Any, **options: Any) -> Tensor:
    return full(_shape(size, options), 1.0, **options)


empty = zeros  # a tensor for an initializer to fill. Until then it holds zeros


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    return _leaf(np.eye(n, m), **options)


def _bound(number: Any, options: dict[str, Any]) -> Any:
    """As a Python number. For a range of integers it is cut to one first, as in PyTorch."""
    number = number.item() if isinstance(number, Tensor) else number
    is_whole = np.dtype(options.get("dtype")).kind != "f"
    return int(number) if is_whole and number is not None else number


def arange(start: Any, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    start, end, step = (_bound(n, options) for n in (start, end, step))
    values = np.arange(0, start, step) if end is None else np.arange(start, end, step)
    return _leaf(values, **options)


def linspace(start: float, end: float, steps: int, **options: Any) -> Tensor:
    return _leaf(np.linspace(_bound(start, options), _bound(end, options), steps), **options)


def rand(*size: Any, **options: Any) -> Tensor:
    """Uniform on [0, 1). Drawn in float32, because rounding a float64 could give exactly 1."""
    return _floats(_generator(options).random(_shape(size, options), np.float32), options)


def randn(*size: Any, **options: Any) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _floats(_generator(options).standard_normal(_shape(size, options)), options)


def randint(low: int = 0, high: Any = None, size: Any = None, **options: Any) -> Tensor:
    """Integers from low up to but without high: randint(high, size) or randint(low, high, size)."""
    if size is None:
        low, high, size = 0, low, high
    if not isinstance(size, tuple | list):
        raise TypeError("randint needs a size, such as randint(0, 10, (5,))")
    return _leaf(_generator(options).integers(low, high, size), **options)


def randperm(n: int, **options: Any) -> Tensor:
    return _leaf(_generator(options).permutation(n), **options)


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, **options: Any
) -> Tensor:
    """Indices drawn in proportion to the weights in each row."""
    rows = np.atleast_2d(backend.move(input.array, "cpu")).astype(np.float64)
    choice = _generator(options).choice
    draws = [choice(len(r), num_samples, replacement, r / r.sum()) for r in rows]
    shape = (*input.shape[:-1], num_samples)
    return _leaf(np.array(draws, int64).reshape(shape), device=input.device, **options)


def _like(make: Any, input: Tensor, **options: Any) -> Tensor:
    """With the input's shape and, unless others are given, its dtype and device."""
    given = {name: value for name, value in options.items() if value is not None}
    return make(input.shape, **{"dtype": input.dtype, "device": input.device} | given)


zeros_like, ones_like = partial(_like, zeros), partial(_like, ones)
rand_like, randn_like = partial(_like, rand), partial(_like, randn)
