"""Does it learn? When no other check has found a fault, only training can say "healthy".

Copies of the weights are trained for a few steps, with one thing changed at a time. The cheapest
runs come first, and all of them share one count of work, so a large model gets fewer and shorter.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ... import autograd
from ...core.creation import randperm
from ...core.tensor import Tensor
from ...optim.adam import Adam
from ...optim.optimizer import Optimizer, parameters_of
from ..running import first_tensor, loss_of, spare_weights, untouched
from . import sizes
from .case import FEW, Case, Exam, evaluating, norm, values_in
from .finite import OVERFLOW, first_non_finite
from .report import Fault, count, listed

MOST_WORK = 2e10  # multiply-adds of the forward passes of all runs together: some seconds on a CPU
VALUE_WORK = 25  # making one value of any op takes about as long as this many multiply-adds
STEPS, FITTING_STEPS, LONG_STEPS, BATCH = 40, 150, 300, 64
RATE = 3e-3  # of Adam, where the doctor chooses
DEEP = 20  # plain layers

# Of a run's gain.
SOMETHING = 0.02  # a long run that gains less has learned nothing
LEARNING = 0.15  # a short run that gains this is on its way
FREED = 0.3  # and with this it has clearly learned
FITTED = 0.5  # any sound network gains this on one small batch

# Of the share of the loss that is left after a short run.
BETTER = 0.7  # clearly better than the run to beat
STALLED = 0.9
CLIMBING = 2

DECADES = 9  # how far from the given rate to search
GENTLE = 0.1  # steps that add up to less than this share of the weights have not overshot
STILL = 1e-3  # and with less than this, the weights have hardly moved
OVERSHOOTS = "Each step overshoots the valley, so the loss rises or the units die."
RULED_OUT = (
    "Ruled out: NaNs, the scale of the data and the weights, stuck units, a gradient that "
    "vanishes or explodes, parameters that are left out, and a loss that does not suit the output."
)


class OutOfWork(Exception):
    """The runs have used up MOST_WORK."""


class Trial(NamedTuple):
    """How a run went, on the samples that judge it."""

    start: float
    loss: float
    gain: float = -math.inf  # how far it came from the loss of a guess, 0, to the lowest one, 1
    guess: float = math.nan  # the loss if every sample got the mean output
    moved: float = math.inf  # ‖the change of the weights‖/‖the weights‖
    is_falling: bool = False  # in its second half
    non_finite: Fault = None  # the op that ended it, if one did

    @property
    def left(self) -> float:
        """The loss at the end, as a share of that at the start. A loss may be negative."""
        return 1 + (self.loss - self.start) / (abs(self.start) or 1)

    @property
    def is_sound(self) -> bool:
        """It ends at half the loss of a guess, as a model that is already trained does too."""
        return 0 <= self.loss < self.guess / 2 or self.start == 0


# The runs


def _affordable(exam: Exam) -> int:
    """How many samples all runs together may train on."""
    products = [(s.output, s.weight) for s in exam.run.layers if not s.op.is_rearrangement]
    work = sum(out.numel() * w.numel() / len(w) for out, w in products if w is not None)
    return int(MOST_WORK * len(exam.batch) / (work + VALUE_WORK * values_in(exam.run)))


def _short_run(exam: Exam) -> tuple[int, int]:
    """Its steps and its batch size: about three such runs have to be affordable."""
    size = exam.case.batch_size or min(BATCH, max(BATCH // 4, _affordable(exam) // (3 * STEPS)))
    size = len(exam.case.draw(size))
    return min(STEPS, max(STEPS // 4, _affordable(exam) // (3 * size))), size


def _trial(exam: Exam, decades: int = 0, without: str = "") -> Trial:
    """A short run at 10^decades times the rate, without one of the regularizers if named."""
    if (decades, without) not in exam.trials:
        optimizer = _optimizer(exam, 10.0**decades, without)
        exam.trials[decades, without] = _train(exam, optimizer, *_short_run(exam), without=without)
    return exam.trials[decades, without]


def _adam(exam: Exam, factor: float = 1) -> Adam:
    """Adam moves each layer by about its rate, and in a deep plain net those moves add up."""
    trained = [p for name, p in exam.case.model.named_parameters() if name not in exam.case.frozen]
    plain = {step.parameter for step in exam.run.trunk if step.weight is not None}
    return Adam(trained, factor * RATE / (10 if len(plain) > DEEP else 1))


def _optimizer(exam: Exam, factor: float = 1, without: str = "") -> Optimizer:
    """A copy with the same state, which moves the same parameters."""
    case = exam.case
    if case.optimizer is None:
        return _adam(exam, factor)
    stepped = parameters_of(case.optimizer)
    optimizer = copy.deepcopy(case.optimizer, {id(p): p for p in stepped})
    if without == "freezing":
        frozen = [p for name, p in case.model.named_parameters() if name in case.frozen]
        optimizer.add_param_group({"params": frozen})
    for group in optimizer.param_groups:
        group["params"] = [p for p in group["params"] if p.requires_grad]
        group["lr"] *= factor
        if without == "weight decay":
            group["weight_decay"] = 0
    return optimizer


def _train(
    exam: Exam,
    optimizer: Optimizer,
    steps: int,
    size: int,
    split: tuple[Case, Case] | None = None,
    enough: float = math.inf,
    without: str = "",
) -> Trial:
    """Each run starts afresh and gets the same batches. It may stop once its gain is `enough`.

    `split` is the samples to train on and those to judge by, if they are not the exam's.
    """
    model, affordable = exam.case.model, _affordable(exam)
    stepped = parameters_of(optimizer)
    originals, every = [p.detach() for p in stepped], steps if enough == math.inf else steps // 15
    with untouched(model), spare_weights([*model.parameters(), *stepped]):
        case, judged = split or (exam.case, exam.case.draw(min(4 * BATCH, affordable // 32 + FEW)))
        for module in model.modules() if without == "noise" else ():
            module.training = module.training and hasattr(module, "running_mean")
        start, first_guess, _ = _judge(judged)
        losses = [start]
        for step in range(1, steps + 1):
            batch = case.draw(size)
            exam.samples_trained += len(batch)
            if exam.samples_trained > affordable:
                raise OutOfWork
            if not _step(batch, optimizer, stepped, without):
                return Trial(start, math.inf, non_finite=first_non_finite(batch.record()))
            if step % every == 0:
                loss, guess, room = _judge(judged)
                # Learning how common each class is, or shrinking a penalty, helps a guess as much.
                guess = guess if without == "penalty" else min(guess, first_guess)
                room = min(room, abs(guess))  # the mean of confident outputs is a poor guess
                gain = (guess - loss) / room if room > 0 else (start - loss) / (abs(start) or 1)
                losses.append(loss)
                if gain > enough:
                    break
        change = math.hypot(*(norm(p - old) for p, old in zip(stepped, originals, strict=True)))
    moved = change / (math.hypot(*map(norm, originals)) or 1)
    is_falling = loss < min(start, losses[len(losses) // 2]) - SOMETHING * room
    return Trial(start, loss, gain, guess, moved, is_falling)


def _step(batch: Case, optimizer: Optimizer, stepped: list[Tensor], without: str) -> bool:
    """Whether the loss and its gradient were finite. No other tensor's `.grad` is touched."""
    returned = batch.forward()
    loss = loss_of(batch.loss, returned, batch.y)
    if not math.isfinite(loss.item()):
        return False
    if without == "penalty":  # only what comes back through the output
        output = first_tensor(returned)
        (slope,) = autograd.grad(loss, output, materialize_grads=True)
        loss = (output * slope).sum()
    if loss.requires_grad:
        for p, grad in zip(stepped, autograd.grad(loss, stepped, allow_unused=True), strict=True):
            p.grad = grad
        # A NaN flows on toward the input, so the first gradient shows it.
        if any(not math.isfinite(p.grad.sum().item()) for p in stepped[:1] if p.grad is not None):
            return False
        optimizer.step()
    return True


def _judge(case: Case) -> tuple[float, float, float]:
    """The loss, that of a guess, and how far any output could lower that: 0 if not known."""
    case = replace(case)  # a new one, which has not kept an earlier output
    loss = case.loss_at()
    if not math.isfinite(loss) or not case.output.ndim or case.holds_targets:
        return loss if math.isfinite(loss) else math.inf, math.nan, 0.0
    guess = case.outcome(case.output.mean(0, keepdims=True).repeat(len(case.output), 0))
    lowest, steepest = guess.loss, abs(guess.slope).max()
    for length in (3.0**k for k in range(-5, 7) if case.y is not None and steepest > 0):
        further = case.loss_at(guess.output - length * (guess.slope / steepest))
        if not further <= lowest:
            break
        lowest = further
    return loss, guess.loss, guess.loss - lowest


def _is_in_doubt(exam: Exam) -> bool:
    """Whether an optimizer was given, and its first run does not settle the matter."""
    return exam.case.optimizer is not None and not _trial(exam).is_sound


def _stalls(exam: Exam) -> bool:
    """Whether no short run has shown that it learns."""
    if exam.case.optimizer is None and not exam.trials:
        return True
    return not (_trial(exam).is_sound or _trial(exam).gain > LEARNING)


def _makes_headway(exam: Exam, optimizer: Optimizer, steps: int) -> bool:
    """Whether a long run beats a guess, or is still on its way to that at the end.

    It is judged on samples that it has not seen, if there are enough to spare some.
    """
    case, split = exam.case, None
    if case.divisible and len(case) >= 8 * BATCH:
        rows = randperm(len(case))
        split = case.take(rows[4 * BATCH :]), case.take(rows[: 4 * BATCH]).draw(4 * BATCH)
    end = _train(exam, optimizer, steps, _short_run(exam)[1], split, SOMETHING)
    return end.is_falling or end.gain > SOMETHING


# The checks


def later_pole(exam: Exam) -> Fault:
    """A log(0) or a 0/0 may wait for a rare batch, or for a confident output. No rate is to blame.

    Criterion: the first run ends at an op that is undefined for its input.
    """
    if exam.case.optimizer is None:
        exam.notes.append("No optimizer was given, so no learning rate was tried.")
        return None
    trial, (steps, size) = _trial(exam), _short_run(exam)
    run = f"In {steps} trial steps of {count(size, 'sample')}"
    exam.notes.append(f"{run} the loss went from {trial.start:.3g} to {trial.loss:.3g}.")
    if not trial.non_finite or trial.non_finite[2].startswith(OVERFLOW):
        return None
    place, evidence, cause, fix = trial.non_finite
    return place, f"It is finite at first, but not in a trial run. {evidence}", cause, fix


def deep_collapse(exam: Exam) -> Fault:
    """Criterion: the inputs of a deep network collapse, and a short run does not get over that.

    If that run hardly moved the weights, or threw them far, then the rate is looked at first.
    """
    if (
        len(exam.flow.trunk) <= DEEP
        or not (fault := sizes.collapsed(exam))
        or _trial(exam).is_sound
    ):
        return None
    return fault if exam.case.optimizer is None or STILL < _trial(exam).moved < 1 else None


def rate_too_high(exam: Exam) -> Fault:
    """No formula gives the right rate. Criterion: a run at a lower one does clearly better."""
    if not _is_in_doubt(exam):
        return None
    left = _trial(exam).left
    for decades in range(-1, -DECADES, -1):
        if (
            _trial(exam, decades + 1).moved < GENTLE
            and not _trial(exam, decades + 1).left > CLIMBING
        ):
            break
        if _trial(exam, decades).left < (1 if left > CLIMBING else BETTER * min(left, 1)):
            return _better_rate(exam, decades, OVERSHOOTS)
    return None


def rate_too_low(exam: Exam) -> Fault:
    """Criterion: the run stalls even at ten times the rate, and one at a higher rate learns.

    Ten times the rate stands for a run ten times as long.
    """
    cause = "The steps are too small to change the weights. Only a warm-up should start like this."
    if exam.case.optimizer and not _rate(exam.case.optimizer):
        return "optimizer", "lr=0.", cause, "Raise it."
    if not _is_in_doubt(exam) or _trial(exam).moved > GENTLE or _trial(exam).left < STALLED:
        return None
    for decades in range(2, DECADES):
        if not (STALLED if decades == 2 else 0) < _trial(exam, decades - 1).left < 1 / STALLED:
            break
        if _trial(exam, decades).left < (BETTER if decades == 2 else STALLED):  # far off, any gain
            return _better_rate(exam, decades, cause)
    return None


def _rate(optimizer: Optimizer) -> float:
    return max(group["lr"] for group in optimizer.param_groups)


def _better_rate(exam: Exam, decades: int, cause: str) -> Fault:
    """Go on in that direction while it helps, and while there is work left."""
    onward, (steps, size) = 1 if decades > 0 else -1, _short_run(exam)
    while abs(decades) < DECADES and exam.samples_trained + steps * size <= _affordable(exam):
        if not _trial(exam, decades + onward).left < BETTER * _trial(exam, decades).left:
            break
        decades += onward
    given, rate = _trial(exam), _rate(_optimizer(exam))
    better = rate * 10.0**decades
    evidence = f"In {steps} trial steps from a loss of {given.start:.3g}, lr={rate:g} ends at "
    evidence += f"{given.loss:.3g} and lr={better:g} at {_trial(exam, decades).loss:.3g}."
    evidence += f" {given.non_finite[1]}" if given.non_finite else ""
    return "optimizer", evidence, cause, f"Use a rate near {better:g}."


def uphill(exam: Exam) -> Fault:
    """Criterion: the loss climbs, and at no lower rate does it fall."""
    if not _is_in_doubt(exam) or not (trial := _trial(exam)).left > CLIMBING:
        return None
    evidence = (
        f"The loss climbs from {trial.start:.3g} to {trial.loss:.3g}, and no lower rate helps."
    )
    cause = "Small steps against the gradient lower any loss, so these go another way."
    return "optimizer", evidence, cause, "Check the update's sign, and maximize=True."


def regularizer(exam: Exam) -> Fault:
    """Weight decay, a penalty in the loss, or noise such as dropout: try it without each."""
    for name, place, fix in _regularizers(exam) if _is_in_doubt(exam) else ():
        if fault := _held_back(exam, name, place, fix):
            return fault
    return None


def _regularizers(exam: Exam) -> Iterator[tuple[str, str, str]]:
    """Each that this case has: its name, its place, and the fix if it is the cause."""
    case, run = exam.case, exam.run
    groups = case.optimizer.param_groups if case.optimizer else []
    if decay := max(group.get("weight_decay", 0) for group in groups):
        usual = "about 1e-4 with SGD or Adam, and 0.01 to 0.1 with AdamW"
        yield "weight decay", "optimizer", f"Lower weight_decay={decay:g} to {usual}."
    # The loss reads the weights, or a hidden layer, other than through the output.
    read = [s for s in run.made_by.values() if s.module == "loss" and run.parameter_of(s.output)]
    hidden = [run.meeting[s] for s in run.trunk if 0 < s.depth < run.depth and s in run.meeting]
    if read or any(step.module == "loss" for step in hidden):
        yield "penalty", "loss", "Lower that term's factor. Sum all terms, or average all of them."
    with evaluating(case.model):
        is_always_random = exam.few.is_random()  # as a VAE is
    if not is_always_random and exam.few.is_random():
        place = next((step for step in run.steps if step.op == "dropout"), run.last).module
        yield "noise", place, "Use less dropout or noise, in fewer places, or wider layers."


def freezing(exam: Exam) -> Fault:
    """Freezing is often meant, so try it without."""
    frozen = sorted(exam.case.frozen)
    fix = f"Call requires_grad_(True) on {listed(frozen)}, or load trained weights first."
    return _held_back(exam, "freezing", frozen[0], fix) if frozen and _is_in_doubt(exam) else None


def _held_back(exam: Exam, name: str, place: str, fix: str) -> Fault:
    """Criterion: it learns little with that and much without, even at ten times the rate."""
    if _trial(exam).moved < STILL or any(_trial(exam, d).gain > FREED for d in (0, 1)):
        return None  # weights that hardly move are the rate's doing
    held = max(_trial(exam, decades).gain for decades in (0, 1))
    freed = max(_trial(exam, decades, name).gain for decades in (0, 1))
    if not freed > max(FREED, held * (9 if name == "penalty" else 3)):  # a sound VAE pays much
        return None
    evidence = f"In a trial run the loss gets {max(held, 0):.0%} of the way down from a guess. "
    evidence += f"Without the {name} it gets {min(freed, 1):.0%}."
    return place, evidence, f"The {name} keeps it from fitting the data.", fix


def if_it_stalls(test: Callable[[Exam], Fault], steps: int = LONG_STEPS) -> Callable[[Exam], Fault]:
    """For a fault that training often gets over. It counts only if a long run does not."""

    def confirmed(exam: Exam) -> Fault:
        fault = test(exam) if _stalls(exam) else None
        return fault if fault and not _makes_headway(exam, _optimizer(exam), steps) else None

    return confirmed


def _is_stuck(exam: Exam) -> bool:
    """Ten times the rate stands for a longer run."""
    return _stalls(exam) and (exam.case.optimizer is None or not _trial(exam, 1).gain > LEARNING)


def cannot_fit_one_batch(exam: Exam) -> Fault:
    """A sound network can learn a few samples by heart, whatever their targets are.

    Criterion: with Adam it does not get halfway, at any of several rates. One layer has too few
    weights for that, a graph may have too many nodes, and a loss of several outputs, as a VAE's,
    has a floor that is not known. Those only have to get started.
    """
    targets_each = math.prod(getattr(exam.case.y, "shape", ())[1:])
    batch = exam.case.draw(
        max(4, min(BATCH // 2 // max(targets_each, 1), _affordable(exam) // 100))
    )
    is_trivial = isinstance(batch.y, Tensor) and batch.y.ndim and (batch.y == batch.y[:1]).all()
    if len(batch) < 2 or is_trivial or not _is_stuck(exam) or batch.loss_at() == 0:
        return None
    can_memorize = exam.run.depth > 1 and len(batch) <= BATCH and isinstance(batch.returned, Tensor)
    enough = FITTED if can_memorize else LEARNING
    samples, best = f"one batch of {count(len(batch), 'sample')}", 0.0
    for factor in (1, 0.1, 10, 100):
        adam = _adam(exam, factor)
        best = max(best, _train(exam, adam, FITTING_STEPS, len(batch), (batch, batch), enough).gain)
        if best > enough:
            exam.notes.append(f"With Adam it can fit {samples}.")
            return None
    evidence = f"On {samples}, {FITTING_STEPS} steps of Adam take the loss only {best:.0%} of the "
    evidence += f"way down from a guess, at the best of four rates. {RULED_OUT}"
    cause = "No cause was found. The network may be too small, or blind to what the targets "
    cause += "depend on, as attention without positions is to order."
    fix = "Widen its narrowest layer or add layers. See that unlike samples give unlike features."
    return "output", evidence, cause, fix


def no_headway(exam: Exam) -> Fault:
    """Criterion: a long run with the given optimizer does no better than a guess."""
    case = exam.case
    if case.optimizer is None or not _is_stuck(exam):
        return None
    if _makes_headway(exam, _optimizer(exam), LONG_STEPS):
        exam.notes.append("It starts slowly, but a longer run makes headway.")
        return None
    evidence = f"After {LONG_STEPS} steps it does no better than a guess. {RULED_OUT}"
    if _makes_headway(exam, adam := _adam(exam), LONG_STEPS):
        cause = "This optimizer with these settings makes no headway, and Adam does."
        fix = f"Check its momentum, betas and eps, or use Adam with lr={_rate(adam):g}."
        return "optimizer", evidence, cause, fix
    cause = "No cause was found in the network, which can learn one batch by heart. The targets "
    cause += "may not belong to the inputs, or the task may take far longer."
    fix = "Look at a few samples beside their targets. Shuffle x and y with one permutation."
    return "target", evidence, cause, fix
