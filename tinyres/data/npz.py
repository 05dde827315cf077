"""NumPy's .npz: a zip archive with one .npy file for each array, whose name says what it is."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .files import blame, check_expansion, check_size

Pair = tuple[str, str]  # the key of the images, and that of their labels

IMAGES = "x|images?|imgs?|data|features|inputs?"
LABELS = "y|labels?|targets?"
WHOLE, TRAIN, TEST, VALIDATION = "", "train|training", "test|testing", "val|valid|validation"
USUAL_KEYS = ({"x", "y"}, {"x_train", "y_train", "x_test", "y_test"})


def read_npz(path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The images and labels as stored: of the whole, or of the training and the test part."""
    with blame(path), zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        check_expansion(path, sum(member.file_size for member in members.values()))

        def read(key: str) -> np.ndarray:
            # NumPy writes only these two, and zipfile unpacks the others without a bound.
            if members[key].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{key} is not compressed as np.savez_compressed does it")
            with blame(key), archive.open(members[key]) as file:
                return read_npy(file, members[key].file_size)

        for images, labels in choose_keys(list(members)):
            x, y = read(images), read(labels)
            yield (y, x) if images == "arr_0" and x.ndim < y.ndim else (x, y)  # those have no order


def read_npy(file: IO[bytes], file_size: int) -> np.ndarray:
    """Like `np.load`, but the size is checked before memory is set aside for it."""
    version = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("holds Python objects, which are never unpickled; save numbers or strings")
    check_size(shape, dtype.itemsize, file_size - file.tell())
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def choose_keys(found: list[str]) -> list[Pair]:
    """One pair to be split, or a training pair and a test pair.

    >>> choose_keys(["trainX", "trainY", "test_images", "test_labels", "class_names"])
    [('trainX', 'trainY'), ('test_images', 'test_labels')]
    """
    if sorted(found) == ["arr_0", "arr_1"]:  # from np.savez(file, x, y)
        return [("arr_0", "arr_1")]
    candidates = found
    usual = [keys for keys in USUAL_KEYS if keys <= set(found)]
    if len(usual) == 1:  # beside these, an array such as `labels` is something else
        candidates = [key for key in found if key in usual[0] | {"x_test", "y_test"}]

    training = pairs(candidates, WHOLE) + pairs(candidates, TRAIN)
    test = pairs(candidates, TEST) or pairs(candidates, VALIDATION)
    if len(training) != 1 or len(test) > 1:
        raise ValueError(
            f"cannot tell the images and labels among its arrays, {found}; "
            "save them as x and y, or as x_train, y_train, x_test and y_test"
        )
    if not (test or usual) and named(found, f"{IMAGES}|{LABELS}", TEST):
        raise ValueError(
            f"the test part lacks its images or its labels among the arrays {found}; "
            "add them, or leave the part out to have a fifth of the rest held out"
        )
    return training + test


def pairs(keys: list[str], part: str) -> list[Pair]:
    return [(x, y) for x in named(keys, IMAGES, part) for y in named(keys, LABELS, part)]


def named(keys: list[str], role: str, part: str) -> list[str]:
    """The keys that consist of these two words, in any case and either order."""
    pattern = f"({role})[-_. ]?({part})|({part})[-_. ]?({role})"
    return [key for key in keys if re.fullmatch(pattern, key, re.IGNORECASE)]
