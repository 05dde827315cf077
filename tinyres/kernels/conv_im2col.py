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
    padded, inside = _padded_zeros(shape, window, grad.dtype)
    for (a, b), tap in zip(np.ndindex(window.kernel), window.taps(grad.shape[2:]), strict=True):
        padded[tap] += columns[:, a, b]  # windows overlap, so their gradients add
    return inside.swapaxes(0, 1)


def _columns(x: Array, window: Window, groups: int) -> Array:
    """(groups, C/groups·kh·kw, N·rows·columns)"""
    rows, columns = window.positions(x.shape)
    if is_on_gpu(x):
        cells = gpu.to_columns(x, window)
    else:
        padded, inside = _padded_zeros(x.shape, window, x.dtype)
        inside[...] = x.swapaxes(0, 1)
        cells = np.stack([padded[tap] for tap in window.taps((rows, columns))], axis=1)
    taps = x.shape[1] * math.prod(window.kernel)
    return _matrices(cells.reshape(taps, len(x) * rows * columns), groups)


def _matrices(array: Array, groups: int) -> Array:
    """A matrix for each group of rows. One group stays 2-D: CuPy transposes that without a copy."""
    rows, *rest = array.shape
    batch = (groups,) if groups > 1 else ()
    return array.reshape(*batch, rows // groups, math.prod(rest))


def _padded_zeros(shape: Shape, window: Window, dtype: np.dtype) -> tuple[Array, Array]:
    """Zeros (C, N, H + 2·padding, W + 2·padding), and a view of their part without the border."""
    (batch, channels, height, width), (top, left) = shape, window.padding
    padded = np.zeros((channels, batch, height + 2 * top, width + 2 * left), dtype)
    return padded, padded[:, :, top : top + height, left : left + width]
