"""Many arrays into one, and back, in one launch.

CuPy's `concatenate` starts a kernel for each part or, for more than 8, uploads a table of their
addresses. Here the table travels as an argument of the kernel, which costs nothing.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..arrays import Array, module_of
from .launch import kernel

PARTS_PER_LAUNCH = 128  # a kernel's arguments must fit into 4 KB
_THREADS, _MOST_BLOCKS = 256, 1024
_WORDS = {1: "char", 2: "short", 4: "int", 8: "long long"}  # a copy needs only an element's size

# Part p is a matrix that fills the columns starts[p] to starts[p + 1] of the whole.
_COPY = """
struct Table { Word *parts[PARTS]; long long starts[PARTS + 1]; };

extern "C" __global__ void tinyres_copy_parts(
    Table table, Word *whole, long long rows, long long whole_width, bool into_whole
) {
    Word *part = table.parts[blockIdx.y];
    const long long start = table.starts[blockIdx.y], width = table.starts[blockIdx.y + 1] - start;
    const long long first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    for (long long i = first; i < rows * width; i += step) {
        Word *place = whole + i / width * whole_width + start + i % width;
        if (into_whole) *place = part[i]; else part[i] = *place;
    }
}
"""


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    """For parts of one dtype, whose shapes differ only along the axis."""
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    whole = module_of(parts[0]).empty(shape, parts[0].dtype)
    _copy([_dense(part) for part in parts], whole, math.prod(shape[:axis]), into_whole=True)
    return whole


def end_to_end(parts: Sequence[Array]) -> Array:
    """One vector with all numbers of the parts, which have one dtype."""
    return concatenate([part.ravel() for part in parts], 0)


def hand_back(whole: Array, parts: Sequence[Array]) -> None:
    """Undo `end_to_end`: write the vector's numbers into the parts."""
    dense = [_dense(part) for part in parts]
    _copy(dense, whole, 1, into_whole=False)
    for part, written in zip(parts, dense, strict=True):
        if written is not part:
            part[...] = written


def _dense(array: Array) -> Array:
    return array if array.flags.c_contiguous else array.copy()


def _copy(parts: list[Array], whole: Array, rows: int, into_whole: bool) -> None:
    if whole.size == 0:
        return
    prelude = f"typedef {_WORDS[whole.itemsize]} Word; const int PARTS = {PARTS_PER_LAUNCH};"
    copy_parts = kernel("RawKernel", "copy_parts", prelude + _COPY)
    starts = np.cumsum([0, *(part.size // rows for part in parts)])
    sizes = np.int64(rows), np.int64(whole.size // rows)
    for first in range(0, len(parts), PARTS_PER_LAUNCH):
        some = parts[first : first + PARTS_PER_LAUNCH]
        table = np.zeros(
            1, [("parts", "u8", PARTS_PER_LAUNCH), ("starts", "i8", PARTS_PER_LAUNCH + 1)]
        )
        table["parts"][0, : len(some)] = [part.data.ptr for part in some]
        table["starts"][0, : len(some) + 1] = starts[first : first + len(some) + 1]
        blocks = min(max(part.size for part in some) // _THREADS + 1, _MOST_BLOCKS)
        copy_parts((blocks, len(some)), (_THREADS,), (table, whole, *sizes, into_whole))
