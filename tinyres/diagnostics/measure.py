"""Measure each layer on one batch: its sizes, its stuck units, and how alike it makes the examples.

A unit is stuck where its activation's slope is 0, or nearly so. That slope is measured, by running
the activation again and going back through it, so it does not matter what it is called.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import nn
from ..core import Array, Tensor, backend, constant, graph, ones_like
from ..ops.losses import cross_entropy
from .factors import SMALLEST, between, kind_of
from .layers import Layer, Layers, Rows, Runs, rows_of
from .recording import Recording
from .running import Loss, untouched
from .steps import Step, host, rms

FLAT_SLOPE = 0.1  # as a share of the steepest slope
LANDMARKS = (-0.01, 0.01, 0.5, 50)  # where an activation is asked for its shape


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
        return measured(run, rows_of(run))


def distributions(model: nn.Module, x: Any, y: Any, loss: Loss = cross_entropy) -> Layers:
    """`probe`'s rows with the values themselves, as for histograms."""
    with measuring(model, x, y, loss) as run:
        return measured(run, rows_of(run), with_values=True)


@contextmanager
def measuring(model: nn.Module, x: Any, y: Any, loss: Loss) -> Iterator[Recording]:
    """A run. Its gradients come when they are first read, so read them inside."""
    with untouched(model):
        run = Recording(model, x, y, loss)
        if run.layers:
            run.loss._tracked_node()  # raises if the loss has no graph
        yield run


def measured(run: Recording, rows: Rows, with_values: bool = False) -> Layers:
    for row, runs in rows:
        step, ends = runs[0][0], [end.output for _, end in runs]
        assert step.weight is not None
        h, parameter = _joined(ends), run.parameters[row.parameter]
        row.activation_rms = rms(constant(h))
        row.gradient_rms = math.hypot(*map(run.gradient_rms, ends)) / math.sqrt(len(ends))
        row.weight_rms, row.weight_gradient_rms = rms(parameter), run.gradient_rms(parameter)
        row.fan_in_variance = math.prod(step.weight.shape[1:]) * row.weight_rms * row.weight_rms
        row.cosine, row.token_cosine = _cosines(run, h, step)
        row.saturated_share, row.dead_share = _stuck_shares(run, runs)
        if with_values:
            row.activations = _by_unit(h, step).copy()
            row.gradients = _by_unit(_joined([*map(run.gradient_or_zeros, ends)]), step).copy()
            row.weight = host(step.weight).reshape(len(step.weight), -1).copy()
    return with_statuses([row for row, _ in rows])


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


# What a layer's units do


def _stuck_shares(run: Recording, runs: Runs) -> tuple[float, float]:
    """The share of a layer's values that are saturated, and of its units that are dead.

    Values that a rectifier has switched off do not count towards the first, either way.
    """
    layer, saturated, dead = runs[0][0], 0.0, 0.0

    def units_with(mask: Array) -> np.ndarray:  # for each unit, whether it holds for any sample
        return np.asarray(_by_unit(mask, layer).any(0))

    for links in zip(*(run.links(*each) for each in runs), strict=False):
        step, following = links[0]
        # A gate is meant to be nearly open or nearly shut.
        if following.is_gate or not (step.output.requires_grad and following.output.requires_grad):
            continue
        if kind_of(run, step, following)[1] == "activation":
            steps = [step, *between(run, step, following)]
            inputs = [each.output for each, _ in links if each.output.shape == step.output.shape]
            x = _joined(inputs)
            slopes = _slopes(steps, x)
            is_saturated = _is_saturated(steps, x, slopes)
            is_on = (slopes != 0) | is_saturated
            flat, on = int(np.count_nonzero(is_saturated)), int(np.count_nonzero(is_on))
            saturated = max(saturated, flat / (on or 1))
            dead = max(dead, 1 - float(units_with(is_on).mean()))
        elif following.op.kind == "other" and following.output.numel() == step.output.numel():
            # A user's own op cannot be run again, but it shows which units' gradient it stops.
            sent, passed = (run.gradient(each.output) for each in (following, step))
            if sent is not None and passed is not None:
                gets, passes = (g.array.reshape(passed.shape) != 0 for g in (sent, passed))
                dead = max(dead, float((units_with(gets) & ~units_with(passes)).mean()))
    return saturated, dead


def _joined(tensors: list[Tensor]) -> Array:
    """The values of a layer's runs. If it had several, they lie along a new first axis."""
    first, *others = (tensor.array for tensor in tensors)
    return backend.module_of(first).stack([first, *others]) if others else first


def _slopes(steps: list[Step], at: Array) -> Array:
    """|f′| at those values, where f leads from the first step to the last: the gradient of Σf."""
    x = constant(at).requires_grad_()
    values = {steps[0].output: x}
    for step in steps[1:]:
        inputs = [values.get(tensor, tensor) for tensor in step.inputs]
        values[step.output] = y = step.op.run(inputs, step.settings)
    node = x._tracked_node()
    grads = graph.backpropagate([graph.seed(y, ones_like(y))], [node])
    return abs(grads[node].array) if node in grads else x.xp.zeros_like(at)


def _is_saturated(steps: list[Step], x: Array, slopes: Array) -> Array:
    """Saturated values lie on a flat end of an activation that levels off.

    ReLU never levels off. ReLU6 does, but below 0 it is merely off, as any rectifier is.
    """
    xp, op, n = backend.module_of(x), steps[-1].op, len(LANDMARKS)
    if (op.kind == "activation" and op.range[1] == math.inf) or x.size < n:
        return xp.zeros(x.shape, bool)
    landmarks = xp.tile(xp.asarray(LANDMARKS, x.dtype), x.size // n + 1)[: x.size].reshape(x.shape)
    below_zero, *around, far_above = _slopes(steps, landmarks).ravel()[:n].tolist()
    flat = FLAT_SLOPE * max(below_zero, *around)
    return (slopes < flat) & (far_above < flat) & ((x > 0) | (below_zero > flat))


def _by_unit(values: Array, layer: Step) -> np.ndarray:
    """(samples × positions, units). A kernel's units are its channels, a matrix's the last axis."""
    assert layer.weight is not None
    values = np.atleast_2d(backend.move(values, "cpu"))
    axes = (-3 if values.ndim > 3 else 1, -1) if layer.weight.ndim == 4 else (-1, 1)
    axis = next((axis for axis in axes if values.shape[axis] == len(layer.weight)), axes[0])
    return np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])


def _cosines(run: Recording, h: Array, layer: Step) -> tuple[float | None, float | None]:
    """Between two examples, and between two tokens of one example.

    Random weights keep the first, and each ReLU raises it. Attention averages tokens, which raises
    the second. The examples lie along the first axis of their length, or are folded into axis 0.
    """
    (n,) = run.inputs[0].output.shape[:1] or (0,)
    if n < 2 or not h.ndim or not h.size or (n not in h.shape and len(h) % n):
        return None, None
    h = h.swapaxes(0, h.shape.index(n)) if n in h.shape else h.reshape(n, -1)
    has_tokens = h.ndim == 3 and run.parameters[str(layer.parameter)].ndim == 2
    return _mean_cosine(h.reshape(n, -1)), _mean_cosine(h) if has_tokens else None


def _mean_cosine(h: Array) -> float | None:
    """The mean of u·u′ over all pairs of different rows of h (…, n, width), where u = h/‖h‖.

    ‖Σu‖² is the sum over all n² pairs, of which n pair a row with itself and give 1. So

        mean cosine = (‖Σu‖² - n) / (n·(n - 1))

    A row of zeros has no direction, and is not counted.
    """
    h = h.astype("float64")
    lengths = backend.module_of(h).einsum("...i,...i->...", h, h)[..., None, :] ** 0.5  # (…, 1, n)
    total, n = 1 / (lengths + (lengths == 0)) @ h, (lengths != 0).sum(-1)  # Σu in one product
    pairs, cosines = int((n * (n - 1)).sum()), float((total * total).sum() - n.sum())
    return min(cosines / pairs, 1.0) if pairs and math.isfinite(cosines) else None
