"""What holds in any sound training loop. Each check is of the run itself, whatever the model."""

from collections.abc import Callable
from contextlib import suppress
from statistics import fmean

from ... import nn
from ...core import Tensor
from ..doctor.report import Faults, listed
from ..running import untouched
from .objective import Objective, Obstacle
from .watcher import Watcher

OFTEN = 0.1  # of all updates. Less than that is a left-over from a trial, not the loop's way
MOSTLY = 0.8  # momentum takes some steps uphill, but even at too high a rate not this many


def stale_gradients(run: Watcher) -> Faults:
    """A gradient is used for one update. Summing several before that update is sound."""
    stale = [update for update in run.updates if update.stale]
    cause = "backward() adds to the old gradients, and these are not cleared, so steps overshoot."
    if len(stale) > max(1, OFTEN * len(run.updates)):
        evidence = f"{len(stale)} updates reused the gradients of {_named(run, stale[0].stale)}."
        fix = f"Call zero_grad() at every step, before the backward() in {stale[0].line}."
        yield "optimizer", evidence, cause, fix


def wrong_mode(run: Watcher) -> Faults:
    """What is trained is in training mode, if the mode changes what it computes.

    It is the outermost module that counts. So BatchNorm may be frozen inside a model that trains.
    """
    late = [update for update in run.updates if update.in_eval]
    is_often = len(late) > max(1, OFTEN * len(run.updates))
    if is_often and any(_mode_matters(each, late[0].in_eval) for each in run.objectives.values()):
        cause = "The model trains in evaluation mode, where dropout is off and BatchNorm is frozen."
        evidence = f"That is so for {len(late)} updates, from step {late[0].step} on."
        yield "model", evidence, cause, "Call model.train() again after each model.eval()."


def _mode_matters(objective: Objective, trained: list[Tensor]) -> bool:
    def switch_on(module: nn.Module) -> None:
        own = set(module.parameters())
        module.training = not own or not own.isdisjoint(trained)  # a frozen part may stay off
        for child in module.children() if module.training else ():
            switch_on(child)

    with suppress(Obstacle), objective.at_start(), untouched(objective.model):
        objective.model.eval()
        before = objective.loss_on(objective.batches[0])
        switch_on(objective.model)
        return not objective.loss_on(objective.batches[0]).equal(before)
    return False


def uphill(run: Watcher) -> Faults:
    """An update goes against the gradient: gradient · change < 0.

    What is below 0 and rises, as a log-likelihood does, is being climbed on purpose.
    """
    wrong = [update for update in run.updates if update.slope > 0]
    if len(wrong) > max(1, MOSTLY * len(run.updates)) and not fmean(run.losses[-10:]) < 0:
        cause = "The updates follow the gradient uphill, where they should go against it."
        evidence = f"That is so for {len(wrong)} of {len(run.updates)} updates."
        yield "optimizer", evidence, cause, "Write w -= lr * w.grad, and do not set maximize=True."


def negative_rate(run: Watcher) -> Faults:
    """An optimizer's rate stays above 0. One that is measured from an update by hand need not."""
    for each in (each for each in run.objectives.values() if each.optimizers):
        if len(below := [rate for rate in each.rates if rate < 0]) > OFTEN * len(each.rates):
            evidence = f"{len(below)} of {len(each.rates)} updates were like that: "
            cause = "The learning rate falls below 0, which turns each step around."
            fix = "Make the schedule as long as the run, or stop it at 0 with max(0, rate)."
            yield "optimizer", f"{evidence}{each.rates_in_words()}.", cause, fix


def not_updated(run: Watcher) -> Faults:
    """Every backward pass is followed by an update, before its gradients are cleared."""
    passes = len(run.losses)
    is_never = passes > 1 and run.pulled and not (run.moved or run.stepped or _has_fallen(run))
    if is_never or run.lost > max(1, passes / 3):
        evidence = f"Of {passes} backward passes ({run.line}), "
        evidence += f"{run.lost} were cleared unused." if run.lost else "none moved a weight."
        cause = "The gradients are computed, but no update uses them."
        fix = "Inside the loop, keep this order: zero_grad(), backward(), step(). To sum several "
        yield "optimizer", evidence, cause, fix + "batches, clear only after the step."


def _has_fallen(run: Watcher) -> bool:
    """Then `w = w - rate * w.grad` makes new weights at each step, and none is seen to move."""
    return fmean(run.losses[len(run.losses) // 2 :]) < 0.7 * run.losses[0]


def not_reached(run: Watcher) -> Faults:
    """The loss reaches each model that ran, unless that is only asked, as a teacher is."""
    for model, is_recorded in run.ran.items():
        weights = {p for p in model.parameters() if p.requires_grad}
        is_all_there_is = list(model.parameters()) and is_recorded and not run.moved
        is_to_learn = weights & run.stepped or is_all_there_is
        if is_to_learn and not weights & run.reached and max(len(run.losses), len(run.updates)) > 1:
            name, where = type(model).__name__, run.line or "there is none"
            evidence = f"A {name} runs, but no backward pass ({where}) reaches its weights."
            cause = "The model is frozen or cut off from the loss, or backward() is never called."
            fix = "Compute the loss from the model's output with no detach, item, argmax, numpy, "
            fix += "no_grad or tensor(...), and call backward() on it."
            yield name, evidence, cause, fix


def left_out(run: Watcher) -> Faults:
    """A weight that gets a gradient is moved by someone. An optimizer's own may be too slow to."""
    weights = [p for each in run.objectives.values() if len(each.losses) > 1 for p in each.weights]
    still = [p for p in weights if p in run.pulled and p not in run.moved | run.stepped]
    if still and (run.moved or run.stepped):
        evidence = f"These get a gradient, but no update moves them: {_named(run, still)}."
        cause = "An optimizer trains only the weights that it was given when it was made."
        fix = "Make it after the model is complete, and keep any list of layers in nn.ModuleList."
        yield _named(run, still[:1]).removesuffix(".weight"), evidence, cause, fix


def _named(run: Watcher, weights: list[Tensor]) -> str:
    names = {p: name for each in run.objectives.values() for p, name in each.names.items()}
    return listed(list(dict.fromkeys(names.get(p, f"a tensor {p.shape}") for p in weights)), 3)


INVARIANTS: list[tuple[str, Callable[[Watcher], Faults]]] = [
    ("untrained-parameters", not_reached),
    ("untrained-parameters", left_out),
    ("bad-update", not_updated),
    ("bad-update", uphill),
    ("bad-update", negative_rate),
    ("stale-gradients", stale_gradients),
    ("wrong-mode", wrong_mode),
]
