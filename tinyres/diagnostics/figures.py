"""The pictures of a Flow and of a Monitor. Only this file imports matplotlib."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.figure

from .chart import Chart, Curve
from .display import some
from .layers import Layer

FLOAT32 = 1e38  # the theory goes on beyond it, and would squeeze the measurement flat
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
    for axes, (quantity, title) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        found = {name: [_curve(rows, quantity)] for name, rows in networks.items()}
        theory = {name: _curve(rows, f"predicted_{quantity}") for name, rows in networks.items()}
        axes.update_datalim([(1, 1)], updatex=False, updatey=quantity == "cosine")  # its highest
        Chart(title, "layer", "", found, theory, log=0 if quantity == "cosine" else FLOAT32)(axes)
    has_theory = any(rows[0].predicted_activation_rms for rows in networks.values())
    key = "Sizes are root mean squares." + " Solid: measured. Dashed: theory." * has_theory
    _legend(figure, "lower center", ncols=2, title=key)
    return figure


def _curve(rows: Sequence[Layer], quantity: str) -> Curve:
    return {row.layer: getattr(row, quantity) for row in rows}


def through_time(steps: list[int], history: Mapping[str, Any], titles: Mapping[str, str]) -> Figure:
    """A curve for each weight in each panel, dark at the input and light at the output."""
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    colours = [matplotlib.colormaps["viridis"](n / len(history)) for n in range(len(history))]
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        curves = {name: [dict(zip(steps, own[key], strict=True))] for name, own in history.items()}
        Chart(title, "step", "", curves, log=FLOAT32, colours=colours)(axes)
    _legend(figure, "right center", most=10)
    return figure


def _legend(figure: Any, place: str, most: int = 100, **style: Any) -> None:
    solid = [line for line in figure.axes[0].lines if not line.is_dashed()]
    style |= {"loc": f"outside {place}", "frameon": False, "fontsize": "medium"}
    with matplotlib.rc_context({"text.parse_math": False}):  # a name like a$b$ is no formula
        figure.legend(handles=some(solid, most), **style)
