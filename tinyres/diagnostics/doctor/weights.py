"""Which weights start badly, and which start cures them? Each cure is tried on a copy first.

The advice names every layer that it changes, and uses only what PyTorch has too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ... import nn
from ...core.random import manual_seed
from ...core.tensor import Tensor
from ..cures import tried
from ..judge import DEAD
from ..steps import Step, rms
from .exam import Exam
from .report import listed

USUAL = 0.1, 4  # of fan_in·E[w²]. PyTorch's default has 1/3, and Kaiming's initializer 2
USUAL_SCALE = 0.2, 4  # of a norm, which starts at 1
IN_CHECK = 10  # the growth of the signal that a cure may leave
DRAWS = range(3)  # of the weights, as one may be lucky
KAIMING = 0  # in place of a gain for Xavier's initializer
GAINS = {"large": (0.5, 0.25), "small": (1.6, 1.8)}  # for a layer in a loop, and for GELU or SiLU
UNCURED = (
    "No initializer cured a copy. Put an nn.LayerNorm after each layer, and skips around them."
)


@dataclass
class Cure:
    """Draw the weights of these layers anew, and start these norms at a scale of 1."""

    exam: Exam
    layers: list[Step]
    norms: dict[Step, list[Tensor]]  # each with its scale and its shift
    gain: float

    def apply(self, seed: int = 0) -> None:
        manual_seed(seed)
        for step in self.layers:
            p = self.exam.trained[str(step.parameter)]
            nn.init.xavier_normal_(p, self.gain) if self.gain else nn.init.kaiming_normal_(p)
            for bias in _biases(self.exam, step):
                nn.init.zeros_(bias)
        for scale, *shift in self.norms.values():
            nn.init.ones_(scale)
            for p in shift:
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

    @property
    def place(self) -> str:
        return self.layers[0].layer if self.layers else next(iter(self.norms)).module

    @property
    def named(self) -> str:
        return self.exam.called(*(step.layer for step in self.layers))

    @property
    def found(self) -> str:
        if not self.norms:
            return f"The weights or biases of {self.named} start far from their usual size."
        mean = sum(scale.mean().item() for scale, *_ in self.norms.values()) / len(self.norms)
        return f"The scales of the norms start at {mean:.2g} on average, where 1 is usual."

    @property
    def words(self) -> str:
        gain = "" if self.gain in (KAIMING, 1) else f", gain={self.gain}"
        call = f"nn.init.{'xavier' if self.gain else 'kaiming'}_normal_(weight{gain})"
        matrices = listed([str(step.parameter) for step in self.layers])
        redraw = f"Redraw the weights of {self.named} with {call}, and set their biases to 0. "
        redraw += f"In the code, these weights are {matrices}. "
        reset = "Start every norm with nn.init.ones_(norm.weight) and nn.init.zeros_(norm.bias). "
        return redraw * bool(self.layers) + reset * bool(self.norms) + "This helped a copy."


def cure(exam: Exam, too: str, guilty: Sequence[Step] = ()) -> Cure | None:
    """For weights that are too "large" or too "small": the first of the cures that works."""
    return next((each for each in _cures(exam, too, guilty) if all(map(each.works, DRAWS))), None)


def usual_start(exam: Exam) -> Cure | None:
    """For all that is far from the usual, in either direction. It has not been tried yet."""
    layers = [s for s in _layers(exam) if _is_off(exam, s, "large") or _is_off(exam, s, "small")]
    norms = _odd_norms(exam)
    return Cure(exam, layers, norms, _gains(exam)[0]) if layers or norms else None


def _cures(exam: Exam, too: str, guilty: Sequence[Step]) -> Iterator[Cure]:
    """The fewest layers first: those that stand out, then those in a loop too, and then all."""
    layers, norms, names = _layers(exam), _odd_norms(exam), {step.parameter for step in guilty}
    odd = [step for step in layers if step.parameter in names or _is_off(exam, step, too)]
    looped = [step for step in layers if step in odd or step.parameter in exam.recurrences]
    drawn = [step for step in layers if step in odd or step.weight.array.any()]  # type: ignore[union-attr]
    for group in dict.fromkeys(map(tuple, (odd, looped, drawn))):
        gains = (*_gains(exam), *GAINS[too])
        yield from (Cure(exam, list(group), norms, gain) for gain in gains if group or norms)


def _gains(exam: Exam) -> tuple[float, float]:
    """Xavier's weights suit an activation that levels off on both sides, and Kaiming's the rest."""
    ranges = [step.op.range for step in exam.run.trunk if step.op.kind == "activation"]
    return (1, KAIMING) if ranges and all(map(math.isfinite, ranges[0])) else (KAIMING, 1)


def applies_matrix(step: Step) -> bool:
    """Whether it is a weight layer that multiplies a signal. An embedding only looks rows up."""
    return step.weight is not None and step.source is not None and not step.op.is_rearrangement


def _layers(exam: Exam) -> list[Step]:
    """One run of each that is trained."""
    layers = [s for s in exam.run.layers if applies_matrix(s) and s.parameter in exam.trained]
    return list({step.parameter: step for step in layers}.values())


def _is_off(exam: Exam, layer: Step, too: str) -> bool:
    """Weights of one sign add up as large ones do. Zeros are mostly meant."""
    weight = exam.run.parameters[str(layer.parameter)]
    variance = rms(weight) ** 2 * math.prod(layer.weight.shape[1:])  # type: ignore[union-attr]
    if too == "small":
        return 0 < variance < USUAL[0]
    is_one_sided = abs(weight.mean().item()) > rms(weight) * max(0.5, 3 / weight.numel() ** 0.5)
    return variance > USUAL[1] or is_one_sided or any(rms(b) > 1 for b in _biases(exam, layer))


def _vectors(exam: Exam, step: Step) -> list[Tensor]:
    """The trained parameters with one number for each unit that it reads, even if reshaped."""
    read = (exam.trained.get(exam.run.parameter_of(x) or "") for x in step.inputs)
    return [p for p in read if p is not None and p.ndim == 1]


def _biases(exam: Exam, layer: Step) -> list[Tensor]:
    adding = [layer, *(step for step in layer.readers if step.op == "add")]
    return [p for step in adding for p in _vectors(exam, step)]


def _odd_norms(exam: Exam) -> dict[Step, list[Tensor]]:
    """A branch may end in a scale of 0 on purpose. Then all of its values are the same."""
    odd = {}
    for step in (s for norm in exam.run.steps if norm.op.kind == "norm" for s in norm.readers):
        for scale in (
            _vectors(exam, step)[:1] if step.op.is_elementwise and step.op != "add" else ()
        ):
            is_meant = (scale == scale[0]).all() and step not in exam.run.trunk
            if not (USUAL_SCALE[0] < scale.mean().item() < USUAL_SCALE[1] or is_meant):
                odd[step] = _vectors(exam, step)
    return odd
