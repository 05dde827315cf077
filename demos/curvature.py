"""Does a deeper network need a smaller learning rate?

The curvature λ is the loss's second derivative, in the direction in which the
loss bends most. On a parabola, a step of gradient descent multiplies the
distance to the bottom by 1 - rate·λ. So with a rate above 2/λ, each step
overshoots by more than the last, and the loss rises.

This computes λ for networks that are not trained yet. A network's loss is no
parabola, so it also finds the largest safe rate by trying rates. Both networks
have BatchNorm. Without skips, that makes the gradient grow in every layer, and
λ with it.
"""

import copy
from itertools import product

import tinyres
from tinyres import diagnostics, nn
from tinyres.demos.kit import Chart, Claims, Data, Network, Parts, Recipe, Record, Table, Training
from tinyres.demos.kit import claim, first_batch, groups, kaiming, number, on_every_seed, progress
from tinyres.demos.kit import cli, options

STEPS = 10  # a rate is safe if that many steps in a row go downhill
ROUNDING = 1e-4  # a rise below this is no overshoot: a deep plain network amplifies rounding too


def network(inputs: int, classes: int, depth: int, width: int, skips: bool) -> nn.Module:
    def layer(outputs: int) -> nn.Module:
        return nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(), kaiming(nn.Linear(width, outputs)))

    model = nn.Sequential(nn.Flatten(), kaiming(nn.Linear(inputs, width)))
    for _ in range(depth // 2 - 1):
        branch = nn.Sequential(layer(width), layer(width))
        model.append(nn.Residual(branch) if skips else branch)
    return model.append(layer(classes))


def measure(model: nn.Module, data: Data) -> Record:
    curvature = diagnostics.top_hessian_eigenvalue(model, data.x_train, data.y_train)
    safe, unsafe = 1e-40, 1e3
    while unsafe > 1.1 * safe:  # the search knows nothing of λ
        rate = (safe * unsafe) ** 0.5
        safe, unsafe = (rate, unsafe) if goes_downhill(model, data, rate) else (safe, rate)
    return {"curvature": curvature, "predicted_rate": 2 / curvature, "safe_rate": safe}


def goes_downhill(model: nn.Module, data: Data, rate: float) -> bool:
    """Each step sees all the samples and has no momentum, so only its length can raise the loss."""
    recipe = Recipe(optimizer="sgd", lr=rate, momentum=0, batch_size=len(data.x_train))
    trial = Training(copy.deepcopy(model), data, recipe)
    for step in range(STEPS):
        trial.run_to(step + 2)  # a step notes the loss before its update
        if trial.diverged or trial.losses[-1] > trial.losses[-2] + ROUNDING:
            return False
    return True


def conclude(rows: list[Record]) -> Claims:
    for name, (shallow, *_, deep) in groups(rows, "name").items():
        evidence = f"From {shallow['depth']} to {deep['depth']} layers, the largest safe rate goes "
        evidence += f"from {number(shallow['safe_rate'])} to {number(deep['safe_rate'])}."
        growth = deep["curvature"] / shallow["curvature"]
        why = f"The deep one's loss bends {number(growth)} times as sharply"
        why += ", so a long step overshoots." if growth > 10 else " at the start."
        yield claim(
            on_every_seed([deep["safe_rate"] < shallow["safe_rate"] / 10], evidence),
            yes=f"With {name}, the deep network needs a much smaller rate. {why}",
            no=f"With {name}, depth costs less than a factor of 10 in the rate.",
        )
    ratios = [row["safe_rate"] / row["predicted_rate"] for row in rows]
    evidence = "The curvature λ is the loss's second derivative, in the direction in which it bends"
    evidence += " most. On a parabola, the largest safe rate is exactly 2/λ. Here it is "
    evidence += f"{number(min(ratios))} to {number(max(ratios))} times that."
    yield claim(
        on_every_seed([all(1 / 2 < ratio < 2 for ratio in ratios)], evidence),
        yes="The loss's curvature predicts the safe rate.",
        no="The loss's curvature is only a rough guide to the safe rate. "
        "Unlike a parabola's, a network's curvature changes with every step.",
        try_next="To see how many steps such networks need, run tinyres depth",
    )


def explain(result: Record) -> Parts:
    def by_depth(key: str) -> Record:
        kinds = groups(result["networks"], "name")
        return {name: [{net["depth"]: net[key] for net in nets}] for name, nets in kinds.items()}

    headers = ["network", "layers", "curvature λ", "2/λ", "largest safe rate"]
    rows = [list(net.values()) for net in result["networks"]]
    yield Table("Before training, with Kaiming's weights", headers, rows)
    yield f"A rate is safe if none of the first {STEPS} steps raises the loss."
    title = "How sharply the loss bends"
    yield Chart(title, "layers", "curvature λ", by_depth("curvature"), log_x=True)
    rule = {name: line for name, (line,) in by_depth("predicted_rate").items()}
    title = "Largest safe rate (solid) and 2/λ (dashed)"
    yield Chart(title, "layers", "learning rate", by_depth("safe_rate"), rule, log_x=True)


def add_arguments(parser: options.Parser) -> None:
    options.add(parser, "--depth", [6, 16, 40], "layers", options.integer(4, 100, 2))
    options.add_count(parser, "--width", 32, "units in a layer", 16)
    options.add_data(parser)


def run(args: options.Flags) -> Record:
    depths, rows = options.depths(args), []
    x, y, classes = first_batch(args, 128)
    data = Data(args.data, x.double(), y, x, y)  # float32 would lose what a tiny step gains
    # Finding λ takes 60 sets of weights in float64, and a graph of the backward pass.
    Network("mlp", depths[-1], args.width).room(x.shape, times=30)
    for skips, depth in progress(list(product((False, True), depths)), "measuring"):
        tinyres.manual_seed(args.seed)  # twins get the same weights
        model = network(x[0].numel(), classes, depth, args.width, skips).to(x.device).double()
        name = "BatchNorm and skips" if skips else "BatchNorm alone"
        rows.append({"name": name, "depth": depth} | measure(model, data))
    return {"networks": rows, "claims": [*conclude(rows)]}


if __name__ == "__main__":
    cli.run_this_file()
