"""Train a lesson's networks side by side, for each seed and recipe, and keep it as plain data.

    {"data", "claims": [{"found", "evidence", "why", "try", "claim", "verdict"}],
     "networks": [{"name", "group", "recipe", "guess", "runs": [
        {"seed", "parameters", "diverged", "epochs": [
            {"train_loss", "train_accuracy", "test_loss", "test_accuracy"}]}]}]}

That is the JSON of the demos that train; some add keys to a run. Given several values of --lr or
--optimizer, a network is listed once for each, and "best" has [{"name", "at_an_end"}].
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

import tinyres
from tinyres import diagnostics, nn
from tinyres.diagnostics import Chart
from tinyres.nn.blocks import initialized

from . import options, parallel, training
from .claims import Outcome, claim, finals
from .networks import Network
from .report import Parts, Table, curves, groups
from .terminal import number, spread
from .training import Data, Recipe, Record, Training

Build = Callable[..., nn.Module]  # called with an image's shape, the classes, and its settings
Watch = Callable[[Training, Record], None]

kaiming = partial(initialized, init=nn.init.kaiming_normal_)  # the layer, with a bias of 0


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
    def add_arguments(parser: options.Parser, epochs: int, recipe: str) -> None:
        options.add_count(parser, "--epochs", epochs, "passes over the training data")
        options.add_data(parser)
        options.add_seeds(parser)
        training.add_flags(parser, recipe)

    def __init__(self, args: options.Flags, room_for: tuple | None = None) -> None:
        """It refuses now if a network of about that (arch, depth, width) cannot fit in memory."""
        self.args, self.epochs, self.seeds = args, args.epochs, options.seeds(args)
        self.data = training.load(args.data, args.device)
        self.steps = self.epochs * math.ceil(len(self.data.x_train) / Recipe().batch_size)
        batch = Recipe().batch_size, *self.data.shape
        # How many numbers a run holds. It decides how many runs fit in memory.
        self.floats = Network(*room_for).room(batch) if room_for else 0.0
        self.result: Record = {"data": self.data.name, "networks": [], "claims": []}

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
            changes = {key: settings.pop(key) for key in Recipe._fields if key in settings}
            data = settings.pop("data", self.data)
            recipes = {r._replace(**changes): None for r in training.recipes(self.args, recipe)}
            for each in recipes:
                once = partial(train_once, partial(build, **settings), data, each)
                jobs += [partial(once, seed, watch or (lambda *_: None)) for seed in self.seeds]
                label = name if len(recipes) == 1 else f"{name}, {each.label}"
                about: Record = {"name": label, "group": title, "recipe": each._asdict()}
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


# What every demo that trains shows: a table and a chart of each group of networks.


def losses(result: Record) -> Parts:
    for title, networks in groups(result["networks"]).items():
        yield loss_table(title, networks)
        yield loss_chart(title, networks)
        if "gradient" in networks[0]["runs"][0]:
            sizes = curves(networks, lambda run: run["gradient"])
            label = "size of the gradient (last layer = 1)"
            yield Chart(f"{title}, before training", "layer", label, sizes, log=1e8)
    first = result["networks"][0]
    text = f"\nData: {result['data']}. "
    if len({network["guess"] for network in result["networks"]}) == 1:
        text += f"A network that only guesses has a loss of {number(first['guess'])}. "
    if (seeds := len(first["runs"])) > 1:
        yield text + f"Each figure is the median of {seeds} seeds, with their range."
    else:
        yield text + "This is one random seed: --seeds 3 shows how much is chance."
    if best := result.get("best"):
        names = "; ".join(dict.fromkeys(each["name"] + "*" * each["at_an_end"] for each in best))
        yield f"Each network is judged by its best run: {names}."
        if any(each["at_an_end"] for each in best):
            yield "* This is the lowest or highest rate tried, so a better one may lie beyond."


def loss_table(title: str, networks: Sequence[Record]) -> Table:
    classifies = any("test_accuracy" in epoch for epoch in networks[0]["runs"][0]["epochs"])
    rows = []
    for network in networks:
        test = spread(finals(network, "test_loss"))
        if classifies:
            test = percent(finals(network, "test_accuracy")) if test != "diverged" else "-"
        trained_by = Recipe(**network["recipe"]).label
        name = network["name"].removesuffix(f", {trained_by}")
        rows.append([name, trained_by, spread(finals(network)), test])
    last = "test accuracy" if classifies else "test loss"
    return Table(title, ["network", "trained by", "training loss", last], rows, "llrr")


def percent(shares: Sequence[float]) -> str:
    """The median, and the range if there are several."""
    middle, low, high = (f"{100 * pick(shares):.1f}" for pick in (median, min, max))
    return f"{middle}%" if low == high else f"{middle}% ({low} to {high})"


def loss_chart(title: str, networks: Sequence[Record]) -> Chart:
    """A curve ends where its run diverged, and the legend says so."""

    def label(network: Record) -> str:
        ends = [str(len(run["epochs"])) for run in network["runs"] if run["diverged"]]
        return network["name"] + f"\ndiverged in epoch {', '.join(ends)}" * bool(ends)

    def by_epoch(run: Record) -> list[float]:
        values = [epoch["train_loss"] for epoch in run["epochs"]]
        return [*values[:-1], math.nan] if run["diverged"] else values

    lines = curves([network | {"name": label(network)} for network in networks], by_epoch)
    faint = " (faint lines are further seeds)" * (len(networks[0]["runs"]) > 1)
    guess = {"guessing": networks[0]["guess"]}
    return Chart(title, f"epoch{faint}", "training loss", lines, levels=guess, log=1e8)
