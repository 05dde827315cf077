"""Run a model for its wiring alone, so that nothing which its weights compute is ever seen."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ... import nn
from ..recording import Recording
from ..steps import Step


class _BlankRun(Recording):
    """Each weight layer puts out `blank`."""

    def __init__(self, model: nn.Module, x: Any, blank: float) -> None:
        self._blank = blank
        super().__init__(model, x)
        for tensor, step in self.made_by.items():
            if step.depth:  # only its shape is needed, and the theory needs the memory
                tensor.array = np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)
                if tensor._node is not None:
                    tensor._node.free()

    def _add(self, step: Step) -> None:
        super()._add(step)
        if step.weight is not None and step.depth:
            step.output.array[...] = self._blank


def blank_run(model: nn.Module, x: Any) -> Recording | None:
    """NaN also marks whatever leaves the recording, by .item() or NumPy, and then comes back.

    But a model may check for NaN. If it needs x[x > 0] to hold something, it cannot run at all.
    """
    for blank in (math.nan, 0.0):
        with suppress(Exception):
            return _BlankRun(model, x, blank)
    return None
