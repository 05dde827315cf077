"""A sequence is an image with one row, so the 1-d ops are the 2-d ones."""

from typing import Any

from ...core.tensor import Tensor
from ...kernels.windows import Pair, per_axis


def as_row(x: Tensor) -> Tensor:
    """(N, C, L) → (N, C, 1, L)"""
    if x.ndim not in (2, 3):
        raise ValueError(f"a 1-d layer expects (batch, channels, length), not shape {x.shape}")
    return x.unsqueeze(-2)


def in_a_row(name: str, size: Any, least: int = 1) -> Pair:
    """A setting for the length, after the one that leaves the single row alone."""
    return least, per_axis(name, size, 1, least)[0]
