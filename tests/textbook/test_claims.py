"""What the textbook's prose says, measured on the textbook."""

import math

import numpy as np
import pytest

from tinyres.textbook import __main__ as textbook
from tinyres.textbook import initializers
from tinyres.textbook.collapse import cosine_after_relu, mean_cosine
from tinyres.textbook.layers import SGD, Linear, Sequential
from tinyres.textbook.normalize import BatchNorm, LayerNorm
from tinyres.textbook.ops import cross_entropy, relu, sigmoid, tanh
from tinyres.textbook.residual import Residual
from tinyres.textbook.tensor import Tensor

noise = initializers.generator.standard_normal


@pytest.fixture(autouse=True)
def seeded_textbook():
    initializers.generator.bit_generator.state = np.random.PCG64(0).state


def square(array):
    return np.mean(array**2)


def alike(cosine, batch=64, width=256):
    """Examples of mean square 1 with that cosine between them."""
    return Tensor(cosine**0.5 * noise(width) + (1 - cosine) ** 0.5 * noise((batch, width)))


def layer(width, times=1.0):
    linear = Linear(width, width)
    linear.weight.array *= times
    return linear


def both_passes(layers, x):
    """The input and every output, after a backward pass from random gradients."""
    values = [x]
    for each in layers:
        values.append(each(values[-1]))
    values[-1].backward(noise(values[-1].shape))
    return values


def test_equal_weights_stay_copies():
    model = Sequential(Linear(3, 4), tanh, Linear(4, 4), tanh, Linear(4, 2))
    for linear in model.layers[::2]:
        linear.weight.array[...] = 0.3
    optimizer = SGD(model.parameters(), lr=0.5)
    for _ in range(10):
        optimizer.zero_grad()
        cross_entropy(model(Tensor(noise((8, 3)))), Tensor([0, 1] * 4)).backward()
        optimizer.step()
    for linear in model.layers[:3:2]:
        assert np.ptp(linear.weight.array, axis=0).max() < 1e-12
        assert abs(linear.weight.array - 0.3).max() > 1e-3  # though they did move


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_wrong_factor_compounds_in_dx_but_is_the_same_in_every_dw(factor):
    linears = [layer(128, factor**0.5) for _ in range(40)]
    values = both_passes([part for each in linears for part in (relu, each)], alike(0, 16, 128))
    assert 0.03 < square(values[-1].array) / factor**40 < 30
    assert 0.03 < square(values[0].grad) / factor**40 < 30
    sizes = [square(linear.weight.grad) for linear in linears]
    assert max(sizes) / min(sizes) < 100  # where ∂x's spans 10¹²
    assert 0.01 < sizes[20] / (16 * factor**39) < 100  # a sum over 16 examples


@pytest.mark.parametrize("times", [0.01, 1, 100])
def test_a_linear_map_keeps_the_cosine_and_layer_norm_does_too(times):
    x = alike(0.5)
    y = layer(256, times)(x)
    assert mean_cosine(y) == pytest.approx(mean_cosine(x), abs=0.06)
    assert mean_cosine(LayerNorm(256)(y)) == pytest.approx(mean_cosine(y), abs=0.01)


@pytest.mark.parametrize("cosine", [-0.8, 0, 0.5, 0.9])
def test_a_relu_keeps_half_of_the_agreements_and_no_disagreement(cosine):
    x = noise(200_000)
    pair = Tensor([x, cosine * x + math.sqrt(1 - cosine**2) * noise(x.shape)])
    agreements = np.maximum(pair.array.prod(axis=0), 0).mean()
    assert mean_cosine(pair) == pytest.approx(cosine, abs=0.01)
    assert mean_cosine(relu(pair)) == pytest.approx(agreements, abs=0.01)
    assert mean_cosine(relu(pair)) == pytest.approx(cosine_after_relu(cosine), abs=0.01)


def test_after_many_layers_the_cosine_is_44_over_their_square_from_1():
    cosine = 0
    for _ in range(3000):
        cosine = cosine_after_relu(cosine)
    assert (1 - cosine) * 3000**2 == pytest.approx(44, rel=0.02)


def test_narrow_layers_mostly_collapse_sooner():
    def gap():
        layers = [part for _ in range(40) for part in (relu, layer(32))]
        return 1 - mean_cosine(Sequential(*layers)(alike(0, 16, 32)))

    assert np.median([gap() for _ in range(9)]) < 1 - 0.982


def test_a_norm_repairs_dx_and_not_dw():
    def gradients(times):
        initializers.generator.bit_generator.state = np.random.PCG64(1).state
        linear = layer(16, times)
        x, _, y = both_passes([linear, BatchNorm(16)], alike(0, 8, 16))
        return y.array, x.grad, times * linear.weight.grad

    for right, too_large in zip(gradients(1), gradients(10), strict=True):
        np.testing.assert_allclose(too_large, right, atol=0.01)


def test_batch_norm_trades_the_cosine_for_a_growing_gradient():
    layers = [BatchNorm(512), relu, layer(512), BatchNorm(512)]
    _, before, _, mixed, after = both_passes(layers, alike(0.7, 256, 512))
    assert max(abs(mean_cosine(before)), abs(mean_cosine(after))) < 0.01
    assert mean_cosine(mixed) == pytest.approx(1 / math.pi, abs=0.04)
    share = square(mixed.array.mean(axis=0)) / square(mixed.array)
    assert share == pytest.approx(mean_cosine(mixed), abs=0.01)
    assert square(before.grad) == pytest.approx(square(mixed.grad), rel=0.05)
    assert math.sqrt(square(mixed.grad) / square(after.grad)) == pytest.approx(1.21, abs=0.02)
    assert round((1 - 1 / math.pi) ** -20, -3) == 2000


def test_batch_norm_rescues_a_sigmoid():
    layers = [part for _ in range(10) for part in (sigmoid, layer(64), BatchNorm(64))]
    values = both_passes(layers, alike(0, 64, 64))
    assert 0.5 < square(values[0].grad) / square(values[-1].grad) < 2


def branch(width, norm=False):
    first = [BatchNorm(width)] if norm else []
    return Sequential(*first, relu, layer(width), relu, layer(width))


@pytest.mark.parametrize("scale", [0.5, 1])
def test_a_block_takes_a_weighted_mean_of_two_cosines(scale):
    x, block = alike(0, 32, 512), Residual(branch(512), scale=scale)
    mean = (mean_cosine(x) + scale**2 * mean_cosine(block.branch(x))) / (1 + scale**2)
    assert mean_cosine(block(x)) == pytest.approx(mean, abs=0.04)
    assert square(block(x).array) == pytest.approx(1 + scale**2, rel=0.1)


@pytest.mark.parametrize("blocks", [4, 50])
def test_scaled_blocks_together_do_no_more_harm_than_one_plain_block(blocks):
    model = Sequential(*(Residual(branch(128), scale=blocks**-0.5) for _ in range(blocks)))
    y = model(alike(0, 32, 128))
    assert 0.2 < mean_cosine(y) < cosine_after_relu(cosine_after_relu(0))
    assert 2 < square(y.array) < 3.3


def test_with_a_norm_in_each_branch_the_mean_square_grows_to_about_b():
    model = Sequential(*(Residual(branch(128, norm=True)) for _ in range(20)))
    assert square(model(alike(0, 32, 128)).array) == pytest.approx(21, rel=0.25)


def test_a_step_for_one_example_moves_another_cosine_times_as_far():
    linear, pair = layer(256), alike(0.9, 2)
    before = linear(pair).array
    linear(Tensor(pair.array[:1])).backward(noise((1, 256)))
    SGD([linear.weight]).step()
    own, other = linear(pair).array - before
    np.testing.assert_allclose(other, mean_cosine(pair) * own, rtol=0.06)


def test_with_layer_norm_in_each_branch_the_cosine_rises_slowly():
    def cosine(blocks):
        branches = [Sequential(LayerNorm(64), branch(64)) for _ in range(blocks)]
        return mean_cosine(Sequential(*map(Residual, branches))(alike(0, 32, 64)))

    assert cosine(5) < cosine(50) < 0.9


def test_the_gradient_grows_as_the_signal_with_layer_norm_and_faster_with_batch_norm():
    def growth(name):
        x, *_, y = both_passes([textbook.BLOCKS[name](20) for _ in range(20)], alike(0, 64, 64))
        return square(x.grad) / square(y.grad)

    assert np.mean([growth("pre-norm") for _ in range(5)]) == pytest.approx(21, rel=0.25)
    assert growth("residual, BatchNorm") == pytest.approx(200, rel=0.4)


def test_the_jacobian_of_a_block_is_the_identity_plus_the_branch_s():
    def jacobian(block):  # of one example, repeated once for each output
        x = Tensor(np.tile([0.5, -1, 2], (3, 1)))
        block(x).backward(np.eye(3))
        return x.grad

    f = Sequential(tanh, layer(3))
    np.testing.assert_allclose(jacobian(Residual(f)), np.eye(3) + jacobian(f))


def test_post_norm_divides_the_skip_by_root_two():
    x = alike(0, 32, 512)
    y = LayerNorm(512)(Residual(branch(512))(x))
    assert np.mean(x.array * y.array) == pytest.approx(0.5**0.5, abs=0.03)


@pytest.mark.long
def test_at_100_layers_pre_norm_and_fixup_learn_and_post_norm_and_sigmoids_do_not(monkeypatch):
    def sigmoids(depth):
        return textbook.branch(initializers.kaiming_normal_, sigmoid, norm=True)

    monkeypatch.setitem(textbook.BLOCKS, "sigmoids", sigmoids)
    names = "pre-norm", "residual, Fixup", "post-norm", "sigmoids"
    scores = [textbook.train(textbook.network(name, 50), steps=60) for name in names]
    assert min(scores[:2]) > max(scores[2:]) + 0.1
