"""Train copies of the weights: the same run again, with one thing changed.

If the run was watched, it is repeated on its own batches, with its own schedule. Otherwise a short
run at a constant rate stands for it. All runs share one count of work, so a large model gets fewer
and shorter ones, and the result does not depend on the machine's speed.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ... import autograd
from ...core import Tensor, manual_seed, randperm
from ...optim.adam import Adam
from ...optim.optimizer import Optimizer, parameters_of
from ..recording import Recording
from ..running import first_tensor, loss_of, spare_weights, untouched
from .case import FEW, Case, norm, values_in
from .finite import is_finite, trace
from .report import Fault

MOST_WORK = 2e10  # multiply-adds of the forward passes of all runs together: some seconds on a CPU
VALUE_WORK = 25  # making one value of any op takes about as long as this many multiply-adds
RERUNS = 10  # of a watched run, on top of that
STEPS, LONG_STEPS, BATCH = 40, 300, 64
JUDGED = 256  # samples, by which a run is judged
RATE = 3e-3  # of Adam, where the doctor chooses
DEEP = 20  # plain layers

SOMETHING = 0.02  # a long run that gains less has learned nothing
LEARNING = 0.15  # a short run that gains this is on its way
LEARNED = 0.4  # of a guess's loss: a watched run that ends below this needs no other rate


class OutOfWork(Exception):
    """The runs have used up MOST_WORK."""


class Plan(NamedTuple):
    """How a run goes: a rate for each update, and a batch for each backward pass."""

    rates: list[float]
    batch: Callable[[int], Case]
    passes: int = 1  # whose gradients are summed for one update

    # Of a run that was watched.
    curve: Sequence[float] = ()  # its first loss, and then the mean of each tenth
    load_last_weights: Callable[[], None] = lambda: None
    is_whole: bool = False  # it was not stopped early
    is_repeatable: bool = False  # all its batches were kept, and an optimizer made its updates
    schedule: str = ""

    without: str = ""  # "weight decay", "penalty", "noise" or "freezing", if that is left out


class Trial(NamedTuple):
    """How a run went, on the samples that judge it."""

    start: float
    loss: float = inf
    guess: float = math.nan  # the loss if every sample got the mean output
    gain: float = -inf  # how far it came from the loss of a guess, 0, to the lowest one, 1
    moved: float = inf  # ‖the change of the weights‖/‖the weights‖
    non_finite: Fault | None = None  # the op that ended it, if one did

    @property
    def left(self) -> float:
        """The loss at the end, as a share of that at the start. A loss may be negative."""
        return 1 + (self.loss - self.start) / (abs(self.start) or 1)

    def __str__(self) -> str:
        """In shares, because a loss that is summed over its batch has no one size."""
        if self.left == inf:
            return "the loss becomes inf or NaN"
        size = f"{self.left:.3g} times" if self.left > 2 else f"{self.left:.0%} of"
        return f"the loss ends at {size} its first value"


class Trials:
    """The runs of one case. Each starts afresh, and gets the same batches."""

    def __init__(self, case: Case, run: Recording, watched: Plan | None) -> None:
        self.case, self.run, self.watched = case, run, watched
        self.done: dict[tuple[int, str, bool], Trial] = {}
        products = [(s.output, s.weight) for s in run.layers if not s.op.is_rearrangement]
        work = sum(out.numel() * w.numel() / len(w) for out, w in products if w is not None)
        work = (work + VALUE_WORK * values_in(run, copies=False)) / len(run.inputs[0].output)
        self.samples_left = samples = int(MOST_WORK / work)  # about three short runs have to fit
        size = case.batch_size or min(BATCH, max(BATCH // 4, samples // (3 * STEPS)))
        self.size = size if watched else len(case.draw(size))
        self.judged = case.draw(min(JUDGED, samples // 32 + FEW))
        steps = min(STEPS, max(STEPS // 4, samples // (3 * self.size)))
        self.plan = watched or self.drawn(case, rate_of(case.optimizer), steps)
        self.samples_left += RERUNS * len(watched.rates) * size if watched else 0

    # What is trained, and on what

    def drawn(self, case: Case, rate: float, steps: int) -> Plan:
        return Plan([rate] * steps, lambda _: case.draw(self.size))

    def adam(self) -> Adam:
        """Adam moves each layer by about its rate, and in a deep plain net those moves add up."""
        named = self.case.model.named_parameters()
        plain = {step.parameter for step in self.run.trunk if step.weight is not None}
        trained = [p for name, p in named if name not in self.case.frozen]
        return Adam(trained, RATE / (10 if len(plain) > DEEP else 1))

    def optimizer(self, without: str = "") -> Optimizer:
        """A copy with the same state, which moves the same parameters."""
        if (own := self.case.optimizer) is None:
            return self.adam()
        optimizer = copy.deepcopy(own, {id(p): p for p in parameters_of(own)})
        if without == "freezing":
            optimizer.add_param_group({"params": map(self.run.parameters.get, self.case.frozen)})
        for group in optimizer.param_groups:
            group["params"] = [p for p in group["params"] if p.requires_grad]
            if without == "weight decay":
                group["weight_decay"] = 0
        return optimizer

    # The runs

    @cached_property
    def given(self) -> Trial:
        """The run with nothing changed. If it was watched, its own last weights are judged."""

        def at_once() -> Iterator[None]:
            yield self.plan.load_last_weights()

        return self._outcome(at_once(), self.judged, inf, "") if self.watched else self.again()

    def again(self, decades: int = 0, without: str = "", steady: bool = False) -> Trial:
        """At 10^decades times its rates, or if `steady`, at that many times the highest of them."""
        rates = self.plan.rates
        if (key := (decades, without, steady and min(rates) < max(rates))) not in self.done:
            rates = [10.0**decades * (max(rates) if steady else rate) for rate in rates]
            plan = self.plan._replace(rates=rates, without=without)
            self.done[key] = self.train(self.optimizer(without), plan, self.judged)
        return self.done[key]

    def long_run(self, steps: int, enough: float = SOMETHING, optimizer: Any = None) -> Trial:
        """It is judged on samples that it has not seen, if there are enough to spare some."""
        case, judged, optimizer = self.case, self.judged, optimizer or self.optimizer()
        if case.divisible and len(case) >= 2 * JUDGED:
            rows = randperm(len(case))
            judged, case = case.take(rows[:JUDGED]).draw(JUDGED), case.take(rows[JUDGED:])
        return self.train(optimizer, self.drawn(case, rate_of(optimizer), steps), judged, enough)

    def train(self, optimizer: Optimizer, plan: Plan, judged: Case, enough: float = inf) -> Trial:
        """With a gain that is `enough`, it is judged 15 times on its way, and stops at that."""

        def updates() -> Iterator[None]:
            for module in self.case.model.modules() if plan.without == "noise" else ():
                module.training = module.training and hasattr(module, "running_mean")
            own_rates = [group["lr"] for group in optimizer.param_groups]
            for part in np.array_split(range(len(plan.rates)), 15 if enough < inf else 1):
                for step in part.tolist():
                    set_rate(optimizer, plan.rates[step], like=own_rates)
                    optimizer.zero_grad()
                    for number in range(step * plan.passes, (step + 1) * plan.passes):
                        self._backward(plan.batch(number), parameters_of(optimizer), plan.without)
                    optimizer.step()
                yield

        with spare_weights(set(parameters_of(optimizer)) - set(self.case.model.parameters())):
            return self._outcome(updates(), judged, enough, plan.without)

    def _backward(self, batch: Case, stepped: list[Tensor], without: str) -> None:
        """As loss.backward(), but no other tensor's `.grad` is touched."""
        self.samples_left -= len(batch)
        if self.samples_left < 0:
            raise OutOfWork
        loss = loss_of(batch.loss, returned := batch.forward(), batch.y)
        if without == "penalty":  # only what comes back through the output
            output = first_tensor(returned)
            loss = (output * autograd.grad(loss, output, materialize_grads=True)[0]).sum()
        grads = autograd.grad(loss, stepped, allow_unused=True) if loss.requires_grad else ()
        # A NaN flows on toward the input, so the first gradient shows it.
        if not is_finite(loss, *grads[:1]):
            raise FloatingPointError(trace(batch))
        for p, grad in zip(stepped, grads, strict=False):
            p.grad = grad if p.grad is None else p.grad if grad is None else p.grad + grad

    def _outcome(self, run: Iterator, judged: Case, enough: float, without: str) -> Trial:
        """Judge the weights each time that the run pauses."""
        originals = {p: p.detach() for p in self.case.model.parameters()}
        with untouched(self.case.model), spare_weights(originals):
            manual_seed(0)
            start, first_guess, _ = judge(judged)
            try:
                for loss, guess, room in (judge(judged) for _ in run):
                    # Learning how common each class is, or shrinking a penalty, helps a guess too.
                    guess = guess if without == "penalty" else min(guess, first_guess)
                    room = min(room, abs(guess))  # the mean of confident outputs is a poor guess
                    gain = (guess - loss) / room if room > 0 else (start - loss) / (abs(start) or 1)
                    if gain > enough:
                        break
            except FloatingPointError as error:
                return Trial(start, non_finite=error.args[0])
            except (ValueError, RuntimeError):  # a loss may refuse the NaNs of a diverged run
                return Trial(start)
            change = math.hypot(*(norm(p - old) for p, old in originals.items()))
        moved = change / (math.hypot(*map(norm, originals.values())) or 1)
        return Trial(start, loss, guess, gain, moved)

    # What the given run shows

    @cached_property
    def has_learned(self) -> bool:
        """Whether the weights come trained, or a watched run has shown that they are sound."""
        start, guess, _ = judge(self.judged)
        return 0 <= start < guess / 2 or bool(self.watched and self.ends_below(0.1))

    def ends_below(self, share: float) -> bool:
        """Of the loss of a guess, or of its first loss if that is not known."""
        start, loss, guess = self.given[:3]
        return 0 <= loss < share * (start if math.isnan(guess) else guess) or start == 0

    @property
    def is_in_doubt(self) -> bool:
        """Whether there is an optimizer, whose run ends poorly or has lost what it had gained."""
        if not self.watched:
            return self.case.optimizer is not None and not self.ends_below(0.5)
        first, *_, last = curve = self.watched.curve
        return not (self.ends_below(LEARNED) and last < max(2 * min(curve), LEARNED * first / 2))

    @property
    def stalls(self) -> bool:
        """Whether no short run has shown that it learns."""
        return not (self.case.optimizer and (self.ends_below(0.5) or self.given.gain > LEARNING))

    @property
    def ends_at_a_guess(self) -> bool:
        """Whether a run was watched to its end, or for long, and learned nothing."""
        is_long = self.plan.is_whole or len(self.plan.rates) >= LONG_STEPS
        return is_long and self.stalls and not self.given.gain > SOMETHING


def rate_of(optimizer: Optimizer | None) -> float:
    return max(group["lr"] for group in optimizer.param_groups) if optimizer else RATE


def set_rate(optimizer: Optimizer, rate: float, like: list[float]) -> None:
    """That is for its fastest group. The groups' rates keep the proportions that `like` has."""
    highest = max(like)
    for group, own in zip(optimizer.param_groups, like, strict=True):
        group["lr"] = rate * (own / highest if highest else 1)


def judge(case: Case) -> tuple[float, float, float]:
    """The loss, that of a guess, and how far any output could lower that: 0 if not known."""
    case = replace(case)  # a new one, which has not kept an earlier output
    loss = case.loss_at()
    if not math.isfinite(loss) or not case.output.ndim or case.holds_targets:
        return loss if math.isfinite(loss) else inf, math.nan, 0.0
    guess = case.outcome(case.output.mean(0, keepdims=True).repeat(len(case.output), 0))
    lowest, steepest = guess.loss, abs(guess.slope).max()
    for length in (3.0**k for k in range(-5, 7) if case.y is not None and steepest > 0):
        further = case.loss_at(guess.output - length * (guess.slope / steepest))
        if not further <= lowest:
            break
        lowest = further
    return loss, guess.loss, guess.loss - lowest
