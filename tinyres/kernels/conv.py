"""Which way to compute a convolution's three products. All ways give the same numbers."""

from types import ModuleType

from . import conv_batch_last, conv_depthwise, conv_im2col, conv_shifted
from .arrays import Array, Shape, is_on_gpu
from .windows import Window


def fastest_for(like: Array, shape: Shape, window: Window, groups: int, filters: int) -> ModuleType:
    """A module with `forward` and `weight_gradient`, for an x of that shape."""
    if is_on_gpu(like):
        return conv_im2col
    if groups > 1 and conv_depthwise.is_faster(shape, window, groups, filters):
        return conv_depthwise
    if not conv_batch_last.is_faster(shape, window, groups):
        return conv_im2col
    return conv_shifted if conv_shifted.is_faster(shape, window) else conv_batch_last


def input_gradient(grad: Array, weight: Array, window: Window, groups: int, shape: Shape) -> Array:
    """∂x, for an x of that shape.

    At stride 1, the pixel under tap i of one window is under tap i - 1 of the next. So it collects
    its gradient by a convolution too, with the kernel turned around. The faster ways all use that.
    """
    way = fastest_for(grad, shape, window, groups, len(weight))
    (kh, kw), (top, left) = window.kernel, window.padding
    if way is conv_im2col or window.stride != (1, 1) or top >= kh or left >= kw:
        return way.input_gradient(grad, weight, window, groups, shape)
    turned = (weight if way is conv_depthwise else weight.swapaxes(0, 1))[:, :, ::-1, ::-1]
    return way.forward(grad, turned, window._replace(padding=(kh - 1 - top, kw - 1 - left)), groups)
