"""The doctor's table, its trial runs and their bounds, and collapse."""

import math
import re
from pathlib import Path

import pytest

import tinyres
from tests.patients import kit
from tinyres import models, nn, optim
from tinyres.diagnostics import diagnose
from tinyres.diagnostics.doctor import CHECKS, Case, Check, examine, training, trials
from tinyres.diagnostics.watch.invariants import INVARIANTS
from tinyres.nn import functional as F

X, Y = (part[:64] for part in kit.digits())
long = pytest.mark.long


def codes(*args, **options):
    return [finding.code for finding in diagnose(*args, **options).findings]


def batch_sizes(model):
    """Fills with the size of every batch that the model is run on."""
    sizes = []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    return sizes


def test_the_manual_has_every_code_and_checks_explain_only_those():
    manual = (Path(__file__).parents[2] / "docs/troubleshooting.md").read_text(encoding="utf-8")
    known = {check.code for check in CHECKS}
    listed = " ".join(re.findall(r"^\| (`[a-z]+-.*?) \|", manual, re.MULTILINE))
    assert set(re.findall(r"`([a-z-]+)`", listed)) == known | {code for code, _ in INVARIANTS}
    assert all(known.issuperset(check.explains) for check in CHECKS)


def test_a_check_yields_or_returns_its_fault_and_ends_at_the_first():
    fault = "input", "seen", "why", "how"

    def yields(exam):
        yield fault
        raise AssertionError("it was asked for a second fault")

    tests = {"a": yields, "b": lambda _: fault, "c": lambda _: None, "d": lambda _: iter(())}
    report = examine(Case.of(nn.Linear(64, 10), X, Y), [Check(*row) for row in tests.items()])
    assert [(each.code, each.fix) for each in report.findings] == [("a", "how"), ("b", "how")]


@long
@pytest.mark.parametrize("optimizer", [None, kit.sgd])
@pytest.mark.parametrize("depth, expected", [(30, []), (100, ["collapsed-inputs"])])
def test_collapse_is_a_finding_only_if_learning_is_slow(optimizer, depth, expected):
    model = models.MLP(64, 10, depth, 64)
    findings = diagnose(model, *kit.digits(), optimizer and optimizer(model)).findings
    assert [finding.code for finding in findings if "skip" in finding.fix] == expected
    assert len(findings) == len(expected)


@long
def test_collapse_is_only_a_note_if_a_short_run_gets_over_it():
    model = kit.mlp(*[64] * 24, 10, between=lambda: [nn.LayerNorm(64), nn.ReLU()])
    report = diagnose(model, X[:16], Y[:16])
    assert report.findings == [] and re.search(
        "Watch out for slow learning.*cosine", " ".join(report.notes)
    )


@long
def test_skips_cure_collapse():
    assert codes(models.MLP(64, 10, 100, 64, residual=True, scale=50**-0.5), X, Y) == []


def test_a_gradient_that_drifts_is_a_note_and_if_training_stalls_a_finding(monkeypatch):
    model = models.MLP(64, 10, 22, 32, norm="batch")
    report = diagnose(model, X, Y, train=False)
    assert report.findings == [] and "BatchNorm" in " ".join(report.notes)
    monkeypatch.setattr(training, "_makes_headway", lambda *_: False)
    assert codes(model, X, Y) == ["exploding-gradients"]


def test_a_graph_need_not_learn_all_its_nodes_by_heart():
    def run(m, x, edges):
        return m.second(edges @ m.first(x).relu())

    model = kit.Net(run, first=nn.Linear(8, 8), second=nn.Linear(8, 10))
    assert (
        codes(model, (tinyres.randn(200, 8), tinyres.eye(200)), tinyres.randint(10, (200,))) == []
    )


def copier(mask):
    def run(m, source, so_far):
        x, memory = m.embed(so_far) + m.position, m.encoder(m.embed(source) + m.position)
        x = m.decoder(x, mask)
        return m.head(x + m.cross(x, memory, memory)[0]).transpose(1, 2)

    layers = {"encoder": kit.encoder(), "decoder": kit.encoder(), "embed": nn.Embedding(20, 32)}
    layers |= {"cross": nn.MultiheadAttention(32, 4, batch_first=True), "head": nn.Linear(32, 20)}
    return kit.Net(run, position=tinyres.randn(8, 32), **layers)


@pytest.mark.parametrize("source", ["the targets", "the decoder's input", "shifted by the loss"])
def test_in_a_copy_task_only_the_decoder_needs_a_mask(source):
    x, y = (part[:32] for part in kit.text(20))
    data = {"x": (y if source == "the targets" else x, x), "y": y, "train": False}
    if source == "shifted by the loss":
        data |= {"y": x, "loss": lambda z, y: F.cross_entropy(z[..., :-1], y[:, 1:])}
    assert codes(copier(kit.future()), **data) == []
    (finding,) = diagnose(copier(None), **data).findings
    assert (finding.code, finding.layer) == ("future-leak", "decoder.self_attn")


@pytest.mark.parametrize("kept", [1, 0.5])
def test_blank_pixels_do_not_make_an_autoencoder_a_forecaster(kept):
    y = F.pad(kit.digits(standardize=False)[0][:64] / 16, (20, 20))
    x = y * (tinyres.rand_like(y) < kept)
    assert codes(kit.mlp(104, 32, 104), x, y, loss=F.mse_loss, train=False) == []


@pytest.mark.parametrize("size, expected", [(6, ["non-finite"]), (256, [])])
def test_a_nan_on_a_rare_batch_is_traced_at_the_batch_size_really_used(size, expected):
    def loss(z, y):
        return F.cross_entropy(z, y) + (z[:, 0] ** 2 * (y < 2)).sum() / (y < 2).sum()

    model = kit.mlp(64, 32, 10)
    report = diagnose(model, *kit.digits(), kit.adam(model, 1e-2), loss, batch_size=size)
    assert [finding.code for finding in report.findings] == expected
    assert all("'div'" in finding.evidence for finding in report.findings)
    assert f"steps of {size} samples" in report.notes[1]


def test_a_log_of_zero_after_some_steps_is_not_blamed_on_the_rate():
    def loss(p, y):
        return -(y * (1e-8 + p).log() + (1 - y) * (1e-8 + 1 - p).log()).mean()

    model, x = kit.mlp(64, 256, 64, after=nn.Sigmoid()), kit.digits()[0]
    (finding,) = diagnose(model, x, (x < 0).float(), kit.adam(model, 2e-2), loss).findings
    assert finding.code == "non-finite" and "'log'" in finding.evidence


def test_an_overflow_after_some_steps_is_blamed_on_the_rate():
    model = kit.mlp(8, 32, 1)
    (finding,) = diagnose(model, *kit.table(), kit.sgd(model, 10), F.mse_loss).findings
    assert finding.code == "learning-rate-too-high" and "becomes inf or NaN" in finding.evidence


def test_a_weight_that_its_update_overflows_is_blamed_on_the_rate():
    (x, y), model = kit.table(), nn.Linear(8, 1)
    optimizer = optim.SGD(model.parameters(), 3e38)
    assert "non-finite" not in codes(model, x, 10 * y, optimizer, F.mse_loss)


def test_a_loss_that_climbs_at_every_rate_is_not_called_slow():
    class Uphill(optim.SGD):
        def step(self):
            for p in self.param_groups[0]["params"]:
                p.grad = -p.grad
            super().step()

    model = nn.Linear(8, 1)
    report = diagnose(model, *kit.table(), Uphill(model.parameters(), 0.05), F.mse_loss)
    assert [finding.code for finding in report.findings] == ["bad-update"]
    assert "slow" not in str(report)


def test_outputs_that_the_loss_never_reads_are_found():
    model = kit.mlp(64, 32, 11)
    assert codes(model, X, Y, loss=lambda z, y: F.cross_entropy(z[:, 1:], y)) == [
        "untrained-parameters"
    ]
    assert codes(model, X, Y) == []


def test_findings_come_one_by_one_and_keep_their_places():
    seen = []
    report = diagnose(models.MLP(64, 10, 20, 32, init=None), 255 * X, Y, progress=seen.append)
    assert {len(each.findings) for each in seen} == {*range(len(report.findings) + 1)} > {0, 1}
    assert all(each.findings == report.findings[: len(each.findings)] for each in seen)
    assert [each.done for each in seen] == sorted({each.done for each in seen})
    assert seen[-1].done == seen[-1].total


def test_work_is_bounded_by_a_count_and_a_run_that_is_cut_short_says_so(monkeypatch):
    model, y = kit.mlp(64, 32, 10), Y[tinyres.randperm(64)]
    work_each = 64 * 32 + 32 * 10
    monkeypatch.setattr(trials, "MOST_WORK", 1000 * work_each)
    sizes = batch_sizes(model)
    report = diagnose(model, X, y, kit.sgd(model, 1e-3))
    assert report.cut_short and "not ruled out" in " ".join(report.notes) and report.findings == []
    assert 0 < sizes.count(16) * 16 <= 1000
    assert diagnose(model, X, y, kit.sgd(model, 1e-3)) == report


@pytest.mark.parametrize("optimizer", [None, kit.adam, kit.sgd])
@long
def test_25_layers_that_collapse_take_one_short_run_and_at_most_one_longer(optimizer):
    model = kit.mlp(*[64] * 26, 10, between=lambda: [nn.LayerNorm(64), nn.ReLU()])
    sizes = batch_sizes(model)
    assert not diagnose(model, X, Y, optimizer and optimizer(model)).cut_short
    assert len(sizes) < trials.STEPS + training.FITTING_STEPS + 50  # for experiments and judging


def test_without_training_the_rate_is_not_judged():
    model = kit.mlp(64, 32, 10)
    assert codes(model, X, Y, kit.sgd(model, 1e3), train=False) == []
    assert codes(model, X, Y, kit.sgd(model, 1e3)) == ["learning-rate-too-high"]


@pytest.mark.parametrize("size", [0, -1, 2.5, math.nan, "8"])
def test_a_batch_size_that_is_none_is_refused(size):
    with pytest.raises(ValueError, match="batch_size"):
        diagnose(nn.Linear(64, 10), X, Y, batch_size=size)
