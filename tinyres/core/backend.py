"""NumPy or CuPy: which module an array belongs to, and how it gets to the other one.

CuPy copies NumPy's interface, so ops are written once, against `xp`, the module of their input.
There is no global switch, and CuPy is imported only when someone asks for the GPU.
"""

import functools
from types import ModuleType

import numpy as np

from ..kernels.arrays import Array, is_array, is_on_gpu, module_of  # noqa: F401 (for those above)

cuda_means_cpu = False  # set while a PyTorch script that asks for a GPU runs without one


class Device(str):
    """Where a tensor's numbers live: "cpu" (NumPy) or "cuda" (CuPy)."""

    index: int | None  # type: ignore[assignment]  # the card's number, if one was named

    def __new__(cls, name: str, index: int | None = None) -> "Device":
        if cuda_means_cpu and str(name).startswith("cuda"):
            return _CPU
        if isinstance(name, Device) and index is None:
            return name
        name = name if index is None else f"{name}:{index}"
        if name not in ("cpu", "cpu:0", "cuda", "cuda:0"):
            raise ValueError(f"unknown device {name!r}: use 'cpu' or 'cuda'")
        device = super().__new__(cls, name.removesuffix(":0"))
        device.index = 0 if name.endswith(":0") else None
        return device

    @property
    def type(self) -> str:
        return str(self)


_CPU, _GPU = Device("cpu"), Device("cuda", 0)


def device_of(array: Array) -> Device:
    return _GPU if is_on_gpu(array) else _CPU


def module_for(device: str) -> ModuleType:
    """The array module of a device. A missing GPU is an error, never a quiet return to NumPy."""
    return np if Device(device) == "cpu" else cupy_with_gpu(must_compute=True)


def cupy_with_gpu(must_compute: bool = False) -> ModuleType:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()  # raises if there is no card, or no driver that fits
        if must_compute:
            _try_a_product(cupy)
    except Exception as error:  # a broken install fails in many ways
        cause = " ".join(word for word in str(error).split() if word.strip("="))  # in one line
        raise RuntimeError(
            f"the GPU cannot be used ({cause}). It needs an NVIDIA card and its driver. If CuPy or "
            'one of the CUDA libraries is missing: pip install "cupy-cuda12x[ctk]" '
            "(13x for CUDA 13)"
        ) from error
    return cupy


@functools.cache
def _try_a_product(cupy: ModuleType) -> None:
    """CuPy loads CUDA's compiler and cuBLAS only when it needs them. One product needs both."""
    cupy.ones((2, 2), np.float32) @ cupy.ones((2, 2), np.float32)


def move(array: Array, device: str) -> Array:
    """The array on that device. It is copied only if it is not there already."""
    if device_of(array) == Device(device):
        return array
    return array.get() if is_on_gpu(array) else module_for(device).asarray(array)


def check_same_device(first: Array, second: Array) -> None:
    if type(first) is not type(second) and device_of(first) != device_of(second):
        raise RuntimeError(
            f"one tensor is on {device_of(first)} and the other on {device_of(second)}: "
            "move the model and its data to the same device with .to(device)"
        )
