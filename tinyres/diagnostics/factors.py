"""Why the gradient changes: the factor that each kind of op puts on it.

Each op multiplies the gradient's RMS by RMS(∂loss/∂input) ÷ RMS(∂loss/∂output). Along a path these
ratios cancel, so their product is exactly the change from one end to the other:

    weights ×1.41 · ReLU ×0.707 · BatchNorm ×1.21  =  ×1.21 a layer

Where the path forks, all that lies between the fork and the meeting point counts as one op. That
makes one factor of a residual block, and one of an activation that is written out, like x·σ(x).
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, takewhile

import numpy as np

from .recording import Recording
from .steps import Step

SMALLEST = float(np.finfo(np.float32).tiny)  # below it float32 loses digits, and then gives 0


@dataclass(frozen=True)
class Factor:
    """`count` ops of one kind, and the geometric mean of what they multiply the gradient by."""

    kind: str
    factor: float
    count: int = 1
    role: str = "other"  # or "weights", "activation", "norm", "block" or "size"

    @property
    def log(self) -> float:
        """ln of what they do together."""
        return self.count * math.log(self.factor) if self.factor else -math.inf


def is_in_range(size: float) -> bool:
    return SMALLEST <= size < math.inf


def grouped(*draws: list[Factor]) -> list[Factor]:
    """One for each kind. From several draws of the weights, those of a typical draw."""
    by_kind: dict[tuple[str, str], list[Factor]] = defaultdict(list)
    for factor in chain(*draws):
        by_kind[factor.kind, factor.role].append(factor)
    result, found = [], sum(map(bool, draws))  # a draw with no factors does not count
    for (kind, role), same in by_kind.items():
        number = math.ceil(count(same, role) / found)
        mean = math.exp(sum(each.log for each in same) / (number * found))
        result.append(Factor(kind, mean, number, role))
    return result


def product(factors: Iterable[Factor]) -> float:
    return math.exp(min(sum(factor.log for factor in factors), 700))  # e⁷¹⁰ is beyond float64


def strain(factors: Iterable[Factor]) -> float:
    """The product, less what comes of sharing the gradient among more or fewer values.

    That is harmless, because a weight's gradient adds those shares up again.
    """
    return product(factor for factor in factors if factor.role != "size" or not factor.factor)


def count(factors: Iterable[Factor], role: str) -> int:
    return sum(factor.count for factor in factors if factor.role == role)


def is_residual(factors: list[Factor]) -> bool:
    """Whether skips go around most of the layers."""
    return count(factors, "block") > 2 * count(factors, "weights")


def between(run: Recording, first: Step, last: Step) -> list[Step]:
    """The steps of a link after its first, in the order they ran."""
    after, waiting = {last}, [first]
    while waiting:
        new = {step for step in waiting.pop().readers if step in run.meeting} - after
        after |= new
        waiting += new
    return sorted(after, key=lambda step: step.index)


def factors_between(run: Recording, first: Step, last: Step, forward: bool = False) -> list[Factor]:
    """Those on the gradient's way back from the last step to the first, or else on the signal's."""

    def change(early: Step, late: Step) -> float | None:
        """None where float32 cannot tell."""
        after, before = (run.gradient_rms(each.output) for each in (early, late))
        after, before = (late.size or math.nan, early.size) if forward else (after, before)
        return after / before if is_in_range(before) and (not after or is_in_range(after)) else None

    factors: list[Factor] = []
    following = first
    for step, following in run.links(first, last):
        factor = change(step, following)
        only_hands_on = following.op.is_linear and not following.fork
        if factor is None or (only_hands_on and math.isclose(factor, 1)):
            continue
        kind, role = kind_of(run, step, following)
        # A gradient that keeps its length has an RMS of 1/√(the number of values that share it).
        width = math.sqrt(following.output.numel() / max(step.output.numel(), 1))
        if width != 1 and role != "size":
            factors += [Factor(kind, factor / width, 1, role), Factor("width", width, 1, "size")]
        elif kind == "scaling" and factors and factors[-1].role == "norm":  # that is its γ
            factors[-1] = replace(factors[-1], factor=factors[-1].factor * factor)
        else:
            factors.append(Factor(kind, factor, 1, role))
    # If some paths go around the last step, what is left over is put down to them.
    if following is not last and not forward and (rest := change(following, last)) is not None:
        factors.append(Factor("parallel paths", rest))
    return [each for each in grouped(factors) if abs(each.log) > 1e-9 or each.role != "size"]


def enters_from_the_side(step: Step, join: Step) -> bool:
    """As a branch enters its sum, or a gate its product. A concatenation takes all parts whole."""
    main_path = takewhile(lambda each: each.index >= step.index, join.lineage())
    return join.op != "cat" and step not in main_path


def kind_of(run: Recording, step: Step, following: Step) -> tuple[str, str]:
    """The name and the role of what lies between the two."""
    inside, op = between(run, step, following), following.op
    keeps_size = following.output.numel() == step.output.numel()
    parameters = [each.parameter for each in inside if each.weight is not None]
    if len(inside) > 1 and parameters:
        # A recurrent network's states, stacked, only look like the two ends of a skip.
        is_loop = op == "cat" and len(set(parameters)) < len(parameters)
        if is_loop or not following.fork or enters_from_the_side(step, following):
            return "parallel paths", "other"
        return "skip" if op == "cat" else "residual block", "block"
    if len(inside) > 1:  # something that was written out, so it has no name
        is_own = all(set(each.parents) <= {step, *inside} for each in inside)
        if is_own and all(each.op.is_elementwise for each in inside) and keeps_size:
            return "activation", "activation"
        has_statistics = any(each.op.kind in ("reduction", "norm") for each in inside)
        return ("norm", "norm") if has_statistics and keeps_size else ("mixing", "other")
    if following.weight is not None:
        return "weights", "weights"
    if op.kind == "norm":
        over = following.settings["over"]  # GroupNorm's are (channels of a group, positions)
        kind = "GroupNorm" if over[:2] == (2, 3) else "LayerNorm"
        return "BatchNorm" if 0 in over else kind, "norm"
    if op.kind in ("pool", "reduction") or (op.is_rearrangement and not keeps_size):
        return "width" if op.is_rearrangement else "pooling", "size"
    is_alone = set(following.parents) == {step}
    is_square = is_alone and len(following.parents) > 1
    if op in ("mul", "div", "scale_shift") and not is_square:
        return "scaling" if is_alone else "gate", "other"
    bends = op.is_elementwise and not op.is_linear and is_alone
    return _spelled(op), "activation" if bends and op.kind != "step" else "other"


def _spelled(op: str) -> str:
    """As the field writes them: ReLU, leaky ReLU, GELU, SiLU."""
    words = op.replace("_", " ").replace("relu", "ReLU").replace("silu", "SiLU")
    return words.upper() if words.endswith("elu") else words
