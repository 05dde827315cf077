"""Results as short tables, in a terminal and in a notebook. Names are the user's text."""

import html
from collections.abc import Iterable, Sequence
from textwrap import dedent, fill
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Table = tuple[list[str], list[list[Any]], str, str]  # headings, rows, caption and notes

MOST_ROWS = 12


class Shown:
    """A result that prints as its `table()`, and that a notebook shows as one."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        headings, rows, caption, notes = self.table()
        lines = [[text(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        grid = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        above, below = ([fill(line, 80) for line in each.splitlines()] for each in (caption, notes))
        return "\n".join([*above, *grid, *below])

    def _repr_html_(self) -> str:
        """The caption stands above the table, and may end in indented lines of code."""
        headings, rows, caption, notes = self.table()
        words, *code = caption.split("\n    ", 1)
        above = _tags("p", words.splitlines()) + _tags("pre", [dedent(f"    {c}") for c in code])
        lines = [_tags("th", headings), *(_tags("td", row) for row in rows)]
        table = "".join(f"<tr>{line}</tr>\n" for line in lines)
        whole = f"{above}<table>{table}</table>{_tags('p', [notes])}"
        # The classes keep Jupyter from reading a$b$ as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{whole}</div>'


def _tags(tag: str, cells: Iterable[Any]) -> str:
    return "".join(f"<{tag}>{html.escape(text(cell))}</{tag}>" for cell in cells)


def text(value: Any) -> str:
    """Three digits are enough. A dash stands for no value."""
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def some(items: Sequence[Item], most: int = MOST_ROWS) -> list[Item]:
    """At most that many, evenly spaced, the first and the last among them."""
    return [items[round(at)] for at in np.linspace(0, len(items) - 1, min(len(items), most))]
