"""`tinyres variance`: its flags, the check of each initializer's formula, its tables and plot."""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import tinyres
from tinyres import Tensor
from tinyres.diagnostics import Flow, measure_flow

from . import flow_views, lab, network_flags, options, plots, report
from .flow_plots import KEY, cosine_chart, size_chart
from .flow_views import factor, size_text, trunk
from .networks import Settings
from .terminal import advise, cosine_text, heading, say, table
from .training import Record, first_batch

FAN_IN, FAN_OUT = 400, 200
FORMULAS = {  # of Var(w): its value, and the initializers that promise it
    "0.01²": (0.01**2, ["small"]),
    "1/(3·fan_in)": (1 / (3 * FAN_IN), ["default"]),
    "1/fan_in": (1 / FAN_IN, ["lecun", "lecun-uniform"]),
    "1/max(fan_in, fan_out)": (1 / max(FAN_IN, FAN_OUT), ["orthogonal"]),
    "2/(fan_in + fan_out)": (2 / (FAN_IN + FAN_OUT), ["xavier", "xavier-uniform"]),
    "2/fan_in": (2 / FAN_IN, ["kaiming", "kaiming-uniform", "kaiming-truncated"]),
    "2/fan_out": (2 / FAN_OUT, ["kaiming-fan-out"]),
    "4/fan_in": (4 / FAN_IN, ["large"]),
}


def add_arguments(parser: argparse.ArgumentParser, usual: Settings) -> None:
    network_flags.add(parser, {"mlp": usual, "conv": {**usual, "width": 16}})
    options.add_data(parser)
    options.add_seeds(parser)


def run(args: argparse.Namespace, lesson: lab.Lesson, suits: Callable[[Flow], bool]) -> Record:
    initializers = []
    for formula, (variance, names) in FORMULAS.items():
        for name in names:
            weight = options.INITIALIZERS[name](tinyres.empty(FAN_OUT, FAN_IN, device=args.device))
            row = {"name": name, "formula": formula, "variance": variance}
            initializers.append(row | {"sampled_variance": weight.var().item()})

    x, y, classes = first_batch(args, 64)
    nets = {
        ", ".join(dict.fromkeys([net.init, net.activation, *name.split(", ")])): net
        for name, net in network_flags.chosen(args).items()
    }

    def flagged(x: Tensor, y: Tensor, classes: int, seed: int) -> Iterator[tuple[str, Flow]]:
        for name, net in nets.items():
            tinyres.manual_seed(seed)
            yield name, measure_flow(net.builder(x, classes)(), x, y)

    records = []
    for name, flow in lab.with_seeds(
        flagged if args.network else lesson, x, y, classes, nets, args
    ):
        init, activation, *_ = name.split(", ")
        about = {"init": init, "activation": activation, "suits": suits(flow)}
        records.append(lab.as_record(name, flow, nets.get(name), args) | about)
    return {"initializers": initializers, "networks": records}


def by_activation(result: Record) -> dict[str, dict[str, Record]]:
    """The networks of each activation, by the rest of their names."""
    groups = report.groups(result["networks"], "activation").items()
    return {f: {net["name"].replace(f", {f}", "", 1): net for net in nets} for f, nets in groups}


def show(result: Record) -> None:
    heading(f"Does each initializer draw what it promises? (fan_in {FAN_IN}, fan_out {FAN_OUT})")
    lines = []
    for row in result["initializers"]:
        promised, sampled = row["variance"], row["sampled_variance"]
        sizes = f"{promised:.3e}", f"{sampled:.3e}", f"{sampled / promised:.3f}"
        lines.append([row["name"], row["formula"], *sizes])
    table(["initializer", "Var(w)", "formula", "sampled", "ratio"], lines, "llrrr")
    say(f"Chance alone moves a ratio by up to about {3 * math.sqrt(2 / (FAN_IN * FAN_OUT)):.3f}.")

    heading("\nWhich pairs keep the signal, and the gradient?")
    lines = []
    for activation, nets in by_activation(result).items():
        lines.append([activation.upper()])
        for label, net in nets.items():
            last = trunk(net)[-1]
            signal = size_text(last, "activation"), last["predicted_activation_rms"]
            but = ", but" * (net["verdict"] == "holds" and not net["healthy"])
            verdicts = net["activation_verdict"], net["verdict"] + but
            growth = factor(net["growth_per_layer"])
            lines.append([f" {label}", *signal, cosine_text(last["cosine"]), *verdicts, growth])
    headers = ["last\nRMS", "predicted", "cosine", "signal", "gradient", "per\nlayer"]
    table(["", *headers], lines, "lrrrllr")
    if any(net["activation_verdict"] == "collapses" for net in result["networks"]):
        say("Collapses: the size holds, but next to nothing of the input is left in it.")
    say(f"{flow_views.ABOUT_COSINE}")
    say('"Holds, but" is not steady, or its units are saturated, or its inputs collapse.')
    for activation, nets in by_activation(result).items():
        good = [label for label, net in nets.items() if net["suits"]]
        heading(f"With {activation}, both stay healthy for: {'; '.join(good) or 'none of these'}.")
        label = min(good or nets, key=lambda label: _drift(nets[label]))
        advise(f"({label}) {nets[label]['why']}", nets[label]["try"])


def _drift(net: Record) -> float:
    return abs(math.log(net["growth_per_layer"])) if net["growth_per_layer"] else math.inf


def plot(result: Record, figure: plots.Figure) -> None:
    """Only the middle powers of ten: a curve that leaves them is lost, however far it goes."""
    rows = []
    for activation, nets in by_activation(result).items():
        sizes = size_chart(nets, "activation"), size_chart(nets, "gradient", relative=True)
        rows.append((activation, [*(replace(c, log=1e3) for c in sizes), cosine_chart(nets)]))
    plots.in_rows(figure, f"The signal and the gradient by layer\n{KEY}", rows, height=3.2)
