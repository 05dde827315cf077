"""More ops that slide a window: convolution run backwards, windows as columns, and rarer pools."""

from typing import Any

from ...core import Tensor, check_axes, constant
from ...kernels.windows import Ints, Window, pair
from .. import pool
from ..combine import stack
from ..conv import check_filters, conv2d_input_gradient
from ..indexing import scatter
from ..padding import pad


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """Each pixel of (N, C, H, W) paints a window, with a weight (C, O/groups, kh, kw).

    That is how conv2d's gradient flows to its input. With a stride, inputs of several sizes give
    conv2d the same output size, and output_padding says which of them is meant.
    """
    check_filters("conv_transpose2d", input, weight, bias, groups)
    x = input if input.ndim == 4 else input.unsqueeze(0)
    window = Window.of(weight.shape[2:], stride, padding, dilation)
    extra = pair("output_padding", output_padding, least=0)
    limits = map(max, window.stride, window.dilation)
    if any(n >= limit for n, limit in zip(extra, limits, strict=True)):
        raise ValueError(f"output_padding {extra} must be below the stride or the dilation")
    sizes = [n + more for n, more in zip(painted_size(x.shape[2:], *window), extra, strict=True)]
    if min(sizes) < 1:
        raise ValueError(f"padding {padding} crops away all that shape {input.shape} paints")
    shape = (len(x), weight.shape[1] * groups, *sizes)
    rows, columns = window.positions(shape)
    if (rows, columns) != x.shape[2:]:  # the output padding has room for whole further windows
        x = pad(x, (0, columns - x.shape[3], 0, rows - x.shape[2]))
    y = conv2d_input_gradient(x, weight, window, groups, shape)
    y = y if bias is None else y + bias.reshape(-1, 1, 1)
    return y if input.ndim == 4 else y.squeeze(0)


def painted_size(*settings: tuple[int, ...]) -> list[int]:
    """From the sizes, kernel, stride, padding and dilation: the size before output_padding."""
    return [
        (size - 1) * stride - 2 * padding + dilation * (kernel - 1) + 1
        for size, kernel, stride, padding, dilation in zip(*settings, strict=True)
    ]


def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """Each window as a column: (N, C, H, W) → (N, C·kh·kw, positions)."""
    check_axes("unfold", input, "[batch], channels, height, width")
    window = Window.of(kernel_size, stride, padding, dilation)
    top, left = window.padding
    padded = pad(input, (left, left, top, top))
    cells = stack([padded[tap] for tap in window.taps(window.positions(input.shape))], -3)
    return cells.flatten(-2).flatten(-3, -2)


def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    """Put unfold's columns back into an image, adding up where windows overlap."""
    window = Window.of(kernel_size, stride, padding, dilation)
    (height, width), (top, left) = pair("output_size", output_size), window.padding
    rows, columns = window.positions((height, width))
    taps = window.taps((rows, columns))
    if input.ndim not in (2, 3) or input.shape[-2] % len(taps) or input.shape[-1] != rows * columns:
        raise ValueError(
            f"fold expects (batch, channels·{len(taps)}, {rows * columns}), not shape {input.shape}"
        )
    leading = (*input.shape[:-2], input.shape[-2] // len(taps))
    cells = input.reshape(*leading, len(taps), rows, columns).unbind(-3)
    shape = (*leading, height + 2 * top, width + 2 * left)
    return pad(scatter(shape, list(zip(taps, cells, strict=True))), (-left, -left, -top, -top))


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Within each row first, and then across rows, so that in a tie the first cell wins."""
    rows, columns = pool.size_for(input, output_size)
    height, width = input.shape[-2:]
    if not (return_indices or height % rows or width % columns):
        return pool.max_pool2d(input, (height // rows, width // columns))
    places = constant(input.xp.arange(height * width).reshape(height, width))
    values, places = input, places.expand(input.shape)
    for count in (columns, rows):
        best, winners = [], []
        for bin in pool.bins(values.shape[-1], count):
            largest, where = values[..., bin].max(-1)
            best.append(largest)
            winners.append(where + bin.start)
        values, places = stack(best, -2), places.gather(-1, stack(winners, -1)).mT
    return (values, places.contiguous()) if return_indices else values


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Any = None,
) -> Tensor:
    """Put each value back where max_pool2d found it, with zeros around."""
    window = pool.window_for(input, kernel_size, stride, padding)
    if indices.shape != input.shape:
        raise ValueError(f"indices of shape {indices.shape} do not fit values of {input.shape}")
    smallest = painted_size(input.shape[-2:], *window)
    height, width = (smallest if output_size is None else output_size)[-2:]
    empty = input.new_zeros(*input.shape[:-2], height * width)
    filled = empty.scatter(-1, indices.flatten(-2), input.flatten(-2))
    return filled.reshape(*input.shape[:-2], height, width)
