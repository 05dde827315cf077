"""The border around a pooled image, max pooling's winners, and the way back to them."""

import math
from collections.abc import Sequence

import numpy as np

from .activations import in_order_of, keep_where
from .arrays import Array, Key, Shape, is_on_gpu, module_of
from .gpu import windows as gpu
from .windows import Window


class Frame:
    """An image with its padding. ceil_mode adds room for a window that starts inside the image."""

    def __init__(self, image: Shape, window: Window, ceil_mode: bool) -> None:
        sizes, inside = [], []
        self.overhangs = False  # whether the last windows reach beyond the padding
        self.overlaps = False  # whether two windows may see the same pixel
        for size, kernel, stride, padding, dilation in zip(image[-2:], *window, strict=True):
            span, whole = dilation * (kernel - 1) + 1, size + 2 * padding
            last_start = math.ceil((whole - span) / stride) * stride
            if ceil_mode and 0 <= last_start < padding + size and last_start + span > whole:
                whole, self.overhangs = last_start + span, True
            self.overlaps |= span > stride
            sizes.append(whole)
            inside.append(slice(padding, padding + size))
        self.window, self.shape = window, (*image[:-2], *sizes)
        self.inside: Key = (..., *inside)  # where the image lies
        self.taps = window.taps(window._replace(padding=(0, 0)).positions(self.shape))

    def padded(self, x: Array, border: float) -> Array:
        if x.shape[-2:] == self.shape[-2:]:
            return x
        result = module_of(x).full_like(x, border, shape=(*x.shape[:-2], *self.shape[-2:]))
        result[self.inside] = x
        return result

    def cells(self, like: Array, with_padding: bool) -> Array:
        """How many cells of each window count for its mean. Those that overhang never do."""
        if with_padding and not self.overhangs:
            return len(self.taps)
        _, rows, columns = self.inside
        counts = module_of(like).zeros(self.shape[-2:], like.dtype)
        whole = (slice(rows.start + rows.stop), slice(columns.start + columns.stop))
        counts[whole if with_padding else self.inside] = 1
        return sum(counts[tap] for tap in self.taps)


def first_winners(x: Array, largest: Array, frame: Frame) -> list[Array]:
    """For each tap: where it is the first of its window to hold the largest value, or a NaN."""
    if is_on_gpu(x):
        winners = gpu.first_winners(_batch(x[frame.inside]), _batch(largest), frame.window)
        return winners.reshape(len(frame.taps), *largest.shape)
    if is_odd := not np.isfinite(largest).all():  # where all is -∞, the padding must not win
        is_real = frame.padded(np.ones(x[frame.inside].shape[-2:], bool), False)
    winners, unclaimed = [], np.ones_like(largest, dtype=bool)
    for tap in frame.taps:
        wins = x[tap] == largest
        if is_odd:
            wins |= np.isnan(x[tap])
            wins &= is_real[tap]
        wins &= unclaimed
        unclaimed ^= wins
        winners.append(wins)
    return winners


def _batch(images: Array) -> Array:
    return images if images.ndim == 4 else images[None]


def places_of(winners: Sequence[Array], frame: Frame) -> Array:
    """Each winner's place in the flattened image."""
    size = [side.stop - side.start for side in frame.inside[1:]]
    places = frame.padded(module_of(winners[0]).arange(math.prod(size)).reshape(size), 0)
    return sum(wins * places[tap] for tap, wins in zip(frame.taps, winners, strict=True)).copy()  # type: ignore[union-attr]


def spread(values: Array, frame: Frame, winners: Sequence[Array]) -> Array:
    """Zeros in the frame's shape, with each window's value added in at its winner."""
    if is_on_gpu(values):  # each tap's share is a row of convolution's columns
        window, batch = frame.window._replace(padding=(0, 0)), _batch(values).shape
        shares = keep_where(winners, values).reshape(*window.kernel, *batch)
        shape = (*batch[:2], *frame.shape[-2:])
        images = gpu.from_columns(shares.transpose(3, 0, 1, 2, 4, 5), window, shape)
        return images.reshape(frame.shape)
    values = in_order_of(winners[0], values)
    result = np.zeros_like(values, shape=frame.shape)
    for tap, wins in zip(frame.taps, winners, strict=True):
        if frame.overlaps:
            result[tap] += keep_where(wins, values)
        else:
            result[tap] = keep_where(wins, values)
    return result
