"""Step functions. They are flat wherever they have a slope at all, so they have no rules."""

from collections.abc import Callable

from ..core.for_ops import Array, Dims, Tensor, axes, op, record
from .operands import Operand, is_tensor, operands


def logic(name: str, combine: Callable[[Array, Array], Array]) -> Callable[..., Tensor]:
    """The method for an operator such as &."""

    @op("step", name=name)
    def method(x: Tensor, other: Operand) -> Tensor:
        a, b = operands(x, other)
        return record(method, combine(a.array, b.array), (a, None), (b, None))

    return method


def comparison(name: str, compare: Callable[[Array, Array], Array]) -> Callable[..., Tensor]:
    """The method for an operator such as <. It answers for any integer, 300 beside uint8 too."""
    in_one_dtype = logic(name, compare)

    def method(x: Tensor, other: Operand) -> Tensor:
        if other is None or isinstance(other, str):
            return NotImplemented
        if x.dtype.kind != "f" and not (is_tensor(other) and other.dtype == x.dtype):
            x = x.long()
            if isinstance(other, int) and not -(2**63) <= other < 2**63:
                x, other = x.double(), float(other)
            elif is_tensor(other) and other.dtype.kind != "f":
                other = other.long()
        return in_one_dtype(x, other)

    return method


@op("step", name="not")
def invert(x: Tensor) -> Tensor:
    return record(invert, ~x.array, (x, None))


@op("step", range=(-1, 1))
def sign(x: Tensor) -> Tensor:
    if x.dtype == bool:
        return x.clone()
    return record(sign, x.xp.nan_to_num(x.xp.sign(x.array)), (x, None))


@op("step")
def isnan(x: Tensor) -> Tensor:
    return record(isnan, x.xp.isnan(x.array), (x, None))


@op("step")
def isfinite(x: Tensor) -> Tensor:
    return record(isfinite, x.xp.isfinite(x.array), (x, None))


def _reduction(name: str) -> Callable[..., Tensor]:
    """The op for the array's method of that name."""

    @op("reduction", name=name)
    def method(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        axis: Dims = axes.many_axes(dim, x.ndim)
        if name in ("argmax", "argmin"):  # they take one axis, or None. A 0-d array has none
            axis = dim if axis else None
        value = getattr(x.array, name)(axis, keepdims=keepdim)
        return record(method, value, (x, None), dim=dim, keepdim=keepdim)

    return method


argmax, argmin, all, any = map(_reduction, ("argmax", "argmin", "all", "any"))
