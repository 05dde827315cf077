"""What an elementwise op computes, found by running it again on other values.

On a grid, with autograd for the slope, the ops that the model ran give f and f′ of anything that a
user has written: x·σ(x) no less than nn.SiLU.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...autograd.gradients import pull_back
from ...core.tensor import Tensor, constant
from ..steps import Step
from .signals import host

Function = Callable[..., Tensor]

_FAR = 2.0**200  # a shift is lost beside it, and dividing by it is exact
_TRIALS = [-_FAR, -1.7, 0.37]


def function_of(step: Step) -> Function:
    """The op of a step, for other inputs. Floats stay float64."""
    if step.op.kind == "copy":
        return lambda x: x.to(np.float64 if step.output.is_floating_point() else step.output.dtype)
    return lambda *inputs: step.op.run(inputs, step.settings)


def as_tensor(values: Any) -> Tensor:
    values = np.asarray(values)
    return constant(values.astype(np.float64) if values.dtype.kind == "f" else values)


def rerun(step: Step, values: Sequence[np.ndarray]) -> np.ndarray:
    """On the step's own device, where any arrays in its settings are."""
    return host(function_of(step)(*(as_tensor(x).to(step.output.device) for x in values)))


def affine_form(step: Step, values: Sequence[Any]) -> tuple[np.ndarray, np.ndarray] | None:
    """(factors, shift) if the op gives Σ factor·x + shift, for those x that are no known arrays.

    That holds for a sum, a scale, a bias and a mask, however they are spelled.
    """
    free = [n for n, x in enumerate(values) if not isinstance(x, np.ndarray)]
    if step.op.kind == "activation" or not all(step.inputs[n].is_floating_point() for n in free):
        return None
    trials = np.outer(_TRIALS, (-1.5) ** np.arange(len(free)))
    points = np.vstack([np.zeros(len(free)), _FAR * np.eye(len(free)), trials])
    shape = np.broadcast_shapes(*(x.shape for x in values if isinstance(x, np.ndarray)))
    inputs = list(values)
    for n, column in zip(free, points.T, strict=True):
        inputs[n] = np.multiply.outer(column, np.ones(shape))
    results = rerun(step, inputs).astype(float)
    shift, far, tried = results[0, ...], results[1 : -len(trials)], results[-len(trials) :]
    factors = np.where(np.isinf(shift), 0, (far - shift) / _FAR)  # a mask of -∞
    is_affine = np.allclose(np.tensordot(trials, factors, 1) + shift, tried, atol=0)
    return (factors, shift) if is_affine else None


class Curve:
    """op(*args), where an argument is a constant, another Curve, or None for the input itself."""

    def __init__(self, op: Function, args: Sequence[Any]) -> None:
        self.op, self.args = op, args

    def __call__(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = constant(h).requires_grad_()
        y = self._value({None: x}).to(np.float64)
        if not y.requires_grad:
            return y.array, np.zeros_like(h)
        return y.array, pull_back([y], [x], [constant(np.ones_like(h))])[0].array

    def _value(self, known: dict[Any, Tensor]) -> Tensor:
        for arg in self.args:
            if isinstance(arg, Curve) and arg not in known:
                known[arg] = arg._value(known)
        return self.op(*(arg if isinstance(arg, Tensor) else known[arg] for arg in self.args))
