"""Which weights start badly, and which start cures them? Each cure is tried on a copy first.

The advice names every layer that it changes, and uses only what PyTorch has too.
"""

import math
from collections.abc import Collection, Iterator
from typing import Any

from ... import nn
from ...core import manual_seed
from ..examination import tried
from ..judge import DEAD
from ..steps import Step, rms
from .exam import Exam
from .report import listed

USUAL = 0.1, 4  # of fan_in·E[w²]. PyTorch's default has 1/3, and Kaiming's initializer 2
USUAL_SCALE = 0.2, 4  # of a norm, which starts at 1
IN_CHECK = 10  # the growth of the signal that a cure may leave
DRAWS = range(3)  # of the weights, as one may be lucky
KAIMING = 0  # in place of a gain for Xavier's initializer
GAINS = {"large": (0.5, 0.25), "small": (1.5, 1.6)}  # for a layer in a loop, and for GELU or SiLU
RESET = "Start every norm with nn.init.ones_(norm.weight) and nn.init.zeros_(norm.bias). "
UNCURED = "No initializer cured a copy. Add skip connections, with an nn.LayerNorm in each branch."


class Cure:
    """Draw the matrices of those names anew, and start the norms that need it at a scale of 1."""

    def __init__(self, exam: Exam, names: Collection[str | None], gain: float) -> None:
        self.exam, self.gain = exam, gain
        self.matrices = {name: s.layer for name, s in _matrices(exam).items() if name in names}
        self.norms = [name for name, is_odd in norm_scales(exam).items() if is_odd]
        self.places = [*self.matrices.values(), *(n.removesuffix(".weight") for n in self.norms)]

    def apply(self, seed: int = 0) -> None:
        manual_seed(seed)
        for name, p in self.exam.trained.items():
            if name in self.matrices:
                nn.init.xavier_normal_(p, self.gain) if self.gain else nn.init.kaiming_normal_(p)
            elif name in self.norms:
                nn.init.ones_(p)
            elif name.replace("bias", "weight") in (*self.matrices, *self.norms):
                nn.init.zeros_(p)

    def works(self, seed: int) -> bool:
        """Whether it leaves a copy sound both ways. Through time, the gradient may still fade."""
        case = self.exam.batch
        flow = tried(case.model, case.x, case.y, case.loss, lambda: self.apply(seed))
        passes = flow.gradient_is_sound or (self.exam.recurrences and flow.verdict == "vanishes")
        first, *sizes = (row.activation_rms for row in (*flow.layers, flow.output))
        is_in_check = all(size < IN_CHECK * max(first, 1) for size in sizes)
        is_stuck = flow.dead or flow.saturated or flow.output.dead_share > DEAD
        return bool(passes or len(flow.layers) < 2) and is_in_check and not is_stuck

    def __str__(self) -> str:
        gain = "" if self.gain in (KAIMING, 1) else f", gain={self.gain}"
        call = f"nn.init.{'xavier' if self.gain else 'kaiming'}_normal_(weight{gain})"
        redraw = f"Redraw the weights of {self.exam.called(*self.matrices.values())} with {call}, "
        redraw += "and set their biases to 0. "
        redraw += f"That is {listed([*self.matrices])} in the code. " * (len(self.matrices) < 6)
        return redraw * bool(self.matrices) + RESET * bool(self.norms) + "This worked on a copy."


def cure(exam: Exam, too: str, guilty: Collection[str | None] = ()) -> Cure | None:
    """For weights that are too "large" or too "small": the first cure that works.

    The fewest layers come first: those that stand out, then those in a loop too, and then all.
    """
    odd = {*guilty, *_odd(exam, too)}
    drawn = {name for name, p in exam.trained.items() if p.array.any()}  # zeros are mostly meant
    for names in dict.fromkeys(map(frozenset, (odd, {*odd, *exam.recurrences}, odd | drawn))):
        for each in (Cure(exam, names, gain) for gain in (*_gains(exam), *GAINS[too])):
            if each.places and all(map(each.works, DRAWS)):
                return each
    return None


def norm_scales(exam: Exam) -> dict[str, bool]:
    """For the name of each norm's scale, whether it starts far from 1."""
    modules = exam.case.model.named_modules()
    names = [f"{name}.weight" for name, module in modules if "Norm" in type(module).__name__]
    scales = {name: exam.trained[name].mean() for name in names if name in exam.trained}
    return {name: not USUAL_SCALE[0] < mean < USUAL_SCALE[1] for name, mean in scales.items()}


def usual_start(exam: Exam) -> Cure:
    """For all that is far from the usual, in either direction. It has not been tried yet."""
    return Cure(exam, {*_odd(exam, "large"), *_odd(exam, "small")}, _gains(exam)[0])


def _matrices(exam: Exam) -> dict[str, Step]:
    """By the name of each matrix that is trained, a step that applies it."""
    steps = filter(applies_matrix, exam.run.layers)
    return {str(step.parameter): step for step in steps if step.parameter in exam.trained}


def _gains(exam: Exam) -> tuple[float, float]:
    """Xavier's weights suit an activation that levels off on both sides, and Kaiming's the rest."""
    ranges = [step.op.range for step in exam.run.trunk if step.op.kind == "activation"]
    return (1, KAIMING) if ranges and all(map(math.isfinite, ranges[0])) else (KAIMING, 1)


def _odd(exam: Exam, too: str) -> Iterator[str]:
    """Weights of one sign add up as large ones do, and so does a large bias."""
    for name, step in _matrices(exam).items():
        w: Any = step.weight
        variance, bias = rms(w) ** 2 * w[0].numel(), step.inputs[2:]
        is_one_sided = abs(w.mean()) > rms(w) * max(0.5, 3 / w.numel() ** 0.5)
        is_large = variance > USUAL[1] or is_one_sided or any(rms(b) > 1 for b in bias)
        if is_large if too == "large" else 0 < variance < USUAL[0]:
            yield name


def applies_matrix(step: Step) -> bool:
    """Whether it is a weight layer that multiplies a signal. An embedding only looks rows up."""
    return step.weight is not None and step.source is not None and not step.op.is_rearrangement
