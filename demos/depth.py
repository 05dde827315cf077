"""How deep can each fix take you?

Six recipes each build a ReLU network of several depths, and we count the training steps that it
needs to get 80% of the test images right. The recipes add the three classic fixes one by one: a
better initializer, a norm in every layer, and skip connections.

A recipe should not lose because of its learning rate. So each network races against copies of
itself at three rates of SGD, and the fastest counts. The test images go through as one batch, so
BatchNorm uses that batch's statistics: its running averages lag behind in the first steps.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial

import tinyres
from tinyres import diagnostics, nn
from tinyres.demos import cli
from tinyres.demos.shell import options, parallel, report
from tinyres.demos.shell.claims import Claims, Outcome
from tinyres.demos.shell.networks import Network
from tinyres.demos.shell.report import Chart, Parts, Table
from tinyres.demos.shell.training import Data, Recipe, Record, Training, load

RECIPES: Record = {
    "Xavier": {"init": nn.init.xavier_normal_},
    "Kaiming": {},
    "Kaiming, LayerNorm": {"norm": nn.LayerNorm},
    "Kaiming, BatchNorm": {"norm": nn.BatchNorm1d},
    "skips, BatchNorm": {"skips": True, "norm": nn.BatchNorm1d},
    "skips, small branches": {"skips": True, "small_branches": True},
}
TARGET, CHECK_EVERY = 0.8, 10  # the test accuracy to reach, and the steps between looks at it
CLEARLY = 1.5  # times as many steps


def mlp(
    data: Data,
    depth: int,
    width: int,
    init: Callable = nn.init.kaiming_normal_,
    norm: Callable = nn.Identity,
    skips: bool = False,
    small_branches: bool = False,
) -> nn.Module:
    def linear(fan_in: int, fan_out: int) -> nn.Module:
        layer = nn.Linear(fan_in, fan_out)
        init(layer.weight)
        nn.init.zeros_(layer.bias)
        return layer

    def layer(fan_out: int = width) -> nn.Module:
        return nn.Sequential(norm(width), nn.ReLU(), linear(width, fan_out))

    model = nn.Sequential(nn.Flatten(), linear(math.prod(data.shape), width))
    scale = 1 / math.sqrt(depth / 2) if small_branches else 1.0  # all branches together add about 1
    for _ in range(depth // 2 - 1):
        branch = nn.Sequential(layer(), layer())
        model.append(nn.Residual(branch, scale=scale) if skips else branch)  # x + scale·branch(x)
    return model.append(layer(data.classes))


def race(recipe: str, depth: int, data: Data, args: argparse.Namespace) -> Record:
    """The steps that the fastest learning rate needs, and that rate. Nothing if none gets there."""
    x, y = diagnostics.sample_batch(data.x_test, data.y_test, 512)
    racers = []
    for lr in args.lr:
        tinyres.manual_seed(args.seed)  # the same weights for every rate
        model = mlp(data, depth, args.width, **RECIPES[recipe])
        racers.append(Training(model, data, Recipe(optimizer="sgd", lr=lr), args.seed))
    for steps in [*range(CHECK_EVERY, args.steps, CHECK_EVERY), args.steps]:
        for racer in racers:
            racer.run_to(steps)
            with tinyres.no_grad():
                if not racer.diverged and (racer.model(x).argmax(1) == y).float().mean() >= TARGET:
                    return {"steps": steps, "lr": racer.recipe.lr}
    return {}


def conclude(steps: dict[str, dict[int, int | None]], most: int) -> Claims:
    """`steps[recipe][depth]` is None where the network did not get there."""
    claims, (shallowest, *_, deepest) = Claims(), steps["Kaiming"]
    xavier, kaiming, *normed, skips, small = RECIPES
    reach = {name: max((d for d in own if own[d]), default=0) for name, own in steps.items()}

    def faster(one: tuple[str, int], other: tuple[str, int]) -> Outcome:
        """Does one recipe, at its depth, need clearly fewer steps than the other at its?"""
        ours, theirs = (steps[name][depth] for name, depth in (one, other))
        took = [f"{n} steps" if n else f"over {most}" for n in (ours, theirs)]
        evidence = f'"{one[0]}" needs {took[0]} at {one[1]} layers, and '
        evidence += f'"{other[0]}" {took[1]} at {other[1]} layers.'
        is_clear = ours and CLEARLY * ours <= (theirs or most)
        return Outcome("yes" if is_clear else "no", evidence, "")

    def best(names: list[str], depth: int) -> tuple[str, int]:
        return min(names, key=lambda name: steps[name][depth] or math.inf), depth

    claims.state(
        faster(best([skips, small], deepest), best([xavier, kaiming, *normed], deepest)),
        yes="Skip connections take you deepest. They carry the input past the layers, so a deep "
        "network starts out much like a shallow one.",
        no=f"At {deepest} layers, skip connections are not clearly ahead in this run.",
    )
    both = reach[xavier] if reach[xavier] > shallowest else max(reach[kaiming], shallowest)
    claims.state(
        faster((kaiming, both), (xavier, both)),
        yes="Kaiming's initializer is the first fix. Each ReLU blocks half of the signal. "
        "Kaiming's weights have twice the variance of Xavier's, which makes up for that.",
        no="Kaiming's initializer is not clearly ahead of Xavier's in this run.",
    )
    claims.state(
        faster(best([kaiming, *normed], shallowest), best([kaiming, *normed], deepest)),
        yes="Without skips, depth still slows learning, even with a norm. This is a second "
        "problem, called collapse: after many layers, different inputs give almost the same "
        "output. BatchNorm prevents that, but makes the gradient explode instead.",
        no="This run does not show that depth slows a network without skips.",
    )
    return claims


def explain(result: Record) -> Parts:
    most, rows, lines, failures = result["most_steps"], [], {}, {}
    for name, runs in report.groups(result["runs"], "recipe").items():
        reached = {run["depth"]: run["steps"] for run in runs if run["steps"]}
        failed = {run["depth"]: 1.2 * most for run in runs[len(reached) :][:1]}
        rows.append([name, *reached.values(), *[f">{most}"] * len(failed)])
        lines[name], failures[name] = [reached], dict(list(reached.items())[-1:]) | failed
    depths = [f"{depth} layers" for depth in result["depths"]]
    title = f"Training steps until {TARGET:.0%} of the test images are right"
    yield Table(title, ["recipe", *depths], [(row + ["-"] * 99)[: len(depths) + 1] for row in rows])
    rates = ", ".join(f"{lr:g}" for lr in result["rates"])
    yield f"\nThe data is {result['data']}. Each network has the best of the learning rates {rates}."
    yield "A dash is a depth that was not tried, because a shallower one had failed."
    yield "The skip networks start from Kaiming's weights. Small branches need no norm."
    levels = {f"not there after {most} steps": 1.2 * most}
    yield Chart(title, "layers", "steps", lines, failures, levels=levels, log_x=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_list(parser, "--depth", [6, 16, 40, 100], "layers", options.integer(2, step=2))
    options.add_list(parser, "--lr", [0.02, 0.004, 0.0008], "rates to race", options.non_negative)
    options.add_count(parser, "--width", 32, "units in a layer")
    options.add_count(parser, "--steps", 500, "after which a network has failed")
    options.add_data(parser)


def run(args: argparse.Namespace) -> Record:
    data, depths = load(args.data, args.device), sorted(set(args.depth))
    if len(depths) < 2:
        raise ValueError("--depth takes two or more different depths, such as 6 16 40")
    floats = len(args.lr) * Network("mlp", depths[-1], args.width).floats((64, *data.shape))
    options.check_memory(floats, "lower --depth or --width")
    found, going = {}, list(RECIPES)
    for depth in depths:
        jobs = [partial(race, name, depth, data, args) for name in going]
        label = f"{depth} layers ({depths.index(depth) + 1} of {len(depths)})"
        ends = parallel.run(jobs, label, floats)
        found |= {(name, depth): end for name, end in zip(going, ends, strict=True)}
        going = [name for name in going if found[name, depth]]
    runs = [
        {"recipe": name, "depth": depth, "steps": None, "lr": None} | found.get((name, depth), {})
        for name in RECIPES
        for depth in depths
    ]
    steps = {name: {d: found.get((name, d), {}).get("steps") for d in depths} for name in RECIPES}
    about = {"data": data.name, "depths": depths, "rates": args.lr, "most_steps": args.steps}
    return about | {"runs": runs, "claims": conclude(steps, args.steps)}


show, plot = report.of(__doc__, explain)

if __name__ == "__main__":
    cli.run_this_file()
