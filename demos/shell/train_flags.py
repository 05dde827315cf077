"""The flags of `tinyres train`, and how a checkpoint saves them and brings them back."""

import argparse
import hashlib
import shlex
from collections.abc import Callable, Iterable
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import tinyres
from tinyres import checkpoint

from . import network_flags, networks, options, terminal, trials
from .networks import Network
from .options import flag
from .training import LOSS_LIMIT, SCHEDULES, Data, Recipe, Record, Training
from .trials import Study

BLOCKS: Record = {"block": "residual", "order": "post-activation", "norm": "batch"}
USUAL: dict[str, Record] = {
    "resnet": {"depth": 20, "width": 16},
    "conv": {"depth": 8, "width": 16, **BLOCKS},
    "mlp": {"depth": 8, "width": 128, **BLOCKS},
    "transformer": {"depth": 6, "width": 32},
    "convnet": {},
    "resnet18": {},
}
MODELS = {"convstack" if arch == "conv" else arch: arch for arch in USUAL}
DEFAULTS: Record = {"seed": 0, "dropout": 0.0} | asdict(Recipe(epochs=10))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(name: str, about: str, **how: Any) -> None:
        """The default is None, so that a flag left out can be told from one that was given."""
        parser.add_argument(flag(name), help=f"{about} (default {DEFAULTS[name]})", **how)

    whole, real = options.integer, partial(add, type=options.non_negative, metavar="X")
    network_flags.add(parser, USUAL, least_depth=1, arch="--model")
    trials.add_arguments(parser, DEFAULTS["epochs"], "Adam, and here 0.001 for every optimizer")
    parser.set_defaults(epochs=None, data=None)
    real("dropout", "the share of a transformer's units dropped")
    real("momentum", "of SGD")
    real("weight_decay", "pulls the weights towards 0")
    add("batch_size", "samples in a step", type=whole(), metavar="N")
    add("schedule", "step divides the rate by 10 at 1/2 and 3/4 of the run", choices=SCHEDULES)
    add("warmup_steps", "over which the rate rises from 0", type=whole(0), metavar="N")
    real("clip", "the longest gradient allowed; 0 allows any")
    help = "save the run here at the start and after each epoch"
    parser.add_argument("--checkpoint", type=options.writable_path, metavar="FILE", help=help)
    help = "go on from the checkpoint; under a constant schedule, --epochs can extend the run"
    parser.add_argument("--resume", action="store_true", help=help)


def run(args: argparse.Namespace, experiment: Callable[..., None]) -> Record:
    path = args.checkpoint
    if args.resume and not (path and path.exists()):
        raise ValueError("--resume needs --checkpoint FILE, with a file that an earlier run saved")
    if path and path.exists() and not args.resume:
        raise ValueError(f"{path} exists: add --resume to go on from it, or choose another file")
    lists = *args.network.values(), options.seeds(args), args.lr or (), args.optimizer or ()
    args.is_one_run = all(len(values) <= 1 for values in lists)
    if path and not args.is_one_run:
        raise ValueError("a checkpoint holds one run: drop --seeds, and give each flag one value")
    try:
        return train(args, experiment)
    except KeyboardInterrupt:
        if path and path.exists():
            command = f"tinyres train --checkpoint {shlex.quote(str(path))} --resume"
            note(f"Every finished epoch is saved. To go on: {command}")
        raise


def train(args: argparse.Namespace, experiment: Callable[..., None]) -> Record:
    path = args.checkpoint
    saved = read(path) if args.resume else {}
    given = {name: value for name in DEFAULTS if (value := getattr(args, name)) is not None}
    given |= {name: one_or_all(given[name]) for name in ("lr", "optimizer") if name in given}
    if not args.seed_was_given:
        del given["seed"]
    nets, settings = resumed_run(args, given, saved) if saved else new_run(args, given)
    source = args.data = args.data or saved.get("source", "digits")
    args.seed, args.epochs = settings["seed"], settings["epochs"]
    args.lr, args.optimizer = args.lr or [settings["lr"]], args.optimizer or [settings["optimizer"]]
    study = Study(args)
    extra = {"settings": settings, "source": absolute(source)}
    extra["fingerprint"] = fingerprint(study.data)
    if saved and saved["fingerprint"] != extra["fingerprint"]:
        raise ValueError(f"{source} is not the data that {path} was trained on")

    def watch(training: Training, run: Record) -> None:
        if training.history:
            last = training.history[-1]
            loss, accuracy = terminal.number(last["train_loss"]), last["test_accuracy"]
            note(f"epoch {len(training.history)}: loss {loss}, test accuracy {accuracy:.2%}")
        elif saved:
            with training.own_stream():
                checkpoint.load(path, training.model, training.optimizer, training.scheduler)
            training.history = saved["history"]
            training.steps = len(training.history) * len(training.batches)
        if path and is_sound(training):
            state = training.model, training.optimizer, training.scheduler
            with training.own_stream():
                checkpoint.save(path, *state, extra | {"history": training.history})
            run["saved_epochs"] = len(training.history)

    recipe = Recipe(**{field.name: settings[field.name] for field in fields(Recipe)})
    recipe, variants = replace(recipe, optimizer=args.optimizer[0], lr=args.lr[0]), {}
    for name, network in nets.items():
        if (network.arch, network.norm, recipe.batch_size) == ("mlp", "batch", 1):
            raise ValueError("BatchNorm needs batches of 2 or more: use --norm layer or none")
        more = {"dropout": settings["dropout"]} if network.arch == "transformer" else {}
        variants[name if len(nets) > 1 else settings["model"]] = vars(network) | more
    experiment(study, variants, recipe, watch if args.is_one_run else None)  # else in workers
    return study.as_dict() | {"settings": settings, "checkpoint": path and str(path)}


def new_run(args: argparse.Namespace, given: Record) -> tuple[dict[str, Network], Record]:
    """The networks and all the settings. Where the networks differ, a setting is a list."""
    nets, settings = network_flags.chosen(args), DEFAULTS | given
    if "momentum" in given and "sgd" not in (args.optimizer or ()):
        raise ValueError("--momentum needs --optimizer sgd")
    if all(network.arch != "transformer" for network in nets.values()):
        del settings["dropout"]
        if "dropout" in given:
            raise ValueError("only a transformer takes --dropout")
    each = [settings_of(network) for network in nets.values()]
    for name in dict.fromkeys(name for own in each for name in own):
        settings[name] = one_or_all(own[name] for own in each if name in own)
    return nets, settings


def one_or_all(values: Iterable[Any]) -> Any:
    first, *others = dict.fromkeys(values)
    return [first, *others] if others else first


def settings_of(network: Network) -> Record:
    settings = network.settings()
    return {"model": list(MODELS)[list(USUAL).index(settings.pop("arch"))]} | settings


def resumed_run(
    args: argparse.Namespace, given: Record, saved: Record
) -> tuple[dict[str, Network], Record]:
    """A flag may repeat a saved setting. Changing one would splice two different runs."""
    arch, done = MODELS[saved["settings"]["model"]], len(saved["history"])
    settings = {**networks.ARCHS[arch], **saved["settings"]}  # an older file lacks newer settings
    args.network = {"arch": [arch]} | args.network
    args.usual = USUAL | {arch: {name: settings[name] for name in networks.ARCHS[arch]}}
    nets = network_flags.chosen(args)
    if replace(*nets.values(), depth=0, width=0) == Network("resnet", **BLOCKS):
        args.network = {}  # so the lesson's own network goes on, as it began
    if settings["schedule"] == "constant":  # the others depend on the length of the run
        settings["epochs"] = given.get("epochs", settings["epochs"])
    for name, value in (settings_of(*nets.values()) | given).items():
        if settings.get(name) != value:
            had = f"{flag(name)} {settings[name]}" if name in settings else f"no {flag(name)}"
            raise ValueError(f"the checkpoint's run has {had}: leave out {flag(name)} {value}")
    if settings["epochs"] < done:
        raise ValueError(f"--epochs is the total, and the checkpoint has done {done} already")
    return nets, settings


def read(path: Path) -> Record:
    saved = checkpoint.read(path)["extra"]
    if not (isinstance(saved, dict) and saved.keys() >= {"settings", "fingerprint", "history"}):
        raise ValueError(f"{path} was not saved by `tinyres train`, so its settings are unknown")
    return saved


def absolute(source: str) -> str:
    """So that the run can be resumed from another folder."""
    return source if source in tinyres.data.NAMES else str(Path(source).expanduser().resolve())


def fingerprint(data: Data) -> str:
    """The data is known by its contents, so it may move but not change."""
    digest = hashlib.sha256(str(data.shape).encode())
    for tensor in (data.x_train, data.y_train, data.x_test, data.y_test):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def is_sound(training: Training) -> bool:
    """Fit to replace a checkpoint. If only the last step blew up, only the test loss shows it."""
    history = training.history
    return not training.diverged and (not history or history[-1]["test_loss"] < LOSS_LIMIT)


def note(text: str) -> None:
    terminal.console(stderr=True).print(text, soft_wrap=True)
