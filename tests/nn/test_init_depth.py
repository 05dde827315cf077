"""Do the initializers keep the signal through many layers, forward and backward?

q is the second moment of the activations and g that of their gradients. At a finite width n, each
layer multiplies both by a random factor of relative variance c/n. With a leaky slope a,
c = 6·(1 + a⁴)/(1 + a²)² - 1: that is 5 for ReLU and 2 for no activation. So over the whole stack
ln(ratio) is close to Normal(prediction - β/2, β), with β = Σ c/n. Every tolerance follows from β.
"""

import functools
import itertools
import math

import numpy as np
import pytest

import tinyres
from tinyres.nn import functional as F
from tinyres.nn import init

DEEP, FUNNEL = [96] * 13, [256, 128, 128, 64, 64]
FACTOR = 1.5  # the stack's ratios are tested to within this, at 3σ


def moment(x):
    return (x.detach().double() ** 2).mean().item()


def ratios(rule, activation, weight_shapes, x, layer=F.linear):
    """(last q ÷ first q, first g ÷ last g) for one draw of the weights."""
    h = x.requires_grad_()
    for shape in weight_shapes:
        h = activation(layer(h, rule(tinyres.empty(shape))))
    upstream = tinyres.randn_like(h)
    h.backward(upstream)
    return moment(h) / moment(x), moment(x.grad) / moment(upstream)


def mean_log_ratios(rule, slope, widths):
    """With the -β/2 taken out, and from enough seeds that 3·√(β/seeds) ≤ ln FACTOR."""
    c = 6 * (1 + slope**4) / (1 + slope**2) ** 2 - 1
    beta = sum(c / width for width in widths[1:])
    seeds = math.ceil(9 * beta / math.log(FACTOR) ** 2)
    shapes = [(out, into) for into, out in itertools.pairwise(widths)]
    activation = functools.partial(F.leaky_relu, negative_slope=slope)
    runs = [ratios(rule, activation, shapes, tinyres.randn(1, widths[0])) for _ in range(seeds)]
    return np.log(runs).mean(0) + beta / 2


def rule_with(rule, **options):
    return functools.partial(rule, **options)


@pytest.mark.parametrize(
    ("rule", "slope"),
    [
        (init.kaiming_normal_, 0),
        (init.kaiming_uniform_, 0),
        (rule_with(init.kaiming_normal_, a=0.5), 0.5),
        (rule_with(init.kaiming_uniform_, a=0.5), 0.5),
        (rule_with(init.variance_scaling_, scale=2), 0),
        (rule_with(init.xavier_normal_, gain=math.sqrt(2)), 0),
        (init.xavier_normal_, 1),
        (init.xavier_uniform_, 1),
        (init.lecun_normal_, 1),
        (init.lecun_uniform_, 1),
    ],
)
def test_a_matched_pair_keeps_signal_and_gradient(rule, slope):
    assert mean_log_ratios(rule, slope, DEEP) == pytest.approx([0, 0], abs=math.log(FACTOR))


@pytest.mark.parametrize(
    ("rule", "slope", "per_layer"),
    [
        (init.xavier_uniform_, 0, 1 / 2),
        (init.lecun_normal_, 0, 1 / 2),
        (init.layer_default_, 0, 1 / 6),
        (init.kaiming_normal_, 1, 2),
        (init.kaiming_uniform_, 0.5, 1.25),
        (rule_with(init.normal_, std=0.01), 0, 96 * 0.01**2 / 2),
        (rule_with(init.trunc_normal_, std=96**-0.5, a=-2 * 96**-0.5, b=2 * 96**-0.5), 1, 0.7737),
    ],
)
def test_a_mismatched_pair_fails_by_the_predicted_factor(rule, slope, per_layer):
    measured = mean_log_ratios(rule, slope, DEEP)
    assert (abs(measured) > 3 * math.log(FACTOR)).all()
    assert measured == pytest.approx([12 * math.log(per_layer)] * 2, abs=math.log(FACTOR))


@pytest.mark.parametrize(
    ("rule", "slope", "forward", "backward"),
    [
        (init.kaiming_normal_, 0, 1, 1 / 4),
        (rule_with(init.kaiming_normal_, mode="fan_out"), 0, 4, 1),
        (init.xavier_normal_, 1, (4 / 3) ** 2, (2 / 3) ** 2),
    ],
)
def test_when_the_width_changes_the_mode_chooses_what_is_kept(rule, slope, forward, backward):
    measured = mean_log_ratios(rule, slope, FUNNEL)
    assert measured == pytest.approx(np.log([forward, backward]), abs=math.log(FACTOR))


def test_kaiming_counts_a_kernel_s_taps():
    """A 3×2 window that moves by its own size: each layer is a linear one over 6·32 inputs."""
    beta = 3 * 5 / 32
    seeds = math.ceil(9 * beta / math.log(FACTOR) ** 2)
    conv = functools.partial(F.conv2d, stride=(3, 2))
    runs = [
        ratios(
            init.kaiming_normal_, F.relu, [(32, 32, 3, 2)] * 3, tinyres.randn(1, 32, 27, 8), conv
        )
        for _ in range(seeds)
    ]
    # Here β is an upper bound, because the early layers average over many pixels.
    assert -beta / 2 - math.log(FACTOR) < np.log(runs).mean(0)[0] < math.log(FACTOR)


@pytest.mark.parametrize(
    ("rule", "layer", "weight_shape", "input_shape"),
    [
        (init.orthogonal_, F.linear, (16, 16), (3, 16)),
        (init.eye_, F.linear, (16, 16), (3, 16)),
        (init.delta_orthogonal_, rule_with(F.conv2d, padding=1), (4, 4, 3, 3), (2, 4, 3, 5)),
        (init.dirac_, rule_with(F.conv2d, padding=1), (4, 4, 3, 3), (2, 4, 3, 5)),
    ],
)
def test_orthogonal_rules_keep_every_draw_exactly(rule, layer, weight_shape, input_shape):
    measured = ratios(rule, lambda h: h, [weight_shape] * 100, tinyres.randn(input_shape), layer)
    assert measured == pytest.approx((1, 1), rel=1e-4)


def test_tanh_settles_at_an_rms_of_0_65_with_its_gain_and_fades_without():
    """Tanh pulls q back to a fixed point, so only the last few layers' scatter, √(2/n), is left."""
    width, depth = 256, 20
    x = tinyres.randn(16, width)
    rule = rule_with(init.xavier_uniform_, gain=init.calculate_gain("tanh"))
    q, g = ratios(rule, F.tanh, [(width, width)] * depth, x.clone())
    assert q * moment(x) == pytest.approx(0.65**2, rel=3 * math.sqrt(2 / width))
    # That gain is slightly chaotic: g grows 1.21 times a layer.
    assert math.log(g) == pytest.approx(
        depth * math.log(1.21), abs=3 * math.sqrt(5 * depth / width)
    )
    q, _ = ratios(init.xavier_uniform_, F.tanh, [(width, width)] * depth, x.clone())
    assert q == pytest.approx(1 / (2 * depth), rel=3 * math.sqrt(2 / width))
