"""Reading files: what every reader needs, and then IDX, CIFAR-10 and .npz, as they are stored."""

import gzip
import io
import math
import os
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path

import numpy as np

GZIP_MAGIC = b"\x1f\x8b"
HARMLESS_SIZE = 128 * 2**20  # bytes, at any ratio


def find_file(folder: Path, *names: str) -> Path | None:
    """The first of these names that is a file in the folder, with or without `.gz`.

    Some unpackers turn `train-images-idx3-ubyte.gz` into `train-images.idx3-ubyte`.
    """
    names += tuple(name.replace("-idx", ".idx") for name in names)
    candidates = (folder / (name + suffix) for name in names for suffix in ("", ".gz"))
    return next((path for path in candidates if path.is_file()), None)


@contextmanager
def blame(source: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever goes wrong inside into one line that starts with the file's name."""
    try:
        yield
    except Exception as error:  # gzip, tarfile and zipfile report damage with a dozen types
        if isinstance(error, OSError) and error.filename:  # missing or forbidden, not damaged
            raise type(error)(f"{source}: {error.strerror}") from error
        cause = str(error) if type(error) is ValueError else f"damaged or cut off ({error})"
        raise ValueError(f"{source}: {' '.join(cause.split())}") from error


def check_expansion(packed: int, unpacked: int) -> None:
    """Real images compress less than 10-fold; a file of zeros, 1,000-fold, and fills the memory."""
    if unpacked > max(HARMLESS_SIZE, 100 * packed):
        raise ValueError("unpacks to over 100 times its size; store it uncompressed")


def read_unpacked(path: str | os.PathLike[str]) -> bytes | bytearray:
    """The file's bytes, gunzipped if they start like gzip. Names often say otherwise."""
    packed, content = Path(os.path.expanduser(path)).read_bytes(), bytearray()
    if not packed.startswith(GZIP_MAGIC):
        return packed
    with gzip.open(io.BytesIO(packed)) as stream:
        while chunk := stream.read(2**20):
            content += chunk
            check_expansion(len(packed), len(content))
    return content


def read_source(path: str | os.PathLike[str]) -> str:
    """The text of a person's program, decoded as Python would. A BOM or CRLF changes nothing."""
    content = Path(path).read_bytes()
    try:
        if b"\0" not in content:  # UTF-16 has a zero beside every plain letter
            return decode_source(content)
    except (SyntaxError, UnicodeDecodeError):
        pass
    raise ValueError(f"{path} is in another encoding, such as UTF-16 or ANSI: save it as UTF-8")


# IDX, the format of MNIST and Fashion-MNIST. A file is two zero bytes, a type code, the number of
# axes, a 32-bit size for each axis, and then the values in C order. All numbers are big-endian.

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
        shape, body = struct.unpack_from(f">{ndim}I", content, offset=4), content[4 + 4 * ndim :]
        dtype = np.dtype(DTYPES[type_code])
        if (promised := math.prod(shape) * dtype.itemsize) != len(body):
            raise ValueError(f"the header promises {promised:,} bytes, but {len(body):,} follow it")
        return np.frombuffer(body, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def read_idx_part(folder: Path, names: tuple[str, str]) -> tuple[np.ndarray, ...]:
    """The images and the labels. A file that is not found keeps its usual name, for the error."""
    return tuple(read_idx(find_file(folder, name) or folder / name) for name in names)


# CIFAR-10's binary format. (Its "Python version" is a pickle, which can run code when loaded.)
# A batch is a run of records: one label byte, then the red, green and blue planes, row by row.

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
    if content.startswith(b"\x80\x02"):  # a pickle; no label is 128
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
            *train, test = parse_archive(read_unpacked(path))
    images, labels = map(np.concatenate, zip(*train, strict=True))
    return (images, labels), test


def parse_archive(content: bytes | bytearray) -> Iterator[Batch]:
    """Read the batches in memory, so that no name inside the archive ever reaches the disk."""
    import tarfile  # slow to load, and the digits do not need it

    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        # The Python edition has the same names without .bin, and parse_batch knows its content.
        # tarfile would loop at a negative size, and fill a sparse member up without limit.
        sound = takewhile(lambda member: member.size >= 0 and not member.issparse(), archive)
        members = {Path(member.name).stem: member for member in sound if member.isfile()}
        for name in BATCH_FILES:
            member = members.get(Path(name).stem)
            if not (member and (file := archive.extractfile(member))):
                raise ValueError(f"holds no {name}; expected the binary version of CIFAR-10")
            with blame(name):
                yield parse_batch(file.read())


# NumPy's .npz: a zip archive with one .npy file for each array, whose name says what it is.

Pair = tuple[str, str]  # the key of the images, and that of their labels

IMAGES = "x|images?|imgs?|data|features|inputs?"
LABELS = "y|labels?|targets?"
WHOLE, TRAIN, TEST, VALIDATION = "", "train|training", "test|testing", "val|valid|validation"
USUAL_KEYS = ({"x", "y"}, {"x_train", "y_train", "x_test", "y_test"})


def read_npz(path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The images and labels as stored: of the whole, or of the training and the test part."""
    with blame(path), zipfile.ZipFile(path) as archive:
        check_expansion(path.stat().st_size, sum(each.file_size for each in archive.infolist()))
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
