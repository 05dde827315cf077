"""Each fast array routine against its textbook twin, and the twins against plain loops."""

import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.op_cases import Choices
from tinyres.kernels import (
    activations,
    conv,
    conv_batch_last,
    conv_depthwise,
    conv_im2col,
    conv_shifted,
    normalize,
    portable,
    sums,
)
from tinyres.kernels.activations import normal_cdf
from tinyres.kernels.windows import Window

many = settings(max_examples=max(settings().max_examples, 60))


def shuffled_in_memory(rng, array):
    order = rng.permutation(array.ndim)
    return array.transpose(order).copy().transpose(np.argsort(order))


def convolve_by_loops(x, weight, grad, window, groups):
    """The three products, one tap of one output pixel at a time."""
    y, dx, dw = np.zeros_like(grad), np.zeros_like(x), np.zeros_like(weight)
    per_group = weight.shape[1]
    for o, i, j, a, b in np.ndindex(*grad.shape[1:], *window.kernel):
        row = i * window.stride[0] + a * window.dilation[0] - window.padding[0]
        column = j * window.stride[1] + b * window.dilation[1] - window.padding[1]
        if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
            first = o // (len(weight) // groups) * per_group
            pixel = np.s_[:, first : first + per_group, row, column]
            y[:, o, i, j] += x[pixel] @ weight[o, :, a, b]
            dx[pixel] += np.outer(grad[:, o, i, j], weight[o, :, a, b])
            dw[o, :, a, b] += grad[:, o, i, j] @ x[pixel]
    return y, dx, dw


def convolve(module, x, weight, grad, window, groups):
    with mock.patch.object(conv, "fastest_for", return_value=module):
        return (
            module.forward(x, weight, window, groups),
            conv.input_gradient(grad, weight, window, groups, x.shape),
            module.weight_gradient(x, grad, window, groups),
        )


def convolution(pick, groups, dilation, most):
    """Small whole numbers, whose sums are exact in any order and either precision."""
    kernel, padding = pick.pair(1, 3), pick.pair(0, 3)
    window = Window(kernel, pick.one((1, 1), pick.pair(1, 3)), padding, dilation)
    spans = [d * (k - 1) + 1 - 2 * p for k, p, d in zip(kernel, padding, dilation, strict=True)]
    image = [max(span, 1) + pick.integer(0, most) for span in spans]
    batch, channels, out = pick.size(), pick.size(), groups * pick.integer(1, 2)
    shapes = (
        (batch, groups * channels, *image),
        (out, channels, *kernel),
        (batch, out, *window.positions(image)),
    )
    rng, dtype = pick.rng(), pick.one(np.float32, np.float64)
    arrays = [shuffled_in_memory(rng, rng.integers(-9, 9, s).astype(dtype)) for s in shapes]
    for array in arrays:
        array.flags.writeable = False
    return *arrays, window, groups


def assert_identical(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@given(st.data())
def test_im2col_matches_the_loops(data):
    pick = Choices.of(data.draw)
    problem = convolution(pick, pick.integer(1, 3), pick.pair(1, 2), most=3)
    assert_identical(convolve(conv_im2col, *problem), convolve_by_loops(*problem))


@many
@given(st.data())
def test_batch_last_matches_im2col_in_strips_of_any_width(data):
    pick = Choices.of(data.draw)
    problem = convolution(pick, 1, (1, 1), most=9)
    with mock.patch.object(conv_batch_last, "_STRIP", pick.integer(1, 24)):
        assert_identical(convolve(conv_batch_last, *problem), convolve(conv_im2col, *problem))


@many
@given(st.data())
def test_shifted_matches_im2col(data):
    pick = Choices.of(data.draw)
    top, left = pick.pair(0, 2)
    window = Window((2 * top + 1, 2 * left + 1), (1, 1), (top, left))
    batch, channels, out = pick.size(), pick.size(), pick.size()
    image, rng = (pick.integer(1, 6), left + pick.integer(1, 4)), pick.rng()
    shapes = (batch, channels, *image), (out, channels, *window.kernel), (batch, out, *image)
    arrays = [shuffled_in_memory(rng, rng.integers(-9, 9, s).astype("f4")) for s in shapes]
    problem = (*arrays, window, 1)
    with mock.patch.object(conv_shifted, "_PIECE", pick.integer(1, 12)):
        assert_identical(convolve(conv_shifted, *problem), convolve(conv_im2col, *problem))


@many
@given(st.data())
def test_depthwise_matches_im2col(data):
    pick = Choices.of(data.draw)
    kernel, channels, batch, rng = pick.pair(1, 4), pick.size(), pick.size(), pick.rng()
    window = Window(kernel, (1, 1), tuple(pick.integer(0, k - 1) for k in kernel))
    image = [k + pick.integer(0, 3) for k in kernel]
    out = (batch, channels, *window.positions(image))
    shapes = (batch, channels, *image), (channels, 1, *kernel), out
    arrays = [shuffled_in_memory(rng, rng.integers(-9, 9, s).astype("f4")) for s in shapes]
    problem = (*arrays, window, channels)
    assert_identical(convolve(conv_depthwise, *problem), convolve(conv_im2col, *problem))


@pytest.mark.parametrize(
    ("window", "groups", "filters", "chosen"),
    [
        (Window((3, 3), (1, 1), (1, 1)), 4, 4, True),
        (Window((3, 3), (1, 1), (1, 1)), 4, 8, False),
        (Window((3, 3), (1, 1), (1, 1)), 2, 2, False),
        (Window((3, 3), (2, 2), (1, 1)), 4, 4, False),
        (Window((3, 3), (1, 1), (3, 1)), 4, 4, False),
        (Window((3, 3), (1, 1), (1, 1), (2, 1)), 4, 4, False),
    ],
)
def test_depthwise_is_chosen_only_for_what_it_supports(window, groups, filters, chosen):
    assert conv_depthwise.is_faster((8, 4, 16, 16), window, groups, filters) == chosen


@many
@given(st.data())
def test_add_at_is_numpy_s(data):
    pick = Choices.of(data.draw)
    shape, rng = pick.shape(1, 4), pick.rng()
    axis = pick.integer(0, len(shape) - 1)
    key = (*[slice(None)] * axis, rng.integers(-shape[axis], shape[axis], pick.shape(1, 2)), ...)
    ours, theirs = np.zeros((2, *shape), pick.one("f4", "f8"))
    source = rng.integers(9, size=pick.within(ours[key].shape)).astype(ours.dtype)
    portable.add_at(ours, key, source)
    np.add.at(theirs, key, np.broadcast_to(source, theirs[key].shape))  # it misreads some itself
    assert_identical([ours], [theirs])


def test_elu_keeps_its_digits_near_zero():
    x = -np.geomspace(1e-30, 1e30, 4000).astype("f4")
    np.testing.assert_allclose(activations.elu(x, 1.0)[0], np.expm1(x.astype("f8")), rtol=4e-6)


@pytest.mark.parametrize(
    ("width", "window", "chosen"),
    [
        (8, Window((3, 5), (1, 1), (1, 2)), True),
        (2, Window((3, 5), (1, 1), (1, 2)), False),
        (8, Window((3, 3), (1, 1), (1, 0)), False),
        (8, Window((2, 2), (1, 1), (1, 1)), False),
        (8, Window((3, 3), (2, 1), (1, 1)), False),
    ],
)
def test_shifted_is_chosen_only_for_what_it_supports(width, window, chosen):
    assert conv_shifted.is_faster((64, 64, 8, width), window) == chosen


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::2])
@pytest.mark.parametrize("axes", [(0, 2, 3), (3,), (1, 2, 3), (0,), (0, 1, 2, 3)])
def test_large_totals_match_numpy_in_any_memory_order(order, axes, monkeypatch):
    monkeypatch.setattr(sums, "_FEW", 256)
    a, b = (
        np.random.default_rng(seed).integers(-9, 9, (33, 1, 5, 40)).astype("f4") for seed in (0, 1)
    )
    a, b = (x.transpose(order).copy().transpose(np.argsort(order)) for x in (a, b))
    ours = sums.total(a, axes), sums.total_of_products(a, b, axes)
    assert_identical(ours, (a.sum(axes, keepdims=True), (a * b).sum(axes, keepdims=True)))


@pytest.mark.parametrize("repeats", [1, 1000])
def test_positive_part_is_maximum(repeats):
    x = np.float32([np.nan, -np.inf, np.inf, -1, 0, 2] * repeats)
    assert_identical([activations.positive_part(x)], [np.maximum(x, 0)])


@pytest.mark.parametrize(
    ("batch", "groups", "stride", "dilation", "chosen"),
    [
        (64, 1, (1, 1), (1, 1), True),
        (64, 1, (2, 2), (1, 1), True),
        (2, 1, (1, 1), (1, 1), True),
        (2, 1, (2, 2), (1, 1), False),
        (64, 2, (1, 1), (1, 1), False),
        (64, 1, (1, 1), (1, 2), False),
    ],
)
def test_batch_last_is_chosen_only_for_what_it_supports(batch, groups, stride, dilation, chosen):
    window = Window((3, 3), stride, (1, 1), dilation)
    assert conv_batch_last.is_faster((batch, 2, 64, 64), window, groups) == chosen


@many
@given(st.data())
def test_totals_match_numpy_on_both_paths(data):
    pick = Choices.of(data.draw)
    shape, rng = pick.shape(), pick.rng()
    axes = tuple(axis for axis in range(len(shape)) if pick.flag())
    a, b = (shuffled_in_memory(rng, np.array(rng.integers(-9, 9, shape), "f4")) for _ in "ab")
    limit = pick.one(1, 6, 4096)
    with mock.patch.object(sums, "_FEW", limit):
        ours = sums.total(a, axes), sums.total_of_products(a, b, axes)
    assert_identical(ours, (a.sum(axes, keepdims=True), (a * b).sum(axes, keepdims=True)))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize(
    ("shape", "axes"), [((60_000, 2, 2), (0,)), ((60_000, 2, 2), (0, 2)), ((300, 300, 2), (0, 1))]
)
def test_long_float32_sums_do_not_drift_in_any_memory_order(shape, axes, order):
    a = np.full(shape, 0.1, np.float32).transpose(order).copy().transpose(np.argsort(order))
    count = math.prod(shape[axis] for axis in axes)
    np.testing.assert_allclose(sums.total(a, axes), 0.1 * count, rtol=1e-5)
    np.testing.assert_allclose(sums.total_of_products(a, a, axes), 0.01 * count, rtol=3e-4)


def test_keep_where_hands_on_the_memory_order_of_its_mask():
    mask = np.ones((2, 3, 4, 5), bool).transpose(3, 1, 0, 2)
    kept = activations.keep_where(mask, np.ones(mask.shape))
    assert kept.transpose(2, 1, 3, 0).flags.c_contiguous


def test_a_very_long_sum_of_products_does_not_drift():
    a = np.full(4_000_000, 0.1, np.float32)
    np.testing.assert_allclose(sums.total_of_products(a, a, (0,)), 40_000, rtol=1e-6)


@pytest.mark.parametrize("run", [4096, 1_000_000])
def test_a_run_of_neighbours_does_not_drift(run):
    a = np.full((2, run), 0.1, np.float32)
    np.testing.assert_allclose(sums.total(a, (1,)), 0.1 * run, rtol=1e-5)


def test_small_buffers_leave_numpys_settings_as_they_were():
    before = np.getbufsize(), np.geterr()

    @normalize.small_buffers
    def fail(x):
        assert np.getbufsize() < before[0] and np.geterr() == before[1]
        raise KeyError

    with pytest.raises(KeyError):
        fail(np.empty(2**20, bool))
    assert (np.getbufsize(), np.geterr()) == before


@many
@given(st.data())
def test_keep_where_is_where(data):
    pick = Choices.of(data.draw)
    shape, rng, dtype = pick.one(pick.shape(4, 4), pick.shape()), pick.rng(), pick.one("f4", "f8")
    values = np.array(rng.choice([np.nan, np.inf, -np.inf, -0.0, -1.5, 1e-40], shape), dtype)
    mask = pick.mask(pick.one(shape, pick.within(shape)))
    kept = activations.keep_where(shuffled_in_memory(rng, mask), shuffled_in_memory(rng, values))
    assert kept.tobytes() == np.where(mask, values, 0).tobytes()
    assert (kept.shape, kept.dtype) == (shape, dtype)


@pytest.mark.parametrize(("dtype", "far", "tolerance"), [("f8", 37, 1e-12), ("f4", 12, 2e-5)])
def test_normal_cdf_matches_erfc_far_into_the_tail(dtype, far, tolerance):
    x = np.linspace(-far, far, 4001, dtype=dtype)
    found = normal_cdf(x)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, [math.erfc(-v / 2**0.5) / 2 for v in x.tolist()], tolerance)
    extremes = normal_cdf(np.array([-np.inf, -1e30, 1e30, np.inf, np.nan], dtype))
    np.testing.assert_array_equal(extremes, [0, 0, 1, 1, np.nan])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("far", [np.inf, 3e38, 1e5])
def test_one_far_number_leaves_the_rest_of_a_gelu_alone(far, dtype):
    x = np.linspace(-9, 9, 70_000, dtype=dtype)
    value, slope = activations.gelu(np.append(x, np.array([-far, far, np.nan], dtype)))
    assert_identical([value[:-3], slope[:-3]], activations.gelu(x))
    assert_identical([value[-3:], slope[-3:]], np.array([[0, far, np.nan], [0, 1, np.nan]], dtype))
