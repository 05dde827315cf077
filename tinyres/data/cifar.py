"""CIFAR-10's binary format. (Its "Python version" is a pickle, which can run code when loaded.)

A batch is a run of records: one label byte, then the red, green and blue planes, row by row.
"""

import io
import os
import re
from pathlib import Path

import numpy as np

from .examples import Examples, as_examples
from .files import as_path, blame, find_file, read_unpacked

CLASSES = 10
RECORD = np.dtype([("label", np.uint8), ("image", np.uint8, (3, 32, 32))])
ARCHIVE = "cifar-10-binary.tar"
UNPACKED_FOLDER = "cifar-10-batches-bin"
BATCH_FILES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
PYTHON_EDITION = (
    "this is CIFAR's Python edition, as torchvision stores it. Its pickles can run code, and are "
    f"never opened. Get the binary version, {ARCHIVE}.gz, of the same images: the name cifar10 "
    "downloads it, and so does download=True in a script"
)
PYTHON_EDITION_NAMES = re.compile(r"cifar-10+-(python|batches-py).*|data_batch_\d|test_batch")

Batch = tuple[np.ndarray, np.ndarray]


def read_cifar(path: str | os.PathLike[str]) -> Batch:
    """The uint8 images (N, 3, 32, 32) and labels (N,) in one batch file, gzipped or not."""
    path = as_path(path)
    with blame(path):
        return parse_batch(read_unpacked(path))


def parse_batch(content: bytes | bytearray) -> Batch:
    if content.startswith(b"\x80\x02}"):  # a pickled dict; no label is 128
        raise ValueError(PYTHON_EDITION)
    if not content or len(content) % RECORD.itemsize:
        raise ValueError(
            f"cut off or not a CIFAR-10 binary batch: it has {len(content):,} bytes, "
            f"and each record takes {RECORD.itemsize:,}"
        )
    records = np.frombuffer(content, RECORD)
    if (label := records["label"].max()) >= CLASSES:
        raise ValueError(f"not a CIFAR-10 binary batch: it has the label {label}")
    return records["image"].copy(), records["label"].copy()


def find_cifar(folder: Path) -> Path | None:
    """The archive or the folder of batches, whichever this folder holds or is."""
    places = (folder, folder / UNPACKED_FOLDER)
    unpacked = (place for place in places if find_file(place, *BATCH_FILES))
    return find_file(folder, ARCHIVE) or next(unpacked, None)


def cifar_batches(path: Path) -> list[Batch]:
    """All six, from the archive or from a folder. The last is the test part."""
    if path.is_dir():
        return [read_cifar(find_file(path, name) or path / name) for name in BATCH_FILES]
    with blame(path):
        return parse_archive(io.BytesIO(read_unpacked(path)))


def read_cifar_set(path: Path) -> tuple[Examples, Examples]:
    *train, test = cifar_batches(path)
    images, labels = zip(*train, strict=True)
    return as_examples(np.concatenate(images), np.concatenate(labels)), as_examples(*test)


def parse_archive(content: io.BytesIO) -> list[Batch]:
    """Read the batches in memory, so that no name inside the archive ever reaches the disk."""
    import tarfile

    batches = {}
    with tarfile.open(fileobj=content, mode="r:") as archive:
        for member in archive:
            # A negative size makes tarfile loop, and a sparse member expands without limit.
            if member.size < 0 or member.issparse():
                raise ValueError(f"{member.name!r} is not stored as an ordinary file")
            name = Path(member.name).name
            if PYTHON_EDITION_NAMES.fullmatch(name):
                raise ValueError(PYTHON_EDITION)
            if name in BATCH_FILES and member.isfile() and (file := archive.extractfile(member)):
                with blame(name):
                    batches[name] = parse_batch(file.read())
    if missing := [name for name in BATCH_FILES if name not in batches]:
        raise ValueError(f"holds no {missing[0]}; expected the binary version of CIFAR-10")
    return [batches[name] for name in BATCH_FILES]
