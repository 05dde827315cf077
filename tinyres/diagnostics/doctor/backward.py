"""What spoils the way back: branches out of scale, obstacles on the skips, and the trend itself.

Each check takes a Recording, and returns a Finding or None.
"""

import math
import statistics
from collections import defaultdict
from typing import NamedTuple

from .recording import Recording, Step, allowance, norm
from .report import Finding, count

STRONG_MARGIN = 4.0  # over the √blocks by which branches of unit size grow the trunk
DROWNING = 3.0  # a branch this many times its skip leaves the skip a tenth of the sum's square
WEAKEST = 0.02  # all branches together, beside the trunk. A scale of 1/blocks gives 1/√blocks
OBSTACLES = {
    "mul": "a factor below 1",
    "div": "a factor below 1",
    "standardize": "a norm",
    "keep": "dropout",
    "tanh": "a tanh",
    "sigmoid": "a sigmoid",
}
HARM = {  # how much the decades lost to an obstacle count, if not once
    "a norm": 0.5,  # it takes from the skip only what the branch added, so the total holds
    "dropout": 2,  # it also magnifies what is left, as noise
}


def branch_too_strong(run: Recording) -> Finding | None:
    """E(x + F)² = E x² + E F². If F grows with x, every block multiplies the trunk.

    Criterion: the trunk outgrows √blocks by a margin, or the typical branch drowns its skip. A
    trunk may rise to size 1 freely, and jump once if a norm at its end undoes that.
    """
    sums = [step for step in run.sums if step.source.size > 0 and step.size < math.inf]
    if len(sums) < 2:
        return None
    ends_in_norm = any(s.op == "standardize" for s in run.trunk[run.trunk.index(run.sums[-1]) :])
    start, end = (sums[0] if ends_in_norm else sums[0].source).size, max(step.size for step in sums)
    ratio = statistics.median(_strength(step) for step in sums)
    at_sums = math.prod(step.size / step.source.size for step in sums)  # not by dropout, say
    outgrows = min(end / max(start, 1), at_sums) > STRONG_MARGIN * math.sqrt(len(sums))
    if not (outgrows or (ratio > DROWNING and len(sums) > 2)):
        return None
    return Finding(
        "branch-too-strong",
        sums[0].module,
        f"The typical branch is {ratio:.2g} times the size of its skip. Over {len(sums)} blocks "
        f"the trunk's RMS goes from {start:.3g} to {end:.3g}.",
        "A sum adds the squares of its sides, so a branch as strong as its skip doubles the "
        "square in every block. A skip stops vanishing, but not exploding.",
        f"Scale each branch to {len(run.sums) ** -0.5:.2g} of its skip, which is 1/√blocks, or "
        "start it at zero with nn.init.rezero_(model) or nn.init.fixup_(model). Its weights "
        "should be no larger than Kaiming's.",
    )


def branch_too_weak(run: Recording) -> Finding | None:
    """A silent branch is sound if training can wake it, as in ReZero, zero-gamma and Fixup.

    Criterion: the branches are faint beside the trunk, and so is the gradient of every parameter
    that multiplies their signal. Both are 1 for an ordinary branch.
    """

    def reach(block: Step) -> float:
        """The best such gradient, as a share of what a full-sized last layer would get."""
        full = run.gradient_norm(block.output) * block.source.size
        sizes = [
            run.gradient_norm(x) * math.sqrt(len(x) / x.numel() if x.ndim else 1)  # of one column
            for step in block.back_to_fork(0)
            for x in step.inputs[:2]  # the third is a bias
            if run.is_parameter(x) and step.op not in ("add", "sub")
        ]
        return max(sizes, default=0.0) / full if full > 0 else math.inf

    sums = [step for step in run.sums if step.source.size > 0]
    if not sums:
        return None
    strength, pull = math.hypot(*map(_strength, sums)), math.hypot(*map(reach, sums))
    if not (strength < WEAKEST and pull < WEAKEST):
        return None
    return Finding(
        "branch-too-weak",
        sums[0].module,
        f"Over {count(len(sums), 'block')} the branches add up to {strength:.2g} of the "
        f"trunk's size, and their weights get {pull:.2g} of the usual gradient.",
        "A tiny fixed scale, or two tiny factors in a row, silences a branch and its gradient "
        "alike. The network trains as if the blocks were not there.",
        f"Use a branch scale near 1/√blocks = {len(sums) ** -0.5:.2g}, or a learned one. Let "
        "only the last factor of a branch start at zero.",
    )


def _strength(block: Step) -> float:
    """The branch's size beside the skip's. A skip that was shrunk does not make it stronger."""
    branch, skip = block.parents
    return branch.size / max(skip.size, (block.fork or skip).size)


def blocked_skip(run: Recording) -> Finding | None:
    """Skips help because the gradient passes them unchanged. Whatever stands on them multiplies.

    Criterion: the share of the gradient that gets through all the skips, with no help from any
    branch, is below the allowance. A ReLU after the sum does not count: the trunk soon is
    positive, and passes it.
    """
    if not run.sums:
        return None
    passed: dict[str, float] = defaultdict(lambda: 1.0)
    places: dict[str, Step] = {}
    for block in run.sums:
        for step in (block, *block.back_to_fork(1)):
            if _is_cut(step):
                passed["detach()"] = 0.0
                places.setdefault("detach()", block)
    first_fork = next(i for i, step in enumerate(run.trunk) if step is run.sums[0].fork)
    for step in run.trunk[first_fork + 1 :]:
        if step.op in OBSTACLES and step.depth <= run.sums[-1].depth:
            obstacle = OBSTACLES[step.op]
            passed[obstacle] *= min(1.0, _share_passed(run, step))
            places.setdefault(obstacle, step)
    share = math.prod(passed.values())
    harm = math.prod(part ** HARM.get(obstacle, 1) for obstacle, part in passed.items())
    if not harm < 1 / allowance(run.depth):
        return None
    worst = min(passed, key=passed.__getitem__)
    return Finding(
        "blocked-skip",
        places[worst].module,
        f"Along the skips of {count(len(run.sums), 'block')}, {share:.2g} of the gradient gets "
        f"through. The main obstacle is {worst}.",
        "The skip path is not the identity, so the gradient has to go through the branches, and "
        "the network is as hard to train as a plain one.",
        "Write each block as x + f(x), with norms, activations, dropout and scales inside f: "
        "the pre-activation or pre-norm order.",
    )


def _is_cut(step: Step) -> bool:
    """Whether the step reads a detached twin of its source."""
    twins = [x for x in step.inputs if x.array is step.source.output.array]
    return step.source.output.requires_grad and not any(x.requires_grad for x in twins)


def _share_passed(run: Recording, step: Step) -> float:
    """‖the gradient that an op hands to its parent‖ / ‖the gradient that it got‖."""
    node, grad = step.output._node, run.gradient(step.output)
    if node is None or grad is None or not 0 < norm(grad) < math.inf:
        return 1.0
    edges = [edge for edge in node.edges if edge.parent is step.parents[0].output._node]
    return norm(node.pull_back(edges[0], grad)) / norm(grad) if edges else 1.0


def cut_off(run: Recording) -> Finding | None:
    """The extreme of a vanishing gradient is none at all.

    Criterion: the output depends on a layer that is not frozen, but the graph does not reach it.
    """
    layers = [s for s in run.trunk if s.weight is not None and s.layer not in run.frozen]
    lost = [step for step in layers if run.gradient(step.output) is None]
    if not lost:
        return None
    return Finding(
        "vanishing-gradients",
        lost[-1].layer,
        f"No gradient at all gets to it. Layers like that: {len(lost)}.",
        "The graph is cut after it, by detach(), .data or no_grad().",
        "Remove the cut. If those layers are meant to stay fixed, call requires_grad_(False).",
    )


class Trend(NamedTuple):
    steps: list[Step]  # the trunk, from after the first hidden activation to the last
    ratio: float  # the gradient's norm before them, over its norm after them
    limit: float

    @property
    def vanishes(self) -> bool:
        return self.ratio < 1 / self.limit

    @property
    def explodes(self) -> bool:
        return self.ratio > self.limit


def gradient_trend(run: Recording) -> Trend | None:
    """How the gradient changes on its way from the last hidden activation to the first."""
    read = {
        step.fork or step.parents[0]
        for step in run.trunk[1:]
        if step.fork or step.weight is not None
    }
    # Nothing in front of the first trained layer needs a gradient. A layer that runs many times,
    # as in an RNN, learns from its last run even if the earlier ones fade.
    last_runs = {s.layer: i for i, s in enumerate(run.steps) if s.weight is not None}
    trained = [i for layer, i in last_runs.items() if layer not in run.frozen]
    read &= set(run.steps[min(trained or last_runs.values()) :])
    marks = [i for i, step in enumerate(run.trunk) if step in read]
    if len(marks) < 2:
        return None
    first, last = (run.gradient_norm(run.trunk[i].output) for i in (marks[0], marks[-1]))
    if not 0 < last < math.inf:
        return None
    steps = run.trunk[marks[0] + 1 : marks[-1] + 1]
    # A mean of k values spreads the gradient over k positions, whose shares of a weight's gradient
    # add up again. So the √k that the norm loses there is no loss.
    pools = [step for step in steps if step.op in ("sum", "sum_pool2d")]
    pooled = math.prod(step.parents[0].output.numel() / step.output.numel() for step in pools)
    return Trend(steps, first / last * math.sqrt(pooled), allowance(run.depth))


def vanishing_gradients(run: Recording) -> Finding | None:
    """The step is proportional to the gradient, so layers with a faint one stand still.

    Criterion: from the last hidden layer to the first, it shrinks by more than the allowance.
    """
    trend = gradient_trend(run)
    if trend is None or not trend.vanishes:
        return None
    cause = "Each layer shrinks the gradient, and the factors multiply."
    fix = "Add skips with a norm in each branch, or use fewer or wider layers."
    if any(step.op == "sigmoid" and not step.is_gate for step in trend.steps):
        cause = "A sigmoid's slope is at most 1/4, and the slopes of all layers multiply."
        fix = "Use ReLU with nn.init.kaiming_normal_, or tanh with nn.init.xavier_normal_."
    return _trend_finding("vanishing-gradients", trend, cause, fix)


def exploding_gradients(run: Recording) -> Finding | None:
    """No one learning rate suits layers whose gradients differ by decades.

    Criterion: from the last hidden layer to the first, it grows by more than the allowance.
    """
    trend = gradient_trend(run)
    if trend is None or not trend.explodes:
        return None
    cause = "Each layer magnifies the gradient, and the factors multiply."
    fix = "Use smaller weights, such as nn.init.xavier_normal_ for tanh, or add skips."
    if any(step.op == "standardize" for step in trend.steps):
        cause = (
            "Each norm on the main path scales its input up to size 1, and the gradient by the "
            "same factor: 1.21 a layer for BatchNorm with ReLU. The factors multiply."
        )
        fix = "Use blocks x + f(x) with the norms inside f, such as nn.LinearBlock or nn.ConvBlock."
    return _trend_finding("exploding-gradients", trend, cause, fix)


def _trend_finding(code: str, trend: Trend, cause: str, fix: str) -> Finding:
    first = trend.steps[0].source
    layers = max(1, trend.steps[-1].depth - first.depth)
    evidence = (
        f"The gradient here is {trend.ratio:.2g} times the last hidden layer's: a factor of "
        f"{trend.ratio ** (1 / layers):.3g} per layer, over {count(layers, 'layer')}."
    )
    if trend.ratio == 0:
        evidence = f"The gradient here is exactly 0. It is lost within {count(layers, 'layer')}."
    return Finding(code, first.layer, evidence, cause, fix)
