"""The one judge of a Flow. Its rules are for fresh weights.

Depth brings two separate problems. The gradient can vanish or explode on its way back, over any
stretch of the main path or inside a branch. The right variance of the weights answers that. Then
the inputs can still *collapse*: they come to look alike, which makes learning slow.
"""

import math
from itertools import pairwise, takewhile
from statistics import median

from .factors import count, grouped, is_in_range, is_residual
from .flow import Flow, Stretch
from .layers import Layer

HOLDS_WITHIN = 100  # a change by less than this, over any stretch, is no obstacle by itself
STEADY = 1.1  # a layer's factor: any more, and 50 layers would not hold
SATURATED, DEAD = 0.5, 0.9  # shares of a layer. Half of a deep, sound ReLU layer may be dead

# These were set by training a family of networks: see benchmarks/healthy.py.
DRIFTS_WITHIN = 15  # the change along the main path beyond which no one rate suits all layers
ALIKE, ALIKE_LAYERS = 0.9, 10  # a cosine, and how many layers without skips may lie above it


def judge(flow: Flow) -> None:
    """Fill in the verdicts on the measurements."""
    layers, trunk, legs = flow.layers, flow.trunk, flow.legs
    flow.growth_per_layer = _growth(trunk, "gradient_rms")
    flow.predicted_growth_per_layer = _growth(trunk, "predicted_gradient_rms")
    if flow.trained:
        return

    flow.collapsed_at = _collapse(trunk, legs, "cosine") or _collapse(trunk, legs, "token_cosine")
    flow.saturated_at = _stuck(layers, [layer.saturated_share for layer in layers], SATURATED)
    flow.dead_at = _stuck(layers, [layer.dead_share for layer in layers], DEAD)
    flow.activation_verdict = _activation_verdict(trunk, flow.collapsed)

    rise, fall = (_steepest(layers, legs, sign) for sign in (1, -1))
    flow.verdict = _verdict(trunk, rise, fall)
    flow.trend = _trend(flow.verdict, flow.growth_per_layer)
    leaning = rise.strain * fall.strain if rise and fall and flow.trend == "steady" else 0
    flow.worst = rise if flow.trend == "grows" or leaning > 1 else fall
    holds = flow.verdict == "holds" and not any(_drifts(flow, each) for each in (rise, fall))
    flow.gradient_is_sound = holds or _wakes(flow)
    flow.healthy = flow.flows and not flow.collapsed


def is_better(new: Flow, old: Flow) -> bool:
    """Whether the way back is now sound, or else the collapse is gone, with the signal in check."""
    now, before = (max(row.activation_rms for row in (*f.trunk, f.output)) for f in (new, old))
    is_cured = not old.healthy and (new.healthy or (new.flows and not old.flows))
    is_in_check = now < DRIFTS_WITHIN or now <= before
    return bool(is_cured and is_in_check and new.signal_arrives)


# The gradient


def _steepest(layers: list[Layer], legs: dict[int, Stretch], sign: int) -> Stretch | None:
    """Of all stretches, the one with the greatest rise, or with the sign -1 the greatest fall.

    The best one that ends at a layer is its own leg, after the best one to the leg's start if that
    helps. So one pass from the output finds it.
    """
    best = dict(reversed(legs.items()))
    for number, leg in best.items():
        if (before := best.get(leg.start_layer)) and sign * (before.strain - 1) > 0:
            whole = grouped(leg.factors + before.factors), leg.has_skip or before.has_skip
            best[number] = Stretch(leg.name, number, before.start_name, before.start_layer, *whole)

    def steepness(stretch: Stretch) -> float:
        """A layer in a branch is often a little further off than its block, which is no news."""
        return sign * stretch.strain / (3**sign if layers[stretch.layer - 1].in_branch else 1)

    return max((each for each in best.values() if each.factors), key=steepness, default=None)


def _verdict(trunk: list[Layer], rise: Stretch | None, fall: Stretch | None) -> str:
    statuses = {s for layer in trunk for s in (layer.gradient_status, layer.activation_status)}
    # In a sound ResNet the gradient grows about in step with the number of blocks.
    is_too_large = rise and rise.strain > max(HOLDS_WITHIN, 10 * count(rise.factors, "block"))
    if "overflow" in statuses or is_too_large:
        return "explodes"
    if "underflow" in statuses or (fall and fall.strain < 1 / HOLDS_WITHIN):
        return "vanishes"
    return "is zero" if not any(layer.gradient_rms for layer in trunk) else "holds"


def _wakes(flow: Flow) -> bool:
    """An output layer of zeros, as Fixup's, blocks the gradient only until its own first update."""
    is_blocked = flow.verdict == "is zero" and flow.signal_arrives
    learns = is_blocked and flow.output.weight_gradient_rms > 0 == flow.output.weight_rms
    return learns and any(layer.weight_rms for layer in flow.layers)


def _drifts(flow: Flow, stretch: Stretch | None) -> bool:
    """Whether a gradient that holds still changes too much along the main path.

    Blocks may change it more: slowly, or while the signal stays in check, as norms keep it.
    """
    if stretch is None or 1 / DRIFTS_WITHIN < stretch.strain < DRIFTS_WITHIN:
        return False
    end, start = flow.layers[stretch.layer - 1], flow.layers[stretch.start_layer - 1]
    is_checked = stretch.strain > 1 and start.activation_rms < DRIFTS_WITHIN
    is_carried = is_residual(stretch.factors) and (flow.trend == "steady" or is_checked)
    return not (is_carried or end.in_branch)


def _growth(trunk: list[Layer], size: str) -> float | None:
    """The average factor from one layer to the next, as far as float32 can follow.

    A leap far from the typical one is left out, or a single odd layer would hide the trend.
    """
    points = [(layer.layer, getattr(layer, size) or 0) for layer in trunk]
    logs = [(number, math.log(value)) for number, value in points if is_in_range(value)]
    leaps = [(early - late, end - start) for (start, early), (end, late) in pairwise(logs)]
    if not leaps:
        return None
    typical = median(leap / layers for leap, layers in leaps)
    usual = [(leap, n) for leap, n in leaps if abs(leap - n * typical) < math.log(5)] or leaps
    return math.exp(sum(leap for leap, _ in usual) / sum(layers for _, layers in usual))


def _trend(verdict: str, growth: float | None) -> str | None:
    if verdict in ("vanishes", "explodes") or growth is None:
        return {"vanishes": "shrinks", "explodes": "grows"}.get(verdict)
    return "grows" if growth >= STEADY else "steady" if growth > 1 / STEADY else "shrinks"


# The signal


def _activation_verdict(trunk: list[Layer], is_collapsed: bool) -> str:
    statuses = {layer.activation_status for layer in trunk}
    sizes = [layer.activation_rms for layer in trunk]
    if "overflow" in statuses or sizes[-1] > sizes[0] * HOLDS_WITHIN:
        return "explodes"
    if "underflow" in statuses or sizes[-1] < sizes[0] / HOLDS_WITHIN:
        return "vanishes"
    return "is zero" if not sizes[0] else "collapses" if is_collapsed else "holds"


def _collapse(trunk: list[Layer], legs: dict[int, Stretch], cosine: str) -> Layer | None:
    """The layer from which on all examples, or all tokens, look alike, if depth has made them so.

    A high cosine alone is no fault. Sound networks have one after a sigmoid or a mean over
    positions, and for inputs that are not centred. So the distance 1 - cosine must have fallen on
    the way: to nearly nothing, or to a fifth with many layers at work on what is left.
    """
    # Layers that the loss does not read, such as the steps over padding, may be as they like.
    end = max((layer.layer for layer in trunk if layer.gradient_rms), default=math.inf)
    known = [layer for layer in trunk if layer.layer <= end and getattr(layer, cosine) is not None]
    alike = list(takewhile(lambda layer: getattr(layer, cosine) > ALIKE, reversed(known)))
    if not alike:
        return None
    first, last = (1 - getattr(layer, cosine) for layer in (known[0], known[-1]))
    plain = 1 + sum(not legs[layer.layer].has_skip for layer in alike if layer.layer in legs)
    return alike[-1] if last < first / (5 if plain >= ALIKE_LAYERS else 10_000) else None


def _stuck(layers: list[Layer], shares: list[float], limit: float) -> Layer | None:
    """The first layer over the limit, if it matters: skips get around a few stuck branches."""
    stuck = [layer for layer, share in zip(layers, shares, strict=True) if share > limit]
    are_many = len(stuck) > sum(layer.in_branch for layer in layers) / 3
    return next((layer for layer in stuck if are_many or not layer.in_branch), None)
