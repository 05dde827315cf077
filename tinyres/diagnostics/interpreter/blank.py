"""Run a model for its wiring alone, so that nothing which its weights compute is ever seen."""

import math
from collections.abc import Container
from contextlib import suppress
from typing import Any

import numpy as np

from ... import nn
from ..recording import Recording
from ..steps import Step
from .curves import learned_op, trial_values


class _BlankRun(Recording):
    """Each weight layer puts out `blank`. The steps at the indices `tried` put out trial values."""

    def __init__(self, model: nn.Module, x: Any, blank: float, tried: Container[int] = ()) -> None:
        self._blank, self._tried = blank, tried
        super().__init__(model, x)

    def _add(self, step: Step) -> None:
        super()._add(step)
        if step.index in self._tried:
            step.output.array[...] = step.output.xp.asarray(trial_values(step.output))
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
            step.op = learned_op(step, trial.steps[step.index])
    return run
