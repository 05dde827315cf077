"""Checks of what a user passes. Each kind of mistake has one check, and so one message."""

from collections.abc import Collection
from math import inf
from typing import Any


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")


def check_range(name: str, value: Any, low: float = 0, high: float = inf) -> None:
    if not low <= value <= high:  # which a NaN fails too
        wanted = f"{low} or more" if high == inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {wanted}, not {value}")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def check_split(count: int, things: str, parts: int, kind: str = "groups") -> None:
    if parts < 1 or count % parts:
        raise ValueError(f"{count} {things} do not split into {parts} {kind}")


def check_axes(who: str, x: Any, axes: str) -> None:
    """`axes` names them, as in "[batch], rows, …". One in [] may be missing. … is any number."""
    named, is_open = axes.count(",") + 1, "…" in axes
    if not named - axes.count("[") - is_open <= x.ndim <= (inf if is_open else named):
        raise ValueError(f"{who} expects ({axes}), not shape {x.shape}")
