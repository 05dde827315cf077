"""`predict`: the signal, its gradient and the cosine between examples, from formulas alone.

The model's `forward` runs once to show its wiring, with the output of every weight layer blanked,
so that nothing the weights compute is ever seen. Its steps are then replayed on statistics: each
gets a RandomTensor from a rule of interpreter/, or the reason why it has none. The rules use the
formulas of theory/, which read the input's moments, the shapes, and each weight's variance.
"""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from .. import nn
from ..core import manual_seed
from .interpreter import attention, elementwise, layers, moves, reductions
from .interpreter.layers import Context
from .interpreter.layout import POSITION, SAMPLE, UNIT, AcrossSamples
from .interpreter.reruns import blank_run
from .interpreter.signals import RandomTensor, walk_back
from .interpreter.weights import copies_in
from .layers import Layer, Layers, Rows, rows_of
from .recording import Recording
from .running import first_tensor, on_device, untouched
from .steps import Step, host
from .theory import linear
from .theory.moments import Gradient, NoTheory, assume, checked, gradient_of
from .theory.softmax import cross_entropy, through_log_softmax

LARGEST_DRIFT = 3.5  # of the samples' sizes: see FiniteSize
MOST_PAIRS = 150_000_000  # of positions, in all layers together: about 1.2 GB for the way back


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
    x = checked(_replay(context, run.steps, rows, last if classes is None else last.source))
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


def _replay(context: Context, steps: list[Step], rows: Rows, last: Step) -> Any:
    """Fill in the rows' activations, and return what stands for the last step.

    Before the first weight layer a step needs no theory: it is the input, and has its real values.
    """
    ending_at = defaultdict(list)
    for row, [(_, end), *_] in rows:
        ending_at[end].append(row)
        row.reason = None if end.depth else "the layer does not read the input"
    results: dict[Step, Any] = {}
    waiting = Counter([last, *(parent for step in steps for parent in step.parents)])
    for step in (step for step in steps if step.depth):
        try:
            results[step] = _apply(context, step, results)
            for row in ending_at[step]:
                results[step] = _reporting_to(row, context, step, results[step])
        except NoTheory as reason:
            reason.args = (str(reason) or f"the theory has no rule for this use of '{step.op}'",)
            results[step] = reason.with_traceback(None)
            for row in ending_at[step]:
                row.reason = str(reason)
        waiting.subtract(step.parents)
        for done in (each for each in (step, *step.parents) if not waiting[each]):
            results.pop(done, None)
    return results.get(last)


def _apply(context: Context, step: Step, results: dict[Step, Any]) -> Any:
    deep = {parent.output: results[parent] for parent in step.parents if parent.depth}
    values: list[Any] = [deep[x] if x in deep else host(x) for x in step.inputs]
    if attention.is_ignored_by_softmax(step, values[0]):
        return values[0]
    for finder in step.parents[1:] if isinstance(values[0], RandomTensor) else ():
        is_own = finder.op == "argmax" and finder.source is step.source and step.op == "index"
        if is_own and finder.output.shape == step.output.shape and finder.settings["keepdim"]:
            return reductions.reduction(finder, values[0])  # max(dim) picks what an argmax found
    values = [checked(value) for value in values]
    known = [x for x in values if isinstance(x, np.ndarray) and step.weight is None]
    has_nan = any(np.isnan(value).any() for value in known)
    assume(not has_nan, "a value is NaN, or has left the recorded ops by .item() or NumPy")
    is_followed = step.output.requires_grad or not step.output._version.writes
    assume(is_followed, "a tensor outside the graph is changed in place, which cannot be followed")
    assume(step.output.numel())
    result = _by_rule(context, step, values)
    is_cut = isinstance(result, RandomTensor) and not step.output.requires_grad  # as under no_grad
    return result.each(linear.detach) if is_cut and result.signals[0].curve is None else result


def _by_rule(context: Context, step: Step, values: list[Any]) -> Any:
    op, x = step.op, values[0]
    if step.weight is not None:
        return layers.layer(context, step, values)
    if op == "matmul":
        is_fixed = any(isinstance(value, np.ndarray) for value in values)
        return reductions.product(step, *values) if is_fixed else attention.product(step, *values)
    if any(isinstance(value, attention.Scores) for value in values):
        return attention.between(step, values)
    if op == "dropout" and isinstance(x, RandomTensor):
        return x.each(lambda each: linear.dropout(each, step.settings["p"], len(x.kinds)))
    if op.is_elementwise or (op == "reshape" and isinstance(x, elementwise.Statistic)):
        return elementwise.elementwise(step, values)
    if op.kind == "move":
        return moves.move(step, values)
    assume(isinstance(x, RandomTensor))
    if op.kind in ("norm", "pool"):
        return reductions.pool(step, x) if op.kind == "pool" else reductions.standardize(step, x)
    assume(op.kind == "reduction" and (op.is_linear or op == "max"))
    return reductions.reduction(step, x)


def _reporting_to(row: Layer, context: Context, step: Step, x: RandomTensor) -> RandomTensor:
    """The same tensor. The row gets its size now, and its gradient's when that comes back."""
    assume(isinstance(x, RandomTensor))
    context.pairs += len(x.signals) * x.layout.count(POSITION) ** 2
    assume(context.pairs <= MOST_PAIRS, "so many layers need too much memory: try a smaller input")
    if any(signal.moments.finite.drift > LARGEST_DRIFT for signal in x.signals):
        raise NoTheory(
            "with no norm, an activation such as GELU or SiLU favours large signals, so each "
            "sample drifts to a size of its own"
        )
    unit, units = x.blended().moments, len(x.kinds)
    row.activation_rms, row.activation_scatter = math.sqrt(unit.q), unit.finite.scatter
    row.cosine = min(unit.c / unit.q, 1.0) if unit.q and x.layout.count(SAMPLE) > 1 else None
    row.gradient_rms = row.gradient_scatter = 0.0

    def backward(d: Gradient) -> Gradient:  # once for each kind of unit
        assume(0 <= d.g < math.inf, "the gradient is beyond even float64")
        row.gradient_rms = math.hypot(row.gradient_rms, math.sqrt(d.g / units))
        row.gradient_scatter = max(row.gradient_scatter, d.finite.scatter)
        return d

    return x.each(lambda each: (each, [backward])) if step.output.requires_grad else x
