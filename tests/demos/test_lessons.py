"""A lesson's own network is the one that runs, and --lr and --optimizer work in every lesson."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np
import pytest

from tinyres.demos import cli
from tinyres.demos.shell import report
from tinyres.demos.shell.claims import finals

long = pytest.mark.long


@pytest.fixture
def small(tmp_path):
    y = np.arange(20) % 3
    x = (np.random.default_rng(0).normal(size=(20, 7, 5, 3)).T + y).T
    np.savez(tmp_path / "few.npz", x=x, y=y)
    return "--data", tmp_path / "few.npz"


@pytest.mark.parametrize(
    ("line", "network"),
    [
        ("ablation scale --depth 6", "mlp"),
        ("degradation --depth 8 14", "resnet"),
        ("depth --depth 2 4", "mlp"),
        ("init --parts deep --activation tanh", "mlp"),
        ("init --parts convnet", "convnet"),
        ("transformer --depth 1", "Transformer"),
    ],
)
def test_the_network_in_sight_is_the_one_that_runs(line, network, small, command, monkeypatch):
    assert command(*line.split(), "--norm", "layer")[0] == 2  # no flag asks for another
    demo = cli.demo_named(line.split()[0])
    monkeypatch.setattr(demo, network, lambda *_, **__: pytest.fail("in sight"))
    with pytest.raises(pytest.fail.Exception, match="in sight"):
        command(*line.split(), *small)


@long
def test_a_changed_copy_runs_elsewhere_in_several_processes(small, tmp_path):
    source = Path(cli.demo_named("init").__file__).read_text(encoding="utf-8")
    changed = source.replace('"small": partial(normal_, std=0.01)', '"small": zeros_')
    (tmp_path / "mine.py").write_text(changed, encoding="utf-8")
    flags = ["--parts", "deep", "--depth", "4", "--epochs", "1", "--workers", "2", "--json"]
    line = [sys.executable, tmp_path / "mine.py", *flags, *small]
    out = subprocess.check_output(line, cwd=Path(__file__).parents[2])
    zeros, changed, xavier, *_ = (net["runs"] for net in json.loads(out)["networks"])
    assert changed == zeros != xavier


@pytest.mark.parametrize(
    "line",
    [
        "ablation lr --depth 4 --width 4",
        "ablation shortcut --depth 4 --width 4",
        "train --arch mlp --depth 4 --width 4",
        pytest.param("degradation --depth 8 14 --width 1", marks=long),
        pytest.param("init --depth 4 --width 4", marks=long),
        pytest.param("transformer --depth 1 --width 4", marks=long),
    ],
)
def test_each_network_trains_with_each_recipe(line, small, demo_json, capsys, monkeypatch):
    flags = ["--epochs", "1", "--lr", "0.001", "0.1", "0.001", "--optimizer", "sgd", "adam"]
    result = demo_json(*line.split(), *small, *flags)
    used = [(net["recipe"]["optimizer"], net["recipe"]["lr"]) for net in result["networks"]]
    each = [("sgd", 0.001), ("sgd", 0.1), ("adam", 0.001), ("adam", 0.1)]
    assert used == each * len(result["best"])
    assert len({(net["group"], net["name"]) for net in result["networks"]}) == len(used)
    for index, best in enumerate(result["best"]):
        losses = [median(finals(net)) for net in result["networks"][4 * index : 4 * index + 4]]
        optimizer, lr = each[np.argmin(losses)]
        assert f", {optimizer} {lr}" in best["name"].lower()

    monkeypatch.setenv("COLUMNS", "79")
    report.show(cli.demo_named(line.split()[0]), result)
    out = capsys.readouterr().out
    assert "judged by its best" in out and max(map(len, out.splitlines())) <= 79


@pytest.mark.parametrize(
    ("flags", "recipe"),
    [("--lr 0.5", ("sgd", 0.5)), ("--optimizer adam", ("adam", 0.001)), ("", ("sgd", 0.01))],
)
def test_one_value_keeps_the_form_of_the_json(flags, recipe, small, demo_json):
    result = demo_json("ablation", "order", "--depth", 4, "--epochs", 1, *small, *flags.split())
    assert {(n["recipe"]["optimizer"], n["recipe"]["lr"]) for n in result["networks"]} == {recipe}
    assert "best" not in result and result["networks"][0]["name"] == "pre-activation"
    assert result["claims"][0].keys() == {"claim", "verdict", "evidence", "found", "why", "try"}


def test_a_warm_up_is_compared_with_the_same_rate(small, demo_json):
    flags = "--depth 1 --width 4 --epochs 1 --optimizer sgd adam"
    rates = [
        n["recipe"]["lr"] for n in demo_json("transformer", *flags.split(), *small)["networks"]
    ]
    assert rates == [0.01, 0.001] * 5


def test_train_keeps_its_rate_for_any_optimizer(small, demo_json):
    result = demo_json("train", "--arch", "mlp", "--epochs", 1, "--optimizer", "sgd", *small)
    assert result["settings"]["lr"] == result["networks"][0]["recipe"]["lr"] == 0.001


def test_a_best_rate_at_an_end_of_those_tried_is_marked(demo_json):
    flags = "--arch mlp --depth 2 --width 16 --epochs 1 --optimizer sgd --lr 0 0.1"
    line = "train", *flags.split()
    assert demo_json(*line)["best"] == [{"name": "mlp, SGD 0.1", "at_an_end": True}]
    assert demo_json(*line, 1e9)["best"] == [{"name": "mlp, SGD 0.1", "at_an_end": False}]
