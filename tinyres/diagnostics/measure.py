"""Measure one batch: each layer's sizes, and the factors on the gradient's way between them."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from .. import nn
from ..core import constant, fork_rng, manual_seed, no_grad
from ..ops.losses import cross_entropy
from .factors import SMALLEST, enters_from_the_side, factors_between, strain
from .flow import Flow, Stretch
from .judge import judge
from .layers import Layer, Layers
from .reasons import explain
from .recording import Recording
from .rows import Rows, Runs, rows_of
from .running import Loss, spare_weights, untouched
from .steps import Step, host, rms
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
    return with_statuses([_layer(run, *row, with_values) for row in rows_of(run)])


def _layer(run: Recording, row: Layer, runs: Runs, with_values: bool = False) -> Layer:
    step, ends = runs[0][0], [end.output for _, end in runs]
    assert step.weight is not None
    h, parameter = joined(ends), run.parameters[row.parameter]
    row.activation_rms = rms(constant(h))
    row.gradient_rms = math.hypot(*map(run.gradient_rms, ends)) / math.sqrt(len(ends))
    row.weight_rms, row.weight_gradient_rms = rms(parameter), run.gradient_rms(parameter)
    row.fan_in_variance = math.prod(step.weight.shape[1:]) * row.weight_rms * row.weight_rms
    row.cosine, row.token_cosine = cosines(run, h, step)
    row.saturated_share, row.dead_share = stuck_shares(run, runs)
    if with_values:
        row.activations = by_unit(h, step).copy()
        row.gradients = by_unit(joined([*map(run.gradient_or_zeros, ends)]), step).copy()
        row.weight = host(step.weight).reshape(len(step.weight), -1).copy()
    return row


def with_statuses(rows: list[Layer]) -> Layers:
    """A zero is an underflow only if a signal faded before it, in the order of computing.

    Otherwise it is exact, as behind a zeroed layer.
    """
    faded, order = False, [(row, "activation") for row in rows]
    order += [(row, kind) for row in rows[::-1] for kind in ("gradient", "weight_gradient")]
    for row, kind in order:
        size = getattr(row, f"{kind}_rms")
        faded = faded or 0 < size < math.sqrt(SMALLEST)
        low, high = "underflow" if faded else "zero", "ok" if math.isfinite(size) else "overflow"
        setattr(row, f"{kind}_status", low if size < SMALLEST else high)
        if row.is_lost:  # its units only seem stuck
            row.saturated_share, row.dead_share, row.cosine, row.token_cosine = 0.0, 0.0, None, None
    return Layers(rows)


def flow_of(run: Recording, ignored: Collection[str] = ()) -> Flow:
    """The way back to a layer is not judged if its parameter's name is among the `ignored`.

    Call it inside `untouched`.
    """
    return concluded(unjudged(run, rows_of(run) if run.layers else [], ignored))


def tried(model: nn.Module, x: Any, y: Any, loss: Loss, change: Callable[[], object]) -> Flow:
    """The Flow after that change to the weights. It is made to a copy of them."""
    with spare_weights(model.parameters()):
        with fork_rng(), no_grad():
            manual_seed(0)
            change()
        with measuring(model, x, y, loss) as run:
            return flow_of(run)


def concluded(flow: Flow) -> Flow:
    judge(flow)
    if flow.layers:
        explain(flow)
    return flow


def unjudged(run: Recording, rows: Rows, ignored: Collection[str] = ()) -> Flow:
    found: list[Any] = with_statuses([_layer(run, *row) for row in rows])
    *layers, output = found or [None]
    flow = Flow(layers, output, [], {}, [])
    if layers:
        first, last = (runs[0][1] for _, runs in (rows[0], rows[-2]))
        flow.factors = factors_between(run, first, last)
        flow.legs = {leg.layer: leg for leg in _legs(run, rows, ignored)}
        if any(layer.is_lost for layer in layers):
            flow.signal_factors = factors_between(run, first, last, forward=True)
    return flow


def _legs(run: Recording, rows: Rows, ignored: Collection[str]) -> Iterator[Stretch]:
    *hidden, (_, [(head, _), *_]) = rows
    row_at = {end: row for row, runs in hidden for _, end in runs}
    for row, [(_, end), *_] in hidden:
        path: list[tuple[Step, Step]] = []
        for step, following in run.links(end, run.steps[head.index - 1]):
            path.append((step, following))
            if following in row_at:
                break
        if not path or row.parameter in ignored:
            continue
        # There may be no later layer that all its paths go through, as in a recurrent network. Then
        # the last one stands for where they meet, and only growth is a fault.
        start = row_at.get(following, hidden[-1][0])
        if following in row_at or (not row.in_branch and row is not start):
            factors = factors_between(run, end, following)
            # The way into a branch may well start small or at 0, by design.
            may_shrink = following not in row_at or any(enters_from_the_side(*x) for x in path)
            # Where the loss also reads a step directly, more gradient joins. That is no growth.
            may_grow = any(run.meeting.get(step, after) is not after for step, after in path)
            factors = [] if (may_grow if strain(factors) > 1 else may_shrink) else factors
            has_skip = any(after.fork for _, after in path)
            yield Stretch(row.name, row.layer, start.name, start.layer, factors, has_skip)
