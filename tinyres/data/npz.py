"""NumPy's .npz: a zip archive with one .npy file for each array, whose name says what it is."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .formats import blame

Pair = tuple[str, str]  # the key of the images, and that of their labels

IMAGES = "x|images?|imgs?|data|features|inputs?"
LABELS = "y|labels?|targets?"
WHOLE, TRAIN, TEST, VALIDATION = "", "train|training", "test|testing", "val|valid|validation"
USUAL_KEYS = ({"x", "y"}, {"x_train", "y_train", "x_test", "y_test"})


def read_npz(path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The images and labels as stored: of the whole, or of the training and the test part."""
    with blame(path), zipfile.ZipFile(path) as archive:
        for images, labels in choose_keys([key.removesuffix(".npy") for key in archive.namelist()]):
            x, y = read_array(archive, images), read_array(archive, labels)
            yield (y, x) if images == "arr_0" and x.ndim < y.ndim else (x, y)  # those have no order


def read_array(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    content = archive.read(f"{key}.npy")  # to its end, where zipfile compares the checksum
    if b"'descr': '|O'" in content[:64]:  # the header, with the dtype
        raise ValueError(f"{key}: holds Python objects, never unpickled; save numbers or strings")
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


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
