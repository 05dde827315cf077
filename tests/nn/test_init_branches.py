"""GPT-2's rule, DeepNorm and ReZero, on Transformers and on nn.Residual."""

import copy
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tinyres import models, nn, optim
from tinyres.nn import init

seeds = st.integers(0, 1000)


def encoder(layers, width=16, **options):
    layer = nn.TransformerEncoderLayer(width, 2, width, dropout=0, batch_first=True, **options)
    return nn.TransformerEncoder(layer, layers)


def stack(blocks, order, width=32):
    return nn.Sequential(*(nn.LinearBlock(width, order=order, norm="layer") for _ in range(blocks)))


def square(x):
    return (x**2).mean().item()


@pytest.mark.long
@settings(max_examples=15)
@given(st.integers(1, 40), seeds)
def test_under_gpt2_all_branches_together_add_as_much_as_one(blocks, seed):
    tinyres.manual_seed(seed)
    model, x = stack(blocks, "pre-norm", 96), tinyres.randn(32, 96)
    assert square(model(x) - x) == pytest.approx(2 * blocks, rel=0.4)  # Kaiming's W f W doubles
    assert square(init.gpt2_(model)(x) - x) == pytest.approx(2, rel=0.4)


@settings(max_examples=10)
@given(st.integers(1, 6), st.booleans())
def test_gpt2_shrinks_each_sublayer_s_last_layer_and_nothing_else(layers, whole):
    model = models.RowTransformer(layers=layers, width=8) if whole else encoder(layers)
    before = copy.deepcopy(model.state_dict())
    for name, value in init.gpt2_(model).state_dict().items():
        factor = 1 / math.sqrt(2 * layers) if "out_proj" in name or "linear2" in name else 1
        assert tinyres.allclose(value, factor * before[name])


@settings(max_examples=10)
@given(st.integers(1, 8), seeds)
def test_deepnorm_has_the_paper_s_weights_and_formula(layers, seed):
    tinyres.manual_seed(seed)
    first = init.deepnorm_(encoder(layers, 48, layer_norm_eps=0)).layers[0]
    alpha, beta = (2 * layers) ** 0.25, (8 * layers) ** -0.25
    weights = [*first.self_attn.in_proj_weight.chunk(3), first.self_attn.out_proj.weight]
    weights += [first.linear1.weight, first.linear2.weight]
    gains = [math.sqrt(48 * square(weight)) for weight in weights]
    assert gains == pytest.approx([1, 1, beta, beta, beta, beta], rel=0.08)
    x = tinyres.randn(2, 3, 48)
    y = first.norm1(alpha * x + first.self_attn(x, x, x)[0])
    y = first.norm2(alpha * y + first.linear2(first.linear1(y).relu()))
    assert tinyres.allclose(first(x), y, atol=1e-4)


def moved_by_one_step(model):
    x, upstream = tinyres.randn(2, 4, 4, 32, dtype=tinyres.float64)
    before = model.double()(x)
    before.backward(upstream)
    optim.SGD([weight for weight in model.parameters() if weight.ndim > 1], 1e-9).step()
    return (model(x) - before).norm().item()


@pytest.mark.long
@settings(max_examples=10)
@given(st.integers(24, 48), st.booleans(), seeds)
def test_under_deepnorm_one_step_moves_the_output_as_far_at_any_depth(depth, attends, seed):
    tinyres.manual_seed(seed)
    shallow, deep = (encoder(n, 32) if attends else stack(n, "post-norm") for n in (4, depth))
    ratio = moved_by_one_step(init.deepnorm_(deep)) / moved_by_one_step(init.deepnorm_(shallow))
    assert 2 / 3 < ratio < 3 / 2
    for block in deep.modules():  # β alone is not enough
        for name in vars(block).keys() & {"scale", "branch_scale"}:
            getattr(block, name).fill_(1)
    deep.zero_grad()
    shallow.zero_grad()
    assert moved_by_one_step(deep) > 2 * moved_by_one_step(shallow)


@pytest.mark.parametrize("rule", [init.rezero_, init.fixup_])
def test_a_transformer_starts_as_the_identity_and_every_weight_comes_to_life(rule):
    model, x = rule(encoder(2, norm_first=True)), tinyres.randn(3, 5, 16)
    assert tinyres.equal(model(x), x)
    for _ in range(2):
        model.zero_grad()
        model(x).backward(tinyres.randn_like(x))
        optim.SGD(model.parameters(), 0.01).step()
    assert all(weight.grad.any() for weight in model.parameters())


def test_a_decoder_s_three_branches_count_too():
    model = nn.Transformer(8, 2, 1, 1, 8)
    before = copy.deepcopy(model.decoder.layers[0].multihead_attn.out_proj.weight)
    after = init.gpt2_(model).decoder.layers[0].multihead_attn.out_proj.weight
    assert tinyres.allclose(after, before / math.sqrt(2 + 3))


def test_deepnorm_s_weights_do_not_load_without_its_alpha():
    saved, x = init.deepnorm_(encoder(2)), tinyres.randn(3, 5, 16)
    with pytest.raises(Exception, match="branch_scale"):
        encoder(2).load_state_dict(saved.state_dict())
    loaded = init.deepnorm_(init.deepnorm_(encoder(2)))
    loaded.load_state_dict(saved.state_dict())
    assert tinyres.equal(loaded(x), saved(x))


@pytest.mark.parametrize(
    ("rule", "make", "message"),
    [
        (init.deepnorm_, lambda: models.RowTransformer(layers=1), "norm_first=False"),
        (init.deepnorm_, lambda: stack(2, "post-activation"), "ends in a norm"),
        (init.gpt2_, lambda: stack(2, "post-activation"), "ends in a norm"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(rule, make, message):
    with pytest.raises(ValueError, match=message):
        rule(make())
