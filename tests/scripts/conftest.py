import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tinyres import scripts
from tinyres.data import sources


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder. It has neighbours."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    # Nothing here may reach a real address.
    monkeypatch.setattr(sources, "SITES", dict.fromkeys(sources.SITES, "nowhere://"))
    return folder


@pytest.fixture
def write(project):
    """Writes a script, or from a list of cells a notebook, and returns its name."""

    def write(text, name=None):
        if isinstance(text, list):
            cells = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in text]
            cells.insert(0, {"cell_type": "markdown", "source": "Not code."})
            text, name = json.dumps({"cells": cells}), name or "work.ipynb"
        path = project / (name := name or "train.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
        return name

    return write


@pytest.fixture
def run(write):
    """Runs that text, and returns its variables."""

    def run(text, name=None, **options):
        with scripts.opened(write(text, name), **options) as program:
            program.run()
        return vars(program.module)

    return run


@pytest.fixture
def in_a_process(tmp_path_factory):
    """Watches a file in a new Python, to its exit. The temporary folder must be empty by then."""
    watching = """if True:
        import sys
        from tinyres import diagnostics, scripts
        with scripts.opened(sys.argv[1]) as program, diagnostics.watch(5):
            program.run()
        print("report")
    """

    def in_a_process(file):
        temporary = tmp_path_factory.mktemp("temporary")
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": str(temporary)}
        command = [sys.executable, "-B", "-c", watching, file]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)
        assert list(temporary.iterdir()) == []
        return done

    return in_a_process
