"""Ops that choose one of two numbers for each element. The gradient goes to the one chosen."""

from ..core.for_ops import Tensor, check_same_device, op, record
from .activations import keep
from .operands import Operand, is_tensor, operands


@op("arithmetic", "g to the one that was chosen", linear=True)
def where(x: Tensor, condition: Tensor, other: Operand) -> Tensor:
    """x where the condition holds, other elsewhere."""
    a, b = operands(x, other)
    if not is_tensor(condition) or condition.dtype != bool:
        raise TypeError("the condition or mask must be a bool Tensor, such as x > 0")
    check_same_device(a.array, condition.array)
    mask = condition.array.copy()  # the caller may write to theirs before backward
    return record(
        where,
        a.xp.where(mask, a.array, b.array),
        (a, lambda grad: keep(grad, mask)),
        (condition, None),
        (b, lambda grad: keep(grad, ~mask)),
    )


def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(operands(value, x)[0].to(x.dtype), mask, x).contiguous()  # as PyTorch's is


def clamp(x: Tensor, min: Operand = None, max: Operand = None) -> Tensor:
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both")
    x = x if min is None else _limit(x, min, "min")
    return x if max is None else _limit(x, max, "max")


@op("arithmetic", "g to x, or to the bound where that holds x back", reads="x output", name="clamp")
def _limit(x: Tensor, bound: Operand, side: str) -> Tensor:
    """A value that comes through unchanged keeps its gradient, even right at the bound."""
    a, b = operands(x, bound)
    return record(
        _limit,
        (a.xp.maximum if side == "min" else a.xp.minimum)(a.array, b.array),
        (a, lambda grad, y: keep(grad, y.array == a.array)),
        (b, lambda grad, y: keep(grad, y.array != a.array)),
        side=side,
    )


@op("arithmetic", "g to the winner", reads="x other")
def maximum(x: Tensor, other: Operand) -> Tensor:
    """The larger of the two gets the gradient. In a tie each gets half."""
    a, b = operands(x, other)

    def share(grad: Tensor, mine: Tensor, theirs: Tensor) -> Tensor:
        return where(grad / 2, mine == theirs, grad).masked_fill(mine < theirs, 0)

    return record(
        maximum,
        a.xp.maximum(a.array, b.array),
        (a, lambda grad: share(grad, a, b)),
        (b, lambda grad: share(grad, b, a)),
    )


def minimum(x: Tensor, other: Operand) -> Tensor:
    a, b = operands(x, other)
    return -maximum(-a, -b) if a.is_floating_point() else where(a, a < b, b)
