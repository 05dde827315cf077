"""What a model computes, found by running it on values of our own choosing.

A run on blanks shows its wiring, and nothing that its weights compute. Single ops are then run
again. On a grid, with autograd for the slope, they give f and f′ of anything that a user has
written: x·σ(x) no less than nn.SiLU.
"""

import math
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ... import nn
from ...autograd.custom import record
from ...autograd.gradients import pull_back
from ...core import Op, Tensor, constant, ones_like, op
from ..recording import Recording
from ..steps import Step, host

_FAR = 2.0**200  # a shift is lost beside it, and dividing by it is exact
_TRIALS = [-_FAR, -1.7, 0.37]


# The whole model


class _BlankRun(Recording):
    """Each weight layer puts out `blank`. The steps at the indices `tried` put out trial values."""

    def __init__(self, model: nn.Module, x: Any, blank: float, tried: Container[int] = ()) -> None:
        self._blank, self._tried = blank, tried
        super().__init__(model, x)

    def _add(self, step: Step) -> None:
        super()._add(step)
        if step.index in self._tried:
            step.output.array[...] = step.output.xp.asarray(_trial_values(step.output))
        elif step.weight is not None and step.depth:
            step.output.array[...] = self._blank


def blank_run(model: nn.Module, x: Any) -> Recording | None:
    """NaN also marks whatever leaves the recording, by .item() or NumPy, and then comes back.

    But a model may check for NaN. If it needs x[x > 0] to hold something, it cannot run at all.
    """
    for blank in (math.nan, 0.0):
        with suppress(Exception):
            run = _BlankRun(model, x, blank)
            break
    else:
        return None
    for tensor, step in run.made_by.items():
        if step.depth:  # only its shape is needed, and the theory needs the memory
            tensor.array = np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)
            if tensor._node is not None:
                tensor._node.free()

    # A user's own op cannot be run by itself, so a second run shows whether it is an activation.
    own = [each for each in run.steps if each.op.kind == "other" and each.depth and each.parents]
    with suppress(Exception):  # then such ops are left with no rule
        trial = _BlankRun(model, x, 0.0, {step.source.index for step in own}) if own else run
        for step in own:
            step.op = _learned_op(step, trial.steps[step.index])
    return run


def _trial_values(x: Tensor) -> np.ndarray:
    """From -10⁴ to 10⁴, closest near 0. Each is there twice or more, in no order."""
    values = np.sinh(np.linspace(-14.5, 14.5, min(x.numel() // 2, 4000))) / 100
    return np.random.default_rng(0).permutation(np.resize(values, x.numel())).reshape(x.shape)


def _learned_op(step: Step, trial: Step) -> Op:
    """The step's op as an activation, if equal `_trial_values` gave equal results in its trial."""
    x, y = trial.source.output, trial.output
    if trial.op != step.op or len(trial.inputs) > 1 or not 256 <= x.numel() == y.numel():
        return step.op
    h, first, back = np.unique(host(x).ravel(), return_index=True, return_inverse=True)
    results = np.array([host(each).ravel() for each in (y, *pull_back([y], [x], [ones_like(y)]))])

    @op("activation", name=step.op)
    def interpolated(x: Tensor) -> Tensor:
        f, slope = (np.interp(x.array, h, each, np.nan, np.nan) for each in table)
        return record(step.op, f, (x, lambda grad: grad * constant(slope)))

    table = results[:, first]
    is_elementwise = np.allclose(table[:, back], results, atol=0, rtol=1e-4, equal_nan=True)
    return interpolated.op if is_elementwise else step.op  # type: ignore[attr-defined]


# Single ops


def function_of(step: Step) -> Callable[..., Tensor]:
    """The op of a step, for other inputs. Floats stay float64."""
    if step.op.kind == "copy":
        return lambda x: x.to(np.float64 if step.output.is_floating_point() else step.output.dtype)
    if step.op == "softmax":  # counted from the end, so that other axes may go before
        return lambda x: x.softmax(step.settings["dim"] - step.output.ndim)
    return lambda *inputs: step.op.run(inputs, step.settings)


def as_tensor(values: Any) -> Tensor:
    values = np.asarray(values)
    return constant(values.astype(np.float64) if values.dtype.kind == "f" else values)


def rerun(step: Step, values: Sequence[np.ndarray]) -> np.ndarray:
    """On the step's own device, where any arrays in its settings are."""
    return host(function_of(step)(*(as_tensor(x).to(step.output.device) for x in values)))


def affine_form(step: Step, values: Sequence[Any]) -> Any:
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
    """A chain of steps, as a function of the one input that it began from.

    Each of the last step's `values` is a known array, or has a `curve`: None for that input itself.
    """

    def __init__(self, step: Step, values: Sequence[Any]) -> None:
        self.step = step
        self.args = [as_tensor(x) if isinstance(x, np.ndarray) else x.curve for x in values]

    def __call__(self, h: np.ndarray, upstream: Any = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """f(h), and what backward makes of the upstream gradient. For 1, that is f′(h)."""
        x = constant(h).requires_grad_()
        y = self._value({None: x}).to(np.float64)
        return y.array, pull_back([y], [x], [constant(np.full(h.shape, upstream))])[0].array

    def _value(self, known: dict[Any, Tensor]) -> Tensor:
        for arg in self.args:
            if isinstance(arg, Curve) and arg not in known:
                known[arg] = arg._value(known)
        y = function_of(self.step)(*(x if isinstance(x, Tensor) else known[x] for x in self.args))
        return y if self.step.output.requires_grad else y.detach()
