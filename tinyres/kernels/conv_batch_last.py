"""The same three products as conv_im2col.py, faster on a CPU. For one group and no dilation.

im2col spends its time copying: a 3×3 kernel copies the image nine times, in short pieces. Two
changes avoid most of that.

1. Images lie in memory as (H, C, W, N), behind a view with the usual (N, C, H, W) shape. NumPy's
   elementwise ops keep that order, so it lasts from layer to layer. Copies, and BatchNorm's sums,
   then run over W·N neighbours at a time.
2. Only the kernel's *columns* are copied out, as (H, kw, C, W·N). The kh image rows under an
   output row are then one block of memory, (kh·kw·C, W·N). That is im2col's matrix for this row,
   and the blocks of successive rows simply overlap: three copies instead of nine. A narrow strip
   of the image is copied at a time, and multiplied while it is still in the cache.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array, Shape
from .windows import Window

_TO_MEMORY, FROM_MEMORY = (2, 1, 3, 0), (3, 1, 0, 2)  # (N, C, H, W) ⇄ (H, C, W, N)
_STRIP = 256  # a strip takes about this many of a row's W·N values


def is_faster(shape: Shape, window: Window, groups: int) -> bool:
    """It takes one product per output row, which pays only if the rows are long.

    With a stride across, only the batch is copied in one piece, and has to be long itself.
    """
    is_long = window.positions(shape)[1] * shape[0] >= 48
    copies_fast = shape[0] > 4 or window.stride[1] == 1
    return is_long and copies_fast and groups == 1 and window.dilation == (1, 1)


def forward(x: Array, weight: Array, window: Window, groups: int = 1) -> Array:
    rows, columns = window.positions(x.shape)
    filters = _filters(weight)
    product = np.empty((rows, len(weight), columns * len(x)), x.dtype)
    for place, windows in _strips(x, window):
        np.matmul(filters, windows, out=product[..., place])
    return product.reshape(rows, len(weight), columns, len(x)).transpose(FROM_MEMORY)


def weight_gradient(x: Array, grad: Array, window: Window, groups: int = 1) -> Array:
    rows = by_rows(grad)
    shares = ((windows @ rows[..., place].mT).sum(0) for place, windows in _strips(x, window))
    total = sum(shares)  # (kh·kw·C, O)
    return np.reshape(total, (*window.kernel, x.shape[1], -1)).transpose(3, 2, 0, 1)


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, shape: Shape) -> Array:
    shares = _filters(weight).T @ by_rows(grad)
    shares = shares.reshape(grad.shape[2], weight[0, 0].size, shape[1], grad.shape[3], len(grad))
    return window.added_back(shares.transpose(1, 4, 2, 0, 3), shape, _TO_MEMORY)


def _strips(x: Array, window: Window) -> Iterator[tuple[slice, Array]]:
    """For a few output columns at a time: their place along columns·N, and their windows.

    The windows have the shape (rows, kh·kw·C, few·N).
    """
    batch, channels = x.shape[:2]
    (kh, kw), (down, across) = window.kernel, window.stride
    rows, columns = window.positions(x.shape)
    padded, inside = window.blank(x.shape, x.dtype, _TO_MEMORY)
    inside[...] = x
    sample, channel, row, pixel = padded.strides
    # shifted[h, tap, c, j, n] is padded[n, c, h, j·across + tap]. So far it is only a view.
    shape = (padded.shape[2], kw, channels, columns, batch)
    shifted = as_strided(padded, shape, (row, pixel, channel, across * pixel, sample))
    few = max(1, _STRIP // batch)
    for first in range(0, columns, few):
        strip = shifted[:, :, :, first : first + few].copy()
        length = strip.shape[3] * batch
        steps = (down * strip[0].nbytes, length * x.itemsize, x.itemsize)
        windows = as_strided(strip, (rows, kh * kw * channels, length), steps)
        yield slice(first * batch, first * batch + length), windows


def _filters(weight: Array) -> Array:
    """(O, kh·kw·C)"""
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)


def by_rows(images: Array) -> Array:
    """(H, C, W·N): no copy, if they come from a convolution."""
    return np.ascontiguousarray(images.transpose(_TO_MEMORY)).reshape(*images.shape[2:0:-1], -1)
