"""From a name or a path to a data set. A well-known set is fetched once, into a cache."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from . import formats
from .dataset import Dataset, make_dataset, mismatches
from .examples import Examples, as_images, as_labels, split
from .formats import BATCH_FILES, TEST_FILES, TRAIN_FILES, blame, find_cifar, find_file

RETRIES, TIMEOUT_SECONDS = 2, 20  # the seconds are of silence, in each try

SITES = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    "cifar10": "https://www.cs.toronto.edu/~kriz/",
}
CHECKSUMS = {
    "mnist": {
        "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
    },
    "fashion-mnist": {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    },
    "cifar10": {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
}
NAMES = ("digits", *SITES)
TABLE_ADVICE = (  # without comments=None, a row that starts with #N/A would be dropped in silence
    "CSV tables are not read; save the numbers as an .npz file. With a header row, and labels in "
    "the first column: t = np.loadtxt(FILE, delimiter={!r}, skiprows=1, comments=None, "
    """quotechar='"', encoding='latin-1'); np.savez('mine.npz', x=t[:, 1:], y=t[:, 0])"""
)
ADVICE = {  # for other files that people often have, by their names
    r"cifar-10+-(python|batches-py).*|data_batch_\d|test_batch": formats.PYTHON_EDITION,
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
        for role, (x, y) in zip(("training", "test"), parts, strict=False):
            with blame(f"the {role} part") if len(parts) == 2 else nullcontext():
                examples.append(Examples(as_images(x), as_labels(y, count=len(x))))
        train, test = examples if len(examples) == 2 else split(*examples)
        doubts = list(mismatches(train, test))  # of the values as stored
        dataset = make_dataset(name, train, test, standardize)
    for doubt in doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    return dataset


def locate(source: str | os.PathLike[str]) -> Path:
    if source == "digits":
        return Path(__file__).with_name("digits.npz")
    if source in SITES:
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
        return formats.read_idx_part(path, TRAIN_FILES), formats.read_idx_part(path, TEST_FILES)
    if cifar or path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return formats.read_cifar_set(cifar or path)
    if path.suffix.lower() == ".npz":
        return list(formats.read_npz(path))
    for each in sorted(path.iterdir()) if path.is_dir() else [path]:
        for names, advice in ADVICE.items():
            if re.fullmatch(names, each.name, re.IGNORECASE):
                raise ValueError(f"{each}: {advice}")
    raise (FileNotFoundError if path.is_dir() else ValueError)(
        f"{path}: neither IDX files such as {TRAIN_FILES[0]}, CIFAR-10's such as {BATCH_FILES[0]}, "
        "its .tar.gz nor an .npz file; for IDX or .bin files, name their folder"
    )


def read_published(name: str, place: str, train: bool, download: bool) -> tuple[Any, ...]:
    """The uint8 images and the labels of one part, as stored in a folder of the caller's choice."""
    folder = fetch(name, Path(place).expanduser()) if download else Path(place).expanduser()
    if name == "cifar10" and (found := find_cifar(folder)):
        return formats.read_cifar_set(found)[not train]
    if name == "cifar10" and any(folder.glob("cifar-10-*py*")):
        raise ValueError(f"{folder}: {formats.PYTHON_EDITION}")
    if name == "cifar10" or not find_file(folder, (files := (TEST_FILES, TRAIN_FILES)[train])[0]):
        wanted = ", ".join(CHECKSUMS[name])
        raise FileNotFoundError(f"{folder} lacks {name}: pass download=True, or put in {wanted}")
    return formats.read_idx_part(folder, files)


def fetch(name: str, folder: Path | None = None) -> Path:
    """That folder or else the set's cache, after downloading what it lacks.

    Only downloads are checked: a file put there by hand may have been recompressed or unpacked.
    """
    import pooch

    # One folder for each set, because MNIST and Fashion-MNIST use the same file names.
    cache = os.environ.get("TINYRES_DATA") or pooch.os_cache("tinyres")
    folder = folder or Path(cache, name).expanduser()
    url, checksums = SITES[name], CHECKSUMS[name]
    missing = [file for file in checksums if not find_file(folder, file.removesuffix(".gz"))]
    missing = [] if name == "cifar10" and find_cifar(folder) else missing
    site = pooch.Pooch(folder, url, checksums, retry_if_failed=RETRIES)
    for done, file in enumerate(missing):
        downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)
        remedy = f"copy {', '.join(missing[done:])} from {url} into {folder}"
        try:
            site.fetch(file, downloader=downloader)
        except OSError as error:
            raise OSError(f"cannot download {name} ({type(error).__name__}); {remedy}") from error
        except ValueError as error:
            raise ValueError(f"{file}: the download has the wrong checksum; {remedy}") from error
        sys.audit("tinyres.download", folder / file)  # so that it outlasts a watched script
    return folder
