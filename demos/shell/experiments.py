"""What to try next on a built-in network, as flags. Each is measured before it is offered.

It imports nothing but NumPy and tinyres, because the explorer uses it too.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from tinyres.diagnostics import Flow, is_better

from .network_flags import fewest_settings
from .networks import FOR_BRANCHES, Network, Settings, describe

Experiment = tuple[str, Settings]  # in words, and the settings to change

IMPLIED = ("block", "order", "norm")  # by other flags, so a change spells them out
KAIMING = {"init": "kaiming", "gain": 1.0}
SKIPS = {"block": "residual", "branch_scale": "auto"}
FIXES: list[tuple[str, str, Settings]] = [  # the remedy that each stands for. Small changes first
    ("initializer", "use Kaiming's initializer", KAIMING),
    ("initializer", "use Xavier's initializer", {"init": "xavier", "gain": 1.0}),
    ("activation", "use ReLU with Kaiming's initializer", KAIMING | {"activation": "relu"}),
    ("small-branches", "scale the branches down", {"branch_scale": "auto"}),
    ("skips", "add skip connections with small branches", SKIPS),
    ("clear-skip", "keep the skip path clear", SKIPS | {"order": "pre-activation"}),
    ("clear-skip", "keep the skip path clear", SKIPS | {"order": "pre-norm"}),
]


def suggest(network: Network, flow: Flow, measure: Callable[[Network], Flow]) -> Experiment:
    """A fix that makes the network better, or a way to break a healthy one, or else no change."""
    for words, changes in _breaks(network) if flow.healthy else _fixes(network, flow):
        changes = {k: v for k, v in changes.items() if getattr(network, k) != v or k in IMPLIED}
        with suppress(ValueError):  # not every flag goes with every network
            found = measure(describe(**fewest_settings(network) | changes))
            if flow.healthy and not found.healthy:
                return f"To break it, {words}", changes
            if is_better(found, flow):
                return f"Fix: {words}", changes
    return "" if flow.healthy else "None of the usual fixes makes it better.", {}


def _fixes(network: Network, flow: Flow) -> Iterator[Experiment]:
    """The one that fits the reason goes first. At last, everything at once."""
    not_for_it = "small-branches" if network.block == "plain" else "skips"
    fixes = [FIXES[1], FIXES[0], *FIXES[2:]] if network.activation == "tanh" else FIXES
    for remedy, words, changes in sorted(fixes, key=lambda fix: fix[0] != flow.remedy):
        if remedy != not_for_it and (remedy, network.block) != ("clear-skip", "plain"):
            yield words, changes
    order = "pre-norm" if network.arch == "transformer" else "pre-activation"
    usual = KAIMING | SKIPS | {"activation": "relu", "order": order}
    yield "use ReLU, Kaiming's initializer and skip connections with small branches", usual


def _breaks(network: Network) -> Iterator[Experiment]:
    kept = {"order": network.order} if network.order.endswith("norm") else {}
    kept |= {"norm": network.norm} if network.norm != "none" else {}
    yield "take the skip connections out", {"block": "plain", "branch_scale": 1.0, **kept}
    if network.init in FOR_BRANCHES:
        yield "use Kaiming's initializer alone", {"init": "kaiming", "block": "residual"}
    yield "double the weights", {"gain": 2 * network.gain}
    yield "use sigmoids", {"activation": "sigmoid"}
