"""Judge the learning rate by trying it, and its neighbours, on copies of the weights."""

import copy
import functools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ... import nn
from ...core.creation import randperm
from ...core.graph import Version
from ...core.tensor import Tensor
from ...optim.optimizer import Optimizer
from ..measure import Loss
from ..watch import untouched
from .report import Finding

STEPS = 40
BATCH = 64
LEARNING = 0.7  # a trial that ends below this share of the loss to beat has clearly learned
STALLED = 0.9  # and one that ends above this share has not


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
        return x, y
    rows = randperm(len(x))[:count].to(x.device)
    return x[rows], None if y is None else y[rows]


def learning_rate(
    model: nn.Module, x: Tensor, y: Any, optimizer: Optimizer, loss: Loss
) -> Finding | None:
    """No formula gives the right rate, but a short run shows when it is decades off.

    Too high: the run does not learn, and one at a lower rate does clearly better.
    Too low: the run stalls even at ten times the rate, which stands for a run ten times as long,
    and one at a still higher rate learns.
    """
    rate = max(group["lr"] for group in optimizer.param_groups)
    start = _loss_after(0, 1.0, model, x, y, optimizer, loss)

    @functools.cache
    def share_left(factor: float) -> float:
        end = _loss_after(STEPS, factor, model, x, y, optimizer, loss)
        return 1 + (end - start) / abs(start) if math.isfinite(end) else math.inf

    def finding(code: str, factor: float, cause: str) -> Finding:
        ends = [start + (share_left(f) - 1) * abs(start) for f in (1, factor)]
        evidence = (
            f"In {STEPS} trial steps from a loss of {start:.3g}, lr={rate:g} ends at "
            f"{ends[0]:.3g} and lr={rate * factor:g} at {ends[1]:.3g}."
        )
        return Finding(code, "optimizer", evidence, cause, f"Use a rate near {rate * factor:g}.")

    if rate == 0:
        cause = "No weight moves. A warm-up that starts from 0 looks like this, and is sound."
        return Finding("learning-rate-too-low", "optimizer", "lr=0.", cause, "Use a rate above 0.")
    if start == 0 or share_left(1) < LEARNING**4:
        return None
    for factor in (10.0**-power for power in range(1, 7)):
        if share_left(factor) < LEARNING * min(share_left(1), 1):
            cause = "Each step overshoots the valley, so the loss rises or the units die."
            return finding("learning-rate-too-high", factor, cause)
        if share_left(1) < math.inf and share_left(factor * 10) <= share_left(factor) < 1.01:
            break  # lower rates only get slower
    if STALLED < share_left(1) < 1 / STALLED and STALLED < share_left(10) < 1 / STALLED:
        for factor in (10.0**power for power in range(2, 9)):
            if share_left(factor) < LEARNING:
                cause = "The steps are too small to change the weights in any reasonable time."
                return finding("learning-rate-too-low", factor, cause)
            if share_left(factor) > 1 / STALLED:
                break
    return None


def _loss_after(
    steps: int, factor: float, model: nn.Module, x: Tensor, y: Any, optimizer: Optimizer, loss: Loss
) -> float:
    """Train at `factor` times the optimizer's rates. Every trial gets the same batches."""
    stepped = [p for group in optimizer.param_groups for p in group["params"]]
    twin = copy.deepcopy(optimizer, {id(p): p for p in stepped})
    for group in twin.param_groups:
        group["lr"] *= factor
    with untouched(model), spare_weights([*model.parameters(), *stepped]):
        x_judged, y_judged = draw(x, y, 4 * BATCH)
        for _ in range(steps):
            x_batch, y_batch = draw(x, y, BATCH)
            value = loss(model(x_batch), y_batch)
            if not math.isfinite(value.item()):
                return math.inf
            twin.zero_grad()
            value.backward()
            twin.step()
        return loss(model(x_judged), y_judged).item()
