"""From a name or a path to the reader that understands it."""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from .cifar import BATCH_FILES, PYTHON_EDITION, find_cifar, read_cifar_set
from .dataset import Dataset, make_dataset
from .download import REMOTES, fetch
from .examples import as_examples, split
from .files import blame, find_file
from .idx import TEST_FILES, TRAIN_FILES, read_idx_part
from .mismatch import mismatches
from .npz import read_npz

NAMES = ("digits", *REMOTES)
TABLE_ADVICE = (  # without comments=None, a row that starts with #N/A would be dropped in silence
    "CSV tables are not read; save the numbers as an .npz file. With a header row, and labels in "
    "the first column: t = np.loadtxt(FILE, delimiter={!r}, skiprows=1, comments=None, "
    """quotechar='"', encoding='latin-1'); np.savez('mine.npz', x=t[:, 1:], y=t[:, 0])"""
)
ADVICE = {  # for other files that people often have, by their names
    r"cifar-10+-(python|batches-py).*|data_batch_\d|test_batch": PYTHON_EDITION,
    r".*\.npz": "name this file, not its folder",
    r".*\.csv(\.gz|\.zip)?": TABLE_ADVICE.format(","),
    r".*\.tsv(\.gz)?": TABLE_ADVICE.format("\t"),
}


def load(source: str | os.PathLike[str] = "digits", *, standardize: bool = True) -> Dataset:
    """One of `NAMES`, a folder of IDX or CIFAR-10 files, the CIFAR-10 archive, or an .npz file.

    `standardize=False` keeps the stored values. A bad file raises ValueError, and a missing one
    or a failed download raises OSError, in one line that names the file. Training and test parts
    that seem to have been prepared differently load with a warning.

    >>> digits = load("digits")
    >>> digits.x_train.shape, digits.x_test.shape, digits.classes
    ((1438, 1, 8, 8), (359, 1, 8, 8), 10)
    """
    parts = read(path := locate(source))
    name = str(source) if source in NAMES else Path(os.path.abspath(path)).name
    with blame(path):
        examples = []
        for role, part in zip(("training", "test"), parts, strict=False):
            with blame(f"the {role} part") if len(parts) == 2 else nullcontext():
                examples.append(as_examples(*part))
        train, test = examples if len(examples) == 2 else split(*examples)
        doubts = list(mismatches(train, test))  # of the values as stored
        dataset = make_dataset(name, train, test, standardize)
    for doubt in doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    return dataset


def locate(source: str | os.PathLike[str]) -> Path:
    if source == "digits":
        return Path(__file__).with_name("digits.npz")
    if source in REMOTES:
        return fetch(str(source))
    path = Path(os.path.expanduser(source))
    if not path.exists():
        raise FileNotFoundError(f"{path}: not a file, a folder or one of {', '.join(NAMES)}")
    return path


def read(path: Path) -> Sequence[tuple[Any, ...]]:
    """The images and labels as stored: of the whole set, or of its training and test parts."""
    cifar, idx = find_cifar(path), find_file(path, *TRAIN_FILES, *TEST_FILES)
    if cifar and idx:
        raise ValueError(f"{path}: holds both IDX and CIFAR-10 files; give each its own folder")
    if idx:
        return read_idx_part(path, TRAIN_FILES), read_idx_part(path, TEST_FILES)
    if cifar or path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return read_cifar_set(cifar or path)
    if path.suffix.lower() == ".npz":
        return list(read_npz(path))
    for each in sorted(path.iterdir()) if path.is_dir() else [path]:
        for names, advice in ADVICE.items():
            if re.fullmatch(names, each.name, re.IGNORECASE):
                raise ValueError(f"{each}: {advice}")
    raise (FileNotFoundError if path.is_dir() else ValueError)(
        f"{path}: neither IDX files such as {TRAIN_FILES[0]}, CIFAR-10's such as {BATCH_FILES[0]}, "
        "its .tar.gz nor an .npz file; for IDX or .bin files, name their folder"
    )
