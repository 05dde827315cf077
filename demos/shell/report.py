"""One way to show a demo's result, in the terminal and in a plot.

A demo's `explain(result)` yields parts, in the order in which they are to be read:

    a str, Heading, Code or Table  printed
    a Chart                        drawn, and with `points` also printed as a table
    a function of axes, a Sheet    drawn

The question comes first and then the answer, which is the result's "claims". The parts follow as
the evidence, and the last lines say what to try next.
"""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from . import plots, terminal
from .terminal import heading, say
from .training import Record

Curve = dict[Any, float]  # y by x
Parts = Iterator[Any]


class Heading(str):
    """A bold line, after an empty one."""


class Code(str):
    """A command or some code. It is indented and never wrapped, so that it can be copied."""


@dataclass
class Sheet:
    """A drawing that lays out its own axes. Alone it gets the Figure, and else a SubFigure."""

    draw: Callable[[plots.Figure], object]


@dataclass
class Table:
    title: str
    headers: Sequence[str]
    rows: Iterable[Sequence[Any]]
    align: str = ""


@dataclass
class Chart:
    """A colour for each name: a marked line for its first curve, and faint ones for other seeds."""

    title: str
    x_label: str
    y_label: str
    curves: dict[str, list[Curve]]
    dashed: dict[str, Curve] = field(default_factory=dict)  # a second quantity, in the same colour
    log: float = math.inf  # a log scale shows at most 1/log to log; 0 is a plain axis
    levels: dict[str, float] = field(default_factory=dict)  # named heights, such as a guess's loss
    log_x: bool = False  # with a tick at each x of the curves
    points: int = 0  # the terminal gets a table of that many: the medians over the seeds

    def table(self) -> Table:
        places = list(next(iter(self.curves.values()))[0])
        picks = [places[index] for index in terminal.spread_over(len(places), self.points)]
        rows = [[n, *(median(c[x] for c in own) for x in picks)] for n, own in self.curves.items()]
        return Table(f"{self.title}: {self.y_label}", [self.x_label, *map(str, picks)], rows)

    def __call__(self, axes: Any) -> None:
        from matplotlib.ticker import MaxNLocator

        for index, (name, curves) in enumerate(self.curves.items()):
            sparse, colour = max(1, len(curves[0]) // 8), f"C{index}"
            marks = {"markevery": (index % sparse, sparse), "markersize": 4, "fillstyle": "none"}
            style: Record = marks | {"label": name, "marker": "os^vD<>p"[index % 8]}
            for curve in curves:
                axes.plot(list(curve), list(curve.values()), color=colour, **style)
                style = {"alpha": 0.35, "linewidth": 0.8}
            if curve := self.dashed.get(name, {}):
                axes.plot(list(curve), list(curve.values()), ".--", color=colour, ms=2, lw=1)
        places = [(x, 0) for line in axes.lines for x, _ in line.get_xydata()]
        axes.update_datalim(places, updatey=False)  # also those at which a curve has no number
        drawn = [y for line in axes.lines for y in line.get_ydata() if 0 < y < math.inf]
        if self.log and not drawn:
            axes.text(0.5, 0.6, "zero, or beyond float32", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        elif self.log and min(max(drawn), self.log) > 50 * max(min(drawn), 1 / self.log):
            axes.set_yscale("log", nonpositive="mask")  # a shorter span reads better when plain
            axes.yaxis.set_major_formatter(plots.LOG_LABELS)
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, 1 / self.log), min(high, self.log))
        else:  # from zero, or a loss that goes from 2.30 to 2.28 would seem to fall
            axes.update_datalim([(0, 0)], updatex=False)
            axes.autoscale_view()
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if self.log_x:
            axes.set_xscale("log")
            axes.set_xticks(ticks := sorted({x for x, _ in places}), [f"{x:g}" for x in ticks])
            axes.set_xticks([], minor=True)
        for name, height in self.levels.items():
            axes.axhline(height, color="gray", linestyle=":", label=name)
        axes.set(title=textwrap.fill(self.title, 54), xlabel=self.x_label, ylabel=self.y_label)


def curves(nets: Sequence[Record], read: Callable[[Record], Any], first: int = 1) -> Record:
    """For a Chart: of each network, the list that `read` finds in each of its runs."""
    return {net["name"]: [dict(enumerate(read(run), first)) for run in net["runs"]] for net in nets}


def groups(records: Sequence[Record], key: str = "group") -> dict[str, list[Record]]:
    titles = dict.fromkeys(record[key] for record in records)
    return {title: [each for each in records if each[key] == title] for title in titles}


def of(docstring: str | None, explain: Callable[[Record], Parts]) -> tuple[Callable, Callable]:
    """A demo's `show` and `plot`."""
    question = str(docstring).splitlines()[0]

    def show(result: Record) -> None:
        heading(question)
        for claim in result.get("claims", ()):
            heading(f"\n{claim['found']}")
            say(f"{claim['evidence']} {claim['why']}".strip(), lead="  ")
        for part in explain(result):
            part = part.table() if isinstance(part, Chart) and part.points else part
            if isinstance(part, Heading):
                heading(f"\n{part}")
            elif isinstance(part, Code):
                print(textwrap.indent(part, "    "))
            elif isinstance(part, str):
                say(part)
            elif isinstance(part, Table):
                heading(f"\n{part.title}".rstrip())
                terminal.table(part.headers, part.rows, part.align)
        if ideas := [claim["try"] for claim in result.get("claims", ()) if claim.get("try")]:
            heading("\nTry next")
            for idea in dict.fromkeys(ideas):
                say(idea, lead="- ")

    def plot(result: Record, figure: plots.Figure) -> None:
        parts = list(explain(result))
        sheets = [part.draw for part in parts if isinstance(part, Sheet)]
        title = question + (f"  ({result['data']})" if "data" in result else "")
        plots.grid(figure, title, [part for part in parts if callable(part)], sheets)

    return show, plot
