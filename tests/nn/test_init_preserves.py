"""Each initializer keeps the mean square that it promises to, in both engines, for any layer.

A layer is y = W·f(z), with f a leaky ReLU of some slope (1 is no activation). Nothing here knows a
fan or a variance: it sends noise through forward and backward, and measures what comes out.
"""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tinyres
from tinyres.nn import functional as F
from tinyres.nn import init
from tinyres.textbook import conv, initializers, ops
from tinyres.textbook.tensor import Tensor

UNITS = 400  # measured on each side, over several draws. That leaves a noise of about 3%
ONE = pytest.approx(1, abs=0.15)


class Layer(NamedTuple):
    outputs: int
    inputs: int
    kernel: tuple[int, ...]
    slope: float
    mode: str
    distribution: str
    seed: int


def layers(kind):
    widths, sides = st.integers(16, 96), st.integers(1, 3)
    return st.builds(
        Layer,
        outputs=widths,
        inputs=widths,
        kernel=st.tuples(sides, sides) if kind == "conv" else st.just(()),
        slope=st.floats(0, 1),
        mode=st.sampled_from(["fan_in", "fan_out"]),
        distribution=st.sampled_from(["normal", "uniform"]),
        seed=st.integers(0, 1000),
    )


def through_full(fill, weight, z, slope, grad):
    weight, z = tinyres.tensor(weight), tinyres.tensor(z, requires_grad=True)
    fill(weight)
    y = (F.linear if z.ndim == 2 else F.conv2d)(F.leaky_relu(z, slope), weight)
    y.backward(tinyres.tensor(grad))
    return y.array, z.grad.array


def through_textbook(fill, weight, z, slope, grad):
    weight, z = Tensor(weight), Tensor(z)
    fill(weight)
    x = ops.relu(z) * (1 - slope) + z * slope
    y = (ops.linear if len(z.shape) == 2 else conv.conv2d)(x, weight)
    y.backward(grad)
    return y.array, z.grad


def factors(through, fill, layer):
    """What the layer multiplies the mean square by, forward and backward."""
    tinyres.manual_seed(layer.seed)
    initializers.generator.bit_generator.state = np.random.PCG64(layer.seed).state
    noise = np.random.default_rng(layer.seed + 1).standard_normal
    weight = np.zeros((layer.outputs, layer.inputs, *layer.kernel))
    z_shape = (32, layer.inputs, *layer.kernel)  # one patch: every tap sees a pixel of its own
    y_shape = (32, layer.outputs, *(1 for _ in layer.kernel))
    measured = []
    for _ in range(math.ceil(UNITS / min(layer.inputs, layer.outputs))):
        y, grad = through(fill, weight, noise(z_shape), layer.slope, noise(y_shape))
        # Inside an image, a pixel collects a share from each place in the patch.
        measured.append([np.mean(y**2), np.mean(grad**2) * math.prod(layer.kernel)])
    return np.mean(measured, axis=0)


# What each family promises. `rule(weight, layer)` fills the weight.


def kaiming(through, rule, layer):
    forward, backward = factors(through, lambda weight: rule(weight, layer), layer)
    assert (forward if layer.mode == "fan_in" else backward) == ONE


def lecun(through, rule, layer):
    kaiming(through, rule, layer._replace(slope=1))


def xavier(through, rule, layer):
    """Both are kept if the widths are equal. If not, the mean of the two factors is 1."""
    layer = layer._replace(slope=1)
    forward, backward = factors(through, lambda weight: rule(weight, layer), layer)
    assert (forward + backward) / 2 == ONE


def orthogonal(through, rule, layer):
    """A layer that does not widen keeps the signal, and one that does not narrow, the gradient."""
    if layer.kernel and layer.outputs > layer.inputs:  # more filters would return more gradient
        layer = layer._replace(outputs=layer.inputs)
    forward, backward = factors(through, lambda weight: rule(weight, layer), layer)
    assert layer.outputs > layer.inputs or forward == ONE
    assert layer.outputs < layer.inputs or backward == ONE


def right_rule(module, promise):
    def rule(weight, layer):
        name = f"{promise.__name__}_{layer.distribution}_"
        if promise is orthogonal:
            module.orthogonal_(weight, math.sqrt(2 / (1 + layer.slope**2)))
        elif promise is kaiming:
            getattr(module, name)(weight, layer.slope, layer.mode)
        elif promise is xavier or layer.mode == "fan_in":
            getattr(module, name)(weight)
        elif module is init:  # its LeCun has no mode
            init.variance_scaling_(weight, 1, "fan_out", layer.distribution)
        else:
            getattr(module, name)(weight, "fan_out")

    return rule


def check(promise, through, rule, kind):
    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(layers(kind))
    def holds(layer):
        promise(through, rule, layer)

    holds()


both_engines = pytest.mark.parametrize(
    ("module", "through"),
    [(init, through_full), (initializers, through_textbook)],
    ids=["full", "textbook"],
)


@both_engines
@pytest.mark.parametrize("kind", ["dense", pytest.param("conv", marks=pytest.mark.long)])
@pytest.mark.parametrize("promise", [lecun, xavier, kaiming, orthogonal])
def test_an_initializer_keeps_its_promise(promise, kind, module, through):
    check(promise, through, right_rule(module, promise), kind)


@given(layers("dense"), st.floats(0, 0.8))
def test_sparse_keeps_the_gradient_if_its_std_counts_the_weights_that_are_left(layer, sparsity):
    left = layer.outputs - math.ceil(sparsity * layer.outputs)
    std = math.sqrt(2 / (1 + layer.slope**2) / left)
    forward, backward = factors(through_full, lambda w: init.sparse_(w, sparsity, std), layer)
    assert backward == ONE and forward * layer.outputs / layer.inputs == ONE


# Each mistake, as the factor by which it gets the variance v wrong.
MISTAKES = {
    "σ for σ²": lambda layer, v: v,
    "no kernel area": lambda layer, v: math.prod(layer.kernel),
    "the other fan": lambda layer, v: (
        (layer.inputs / layer.outputs) ** (1 if layer.mode == "fan_in" else -1)
    ),
    "fan_in alone": lambda layer, v: (layer.inputs + layer.outputs) / (2 * layer.inputs),
    "no 2": lambda layer, v: 1 / 2,
    "a 2 too many": lambda layer, v: 2,
    "no slope": lambda layer, v: 1 + layer.slope**2,
    "no 3 in the uniform bound": lambda layer, v: 1 / 3 if layer.distribution == "uniform" else 1,
    "the gain squared": lambda layer, v: 2 / (1 + layer.slope**2),
}
COMMON = ["σ for σ²", "no kernel area", "no 3 in the uniform bound"]
WRONG = {
    lecun: [*COMMON, "the other fan", "a 2 too many"],
    xavier: [*COMMON, "fan_in alone", "no 2"],
    kaiming: [*COMMON, "the other fan", "no 2", "no slope"],
    orthogonal: ["no 2", "no slope", "the gain squared"],
}


@both_engines
@pytest.mark.parametrize(
    ("promise", "mistake"), [(promise, each) for promise in WRONG for each in WRONG[promise]]
)
def test_a_wrong_formula_breaks_the_promise(promise, mistake, module, through):
    def rule(weight, layer):
        right_rule(module, promise)(weight, layer)
        weight.array[...] *= math.sqrt(MISTAKES[mistake](layer, np.mean(weight.array**2)))

    with pytest.raises(AssertionError):
        check(promise, through, rule, "conv" if mistake == "no kernel area" else "dense")
