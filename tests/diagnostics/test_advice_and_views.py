"""Advice that was tried, weights that are trained, what a run did, and how results are shown."""

import math
import textwrap

import pytest

import tinyres
from tinyres import diagnostics, models, nn, optim
from tinyres.nn import functional as F


@pytest.fixture(scope="module")
def digits():
    data = tinyres.data.load("digits")
    return tinyres.tensor(data.x_train[:128]), tinyres.tensor(data.y_train[:128])


def train(model, x, y, steps, lr=0.01):
    optimizer, losses = optim.SGD(model.parameters(), lr, momentum=0.9), []
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := F.cross_entropy(model(x), y)).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def stack(activation, depth, scale=1):
    hidden = [part for _ in range(depth) for part in (nn.Linear(64, 64), activation())]
    for layer in hidden[::2]:
        layer.weight.data *= scale
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, 10))


class SideBySide(nn.Module):
    """Paths of one, two and three convolutions."""

    def __init__(self, channels):
        super().__init__()
        self.paths = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, 8, 1), *(nn.Conv2d(8, 8, 3, 1, 1) for _ in range(n)))
            for n in (0, 1, 2, 2)
        )

    def forward(self, x):
        return tinyres.cat([path(x) for path in self.paths], 1)


def side_by_side():
    stages = [
        (nn.Conv2d(n, 8, 3, 1, 1), nn.MaxPool2d(2), nn.ReLU(), SideBySide(8)) for n in (1, 32)
    ]
    return nn.Sequential(*stages[0], *stages[1], nn.Flatten(), nn.Linear(128, 10))


SICK = {
    "default ReLU": (lambda: stack(nn.ReLU, 8), "Kaiming"),
    "large tanh": (lambda: stack(nn.Tanh, 8, 30), "Xavier"),
    "clipped": (lambda: stack(nn.ReLU6, 6, 200), "Kaiming"),
    "side by side": (side_by_side, "initializer"),
}


@pytest.mark.parametrize("name", SICK)
def test_the_code_in_the_advice_cures_and_the_result_learns(name, digits):
    model = SICK[name][0]()
    before = [p.tolist() for p in model.parameters()]
    flow = diagnostics.measure_flow(model, *digits, predict=False)
    assert [p.tolist() for p in model.parameters()] == before
    words, code = flow.advice.split("\n", 1)
    assert not flow.healthy and SICK[name][1] in words
    exec(textwrap.dedent(code), {"model": model, "nn": nn})
    assert diagnostics.measure_flow(model, *digits, predict=False).healthy
    assert diagnostics.training_state(train(model, *digits, 30), math.log(10))[0] == "learning"


class Tenth(nn.Module):
    def forward(self, x):
        return x / 10


def test_an_initializer_that_does_not_help_is_not_advised(digits):
    flow = diagnostics.measure_flow(stack(Tenth, 6), *digits, predict=False)
    assert flow.cure == "" and "nn.init" not in flow.advice and "Neither" in flow.advice


def test_a_cure_of_the_gradient_must_not_blow_the_signal_up(digits):
    def flow(first):
        model = stack(nn.ReLU, 6, 6**0.5)
        model[1].weight.data *= first
        return diagnostics.measure_flow(model, *digits, predict=False)

    sick = diagnostics.measure_flow(stack(nn.ReLU, 6), *digits, predict=False)
    assert diagnostics.is_better(flow(1), sick) and not diagnostics.is_better(flow(1000), sick)


def test_huge_weights_before_a_clipped_relu_are_called_too_large(digits):
    flow = diagnostics.measure_flow(stack(nn.ReLU6, 6, 200), *digits)
    assert flow.saturated and "too large" in flow.why and "too small" not in flow.why
    assert flow.layers[0].predicted_gradient_rms is None and "chance" in flow.layers[0].reason


def test_one_sample_is_measured_without_theory():
    flow = diagnostics.measure_flow(stack(nn.Tanh, 2), tinyres.randn(1, 64), [2])
    assert flow.verdict == "holds" and "two samples" in flow.layers[0].reason


class Variational(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.encoder, self.mean = nn.Linear(64, 64), nn.Linear(64, 64)
        self.decoder = stack(nn.ReLU, depth)

    def forward(self, x):
        mean = self.mean(self.encoder(x).relu())
        return self.decoder(mean + tinyres.randn_like(mean)), mean


@pytest.mark.parametrize(("depth", "verdict"), [(2, "holds"), (10, "vanishes")])
def test_a_decoder_is_no_branch_though_the_loss_reads_the_encoder(depth, verdict):
    def loss(output, y):
        return F.mse_loss(output[0], y) + 1000 * output[1].square().sum()

    x, y = tinyres.randn(16, 64), tinyres.randn(16, 10)
    flow = diagnostics.measure_flow(Variational(depth), x, y, loss, predict=False)
    assert flow.verdict == verdict and len(flow.trunk) == depth + 2


class OneAtATime(nn.Sequential):
    def forward(self, x):
        return tinyres.stack([nn.Sequential.forward(self, row[None])[0] for row in x])


def test_a_layer_that_runs_once_for_each_sample_is_one_row(digits):
    model, (x, y) = stack(nn.ReLU, 8), (part[:16] for part in digits)
    whole, looped = (diagnostics.measure_flow(m, x, y) for m in (model, OneAtATime(*model)))
    assert looped.verdict == whole.verdict == "vanishes"
    assert [row.runs for row in looped.layers] == [16] * 8
    for name in ("activation_rms", "gradient_rms", "cosine", "dead_share", "values"):
        sizes = ([getattr(row, name) for row in flow.layers] for flow in (whole, looped))
        assert next(sizes) == pytest.approx(next(sizes), rel=1e-4)


# Trained weights


def test_the_rules_for_fresh_weights_end_with_the_first_step_and_return_with_fresh_ones(digits):
    model = stack(nn.ReLU, 12)
    train(model, *digits, steps=1)
    flow = diagnostics.measure_flow(model, *digits)
    assert (flow.verdict, flow.healthy, flow.advice) == ("not judged", None, "")
    assert "trained" in flow.conclusion and flow.layers[0].predicted_gradient_rms is None
    assert diagnostics.measure_flow(model, *digits, trained=False).verdict == "vanishes"
    for layer in model[1::2]:
        nn.init.kaiming_normal_(layer.weight)
    assert diagnostics.measure_flow(model, *digits).verdict == "holds"


def test_trained_weights_from_a_file_are_known_by_their_loss(digits):
    model, loaded = (models.MLP(64, 10, 4, 64) for _ in range(2))
    train(model, *digits, steps=30)
    assert not diagnostics.measure_flow(loaded, *digits).trained
    loaded.load_state_dict(model.state_dict())
    assert diagnostics.measure_flow(loaded, *digits).trained


@pytest.mark.parametrize(("offset", "trained"), [("direction", True), ("constant", False)])
def test_weights_trained_on_other_data_are_known_by_a_direction(offset, trained, digits):
    model = stack(nn.ReLU, 3)
    for layer in model[1::2]:
        u, v = (tinyres.randn(size) for size in layer.weight.shape)
        layer.weight.data += 0.05 * (u[:, None] * v if offset == "direction" else 1)
    assert diagnostics.measure_flow(model, *digits).trained == trained


@pytest.mark.parametrize(
    ("losses", "state"),
    [
        ([], "starting"),
        ([2.3] * 5, "starting"),
        ([2.3 * 0.97**n for n in range(30)], "learning"),
        ([2.3 * 0.998**n for n in range(500)], "slow"),
        ([2.3] + [0.1] * 2000, "learning"),
        ([2.3] * 50, "stuck"),
        ([1e7] + [2.3] * 50, "stuck"),
        ([2.4, 712] + [2.3] * 50, "stuck"),
        ([2.4, 30, 712], "diverged"),
        ([2.4, math.nan], "diverged"),
    ],
)
def test_a_run_is_judged_by_its_loss(losses, state):
    word, sentence = diagnostics.training_state(losses, guess=math.log(10))
    assert word == state and ("712" in sentence) == (712 in losses)


# Tables and figures


def test_every_result_is_a_short_table(digits):
    model = models.MLP(64, 10, 60, 16, residual=True, scale=0.2)
    flow, monitor = diagnostics.measure_flow(model, *digits), diagnostics.Monitor(model)
    monitor.record()
    looks = diagnostics.probe, diagnostics.distributions, diagnostics.gradient_paths
    results = [flow, monitor, *(look(model, *digits) for look in looks)]
    results += [diagnostics.predict(model, digits[0]), diagnostics.trace(model(digits[0]).sum())]
    for result in results:
        assert 5 < len(repr(result).splitlines()) <= 18 and str(result) == repr(result)
        assert 5 < result._repr_html_().count("<tr>") <= 13
    assert flow.conclusion in repr(flow) and flow.conclusion in flow._repr_html_()


@pytest.mark.long
def test_a_figure_shows_itself_once_and_keeps_names_as_text(digits):
    from matplotlib import pyplot

    flows = {name: diagnostics.measure_flow(stack(nn.ReLU, 9, n), *digits) for name, n in NAMES}
    figure = diagnostics.plot_flows(flows)
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == [f"{name}: {flow.conclusion}" for name, flow in flows.items()]
    drawn = figure.axes[1].lines[0].get_ydata()
    assert list(drawn) == [row.gradient_rms for row in flows["_first"].layers]
    for each in (figure, *(flow.plot() for flow in flows.values())):
        assert each._repr_png_().startswith(b"\x89PNG")
    assert not pyplot.get_fignums()


NAMES = [("_first", 1), (r"a$\b$", 0), ("overflow", 1e9)]
