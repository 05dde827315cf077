"""Adding a border: of one number, or copied from the image."""

from collections.abc import Sequence

import numpy as np

from ..core import Tensor, axes, check_choice
from .combine import cat
from .indexing import put, scatter

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` is (before, after) for the last axis, then for the one before. A negative one crops.

    Two more on each side of a b c:   reflect  c b a b c b a
                                    replicate  a a a b c c c
                                     circular  b c a b c a b

    >>> pad(Tensor([1.0, 2.0]), (1, 2))
    tensor([0., 1., 2., 0., 0.])
    """
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"pad needs pairs, at most one per axis of {input.shape}, not {pad}")
    amounts = [(0, 0)] * (input.ndim - len(pad) // 2)
    amounts += zip(pad[-2::-2], pad[::-2], strict=True)
    check_choice("mode", mode, ("constant", *_NUMPY_MODES))
    added = [(max(before, 0), max(after, 0)) for before, after in amounts]
    if mode == "constant":
        return _with_constant(_cropped(input, amounts), added, value)
    if value:
        raise ValueError(f"mode={mode!r} copies the border from the input, and takes no value")
    # As in PyTorch, circular wraps around what the cropping leaves. The others crop last.
    x = _cropped(input, amounts) if mode == "circular" else input
    for axis in range(x.ndim - len(pad) // 2, x.ndim):
        x = _with_copies(x, axis, *added[axis], mode)
    return x if mode == "circular" else _cropped(x, amounts)


def _cropped(x: Tensor, amounts: list[tuple[int, int]]) -> Tensor:
    key = []
    for size, (before, after) in zip(x.shape, amounts, strict=True):
        if size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"pad {(before, after)} crops more than the shape {x.shape} holds")
        key.append(slice(max(-before, 0), size - max(-after, 0)))
    return x[tuple(key)] if any(min(pair) < 0 for pair in amounts) else x


def _with_constant(x: Tensor, amounts: list[tuple[int, int]], value: float | None) -> Tensor:
    sizes = list(zip(x.shape, amounts, strict=True))
    shape = tuple(before + size + after for size, (before, after) in sizes)
    inside = tuple(slice(before, before + size) for size, (before, _) in sizes)
    return put(x.new_full(shape, value), inside, x) if value else scatter(shape, [(inside, x)])


def _with_copies(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size = x.shape[axis]
    if max(before, after) > {"reflect": size - 1, "circular": size}.get(mode, np.inf) or size == 0:
        raise ValueError(f"cannot {mode}-pad {size} values by {before} and {after}")
    sources = np.pad(np.arange(size), (before, after), _NUMPY_MODES[mode])  # type: ignore[call-overload]
    borders = [x[axes.along(axis, part)] for part in (sources[:before], sources[before + size :])]
    return cat([borders[0], x, borders[1]], axis)
