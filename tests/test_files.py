import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tinyres
from tinyres import nn

DTYPES = ["float16", "float32", "float64", "uint8", "int32", "int64", "bool"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "scratch.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def described(value):
    """In a form that == can compare: types, order, dtypes and bits included."""
    if isinstance(value, tinyres.Tensor):
        return value.dtype, value.shape, value.array.tobytes()
    if isinstance(value, dict):
        return dict, [(described(key), described(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return repr(value)


def assert_refused(action, path, error, message):
    with pytest.raises(error, match=message) as caught:
        action(path)
    text = str(caught.value)
    assert path.name in text and ".part" not in text and "\n" not in text


shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
tensors = arrays.arrays(st.sampled_from(DTYPES), shapes).map(tinyres.tensor)
keys = st.sampled_from(["", "a", "a.a", "a'", "é", "0", 0, (1, "a"), "tensor", "__metadata__"])
nested = st.recursive(
    tensors | tensors.map(lambda x: x.T) | st.none() | st.floats() | st.integers() | keys,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=8,
)


@given(nested)
def test_whatever_is_saved_comes_back(scratch, value):
    tinyres.save(value, scratch)
    assert described(tinyres.load(scratch)) == described(value)


def test_a_tensor_comes_back_ready_to_train_and_as_one(path):
    weight = tinyres.ones(2, requires_grad=True)
    tinyres.save({"a": weight, "b": weight, "c": weight.detach()}, path)
    a, b, c = tinyres.load(path).values()
    assert a is b and a.is_leaf and (a.requires_grad, c.requires_grad) == (True, False)
    assert safetensors.numpy.load_file(path).keys() == {"a", "b", "c"}


def test_names_that_collide_stay_apart(path):
    a, b, c, d = tinyres.arange(4)
    value = {"a.b": a, "a": {"b": b}, "__metadata__": c, 1: d, "1": a, "n": [2**100, -math.inf]}
    tinyres.save(value, path)
    assert described(tinyres.load(path)) == described(value)


def test_loaded_tensors_are_writable_and_apart_from_the_file(path):
    tinyres.save(tinyres.ones(2), str(path))
    loaded = tinyres.load(path, map_location=tinyres.device("cpu"), weights_only=True).add_(1)
    assert tinyres.load(path).tolist() == [1, 1]
    path.write_bytes(b"")
    assert loaded.tolist() == [2, 2]


@pytest.mark.parametrize("dtype", DTYPES)
def test_files_move_both_ways_with_safetensors_torch(path, dtype):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    x = tinyres.tensor(np.arange(6).reshape(2, 3).astype(dtype))
    ours = {"whole": x, "a.T": x.T, "strided": x[:, ::2], "0-d": x[1, 1], "empty": x[:0]}
    ours["expanded"] = x[0].expand(2, 3)
    tinyres.save(ours, path)
    theirs = load_file(path)
    assert theirs.keys() == ours.keys()
    for key, value in theirs.items():
        assert value.dtype == getattr(torch, dtype)
        np.testing.assert_array_equal(value.numpy(), ours[key].array, strict=True)
    save_file(theirs, path.with_name("theirs"))
    back = tinyres.load(path.with_name("theirs"))
    assert described({key: back[key] for key in ours}) == described(ours)


def test_float16_weights_load_into_a_float32_model(path):
    safetensors.numpy.save_file({"weight": np.full((1, 1), 0.5, np.float16)}, path)
    layer = nn.Linear(1, 1, bias=False)
    layer.load_state_dict(tinyres.load(path))
    assert (layer.weight.item(), layer.weight.dtype) == (0.5, tinyres.float32)


@pytest.mark.parametrize(("dtype", "size"), [("BF16", 2), ("F8_E4M3", 1), ("C64", 8)])
def test_a_dtype_that_tinyres_lacks_is_refused(path, dtype, size):
    header = json.dumps({"x": {"dtype": dtype, "shape": [1], "data_offsets": [0, size]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(size))
    assert_refused(tinyres.load, path, ValueError, r"\.float\(\)|not a safetensors file")


def test_a_pickle_is_refused_with_the_way_to_convert_it(path):
    path.write_bytes(pickle.dumps({"weight": [1.0] * 10}))
    assert_refused(tinyres.load, path, ValueError, "safetensors.torch.save_file")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_from_torch_save_is_refused_with_the_way_to_convert_it(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    path = tmp_path / "model.pt"
    torch.save({"weight": torch.ones(2)}, path, _use_new_zipfile_serialization=zipped)
    assert_refused(tinyres.load, path, ValueError, "is a pickle.*safetensors.torch.save_file")


def test_a_file_cut_off_anywhere_is_refused(path):
    tinyres.save({"x": tinyres.ones(2)}, path)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert_refused(tinyres.load, path, ValueError, "cut off")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ('{"version": 2, "outline": null}', "version 2: upgrade"),
        ('{"version": 1, "outline": {"tensor": "y"}}', "damaged"),
        ('{"version": 1, "outline": {"set": []}}', "damaged"),
        ('{"version": "1"}', "damaged"),
        ("[" * 5000, "damaged"),
    ],
    ids=range(5),
)
def test_a_newer_or_damaged_outline_is_refused(path, header, message):
    safetensors.numpy.save_file({"x": np.ones(1)}, path, {"tinyres": header})
    assert_refused(tinyres.load, path, ValueError, message)


def test_a_path_that_cannot_be_used_is_named(tmp_path, path):
    def save(where):
        tinyres.save({}, where)

    path.touch()
    assert_refused(tinyres.load, tmp_path / "absent", FileNotFoundError, "No such file")
    assert_refused(tinyres.load, tmp_path, OSError, "directory|denied")
    assert_refused(save, tmp_path / "absent" / "model", FileNotFoundError, "No such file")
    assert_refused(save, path / "model", OSError, "directory")
    assert_refused(save, tmp_path, ValueError, "folder")
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_a_special_file_is_not_replaced(path):
    os.mkfifo(path)
    assert_refused(lambda where: tinyres.save({}, where), path, ValueError, "device")
    assert path.is_fifo()


@posix_only
def test_saving_again_keeps_links_and_permissions(tmp_path, path):
    path.touch(0o600)
    (tmp_path / "latest").symlink_to(path)
    tinyres.save([1], tmp_path / "latest")
    assert tinyres.load(path) == [1] and path.stat().st_mode & 0o777 == 0o600


def test_a_whole_model_is_refused_with_advice(path):
    with pytest.raises(TypeError, match=r"Linear: save its \.state_dict\(\)"):
        tinyres.save({"model": nn.Linear(1, 1)}, path)
    assert not path.exists()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_save_leaves_only_the_old_file(tmp_path, path, monkeypatch, error):
    def fail(_):
        raise error

    tinyres.save("old", path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        tinyres.save("new", path)
    assert tinyres.load(path) == "old" and list(tmp_path.iterdir()) == [path]


@posix_only
def test_a_process_killed_in_mid_write_leaves_the_old_file(tmp_path, path):
    """The child limits its own file size, so the system kills it with half of the bytes written."""
    tinyres.save("old", path)
    child = """if True:
        import resource, signal, sys, safetensors.numpy, tinyres
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        tinyres.save(tinyres.ones(10_000), sys.argv[1])
    """
    root = Path(tinyres.__file__).parents[1]
    assert subprocess.run([sys.executable, "-c", child, path], cwd=root).returncode < 0
    assert [part.stat().st_size for part in tmp_path.glob("*.part")] == [20_000]
    assert tinyres.load(path) == "old"
    tinyres.save("new", path)
    assert tinyres.load(path) == "new"


@pytest.mark.parametrize(
    "where", [None, lambda storage, _: storage, lambda *_: None, {"cuda:0": "cpu"}]
)
def test_map_location_takes_pytorchs_forms(where, tmp_path):
    tinyres.save({"w": tinyres.ones(2)}, tmp_path / "w")
    assert tinyres.load(tmp_path / "w", map_location=where)["w"].tolist() == [1, 1]
