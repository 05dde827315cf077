"""Weight layers. Of a weight only the variance is read, once it has passed as random."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels.windows import Window
from ..steps import Step, host
from ..theory.finite_size import FiniteSize
from ..theory.linear import Layer, weight_layer
from ..theory.moments import Map, Moments, Result, assume, checked
from .layout import POSITION, SAMPLE, UNIT, Layout, axis_of, layout_of
from .moves import in_layout
from .reruns import rerun
from .signals import RandomTensor, check_positions, distinct, fixed, known
from .weights import variance_of


@dataclass
class Context:
    """What holds for the whole model."""

    sample_axis: int | None  # of the inputs. None if they are one sample
    copies: dict[Step, Any]  # of the layers whose weights are used again
    pairs: int = 0  # of positions, in the layers so far


def layer(context: Context, step: Step, values: Sequence[Any]) -> RandomTensor:
    """What it sums over counts as units: a flattened image's pixels too, or a Mixer's tokens."""
    assert step.weight is not None
    if step.op.kind == "move":
        return _embedding(context, step, host(step.weight).T)
    is_first = step.inputs[0] is step.source.output  # x·Wᵀ, or else W·x
    assume(step.op.kind == "product" and (is_first or step.op == "matmul"))
    if "window" in step.settings:
        return _convolution(context, step, values[0])
    assume(step.weight.ndim == 2 <= step.output.ndim)
    x, axis = (values[0], -1) if is_first else (values[1], -2)
    x = _with_units_along(context, step, x, axis)
    return _layer(context, step, x, x.layout.with_axis(axis, UNIT, len(step.weight)))


def _convolution(context: Context, step: Step, x: Any) -> RandomTensor:
    window, size = step.settings["window"], step.output.shape[2:]
    check_positions(math.prod(size))
    layout = Layout(tuple(map(axis_of, (SAMPLE, UNIT, POSITION, POSITION), step.output.shape)))
    # A kernel that is zero off its centre, as delta-orthogonal's, does not feel the padding.
    is_used = host(step.inputs[1]).any((0, 1)).ravel()
    shares = is_used / (is_used.mean() or 1)

    if step.op == "conv2d" and isinstance(x, np.ndarray):  # the image itself may be of any size
        # Each window of it is one position, with a unit for each channel and tap.
        assume(_layout_of_data(context, step.source).holds_all(SAMPLE, 0))
        padded = np.pad(x, [(0, 0), (0, 0), *((n, n) for n in window.padding)])
        taps = zip(window.taps(size), shares, strict=True)
        windows = np.hstack([math.sqrt(share) * padded[tap] for tap, share in taps])
        wide = layout.with_axis(1, UNIT, windows.shape[1])
        return _layer(context, step, known(windows, wide, np.zeros(wide.shape[1], int)), layout)
    x = _with_units_along(context, step, x, 1)
    assume(x.layout.holds_all(SAMPLE, 0), "a convolution's first axis holds more than the samples")
    if step.op == "conv2d":
        gather, spread = _over_windows(window, step.inputs[0].shape[2:], shares)
    else:  # a transposed convolution is a convolution's way back
        spread, gather = _over_windows(window, size, shares)
    return _layer(context, step, x, layout, gather, spread)


def _over_windows(window: Window, image: Sequence[int], shares: np.ndarray) -> tuple[Map, Map]:
    """Two outputs share the weight of a tap, so each tap adds Q at the two pixels that it reads."""
    out, (top, left) = window.positions(tuple(image)), window.padding
    padded_size = (image[0] + 2 * top, image[1] + 2 * left) * 2
    inside = (slice(top, top + image[0]), slice(left, left + image[1])) * 2
    taps = [(tap[1:] * 2, share) for tap, share in zip(window.taps(out), shares, strict=True)]

    def gather(X: np.ndarray) -> np.ndarray:
        padded, total = np.zeros(padded_size), np.zeros(out * 2)
        padded[inside] = X.reshape(*image, *image)
        for tap, share in taps:
            total += padded[tap] if share == 1 else share * padded[tap]
        return total.reshape(math.prod(out), -1)

    def spread(G: np.ndarray) -> np.ndarray:
        padded, G = np.zeros(padded_size), G.reshape(out * 2)
        for tap, share in taps:
            padded[tap] += G if share == 1 else share * G
        return padded[inside].reshape(math.prod(image), -1)

    return gather, spread


def _embedding(context: Context, step: Step, table: np.ndarray) -> RandomTensor:
    """A linear layer on one-hot rows: Q[p, q] is how often both positions hold the same token."""
    layout, width = _layout_of_data(context, step.source), table.shape[1]
    assume(not step.source.depth and step.output.shape == (*step.source.output.shape, width))
    check_positions(layout.count(POSITION))
    ids = layout.sorted_out(host(step.source.output))[..., 0]  # (samples, positions)
    is_used = np.asarray(table.any(1))  # the padding row is zero
    variance = variance_of(table[is_used]) if is_used.any() else 0.0
    ids = np.where(is_used[ids], ids % len(table), -1)
    Q = np.asarray(sum((row[:, None] == row) & (row >= 0) for row in ids)) / len(ids)
    tokens, numbers = np.unique(ids, return_inverse=True)
    counts = np.array([np.bincount(at, minlength=len(tokens)) for at in numbers.T])[:, tokens >= 0]
    C = (counts.astype(float) @ counts.T / len(ids) - Q) / max(len(ids) - 1, 1)
    covariance_std = math.sqrt(np.mean(Q * (1 - Q))) / (Q.diagonal().mean() or 1)
    finite = FiniteSize(2 / width, covariance_std=covariance_std)
    y = Moments(np.zeros(len(Q)), variance * Q, variance * C, finite, None, {step.parameter: 1.0})
    layout = Layout((*layout.axes, axis_of(UNIT, width)))
    return RandomTensor(layout, [fixed(y)], np.zeros(width, int), frozenset([step.parameter]))


def _with_units_along(context: Context, step: Step, x: Any, axis: int) -> RandomTensor:
    if isinstance(x, RandomTensor):
        return in_layout(x, x.layout.with_all(UNIT, axis))
    assume(isinstance(x, np.ndarray))
    layout = _layout_of_data(context, step.source).with_all(UNIT, axis)
    return known(x, layout, np.zeros(x.shape[axis], int))


def _layout_of_data(context: Context, step: Step) -> Layout:
    """Where the samples are, before any weight layer. All the rest counts as positions."""
    first, *later = list(step.lineage())[::-1]
    if context.sample_axis is None:
        return _with_samples_at(None, step.output.shape)
    layout = _with_samples_at(min(context.sample_axis, first.output.ndim - 1), first.output.shape)
    for each in later:
        shape, samples = each.output.shape, layout.count(SAMPLE)
        if each.op.kind == "move" and len(each.inputs) == 1:
            ids = rerun(each, [layout.laid_out(np.arange(1, samples + 1)[:, None, None])])
            layout = layout_of(ids, lambda line: np.outer([0, 1, 0, 0], line))
        elif shape != layout.shape:
            assume(samples in shape, f"the samples cannot be told apart after the op '{each.op}'")
            fitting = [axis for axis, size in enumerate(shape) if size == samples]
            stays = [a for a in fitting if layout.axes[a : a + 1] == (axis_of(SAMPLE, samples),)]
            layout = _with_samples_at((stays or fitting)[0], shape)
    return layout


def _with_samples_at(axis: int | None, shape: Sequence[int]) -> Layout:
    return Layout(tuple(axis_of(SAMPLE if a == axis else POSITION, n) for a, n in enumerate(shape)))


def _layer(context: Context, step: Step, x: RandomTensor, out: Layout, *maps: Map) -> RandomTensor:
    """`out` is the output's layout, and the `maps` are a convolution's gather and spread."""
    assert step.weight is not None
    weight, units = host(step.weight), out.count(UNIT)
    bias = host(step.inputs[2]).astype(float) if len(step.inputs) > 2 else np.zeros(1)
    copy_of = checked(context.copies.get(step))
    groups = step.settings.get("groups", 1)
    inputs = len(x.kinds) // groups
    taps = max(weight[0].size // inputs, 1)
    layer = Layer(units, inputs, taps, variance_of(weight), bias, copy_of, *maps)

    def rule(x: Moments) -> Result:
        y, backwards = weight_layer(x, layer)
        # Tied to the embedding, the token's own row meets itself, and that one logit stands out.
        if own := inputs * x.alignment.get(step.parameter, 0):
            y = y._replace(Q=y.Q + layer.variance * own**2 * x.q / units * np.eye(len(y.Q)))
        return y, backwards

    # Each group of outputs reads its own inputs. Groups that read the same kinds are alike.
    reads = np.sort(x.kinds.reshape(groups, inputs))
    firsts, kinds = distinct(reads.T)
    signals = [x._replace(kinds=each).blended().then(rule) for each in reads[firsts]]
    return RandomTensor(out, signals, np.repeat(kinds, units // groups), frozenset([step]))
