import gzip
import struct

import numpy as np
import pytest

from tinyres.data import load, read_idx

VALID = b"\0\0\x08\x01\0\0\0\x03abc"


def test_sizes_and_values_are_big_endian(tmp_path):
    path = tmp_path / "values"
    path.write_bytes(bytes.fromhex("00000b02 00000001 00000002 0102 fffe"))
    assert read_idx(path).tolist() == [[258, -2]]


@pytest.mark.parametrize("name", ["values", "values.gz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_gzip_is_known_by_content_not_by_name(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(VALID))
    assert read_idx(tmp_path / name).tolist() == [97, 98, 99]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "cut off"),
        (b"<html>Not found</html>", "not an IDX file"),
        (b"\0\0\x07\x01\0\0\0\0", "not an IDX file"),
        (VALID[:6], "cut off"),
        (VALID[:-1], "promises 3 bytes, but 2"),
        (VALID + b"d", "promises 3 bytes, but 4"),
        (struct.pack(">HBB3I", 0, 8, 3, 10**9, 10**9, 10**9), "promises 1,000,000,000,000"),
        (gzip.compress(VALID, mtime=0)[:-5], "damaged or cut off"),
        (gzip.compress(VALID, mtime=0)[:-8] + bytes(8), "damaged or cut off"),
    ],
)
def test_a_bad_file_is_named(tmp_path, refused, content, cause):
    (tmp_path / "bad").write_bytes(content)
    refused(read_idx, tmp_path / "bad", cause)


def test_a_missing_file_is_named(tmp_path, refused):
    refused(read_idx, tmp_path / "absent", "No such file", FileNotFoundError)


@pytest.mark.parametrize("separator", ["-", "."])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_folder_loads_under_each_usual_spelling(tmp_path, write, idx_files, separator, suffix):
    files = {k.replace("-idx", f"{separator}idx") + suffix: v for k, v in idx_files.items()}
    data = load(write(tmp_path / "mine", files), standardize=False)
    assert (data.name, data.classes, data.x_test.shape) == ("mine", 3, (6, 1, 5, 4))
    assert data.x_train.astype(np.uint8).tobytes() == idx_files["train-images-idx3-ubyte"][16:]
    assert data.y_test.tolist() == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("train-labels-idx1-ubyte", np.zeros(11, "u1"), r"training part.*12 images.*\(11,\)"),
        ("t10k-images-idx3-ubyte", np.full((6, 5, 4), np.nan), "test part.*NaN"),
        ("t10k-images-idx3-ubyte", np.zeros((6, 4, 4)), r"test images \(1, 4, 4\)"),
    ],
)
def test_files_must_fit_together(
    tmp_path, write, refused, idx_files, idx_bytes, name, array, cause
):
    refused(load, write(tmp_path, idx_files | {name: idx_bytes(array)}), cause)


def test_the_file_that_a_folder_lacks_is_named(tmp_path, write, refused, idx_files):
    (write(tmp_path, idx_files) / "t10k-labels-idx1-ubyte").unlink()
    refused(load, tmp_path, "t10k-labels-idx1-ubyte: No such file", FileNotFoundError)
