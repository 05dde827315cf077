"""Do the signal and its gradient get through the depth? Both should keep a size near 1.

The verdicts on the gradient, on stuck units and on collapse are those of judge.py, as in `flow`.
The other checks look for their causes: in the inputs, the weights and the skips.
"""

import math
from collections.abc import Iterator
from statistics import median

from ..judge import DEAD, HOLDS_WITHIN, SATURATED
from ..measure import FLAT_SLOPE
from ..recording import Recording
from ..steps import Step, host
from .case import norm
from .exam import Exam
from .report import Fault, Faults, count
from .weights import RESET, UNCURED, applies_matrix, cure, norm_scales

LARGEST_INPUT = 10.0  # RMS. The first layer's curvature is its square: 100 times the usual
SMALLEST_INPUT_RANGE = 0.05  # as a share of the inputs' RMS, or of 1 if that is more
HIGHEST_DROPOUT = 0.72  # published networks go up to 0.7
STRONG_MARGIN = 4.0  # over the √blocks by which branches of unit size grow the trunk
DROWNING = 3.0  # a branch this many times its skip leaves the skip a tenth of the sum's square
WEAKEST = 0.02  # all branches together, beside the trunk. A scale of 1/blocks gives 1/√blocks
SHALLOW = 4  # fewer layers than this do not collapse by their depth, so skips would not help
FORGOTTEN = 1e-3  # of the gradient at the latest steps of time


# The inputs and the weights


def unscaled_input(exam: Exam) -> Faults:
    """Initializers and learning rates assume inputs of a size near 1.

    Criterion: what the first weight layer reads is far larger than that, or hardly varies, and the
    layer's output goes anywhere but into a norm. A model that scales its own input passes.
    """
    layers = [step for step in exam.run.layers if step.depth == 1 and applies_matrix(step)]
    # The first run of each counts, unless it reads a first state of zeros, which is sound.
    firsts = {step.parameter: step for step in reversed(layers) if step.source.size > 0}
    first = max(firsts.values(), key=lambda step: step.source.size, default=None)
    if first is None or all(step.op.kind == "norm" for step in _users(first)):
        return
    x = first.source
    low, high = float(x.output.array.min()), float(x.output.array.max())
    cause = "Initializers and learning rates assume inputs with a mean near 0 and a spread near 1."
    fix = "Use (x - x.mean()) / x.std(). If the features have different units, do that for each."
    if not (x.size <= LARGEST_INPUT and high - low >= SMALLEST_INPUT_RANGE * max(x.size, 1)):
        yield "input", f"These run from {low:.4g} to {high:.4g}.", cause, fix


def _users(step: Step) -> Iterator[Step]:
    """The steps that do more with its output than move it or add to it. Itself, if none does."""
    yield from () if step.readers else [step]
    for reader in step.readers:
        yield from _users(reader) if reader.op.is_linear and not reader.fork else [reader]


def symmetric_weights(exam: Exam) -> Faults:
    """Units with equal weights compute the same, so their layer is as good as one unit wide.

    Criterion: at most a quarter of a layer's rows are distinct, and another layer reads it. An
    output layer or the end of a branch may be all zeros: each unit there gets its own gradient.
    """

    def is_symmetric(step: Step) -> bool:
        rows = [row.tobytes() for row in host(step.weight)]  # type: ignore[arg-type]
        return len(rows) > 1 and len(set(rows)) <= max(1, len(rows) / 4)

    read = {s.parameter: s for layer in exam.run.layers for s in layer.since_layer()}.values()
    if guilty := [step for step in read if applies_matrix(step) and is_symmetric(step)]:
        cause = "Units that start with equal weights get equal gradients, so they stay equal."
        evidence = f"That is so in {exam.called(*(step.layer for step in guilty))}."
        fix = cure(exam, "large", [step.parameter for step in guilty]) or "Draw them at random."
        yield guilty[0].layer, evidence, cause, str(fix)


def wrong_size(exam: Exam) -> Faults:
    """With no norm or squashing function to reset it, each layer's excess gain multiplies.

    Criterion: over plain layers of the trunk, the signal outgrows what the judge allows. Or the
    norms do reset it, but all to a size far from 1. Some may start at 0 on purpose, as a branch's.
    """
    if (scales := norm_scales(exam)) and all(scales.values()):
        name = next(iter(scales))
        cause = "The scales of the norms start far from 1, so the signal has the wrong size."
        evidence = f"Those of the first norm are {exam.trained[name].abs().mean():.2g} on average."
        yield name.removesuffix(".weight"), evidence, cause, RESET.strip()

    def resets(step: Step) -> bool:
        return step.op.kind == "norm" or all(map(math.isfinite, step.op.range))

    start = exam.run.trunk[0]
    for step in exam.run.trunk:
        start = step if not step.depth or step.fork or resets(step) else start
        is_large = applies_matrix(step) and step.size > HOLDS_WITHIN * max(start.size, 1)
        if is_large and not all(map(resets, _users(step))):
            evidence = f"By {exam.called(step.layer)}, its size has grown to {step.size:.3g}."
            cause = "The weights are too large, so each layer enlarges the signal."
            yield _with_cure(exam, "large", (step.layer, evidence, cause, UNCURED))


def small_weights(exam: Exam) -> Fault | None:
    """Criterion: the gradient vanishes, and the judge's remedy for that is other weights."""
    return vanishing(exam) if exam.flow.remedy == "initializer" else None


def _with_cure(exam: Exam, too: str, fault: Fault) -> Fault:
    """If other weights cure a copy, then those that had to change are to blame."""
    found = cure(exam, too)
    return (found.places[0], fault[1], fault[2], str(found)) if found else fault


# The units


def heavy_dropout(exam: Exam) -> Faults:
    """Criterion: some dropout takes so much that p was most likely meant as the share to keep."""
    for step in exam.run.steps:
        if step.op == "dropout" and (p := step.settings["p"]) > HIGHEST_DROPOUT:
            cause = "Dropout's p is the chance to drop a value, and not the chance to keep it."
            evidence = f"With p={p:g}, only {1 - p:.0%} of the signal gets through."
            yield step.module, evidence, cause, f"Use p={1 - p:.2g} in every such dropout."


def saturated_units(exam: Exam) -> Faults:
    """Far from 0, tanh and sigmoid are flat. Criterion: most of a layer's values lie there."""
    if (layer := exam.flow.saturated_at) is None:
        return
    cause = "The weights are so large that the activation is flat there, and passes no gradient."
    evidence = f"In {layer.label}, {layer.saturated_share:.0%} of the values lie on a flat part."
    fix = "Put an nn.LayerNorm in front of each activation."
    yield _with_cure(exam, "large", (layer.name, evidence, cause, fix))


def saturated_attention(exam: Exam) -> Faults:
    """A softmax's largest entry p has the slope p·(1 - p), which is flat once it takes all.

    Criterion: most rows are like that, in over a third of the hidden softmaxes that have a choice.
    """
    shares = {}
    for step in exam.run.steps:
        if step.op.kind == "softmax" and step.op.range == (0, 1) and step.depth < exam.run.depth:
            p, axis = step.output.array, step.settings["dim"]
            shares[step] = float((p.max(axis) > 1 - FLAT_SLOPE / 4).mean()) * (p.shape[axis] > 2)
    stuck = [step for step, share in shares.items() if share > SATURATED]
    if len(stuck) > len(shares) / 3:
        cause = "The scores of a softmax are so large that it passes almost no gradient."
        evidence = f"In {shares[stuck[0]]:.0%} of its rows, one entry takes all the weight."
        fix = "In every attention, divide the scores q·k by √(width of a head). Start the weights "
        yield stuck[0].layer, evidence, cause, fix + "of q and k with nn.init.xavier_normal_."


def dead_units(exam: Exam) -> Faults:
    """Criterion: nearly all of a layer's units have a slope of 0 for every sample.

    The output layer counts too, but no layer does that the signal has faded out before.
    """
    layer = exam.flow.dead_at or exam.flow.output
    cause = "A unit that is off for every input gets no gradient, so nothing turns it on again."
    fix = "Start the biases at 0, or use nn.LeakyReLU. If they died in training, lower the rate."
    if layer and layer.dead_share > DEAD and layer.activation_status != "underflow":
        evidence = f"In {layer.label}, that is so for {layer.dead_share:.0%} of the units."
        yield _with_cure(exam, "large", (layer.name, evidence, cause, fix))


def collapsed(exam: Exam) -> Faults:
    """Random weights keep the angle between two examples, and each activation narrows it.

    Attention does the same to the tokens of one example.
    """
    flow, layer = exam.flow, exam.flow.collapsed_at
    fix = "Add skip connections with small branches, x + f(x) / blocks**0.5, or use fewer layers."
    if layer and len(flow.trunk) >= SHALLOW:
        cosine, what = max((layer.cosine or 0, "inputs"), (layer.token_cosine or 0, "tokens"))
        cause = f"Learning is slow, because each layer makes different {what} look more alike."
        evidence = f"From {layer.label} on, they give almost the same output (cosine {cosine:.2f})."
        yield layer.name, evidence, cause, fix


# The skips


def strong_branches(exam: Exam) -> Faults:
    """E(x + F)² = E x² + E F². If F grows with x, every block multiplies the trunk.

    Criterion: the trunk outgrows √blocks by a margin, or the typical branch drowns its skip. A
    trunk may rise to size 1 freely, and jump once if a norm at its end undoes that.
    """
    run = exam.run
    sums = [step for step in run.sums if step.source.size > 0 and step.size < math.inf]
    if len(sums) < 2:
        return
    ends_in_norm = any(s.op.kind == "norm" for s in run.trunk[run.trunk.index(run.sums[-1]) :])
    start, end = (sums[0] if ends_in_norm else sums[0].source).size, max(step.size for step in sums)
    ratio = median(map(_strength, sums))
    at_sums = math.prod(step.size / step.source.size for step in sums)  # not by dropout, say
    outgrows = min(end / max(start, 1), at_sums) > STRONG_MARGIN * math.sqrt(len(sums))
    if outgrows or (ratio > DROWNING and len(sums) > 2):
        cause = "The residual branches are too strong, so every block enlarges the signal."
        evidence = f"Over {len(sums)} blocks, its size grows from {start:.3g} to {end:.3g}."
        scale = len(run.sums) ** -0.5 / max(ratio, 1)
        fault = sums[0].layer, evidence, cause, f"Scale every branch down: x + {scale:.1g} * f(x)."
        yield _with_cure(exam, "large", fault) if exam.recurrences else fault


def weak_branches(exam: Exam) -> Faults:
    """A silent branch is sound if training can wake it, as in ReZero, zero-gamma and Fixup.

    Criterion: the branches are faint beside the trunk, and so is the gradient of every parameter
    that multiplies their signal. Both are 1 for an ordinary branch.
    """
    run = exam.run

    def reach(block: Step) -> float:
        """The best such gradient, as a share of what a full-sized last layer would get."""
        full = norm(run.gradient(block.output)) * block.source.size
        sizes = [
            norm(run.gradient(x)) * math.sqrt(len(x) / x.numel() if x.ndim else 1)  # of one column
            for step in block.back_to_fork(block.branch)
            for x in step.inputs[:2]  # the third is a bias
            if x in run.parameter_of and not step.op.is_linear
        ]
        return max(sizes, default=0.0) / full if full > 0 else math.inf

    sums = [step for step in run.sums if step.source.size > 0]
    strength = math.hypot(*map(_strength, sums))
    cause = "The residual branches are so weak that they get almost no gradient, and cannot grow."
    if sums and strength < WEAKEST and math.hypot(*map(reach, sums)) < WEAKEST:
        evidence = f"Together they add {strength:.2g} of the signal's size."
        fix = f"Set the scale of every branch to {len(sums) ** -0.5:.2g}, or learn it. Let at most "
        yield sums[0].layer, evidence, cause, fix + "the last factor of a branch start at 0."


def _strength(block: Step) -> float:
    """The branch's size beside the skip's. A skip that was shrunk does not make it stronger."""
    return block.branch.size / max(block.source.size, block.fork.size)


def blocked_skips(exam: Exam) -> Faults:
    """Skips help because the gradient passes them unchanged. Whatever stands on them multiplies.

    Criterion: too small a share of the gradient gets through all the skips with no help from any
    branch. The limit falls with the depth, as each block may take a little.
    """
    run = exam.run
    passed = {step: _share_passed(run, step) for step in _on_the_skips(run)}
    fix = "Write every block as x + f(x), with all norms, activations, dropout and scales inside f."
    if (share := math.prod(passed.values())) < 1 / max(HOLDS_WITHIN, 10 * run.depth):
        ops = {step.op for step in passed}
        by_op = {op: math.prod(passed[step] for step in passed if step.op == op) for op in ops}
        worst = min(passed, key=lambda step: by_op[step.op])
        obstacle = "A norm" if worst.op.kind == "norm" else f"The {worst.op} operation"
        cause = f"{obstacle} stands on the skip connections, and blocks the gradient."
        evidence = f"Along {count(len(run.sums), 'skip')}, it shrinks to {share:.2g} of its size."
        yield worst.module, evidence, cause, fix


def _on_the_skips(run: Recording) -> Iterator[Step]:
    """The trunk from block to block. Several layers in a row there are a stage with no skip."""
    stretch: list[Step] = []
    for step in run.trunk[run.trunk.index(run.sums[0].fork) + 1 :] if run.sums else ():
        if step.depth > run.sums[-1].depth:
            break
        stretch.append(step)
        if step.fork:
            yield from stretch if sum(s.weight is not None for s in stretch) < 2 else ()
            stretch = []
    yield from stretch


def _share_passed(run: Recording, step: Step) -> float:
    """‖the gradient that an op hands to its parent‖ ÷ ‖the gradient that it got‖, at most 1.

    A ReLU does not count: the trunk soon is positive, and passes it. A norm counts half, because
    it takes from the skip only what the branch added. Dropout counts by the values that it lets
    through, because scaling those up brings nothing back.
    """
    is_relu_like = step.op.kind == "activation" and step.op.range[1] == math.inf
    if is_relu_like or not (step.op.is_elementwise or step.op.kind == "norm"):
        return 1.0
    node, grad, parent = step.output._node, run.gradient(step.output), step.source.output._node
    if node is None or grad is None or not 0 < norm(grad) < math.inf:
        return float(parent is None or node is not None)  # 0 if the graph is cut here
    shares = [node.pull_back(*edge, grad) for edge in node.edges() if edge[0] is parent]
    if not shares or shares[0] is None:
        return 1.0
    through = (shares[0] != 0).sum().item() / (grad != 0).sum().item()
    share = min(norm(shares[0]) / norm(grad), through, 1)
    return math.sqrt(share) if step.op.kind == "norm" else share


# The gradient


def vanishing(exam: Exam) -> Fault | None:
    """The step is proportional to the gradient, so layers with a faint one stand still."""
    return _worst_stretch(exam, "shrinks") if exam.flow.verdict == "vanishes" else None


def exploding(exam: Exam) -> Fault | None:
    """No one learning rate suits layers whose gradients differ by decades.

    In a loop, it counts if from a layer's last run to its first it outgrows their number.
    """
    loops, flow = exam.recurrences.values(), exam.flow
    growth = flow.worst.change if flow.verdict == "explodes" and flow.worst else 0.0
    for runs in (runs for runs in loops if runs[-1] in exam.run.trunk):
        first, last = (exam.run.gradient_rms(step.output) for step in (runs[0], runs[-1]))
        growth = first / last if first > max(HOLDS_WITHIN, 10 * len(runs)) * last > 0 else growth
    if not (growth and loops):
        return drifting_up(exam) if growth else None
    names = [runs[0].layer for runs in loops]
    cause = f"The gradient explodes in the loop of {exam.called(*names)}."
    evidence = f"Every turn enlarges it, until it has {growth:,.0f} times its size."
    fix = "Make the weights in that loop smaller, and use nn.utils.clip_grad_norm_."
    return _with_cure(exam, "large", (names[0], evidence, cause, fix))


def drifting_up(exam: Exam) -> Fault | None:
    """Criterion: the judge finds the gradient unsound, even if it does not explode."""
    return _worst_stretch(exam, "grows")


def drifting_down(exam: Exam) -> Fault | None:
    """Or next to none of the gradient gets back to a recurrent layer's first steps.

    That is harmless if the last steps tell enough, or if the gates soon open.
    """
    for runs in exam.recurrences.values():
        sizes = [exam.run.gradient_rms(step.output) for step in runs]
        if (share := max(sizes[:2]) / (max(sizes) or math.nan)) < FORGOTTEN:
            cause = "The gradient vanishes through time, so the early inputs teach nothing."
            evidence = f"Over {len(runs)} steps of time, it shrinks to {share:.2g} of its size."
            fix = "Use an LSTM whose forget gate starts with a bias of 3, or let the last layer "
            return runs[0].layer, evidence, cause, fix + "read every step, and not just the last."
    return _worst_stretch(exam, "shrinks")


def _worst_stretch(exam: Exam, trend: str) -> Fault | None:
    flow, worst = exam.flow, exam.flow.worst
    if flow.gradient_is_sound or flow.trend != trend or not worst or exam.non_finite:
        return None
    fault = worst.name, flow.why, flow.conclusion
    if flow.remedy != "initializer":
        return *fault, flow.advice
    return _with_cure(exam, "large" if trend == "grows" else "small", (*fault, UNCURED))
