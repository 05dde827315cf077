"""Does it learn? When no other check has found a fault, only training can say "healthy".

Each check trains copies of the weights with one thing changed, and compares them with the given
run. If that run was watched, it is the real one, so no finding here contradicts it.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ...core import Tensor
from ..running import spare_weights
from . import sizes, weights
from .case import evaluating
from .exam import Exam
from .finite import pole
from .report import Fault, Faults, count, first_of, listed
from .trials import BATCH, DEEP, LEARNED, LEARNING, LONG_STEPS, SOMETHING, OutOfWork, Plan, rate_of

FITTING_STEPS = 150

# Of a run's gain.
FREED = 0.3  # with this it has clearly learned
FITTED = 0.5  # any sound network gains this on one small batch

# Of the share of the loss that is left after a run.
BETTER, FAR_BETTER = 0.7, 0.6  # than the run to beat
STALLED, CLIMBING = 0.9, 2

DECADES = 9  # how far from the given rate to search
DIED = 0.01  # of the highest rate
GENTLE = 0.1  # steps that add up to less than this share of the weights have not overshot
STILL = 1e-3  # and with less than this, the weights have hardly moved

Test = Callable[[Exam], Faults | Fault | None]


def if_in_doubt(test: Test) -> Test:
    """For a check that looks for a better run. It is not asked if the given run ends well."""
    return lambda exam: test(exam) if exam.trials.is_in_doubt else None


def if_it_stalls(test: Test, steps: int = LONG_STEPS) -> Test:
    """For a fault that training often gets over. It counts only if a long run does not."""

    def confirmed(exam: Exam) -> Fault | None:
        fault = first_of(test(exam)) if exam.trials.stalls else None
        return fault if fault and not _makes_headway(exam, steps) else None

    return confirmed


def later_pole(exam: Exam) -> Fault | None:
    """A log(0) or a 0/0 may wait for a rare batch, or for a confident output. No rate is to blame.

    Criterion: the first run ends at an op that is undefined for its input.
    """
    trials = exam.trials
    if exam.case.optimizer is None:
        exam.notes.append("No optimizer was given, so no learning rate was tried.")
        return None
    run = f"In a trial of {len(trials.plan.rates)} steps of {count(trials.size, 'sample')}"
    exam.notes.append(f"{run}, {trials.given}.")
    return pole(trials.given.non_finite)


# The weights at the start


def poor_start(exam: Exam) -> Faults:
    """A higher rate makes up for a poor start, so the start is tried before the rate is blamed.

    Criterion: some weights or norms start far from the usual, and the usual train clearly better.
    """
    trials, cure = exam.trials, weights.usual_start(exam)
    if not cure.places:
        return
    with spare_weights(exam.case.model.parameters()):
        cure.apply()
        cured = trials.train(trials.optimizer(), trials.plan, trials.judged)
    given = trials.given
    cause = f"Learning is slow, because some {'norms' if cure.norms else 'weights'} start badly."
    if 0 < cured.loss < BETTER * given.loss and cured.gain > max(LEARNING, given.gain):
        evidence = f"As it is, {given}. With the fix below, {cured._replace(start=given.start)}."
        yield cure.places[0], evidence, cause, str(cure)


def deep_collapse(exam: Exam) -> Faults:
    """Collapse is a cost, which training often pays. It counts once it makes a run fall short.

    If the run hardly moved the weights, or threw them far, then the rate is looked at first.
    """
    trials = exam.trials
    if len(exam.flow.trunk) <= DEEP or not (fault := first_of(sizes.collapsed(exam))):
        return
    if exam.case.optimizer and not (trials.is_in_doubt and STILL < trials.given.moved < 1):
        return
    if trials.plan.is_whole or trials.long_run(FITTING_STEPS, FREED).gain < FREED:
        yield fault


# The updates


def bad_update(exam: Exam) -> Faults:
    """Criterion: a plain loop does far better than the watched one, or the loss climbs at any rate.

    An update by hand may be anything, and SGD only stands for it. That one has to climb.
    """
    trials, plan, given = exam.trials, exam.trials.plan, exam.trials.given
    falls_short = plan.is_repeatable and (plan.is_whole or given.left > STALLED)
    plain = trials.again() if falls_short or given.left > CLIMBING else None
    if plain and plain.left < min(LEARNED * given.left, 1):
        cause = "Something in the loop cuts the gradients down, or undoes what was learned."
        evidence = f"In this loop, {given}. In a plain one on the same batches, {plain}."
        fix = "Check all that changes the weights or their .grad: clipping, momentum and loading."
        yield "optimizer", evidence, cause, fix
    if given.left > CLIMBING and not any(rate_too_high(exam)):
        cause = "The updates go uphill. Small steps against the gradient would lower any loss."
        fix = "Subtract the gradient from the weights, and do not set maximize=True."
        yield "optimizer", f"Here {given}, and no lower learning rate helps.", cause, fix


def rate_too_high(exam: Exam) -> Faults:
    """No formula gives the right rate. Criterion: a run at a lower one does clearly better."""
    last = given = exam.trials.given
    for decades in range(-1, -DECADES, -1):
        is_gentle = last.moved < GENTLE and not last.left > CLIMBING
        if is_gentle or (given.gain > LEARNING and last.left > given.left):
            break
        last = exam.trials.again(decades)
        if last.left < (1 if given.left > CLIMBING else BETTER * min(given.left, 1)):
            cause = "The learning rate is too high: each step jumps past the lowest point."
            yield _better_rate(exam, decades, cause)


def rate_too_low(exam: Exam) -> Faults:
    """Criterion: a run at a higher, steady rate does clearly better.

    A run that is not over may only be warming up. It has to stall even at ten times the rate,
    which stands for a run ten times as long.
    """
    trials, rates = exam.trials, exam.trials.plan.rates
    cause = "The learning rate is too low: the steps are too small for a run of this length."
    if exam.case.optimizer and not any(rates):
        yield "optimizer", "It is 0.", cause, "Use a learning rate above 0, such as 0.001."
    has_died = max(rates[len(rates) // 2 :]) < DIED * max(rates)
    is_over = has_died or trials.plan.is_whole
    if not (has_died or trials.is_in_doubt):
        return
    if not is_over and (trials.given.moved > GENTLE or trials.given.left < STALLED):
        return
    to_beat = min(trials.given.left, 1)
    for decades in range(0 if has_died else 1, DECADES):
        left = trials.again(decades, steady=True).left
        if not (0 < left < trials.given.left / STALLED):
            break
        if not is_over and decades == 1 and left < STALLED:
            break
        if left < to_beat * (STALLED if decades > 2 else FAR_BETTER if is_over else BETTER):
            yield _better_rate(exam, decades, cause)  # from far off, any gain counts


def _better_rate(exam: Exam, decades: int, cause: str) -> Fault:
    """Go on in that direction while it helps, and while there is work left."""
    trials, onward, rates = exam.trials, -1 if decades < 0 else 1, exam.trials.plan.rates
    run_at = partial(trials.again, steady=onward > 0)
    with suppress(OutOfWork):
        while run_at(decades + onward).left < BETTER * run_at(decades).left:
            decades += onward
    given, better = (f"lr={max(rates) * 10.0**each:.3g}" for each in (0, decades))
    evidence = f"In {len(rates)} steps at {given}, {trials.given}. At {better}, {run_at(decades)}."
    fix = f"Use {better}{' at every step' * (onward > 0 and min(rates) < max(rates))}."
    if name := trials.plan.schedule:
        fix += f" Check that {name} counts in the unit in which it is stepped: batches or epochs."
    return "optimizer", evidence, cause, fix


# What holds it back


def regularizer(exam: Exam) -> Faults:
    """Weight decay, a penalty in the loss, or noise such as dropout: try it without each."""
    run, groups = exam.run, exam.trials.optimizer().param_groups
    if decay := max(group.get("weight_decay", 0) for group in groups):
        fix = f"Lower weight_decay from {decay:g} to 0.0001."
        yield from _held_back(exam, "weight decay", "optimizer", fix)
    # The loss reads the weights, or a hidden layer, other than through the output.
    read = [s for s in run.made_by.values() if s.module == "loss" and s.output in run.parameter_of]
    hidden = [run.meeting[s] for s in run.trunk if 0 < s.depth < run.depth and s in run.meeting]
    if read or any(step.module == "loss" for step in hidden):
        fix = "If one term of the loss is summed and another averaged, sum both. Otherwise "
        yield from _held_back(exam, "penalty", "loss", fix + "make the penalty 100 times smaller.")
    with evaluating(exam.case.model):
        is_always_random = exam.few.is_random()  # as a VAE is
    if not is_always_random and exam.few.is_random():
        place = next((step for step in run.steps if step.op == "dropout"), run.last).module
        fix = "Lower every dropout to p=0.1, and make any other noise smaller."
        yield from _held_back(exam, "noise", place, fix)


def freezing(exam: Exam) -> Faults:
    """Freezing is often meant, so try it without."""
    if frozen := sorted(exam.case.frozen):
        fix = f"Call requires_grad_(True) on {listed(frozen)}, or load trained weights first."
        place = next((s.layer for s in exam.run.layers if s.parameter in frozen), "model")
        yield from _held_back(exam, "freezing", place, fix)


def _held_back(exam: Exam, name: str, place: str, fix: str) -> Faults:
    """Criterion: it learns little with that and much without, even in a longer run."""
    trials = exam.trials
    if trials.given.moved < STILL or trials.given.gain > FREED:
        return  # weights that hardly move are the rate's doing
    decades = (0, 1) if len(trials.plan.rates) < LONG_STEPS else (0,)  # for ten times as long
    if (held := max(trials.given.gain, trials.again(decades[-1]).gain)) > FREED:
        return
    freed = max(trials.again(each, name).gain for each in decades)
    if not freed > max(FREED, held * (9 if name == "penalty" else 3)):  # a sound VAE pays much
        return
    if name == "penalty" and trials.long_run(LONG_STEPS, FREED).gain > FREED:
        return  # and it starts slowly
    evidence = f"With it, the loss falls {max(held, 0):.0%} of the way from a guess to a perfect "
    evidence += f"fit. Without it, the loss falls {min(freed, 1):.0%} of the way."
    yield place, evidence, f"The {name} keeps the network from fitting its data.", fix


# Does it learn at all?


def _makes_headway(exam: Exam, steps: int) -> bool:
    """Whether a long run beats a guess. One that was watched needs no repeating."""
    return not exam.trials.ends_at_a_guess and exam.trials.long_run(steps).gain > SOMETHING


def _is_stuck(exam: Exam) -> bool:
    """Ten times the rate stands for a longer run."""
    trials = exam.trials
    return trials.stalls and not (exam.case.optimizer and trials.again(1).gain > LEARNING)


def cannot_fit_one_batch(exam: Exam) -> Faults:
    """A sound network can learn a few samples by heart, whatever their targets are.

    Criterion: with Adam it does not get halfway, at any of several rates. One layer has too few
    weights for that, a graph may have too many nodes, and a loss of several outputs, as a VAE's,
    has a floor that is not known. Those only have to get started.
    """
    trials, targets_each = exam.trials, math.prod(getattr(exam.case.y, "shape", ())[1:])
    size = min(BATCH // 2 // max(targets_each, 1), trials.samples_left // 100)
    batch = exam.case.draw(max(4, size))
    is_trivial = isinstance(batch.y, Tensor) and batch.y.ndim and (batch.y == batch.y[:1]).all()
    if len(batch) < 2 or is_trivial or not _is_stuck(exam) or batch.loss_at() == 0:
        return
    can_memorize = exam.run.depth > 1 and len(batch) <= BATCH and isinstance(batch.returned, Tensor)
    enough = FITTED if can_memorize else LEARNING
    for factor in (1, 0.1, 10, 100):
        plan = Plan([factor * rate_of(adam := trials.adam())] * FITTING_STEPS, lambda _: batch)
        if trials.train(adam, plan, batch, enough).gain > enough:
            exam.notes.append(f"With Adam it can learn {count(len(batch), 'sample')} by heart.")
            return
    cause = "The network may be too small, or blind to what its targets depend on."
    evidence = f"Adam cannot even teach it {len(batch)} samples by heart, at any of four rates."
    fix = "Widen its narrowest layer, or add a hidden layer. If order matters, give it positions."
    yield "output", evidence, cause, fix


def no_headway(exam: Exam) -> Faults:
    """Criterion: a long run with the given optimizer does no better than a guess."""
    trials = exam.trials
    if not trials.ends_at_a_guess and (exam.case.optimizer is None or not _is_stuck(exam)):
        return
    if _makes_headway(exam, LONG_STEPS):
        exam.notes.append("It starts slowly, but it does learn in a longer run.")
        return
    evidence = "It ends no better than one guess for all samples, and no other check found why."
    with suppress(OutOfWork):
        if trials.long_run(LONG_STEPS, LEARNING, adam := trials.adam()).gain > LEARNING:
            cause = "The network can learn, but not with this optimizer in this many steps."
            fix = f"Use Adam with lr={rate_of(adam):g} for {LONG_STEPS} steps or more."
            yield "optimizer", evidence, cause, fix
    cause = "The targets may not belong to their inputs, or the task may need far more steps."
    fix = "Look at a few inputs beside their targets. Shuffle both with the same permutation."
    yield "target", evidence, cause, fix
