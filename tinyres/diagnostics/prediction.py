"""`predict`: the signal, its gradient and the cosine between examples, from formulas alone.

The model's `forward` runs once to show its wiring, with the output of every weight layer blanked,
so that nothing the weights compute is ever seen. interpreter/ then runs the ops on statistics, by
the formulas of theory/. Those read the input's moments, the shapes, and each weight's variance.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from .. import nn
from ..core.tensor import Tensor
from .interpreter.blank import blank_run
from .interpreter.layout import SAMPLE, UNIT, AcrossSamples
from .interpreter.replay import replay
from .interpreter.signals import Context, Link, RandomTensor, host
from .interpreter.weights import copies_in
from .layers import Layer, Layers
from .recording import Recording
from .rows import rows_of
from .running import first_tensor, on_device, untouched
from .steps import Step
from .theory.moments import NoTheory, gradient_of
from .theory.softmax import cross_entropy, through_log_softmax


def band(rms: float, scatter: float, seeds: int = 1) -> tuple[float, float]:
    """Where a measured RMS, or the geometric mean of several, should lie 19 times in 20.

    The prediction is a mean square, which a few large draws hold up. So the typical draw lies below
    it, by a factor e^(-scatter²). That is for one sample. Where a batch's samples stay unalike, or
    the weights are orthogonal, chance averages out, so the band always reaches up to `rms`.
    """
    typical, reach = -(scatter**2), 2 * scatter / math.sqrt(seeds)
    return rms * math.exp(typical - reach), rms * math.exp(max(typical + reach, 0))


def predict(model: nn.Module, x: Any, output_gradient: Any = None) -> Layers:
    """What `probe` should measure on a batch like x, if the weights are freshly drawn.

    x may be a tuple or a dict of several inputs. The gradient is that of the mean cross-entropy,
    unless ∂loss/∂output is given. Where a size is None, the row's `reason` says why.

    >>> from tinyres import manual_seed, models, randn
    >>> manual_seed(0)
    >>> net = models.MLP(256, 10, depth=4, width=256, init=nn.init.xavier_normal_)
    >>> [f"1/{row.activation_rms**-2:.0f}" for row in predict(net, randn(512, 256))[:3]]
    ['1/2', '1/4', '1/8']
    """
    with untouched(model):
        run, top = blank_run(model, x), on_device(model, output_gradient)
        if run is None or (top is not None and top.shape != first_tensor(run.output).shape):
            run = Recording(model, x)  # if the fault was not the blanks', it shows here too
            if top is not None and top.shape != (shape := first_tensor(run.output).shape):
                raise ValueError(f"output_gradient has shape {top.shape}, the output {shape}")
            return _unknown(run, "the model's shapes depend on its values, as in x[x > 0]")
        first, copies = run.inputs[0].output, copies_in(run)
        if not first.ndim or len(first) < 2:
            return _unknown(run, "it needs a batch of two samples or more")
        rows, failure = _interpret(Context(0, copies), run, top)
        if isinstance(failure, AcrossSamples):  # tokens before the batch, or one graph's nodes
            has_tokens = first.ndim > (2 if first.is_floating_point() else 1)
            rows, _ = _interpret(Context(1 if has_tokens else None, copies), run, top)
        return rows


def _unknown(run: Recording, reason: str) -> Layers:
    return Layers(replace(row, reason=reason) for row, _ in rows_of(run))


def _interpret(
    context: Context, run: Recording, top: Tensor | None
) -> tuple[Layers, NoTheory | None]:
    """The rows, and why they have no gradients if they have none."""
    rows = [(row, runs[0][1]) for row, runs in rows_of(run)]
    last = run.made_by.get(first_tensor(run.output), run.inputs[0])
    # Cross-entropy may come in two parts, the first of which ends the model.
    classes = last.settings["dim"] if last.op == "log_softmax" else None
    last = last if classes is None else last.source

    forward: dict[Step, _Summary | NoTheory] = {}
    failure: NoTheory | None = NoTheory("the output does not come from a weight layer")
    for step, x in replay(context, run.steps, {last, *(end for _, end in rows)}):
        forward[step] = x if isinstance(x, NoTheory) else _summary(step, x)
        if step is last:
            failure = x if isinstance(x, NoTheory) else _start_backward(x, top, classes)

    summaries = [found for found in forward.values() if isinstance(found, _Summary)]
    links = {link for summary in summaries for link in summary.links}
    try:
        backward = {} if failure else context.walk_back(links)
    except NoTheory as reason:
        backward, failure = {}, reason
    no_input = NoTheory("the layer does not read the input")
    found = (_row(row, forward.get(end, no_input), backward, failure) for row, end in rows)
    return Layers(found), failure


class _Summary(NamedTuple):
    """What is kept of a row's RandomTensor, whose matrices are large."""

    rms: float
    scatter: float
    cosine: float | None
    units: int
    links: list[Link]


def _summary(step: Step, x: RandomTensor) -> _Summary:
    unit = x.blended().moments
    cosine = min(unit.c / unit.q, 1.0) if unit.q and x.layout.count(SAMPLE) > 1 else None
    links = [signal.link for signal in x.signals if step.output.requires_grad]
    scatter = math.sqrt(unit.finite.variance) / 2
    return _Summary(math.sqrt(unit.q), scatter, cosine, len(x.kinds), links)


def _start_backward(x: RandomTensor, top: Tensor | None, classes: int | None) -> NoTheory | None:
    """`classes` is the axis of the log-softmax that lies between x and `top`, if there is one."""
    layout, signal = x.layout, x.blended()
    given = None if top is None else layout.sorted_out(host(top))
    class_axes = [-1, min(1, len(layout.axes) - 1)] if classes is None else [classes]
    if given is not None and classes is None:
        signal.link.gradient = gradient_of(given)
    elif not layout.axes or not any(layout.holds_all(UNIT, axis) for axis in class_axes):
        return NoTheory("the output has no axis of classes: pass its gradient as output_gradient")
    elif given is None:
        signal.link.gradient = cross_entropy(signal.moments, len(x.kinds), layout.count(SAMPLE))
    else:
        signal.link.gradient = through_log_softmax(signal.moments, given)
    return None


def _row(
    row: Layer, found: Any, backward: dict[Link, tuple[float, float]], failure: NoTheory | None
) -> Layer:
    if isinstance(found, NoTheory):
        return replace(row, reason=str(found))
    row = replace(
        row, activation_rms=found.rms, activation_scatter=found.scatter, cosine=found.cosine
    )
    parts = [backward[link] for link in found.links if link in backward]
    g, variance = sum(g for g, _ in parts) / found.units, max((v for _, v in parts), default=0)
    if failure or not 0 <= g < math.inf:
        return replace(row, reason=str(failure or "the gradient's size is beyond even float64"))
    return replace(row, gradient_rms=math.sqrt(g), gradient_scatter=math.sqrt(variance) / 2)
