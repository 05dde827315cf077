"""Lay out a demo's panels, and write them to a file.

matplotlib is imported only if a plot is asked for.
"""

import argparse
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tinyres.files import write_atomically

from .options import writable_path

Figure = Any  # a matplotlib.figure.Figure
Panel = Callable[[Any], None]  # it draws on the axes that it is given

LOG_LABELS = "{x:g}"  # matplotlib's own for a log axis need the math parser, which is off
_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a file or layer name stays a $
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.fontsize": "small",
}


def plot_path(text: str) -> Path:
    """An argparse type, so that a path that will not do is refused before the run."""
    if (path := writable_path(text)).suffix.lower() not in _FORMATS:
        raise argparse.ArgumentTypeError(f"{text} must end in one of {', '.join(_FORMATS)}")
    return path


def grid(figure: Figure, title: str, panels: Sequence[Panel], sheets: Sequence[Callable]) -> None:
    """The sheets, and beneath them the panels in rows of up to three."""
    if len(sheets) == 1 and not panels:
        sheets[0](figure)
        return
    columns = 2 if len(panels) == 4 else min(len(panels), 3) or 3
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    figure.set_size_inches(max(9, 4.6 * columns), 0.6 + 4.2 * (len(sheets) + len(rows)))
    figure.suptitle(title)
    parts = iter(figure.subfigures(len(sheets) + len(rows), squeeze=False).flat)
    for draw_sheet in sheets:
        draw_sheet(next(parts))
    for row, part in zip(rows, parts, strict=True):
        for place, draw in enumerate(row, 1):
            draw(axes := part.add_subplot(1, columns, place))
            if axes.get_legend_handles_labels()[1]:  # beneath the panel, where it hides no curve
                beneath = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
                axes.legend(ncols=2, frameon=False, **beneath)


def save(draw: Callable[[Any, Figure], None], result: Any, path: Path) -> None:
    import matplotlib.figure

    with matplotlib.rc_context(_STYLE):
        figure = matplotlib.figure.Figure(figsize=(10, 4.2), layout="constrained")
        draw(result, figure)
        picture = io.BytesIO()
        figure.savefig(picture, format=path.suffix[1:], dpi=110)
    write_atomically(path, picture.getvalue())  # a full disk or Ctrl-C leaves the old file
