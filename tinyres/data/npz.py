"""NumPy's .npz: a zip archive with one .npy file for each array."""

import math
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .examples import Examples, as_examples, split
from .files import blame, check_expansion

KERAS_KEYS = ("x_train", "y_train", "x_test", "y_test")
UNSPLIT_KEYS = ("x", "y")


def read_npz(path: Path) -> tuple[Examples, Examples]:
    """The training and test parts: as the file gives them, or else split from `x` and `y`."""
    with blame(path):
        arrays = read_arrays(path)
        if "x" in arrays:
            return split(as_examples(arrays["x"], arrays["y"]))
        with blame("x_train and y_train"):
            train = as_examples(arrays["x_train"], arrays["y_train"])
        with blame("x_test and y_test"):
            return train, as_examples(arrays["x_test"], arrays["y_test"])


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Like `np.load`, but every size is checked before memory is set aside for it."""
    import zipfile

    arrays = {}
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        check_expansion(path, sum(member.file_size for member in members.values()))
        for key in choose_keys(list(members)):
            member = members[key]
            # NumPy writes only these two, and zipfile unpacks the others without a bound.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{key} is not compressed as np.savez_compressed does it")
            with blame(key), archive.open(member) as file:
                arrays[key] = read_npy(file, member.file_size)
    return arrays


def choose_keys(found: list[str]) -> tuple[str, ...]:
    complete = [keys for keys in (UNSPLIT_KEYS, KERAS_KEYS) if set(keys) <= set(found)]
    if len(complete) != 1:
        raise ValueError(f"expected either the arrays {UNSPLIT_KEYS} or {KERAS_KEYS}, not {found}")
    return complete[0]


def read_npy(file: IO[bytes], file_size: int) -> np.ndarray:
    version = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(
            "holds Python objects, which are never unpickled; convert it to numbers or strings"
        )
    promised, present = math.prod(shape) * dtype.itemsize, file_size - file.tell()
    if promised != present:
        raise ValueError(f"the header promises {promised:,} bytes, but {present:,} follow it")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
