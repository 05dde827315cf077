"""What every demo that trains shows: a table and a chart of each group of networks."""

import math
from collections.abc import Sequence
from statistics import median

from .claims import finals
from .report import Parts, Table, curves, groups
from .terminal import number, spread
from .training import OPTIMIZERS, Record
from tinyres.diagnostics import Chart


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
        test, recipe = spread(finals(network, "test_loss")), network["recipe"]
        if classifies:
            test = percent(finals(network, "test_accuracy")) if test != "diverged" else "-"
        trained_by = f"{OPTIMIZERS[recipe['optimizer']].__name__} {recipe['lr']:.10g}"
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
