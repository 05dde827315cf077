"""`Monitor`: how each layer's weights, gradients and updates change while a model trains."""

import math
import os
from collections.abc import Container
from typing import Any

import numpy as np

from .. import nn
from ..core import Tensor, constant
from .display import Shown, Table, some
from .layers import Layers
from .measure import measured, measuring
from .running import Loss
from .steps import rms

_TITLES = {
    "weight_std": "Weight spread (std)",
    "gradient_rms": "Gradient size (RMS)",
    "update_ratio": "Update ÷ weight",
}


class Monitor(Shown):
    """Call `record()` after each `optimizer.step()`, before the gradients are cleared.

    `history[name][quantity]` is a list with one number for each of `steps`, for every weight
    matrix or kernel. The quantities are "weight_std", "gradient_rms" and "update_ratio", which is
    ‖one step's change‖/‖the weights before it‖. About 1e-3 is a healthy ratio. NaN stands for
    no value: no gradient, or weights that were all zero. `every` records only each n-th step, or
    only the steps in a collection.

    Given a `batch` (x, y, loss), it also measures that one batch, before the first step and at each
    of `steps`. By step, `losses` then has its loss, and `layers` has what `probe` gives.

    >>> from tinyres import ones, optim
    >>> model = nn.Sequential(nn.Linear(2, 2))
    >>> monitor, optimizer = Monitor(model), optim.SGD(model.parameters(), lr=0.1)
    >>> model(ones(1, 2)).sum().backward()
    >>> optimizer.step()
    >>> monitor.record()
    >>> monitor.steps, monitor.history["0.weight"]["gradient_rms"]
    ([1], [1.0])
    """

    def __init__(
        self,
        model: nn.Module,
        every: int | Container[int] = 1,
        batch: tuple[Any, Any, Loss] | None = None,
    ) -> None:
        if not (isinstance(every, Container) or (isinstance(every, int) and every > 0)):
            raise ValueError(f"every must be a positive integer or a set of steps, not {every!r}")
        self._weights = {name: p for name, p in model.named_parameters() if p.ndim > 1}
        if not self._weights:
            raise ValueError("the model has no weight matrix to monitor")
        self.steps: list[int] = []
        self.history: dict[str, dict[str, list[float]]] = {
            name: {quantity: [] for quantity in _TITLES} for name in self._weights
        }
        self.losses: dict[int, float] = {}
        self.layers: dict[int, Layers] = {}
        self._due = range(0, 2**62, every) if isinstance(every, int) else every
        self._model, self._batch, self._step, self._before = model, batch, 0, self._copies()
        self._probe()

    def record(self) -> None:
        """Count one step, and measure it if it is due."""
        self._step += 1
        if self._step in self._due:
            self.steps.append(self._step)
            with np.errstate(all="ignore"):  # a run that diverges is worth recording
                for name, weight in self._weights.items():
                    self._measure(self.history[name], weight, self._before[name].to(weight))
            self._probe()
        if self._step + 1 in self._due:
            self._before = self._copies()

    def _probe(self) -> None:
        if self._batch:
            with measuring(self._model, *self._batch) as run:
                self.losses[self._step], self.layers[self._step] = run.loss.item(), measured(run)

    def _copies(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self._weights.items()}

    @staticmethod
    def _measure(series: dict[str, list[float]], weight: Tensor, before: Tensor) -> None:
        size, change = rms(before), rms(constant(weight.array - before.array))
        series["weight_std"].append(rms(constant(weight.array - weight.array.mean())))
        series["gradient_rms"].append(math.nan if weight.grad is None else rms(weight.grad))
        series["update_ratio"].append(change / size if size else math.nan)

    def table(self) -> Table:
        if not self.steps:
            return [], [], "Nothing is recorded yet.", ""
        rows = [[name, *(each[-1] for each in own.values())] for name, own in self.history.items()]
        notes = "An update ÷ weight near 0.001 is usual."
        return ["weight", *_TITLES.values()], some(rows), f"At step {self.steps[-1]}:", notes

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the three quantities over time, dark at the input and light at the output.

        Returns the matplotlib Figure, and writes it to `path` if one is given.
        """
        from . import figures  # which imports matplotlib

        if not self.steps:
            raise ValueError("nothing is recorded yet: call record() after each optimizer.step()")
        figure = figures.through_time(self.steps, self.history, _TITLES)
        if path is not None:
            figure.savefig(path, dpi=110)
        return figure
