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

# The oldest that tinyres allows, and the newest. No others: private parts of CuPy are replaced.
CUPY_VERSIONS = ("14.0.1", "14.3.0")


def start() -> None:
    """From now on, `import cupy` finds one GPU. Call it before anything imports CuPy."""
    if "cupy" in sys.modules:
        raise RuntimeError("start the emulated GPU before importing CuPy")
    if not any(it.version in CUPY_VERSIONS for it in metadata.distributions(name="cupy-cuda12x")):
        versions = " or ".join(CUPY_VERSIONS)
        raise RuntimeError(f'the emulated GPU needs CuPy {versions}: pip install ".[emulator]"')
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB comes precompiled, for real GPUs
    driver.install(compiler.build_driver())
    compiler.install()
    libraries.install()


def is_running() -> bool:
    return driver.library is not None
