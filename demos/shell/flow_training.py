"""`tinyres flow --steps`: what the loss does, and what becomes of the gradient meanwhile."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tinyres.diagnostics import Chart, Monitor, some, training_state

from . import options, own_model
from .report import Heading, Parts, Table
from .training import Data, Recipe, Record, Training, optimizer_for

MEASURED = ("activation_rms", "gradient_rms", "weight_gradient_rms", "cosine")


def moments(steps: int) -> set[int]:
    """The steps to measure at. Most happens early, so they are spaced on a log scale."""
    return {round(step) for step in np.geomspace(1, steps, 5)}


def follow(
    own: Any, x: Any, y: Any, steps: int, recipe: Recipe, data: Data, args: options.Flags
) -> Record:
    """Train a built-in network, or a function's. A script has run already."""
    watch = partial(Monitor, own.model, moments(steps), (x, y, own.loss))
    if not own.program:
        ours, monitor = Training(own.model, data, recipe, args.seed), watch()
        while ours.steps < steps and not ours.diverged:
            ours.step()
            if not ours.diverged:
                monitor.record()
        return _record(monitor, ours.optimizer, recipe.lr, ours.losses, math.log(data.classes))

    optimizer = own.optimizer
    if not own.run and (args.optimizer or not optimizer):
        optimizer = optimizer_for(own.model, recipe)
    for group in optimizer.param_groups if args.lr else ():
        group["lr"] = recipe.lr
    run = own.run or own_model.trained(own, steps, moments(steps), optimizer)
    with run.at_start():
        monitor = watch()
        for _ in run.again():
            monitor.record()
    return _record(monitor, optimizer, max(run.rates, default=0.0), run.losses, None)


def _record(monitor: Monitor, optimizer: Any, lr: float, losses: list[float], guess: Any) -> Record:
    """For each measured step, the loss on the fixed batch, and lists over the hidden layers."""
    state, sentence = training_state(losses, guess)
    record: Record = {"optimizer": type(optimizer).__name__, "lr": lr, "state": state}
    record |= {"diverged": state == "diverged", "conclusion": sentence, "batch_losses": losses}
    record |= {"steps": list(monitor.losses), "loss": list(monitor.losses.values())}
    hidden = [layers[:-1] for layers in monitor.layers.values()]
    record |= {key: [[getattr(row, key) for row in rows] for rows in hidden] for key in MEASURED}
    unknown = {"update_ratio": [math.nan] * len(monitor.steps)}
    ratios = [monitor.history.get(row.parameter, unknown)["update_ratio"] for row in hidden[0]]
    record["update_ratio"] = [[math.nan] * len(ratios), *zip(*ratios, strict=True)]
    return record | {"in_branch": [row.in_branch for row in hidden[0]]}


def explain(trained: Mapping[str, Record]) -> Parts:
    """Of a run we say what its loss did. The rules for fresh weights no longer apply."""
    for name, run in trained.items():
        yield Heading(f"{name}: " * (len(trained) > 1) + run["conclusion"])
        main = [index for index, inside in enumerate(run["in_branch"]) if not inside]
        main = main if len(main) > 1 else list(range(len(run["in_branch"])))
        rows = [["loss on fixed samples", *run["loss"]]]
        for index in reversed(some(main, 3)):
            rows += [[f"gradient at layer {index + 1}", *(at[index] for at in run["gradient_rms"])]]
        rows += [[f"cosine at layer {main[-1] + 1}", *(at[main[-1]] for at in run["cosine"])]]
        rows += [["largest update ÷ weight", *map(max, run["update_ratio"])]]
        title = "Trained by {optimizer} at a learning rate of {lr:g}".format(**run)
        yield Table(title, ["after step", *map(str, run["steps"])], rows)
    losses = {name: [dict(enumerate(run["batch_losses"], 1))] for name, run in trained.items()}
    yield Chart("During training", "step", "loss on each step's batch", losses, log=1e3)
