"""Convolution: one small linear layer, applied to every window of an image.

    y[n, o, i, j] = Σ over c, a, b of  w[o, c, a, b] · x[n, c, i·stride + a, j·stride + b]

The loss sees it only through Σ g·y, a sum of products g·w·x. Differentiating by one of the three
factors leaves a product of the other two: y from (x, w), ∂x from (g, w) and ∂w from (x, g). So the
rules of each of these ops are the other two, to any order. The array work is in kernels/.
"""

from typing import Any

from ..core import Shape, Tensor, check_axes, check_split, op, record
from ..kernels.conv import fastest_for, input_gradient
from ..kernels.windows import Ints, Window
from .operands import check_match
from .padding import pad


@op("product", "g convolved back to x, and with x to W", reads="x w", name="conv2d")
def convolve(x: Tensor, w: Tensor, bias: Any = None, *, window: Window, groups: int) -> Tensor:
    shape = x.array.shape
    kernels = fastest_for(x.array, shape, window, groups, len(w))
    value = kernels.forward(x.array, w.array, window, groups)
    inputs = [
        (x, lambda grad: conv2d_input_gradient(grad, w, window, groups, shape)),
        (w, lambda grad: conv2d_weight_gradient(x, grad, window, groups)),
    ]
    if bias is not None:
        value += bias.array.reshape(-1, 1, 1)
        inputs.append((bias, lambda grad: grad.sum((0, 2, 3))))
    return record(convolve, value, *inputs, window=window, groups=groups)


@op("product", "g convolved forward, and with the input to W", reads="g w")
def conv2d_input_gradient(
    g: Tensor, w: Tensor, window: Window, groups: int, shape: Shape
) -> Tensor:
    """∂x, for an x of that shape. Used as a layer, this is a transposed convolution."""
    shape = (len(g), *shape[1:])
    return record(
        conv2d_input_gradient,
        input_gradient(g.array, w.array, window, groups, shape),
        (g, lambda grad: convolve(grad, w, window=window, groups=groups)),
        (w, lambda grad: conv2d_weight_gradient(grad, g, window, groups)),
        window=window,
        groups=groups,
        shape=shape,
    )


@op("product", "each input convolved with g, to the other", reads="x g")
def conv2d_weight_gradient(x: Tensor, g: Tensor, window: Window, groups: int) -> Tensor:
    shape = x.array.shape
    kernels = fastest_for(x.array, shape, window, groups, g.shape[1])
    return record(
        conv2d_weight_gradient,
        kernels.weight_gradient(x.array, g.array, window, groups),
        (x, lambda grad: conv2d_input_gradient(g, grad, window, groups, shape)),
        (g, lambda grad: convolve(x, grad, window=window, groups=groups)),
        window=window,
        groups=groups,
    )


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Input (N, C, H, W), weight (O, C/groups, kh, kw) and bias (O,) give (N, O, rows, columns)."""
    x = input
    check_filters("conv2d", x, weight, bias, groups)
    if x.ndim == 3:
        return conv2d(x.unsqueeze(0), weight, bias, stride, padding, dilation, groups).squeeze(0)
    numbers = 0 if padding in ("same", "valid") else padding
    window = Window.of(weight.shape[2:], stride, numbers, dilation)
    if padding == "same":
        tall, wide = same_padding(window.kernel, window.stride, window.dilation)
        if tall % 2 or wide % 2:  # an even kernel has no centre; the odd pixel goes at the end
            x = pad(x, (0, wide % 2, 0, tall % 2))
        window = window._replace(padding=(tall // 2, wide // 2))
    return convolve(x, weight, bias, window=window, groups=groups)


def same_padding(kernel: Shape, stride: Shape, dilation: Shape) -> list[int]:
    """For each axis, what its two sides need together so that the output has the input's size."""
    if set(stride) != {1}:
        raise ValueError("padding='same' needs stride 1: give the padding as a number")
    return [gap * (size - 1) for gap, size in zip(dilation, kernel, strict=True)]


def check_filters(op: str, x: Tensor, weight: Tensor, bias: Tensor | None, groups: int) -> None:
    check_match(op, x, weight)
    check_axes(f"{op}'s weight", weight, "filters, channels, height, width")
    check_split(len(weight), "filters", groups)
    sizes = weight.shape[1] * groups, len(weight)
    channels, outputs = sizes if op == "conv2d" else sizes[::-1]  # a transposed one runs backwards
    if x.ndim not in (3, 4) or x.shape[-3] != channels:
        raise ValueError(
            f"{op} expects (batch, {channels}, height, width) and got shape {x.shape}: add a "
            "channel axis with .unsqueeze(1), move it with .permute(0, 3, 1, 2), or change "
            "the layer's in_channels"
        )
    if bias is not None:
        check_match(op, x, bias)
        if bias.shape != (outputs,):
            raise ValueError(f"a bias of shape {bias.shape} does not fit {outputs} filters")
