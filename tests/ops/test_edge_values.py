"""Kinks, ties, zeros, NaN, infinities and empty tensors, where random inputs never land.

Each row runs on PyTorch too, if it is installed, which shows that the expected numbers are its own.
"""

import math

import numpy as np
import pytest

import tinyres

nan, inf = math.nan, math.inf


@pytest.fixture(params=["tinyres", "torch"])
def T(request):
    return pytest.importorskip(request.param)


def evaluate(T, expression, x):
    """Rows are text so that each names its own test."""
    return eval(expression, {"T": T, "F": T.nn.functional, "t": T.tensor, "x": x, "inf": inf})


def assert_values(tensor, expected):
    assert tuple(tensor.shape) == np.shape(expected)
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=2e-5, atol=1e-30)


ONES = [[[1, 1], [1, 1]]]

# expression, x, its value, the gradient of its sum
ROWS = [
    ("x.relu()", [-1, 0, 2, nan, inf, -inf], [0, 0, 2, nan, inf, 0], [0, 0, 1, 1, 1, 0]),
    ("x.relu() * inf", [2], [inf], [inf]),
    ("F.leaky_relu(x)", [-1, 0, 2], [-0.01, 0, 2], [0.01, 0.01, 1]),
    ("x.abs()", [-2, 0, 3, nan], [2, 0, 3, nan], [-1, 0, 1, 0]),
    ("x.clamp(0, 1)", [-1, 0, 1, 2, nan], [0, 0, 1, 1, nan], [0, 1, 1, 0, 0]),
    ("x[0].clamp(min=x[1])", [1, 1], 1, [1, 0]),
    ("T.maximum(x[0], x[1])", [[1, 2, 3], [2, 2, 2]], [2, 2, 3], [[0, 0.5, 1], [1, 0.5, 0]]),
    ("T.max(x[0], x[1])", [nan, 1], nan, [1, 1]),
    ("T.min(x[0], x[1])", [[1, 2, 3], [2, 2, 2]], [1, 2, 2], [[1, 0.5, 0], [0, 0.5, 1]]),
    ("x.max()", [1, 2, 2], 2, [0, 0.5, 0.5]),
    ("x.amax(0)", [1, 2, 2], 2, [0, 0.5, 0.5]),
    ("x.min()", [1, 1, 2], 1, [0.5, 0.5, 0]),
    ("x.max()", [1, nan, 2], nan, [0, 1, 0]),
    ("x.max(0).values", [1, 2, 2], 2, [0, 1, 0]),
    ("x.min(0)[0]", [1, nan, 0], nan, [0, 1, 0]),
    ("x.topk(2).values", [[1, 3, 2], [6, 4, 5]], [[3, 2], [6, 5]], [[0, 1, 1], [1, 0, 1]]),
    ("F.max_pool2d(x, 2)", ONES, [[[1]]], [[[1, 0], [0, 0]]]),
    ("F.max_pool2d(x, 2)", [[[1, 2], [nan, 3]]], [[[nan]]], [[[0, 0], [1, 0]]]),
    ("F.max_pool2d(x, 3, 2, 1)", [[[-5]]], [[[-5]]], [[[1]]]),
    ("F.avg_pool2d(x, 2)", ONES, [[[1]]], [[[0.25, 0.25], [0.25, 0.25]]]),
    ("x.sigmoid()", [-1000, -100, 1000], [0, 0, 1], [0, 0, 0]),
    ("x.sigmoid()", [-inf, 0, inf], [0, 0.5, 1], [0, 0.25, 0]),
    ("x.tanh()", [1000, -inf], [1, -1], [0, 0]),
    ("x.exp()", [-1000, -inf], [0, 0], [0, 0]),
    ("F.gelu(x)", [-1e30, -100, 0, 100, 1e30], [0, 0, 0, 100, 1e30], [0, 0, 0.5, 1, 1]),
    ("F.gelu(x, approximate='tanh')", [-1e15, 0, 1e15], [0, 0, 1e15], [0, 0.5, 1]),
    ("x ** 0", [0, -2], [1, 1], [0, 0]),
    ("x ** 1", [0, -2], [0, -2], [1, 1]),
    ("x ** 2", [0, -2], [0, 4], [0, -4]),
    ("0 ** x", [2, 0], [0, 1], [0, 0]),
    ("t(1e-20) / x", [1e-25], [1e5], [-1e30]),
    ("x.log_softmax(0)", [1e8, 1e8], [-0.693147] * 2, [0, 0]),
    ("x.log_softmax(0)[1]", [1000, 0], -1000, [-1, 1]),
    ("x.softmax(0)", [1000, -inf, 1000], [0.5, 0, 0.5], [0, 0, 0]),
    ("x.norm()", [0, 0], 0, [0, 0]),
    ("x.norm(dim=1)", [[3, 4]], [5], [[0.6, 0.8]]),
    ("x.norm(3)", [0, 0], 0, [0, 0]),
    ("x.norm('fro')", [3, -4], 5, [0.6, -0.8]),
    ("x.norm(inf)", [3, -3], 3, [0.5, -0.5]),
    ("x.std()", [1, 1], 0, [0, 0]),
    ("x.var()", [40000, 40001], 0.5, [-1, 1]),
    ("x[[0, 0]].sum()", [1], 2, [2]),
    ("x[[]]", [1, 2], [], [0, 0]),
    ("x[x > 5].sum()", [1, 2], 0, [0, 0]),
    ("x[0, :, [1, 0, 1]]", [[[1, 2], [3, 4]]], [[2, 1, 2], [4, 3, 4]], [[[1, 2], [1, 2]]]),
    ("x[t(0), :, [1]]", [[[1, 2], [3, 4]]], [[2], [4]], [[[0, 1], [0, 1]]]),
    ("x[None, 0, ..., [1]]", [[[1, 2], [3, 4]]], [[[2], [4]]], [[[0, 1], [0, 1]]]),
    ("x[t([[True, False]]), 1]", [[[1, 2], [3, 4]]], [2], [[[0, 1], [0, 0]]]),
    ("x.sum(axis=0, keepdims=True)", [1, 2], [3], [1, 1]),
    ("T.cat([x, x], axis=0)", [1], [1, 1], [2]),
    ("T.where(x > 0, x, -inf)", [1, -1], [1, -inf], [1, 0]),
    ("T.where(x > 0, x, 0) * inf", [1], [inf], [inf]),
    ("t([[1., 2, 3], [4, 5, 6]]) * x", [[1], [1]], [[1, 2, 3], [4, 5, 6]], [[6], [15]]),
    ("(x @ t([5., 6])) * t([1, 2])", [[1, 2], [3, 4]], [17, 78], [[5, 6], [10, 12]]),
    ("(t([[1., 2], [3, 4]]) @ x) * t([1, 2])", [5, 6], [17, 78], [7, 10]),
    ("F.embedding(t([0, 1, 1]), x, padding_idx=0)", [[5], [6]], [[5], [6], [6]], [[0], [2]]),
    ("F.embedding(t([0, 1, 1]), x, padding_idx=-1)", [[5], [6]], [[5], [6], [6]], [[1], [0]]),
    ("F.linear(t([[1.], [2]]), t([[1.]]), x)", [[5], [6]], [[6], [8]], [[1], [1]]),
    ("F.cross_entropy(x, t([1]))", [[1000, 0]], 1000, [[1, -1]]),
    ("F.cross_entropy(x, t([0]))", [[0, -inf]], 0, [[0, 0]]),
    ("F.cross_entropy(x, t([0]), label_smoothing=1.)", [[0, 0]], 0.693147, [[0, 0]]),
    ("F.nll_loss(x, t([0, -100]))", [[-2], [-inf]], 2, [[-1], [0]]),
    ("F.nll_loss(x, t([1], dtype=T.uint8))", [[-2, -3]], 3, [[0, -1]]),
    ("F.binary_cross_entropy_with_logits(x, t([0., 1]))", [1000, -1000], 1000, [0.5, -0.5]),
    ("F.binary_cross_entropy_with_logits(x, t([1.]))", [0], 0.693147, [-0.5]),
    ("F.layer_norm(x, (2,))", [3, 3], [0, 0], [0, 0]),
    ("F.dropout(x, 1.0)", [1, 2], [0, 0], [0, 0]),
    ("F.dropout(x, 0.0) + F.dropout(x, training=False)", [1, 2], [2, 4], [2, 2]),
    ("F.embedding(t([[0, 1]]), x, padding_idx=0)", [[5], [6]], [[[5], [6]]], [[0], [1]]),
    ("F.adaptive_avg_pool2d(x, (1, 2))", ONES, [[[1, 1]]], [[[0.5, 0.5], [0.5, 0.5]]]),
    ("F.adaptive_avg_pool2d(x, (2, 1))", ONES, [[[1], [1]]], [[[0.5, 0.5], [0.5, 0.5]]]),
    ("F.embedding(t([0, 1]), x, padding_idx=-2)", [[5], [6]], [[5], [6]], [[0], [1]]),
    ("F.pad(x, (-1, -1))", [1, 2], [], [0, 0]),
    ("x.topk(1).values", [[[1, 2], [4, 3]]], [[[2], [4]]], [[[0, 1], [1, 0]]]),
    ("T.cat([x, x])", [[1]], [[1], [1]], [[2]]),
    ("x.double().float()", [1], [1], [1]),
]


@pytest.mark.parametrize(("expression", "x", "value", "gradient"), ROWS)
def test_value_and_gradient(T, expression, x, value, gradient):
    x = T.tensor(x, dtype=T.float32, requires_grad=True)
    y = evaluate(T, expression, x)
    assert y.dtype == T.float32
    assert_values(y, value)
    y.backward(T.ones_like(y))
    assert_values(x.grad, gradient)


STANDARD = [-1.341635, -0.447212, 0.447212, 1.341635]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("F.layer_norm(t([40000., 40001, 40002, 40003]), (4,))", STANDARD),
        ("F.layer_norm(t([0, 0.002]), (2,))", [-0.301511, 0.301511]),
        ("F.group_norm(t([[0, 0.002]]), 1)", [[-0.301511, 0.301511]]),
        ("F.batch_norm(t([[0], [0.002]]), None, None, training=True)", [[-0.301511], [0.301511]]),
        ("F.batch_norm(t([[3.], [5.]]), t([1.]), t([4.]))", [[1], [2]]),
        ("F.binary_cross_entropy_with_logits(t([20.]), t([1.]))", 2.061154e-9),
        ("t([[100., -100]]).expand(10**6, 2).contiguous().std(0)", [0, 0]),
        ("F.conv2d(t([[[1., 2], [3, 4]]]), T.ones(1, 1, 1, 2))", [[[3], [7]]]),
        ("F.interpolate(t([[[[1., 2]]]]), size=(1, 3))", [[[[1, 1, 2]]]]),
        ("F.interpolate(t([[[[1., 2, 3]]]]), scale_factor=1.2)", [[[[1, 2, 3]]]]),
        ("F.interpolate(t([[[[1., 2]]]]), scale_factor=(1, 2.4))", [[[[1, 1, 2, 2]]]]),
        ("F.interpolate(T.arange(16.).view(1, 1, 1, 16), None, (1, 2.2))[0, 0, 0, 33]", 15),
        ("T.eye(2, 3)", [[1, 0, 0], [0, 1, 0]]),
        ("T.linspace(0, 1, 3) + T.arange(3) + T.arange(1, 6, 2)", [1, 4.5, 8]),
        ("T.minimum(t([1, 5], dtype=T.uint8), t([0, 7], dtype=T.uint8))", [0, 5]),
        ("t([[1, 5], [7, 2]]).max(1).indices", [1, 0]),
        ("t([[1, 5], [7, 2]]).argmax()", 2),
        ("t([[1, 5], [7, 2]]).argmin(axis=0)", [0, 1]),
        ("t([[1, 5], [7, 2]]).argmax(0)", [1, 0]),
        ("t([1, 5, 3]).topk(0, 0, True, True).indices", []),
        ("t([[1, 0], [1, 1]]).all(1)", [False, True]),
        ("t([[1, 0], [0, 0]]).any(1)", [True, False]),
        ("T.stack([x < 2, x <= 2, x > 2, x >= 2]).sum(1)", [1, 2, 1, 2]),
        ("T.stack([(x == 2) | (x == 3), (x != 1) & ~(x == 3)])", [[0, 1, 1], [0, 1, 0]]),
        ("t([1, inf]).isfinite()", [True, False]),
        ("t([128], dtype=T.uint8) / 256", [0.5]),
        ("t([255, 255], dtype=T.uint8).sum()", 510),
        ("t([t(1.), t(2.)])", [1, 2]),
    ],
)
def test_value(T, expression, value):
    assert_values(evaluate(T, expression, T.tensor([1, 2, 3])), value)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("x * 2 + 0.5", "float32"),
        ("x * (x > 0) / 0.5", "float32"),
        ("(x > 0) / 0.5", "float32"),
        ("x.sum() / (x > 0).sum()", "float32"),
        ("x * t([2])", "float32"),
        ("x * t(2., dtype=T.float64)", "float32"),
        ("t(2., dtype=T.float64) * x", "float32"),
        ("x * t([2.], dtype=T.float64)", "float64"),
        ("x[0] * t(2., dtype=T.float64)", "float64"),
        ("t([2]) * t(2., dtype=T.float64)", "float64"),
        ("T.cat([x, x.double()])", "float64"),
        ("T.cat([t([1]), x])", "float32"),
        ("T.where(x > 0, 1, 0.5)", "float32"),
        ("t([2]).masked_fill(x > 0, 1.)", "int64"),
        ("t([2]).clamp(0.5)", "float32"),
        ("t([2]) / t([2])", "float32"),
        ("1 / t([2])", "float32"),
        ("t([2]) * 0.5", "float32"),
        ("t([2]) ** 2", "int64"),
        ("t([True]) + 1", "int64"),
        ("t([True]) * True", "bool"),
        ("t([2], dtype=T.int32) + 1", "int32"),
        ("t([2], dtype=T.int32) + t([2], dtype=T.uint8)", "int32"),
        ("t([True]).sum()", "int64"),
        ("T.zeros_like(x.double(), dtype=None)", "float64"),
        ("T.full((2,), 1)", "int64"),
        ("T.arange(2.)", "float32"),
        ("x.to(t([1]))", "int64"),
        *((f"t([2]).{name}()", "float32") for name in ("exp", "log", "sqrt", "sin", "cos", "tanh")),
        ("t([2]).sigmoid()", "float32"),
    ],
)
def test_dtype(T, expression, dtype):
    x = T.ones(1, requires_grad=True)
    y = evaluate(T, expression, x)
    assert y.dtype == getattr(T, dtype)
    if y.requires_grad:
        y.sum().backward()
        assert x.grad.dtype == T.float32


@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("x.relu().sum(0)", (2, 4, 4)),
        ("x.flatten(1).log_softmax(1)", (0, 32)),
        ("x.amax(1)", (0, 4, 4)),
        ("x.max(1).values", (0, 4, 4)),
        ("T.cat(x.split(2) + x.chunk(2))", (0, 2, 4, 4)),
        ("F.linear(x, T.ones(3, 4, requires_grad=True), T.ones(3))", (0, 2, 4, 3)),
        ("F.conv2d(x, T.ones(3, 2, 3, 3, requires_grad=True), T.ones(3))", (0, 3, 2, 2)),
        ("F.max_pool2d(x, 3, 2, 1)", (0, 2, 2, 2)),
        ("F.avg_pool2d(x, 2)", (0, 2, 2, 2)),
        ("F.adaptive_avg_pool2d(x, 3)", (0, 2, 3, 3)),
        ("F.layer_norm(x, (4,), T.ones(4), T.ones(4))", (0, 2, 4, 4)),
        ("F.group_norm(x, 2)", (0, 2, 4, 4)),
        ("F.batch_norm(x, T.zeros(2), T.ones(2))", (0, 2, 4, 4)),
        ("F.dropout(F.gelu(x))", (0, 2, 4, 4)),
        ("F.scaled_dot_product_attention(x, x, x, is_causal=True)", (0, 2, 4, 4)),
        ("F.cross_entropy(x.flatten(1), T.zeros(0).long(), reduction='sum')", ()),
    ],
)
def test_an_empty_batch(T, expression, shape):
    x = T.zeros(0, 2, 4, 4, requires_grad=True)
    y = evaluate(T, expression, x)
    assert y.shape == shape
    assert y.sum().item() == 0
    y.sum().backward()
    assert x.grad.shape == x.shape


def test_a_query_that_may_look_nowhere_gets_zeros(T):
    q, v = T.ones(2, 1, requires_grad=True), T.tensor([[1.0], [3.0]], requires_grad=True)
    keep = T.tensor([[True, False], [False, False]])
    y = T.nn.functional.scaled_dot_product_attention(q, q, v, keep)
    y.sum().backward()
    assert (y.tolist(), q.grad.tolist(), v.grad.tolist()) == ([[1], [0]], [[0], [0]], [[1], [0]])


def test_only_the_blind_queries_of_a_batch_get_zeros(T):
    q, v = T.ones(1, 2, 1), T.tensor([[[1.0], [3.0]]])
    keep = T.tensor([[[False, False], [False, True]]])
    assert T.nn.functional.scaled_dot_product_attention(q, q, v, keep).tolist() == [[[0], [3]]]


def test_batch_norm_updates_its_running_statistics(T):
    mean, variance = T.zeros(1), T.ones(1)
    y = T.nn.functional.batch_norm(T.tensor([[1.0], [3.0]]), mean, variance, training=True)
    assert_values(y, [[-0.999995], [0.999995]])
    assert_values(T.cat([mean, variance]), [0.2, 1.1])
    T.nn.functional.batch_norm(T.tensor([[1.0], [3.0], [5.0]]), mean, variance, None, None, True, 1)
    assert_values(T.cat([mean, variance]), [3, 4])


def test_an_infinite_gradient_stops_where_the_slope_is_zero(T):
    x = T.tensor([-1.0, 1.0], requires_grad=True)
    x.relu().backward(T.tensor([inf, inf]))
    assert x.grad.tolist() == [0, inf]


def test_an_even_kernel_puts_the_odd_pixel_of_same_padding_at_the_end():
    F = tinyres.nn.functional
    x = tinyres.randn(1, 1, 4, 5)
    for kernel in ((2, 1), (1, 2), (4, 3), (3, 4)):
        border = [amount for size in kernel[::-1] for amount in ((size - 1) // 2, size // 2)]
        weight = tinyres.randn(1, 1, *kernel)
        expected = F.conv2d(F.pad(x, border), weight).numpy()
        assert_values(F.conv2d(x, weight, padding="same"), expected)


@pytest.mark.parametrize("p", [None, 0.1, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    count, share = 20_000, p or 0.5
    y = tinyres.nn.functional.dropout(tinyres.ones(count), *([p] if p else [])).numpy()
    assert abs((y == 0).mean() - share) < 5 * math.sqrt(share * (1 - share) / count)
    np.testing.assert_allclose(y[y != 0], 1 / (1 - share), rtol=1e-6)


def test_a_uint8_index_is_a_mask():
    x, mask = tinyres.tensor([10.0, 20, 30]), tinyres.tensor([0, 0, 255], dtype=tinyres.uint8)
    assert x[mask].tolist() == x[mask.numpy()].tolist() == [30]
    x[mask] = 0
    assert x.tolist() == [10, 20, 0]
    with pytest.raises(IndexError, match=r"uint8 index is a mask.*long"):
        x[mask[:2]]


@pytest.mark.parametrize(
    "name", ["elu", "selu", "celu", "silu", "gelu", "softplus", "logsigmoid", "sigmoid"]
)
def test_a_slope_keeps_its_digits_far_below_zero(name):
    def slopes(dtype):
        x = tinyres.linspace(-12 if name == "gelu" else -60, -3, 58, dtype=dtype).requires_grad_()
        getattr(tinyres.nn.functional, name)(x).sum().backward()
        return x.grad.numpy()

    assert slopes(tinyres.float32).all()
    np.testing.assert_allclose(slopes(tinyres.float32), slopes(tinyres.float64), rtol=1e-4)
