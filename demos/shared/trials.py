"""Train several networks side by side, once for each seed, and keep what happened as plain data.

The training demos all print this JSON, and some add keys to a run:

    {"data", "claims": [{"claim", "verdict", "evidence"}],
     "networks": [{"name", "group", "parameters", "recipe", "runs": [
        {"seed", "diverged", "epochs": [
            {"train_loss", "train_accuracy", "test_loss", "test_accuracy"}]}]}]}
"""

import argparse
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import tinyres
from tinyres import nn

from . import options, terminal
from .training import Data, Recipe, Record, Training


@dataclass(frozen=True)
class Trial:
    """`watch` runs before the first epoch and after each, and may add to the run's record."""

    name: str
    build: Callable[[], nn.Module]
    recipe: Recipe
    group: str = ""  # the networks of one group share a table and a panel
    watch: Callable[[Training, Record], None] = lambda training, run: None


def add_arguments(parser: argparse.ArgumentParser, epochs: int) -> None:
    help = f"passes over the training data (default {epochs})"
    parser.add_argument("--epochs", type=options.integer(), default=epochs, metavar="N", help=help)
    options.add_data(parser)
    options.add_seeds(parser)


def add_size(
    parser: argparse.ArgumentParser, flag: str, default: int, about: str, least: int = 1
) -> None:
    kind, help = options.integer(least, 10_000), f"{about} (default {default})"
    parser.add_argument(flag, type=kind, default=default, metavar="N", help=help)


def compare(trials: Sequence[Trial], data: Data, seeds: Sequence[int]) -> list[Record]:
    return [
        repeat(trial, data, seeds, f"{number}/{len(trials)} {trial.name}")
        for number, trial in enumerate(trials, 1)
    ]


def repeat(trial: Trial, data: Data, seeds: Sequence[int], label: str) -> Record:
    errors, runs = terminal.console(stderr=True), []
    for seed in seeds:
        tinyres.manual_seed(seed)  # so twins start from the same weights, and see the same batches
        training = Training(trial.build(), data, trial.recipe)
        run: Record = {"seed": seed}
        trial.watch(training, run)
        if not errors.is_terminal:  # a terminal gets a bar instead
            errors.print(f"training {label}, seed {seed}")
        while not training.finished:
            training.epoch(f"{label}, seed {seed}")
            trial.watch(training, run)
        runs.append(run | {"diverged": training.diverged, "epochs": training.history})
    return {
        "name": trial.name,
        "group": trial.group,
        "parameters": sum(parameter.numel() for parameter in training.model.parameters()),
        "recipe": asdict(trial.recipe),
        "runs": runs,
    }


def finals(network: Record, key: str = "train_loss") -> list[float]:
    """Each seed's figure in its last epoch, sorted. A run that diverged counts as the worst."""
    worst = math.inf if key.endswith("loss") else 0.0
    values = [math.nan if run["diverged"] else run["epochs"][-1][key] for run in network["runs"]]
    return sorted(worst if math.isnan(value) else value for value in values)
