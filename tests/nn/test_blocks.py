import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tinyres import nn
from tinyres.nn.blocks import ACTIVATIONS, NORMS, ORDERS, SHORTCUTS

both_kinds = pytest.mark.parametrize("kind", [nn.LinearBlock, nn.ConvBlock])


def assert_same(got, expected):
    np.testing.assert_allclose(got.array, expected.array, atol=1e-5, strict=True)


@both_kinds
@pytest.mark.parametrize("order", ORDERS)
@settings(max_examples=settings().max_examples // 2)
@given(
    options=st.fixed_dictionaries(
        {
            "residual": st.sampled_from([True, True, False]),
            "activation": st.sampled_from(list(ACTIVATIONS)),
            "norm": st.sampled_from(NORMS),
            "shortcut": st.sampled_from(SHORTCUTS),
            "scale": st.sampled_from([1.0, 0.3]),
            "learn_scale": st.booleans(),
            "layers": st.integers(1, 3),
        }
    ),
    more=st.integers(0, 2),
    stride=st.integers(1, 2),
    training=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_first_and_second_derivatives(
    kind, order, check_derivatives, options, more, stride, training, seed
):
    tinyres.manual_seed(seed)
    more, stride = (0, 1) if options["shortcut"] == "identity" else (more, stride)
    if kind is nn.ConvBlock:
        block, x = kind(2, 2 + more, stride, order=order, **options), tinyres.randn(2, 2, 3, 4)
        shape = (2, 2 + more, 3, 4) if stride == 1 else (2, 2 + more, 2, 2)
    else:
        block, x = kind(3, 3 + more, order=order, **options), tinyres.randn(4, 3)
        shape = (4, 3 + more)
    assert block(x).shape == shape and block(x).dtype == tinyres.float32
    for p in block.double().train(training).parameters():
        nn.init.normal_(p, std=0.7)
    x = x.double().requires_grad_()
    check_derivatives(lambda: [block(x)], [x, *block.parameters()])


@both_kinds
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    ("order", "formula"),
    [
        ("post-activation", lambda x, W, N, f: f(x + 0.5 * N(W(f(N(W(x))))))),
        ("pre-activation", lambda x, W, N, f: x + 0.5 * W(f(N(W(f(N(x))))))),
        ("pre-norm", lambda x, W, N, f: x + 0.5 * W(f(W(N(x))))),
        ("post-norm", lambda x, W, N, f: N(x + 0.5 * W(f(W(x))))),
    ],
)
def test_each_order_is_its_formula(kind, norm, order, formula):
    def standardize(h):
        over = [axis for axis in range(h.ndim) if axis != (1 if norm == "batch" else 0)]
        spread = (h.var(over, unbiased=False, keepdim=True) + 1e-5).sqrt()
        return h if norm == "none" else (h - h.mean(over, keepdim=True)) / spread

    block = kind(3, order=order, norm=norm, activation="tanh", scale=0.5)
    layers = (module for module in block.modules() if isinstance(module, nn.Linear | nn.Conv2d))
    x = tinyres.randn((5, 3) if kind is nn.LinearBlock else (2, 3, 4, 5))
    assert_same(block(x), formula(x, lambda h: next(layers)(h), standardize, tinyres.tanh))


@both_kinds
@pytest.mark.parametrize("order", ORDERS)
def test_the_plain_twin_has_the_same_weights_and_leaves_the_same_random_state(kind, order):
    inits = (None, nn.init.orthogonal_)
    for shortcut, norm, init, more in itertools.product(SHORTCUTS, NORMS, inits, (0, 1)):
        options = {"order": order, "shortcut": shortcut, "norm": norm, "init": init}
        states = []
        for residual in (True, False):
            tinyres.manual_seed(1)
            width = 2 if shortcut == "identity" else 2 + more
            block = kind(2, width, residual=residual, learn_scale=True, **options)
            state = {key: value.tolist() for key, value in block.state_dict().items()}
            states.append(state | {"next": tinyres.rand(1).item()})
        shared = {k: v for k, v in states[0].items() if "shortcut" not in k and "scale" not in k}
        assert states[1] == shared


def test_the_plain_twin_is_the_branch_alone():
    with tinyres.fork_rng():
        residual = nn.LinearBlock(4)
    plain, x = nn.LinearBlock(4, residual=False), tinyres.randn(5, 4)
    assert_same(plain(x), residual(x) - x)


@pytest.mark.parametrize(
    ("order", "norm", "biases"),
    [
        ("post-activation", "batch", [False, False]),
        ("pre-activation", "batch", [False, False]),
        ("pre-norm", "batch", [True, False]),
        ("pre-activation", "layer", [True, True]),
    ],
)
def test_a_bias_is_left_out_only_where_batch_norm_would_remove_it(order, norm, biases):
    block = nn.LinearBlock(2, order=order, norm=norm)
    assert [m.bias is not None for m in block.modules() if isinstance(m, nn.Linear)] == biases


def test_residual_adds_its_shortcut_and_learns_its_scale():
    block = nn.Residual(nn.ReLU(), nn.LeakyReLU(2), scale=1, learn_scale=True)
    y = block(tinyres.tensor([-1.0, 3.0]))
    y.sum().backward()
    assert (y.tolist(), block.scale.grad.item(), list(block.state_dict())) == (
        [-2, 6],
        3,
        ["scale"],
    )


def test_zero_padding_keeps_every_other_pixel():
    y = nn.ZeroPadShortcut(2, stride=2)(tinyres.arange(12.0).reshape(1, 1, 3, 4))
    assert y.tolist() == [[[[0, 2], [8, 10]], [[0, 0], [0, 0]]]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Residual(nn.Linear(3, 1))(tinyres.ones(2, 3)), r"\(2, 1\).*\(2, 3\)"),
        (lambda: nn.ZeroPadShortcut(2)(tinyres.ones(2, 3)), "3 channels to 2"),
        (lambda: nn.LinearBlock(3, 4, shortcut="identity"), "projection"),
        (lambda: nn.LinearBlock(4, 3), "projection"),
        (lambda: nn.ConvBlock(3, stride=2, shortcut="identity"), "stride 2"),
        (lambda: nn.ConvBlock(3, stride=(2, 1)), "stride"),
        (lambda: nn.LinearBlock(3, layers=0), "layers"),
        (lambda: nn.LinearBlock(3, order="pre"), "order must be one of"),
        (lambda: nn.LinearBlock(3, norm=None), "norm must be one of"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
