"""One way to show a demo's result, in the terminal and in a plot.

A demo's `explain(result)` yields parts, in the order in which they are to be read:

    a str, Heading, Code or Table  printed
    a Chart, a function of axes    drawn
    a Sheet                        drawn, on axes of its own

The question comes first and then the answer, which is the result's "claims". The parts follow as
the evidence, and the last lines say what to try next.
"""

import io
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tinyres.files import write_atomically

from .terminal import heading, say, table
from .training import Record

Figure = Any  # a matplotlib.figure.Figure. matplotlib is imported only if a plot is asked for
Parts = Iterator[Any]
STYLE: Any = {"text.parse_math": False}  # a $ in a file or layer name stays a $
STYLE |= {"axes.titlesize": "medium", "legend.fontsize": "small"}


class Heading(str):
    """A bold line, after an empty one."""


class Code(str):
    """A command or some code. It is indented and never wrapped, so that it can be copied."""


class Sheet(partial):
    """Sheet(draw, a) calls draw(a, figure), which lays out its own axes.

    Alone it gets the Figure, and else a SubFigure.
    """


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Iterable[Sequence[Any]]
    align: str = ""


def curves(nets: Sequence[Record], read: Callable[[Record], Any]) -> Record:
    """For a Chart: of each network, the list that `read` finds in each of its runs."""
    return {net["name"]: [dict(enumerate(read(run), 1)) for run in net["runs"]] for net in nets}


def groups(records: Sequence[Record], key: str = "group") -> dict[str, list[Record]]:
    titles = dict.fromkeys(record[key] for record in records)
    return {title: [each for each in records if each[key] == title] for title in titles}


def question(demo: ModuleType) -> str:
    return str(demo.__doc__).splitlines()[0]


def show(demo: ModuleType, result: Record) -> None:
    heading(question(demo))
    for claim in result.get("claims", ()):
        heading(f"\n{claim['found']}")
        say(f"{claim['evidence']} {claim['why']}".strip(), lead="  ")
    for part in demo.explain(result):
        if isinstance(part, Heading):
            heading(f"\n{part}")
        elif isinstance(part, Code):
            print(textwrap.indent(part, "    "))
        elif isinstance(part, str):
            say(part)
        elif isinstance(part, Table):
            heading(f"\n{part.title}".rstrip())
            table(part.headers, part.rows, part.align)
    if ideas := [claim["try"] for claim in result.get("claims", ()) if claim.get("try")]:
        heading("\nTry next")
        for idea in dict.fromkeys(ideas):
            say(idea, lead="- ")


def plot(demo: ModuleType, result: Record, figure: Figure) -> None:
    """The sheets, and beneath them the panels in rows of up to three."""
    parts = list(demo.explain(result))
    sheets = [part for part in parts if isinstance(part, Sheet)]
    panels = [part for part in parts if callable(part) and not isinstance(part, Sheet)]
    if len(sheets) == 1 and not panels:
        sheets[0](figure)
        return
    columns = 2 if len(panels) == 4 else min(len(panels), 3) or 3
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    figure.set_size_inches(max(9, 4.6 * columns), 0.6 + 4.2 * (len(sheets) + len(rows)))
    figure.suptitle(question(demo) + (f"  ({result['data']})" if "data" in result else ""))
    places = iter(figure.subfigures(len(sheets) + len(rows), squeeze=False).flat)
    for draw_sheet in sheets:
        draw_sheet(next(places))
    for row, place in zip(rows, places, strict=True):
        for number, draw in enumerate(row, 1):
            draw(axes := place.add_subplot(1, columns, number))
            if axes.get_legend_handles_labels()[1]:  # beneath the panel, where it hides no curve
                beneath = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
                axes.legend(ncols=2, frameon=False, **beneath)


def save(draw: Callable[[Record, Figure], None], result: Record, path: Path) -> None:
    import matplotlib.figure

    with matplotlib.rc_context(STYLE):
        draw(result, figure := matplotlib.figure.Figure(figsize=(10, 4.2), layout="constrained"))
        figure.savefig(picture := io.BytesIO(), format=path.suffix[1:], dpi=110)
    write_atomically(path, picture.getvalue())  # a full disk or Ctrl-C leaves the old file
