"""Ops that look at many values at once: sums, pooling and norms."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..steps import Step
from ..theory import norms, pooling
from ..theory.moments import assume
from .elementwise import Statistic, centred, over_span
from .layout import POSITION, SAMPLE, UNIT, Layout, axis_of
from .moves import in_layout
from .reruns import rerun
from .signals import RandomTensor, Signal, check_positions

FEWEST_UNITS = 8  # for their mean to count as steady


def reduction(step: Step, x: RandomTensor) -> RandomTensor | Statistic:
    """Over positions alone it is pooling. A sum over units or samples is part of a norm."""
    over = [axis % len(x.layout.axes) for axis in np.atleast_1d(step.settings["dim"]).tolist()]
    axes = [() if axis in over else each for axis, each in enumerate(x.layout.axes)]
    keeps_axes = step.output.ndim == len(axes)
    layout = Layout(tuple(each for axis, each in enumerate(axes) if keeps_axes or axis not in over))
    terms = math.prod(x.layout.shape[axis] for axis in over)
    divisor = terms if step.op == "mean" else 1
    if x.layout.count(UNIT, over) == x.layout.count(SAMPLE, over) == 1:
        reads = _one_hot(x).sum(tuple(axis + 1 for axis in over))
        return _pooled(step, x, reads / divisor, layout)
    assume(step.op.is_linear)
    span, unit = _span(x, over), x.blended().moments
    assume(not 1 < span.units < FEWEST_UNITS)
    assume(span.units >= len(x.kinds) or len(x.signals) == 1)
    sums = layout.laid_out(terms / divisor * span.mean(unit.m)[:, None])
    # A mean over the samples keeps what they share in that unit, and so differs from unit to unit.
    chance = unit.C.mean() - unit.m.mean() ** 2 if span.units == 1 else 0
    is_steady = np.mean(unit.m**2) > max(unit.q / 100, 2 * chance)
    return Statistic(sums, x, span, bool(is_steady), terms / divisor)


def pool(step: Step, x: RandomTensor) -> RandomTensor:
    """Pooling an image with one lit pixel shows which outputs read that pixel, and how much."""
    layout = x.layout.with_all(UNIT, -3) if len(x.layout.axes) > 3 else x.layout
    x = in_layout(x, layout)
    assume(layout.count(POSITION, [-2, -1]) == math.prod(layout.shape[-2:]))
    reads = rerun(step, [_one_hot(x).reshape(-1, 1, *layout.shape[-2:]).astype(float)])
    layout = Layout((*layout.axes[:-2], *(axis_of(POSITION, n) for n in step.output.shape[-2:])))
    return _pooled(step, x, reads, layout)


def product(step: Step, a: Any, b: Any) -> RandomTensor:
    """With a known matrix that mixes the positions, such as a graph's edges or a running mean."""
    A, x, axis = (a, b, -2) if isinstance(a, np.ndarray) else (b.mT, a, -1)
    A = A.reshape(-1, *A.shape[-2:])
    assume(isinstance(x, RandomTensor) and x.layout == x.layout.with_all(POSITION, axis))
    layout = x.layout.with_axis(axis, POSITION, A.shape[1])
    assume(layout.shape == step.output.shape and (A[0] == A).all())
    check_positions(A.shape[1])
    return x._replace(layout=layout, signals=[signal.mixed(A[0]) for signal in x.signals])


def _one_hot(x: RandomTensor) -> np.ndarray:
    """For each position, an array with the tensor's axes that is True only there."""
    sizes = [x.layout.count(POSITION, [axis]) for axis in range(len(x.layout.axes))]
    return np.eye(math.prod(sizes), dtype=bool).reshape(-1, *sizes)


def _pooled(step: Step, x: RandomTensor, reads: np.ndarray, layout: Layout) -> RandomTensor:
    A = reads.reshape(x.layout.count(POSITION), -1).T.astype(float)  # (outputs, inputs)
    if step.op.is_linear:
        return x._replace(layout=layout, signals=[signal.mixed(A) for signal in x.signals])
    return x.each(lambda each: pooling.max_pool(each, A > 0))._replace(layout=layout)


def _span(x: RandomTensor, over: Sequence[int]) -> norms.Span:
    samples, positions, units = (x.layout.count(role, over) for role in (SAMPLE, POSITION, UNIT))
    assume(positions in (1, x.layout.count(POSITION)))
    return norms.Span(samples, units, positions > 1)


def standardize(step: Step, x: RandomTensor) -> RandomTensor:
    span, eps = _span(x, step.settings["over"]), step.settings["eps"]
    x = centred(x, span)
    variances = over_span(x, span, [signal.moments.Q.diagonal() for signal in x.signals])
    rules = (partial(norms.divide, std=np.sqrt(each.clip(0) + eps)) for each in variances)
    y = x._replace(signals=[*map(Signal.then, x.signals, rules)])
    return y.each(partial(norms.normalized, span=span))
