"""`predict`: the signal, its gradient and the cosine between examples, from formulas alone.

The model's `forward` runs once to show its wiring, with the output of every weight layer blanked,
so that nothing the weights compute is ever seen. interpreter/ then runs the ops on statistics, by
the formulas of theory/. Those read the input's moments, the shapes, and each weight's variance.
"""

import math
from typing import Any

from .. import nn
from ..core import manual_seed
from .interpreter.blank import blank_run
from .interpreter.layers import Context
from .interpreter.layout import SAMPLE, UNIT, AcrossSamples
from .interpreter.replay import replay
from .interpreter.signals import RandomTensor, walk_back
from .interpreter.weights import copies_in
from .layers import Layers, Rows, rows_of
from .recording import Recording
from .running import first_tensor, on_device, untouched
from .steps import host
from .theory.moments import NoTheory, assume, gradient_of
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
            return _without(rows_of(run), "the model's shapes depend on its values, as in x[x > 0]")
        first, copies = run.inputs[0].output, copies_in(run)
        if not first.ndim or len(first) < 2:
            return _without(rows_of(run), "it needs a batch of two samples or more")
        # If no samples lie along the first axis, tokens come before the batch, or a graph's nodes.
        has_tokens = first.ndim > (2 if first.is_floating_point() else 1)
        for sample_axis in (0, 1 if has_tokens else None):
            try:
                _interpret(Context(sample_axis, copies), run, rows := rows_of(run), top)
                return Layers(row for row, _ in rows)
            except NoTheory as failure:
                found = _without(rows, str(failure))
                if not isinstance(failure, AcrossSamples):
                    break
        return found


def _without(rows: Rows, reason: str) -> Layers:
    """With no gradients. The activations before the obstacle keep their numbers."""
    for row, _ in rows:
        row.gradient_rms, row.gradient_scatter, row.reason = None, None, row.reason or reason
    return Layers(row for row, _ in rows)


def _interpret(context: Context, run: Recording, rows: Rows, top: Any) -> None:
    """Forward to the output, and back from the gradient there."""
    manual_seed(0)  # attention's means are over draws, always the same ones
    last = run.made_by.get(first_tensor(run.output), run.inputs[0])
    # Cross-entropy may come in two parts, the first of which ends the model.
    classes = last.settings["dim"] if last.op == "log_softmax" else None
    x = replay(context, run.steps, rows, last if classes is None else last.source)
    if isinstance(x, NoTheory):
        raise x
    assume(isinstance(x, RandomTensor), "the output does not come from a weight layer")

    layout, output = x.layout, x.blended()
    given = None if top is None else layout.sorted_out(host(top))
    class_axes = [-1, min(1, len(layout.axes) - 1)] if classes is None else [classes]
    if given is not None and classes is None:
        gradient = gradient_of(given)
    elif not layout.axes or not any(layout.holds_all(UNIT, axis) for axis in class_axes):
        raise NoTheory("the output has no axis of classes: pass its gradient as output_gradient")
    elif given is None:
        gradient = cross_entropy(output.moments, len(x.kinds), layout.count(SAMPLE))
    else:
        gradient = through_log_softmax(output.moments, given)
    walk_back(output, gradient)
