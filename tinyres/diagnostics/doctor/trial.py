"""Judge the learning rate by trying it, and its neighbours, on copies of the weights."""

import copy
import functools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ... import nn
from ...core.creation import randperm
from ...core.graph import Version
from ...core.tensor import Tensor
from ...optim.optimizer import Optimizer
from ..measure import Loss
from ..watch import untouched
from .recording import norm
from .report import Finding, Report

STEPS = 40
BATCH = 64
DECADES = 9  # how far from the given rate to search
LEARNING = 0.7  # a trial that ends below this share of the loss to beat has clearly learned
STALLED = 0.9  # and one that ends above this share has not
GENTLE = 0.1  # steps that add up to less than this share of the weights have not overshot


class Trial(NamedTuple):
    loss: float
    blind_loss: float = math.nan  # if every sample got the mean output: the loss of a guess
    moved: float = math.inf  # ‖the change of the weights‖/‖the weights‖


@contextmanager
def spare_weights(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Inside, each parameter holds a copy of its numbers and no gradient. Then its own return.

    Unlike a deep copy of the model, this works whatever else the model holds.
    """
    saved = [(p, p.array, p._version, p._grad) for p in set(parameters)]
    try:
        for p, array, _, _ in saved:
            p.array, p._version, p._grad = array.copy(), Version(), None
        yield
    finally:
        for p, array, version, grad in saved:
            p.array, p._version, p._grad = array, version, grad


def draw(x: Tensor, y: Any, count: int) -> tuple[Tensor, Any]:
    """At most that many samples, at random. If x and y do not pair up row by row, all of them."""
    if len(x) <= count or not (y is None or (isinstance(y, Tensor) and y.shape[:1] == x.shape[:1])):
        return x.clone(), y  # a model may write to its input
    rows = randperm(len(x))[:count].to(x.device)
    return x[rows], None if y is None else y[rows]


def learning_rate(model: nn.Module, x: Tensor, y: Any, optimizer: Optimizer, loss: Loss) -> Report:
    """No formula gives the right rate, but a short run shows when it is decades off.

    Sound: the run ends at half the loss of a guess. So does that of a model already trained.
    Too high: a run at a lower rate does clearly better.
    Too low: the run stalls even at ten times the rate, which stands for a run ten times as long,
    and one at a still higher rate learns.
    """
    rate = max(group["lr"] for group in optimizer.param_groups)
    if rate == 0:
        cause = "No weight moves. A warm-up that starts from 0 looks like this, and is sound."
        return Report([Finding("learning-rate-too-low", "optimizer", "lr=0.", cause, "Raise it.")])
    start, guess, _ = _train(model, x, y, optimizer, loss, 0, 1.0)

    @functools.cache
    def at(decades: int) -> Trial:
        return _train(model, x, y, optimizer, loss, STEPS, 10.0**decades)

    def left(decades: int) -> float:
        """The loss at the end, as a share of that at the start. A loss may be negative."""
        return 1 + (at(decades).loss - start) / abs(start)

    def verdict(code: str, decades: int, cause: str) -> Report:
        onward = 1 if decades > 0 else -1
        while abs(decades) < DECADES and left(decades + onward) < LEARNING * left(decades):
            decades += onward
        better = rate * 10.0**decades
        evidence = (
            f"In {STEPS} trial steps from a loss of {start:.3g}, lr={rate:g} ends at "
            f"{at(0).loss:.3g} and lr={better:g} at {at(decades).loss:.3g}."
        )
        return Report([Finding(code, "optimizer", evidence, cause, f"Use a rate near {better:g}.")])

    note = f"In {STEPS} trial steps the loss went from {start:.3g} to {at(0).loss:.3g}."
    if not 0 < abs(start) < math.inf or 0 <= at(0).loss < min(guess, at(0).blind_loss) / 2:
        return Report([], [note])
    to_beat = 1.0 if left(0) > 2 else LEARNING * min(left(0), 1)
    for decades in range(-1, -DECADES, -1):
        if at(decades + 1).moved < GENTLE:
            break
        if left(decades) < to_beat:
            cause = "Each step overshoots the valley, so the loss rises or the units die."
            return verdict("learning-rate-too-high", decades, cause)
    if left(0) > STALLED and STALLED < left(1) < 1 / STALLED:
        for decades in range(2, DECADES):
            if left(decades) < (LEARNING if decades == 2 else STALLED):  # far off, any gain will do
                cause = "The steps are too small to change the weights in any reasonable time."
                return verdict("learning-rate-too-low", decades, cause)
            if left(decades) > 1 / STALLED:
                break
    if left(0) > STALLED:
        note += " That is slow or worse, but no other rate did clearly better."
    return Report([], [note])


def _train(
    model: nn.Module, x: Tensor, y: Any, optimizer: Optimizer, loss: Loss, steps: int, factor: float
) -> Trial:
    """Train at `factor` times the optimizer's rates. Every trial gets the same batches."""
    stepped = [p for group in optimizer.param_groups for p in group["params"]]
    originals = [p.detach() for p in stepped]
    twin = copy.deepcopy(optimizer, {id(p): p for p in stepped})
    for group in twin.param_groups:
        group["lr"] *= factor
    with untouched(model), spare_weights([*model.parameters(), *stepped]):
        x_judged, y_judged = draw(x, y, 4 * BATCH)
        for _ in range(steps):
            x_batch, y_batch = draw(x, y, BATCH)
            value = loss(model(x_batch), y_batch)
            if not math.isfinite(value.item()):
                return Trial(math.inf)
            twin.zero_grad()
            value.backward()
            twin.step()

        output, blind = model(x_judged), math.nan
        end = loss(output, y_judged).item()
        if isinstance(output, Tensor) and output.ndim:
            blind = loss(output.mean(0, keepdim=True).expand(output.shape), y_judged).item()
        change = math.hypot(*(norm(p - old) for p, old in zip(stepped, originals, strict=True)))
        size = math.hypot(*map(norm, originals)) or 1.0
    return Trial(end, blind, change / size) if math.isfinite(end) else Trial(math.inf)
