"""The sliding window that convolution and pooling share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Key, Shape

Pair = tuple[int, int]
Ints = int | Sequence[int]


def per_axis(name: str, size: Any, count: int, least: int = 1) -> Shape:
    """One number stands for each of `count` axes."""
    sizes = tuple(size) if isinstance(size, tuple | list) else (size,)
    sizes *= count if len(sizes) == 1 else 1
    are_valid = all(isinstance(n, int | np.integer) and n >= least for n in sizes)
    if len(sizes) != count or not are_valid:
        wanted = "one or two integers" if count == 2 else "an integer"
        raise ValueError(f"{name} must be {wanted} of at least {least}, not {size!r}")
    return tuple(map(int, sizes))


def pair(name: str, size: Any, least: int = 1) -> Any:
    return per_axis(name, size, 2, least)


class Window(NamedTuple):
    kernel: Pair
    stride: Pair
    padding: Pair
    dilation: Pair = (1, 1)

    @staticmethod
    def of(kernel_size: Ints, stride: Ints, padding: Any, dilation: Ints) -> "Window":
        """From a user's settings, each of which is one number or two."""
        kernel, step = pair("kernel_size", kernel_size), pair("stride", stride)
        return Window(kernel, step, pair("padding", padding, least=0), pair("dilation", dilation))

    def positions(self, image_shape: Shape) -> Pair:
        """How often it fits: (size + 2·padding - span)/stride + 1, down and across."""
        rows, columns = (
            (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
            for size, kernel, stride, padding, dilation in zip(image_shape[-2:], *self, strict=True)
        )
        if rows < 1 or columns < 1:
            raise ValueError(
                f"a {self.kernel[0]}×{self.kernel[1]} window does not fit an input of shape "
                f"{image_shape}: add padding, or use fewer strides and poolings before it"
            )
        return rows, columns

    def blank(self, shape: Shape, dtype: np.dtype, order: Shape) -> tuple[Array, Array]:
        """Zeros for padded images, whose axes lie in memory in that order, and their inner part."""
        (batch, channels, height, width), (top, left) = shape, self.padding
        sizes = batch, channels, height + 2 * top, width + 2 * left
        padded = np.zeros([sizes[axis] for axis in order], dtype).transpose(np.argsort(order))
        return padded, padded[..., top : top + height, left : left + width]

    def added_back(self, shares: Array, shape: Shape, order: Shape) -> Array:
        """From each tap's share (taps, N, C, rows, columns) to images. Where they overlap, add."""
        padded, inside = self.blank(shape, shares.dtype, order)
        for tap, share in zip(self.taps(shares.shape[-2:]), shares, strict=True):
            padded[tap] += share
        return inside

    def taps(self, positions: Sequence[int]) -> list[Key]:
        """For each cell of the window, the slice of the padded image that it sees as it slides."""
        down, across = (
            [slice(start, start + stride * count, stride) for start in range(0, size * gap, gap)]
            for size, stride, _, gap, count in zip(*self, positions, strict=True)
        )
        return [(..., rows, columns) for rows in down for columns in across]
