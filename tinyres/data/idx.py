"""IDX, the format of MNIST and Fashion-MNIST.

A file is two zero bytes, a type code, the number of axes, a 32-bit size for each axis, and then the
values in C order. Sizes and values are big-endian.
"""

import os
import struct
from pathlib import Path

import numpy as np

from .files import blame, check_size, find_file, read_unpacked

DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
TRAIN_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte")
TEST_FILES = ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """The array in one IDX file, gzipped or not, in this machine's byte order."""
    with blame(path):
        content = read_unpacked(path)
        zeros, type_code, ndim = struct.unpack_from(">HBB", content)  # raises if they are cut off
        if zeros != 0 or type_code not in DTYPES:
            raise ValueError(f"not an IDX file: it starts with the bytes {content[:4].hex(' ')}")
        shape, header_size = struct.unpack_from(f">{ndim}I", content, offset=4), 4 + 4 * ndim
        dtype = np.dtype(DTYPES[type_code])
        check_size(shape, dtype.itemsize, len(content) - header_size)
        values = np.frombuffer(content, dtype, offset=header_size).reshape(shape)
        return values.astype(dtype.newbyteorder("="))


def read_idx_part(folder: Path, names: tuple[str, str]) -> tuple[np.ndarray, ...]:
    """The images and the labels. A file that is not found keeps its usual name, for the error."""
    return tuple(read_idx(find_file(folder, name) or folder / name) for name in names)
