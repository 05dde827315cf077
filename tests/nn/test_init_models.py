"""Fixup, ReZero, zero-gamma and LSUV. test_init_branches.py has GPT-2's rule and DeepNorm."""

import copy
import math

import numpy as np
import pytest

import tinyres
from tinyres import models, nn, optim
from tinyres.nn import functional as F
from tinyres.nn import init


def stack(blocks, width=8, **options):
    return nn.Sequential(*(nn.LinearBlock(width, **options) for _ in range(blocks)))


def all_of(kind, model):
    return [module for module in model.modules() if isinstance(module, kind)]


def snapshot(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (init.rezero_, {"order": "pre-activation"}),
        (init.rezero_, {"order": "pre-norm", "norm": "layer", "init": None}),
        (init.fixup_, {"order": "pre-activation", "norm": "none", "init": None}),
        (init.fixup_, {"order": "post-activation", "norm": "none", "layers": 3}),
        (init.fixup_, {"norm": "none", "layers": 1}),
        (init.zero_gamma_, {"order": "post-activation"}),
        (init.zero_gamma_, {"order": "post-activation", "norm": "layer", "init": None}),
    ],
)
def test_the_stack_starts_as_the_identity_and_every_weight_comes_to_life(rule, options):
    model = stack(4, **options).double()
    assert rule(model) is model
    assert all(p.dtype == tinyres.float64 for p in model.parameters())
    x = (tinyres.rand(16, 8, dtype=tinyres.float64) + 0.1).requires_grad_()  # ReLU passes it whole
    y, upstream = model(x), tinyres.randn_like(x)
    y.backward(upstream)
    np.testing.assert_array_equal(y.array, x.array)
    np.testing.assert_array_equal(x.grad.array, upstream.array)

    optim.SGD(model.parameters(), lr=0.01).step()
    model.zero_grad()
    model(x).backward(upstream)
    assert all(layer.weight.grad.norm() > 0 for layer in all_of(nn.Linear, model))


def test_rezero_s_first_gradient_reaches_only_the_scales():
    model = init.rezero_(stack(3))
    model(tinyres.randn(5, 8)).backward(tinyres.randn(5, 8))
    moved = [name for name, p in model.named_parameters() if p.grad.norm() > 0]
    assert moved == ["0.0.scale", "1.0.scale", "2.0.scale"]


def test_zero_gamma_zeroes_the_last_norm_of_each_branch_and_nothing_else():
    model = models.CifarResNet(depth=8, width=2, shortcut="projection")
    for norm in all_of(nn.BatchNorm2d, model):
        init.ones_(norm.bias)
    before, after = snapshot(model), snapshot(init.zero_gamma_(model))
    changed = {key: value for key, value in after.items() if value != before[key]}
    assert set(changed) == {
        f"blocks.{i}.0.branch.4.{n}" for i in range(3) for n in ("weight", "bias")
    }
    assert not any(any(value) for value in changed.values())


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LinearBlock(8, order="pre-activation"),
        lambda: nn.LinearBlock(8, order="pre-norm"),
        lambda: nn.LinearBlock(8, order="post-norm"),
        lambda: nn.LinearBlock(8, order="post-activation", norm="none"),
        lambda: nn.Residual(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU())),
        lambda: nn.Residual(nn.BatchNorm1d(8, affine=False)),
        lambda: nn.Residual(nn.Sequential()),
    ],
)
def test_zero_gamma_refuses_a_branch_that_it_would_kill_or_fail_to_silence(make):
    model = nn.Sequential(nn.LinearBlock(8, order="post-activation"), make())
    before = snapshot(model)
    with pytest.raises(ValueError, match="end in a norm.*rezero_"):
        init.zero_gamma_(model)
    assert snapshot(model) == before


@pytest.mark.parametrize(("blocks", "layers"), [(1, 2), (9, 2), (16, 3), (8, 4)])
def test_fixup_s_weights(blocks, layers):
    body = stack(blocks, 64, norm="none", layers=layers, init=None)
    model = init.fixup_(nn.Sequential(nn.Linear(100, 64), body, nn.Linear(64, 3)))
    branches = [all_of(nn.Linear, block) for block in body]
    inner = np.array([layer.weight.array for branch in branches for layer in branch[:-1]])
    inner_variance = 2 / 64 * blocks ** (-1 / (layers - 1))
    for weights, variance in ((model[0].weight.array, 2 / 100), (inner, inner_variance)):
        assert np.mean(weights**2) == pytest.approx(variance, rel=4 * math.sqrt(2 / weights.size))
    assert not any(layer.weight.any() for layer in [model[-1], *(b[-1] for b in branches)])
    assert not any(layer.bias.any() for layer in all_of(nn.Linear, model))
    assert [block.scale.item() for block in all_of(nn.Residual, model)] == [1] * blocks
    assert all(block.scale.requires_grad for block in all_of(nn.Residual, model))


def test_fixup_does_not_take_a_last_shortcut_for_the_classifier():
    model = init.fixup_(stack(2, norm="none", shortcut="projection"))
    assert model[-1][0].shortcut[0].weight.all()


def test_fixup_adds_one_learned_shift_before_each_weight_layer_and_activation():
    model = init.fixup_(init.fixup_(nn.LinearBlock(4, norm="none", order="post-activation")))
    model = copy.deepcopy(model)
    shifts = [p for name, p in model.named_parameters() if name.endswith("shift")]
    assert [(p.shape, p.item()) for p in shifts] == [((), 0)] * 4
    first, _, last = model[0].branch
    for p in (*shifts, last.weight):
        init.normal_(p)
    (a, b, c, d), x = shifts, tinyres.randn(5, 4)
    expected = F.relu(x + F.linear(F.relu(F.linear(x + a, first.weight) + b) + c, last.weight) + d)
    np.testing.assert_allclose(model(x).array, expected.array, rtol=1e-5)


@pytest.mark.parametrize(("blocks", "layers"), [(4, 2), (64, 2), (16, 3)])
def test_one_step_after_fixup_moves_the_output_equally_at_any_depth(blocks, layers):
    """A last layer with input h moves its output by lr·|h|²·g, and Σ|h|² over branches is |f(x)|².

    Each |h|² has a relative variance of 5·(m - 1)/n, and the sum averages L of them.
    """
    width, lr = 64, 1e-9
    model = init.fixup_(stack(blocks, width, norm="none", layers=layers).double())
    x, upstream = tinyres.randn(2, 1, width, dtype=tinyres.float64)
    model(x).backward(upstream)
    optim.SGD([layer.weight for layer in all_of(nn.Linear, model)], lr).step()
    moved = (model(x) - x).norm() / (lr * upstream.norm() * x.relu().norm() ** 2)
    assert moved.item() == pytest.approx(1, abs=3 * math.sqrt(5 * (layers - 1) / width / blocks))


@pytest.mark.parametrize(
    "rule", [init.fixup_, init.rezero_, init.zero_gamma_, init.gpt2_, init.deepnorm_]
)
def test_a_model_without_skips_is_refused(rule):
    for model in (stack(2, residual=False), models.RowTransformer(layers=1, residual=False)):
        with pytest.raises(ValueError, match="nn.Residual"):
            rule(model)


def test_fixup_refuses_a_branch_without_weights_before_it_writes():
    model = nn.Sequential(nn.LinearBlock(4), nn.Residual(nn.ReLU()))
    before = snapshot(model)
    with pytest.raises(ValueError, match="ReLU has no Linear or convolution"):
        init.fixup_(model)
    assert snapshot(model) == before


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.MLP(32, 5, depth=20, width=16, init=None),
        lambda: models.MLP(32, 5, depth=9, width=16, activation="tanh", residual=True),
        lambda: models.ConvStack(2, 5, depth=6, width=4, norm="batch"),
    ],
)
def test_lsuv_gives_scaled_orthogonal_layers_with_outputs_of_std_1(make):
    model, x = make(), 50 * tinyres.randn(16, 2, 4, 4) + 7
    buffers = [buffer.tolist() for buffer in model.buffers()]
    assert init.lsuv_(model, x) is model
    assert [buffer.tolist() for buffer in model.buffers()] == buffers
    stds, layers = [], all_of(nn.Linear | nn.Conv2d, model)
    for layer in layers:
        layer.register_forward_hook(lambda layer, args, y: stds.append(y.std().item()))
        singular_values = np.linalg.svd(layer.weight.flatten(1).array, compute_uv=False)
        np.testing.assert_allclose(singular_values, singular_values[0], rtol=1e-4)
        assert layer.bias is None or not layer.bias.any()
    model(x)
    assert stds == pytest.approx([1] * len(layers), rel=1e-4)


def test_lsuv_sets_a_repeated_layer_by_its_first_run_and_leaves_no_hook():
    layer, unused, x = nn.Linear(6, 6), nn.Linear(6, 6), 0.1 * tinyres.randn(20, 6)
    layer.unused = unused
    init.lsuv_(nn.Sequential(layer, nn.ReLU(), layer), x)
    assert layer(x).std().item() == pytest.approx(1, rel=1e-5)
    assert unused(x).norm().item() == pytest.approx(x.norm().item(), rel=1e-5)


@pytest.mark.parametrize(
    "x", [tinyres.zeros(4, 8), tinyres.full((4, 8), math.nan), tinyres.ones(4, 3)]
)
def test_lsuv_changes_nothing_when_it_fails(x):
    model = stack(2, order="post-activation")
    before = snapshot(model)
    with pytest.raises(ValueError, match="std (0.0|nan) on this batch|expects 8 features"):
        init.lsuv_(model, x)
    assert snapshot(model) == before


class Tagger(nn.Module):
    """One of each kind of layer with weights. The last one shares the embedding's."""

    def __init__(self):
        super().__init__()
        self.embed, self.attend = nn.Embedding(9, 8, padding_idx=0), nn.MultiheadAttention(8, 2)
        self.down, self.up = nn.Conv1d(8, 6, 3, groups=2), nn.ConvTranspose1d(6, 8, 2, stride=2)
        self.head = nn.Linear(8, 9)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        x = 7 * self.embed(tokens)
        x = self.attend(x, x, value=x)[0].transpose(1, 2)
        return self.head(self.up(self.down(x.relu())).transpose(1, 2))


def test_lsuv_scales_every_kind_of_layer_and_a_shared_weight_once():
    model, tokens, stds = Tagger(), tinyres.randint(9, (12, 10)), []
    init.lsuv_(model, tokens)
    for layer in (model.embed, model.attend, model.down, model.up):
        layer.register_forward_hook(lambda _, args, y: stds.append(y[0] if type(y) is tuple else y))
    model(tokens)
    assert [y.std().item() for y in stds] == pytest.approx([1] * 4, rel=1e-4)


class Dense(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.W = nn.Parameter(tinyres.ones(inputs, outputs))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRUCell, Dense])
@pytest.mark.parametrize(
    "rule", [init.fixup_, init.gpt2_, init.deepnorm_, lambda model: init.lsuv_(model, None)]
)
def test_weights_that_have_no_formula_are_named_and_not_skipped(rule, kind):
    model = nn.Sequential(
        nn.LinearBlock(4), nn.Residual(nn.Sequential(nn.Linear(4, 4), kind(4, 4)))
    )
    before = snapshot(model)
    with pytest.raises(ValueError, match=kind.__name__):
        rule(model)
    assert snapshot(model) == before


def test_fixup_covers_other_convolutions():
    branch = nn.Sequential(nn.Conv1d(96, 96, 1), nn.ReLU(), nn.Conv1d(96, 96, 1))
    model = init.fixup_(nn.Sequential(nn.ConvTranspose1d(32, 96, 4, 2, 1), nn.Residual(branch)))
    x = tinyres.randn(8, 32, 50)
    assert tinyres.equal(model(x), model[0](x))
    assert (model(x) ** 2).mean().item() == pytest.approx(2, rel=0.1)
