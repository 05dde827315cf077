"""Seeds and variants share out the cores, and nothing else about a run changes."""

import io
import os
import signal
import subprocess
import sys
import time
from concurrent import futures
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import tinyres
from tinyres.demos.shell import machine, parallel

ROOT = Path(__file__).parents[2]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")
linux = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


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
    monkeypatch.setattr(machine, "free_memory", lambda: 4e9)
    assert parallel.run([os.getpid] * 2, "", floats=[1, 6e8]) == [os.getpid()] * 2
    pid, threads = parallel.run([os.getpid, partial(os.getenv, "OMP_NUM_THREADS")], "", [1, 4e8])
    assert pid != os.getpid() and threads == "1"


@pytest.mark.long
def test_workers_get_one_thread_of_every_blas_and_are_never_awaited_for_ever(
    two_workers, monkeypatch
):
    limits, wait = [], futures.wait
    monkeypatch.setattr(futures, "wait", lambda *args: limits.append(args[1]) or wait(*args))
    names = "VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS"
    for name in names:
        monkeypatch.setenv(name, "8")
    assert parallel.run([partial(os.getenv, name) for name in names], "") == ["1", "1"]
    assert limits and max(limits) < 1


@pytest.mark.parametrize(("floats", "threads"), [(1e6, 1), (2e8, None), (0, None)])
def test_a_job_that_is_known_to_be_small_gets_one_thread(floats, threads, monkeypatch):
    asked = []
    monkeypatch.setattr(parallel, "threadpool_limits", lambda n: nullcontext(asked.append(n)))
    parallel.run([int], "", floats)
    assert asked == [threads]


@linux
def test_a_container_with_one_cpu_under_cgroup_v1_has_one_core(monkeypatch):
    import loky  # noqa: F401 (while the files are still the real ones)

    monkeypatch.undo()  # the suite's own count of one
    group = "/sys/fs/cgroup/cpu/cpu.cfs_"
    files = {f"{group}quota_us": "100000", f"{group}period_us": "100000"}
    with monkeypatch.context() as container:
        container.setattr(os, "cpu_count", lambda: 64)
        container.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
        container.setattr(os.path, "exists", files.__contains__)
        container.setattr("builtins.open", lambda name: io.StringIO(files[name]))
        limited = machine.cores()
        files[f"{group}quota_us"] = "-1"
        assert (limited, machine.cores()) == (1, 64)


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
        demo.kill()  # or a test that failed to stop it would wait for ever


@posix
@pytest.mark.long
@pytest.mark.parametrize("how", ["Ctrl-C", "Ctrl-C as they start", "kill"])
def test_no_process_is_left_behind(how, endless_demo):
    demo = endless_demo

    def has_started(child):  # the others keep track of loky's resources
        with suppress(psutil.Error):
            is_worker = "LokyProcess" in " ".join(child.cmdline())
            return is_worker and (how.endswith("start") or child.num_threads() > 1)

    while sum(map(bool, map(has_started, psutil.Process(demo.pid).children()))) < 2:
        assert demo.poll() is None
        time.sleep(0.005)
    demo.kill() if how == "kill" else os.killpg(demo.pid, signal.SIGINT)
    try:
        demo.wait(3)
    except subprocess.TimeoutExpired:  # in the instant in which workers are started, it is ignored
        os.killpg(demo.pid, signal.SIGINT)
    _, said = demo.communicate(timeout=60)  # it ends when the last writer of stderr has gone
    assert "Traceback" not in said
    if how != "kill":
        assert demo.returncode == 130 and said.endswith("tinyres: interrupted\n")


@linux
@pytest.mark.long
@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_a_run_over_the_limit_of_its_own_process_is_refused(flag):
    script = f'ulimit {flag} 1000000; "$0" -m demos init --parts deep --depth 10000'
    done = subprocess.run(
        ["sh", "-c", script, sys.executable],
        cwd=ROOT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 2 and "GiB" in done.stderr and done.stderr.count("\n") == 1


@linux
def test_the_limit_of_an_enclosing_control_group_counts(tmp_path, monkeypatch):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text("1000\n")
    (tmp_path / "membership").write_text("0::/job/step\n")
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert machine.free_memory() == 0
