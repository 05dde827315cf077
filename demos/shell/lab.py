"""`tinyres flow` and its flags: which networks to measure, with which seeds, and their training."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product
from typing import Any

import tinyres
from tinyres import Tensor, nn
from tinyres.diagnostics import Flow, batch_size, measure_flow, over_seeds, sample_batch
from tinyres.nn import functional as F

from . import experiments, flow_training, histograms, network_flags, options, own_model, parallel
from .network_flags import as_flags, fewest_settings
from .networks import Network, Settings, describe
from .training import Data, Recipe, Record, add_flags, load, recipes

Source = Callable[[], nn.Module] | str  # draws a fresh model, or names a person's file

BATCHES = {"mlp": 256, "conv": 32, "resnet": 64, "transformer": 64}
USUAL = Recipe(optimizer="sgd", lr=0.01)


class Found(Record):
    """One network's JSON, in which "model" is its name without the optimizer and the rate."""

    def __init__(self, name: str, model: str, flow: Flow, more: Record) -> None:
        super().__init__({"name": name, "model": model} | flow.as_dict() | more)
        self.flow = flow  # which draws itself, and makes its own table
        for row, binned in zip(self["layers"], self.pop("histograms", ()), strict=False):
            row |= binned


def add_arguments(parser: options.Parser, size: Settings) -> None:
    add = parser.add_argument
    help = "your script, notebook or FILE.py:FUNCTION. It comes first, and its own flags after --"
    add("files", nargs="*", metavar="FILE", help=help)
    network_flags.add(parser, {arch: {} for arch in BATCHES} | {"mlp": size})
    add("--model", choices=("resnet18",), help="a real model, in place of the network's flags")
    add("--weights", metavar="FILE", help="its trained weights, as safetensors")
    help = "samples (default 256 for an mlp, 32 for conv, 8 for resnet18, otherwise up to 64)"
    add("--batch", type=options.integer(2), metavar="N", help=help)
    add("--histograms", action="store_true", help="also show how each layer's values are spread")
    options.add_count(parser, "--steps", 0, "also train that long, and follow the gradient", 0)
    add_flags(parser, f"{USUAL.label}, for --steps")
    options.add_data(parser)
    options.add_seeds(parser)


def run(
    args: options.Flags, mlp: Callable[..., nn.Module], lesson: Mapping[str, Settings]
) -> Record:
    """Each network with each optimizer and rate."""
    _check(args)
    data = load(args.data, args.device)
    nets = {} if args.files or args.model else _networks(args, lesson)
    if not (args.batch or args.files):
        args.batch = min((BATCHES[net.arch] for net in nets.values()), default=8)  # for --model
    x, y = sample_batch(data.x_train, data.y_train, args.batch or own_model.BATCH)
    floats = max((net.room(x.shape) for net in nets.values()), default=0)
    build = partial(Network.build, x=x, classes=data.classes, mlp=mlp)
    for net in nets.values() if args.steps else ():
        build(net)  # one that cannot be built is refused before another has trained
    sources: dict[str, Source] = {name: partial(build, net) for name, net in nets.items()}
    sources |= {file: file for file in args.files}
    if args.model:
        sources, x = _resnet18(args.weights, x, y)
        data = data._replace(x_train=x, y_train=y)
    args.in_detail = len(sources) == 1 or args.json  # a table of several shows less
    args.histograms |= len(sources) == 1 and args.json and not args.steps

    runs = product(sources.items(), recipes(args, USUAL))
    jobs = [partial(_examine, *named, recipe, data, args) for named, recipe in runs]
    if not nets:  # a script shows a progress bar of its own
        return {"networks": [job() for job in jobs]}
    found = parallel.run(jobs, "measuring", floats, here=not args.steps)
    known = {nets[each["model"]]: each.flow for each in found}  # a fix is often the next network

    def measure(net: Network) -> Flow:
        flows = []
        for seed in options.seeds(args) if net not in known else ():
            tinyres.manual_seed(seed)
            flows.append(measure_flow(build(net), x, y, predict=False, advise=False))
        return known.get(net) or known.setdefault(net, over_seeds(flows))

    for each in found:
        net = nets[each["model"]]
        each["network"] = net.settings()
        if args.in_detail or not each.flow.healthy:
            each |= _advice(net, *experiments.suggest(net, each.flow, measure), args)
    return {"networks": found}


def _networks(args: options.Flags, lesson: Mapping[str, Settings]) -> dict[str, Network]:
    """Flags that give only a size get the lesson's networks, at that size."""
    nets = network_flags.chosen(args)
    first, *others = nets.values()
    if others or args.network.keys() - network_flags.SIZE or first.block != "plain":
        return nets
    sized = partial(describe, arch=first.arch, depth=first.depth, width=first.width)
    return {name: sized(**settings) for name, settings in lesson.items()}


def _resnet18(path: str | None, x: Tensor, y: Tensor) -> tuple[dict[str, Source], Tensor]:
    """The trained one if there are weights, and a fresh one. Also x at ImageNet's size."""
    network, channels, classes = Network("resnet18"), 3, 1000
    network.room((len(x), channels, 224, 224), times=1.5)  # measuring keeps each gradient too
    if path is not None:
        saved = tinyres.load(path)
        weights = saved.get("model", saved) if isinstance(saved, dict) else {}
        if not {"conv1.weight", "fc.weight"} <= weights.keys():
            raise ValueError(f"{path} is not a ResNet-18: no conv1.weight or fc.weight")
        channels, classes = weights["conv1.weight"].shape[1], len(weights["fc.weight"])
    if x.shape[1] not in (1, channels) or y.max().item() >= classes:
        raise ValueError(f"--data does not fit a model of {channels} channels, {classes} classes")
    x = F.interpolate(x, 224).expand(-1, channels, -1, -1)
    fresh: dict[str, Source] = {"freshly initialized": partial(network.build, x, classes)}

    def trained() -> nn.Module:
        model = network.build(x, classes)
        model.load_state_dict(weights)
        return model

    return fresh if path is None else {"trained": trained} | fresh, x


def _check(args: options.Flags) -> None:
    has_script = any(map(own_model.is_script, args.files))
    if sum(map(bool, (args.files, args.model, args.network))) > 1:
        raise ValueError("give one of: your own files, --model, or flags that describe a network")
    if args.weights and not args.model:
        raise ValueError("--weights needs --model resnet18")
    if (args.lr or args.optimizer) and has_script:
        raise ValueError("a script keeps its own optimizer and rate: its own flags go after --")
    if (args.lr or args.optimizer) and not args.steps:
        raise ValueError(f"{'--lr' if args.lr else '--optimizer'} needs --steps N")


def _advice(net: Network, words: str, changes: Settings, args: options.Flags) -> Record:
    """It ends in the whole command that was tried. "try_flags" is what that adds or changes."""
    if not changes:
        return {"try": words}
    flags = fewest_settings(describe(**{**fewest_settings(net), **changes}), args.usual[net.arch])
    flags |= {"init": changes["init"]} if "init" in changes else {}  # even if it is the default
    usual = {"data": "digits", "seed": 0, "seeds": 1, "batch": BATCHES[net.arch]}
    flags |= {name: getattr(args, name) for name in usual if getattr(args, name) != usual[name]}
    return {"try": f"{words}: tinyres flow {as_flags(flags)}", "try_flags": as_flags(changes)}


def _examine(name: str, source: Source, recipe: Recipe, data: Data, args: options.Flags) -> Found:
    """Measure with each seed. Histograms and training are those of the first."""
    flows, more = dict[Any, Flow](), Record(network=None, try_flags="")
    steps, is_theirs = args.steps or own_model.STEPS, isinstance(source, str)
    theory, trained = bool(args.in_detail or args.plot), None if is_theirs else name == "trained"
    measure = partial(measure_flow, predict=theory, advise=is_theirs, trained=trained)
    for seed in options.seeds(args):
        tinyres.manual_seed(seed)
        with _opened(source, steps, data, args) as own:
            size = args.batch or own.fitting_batch()
            x, y = sample_batch(own.x, own.y, size, model=own.model if is_theirs else None)
            flow = measure(own.model, x, y, own.loss)
            draw = tuple(row.weight_rms for row in flow.layers) if is_theirs else seed
            if draw in flows:  # as when a script sets its own seed
                warnings.warn(f"{name} ignores the seed, so --seeds counts it once", stacklevel=1)
                break
            flows[draw] = flow
            if seed != args.seed:
                continue
            more |= {"data": own.data, "batch": batch_size(x)}
            more["stood_in"] = is_theirs and own.program.stood_in
            if args.histograms:
                more["histograms"] = histograms.of(own.model, x, y, own.loss)
            if own.run or args.steps:
                more["training"] = flow_training.follow(own, x, y, steps, recipe, data, args)
        for note in own.program.notes if is_theirs else ():
            warnings.warn(note, stacklevel=1)
    suffix = " ({optimizer} {lr:.10g})" * (len(recipes(args, USUAL)) > 1)
    whole_name = name + suffix.format(**more.get("training", {}))
    return Found(whole_name, name, over_seeds([*flows.values()]), more | {"seeds": len(flows)})


def _opened(source: Source, steps: int, data: Data, args: options.Flags) -> AbstractContextManager:
    if isinstance(source, str):
        return own_model.opened(source, data, args.their_flags, steps, flow_training.moments(steps))
    return nullcontext(own_model.OwnModel(source(), data.x_train, data.y_train, data=args.data))
