"""New tensors, and the one source of randomness."""

import numpy as np
import pytest

import tinyres
from tinyres import tensor


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1, 2.5], "float32"),
        ([], "float32"),
        (range(2), "int64"),
        ([True], "bool"),
        (np.ones(2), "float64"),
        ([np.ones(2), np.ones(2)], "float64"),
        (np.ones(2, ">f4"), "float32"),
        (np.ma.ones(2), "float64"),
    ],
)
def test_the_dtype_comes_from_the_data(data, dtype):
    x = tensor(data)
    assert (x.dtype, type(x.array), x.tolist()) == (dtype, np.ndarray, np.asarray(data).tolist())
    assert (tinyres.Tensor(data).dtype, tinyres.Tensor(data).requires_grad) == ("float32", False)


@pytest.mark.parametrize("name", ["zeros", "ones", "rand", "randn"])
def test_sizes_and_options(name):
    make = getattr(tinyres, name)
    x = make(2, 3, dtype=tinyres.float64, requires_grad=True)
    like = getattr(tinyres, f"{name}_like")(x)
    assert (x.shape, x.dtype, x.requires_grad) == ((2, 3), "float64", True)
    assert (like.shape, like.dtype, like.requires_grad) == ((2, 3), "float64", False)
    assert (make((2, 3)).shape, make(()).shape, make(2).dtype) == ((2, 3), (), "float32")
    assert make(size=(2, 3)).shape == (2, 3)


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (tinyres.randn, 0, 1),
        (tinyres.rand, 1 / 2, 1 / 12),
        (lambda n: tinyres.empty(n).normal_(), 0, 1),
        (lambda n: tinyres.empty(n).normal_(2, 3), 2, 9),
        (lambda n: tinyres.empty(n).uniform_(), 1 / 2, 1 / 12),
        (lambda n: tinyres.empty(n).uniform_(-1, 5), 2, 3),
        (lambda n: tinyres.randint(2, (n,)), 1 / 2, 1 / 4),
        (lambda n: tinyres.randint(3, 6, size=(n,)), 4, 2 / 3),
        (lambda n: tinyres.multinomial(tensor([1.0, 3.0]), n, True), 3 / 4, 3 / 16),
    ],
)
def test_distributions(draw, mean, variance):
    count = 20_000
    x = draw(count).numpy()
    assert abs(x.mean() - mean) < 5 * (variance / count) ** 0.5
    assert abs(x.var() / variance - 1) < 5 * (2 / count) ** 0.5


def test_a_seed_repeats_and_a_fork_leaves_no_trace():
    first = tinyres.randperm(20).tolist()
    tinyres.manual_seed(0)
    with tinyres.fork_rng():
        tinyres.randn(5)
    assert tinyres.randperm(20).tolist() == first != tinyres.randperm(20).tolist()
    assert sorted(first) == list(range(20))
