"""What every reader needs: to find a file, to unpack it within bounds, and to name it in errors."""

import gzip
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from pathlib import Path

GZIP_MAGIC = b"\x1f\x8b"
MIB = 2**20

# Real images compress less than 10-fold; a file of zeros, 1,000-fold. Capping the ratio keeps time
# and memory in proportion to the size on disk. A small result is harmless at any ratio.
MAX_EXPANSION = 100
HARMLESS_SIZE = 128 * MIB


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


def check_size(shape: tuple[int, ...], item_size: int, present: int) -> None:
    """Before memory is set aside for an array, see that the file holds it."""
    if (promised := math.prod(shape) * item_size) != present:
        raise ValueError(f"the header promises {promised:,} bytes, but {present:,} follow it")


def check_expansion(path: Path, unpacked_size: int) -> None:
    if unpacked_size > max(HARMLESS_SIZE, MAX_EXPANSION * path.stat().st_size):
        raise ValueError(f"unpacks to over {MAX_EXPANSION} times its size; store it uncompressed")


def read_unpacked(name: str | os.PathLike[str]) -> bytearray:
    """The file's bytes, gunzipped if they start like gzip. Names often say otherwise."""
    path, content = Path(os.path.expanduser(name)), bytearray()
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP_MAGIC) else file
        while chunk := stream.read(MIB):
            content += chunk
            check_expansion(path, len(content))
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
