"""Results as short tables, in a terminal and in a notebook. Names are the user's text."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Table = tuple[list[str], list[list[Any]], str]  # headings, rows and caption

MOST_ROWS = 12


class Shown:
    """A result that prints as its `table()`, and that a notebook shows as one."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        headings, rows, caption = self.table()
        lines = [[text(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        grid = ("  ".join(map(str.rjust, line, widths)) for line in lines)
        return "\n".join([*grid, *(textwrap.fill(line, 80) for line in caption.splitlines())])

    def _repr_html_(self) -> str:
        return html_table(*self.table())


def html_table(headings: Iterable[str], rows: Iterable[Iterable[Any]], caption: str = "") -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(text(c))}</{tag}>" for c in cells) + "</tr>"

    # The classes keep Jupyter from reading a$b$ as a formula.
    lines = ['<div class="tex2jax_ignore mathjax_ignore">']
    lines += [f'<p style="white-space: pre-wrap">{html.escape(caption)}</p>', "<table>"]
    lines += [line("th", headings), *(line("td", row) for row in rows)]
    return "\n".join([*lines, "</table></div>"])


def text(value: Any) -> str:
    """Three digits are enough. A dash stands for no value."""
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def some(items: Sequence[Item], most: int = MOST_ROWS) -> list[Item]:
    """At most that many, evenly spaced, the first and the last among them."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(len(items), most))]
