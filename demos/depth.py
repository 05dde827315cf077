"""How deep can each fix take you?

Six recipes each build a ReLU network of several depths, and we count the
training steps that it needs to get 80% of the test images right. The recipes
add the three classic fixes one by one: a better initializer, a norm in every
layer, and skip connections.

A recipe should not lose because of its learning rate. So each network races
against copies of itself at three rates of SGD, and the fastest counts. The
test images go through as one batch, so BatchNorm uses that batch's statistics:
its running averages lag behind in the first steps.
"""

import math
from collections.abc import Callable
from functools import partial

import tinyres
from tinyres import diagnostics, nn
from tinyres.demos.kit import Chart, Claims, Data, Network, Parts, Recipe, Record, Table, Training
from tinyres.demos.kit import claim, groups, initialized, load, on_every_seed
from tinyres.demos.kit import cli, options, parallel

RECIPES: Record = {
    "Xavier": {"init": nn.init.xavier_normal_},
    "Kaiming": {},
    "Kaiming, LayerNorm": {"norm": nn.LayerNorm},
    "Kaiming, BatchNorm": {"norm": nn.BatchNorm1d},
    "skips, BatchNorm": {"skips": "full", "norm": nn.BatchNorm1d},
    "skips, small branches": {"skips": "small"},
}
TARGET, CHECK_EVERY = 0.8, 10  # the test accuracy to reach, and the steps between looks at it
CLEARLY = 1.5  # times as many steps


def mlp(
    data: Data,
    depth: int,
    width: int,
    init: Callable = nn.init.kaiming_normal_,
    norm: Callable = nn.Identity,
    skips: str | None = None,
) -> nn.Module:
    def layer(fan_out: int = width) -> nn.Module:
        return nn.Sequential(norm(width), nn.ReLU(), initialized(nn.Linear(width, fan_out), init))

    model = nn.Sequential(nn.Flatten(), initialized(nn.Linear(math.prod(data.shape), width), init))
    # Variances add, so all small branches together add about as much as one unscaled branch would.
    scale = 1 / math.sqrt(depth / 2) if skips == "small" else 1.0
    for _ in range(depth // 2 - 1):
        branch = nn.Sequential(layer(), layer())
        model.append(nn.Residual(branch, scale=scale) if skips else branch)  # x + scale·branch(x)
    return model.append(layer(data.classes))


def race(recipe: str, depth: int, data: Data, args: options.Flags) -> Record:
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


def conclude(steps: dict[str, dict[int, float]], most: int) -> Claims:
    """`steps[recipe][depth]` has the depths that were tried, and is inf where a network failed."""
    (xavier, kaiming, *normed, skips, small) = steps.values()

    def reach(*recipes: dict[int, float]) -> int:
        return max((d for own in recipes for d in own if own[d] < math.inf), default=0)

    def took(own: dict[int, float], depth: int) -> str:
        return f"{own[depth]} steps" if own.get(depth, math.inf) <= most else f"over {most} steps"

    deep, plain, first = reach(skips, small), reach(xavier, kaiming, *normed), min(kaiming)
    evidence = f"Of the networks tried, the deepest that learns within {most} steps has {deep} "
    evidence += f"layers with skips, and {plain} layers without them."
    yield claim(
        on_every_seed([deep > plain], evidence),
        yes="Skip connections take you deepest. A skip adds a block's input to its output, "
        "x + F(x), so a deep network starts out much like a shallow one.",
        no="At these depths, skip connections take you no deeper than the other recipes.",
    )
    at = max(reach(kaiming), first)
    evidence = f"At {at} layers it needs {took(kaiming, at)}, and Xavier's {took(xavier, at)}."
    yield claim(
        on_every_seed([CLEARLY * kaiming[at] <= min(xavier.get(at, most), most)], evidence),
        yes="Kaiming's initializer is the first fix. Each ReLU blocks half of the signal, and "
        "Kaiming's weights make up for that with twice the variance of Xavier's.",
        no="Kaiming's initializer is not clearly ahead of Xavier's here.",
    )
    slower = all(min(own[max(own)], most) >= CLEARLY * own[first] for own in (kaiming, *normed))
    evidence = f"With Kaiming's initializer, {first} layers need {took(kaiming, first)}, and "
    evidence += f"{max(kaiming)} layers {took(kaiming, max(kaiming))}."
    yield claim(
        on_every_seed([slower], evidence),
        yes="Without skips, depth still makes learning slow, even with a norm. The cause is a "
        "second problem, collapse: after many layers, different inputs give almost the same "
        "output. BatchNorm prevents collapse, but it makes the gradient explode instead.",
        no="This run does not show that depth slows every network without skips.",
    )


def explain(result: Record) -> Parts:
    most, rows, lines, failures = result["most_steps"], [], {}, {}
    for name, runs in groups(result["runs"], "recipe").items():
        reached = {run["depth"]: run["steps"] for run in runs if run["steps"]}
        failed = {run["depth"]: most for run in runs[len(reached) :][:1]}
        rows.append([name, *(f">{most}" if r["depth"] in failed else r["steps"] for r in runs)])
        lines[name], failures[name] = [reached], dict(list(reached.items())[-1:]) | failed
    title = f"Training steps until {TARGET:.0%} of the test images are right"
    yield Table(title, ["recipe", *(f"{run['depth']} layers" for run in runs)], rows)
    yield (
        f"\nThe task is to classify images ({result['data']}), with {result['width']} units in a "
        f"layer and the best of {len(result['lr'])} learning rates. A norm rescales each layer's "
        "output to a spread of 1. Small branches are x + F(x)/√blocks, with no norm. A dash is a "
        "depth that was skipped, because a shallower one had failed."
    )
    levels = {f"gave up after {most} steps": most}
    yield Chart(title, "layers", "steps", lines, failures, levels=levels, log_x=True)


def add_arguments(parser: options.Parser) -> None:
    options.add(parser, "--depth", [6, 16, 40, 100], "layers", options.integer(2, step=2))
    options.add(parser, "--lr", [0.02, 0.004, 0.0008], "rates to race", options.non_negative)
    options.add_count(parser, "--width", 32, "units in a layer")
    options.add_count(parser, "--steps", 500, "after which a network has failed")
    options.add_data(parser)


def run(args: options.Flags) -> Record:
    data, depths = load(args.data, args.device), options.depths(args)
    floats = Network("mlp", depths[-1], args.width).room((64, *data.shape), times=len(args.lr))
    steps: Record = {name: {} for name in RECIPES}
    failure = {"steps": None, "lr": None}
    runs = {(n, d): {"recipe": n, "depth": d} | failure for n in RECIPES for d in depths}
    for number, depth in enumerate(depths, 1):
        going = [name for name in RECIPES if math.inf not in steps[name].values()]
        jobs = [partial(race, name, depth, data, args) for name in going]
        ends = parallel.run(jobs, f"{depth} layers ({number} of {len(depths)})", floats)
        for name, end in zip(going, ends, strict=True):
            runs[name, depth] |= end
            steps[name][depth] = end.get("steps", math.inf)
    about = {"data": data.name, "width": args.width, "lr": args.lr, "most_steps": args.steps}
    return about | {"runs": list(runs.values()), "claims": [*conclude(steps, args.steps)]}


if __name__ == "__main__":
    cli.run_this_file()
