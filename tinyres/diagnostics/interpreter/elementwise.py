"""Elementwise ops. Each is one of three things: one more step of an activation, a sum or product of
independent signals or constants, or part of a norm that is written out.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..steps import Step
from ..theory import linear, norms
from ..theory.activations import activation
from ..theory.moments import NoTheory, assume
from .layout import POSITION, Layout, axis_of
from .moves import combined, in_layout, paired
from .reruns import Curve, affine_form, rerun
from .signals import RandomTensor, Signal, known


class Statistic(NamedTuple):
    """A sum over many units or samples, or a function of one: part of a norm that is written out.

    If it is steady, it acts as a constant. If not, it can only centre the signal that it is `of`.
    """

    values: np.ndarray
    of: RandomTensor
    span: norms.Span
    is_steady: bool
    means: float  # how many times the mean it is, or 0 if it is no multiple


def elementwise(step: Step, values: Sequence[Any]) -> RandomTensor | Statistic:
    tensors = [value for value in values if isinstance(value, RandomTensor)]
    statistics = [value for value in values if isinstance(value, Statistic)]
    plain = [value.values if isinstance(value, Statistic) else value for value in values]
    if not tensors:
        first, is_steady = statistics[0], all(each.is_steady for each in statistics)
        is_divided = step.op == "div" and first is values[0] and np.ndim(plain[1]) == 0
        means = first.means / float(plain[1]) if is_divided and plain[1] else 0
        means = first.means if step.op.is_rearrangement else means
        return Statistic(rerun(step, plain), first.of, first.span, is_steady, means)
    x = tensors[0]
    for each in statistics:
        is_own_mean = each.means == 1 and each.of.signals == x.signals
        if step.op == "sub" and each is values[1] and is_own_mean:
            return centred(x, each.span)
        is_negligible = step.op == "sub" and each.span.units > 1
        is_in_norm = each.of.origins & x.origins and (each.is_steady or is_negligible)
        assume(is_in_norm, "a sum over the units or samples is used as a signal, not to normalize")

    layout = _common_layout(step, tensors)
    plain = [_simplest(x) if isinstance(x, np.ndarray) else in_layout(x, layout) for x in plain]
    y = _activation(step, plain) or _arithmetic(step, plain)
    if statistics and step.op in ("mul", "div"):
        return y.each(partial(norms.normalized, span=statistics[0].span))
    return y


def centred(x: RandomTensor, span: norms.Span) -> RandomTensor:
    means = over_span(x, span, [signal.moments.m for signal in x.signals])
    rules = (partial(norms.centre, span=span, mean=mean) for mean in means)
    return x._replace(signals=[*map(Signal.then, x.signals, rules)])


def over_span(x: RandomTensor, span: norms.Span, values: list[np.ndarray]) -> list[np.ndarray]:
    """For each kind of unit, the mean of a quantity. A span of all units pools the kinds."""
    if span.units == len(x.kinds):
        values = [np.average(values, 0, np.bincount(x.kinds))] * len(values)
    return [np.broadcast_to(span.mean(each), each.shape) for each in values]


def _common_layout(step: Step, tensors: list[RandomTensor]) -> Layout:
    """Where they disagree about an axis, the one with more units decides: a Mixer's trunk."""
    layouts = [x.layout for x in sorted(tensors, key=lambda x: -len(x.kinds))]
    # That is the output's shape, except that a Function records its output flat, to reshape it.
    axes, shape = [], np.broadcast_shapes(*(x.shape for x in step.inputs))
    for axis, size in enumerate(shape, -len(shape)):
        own = (each.axes[axis] for each in layouts if -axis <= len(each.axes))
        axes.append(next(filter(None, own), axis_of(POSITION, size)))
    return Layout(tuple(axes))


def _simplest(values: np.ndarray) -> np.ndarray:
    """A fresh norm's scale has a number for each unit, but they are all the same."""
    first = values[(0,) * values.ndim]
    return np.asarray(first) if (values == first).all() else values


def _activation(step: Step, values: list[Any]) -> RandomTensor | None:
    """If all inputs are numbers or functions of one signal, so is the output."""
    tensors = [value for value in values if isinstance(value, RandomTensor)]
    if any(np.ndim(value) for value in values if isinstance(value, np.ndarray)):
        return None
    sets, kinds = paired(tensors)
    bases = [{x if x.curve is None else x.base for x in signals} for signals in sets]
    if any(len(each) > 1 for each in bases) or len({x.origins for x in tensors}) > 1:
        return None
    may_be_affine = len(tensors) == 1 and step.output.requires_grad
    form = affine_form(step, values) if may_be_affine else None  # which needs no integral
    factor, shift = (each.item() for each in form) if form else (np.nan, np.nan)

    def extended(signals: list[Signal], base: Signal) -> Signal:
        first, rest = signals[0], iter(signals)
        curve = Curve(step, [x if isinstance(x, np.ndarray) else next(rest) for x in values])
        if shift == 0 and first.mixing is not None:
            return first.base.mixed(factor * first.mixing)
        if factor >= 0:
            return Signal(lambda x: linear.scale(x, factor, shift), first, base=base, curve=curve)
        return Signal(lambda x: activation(x, curve, len(kinds)), base, base=base, curve=curve)

    signals = [extended(each, base.pop()) for each, base in zip(sets, bases, strict=True)]
    return tensors[0]._replace(signals=signals, kinds=kinds)


def _arithmetic(step: Step, values: list[Any]) -> RandomTensor:
    """A product of two signals, or a sum of signals and constants, each with a known factor."""
    tensors = [value for value in values if isinstance(value, RandomTensor)]
    layout, kinds = tensors[0].layout, tensors[0].kinds
    if step.op == "mul" and len(tensors) == 2:
        return combined(tensors[0], tensors[1], linear.multiply)
    assume(form := affine_form(step, values))
    factors, shift = form

    pairs = list(zip(tensors, map(_simplest, factors), strict=True))
    # A write in place keeps nothing of what was there, which may be what it was computed from.
    terms = [_scaled(*pair) for pair in [p for p in pairs if p[1].any()] or pairs[:1]]
    if step.op == "sub":  # a bias is added, and a mean that was measured is subtracted
        _check_untrained(shift, layout, spread=0)
    if shift.any():
        terms.append(known(_simplest(shift), layout, kinds))
    return reduce(partial(combined, rule=linear.add), terms)


def _scaled(x: RandomTensor, factor: np.ndarray) -> RandomTensor:
    if (factor == 1).all():
        return x
    _check_untrained(factor, x.layout, spread=0.25)
    by_role = x.layout.sorted_out(factor)
    # A mix of positions, times one number for each, is still such a mix: as in interpolation.
    if by_role.size == by_role.shape[1] and all(each.mixing is not None for each in x.signals):
        return x._replace(signals=[each.base.mixed(by_role[0] * each.mixing) for each in x.signals])
    is_mask = bool((by_role != by_role[0]).any())
    assume(not (is_mask and x.is_masked), "two factors depend on the sample, as in a masked mean")
    y = combined(x, known(factor, x.layout, x.kinds), linear.multiply)
    return y._replace(is_masked=is_mask or x.is_masked)


def _check_untrained(values: np.ndarray, layout: Layout, spread: float) -> None:
    """Numbers that were fitted to each unit are not independent of it."""
    values = layout.sorted_out(values)
    is_by_unit = len(values) == 1 and (values == values[:, :1]).all()
    if is_by_unit and values.std() > spread * abs(values.mean()) + 1e-12:
        raise NoTheory(
            "scales or shifts differ from unit to unit, as after training, or with the "
            "statistics that BatchNorm uses in evaluation mode"
        )
