"""Does each output depend on what it should?

No size shows these faults, so most checks here change one thing and watch another.
"""

from typing import Any

from ...core import Array, Tensor, arange, constant
from ..steps import Step, rms
from .case import FEW, Case, evaluating, moved
from .exam import Exam
from .report import Fault, Faults, count, first_of

ABRUPT = 1e-4  # an op that lets less than this share of a change through has lost it
MATCH = 0.98  # the share of the targets that has to be found in an input, for it to hold them
WRONG_AXIS = "The first axis counts the samples, but something treats it as another axis."
COPYING = "The network can see its own answers, so it learns to copy and not to predict."


def _changes(case: Case, other: Case, measure: Any = moved) -> dict[Step, Any]:
    """How each step on the way to the loss differs in the other case, until the runs part ways."""
    run, changes = case.record(), {}
    for step, same in zip(run.steps, other.record().steps, strict=False):
        if (step.op, step.output.shape) != (same.op, same.output.shape):
            break
        if step in run.meeting or step in run.inputs:
            changes[step] = measure(step.output.array, same.output.array)
    return changes


# An output depends on its input


def constant_input(exam: Exam) -> Faults:
    """Criterion: all samples are the same."""
    case, x = exam.case, exam.case.inputs[0].array
    cause = "Nothing tells the inputs apart, so no network can do better than one guess for all."
    fix = "Look at how x is made. Scaling integers, as in x // 255, leaves zeros: use floats."
    if len(case) > 1 and all(bool((x == x[:1]).all()) for x in case.inputs if x.ndim):
        evidence = f"All {len(case)} samples are equal, from {x.min():.3g} to {x.max():.3g}."
        yield "input", evidence, cause, fix


def input_lost(exam: Exam) -> Faults:
    """Criterion: with other inputs the output is the same, and one op ends the difference.

    If it fades layer by layer, or ends at an activation or a parameter, that is a matter of size.
    """
    few, other = exam.few, exam.few.rolled()
    if not few.divisible or len(few) < 2 or few.output.dtype.kind != "f":
        return
    if not _distance(few.output, other.output) < ABRUPT:
        return
    changes = _changes(few, other, _distance)
    if not (alive := [step for step in changes if changes[step] > 10 * ABRUPT]):
        return
    readers = [step for step in alive[-1].readers if step in changes]
    step = max(readers, key=changes.__getitem__, default=alive[-1])
    has_parameter = len([x for x in step.inputs if x.requires_grad]) > len(step.parents)
    if has_parameter or step.op.kind == "activation" or changes[step] > ABRUPT * changes[alive[-1]]:
        return
    evidence = f"The output is the same for every input. The difference is lost at {_op(step)}."
    cause = "The network keeps only a part that has not seen the input, such as padding."
    fix = "Check the index, mask or rounding there. Read a sequence at its last real step."
    if step.op.kind in ("norm", "reduction", "pool"):
        cause = "A norm over one value gives 0, and so does a mean over axes that a norm centred."
        fix = "Do not normalize a single value, and put an activation between a norm and its mean."
    yield step.module, evidence, cause, fix


def _distance(a: Array, b: Array) -> float:
    """A mask's -inf is the same in both."""
    return rms(constant(a.astype("float64") - b).masked_fill(constant(a == b), 0))


def _op(step: Step) -> str:
    return f"the '{step.op}' from shape {step.source.output.shape} to {step.output.shape}"


def no_nonlinearity(exam: Exam) -> Faults:
    """W₂·(W₁·x) = (W₂·W₁)·x, so layers with no activation between them are as good as one.

    Criterion: the trunk has several matrices, and nothing between them bends. Norms do not count.
    Two matrices around a bottleneck are sound: that is a matrix of low rank, as in PCA.
    """
    run = exam.run
    layers = [s for s in run.trunk if s.weight is not None and not s.op.is_rearrangement]
    if len(layers) < 2:
        return
    before = {layers[-1], *(step for step in run.layers if step in run.meeting)}
    for step in reversed(run.steps):
        if step in before and step.depth > 0:  # features that are made from the input may bend
            if _bends(step):
                return
            before.update(step.parents)
    widths = [step.output.numel() for step in (layers[0].source, *layers)]
    if len(layers) == 2 and widths[1] < min(widths[0], widths[2]):
        return
    evidence = f"No activation acts between here and {exam.called(layers[-1].layer)}."
    cause = "Linear layers in a row can do no more than a single one."
    fix = "Put an activation after each layer but the last, and keep its result: x = F.relu(x). "
    yield layers[0].layer, evidence, cause, fix + "In LeakyReLU(True), the True is a slope of 1."


def _bends(step: Step) -> bool:
    """A straight line has f(-2x) + 2·f(x) = 3·f(0). An op of two signals, as x·x, is none."""
    if step.weight is not None or step.op.is_linear or step.op.kind == "norm":
        return False
    if len(step.parents) > 1 or step.op.kind in ("step", "other", "reduction"):
        return True
    x, scale = step.source.output, 1 / (step.source.size or 1)  # any curve is straight near 0
    inputs = ([k * scale * x if each is x else each for each in step.inputs] for k in (-2, 0, 1))
    left, middle, right = (step.op.run(each, step.settings) for each in inputs)
    return not rms(left + 2 * right - 3 * middle) < 1e-4 * rms(right)


# And on no other sample


def mixed_samples(exam: Exam) -> Fault | None:
    """Neither a sample's neighbours nor its place in the batch should matter."""
    with evaluating(exam.case.model):  # which sets BatchNorm aside
        few = exam.case.draw(FEW)
        if not few.divisible or len(few) < 3 or few.output.shape[:1] != (len(few),):
            return None
        if few.draw(len(few) - 1).output.shape[1:] != few.output.shape[1:]:
            return None  # it scores each sample against the others, as for a contrastive loss
        if moved(few.output, few.draw(FEW).output).any():
            return None  # it draws random numbers that no seed of ours repeats
        return _neighbours_matter(few) or first_of(_order_matters(few))


def _neighbours_matter(case: Case) -> Fault | None:
    """Criterion: replacing one sample moves the output of another.

    A wrong x[-1] reads the last samples alone, so one of those is tried too. If no output moves,
    as when it is read at a class token, the last values that do move stand for it.
    """
    for sample in (len(case) // 2, len(case) - 1):
        rows = arange(len(case))
        rows[sample] = 0
        changed = case.take(rows)
        if not (mask := moved(case.output, changed.output)).any():
            reached = [m for m in _changes(case, changed).values() if m.shape[:1] == (len(case),)]
            mask = next(filter(lambda m: m.any(), reversed(reached)), mask)
        is_moved = mask.reshape(len(case), -1).any(1)
        if others := int(is_moved.sum()) - int(is_moved[sample]):
            break
    else:
        return None
    masks = _changes(case, changed)  # it keeps alive the steps that read the one that is found
    step = _first_to_mix(masks, len(case), sample)
    if step is None or _is_batch_norm(step):
        return None
    evidence = f"Replacing one sample changes the output of {count(others, 'other')}."
    fix = "Pool, normalize and take a softmax over another axis, such as dim=-1. To swap two axes, "
    fix += "use transpose, and not view or reshape."
    if getattr(dict(case.model.named_modules()).get(step.module), "batch_first", None) is False:
        fix = "Give batch_first=True to every such module. Without it, they expect time first."
    return step.module, f"{evidence} It starts at {_op(step)}.", WRONG_AXIS, fix


def _first_to_mix(masks: dict[Step, Array], samples: int, sample: int) -> Step | None:
    """Walk back from the output to the last step where the change was in that sample's place."""

    def is_spread(step: Step) -> bool:
        mask = masks[step]
        axes = [axis for axis, size in enumerate(mask.shape) if size == samples]
        return all(mask.take(sample, axis).sum() < mask.sum() for axis in axes) and bool(mask.any())

    way = [step for step in masks if step.parents and is_spread(step)][-1:]
    while way and (parents := [p for p in way[0].parents if p.parents and is_spread(p)]):
        way.insert(0, parents[0])
    # Merging the samples with another axis is harmless, unless a later op then works across them.
    for step in way:
        if step.weight is not None:
            break
        if not step.op.is_rearrangement and masks[step].mean() > 1 / samples:
            return step
    return way[0] if way else None


def _is_batch_norm(step: Step) -> bool:
    """A norm, or a mean that is taken off the values that it came from."""
    readers = [reader for mean in (step, *step.readers) for reader in mean.readers]
    centres = any(reader.op.is_linear and step.source in reader.parents for reader in readers)
    return step.op.kind == "norm" or (step.op.kind == "reduction" and centres)


def _order_matters(case: Case) -> Faults:
    """Criterion: move all samples on by one place, and their outputs or slopes do not follow."""
    now, then, roll = case.outcome(), case.rolled().outcome(), case.inputs[0].xp.roll
    evidence = "In another order, the same samples get other "
    if moved(now.output, roll(then.output, -1, 0), 0.01).mean() > 0.5 and not case.is_random():
        fix = "Index a table of positions by time, x.size(1), and add it along that axis."
        yield "output", evidence + "outputs.", WRONG_AXIS, fix
    has_labels_by_place = getattr(case.y, "ndim", 0) > 1 and not case.y.is_floating_point()
    if has_labels_by_place and moved(now.slope, roll(then.slope, -1, 0), 1).any(0).mean() > 0.5:
        fix = "Put the outputs' and the targets' axes in one order before you flatten them."
        yield "loss", evidence + "targets.", WRONG_AXIS, fix


# And not on its own answer


def future_leak(exam: Exam) -> Fault | None:
    """Criterion: target t is input t + 1, and the output that is judged against it reads that.

    So the data says whether to ask: an encoder that labels or fills in tokens may look both ways.
    In a copy task the encoder's input holds the targets too, on purpose. The decoder's is the one
    that lags most or, among equals, the one that does not leak.
    """
    with evaluating(exam.case.model):
        few = exam.case.draw(FEW).with_inputs(Tensor.clone)  # one tensor may be two of the inputs
        for axis in (1,) if few.divisible else (1, 0):
            lags = {x: lag for x in few.inputs if (lag := _lag(x, few.y, axis)) is not None}
            leaks = [_leak(few, x, axis, lags[x]) for x in lags if lags[x] == max(lags.values())]
            if leaks and all(leaks):
                return leaks[-1]
    return None


def _lag(x: Tensor, y: Tensor, axis: int) -> int | None:
    """How many positions after its own a target shows up in this input, if it does."""
    if not isinstance(y, Tensor) or x.ndim < 2 or x.numel() != y.numel() or x.shape[axis] < 3:
        return None
    inputs, targets = (part.array.reshape(x.shape).swapaxes(0, axis) for part in (x, y))
    # Padding and blank pixels would match at any lag. -100 is cross_entropy's ignore_index.
    counted = (targets != x.xp.sort(targets.ravel())[targets.size // 2]) & (targets != -100)
    for lag in range(len(inputs) - 1):
        matches = (targets[: len(inputs) - lag] == inputs[lag:])[counted[: len(inputs) - lag]]
        if matches.size > counted.sum() / 4 and matches.mean() > MATCH:
            return None if lag == 0 and x.is_floating_point() else lag  # that is an autoencoder
    return None


def _leak(case: Case, x: Tensor, axis: int, lag: int) -> Fault | None:
    def varied(tensor: Tensor, times: slice) -> Tensor:
        """At those times, each value becomes another one that the data also has."""
        values = tensor.array.reshape(x.shape).swapaxes(0, axis).copy()
        values[times] = x.xp.where(values[times] == x.array.max(), x.array.min(), x.array.max())
        return constant(values.swapaxes(0, axis).reshape(tensor.shape))

    def with_other(times: slice) -> Case:
        return case.with_inputs(lambda part: varied(x, times) if part is x else part)

    def judged_against(times: slice) -> Array:
        """The outputs whose slope moves with those targets."""
        return moved(case.outcome().slope, case.with_targets(varied(case.y, times)).outcome().slope)

    def reads(inputs: slice, targets: slice) -> bool:
        return bool((moved(case.output, with_other(inputs).output) & judged_against(targets)).any())

    length, middle = x.shape[axis], x.shape[axis] // 2
    if lag == 0 and judged_against(slice(1)).any():  # else the loss does the shifting
        is_causal = not reads(slice(middle, None), slice(middle))  # an autoencoder is not
        if not (is_causal and reads(slice(middle, middle + 1), slice(middle, None))):
            return None
        evidence = "Each target is the token at its own position, which the output there reads."
        return "target", evidence, COPYING, "Shift them: x = tokens[:, :-1] and y = tokens[:, 1:]."
    times = dict.fromkeys([max(middle, lag), length - 1, max(1, lag)])
    if not (time := next((t for t in times if reads(slice(t, None), slice(t - lag + 1))), 0)):
        return None
    evidence = f"Changing the inputs from position {time} on changes the outputs before it."
    masks = _changes(case, with_other(slice(time, None)))
    for step, mask in masks.items():
        if step.op.kind == "softmax" and step.depth < [*masks][-1].depth and mask.any():
            fix = "Put a causal mask before each attention's softmax, and take that over the last "
            fix += "axis: triu(ones(T, T), 1).bool() is True where it may not look. Split the "
            return step.module, evidence, COPYING, fix + "heads with view and then transpose."
    fix = "Pad convolutions on the left only, run RNNs one way, and do not pool or norm over time."
    return "output", evidence, COPYING, fix
