"""The flags that describe a network. Given several values, they describe every combination."""

import argparse
import itertools
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from . import networks, options
from .networks import ARCHS, Network, Settings


def _scale(text: str) -> float | str:
    return text if text == "auto" else options.non_negative(text)


def name_or_file(names: Collection[str]) -> Callable[[str], str]:
    """An argparse type for one of these names, or FILE.py:NAME."""

    def checked(text: str) -> str:
        if text in names or re.search(r"\.(py|ipynb):\w+$", text):
            return text
        raise argparse.ArgumentTypeError(f"{text!r} is not FILE.py:NAME, or {', '.join(names)}")

    return checked


FLAGS: dict[str, tuple[str, Any]] = {  # what each one means, and its choices or its type
    "arch": ("the kind of network", None),
    "depth": ("weight layers: 6n + 2 for a resnet; a transformer counts its own layers", None),
    "width": ("units, or channels in the first stage", options.integer()),
    "block": ("naming an order gives a residual block in that order", networks.BLOCKS),
    "order": ("of weights, norm and activation in a block", networks.ORDERS),
    "activation": ("between the weight layers", networks.ACTIVATIONS),
    "init": ("the initializer", networks.INITS),
    "gain": ("a factor on the initializer's σ", options.non_negative),
    "norm": ("in each block", networks.NORMS),
    "branch_scale": ("α in x + α·F(x), or auto for 1/√(number of branches)", _scale),
}
SIZE = {"arch", "depth", "width"}
BY_BLOCK = "post-activation, or with skips pre-activation"  # the order, if none is named
_LABELS = {name: f"{name} " for name in ("depth", "width", "gain", "norm")}
_LABELS["branch_scale"] = "branch × "


class _Remember(argparse.Action):
    """Gathers the flags in `args.network`, in the order of the command line."""

    def __call__(self, parser: Any, args: Any, values: Any, spelling: Any = None) -> None:
        args.network = args.network | {self.dest: values}


def add(
    parser: argparse.ArgumentParser,
    usual: Mapping[str, Settings],
    without: Collection[str] = (),
    least_depth: int = 3,
    **spellings: str,
) -> None:
    """`usual` has the architectures on offer, the default first, each with this demo's defaults.

    A default that is a tuple stands for several values. `spellings` are second names for flags.
    """
    about = "Each flag takes several values, which are then set side by side."
    group = parser.add_argument_group("the network", about)
    parser.set_defaults(network={}, usual=usual)
    for name, (meaning, kind) in FLAGS.items():
        if name in without or (name == "arch" and len(usual) == 1):
            continue
        if name in ("arch", "depth"):
            kind = usual if name == "arch" else options.integer(least_depth)
        how: dict[str, Any] = {"type": kind, "metavar": "N" if name in ("depth", "width") else "X"}
        if not callable(kind):
            how, meaning = {"choices": kind, "metavar": "NAME"}, f"{meaning}: {', '.join(kind)}"
        if name in ("activation", "init"):
            how = {"type": name_or_file(kind), "metavar": "NAME"}
            meaning += ", or your own as FILE.py:NAME"
        names = [options.flag(name), *spellings.get(name, "").split()]
        help = meaning + _defaults(name, usual)
        group.add_argument(*names, dest=name, nargs="+", action=_Remember, help=help, **how)


def _defaults(name: str, usual: Mapping[str, Settings]) -> str:
    """As in " (default 50; resnet 56)"."""
    texts = {}
    for arch, own in usual.items():
        settings = {"arch": next(iter(usual)), **ARCHS[arch], **own}
        if value := settings.get(name) or (name == "order" and name in settings and BY_BLOCK):
            texts[arch] = " ".join(map(_text, value if isinstance(value, tuple) else [value]))
    common = next(iter(texts.values()), None)
    others = "".join(f"; {arch} {text}" for arch, text in texts.items() if text != common)
    return f" (default {common}{others})" if common else ""


def chosen(args: argparse.Namespace, stories: Settings | None = None) -> dict[str, Network]:
    """A network for each combination, in the order given, under a name that says what differs.

    `stories` are a demo's own networks, by name. They step aside for a flag that they would set.
    """
    if not stories or any(args.network.keys() & story.keys() for story in stories.values()):
        stories = {"": {}}
    found = {}
    for title, story in stories.items():
        for given, usual, varied in _combinations(args):
            network = networks.describe(usual, **given, **story)
            words = title, in_words({**network.settings(), **given}, varied)
            found[", ".join(filter(None, words)) or full_name(network)] = network
    return found


def by_depth(args: argparse.Namespace, stories: Settings | None = None) -> dict[str, list[Network]]:
    """`chosen`, with the networks that differ only in depth under one name, shallowest first."""
    series: dict[str, list[Network]] = {}
    for name, network in chosen(args, stories).items():
        words = [each for each in name.split(", ") if each != f"depth {network.depth}"]
        series.setdefault(", ".join(words) or full_name(network), []).append(network)
    return {name: sorted(nets, key=lambda net: net.depth) for name, nets in series.items()}


def _combinations(args: argparse.Namespace) -> list[tuple[Settings, Settings, list[str]]]:
    """(the flags' values, the demo's defaults, the names of what varies) for each network."""
    flags = args.network | {"arch": args.network.get("arch", list(args.usual)[:1])}
    found: list[tuple[Settings, Settings, list[str]]] = []
    for given in _product(flags):
        if given.get("block") == "plain" and len(flags["block"]) > 1:
            given.pop("branch_scale", None)  # it is meant for the other blocks
        left = {name: v for name, v in args.usual[given["arch"]].items() if name not in given}
        defaults = {name: v if isinstance(v, tuple) else (v,) for name, v in left.items()}
        lists = {name: flags[name] for name in given} | defaults
        varied = [name for name, values in lists.items() if len(values) > 1]
        found += [(given, usual, varied) for usual in _product(defaults)]
    return found


def _product(lists: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]


def in_words(values: Settings, names: Iterable[str]) -> str:
    """The settings of those names, as in "tanh, gain 2"."""
    return ", ".join(_LABELS.get(name, "") + _text(values[name]) for name in names)


def _text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def full_name(network: Network) -> str:
    """All but the kind and size, as in "plain, norm none, relu, kaiming"."""
    return in_common([network.settings()], SIZE) or network.arch


def in_common(settings: Collection[Settings], without: Collection[str] = ()) -> str:
    """What all of these networks share, in words. What is usual goes without saying."""
    first, *others = settings
    shared = [name for name in first if all(other.get(name) == first[name] for other in others)]
    usual = {"arch": "mlp", "norm": "none", "gain": 1, "branch_scale": 1}
    usual["order"] = networks.usual_order(first.get("block"))
    unsaid = [name for name, value in usual.items() if first.get(name) == value]
    return in_words(first, [name for name in shared if name not in (*without, *unsaid)])


def fewest_settings(network: Network, size: Settings | None = None) -> dict[str, Any]:
    """Those that describe it to `flow`, which needs more than a size to show one network alone.

    `size` is that of its usual MLP, if a copy of the demo has changed it.
    """
    settings = whole = network.settings()
    size = size if network.arch == "mlp" else None
    for name in sorted(whole, key=lambda name: name != "init")[::-1]:
        rest = {key: value for key, value in settings.items() if key != name}
        with suppress(ValueError):
            if rest.keys() - SIZE and networks.describe(size, **rest).settings() == whole:
                settings = rest
    return settings


def as_flags(settings: Settings) -> str:
    """As in "--depth 20 --init xavier"."""
    return " ".join(
        f"{options.flag(name)} {shlex.quote(_text(value))}" for name, value in settings.items()
    )
