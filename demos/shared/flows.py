"""Measure and predict the signal's flow through one kind of network, over several seeds."""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tinyres
from tinyres import Tensor, diagnostics, nn

from .terminal import number

Row = dict[str, Any]

_SMALLEST = float(np.finfo(np.float32).tiny)  # below it float32 loses digits, and then gives 0
_HOLDS_WITHIN = 100  # a change by less than this, from end to end, is no obstacle to training


def first_batch(args: argparse.Namespace, size: int) -> tuple[Tensor, Tensor, int]:
    """Images, labels and the number of classes. The rows are drawn, in case the file is sorted."""
    data = tinyres.data.load(args.data)
    rows = np.random.default_rng(0).permutation(len(data.x_train))[:size]
    x, y = (tinyres.tensor(part[rows], device=args.device) for part in (data.x_train, data.y_train))
    return x, y, data.classes


def hidden_layers(
    build: Callable[[], nn.Module], x: Tensor, y: Tensor, seeds: Sequence[int]
) -> list[Row]:
    """A row for each hidden layer, from input to output. Sizes are geometric means over seeds."""
    measured, predicted = [], []
    for seed in seeds:
        tinyres.manual_seed(seed)
        model = build().to(x.device)
        measured.append(diagnostics.probe(model, x, y)[:-1])
        predicted.append(diagnostics.predict(model, x)[:-1])

    rows = []
    for index, runs in enumerate(zip(*measured, strict=True)):
        theories = [run[index] for run in predicted]
        row: Row = {"layer": index + 1, "name": runs[0].name, "in_branch": runs[0].in_branch}
        for kind in ("activation", "gradient", "weight_gradient"):
            row[f"{kind}_rms"] = geometric_mean([getattr(run, f"{kind}_rms") for run in runs])
        for kind in ("activation", "gradient"):
            sizes = [getattr(theory, f"{kind}_rms") for theory in theories]
            row[f"predicted_{kind}_rms"] = row[f"{kind}_band"] = None
            if None not in sizes:
                size = row[f"predicted_{kind}_rms"] = geometric_mean(sizes)
                scatter = getattr(theories[0], f"{kind}_scatter")
                row[f"{kind}_band"] = diagnostics.band(size, scatter, len(seeds))
        row["no_prediction_reason"] = next((each.reason for each in theories if each.reason), None)
        rows.append(row)
    faded = _mark_limits(rows, "activation", faded=False)
    _mark_limits(rows[::-1], "gradient", faded)
    _mark_limits(rows[::-1], "weight_gradient", faded)
    return rows


def geometric_mean(sizes: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(sizes)))) if np.isfinite(sizes).all() else math.inf


def _mark_limits(rows: list[Row], kind: str, faded: bool) -> bool:
    """In the direction of travel. A zero is an underflow only if a signal faded before it.

    Otherwise it is exact, as behind a zeroed layer. Returns whether one has faded by the end.
    """
    for row in rows:
        size = row[f"{kind}_rms"]
        faded = faded or 0 < size < math.sqrt(_SMALLEST)
        if size >= _SMALLEST:
            row[f"{kind}_status"] = "ok" if math.isfinite(size) else "overflow"
        else:
            row[f"{kind}_status"] = "underflow" if faded else "zero"
    return faded


def on_trunk(rows: list[Row]) -> list[Row]:
    """Inside a branch flows only a part of the signal, which says nothing about the whole."""
    return [row for row in rows if not row["in_branch"]]


def growth_per_layer(rows: list[Row], key: str) -> float | None:
    """The average factor from one row to the next, as far as float32 could follow the size."""
    usable = [row for row in on_trunk(rows) if _SMALLEST <= (row[key] or 0) < math.inf]
    if len(usable) < 2:
        return None
    steps = abs(usable[-1]["layer"] - usable[0]["layer"])
    return math.exp((math.log(usable[-1][key]) - math.log(usable[0][key])) / steps)


def verdict(rows: list[Row], kind: str) -> str:
    """What becomes of the activation or the gradient, given the rows in its direction of travel."""
    statuses = {row[f"{each}_status"] for row in on_trunk(rows) for each in (kind, "activation")}
    start, end = (on_trunk(rows)[index][f"{kind}_rms"] for index in (0, -1))
    if "overflow" in statuses or end > start * _HOLDS_WITHIN:
        return "explodes"
    if "underflow" in statuses or end < start / _HOLDS_WITHIN:
        return "vanishes"
    return "holds" if start else "is zero"


def size_text(row: Row, kind: str) -> str:
    status = row[f"{kind}_status"]
    return number(row[f"{kind}_rms"]) if status in ("ok", "zero") else status


def band_text(band: tuple[float, float] | None) -> str:
    if band is None:
        return "-"
    return "…".join(f"{end:.2g}" if 0.01 <= end < 99 or not end else f"{end:.0e}" for end in band)


def draw(axes: Any, rows: list[Row], kind: str, label: str) -> None:
    """The measurement as a line, the prediction dashed, and its band shaded."""
    rows = on_trunk(rows)
    layers = [row["layer"] for row in rows]
    sizes = [r[f"{kind}_rms"] if r[f"{kind}_status"] == "ok" else math.nan for r in rows]
    (line,) = axes.plot(layers, sizes, label=label, marker="." if len(rows) < 20 else None)
    # The theory goes on where float32 has stopped, and would squeeze the measurement flat.
    known = [r for r in rows if _SMALLEST < (r.get(f"predicted_{kind}_rms") or 0) < 1 / _SMALLEST]
    if known:
        layers, style = [row["layer"] for row in known], {"color": line.get_color()}
        axes.plot(layers, [row[f"predicted_{kind}_rms"] for row in known], "--", lw=1, **style)
        low, high = zip(*(row[f"{kind}_band"] for row in known), strict=True)
        axes.fill_between(layers, low, high, alpha=0.15, lw=0, **style)
    axes.set_xlabel("layer")
