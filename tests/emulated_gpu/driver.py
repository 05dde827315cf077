"""Sends CuPy's calls of the CUDA driver to driver.c, and counts them.

CuPy's compiled modules call each other through `__pyx_capi__`, a table of C function pointers that
each reads when it is imported. So the table is rewritten first, and CuPy is imported afterwards.
"""

import ctypes
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Our C function, and those of CuPy that it stands for.
REPLACEMENTS = {
    "return_none": "setDevice _ensure_context eventDestroy eventRecord moduleUnload",
    "return_zero": "getDevice streamIsCapturing pointerGetMemoryType",
    "return_one": "getDeviceCount eventCreate eventCreateWithFlags moduleLoadData",
    "query": "eventQuery streamQuery",
    "version": "runtimeGetVersion driverGetVersion",
    "major_version": "_getCUDAMajorVersion",
    "device_attribute": "deviceGetAttribute",
    "device_properties": "getDeviceProperties",
    "synchronize": "deviceSynchronize streamSynchronize eventSynchronize",
    "allocate": "malloc hostAlloc",
    "release": "free freeHost",
    "copy": "memcpy memcpyAsync",
    "fill": "memset memsetAsync",
    "kernel_at": "moduleGetFunction",
    "launch": "launchKernel",
}
EVENTS = ("kernels", "products", "copies", "uploads", "downloads")  # as in driver.c

library: Any = None  # driver.c, once it is loaded


def install(compiled: Path) -> None:
    global library
    from cupy_backends.cuda.api import driver, runtime

    library = ctypes.PyDLL(str(compiled), ctypes.RTLD_GLOBAL)  # kernels look up threadIdx here
    for ours, names in REPLACEMENTS.items():
        for name in names.split():
            for module in (runtime, driver):
                if name in module.__pyx_capi__:
                    _redirect(module, name, getattr(library, ours))

    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_ssize_t, ctypes.c_int)
    library.pointer_attributes = signature(lambda *_: runtime.PointerAttributes(-1, 0, 0, 0))
    _redirect(runtime, "pointerGetAttributes", library.pointer_attributes)

    # CuPy's Python code does not go through the table.
    library.device_properties.restype = ctypes.py_object
    runtime.getDeviceCount = lambda: 1
    runtime.getDevice = lambda: 0
    runtime.setDevice = lambda device: None
    runtime.getDeviceProperties = library.device_properties
    runtime.deviceGetAttribute = library.device_attribute


def _redirect(module: Any, name: str, function: Any) -> None:
    capsule = ctypes.py_object(module.__pyx_capi__[name])
    ctypes.pythonapi.PyCapsule_SetPointer(capsule, ctypes.cast(function, ctypes.c_void_p))


def totals() -> Any:
    """How often each of EVENTS has happened so far, as a C array."""
    return (ctypes.c_long * len(EVENTS)).in_dll(library, "totals")


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """Gives a Counter that, after the block, holds what the block asked of the GPU.

    "kernels" are CuPy's own, "products" are cuBLAS's, and "copies" copy or fill a block of device
    memory. A GPU pays a fixed price for each of the three. "downloads" make the host wait.
    """
    counts: Counter[str] = Counter()
    before = list(totals())
    yield counts
    counts.update({name: totals()[i] - before[i] for i, name in enumerate(EVENTS)})
