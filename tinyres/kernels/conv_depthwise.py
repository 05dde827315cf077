"""The products for a depthwise convolution of stride 1: each channel has a filter of its own.

There is nothing to sum over channels, so matrix products gain nothing. With a channel's padded
images laid end to end, what a tap sees is that one long row, shifted. Long rows copy fast.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array, Shape
from .windows import Window


def is_faster(shape: Shape, window: Window, groups: int, filters: int) -> bool:
    """The loop over channels pays only if each has a few thousand pixels."""
    (kh, kw), (top, left) = window.kernel, window.padding
    is_plain = window.stride == window.dilation == (1, 1) and top < kh and left < kw
    return is_plain and shape[1] == groups == filters > 1 and math.prod(shape) > 1024 * groups


def forward(x: Array, weight: Array, window: Window, groups: int) -> Array:
    padded, shifted = _laid_out(x, x.shape, window.padding, window)
    pairs = zip(weight, shifted, strict=True)  # one channel's copies stay in the cache
    y = np.reshape([w.ravel() @ taps.reshape(w.size, -1) for w, taps in pairs], padded.shape)
    rows, columns = window.positions(x.shape)
    return y[:, :, :rows, :columns].copy().swapaxes(0, 1)


def weight_gradient(x: Array, grad: Array, window: Window, groups: int) -> Array:
    _, shifted = _laid_out(x, x.shape, window.padding, window)
    padded_grad, _ = _laid_out(grad, x.shape, (0, 0), window)
    return np.vecdot(shifted, padded_grad.reshape(groups, 1, 1, -1))[:, None]


def _laid_out(x: Array, shape: Shape, corner: Shape, window: Window) -> tuple[Array, Array]:
    """x within zeros (C, N, padded H, padded W), and each tap's row, (C, kh, kw, length)."""
    (batch, channels, height, width), (top, left) = shape, window.padding
    height, width = height + 2 * top, width + 2 * left
    length = batch * height * width
    memory = np.zeros(channels * length + window.kernel[0] * width, x.dtype)  # with room to shift
    padded = memory[: channels * length].reshape(channels, batch, height, width)
    padded[:, :, corner[0] :, corner[1] :][:, :, : x.shape[2], : x.shape[3]] = x.swapaxes(0, 1)
    steps = [n * x.itemsize for n in (length, width, 1, 1)]
    return padded, as_strided(memory, (channels, *window.kernel, length), steps)
