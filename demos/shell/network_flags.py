"""The flags that describe a network. Given several values, they describe every combination."""

import argparse
import itertools
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from . import networks, options
from .networks import ARCHS, Network, Settings


def _scale(text: str) -> float | str:
    return text if text == "auto" else options.non_negative(text)


def name_or_file(names: Collection[str]) -> dict[str, Any]:
    """The options of a flag that takes one of these names, or FILE.py:NAME."""

    def checked(text: str) -> str:
        if text in names or re.search(r"\.(py|ipynb):\w+$", text):
            return text
        raise argparse.ArgumentTypeError(f"{text!r} is not FILE.py:NAME, or {', '.join(names)}")

    return {"help": f"{', '.join(names)}, or FILE.py:NAME", "type": checked, "metavar": "NAME"}


SIZE = {"arch", "depth", "width"}
_LABELS = {name: f"{name} " for name in ("depth", "width", "gain", "norm")}
_LABELS["branch_scale"] = "branch × "


class _Remember(argparse.Action):
    """Gathers the flags in `args.network`, in the order of the command line."""

    def __call__(self, parser: Any, args: Any, values: Any, spelling: Any = None) -> None:
        args.network = args.network | {self.dest: values}


def add(
    parser: argparse.ArgumentParser, usual: Mapping[str, Settings], least_depth: int = 3
) -> None:
    """`usual` has the architectures on offer, the default first, each with this demo's defaults."""
    about = "Each flag takes several values, which are then set side by side."
    group = parser.add_argument_group("the network", about)
    parser.set_defaults(network={}, usual=usual)

    def flag(name: str, help: str, **how: Any) -> None:
        help += f": {', '.join(how['choices'])}" if "choices" in how else ""
        help, how = help + _defaults(name, usual), {"metavar": "NAME"} | how
        group.add_argument(options.flag(name), nargs="+", action=_Remember, help=help, **how)

    flag("arch", "the kind of network", choices=usual)
    about = "weight layers: 6n + 2 for a resnet; a transformer counts its own layers"
    flag("depth", about, type=options.integer(least_depth), metavar="N")
    flag("width", "units, or channels in the first stage", type=options.integer(), metavar="N")
    flag("block", "an order stands for a residual block in that order", choices=networks.BLOCKS)
    flag("order", "of weights, norm and activation in a block", choices=networks.ORDERS)
    flag("activation", **name_or_file(networks.ACTIVATIONS))
    flag("init", **name_or_file(networks.INITS))
    flag("gain", "a factor on the initializer's σ", type=options.non_negative, metavar="X")
    flag("norm", "in each block", choices=networks.NORMS)
    about = "α in x + α·F(x), or auto for 1/√(number of branches)"
    flag("branch_scale", about, type=_scale, metavar="X")


def _defaults(name: str, usual: Mapping[str, Settings]) -> str:
    """As in " (default 50; resnet 56)"."""
    values = {arch: {**ARCHS[arch], **own}.get(name) for arch, own in usual.items()}
    first = next(iter(usual if name == "arch" else values.values()))
    others = "".join(f"; {arch} {_text(v)}" for arch, v in values.items() if v and v != first)
    return f" (default {_text(first or 'by --block')}{others})"


def chosen(args: argparse.Namespace) -> dict[str, Network]:
    """A network for each combination, in the order given, under a name that says what differs."""
    flags, found = args.network | {"arch": args.network.get("arch", list(args.usual)[:1])}, {}
    for values in itertools.product(*flags.values()):
        given = dict(zip(flags, values, strict=True))
        if given.get("block") == "plain" and len(flags["block"]) > 1:
            given.pop("branch_scale", None)  # it is meant for the other blocks
        network = networks.describe(args.usual[given["arch"]], **given)
        name = in_words(given, [name for name in given if len(flags[name]) > 1])
        found[name or in_common([network.settings()]) or network.arch] = network
    return found


def in_words(values: Settings, names: Iterable[str]) -> str:
    """The settings of those names, as in "tanh, gain 2"."""
    return ", ".join(_LABELS.get(name, "") + _text(values[name]) for name in names)


def _text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def in_common(settings: Collection[Settings]) -> str:
    """What all of these networks share, in words. What is usual goes without saying."""
    first, *others = settings
    shared = [name for name in first if all(other.get(name) == first[name] for other in others)]
    usual = {"arch": "mlp", "norm": "none", "gain": 1, "branch_scale": 1}
    usual["order"] = networks.usual_order(first.get("block"))
    return in_words(first, [name for name in shared if first[name] != usual.get(name)])


def fewest_settings(network: Network, size: Settings | None = None) -> dict[str, Any]:
    """Those that describe it to `flow`, which needs more than a size to show one network alone.

    `size` is the usual one of its kind, if a copy of the demo has changed it.
    """
    settings = whole = network.settings()
    for name in sorted(whole, key=lambda name: name != "init")[::-1]:
        rest = {key: value for key, value in settings.items() if key != name}
        with suppress(ValueError):
            if rest.keys() - SIZE and networks.describe(size, **rest).settings() == whole:
                settings = rest
    return settings


def as_flags(settings: Settings) -> str:
    """As in "--depth 20 --init xavier"."""
    return " ".join(f"{options.flag(k)} {shlex.quote(_text(v))}" for k, v in settings.items())
