"""What do skip connections do to the shape of the loss?

A plain network and its residual twin start from the same weights, and each
trains until it reaches the same low loss. Then the loss is measured around the
weights w that it found, on a plane:

    loss(w + a·d₁ + b·d₂)        for two random directions d₁ and d₂

Behind a norm the size of the weights means nothing. So each unit's row of a
direction is made as long as its row of weights, and a distance of 1 means the
same in both networks (Li et al., 2018).
"""

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn
from tinyres.demos.kit import Claims, Data, Figure, Network, Outcome, Parts, Recipe, Record
from tinyres.demos.kit import Sheet, Table, Training
from tinyres.demos.kit import claim, cli, kaiming, load, on_every_seed, options, progress

GOAL = 0.3  # the loss to which both networks train
PLACES = np.linspace(-1, 1, 21).tolist()  # the values of a and of b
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


def measure(model: nn.Module, data: Data, recipe: Recipe, seed: int) -> Record:
    x, y = diagnostics.sample_batch(data.x_train, data.y_train, 256)
    run = Training(model, data, recipe, seed)
    for step in range(5, recipe.epochs * len(run.batches) + 5, 5):
        run.run_to(step)
        if (loss := loss_of(model, x, y)) < GOAL or run.diverged:
            break
    losses = surface(model, x, y)
    return {"steps": run.steps, "loss": loss, "roughness": roughness(losses), "losses": losses}


def loss_of(model: nn.Module, x: Tensor, y: Tensor) -> float:
    return nn.functional.cross_entropy(model(x), y).item()


@tinyres.no_grad()
def surface(model: nn.Module, x: Tensor, y: Tensor) -> list[list[float]]:
    """The losses at [b][a]. Only the matrices move, and not the biases or the norms."""
    weights = [weight for weight in model.parameters() if weight.ndim > 1]
    planes = [(weight.clone(), direction(weight), direction(weight)) for weight in weights]

    def loss_at(a: float, b: float) -> float:
        for weight, (centre, first, second) in zip(weights, planes, strict=True):
            weight.copy_(centre + a * first + b * second)
        return loss_of(model, x, y)

    return [[loss_at(a, b) for a in PLACES] for b in PLACES]


def direction(weight: Tensor) -> Tensor:
    """Random, with each row as long as that row of the weights."""
    noise = tinyres.randn_like(weight)
    return noise * weight.norm(dim=1, keepdim=True) / noise.norm(dim=1, keepdim=True)


def roughness(losses: list[list[float]]) -> float:
    """How much the slope changes from one point to the next, as a share of the slope.

    A tilted plane has 0, and a bowl less the finer the grid. Pure noise has √3, on any grid.
    """
    slope, bend = (sum(abs(np.diff(losses, n, axis)).mean() for axis in (0, 1)) for n in (1, 2))
    return float(bend / slope)


def conclude(plain: Record, residual: Record) -> Claims:
    evidence = "Roughness is how much the loss's slope changes as the trained weights move a little"
    evidence += f": it is {residual['roughness']:.2f} with skips, {plain['roughness']:.2f} without,"
    evidence += " and 1.7 for pure noise."
    outcome = on_every_seed([plain["roughness"] > CLEARLY * residual["roughness"]], evidence)
    if not (plain["loss"] < GOAL and residual["loss"] < GOAL):
        advice = f"Both must reach a loss below {GOAL}. Try more --epochs, or another --lr."
        outcome = Outcome("unclear", advice, "This run cannot compare the two shapes fairly.")
    yield claim(
        outcome,
        yes="Skip connections make the loss smoother. With BatchNorm and no skips, each layer "
        "amplifies a change in the layers before it. So even a short step changes the gradient.",
        no="At this size, skip connections do not make the loss clearly smoother.",
        try_next="Run it with --depth 6 as well, and add --plot loss.png to see the two shapes.",
    )


def explain(result: Record) -> Parts:
    nets, headers = result["networks"], ["network", "steps", "training loss", "roughness"]
    rows = [[net["name"], net["steps"], net["loss"], net["roughness"]] for net in nets]
    yield Table(f"{result['depth']} layers with BatchNorm, after training", headers, rows)
    yield f"Each trains until its loss is below {GOAL}. Then its weights move on a random plane."
    yield Sheet(draw_surfaces, nets)


def draw_surfaces(nets: list[Record], figure: Figure) -> None:
    heights = np.ma.masked_invalid([net["losses"] for net in nets]).filled(np.nan)
    top = np.nanmax(heights, initial=1)  # one scale for both
    figure.suptitle("The loss (height) around the trained weights, which are in the middle")
    panels = figure.subplots(1, len(nets), subplot_kw={"projection": "3d"})
    for net, height, axes in zip(nets, heights, panels, strict=True):
        shading = {"cmap": "viridis", "vmin": 0, "vmax": top, "edgecolor": "#0004", "lw": 0.2}
        axes.plot_surface(*np.meshgrid(PLACES, PLACES), height, **shading)
        axes.set(title=f"{net['name']}, after {net['steps']} steps", zlim=(0, top))
        axes.set(xlabel="direction 1", ylabel="direction 2", xticks=(-1, 0, 1), yticks=(-1, 0, 1))


def add_arguments(parser: options.Parser) -> None:
    options.add_count(parser, "--depth", 24, "layers, an even number", 4, 10_000, 2)
    options.add_count(parser, "--width", 64, "units in a layer")
    options.add_count(parser, "--epochs", 40, f"at the most, to reach a loss of {GOAL}")
    options.add(parser, "--lr", 0.02, "the learning rate", options.non_negative)
    options.add_data(parser)


def run(args: options.Flags) -> Record:
    data, recipe = load(args.data, args.device), Recipe(args.epochs, "sgd", args.lr)
    inputs, nets = data.x_train[0].numel(), []
    Network("mlp", args.depth, args.width).room((64, *data.shape), times=2)
    for name, skips in progress({"plain": False, "skips": True}.items(), "training"):
        tinyres.manual_seed(args.seed)  # the same weights for both, and the same directions
        model = network(inputs, data.classes, args.depth, args.width, skips)
        nets.append({"name": name} | measure(model, data, recipe, args.seed))
    return {"depth": args.depth, "places": PLACES, "networks": nets, "claims": [*conclude(*nets)]}


if __name__ == "__main__":
    cli.run_this_file()
