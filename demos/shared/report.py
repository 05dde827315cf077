"""Show what `trials.compare` returns: a table and a panel of curves for each group of networks."""

import math
import textwrap
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from . import plots, terminal
from .training import Record


def show(question: str | None, result: Record, details: Callable[[], None] = lambda: None) -> None:
    """The first line of a demo's docstring, its tables, any details of its own, and its claims."""
    terminal.heading(str(question).splitlines()[0])
    seeds = len(result["networks"][0]["runs"])
    about = "One seed; --seeds 3 shows the spread"
    if seeds > 1:
        about = f"Medians of {seeds} seeds, with the range beneath"
    terminal.say(f"Data: {result['data']}. {about}.")
    for title, networks in groups(result["networks"]).items():
        section(title)
        table(networks)
    details()
    if result["claims"]:
        section("Conclusion")
    for claim in result["claims"]:
        width, margin = max(terminal.console().width, 20), " " * 11
        verdict = claim["verdict"].upper().ljust(len(margin))
        for lead, text in ((verdict, claim["claim"]), (margin, claim["evidence"])):
            terminal.say(textwrap.fill(text, width, initial_indent=lead, subsequent_indent=margin))


def section(title: str) -> None:
    terminal.say()
    if title:
        terminal.heading(title)


def groups(networks: Sequence[Record]) -> dict[str, list[Record]]:
    titles = dict.fromkeys(network["group"] for network in networks)
    return {title: [each for each in networks if each["group"] == title] for title in titles}


def table(networks: Sequence[Record]) -> None:
    """The curves of one table share a log scale. Each is that of the network's first seed."""
    curves = [[log(loss) for loss in losses(network["runs"][0])] for network in networks]
    finite = [value for curve in curves for value in curve if math.isfinite(value)] or [0.0]
    columns: dict[str, Callable[[Record], float]] = {"train loss": lambda e: e["train_loss"]}
    if "test_accuracy" in networks[0]["runs"][0]["epochs"][0]:
        columns["train error %"] = lambda epoch: 100 * (1 - epoch["train_accuracy"])
        columns["test acc. %"] = lambda epoch: 100 * epoch["test_accuracy"]
    else:
        columns["test loss"] = lambda epoch: epoch["test_loss"]
    rows = []
    for network, curve in zip(networks, curves, strict=True):
        runs = network["runs"]
        ends = [run["epochs"][-1] for run in runs if not run["diverged"]]
        line = terminal.curve(curve, min(finite), max(finite), width=14)
        cells = [cell([read(end) for end in ends], "%" in name) for name, read in columns.items()]
        if len(ends) < len(runs):
            line += f"\n{len(runs) - len(ends)} diverged" if ends else ""
            cells[0] = cells[0] if ends else "diverged"
        rows.append([network["name"], line, *cells])
    terminal.table(["network", "loss by epoch", *columns], rows, "ll" + "r" * len(columns))


def cell(values: Sequence[float], percent: bool = False) -> str:
    """The median, and beneath it the range if there are several."""
    if not values:
        return "-"
    middle, low, high = (
        f"{value:.1f}" if percent else terminal.number(value)
        for value in (median(values), min(values), max(values))
    )
    return middle if len(values) == 1 else f"{middle}\n{low}–{high}"


def losses(run: Record) -> list[float]:
    """The training loss by epoch. The epoch in which the run diverged has none."""
    values = [epoch["train_loss"] for epoch in run["epochs"]]
    return [*values[:-1], math.nan] if run["diverged"] else values


def log(value: float) -> float:
    return math.log(max(value, 1e-12))


def profile(networks: Sequence[Record], key: str, step: str, first: int = 1) -> None:
    """A table of a few entries from a list that every run has: the medians over the seeds."""
    picks = terminal.spread_over(len(networks[0]["runs"][0][key]), 6)
    rows = [
        [network["name"], *(median(run[key][pick] for run in network["runs"]) for pick in picks)]
        for network in networks
    ]
    terminal.table([step, *(str(first + pick) for pick in picks)], rows)


def plot(question: str | None, result: Record, figure: plots.Figure, more: int = 0) -> list[Any]:
    """The training loss of each group. Returns `more` empty panels for the demo to fill."""
    grouped = groups(result["networks"])
    count = len(grouped) + more
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure.set_size_inches(max(9, 4.6 * columns), 0.6 + 3.7 * rows)
    figure.suptitle(f"{str(question).splitlines()[0]}  ({result['data']})")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes, (title, networks) in zip(panels, grouped.items(), strict=False):
        draw(axes, networks, losses)
        wrapped = textwrap.fill(title, 50) if count > 1 else title
        axes.set(title=wrapped, xlabel="epoch", ylabel="training loss")
        if count == 1:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return panels[len(grouped) :]


def draw(
    axes: Any,
    networks: Sequence[Record],
    series: Callable[[Record], Sequence[float]],
    first: int = 1,
    logarithmic: bool = True,
) -> None:
    """A colour for each network: a marked line for its first seed, and faint ones for the rest."""
    drawn = []
    for index, network in enumerate(networks):
        diverged = series is losses and sum(run["diverged"] for run in network["runs"])
        label = network["name"] + (f" ({diverged} diverged)" if diverged else "")
        style: Record = {"label": label, "marker": "os^vD<>p"[index % 8], "fillstyle": "none"}
        for run in network["runs"]:
            values = series(run)
            steps, sparse = range(first, first + len(values)), max(1, len(values) // 12)
            axes.plot(steps, values, color=f"C{index}", markersize=4, markevery=sparse, **style)
            style = {"alpha": 0.35, "linewidth": 0.8}
            drawn += [value for value in values if 0 < value < math.inf]
    if logarithmic and drawn and max(drawn) > 50 * min(drawn):  # less reads better on a plain axis
        plots.log_scale(axes)
    axes.locator_params(axis="x", integer=True)
    axes.legend()
