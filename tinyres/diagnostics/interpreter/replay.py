"""The walk over a recording's steps. Each gets a RandomTensor, or the reason why it has none."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..steps import Step
from ..theory.finite_size import LARGEST_DRIFT
from ..theory.linear import detach, identity
from ..theory.moments import NoTheory
from . import attention, elementwise, layers, moves, reductions
from .layout import POSITION
from .signals import MOST_PAIRS, Context, RandomTensor, host, no_rule

Rule = Callable[[Context, Step, Sequence[Any]], Any]

RULES_BY_KIND = {"move": moves.move, "norm": reductions.standardize, "pool": reductions.pool}


def replay(context: Context, steps: list[Step], wanted: set[Step]) -> Iterator[tuple[Step, Any]]:
    """Yield each wanted step with its RandomTensor, or with a NoTheory.

    Before the first weight layer a step needs no theory: it is the input, and has its real values.
    """
    results: dict[Step, Any] = {}
    waiting = Counter(parent for step in steps for parent in step.parents)
    for step in steps:
        if not step.depth:
            continue
        try:
            result = _apply(context, step, results)
            if step in wanted:
                result = _settled(context, step, result)
        except NoTheory as reason:
            result = reason.with_traceback(None)
        results[step] = result
        if step in wanted:
            yield step, result
        waiting.subtract(step.parents)
        for done in (each for each in (step, *step.parents) if not waiting[each]):
            results.pop(done, None)


def _apply(context: Context, step: Step, results: dict[Step, Any]) -> Any:
    deep = {parent.output: results[parent] for parent in step.parents if parent.depth}
    values = [deep[x] if x in deep else host(x) for x in step.inputs]
    if attention.is_ignored_by_softmax(step, values[0]):
        return values[0]
    for finder in step.parents[1:]:  # max(dim) picks what an argmax has found
        is_own = finder.op == "argmax" and finder.source is step.source and step.op == "index"
        if is_own and finder.output.shape == step.output.shape and finder.settings["keepdim"]:
            return reductions.reduction(context, finder, values)
    for value in values:
        if isinstance(value, NoTheory):
            raise value
    known = [value for value in values if isinstance(value, np.ndarray)]
    if step.weight is None and any(np.isnan(value).any() for value in known):
        raise NoTheory("a value is NaN, or has left the recorded ops by .item() or NumPy")
    if step.output._version.writes and not step.output.requires_grad:
        raise NoTheory("a tensor outside the graph is changed in place, which cannot be followed")
    rule = _rule_for(context, step, values)
    if rule is None or not step.output.numel():
        raise no_rule(step)
    result = rule(context, step, values)
    is_cut = isinstance(result, RandomTensor) and not step.output.requires_grad  # as under no_grad
    return result.each(detach) if is_cut and result.signals[0].curve is None else result


def _rule_for(context: Context, step: Step, values: list[Any]) -> Rule | None:
    op = step.op
    if step.weight is not None:
        if op.kind == "product":
            return layers.convolution if "window" in step.settings else layers.linear
        return layers.embedding if op.kind == "move" else None
    if op == "matmul":
        is_fixed = any(isinstance(value, np.ndarray) for value in values)
        return reductions.product if is_fixed else attention.product
    if any(isinstance(value, attention.Scores) for value in values):
        return attention.between
    if op == "dropout":
        return elementwise.dropout
    if op.is_elementwise or (op == "reshape" and isinstance(values[0], elementwise.Statistic)):
        return elementwise.elementwise
    if op.kind == "reduction" and (op.is_linear or op == "max"):
        return reductions.reduction
    return RULES_BY_KIND.get(op.kind)


def _settled(context: Context, step: Step, x: Any) -> RandomTensor:
    """A row gets links of its own, which all of its readers go through."""
    if not isinstance(x, RandomTensor):
        raise no_rule(step)
    context.pairs += len(x.signals) * x.layout.count(POSITION) ** 2
    if context.pairs > MOST_PAIRS:
        raise NoTheory("so many layers of this size need too much memory: try a smaller input")
    x = x.each(identity)
    if any(signal.moments.finite.drift > LARGEST_DRIFT for signal in x.signals):
        raise NoTheory(
            "with no norm, an activation such as GELU or SiLU favours large signals, so each "
            "sample drifts to a size of its own"
        )
    return x
