import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinyres
from tests.support.marks import mostly_long
from tinyres import diagnostics, models, nn, optim
from tinyres.nn import functional as F
from tinyres.nn import init

HE, XAVIER, LECUN = init.kaiming_normal_, init.xavier_normal_, init.lecun_normal_
STEPS = {"R": nn.ReLU, "T": nn.Tanh, "S": nn.Sigmoid, "K": partial(nn.LeakyReLU, 0.2)}
STEPS |= {"D": partial(nn.Dropout, 0.1), "G": nn.GELU}
WEIGHTS = {"H": HE, "X": XAVIER, "C": LECUN, "s": partial(init.normal_, std=0.01)}


def layers(letters, width):
    """H, X, C and s are linear layers; B and L are norms; the rest are in STEPS."""
    modules = []
    for letter in letters:
        if letter in WEIGHTS:
            modules.append(nn.Linear(width, width, bias=False))
            WEIGHTS[letter](modules[-1].weight)
        elif letter in "BL":
            modules.append(nn.BatchNorm1d(width) if letter == "B" else nn.LayerNorm(width))
        else:
            modules.append(STEPS[letter]())
    return nn.Sequential(*modules)


def network(depth, width, branch, scale=None, after=""):
    def block():
        body = layers(branch, width)
        return (
            body
            if scale is None
            else nn.Sequential(nn.Residual(body, scale=scale), *layers(after, width))
        )

    return nn.Sequential(*(block() for _ in range(depth)))


def log_errors(build, shape, seeds, dtype=tinyres.float32):
    """ln(measured/predicted) by seed, layer and (activation, gradient), for a Gaussian top."""
    errors = []
    for seed in range(seeds):
        tinyres.manual_seed(seed)
        model, x = build().to(dtype), tinyres.randn(shape, dtype=dtype)
        top = tinyres.randn(shape, dtype=dtype)
        measured = diagnostics.probe(model, x, top, loss=lambda out, top: (out * top).sum())
        predicted = diagnostics.predict(model, x, top)
        assert [row.name for row in measured] == [row.name for row in predicted]
        sizes = [
            [(r.activation_rms, r.gradient_rms) for r in rows] for rows in (measured, predicted)
        ]
        errors.append(np.log(np.divide(*np.add(sizes, 1e-300))))  # 0 and 0 agree
    return np.array(errors)


# The block, then q after 50 of them and the first g ÷ the last g, worked out independently.
TWELVE = {
    "ReLU, He": (("HR",), 1, 1),
    "ReLU, Xavier": (("XR",), 8.9e-16, 1.8e-15),
    "ReLU, 0.01": (("sR",), 2.6e-80, 1.0e-78),
    "tanh, Xavier": (("XT",), 0.0102, 0.0308),
    "sigmoid, Xavier": (("XS",), 0.265, 3.55e-62),
    "BatchNorm": (("HBR",), 0.5, 1.57e8),
    "LayerNorm": (("HLR",), 0.5, 1),
    "residual": (("RHRH", 1), 1.13e15, 1.13e15 / 2),
    "residual, 0.1": (("RHRH", 0.1), 1.65, 1.64 / 1.01),
    "pre-activation": (("BRHBRH", 1), 51, None),
    "pre-norm": (("LHRC", 1), 51, 50.8 / 2),
    "post-norm": (("HRC", 1, "L"), 1, 0.995),
}
# Where an activation reads something that is not Gaussian.
SKEWED = {
    "post-activation": ("HBRHB", 1, "R"),
    "post-activation, faint branches": ("HRC", 0.1, "R"),
    "post-activation, silent branches": ("HRC", 0, "R"),
    "branches that end in ReLU": ("HBR", 1),
    "two activations": ("HRT",),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TWELVE)
def test_the_formulas_give_the_known_values_after_fifty_blocks(name):
    block, last_q, gradient_ratio = TWELVE[name]
    x = tinyres.randn(256, 512)
    model = network(50, 512, *block)
    rows = diagnostics.predict(model, x, x)
    assert rows[-1].activation_rms ** 2 == pytest.approx(last_q, rel=0.15, abs=0)
    if gradient_ratio:
        first = rows[len(rows) // 50 - 1]
        ratio = (first.gradient_rms / rows[-1].gradient_rms) ** 2
        assert ratio == pytest.approx(gradient_ratio, rel=0.15, abs=0)


@pytest.mark.parametrize("name", mostly_long(TWELVE, "tanh, Xavier", "BatchNorm"))
def test_within_a_factor_of_1_5_at_every_layer(name):
    errors = log_errors(partial(network, 8, 128, *TWELVE[name][0]), (64, 128), seeds=5)
    assert abs(errors.mean(0)).max() < math.log(1.5)


@pytest.mark.parametrize("name", mostly_long(SKEWED, "two activations"))
def test_gradients_within_a_factor_of_1_25_where_units_are_not_gaussian(name):
    errors = log_errors(partial(network, 10, 192, *SKEWED[name]), (64, 192), seeds=3)
    assert abs(errors.mean(0)[:, 1]).max() < math.log(1.25)


@st.composite
def blocks(draw):
    weight, activation, norm = (draw(st.sampled_from(s)) for s in ("HXC", "RTSK", ["", "B", "L"]))
    dropout = draw(st.sampled_from(["", "D"]))
    if draw(st.booleans()):
        return (weight + norm + activation + dropout,)
    branch = draw(
        st.sampled_from([norm + activation + dropout + weight, norm + weight + activation + weight])
    )
    return branch, draw(st.floats(0.05, 1)), draw(st.sampled_from(["", "L"]))


@pytest.mark.long
@settings(max_examples=settings().max_examples // 5)
@given(blocks(), st.integers(1, 6))
def test_drawn_architectures(block, depth):
    errors = log_errors(partial(network, depth, 192, *block), (64, 192), seeds=5)
    assert abs(errors.mean(0)).max() < math.log(1.5)


@pytest.mark.long
@pytest.mark.parametrize("options", [{}, {"activation": "tanh"}, {"norm": "layer"}])
def test_convolution_including_its_weak_rim(options):
    def build():
        settings = {"residual": False, "order": "post-activation", "norm": "none"} | options
        return nn.Sequential(*(nn.ConvBlock(64, **settings) for _ in range(3)))

    # On 4×4 images the padding alone takes about half of the RMS over these six layers.
    assert abs(log_errors(build, (4, 64, 4, 4), seeds=5).mean(0)).max() < math.log(1.25)


@pytest.mark.long
def test_the_band_holds_most_draws_and_is_not_much_too_wide():
    build = partial(network, 12, 48, "HR")
    errors = log_errors(build, (2, 48), seeds=60)[:, -1, 0]
    scatter = diagnostics.predict(build(), tinyres.randn(2, 48))[-1].activation_scatter
    assert scatter == pytest.approx(math.sqrt(5 * 12 / 48) / 2)
    low, high = np.log(diagnostics.band(1, scatter))
    assert np.mean((low < errors) & (errors < high)) > 0.85 and errors.std() > scatter / 2


def test_the_cosine_follows_the_closed_form_for_relu():
    x = tinyres.randn(64, 32) + 0.5
    rows = diagnostics.predict(network(100, 32, "HR"), x)
    dots = (x @ x.T).numpy()
    cosine = (dots.sum() - dots.trace()) / 63 / dots.trace()
    for row in rows:
        angle = math.acos(cosine)
        cosine = (math.sin(angle) + (math.pi - angle) * cosine) / math.pi
        assert 1 - row.cosine == pytest.approx(1 - cosine, rel=0.1)


@pytest.mark.parametrize("block", [("HR",), ("XS",), ("HBR",), ("RHRH", 0.3)])
def test_the_cosine_is_the_measured_one(block):
    model, x = network(5, 256, *block), tinyres.randn(32, 256) + 0.5
    measured = [row.cosine for row in diagnostics.probe(model, x, tinyres.randint(256, (32,)))]
    assert [row.cosine for row in diagnostics.predict(model, x)] == pytest.approx(
        measured, abs=0.07
    )


@pytest.mark.parametrize("loss", [F.nll_loss, partial(F.nll_loss, reduction="sum")])
def test_a_model_that_ends_in_log_softmax(loss):
    model = nn.Sequential(network(3, 128, "HR"), nn.Linear(128, 10), nn.LogSoftmax(1))
    HE(model[1].weight)
    x, y = tinyres.randn(128, 128), tinyres.randint(10, (128,))
    output = model(x)
    (top,) = tinyres.autograd.grad(loss(output, y), output)
    measured = [row.gradient_rms for row in diagnostics.probe(model, x, y, loss)]
    predicted = [row.gradient_rms for row in diagnostics.predict(model, x, top)]
    assert predicted == pytest.approx(measured, rel=0.2)


def test_real_labels_and_a_module_of_ones_own():
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.last = nn.Linear(64, 256), nn.Linear(256, 10)
            self.body = nn.ModuleList(nn.Linear(256, 256) for _ in range(6))

        def forward(self, x):
            x = self.first(x.view(x.size(0), -1))
            for layer in self.body:
                x = x + 3 * layer(tinyres.relu(x)) / 2
            return self.last(x)

    data, model = tinyres.data.load(), Own()
    x, y = data.x_train[:128], data.y_train[:128]
    for found, theory in zip(
        diagnostics.probe(model, x, y), diagnostics.predict(model, x), strict=True
    ):
        assert theory.activation_rms == pytest.approx(found.activation_rms, rel=0.35)
        assert theory.gradient_rms == pytest.approx(found.gradient_rms, rel=0.35)


def test_only_the_variance_of_the_weights_counts():
    model, x = network(3, 32, "HR"), tinyres.randn(8, 32)
    before = diagnostics.predict(model, x)
    for weight in model.parameters():
        weight.data.copy_(weight.data.flatten()[tinyres.randperm(32 * 32)].view(32, 32))
    after = diagnostics.predict(model, x)
    assert [r.gradient_rms for r in after] == pytest.approx([r.gradient_rms for r in before])
    assert "<td>2</td>" in after._repr_html_()


def trained():
    model, data = models.MLP(64, 10, depth=3, width=64), tinyres.data.load()
    optimizer = optim.Adam(model.parameters(), lr=0.03)
    for _ in range(60):
        optimizer.zero_grad()
        F.cross_entropy(
            model(tinyres.tensor(data.x_train)), tinyres.tensor(data.y_train)
        ).backward()
        optimizer.step()
    return model


def evaluated():
    model = network(2, 64, "HBR")
    model(tinyres.randn(16, 64))
    return model.eval()


def filled(fill):
    model = network(2, 64, "HR")
    fill(model[0][0].weight)
    return model


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (partial(network, 50, 64, "HBR"), "too small"),
        (partial(network, 30, 64, "HG"), "GELU"),
        (evaluated, "evaluation"),
        (partial(network, 30, 64, "HR", 1), "piles up"),
        (lambda: nn.Sequential(*[nn.Linear(64, 64)] * 2), "twice"),
        (lambda: nn.Sequential(nn.Linear(64, 4), nn.Softmax(1)), "softmax"),
        (partial(filled, init.eye_), "not random"),
        (partial(filled, init.ones_), "not random"),
        (partial(filled, init.looks_linear_), "opposites"),
        (trained, "trained"),
    ],
)
def test_no_number_where_the_theory_does_not_hold(build, reason):
    rows = diagnostics.predict(build(), tinyres.randn(16, 64))
    assert all(row.gradient_rms is None for row in rows)
    assert reason in rows[-1].reason


class Picking(nn.Module):
    def __init__(self, pick):
        super().__init__()
        self.first, self.second, self.pick = nn.Linear(16, 16), nn.Linear(16, 16), pick

    def forward(self, x):
        return self.second(self.pick(self.first(x)))


PICKS = {
    "max": lambda h: h / h[h > 0].max(),
    "element": lambda h: h * h[h > 0][0],
    "reshape": lambda h: h[h > 0][:64].reshape(4, 16),
    "count": lambda h: h * (1 / len(h[h > 0])),
    "rows": lambda h: h[h[:, 0] > 0],
}


@pytest.mark.parametrize("name", PICKS)
def test_shapes_that_depend_on_values_give_reasons_and_no_numbers(name):
    model, x = Picking(PICKS[name]), tinyres.randn(32, 16)
    rows = diagnostics.predict(model, x, tinyres.ones_like(model(x)))
    assert [row.name for row in rows] == ["first", "second"]
    assert {(row.activation_rms, row.gradient_rms, row.cosine) for row in rows} == {(None,) * 3}
    assert all("depend on its values" in row.reason for row in rows)


def test_flow_measures_a_model_whose_shapes_depend_on_values():
    model = nn.Sequential(Picking(PICKS["max"]), nn.ReLU(), nn.Linear(16, 4))
    layers = diagnostics.measure_flow(
        model, tinyres.randn(32, 16), tinyres.randint(4, (32,))
    ).layers
    assert [layer.predicted_gradient_rms for layer in layers] == [None, None]
    assert all(layer.gradient_rms > 0 and layer.reason for layer in layers)


def test_a_fault_of_the_model_or_the_gradient_still_raises():
    with pytest.raises(ZeroDivisionError):
        diagnostics.predict(Picking(lambda h: 1 / 0), tinyres.randn(32, 16))
    with pytest.raises(ValueError, match="output_gradient has shape"):
        diagnostics.predict(Picking(F.relu), tinyres.randn(32, 16), tinyres.ones(3))
