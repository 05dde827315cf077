"""`tinyres flow` and its flags: which networks to measure, with which seeds, and their training."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import tinyres
from tinyres import nn
from tinyres.diagnostics import Flow, batch_size, measure_flow, over_seeds, sample_batch
from tinyres.nn import functional as F

from . import (
    experiments,
    flow_training,
    histograms,
    network_flags,
    options,
    own_model,
    parallel,
    training,
)
from .network_flags import as_flags, fewest_settings
from .networks import Network, Settings, describe
from .pretrained import resnet18
from .training import Data, Recipe, Record

BATCHES = {"mlp": 256, "conv": 32, "resnet": 64, "transformer": 64}
USUAL = Recipe(optimizer="sgd", lr=0.01)


@dataclass
class Found:
    """What is known of one network. `more` holds the rest of its JSON."""

    name: str
    flow: Flow
    more: Record

    def as_dict(self) -> Record:
        record = {"name": self.name} | self.flow.as_dict() | self.more
        for row, binned in zip(record["layers"], record.pop("histograms", ()), strict=False):
            row |= binned
        return record


def add_arguments(parser: ArgumentParser, size: Settings) -> None:
    add = parser.add_argument
    help = "your own script or notebook, with its flags after --, or FILE.py:FUNCTION"
    add("files", nargs="*", metavar="FILE", help=help)
    parser.set_defaults(their_flags=[])
    network_flags.add(parser, {arch: {} for arch in BATCHES} | {"mlp": size})
    add("--model", choices=("resnet18",), help="a real model, in place of the network's flags")
    add("--weights", metavar="FILE", help="its trained weights, as safetensors")
    help = "samples (default 256 for an mlp, 32 for conv, 8 for resnet18, otherwise 64)"
    add("--batch", type=options.integer(2), metavar="N", help=help)
    add("--histograms", action="store_true", help="also show how each layer's values are spread")
    options.add_count(parser, "--steps", 0, "also train that long, and follow the gradient", 0)
    training.add_flags(parser, f"{USUAL.label}, for --steps")
    options.add_data(parser)
    options.add_seeds(parser)


def run(args: Namespace, mlp: Callable[..., nn.Module], lesson: Mapping[str, Settings]) -> Record:
    """Each network with each optimizer and rate. Flags that give only a size get the `lesson`."""
    _check(args)
    data = training.load(args.data, args.device)
    nets = {} if args.files or args.model else network_flags.chosen(args)
    if len(nets) == 1 and args.network.keys() <= network_flags.SIZE:
        (net,) = nets.values()
        size = {name: getattr(net, name) for name in network_flags.SIZE}
        nets = (
            {k: describe(**size, **v) for k, v in lesson.items()} if net.block == "plain" else nets
        )
    usual_batch = min((BATCHES[net.arch] for net in nets.values()), default=8 if args.model else 64)
    args.batch = args.batch or usual_batch
    x, y = sample_batch(data.x_train, data.y_train, args.batch)
    builders = {name: net.builder(x, data.classes, mlp=mlp) for name, net in nets.items()}
    if args.model:
        builders, x = resnet18(args.weights, x, y)
        data = replace(data, x_train=x, y_train=y)
    is_alone = len(builders or args.files) == 1
    args.histograms |= is_alone and args.json and not args.steps
    args.theory = bool(is_alone or args.json or args.plot)  # a table of several does not show it

    def measured(build: Callable[[], nn.Module], theory: bool, trained: bool = False) -> Flow:
        flows = []
        for seed in options.seeds(args):
            tinyres.manual_seed(seed)
            flows.append(measure_flow(build(), x, y, predict=theory, advise=False, trained=trained))
        return over_seeds(flows)

    known: dict[Network, Flow] = {}  # one network's fix is often the next network

    def flow_of(net: Network) -> Flow:
        if net not in known:
            build = net.builder(x, data.classes, mlp=mlp)
            known[net] = measured(build, args.theory and net in nets.values())
        return known[net]

    def built_in(name: str, recipe: Recipe) -> Found:
        net, build = nets.get(name), builders[name]
        flow = flow_of(net) if net else measured(build, args.theory, trained=name == "trained")
        more = {"data": args.data, "batch": len(x), "seeds": args.seeds, "stood_in": False}
        more |= {"network": net and net.settings(), "try_flags": ""}
        more["built_by"] = "tinyres.models" if not (net and net.is_usual_mlp) else "the demo"
        if net and (is_alone or args.json or not flow.healthy):
            more |= _advice(net, *experiments.suggest(net, flow, flow_of), args)
        if args.histograms or args.steps:  # those of the first seed
            tinyres.manual_seed(args.seed)
            model = build()
        if args.histograms:
            more["histograms"] = histograms.of(model, x, y, F.cross_entropy)
        if args.steps:
            run = training.Training(model, data, recipe, args.seed)
            more["training"] = flow_training.of_ours(run, (x, y, F.cross_entropy), args.steps)
        return Found(name, flow, more)

    examine = partial(_theirs, data=data, args=args) if args.files else built_in
    recipes = training.recipes(args, USUAL)
    jobs = [partial(examine, *each) for each in product(builders or args.files, recipes)]
    floats = max((net.floats(x.shape) for net in nets.values()), default=0)
    # A person's file shows a progress bar of its own, and only training pays for new processes.
    found = [job() for job in jobs] if args.files else None
    found = found or parallel.run(jobs, "measuring", floats, here=not (args.steps and nets))
    for each in found:
        each.more["model"] = each.name
        if len(recipes) > 1:
            each.name += " ({optimizer} {lr:.10g})".format(**each.more["training"])
    return {"networks": found}


def _check(args: Namespace) -> None:
    has_script = any(map(own_model.is_script, args.files))
    if sum(map(bool, (args.files, args.model, args.network))) > 1:
        raise ValueError("give one of: your own files, --model, or flags that describe a network")
    if args.weights and not args.model:
        raise ValueError("--weights needs --model resnet18")
    if args.their_flags and not args.files:
        raise ValueError("what follows -- is for your own file, and none is named")
    if (args.lr or args.optimizer) and has_script:
        raise ValueError("a script keeps its own optimizer and rate: its own flags go after --")
    if (args.lr or args.optimizer) and not args.steps:
        raise ValueError(f"{'--lr' if args.lr else '--optimizer'} needs --steps N")


def _advice(net: Network, words: str, changes: Settings, args: Namespace) -> Record:
    """It ends in the whole command that was tried. "try_flags" is what that adds or changes."""
    if not changes:
        return {"try": words}
    flags = fewest_settings(describe(**fewest_settings(net) | changes), args.usual["mlp"])
    flags |= {"init": changes["init"]} if "init" in changes else {}  # even if it is the default
    usual = {"data": "digits", "seed": 0, "seeds": 1, "batch": BATCHES[net.arch]}
    flags |= {name: getattr(args, name) for name in usual if getattr(args, name) != usual[name]}
    return {"try": f"{words}: tinyres flow {as_flags(flags)}", "try_flags": as_flags(changes)}


def _theirs(file: str, recipe: Recipe, data: Data, args: Namespace) -> Found:
    """Measure with each seed. Histograms and training are those of the first."""
    flows, more = [], Record(network=None, built_by=file, try_flags="")
    steps = args.steps or own_model.STEPS
    for seed in options.seeds(args):
        tinyres.manual_seed(seed)
        keep = flow_training.moments(steps)
        with own_model.opened(file, data, args.their_flags, steps, keep, args.batch) as own:
            batch = *sample_batch(own.x, own.y, args.batch, model=own.model), own.loss
            flows.append(measure_flow(own.model, *batch, predict=args.theory))
            if seed != args.seed:
                continue
            more |= {
                "stood_in": own.program.stood_in,
                "data": own.data,
                "batch": batch_size(batch[0]),
            }
            if args.histograms:
                more["histograms"] = histograms.of(own.model, *batch)
            if own.run or args.steps:
                more["training"] = flow_training.of_theirs(own, batch, steps, recipe, args)
        if own.program.seeded and args.seeds > 1:
            warnings.warn(f"{file} sets its own seed, so --seeds runs it once", stacklevel=1)
            break
    return Found(file, over_seeds(flows), more | {"seeds": len(flows)})
