"""Say what a run found: the numbers choose one of the sentences that a demo has ready.

    claim(
        beats(residual, plain),
        yes="Skips help. The gradient has a way back that no weight multiplies.",
        tie="Skips make no difference here. The plain network is shallow enough to train.",
    )

The first sentence of each text is the finding, and the rest is the reason for that outcome.
"""

import math
from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from .terminal import spread
from .training import Record

# The factor and the gap that make a lead. The held-out loss is a denoiser's: none gets near zero
# error, so a tenth less is a real gain.
LEADS = {"train_loss": (1.5, 0.05), "test_loss": (1.1, 0.0)}
LOSSES = {"train_loss": "training loss", "test_loss": "test loss"}
STUCK = 0.9  # a loss above this share of a guess's has not moved
VERDICTS = {"yes": "held", "no": "failed"}  # in the JSON; any other answer is "not shown"


class Outcome(NamedTuple):
    answer: str  # "yes", "no", "tie", "neither" (of the two learned) or "unclear"
    evidence: str  # the numbers, as a sentence
    plainly: str  # the finding, for a demo that has no words of its own for this answer


Claims = Iterator[Record]


def claim(outcome: Outcome, yes: str, try_next: str = "", **others: str) -> Record:
    """What was "found", with its "evidence", "why", "try", the "claim" tested and its "verdict".

    `others` has texts for other answers: no, tie, neither or unclear. `close` is for both a tie and
    an unclear result.
    """
    close = dict.fromkeys(("tie", "unclear"), others["close"]) if "close" in others else {}
    text = (close | others | {"yes": yes}).get(outcome.answer, outcome.plainly)
    (found, why), (hoped, _) = _first_sentence(text), _first_sentence(yes)
    tested = {"claim": hoped, "verdict": VERDICTS.get(outcome.answer, "not shown")}
    return tested | {"found": found, "evidence": outcome.evidence, "why": why, "try": try_next}


def _first_sentence(text: str) -> tuple[str, str]:
    first, stop, rest = text.partition(". ")
    return first + stop.strip(), rest


def on_every_seed(by_seed: Iterable[bool], evidence: str) -> Outcome:
    """Yes or no only if all seeds agree. Give `state` a text for both."""
    votes = list(by_seed)
    if any(votes) and not all(votes):
        return Outcome("unclear", evidence, "The seeds disagree here, so this run cannot say.")
    return Outcome("yes" if all(votes) else "no", evidence, "This run does not bear that out.")


def beats(first: Record, second: Record, key: str = "train_loss") -> Outcome:
    """Does the first network end with a clearly lower loss than the second?"""
    ahead, behind = sorted((first, second), key=lambda net: median(finals(net, key)))
    low, high = finals(ahead, key), finals(behind, key)
    classifies = "test_accuracy" in ahead["runs"][0]["epochs"][-1]
    factor, gap = LEADS["train_loss" if classifies else key]
    lower, higher, both = median(low), median(high), f'"{first["name"]}" and "{second["name"]}"'
    evidence = f"{_ending(first, key)}, and {_ending(second, key)}."
    factor = math.sqrt(factor) if len(low) >= 3 else factor  # three seeds that agree are evidence
    if lower >= STUCK * ahead.get("guess", math.inf):
        return Outcome("neither", evidence, f"{both} both fail to learn.")
    if higher < 1.02 * lower or (higher - lower <= gap and lower < gap):  # or both fit the data
        return Outcome("tie", evidence, f"{both} train equally well.")
    if low[-1] >= high[0]:
        doubt = "Which one is ahead depends on the seed."
    elif higher <= factor * lower or higher - lower <= gap:
        doubt = "So small a difference can be chance."
    elif len(low) == 1 and higher < math.inf and _lead_changed_hands(ahead, behind, key):
        doubt = "The lead still changed hands in the last epochs."
    else:
        plainly = f'"{ahead["name"]}" trains better than "{behind["name"]}".'
        return Outcome("yes" if ahead is first else "no", evidence, plainly)
    return Outcome("unclear", evidence, f"There is no clear winner between {both}. {doubt}")


def _ending(network: Record, key: str) -> str:
    loss = spread(finals(network, key))
    how = loss if loss.startswith("diverged") else f"ends at a {LOSSES[key]} of {loss}"
    return f'"{network["name"]}" {how}'


def _lead_changed_hands(ahead: Record, behind: Record, key: str) -> bool:
    """In the last quarter of the run. One seed's only witnesses are its earlier epochs."""
    epochs = list(zip(ahead["runs"][0]["epochs"], behind["runs"][0]["epochs"], strict=True))
    return any(ours[key] >= theirs[key] for ours, theirs in epochs[3 * len(epochs) // 4 :])


def finals(network: Record, key: str = "train_loss") -> list[float]:
    """Each seed's figure in its last epoch, sorted. A run that diverged counts as the worst."""
    worst = math.inf if key.endswith("loss") else 0.0
    values = [math.nan if run["diverged"] else run["epochs"][-1][key] for run in network["runs"]]
    return sorted(worst if math.isnan(value) else value for value in values)
