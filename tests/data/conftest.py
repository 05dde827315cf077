"""Small files in each format, written without the help of the code under test."""

import io
import struct
import tarfile

import numpy as np
import pytest

from tinyres.data import sources


@pytest.fixture(autouse=True)
def no_real_addresses(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "SITES", {})
    monkeypatch.setattr(sources, "CHECKSUMS", {})
    monkeypatch.setenv("TINYRES_DATA", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def idx_bytes():
    def encode(array):
        code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
        header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
        return header + array.astype(array.dtype.newbyteorder(">")).tobytes()

    return encode


@pytest.fixture(scope="session")
def tar_bytes():
    def encode(files):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return buffer.getvalue()

    return encode


@pytest.fixture(scope="session")
def idx_files(idx_bytes):
    """12 training and 6 test images of 5×4, in three classes."""
    images = np.random.default_rng(0).integers(0, 256, (18, 5, 4), dtype=np.uint8)
    labels = np.arange(18, dtype=np.uint8) % 3
    return {
        "train-images-idx3-ubyte": idx_bytes(images[:12]),
        "train-labels-idx1-ubyte": idx_bytes(labels[:12]),
        "t10k-images-idx3-ubyte": idx_bytes(images[12:]),
        "t10k-labels-idx1-ubyte": idx_bytes(labels[12:]),
    }


@pytest.fixture(scope="session")
def cifar_files():
    """Six batches of two records, labelled 0, 1, ..., 9, 0, 1."""
    rng = np.random.default_rng(0)
    records = [bytes([number % 10]) + rng.bytes(3072) for number in range(12)]
    names = [f"data_batch_{number}.bin" for number in range(1, 6)] + ["test_batch.bin"]
    return {name: records[2 * i] + records[2 * i + 1] for i, name in enumerate(names)}


@pytest.fixture(scope="session")
def write():
    def write_files(folder, files):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder

    return write_files


@pytest.fixture(scope="session")
def refused():
    """Check that reading a path fails with one line that starts with the path and gives a cause."""

    def check(read, path, cause, error=ValueError):
        with pytest.raises(error, match=cause) as caught:
            read(path)
        assert str(caught.value).startswith(str(path))
        assert "\n" not in str(caught.value)

    return check
