"""Measure one batch: each layer's sizes, and the factors on the gradient's way between them."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from .. import nn
from ..core.backend import move
from ..core.creation import zeros_like
from ..core.tensor import constant
from ..ops.losses import cross_entropy
from .factors import (
    SMALLEST,
    Factor,
    enters_from_the_side,
    factors_along,
    grouped,
    is_in_range,
    strain,
)
from .flow import Flow, Leg
from .judge import judged
from .layers import Layer, Layers
from .reasons import explained
from .recording import Recording
from .rows import Runs, rows_of
from .running import Loss, untouched
from .steps import Step, rms
from .units import by_unit, cosines, joined, stuck_shares


def probe(model: nn.Module, x: Any, y: Any, loss: Loss = cross_entropy) -> Layers:
    """Run loss(model(x), y) forward and backward, and measure each weight layer as it runs.

    x may be a tuple or a dict of several inputs. The last entry is the output layer. Gradients,
    running statistics and the random state stay as they were. The model runs in the mode it is in,
    training or evaluation.

    >>> from tinyres import manual_seed, models, randint, randn
    >>> manual_seed(0)
    >>> net = models.MLP(8, 3, depth=30, width=64, init=nn.init.xavier_normal_)
    >>> first, *_, last_hidden, _ = probe(net, randn(16, 8), randint(3, (16,)))
    >>> first.gradient_rms < last_hidden.gradient_rms / 1000
    True
    """
    with measuring(model, x, y, loss) as run:
        return measured(run)


def distributions(model: nn.Module, x: Any, y: Any, loss: Loss = cross_entropy) -> Layers:
    """`probe`'s rows with the values themselves, as for histograms."""
    with measuring(model, x, y, loss) as run:
        return measured(run, with_values=True)


@contextmanager
def measuring(model: nn.Module, x: Any, y: Any, loss: Loss) -> Iterator[Recording]:
    """A run. Its gradients come when they are first read, so read them inside."""
    with untouched(model):
        run = Recording(model, x, y, loss)
        if run.layers:
            run.loss._tracked_node()  # raises if the loss has no graph
        yield run


def measured(run: Recording, with_values: bool = False) -> Layers:
    return with_statuses(_layer(run, *row, with_values) for row in rows_of(run).items())


def _layer(run: Recording, row: Layer, runs: Runs, with_values: bool = False) -> Layer:
    step, ends = runs[0][0], [end.output for _, end in runs]
    weight, parameter = step.weight, run.parameters[row.parameter]
    assert weight is not None
    h, weight_rms = joined(ends), rms(parameter)
    (cosine, token_cosine), (saturated, dead) = cosines(run, h, step), stuck_shares(run, runs)
    row = replace(
        row,
        activation_rms=rms(constant(h)),
        gradient_rms=math.hypot(*map(run.gradient_rms, ends)) / math.sqrt(len(ends)),
        weight_rms=weight_rms,
        weight_gradient_rms=run.gradient_rms(parameter),
        fan_in_variance=math.prod(weight.shape[1:]) * weight_rms * weight_rms,
        cosine=cosine,
        token_cosine=token_cosine,
        saturated_share=saturated,
        dead_share=dead,
    )
    if not with_values:
        return row
    grads = joined([zeros_like(end) if (g := run.gradient(end)) is None else g for end in ends])
    values, grads = (by_unit(each, step).copy() for each in (h, grads))
    matrix = np.array(move(weight.array, "cpu")).reshape(len(weight), -1)
    return replace(row, activations=values, gradients=grads, weight=matrix)


def with_statuses(layers: Iterable[Layer]) -> Layers:
    """A zero is an underflow only if a signal faded before it, in the order of computing.

    Otherwise it is exact, as behind a zeroed layer.
    """
    rows, faded = [dict(vars(layer)) for layer in layers], False
    order = [(row, "activation") for row in rows]
    order += [(row, kind) for row in rows[::-1] for kind in ("gradient", "weight_gradient")]
    for row, kind in order:
        size = row[f"{kind}_rms"]
        faded = faded or 0 < size < math.sqrt(SMALLEST)
        status = "ok" if math.isfinite(size) else "overflow"
        row[f"{kind}_status"] = ("underflow" if faded else "zero") if size < SMALLEST else status
        if row["activation_status"] in ("underflow", "overflow"):  # its units only seem stuck
            row.update(saturated_share=0.0, dead_share=0.0, cosine=None, token_cosine=None)
    return Layers(Layer(**row) for row in rows)


def flow_of(run: Recording, ignored: Collection[str] = ()) -> Flow:
    """The way back to a layer is not judged if its parameter's name is among the `ignored`.

    Call it inside `untouched`.
    """
    return explained(judged(unjudged(run, rows_of(run) if run.layers else {}, ignored)))


def unjudged(run: Recording, rows: dict[Layer, Runs], ignored: Collection[str] = ()) -> Flow:
    found: list[Any] = with_statuses(_layer(run, *row) for row in rows.items())
    *layers, output = found or [None]
    if not layers:
        return Flow([], output, [], {}, [])
    ends, signal_factors = [runs[0][1] for runs in rows.values()], []
    if any(layer.activation_status in ("underflow", "overflow") for layer in layers):
        path = _path(run, ends[0], ends[-2])
        signal_factors = factors_along(run, path, lambda a, b: _ratio(b.size, a.size) or None)
    factors, legs = _factors(run, ends[0], ends[-2]), dict(_legs(run, rows, ignored))
    return Flow(layers, output, factors, legs, signal_factors)


def _legs(
    run: Recording, rows: dict[Layer, Runs], ignored: Collection[str]
) -> Iterator[tuple[int, Leg]]:
    """By the number of the layer where each ends."""
    *hidden, (_, [(head, _), *_]) = rows.items()
    numbers = {end: row.layer for row, runs in hidden for _, end in runs}
    for row, [(_, end), *_] in hidden:
        path: list[tuple[Step, Step]] = []
        for step, following in run.links(end):
            if (path and step in numbers) or following.index >= head.index:
                break
            path.append((step, following))
        if not path or row.parameter in ignored:
            continue
        # There may be no later layer that all its paths go through, as in a recurrent network. Then
        # the last one stands for where they meet, and only growth is a fault.
        start = numbers.get(path[-1][1])
        if start or (not row.in_branch and row.layer < len(hidden)):
            may_shrink = not start or any(enters_from_the_side(*link) for link in path)
            has_skip = any(following.fork for _, following in path)
            factors = _factors(run, end, path[-1][1])
            # Where the loss also reads a step directly, more gradient joins. That is no growth.
            is_fed = any(run.meeting.get(step, after) is not after for step, after in path)
            factors = [] if is_fed and strain(factors) > 1 else factors
            yield row.layer, Leg(start or len(hidden), factors, may_shrink, has_skip)


def _path(run: Recording, first: Step, last: Step) -> list[tuple[Step, Step]]:
    return list(takewhile(lambda link: link[1].index <= last.index, run.links(first)))


def _factors(run: Recording, first: Step, last: Step) -> list[Factor]:
    """If some paths go around the last step, what is left over is put down to them."""

    def backward(step: Step, following: Step) -> float | None:
        return _ratio(run.gradient_rms(step.output), run.gradient_rms(following.output))

    path = _path(run, first, last)
    factors, reached = factors_along(run, path, backward), path[-1][1] if path else first
    if reached is last or (rest := backward(reached, last)) is None:
        return factors
    return grouped([*factors, Factor("parallel paths", rest)])


def _ratio(size: float, before: float) -> float | None:
    return size / before if is_in_range(before) and (size == 0 or is_in_range(size)) else None
