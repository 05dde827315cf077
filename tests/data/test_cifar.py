import gzip
import tarfile

import numpy as np
import pytest

from tinyres.data import load, read_cifar


def test_a_record_is_a_label_and_three_planes_row_by_row(tmp_path):
    record = bytearray(3073)
    record[0] = 7
    record[1 + 1024 + 2 * 32 + 5] = 200  # green, row 2, column 5
    (tmp_path / "batch").write_bytes(record)
    images, labels = read_cifar(tmp_path / "batch")
    assert labels.tolist() == [7]
    assert np.argwhere(images == 200).tolist() == [[0, 1, 2, 5]]


@pytest.mark.parametrize(
    "source",
    [
        "parent",
        "parent/cifar-10-batches-bin",
        "gzipped",
        "packed",
        "packed/cifar-10-binary.tar.gz",
        "packed/renamed.tar",
    ],
)
def test_every_layout_gives_the_same_data(tmp_path, write, cifar_files, tar_bytes, source):
    archive = tar_bytes(cifar_files | {"readme.html": b"hello"})
    write(tmp_path / "parent/cifar-10-batches-bin", cifar_files)
    write(tmp_path / "gzipped", {f"{k}.gz": gzip.compress(v) for k, v in cifar_files.items()})
    write(tmp_path / "packed", {"cifar-10-binary.tar.gz": gzip.compress(archive)})
    write(tmp_path / "packed", {"renamed.tar": archive})
    data = load(tmp_path / source, standardize=False)
    assert data.x_train.shape == (10, 3, 32, 32)
    assert (data.y_train.tolist(), data.y_test.tolist()) == (list(range(10)), [0, 1])
    assert data.x_test[0].astype(np.uint8).tobytes() == cifar_files["test_batch.bin"][1:3073]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "0 bytes"), (bytes(3072), "3,072 bytes"), (b"\x0a" + bytes(3072), "label 10")],
    ids=["empty", "cut off", "label"],
)
def test_a_bad_batch_is_named(tmp_path, write, refused, cifar_files, tar_bytes, content, cause):
    files = cifar_files | {"data_batch_3.bin": content}
    refused(load, write(tmp_path, files), f"data_batch_3.bin.*{cause}")
    (tmp_path / "all.tar").write_bytes(tar_bytes(files))
    refused(load, tmp_path / "all.tar", f"data_batch_3.bin.*{cause}")


def test_the_batch_that_a_folder_lacks_is_named(tmp_path, write, refused, cifar_files):
    (write(tmp_path, cifar_files) / "data_batch_4.bin").unlink()
    refused(load, tmp_path, "data_batch_4.bin: No such file", FileNotFoundError)


def test_the_pickled_version_is_refused(tmp_path, refused, tar_bytes):
    (tmp_path / "cifar-10-python.tar.gz").write_bytes(tar_bytes({"data_batch_1": b"\x80\x02."}))
    refused(load, tmp_path / "cifar-10-python.tar.gz", "Get the binary version")


@pytest.mark.parametrize(("size", "kind"), [(-512, tarfile.REGTYPE), (0, tarfile.GNUTYPE_SPARSE)])
def test_members_that_could_loop_or_expand_are_refused(tmp_path, refused, tar_bytes, size, kind):
    member = tarfile.TarInfo("data_batch_1.bin")
    member.size, member.type = size, kind
    first_member = tar_bytes({"readme.html": b""})[:512]
    (tmp_path / "odd.tar").write_bytes(first_member + member.tobuf(tarfile.GNU_FORMAT))
    # Since 3.14, tarfile itself takes a negative size for the end of the archive.
    refused(load, tmp_path / "odd.tar", "ordinary file|damaged|holds no data_batch_1.bin")
