"""The textbook convolution: copy every window into a column, and multiply matrices.

With the windows as columns X and each filter as a row of W, convolution is a linear layer:

    Y = W·X        ∂W = G·Xᵀ        ∂X = Wᵀ·G, added back to where each column came from

Each is one large product (per group), which is what a GPU wants.
"""

import math

import numpy as np

from .arrays import Array, Shape, is_on_gpu
from .gpu import windows as gpu
from .windows import Window

_ORDER = (1, 0, 2, 3)  # images lie in memory as (C, N, H, W), as the columns do


def forward(x: Array, weight: Array, window: Window, groups: int) -> Array:
    """(N, C, H, W) and (O, C/groups, kh, kw) → (N, O, rows, columns)"""
    product = _matrices(weight, groups) @ _columns(x, window, groups)
    return product.reshape(len(weight), len(x), *window.positions(x.shape)).swapaxes(0, 1)


def weight_gradient(x: Array, grad: Array, window: Window, groups: int) -> Array:
    product = _matrices(grad.swapaxes(0, 1), groups) @ _columns(x, window, groups).swapaxes(-1, -2)
    return product.reshape(grad.shape[1], x.shape[1] // groups, *window.kernel)


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, shape: Shape) -> Array:
    product = _matrices(weight, groups).swapaxes(-1, -2) @ _matrices(grad.swapaxes(0, 1), groups)
    columns = product.reshape(shape[1], *window.kernel, shape[0], *grad.shape[2:])
    if is_on_gpu(grad):
        return gpu.from_columns(columns, window, shape)
    shares = columns.reshape(shape[1], math.prod(window.kernel), *columns.shape[3:])
    return window.added_back(shares.transpose(1, 2, 0, 3, 4), shape, _ORDER)


def _columns(x: Array, window: Window, groups: int) -> Array:
    """(groups, C/groups·kh·kw, N·rows·columns)"""
    rows, columns = window.positions(x.shape)
    if is_on_gpu(x):
        cells = gpu.to_columns(x, window)
    else:
        padded, inside = window.blank(x.shape, x.dtype, _ORDER)
        inside[...] = x
        cells = np.stack([padded[tap].swapaxes(0, 1) for tap in window.taps((rows, columns))], 1)
    taps = x.shape[1] * math.prod(window.kernel)
    return _matrices(cells.reshape(taps, len(x) * rows * columns), groups)


def _matrices(array: Array, groups: int) -> Array:
    """A matrix for each group of rows. One group stays 2-D: CuPy transposes that without a copy."""
    rows, *rest = array.shape
    batch = (groups,) if groups > 1 else ()
    return array.reshape(*batch, rows // groups, math.prod(rest))
