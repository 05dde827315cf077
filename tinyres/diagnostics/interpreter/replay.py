"""The walk over a recording's steps. Each gets a RandomTensor, or the reason why it has none."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ..layers import Layer, Rows
from ..steps import Step, host
from ..theory import linear
from ..theory.finite_size import LARGEST_DRIFT
from ..theory.moments import Gradient, NoTheory, assume
from . import attention, elementwise, layers, moves, reductions
from .layers import Context
from .layout import POSITION, SAMPLE
from .signals import RandomTensor

MOST_PAIRS = 150_000_000  # of positions, in all layers together: about 1.2 GB for the way back


def replay(context: Context, steps: list[Step], rows: Rows, last: Step) -> Any:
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
    for value in values:
        if isinstance(value, NoTheory):
            raise value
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
