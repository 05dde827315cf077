"""Does a deeper network need a smaller learning rate?

The curvature λ is the loss's second derivative, in the direction in which the loss bends most. On a
parabola, a step of gradient descent multiplies the distance to the bottom by 1 - rate·λ. So with a
rate above 2/λ, each step overshoots by more than the last, and the loss rises.

This computes λ for networks that are not trained yet. A network's loss is no parabola, so it also
finds the largest safe rate by trying rates.
"""

import argparse
import copy
import math
from functools import partial
from statistics import median

import tinyres
from tinyres import diagnostics, nn
from tinyres.demos import cli
from tinyres.demos.shell import options, parallel, report, training
from tinyres.demos.shell.claims import Claims, on_every_seed
from tinyres.demos.shell.report import Chart, Parts, Table
from tinyres.demos.shell.study import kaiming
from tinyres.demos.shell.terminal import number
from tinyres.demos.shell.training import Data, Recipe, Record, Training

KINDS = "plain", "skips", "skips, small branches"
NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm, "none": nn.Identity}
STEPS = 10  # a rate is safe if that many steps in a row go downhill


def network(inputs: int, classes: int, depth: int, width: int, norm: str, kind: str) -> nn.Module:
    def layer(outputs: int) -> nn.Module:
        return nn.Sequential(NORMS[norm](width), nn.ReLU(), kaiming(nn.Linear(width, outputs)))

    model, count = nn.Sequential(kaiming(nn.Linear(inputs, width))), depth // 2 - 1
    scale = 1 / math.sqrt(count) if kind == "skips, small branches" else 1
    for _ in range(count):
        branch = nn.Sequential(layer(width), layer(width))
        model.append(branch if kind == "plain" else nn.Residual(branch, scale=scale))
    return model.append(layer(classes))


def measure(data: Data, seed: int, **settings: Record) -> tuple[float, float]:
    """λ, and the largest safe rate."""
    tinyres.manual_seed(seed)
    model = network(*data.shape, data.classes, **settings).to(data.x_train.device).double()
    curvature = diagnostics.top_hessian_eigenvalue(model, data.x_train, data.y_train)
    safe, unsafe = 1e-40, 1e3
    while unsafe > 1.1 * safe:  # the search knows nothing of λ
        rate = math.sqrt(safe * unsafe)
        safe, unsafe = (rate, unsafe) if goes_downhill(model, data, rate) else (safe, rate)
    return curvature, safe


def goes_downhill(model: nn.Module, data: Data, rate: float) -> bool:
    """Each step sees all the samples and has no momentum, so only its length can raise the loss."""
    recipe = Recipe(optimizer="sgd", lr=rate, momentum=0, batch_size=len(data.x_train))
    trial = Training(copy.deepcopy(model), data, recipe)
    trial.step()
    for _ in range(STEPS):
        trial.step()
        if trial.diverged or trial.losses[-1] > trial.losses[-2] * (1 + 1e-12):  # beyond rounding
            return False
    return True


def conclude(rows: list[Record]) -> Claims:
    claims, kinds = Claims(), report.groups(rows, "name")
    words = "Without skips", "With skips", "With skips and small branches"
    for with_what, (shallow, *_, deep) in zip(words, kinds.values(), strict=True):
        evidence = f"From {shallow['depth']} to {deep['depth']} layers, the largest safe rate goes "
        evidence += f"from {number(shallow['safe_rate'])} to {number(deep['safe_rate'])}."
        why = "The curvature at the start does not show why: the steps meet sharper bends later."
        if (growth := deep["curvature"] / shallow["curvature"]) > 10:
            why = f"The loss bends {number(growth)} times as sharply, so a long step overshoots."
        claims.state(
            on_every_seed([deep["safe_rate"] > shallow["safe_rate"] / 10], evidence),
            yes=f"{with_what}, the deep network does not need a much smaller rate.",
            no=f"{with_what}, the deep network needs a much smaller rate. {why}",
            try_next="Compare --norm batch with --norm none: are skips enough without a norm?",
        )
    ratios = [row["safe_rate"] * row["curvature"] / 2 for row in rows]
    evidence = f"The safe rates are {number(min(ratios))} to {number(max(ratios))} times 2/λ."
    claims.state(
        on_every_seed([all(1 / 2 < ratio < 2 for ratio in ratios)], evidence),
        yes="The curvature λ predicts the safe rate, as 2/λ. Here the loss is close to a parabola.",
        no="The rule that a rate must be below 2/λ, where λ is the curvature, is only rough. "
        "It is exact for a parabola, but a network's curvature changes with every step.",
        try_next="To see how many steps these networks need, run tinyres depth",
    )
    return claims


def explain(result: Record) -> Parts:
    rows, curvatures, rates, rule = [], {}, {}, {}
    for name, nets in report.groups(result["networks"], "name").items():
        for net in nets:
            figures = net["curvature"], 2 / net["curvature"], net["safe_rate"]
            rows.append([name if net is nets[0] else "", net["depth"], *figures])
        curvatures[name] = [{net["depth"]: net["curvature"] for net in nets}]
        rates[name] = [{net["depth"]: net["safe_rate"] for net in nets}]
        rule[name] = {net["depth"]: 2 / net["curvature"] for net in nets}
    headers = ["network", "layers", "curvature λ", "2/λ", "largest safe rate"]
    yield Table(
        f"Before training, with Kaiming's weights and --norm {result['norm']}", headers, rows
    )
    yield "λ is the loss's second derivative, in the direction in which it bends most."
    yield f"A rate is safe if none of the first {STEPS} steps of gradient descent raises the loss."
    yield Chart("How sharply the loss bends", "layers", "curvature λ", curvatures, log_x=True)
    title = "The largest safe rate (solid), and 2/λ (dashed)"
    yield Chart(title, "layers", "learning rate", rates, rule, log_x=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, help = parser.add_argument, "two or more even numbers of layers (default 6 16 40)"
    add("--depth", type=options.integer(4, 100), nargs="+", default=[6, 16, 40], help=help)
    options.add_count(parser, "--width", 32, "units in a layer", 2)
    add("--norm", choices=NORMS, default="batch", help="before each ReLU (default batch)")
    options.add_data(parser)
    options.add_seeds(parser, default=3)


def run(args: argparse.Namespace) -> Record:
    depths, seeds = sorted(set(args.depth)), options.seeds(args)
    if len(depths) < 2 or any(depth % 2 for depth in depths):
        raise ValueError("--depth takes two or more different even numbers, such as 6 40")
    x, y, classes = training.first_batch(args, 128)
    x = x.flatten(1).double()  # float32 would lose what a tiny step gains
    # Finding λ takes 60 sets of weights in float64, and a graph of the backward pass.
    floats = args.width * (depths[-1] * (150 * args.width + 40 * len(x)) + 150 * x.shape[1])
    options.check_memory(floats, "lower --depth or --width")
    job = partial(measure, Data(args.data, x, y, x, y, classes), width=args.width, norm=args.norm)
    rows: list[Record] = [{"name": kind, "depth": depth} for kind in KINDS for depth in depths]
    jobs = [partial(job, s, kind=row["name"], depth=row["depth"]) for row in rows for s in seeds]
    found = iter(parallel.run(jobs, "measuring", floats))
    for row in rows:
        curvatures, rates = zip(*(next(found) for _ in seeds), strict=True)
        row |= {"curvature": median(curvatures), "curvature_by_seed": curvatures}
        row |= {"safe_rate": median(rates), "safe_rate_by_seed": rates}
    return {"norm": args.norm, "networks": rows, "claims": conclude(rows)}


show, plot = report.of(__doc__, explain)

if __name__ == "__main__":
    cli.run_this_file()
