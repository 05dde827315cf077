"""Would the same run have gone better at other rates? Run it again, on its own batches, and see.

A short trial at one rate cannot judge a schedule, or know how long the script was going to train.
"""

import itertools
import math
from contextlib import suppress

from ..doctor.case import Exam
from ..doctor.report import Fault
from ..doctor.training import CLIMBING, OVERSHOOTS, STALLED
from ..running import spare_weights, untouched
from .objective import Objective

FEWEST, MOST = 20, 300  # updates: fewer say nothing, and a longer run is repeated in brief
LEARNED = 0.4  # of the first loss: a run that ends below this needs no other rate
BETTER = 0.6  # of the loss to beat
DIED = 0.01  # of the highest rate


def falls_short(objective: Objective, is_whole: bool) -> bool:
    """A run that was stopped early only has to be on its way."""
    first, *_, last = objective.curve()
    return not last < (LEARNED if is_whole else STALLED) * first


def too_high(objective: Objective, is_whole: bool, exam: Exam) -> Fault:
    """Criterion: the loss stays up or climbs back, and lower rates do clearly better."""
    first, *_, last = curve = objective.curve()
    relapsed = not last < max(2 * min(curve), LEARNED * first / 2)
    if not (relapsed or falls_short(objective, is_whole)):
        return None
    others = [[rate * factor for rate in objective.rates] for factor in (0.1, 0.01)]
    return _verdict(objective, others, OVERSHOOTS)


def too_low(objective: Objective, is_whole: bool, exam: Exam) -> Fault:
    """Criterion: the run is over or its rate has died away, and a higher one does clearly better.

    A run that was stopped early may only be warming up.
    """
    rates, highest = objective.rates, max(objective.rates)
    has_died = max(rates[len(rates) // 2 :]) < DIED * highest
    if not (has_died or (is_whole and falls_short(objective, is_whole))):
        return None
    others = [[highest * factor] * len(rates) for factor in (1, 10, 100)[not has_died :]]
    return _verdict(objective, others, "The steps are too small for a run of this length.")


def undone(objective: Objective, is_whole: bool, exam: Exam) -> Fault:
    """Criterion: a plain loop does far better on the very same batches, at the same rates.

    An update by hand may be anything, and SGD only stands for it. That one has to climb.
    """
    first, *_means, last = objective.curve()
    is_all_kept = len(objective.batches) > 0.9 * len(objective.losses)
    is_repeatable = is_all_kept and objective.optimizers
    if last < CLIMBING * first and not (is_repeatable and falls_short(objective, is_whole)):
        return None
    if not (plain := _loss_after(objective, tuple(objective.rates))) < min(LEARNED * last, first):
        return None
    evidence = f"The loss goes from {first:.3g} to {last:.3g}. With the same batches and rates, "
    evidence += f"and nothing but zero_grad, backward and step, it ends at {plain:.3g}."
    cause = "Something else in the loop cuts the gradients down, or undoes what was learned."
    fix = "Look at what touches the weights or their .grad: clipping, momentum, initializing."
    return "optimizer", evidence, cause, fix


def can_be_judged(objective: Objective) -> bool:
    """Shares of a loss mean something only if it is positive."""
    return len(objective.rates) >= FEWEST and not any(loss < 0 for loss in objective.losses)


def _verdict(objective: Objective, others: list[list[float]], cause: str) -> Fault:
    start, given = objective.losses[0], _loss_after(objective, tuple(objective.rates))
    for rates in others:
        if (loss := _loss_after(objective, tuple(rates))) < BETTER * min(start, given):
            evidence = f"Over its {len(rates)} updates at {objective.rates_in_words()}, the loss "
            evidence += f"goes from {start:.3g} to {given:.3g}. The same run at lr="
            evidence += f"{max(rates):.3g} ends at {loss:.3g}."
            fix = f"Use a rate near {max(rates):.3g}."
            if objective.schedule:
                fix += f" See that {objective.schedule} counts in the unit that it is stepped in: "
                fix += "batches or epochs, and not samples."
            return "optimizer", evidence, cause, fix
    return None


def _loss_after(objective: Objective, rates: tuple[float, ...]) -> float:
    """Train a copy of the first weights, and give the mean loss of the last tenth of that run."""
    if rates in objective.reruns:
        return objective.reruns[rates]
    optimizer, batches = objective.optimizer(1.0), itertools.cycle(objective.batches)
    losses, last = [], math.inf
    shares = [group["lr"] for group in optimizer.param_groups]
    refused = suppress(ValueError, RuntimeError)  # a loss may refuse the NaNs of a diverged run
    with untouched(objective.model), spare_weights(objective.model.parameters()), refused:
        for rate in rates[:: -(-len(rates) // MOST)]:
            for group, share in zip(optimizer.param_groups, shares, strict=True):
                group["lr"] = rate * share
            optimizer.zero_grad()
            for batch in itertools.islice(batches, objective.passes_per_update):
                (loss := objective.loss_on(batch)).backward()
                losses.append(loss.item())
            optimizer.step()
        last = sum(tenth := losses[-len(losses) // 10 :]) / len(tenth)
    return objective.reruns.setdefault(rates, last if math.isfinite(last) else math.inf)
