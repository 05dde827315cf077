"""Do the output, the loss and the targets suit each other?

A loss expects logits, log-probabilities or plain values. The checks read the last ops, or show the
loss other outputs and targets and watch its slope, ∂loss/∂output.
"""

import math
from dataclasses import replace

from ...core import Array, Tensor, constant
from ..recording import Recording
from ..running import first_tensor, spare_weights
from ..steps import Step, rms
from .case import FEW, Case, moved
from .exam import Exam
from .report import Faults
from .weights import applies_matrix, cure

OUT_OF_RANGE = 0.05  # the share of the targets' variance that may lie beyond the output's reach
LARGEST_TARGET = 30.0  # times the output's size, or times 1 if that is more
SMALLEST_SPREAD = 0.01  # of the targets, as such and as a share of the first error
HIGHEST_START = 5  # times a guess's loss, for logits. A squared error may be that squared, twice
HIGHEST_SMOOTHING = 0.45
LOGIT_LOSSES = ("cross_entropy", "binary_cross_entropy_with_logits")


def _tail(run: Recording) -> list[Step]:
    """The steps from the last weight layer to the loss, whether the model or the loss ran them."""
    return [s for s in run.steps + run.loss_steps if s.depth == run.depth and s in run.meeting]


def _reads_logits(step: Step) -> bool:
    """Whether it makes probabilities of scores, or is a loss that begins with that."""
    is_probability = step.op.kind == "activation" and step.op.range == (0, 1) and not step.is_gate
    return step.op.kind == "softmax" or is_probability or step.op in LOGIT_LOSSES


def _maker(step: Step) -> Step:
    """The step that made these values, if this one only moves, negates or drops them."""
    passes = (s for s in step.lineage() if s.op.is_linear and s.op.is_elementwise)
    skipped = {s for s in passes if len(s.inputs) == 1 or "p" in s.settings}
    makers = (s for s in step.lineage() if not (s in skipped or s.op.is_rearrangement))
    return next(makers, step)


def _last_op(run: Recording) -> Step:
    return run.made_by.get(first_tensor(run.output), run.last)


def _compared(run: Recording) -> tuple[Step, Array] | None:
    """In a loss of the difference, such as the squared error: the output, and its targets."""
    for step in run.loss_steps:
        compares = step.op == "sub" or (step.op.kind == "loss" and not _reads_logits(step))
        others = [x for x in step.inputs if x.ndim and not x.requires_grad]
        is_pair = len(others) == len(step.parents) == 1 and others[0] is not step.source.output
        if compares and step in run.meeting and is_pair and others[0].is_floating_point():
            return step.source, others[0].array.astype("float64")
    return None


def _span(values: Array) -> str:
    return f"run from {float(values.min()):.3g} to {float(values.max()):.3g}"


# The output


def wrong_axis(exam: Exam) -> Faults:
    """Criterion: a softmax runs over one score, or not along the axis on which the loss picks."""
    for step in (s for s in _tail(exam.run) if s.op.kind == "softmax" or s.op == "cross_entropy"):
        shape, grad = step.inputs[0].shape, exam.run.gradient(step.output)
        over = step.settings.get("dim", min(1, len(shape) - 1))
        evidence = f"Here '{step.op}' runs over axis {over} of the shape {shape}"
        if shape[over] == 1:
            cause = "A softmax over one score is always 1, so the output cannot change."
            fix = "Give one score to binary_cross_entropy_with_logits, or two to cross_entropy."
            yield step.module, f"{evidence}, which has length 1.", cause, fix
        if grad is None or grad.shape != shape or (picked := grad.array != 0).sum(over).max() <= 1:
            continue
        for axis, length in enumerate(shape):
            if length > 1 and picked.sum(axis).max() == 1 and picked.any(axis).mean() > 0.5:
                evidence += f", but the loss picks the label along axis {axis}."
                cause = "The softmax runs over the wrong axis, so it does not compare the classes."
                yield step.module, evidence, cause, f"Use dim={axis}."


def squashed_logits(exam: Exam) -> Faults:
    """Criterion: what is read as logits comes straight from an activation that has a floor."""
    for step in (step for step in _tail(exam.run) if _reads_logits(step) and step.source):
        last = _maker(step.source)
        low, high = last.op.range
        if last.op.kind in ("activation", "softmax") and low > -math.inf:
            cause = "The loss needs raw scores, and gets squashed ones, which cannot grow freely."
            evidence = f"The {last.op} keeps them between {low:.2g} and {high:.2g}."
            fix = f"Remove the last {last.op}, because '{step.op}' does the squashing itself."
            yield last.module, evidence, cause, fix


def out_of_range(exam: Exam) -> Faults:
    """Criterion: even the nearest output that the last op can give is well off the targets."""
    y, last = exam.batch.y, _maker(_last_op(exam.run))
    if compared := _compared(exam.run):
        last, targets = _maker(compared[0]), compared[1]
    elif last.op.range == (0, 1) and _has_a_float_for_each(exam.batch):
        targets = y.array.astype("float64")
    else:
        return
    (low, high), nearest = last.op.range, targets.clip(*last.op.range)
    fix = f"Remove the last {last.op}, or scale the targets into its range."
    if last.op.kind == "softmax" and low == 0 and targets.shape == last.output.shape:
        nearest = nearest / nearest.sum(last.settings["dim"], keepdims=True).clip(1, None)
        fix += " A softmax adds up to 1: for labels that can be true together, use a sigmoid."
    error = ((targets - nearest) ** 2).mean()
    cause = "Many targets are out of the output's reach, whatever the weights are."
    evidence = f"They {_span(targets)}, but {last.op} gives values from {low:.2g} to {high:.2g}."
    if last.module != "loss" and error > OUT_OF_RANGE * targets.var():
        yield last.module, evidence, cause, fix


def dropped_output(exam: Exam) -> Faults:
    """Criterion: the last op is dropout, and more than a little."""
    last = next((s for s in _last_op(exam.run).lineage() if not s.op.is_rearrangement), None)
    if last and last.op == "dropout" and last.settings["p"] >= 0.2:
        evidence = f"It sets {last.settings['p']:.0%} of the outputs to 0."
        cause = "The network ends in dropout, and no later layer can make up for what is dropped."
        yield last.module, evidence, cause, "Move the dropout in front of the last layer."


def first_loss(exam: Exam) -> Faults:
    """A new network knows nothing, so it should start near the loss of a guess, ln(classes).

    Criterion: the output is large, and with the last layer at 0 the loss is far lower.
    """
    run, tail = exam.run, _tail(exam.run)
    if (last := next(filter(applies_matrix, tail), None)) is None:
        return
    logits = [step.source for step in tail if _reads_logits(step) and step.source]
    size, limit = (logits[0].size, HIGHEST_START) if logits else (last.size, HIGHEST_START**4)
    weight, first = run.parameters[str(last.parameter)], run.loss.item()
    with spare_weights([weight]):
        weight.array[...] = 0
        guess = replace(exam.batch).loss_at() if size > 2 else first
    reads_large_values = last.source.size > 3  # as a deep ResNet's head does, which soon adapts
    if not first > limit * (2 if reads_large_values else 1) * guess > 0:
        return
    cause = "The network starts out confident and wrong, so its first steps only undo that."
    evidence = f"The loss starts at {first:.3g}, where a guess would give {guess:.3g}."
    fix = f"Divide {last.parameter} by {size:.3g}, or remove a factor that enlarges the output."
    if any(step.parameter == last.parameter and step is not last for step in run.layers):
        fix = f"{last.parameter} is also the output layer, so start it small: normal_(std=0.02)."
    elif reads_large_values:
        fix = str(cure(exam, "large") or "Put an nn.LayerNorm in front of the last layer.")
    yield last.layer, evidence, cause, fix


# The loss


def wrong_sign(exam: Exam) -> Faults:
    """Raising a target should pull its output up: for (z - y)², the slope 2·(z - y) falls with y.

    Criterion: with other targets, the slope rises where they rise, nearly everywhere. An output
    that is no score, such as a distance, may well be meant to fall.
    """
    case, last = exam.few, _maker(_last_op(exam.run))
    is_score = last.weight is not None or last.op.kind in ("activation", "softmax")
    if not (is_score and isinstance(case.y, Tensor)) or (aim := _aim(case)) is None:
        return
    other = case.with_targets(case.rolled().y)
    rise = _aim(other) - aim
    is_backward = ((other.outcome().slope - case.outcome().slope) * rise)[rise != 0] > 0
    if is_backward.size and is_backward.mean() > 0.9:
        evidence = "When a target is raised, the gradient pushes its output down."
        cause = "The loss has the wrong sign: it is higher for a better output."
        yield "loss", evidence, cause, "Negate it, or use 1 - score."


def _aim(case: Case) -> Array:
    """The targets in the output's shape, if they fit it. Class numbers become one-hot."""
    y, shape = case.y.array, list(case.output.shape)
    if y.size == case.output.size:
        return y.reshape(shape).astype("float64")
    for axis in (len(shape) - 1, 1) if y.dtype.kind in "iu" and len(shape) > 1 else ():
        if y.size * shape[axis] == case.output.size and y.max() < shape[axis]:
            labels = y.reshape(shape[:axis] + shape[axis + 1 :])
            one_hot = labels[..., None] == case.y.xp.arange(shape[axis])
            return case.y.xp.moveaxis(one_hot, -1, axis) * 1.0
    return None


def no_floor(exam: Exam) -> Faults:
    """Criterion: push the outputs far downhill, and the loss falls with them, without end.

    nll_loss and kl_div are straight lines, which suits log-probabilities: those end at 0. The
    binary loss, softplus(z) - y·z, has a lowest point only for y from 0 to 1. Any other loss may
    have no floor on purpose, as a policy gradient has none.
    """
    case, now = exam.few, exam.few.outcome()
    if not isinstance(case.y, Tensor):
        return
    far = case.outcome(now.output - 1e12 * case.y.xp.sign(now.slope))
    is_straight = not moved(now.slope, far.slope).any()
    if not far.loss < -1e6 * (1 + abs(now.loss)) or (is_straight and (now.output < 0.001).all()):
        return
    evidence = "So the larger the outputs get, the lower the loss, without end."
    if is_straight and (now.slope <= 0).all():
        cause = "The loss expects log-probabilities, and gets something else."
        fix = "Use cross_entropy on raw scores, or end the model with log_softmax, not softmax. "
        yield "loss", evidence, cause, fix + "Pass the output first, and the targets second."
    elif _has_a_float_for_each(case) and not 0 <= case.y.min() <= case.y.max() <= 1:
        cause = f"The binary loss expects targets from 0 to 1, and these {_span(case.y.array)}."
        yield "loss", evidence, cause, "Bring the targets between 0 and 1, or use mse_loss."


def _has_a_float_for_each(case: Case) -> bool:
    y = case.y
    return isinstance(y, Tensor) and y.is_floating_point() and y.numel() == case.output.size


def heavy_smoothing(exam: Exam) -> Faults:
    """Criterion: about half or more of each label is spread evenly over all classes."""
    share = max((step.settings.get("label_smoothing", 0) for step in _tail(exam.run)), default=0)
    if share > HIGHEST_SMOOTHING:
        evidence = f"It takes {share:.0%} of each label away from the right class."
        cause = "Label smoothing is so strong that the best output is nearly a guess."
        yield "loss", evidence, cause, "Use label_smoothing=0.1."


# The targets


def unscaled_targets(exam: Exam) -> Faults:
    """Criterion: the targets dwarf the output, or differ by far less than it is off."""
    if not (compared := _compared(exam.run)):
        return
    output, mean, spread = compared[0], float(compared[1].mean()), float(compared[1].std())
    is_huge = math.hypot(mean, spread) > LARGEST_TARGET * max(output.size, 1)
    is_tiny = 0 < spread < SMALLEST_SPREAD * min(rms(constant(output.output.array - mean)), 1)
    evidence = f"These have a mean of {mean:.3g} and a spread of {spread:.3g}."
    cause = "Initializers and learning rates assume targets with a mean near 0 and a spread near 1."
    fix = "Train on (y - y.mean()) / y.std(), and scale the predictions back."
    if is_huge or is_tiny:
        yield "target", evidence, cause, fix


def one_class(exam: Exam) -> Faults:
    """Criterion: the labels are all equal, or the loss passes over every sample with another."""
    case, y = exam.case, exam.case.y
    if not isinstance(y, Tensor) or not case.divisible or len(case) < FEW:
        return
    if y.is_floating_point() and not ((y == 0) | (y == 1)).all():
        return
    cause = "The loss sees only one class, so the network learns to ignore its input."
    if (y == y[:1]).all():
        fix = "Look at how y is made: a cast may have left zeros, or the data may be sorted."
        yield "target", f"All {len(case)} samples have the same target.", cause, fix
    if y.ndim == 1 and (slope := exam.batch.outcome().slope).shape[:-1] == (len(exam.batch),):
        counted = exam.batch.y.array[slope.any(1)]
        if len(slope) > len(counted) >= FEW and (counted == counted[0]).all() and y.min() >= 0:
            evidence = f"Only the samples of class {counted[0]} get a gradient."
            yield "loss", evidence, cause, "Check the loss's ignore_index, class weights and mask."


def targets_ignored(exam: Exam) -> Faults:
    """Criterion: shuffling the targets leaves the slope as it is.

    The slope shows it even while all outputs are the same, which the loss itself would not.
    """
    few, run = exam.few, exam.run
    if not isinstance(few.y, Tensor) or not few.divisible:
        return
    shuffled, y = few.with_targets(few.rolled().y), few.y.array
    if not 0 < abs(few.outcome().slope).max() < math.inf or (few.y == shuffled.y).all():
        return
    # The slope of |output - y| is the same for all targets that are far off, so go near them too.
    near = [y.reshape(few.output.shape) + y.std() / 2] if y.size == few.output.size else []
    if any(moved(few.outcome(z).slope, shuffled.outcome(z).slope).any() for z in (None, *near)):
        return
    cause = "The loss does not compare each output with its own target, so it cannot teach them."
    fix = "Take each sample's error first, and the mean last. If it needs no targets, pass y=None."
    largest = max((step.output for step in run.loss_steps), key=Tensor.numel, default=run.loss)
    if largest.shape.count(len(exam.batch)) > 1:
        cause = f"Two shapes broadcast to {largest.shape}, so every output meets every target."
        fix = "Give outputs and targets one shape, as with output.squeeze(1) or y.unsqueeze(1)."
    yield "loss", "Shuffling the targets does not change the gradient of any output.", cause, fix
