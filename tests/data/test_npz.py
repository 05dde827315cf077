import re
import unicodedata

import numpy as np
import pytest

from tinyres.data import load

X = np.random.default_rng(0).normal(size=(30, 6, 5)).astype(np.float32)
Y = np.arange(30) % 3


@pytest.fixture
def save(tmp_path):
    def save_arrays(**arrays):
        np.savez(tmp_path / "mine.npz", **arrays)
        return tmp_path / "mine.npz"

    return save_arrays


def keras(x=X, y=Y):
    return {"x_train": x, "y_train": y, "x_test": x[:6], "y_test": y[:6]}


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 6, 9), (1, 4, 4), (3, 2, 2), (16, 8, 8)])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["first", "last"])
def test_channels_end_up_first(save, shape, axes):
    images = np.random.default_rng(0).integers(0, 256, (30, *shape))
    data = load(save(**keras(x=images.transpose(axes))), standardize=False)
    np.testing.assert_array_equal(data.x_train, images.astype(np.float32), strict=True)
    assert data.x_train.flags.c_contiguous


@pytest.mark.parametrize(
    ("stored", "loaded"), [((6, 3), (1, 6, 3)), ((4,), (1, 1, 4)), ((1, 1, 4), (1, 1, 4))]
)
def test_missing_axes_are_added(save, stored, loaded):
    assert load(save(x=np.ones((30, *stored)), y=Y)).x_train.shape == (24, *loaded)


@pytest.mark.parametrize(
    "labels",
    [
        Y[:, None],
        Y.astype(np.float32),
        Y.astype(">u2"),
        np.eye(3)[Y],
        np.eye(3, dtype=bool)[Y],
        Y + 1,
        np.array([-1, 5, 10**12])[Y],
        np.array(["ant", "bee", "cat"])[Y],
        np.array([b"ant", b"bee", b"cat"])[Y, None],
    ],
)
def test_labels_are_numbered_from_zero(save, labels):
    data = load(save(**keras(y=labels)))
    assert data.classes == 3
    np.testing.assert_array_equal(data.y_train, Y.astype(np.int64), strict=True)


@pytest.mark.parametrize(
    "spell",
    [
        *(
            form.format
            for form in ("{} ", " {}", "{}\r\n", "\t{}", "{}\xa0", "\ufeff{}", "{}\u200b")
        ),
        lambda name: unicodedata.normalize("NFD", name),
        lambda name: name.replace(" ", "  "),
    ],
)
@pytest.mark.parametrize("as_bytes", [False, True])
def test_labels_that_look_the_same_are_one_class(save, spell, as_bytes):
    clean = np.array(["3", "café", "ice cream"])[Y]
    untidy = np.array([spell(name) if row % 2 else name for row, name in enumerate(clean)])
    untidy = np.char.encode(untidy, "utf-8") if as_bytes else untidy
    for part in ("y_train", "y_test"):
        data = load(
            save(**{"x_train": X, "y_train": clean, "x_test": X, "y_test": clean} | {part: untidy})
        )
        assert data.y_train.tolist() == data.y_test.tolist() == Y.tolist()
    assert load(save(x=X, y=untidy)).x_test.tolist() == load(save(x=X, y=Y)).x_test.tolist()


def test_numbers_in_one_part_may_be_text_in_the_other(save):
    assert load(save(**keras() | {"y_test": ["2 ", "0"] * 3})).y_test.tolist() == [2, 0] * 3


def test_letters_in_both_cases_are_classes_of_their_own(save):
    assert load(save(x=X, y=np.array(["A", "a", "b"])[Y])).classes == 3


@pytest.mark.parametrize(
    "keys", ["X y", "images labels", "arr_0 arr_1", "arr_1 arr_0", "x_train y_train", "data target"]
)
def test_a_whole_set_is_split_alike_under_any_usual_keys(save, keys):
    expected = load(save(x=X, y=Y))
    found = load(save(**dict(zip(keys.split(), (X, Y), strict=True))))
    assert found.x_test.tolist() == expected.x_test.tolist()
    assert found.y_train.tolist() == expected.y_train.tolist()


@pytest.mark.parametrize(
    "keys",
    [
        "X_train Y_train X_test Y_test",
        "trainX trainY testX testY",
        "x y x_test y_test",
        "X_train y_train X_val y_val",
        "train_images train_labels test_images test_labels val_images val_labels",
    ],
)
def test_a_given_split_is_kept_under_any_usual_keys(save, keys):
    arrays = dict(zip(keys.split(), (X, Y, X[:6], Y[:6], X[:9], Y[:9]), strict=False))
    found = load(save(**arrays), standardize=False)
    assert (found.x_train[:, 0] == X).all() and (found.x_test[:, 0] == X[:6]).all()


PIXELS = np.random.default_rng(0).integers(0, 256, (30, 6, 5))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y_train": Y + 1}, "training labels are 1..3 but the test labels are 0..2"),
        ({"y_test": Y[:6] + 1}, "no training image has the label 3"),
        ({"x_test": PIXELS[:6] / 255}, "span 0..255 but the test pixels span 0..1"),
        ({"x_train": PIXELS / 255}, "span 0..1 but the test pixels span 0..255"),
        ({"x_train": PIXELS / 127.5 - 1, "x_test": PIXELS[:6] / 255}, "span -1..1 but"),
    ],
)
def test_parts_that_do_not_match_load_with_a_warning(save, command, changes, words):
    path = save(**keras(x=PIXELS) | changes)
    with pytest.warns(UserWarning, match=re.escape(words)):
        load(path)
    status, out, err = command("flow", "--depth", 3, "--data", path, "--json")
    assert status == 0 and out.startswith("{") and err.count("\n") == 1
    assert err.startswith(f"tinyres: warning: {path}: ") and words in err


def test_an_outlier_or_a_class_that_is_not_tested_is_no_mismatch(save):
    x = X.copy()
    x[0], x[1, 0, 0] = 0, 1000
    assert load(save(x_train=x, y_train=Y, x_test=X[3:5], y_test=Y[3:5])).classes == 3


def test_both_parts_share_one_numbering(save):
    data = load(save(x_train=X, y_train=10 * Y, x_test=X[:2], y_test=[20, 10]))
    assert data.y_test.tolist() == [2, 1]


def test_rows_sorted_by_class_are_split_fairly(save):
    labels = np.repeat([0, 1, 2], [70, 20, 10])
    data = load(save(x=np.arange(100)[:, None], y=labels), standardize=False)
    train, test = data.x_train.ravel().astype(int), data.x_test.ravel().astype(int)
    assert np.bincount(data.y_test).tolist() == [14, 4, 2]
    assert sorted([*train, *test]) == list(range(100))
    assert (labels[train] == data.y_train).all() and (labels[test] == data.y_test).all()
    assert set(data.y_train[:20]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": X, "b": Y}, r"cannot tell.*\['a', 'b'\]"),
        ({"data": X, "images": X, "target": Y}, r"cannot tell.*\['data', 'images', 'target'\]"),
        ({"arr_0": X, "arr_1": Y, "arr_2": X, "arr_3": Y}, "cannot tell.*arr_3"),
        ({"x": X, "y": Y} | keras(), "cannot tell"),
        ({"X_train": X, "y_train": Y, "X_test": X}, "test part lacks.*X_test"),
        ({"x": X, "y": Y[:-1]}, r"30 images.*\(29,\)"),
        ({"x": X[:4], "y": Y[:4]}, "too few"),
        ({"x": X[:0], "y": Y[:0]}, "non-empty"),
        ({"x": Y, "y": Y}, r"shape \(30,\)"),
        ({"x": np.ones((30, 3, 3, 3)), "y": Y}, "channels first or last"),
        ({"x": np.ones((30, 16, 4, 4)), "y": Y}, "channels first or last"),
        ({"x": np.ones((30, 6, 7, 8)), "y": Y}, "channels first or last"),
        ({"x": X.astype(complex), "y": Y}, "real numbers"),
        ({"x": X * np.nan, "y": Y}, "NaN"),
        ({"x": X * np.float64(1e300), "y": Y}, "too large for float32"),
        ({"x": X, "y": Y / 2}, "fractions"),
        ({"x": X, "y": Y + np.inf}, "infinity"),
        ({"x": X, "y": Y + 1j}, "whole numbers or strings"),
        ({"x": X, "y": np.ones((30, 3))}, "not one-hot"),
        ({"x": X, "y": np.tile([2, -1], (30, 1))}, "not one-hot"),
        ({"x": X, "y": np.array(["Cat", "cat", "dog"])[Y]}, "'Cat' and 'cat' may be one class"),
        ({"x": X, "y": np.array(["3", "3.0", "4"])[Y]}, "'3' and '3.0' may be one class"),
        ({"x": X, "y": np.array(["3", "03", "4"])[Y]}, "'03' and '3' may be one class"),
        ({"x": X, "y": np.array(["3", "３", "4"])[Y]}, "may be one class"),
        ({"x": X, "y": np.array(["3", " ", "4"])[Y]}, "the label '' names no class"),
        ({"x": X, "y": 0 * Y}, "two classes"),
        ({"x": X, "y": np.arange(30)}, "no test label"),
        ({"x": X, "y": Y.astype(object)}, "y: holds Python objects"),
        (keras() | {"y_test": Y}, r"the test part: there are 6 images.*\(30,\)"),
        (keras(x=X * 1e-30) | {"x_test": X[:6] * 1e30}, "too far apart"),
    ],
)
def test_bad_arrays_are_explained(save, refused, arrays, cause):
    refused(load, save(**arrays), cause)


def test_other_arrays_are_not_read(save):
    assert load(save(x=X, y=Y, notes=np.array({"by": "me"}), labels=["a", "b", "c"])).classes == 3


def test_a_cut_off_file_is_named(save, refused):
    path = save(x=X, y=Y)
    path.write_bytes(path.read_bytes()[:-100])
    refused(load, path, "damaged or cut off")


def test_a_damaged_header_does_not_give_other_images(save, refused):
    path = save(x=np.ones((30, 28, 28)), y=Y)
    path.write_bytes(path.read_bytes().replace(b"(30, 28, 28)", b"(30, 28, 20)"))
    refused(load, path, "damaged or cut off")
