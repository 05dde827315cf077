"""CIFAR-10's binary format. (Its "Python version" is a pickle, which can run code when loaded.)

A batch is a run of records: one label byte, then the red, green and blue planes, row by row.
"""

import io
import os
from pathlib import Path

import numpy as np

from .files import blame, find_file, read_unpacked

CLASSES = 10
RECORD = np.dtype([("label", np.uint8), ("image", np.uint8, (3, 32, 32))])
ARCHIVE = "cifar-10-binary.tar"
BATCH_FILES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
PYTHON_EDITION = (
    "this is CIFAR's Python edition, which torchvision stores, and whose pickles could run code. "
    f"Get the binary version, {ARCHIVE}.gz: --data cifar10 or a script's download=True fetches it"
)

Batch = tuple[np.ndarray, np.ndarray]


def read_cifar(path: str | os.PathLike[str]) -> Batch:
    """The uint8 images (N, 3, 32, 32) and labels (N,) in one batch file, gzipped or not."""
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
    places = (folder, folder / "cifar-10-batches-bin")
    unpacked = (place for place in places if find_file(place, *BATCH_FILES))
    return find_file(folder, ARCHIVE) or next(unpacked, None)


def read_cifar_set(path: Path) -> tuple[Batch, Batch]:
    """The training and test parts as stored, from the archive or from a folder."""
    if path.is_dir():
        *train, test = (read_cifar(find_file(path, name) or path / name) for name in BATCH_FILES)
    else:
        with blame(path):
            *train, test = parse_archive(io.BytesIO(read_unpacked(path)))
    images, labels = map(np.concatenate, zip(*train, strict=True))
    return (images, labels), test


def parse_archive(content: io.BytesIO) -> list[Batch]:
    """Read the batches in memory, so that no name inside the archive ever reaches the disk."""
    import tarfile  # slow to load, and the digits do not need it

    batches = {}
    with tarfile.open(fileobj=content, mode="r:") as archive:
        for member in archive:
            # A negative size makes tarfile loop, and a sparse member expands without limit.
            if member.size < 0 or member.issparse():
                raise ValueError(f"{member.name!r} is not stored as an ordinary file")
            name = Path(member.name).name
            if name == "data_batch_1":
                raise ValueError(PYTHON_EDITION)
            if name in BATCH_FILES and member.isfile() and (file := archive.extractfile(member)):
                with blame(name):
                    batches[name] = parse_batch(file.read())
    if missing := [name for name in BATCH_FILES if name not in batches]:
        raise ValueError(f"holds no {missing[0]}; expected the binary version of CIFAR-10")
    return [batches[name] for name in BATCH_FILES]
