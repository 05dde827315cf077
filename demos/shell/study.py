"""Train a lesson's networks side by side, for each seed and recipe, and keep it as plain data.

    {"data", "claims": [{"found", "evidence", "why", "try", "claim", "verdict"}],
     "networks": [{"name", "group", "recipe", "guess", "runs": [
        {"seed", "parameters", "diverged", "epochs": [
            {"train_loss", "train_accuracy", "test_loss", "test_accuracy"}]}]}]}

That is the JSON of the demos that train; some add keys to a run. Given several values of --lr or
--optimizer, a network is listed once for each, and "best" has [{"name", "at_an_end"}].
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from statistics import median

import tinyres
from tinyres import Tensor, diagnostics, nn

from . import options, parallel, training
from .claims import Outcome, claim, finals
from .networks import Network
from .training import Data, Recipe, Record, Training

Build = Callable[..., nn.Module]  # called with an image's shape, the classes, and its settings
Watch = Callable[[Training, Record], None]


def initialized(layer: nn.Linear | nn.Conv2d, init: Callable[[Tensor], Tensor]) -> nn.Module:
    """The layer, with its weights from `init` and a bias of 0."""
    init(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


kaiming = partial(initialized, init=nn.init.kaiming_normal_)


def measure_gradient(training: Training, run: Record) -> None:
    """A `watch`: before training, the gradient's size at each layer over that at the last."""
    if not training.history:
        x, y = diagnostics.sample_batch(training.data.x_train, training.data.y_train, 64)
        sizes = [layer.gradient_rms for layer in diagnostics.probe(training.model, x, y)[:-1]]
        run["gradient"] = [size / (sizes[-1] or math.nan) for size in sizes]


def train_once(build: Build, data: Data, recipe: Recipe, seed: int, watch: Watch) -> Record:
    tinyres.manual_seed(seed)  # so twins start from the same weights
    progress = Training(build(data.shape, data.classes), data, recipe, seed)
    run: Record = {"seed": seed, "parameters": sum(p.numel() for p in progress.model.parameters())}
    watch(progress, run)
    while not progress.finished:
        progress.epoch()
        watch(progress, run)
    return run | {"diverged": progress.diverged, "epochs": progress.history}


class Study:
    """A lesson has it train networks, and then states what it found."""

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser, epochs: int, recipe: str) -> None:
        options.add_count(parser, "--epochs", epochs, "passes over the training data")
        options.add_data(parser)
        options.add_seeds(parser)
        training.add_flags(parser, recipe)

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.epochs, self.seeds = args, args.epochs, options.seeds(args)
        self.data = training.load(args.data, args.device)
        self.steps = self.epochs * math.ceil(len(self.data.x_train) / Recipe.batch_size)
        self.floats = 0.0  # how many numbers a run holds: it decides how many runs fit in memory
        self.result: Record = {"data": self.data.name, "networks": [], "claims": []}

    def make_room(self, arch: str, depth: int, width: int) -> None:
        """Refuse now if a network of about this kind and size cannot fit in memory."""
        self.floats = Network(arch, depth, width).room((Recipe.batch_size, *self.data.shape))

    def train(
        self, build: Build, variants: Record, recipe: Recipe, title: str, watch: Watch | None = None
    ) -> dict[str, Record]:
        """Each variant's record. If the flags give several recipes, that of its best one.

        A variant is a dict of arguments for `build`, of changes to the recipe, or of other `data`.
        `watch` runs before the first epoch and after each, and may add to a run's record.
        """
        jobs, tried = [], dict[str, list[Record]]()
        for name, variant in variants.items():
            settings: Record = dict(variant)
            changes = {key: settings.pop(key) for key in asdict(recipe) if key in settings}
            data = settings.pop("data", self.data)
            recipes = {replace(r, **changes): None for r in training.recipes(self.args, recipe)}
            for each in recipes:
                once = partial(train_once, partial(build, **settings), data, each)
                jobs += [partial(once, seed, watch or (lambda *_: None)) for seed in self.seeds]
                label = name if len(recipes) == 1 else f"{name}, {each.label}"
                about: Record = {"name": label, "group": title, "recipe": asdict(each)}
                tried.setdefault(name, []).append(about | {"guess": _loss_of_a_guess(data)})
        copies = 3 * (self.data.x_train.numel() + self.data.x_test.numel())  # sent to a worker
        runs = iter(parallel.run(jobs, "training", self.floats + copies))
        for network in (network for own in tried.values() for network in own):
            network["runs"] = [next(runs) for _ in self.seeds]
            self.result["networks"].append(network)
        return {name: self._best(own) for name, own in tried.items()}

    def _best(self, tried: list[Record]) -> Record:
        """By the training loss. If its rate is the lowest or highest, a better may lie beyond."""
        best = min(tried, key=lambda network: median(finals(network)))
        if len(tried) > 1:
            rates = set(self.args.lr or ())
            at_an_end = len(rates) > 1 and best["recipe"]["lr"] in (min(rates), max(rates))
            about = {"name": best["name"], "at_an_end": at_an_end}
            self.result.setdefault("best", []).append(about)
        return best

    def state(self, outcome: Outcome, **texts: str) -> None:
        self.result["claims"].append(claim(outcome, **texts))


def _loss_of_a_guess(data: Data) -> float:
    """Of a network that ignores its input: it gives each class its share, or answers the mean."""
    if data.y_train.is_floating_point():
        return (data.y_train - data.y_train.mean(0)).pow(2).mean().item()
    shares = [count / len(data.y_train) for count in Counter(data.y_train.tolist()).values()]
    return -sum(share * math.log(share) for share in shares)
