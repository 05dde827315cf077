"""The shared loop, and how claims are judged."""

import math
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

import tinyres
from tinyres import nn
from tinyres.demos.shell import report, study
from tinyres.demos.shell.claims import beats, claim, finals, on_every_seed
from tinyres.demos.shell.training import Data, Recipe, Training, batches, evaluate, has_diverged
from tinyres.diagnostics import Chart
from tinyres.nn import functional as F


def blobs(count=33):
    y = tinyres.tensor([label % 3 for label in range(count)])
    x = tinyres.randn(count, 4) + 3 * y.float().unsqueeze(1)
    return Data("blobs", x, y, x, y, classes=3)


def trained(model, data, recipe):
    training = Training(model, data, recipe)
    while not training.finished:
        training.epoch()
    return training


@pytest.mark.parametrize("size", [1, 2, 3, 8, 64])
@pytest.mark.parametrize("count", [1, 2, 7, 9, 17, 64, 65])
def test_batches_cover_every_sample_once_and_leave_none_alone(count, size):
    parts = [range(count)[batch] for batch in batches(count, size)]
    assert [row for part in parts for row in part] == list(range(count))
    assert min(count, size, 2) <= min(map(len, parts)) <= max(map(len, parts)) <= size + 1


def test_the_loop_equals_one_written_out():
    data, recipe = blobs(30), Recipe(2, "sgd", lr=0.1, batch_size=8, weight_decay=0.01, clip=0.5)
    tinyres.manual_seed(1)
    training = trained(nn.Linear(4, 3), data, recipe)

    tinyres.manual_seed(1)
    model = nn.Linear(4, 3)
    optimizer = tinyres.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.01)
    tinyres.set_rng_state(Training(model, data, recipe).random_state)
    for _ in range(2):
        total = 0
        for rows in tinyres.randperm(30).split(8):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(data.x_train[rows]), data.y_train[rows])
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            total += loss.item() * len(rows)
    assert training.model.weight.tolist() == model.weight.tolist()
    assert training.history[-1]["train_loss"] == pytest.approx(total / 30)


def test_evaluation_in_batches_equals_one_pass():
    data, model = blobs(300), nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.5))
    found = evaluate(model, data)
    assert model.training
    logits = model.eval()(data.x_test)
    assert found["test_loss"] == pytest.approx(F.cross_entropy(logits, data.y_test).item())
    assert found["test_accuracy"] == (logits.argmax(1) == data.y_test).sum().item() / 300


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"warmup_steps": 3}, [0.25, 0.5, 0.75, 1]),
        ({"schedule": "step"}, [1, 1, 0.1, 0.01]),
        ({"schedule": "cosine"}, [1, 0.853553, 0.5, 0.146447]),
    ],
)
def test_schedules_set_the_rate_of_each_step(settings, shares):
    training, rates = Training(nn.Linear(4, 3), blobs(), Recipe(4, lr=2, **settings)), []
    while not training.finished:
        rates += training.scheduler.get_last_lr()
        training.epoch()
    assert rates == pytest.approx([2 * share for share in shares], abs=1e-5)


def test_a_diverged_run_stops_early():
    model = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 3))
    with np.errstate(all="ignore"):
        training = trained(model, blobs(), Recipe(50, "sgd", lr=1e9, batch_size=8))
    assert training.diverged and len(training.history) == 1
    assert [has_diverged(x, training.losses[0]) for x in training.losses][-2:] == [False, True]
    training.run_to(99)
    assert training.steps == len(training.losses) - 1


@pytest.mark.parametrize(
    ("loss", "first", "diverged"),
    [(712, 2.4, False), (2e6, 2.4, True), (2e9, 1e9, False), (math.nan, math.nan, True)],
)
def test_a_loss_has_diverged_if_it_is_huge_and_has_grown(loss, first, diverged):
    assert has_diverged(loss, first) == diverged


def test_what_happens_between_steps_changes_nothing():
    def losses(between):
        tinyres.manual_seed(1)
        model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 3))
        training = Training(model, blobs(), Recipe(batch_size=8), seed=2)
        for step in (1, 4, 11) if between else (11,):
            training.run_to(step)
            model(tinyres.randn(5, 4)).sum().backward()
            model.eval()
        return training.losses

    assert losses(between=True) == losses(between=False) and len(losses(False)) == 11


def test_the_loop_needs_numpy_alone():
    absent = "rich", "loky", "psutil", "threadpoolctl", "matplotlib"
    program = f"import sys; sys.modules |= dict.fromkeys({absent}); import demos.shell.training"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


def network(*losses):
    runs = [
        {"diverged": math.isnan(loss), "epochs": [{"train_loss": loss, "test_loss": loss}]}
        for loss in losses
    ]
    return {"name": "net", "guess": 2.3, "recipe": {"optimizer": "sgd", "lr": 1}, "runs": runs}


def course(*losses):
    """One seed, with these losses by epoch."""
    run = {"diverged": math.isnan(losses[-1]), "epochs": [{"train_loss": x} for x in losses]}
    return network() | {"runs": [run]}


@pytest.mark.parametrize(
    ("first", "second", "answer", "words"),
    [
        (network(0.1), network(1.0), "yes", "trains better"),
        (network(1.0), network(0.1), "no", "trains better"),
        (network(0.32, 0.38, 0.43), network(0.47, 0.55, 0.72), "yes", ""),
        (network(0.1, 0.2, 0.3), network(0.9, 1.0, math.nan), "yes", ""),
        (network(math.nan), network(1.0), "no", ""),
        (network(0.004), network(0.02), "tie", "equally well"),
        (network(0.0751), network(0.0751), "tie", ""),
        (network(0.38), network(0.55), "unclear", "chance"),
        (network(0.06), network(0.1), "unclear", "chance"),
        (network(0.1, 0.1, 0.95), network(0.9, 1.0, 1.1), "unclear", "seed"),
        (network(0.1, 0.2, math.nan), network(0.9, 1.0, 1.1), "unclear", "seed"),
        (course(2, 1, 1, 1, 0.1), course(2, 1, 1, 0.1, 1), "unclear", "changed hands"),
        (network(2.3), network(2.3), "neither", "fail to learn"),
        (network(2.3), network(math.nan), "neither", ""),
        (network(math.nan), network(math.nan), "neither", ""),
    ],
)
def test_a_lead_must_be_large_and_hold_for_every_seed(first, second, answer, words):
    outcome = beats(first, second)
    assert outcome.answer == answer and words in outcome.plainly


def test_a_classifiers_test_loss_needs_the_larger_lead():
    first, second = network(0.20), network(0.25)
    assert beats(first, second, "test_loss").answer == "yes"
    first["runs"][0]["epochs"][0]["test_accuracy"] = 0.9
    assert beats(first, second, "test_loss").answer == "unclear"


def test_the_finding_and_its_reason_belong_to_the_outcome():
    claims = []
    for by_seed in ([True, True], [False, False], [True, False]):
        claims.append(
            claim(on_every_seed(by_seed, ""), yes="At 0.1, yes. One. Two.", no="No. Alas.")
        )
    claims.append(claim(beats(network(1), network(1)), yes="Yes. One.", close="Close. Three."))
    assert [(each["verdict"], each["found"], each["why"]) for each in claims] == [
        ("held", "At 0.1, yes.", "One. Two."),
        ("failed", "No.", "Alas."),
        ("not shown", "The seeds disagree here, so this run cannot say.", ""),
        ("not shown", "Close.", "Three."),
    ]


def test_the_table_does_not_hide_seeds_that_diverged():
    some = network(0.2, math.nan, 0.4)
    assert finals(some) == [0.2, 0.4, math.inf]
    assert study.loss_table("", [some]).rows[0][2] == "0.400 (0.200 to diverged)"


def test_a_plot_marks_where_a_run_diverged_and_starts_at_zero():
    nets = [course(2.30, 2.28) | {"name": "a"}, course(2.3, 2.3, math.nan)]
    demo = SimpleNamespace(explain=lambda _: [study.loss_chart("", nets)])
    report.plot(demo, {}, figure := Figure())
    (axes,) = figure.axes
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels == ["a", "net\ndiverged in epoch 3", "guessing"] and axes.get_ylim()[0] <= 0


@pytest.mark.parametrize("sizes", [[1e-5, 1e-9, math.nan], [1, 1e9, math.inf], [math.nan] * 3])
def test_a_chart_keeps_its_axes_upright_and_shows_where_a_curve_has_no_number(sizes):
    axes = Figure().subplots()
    Chart("", "layer", "", {"a": [dict(enumerate(sizes, 1))]}, log=1e3)(axes)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    assert left < 1 and right > 3 and bottom < top <= 1e3
