"""What the checks of one case share: one recorded pass, and what is read off it."""

import math

from ...core import no_grad
from ..examination import flow_of
from ..recording import Recording
from ..steps import Step, rms
from .case import FEW, Case
from .finite import is_finite, trace
from .report import count, listed
from .trials import Plan, Trials

MANY = 128  # samples for the recording, which keeps every value and gradient
RECURRENT = 8  # runs of one layer, each on the result of the one before


class Exam:
    """Make and use it inside `untouched` and `spare_weights`.

    case, batch, few   all samples, those that are recorded, and a few for an experiment
    run, flow          the recorded pass, and the verdicts of `flow` on it
    trained            by name, the model's parameters that are not frozen
    recurrences        for each weight whose layer reads its own results: its runs, in order
    rows               by name, the first row that each layer has in the table of `flow`
    non_finite         where the pass gets its first inf or NaN, if it does
    trials             runs of training, each made when a check first asks for it
    """

    def __init__(self, case: Case, watched: Plan | None = None) -> None:
        if not case.model.training:  # only then does BatchNorm normalize
            case.model.train()
        self.case, named = case, case.model.named_parameters()
        self.trained = {name: p for name, p in named if name not in case.frozen}
        self.batch = case.draw(min(MANY, max(FEW, case.most // 10)))  # measuring takes long
        self.run = run = _recorded(self.batch)
        self.few, self.trials = case.draw(FEW), Trials(case, run, watched)

        runs: dict[str, list[Step]] = {}
        for step in run.layers:
            runs.setdefault(str(step.parameter), []).append(step)
        self.recurrences = {
            n: runs[n] for n in runs if len({s.depth for s in runs[n]}) >= RECURRENT
        }
        # A recurrent layer learns from its late runs even if the early fade, so it is left out.
        self.flow = flow_of(run, {*case.frozen, *self.recurrences})
        self.rows = {row.name: row for row in (self.flow.output, *self.flow.layers[::-1]) if row}

        results = [run.loss, *map(run.gradient, run.parameters.values())]
        self.non_finite = None if is_finite(*results) else trace(self.batch)

        layers, samples = count(len(self.rows), "layer"), count(len(self.batch), "sample")
        self.notes = [f"Examined {layers} with weights, numbered from the input, on {samples}."]
        if frozen := sorted(case.frozen):
            self.notes.append(f"These are frozen, which may be on purpose: {listed(frozen, 3)}.")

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


def _recorded(batch: Case) -> Recording:
    """An output layer of zeros, as in Fixup, sends back no gradient. Look a step ahead then."""
    run = batch.record()
    if not run.layers and not run.parameters:
        raise ValueError("the model ran no layer with weights, so nothing was examined")
    for step in [step for step in run.trunk if step.weight is not None][-1:]:
        p = run.parameters[str(step.parameter)]
        if rms(p) == 0 and 0 < rms(grad := run.gradient_or_zeros(p)) < math.inf:
            with no_grad():
                p.copy_(grad / rms(grad) * -0.01)
            return batch.record()
    return run
