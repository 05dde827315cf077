"""Pooling: shrink an image by keeping one number for each window.

A 2×2 window has four cells, or taps. What one tap sees as the window slides is a strided slice of
the image, so pooling is a few operations on whole slices, with no loop over pixels.
"""

import functools
import math
from typing import Any

from ..core import Array, Tensor, check_axes, constant, is_grad_enabled, op, record
from ..kernels.pool import Frame, first_winners, places_of, spread
from ..kernels.windows import Ints, Window, pair
from .activations import keep
from .combine import stack
from .indexing import scatter
from .operands import check_floats


@op("pool", "g to the winner", again=lambda x, window, ceil: max_pool2d(x, *window, ceil))
def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window. It alone gets the gradient; in a tie, the first does.

    With `return_indices`, also each winner's place in the flattened image.
    """
    window = window_for(input, kernel_size, stride, padding, dilation)
    frame = Frame(input.shape, window, ceil_mode)
    x = frame.padded(input.array, -math.inf)
    first, *others = [x[tap] for tap in frame.taps]
    value = functools.reduce(input.xp.maximum, others, +first)
    is_needed = return_indices or (input.requires_grad and is_grad_enabled())
    winners = first_winners(x, value, frame) if is_needed else []

    def rule(grad: Tensor) -> Tensor:
        return _to_winners(grad, frame, winners)[frame.inside]

    y = record(max_pool2d, value, (input, rule), window=window, ceil=ceil_mode)
    return (y, constant(places_of(winners, frame))) if return_indices else y


@op("move", "g, picked out at the winners", name="max_pool2d_gradient")
def _to_winners(grad: Tensor, frame: Frame, winners: list[Array]) -> Tensor:
    """Each window's gradient goes to its winner. The rule of that picks the winners out again."""

    def rule(grad: Tensor) -> Any:
        return sum(keep(grad[tap], wins) for tap, wins in zip(frame.taps, winners, strict=True))

    value = spread(grad.array, frame, winners)
    return record(_to_winners, value, (grad, rule), frame=frame, winners=winners)


def _average_again(x: Tensor, window: Window, rest: tuple[Any, ...]) -> Tensor:
    return avg_pool2d(x, window.kernel, window.stride, window.padding, *rest)


@op("pool", "g/n to each of the window's n cells", linear=True, again=_average_again)
def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, padding included. Its cells share the gradient evenly."""
    if divisor_override == 0:
        raise ValueError("divisor_override cannot be 0")
    window = window_for(input, kernel_size, stride, padding)
    frame = Frame(input.shape, window, ceil_mode)
    x = frame.padded(input.array, 0)
    cells = divisor_override or frame.cells(x, count_include_pad)

    def rule(grad: Tensor) -> Tensor:
        share = grad / cells
        return scatter(frame.shape, [(tap, share) for tap in frame.taps])[frame.inside]

    value = sum(x[tap] for tap in frame.taps) / cells
    rest = ceil_mode, count_include_pad, divisor_override
    return record(avg_pool2d, value, (input, rule), window=window, rest=rest)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average down to a given size, whatever the input's. Size 1 is global average pooling."""
    (rows, columns), (height, width) = size_for(input, output_size), input.shape[-2:]
    if (rows, columns) == (1, 1):
        return input.mean((-2, -1), keepdim=True)
    if not (height % rows or width % columns):  # equal bins are an ordinary pool
        return avg_pool2d(input, (height // rows, width // columns))
    bands = stack([input[..., bin, :].mean(-2) for bin in bins(height, rows)], -2)
    return stack([bands[..., bin].mean(-1) for bin in bins(width, columns)], -1)


def bins(size: int, count: int) -> list[slice]:
    """Bin i runs from ⌊i·size/count⌋ to ⌈(i + 1)·size/count⌉."""
    return [slice(i * size // count, math.ceil((i + 1) * size / count)) for i in range(count)]


def size_for(x: Tensor, size: Any) -> tuple[int, int]:
    """None keeps an axis as it is."""
    _check_image(x)
    if isinstance(size, tuple | list) and len(size) == 2:
        size = [old if new is None else new for old, new in zip(x.shape[-2:], size, strict=True)]
    return pair("output_size", size)


def window_for(
    x: Tensor, kernel_size: Ints, stride: Ints | None, padding: Ints, dilation: Ints = 1
) -> Window:
    """By default the windows do not overlap."""
    _check_image(x)
    step: Any = kernel_size if stride in (None, (), []) else stride
    window = Window.of(kernel_size, step, padding, dilation)
    if any(2 * side > size for side, size in zip(window.padding, window.kernel, strict=True)):
        raise ValueError(f"padding {padding} is more than half of the window {kernel_size}")
    return window


def _check_image(x: Tensor) -> None:
    check_floats("pooling", x)
    check_axes("pooling", x, "[batch], channels, height, width")
