"""Check derivatives against finite differences, which need no rules at all.

    ∂f/∂x ≈ (f(x + ε) - f(x - ε)) / 2ε

With ε = 1e-6 the subtraction cancels six digits. float32 has only seven, so use float64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import Tensor, backend, dtypes, enable_grad, randn_like, random
from .gradients import as_tuple, jacobians, pull_back


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare every entry of the Jacobian of func(*inputs), for each input that requires grad.

    Inputs are nudged in place and put back, so `func` may also reach them through a model.

    >>> from tinyres import float64, tensor
    >>> gradcheck(lambda x: x.tanh(), tensor([0.5, -1.0], dtype=float64, requires_grad=True))
    True
    """
    inputs = as_tuple(inputs)
    for position, x in _checked_inputs(inputs):
        blocks = [jacobians(y, [x])[0] for y in _outputs(func(*inputs))]
        by_differences = _jacobian_by_differences(lambda: _outputs(func(*inputs)), x, eps)
        by_rules = _flat(blocks).reshape(by_differences.shape)
        for row, column in np.argwhere(~np.isclose(by_rules, by_differences, rtol, atol)):
            if not raise_exception:
                return False
            raise RuntimeError(
                f"the derivative of output element {row} by element {column} of input {position} "
                f"is {by_rules[row, column]:.6g} by the rules, "
                f"but {by_differences[row, column]:.6g} by finite differences"
            )
    return True


@enable_grad()
def gradgradcheck(func: Callable[..., Any], inputs: Any, **options: Any) -> bool:
    """Check second derivatives: run `gradcheck` on the backward pass itself."""
    inputs = as_tuple(inputs)
    tracked = [x for _, x in _checked_inputs(inputs)]
    outputs = _outputs(func(*inputs))
    own = random.Generator().manual_seed(0)  # leaves the caller's random numbers alone
    upstream = tuple(randn_like(y, requires_grad=y.requires_grad, generator=own) for y in outputs)

    def backward(*_: Any) -> tuple[Tensor, ...]:
        return pull_back(_outputs(func(*inputs)), tracked, upstream, create_graph=True)

    return gradcheck(backward, inputs + upstream, **options)


def _checked_inputs(inputs: Sequence[Any]) -> list[tuple[int, Tensor]]:
    tracked = [(i, x) for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad]
    if not tracked:
        raise ValueError("there is nothing to check: no input has requires_grad=True")
    if any(x.dtype != dtypes.float64 for _, x in tracked):
        raise TypeError("finite differences need float64 inputs: use .double()")
    return tracked


def _outputs(result: Any) -> list[Tensor]:
    return [y for y in as_tuple(result) if y.is_floating_point()]


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    return np.concatenate([backend.move(tensor.array, "cpu").ravel() for tensor in tensors])


def _jacobian_by_differences(run: Callable[[], list[Tensor]], x: Tensor, eps: float) -> np.ndarray:
    """Two forward passes give one column."""
    columns = []
    for index in np.ndindex(x.shape):
        original = x.array[index].item()
        try:
            x.array[index] = original + eps
            above = _flat(run())
            x.array[index] = original - eps
            below = _flat(run())
        finally:
            x.array[index] = original
        columns.append((above - below) / (2 * eps))
    return np.transpose(columns)
