"""How conftest.py sets up a run: on how many processes, and with which warnings as errors."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.long  # each starts pytest


@pytest.fixture
def passes(tmp_path):
    """Whether a suite of one test passes with the project's settings, after some pretending."""

    def run(test, *arguments, pretend="pass"):
        shutil.copytree(ROOT / "tests/emulated_gpu", tmp_path / "tests/emulated_gpu")
        for name in ("pyproject.toml", "tests/conftest.py"):
            shutil.copy(ROOT / name, tmp_path / name)
        (tmp_path / "tests/test_it.py").write_text(f"import os, warnings\ndef test():\n    {test}")
        program = (
            "import platform, sys, loky, numpy, pytest; "
            f"from tests import emulated_gpu; loky.cpu_count = lambda: 2; {pretend}; "
            "sys.exit(pytest.main())"
        )
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "VECLIB_"))}
        clean |= {"PYTHONPATH": str(ROOT), "PYTHONWARNINGS": ""}
        command = [sys.executable, "-c", program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, timeout=120)
        assert b"1 passed" in done.stdout or b"1 failed" in done.stdout, done
        return done.returncode == 0

    return run


def test_the_whole_suite_takes_a_process_for_each_core_with_one_thread_in_each(passes):
    names = ["PYTEST_XDIST_WORKER_COUNT", "VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS"]
    assert passes(f"assert [os.environ[name] for name in {names}] == ['2', '1', '1']")


@pytest.mark.parametrize(
    ("arguments", "pretend"),
    [(["tests/test_it.py"], "pass"), (["-n0"], "pass"), ([], "emulated_gpu.driver.library = 1")],
)
def test_other_runs_stay_in_one_process(passes, arguments, pretend):
    assert passes("assert 'PYTEST_XDIST_WORKER' not in os.environ", *arguments, pretend=pretend)


@pytest.mark.parametrize(
    ("system", "version", "op", "is_ignored"),
    [
        ("Darwin", "2.3.3", "matmul", True),
        ("Darwin", "2.3.3", "exp", False),
        ("Darwin", "2.3.4", "matmul", False),
        ("Linux", "2.3.3", "matmul", False),
    ],
)
def test_only_apple_s_spurious_warnings_are_let_through(passes, system, version, op, is_ignored):
    pretend = f"platform.system = lambda: {system!r}; platform.machine = lambda: 'arm64'"
    pretend += f"; numpy.__version__ = {version!r}"
    test = f"warnings.warn('overflow encountered in {op}', RuntimeWarning)"
    assert passes(test, "-n0", pretend=pretend) == is_ignored
