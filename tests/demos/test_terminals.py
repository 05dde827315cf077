"""The command in a process of its own, with streams and signals as people have them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.small_runs import small_run

ROOT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell and signals")


def python(*words, **environment):
    line = [sys.executable, *map(str, words)]
    return subprocess.run(line, cwd=ROOT, env=os.environ | environment, capture_output=True)


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_redirected_output_is_utf8(encoding):
    done = python("-m", "demos", "backprop", PYTHONIOENCODING=encoding)
    assert (done.returncode, done.stderr) == (0, b"") and "∂loss" in done.stdout.decode()
    assert "'σ'" in python("-m", "demos", "σ", PYTHONIOENCODING=encoding).stderr.decode()


@posix
@pytest.mark.long
@pytest.mark.parametrize(
    ("line", "redirection", "status"),
    [
        ("backprop", "", 1),
        ("backprop --json", "", 1),
        ("backprop --json", ">&-", 0),
        ("ablation input --epochs 1 --workers 2", "2>&1", 1),
    ],
)
def test_with_no_reader_it_ends_quietly_and_writes_the_plot(line, redirection, status, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)  # as `head` does
    script = f'"$0" -m demos {line} --plot "$1" {redirection}'
    command = ["sh", "-c", script, sys.executable, tmp_path / "plot.svg"]
    done = subprocess.run(command, cwd=ROOT, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")
    assert (tmp_path / "plot.svg").read_bytes().endswith(b"</svg>\n")


@posix
@pytest.mark.long
def test_a_plot_that_does_not_fit_on_the_disk_leaves_the_old_one(tmp_path):
    (tmp_path / "plot.svg").write_text("old")
    script = 'ulimit -f 4; "$0" -B -m demos backprop --plot "$1"'
    command = ["sh", "-c", script, sys.executable, tmp_path / "plot.svg"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True)
    assert done.returncode == 2 and b"plot.svg" in done.stderr and b"loss" in done.stdout
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("plot.svg", "old")]


@pytest.mark.parametrize("name", ["flow", "variance", "landscape", "degradation", "depth"])
def test_a_terminal_gets_a_progress_bar_on_stderr_alone(name, command, tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    status, out, err = command(*small_run(name, tmp_path), "--json")
    assert status == 0 and "━" in err and json.loads(out)
