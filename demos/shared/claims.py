"""Judge a claim by the numbers of this run: it "held", it "failed", or it was "not shown"."""

import math
from collections.abc import Sequence
from statistics import median

from .terminal import number
from .training import Record
from .trials import finals


def judge(claim: str, by_seed: Sequence[bool], evidence: str) -> Record:
    """A claim holds or fails only if every seed agrees."""
    verdict = "held" if all(by_seed) else "not shown" if any(by_seed) else "failed"
    return {"claim": claim, "verdict": verdict, "evidence": evidence}


def beats(
    claim: str,
    winner: Record,
    loser: Record,
    key: str = "train_loss",
    by: float = 1.5,
    gap: float = 0.05,
) -> Record:
    """The claim that one network ends with a lower loss than another.

    A lead counts if the medians differ by that factor and that gap, and the seeds' ranges do not
    overlap. The gap is there because 0.01 against 0.04 is only the luck of the last few batches.
    """

    def leads(low: list[float], high: list[float]) -> bool:
        return low[-1] < high[0] and max(by * median(low), median(low) + gap) < median(high)

    first, second = finals(winner, key), finals(loser, key)
    lost = leads(second, first) or first[0] == math.inf
    verdict = "held" if leads(first, second) else "failed" if lost else "not shown"
    what = {"train_loss": "Training loss", "test_loss": "Held-out loss"}[key]
    evidence = f'{what} {spread(first)} for "{winner["name"]}", '
    evidence += f'{spread(second)} for "{loser["name"]}".'
    if verdict == "not shown":
        evidence += " Neither has a clear lead."
    return {"claim": claim, "verdict": verdict, "evidence": evidence}


def stalls(claim: str, network: Record, classes: int) -> Record:
    """The claim that a network stays within a tenth of ln(classes), the loss of an even guess."""
    losses, guess = finals(network), math.log(classes)
    evidence = f"Training loss {spread(losses)}; an even guess scores {number(guess)}."
    return judge(claim, [0.9 * guess < loss < 1.1 * guess for loss in losses], evidence)


def diverges(claim: str, network: Record) -> Record:
    losses = finals(network)
    return judge(claim, [loss == math.inf for loss in losses], f"Training loss {spread(losses)}.")


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there are several."""
    middle, low, high = (
        "diverged" if value == math.inf else number(value)
        for value in (median(values), min(values), max(values))
    )
    return middle if low == high else f"{middle} ({low} to {high})"
