"""Functions of one number, applied to each element. The rule is the gradient times the slope."""

from math import inf

from ..core.for_ops import Tensor, op, record
from .operands import floating


@op("arithmetic", "g·y", reads="output", range=(0, inf))
def exp(x: Tensor) -> Tensor:
    x = floating(x)
    return record(exp, x.xp.exp(x.array), (x, lambda grad, y: grad * y))


@op("arithmetic", "g/x", reads="x")
def log(x: Tensor) -> Tensor:
    x = floating(x)
    return record(log, x.xp.log(x.array), (x, lambda grad: grad / x))


@op("arithmetic", "g/2y", reads="output", range=(0, inf))
def sqrt(x: Tensor) -> Tensor:
    x = floating(x)
    return record(sqrt, x.xp.sqrt(x.array), (x, lambda grad, y: grad / (2 * y)))


@op("arithmetic", "g·cos x", reads="x", range=(-1, 1))
def sin(x: Tensor) -> Tensor:
    x = floating(x)
    return record(sin, x.xp.sin(x.array), (x, lambda grad: grad * x.cos()))


@op("arithmetic", "-g·sin x", reads="x", range=(-1, 1))
def cos(x: Tensor) -> Tensor:
    x = floating(x)
    return record(cos, x.xp.cos(x.array), (x, lambda grad: -grad * x.sin()))


@op("arithmetic", "g·sign(x)", reads="x", range=(0, inf))
def abs(x: Tensor) -> Tensor:
    return record(abs, x.array.__abs__(), (x, lambda grad: grad * x.sign()))
