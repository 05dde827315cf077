"""What training is doing. A run is judged by its loss, never by the rules for fresh weights."""

import math
from collections.abc import Sequence
from statistics import fmean

BLOWN_UP = 3  # times the first loss. One batch's loss seldom differs from another's by that much
TOO_EARLY = 20  # steps. Until then, a loss that hardly moves means nothing
HALVES_WITHIN = 100  # steps: at least that pace is "learning". A sound MLP takes 20 on the digits
LEARNED, NO_PROGRESS = 0.1, 0.95  # shares of the first loss that are left


def training_state(losses: Sequence[float], guess: float | None = None) -> tuple[str, str]:
    """From the loss of every step: one word, and a sentence that says what the loss did.

    The word is "learning", "slow", "stuck" or "diverged", or "starting" if it is too early to tell.
    `guess` is the loss of blind guessing, ln(classes): to come down to it is to learn nothing.

    >>> training_state([2.4, 712.0])
    ('diverged', 'Training diverged: the loss went from 2.4 to 712 by step 2.')
    """
    if not losses:
        return "starting", "No step has been taken."
    steps, first = len(losses), losses[0]
    if not math.isfinite(losses[-1]):
        how = f"went from {first:.3g} to" if steps > 1 else "was"
        return "diverged", f"Training diverged: the loss {how} inf or NaN by step {steps}."
    last = fmean(losses[-min(10, steps // 4 + 1) :])  # one batch's loss is noisy
    last = losses[-1] if losses[-1] > BLOWN_UP * abs(first) else last
    course = f"the loss went from {first:.3g} to {last:.3g} by step {steps}"
    if last - first > (BLOWN_UP - 1) * abs(first):
        return "diverged", f"Training diverged: {course}."
    if max(losses) - first > 10 * abs(first):
        course += f", after a jump to {max(losses):.3g}"

    start = min(first, guess or math.inf)
    left = 1 - (start - last) / (abs(start) or 1)  # the share of it that is left, if it is positive
    on_pace = max(0.5 ** (steps / HALVES_WITHIN), LEARNED) if steps >= TOO_EARLY else 1 / 2
    if left < on_pace:
        return "learning", f"The network is learning: {course}."
    if steps < TOO_EARLY:
        return "starting", f"It is too early to tell: {course}."
    if left < NO_PROGRESS:
        return "slow", f"Learning is slow: {course}."
    floor = f" Guessing gives {guess:.3g}." if guess else ""
    return "stuck", f"Training is stuck: {course}.{floor}"
