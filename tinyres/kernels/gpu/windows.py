"""Images to the columns of conv_im2col.py and back, and max pooling's winners: one launch each.

Below, `pixel` is (n, c, y, x) in the input, and `cell` is (c, a, b, n, row, column) in the columns:
tap (a, b) of the window at (row, column), which sees y = row·stride + a·dilation - padding.
"""

from ..arrays import Array, Shape, module_of
from ..windows import Window
from .launch import kernel

_WINDOW = "int32 down, int32 across, int32 top, int32 left, int32 gap_y, int32 gap_x"

_TO_COLUMNS = """
const auto cell = _ind.get();
const ptrdiff_t y = cell[4] * down + cell[1] * gap_y - top;
const ptrdiff_t x = cell[5] * across + cell[2] * gap_x - left;
const ptrdiff_t pixel[] = {cell[3], cell[0], y, x};
const bool inside = 0 <= y && y < images.shape()[2] && 0 <= x && x < images.shape()[3];
result = inside ? images[pixel] : T(0);
"""

# Each pixel collects from the windows that saw it, so no two threads write to the same place.
_FROM_COLUMNS = """
const auto pixel = _ind.get();
T sum = 0;
for (int a = 0; a < columns.shape()[1]; a++) {
    const int y = pixel[2] + top - a * gap_y, row = y / down;
    if (y < 0 || y % down || row >= columns.shape()[4]) continue;
    for (int b = 0; b < columns.shape()[2]; b++) {
        const int x = pixel[3] + left - b * gap_x, column = x / across;
        if (x < 0 || x % across || column >= columns.shape()[5]) continue;
        const ptrdiff_t cell[] = {pixel[1], a, b, pixel[0], row, column};
        sum += columns[cell];
    }
}
result = sum;
"""

_FIRST_WINNERS = """
const auto at = _ind.get();
bool is_open = true;
for (int tap = 0; tap < wins.shape()[0]; tap++) {
    const ptrdiff_t y = at[2] * down + tap / wide * gap_y - top;
    const ptrdiff_t x = at[3] * across + tap % wide * gap_x - left;
    const ptrdiff_t pixel[] = {at[0], at[1], y, x};
    const bool inside = 0 <= y && y < images.shape()[2] && 0 <= x && x < images.shape()[3];
    const bool won = is_open && inside && (images[pixel] == largest || isnan(images[pixel]));
    wins[tap * _ind.size() + i] = won;
    is_open = is_open && !won;
}
"""


def to_columns(x: Array, window: Window) -> Array:
    shape = (x.shape[1], *window.kernel, len(x), *window.positions(x.shape))
    columns = module_of(x).empty(shape, x.dtype)
    return _run(_TO_COLUMNS, "raw T images", "T result", window, x, columns)


def from_columns(columns: Array, window: Window, shape: Shape) -> Array:
    images = module_of(columns).empty(shape, columns.dtype)
    return _run(_FROM_COLUMNS, "raw T columns", "T result", window, columns, images)


def first_winners(x: Array, largest: Array, window: Window) -> Array:
    """(kh·kw, N, C, rows, columns): whether that tap is the first to see the largest, or a NaN."""
    tall, wide = window.kernel
    wins = module_of(x).empty((tall * wide, *largest.shape), bool)
    inputs = "raw T images, T largest, int32 wide"
    return _run(_FIRST_WINNERS, inputs, "raw bool wins", window, x, largest, wide, wins)


def _run(code: str, inputs: str, output: str, window: Window, *arrays: Array) -> Array:
    """Fill the last array. The code runs once for each element of those that are not `raw`."""
    definition = f"{_WINDOW}, {inputs}", output, code
    fill = kernel("ElementwiseKernel", "windows", *definition, reduce_dims=False)
    return fill(*window.stride, *window.padding, *window.dilation, *arrays)
