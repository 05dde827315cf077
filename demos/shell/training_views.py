"""What each demo that trains shows beside its losses. report.py prints and draws the parts."""

from functools import partial
from operator import itemgetter
from statistics import median
from typing import Any

import numpy as np

from . import report
from .claims import finals
from .report import Chart, Parts, Table, curves, groups
from .terminal import number, spread
from .training import Record


def having(key: str, result: Record) -> dict[str, list[Record]]:
    """The groups of networks whose runs have that key."""
    return groups([network for network in result["networks"] if key in network["runs"][0]])


def percent(key: str, run: Record) -> list[float]:
    return [100 * epoch[key] for epoch in run["epochs"]]


def train(result: Record) -> Parts:
    yield from report.training(result)
    networks = result["networks"]
    accuracy = curves(networks, partial(percent, "test_accuracy"))
    yield Chart("", "epoch", "test accuracy, %", accuracy, log=0)
    sizes = dict.fromkeys(f"{network['parameters']:,}" for network in networks)
    listed = ", ".join(f"{name}={value}" for name, value in result["settings"].items())
    yield f"\n{' or '.join(sizes)} parameters. {listed}"
    if result["checkpoint"]:
        done = networks[0]["runs"][0]["saved_epochs"]
        yield f"{result['checkpoint']} holds the run as it was after epoch {done}."


def ablation(result: Record) -> Parts:
    yield from report.training(result)
    yield f"\n{result['note']}"


def transformer(result: Record) -> Parts:
    yield from report.training(result)
    # Every recipe starts from the same weights, so one group will do for each tag.
    tags = {"".join(t.partition(" (")[1:]): nets for t, nets in groups(result["networks"]).items()}
    for tag, nets in tags.items():
        tokens = curves(nets, itemgetter("token_spread"))
        yield Chart(f"Before training{tag}", "layer", "distance from rank one", tokens, points=6)


def identity(result: Record) -> Parts:
    def accuracies(run: Record) -> report.Curve:
        found = {"none": run["epochs"][-1]["test_accuracy"]}
        found |= zip(map(str, run["bypassed_blocks"]), run["accuracy_without_block"], strict=True)
        return {x: 100 * y for x, y in (found | {"all": run["accuracy_without_all"]}).items()}

    yield from report.training(result)
    shares = curves(result["survival"], itemgetter("input_recovered"))
    yield Chart("Before training", "block", "share of the input left, R²", shares, log=0, points=6)
    for title, twins in having("bypassed_blocks", result).items():
        found = {net["name"]: list(map(accuracies, net["runs"])) for net in twins}
        yield Chart(title, "block bypassed", "test accuracy, %", found, log=0, points=10)


def init(result: Record) -> Parts:
    def middle(run: Record) -> list[float]:
        return [layers[len(layers) // 2] for layers in run["weight_std"]]

    def cell(net: Record, line: str) -> str:
        before, *_, after = map(number, middle(net["runs"][0]))
        loss, accuracy = finals(net), median(finals(net, "test_accuracy"))
        seeds = f"\n{spread(loss[:1])} to {spread(loss[-1:])}" * (loss[0] < loss[-1])
        return f"{line} {spread([median(loss)])} {accuracy:.1%}{seeds}\nσ {before} → {after}"

    yield from report.training(result, tables=False)
    layered = list(having("weight_std", result).items())
    for start in range(0, len(layered), 3):  # three columns fill the terminal
        headers, rows = ["init"], dict[str, Any]()
        for column, (title, nets) in enumerate(layered[start : start + 3]):
            headers.append(title.replace(", ", "\n"))
            for net, line in zip(nets, report.sparklines(nets, width=8), strict=True):
                rows.setdefault(net["name"], ["-"] * 3)[column] = cell(net, line)
        title = "Training loss, test accuracy, and a middle layer's σ before and after"
        lines = [[name, *cells][: len(headers)] for name, cells in rows.items()]
        yield Table(title, headers, lines, "l" * len(headers))
    for title, nets in layered[:1]:
        sizes = curves(nets, middle, first=0)
        yield Chart(title, "epoch", "σ of a middle layer's weights", sizes, log=0)
    for title, nets in having("unit_weights", result).items():
        yield report.loss_table(title, nets)
        rows = {net["name"].replace(", ", "\n"): [net["runs"][0]["unit_weights"]] for net in nets}
        limit = np.abs(np.nan_to_num(list(rows.values()))).max()
        colours = {"cmap": "RdBu", "vmin": -limit, "vmax": limit, "aspect": "auto"}
        yield partial(mosaic, "Trained weights, a row for each hidden unit", rows, colours)


def recurrent(result: Record) -> Parts:
    yield from report.training(result)
    nets = list({n["name"]: n | {"runs": n["draws"]} for n in result["networks"]}.values())
    yield f"\nBefore training: the median of {len(nets[0]['draws'])} draws of W."
    for key, title in (("bare", "With no activation"), ("activated", "With the activation")):
        sizes = curves(nets, itemgetter(key), first=0)  # extremes would hide the rest of a panel
        yield Chart(title, "steps back", "relative gradient", sizes, log=1e6, points=5)


def denoise(result: Record) -> Parts:
    """The pictures are the first group's and seed's. Colours become grey."""
    yield from report.training(result)
    nets, *_ = groups(result["networks"]).values()
    greys = {"cmap": "gray", "vmin": np.min(result["clean"]), "vmax": np.max(result["clean"])}
    patterns = {"given": result["patterns"]} | {n["name"]: n["runs"][0]["patterns"] for n in nets}
    images = {key: result[key] for key in ("clean", "noisy")}
    images |= {net["name"]: net["runs"][0]["restored"] for net in nets}
    titles = "What comes through of patterns that are all detail", "Held-out images"
    for title, rows in zip(titles, (patterns, images), strict=True):
        yield partial(mosaic, title, {n: np.mean(row, axis=1) for n, row in rows.items()}, greys)


def mosaic(title: str, rows: Record, colours: Record, axes: Any) -> None:
    """Each row has a name, and its pictures as (picture, H, W)."""
    frame = [(0, 0), (0, 0), (0, 1), (0, 1)]
    framed = np.pad(np.array(list(rows.values())), frame, constant_values=np.nan)
    axes.imshow(np.block([list(row) for row in framed]), interpolation="nearest", **colours)
    axes.set_yticks(framed.shape[2] * (np.arange(len(rows)) + 0.5) - 1, list(rows))
    axes.set(title=title, xticks=[], frame_on=False)
    axes.grid(False)
