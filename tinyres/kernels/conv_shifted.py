"""The usual convolution, with stride 1 and the image's size kept, without copying the image.

In the order (H, C, W, N) of conv_batch_last.py, the kh image rows under an output row are one
matrix, (kh·C, W·N), as they lie. One product applies each *column* of the kernel to it. What the
kernel's left column makes of pixel j belongs to output j + 1, so the kw results are then shifted
by a pixel each, and added. All of that happens within one row, and so within the cache.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array, Shape
from .conv_batch_last import FROM_MEMORY, by_rows
from .windows import Window

_PIECE = 1024  # of a row's W·N values are multiplied at a time, so that they stay in the cache


def is_faster(shape: Shape, window: Window) -> bool:
    """With few channels or short rows, copying the image costs less than adding the results."""
    (batch, channels, _, width), (top, left) = shape, window.padding
    keeps_size = window.stride == (1, 1) and window.kernel == (2 * top + 1, 2 * left + 1)
    return keeps_size and left < width and channels >= 8 and channels * width * batch >= 4096


def forward(x: Array, weight: Array, window: Window, groups: int = 1) -> Array:
    batch, _, height, width = x.shape
    outputs, kw, margin = len(weight), window.kernel[1], window.padding[1] * batch
    filters = weight.transpose(3, 0, 2, 1).reshape(kw * outputs, -1)  # (kw·O, kh·C)

    # Zeros are shifted in from the margins. 16 more keep rows from lying a power of two apart,
    # where they would compete for the same lines of the cache.
    length = width * batch
    scratch = np.zeros((kw * outputs, margin + length + margin + 16), x.dtype)
    products, (down, along) = scratch[:, margin : margin + length], scratch.strides
    steps = (down, outputs * down + batch * along, along)
    shifted = as_strided(scratch, (outputs, kw, length), steps)

    y, ones = np.empty((height, outputs, length), x.dtype), np.ones(kw, x.dtype)
    for row, taps, image in _rows_under(x, window):
        for first in range(0, length, _PIECE):
            piece = slice(first, first + _PIECE)
            np.matmul(filters[:, taps], image[:, piece], out=products[:, piece])
        np.matmul(ones, shifted, out=y[row])  # a sum of the kw results, in one pass
    return y.reshape(height, outputs, width, batch).transpose(FROM_MEMORY)


def weight_gradient(x: Array, grad: Array, window: Window, groups: int = 1) -> Array:
    (kh, kw), channels, rows = window.kernel, x.shape[1], by_rows(grad)
    total = np.zeros((kw, kh * channels, grad.shape[1]), x.dtype)
    overlaps = list(_overlaps(window, len(x), rows.shape[2]))
    for row, taps, image in _rows_under(x, window):
        for column, seen, fed in overlaps:
            total[column, taps] += image[:, seen] @ rows[row, :, fed].T
    return total.reshape(kw, kh, channels, -1).transpose(3, 2, 1, 0)


def _overlaps(window: Window, batch: int, length: int) -> Iterator[tuple[int, slice, slice]]:
    """Along W·N, piece by piece: each column of the kernel, what it sees, and what it feeds."""
    for first in range(0, length, _PIECE):
        for column in range(window.kernel[1]):
            shift = (column - window.padding[1]) * batch
            start, stop = max(first, -shift), min(first + _PIECE, length, length - shift)
            if start < stop:
                yield column, slice(start + shift, stop + shift), slice(start, stop)


def _rows_under(x: Array, window: Window) -> Iterator[tuple[int, slice, Array]]:
    """Each output row, the part of kh·C that lies inside the image there, and that matrix."""
    (_, channels, height, _), top = x.shape, window.padding[0]
    image = by_rows(x).reshape(height * channels, -1)
    for row in range(height):
        start = (row - top) * channels
        first, last = max(start, 0), min(start + window.kernel[0] * channels, len(image))
        yield row, slice(first - start, last - start), image[first:last]
