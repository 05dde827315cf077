"""Each demo that trains, run small on awkward data, and for what it exists to show."""

import math
import re
import statistics

import numpy as np
import pytest
from matplotlib.figure import Figure

from tinyres.demos import ablation, cli, depth
from tinyres.demos.shell import report
from tinyres.demos.shell.claims import finals
from tinyres.demos.shell.terminal import number

SMALL = [
    "init --depth 4",
    "degradation --depth 8 14 --width 2",
    "transformer --depth 1",
    "train --depth 8 --width 2",
]
TOPICS = [f"ablation {topic} --depth 8 --width 4" for topic in ablation.TOPICS]


def write_images(path, shape, count=81):
    """Three classes. Of 81 samples 65 are for training: a batch of 64, and one left over."""
    y = np.arange(count) % 3
    noise = np.random.default_rng(0).normal(size=(count, *shape))
    np.savez(path, x=(noise.T + y).T, y=y)
    return path


@pytest.fixture
def colour(tmp_path):
    return write_images(tmp_path / "colour.npz", (7, 5, 3))


def verdicts(result):
    return {claim["claim"]: claim["verdict"] for claim in result["claims"]}


def long_unless(quick, lines):
    return [pytest.param(x, marks=() if x.startswith(quick) else pytest.mark.long) for x in lines]


@pytest.mark.parametrize("line", long_unless(("train ", "ablation i"), SMALL + TOPICS))
def test_numbers_text_and_plot_agree(line, colour, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    name, *flags = line.split()
    demo = cli.demo_named(name)
    args = cli.parse(demo, [*flags, "--data", str(colour), "--epochs", "1", "--seeds", "2"])
    with np.errstate(all="ignore"):
        result = demo.run(args)
        report.show(demo, result)
    out = capsys.readouterr().out

    question = demo.__doc__.splitlines()[0]
    assert out.startswith(question) and len(question) <= 64
    assert max(map(len, out.splitlines())) <= 80
    for network in result["networks"]:
        name = re.sub(r", (SGD|Adam) [\d.]+$", "", network["name"])
        assert network["recipe"]["epochs"] == 1
        assert [run["seed"] for run in network["runs"]] == [0, 1]
        loss = statistics.median(finals(network))
        rows = [row for row in out.splitlines() if row.startswith(name)]
        assert loss == math.inf or any(f" {number(loss)}" in row for row in rows)
        assert {"train_loss", "test_loss"} <= network["runs"][0]["epochs"][0].keys()
    first, second = result["networks"][-1]["runs"]
    assert first["epochs"] != second["epochs"]
    for claim in result["claims"]:
        said = " ".join(filter(None, (claim[key] for key in ("found", "evidence", "why"))))
        assert said in " ".join(out.partition("training loss  ")[0].split())  # before any table
        assert not claim["try"] or is_a_command(claim["try"], line)
    assert not re.search("HELD|FAILED|UNDECIDED", out)

    figure = Figure()
    report.plot(demo, result, figure)
    drawn = [list(curve.get_ydata()) for axes in figure.axes for curve in axes.lines]
    for run in (run for network in result["networks"] for run in network["runs"]):
        assert run["diverged"] or [epoch["train_loss"] for epoch in run["epochs"]] in drawn


def is_a_command(advice, line):
    """What to try ends in a command, or in more flags for the present one."""
    words = re.split(", add |, run: ", advice)[1].split()
    name, *flags = words[1:] if words[0] == "tinyres" else line.split() + words
    # It raises on a flag or value that it does not take.
    return cli.parse(cli.demo_named(name), flags) is not None


@pytest.mark.parametrize("line", long_unless(("init", "tra"), SMALL))
def test_flat_features_work_or_are_refused_in_one_line(line, tmp_path, command):
    flat = write_images(tmp_path / "flat.npz", (6,), count=10)
    status, _, err = command(*line.split(), "--data", flat, "--epochs", 1)
    if line.startswith(("init", "transformer")):
        assert status == 2 and len(err.splitlines()) == 1
    else:
        assert status == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("degradation --depth 20 21", "8, 14, 20 and so on"),
        ("degradation --depth 20 20", "two or more"),
        ("degradation --width 10000", "GiB"),
        ("depth --depth 6 7", "2, 4, 6 and so on"),
        ("depth --width 1000000", "GiB"),
        ("init --width 1000000", "GiB"),
        ("transformer --width 6", "4 heads"),
        ("ablation shortcut --depth 9", "4, 6, 8 and so on"),
        ("ablation", "TOPIC"),
        ("ablation input --optimizer adam", "drop --optimizer"),
        ("init --lr 0.1 nan", "finite number"),
        ("init --optimizer lion", "invalid choice"),
        ("train --lr 0.1 0.2 --checkpoint run.st", "one run"),
        ("init --epochs 0", "whole number"),
    ],
)
def test_bad_flags_are_refused_before_training(line, message, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = command(*line.split())
    assert (status, out) == (2, "") and message in err and len(err.splitlines()) == 1


@pytest.mark.long
def test_zeros_stall_and_equal_units_move_together(demo_json):
    flags = "--parts convnet symmetry --init zeros --epochs 2"
    result = demo_json("init", *flags.split())
    zeros, equal, kaiming = (network["runs"][0] for network in result["networks"])
    assert zeros["epochs"][-1]["train_loss"] == pytest.approx(math.log(10), abs=0.01)
    assert (equal["distinct_units"], kaiming["distinct_units"]) == (1, 16)
    assert verdicts(result) == {"Units that start equal stay equal.": "held"}


@pytest.mark.long
def test_tokens_collapse_only_without_skips(demo_json, tmp_path):
    data = write_images(tmp_path / "few.npz", (8, 8), count=10)
    result = demo_json("transformer", "--data", data, "--epochs", 1, "--depth", 4)
    bare, *skipped = (network["runs"][0]["token_spread"] for network in result["networks"][:4])
    assert bare[-1] < 1e-3 and all(spread[-1] > 0.3 for spread in skipped)
    assert verdicts(result)["Without skips, all tokens of an image collapse into one."] == "held"


@pytest.mark.long
def test_divergence_is_a_result(demo_json):
    result = demo_json("ablation", "scale", "--epochs", 1)
    diverged = {network["name"]: network["runs"][0]["diverged"] for network in result["networks"]}
    assert diverged["scale 1"] and not (diverged["Fixup"] or diverged["ReZero"])
    assert verdicts(result)["Fixup helps too."] == "held"


def test_batchnorm_removes_the_harm_of_raw_input_only_if_the_network_learns(demo_json):
    line = "ablation", "input", "--epochs", 2
    assert demo_json(*line)["claims"][-1]["found"] == "BatchNorm removes the harm."
    assert "fail to learn" in demo_json(*line, "--lr", 0)["claims"][-1]["found"]


@pytest.mark.long
def test_only_batchnorm_depends_on_the_batch_and_the_mode(demo_json):
    result = demo_json("ablation", "norm", "--depth", 4, "--epochs", 2)
    none, batch, layer = (net["runs"][0]["changed_answers"] for net in result["networks"][:3])
    assert none == layer == 0 and batch > 0.3
    assert verdicts(result)["In batches of 2, LayerNorm beats BatchNorm."] == "held"


@pytest.mark.long
def test_the_deep_plain_network_degrades_and_the_residual_one_does_not(demo_json):
    result = demo_json("degradation", "--depth", 8, 44, "--epochs", 3)
    assert [claim["verdict"] for claim in result["claims"]] == ["held", "held"]
    *_, plain, residual = (net["runs"][0]["gradient"][0] for net in result["networks"])
    assert plain > 10 * residual > 10


@pytest.mark.long
def test_depth_counts_steps_and_skips_what_follows_a_failure(demo_json):
    result = demo_json("depth", "--depth", 4, 20, 22, "--steps", 80, "--lr", 0, 0.02)
    runs = {(run.pop("recipe"), run.pop("depth")): run for run in result["runs"]}
    assert list(runs) == [(name, n) for name in depth.RECIPES for n in (4, 20, 22)]
    assert runs["Xavier", 20] == runs["Xavier", 22] == {"steps": None, "lr": None}
    assert runs["skips, BatchNorm", 22]["lr"] == 0.02 and runs["Kaiming", 4]["steps"] <= 80
    assert result["claims"][0]["verdict"] == "held"


@pytest.mark.parametrize(
    ("plain", "skips", "found"),
    [
        ({6: 40, 40: math.inf}, {6: 40, 40: 40}, ["held", "failed", "held"]),
        ({6: 40, 40: 50}, {6: 40, 40: 40}, ["failed", "failed", "failed"]),
        ({6: math.inf}, {6: math.inf}, ["failed", "failed", "failed"]),
    ],
)
def test_depth_says_only_what_its_table_shows(plain, skips, found):
    steps = {name: skips if "skips" in name else plain for name in depth.RECIPES}
    assert [claim["verdict"] for claim in depth.conclude(steps, 500)] == found
