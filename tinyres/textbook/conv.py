"""3. Convolution, as a linear map on patches.

A line looks the same anywhere in a picture, so the same weights should look for it everywhere. A
convolution slides a small window over the image, and applies one linear map to each *patch* that
the window shows. If we first copy the patches out, `linear` does the rest:

    image        its four 2×2 patches, one in each row
    1 2 3        1 2 4 5
    4 5 6   →    2 3 5 6
    7 8 9        4 5 7 8
                 5 6 8 9

That copying is known as im2col, and it is the only new op here.

Images are (N, C, H, W): N examples with C channels (such as red, green and blue), H pixels high and
W wide. A *filter* is one set of weights for the window, and makes one channel of the output.

The window, or *kernel*, is kh×kw pixels and sees all channels. It moves `stride` pixels at a time.
`padding` is the width of a border of zeros, which lets the window be centred on the outer pixels.
"""

from .ops import linear
from .slips import check_shape
from .tensor import Array, Shape, Tensor, module_of, record


def im2col(images: Array, kernel: Shape, stride: int, padding: int) -> Array:
    """Copy out every patch: (N, C, H, W) → (N, rows, columns, C, kh, kw).

    rows × columns are the window's positions. (conv2d will flatten all this into the table above.)
    The patch at (row, column) has its top left corner at (row·stride, column·stride) of the padded
    image. After its first position, the window has H + 2·padding - kh pixels left to move down:

        rows = 1 + (H + 2·padding - kh) // stride        and the same for columns, with W and kw

    This works on bare arrays, so it gets its `xp` from module_of.
    """
    xp = module_of(images)
    batch, channels, height, width = images.shape
    kh, kw = kernel
    rows = 1 + (height + 2 * padding - kh) // stride
    columns = 1 + (width + 2 * padding - kw) // stride
    if min(rows, columns) < 1:
        raise ValueError(f"a {kh}×{kw} kernel does not fit into an image of {height}×{width}")

    padded = xp.zeros((batch, channels, height + 2 * padding, width + 2 * padding))
    padded[:, :, padding : padding + height, padding : padding + width] = images

    patches = xp.zeros((batch, rows, columns, channels, kh, kw))
    for row in range(rows):
        for column in range(columns):
            top, left = row * stride, column * stride
            patches[:, row, column] = padded[:, :, top : top + kh, left : left + kw]
    return patches


def col2im(grad: Array, shape: Shape, stride: int, padding: int) -> Array:
    """The rule for im2col: (N, rows, columns, C, kh, kw) → `shape`, which is (N, C, H, W).

    It runs im2col's loops the other way: each patch's gradient goes back to where the patch came
    from, and the border is cut off. But it is not im2col's inverse, because patches overlap. The 5
    in the picture above is used four times, and as always, the shares of all uses add.
    """
    batch, channels, height, width = shape
    _, rows, columns, _, kh, kw = grad.shape

    padded = module_of(grad).zeros((batch, channels, height + 2 * padding, width + 2 * padding))
    for row in range(rows):
        for column in range(columns):
            top, left = row * stride, column * stride
            padded[:, :, top : top + kh, left : left + kw] += grad[:, row, column]
    return padded[:, :, padding : padding + height, padding : padding + width]


def conv2d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, padding: int = 0
) -> Tensor:
    """(N, C, H, W) → (N, out, rows, columns). The weight is (out, C, kh, kw): `out` filters.

    Record im2col as an op, with col2im as its rule. Flatten each patch and each filter into a row
    of C·kh·kw numbers, and apply `linear`. That gives (N·rows·columns, out). To make images of it
    again, reshape it to four axes, and permute `out` to second place.
    """
    out_channels, channels, kh, kw = weight.shape
    check_shape("x, a batch of images,", x, "N", channels, "H", "W")
    patches = record(
        "im2col",
        im2col(x.array, (kh, kw), stride, padding),
        (x, lambda grad: col2im(grad, x.shape, stride, padding)),
    )
    batch, rows, columns = patches.shape[:3]
    flat_patches = patches.reshape(batch * rows * columns, channels * kh * kw)
    flat_filters = weight.reshape(out_channels, -1)
    y = linear(flat_patches, flat_filters, bias)
    y = y.reshape(batch, rows, columns, out_channels)
    return y.permute(0, 3, 1, 2)  # (N, out, rows, columns)
