"""Seeds and variants share out the cores, and nothing else about a run changes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import tinyres
from tinyres.demos.shell import options, parallel

ROOT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")


@pytest.fixture
def two_workers(monkeypatch):
    monkeypatch.setattr(parallel, "most_workers", 2)


@pytest.mark.long
@pytest.mark.parametrize("line", ["init --depth 4 --init xavier", "ablation input --seeds 2"])
def test_results_are_the_same_for_any_number_of_workers(line, demo_json):
    one, two = (demo_json(*line.split(), "--epochs", 1, "--workers", n) for n in (1, 2))
    assert one == two


def test_jobs_start_from_the_callers_random_state_and_leave_it_alone():
    first, second = parallel.run([partial(tinyres.randn, 3)] * 2, "")
    assert first.tolist() == second.tolist() == tinyres.randn(3).tolist()


@pytest.mark.long
def test_only_as_many_workers_start_as_fit_in_memory_together(two_workers, monkeypatch):
    monkeypatch.setattr(options, "free_memory", lambda: 4e9)
    assert parallel.run([os.getpid] * 2, "", floats=6e8) == [os.getpid()] * 2
    pid, threads = parallel.run([os.getpid, partial(os.getenv, "OMP_NUM_THREADS")], "", 4e8)
    assert pid != os.getpid() and threads == "1"


@pytest.mark.long
def test_workers_get_one_thread_of_every_blas(two_workers, monkeypatch):
    names = "VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS"
    for name in names:
        monkeypatch.setenv(name, "8")
    assert parallel.run([partial(os.getenv, name) for name in names], "") == ["1", "1"]


@pytest.mark.parametrize(("floats", "threads"), [(1e6, 1), (2e8, None), (0, None)])
def test_a_job_that_is_known_to_be_small_gets_one_thread(floats, threads, monkeypatch):
    asked = []
    monkeypatch.setattr(parallel, "threadpool_limits", lambda n: nullcontext(asked.append(n)))
    parallel.run([int], "", floats)
    assert asked == [threads]


@pytest.mark.long
def test_a_worker_that_dies_is_reported(two_workers):
    with pytest.raises(RuntimeError, match="--workers 1"):
        parallel.run([partial(os._exit, 1)] * 2, "")


@pytest.fixture
def endless_demo(ctrl_c_works):
    line = [sys.executable, ROOT / "demos" / "ablation.py", "input", "--epochs", "99999"]
    with subprocess.Popen(
        [*line, "--workers", "2"], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as demo:
        yield demo
        with suppress(ProcessLookupError):  # a test that failed to stop it would wait for ever
            os.killpg(demo.pid, signal.SIGKILL)


@posix
@pytest.mark.long
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_process_is_left_behind(how, endless_demo):
    def is_at_work(child):  # the others keep track of loky's resources
        with suppress(psutil.Error):
            return "LokyProcess" in " ".join(child.cmdline()) and child.cpu_times().user > 1

    while sum(map(bool, map(is_at_work, psutil.Process(endless_demo.pid).children()))) < 2:
        assert endless_demo.poll() is None
        time.sleep(0.05)
    send = os.killpg if how == "SIGINT" else os.kill  # Ctrl-C reaches the workers too
    send(endless_demo.pid, getattr(signal, how))
    _, said = endless_demo.communicate(timeout=60)  # when the last writer of stderr has gone
    if how == "SIGINT":
        assert (endless_demo.returncode, said) == (130, "tinyres: interrupted\n")
    else:
        assert endless_demo.returncode == -getattr(signal, how) and "Traceback" not in said


@posix
@pytest.mark.long
def test_ctrl_c_while_the_workers_load_prints_one_line(endless_demo):
    def is_worker(child):
        with suppress(psutil.Error):
            return "LokyProcess" in " ".join(child.cmdline())

    while sum(map(bool, map(is_worker, psutil.Process(endless_demo.pid).children()))) < 2:
        assert endless_demo.poll() is None
        time.sleep(0.005)
    os.killpg(endless_demo.pid, signal.SIGINT)
    try:
        endless_demo.wait(3)
    except subprocess.TimeoutExpired:  # in the instant in which workers are started, it is ignored
        os.killpg(endless_demo.pid, signal.SIGINT)
    _, said = endless_demo.communicate(timeout=60)
    assert endless_demo.returncode == 130 and "Traceback" not in said


@pytest.mark.long
def test_an_error_does_not_wait_for_an_earlier_job(two_workers):
    with pytest.raises(ZeroDivisionError):
        parallel.run([partial(time.sleep, 1e4), lambda: 1 / 0], "")
