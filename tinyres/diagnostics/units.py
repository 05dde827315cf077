"""What a layer's units do: how alike they make the examples, and how many are stuck.

A unit is stuck where its activation's slope is 0, or nearly so. That slope is measured, by running
the activation again and going back through it, so it does not matter what it is called.
"""

import math

import numpy as np

from ..core import Tensor, constant, ones_like
from ..core.backend import Array, module_of, move
from ..core.graph import backpropagate, seed
from .factors import between, kind_of
from .recording import Recording
from .rows import Runs
from .steps import Step

FLAT_SLOPE = 0.1  # as a share of the steepest slope
LANDMARKS = (-0.01, 0.01, 0.5, 50)  # where an activation is asked for its shape


def stuck_shares(run: Recording, runs: Runs) -> tuple[float, float]:
    """The share of a layer's values that are saturated, and of its units that are dead.

    Values that a rectifier has switched off do not count towards the first, either way.
    """
    layer, saturated, dead = runs[0][0], 0.0, 0.0

    def units_with(mask: Array) -> np.ndarray:  # for each unit, whether it holds for any sample
        return np.asarray(by_unit(mask, layer).any(0))

    for links in zip(*(run.links(*each) for each in runs), strict=False):
        step, following = links[0]
        # A gate is meant to be nearly open or nearly shut.
        if following.is_gate or not (step.output.requires_grad and following.output.requires_grad):
            continue
        if kind_of(run, step, following)[1] == "activation":
            steps = [step, *between(run, step, following)]
            x = joined([each.output for each, _ in links if each.output.shape == step.output.shape])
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


def joined(tensors: list[Tensor]) -> Array:
    """The values of a layer's runs. If it had several, they lie along a new first axis."""
    first, *others = (tensor.array for tensor in tensors)
    return module_of(first).stack([first, *others]) if others else first


def _slopes(steps: list[Step], at: Array) -> Array:
    """|f′| at those values, where f leads from the first step to the last: the gradient of Σf."""
    x = constant(at).requires_grad_()
    values = {steps[0].output: x}
    for step in steps[1:]:
        inputs = [values.get(tensor, tensor) for tensor in step.inputs]
        values[step.output] = y = step.op.run(inputs, step.settings)
    node = x._tracked_node()
    grads = backpropagate([seed(y, ones_like(y))], [node])
    return abs(grads[node].array) if node in grads else x.xp.zeros_like(at)


def _is_saturated(steps: list[Step], x: Array, slopes: Array) -> Array:
    """Saturated values lie on a flat end of an activation that levels off.

    ReLU never levels off. ReLU6 does, but below 0 it is merely off, as any rectifier is.
    """
    xp, op, n = module_of(x), steps[-1].op, len(LANDMARKS)
    if (op.kind == "activation" and op.range[1] == math.inf) or x.size < n:
        return xp.zeros(x.shape, bool)
    landmarks = xp.tile(xp.asarray(LANDMARKS, x.dtype), x.size // n + 1)[: x.size].reshape(x.shape)
    below_zero, *around, far_above = _slopes(steps, landmarks).ravel()[:n].tolist()
    flat = FLAT_SLOPE * max(below_zero, *around)
    return (slopes < flat) & (far_above < flat) & ((x > 0) | (below_zero > flat))


def by_unit(values: Array, layer: Step) -> np.ndarray:
    """(samples × positions, units). A kernel's units are its channels, a matrix's the last axis."""
    assert layer.weight is not None
    values = np.atleast_2d(move(values, "cpu"))
    axes = (-3 if values.ndim > 3 else 1, -1) if layer.weight.ndim == 4 else (-1, 1)
    axis = next((axis for axis in axes if values.shape[axis] == len(layer.weight)), axes[0])
    return np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])


def cosines(run: Recording, h: Array, layer: Step) -> tuple[float | None, float | None]:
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
    lengths = module_of(h).einsum("...i,...i->...", h, h)[..., None, :] ** 0.5  # (…, 1, n)
    total, n = 1 / (lengths + (lengths == 0)) @ h, (lengths != 0).sum(-1)  # Σu in one product
    pairs, cosines = int((n * (n - 1)).sum()), float((total * total).sum() - n.sum())
    return min(cosines / pairs, 1.0) if pairs and math.isfinite(cosines) else None
