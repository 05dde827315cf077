"""A Flow's verdict in plain words: what was found, why, what to expect, and what to change."""

from statistics import median

from .factors import Factor, count, is_residual, product, strain
from .flow import Flow
from .judge import ALIKE, HOLDS_WITHIN
from .layers import Layer

NOTICEABLE = 3  # a change by less than this over the whole way is not worth a sentence
NEARLY = 1.07  # a factor a layer that chance alone can give

STORIES = {  # the conclusion, and what to expect of training
    "vanishes": ("The gradient vanishes.", "Expect very slow learning, or none."),
    "explodes": ("The gradient explodes.", "Expect the loss to blow up, or to fall very slowly."),
    "is zero": ("No gradient gets through.", "The hidden layers cannot learn."),
    "wakes": (
        "The gradient is zero, but only until the first step.",
        "After that step it gets through, but its size then cannot be seen yet.",
    ),
    "drifts": ("The gradient {moves} too much.", "No one learning rate will suit all layers."),
    "dead": ("Most units are dead.", "Expect slow learning, or none."),
    "saturated": ("The activations saturate.", "Expect slow learning, or none."),
    "collapsed": ("The gradient {moves}, but the inputs collapse.", "Expect slow learning."),
    "healthy": ("The gradient {moves}.", "Depth should be no obstacle to training it."),
}
ADVICE = {
    "initializer": "Redraw the weights, with Kaiming's initializer for ReLU or Xavier's for tanh.",
    "activation": "Use an activation whose slope reaches 1, such as nn.ReLU().",
    "leaky": "Start the biases at 0, or use nn.LeakyReLU(), which has a slope everywhere.",
    "skips": "Add skip connections with small branches: x + f(x) / blocks**0.5.",
    "small-branches": "Scale the branches down: x + f(x) / blocks**0.5.",
    "clear-skip": "Move norms and activations into the branches: x + f(norm(x)).",
    "finite": "Check the inputs for NaN, and add a small ε under each root, log and division.",
    "uncut": "Remove any detach(), .data or rounding on the way, and any weights that are all 0.",
}
NO_CURE = "Neither Kaiming's nor Xavier's initializer made a copy better."
REDRAW = """Use {name}'s initializer. It made a copy of this network better:
    for name, p in model.named_parameters():
        if p.ndim > 1: nn.init.{cure}(p)
        elif "bias" in name: nn.init.zeros_(p)"""


def explain(flow: Flow) -> None:
    """Fill in the sentences that go with the verdicts."""
    if flow.trained:
        flow.conclusion = "These weights are trained, so the rules for fresh ones do not apply."
        flow.why = _whole_change(flow.layers, flow.factors)
        flow.expect = "Judge a trained network by its loss."
        return

    factors, layers = _subject(flow)
    is_steady = flow.trend in ("steady", None) and 1 / NOTICEABLE < strain(factors) < NOTICEABLE
    moves = "keeps its size" if is_steady else "grows" if strain(factors) > 1 else "shrinks"
    moves += " within safe limits" * (flow.gradient_is_sound and not is_steady)
    story = _story(flow)
    flow.conclusion, flow.expect = (each.format(moves=moves) for each in STORIES[story])
    flow.why, flow.remedy = _obstacle(flow, factors) or _depth(flow, factors, layers, is_steady)
    if story == "collapsed":
        flow.why += f" {_collapse(flow)}"
        flow.remedy = "clear-skip" if is_residual(factors) else "skips"

    flow.advice = ADVICE.get(flow.remedy or "", "")
    if flow.cure:
        flow.remedy = "initializer"
        flow.advice = REDRAW.format(name=flow.cure.partition("_")[0].title(), cure=flow.cure)
    elif flow.cure == "" and flow.remedy == "initializer":
        flow.remedy, flow.advice = "skips", f"{NO_CURE} {ADVICE['skips']}"
    flow.equation, flow.weight_gradient_note = equation(factors), _weight_gradient_note(flow)


def _story(flow: Flow) -> str:
    """Stuck units come first, because they are the cause of what the gradient then does."""
    if flow.healthy:
        return "wakes" if flow.verdict == "is zero" else "healthy"
    if (flow.dead or flow.saturated) and flow.output.weight_rms:
        return "dead" if flow.dead else "saturated"
    if flow.gradient_is_sound:
        return "collapsed"
    return "drifts" if flow.verdict == "holds" else flow.verdict


def _subject(flow: Flow) -> tuple[list[Factor], list[Layer]]:
    """The factors and the layers to speak of: a stretch that is amiss, or else all."""
    worst = flow.worst
    if flow.signal_factors or worst is None or flow.gradient_is_sound:
        return flow.signal_factors or flow.factors, flow.layers
    return worst.factors, flow.layers[worst.layer - 1 : worst.start_layer]


def _obstacle(flow: Flow, factors: list[Factor]) -> tuple[str, str | None] | None:
    """The reason and the remedy, if one thing stands in the way, whatever the depth."""
    if not any(layer.weight_rms for layer in flow.layers):
        return "All weights are 0, so every layer multiplies the gradient by 0.", "initializer"
    if flow.verdict == "explodes" and strain(factors) < HOLDS_WITHIN:
        return "It turns into inf or NaN all at once, without growing first.", "finite"
    if layer := flow.dead_at:
        share = f"In {layer.label}, {layer.dead_share:.0%} of the units"
        return f"{share} are off for every input. Their slope is 0, so they never learn.", "leaky"
    if layer := flow.saturated_at:
        why = f"The weights are too large. In {layer.label}, {layer.saturated_share:.0%} of the "
        return why + "active values lie where the activation is flat.", "initializer"
    if flow.verdict == "is zero" and not flow.output.weight_rms:
        why = "The weights of the last layer start at 0, so only that layer can learn at first."
        return why, "train" if flow.healthy else "initializer"
    if flow.verdict == "is zero" or not product(factors):
        place = flow.layers[flow.worst.layer - 1].label if flow.worst else "the hidden layers"
        return f"No gradient reaches {place}: zeros, a rounding or a cut are in its way.", "uncut"
    if not factors:
        return "There is no way from the last hidden layer back to the first to follow.", None
    return None


def _depth(
    flow: Flow, factors: list[Factor], layers: list[Layer], is_steady: bool
) -> tuple[str, str | None]:
    """The reason and the remedy, from the kind of op that does the most to the gradient."""
    sign = 1 if strain(factors) > 1 else -1
    culprit = max(factors, key=lambda each: sign * each.log * (each.role != "size"))
    norm = next((each for each in factors if each.role == "norm"), None)
    unit = "block" if is_residual(factors) else "layer"
    steps = count(factors, "block" if is_residual(factors) else "weights")
    each, remedy = strain(factors) ** (1 / max(steps, 1)), "initializer"

    if is_residual(factors) and is_steady:
        why = "Skip connections carry the input forward, and the gradient back, past every block."
        if (cosine := flow.trunk[-1].cosine) and cosine < ALIKE:
            why += f" So different inputs stay different (cosine {cosine:.2f})."
    elif culprit.role == "block" and sign > 0:
        why = "Each block adds the gradient of its branch to that of its skip connection."
        remedy = "small-branches"
    elif culprit.role == "block" or (is_residual(factors) and culprit.role != "weights"):
        what = "A gate or a projection" if culprit.role == "block" else f"The {culprit.kind}"
        why, remedy = f"{what} stands on the skip path, so there is no way around it.", "clear-skip"
    elif norm and norm.count > steps / 2:
        why, remedy = f"Each {norm.kind} undoes the scale of the weights, whatever it is.", "skips"
        if sign > 0 and not is_steady:
            why += " But it divides by a spread that the activation has made too small."
        elif not is_steady:
            why += f" No weights can then make up for what each {culprit.kind} takes away."
    elif culprit.role in ("weights", "activation") or (is_steady and steps):
        why = _weights_against_activation(factors, layers, each, is_steady)
        remedy = "activation" if culprit.role == "activation" and culprit.factor < 0.35 else remedy
    else:
        why = f"Most of the change comes from the {culprit.kind}."

    is_even = steps > 1 and all(f.count >= steps - 1 for f in factors if f.role != "size")
    if is_even and not is_steady and (flow.signal_factors or len(layers) == len(flow.layers)):
        link = "The gradient still" if 1 / NEARLY < each < NEARLY else "So the gradient"
        why += f" {link} {_effect(each)} in every {unit}."
    elif not is_steady:
        why += f" {_whole_change(layers, factors)}"
    if not 1 / NOTICEABLE < product(factors) / strain(factors) < NOTICEABLE:
        why += " Pooling and changes of width only spread it over more or fewer values: no harm."
    if lost := [row for row in layers if row.is_lost]:
        why += f" So do the activations, which {lost[0].activation_status} at {lost[0].label}."
    return why, None if flow.gradient_is_sound else remedy


def _weights_against_activation(
    factors: list[Factor], layers: list[Layer], each: float, is_steady: bool
) -> str:
    """An activation's slope takes a part of the gradient, and the weights should give it back."""
    f = next((factor for factor in factors if factor.role == "activation"), None)
    size = "small" if each < 1 else "large"
    is_balanced = is_steady or 1 / NEARLY < each < NEARLY
    if f is None or 0.9 < f.factor < 1.1:
        fit = "of about the right size" if is_balanced else f"too {size}"
        passing = f"Each {f.kind} passes nearly all of the gradient, and the" if f else "The"
        return f"{passing} weights are {fit}."
    loss = f"Each {f.kind} multiplies the gradient by {f.factor:.2g}"
    if f.factor > 1:  # its slope is steep, so there is no loss to make up for
        return f"{loss}, and the weights multiply it by {each / f.factor:.2g}."
    if f.kind == "ReLU" and 0.4 < f.factor**2 < 0.6:
        loss = "Each ReLU blocks half of the gradient"
    elif f.kind == "sigmoid":
        loss = "The slope of a sigmoid is at most 1/4"
    is_kaiming = abs(median(row.fan_in_variance for row in layers[1:] or layers) - 2) < 0.2
    weights = "Kaiming's weights" if is_kaiming else "the weights"
    if is_balanced:
        return f"{loss}, and {weights} {'nearly ' * (not is_steady)}make up for that."
    if is_kaiming and f.kind.endswith("ReLU"):
        return f"{loss}. {weights} make up for that on average, but small layers stray from it."
    amount = "are too small to" if size == "small" else "more than"
    return f"{loss}, and {weights} {amount} make up for that."


def _collapse(flow: Flow) -> str:
    """A mean over tokens that are all alike may still tell the examples apart."""
    last = [row for row in flow.trunk if row.cosine or row.token_cosine][-1]
    tokens = [row.token_cosine for row in flow.trunk if row.token_cosine is not None]
    cosine, what = max((last.cosine or 0, "inputs"), (tokens[-1] if tokens else 0, "tokens"))
    found = f"by {last.label}, different {what} give almost the same output"
    return f"But depth brings another problem: {found} (cosine {cosine:.{2 + (cosine > 0.99)}f})."


def _effect(factor: float) -> str:
    if factor < 1:
        return f"shrinks to {factor:.2g} of its size"
    return f"grows to {factor:{',.0f' if 10 < factor < 1e6 else '.3g'}} times its size"


def _whole_change(layers: list[Layer], factors: list[Factor]) -> str:
    way = f"From {layers[-1].label} back to {layers[0].label}"
    return f"{way}, the gradient {_effect(product(factors))}."


def equation(factors: list[Factor]) -> str:
    """If all kinds come equally often, it is that of one layer or block."""
    unit = "in all"
    if len(factors) > 1 and all(1 < each.count == factors[0].count for each in factors):
        unit = "a block" if count(factors, "block") else "a layer"
        factors = [Factor(each.kind, each.factor) for each in factors]
    times = [f" ({each.count} times)" if each.count > 1 else "" for each in factors]
    terms = [f"{f.kind} ×{_digits(f.factor)}{n}" for f, n in zip(factors, times, strict=True)]
    return f"{' · '.join(terms)} = ×{_digits(product(factors))} {unit}" if factors else ""


def _digits(value: float) -> str:
    return f"{value:.2f}" if 0.9995 <= value < 10 else f"{value:.3g}"


def _weight_gradient_note(flow: Flow) -> str | None:
    """A flat profile of weight gradients looks healthy, and in such a network is not."""
    sizes = [layer.weight_gradient_rms for layer in flow.layers[1:]]
    is_alike = flow.verdict == flow.activation_verdict and flow.verdict in ("vanishes", "explodes")
    if not (is_alike and len(sizes) > 1 and max(sizes) < 10 * min(sizes)):
        return None
    size = "tiny" if flow.verdict == "vanishes" else "huge"
    note = "A weight's gradient is its layer's input times the gradient that comes back. In every "
    return f"{note}layer one of the two is {size}, so all weights get equally {size} gradients."
