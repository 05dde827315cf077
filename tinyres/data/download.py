"""Where the well-known sets are published, and the cache that they are fetched into once."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .cifar import PYTHON_EDITION, find_cifar, read_cifar_set
from .files import find_file
from .idx import TEST_FILES, TRAIN_FILES, read_idx_part

RETRIES, TIMEOUT_SECONDS = 2, 20  # the seconds are of silence, in each try


class Remote(NamedTuple):
    url: str
    md5s: dict[str, str]  # by file name


REMOTES = {
    "mnist": Remote(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Remote(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar10": Remote(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
    ),
}


def read_published(name: str, place: str, train: bool, download: bool) -> tuple[np.ndarray, ...]:
    """The uint8 images and the labels of one part, as stored in a folder of the caller's choice."""
    folder = fetch(name, Path(place).expanduser()) if download else Path(place).expanduser()
    if name == "cifar10" and (found := find_cifar(folder)):
        return read_cifar_set(found)[not train]
    if name == "cifar10" and any(folder.glob("cifar-10-*py*")):
        raise ValueError(f"{folder}: {PYTHON_EDITION}")
    if name == "cifar10" or not find_file(folder, (files := (TEST_FILES, TRAIN_FILES)[train])[0]):
        wanted = ", ".join(REMOTES[name].md5s)
        raise FileNotFoundError(f"{folder} lacks {name}: pass download=True, or put in {wanted}")
    return read_idx_part(folder, files)


def fetch(name: str, folder: Path | None = None) -> Path:
    """That folder or else the set's cache, after downloading what it lacks.

    Only downloads are checked: a file put there by hand may have been recompressed or unpacked.
    """
    import pooch

    # One folder for each set, because MNIST and Fashion-MNIST use the same file names.
    cache = os.environ.get("TINYRES_DATA") or pooch.os_cache("tinyres")
    folder = folder or Path(cache, name).expanduser()
    url, md5s = REMOTES[name]
    missing = [file for file in md5s if not find_file(folder, file.removesuffix(".gz"))]
    missing = [] if name == "cifar10" and find_cifar(folder) else missing
    checksums = {file: f"md5:{md5}" for file, md5 in md5s.items()}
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
