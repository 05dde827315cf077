"""Text, tables, bars and progress. They read the same piped, without colour, and on any background.

Strings are never parsed as markup, so a file or layer named "[bold]" stays as it is.
"""

import math
import textwrap
from collections.abc import Callable, Collection, Iterable, Sequence
from statistics import median
from typing import Any, TypeVar

from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.live import Live
from rich.progress import track
from rich.progress_bar import ProgressBar
from rich.table import Table

Item = TypeVar("Item")


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", lead: str = "", style: str = "") -> None:
    """Text wrapped to the terminal. Its later lines hang in under the end of `lead`."""
    width, margin = max(console().width, 20), " " * len(lead)
    fill = textwrap.TextWrapper(width, lead, margin, break_on_hyphens=False).fill
    console().print("\n".join(map(fill, text.split("\n"))), style=style)


def heading(text: str) -> None:
    say(text, style="bold")


def note(text: str) -> None:
    """On stderr, and not wrapped, so that a command in it can be copied."""
    console(stderr=True).print(text, soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], align: str = "") -> None:
    """`align` has an l or an r for each column. By default the first is left, the others right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, side in zip(headers, align or "l".ljust(len(headers), "r"), strict=True):
        grid.add_column(header, justify="left" if side == "l" else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, str) else number(cell) for cell in row))
    console().print(grid)


def number(value: float | None) -> str:
    """Two or three digits in at most eight characters. A dash stands for no value."""
    if value is None or math.isnan(value):
        return "-"
    if isinstance(value, int) or value == 0:
        return str(int(value))
    return f"{value:#.3g}".rstrip(".") if 0.001 <= abs(value) < 999.5 else f"{value:.1e}"


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there are several."""
    values = [math.inf if math.isnan(value) else value for value in values]
    ends = median(values), min(values), max(values)
    middle, low, high = ("diverged" if value == math.inf else number(value) for value in ends)
    return middle if low == high else f"{middle} ({low} to {high})"


def log_bar(value: float, low: float, high: float, width: int) -> str:
    """A bar, padded to the width, that grows with the logarithm from `low` to `high`."""
    share = math.log(min(value, high) / low) / math.log(high / low) if high > low else 1
    full, eighths = divmod(max(1, round(8 * width * share)), 8)
    return ("█" * full + " ▏▎▍▌▋▊▉"[eighths]).ljust(width)[:width]


def progress(items: Collection[Item], label: str) -> Iterable[Item]:
    """The items, with a bar on stderr while they last, if that is a terminal. Do not nest bars."""
    errors = console(stderr=True)
    return track(items, label, console=errors, transient=True) if errors.is_terminal else items


def progress_bar(label: str, share_done: Callable[[], float]) -> Live:
    """Such a bar for a `with` block, whose loop is not ours. It keeps asking `share_done`."""

    def line() -> Columns:
        return Columns([label, ProgressBar(1, share_done(), width=40)])

    return Live(console=console(stderr=True), get_renderable=line, transient=True)
