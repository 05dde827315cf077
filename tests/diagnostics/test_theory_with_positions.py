import math
from functools import partial

import numpy as np
import pytest

import tinyres
from benchmarks.theory.__main__ import compare, digits
from benchmarks.theory.networks import GPT, Encoder, ResNet, ViT, vgg
from tests.support.marks import mostly_long
from tinyres import autograd, diagnostics, models, nn
from tinyres.nn import functional as F


def worst_factor(build, batch, seeds=2):
    rows, ratios, *_ = compare(build, batch, seeds)
    assert [row.reason for row in rows] == [None] * len(rows)
    return np.maximum(ratios[:-1], 1 / ratios[:-1]).max()  # ten logits scatter too much


def noise(*shape, labels=(24,)):
    return lambda: (tinyres.randn(*shape), tinyres.randint(10, labels))


def words(labels):
    return lambda: (tinyres.randint(50, (24, 8)), tinyres.randint(10, labels))


EVERYDAY = {
    "CifarResNet": (partial(models.CifarResNet, 1, 10, 14), digits),
    "DigitConvNet": (partial(models.DigitConvNet, (1, 8, 8)), digits),
    "RowTransformer": (partial(models.RowTransformer, layers=2, width=64), digits),
    "ResNet with projections": (partial(ResNet, 1, 1), digits),
    "VGG": (partial(vgg, 1, 8, [[32, 32], [48]], False), digits),
    "VGG with BatchNorm": (partial(vgg, 1, 8, [[32, 32], [48]], True), digits),
    "GPT, tied": (partial(GPT, 2, 64, tied=True), words((24, 8))),
    "GPT, written out": (partial(GPT, 2, 64, written_out=True, norm=nn.RMSNorm), words((24, 8))),
    "post-norm encoder": (partial(Encoder, 2, False, width=64), words((24,))),
    "encoder of copies": (partial(Encoder, 8, True, copies=True, width=64), words((24,))),
    "ViT": (partial(ViT, 1, 8, 4, 2, width=64), digits),
}


@pytest.mark.parametrize("name", mostly_long(EVERYDAY, "DigitConvNet", "GPT, written out"))
def test_everyday_networks(name):
    assert worst_factor(*EVERYDAY[name]) < 1.4


class Around(nn.Module):
    """A function of images and of some layers, between two convolutions."""

    def __init__(self, middle, make_layers, channels):
        super().__init__()
        self.first, self.layers = nn.Conv2d(16, 48, 3, padding=1), nn.ModuleList(make_layers())
        self.middle, self.last, self.head = middle, nn.Conv2d(channels, 48, 1), nn.Linear(48, 10)

    def forward(self, x):
        return self.head(self.last(self.middle(self.first(x), *self.layers)).tanh().mean((2, 3)))


def conv(*args, **options):
    return lambda: [nn.Conv2d(48, 48, *args, **options)]


def cube(x):
    return autograd.record("cube", x.array**3, (x, lambda grad: 3 * x * x * grad))


class Softsign(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x / (1 + x.abs())

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + ctx.saved_tensors[0].abs()) ** 2


def layer_norm(x):
    return (x - x.mean(1, keepdim=True)) / (x.var(1, keepdim=True) + 1e-5).sqrt()


def attention(x, project, cap=lambda scores: scores):
    q, k, v = (8 * project(x)).flatten(2).chunk(3, 1)
    weights = F.dropout(cap(tinyres.einsum("ndp,ndq->npq", q, k).div(12)).softmax(-1), 0.3)
    return (weights @ v.mT).mT.reshape(len(x), 16, 6, 6)


# The function, its layers, and the channels that it puts out.
PARTS = {
    "stride and dilation": (lambda x, a: a(x.relu()), conv(3, 2, 2, 2), 48),
    "depthwise": (lambda x, a: a(x.relu()), conv(3, padding=1, groups=48), 48),
    "even kernel": (lambda x, a: a(x), conv(2, padding="same", groups=4), 48),
    "transposed": (lambda x, a: a(x.relu()), lambda: [nn.ConvTranspose2d(48, 48, 4, 2, 1)], 48),
    "GroupNorm": (lambda x: F.group_norm(x.relu(), 8), list, 48),
    "InstanceNorm": (lambda x: F.instance_norm(x).relu(), list, 48),
    "LayerNorm, written out": (lambda x: layer_norm(x.relu()), list, 48),
    "BatchNorm, evaluated": (lambda x, a: a(x).relu(), lambda: [nn.BatchNorm2d(48).eval()], 48),
    "overlapping max pooling": (lambda x: F.max_pool2d(x.relu(), 3, 1, 1), list, 48),
    "max pooling first": (lambda x: F.max_pool2d(x, 2).relu(), list, 48),
    "global maximum": (lambda x: x.relu().flatten(2).max(-1)[0][..., None, None], list, 48),
    "average pooling": (lambda x: F.avg_pool2d(x.relu(), 3, 2, 1), list, 48),
    "uneven bins": (lambda x: F.adaptive_avg_pool2d(x.relu(), 4), list, 48),
    "upsampling": (lambda x: F.interpolate(x, scale_factor=2), list, 48),
    "bilinear": (lambda x: F.interpolate(x.relu(), scale_factor=2, mode="bilinear"), list, 48),
    "adaptive maximum": (lambda x: F.adaptive_max_pool2d(x.relu(), 2), list, 48),
    "concatenation": (
        lambda x, a, norm: norm(tinyres.cat([x, 0.05 * a(x.relu())], 1)).relu(),
        lambda: [nn.Conv2d(48, 48, 1), nn.BatchNorm2d(96)],
        96,
    ),
    "squeeze and excite": (lambda x, a: x * a(x.mean((2, 3), True)).sigmoid(), conv(1), 48),
    "gated halves": (lambda x: F.glu(4 * x, 1), list, 24),
    "dropout": (lambda x: F.dropout2d(F.dropout(x.relu(), 0.5), 0.3), list, 48),
    "dropout before tanh": (lambda x: F.dropout(x, 0.8).tanh(), list, 48),
    "straight through": (lambda x: x + (x.sign() - x).detach(), list, 48),
    "no_grad": (tinyres.no_grad()(lambda x: F.avg_pool2d(2 * x, 2)), list, 48),
    "PReLU": (lambda x, a: a(x), lambda: [nn.PReLU(48)], 48),
    "Mish": (lambda x: F.mish(3 * x), list, 48),
    "an activation written out": (lambda x: x + (5 * x).sin() ** 2, list, 48),
    "an activation by record": (cube, list, 48),
    "an activation as a Function": (lambda x: Softsign.apply(5 * x), list, 48),
    "pixel shuffle": (lambda x: F.pixel_shuffle(x.relu(), 2), list, 12),
    "pixel unshuffle": (lambda x: F.pixel_unshuffle(x.relu(), 2), list, 192),
    "channel shuffle": (
        lambda x, a: tinyres.stack([x, 0.3 * a(x)], 2).flatten(1, 2).relu()[:, :48],
        conv(1),
        48,
    ),
    "padding with a value": (lambda x: F.pad(x, (1, 1, 1, 1), value=1.0), list, 48),
    "a window past the rim": (lambda x: F.max_pool2d(x.relu(), 3, 2, ceil_mode=True), list, 48),
    "sharp attention": (attention, conv(1), 16),
    "capped attention": (partial(attention, cap=lambda s: 2 * (s / 2).tanh()), conv(1), 16),
}


QUICK = ("transposed", "LayerNorm, written out", "overlapping max pooling", "bilinear", "dropout")
QUICK += ("concatenation", "squeeze and excite", "an activation as a Function", "pixel shuffle")


@pytest.mark.parametrize("name", mostly_long(PARTS, *QUICK))
def test_each_kind_of_op(name):
    assert worst_factor(partial(Around, *PARTS[name]), noise(24, 16, 6, 6)) < 1.25


class Attend(nn.Module):
    def __init__(self, prepare=lambda qk: qk):
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(64, 64) for _ in range(3))
        self.prepare = prepare

    def forward(self, x):
        q, k, v = (f(x).unflatten(2, (4, 16)).transpose(1, 2) for f in (self.q, self.k, self.v))
        scores = self.prepare(q) @ self.prepare(k).mT / 4
        y = (scores - scores.amax(-1, keepdim=True).detach()).softmax(-1) @ v
        return (x + y.transpose(1, 2).flatten(2)).mean(1)


@pytest.mark.long
@pytest.mark.parametrize("prepare", [lambda qk: qk, lambda qk: F.rms_norm(qk, (16,)) / 2])
def test_words_that_repeat_raise_the_gradient_of_the_queries(prepare):
    def batch():
        return tinyres.randint(8, (16, 64)), tinyres.randint(10, (16,))

    def build():
        return nn.Sequential(nn.Embedding(8, 64), Attend(prepare), nn.Linear(64, 10))

    assert worst_factor(build, batch) < 1.35


@pytest.mark.long
def test_a_small_batch_raises_the_gradient_through_batch_norm():
    build = partial(models.MLP, 64, 10, 20, 128, norm="batch")
    assert worst_factor(build, noise(24, 64), seeds=4) < 1.25


@pytest.mark.long
def test_a_long_sum_on_the_side_needs_no_recursion():
    class Sum(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(400))

        def forward(self, x):
            total = 0
            for layer in self.layers:
                x = layer(x).tanh()
                total = total + x
            return total

    assert diagnostics.predict(Sum(), tinyres.randn(4, 8))[0].activation_rms > 0


def test_tokens_may_come_before_the_batch():
    def build():
        return nn.Sequential(nn.TransformerEncoderLayer(64, 4, 128), nn.Linear(64, 10))

    x, top, model = tinyres.randn(5, 24, 64), tinyres.randn(5, 24, 10), build()
    measured = diagnostics.probe(model, x, top, lambda out, top: (out * top).sum())
    expected = [row.gradient_rms for row in diagnostics.predict(model, x, top)]
    assert [row.gradient_rms for row in measured] == pytest.approx(expected, rel=0.15)


def test_a_tied_output_layer_finds_its_own_token():
    model = nn.Sequential(nn.Embedding(20, 200), nn.LayerNorm(200), nn.Linear(200, 20, bias=False))
    model[2].weight = model[0].weight
    logits = diagnostics.predict(model, tinyres.randint(20, (8, 4)))[-1]
    assert logits.activation_rms == pytest.approx(math.sqrt(200 + 200**2 / 20), rel=0.05)


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda x: x * x.mean(0), "used as a signal"),
        (lambda x: x * x.mean(1, True), "sum over the units"),
        (lambda x: x * x.mean((2, 3), True), "not independent"),
        (lambda x: x.topk(2, 2)[0], "no rule"),
        (lambda x: x.log(), "not finite"),
        (lambda x: 1 / x, "pole"),
        (lambda x: (500 * x).tanh(), "almost a step"),
        (lambda x: x + x.flip(1), "not independent"),
        (lambda x: x + x.flip(0), "shuffles the samples"),
        (lambda x: x * (mask := tinyres.rand(4, 1, 6, 6)) / mask.sum(2, True), "masked mean"),
        (lambda x: x / x.abs().max().item(), ".item()"),
        (lambda x: x @ x.mT, "no rule"),
        (lambda x: autograd.record("sort", np.sort(x.array), (x, lambda grad: grad)), "no rule"),
        (lambda x: F.interpolate(x, scale_factor=6), "1,296 pixels"),
    ],
)
def test_no_number_past_what_has_no_rule(middle, reason):
    *_, row = diagnostics.predict(Around(middle, list, 48), tinyres.randn(4, 16, 6, 6))
    assert row.activation_rms is None and reason in row.reason


def test_a_large_image_is_refused_unless_it_is_cut_into_patches():
    x = tinyres.randn(2, 1, 96, 96)
    assert "9,216 pixels" in diagnostics.predict(models.ConvStack(1, 10, 3, 2), x)[0].reason
    assert diagnostics.predict(ViT(1, 96, 24, 1, 16), x)[0].gradient_rms > 0


class Composed(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def generator():
    start = [
        nn.Linear(16, 512),
        nn.Unflatten(1, (32, 4, 4)),
        nn.ReLU(),
        nn.Upsample(scale_factor=2),
    ]
    rest = [nn.Conv2d(32, 48, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(48 * 64, 10)]
    return nn.Sequential(*start, *rest)


def mixer():
    def forward(x, embed, first, second, head):
        x = embed(x)
        return head((x + second(F.gelu(first(F.layer_norm(x, (64,)).mT))).mT).mean(1))

    return Composed(forward, *map(nn.Linear, (16, 24, 96, 64), (64, 96, 24, 10)))


def running_mean():
    def forward(x, first, second, head):
        weights = tinyres.tril(tinyres.ones(24, 24)) / tinyres.arange(1, 25)[:, None]
        return head(second(weights @ first(x).relu()).relu().mean(1))

    return Composed(forward, *map(nn.Linear, (16, 96, 96), (96, 96, 10)))


def windows():
    def forward(x, embed, project, out, head):
        x = embed(x)
        y = F.scaled_dot_product_attention(*project(x.unflatten(1, (4, 6))).chunk(3, -1))
        return head((x + out(y.flatten(1, 2))).mean(1))

    return Composed(forward, *map(nn.Linear, (16, 64, 64, 64), (64, 192, 64, 10)))


@pytest.mark.parametrize(
    ("build", "shape"),
    [(generator, (16,)), (mixer, (24, 16)), (running_mean, (24, 16)), (windows, (24, 16))],
)
def test_an_axis_may_change_its_role(build, shape):
    assert worst_factor(build, noise(24, *shape)) < 1.25


def test_writes_in_place_change_no_prediction():
    def plain(x, first, second, head):
        h = first(x).relu()
        return head((second(h) + h).mean(1))

    def in_place(x, first, second, head):
        h = first(x).relu_()
        return head(second(h).add_(h).mean(1))

    layers, x = [*map(nn.Linear, (16, 32, 32), (32, 32, 10))], tinyres.randn(8, 4, 16)
    a, b = (diagnostics.predict(Composed(f, *layers), x) for f in (plain, in_place))
    assert [row.gradient_rms for row in b] == pytest.approx([row.gradient_rms for row in a])


def test_the_nodes_of_a_graph_are_positions():
    edges = (tinyres.rand(60, 60) < 0.1).float() / 6

    def build():
        def forward(x, first, second, head):
            return head(edges @ second(edges @ first(x).relu()).relu())

        return Composed(forward, *map(nn.Linear, (16, 96, 96), (96, 96, 10)))

    assert worst_factor(build, noise(60, 16, labels=(60,))) < 1.25
    assert diagnostics.predict(build(), tinyres.randn(60, 16))[0].cosine is None  # one sample


def test_attention_across_the_first_axis_of_a_matrix_reads_one_sequence():
    def build():
        return nn.Sequential(nn.TransformerEncoderLayer(64, 2, 64), nn.Linear(64, 10))

    assert worst_factor(build, noise(24, 64)) < 1.25


def test_a_second_relu_changes_nothing_even_where_positions_differ():
    def forward(x, first, norm, *rest):
        x = norm(first(x).relu())
        *silent, head = rest
        for branch in silent:
            x = (x + 0 * branch(x)).relu()
        return head(x.mean((2, 3)))

    def build():
        start = nn.Conv2d(3, 48, 3, padding=1), nn.BatchNorm2d(48)
        return Composed(forward, *start, *(conv(1)()[0] for _ in range(4)), nn.Linear(48, 10))

    assert worst_factor(build, noise(24, 3, 6, 6)) < 1.25


@pytest.mark.parametrize(
    ("middle", "has_numbers"),
    [(lambda x: x.relu(), True), (lambda x: x * tinyres.tensor(x.detach().numpy()), False)],
)
def test_flow_predicts_the_same_and_sees_no_values(middle, has_numbers):
    model, (x, y) = Around(middle, list, 48), noise(24, 16, 6, 6)()
    alone = [row.gradient_rms for row in diagnostics.predict(model, x)[:-1]]
    assert [
        row.predicted_gradient_rms for row in diagnostics.measure_flow(model, x, y).layers
    ] == alone
    assert (None not in alone) == has_numbers
