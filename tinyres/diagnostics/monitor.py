"""Follow training: what the loss does, and how each layer's weights, gradients and updates change.

A run is judged by its loss, never by the rules for fresh weights.
"""

import math
import os
from collections.abc import Container, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from .. import nn
from ..core import Tensor, constant
from .display import Shown, Table, some
from .layers import Layers, rows_of
from .measure import measured, measuring
from .running import Loss
from .steps import rms

BLOWN_UP = 3  # times the first loss. One batch's loss seldom differs from another's by that much
TOO_EARLY = 20  # steps. Until then, a loss that hardly moves means nothing
HALVES_WITHIN = 100  # steps: at least that pace is "learning". A sound MLP takes 20 on the digits
LEARNED, NO_PROGRESS = 0.1, 0.95  # shares of the first loss that are left

_TITLES = {
    "weight_std": "Weight spread (std)",
    "gradient_rms": "Gradient size (RMS)",
    "update_ratio": "Update ÷ weight",
}


def training_state(losses: Sequence[float], guess: float | None = None) -> tuple[str, str]:
    """From the loss of every step: one word, and a sentence that says what the loss did.

    The word is "learning", "slow", "stuck" or "diverged", or "starting" if it is too early to tell.
    `guess` is the loss of blind guessing, ln(classes): to come down to it is to learn nothing.

    >>> training_state([2.4, 712.0])
    ('diverged', 'Training diverged: the loss went from 2.4 to 712 by step 2.')
    """
    if not losses:
        return "starting", "No step has been taken."
    steps, first = len(losses), losses[0]
    if not math.isfinite(losses[-1]):
        how = f"went from {first:.3g} to" if steps > 1 else "was"
        return "diverged", f"Training diverged: the loss {how} inf or NaN by step {steps}."
    last = fmean(losses[-min(10, steps // 4 + 1) :])  # one batch's loss is noisy
    last = losses[-1] if losses[-1] > BLOWN_UP * abs(first) else last
    course = f"the loss went from {first:.3g} to {last:.3g} by step {steps}"
    if last - first > (BLOWN_UP - 1) * abs(first):
        return "diverged", f"Training diverged: {course}."
    if max(losses) - first > 10 * abs(first):
        course += f", after a jump to {max(losses):.3g}"

    start = min(first, guess or math.inf)
    left = 1 - (start - last) / (abs(start) or 1)  # the share of it that is left, if it is positive
    on_pace = max(0.5 ** (steps / HALVES_WITHIN), LEARNED) if steps >= TOO_EARLY else 1 / 2
    if left < on_pace:
        return "learning", f"The network is learning: {course}."
    if steps < TOO_EARLY:
        return "starting", f"It is too early to tell: {course}."
    if left < NO_PROGRESS:
        return "slow", f"Learning is slow: {course}."
    floor = f" Guessing gives {guess:.3g}." if guess else ""
    return "stuck", f"Training is stuck: {course}.{floor}"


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

    @np.errstate(all="ignore")  # a run that diverges is worth recording
    def record(self) -> None:
        """Count one step, and measure it if it is due."""
        self._step += 1
        if self._step in self._due:
            self.steps.append(self._step)
            for name, weight in self._weights.items():
                own, before, grad = self.history[name], self._before[name].to(weight), weight.grad
                size, change = rms(before), rms(constant(weight.array - before.array))
                own["weight_std"].append(rms(constant(weight.array - weight.array.mean())))
                own["gradient_rms"].append(math.nan if grad is None else rms(grad))
                own["update_ratio"].append(change / size if size else math.nan)
            self._probe()
        if self._step + 1 in self._due:
            self._before = self._copies()

    def _probe(self) -> None:
        if self._batch:
            with measuring(self._model, *self._batch) as run:
                self.losses[self._step] = run.loss.item()
                self.layers[self._step] = measured(run, rows_of(run))

    def _copies(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self._weights.items()}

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
