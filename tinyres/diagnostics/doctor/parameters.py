"""Is every weight used, does it get a gradient, and is it in the optimizer?"""

import math

from ...core import Tensor, constant
from ..recording import Recording
from ..steps import Step
from .case import FEW, Case, evaluating
from .exam import Exam
from .report import Faults, count, listed
from .wiring import no_nonlinearity


def unregistered(exam: Exam) -> Faults:
    """Criterion: an op reads a tensor that asks for a gradient, and that nobody lists.

    A first state of zeros is no weight, and neither is a signal that was wrapped anew.
    """
    case, run = exam.case, exam.run
    known = {*case.model.parameters(), *_stepped(case), *case.inputs, *run.made_by}
    for step in (step for step in run.made_by.values() if step.module != "loss"):
        for x in (x for x in step.inputs if x not in known):
            is_weight = x.requires_grad and (x.ndim or x.is_leaf) and x.array.any()
            if is_weight and not any(each.output.equal(x) for each in run.steps):
                evidence = f"A '{step.op}' reads such weights, of the shape {x.shape}."
                cause = "Weights that are missing from model.parameters() are never trained."
                fix = "Make every layer in __init__, and keep a list of layers in nn.ModuleList. "
                fix += "Wrap a bare weight in nn.Parameter, after any .to() or arithmetic."
                yield step.module, evidence, cause, fix


def not_stepped(exam: Exam) -> Faults:
    """Criterion: no matrix in use is left to train, or the optimizer lacks one that is.

    Freezing a body under a new head is sound.
    """
    case, parameters, used = exam.case, exam.run.parameters, _used(exam.case, exam.run)
    matrices = [name for name in used if parameters[name].ndim > 1] or used
    if matrices and case.frozen.issuperset(matrices):
        evidence = f"All the weights in use have requires_grad=False: {listed(matrices)}."
        cause = "Frozen weights get no gradient, so the network cannot learn."
        fix = "Call requires_grad_(True) on the layers that are to learn, at least on the last."
        yield matrices[-1].removesuffix(".weight"), evidence, cause, fix
    stepped, wanted = _stepped(case), [name for name in used if name not in case.frozen]
    missing = [name for name in wanted if parameters[name] not in stepped]
    if case.optimizer and missing:
        evidence = f"This one lacks {listed(missing)}."
        cause = "An optimizer trains only the weights that it was given when it was made."
        fix = "Make the optimizer from model.parameters(), after the model is complete."
        yield missing[0].removesuffix(".weight"), evidence, cause, fix


def cut_off(exam: Exam) -> Faults:
    """The extreme of a vanishing gradient is none at all.

    Criterion: a layer runs and is not frozen, but no gradient can reach its weights. The cut is an
    op that all its paths to the loss go through, and that is flat or leaves the graph.
    """
    run = exam.run
    cuts: dict[Step, Step | None] = {}
    for step, following in run.meeting.items():  # the last step comes first
        is_cut = step.op.kind == "step" or not step.output.requires_grad
        cuts[step] = step if is_cut else cuts.get(following)
    is_traced = any(step in run.meeting for step in run.inputs)  # else a way led out of tinyres
    layers = [step for step in run.layers if step in run.meeting or not is_traced]
    for layer in (step for step in reversed(layers) if step.parameter not in exam.case.frozen):
        grad, cut = run.gradient(run.parameters[str(layer.parameter)]), cuts.get(layer)
        if grad is not None and (cut is None or grad.array.any()):
            continue
        cause = "A value leaves the graph by .data, .item() or .numpy(), so backward stops there."
        fix = "Remove that, and compute with tensors all the way to the loss."
        if cut and (cut.op.kind == "step" or not cut.output.is_floating_point()):
            cause = f"The '{cut.op}' in {exam.called(cut.module)} has a slope of 0 everywhere."
            fix = "Pass on the scores themselves, not a choice or a rounding made from them."
        elif cut:
            cause = f"A detach() or no_grad() in {exam.called(cut.module)} cuts the graph."
        place = "loss" if layer is layers[-1] and not cut else layer.layer
        yield place, f"No gradient gets to {exam.called(layer.layer)}.", cause, fix


def bypassed(exam: Exam) -> Faults:
    """Unused weights come early if their layer ran in vain, or if without it nothing bends."""
    is_dropped = any(step not in exam.run.meeting for step in exam.run.layers)
    return (fault for fault in unused_weights(exam) if is_dropped or any(no_nonlinearity(exam)))


def unused_weights(exam: Exam) -> Faults:
    """Criterion: a weight matrix has no part in the loss, in training or in evaluation.

    Training may skip blocks at random, and a batch may miss some experts of a mixture.
    """
    case, run = exam.case, exam.run
    excused = set(_used(case, run))
    idle = [name for name, p in exam.trained.items() if p.ndim > 1 and name not in excused]
    if not idle or run.last not in run.meeting:  # past a cut, what leads to the loss is not known
        return
    with evaluating(case.model):
        used = _used(case, case.draw(FEW).record())
    cause = "A layer is never called, or its result is thrown away, so it takes no part."
    fix = "In forward, pass on what each of these layers returns. Delete any that you do not need."
    if names := [name for name in idle if name not in used]:
        evidence = f"The loss does not depend on {listed(names)}."
        yield names[0].removesuffix(".weight"), evidence, cause, fix


def unused_outputs(exam: Exam) -> Faults:
    """Criterion: some columns of the output get no gradient, and may be NaN for all the loss cares.

    A loss that picks one column for each sample cannot reach more of them than there are samples.
    """
    output, loss, slope = exam.batch.outcome()
    if output.ndim != 2 or not slope.any() or not (unread := ~slope.any(0)).any():
        return
    spoiled = constant(output).masked_fill(constant(unread), math.nan).array
    if 4 * len(unread) <= len(output) and exam.batch.loss_at(spoiled) == loss:
        evidence = f"The loss never reads {int(unread.sum())} of {count(len(unread), 'output')}."
        cause = "An output that the loss leaves out gets no gradient, so it is never trained."
        yield "loss", evidence, cause, "Add the term for them to the loss, or drop those outputs."


def _used(case: Case, run: Recording) -> list[str]:
    """The names of the parameters that the loss depends on, with or without a gradient."""
    is_traced = all(step in run.meeting for step in run.inputs[:1])
    ends = run.meeting if is_traced else run.steps  # else the way led out of tinyres and back
    waiting, seen = [x for step in ends for x in step.inputs] + [run.loss], set()
    while waiting:
        x = waiting.pop()
        if x not in seen:
            seen.add(x)
            waiting += run.made_by[x].inputs if x in run.made_by else []
    return [name for name, _ in case.model.named_parameters() if run.parameters[name] in seen]


def _stepped(case: Case) -> set[Tensor]:
    """A group with a rate of 0 does not count, unless all have it: then the rate is the fault."""
    groups = case.optimizer.param_groups if case.optimizer else []
    moving = [group for group in groups if group["lr"] != 0] or groups
    return {p for group in moving for p in group["params"]}
