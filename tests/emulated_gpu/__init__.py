"""The real CuPy without a GPU, for tests: its CUDA kernels are compiled by g++ and run on the CPU.

    python -m tests.emulated_gpu pytest -m cuda

Real: all of CuPy's host code (type rules, indexing, errors, the memory pool) and the source of
every kernel that it generates. Replaced: the CUDA driver (driver.py), the compiler (compiler.py),
and cuBLAS and Thrust (libraries.py). CUB is switched off. Threads run one at a time, so this finds
no race, and it says nothing about speed. It needs Linux, g++ and Python's headers.
"""

import os
import sys
from importlib import metadata

from . import compiler, driver, libraries
from .driver import counting

__all__ = ["counting", "is_running", "start"]

CUPY_VERSION = "14.3.0"  # exactly: private parts of CuPy are replaced


def start() -> None:
    """From now on, `import cupy` finds one GPU. Call it before anything imports CuPy."""
    if "cupy" in sys.modules:
        raise RuntimeError("start the emulated GPU before importing CuPy")
    if [each.version for each in metadata.distributions(name="cupy-cuda12x")][:1] != [CUPY_VERSION]:
        raise RuntimeError(f'the emulated GPU needs CuPy {CUPY_VERSION}: pip install ".[emulator]"')
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB comes precompiled, for real GPUs
    driver.install(compiler.build_driver())
    compiler.install()
    libraries.install()


def is_running() -> bool:
    return driver.library is not None
