"""PyTorch's further top-level names."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...core import Dims, Tensor, axes, backend, check_choice, check_sizes, creation, dtypes, modes
from ..combine import cat
from ..operands import Operand, as_operand

int8, int16 = np.dtype("int8"), np.dtype("int16")


def of_numbers_too(method: Any) -> Callable[..., Tensor]:
    """pow(2, x) has no Tensor on its left to be a method of."""

    @functools.wraps(method)
    def function(*args: Any, **options: Any) -> Tensor:
        x, args = (args[0], args[1:]) if args else (options.pop("input", None), args)
        if not isinstance(x, Tensor):
            meets_a_tensor = args and isinstance(args[0], Tensor)
            x = as_operand(args[0], x) if meets_a_tensor else creation.tensor(x)
        return method(x, *args, **options)

    return function


# Making tensors


def full_like(input: Tensor, fill_value: float, **options: Any) -> Tensor:
    return input.new_full(input.shape, fill_value, **options)


def normal(mean: Operand, std: Operand = 1.0, size: Any = None, **options: Any) -> Tensor:
    """As in PyTorch, no gradient passes: for one that does, write mean + std·randn_like(std)."""
    if size is not None:
        wanted = options.pop("requires_grad", False)
        return (mean + std * creation.randn(size, **options)).requires_grad_(wanted)
    like = (mean + std).detach()
    return (mean + std * creation.randn(like.shape, **options).to(like)).detach()


class _TensorType(type):
    """FloatTensor and its kin make tensors, and name a dtype for x.type(…) and isinstance."""

    dtype: dtypes.DType
    device: str

    def __call__(cls, *args: Any) -> Tensor:
        return creation.tensor([], cls.dtype, device=cls.device).new(*args)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, Tensor) and (x.dtype, x.device) == (cls.dtype, cls.device)


def tensor_type(name: str, dtype: dtypes.DType, device: str = "cpu") -> Any:
    return _TensorType(name, (), {"dtype": np.dtype(dtype), "device": device})


FloatTensor, DoubleTensor = tensor_type("FloatTensor", "f4"), tensor_type("DoubleTensor", "f8")
LongTensor, IntTensor = tensor_type("LongTensor", "i8"), tensor_type("IntTensor", "i4")
ByteTensor, BoolTensor = tensor_type("ByteTensor", "u1"), tensor_type("BoolTensor", "?")


# Several tensors


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = np.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(x.expand(shape) for x in tensors)


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    check_choice("indexing", indexing, (None, "ij", "xy"))
    vectors: Sequence[Any] = axes.unpack(tensors)
    spread = [x.reshape(-1, *[1] * (len(vectors) - 1 - i)) for i, x in enumerate(vectors)]
    grids = broadcast_tensors(*spread)
    return tuple(x.transpose(0, 1) if indexing == "xy" and x.ndim > 1 else x for x in grids)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x if x.ndim else x[None] for x in tensors], int(tensors[0].ndim > 1))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x if x.ndim > 1 else x.reshape(1, x.numel()) for x in tensors])


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "") -> Tensor:
    return (x1[..., :, None, :] - x2[..., None, :, :]).norm(p, -1)


def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    x, axis = input.clone(), axes.one_axis(dim, input.ndim)
    for _ in range(n):
        x = x[axes.along(axis, slice(1, None))] - x[axes.along(axis, slice(-1))]
    return x


def var_mean(input: Tensor, dim: Any = None, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    variance = input.var(dim, *args, **options)
    return variance, input.mean(None if isinstance(dim, bool) else dim).reshape(variance.shape)


def std_mean(input: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    return input.std(*args, **options), var_mean(input, *args, **options)[1]


def _vector_norm(x: Tensor, ord: Any = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return x.norm(ord, dim, keepdim)


def _linalg_norm(A: Tensor, ord: Any = None, dim: Dims = None, keepdim: bool = False) -> Tensor:
    ndim = A.ndim if dim is None else len(dim) if isinstance(dim, Sequence) else 1
    if ndim > 1 and ord not in (None, "fro"):
        raise ValueError("of the matrix norms there is only 'fro': for others use numpy.linalg")
    return A.norm(ord, dim, keepdim)


linalg = SimpleNamespace(norm=_linalg_norm, vector_norm=_vector_norm)


# Counting. It has no gradient, so NumPy does it.


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    each = None if weights is None else weights.cpu().numpy()
    counts = creation.from_numpy(np.bincount(input.cpu().numpy(), each, minlength))
    is_weighted = weights is not None and weights.is_floating_point()
    return counts.to(weights if is_weighted else input.device)


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    array = backend.move(input.array, "cpu")
    values, inverse, counts = np.unique(array, False, True, True, dim, equal_nan=False)
    found = [values, *[inverse] * return_inverse, *[counts] * return_counts]
    tensors = tuple(creation.as_tensor(each, device=input.device) for each in found)
    return tensors if len(tensors) > 1 else tensors[0]


# Settings


def finfo(type: dtypes.DType = dtypes.float32) -> SimpleNamespace:
    info = np.finfo(type)
    limits = {name: float(getattr(info, name)) for name in ("eps", "max", "min", "tiny")}
    return SimpleNamespace(bits=info.bits, **limits)


def get_default_dtype() -> dtypes.DType:
    return dtypes.float32


class set_grad_enabled(modes.GradMode):
    """As a statement it holds from then on; for a `with` block or a function, only there."""

    def __init__(self, mode: bool) -> None:
        self.enabled, self.before = bool(mode), modes.is_grad_enabled()
        self.__enter__()

    def __enter__(self) -> None:
        modes.mode.recording[-1] = self.enabled

    def __exit__(self, *exception: object) -> None:
        modes.mode.recording[-1] = self.before

    def __call__(self, function: Any) -> Any:
        self.__exit__()
        return modes.GradMode(self.enabled)(function)


def set_num_threads(count: int, /) -> None:
    """Limit the threads of NumPy's matrix products, for the whole process."""
    import threadpoolctl

    check_sizes(threads=count)
    threadpoolctl.threadpool_limits(count)
