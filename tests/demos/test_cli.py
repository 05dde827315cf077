import json
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from tests.support.small_runs import small_run
from tinyres.demos import cli

ROOT = Path(cli.__file__).parents[1]
DEMOS = [name for name in cli.COMMANDS if name not in cli.TOOLS]


def test_help_lists_every_demo_file_with_its_question(command):
    files = {path.stem for path in (ROOT / "demos").glob("[a-z]*.py")} - {"cli", "kit"}
    status, out, _ = command("--help")
    listed = {line.split()[0] for line in out.splitlines() if line[:1] == " " and "?" in line}
    assert status == 0 and listed == files and max(map(len, out.splitlines())) <= 79


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_a_docstring_is_printed_as_it_is_so_it_fits_a_terminal(name):
    assert max(map(len, cli.demo_named(name).__doc__.splitlines())) <= 79


def test_help_starts_with_a_short_path(command):
    path = command("--help")[1].split("\n\n")[2].splitlines()[1:]
    assert [line.split()[0] for line in path][:3] == ["backprop", "flow", "depth"] and len(
        path
    ) == 7


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ("X y", 0),
        ("X_train Y_train", 0),
        ("images labels", 0),
        ("arr_0 arr_1", 0),
        ("pictures kinds", 2),
    ],
)
def test_an_npz_is_read_under_peoples_keys_or_they_are_listed(keys, status, command, tmp_path):
    x, y = keys.split()
    np.savez(tmp_path / "a.npz", **{x: np.eye(20), y: np.arange(20) % 2})
    found, out, err = command("--depth", 3, "--width", 4, "--data", tmp_path / "a.npz")
    assert found == status and (f"['{x}', '{y}']" in err if status else "batch of 16" in out)


@pytest.mark.parametrize(
    "name", ["flow", *(pytest.param(n, marks=pytest.mark.long) for n in DEMOS if n != "flow")]
)
def test_every_demo_prints_plain_text_and_draws(name, command, tmp_path):
    status, out, err = command(*small_run(name, tmp_path), "--plot", tmp_path / "plot.svg")
    assert status == 0 and "\x1b" not in out + err
    assert max(map(len, out.splitlines())) <= 79
    assert "<svg" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("flwo", "no demo 'flwo'"),
        ("--dept 3", "unrecognized"),
        ("--depth 0", "whole number from 3"),
        ("--depth many", "whole number from 3"),
        ("--seed -1", "--seed"),
        ("--branch-scale nan", "finite"),
        ("--block plain --branch-scale 0.1", "no branch"),
        ("--weights w.safetensors", "--model"),
        ("--model resnet18 --depth 9", "--model"),
        ("--model resnet18 --weights nowhere", "nowhere"),
        ("--width 10000000", "GiB"),
        ("--depth 2000000000", "GiB"),
        ("variance --width 10000000", "GiB"),
        ("--plot nowhere/plot.png", "cannot write nowhere/plot.png"),
        ("--steps 1 --lr 0.1 net.py:build", "'net.py:build' is not a finite number"),
        ("--plot plot.txt", "must end in"),
        ("--data nowhere.npz", "nowhere.npz"),
    ],
)
def test_bad_input_is_refused_in_one_line(line, cause, command):
    status, out, err = command(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_a_refused_run_leaves_an_old_plot_alone(command, tmp_path):
    (tmp_path / "old.png").write_text("old")
    assert command("--plot", tmp_path / "old.png", "--width", 10**7)[0] == 2
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("old.png", "old")]


@pytest.mark.parametrize(
    "line",
    [
        "train --checkpoint new.png --plot new.png",
        "train --checkpoint old.png --resume --plot ./link.png",
        "train --checkpoint new.png --plot folder/../new.png",
        "backprop --dot graph --mermaid folder/../graph",
        "flow --model resnet18 --weights old.png --plot old.png",
        "flow --data link.png --plot old.png",
        "doctor old.png:build --plot old.png",
    ],
)
def test_no_flag_writes_the_file_of_another(line, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.png").write_text("old")
    os.link("old.png", "link.png")
    status, out, err = command(*line.split())
    assert (status, out) == (2, "") and "name one file" in err
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "old.png": "old",
        "link.png": "old",
    }


def test_a_folder_that_refuses_new_files_is_asked_once(command, tmp_path, monkeypatch):
    tries = []

    def refuse(path, *_):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as windows:
        windows.setattr(os, "open", refuse)
        status, _, err = command("--plot", tmp_path / "plot.png")
    assert (status, len(tries)) == (2, 1) and "plot.png: Access is denied" in err


def test_a_plot_lands_where_it_was_asked_for_though_their_file_moves(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    os.mkdir("elsewhere")
    args = cli.parse(cli.demo_named("flow"), ["--plot", "plot.svg"])
    os.chdir("elsewhere")
    assert args.plot.resolve() == (tmp_path / "plot.svg").resolve()


def test_the_seed_decides_the_run(demo_json):
    first, again, other = (demo_json("--depth", 4, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.long
@pytest.mark.parametrize(
    "start", [[ROOT / "demos" / "flow.py"], ["-m", "demos.flow"], ["-m", "tinyres.demos.flow"]]
)
def test_a_demo_runs_alone_with_its_flags(start, demo_json, tmp_path):
    line = [sys.executable, *start, "--depth", "4", "--json"]
    printed = subprocess.check_output(line, cwd=ROOT if "-m" in start else tmp_path)
    assert json.loads(printed) == demo_json("flow", "--depth", 4)


def test_a_changed_copy_of_a_demo_runs_its_own_lesson(tmp_path):
    source = (ROOT / "demos" / "flow.py").read_text(encoding="utf-8")
    source = source.replace("= 50, 256", "= 6, 8").replace("activation()", "nn.Sigmoid()")
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    result = json.loads(
        subprocess.check_output([sys.executable, "mine.py", "--json"], cwd=tmp_path)
    )
    first = result["networks"][0]
    assert len(first["layers"]) == 5 and "sigmoid" in [each["kind"] for each in first["factors"]]


def test_a_demo_may_print_and_draw_for_itself(tmp_path, capsys):
    demo = ModuleType("mine", "Why?")
    demo.__file__, demo.add_arguments, demo.run = "mine.py", lambda _: None, lambda _: {"a": 1}
    demo.show, demo.plot = print, lambda result, figure: figure.suptitle(f"drawn {result}")
    assert cli.main(["--plot", str(tmp_path / "plot.svg")], demo) == 0
    assert capsys.readouterr().out == "{'a': 1}\n"
    assert "drawn" in (tmp_path / "plot.svg").read_text()
