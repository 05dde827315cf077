import copy
import dataclasses
import math
from functools import partial

import numpy as np
import pytest

import tinyres
from tests.patients import generated as patients
from tests.patients.generated import Apply, Handwritten
from tinyres import models, nn, optim
from tinyres.diagnostics import diagnose
from tinyres.nn import functional as F
from tinyres.nn import init

X, Y = (part[:64] for part in patients.digits())


def mlp(depth, width=32, **options):
    return models.MLP(64, 10, depth, width, **options)


def resnet(depth, **options):
    return mlp(depth, residual=True, **options)


def normal(std):
    return partial(init.normal_, std=std)


def with_biases(model, value):
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            init.constant_(layer.bias, value)
    return model


def with_weights(model, fill):
    for p in model.parameters():
        if p.ndim > 1:
            fill(p)
    return model


def codes(model, x=X, y=Y, *args, **options):
    return [finding.code for finding in diagnose(model, x, y, *args, **options).findings]


class Functional(nn.Module):
    """Bare matrices and a function: no layer modules at all."""

    def __init__(self, depth, std, activation):
        super().__init__()
        self.depth, self.activation = depth, activation
        for index in range(depth):
            setattr(self, f"w{index}", nn.Parameter(std * tinyres.randn(64, 64)))

    def forward(self, x):
        x = x.flatten(1) @ self.w0
        for index in range(1, self.depth):
            x = self.activation(x) @ getattr(self, f"w{index}")
        return x


class Language(nn.Module):
    def __init__(self, std=1.0):
        super().__init__()
        self.tokens, self.places = nn.Embedding(500, 16), nn.Embedding(6, 16)
        init.normal_(self.tokens.weight, std=std)
        init.zeros_(self.places.weight)
        layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 3, nn.LayerNorm(16))

    def forward(self, tokens):
        mask = tinyres.full((6, 6), -math.inf).to(tokens.device)
        x = self.tokens(tokens) + self.places(tinyres.arange(6).to(tokens.device))
        return F.linear(self.encoder(x, tinyres.triu(mask, 1)), self.tokens.weight)[:, -1]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.read, self.keep, self.head = nn.Linear(2, 32), nn.Linear(32, 32), nn.Linear(32, 10)

    def forward(self, x):
        state = tinyres.zeros(len(x), 32)
        for pixels in x.flatten(1).chunk(32, dim=1):
            state = (self.read(pixels) + self.keep(state)).tanh()
        return self.head(state)


SOUND = {
    "one layer": lambda: nn.Sequential(nn.Flatten(), nn.Linear(64, 10)),
    "default weights": lambda: mlp(5, init=None),
    "default sigmoid": lambda: mlp(3, init=None, activation="sigmoid"),
    "default convnet": lambda: models.DigitConvNet((1, 8, 8), init=None),
    "two layers of std 0.01": lambda: mlp(2, init=normal(0.01)),
    "kaiming": lambda: mlp(30, 128),
    "tanh": lambda: mlp(50, activation="tanh", init=init.xavier_normal_),
    "tiny weights under norms": lambda: mlp(8, norm="batch", init=normal(0.01)),
    "standard ResNet": lambda: resnet(110, norm="batch", order="post-activation"),
    "pre-activation ResNet": lambda: resnet(202, norm="batch"),
    "projections": lambda: models.CifarResNet(1, 10, 14, 4, shortcut="projection"),
    "evaluation mode": lambda: models.CifarResNet(1, 10, 38, 4).eval(),
    "branches scaled by 1/blocks": lambda: resnet(102, scale=1 / 50),
    "a tiny learned scale": lambda: resnet(20, scale=1e-6, learn_scale=True),
    "ReZero": lambda: init.rezero_(resnet(102)),
    "zero-gamma": lambda: init.zero_gamma_(resnet(50, norm="batch", order="post-activation")),
    "Fixup": lambda: init.fixup_(resnet(102, order="post-activation")),
    "pre-norm Transformer": lambda: models.RowTransformer(layers=8, width=16),
    "post-norm Transformer": lambda: models.RowTransformer(layers=6, width=16, norm_first=False),
    "handwritten skips": lambda: Handwritten(20, 32, lambda x, f: x + f),
    "bare matrices": lambda: Functional(10, math.sqrt(2 / 64), F.relu),
    "GELU by tanh": lambda: Functional(4, 0.2, partial(F.gelu, approximate="tanh")),
    "recurrent": Recurrent,
}
VANISHING, EXPLODING = "vanishing-gradients", "exploding-gradients"
SICK = {
    "zeros": (lambda: mlp(6, init=init.zeros_), ["symmetric-weights"]),
    "zeros, tanh": (lambda: mlp(2, init=init.zeros_, activation="tanh"), ["symmetric-weights"]),
    "ones": (lambda: mlp(40, init=init.ones_), ["symmetric-weights", "non-finite"]),
    "zero branches": (lambda: resnet(10, init=init.zeros_), ["symmetric-weights"]),
    "xavier": (lambda: mlp(30, init=init.xavier_normal_), ["init-mismatch", VANISHING]),
    "deep default": (lambda: mlp(15, init=None), ["init-mismatch", VANISHING]),
    "underflow": (lambda: mlp(60, init=normal(0.01)), ["init-mismatch", VANISHING]),
    "overflow": (lambda: mlp(80, init=normal(1)), ["init-mismatch", "non-finite"]),
    "small tanh": (lambda: Functional(10, 0.01, F.tanh), ["init-mismatch", VANISHING]),
    "large tanh": (lambda: Functional(12, 1, F.tanh), ["saturated-units", EXPLODING]),
    "large attention": (
        lambda: with_weights(models.RowTransformer(layers=2, width=16), normal(2)),
        ["saturated-units", EXPLODING],
    ),
    "sigmoid": (lambda: Functional(10, 1 / 8, F.sigmoid), [VANISHING]),
    "plain BatchNorm": (lambda: mlp(50, norm="batch"), [EXPLODING]),
    "negative biases": (lambda: with_biases(mlp(3), -10), ["dead-units", VANISHING]),
    "dead channels": (
        lambda: with_biases(models.ConvStack(1, 10, 3, 8), -10),
        ["dead-units", VANISHING],
    ),
    "no norm or scale": (lambda: resnet(60), ["branch-too-strong", EXPLODING]),
    "a tiny fixed scale": (lambda: resnet(20, scale=1e-5), ["branch-too-weak"]),
    "halved skips": (lambda: Handwritten(12, 32, lambda x, f: x / 2 + f), ["blocked-skip"]),
    "dropout on the skips": (
        lambda: Handwritten(12, 32, lambda x, f: F.dropout(x, 0.5) + f),
        ["blocked-skip"],
    ),
    "deep post-norm": (lambda: resnet(80, norm="layer", order="post-norm"), ["blocked-skip"]),
    "faint skips": (lambda: Handwritten(6, 32, lambda x, f: x / 10 + f), ["blocked-skip"]),
    "a detached skip": (
        lambda: Handwritten(12, 32, lambda x, f: x.detach() + f),
        ["blocked-skip", VANISHING],
    ),
}


QUICK = ("one layer", "default weights", "default sigmoid", "two layers of std 0.01")
QUICK += ("tiny weights under norms", "a tiny learned scale", "bare matrices", "GELU by tanh")


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in SOUND],
)
def test_sound_networks_get_no_finding(name):
    assert codes(SOUND[name]()) == []


@pytest.mark.parametrize("name", SICK)
def test_the_cause_comes_first_and_no_look_alike_is_named(name):
    build, expected = SICK[name]
    report = diagnose(build(), X, Y)
    assert [finding.code for finding in report.findings] == expected
    assert all(all(dataclasses.astuple(finding)) for finding in report.findings)
    assert max(map(len, str(report).splitlines())) < 80
    assert all(expected[0] in finding.cause for finding in report.findings[1:])
    assert len({finding.evidence for finding in report.findings}) == len(expected)


@pytest.mark.long
def test_resnet18_is_sound():
    assert codes(models.ResNet18(1, 10), X[:16], Y[:16]) == []


@pytest.mark.long
@pytest.mark.parametrize("std", [0.02, 1])
def test_tokens_masks_and_tied_weights_are_sound(std):
    assert codes(Language(std), tinyres.randint(500, (32, 6)), tinyres.randint(500, (32,))) == []


def test_regression_with_arrays_for_data():
    x, y = X.numpy(), X.numpy().sum((1, 2))[:, :1]
    assert codes(models.MLP(64, 1, 4, 32), x, y, loss=F.mse_loss) == []
    assert (
        codes(models.MLP(64, 1, 20, 32, init=None), x, y, loss=nn.MSELoss())[0] == "init-mismatch"
    )


@pytest.mark.parametrize("scale, shift", [(255, 0), (1, 1000), (1e-4, 0)])
def test_unscaled_input_unless_the_model_scales_it(scale, shift):
    x = scale * X + shift
    assert codes(mlp(4, activation="tanh"), x) == ["unscaled-input"]
    assert codes(nn.Sequential(Apply(lambda x: (x - shift) / scale), mlp(4)), x) == []
    assert codes(mlp(4, norm="batch"), x) == []


def test_a_norm_that_the_skip_goes_around_does_not_excuse_the_input():
    model = resnet(8, norm="batch", order="pre-activation")
    assert codes(model) == []
    assert codes(model, 255 * X)[0] == "unscaled-input"


def test_inputs_from_zero_to_one_are_sound():
    assert codes(mlp(3, init=None), (X - X.min()) / (X.max() - X.min())) == []


def test_independent_faults_are_both_named():
    assert codes(mlp(20, init=None), 255 * X)[:2] == ["unscaled-input", "init-mismatch"]


def test_the_faulty_layer_is_named():
    model = mlp(8)
    with_biases(model.blocks[1][0].branch[2], -20)
    assert diagnose(model, X, Y).findings[0].layer == "blocks.1.0.branch.2"


def test_frozen_layers_need_no_gradient_but_cut_off_ones_do():
    model = nn.Sequential(mlp(3), Apply(lambda x: x.detach()), nn.Linear(10, 10))
    assert "detach" in diagnose(model, X, Y).findings[0].cause
    model[0].requires_grad_(False)
    assert codes(model) == []


def test_non_finite_data_and_parameters():
    model, x = mlp(3), X.clone()
    x[5, 0, 0, 0] = math.nan
    assert [(f.code, f.layer) for f in diagnose(model, x, Y).findings] == [("non-finite", "input")]
    model.head[0].bias.data[0] = math.inf
    assert diagnose(model, X, Y).findings[0].layer == "head.0.bias"


@pytest.mark.parametrize("op, direction", [("log", "from the 'log"), ("sqrt", "slope of")])
def test_the_first_op_that_is_not_finite(op, direction):
    spoiler = Apply(lambda x: getattr(x * (x > 0), op)())
    (finding,) = diagnose(nn.Sequential(mlp(2), spoiler, nn.Linear(10, 10)), X, Y).findings
    assert (finding.code, finding.layer) == ("non-finite", "1")
    assert f"'{op}'" in finding.evidence and direction in finding.evidence


def test_a_loss_that_is_not_finite():
    (finding,) = diagnose(mlp(2), X, None, loss=lambda out, _: out.log().mean()).findings
    assert (finding.code, finding.layer) == ("non-finite", "loss")


@pytest.mark.parametrize(
    "kind, lr, expected",
    [
        (optim.SGD, 30, ["learning-rate-too-high"]),
        (optim.SGD, 0.05, []),
        (optim.SGD, 1e-6, ["learning-rate-too-low"]),
        (optim.SGD, 0, ["learning-rate-too-low"]),
        (optim.Adam, 3, ["learning-rate-too-high"]),
        (optim.Adam, 3e-4, []),
        (optim.Adam, 1e-8, ["learning-rate-too-low"]),
    ],
)
def test_learning_rate(kind, lr, expected):
    model = mlp(4)
    assert codes(model, X, Y, kind(model.parameters(), lr)) == expected


def test_huge_outputs_that_beat_their_own_mean_are_not_learning():
    model = mlp(2, 48, activation="tanh", init=None)
    optimizer = optim.SGD(model.parameters(), 5, momentum=0.9)
    assert codes(model, *patients.digits(), optimizer) == ["learning-rate-too-high"]


def test_a_trained_network_is_not_told_to_change_its_rate():
    model = mlp(3)
    optimizer = optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(model(X), Y).backward()
        optimizer.step()
    for lr in (1e-7, 0.02):
        optimizer.param_groups[0]["lr"] = lr
        assert codes(model, X, Y, optimizer) == []


def test_a_stalled_network_is_not_blamed_on_its_rate():
    model = mlp(15, init=None)
    assert codes(model, X, Y, optim.SGD(model.parameters(), 0.01)) == ["init-mismatch", VANISHING]


def snapshot(model, optimizer):
    tensors = [*model.parameters(), *model.buffers(), *(p.grad for p in model.parameters())]
    tensors += [x for state in optimizer.state.values() for x in state.values()]
    return (
        [
            (id(x), x.array.tobytes(), x.requires_grad) if hasattr(x, "array") else x
            for x in tensors
        ],
        [(m.training, len(m._hooks), len(m._pre_hooks), list(vars(m))) for m in model.modules()],
        optimizer.state_dict()["param_groups"],
        copy.deepcopy(tinyres.get_rng_state()),
        np.geterr(),
    )


@pytest.mark.parametrize("fails", [False, True])
def test_everything_is_left_as_it_was(fails):
    model = nn.Sequential(nn.Dropout(0.1), resnet(4, norm="batch"))
    model[1].stem.requires_grad_(False)
    optimizer = optim.Adam(model.parameters())
    F.cross_entropy(model(X), Y).backward()
    optimizer.step()
    init.zeros_(model[1].head[-1].weight)  # the doctor looks a step past this
    pending = F.cross_entropy(model(X), Y)
    model.eval()
    model.last_output = pending  # a deep copy would refuse this
    calls = []

    def loss(output, y):
        calls.append(1)
        if fails and len(calls) > 10:
            raise KeyError
        return F.cross_entropy(output, y)

    before = snapshot(model, optimizer)
    with pytest.raises(KeyError) if fails else tinyres.no_grad():
        diagnose(model, *patients.digits(), optimizer, loss)
    assert len(calls) > 10 and snapshot(model, optimizer) == before
    pending.backward()  # no weight counts as overwritten


@pytest.mark.parametrize("name", [*SICK, "Fixup", "projections", "trial"])
def test_the_same_findings_on_the_gpu(name, cuda):
    if name == "trial":
        model = mlp(2).to("cuda")
        x, y = (part[:130].numpy() for part in patients.digits())
        assert codes(model, x, y, optim.SGD(model.parameters(), 1e3)) == ["learning-rate-too-high"]
    else:
        build, expected = SICK[name] if name in SICK else (SOUND[name], [])
        assert codes(build().to("cuda"), X.to("cuda"), Y.to("cuda")) == expected


def test_misuse_is_explained():
    model = mlp(2)
    with pytest.raises(TypeError, match="nn.Module"):
        diagnose(lambda x: x, X, Y)
    with pytest.raises(TypeError, match="loss="):
        diagnose(model, X, Y, F.mse_loss)
    with pytest.raises(ValueError, match="holds none"):
        diagnose(model, X[:0], Y[:0])
    with pytest.raises(ValueError, match="one number"):
        diagnose(model, X, Y, loss=nn.CrossEntropyLoss(reduction="none"))
    with pytest.raises(ValueError, match="no layer"):
        diagnose(nn.Flatten(), X, Y)
