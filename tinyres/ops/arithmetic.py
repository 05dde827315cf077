"""The operators + - * / ** and @, each beside its derivative."""

from collections.abc import Callable

from ..core.for_ops import Tensor, op, record
from ..kernels.portable import power
from .operands import Operand, as_operand, check_match, floating, operands


def unchanged(grad: Tensor) -> Tensor:
    """The rule for a slope of 1."""
    return grad


@op("arithmetic", "g, unchanged, to both", linear=True)
def add(x: Tensor, other: Operand) -> Tensor:
    """A sum passes its gradient on unchanged. That is why a skip connection works."""
    a, b = operands(x, other)
    return record(add, a.array + b.array, (a, unchanged), (b, unchanged))


@op("arithmetic", "g to the first, -g to the second", linear=True)
def sub(x: Tensor, other: Operand) -> Tensor:
    a, b = operands(x, other)
    return record(sub, a.array - b.array, (a, unchanged), (b, neg))


@op("arithmetic", "-g", linear=True)
def neg(x: Tensor) -> Tensor:
    return record(neg, -x.array, (x, neg))


@op("arithmetic", "g × the other factor", reads="x other")
def mul(x: Tensor, other: Operand) -> Tensor:
    """∂(a·b)/∂a = b. Along a chain these factors multiply, so gradients vanish or explode."""
    a, b = operands(x, other)
    return record(mul, a.array * b.array, (a, lambda grad: grad * b), (b, lambda grad: grad * a))


@op("arithmetic", "g/b to a, -g·a/b² to b", reads="x other")
def div(x: Tensor, other: Operand) -> Tensor:
    """∂(a/b)/∂a = 1/b and ∂(a/b)/∂b = -a/b²."""
    a, b = map(floating, operands(floating(x) if isinstance(other, int) else x, other))
    return record(
        div,
        a.array / b.array,
        (a, lambda grad: grad / b),
        (b, lambda grad: -grad * (a / b / b)),
    )


@op("arithmetic", "g·b·aᵇ⁻¹ to a, g·y·ln a to b", reads="x exponent output")
def pow(x: Tensor, exponent: Operand) -> Tensor:
    """∂aᵇ/∂a = b·aᵇ⁻¹ and ∂aᵇ/∂b = aᵇ·ln a. The comparisons keep 0·∞ out of both."""
    a, b = operands(x, exponent)
    return record(
        pow,
        power(a.array, b.array),
        (a, lambda grad, y: grad * b * a ** (b - (b != 0))),
        (b, lambda grad, y: grad * y * (a + (a == 0)).log()),
    )


@op("product", "G·Bᵀ to A, Aᵀ·G to B", reads="a b", name="matmul")
def product(a: Tensor, b: Tensor) -> Tensor:
    """Y = A·B gives ∂A = G·Bᵀ and ∂B = Aᵀ·G: the only products whose shapes fit."""
    return record(
        product,
        a.array @ b.array,
        (a, lambda grad: product(grad, b.mT)),
        (b, lambda grad: product(a.mT, grad)),
    )


def matmul(x: Tensor, other: Operand) -> Tensor:
    """x @ other, for matrices, batches of them, and vectors."""
    a, b = x, as_operand(x, other)
    check_match("matmul", a, b)
    left, right = a.array.shape, b.array.shape
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise ValueError(f"cannot multiply shapes {left} and {right}: the inner sizes differ")
    if len(right) == 1:  # a vector is a matrix of one column on the right, or one row on the left
        return (a @ b.unsqueeze(-1)).squeeze(-1)
    if len(left) == 1:
        return (a.unsqueeze(0) @ b).squeeze(-2)
    return product(a, b)


def reflected(op: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """For 2 - x, Python calls x.__rsub__(2)."""
    return lambda x, other: op(as_operand(x, other), x)
