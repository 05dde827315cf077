"""The one line that says why the GPU cannot be used. The mocks fail in CuPy 14.3's own words."""

import sys
from unittest.mock import MagicMock

import pytest

import tinyres

INSUFFICIENT = "cudaErrorInsufficientDriver: CUDA driver version is insufficient"
MISMATCH = "cudaErrorSystemDriverMismatch: system has unsupported display driver"
NO_DEVICE = "cudaErrorNoDevice: no CUDA-capable device is detected"
USE_12 = 'pip install "cupy-cuda12x[ctk]"'


def advice():
    with pytest.raises(RuntimeError) as caught:
        tinyres.zeros(1, device="cuda")
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def cupy(monkeypatch):
    mock = MagicMock(ndarray=())
    monkeypatch.setitem(sys.modules, "cupy", mock)
    return mock


def test_without_cupy_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert USE_12 in advice() and "NVIDIA card" in advice()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (r"raise ImportError('\n====\nFailed.\n\nOriginal error:\n  no libcuda\n====')", "libcuda"),
        ("import a_missing_dependency", "a_missing_dependency"),
        ("raise ValueError('numpy.dtype size changed')", "size changed"),
    ],
)
def test_a_cupy_that_fails_to_load_gives_its_own_diagnosis(source, cause, tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert cause in advice() and "==" not in advice()
    assert not tinyres.cuda.is_available()


@pytest.mark.parametrize("error", [INSUFFICIENT, NO_DEVICE, MISMATCH])
def test_why_no_device_is_found(error, cupy):
    cupy.cuda.runtime.getDeviceCount.side_effect = RuntimeError(error)
    assert error in advice() and not tinyres.cuda.is_available()


@pytest.mark.parametrize(
    "error",
    [
        MemoryError("Out of memory allocating 512 bytes (allocated so far: 0)"),
        RuntimeError("cudaErrorDevicesUnavailable: busy or unavailable"),
        Exception("nvrtc: error: invalid value for --gpu-architecture"),
        ImportError("libcublas.so.13: cannot open shared object file"),
    ],
)
def test_why_the_first_product_fails(error, cupy):
    cupy.ones.side_effect = error
    assert str(error) in advice() and USE_12 in advice()
