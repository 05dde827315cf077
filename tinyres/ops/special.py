"""Rarer functions. Composed of other ops, these would lose digits or not exist."""

import math
from collections.abc import Callable
from typing import Any

from ..core.for_ops import Array, Tensor, op, record
from ..kernels import portable
from .operands import Operand, floating, operands


@op("arithmetic", "g/(1 + x)", reads="x")
def log1p(x: Tensor) -> Tensor:
    """ln(1 + x), without rounding a small x away in the sum."""
    x = floating(x)
    return record(log1p, x.xp.log1p(x.array), (x, lambda grad: grad / (1 + x)))


@op("arithmetic", "g·eˣ", reads="x", range=(-1, math.inf))
def expm1(x: Tensor) -> Tensor:
    """eˣ - 1, likewise."""
    x = floating(x)
    return record(expm1, x.xp.expm1(x.array), (x, lambda grad: grad * x.exp()))


@op("arithmetic", "g·x/r² to y, -g·y/r² to x", reads="y other", range=(-math.pi, math.pi))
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


@op("step", "0")
def floor(x: Tensor) -> Tensor:
    return _staircase(floor, x, x.xp.floor)


@op("step", "0")
def round(x: Tensor) -> Tensor:
    """Halves go to the even neighbour."""
    return _staircase(round, x, x.xp.rint)


def _staircase(function: Any, x: Tensor, to_whole: Callable[[Array], Array]) -> Tensor:
    """It stays in the graph with a slope of 0, so that round(x) - x has the slope -1."""
    if not x.is_floating_point():
        return x.clone()
    return record(function, to_whole(x.array), (x, _zeros))


@op("step", "0")
def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """⌊a/b⌋, without rounding a/b first."""
    return record(floor_divide, portable.floor_divide(a.array, b.array), (a, _zeros), (b, _zeros))


@op("arithmetic", "g to a, -g·⌊a/b⌋ to b", reads="a b")
def remainder(a: Tensor, b: Tensor) -> Tensor:
    """a - ⌊a/b⌋·b, exactly."""

    rules = (a, lambda grad: grad), (b, lambda grad: -grad * floor_divide(a, b))
    return record(remainder, portable.remainder(a.array, b.array), *rules)


def _zeros(grad: Tensor) -> Tensor:
    return grad._of(grad.xp.zeros_like(grad.array))
