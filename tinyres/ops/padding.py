"""Adding a border: of one number, or copied from the image."""

from collections.abc import Sequence

import numpy as np

from ..core import Tensor, check_choice
from ..core.axes import along
from .combine import cat
from .indexing import scatter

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
    if mode == "constant":
        return _with_constant(input, amounts, value)
    if value:
        raise ValueError(f"mode={mode!r} copies the border from the input, and takes no value")
    for axis in range(input.ndim - len(pad) // 2, input.ndim):
        input = _with_copies(input, axis, *amounts[axis], mode)
    return input


def _with_constant(x: Tensor, amounts: list[tuple[int, int]], value: float | None) -> Tensor:
    shape, source, target = [], [], []
    for size, (before, after) in zip(x.shape, amounts, strict=True):
        if size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"pad {(before, after)} crops more than the shape {x.shape} holds")
        shape.append(before + size + after)
        source.append(slice(max(-before, 0), size - max(-after, 0)))
        target.append(slice(max(before, 0), shape[-1] - max(after, 0)))
    inner = x[tuple(source)] if any(min(pair) < 0 for pair in amounts) else x
    padded = scatter(tuple(shape), [(tuple(target), inner)])
    if not value:
        return padded
    inside = x._of(x.xp.ones(inner.shape, bool))
    return padded.masked_fill(~scatter(tuple(shape), [(tuple(target), inside)]), value)


def _with_copies(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size = x.shape[axis]
    start, end = max(-before, 0), size - max(-after, 0)
    widest = {"reflect": size - 1, "circular": end - start}.get(mode, np.inf)
    if max(before, after) > widest or before + size + after < 1:
        raise ValueError(f"cannot {mode}-pad {size} values by {before} and {after}")
    if mode == "circular":  # it wraps around what the cropping leaves
        x, size, start, end = x[along(axis, slice(start, end))], end - start, 0, end - start
    before, after = max(before, 0), max(after, 0)
    sources = np.pad(np.arange(size), (before, after), _NUMPY_MODES[mode])  # type: ignore[call-overload]
    borders = [x[along(axis, part)] for part in (sources[:before], sources[before + size :])]
    padded = cat([borders[0], x, borders[1]], axis)
    return padded[along(axis, slice(start, before + end + after))] if end - start < size else padded
