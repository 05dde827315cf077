"""How the activations and gradients of each layer are spread, which one RMS cannot show."""

import math
from functools import partial
from typing import Any

import numpy as np

from tinyres import diagnostics, nn

from . import plots
from .report import Chart
from .terminal import heading, number, say, spread_over, table

KINDS = ("activation", "gradient")
STATES = ("saturated", "dead")
EDGES = np.linspace(-1, 1, 52)  # of 51 bins, so that 0 has its own. The terminal joins threes.


def of(model: nn.Module, x: Any, y: Any, loss: Any) -> list[dict[str, Any]]:
    """For each hidden layer, the shares of its values in equal bins, from -limit to limit.

    The layers share one limit, unless that would squeeze some of them into a spike.
    """
    layers = diagnostics.distributions(model, x, y, loss)[:-1]
    rows = [dict.fromkeys(f"{kind}_histogram" for kind in KINDS) for _ in layers]
    for kind in KINDS:
        arrays = [getattr(layer, f"{kind}s") for layer in layers]
        sizes = [getattr(layer, f"{kind}_rms") for layer in layers]
        limits = [min(float(abs(a).max()), 4 * s) for a, s in zip(arrays, sizes, strict=True)]
        if np.max(limits) < 30 * np.min(limits):
            limits = [max(limits)] * len(limits)
        for row, values, size, limit in zip(rows, arrays, sizes, limits, strict=True):
            if math.isfinite(size):
                scaled = (values.astype(np.float64) / (limit or 1)).clip(-1, 1)
                shares = np.histogram(scaled, EDGES)[0] / values.size
                row[f"{kind}_histogram"] = {"limit": limit, "shares": shares.tolist()}
    return rows


def has(net: dict[str, Any]) -> bool:
    return "activation_histogram" in net["layers"][0]


def label(row: dict[str, Any]) -> str:
    """A layer's number, in brackets if it lies inside a branch."""
    return ("({})" if row["in_branch"] else "{}").format(row["layer"])


def _picked(net: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = [net["layers"][index] for index in spread_over(len(net["layers"]), 8)]
    return {label(row): row for row in rows}


def _is_usable(row: dict[str, Any]) -> bool:
    return row["activation_status"] in ("ok", "zero")


def _heights(shares: Any) -> np.ndarray:
    """The root keeps ReLU's spike at 0 from flattening everything else."""
    return np.sqrt(shares / np.max(shares))


def show(net: dict[str, Any]) -> None:
    def cells(histogram: dict[str, Any] | None) -> list[str]:
        if histogram is None:
            return ["overflow", "-"]
        heights = _heights(np.reshape(histogram["shares"], (-1, 3)).sum(1))
        marks = "".join("·▁▂▃▄▅▆▇█"[math.ceil(8 * height)] for height in heights)
        return [marks, number(histogram["limit"])]

    heading(f"\nHistograms, with 0 in the middle: {net['name']}")
    rows, lines = _picked(net), []
    for name, row in rows.items():
        shares = (f"{row[f'{state}_share']:.0%}" if _is_usable(row) else "-" for state in STATES)
        activations, gradients = (cells(row[f"{kind}_histogram"]) for kind in KINDS)
        lines.append([name, *activations, *shares, *gradients])
    headers = ["layer", "activations", "ends ±", "saturated", "dead", "gradients", "ends ±"]
    table(headers, lines, "rlrrrlr")
    say("Saturated: on an activation's flat ends. Dead: no slope for any sample.")
    if any(row["in_branch"] for row in rows.values()):
        say("A layer in brackets lies inside a branch.")


def panels(net: dict[str, Any]) -> plots.Row:
    usable = list(filter(_is_usable, net["layers"]))
    shares = {s: [{row["layer"]: 100 * row[f"{s}_share"] for row in usable}] for s in STATES}
    ridges = [partial(_draw, _picked(net), kind) for kind in KINDS]
    return net["name"], [*ridges, Chart("% of units", "layer", "", shares, log=0, top=100)]


def _draw(rows: dict[str, dict[str, Any]], kind: str, axes: Any) -> None:
    """One histogram above the other, each marked with its ends."""
    for floor, row in enumerate(rows.values()):
        if histogram := row[f"{kind}_histogram"]:
            tops = floor + 0.9 * _heights(histogram["shares"])
            axes.stairs(tops, EDGES, baseline=floor, fill=True, color="C0")
        ends = f"±{number(histogram['limit'])}" if histogram else "overflow"
        axes.text(1.03, floor + 0.3, ends, fontsize="small")
    axes.set_xticks([-1, 0, 1], ["-", "0", "+"])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(title=f"{kind}s (height: √share)", ylabel="layer", xlim=(-1, 1), ylim=(0, len(rows)))
