"""PyTorch's further mathematics: composed of the ops, unless that would lose digits."""

import math
from collections.abc import Callable
from math import inf, pi

import numpy as np

from ...core.for_ops import Dims, Tensor, axes, check_choice, op, record
from ...kernels import portable
from .. import arithmetic
from ..activations import normal_cdf
from ..indexing import put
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


@op("step", "0")
def floor_divide(x: Tensor, other: Operand) -> Tensor:
    """⌊a/b⌋, without rounding a/b first."""
    a, b = _divisible(x, other)
    return record(floor_divide, portable.floor_divide(a.array, b.array), (a, _zeros), (b, _zeros))


@op("arithmetic", "g to a, -g·⌊a/b⌋ to b", reads="x other")
def remainder(x: Tensor, other: Operand) -> Tensor:
    """a - ⌊a/b⌋·b, exactly. It has the sign of b, as Python's % has."""
    a, b = _divisible(x, other)
    rules = (a, arithmetic.unchanged), (b, lambda grad: -grad * floor_divide(a, b))
    return record(remainder, portable.remainder(a.array, b.array), *rules)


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


def _smooth(
    name: str, rule: str, slope: Callable[..., Tensor], low: float = -inf, high: float = inf
) -> Callable[[Tensor], Tensor]:
    """The op for NumPy's function of that name, which hands a CuPy array on to CuPy.

    It computes in float64, so that the logarithm of 100 to the base 10 is exactly 2.
    """

    @op("arithmetic", rule, reads="x", range=(low, high), name=name)
    def function(x: Tensor) -> Tensor:
        x = floating(x)
        value = getattr(np, name)(x.array.astype(np.float64)).astype(x.dtype)
        return record(function, value, (x, lambda grad: grad * slope(x)))

    return function


log1p = _smooth("log1p", "g/(1 + x)", lambda x: 1 / (1 + x))  # ln(1 + x), exact for a small x
expm1 = _smooth("expm1", "g·eˣ", lambda x: x.exp(), low=-1)  # eˣ - 1, likewise
log2 = _smooth("log2", "g/(x·ln 2)", lambda x: 1 / (x * math.log(2)))
log10 = _smooth("log10", "g/(x·ln 10)", lambda x: 1 / (x * math.log(10)))
sinh = _smooth("sinh", "g·cosh x", lambda x: x.cosh())
cosh = _smooth("cosh", "g·sinh x", lambda x: x.sinh(), low=1)
tan = _smooth("tan", "g/cos²x", lambda x: 1 / x.cos() ** 2)
atan = _smooth("atan", "g/(1 + x²)", lambda x: 1 / (1 + x * x), -pi / 2, pi / 2)
asin = _smooth("asin", "g/√(1 - x²)", lambda x: rsqrt(1 - x * x), -pi / 2, pi / 2)
acos = _smooth("acos", "-g/√(1 - x²)", lambda x: -rsqrt(1 - x * x), 0, pi)


@op("arithmetic", "g·x/r² to y, -g·y/r² to x", reads="y other", range=(-pi, pi))
def atan2(y: Tensor, other: Operand) -> Tensor:
    """The angle of the point (x, y). At the origin its slopes are taken as 0."""
    y, x = map(floating, operands(y, other))

    def per_radius_squared(grad: Tensor) -> Tensor:
        squared = x * x + y * y
        return grad / squared.masked_fill(squared == 0, 1)

    return record(
        atan2,
        y.xp.arctan2(y.array, x.array),
        (y, lambda grad: x * per_radius_squared(grad)),
        (x, lambda grad: -y * per_radius_squared(grad)),
    )


def erf(x: Tensor) -> Tensor:
    """2·Φ(√2·x) - 1, in float64. Near 0, where that cancels all digits, its tangent."""
    z = x.double().clamp(-30, 30)
    y = 2 * normal_cdf(math.sqrt(2) * z) - 1
    return y.where(z.abs() > 1e-5, 2 / math.sqrt(pi) * z).to(floating(x).dtype)


def _staircase(name: str, to_whole: np.ufunc) -> Callable[[Tensor], Tensor]:
    """It stays in the graph with a slope of 0, so that round(x) - x has the slope -1."""

    @op("step", "0", name=name)
    def function(x: Tensor) -> Tensor:
        if not x.is_floating_point():
            return x.clone()
        return record(function, to_whole(x.array), (x, _zeros))

    return function


def _zeros(grad: Tensor) -> Tensor:
    return grad._of(grad.xp.zeros_like(grad.array))


floor, ceil = _staircase("floor", np.floor), _staircase("ceil", np.ceil)
trunc, _nearest = _staircase("trunc", np.trunc), _staircase("round", np.rint)


def round(x: Tensor, *, decimals: int = 0) -> Tensor:
    """Halves go to the even neighbour."""
    return _nearest(x * 10.0**decimals) / 10.0**decimals if decimals else _nearest(x)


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
    y = x.masked_fill(x == inf, largest if posinf is None else posinf)
    y = y.masked_fill(x == -inf, -largest if neginf is None else neginf)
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
    return _scan(x, dim, arithmetic.add)


def cumprod(x: Tensor, dim: int) -> Tensor:
    return _scan(x, dim, arithmetic.mul)


def prod(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    if dim is None or x.ndim == 0:
        return prod(x.flatten(), 0)
    if x.size(dim) == 0:  # the product of nothing
        return x.sum(dim, keepdim) + 1
    last = axes.along(axes.one_axis(dim, x.ndim), slice(-1, None) if keepdim else -1)
    return cumprod(x, dim)[last].clone()


def _scan(x: Tensor, dim: int, combine: Callable[..., Tensor]) -> Tensor:
    """Running totals in log₂ n steps: each step doubles the stretch that an element covers."""
    axis, reach = axes.one_axis(dim, x.ndim), 1
    x = x.clone() if x.is_floating_point() else x.long().clone()
    while x.ndim and reach < x.shape[axis]:
        earlier, later = axes.along(axis, slice(-reach)), axes.along(axis, slice(reach, None))
        x, reach = put(x, later, combine(x[earlier], x[later])), 2 * reach
    return x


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
