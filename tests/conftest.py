import json
import os
import platform
import signal

import loky
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import tinyres
from tests import emulated_gpu
from tinyres.demos import cli

common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=25, derandomize=True, **common)
settings.register_profile("long", max_examples=int(os.environ.get("EXAMPLES", 2000)), **common)
settings.load_profile("quick")  # for the other: pytest --hypothesis-profile long


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite shares the cores. Named files, -n, -s and --pdb are left as they are."""
    option, cores = config.option, loky.cpu_count()
    is_whole_suite = config.args_source is pytest.Config.ArgsSource.TESTPATHS
    needs_this_process = option.usepdb or option.capture == "no" or emulated_gpu.is_running()
    is_settled = option.numprocesses is not None or hasattr(config, "workerinput")
    if is_whole_suite and cores > 1 and not needs_this_process and not is_settled:
        option.numprocesses = min(cores, 8)  # each worker imports and collects everything
        option.dist = "worksteal"  # neighbouring tests stay together, and share their fixtures
    if option.numprocesses:
        for library in ("OPENBLAS_NUM", "OMP_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
            os.environ[f"{library}_THREADS"] = "1"  # the workers read these as they start
    return (yield)


def pytest_configure(config):
    """On Apple's M4, these versions of NumPy warn about matrix products that are fine."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if is_apple_silicon and "2.2.0" <= np.lib.NumpyVersion(np.__version__) <= "2.3.3":
        faults = "divide by zero", "overflow", "invalid value"
        filters = [f"ignore:{fault} encountered in matmul:RuntimeWarning" for fault in faults]
        for each in filters:
            config.addinivalue_line("filterwarnings", each)
        os.environ["PYTHONWARNINGS"] = ",".join(filters)  # for the processes that tests start


@pytest.fixture(autouse=True)
def seeded():
    tinyres.manual_seed(0)


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Runs as small as these end before a worker has started. `--workers 2` still starts two."""
    monkeypatch.setattr(loky, "cpu_count", lambda: 1)


@pytest.fixture
def ctrl_c_works():
    """A shell's background job ignores Ctrl-C, and so would every process that a test starts."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cuda" in getattr(item, "fixturenames", ()):
            item.add_marker("cuda")


@pytest.fixture(scope="session")
def cuda():
    """The device "cuda": a real GPU, or the one of `python -m tests.emulated_gpu pytest`."""
    if emulated_gpu.is_running():
        tinyres.zeros(1, device="cuda")  # a broken emulator must fail the tests, not skip them
    elif not tinyres.cuda.is_available():
        pytest.skip("needs CuPy, and a GPU or tests.emulated_gpu")
    return "cuda"


@pytest.fixture
def counting(cuda):
    """`with counting() as counts:` tallies launches and transfers."""
    if not emulated_gpu.is_running():
        pytest.skip("only the emulated GPU counts")
    return emulated_gpu.counting


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `tinyres ARGS` and returns (exit status, stdout, stderr)."""
    monkeypatch.setenv("COLUMNS", "79")  # the narrowest: redirected output on Windows

    def run(*args):
        status = cli.main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def demo_json(command):
    """Runs `tinyres ARGS --json`, and returns what it printed, parsed strictly."""

    def run(*args):
        status, out, err = command(*args, "--json")
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return run
