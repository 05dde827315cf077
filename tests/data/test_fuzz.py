"""Every input loads or gets a one-line error that names it, in bounded memory."""

import gzip
import io
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tinyres.data import formats, load, read_cifar, read_idx

MIB = 2**20
seeded = settings(derandomize=True, deadline=None)
packers = st.sampled_from([bytes, lambda content: gzip.compress(content, 1, mtime=0)])
idx_arrays = hnp.arrays(
    st.sampled_from(["u1", "i1", "i2", "i4", "f4", "f8"]),
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@st.composite
def damaged(draw, content):
    """The content with some bytes overwritten, and then perhaps cut off or extended."""
    content = bytearray(content)
    for _ in range(draw(st.integers(0, 3)) if content else 0):
        content[draw(st.integers(0, len(content) - 1))] = draw(st.integers(0, 255))
    end = draw(st.none() | st.integers(0, len(content)))
    return bytes(content[:end]) + draw(st.just(b"") | st.binary(max_size=8))


def damage_and_pack(data, content):
    """Damage inside the compression, which its checksum cannot see, or outside it."""
    pack = data.draw(packers)
    return data.draw(damaged(content).map(pack) | damaged(pack(content)))


def attempt(read, path, content):
    """What was read, or else the error, having checked its form and the memory used."""
    path.write_bytes(content)
    tracemalloc.start()
    try:
        return read(path)
    except ValueError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
        return error
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 16 * MIB


@seeded
@given(array=idx_arrays, pack=packers)
def test_any_idx_array_comes_back(folder, idx_bytes, array, pack):
    result = attempt(read_idx, folder / "idx", pack(idx_bytes(array)))
    np.testing.assert_array_equal(result, array, strict=True)


@seeded
@given(array=idx_arrays, data=st.data())
def test_damaged_idx(folder, idx_bytes, array, data):
    content = damage_and_pack(data, idx_bytes(array))
    result = attempt(read_idx, folder / "idx", content)
    assert isinstance(result, ValueError) or content.startswith((idx_bytes(result), b"\x1f\x8b"))


@seeded
@given(
    code=st.integers(7, 15),
    shape=st.lists(st.integers(0, 2) | st.integers(0, 2**32 - 1), max_size=70),
    values=st.binary(max_size=16),
)
def test_any_idx_header(folder, code, shape, values):
    header = struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)
    result = attempt(read_idx, folder / "idx", header + values)
    assert isinstance(result, ValueError) or result.nbytes == len(values)


@seeded
@given(labels=st.lists(st.integers(0, 11), max_size=3), data=st.data())
def test_damaged_cifar_batch(folder, labels, data):
    content = b"".join(bytes([label]) + bytes(range(256)) * 12 for label in labels)
    result = attempt(read_cifar, folder / "batch", damage_and_pack(data, content))
    if not isinstance(result, ValueError):
        images, labels = result
        assert images.shape == (len(labels), 3, 32, 32) and labels.max() < 10


@seeded
@given(data=st.data())
def test_damaged_cifar_archive(folder, cifar_files, tar_bytes, data):
    result = attempt(load, folder / "cifar.tar.gz", damage_and_pack(data, tar_bytes(cifar_files)))
    assert isinstance(result, ValueError) or result.x_train.shape == (10, 3, 32, 32)


@seeded
@given(save=st.sampled_from([np.savez, np.savez_compressed]), data=st.data())
def test_damaged_npz(folder, save, data):
    buffer = io.BytesIO()
    save(buffer, x=np.arange(20, dtype=np.uint8).reshape(10, 2), y=np.arange(10) % 2)
    result = attempt(load, folder / "mine.npz", data.draw(damaged(buffer.getvalue())))
    assert isinstance(result, ValueError) or result.x_train.shape == (8, 1, 1, 2)


@pytest.mark.parametrize(("read", "name"), [(read_idx, "a"), (read_cifar, "a"), (load, "a.tgz")])
def test_a_gzip_bomb_is_not_unpacked(tmp_path, monkeypatch, read, name):
    monkeypatch.setattr(formats, "HARMLESS_SIZE", MIB)
    bomb = gzip.compress(bytes(MIB)) * 64
    assert "over 100 times its size" in str(attempt(read, tmp_path / name, bomb))


def test_a_zip_bomb_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "HARMLESS_SIZE", MIB)
    bomb = io.BytesIO()
    np.savez_compressed(bomb, x=np.zeros((8, MIB), np.uint8), y=np.arange(8) % 2)
    assert "over 100 times its size" in str(attempt(load, tmp_path / "a.npz", bomb.getvalue()))
