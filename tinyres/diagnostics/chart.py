"""`Chart`: curves on one pair of axes. The library and the demos draw all of theirs with it."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Curve = dict[Any, Any]  # y by x. None or NaN leaves a gap


class Chart(NamedTuple):
    """A colour for each name: a marked line for its first curve, and faint ones for other seeds."""

    title: str
    x_label: str
    y_label: str
    curves: dict[str, list[Curve]]
    dashed: dict[str, Curve] = {}  # a second quantity, in the same colour
    log: float = math.inf  # a log scale shows at most 1/log to log; 0 is a plain axis
    levels: dict[str, float] = {}  # named heights, such as a guess's loss
    log_x: bool = False  # with a tick at each x of the curves
    colours: Sequence[Any] = ()  # by default, matplotlib's

    def __call__(self, axes: Any) -> None:
        for index, (name, curves) in enumerate(self.curves.items()):
            # Curves often lie on one another, so each has its marks at other places.
            sparse = max(1, len(curves[0]) // 8)
            marks = {"markevery": (index % sparse, sparse), "markersize": 4, "fillstyle": "none"}
            styles = [marks | {"label": name, "marker": "os^vD<>p"[index % 8]}]
            styles += [{"alpha": 0.35, "linewidth": 0.8}] * (len(curves) - 1)
            styles.append({"linestyle": "--", "linewidth": 1})
            colour = self.colours[index] if self.colours else f"C{index}"
            lines = [*curves, self.dashed[name]] if name in self.dashed else curves
            for curve, style in zip(lines, styles, strict=False):
                axes.plot(list(curve), np.array([*curve.values()], float), color=colour, **style)
        places = [(x, 0) for line in axes.lines for x in line.get_xdata()]
        axes.update_datalim(places, updatey=False)  # also those at which a curve has no number
        self._scale_y(axes)
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        if self.log_x:
            axes.set_xscale("log")
            axes.set_xticks(ticks := sorted({x for x, _ in places}), [f"{x:g}" for x in ticks])
            axes.set_xticks([], minor=True)
        for name, height in self.levels.items():
            axes.axhline(height, color="gray", linestyle=":", label=name)
        axes.set_title(textwrap.fill(self.title, 54), fontsize="medium")
        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.grid(True, alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)

    def _scale_y(self, axes: Any) -> None:
        drawn = [y for line in axes.lines for y in line.get_ydata() if 0 < y < math.inf]
        if self.log and not drawn:
            axes.text(0.5, 0.6, "zero, or beyond float32", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        elif self.log and min(max(drawn), self.log) > 50 * max(min(drawn), 1 / self.log):
            axes.set_yscale("log", nonpositive="mask")  # a shorter span reads better when plain
            axes.yaxis.set_major_formatter("{x:g}")  # matplotlib's own labels need its math parser
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, 1 / self.log), min(high, self.log))
        else:  # from zero, so that a steady size looks steady
            axes.update_datalim([(0, 0)], updatex=False)
            axes.autoscale_view()
