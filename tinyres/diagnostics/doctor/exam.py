"""What the checks of one case share. Each part is made when a check first asks for it."""

import math
from functools import cached_property

from ...core.modes import no_grad
from ...core.tensor import Tensor
from ..flow import Flow
from ..layers import Layer
from ..measure import flow_of
from ..recording import Recording
from ..steps import Step, rms
from .case import FEW, Case
from .finite import is_finite, trace
from .report import Fault, listed
from .trials import Plan, Trials

MANY = 128  # samples for the recording, which keeps every value and gradient
RECURRENT = 8  # runs of one layer, each on the result of the one before


class Exam:
    def __init__(self, case: Case, watched: Plan | None = None) -> None:
        self.case, self.watched = case, watched
        self.notes: list[str] = []

    @cached_property
    def few(self) -> Case:
        return self.case.draw(FEW)

    @cached_property
    def batch(self) -> Case:
        """The samples that are recorded. Measuring a value takes far longer than making it."""
        return self.case.draw(min(MANY, max(FEW, self.case.most // 10)))

    @cached_property
    def run(self) -> Recording:
        """An output layer of zeros, as in Fixup, sends back no gradient. Look a step ahead then."""
        run = self.batch.record()
        if not run.layers and not run.parameters:
            raise ValueError("the model ran no layer with weights, so nothing was examined")
        for step in [step for step in run.trunk if step.weight is not None][-1:]:
            p = run.parameters[str(step.parameter)]
            if rms(p) == 0 and (grad := run.gradient(p)) is not None and 0 < rms(grad) < math.inf:
                with no_grad():
                    p.copy_(grad / rms(grad) * -0.01)
                return self.batch.record()
        return run

    @cached_property
    def recurrences(self) -> dict[str, list[Step]]:
        """For each weight whose layer reads its own results: its runs, in the order of time."""
        runs: dict[str, list[Step]] = {}
        for step in self.run.layers:
            runs.setdefault(str(step.parameter), []).append(step)
        return {name: own for name, own in runs.items() if len({s.depth for s in own}) >= RECURRENT}

    @cached_property
    def flow(self) -> Flow:
        """A recurrent layer learns from its late runs even if the early fade, so it is left out."""
        return flow_of(self.run, {*self.case.frozen, *self.recurrences})

    @cached_property
    def trained(self) -> dict[str, Tensor]:
        """By name, the model's parameters that are not frozen."""
        named = self.case.model.named_parameters()
        return {name: p for name, p in named if name not in self.case.frozen}

    @cached_property
    def non_finite(self) -> Fault:
        grads = [self.run.gradient(p) for p in self.run.parameters.values()]
        is_sound = all(is_finite(x) for x in (self.run.loss, *grads) if x is not None)
        return None if is_sound else trace(self.batch)

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.case, self.run, self.watched)

    @cached_property
    def rows(self) -> dict[str, Layer]:
        """By name, the first row that each layer has in the table of `flow`."""
        rows = [row for row in (*self.flow.layers, self.flow.output) if row]
        return {row.name: row for row in reversed(rows)}

    def called(self, *names: str) -> str:
        """Layers or other modules, as a reader is to know them: a layer by its number."""
        labels = list(dict.fromkeys(map(self._label, names)))
        numbers = sorted({self.rows[name].layer for name in names if name in self.rows})
        if 3 < len(labels) == len(numbers) == numbers[-1] - numbers[0] + 1:
            return f"layers {numbers[0]} to {numbers[-1]}"
        return listed(labels, most=len(labels))

    def _label(self, name: str) -> str:
        """A name that is only a place in a list would pass for a layer's number."""
        if name in self.rows:
            return self.rows[name].label
        for step in self.run.steps if name[-1:].isdigit() else ():
            if step.module == name:
                kind = type(dict(self.case.model.named_modules())[name]).__name__
                return f"the {kind} after {self._label(step.layer)}"
        return name
