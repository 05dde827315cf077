"""Attention, however it is written: q·kᵀ, then scales and masks, a softmax, and a product with v.

The steps between the two products are only noted, as a Curve. The second product applies the whole
rule, which runs them on scores of its own drawing.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..steps import Step
from ..theory import softmax
from ..theory.moments import assume
from .layout import POSITION, UNIT, Layout
from .moves import in_layout
from .reruns import Curve, rerun
from .signals import RandomTensor


class Scores(NamedTuple):
    q: RandomTensor
    k: RandomTensor
    curve: Any = None  # what has become of q·kᵀ since


def product(step: Step, a: Any, b: Any) -> Scores | RandomTensor:
    if isinstance(a, RandomTensor):
        return Scores(_with_tokens_along(a, -2), _with_tokens_along(b, -1))
    assume(isinstance(a, Scores) and a.curve)
    q, k, v = a.q, a.k, _with_tokens_along(b, -2)
    shared = q.origins & k.origins or (q.origins | k.origins) & v.origins
    assume(not shared, "attention's queries, keys and values do not each have their own weights")
    heads = max(q, v, key=lambda x: x.layout.count(UNIT, range(len(x.layout.axes) - 2))).layout
    layout = Layout((*heads.axes[:-2], q.layout.axes[-2], v.layout.axes[-1]))
    assume(layout.shape == step.output.shape)
    rule = partial(softmax.attention, curve=a.curve, head_width=q.layout.shape[-1])
    y = q.blended().then(rule, k.blended(), v.blended())
    return RandomTensor(layout, [y], np.zeros(layout.count(UNIT), int), v.origins)


def _with_tokens_along(x: Any, axis: int) -> RandomTensor:
    """Any other positions count as heads: those that share a key, or the windows of an image."""
    assume(isinstance(x, RandomTensor))
    layout = x.layout.with_all(POSITION, axis)
    assume(x.layout.count(UNIT, [axis]) == 1 < x.layout.count(UNIT, [-2, -1]))
    return in_layout(x, layout)


def is_ignored_by_softmax(step: Step, first: Any) -> bool:
    """Whether one number is taken from all of a query's scores, such as the largest of them."""
    is_shift = isinstance(first, Scores) and step.op == "sub" and step.inputs[1].shape[-1:] == (1,)
    return is_shift and all(each.op != "softmax" for each in step.since_layer())


def between(step: Step, values: Sequence[Any]) -> Scores:
    """A step whose input is the scores, or the weights that the softmax has made of them."""
    scores, *others = [x for x in values if not isinstance(x, np.ndarray)]
    shape, size = (1, *step.output.shape), step.source.output.shape[-2:]
    assume(not others and shape[-2:] == size)
    if step.op.kind == "move":  # which may only rearrange the samples and the heads
        ids = np.arange(np.prod(size)).reshape(size)
        assume(len(values) == 1)
        assume((rerun(step, [np.broadcast_to(ids, step.inputs[0].shape)]) == ids).all())
        return scores
    is_within = step.op == "softmax" and step.settings["dim"] >= step.output.ndim - 2
    assume(is_within or step.op.is_elementwise or step.op == "dropout")
    # A mask may differ from sample to sample, or from head to head. Each draw takes one.
    picks = np.linspace(0, np.prod(shape[:-2]) - 1, softmax.draws(*size)).round().astype(int)
    at = np.unravel_index(picks, shape[:-2])
    values = [np.broadcast_to(x, shape)[at] if getattr(x, "ndim", 0) > 2 else x for x in values]
    return scores._replace(curve=Curve(step, values))
