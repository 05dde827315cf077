"""The advice, followed to the letter, has to cure. And no finding may contradict a watched run."""

import re
from functools import partial
from statistics import fmean

import numpy as np
import pytest

import tinyres
from tests.patients.kit import Net, adam, digits, mlp, sgd
from tinyres import diagnostics, nn, optim
from tinyres.nn import functional as F

X, Y = digits()
long = pytest.mark.long


def fit(model, optimizer, x=X, y=Y, loss=F.cross_entropy, steps=120):
    """The mean loss at the end."""
    optimizer, losses = optimizer(model), []
    for rows in tinyres.randint(len(x), (steps, 64)):
        optimizer.zero_grad()
        with np.errstate(all="ignore"):
            (value := loss(model(x[rows]), y[rows])).backward()
            optimizer.step()
        losses.append(value.item())
    return fmean(losses[-20:])


def watched(*arguments, **options):
    with diagnostics.watch() as run:
        fit(*arguments, **options)
    return run.report()


def follow(fix, model):
    """As a reader would, with only the names that PyTorch has."""
    named = dict(model.named_parameters())
    if call := re.search(r"nn\.init\.(kaiming|xavier)_normal_\(weight(?:, gain=([\d.]+))?\)", fix):
        for name in re.split(", | and ", re.search("That is (.*) in the code", fix)[1]):
            getattr(nn.init, f"{call[1]}_normal_")(
                named[name], *map(float, filter(None, [call[2]]))
            )
            nn.init.zeros_(named[name.replace("weight", "bias")])
    for norm in (m for m in model.modules() if "every norm" in fix and "Norm" in type(m).__name__):
        nn.init.ones_(norm.weight), nn.init.zeros_(norm.bias)


def filled(model, fill):
    for p in model.parameters():
        fill(p)
    return model


def all_positive():
    return filled(mlp(64, 40, 40, 10, between=lambda: [nn.Tanh()]), nn.init.uniform_)


def unit_normal_before_a_clipped_relu():
    clipped = Net(lambda _, x: x.relu().clamp(max=20))
    return filled(mlp(64, 96, 96, 96, 10, between=lambda: [clipped]), nn.init.normal_)


def one_block_in_a_loop():
    def run(m, x):
        h = m.stem(x)
        for _ in range(16):
            h = h + m.block(h).relu()
        return m.head(h)

    model = Net(run, stem=nn.Linear(64, 32), block=nn.Linear(32, 32), head=nn.Linear(32, 10))
    nn.init.kaiming_normal_(model.block.weight)
    return model


def norms_from(fill, count):
    model = mlp(64, 48, 48, 48, 48, 10, between=lambda: [nn.LayerNorm(48), nn.ReLU()])
    for norm in model[1::3][-count:]:
        fill(norm.weight)
    return model


SMALL = partial(nn.init.normal_, std=0.02)


@long
@pytest.mark.parametrize(
    "build, code, named",
    [
        (all_positive, "saturated-units", "weights of layer 1, layer 2 and layer 3 "),
        (unit_normal_before_a_clipped_relu, "init-mismatch", "weights of layers 1 to 4 "),
        (one_block_in_a_loop, "branch-too-strong", "weights of layer 2 (block) with"),
        (partial(norms_from, SMALL, 4), "init-mismatch", "every norm"),
        (partial(norms_from, nn.init.zeros_, 4), "init-mismatch", "every norm"),
        (partial(norms_from, SMALL, 1), "init-mismatch", "every norm"),
    ],
)
def test_the_fix_names_all_that_needs_it_and_cures_another_draw(build, code, named):
    finding = watched(build(), sgd).findings[0]
    assert finding.code == code and named in finding.fix
    follow(finding.fix, model := build())
    assert watched(model, sgd).findings == [] and F.cross_entropy(model(X), Y).item() < 0.5


@long
def test_a_head_that_starts_pinned_is_blamed_and_not_the_rate():
    model = mlp(64, 30, 10, between=lambda: [nn.Sigmoid()], after=nn.Sigmoid())
    filled(model[2], nn.init.uniform_)
    optimizer, targets = (lambda m: optim.SGD(m.parameters(), 15)), F.one_hot(Y, 10).float()
    (finding,) = watched(model, optimizer, y=targets, loss=F.mse_loss).findings
    assert (finding.code, finding.layer) == ("init-mismatch", "2")


@pytest.mark.parametrize("activation", [nn.ReLU6, nn.PReLU, nn.SiLU, nn.GELU, nn.Mish])
@long
def test_advice_uses_only_initializers_that_pytorch_has(activation):
    model = mlp(*[64] * 14, 10, between=lambda: [activation()])
    finding = diagnostics.diagnose(model, X, Y).findings[0]
    assert finding.code == "init-mismatch" and "worked on a copy" in finding.fix
    assert {*re.findall(r"nn\.init\.(\w+)", finding.fix)} <= {"kaiming_normal_", "xavier_normal_"}


@pytest.mark.parametrize("is_called", [True, False])
def test_a_layer_that_is_left_out_comes_before_what_follows_from_that(is_called):
    def run(m, x):
        h = m.first(x)
        return m.head((is_called and m.block(h), h)[1])

    model = Net(run, first=nn.Linear(64, 32), block=mlp(32, 32, 32), head=nn.Linear(32, 10))
    (finding,) = diagnostics.diagnose(model, X, Y).findings
    assert finding.code == "untrained-parameters" and "block.2.weight" in finding.evidence


@long
@pytest.mark.parametrize("steps", [40, 280])
@pytest.mark.parametrize("is_sick", [True, False])
def test_a_penalty_is_blamed_only_if_the_run_does_not_get_over_it(is_sick, steps):
    def run(m, x):
        mean, log_var = m.encode(x).chunk(2, 1)
        return m.decode(mean + tinyres.randn_like(mean) * (log_var / 2).exp()), mean, log_var

    def loss(output, x):
        (image, mean, log_var), pixels = output, 1 if is_sick else 64
        divergence = (mean**2 + log_var.exp() - 1 - log_var).sum(1).mean() / 2
        return 10 * pixels * F.mse_loss(image, x) + divergence

    model = Net(run, encode=mlp(64, 96, 16), decode=mlp(8, 96, 64, after=nn.Sigmoid()))
    x = digits(standardize=False)[0] / 16
    with diagnostics.watch(steps) as seen:
        fit(model, partial(adam, lr=3e-3), x, x, loss, steps=300)
    assert [finding.code for finding in seen.report().findings] == ["over-regularized"] * is_sick


@long
def test_a_run_that_ends_at_a_guess_is_never_no_fault(monkeypatch):
    monkeypatch.setattr("tinyres.diagnostics.doctor.trials.MOST_WORK", 1e7)  # no trial can tell
    monkeypatch.setattr("tinyres.diagnostics.doctor.trials.RERUNS", 0)
    report = watched(mlp(64, 8, 10), sgd, y=Y[tinyres.randperm(len(Y))], steps=30)
    assert [finding.code for finding in report.findings] == ["does-not-learn"]


@long
def test_the_rules_for_fresh_weights_spare_trained_ones():
    model = mlp(64, 32, 32, 10, between=lambda: [nn.Tanh()])
    fit(model, adam, steps=200)
    with tinyres.no_grad():
        model[0].weight *= 30
    assert diagnostics.probe(model, X, Y)[0].saturated_share > 0.8
    assert diagnostics.diagnose(model, X, Y).findings == []
    shuffled = Y[tinyres.randperm(len(Y))]
    assert diagnostics.diagnose(model, X, shuffled).findings[0].code == "saturated-units"


def test_a_module_is_called_by_the_layer_before_it_and_not_by_its_index():
    model = mlp(64, 16, 16, 10, between=lambda: [nn.ReLU()], after=nn.Softmax(1))
    (finding,) = diagnostics.diagnose(model, X, Y).findings
    assert (finding.layer, finding.title) == ("5", "output-mismatch, in the Softmax after layer 3")
