"""What spoils the forward signal: the data's scale, the weights' start, and units that are stuck.

Each check takes a Recording, and returns a Finding or None.
"""

import math
from collections.abc import Callable

from ..measure import rms
from .backward import gradient_trend
from .recording import Recording, Step, allowance
from .report import Finding, count

LARGEST_INPUT = 10.0  # RMS. The first layer's curvature is its square: 100 times the usual
SMALLEST_INPUT_RANGE = 0.05  # as a share of the inputs' RMS, or of 1 if that is more
FLAT_SLOPE = 0.1  # as a share of the steepest slope
MOSTLY_SATURATED = 0.5  # with matched weights it is under 0.2
MOSTLY_DEAD = 0.9  # a deep, sound ReLU net nears 0.5, because its samples come to look alike
RECTIFIERS = ("relu", "where", "normal_cdf")  # the ops in ReLU, LeakyReLU and GELU
RESETS = {"standardize", "tanh", "sigmoid"}  # their output is near size 1, however large the input


def unscaled_input(run: Recording) -> Finding | None:
    """Initializers and learning rates assume inputs of a size near 1.

    Criterion: what the first weight layer reads is far larger than that, or hardly varies, and the
    layer's output goes anywhere but into a norm. A model that scales its own input passes.
    """
    first = run.layers[0]
    if not first.parents or _is_normalized(run, first):  # a lookup has no parents
        return None
    x = first.parents[0]
    low, high = float(x.output.array.min()), float(x.output.array.max())
    if x.size <= LARGEST_INPUT and high - low >= SMALLEST_INPUT_RANGE * max(x.size, 1):
        return None
    return Finding(
        "unscaled-input",
        "input",
        f"The values that reach {first.layer} run from {low:.4g} to {high:.4g}, RMS {x.size:.3g}.",
        "Initializers and learning rates assume inputs with mean 0 and spread 1. The first "
        "layer's output and its gradient are off by the same factor as the inputs.",
        "Standardize the data: (x - x.mean()) / x.std(), with the training set's mean and std.",
    )


def symmetric_weights(run: Recording) -> Finding | None:
    """Units with equal weights compute the same, so their layer is as good as one unit wide.

    Criterion: at most a quarter of a layer's rows are distinct, and another layer reads it. An
    output layer or the end of a branch may be all zeros: each unit there gets its own gradient.
    """
    read = {step: None for layer in run.layers for step in layer.since_layer()}
    copied = []
    for step in read:
        if step.weight is not None and step.parents and len(step.weight) > 1:
            distinct = len({row.tobytes() for row in step.weight.detach().cpu().numpy()})
            if distinct <= max(1, len(step.weight) / 4):
                copied.append((step, len(step.weight), distinct))
    if not copied:
        return None
    first, units, distinct = copied[0]
    return Finding(
        "symmetric-weights",
        first.layer,
        f"Its {units} units have {count(distinct, 'distinct set')} of weights. "
        f"Hidden layers like that: {len(copied)}.",
        "Units that start equal compute the same value. Where the next layer treats them alike "
        "they also get the same gradient, and so stay equal.",
        "Draw the weights at random, as with nn.init.kaiming_normal_(layer.weight). Constants "
        "suit biases, the output layer, and the last layer of a residual branch.",
    )


def weights_too_large(run: Recording) -> Finding | None:
    """With no norm or squashing function to reset it, each layer's excess gain multiplies.

    Criterion: along the trunk both the excess and the measured signal grow past the allowance.
    """
    layers: list[Step] = []
    excess, limit = 1.0, allowance(run.depth)
    for step in run.trunk:
        if step.op in RESETS and not step.is_gate:
            layers, excess = [], 1.0
        elif step.weight is not None and step.parents:
            layers.append(step)
            excess *= _gain(step)
            if excess > limit and step.size > limit and not _readers(run, step) <= RESETS:
                return _mismatch(layers, f"The signal's RMS is {step.size:.2g} at {step.layer}.")
    return None


def weights_too_small(run: Recording) -> Finding | None:
    """The gradient goes back through the same weights, so it shrinks by their gain in each layer.

    Criterion: the gradient vanishes, and the weights account for a third or more of the decades
    that it loses. Sigmoids are left out: their slope is the trouble, whatever the weights.
    """
    trend = gradient_trend(run)
    if trend is None or not trend.vanishes:
        return None
    between = [s for s in trend.steps if s.weight is not None and not _is_normalized(run, s)]
    shortfall = math.prod(_gain(step) for step in between)
    has_sigmoids = any(step.op == "sigmoid" and not step.is_gate for step in trend.steps)
    if has_sigmoids or not between or shortfall > max(trend.ratio, 1e-30) ** (1 / 3):
        return None
    return _mismatch(between, f"Together they scale the signal by {shortfall:.2g}.")


def _gain(layer: Step) -> float:
    """The weights' RMS, over the one that keeps the signal's size: √(2/fan_in) after a ReLU."""
    assert layer.weight is not None
    fan_in = layer.weight.numel() / len(layer.weight)
    return rms(layer.weight) / math.sqrt((2 if _reads_relu(layer) else 1) / fan_in)


def _reads_relu(layer: Step) -> bool:
    return any(
        s.op in RECTIFIERS for step in layer.since_layer() for s in (step, *step.parents[1:])
    )


def _mismatch(layers: list[Step], effect: str) -> Finding:
    gain = math.prod(_gain(step) ** (1 / len(layers)) for step in layers)
    # Blame the first layer that is at least half as many decades off as the worst one.
    errors = [abs(math.log(max(_gain(step), 1e-30))) for step in layers]
    first = next(s for s, error in zip(layers, errors, strict=True) if error >= max(errors) / 2)
    init = "kaiming_normal_" if any(map(_reads_relu, layers)) else "lecun_normal_"
    return Finding(
        "init-mismatch",
        first.layer,
        f"Over {count(len(layers), 'layer')} the weights average {gain:.2g} times "
        f"the size that would keep the signal steady. {effect}",
        f"The weights are too {'large' if gain > 1 else 'small'}. A layer keeps the signal's size "
        "if its weights have variance 2/fan_in with ReLU, or 1/fan_in with tanh, and an error in "
        "that multiplies from layer to layer.",
        f"Call nn.init.{init}(layer.weight) on each weight layer, and zero the biases.",
    )


def _readers(run: Recording, layer: Step) -> set[str]:
    """The ops that read a layer's output and do more than move it or add to it."""
    moved, ops = {layer}, set()
    for step in run.steps[run.steps.index(layer) :]:
        if not moved.isdisjoint(step.parents):
            if step.fork or step.op not in ("reshape", "permute", "transpose", "add"):
                ops.add(step.op)
            else:
                moved.add(step)
    return ops or {"loss"}


def _is_normalized(run: Recording, layer: Step) -> bool:
    """Then its scale does not matter. A norm that a skip goes around does not count."""
    return _readers(run, layer) == {"standardize"}


def saturated_units(run: Recording) -> Finding | None:
    """Far from 0, tanh, sigmoid and attention's softmax are flat, and pass on almost no gradient.

    Criterion: most of a hidden layer's values lie where the slope is under a tenth of its peak.
    As shares of the peak, the slopes are 1 - y² for tanh and 4·y·(1 - y) for a sigmoid. A softmax's
    largest entry has the sigmoid's slope, and is flat only near 1, so below ½ it counts as ½.
    """

    def flat_share(step: Step) -> float:
        y = step.output.array
        if step.op == "softmax":  # a row is flat if one entry takes all, and there was a choice
            y = step.output.xp.maximum(y.max(-1), 0.5) if y.shape[-1] > 2 else 0 * y + 0.5
        slope = 1 - y * y if step.op == "tanh" else 4 * y * (1 - y)
        return float((slope < FLAT_SLOPE).mean())

    stuck = _stuck(run, ("tanh", "sigmoid", "softmax"), flat_share, MOSTLY_SATURATED)
    if not stuck:
        return None
    first = stuck[0]
    return Finding(
        "saturated-units",
        first.layer,
        f"{flat_share(first):.0%} of the values of the {first.op} after it are on the flat ends: "
        f"its input has RMS {first.parents[0].size:.3g}. Layers like that: {len(stuck)}.",
        f"The weights or biases are too large for {first.op}. It acts as a step, so most units "
        "get no gradient, and the few near 0 get a huge one.",
        "Call nn.init.xavier_normal_(layer.weight) and zero the biases, or put a norm in front "
        f"of the {first.op}.",
    )


def dead_units(run: Recording) -> Finding | None:
    """A ReLU that is off for every sample gets no gradient, so nothing turns it on again.

    Criterion: nearly all of a layer's units are off at every position of every sample, although
    a signal reaches the layer. If none does, the fault is further up.
    """

    def dead_share(step: Step) -> float:
        layer = next((s for s in step.lineage() if s.weight is not None), None)
        if layer is None or (layer.parents and not layer.parents[0].size > 1e-30):
            return 0.0
        on = step.output.array != 0
        unit_axis = 1 if layer.op == "conv2d" else on.ndim - 1
        others = tuple(axis for axis in range(on.ndim) if axis != unit_axis)
        return 1 - float(on.any(others).mean())

    stuck = _stuck(run, ("relu",), dead_share, MOSTLY_DEAD)
    if not stuck:
        return None
    first, before = stuck[0], stuck[0].parents[0].output.array
    return Finding(
        "dead-units",
        first.layer,
        f"{dead_share(first):.0%} of the ReLU units after it are off for every sample: their "
        f"inputs run from {float(before.min()):.3g} to {float(before.max()):.3g}.",
        "A ReLU has slope 0 at and below 0, so a unit that is always off cannot learn. A negative "
        "bias does that, or a zero scale in front of the ReLU, or one step that was too large.",
        "Zero the biases and start again from nn.init.kaiming_normal_. If they died in training, "
        "lower the learning rate or use LeakyReLU.",
    )


def _stuck(
    run: Recording, ops: tuple[str, ...], share: Callable[[Step], float], limit: float
) -> list[Step]:
    """The activations over the limit, if that matters: skips get around a few stuck branches."""
    steps = [s for s in run.steps if s.op in ops and not s.is_gate]
    # A confident output belongs on the flat ends of its sigmoid.
    steps = [s for s in steps if s.op == "relu" or s.depth < run.depth]
    stuck = [step for step in steps if share(step) > limit]
    return stuck if len(stuck) > len(steps) / 3 or set(stuck) & set(run.trunk) else []
