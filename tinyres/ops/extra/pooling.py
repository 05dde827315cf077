"""Rarer pools."""

from typing import Any

from ...core import Tensor, constant
from ...core.axes import check_indices
from ...kernels.windows import Ints
from .. import pool
from ..combine import stack
from .conv import painted_size


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Within each row first, and then across rows, so that in a tie the first cell wins."""
    rows, columns = pool.size_for(input, output_size)
    height, width = input.shape[-2:]
    if rows > 0 < columns and not (return_indices or height % rows or width % columns):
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
    check_indices("index", indices, height * width)
    empty = input.new_zeros(*input.shape[:-2], height * width)
    filled = empty.scatter(-1, indices.flatten(-2), input.flatten(-2))
    return filled.reshape(*input.shape[:-2], height, width)
