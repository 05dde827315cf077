"""`measure_flow`: factors, stretches and branches, stuck units, collapse, and their reasons."""

import json
import math

import numpy as np
import pytest

import tinyres
from benchmarks import healthy
from tinyres import diagnostics, models, nn
from tinyres.nn import functional as F


class Apply(nn.Module):
    """A function of the input and of some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def flow_of(model, *shape, offset=0, predict=False):
    x, y = tinyres.randn(32, *(shape or (32,))) + offset, tinyres.randint(10, (32,))
    return diagnostics.measure_flow(model, x, y, predict=predict, advise=False)


def mlp(depth, width=32, **options):
    return models.MLP(32, 10, depth, width, **options)


def orthogonal(gain=1, width=32, out=None):
    layer = nn.Linear(width, out or width, bias=False)
    nn.init.orthogonal_(layer.weight, gain)
    return layer


def net(*hidden):
    return nn.Sequential(orthogonal(), *hidden, nn.Linear(32, 10))


def by_kind(factors):
    return {each.kind: (each.factor, each.count) for each in factors}


def near(factor, count, rel=0.05):
    return pytest.approx(factor, rel=rel), count


# Factors


def test_each_kind_has_the_factor_that_theory_gives_it():
    flow = flow_of(mlp(12, 128, norm="batch"))
    assert by_kind(flow.factors) == {
        "weights": near(math.sqrt(2), 10),
        "BatchNorm": near(math.sqrt(math.pi / (math.pi - 1)), 10),
        "ReLU": near(math.sqrt(1 / 2), 10),
    }
    assert flow.equation.startswith("weights ×1.4") and flow.equation.endswith(" a layer")
    assert "BatchNorm" in flow.why and "grows to 1.2" in flow.why


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.LayerNorm((8, 4, 4))], ids=repr
)
def test_a_norm_s_factor_goes_by_the_norm_s_name(norm):
    first, second, third = (nn.Conv2d(8, 8, 3, padding=1) for _ in range(3))
    model = nn.Sequential(first, norm, second, norm, third, nn.Flatten(), nn.Linear(128, 10))
    kinds = by_kind(flow_of(model, 8, 4, 4).factors)
    assert {kind for kind in kinds if "Norm" in kind} == {type(norm).__name__.removesuffix("2d")}


def two_heads(x, a, b, c, d):
    return b(a(x).relu()) + d(c(x).tanh())


SHAPES = {
    "residual": (lambda: mlp(8, residual=True, order="post-norm", norm="layer"), (32,)),
    "convnet": (lambda: models.DigitConvNet((1, 8, 8)), (1, 8, 8)),
    "resnet": (lambda: models.CifarResNet(1, 10, 8, 4, shortcut="projection"), (1, 4, 4)),
    "no skips": (lambda: models.RowTransformer(layers=1, width=8, residual=False), (1, 8, 8)),
    "two heads": (
        lambda: Apply(two_heads, *(nn.Linear(32, n) for n in (32, 10, 32, 10))),
        (32,),
    ),
    "begins in a branch": (
        lambda: nn.Sequential(nn.LinearBlock(32), nn.Dropout(), nn.Linear(32, 32), net()),
        (32,),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_factors_multiply_to_the_first_gradient_over_the_last(name):
    build, shape = SHAPES[name]
    draws = [flow_of(build(), *shape) for _ in range(2)]
    for flow in (draws[0], diagnostics.over_seeds(draws)):
        found = json.loads(json.dumps(flow.as_dict()))
        first, last = (found["layers"][index]["gradient_rms"] for index in (0, -1))
        product = math.prod(each["factor"] ** each["count"] for each in found["factors"])
        assert product == pytest.approx(first / last, rel=1e-6)


def test_what_is_written_out_counts_as_one_op():
    swish, rms_norm = lambda x: x * x.sigmoid(), lambda x: x / (x * x).mean(1, True).sqrt()
    flow = flow_of(net(orthogonal(), Apply(rms_norm), Apply(swish), Apply(lambda x: x / 4)))
    kinds = by_kind(flow.factors)
    assert list(kinds) == ["weights", "norm", "activation", "scaling"]
    assert (kinds["weights"], kinds["scaling"]) == (near(1, 1, 1e-5), near(1 / 4, 1, 1e-5))


def test_sharing_the_gradient_among_more_values_is_no_fault():
    pool = Apply(lambda x: x.mean((2, 3)))
    conv = nn.Conv2d(1, 32, 1)
    flow = flow_of(nn.Sequential(conv, pool, orthogonal(), nn.Linear(32, 10)), 1, 16, 16)
    assert by_kind(flow.factors)["pooling"] == near(1 / 256, 1, 1e-5)
    assert (flow.verdict, flow.healthy) == ("holds", True)


# Stretches and branches


def test_a_stretch_is_judged_though_the_ends_agree():
    flow = flow_of(net(*(orthogonal(gain) for gain in (10, 10, 10, 0.1, 0.1, 0.1, 0.5))))
    assert flow.layers[0].gradient_rms == pytest.approx(flow.layers[-1].gradient_rms / 2)
    assert flow.verdict == "explodes" and not flow.healthy
    assert (flow.worst.name, flow.worst.start_name) == ("0", "3")
    assert flow.worst.change == pytest.approx(1000) and "From layer 4 back to layer 1" in flow.why


def test_one_odd_layer_does_not_hide_the_trend():
    flow = flow_of(net(orthogonal(1.2**-12), *(orthogonal(1.2) for _ in range(12))))
    assert (flow.trend, flow.growth_per_layer) == ("grows", pytest.approx(1.2))


@pytest.mark.parametrize("join", ["sum", "cat"])
def test_a_branch_is_judged_from_its_join_back_to_its_fork(join):
    branch = nn.Sequential(*(part for _ in range(6) for part in (orthogonal(), nn.Sigmoid())))
    joined = Apply(lambda x, f, g: g(tinyres.cat([x, f(x)], 1)), branch, orthogonal(1, 64, 32))
    flow = flow_of(net(nn.Residual(branch) if join == "sum" else joined, orthogonal()))
    assert (flow.verdict, flow.remedy) == ("vanishes", "activation")
    assert flow.worst.name == ("1.branch.0" if join == "sum" else "1.layers.0.0")


@pytest.mark.parametrize("scale", [1e-6, 0])
def test_a_branch_that_is_small_by_design_is_no_fault(scale):
    assert flow_of(mlp(8, residual=True, scale=scale)).healthy


@pytest.mark.parametrize(("gain", "verdict"), [(1, "holds"), (6, "explodes")])
def test_a_recurrent_gradient_may_fade_in_time_but_not_grow(gain, verdict):
    rnn = nn.RNN(4, 32, batch_first=True, bidirectional=True)
    rnn.weight_hh_l0.data.mul_(gain)
    model = Apply(lambda x, f, head: head(f(x)[0][:, -1]), rnn, nn.Linear(64, 10))
    assert flow_of(model, 25, 4).verdict == verdict


def test_blocks_may_grow_the_gradient_while_norms_keep_the_signal_in_check():
    for norm in ("batch", "none"):
        flow = flow_of(mlp(26, residual=True, order="post-activation", norm=norm))
        assert flow.worst.change > 15 and flow.healthy == (norm == "batch")


def test_a_head_of_zeros_will_wake_and_a_cut_will_not():
    model = mlp(8, residual=True)
    nn.init.fixup_(model)
    flow = flow_of(model)
    assert (flow.verdict, flow.healthy, flow.remedy) == ("is zero", True, "train")
    flow = flow_of(net(orthogonal(), Apply(lambda x: x.detach()), orthogonal()))
    assert (flow.verdict, flow.healthy) == ("vanishes", False) and "No gradient" in flow.why
    flow = flow_of(net(orthogonal(), Apply(lambda x: x.sign())))
    assert (flow.verdict, flow.healthy) == ("is zero", False) and "No gradient" in flow.why


def test_a_network_of_zeros_does_not_wake_though_a_sigmoid_feeds_its_head():
    assert not flow_of(mlp(5, activation="sigmoid", init=nn.init.zeros_)).healthy


def test_steps_over_padding_that_the_loss_does_not_read_are_no_collapse():
    def read_early(x, rnn, head):
        return head(rnn(tinyres.cat([x, x.new_zeros(32, 20, 4)], 1))[0][:, 2])

    flow = flow_of(Apply(read_early, nn.RNN(4, 8, batch_first=True), nn.Linear(8, 10)), 3, 4)
    assert flow.layers[-1].cosine > 0.9999 and flow.healthy and "no way" in flow.why


def test_the_reason_comes_from_the_ops_and_not_from_class_names():
    def three():
        return nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.BatchNorm1d(32))

    def reason(skip):
        tinyres.manual_seed(0)
        flow = flow_of(net(*(part for _ in range(8) for part in (skip(three()), three()))))
        return flow.trend, flow.remedy, flow.equation

    by_class = reason(nn.Residual)
    assert by_class == reason(lambda branch: Apply(lambda x, f: x + f(x), branch))
    assert by_class[:2] == ("grows", "skips")


@pytest.mark.parametrize(("gain", "verdict"), [(1e-5, "vanishes"), (1e5, "explodes")])
def test_beyond_float32_the_signal_gives_the_reason(gain, verdict):
    flow = flow_of(net(*(part for _ in range(10) for part in (orthogonal(gain), nn.ReLU()))))
    assert (flow.verdict, flow.dead, flow.remedy) == (verdict, False, "initializer")
    assert "flow at layer 9" in flow.why and f"weights ×{gain:.3g}" in flow.equation


def test_a_nan_is_not_blamed_on_the_weights():
    flow = flow_of(net(orthogonal(), Apply(lambda x: x.sqrt()), orthogonal()))
    assert not flow.healthy and "NaN all at once" in flow.why


# Stuck units


class OwnReLU(tinyres.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clamp(min=0)

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0] > 0)


def stuck(activation, biases):
    layer = nn.Linear(32, 32)
    nn.init.zeros_(layer.weight)
    layer.bias.data.copy_(tinyres.tensor(biases * (32 // len(biases))))
    row = flow_of(net(layer, Apply(activation))).layers[1]
    return row.saturated_share, row.dead_share


@pytest.mark.parametrize(
    ("activation", "saturated", "dead"),
    [
        (F.relu, 0, 0.5),
        (lambda x: F.relu(x, inplace=True), 0, 0.5),
        (lambda x: x.clamp(min=0), 0, 0.5),
        (lambda x: x * (x > 0), 0, 0.5),
        (lambda x: (x.mean(), x.relu())[1], 0, 0.5),
        (F.relu6, 0.5, 0.5),
        (lambda x: F.relu6(x, inplace=True), 0.5, 0.5),
        (lambda x: x * (x > 0).float(), 0, 0.5),
        (OwnReLU.apply, 0, 0.5),
        (lambda x: (x > 0).float() - (x < 0).float(), 0, 0),
        (F.leaky_relu, 0, 0),
        (F.gelu, 0, 0),
        (lambda x: x / (1 + x.abs()), 0.5, 0),
        (lambda x: (9 * x).tanh(), 1, 0),
        (lambda x: x.sigmoid(), 0.5, 0),
        (F.hardtanh, 0.5, 0),
        (lambda x: F.dropout(0 * x), 0, 0),
    ],
)
def test_stuck_units_are_known_by_their_slopes(activation, saturated, dead):
    assert stuck(activation, [-7.0, -0.5, 0.5, 7.0]) == (saturated, dead)


def test_a_dead_layer_is_named():
    model = net(nn.Linear(32, 32), nn.ReLU6(), orthogonal())
    nn.init.constant_(model[1].bias, -10)
    flow = flow_of(model)
    assert (flow.dead_at.name, flow.healthy, flow.remedy) == ("1", False, "leaky")


# Collapse


def test_the_cosine_is_the_mean_over_pairs_of_different_examples():
    model = nn.Sequential(nn.Conv2d(1, 2, 1), nn.Tanh(), nn.Flatten(), nn.Linear(8, 10))
    x = tinyres.randn(6, 1, 2, 2)
    h = model[:3](x).detach().numpy()
    unit = h / np.linalg.norm(h, axis=1, keepdims=True)
    expected = (unit @ unit.T)[np.triu_indices(6, 1)].mean()
    assert diagnostics.probe(model, x, [0] * 6)[0].cosine == pytest.approx(expected)
    assert diagnostics.probe(model, x[:1], [0])[0].cosine is None


def test_a_deep_plain_network_collapses_though_its_gradient_holds():
    flow = flow_of(mlp(50, 64))
    assert (flow.verdict, flow.activation_verdict) == ("holds", "collapses")
    assert (flow.collapsed, flow.healthy, flow.remedy) == (True, False, "skips")
    assert flow_of(mlp(50, 64, residual=True, scale=0.2)).healthy


def test_the_predicted_cosine_stands_beside_the_measured_one():
    for layer in flow_of(mlp(5, 256), predict=True).layers:
        assert layer.cosine == pytest.approx(layer.predicted_cosine, abs=0.06)


def test_inputs_that_start_out_alike_are_no_collapse():
    flow = flow_of(net(*(orthogonal() for _ in range(15))), offset=30)
    assert flow.layers[-1].cosine > 0.99 and flow.healthy


@pytest.mark.parametrize("residual", [False, True])
def test_attention_collapses_the_tokens_unless_it_has_skips(residual):
    flow = flow_of(models.RowTransformer(layers=4, width=16, residual=residual), 1, 8, 8)
    assert flow.healthy == residual and ("tokens" in flow.why) != residual


@pytest.mark.parametrize(
    ("depth", "trains"), [(4, True), pytest.param(40, False, marks=pytest.mark.long)]
)
def test_healthy_agrees_with_training(depth, trains):
    settings = {"arch": "mlp", "offset": 0, "depth": depth, "width": 32, "init": "kaiming"}
    assert healthy.judged(settings, 0).healthy == healthy.trains(settings, 0) == trains


# Batches and losses


def test_the_prediction_follows_the_loss_on_a_tuple():
    def loss(output, y):
        return 1000 * F.mse_loss(output[0], y)

    model = Apply(lambda x, f: (f(x),) * 2, mlp(4, 128))
    flow = diagnostics.measure_flow(model, tinyres.randn(32, 32), tinyres.randn(32, 10), loss)
    assert 0.5 < flow.layers[0].gradient_rms / flow.layers[0].predicted_gradient_rms < 2


def test_no_gradient_is_predicted_for_a_layer_that_a_second_output_shows_to_the_loss():
    def loss(output, y):
        return F.cross_entropy(output[0], y) + 1000 * output[1].square().mean()

    model = Apply(lambda x, f, g: (g(h := f(x)), h), nn.Linear(32, 32), net())
    flow = diagnostics.measure_flow(model, tinyres.randn(32, 32), tinyres.randint(10, (32,)), loss)
    first, second = flow.layers
    assert first.predicted_gradient_rms is None and "first output" in first.reason
    assert second.predicted_gradient_rms == pytest.approx(second.gradient_rms, rel=0.3)


class Graph(nn.Linear):
    def forward(self, x, edges):
        return edges @ super().forward(x)


def test_a_batch_is_cut_only_if_the_model_can_run_on_the_part():
    x, y = tinyres.arange(20.0).reshape(20, 1), tinyres.arange(20)
    few_x, few_y = diagnostics.sample_batch(x, y, 5, model=nn.Linear(1, 2))
    assert few_x.flatten().tolist() == few_y.tolist() != list(range(5)) and len(few_y) == 5
    whole, _ = diagnostics.sample_batch((x, tinyres.eye(20)), y, 5, model=Graph(1, 2))
    assert diagnostics.batch_size(whole) == 20


def test_the_gpu_finds_the_same(cuda):
    model = net(nn.Linear(32, 32), nn.ReLU6(), nn.TransformerEncoderLayer(32, 2, 8, 0), nn.Tanh())
    model.append(nn.Flatten())
    x, y = tinyres.randn(9, 3, 32), tinyres.randint(30, (9,))

    def found(device):
        batch = diagnostics.sample_batch(x.to(device), y.to(device), 8, model=model.to(device))
        flow = diagnostics.measure_flow(model, *batch, predict=False)
        sizes = [(row.cosine, row.token_cosine, row.dead_share) for row in flow.layers]
        return [*np.ravel(sizes), *(each.factor for each in flow.factors)]

    assert found("cpu") == pytest.approx(found("cuda"), abs=1e-4)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="one weight layer"):
        flow_of(nn.Linear(32, 10))
    with pytest.raises(ValueError, match="same layers"):
        diagnostics.over_seeds([flow_of(mlp(3)), flow_of(mlp(4))])
    with pytest.raises(ValueError, match="positive integer"):
        diagnostics.sample_batch(tinyres.ones(3), None, 0)


def test_a_staircase_with_learned_heights_has_no_slope():
    height = nn.Parameter(tinyres.ones(32))
    stairs = Apply(lambda x: (x > 0) * height + (x > 1) * height)
    assert flow_of(net(orthogonal(), stairs)).layers[1].dead_share == 1


def test_an_activation_that_enlarges_the_gradient_is_named_and_sound_weights_are_not_blamed():
    class Snake(nn.Module):
        def forward(self, x):
            return x + x.sin() ** 2

    layers = [layer for _ in range(30) for layer in (nn.Linear(64, 64), Snake())]
    for layer in layers[::2]:
        nn.init.orthogonal_(layer.weight)
    model = nn.Sequential(*layers, nn.Linear(64, 10))
    x, y = tinyres.randn(64, 64), tinyres.randint(10, (64,))
    why = tinyres.diagnostics.measure_flow(model, x, y, predict=False, advise=False).why
    assert "multiplies the gradient by 1.2, and the weights multiply it by 1" in why
