"""What do skip connections do to the shape of the loss?

A plain network and its residual twin start from the same weights, and each trains until it reaches
the same low loss. Then the loss is measured around the weights w that it found, on a plane:

    loss(w + a·d₁ + b·d₂)        for two random directions d₁ and d₂

Behind a norm the size of the weights means nothing. So each unit's row of a direction is made as
long as its row of weights, and a distance of 1 means the same in both networks (Li et al., 2018).
"""

import argparse
from functools import partial
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn
from tinyres.demos import cli
from tinyres.demos.shell import options, parallel, report, training
from tinyres.demos.shell.claims import Claims, Outcome, on_every_seed
from tinyres.demos.shell.report import Chart, Parts, Sheet, Table
from tinyres.demos.shell.study import kaiming
from tinyres.demos.shell.terminal import number
from tinyres.demos.shell.training import Data, Recipe, Record, Training

GOAL = 0.3  # the loss to which both networks train
CLEARLY = 1.5  # times as rough


def network(inputs: int, classes: int, depth: int, width: int, skips: bool) -> nn.Module:
    def layer(outputs: int) -> nn.Module:
        norm = nn.BatchNorm1d(width, track_running_stats=False)  # moved weights need fresh ones
        return nn.Sequential(norm, nn.ReLU(), kaiming(nn.Linear(width, outputs)))

    model = nn.Sequential(nn.Flatten(), kaiming(nn.Linear(inputs, width)))
    for _ in range(depth // 2 - 1):
        branch = nn.Sequential(layer(width), layer(width))
        model.append(nn.Residual(branch) if skips else branch)
    return model.append(layer(classes))


def measure(
    data: Data, recipes: list[Recipe], places: list[float], seed: int, **size: Any
) -> Record:
    """Of several recipes, the first to bring the network to the goal counts."""
    x, y = diagnostics.sample_batch(data.x_train, data.y_train, 256)
    runs = []
    for recipe in recipes:
        tinyres.manual_seed(seed)
        runs.append(Training(network(x[0].numel(), data.classes, **size), data, recipe, seed))
    for step in range(5, recipes[0].epochs * len(runs[0].batches) + 5, 5):
        for run in runs:
            run.run_to(step)
        best = min(runs, key=lambda run: loss_of(run.model, x, y))
        if (loss := loss_of(best.model, x, y)) < GOAL:
            break
    losses = surface(best.model, x, y, places)
    found = {"recipe": best.recipe.label, "steps": best.steps, "loss": loss, "losses": losses}
    return found | {"roughness": roughness(np.array(losses))}


@tinyres.no_grad()
def loss_of(model: nn.Module, x: Tensor, y: Tensor) -> float:
    loss = nn.functional.cross_entropy(model(x), y).item()
    return np.inf if np.isnan(loss) else loss


@tinyres.no_grad()
def surface(model: nn.Module, x: Tensor, y: Tensor, places: list[float]) -> list[list[float]]:
    """The losses at [b][a]. Only the matrices move, and not the biases or the norms."""
    weights = [weight for weight in model.parameters() if weight.ndim > 1]
    planes = [(weight.clone(), direction(weight), direction(weight)) for weight in weights]

    def loss_at(a: float, b: float) -> float:
        for weight, (centre, first, second) in zip(weights, planes, strict=True):
            weight.copy_(centre + a * first + b * second)
        return loss_of(model, x, y)

    return [[loss_at(a, b) for a in places] for b in places]


def direction(weight: Tensor) -> Tensor:
    """Random, with each row as long as that row of the weights."""
    noise = tinyres.randn_like(weight)
    return noise * weight.norm(dim=1, keepdim=True) / noise.norm(dim=1, keepdim=True)


def roughness(losses: np.ndarray) -> float:
    """How much the slope changes from one point to the next, as a share of the slope.

    A tilted plane has 0, and a bowl less the finer the grid. Pure noise has √3, on any grid.
    """
    slope, bend = (sum(abs(np.diff(losses, n, axis)).mean() for axis in (0, 1)) for n in (1, 2))
    return float(bend / slope)


def conclude(plain: Record, residual: Record) -> Claims:
    claims = Claims()
    if late := [net for net in (plain, residual) if net["loss"] >= GOAL]:
        ends = (f'"{net["name"]}" stops at a loss of {number(net["loss"])}' for net in late)
        evidence = f"The goal was {GOAL}, but {' and '.join(ends)}."
        unfair = (
            "The two shapes cannot be compared fairly, because training did not reach the goal."
        )
        outcome = Outcome("unclear", evidence, unfair)
    else:
        evidence = f"At about the same loss, its roughness is {residual['roughness']:.2f} with "
        evidence += f"skips and {plain['roughness']:.2f} without. Getting there took "
        evidence += f"{residual['steps']} steps with skips, and {plain['steps']} without."
        outcome = on_every_seed([plain["roughness"] > CLEARLY * residual["roughness"]], evidence)
    claims.state(
        outcome,
        yes="Skip connections make the loss smoother. Without them, every layer reshapes a change "
        "in the layers before it, and adds folds. On a smooth loss, a gradient stays right for "
        "longer.",
        no="At this size, skip connections do not make the loss clearly smoother.",
        try_next="Give it more --epochs, another --lr or a smaller --depth."
        if late
        else "Try --depth 6. And --seed 1 gives another plane: this is two directions of thousands.",
    )
    return claims


def explain(result: Record) -> Parts:
    nets, places = result["networks"], result["places"]
    rows = [[net[key] for key in ("name", "recipe", "steps", "loss", "roughness")] for net in nets]
    headers = ["network", "optimizer, rate", "steps", "training loss", "roughness"]
    yield Table(f"{result['depth']} layers with BatchNorm", headers, rows, "llrrr")
    yield (
        "Roughness is how much the slope changes from one point to the next, as a share of the "
        "slope. A flat hillside has 0, and pure noise has 1.7."
    )
    middle = len(places) // 2
    cuts = {net["name"]: [dict(zip(places, net["losses"][middle], strict=True))] for net in nets}
    yield Chart("Along direction 1", "distance", "training loss", cuts, log=0, points=5)
    yield "At a distance of 1, the weights have moved by as much as their own size."
    yield Sheet(partial(draw_surfaces, nets, places), height=4.6)


def draw_surfaces(nets: list[Record], places: list[float], figure: Any) -> None:
    heights = np.ma.masked_invalid([net["losses"] for net in nets]).filled(np.nan)
    top = np.nanmax(heights, initial=1)  # one scale for both
    panels = figure.subplots(1, len(nets), subplot_kw={"projection": "3d"})
    for net, height, axes in zip(nets, heights, panels, strict=True):
        shading = {"cmap": "viridis", "vmin": 0, "vmax": top, "edgecolor": "#0004", "lw": 0.2}
        axes.plot_surface(*np.meshgrid(places, places), height, **shading)
        axes.set(title=f"{net['name']}, after {net['steps']} steps", zlabel="loss", zlim=(0, top))
        axes.set(xlabel="direction 1", ylabel="direction 2", xticks=(-1, 0, 1), yticks=(-1, 0, 1))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_count(parser, "--depth", 24, "layers, an even number", 4)
    options.add_count(parser, "--width", 64, "units in a layer")
    options.add_count(parser, "--epochs", 40, f"at the most, to reach a loss of {GOAL}")
    options.add_count(parser, "--points", 21, "along each direction, an odd number", 5, 201)
    options.add_data(parser)
    training.add_flags(parser, "SGD 0.02")


def run(args: argparse.Namespace) -> Record:
    if args.depth % 2 or not args.points % 2:
        raise ValueError("--depth must be even, and --points odd so that one is in the middle")
    data = training.load(args.data, args.device)
    recipes = training.recipes(args, Recipe(args.epochs, "sgd", lr=0.02))
    weights = args.width * (args.depth * args.width + data.x_train[0].numel())
    floats = (4 * len(recipes) + 3) * weights + 500 * args.depth * args.width
    options.check_memory(floats, "lower --depth or --width")
    places = np.linspace(-1, 1, args.points).round(4).tolist()
    job = partial(measure, data, recipes, places, args.seed, depth=args.depth, width=args.width)
    found = parallel.run([partial(job, skips=False), partial(job, skips=True)], "training", floats)
    nets = [{"name": name} | net for name, net in zip(("plain", "skips"), found, strict=True)]
    return {"depth": args.depth, "places": places, "networks": nets, "claims": conclude(*nets)}


show, plot = report.of(__doc__, explain)

if __name__ == "__main__":
    cli.run_this_file()
