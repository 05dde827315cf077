"""Which way to compute a convolution's three products. All ways give the same numbers."""

from types import ModuleType

from . import conv_batch_last, conv_depthwise, conv_im2col, conv_shifted
from .arrays import Array, Shape, is_on_gpu
from .windows import Window


def fastest_for(like: Array, shape: Shape, window: Window, groups: int, filters: int) -> ModuleType:
    """A module with `forward`, `input_gradient` and `weight_gradient`, for an x of that shape."""
    if is_on_gpu(like):
        return conv_im2col
    if groups > 1 and conv_depthwise.is_faster(shape, window, groups, filters):
        return conv_depthwise
    if not conv_batch_last.is_faster(shape, window, groups):
        return conv_im2col
    return conv_shifted if conv_shifted.is_faster(shape, window) else conv_batch_last
