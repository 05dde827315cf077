"""Each initializer on one tensor: its variance, its distribution and its bounds."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyres
from tinyres import nn
from tinyres.nn import functional as F
from tinyres.nn import init

TRUNCATED_STD = 0.87962566103423978  # of a standard normal cut at ±2

shapes = st.lists(st.integers(1, 6), min_size=2, max_size=5).map(tuple)


def filled(rule, shape, *args, **options):
    """Starts from NaN, so that an entry that is skipped shows."""
    weight = nn.Parameter(tinyres.full(shape, math.nan, dtype=tinyres.float64))
    assert rule(weight, *args, **options) is weight
    return weight.array


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def cut_normal_cdf(x, low, high):
    return (normal_cdf(x) - normal_cdf(low)) / (normal_cdf(high) - normal_cdf(low))


def assert_follows(values, cdf):
    """Kolmogorov and Smirnov: a true sample strays by 2.3/√N once in 20,000 times."""
    expected = cdf(np.sort(values, axis=None))
    steps = np.arange(values.size) / values.size
    assert np.abs(expected - steps).max() < 2.3 / math.sqrt(values.size)


# At variance 1: the cumulative distribution, the bound, and the fourth moment.
DISTRIBUTIONS = {
    "normal": (normal_cdf, math.inf, 3),
    "uniform": (lambda x: (x / math.sqrt(3) + 1) / 2, math.sqrt(3), 1.8),
    "truncated": (lambda x: cut_normal_cdf(x * TRUNCATED_STD, -2, 2), 2 / TRUNCATED_STD, 2.37),
}

# The rule, its options, its distribution, and its variance from (fan_in, fan_out).
RULES = [
    (init.lecun_normal_, {}, "normal", lambda i, o: 1 / i),
    (init.lecun_uniform_, {}, "uniform", lambda i, o: 1 / i),
    (init.layer_default_, {}, "uniform", lambda i, o: 1 / (3 * i)),
    (init.variance_scaling_, {}, "truncated", lambda i, o: 1 / i),
    (init.variance_scaling_, {"scale": 3, "mode": "fan_out"}, "truncated", lambda i, o: 3 / o),
    (init.variance_scaling_, {"mode": "fan_avg"}, "truncated", lambda i, o: 2 / (i + o)),
    (init.variance_scaling_, {"scale": 5, "distribution": "normal"}, "normal", lambda i, o: 5 / i),
    (init.variance_scaling_, {"distribution": "uniform"}, "uniform", lambda i, o: 1 / i),
    (init.normal_, {}, "normal", lambda i, o: 1),
    (init.normal_, {"std": 0.01}, "normal", lambda i, o: 1e-4),
]
for kind in ("normal", "uniform"):
    xavier, kaiming = getattr(init, f"xavier_{kind}_"), getattr(init, f"kaiming_{kind}_")
    RULES += [
        (xavier, {}, kind, lambda i, o: 2 / (i + o)),
        (xavier, {"gain": 3}, kind, lambda i, o: 18 / (i + o)),
        (kaiming, {}, kind, lambda i, o: 2 / i),
        (kaiming, {"mode": "fan_out"}, kind, lambda i, o: 2 / o),
        (kaiming, {"a": 0.5}, kind, lambda i, o: 2 / (1.25 * i)),
        (kaiming, {"nonlinearity": "relu"}, kind, lambda i, o: 2 / i),
        (kaiming, {"nonlinearity": "tanh"}, kind, lambda i, o: 25 / (9 * i)),
        (kaiming, {"nonlinearity": "linear"}, kind, lambda i, o: 1 / i),
    ]
every_rule = pytest.mark.parametrize(
    ("rule", "options", "kind", "variance"),
    RULES,
    ids=[f"{rule.__name__}{list(options.values())}" for rule, options, *_ in RULES],
)


@every_rule
def test_variance_distribution_and_bounds(rule, options, kind, variance):
    cdf, bound, fourth_moment = DISTRIBUTIONS[kind]
    z = filled(rule, (100, 40, 3, 2), **options) / math.sqrt(variance(240, 600))
    assert abs(z.mean()) < 4 / math.sqrt(z.size)
    assert abs(np.mean(z**2) - 1) < 4 * math.sqrt((fourth_moment - 1) / z.size)
    assert min(0.99 * bound, 3.5) < z.max() <= bound
    assert min(0.99 * bound, 3.5) < -z.min() <= bound
    assert_follows(z, cdf)


@every_rule
@pytest.mark.parametrize("shape", [(1, 1), (7, 2), (2, 5, 3), (4, 3, 2, 5)])
def test_variance_is_exactly_the_formula(rule, options, kind, variance, shape):
    """From one seed, a rule gives the unit-variance draw times √Var, with no sampling error."""
    bound = DISTRIBUTIONS[kind][1]
    with tinyres.fork_rng():
        if kind == "uniform":
            unit = filled(init.uniform_, shape, -bound, bound)
        elif kind == "truncated":
            unit = filled(init.trunc_normal_, shape) / TRUNCATED_STD
        else:
            unit = tinyres.randn(shape, dtype=tinyres.float64).array
    taps = math.prod(shape[2:])
    std = math.sqrt(variance(shape[1] * taps, shape[0] * taps))
    np.testing.assert_allclose(filled(rule, shape, **options), std * unit, rtol=1e-9)


@pytest.mark.parametrize(
    ("shape", "expected"), [((16, 8, 3, 3), (72, 144)), ((5, 2), (2, 5)), ((4, 3, 7), (21, 28))]
)
def test_fans(shape, expected):
    assert init.fans(tinyres.zeros(shape)) == expected


def test_gains():
    for name in ("linear", "conv1d", "conv2d", "conv3d", "sigmoid"):
        assert init.calculate_gain(name) == 1
    assert init.calculate_gain("tanh") == 5 / 3
    assert init.calculate_gain("relu") == init.calculate_gain("relu", 0.5) == math.sqrt(2)
    assert init.calculate_gain("leaky_relu") == pytest.approx(math.sqrt(2 / 1.0001), rel=1e-12)
    assert init.calculate_gain("leaky_relu", 0) == math.sqrt(2)
    assert init.calculate_gain("leaky_relu", 3) == pytest.approx(math.sqrt(0.2), rel=1e-12)


@pytest.mark.parametrize("make", [lambda: nn.Linear(12, 4000), lambda: nn.Conv2d(3, 4000, 2)])
def test_a_layer_starts_with_a_sixth_of_kaiming_in_weights_and_biases(make):
    layer = make()
    for values in (layer.weight.array, layer.bias.array):
        assert_follows(values * math.sqrt(3 * 12), DISTRIBUTIONS["uniform"][0])


def test_plain_draws_take_their_mean_and_range():
    shape = (100, 100)
    assert_follows(filled(init.normal_, shape, 3, 2), lambda x: normal_cdf((x - 3) / 2))
    assert_follows(filled(init.uniform_, shape), lambda x: x)
    assert_follows(filled(init.uniform_, shape, -1, 4), lambda x: (x + 1) / 5)


@pytest.mark.parametrize(
    ("mean", "std", "a", "b"), [(0, 1, -2, 2), (0, 0.02, -2, 2), (3, 2, 2, 8), (-1, 3, 5, 9)]
)
def test_trunc_normal_has_absolute_bounds_and_no_correction(mean, std, a, b):
    values = filled(init.trunc_normal_, (80, 50), mean, std, a, b)
    assert a <= values.min() and values.max() <= b
    assert_follows(
        (values - mean) / std, lambda z: cut_normal_cdf(z, *np.subtract([a, b], mean) / std)
    )


def test_constants():
    assert (filled(init.zeros_, (2, 3)) == 0).all()
    assert (filled(init.ones_, (3,)) == 1).all()
    assert filled(init.constant_, (), -2.5) == -2.5
    assert (filled(init.trunc_normal_, (3,), 0.5, 0) == 0.5).all()
    assert (filled(init.variance_scaling_, (2, 3), 0) == 0).all()
    assert filled(init.kaiming_normal_, (3, 0)).shape == (3, 0)


@given(shapes, st.sampled_from([None, 0.5, 3]))
def test_orthogonal_has_all_singular_values_at_the_gain(shape, gain):
    weight = filled(init.orthogonal_, shape, *[gain] if gain else [])
    singular_values = np.linalg.svd(weight.reshape(shape[0], -1), compute_uv=False)
    np.testing.assert_allclose(singular_values, gain or 1)


def test_orthogonal_prefers_no_direction():
    """Each entry of a uniformly drawn 3×3 orthogonal matrix is uniform on ±1. Bare QR's is not."""
    draws = np.array([filled(init.orthogonal_, (3, 3)) for _ in range(500)])
    for entry in draws.reshape(500, 9).T:
        assert_follows(entry, lambda x: (x + 1) / 2)


@given(shapes, st.sampled_from([None, 2]))
def test_delta_orthogonal_is_orthogonal_at_the_centre_and_zero_elsewhere(shape, gain):
    shape = (*sorted(shape[:2], reverse=len(shape) > 2), *shape[2:])
    weight = filled(init.delta_orthogonal_, shape, *[gain] if gain else [])
    centre = (..., *(size // 2 for size in shape[2:]))
    np.testing.assert_allclose(np.linalg.svd(weight[centre], compute_uv=False), gain or 1)
    weight[centre] = 0
    assert not weight.any()


@given(st.integers(1, 40), st.integers(1, 9), st.floats(0, 1))
def test_sparse_leaves_each_input_the_same_number_of_weights(outputs, inputs, sparsity):
    zeros = (filled(init.sparse_, (outputs, inputs), sparsity) == 0).sum(axis=0)
    assert zeros.tolist() == [math.ceil(sparsity * outputs)] * inputs


@given(st.integers(1, 4), st.integers(0, 2), st.integers(1, 3), st.sampled_from([1, 3, 5]))
def test_dirac_passes_each_group_s_input_on(channels, more, groups, size):
    conv = nn.Conv2d(channels * groups, (channels + more) * groups, (size, 3), 1, "same", 1, groups)
    init.zeros_(conv.bias)
    assert init.dirac_(conv.weight, *[groups] if groups > 1 else []) is conv.weight
    x = tinyres.randn(2, groups, channels, 4, 5)
    expected = F.pad(x, (0, 0, 0, 0, 0, more)).flatten(1, 2)
    np.testing.assert_array_equal(conv(x.flatten(1, 2)).array, expected.array)


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)])
def test_eye(shape):
    np.testing.assert_array_equal(filled(init.eye_, shape), np.eye(*shape))


@pytest.mark.parametrize("rule", [init.kaiming_normal_, init.orthogonal_, init.delta_orthogonal_])
def test_a_rule_writes_in_place_and_one_seed_serves_both_dtypes(rule):
    with tinyres.fork_rng():
        wide = filled(rule, (4, 3, 2))
    weight = nn.Parameter(tinyres.zeros(4, 3, 2))
    memory, loss = weight.array, (weight * weight).sum()
    rule(weight)
    assert weight.array is memory and weight.requires_grad and weight.is_leaf
    np.testing.assert_array_equal(memory, wide.astype(np.float32))
    with pytest.raises(RuntimeError, match="overwritten"):
        loss.backward()


@pytest.mark.parametrize(
    ("rule", "shape", "options", "message"),
    [
        (init.xavier_normal_, (3,), {}, r"fans expects .* \(3,\)"),
        (init.orthogonal_, (3,), {}, "fans expects"),
        (init.kaiming_normal_, (3, 3), {"mode": "in"}, "mode must be"),
        (init.kaiming_normal_, (3, 3), {"nonlinearity": "gelu"}, "no gain for 'gelu'"),
        (init.variance_scaling_, (3, 3), {"distribution": "cauchy"}, "not 'cauchy'"),
        (init.variance_scaling_, (3, 3), {"scale": -0.5}, "0 or more, not -0.5"),
        (init.variance_scaling_, (3, 3), {"scale": math.nan}, "0 or more, not nan"),
        (init.trunc_normal_, (3,), {"a": 1, "b": -1}, "hardly ever"),
        (init.trunc_normal_, (3,), {"mean": 9, "std": 2}, "hardly ever"),
        (init.eye_, (3, 3, 3), {}, "use dirac_"),
        (init.dirac_, (3, 3), {}, "for kernels"),
        (init.dirac_, (3, 3, 3), {"groups": 2}, "2 groups"),
        (init.dirac_, (3, 3, 3), {"groups": 0}, "0 groups"),
        (init.delta_orthogonal_, (3,), {}, "for kernels"),
        (init.delta_orthogonal_, (2, 3, 3, 3), {}, "more inputs than outputs"),
        (init.sparse_, (2, 3, 3), {"sparsity": 0.5}, "out, in"),
        (init.sparse_, (2, 3), {"sparsity": 90}, "between 0 and 1"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(rule, shape, options, message):
    weight = tinyres.ones(shape)
    with pytest.raises(ValueError, match=message):
        rule(weight, **options)
    assert (weight == 1).all()
