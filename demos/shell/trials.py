"""Train a lesson's networks side by side, for each seed and recipe, and keep it as plain data.

The training demos all print this JSON, and some add keys to a run:

    {"data", "claims": [{"claim", "verdict", "evidence", "why", "try"}],
     "networks": [{"name", "group", "parameters", "recipe", "runs": [
        {"seed", "diverged", "epochs": [
            {"train_loss", "train_accuracy", "test_loss", "test_accuracy"}]}]}]}

Given several values of --lr or --optimizer, a network is listed once for each. The key "best" then
has [{"name", "at_an_end"}], and a claim that compares two losses has "just_the_rate", a sentence,
and "by_recipe", as in {"SGD 0.1": "held"}.
"""

import argparse
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from statistics import median
from typing import Any

import tinyres
from tinyres import Tensor, nn

from . import network_flags, options, parallel, training
from .claims import Claims, finals
from .networks import FOR_BRANCHES, Builder, Network
from .training import Data, Recipe, Record, Training

Lesson = Callable[..., nn.Module] | None  # a demo's own network, with its layers in sight
Watch = Callable[[Training, Record], None] | None


def kaiming(layer: nn.Linear | nn.Conv2d) -> nn.Module:
    """The layer, with Kaiming's weights and a bias of 0."""
    nn.init.kaiming_normal_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def add_arguments(parser: argparse.ArgumentParser, epochs: int, recipe: str) -> None:
    options.add_count(parser, "--epochs", epochs, "passes over the training data")
    options.add_data(parser)
    options.add_seeds(parser)
    training.add_flags(parser, recipe)


def builder(lesson: Any, typed: Record, net: Network, x: Tensor, classes: int, **more: Any) -> Any:
    """A lesson's network takes any size, in whole blocks. Other typed flags need tinyres.models.

    Where both can build a network, one seed gives both the same weights.
    """
    general = net.builder(x, classes, **more)  # it also refuses what would not fit in memory
    if not lesson or typed.keys() - {"depth", "width"} or (net.arch == "mlp" and net.depth % 2):
        return general
    about = {"image": x.shape[1:], "classes": classes, "net": net, "alpha": net.alpha}
    return _given(lesson, about | vars(net) | more)


def _given(lesson: Any, settings: Record) -> Builder:
    """The function, with the settings that it has arguments for."""
    names = inspect.signature(lesson).parameters
    return partial(lesson, **{name: settings[name] for name in names if name in settings})


def twin(network: Network, **changes: Any) -> Network:
    """The network with these changes. Without its skips, it drops what was meant for branches."""
    if changes.get("block") == "plain":
        changes["branch_scale"] = 1.0
        if network.init in FOR_BRANCHES:
            changes["init"] = "kaiming"  # which is what those recipes start from
    return replace(network, **changes)


@dataclass(frozen=True)
class Trial:
    """One network and one recipe. It is sent to another process, so it holds no lambda."""

    name: str
    build: Builder
    edit: Callable[[nn.Module, Data], nn.Module] | None
    data: Data
    recipe: Recipe
    watch: Watch
    floats: float  # how many numbers a run holds: it decides how many runs fit in memory

    def run(self, seed: int) -> tuple[Record, int]:
        """The record of one run, and the network's number of parameters."""
        tinyres.manual_seed(seed)  # so twins start from the same weights, and see the same batches
        model = self.edit(self.build(), self.data) if self.edit else self.build()
        progress, run = Training(model, self.data, self.recipe, seed), {"seed": seed}
        watch = self.watch or (lambda *_: None)
        watch(progress, run)
        while not progress.finished:
            progress.epoch()
            watch(progress, run)
        ending = {"diverged": progress.diverged, "epochs": progress.history}
        return run | ending, sum(parameter.numel() for parameter in model.parameters())


class Study(Claims):
    """A lesson has it train networks, and then makes its claims about them."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.epochs = args, args.epochs
        self.data = training.load(args.data, args.device)
        self.steps = self.epochs * len(training.batches(len(self.data.x_train), Recipe.batch_size))
        self.network: Network | None = None  # the one that the flags describe
        self.result: Record = {"data": self.data.name, "networks": []}

    def described(self) -> dict[str, Network]:
        """The networks of the flags. One that cannot be built is refused now, before training."""
        named = network_flags.chosen(self.args)
        for network in named.values():
            network.builder(self.data.x_train[: Recipe.batch_size], self.data.classes)
        return named

    def for_each_network(self, experiment: Callable[["Study"], None]) -> Record:
        """Do the experiment for each combination of the network's flags."""
        named = self.described()
        typed = {flag: values[0] for flag, values in self.args.network.items() if flag != "depth"}
        for name, self.network in named.items():
            words = name if len(named) > 1 else network_flags.in_words(typed, typed)
            self.tag = f" ({words})" if words else ""
            experiment(self)
        return self.as_dict()

    def train(
        self, lesson: Lesson, variants: Record, recipe: Recipe, title: str = "", watch: Watch = None
    ) -> dict[str, Record]:
        """Each variant's record. If the flags give several recipes, that of its best one.

        A variant lists what it changes: in the network, the recipe or the `data`, or by an `edit`
        that rewires the model. Its `notes` go into its record. The variants share a table under
        `title`, or one for each recipe if that says "{recipe}". `watch` runs before the first epoch
        and after each, and may add to a run's record.
        """
        trials = {n: self._plan(lesson, n, variants[n], recipe, watch) for n in variants}
        planned = [trial for own in trials.values() for trial in own]
        seeds = options.seeds(self.args)
        jobs = [partial(trial.run, seed) for trial in planned for seed in seeds]
        finished = iter(parallel.run(jobs, "training", [t.floats for t in planned for _ in seeds]))
        found = {}
        for name, own in trials.items():
            tried = {}
            for trial in own:
                runs, parameters = zip(*(next(finished) for _ in seeds), strict=True)
                label = trial.recipe.label
                row = name if len(own) == 1 or "{recipe}" in title else f"{name} ({label})"
                about: Record = {"name": row, "group": title.replace("{recipe}", label) + self.tag}
                about |= {"parameters": parameters[0], "recipe": asdict(trial.recipe)}
                tried[label] = about | {"runs": list(runs)} | variants[name].get("notes", {})
            self.result["networks"] += tried.values()
            found[name] = tried[label] if len(own) == 1 else self._best(name, tried)
        return found

    def _plan(
        self, lesson: Lesson, name: str, variant: Record, usual: Recipe, watch: Watch
    ) -> list[Trial]:
        """A trial for each recipe that the flags ask for."""
        typed = self.args.network.keys() - {"depth"} if self.network else ()
        if clash := variant.keys() & {*typed, *["optimizer"] * bool(self.args.optimizer)}:
            raise ValueError(f"this experiment sets {options.flag(min(clash))} itself")
        rest = {key: value for key, value in variant.items() if key != "notes"}

        def take(kind: type) -> Record:
            return {each.name: rest.pop(each.name) for each in fields(kind) if each.name in rest}

        data, edit, changes = rest.pop("data", self.data), rest.pop("edit", None), take(Recipe)
        recipes = dict.fromkeys(replace(r, **changes) for r in training.recipes(self.args, usual))
        x = rest.pop("batch", data.x_train[: next(iter(recipes)).batch_size])
        if self.network or "arch" in rest:
            network = twin(self.network or Network("mlp"), **take(Network))
            build = builder(lesson, self.args.network, network, x, data.classes, **rest)
            floats = network.floats(x.shape)
        else:
            build = _given(lesson, {"image": data.shape, "classes": data.classes} | rest)
            floats = rest.get("floats", 0)
        floats += 3 * (data.x_train.numel() + data.x_test.numel())  # on their way to a worker
        return [Trial(name, build, edit, data, each, watch, floats) for each in recipes]

    def _best(self, name: str, tried: Record) -> Record:
        """By the training loss. If its rate is the lowest or highest, a better may lie beyond."""
        label = min(tried, key=lambda label: median(finals(tried[label])))
        rates, best = self.args.lr or [], tried[label] | {"name": f"{name} ({label})"}
        at_an_end = len(set(rates)) > 1 and best["recipe"]["lr"] in (min(rates), max(rates))
        about = {"name": best["name"] + self.tag, "at_an_end": at_an_end}
        self.result.setdefault("best", []).append(about)
        return best | {"tried": tried}

    def as_dict(self) -> Record:
        return self.result | {"claims": list(self)}
