"""How the activations and gradients of each layer are spread, which one RMS cannot show."""

import math
from functools import partial
from typing import Any

import numpy as np

from tinyres import diagnostics, nn

from .report import Parts, Table
from .terminal import number

KINDS = ("activation", "gradient")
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


def explain(name: str, flow: diagnostics.Flow, binned: list[dict[str, Any]]) -> Parts:
    numbers = [row.layer for row in diagnostics.some(flow.trunk, 8)]
    rows = {kind: {n: binned[n - 1][f"{kind}_histogram"] for n in numbers} for kind in KINDS}
    lines = [[n, *_cells(rows["activation"][n]), *_cells(rows["gradient"][n])] for n in numbers]
    headers = ["layer", "activations", "ends at ±", "gradients", "ends at ±"]
    yield Table(f"How the values are spread, with 0 in the middle: {name}", headers, lines, "rlrlr")
    yield from (partial(_draw, rows[kind], f"{name}: {kind}s") for kind in KINDS)


def _heights(shares: Any) -> np.ndarray:
    """The root keeps ReLU's spike at 0 from flattening everything else."""
    return np.sqrt(shares / np.max(shares))


def _cells(histogram: dict[str, Any] | None) -> list[str]:
    if histogram is None:
        return ["overflow", "-"]
    heights = _heights(np.reshape(histogram["shares"], (-1, 3)).sum(1))
    return ["".join("·▁▂▃▄▅▆▇█"[math.ceil(8 * h)] for h in heights), number(histogram["limit"])]


def _draw(rows: dict[int, Any], title: str, axes: Any) -> None:
    """One histogram above the other, each marked with its ends."""
    for floor, histogram in enumerate(rows.values()):
        if histogram:
            tops = floor + 0.9 * _heights(histogram["shares"])
            axes.stairs(tops, EDGES, baseline=floor, fill=True, color="C0")
        ends = f"±{number(histogram['limit'])}" if histogram else "overflow"
        axes.text(1.03, floor + 0.3, ends, fontsize="small")
    axes.set_xticks([-1, 0, 1], ["-", "0", "+"])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(title=title, ylabel="layer", xlim=(-1, 1), ylim=(0, len(rows)))
