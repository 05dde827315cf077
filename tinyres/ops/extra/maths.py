"""PyTorch's further mathematics, composed of the ops."""

import math
from collections.abc import Callable

import numpy as np

from ...core.axes import along
from ...core.for_ops import Dims, Tensor, axes, check_choice
from .. import arithmetic, special
from ..activations import normal_cdf
from ..indexing import scatter
from ..operands import Operand, floating, operands

# Arithmetic


def add(x: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return arithmetic.add(x, other if alpha == 1 else alpha * other)


def sub(x: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return arithmetic.sub(x, other if alpha == 1 else alpha * other)


def div(x: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return arithmetic.div(x, other)
    check_choice("rounding_mode", rounding_mode, ("floor", "trunc"))
    a, b = operands(x, other)
    if rounding_mode == "floor":
        return floor_divide(a, b)
    return trunc(a / b) if a.is_floating_point() else floor_divide(a - fmod(a, b), b)


def floor_divide(x: Tensor, other: Operand) -> Tensor:
    return special.floor_divide(*_divisible(x, other))


def remainder(x: Tensor, other: Operand) -> Tensor:
    """It has the sign of `other`, as Python's % has."""
    return special.remainder(*_divisible(x, other))


def _divisible(x: Tensor, other: Operand) -> tuple[Tensor, Tensor]:
    a, b = operands(x, other)
    if not a.is_floating_point() and (b == 0).any():
        raise ZeroDivisionError("an integer tensor cannot be divided by 0")
    return a, b


def fmod(x: Tensor, other: Operand) -> Tensor:
    """It has the sign of x, as C's has."""
    a, b = operands(x, other)
    sign = (a >= 0).to(a.dtype) * 2 - 1
    return remainder(a * sign, b.abs()) * sign


def square(x: Tensor) -> Tensor:
    return x**2


def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


def rsqrt(x: Tensor) -> Tensor:
    return 1 / x.sqrt()


def lerp(x: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return (1 - weight) * x + weight * end


def addcmul(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return x + value * tensor1 * tensor2


def addcdiv(x: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return x + value * tensor1 / tensor2


# Functions of one number


def log2(x: Tensor) -> Tensor:
    """In float64, so that a power of two gives its exponent exactly."""
    return (x.double().log() / math.log(2)).to(floating(x).dtype)


def log10(x: Tensor) -> Tensor:
    return (x.double().log() / math.log(10)).to(floating(x).dtype)


def tan(x: Tensor) -> Tensor:
    return x.sin() / x.cos()


def sinh(x: Tensor) -> Tensor:
    return (special.expm1(x) - special.expm1(-floating(x))) / 2


def cosh(x: Tensor) -> Tensor:
    return (x.exp() + (-floating(x)).exp()) / 2


def atan(x: Tensor) -> Tensor:
    return special.atan2(floating(x), 1)


def asin(x: Tensor) -> Tensor:
    return special.atan2(x, ((1.0 - x) * (1.0 + x)).sqrt())


def acos(x: Tensor) -> Tensor:
    return special.atan2(((1.0 - x) * (1.0 + x)).sqrt(), x)


def erf(x: Tensor) -> Tensor:
    """2·Φ(√2·x) - 1, in float64. Near 0, where that cancels all digits, its tangent."""
    z = x.double().clamp(-30, 30)
    y = 2 * normal_cdf(math.sqrt(2) * z) - 1
    return y.where(z.abs() > 1e-5, 2 / math.sqrt(math.pi) * z).to(floating(x).dtype)


def ceil(x: Tensor) -> Tensor:
    return -special.floor(-x)


def trunc(x: Tensor) -> Tensor:
    return ceil(x).where(x < 0, special.floor(x))


def round(x: Tensor, *, decimals: int = 0) -> Tensor:
    return special.round(x * 10.0**decimals) / 10.0**decimals if decimals else special.round(x)


def clamp_min(x: Tensor, min: Operand) -> Tensor:
    return x.clamp(min=min)


def clamp_max(x: Tensor, max: Operand) -> Tensor:
    return x.clamp(max=max)


def nan_to_num(
    x: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if not x.is_floating_point():
        return x.clone()
    largest = float(np.finfo(x.dtype).max)
    y = x.masked_fill(x == math.inf, largest if posinf is None else posinf)
    y = y.masked_fill(x == -math.inf, -largest if neginf is None else neginf)
    return y.masked_fill(x.isnan(), nan or 0)


# Questions


def isinf(x: Tensor) -> Tensor:
    return ~(x.isfinite() | x.isnan())


def logical(combine: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *sides: combine(*(side.bool() for side in sides))


def isclose(
    x: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """|x - other| ≤ atol + rtol·|other|"""
    a, b = operands(x, other)
    return x._of(a.xp.isclose(a.array, b.array, rtol, atol, equal_nan))


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """The same shape and the same values."""
    return input.shape == other.shape and bool((input == other).all())


# Reductions and running totals


def count_nonzero(x: Tensor, dim: Dims = None) -> Tensor:
    return (x != 0).sum(dim)


def logsumexp(x: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    x = floating(x)
    largest = x.detach().amax(dim, keepdim=True)
    shift = largest.where(largest.isfinite(), 0)
    total = (x - shift).exp().sum(dim, keepdim=True).log() + shift
    return total if keepdim else total.squeeze(axes.many_axes(dim, x.ndim))


def cumsum(x: Tensor, dim: int) -> Tensor:
    return _scan(x, dim, arithmetic.add, neutral=0)


def cumprod(x: Tensor, dim: int) -> Tensor:
    return _scan(x, dim, arithmetic.mul, neutral=1)


def prod(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None or x.ndim == 0:
        return prod(x.flatten(), 0)
    axis = axes.one_axis(dim, x.ndim)
    products = cumprod(_delayed(x, axis, 1, x.shape[axis] + 1, neutral=1), axis)
    return products[along(axis, slice(-1, None) if keepdim else -1)].clone()


def _scan(x: Tensor, dim: int, combine: Callable[..., Tensor], neutral: int) -> Tensor:
    """Running totals in log₂ n steps: each step doubles the stretch that an element covers."""
    axis, reach = axes.one_axis(dim, x.ndim), 1
    x = x.clone() if x.is_floating_point() else x.long().clone()
    while x.ndim and reach < x.shape[axis]:
        x, reach = combine(x, _delayed(x, axis, reach, x.shape[axis], neutral)), 2 * reach
    return x


def _delayed(x: Tensor, axis: int, by: int, length: int, neutral: int) -> Tensor:
    """x moved along an axis of that length, behind `by` neutral elements."""
    shape = (*x.shape[:axis], length, *x.shape[axis + 1 :])
    head, tail = along(axis, slice(by)), along(axis, slice(by, None))
    start = x.new_full((), neutral)
    return scatter(shape, [(tail, x[along(axis, slice(length - by))]), (head, start)])


# Products


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return _product("dot", (1, 1), input, tensor)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    return _product("mv", (2, 1), input, vec)


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("mm", (2, 2), input, mat2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("bmm", (3, 3), input, mat2)


def _product(name: str, ndims: tuple[int, int], a: Tensor, b: Tensor) -> Tensor:
    """a @ b, without broadcasting."""
    if (a.ndim, b.ndim) != ndims or a.shape[:-2] != b.shape[:-2]:
        raise ValueError(f"{name} does not take shapes {a.shape} and {b.shape}: use @")
    return a @ b


def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """β·x + α·a@b. With β = 0, x may hold anything."""
    return beta * (x if beta else x.masked_fill(~x.isfinite(), 0)) + alpha * (a @ b)


def outer(x: Tensor, vec2: Tensor) -> Tensor:
    if not x.ndim == vec2.ndim == 1:
        raise ValueError(f"outer takes two vectors, not shapes {x.shape} and {vec2.shape}")
    return x[:, None] * vec2
