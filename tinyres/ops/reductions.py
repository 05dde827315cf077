"""Ops that add many numbers up. A sum undoes broadcasting, so each is the other's rule."""

import math
from typing import Any

from ..core.for_ops import Dims, Shape, Tensor, axes, op, record
from ..kernels.sums import mean_of, total, total_of_products
from .operands import floating


@op("reduction", "g to every term", linear=True)
def sum(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Every term has slope 1, so each gets a copy of the gradient."""
    return _total(x, dim, keepdim, sum)


@op("reduction", "g/n to each of the n terms", linear=True)
def mean(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _total(floating(x), dim, keepdim, mean)


def _total(x: Tensor, dim: Dims, keepdim: bool, function: Any) -> Tensor:
    shape = x.array.shape
    over = axes.many_axes(dim, len(shape))
    kept = (mean_of if function is mean else total)(x.array, over)  # those axes stay, with size 1
    kept_shape, divisor = kept.shape, axes.count(shape, over) if function is mean else 1

    def rule(grad: Tensor) -> Tensor:
        return (grad if divisor == 1 else grad / max(divisor, 1)).reshape(kept_shape).expand(shape)

    value = kept if keepdim else kept.reshape(axes.without(shape, over))
    return record(function, value, (x, rule), dim=over, keepdim=keepdim)


@op("product", "g × the other factor", reads="a b", name="dot")
def sum_of_products(a: Tensor, b: Tensor, over: Shape) -> Tensor:
    """sum(a·b, over, keepdim=True) for tensors of one shape, without storing a·b."""
    return record(
        sum_of_products,
        total_of_products(a.array, b.array, over),
        (a, lambda grad: grad * b),
        (b, lambda grad: grad * a),
        over=over,
    )


def sum_to_size(x: Tensor, *size: Any) -> Tensor:
    """Undo broadcasting: sum over the axes that it would add to `size` or stretch."""
    shape = axes.unpack(size)
    before = x.array.shape
    if before[1:] == shape:  # the commonest case, a bias
        return sum(x, 0)
    over = axes.stretched(shape, before)
    return (sum(x, over) if over or not x.ndim else x).reshape(shape)


def var(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Σ(x - mean)²/(n - 1). The mean goes first: E x² - (E x)² would cancel its own digits."""
    if isinstance(dim, bool):  # PyTorch's var(unbiased)
        return var(x, None, dim, keepdim, correction=correction)
    centered = x - mean(x, dim, keepdim=True)
    freedom = axes.count(x.shape, dim) - (int(unbiased) if correction is None else correction)
    return sum(centered * centered, dim, keepdim) / max(freedom, 0)


def std(x: Tensor, *args: Any, **options: Any) -> Tensor:
    """The square root of `var`, with the same arguments."""
    return _power(var(x, *args, **options), 0.5)


def norm(x: Tensor, p: Any = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """(Σ|x|ᵖ)^(1/p). Below p = 1 that is no length, and at p = 0 it counts what is not 0."""
    p = 2 if p in ("fro", None) else p
    if isinstance(p, str) or math.isnan(p):
        raise ValueError(f"norm supports numbers, inf and 'fro', not {p!r}")
    if math.isinf(p):
        return (x.abs().amax if p > 0 else x.abs().amin)(dim, keepdim)
    powers = sum(x * x if p == 2 else _power(x.abs(), p), dim, keepdim)
    if p < 0:  # one zero makes the sum infinite
        return _power(powers, 1 / p).masked_fill((x == 0).any(dim, keepdim), 0)
    return _power(powers, 1 / p) if p else powers


def _power(x: Tensor, exponent: float) -> Tensor:
    """It is 0 at 0, with slope 0 where a root's is infinite, so that norm(0) has a gradient."""
    nonzero = x != 0
    return (x.where(nonzero, 1) ** exponent).where(nonzero, 0)
