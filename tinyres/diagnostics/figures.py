"""The pictures of a Flow and of a Monitor. Only this file imports matplotlib."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.figure
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from .display import some
from .layers import Layer

PANELS = {
    "activation_rms": "Forward →  size of the activations",
    "gradient_rms": "← Backward  size of the gradient",
    "cosine": "How alike two inputs look (cosine)",
}


class Figure(matplotlib.figure.Figure):
    """A notebook shows it as a cell's result. pyplot does not know it, so it is not shown twice."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def through_depth(networks: Mapping[str, Sequence[Layer]], figure: Any = None) -> Any:
    """A curve for each network in each panel, with the theory's beside it where there is one."""
    figure = figure or Figure(layout="constrained")
    whole = figure.get_figure(root=True)  # it may be only a part of one
    height = 4.4 + 0.1 * len(networks) if whole is figure else whole.get_figheight()
    whole.set_size_inches(12, height)
    curves = []
    for axes, (quantity, title) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        is_size = quantity != "cosine"
        for index, rows in enumerate(networks.values()):
            at, colour, gap = [row.layer for row in rows], f"C{index}", max(1, len(rows) // 6)
            # Curves often lie on one another, so each has its marks at other layers.
            marks = {"marker": "os^vD<>p"[index % 8], "markevery": (2 * index % gap, gap)}
            found = [_drawable(getattr(row, quantity), is_size) for row in rows]
            curves += axes.plot(at, found, color=colour, fillstyle="none", markersize=5, **marks)
            theory = [_drawable(getattr(row, f"predicted_{quantity}"), is_size) for row in rows]
            axes.plot(at, theory, "--", color=colour, linewidth=1)
        _finish(axes, title, "layer", is_size)
    has_theory = any(rows[0].predicted_activation_rms for rows in networks.values())
    key = "Sizes are root mean squares." + " Solid: measured. Dashed: theory." * has_theory
    _legend(figure, dict(zip(networks, curves, strict=False)), "lower center", ncols=2, title=key)
    return figure


def through_time(steps: list[int], history: Mapping[str, Any], titles: Mapping[str, str]) -> Figure:
    """A curve for each weight in each panel, dark at the input and light at the output."""
    figure, curves = Figure(figsize=(12, 3.8), layout="constrained"), {}
    for axes, (quantity, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for index, (name, series) in enumerate(history.items()):
            colour = colormaps["viridis"](0.9 * index / max(1, len(history) - 1))
            values = [_drawable(value, is_size=True) for value in series[quantity]]
            (curves[name],) = axes.plot(steps, values, ".-", color=colour, lw=1, markersize=2)
        _finish(axes, title, "step")
    _legend(figure, dict(some([*curves.items()], 10)), "right center")
    return figure


def _drawable(value: float | None, is_size: bool) -> float:
    """The theory goes on where float32 has stopped, and would squeeze the measurement flat."""
    return value if value is not None and (1e-38 < value < 1e38 or not is_size) else math.nan


def _finish(axes: Any, title: str, x_label: str, is_size: bool = True) -> None:
    """A log axis spans two powers of ten at least, so that a steady size looks steady."""
    axes.set_title(title, fontsize="large")
    axes.set_xlabel(x_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(True, alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    # Every x is in view, also where a curve has no number. So are a cosine's 0 and 1.
    places = [(x, y) for line in axes.lines for x in line.get_xdata() for y in (0, 1)]
    axes.update_datalim(places, updatey=not is_size)
    drawn = [y for line in axes.lines for y in line.get_ydata() if math.isfinite(y)]
    if not drawn:
        axes.text(0.5, 0.5, "zero, or no number", ha="center", transform=axes.transAxes)
        axes.set_yticks([])
    elif is_size:
        axes.set(yscale="log", ylim=(min(drawn) / 10, max(drawn) * 10))
        axes.yaxis.set_major_formatter("{x:g}")


def _legend(figure: Any, curves: Mapping[str, Any], place: str, **style: Any) -> None:
    style |= {"loc": f"outside {place}", "frameon": False, "fontsize": "medium"}
    legend = figure.legend(curves.values(), ["name"] * len(curves), **style)
    # Set afterwards, or matplotlib would drop a name like _fc and read a$b$ as a formula.
    for label, name in zip(legend.get_texts(), curves, strict=True):
        label.set(text=name, parse_math=False)
