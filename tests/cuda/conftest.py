import sys

import pytest

import tinyres
from tests.support import strict_cupy


@pytest.fixture
def stand_in(monkeypatch):
    """While the test runs, `import cupy` gives the strict stand-in."""
    monkeypatch.setitem(sys.modules, "cupy", strict_cupy)
    strict_cupy.transfers.clear()
    return strict_cupy


@pytest.fixture(params=["stand-in", "real GPU"])
def cuda(request):
    """The device "cuda": once on the stand-in, and once on real CuPy if there is a GPU."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif not tinyres.cuda.is_available():
        pytest.skip("needs CuPy and an NVIDIA GPU")
    return "cuda"
