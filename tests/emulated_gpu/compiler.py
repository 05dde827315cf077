"""Compiles the CUDA source that CuPy generates with g++, and keeps the results between runs."""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
import sysconfig
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tinyres-emulated-gpu")
FLAGS = "-std=c++17 -O1 -pipe -fPIC -w -fwrapv -fpermissive -fno-exceptions -fno-strict-aliasing"


class Kernel(ctypes.Structure):
    """As in driver.c."""

    _fields_ = [
        ("run", ctypes.c_void_p),
        ("is_elementwise", ctypes.c_bool),
        ("is_float32", ctypes.c_bool),
    ]


def install() -> None:
    from cupy.cuda import compiler, function

    class Module(function.Module):
        source: str

        def get_function(self, name: str) -> Any:
            return function.Function(self, str(ctypes.addressof(_kernel(self.source, name))))

    compile_for_gpu = compiler._compile_module_with_cache
    has_nvrtc = any(metadata.distributions(name="nvidia-cuda-nvrtc-cu12"))

    def compile_later(source: str, *args: Any, **options: Any) -> Module:
        if has_nvrtc and "tinyres_" in source:  # our own CUDA C must also pass the real compiler
            compile_for_gpu(source, *args, **options)
        module = Module()
        module._set_mapping({name: name for name in options.get("name_expressions") or ()})
        module.source = source
        return module

    compiler._compile_module_with_cache = compile_later


def build_driver() -> Path:
    source = (HERE / "driver.c").read_text()
    python = f"-I{sysconfig.get_path('include')}"
    # Shadow stacks would forbid the jumps between threads. Symbolic: our own names come first.
    flags = ["-O2", "-fcf-protection=none", "-shared", "-fPIC", "-Wl,-Bsymbolic", python]
    return _built(
        CACHE / f"driver-{_digest(source + sys.version)}.so", ["gcc", *flags, "-xc", "-"], source
    )


@cache  # which also keeps each Kernel alive, since CuPy holds only its address
def _kernel(source: str, name: str) -> Kernel:
    if "CArray<float16" in source:
        raise SystemError("the emulated GPU has no float16 arrays")
    # cuda.h has these headers, or stands for them, and has made __device__ mean inline.
    source = re.sub(
        r'#include [<"]cupy/(complex|carray|atomics|float16|math_constants)\.\w+[>"]', "", source
    )
    source = re.sub(r"\binline\s+__device__|__device__\s+inline\b", "__device__", source)
    source = re.sub(r"extern (__shared__ .*)\[\]", r"\1[1 << 14]", source)  # sized at the launch
    source += f'\nextern "C" void run(void **arguments) {{ call_kernel({name}, arguments); }}'
    header = _precompiled_header()
    flags = [
        "-include",
        str(header),
        "-shared",
        "-nostdlib",
        "-Wl,-Bsymbolic",
        "-xc++",
        "-",
        "-lgcc",
    ]
    path = _built(header.with_name(f"{_digest(source)}.so"), [*_gxx(), *flags], source)
    return Kernel(
        run=ctypes.cast(ctypes.CDLL(str(path)).run, ctypes.c_void_p),
        is_elementwise="CUPY_FOR" in source and not re.search("__sync|__shfl", source),
        is_float32=not re.search(r"(typedef|CArray<) ?double", source),
    )


@cache
def _gxx() -> list[str]:
    cupy: Any = find_spec("cupy")
    return ["g++", *FLAGS.split(), f"-I{Path(cupy.origin).parent / '_core' / 'include'}"]


@cache
def _precompiled_header() -> Path:
    """In a folder of its own, so that another header or compiler starts a fresh set of kernels."""
    source = (HERE / "cuda.h").read_text()
    compiler = subprocess.check_output(["g++", "--version"], text=True)
    folder = CACHE / _digest(source + FLAGS + compiler + sys.modules["cupy"].__version__)
    _built(folder / "cuda.h.gch", [*_gxx(), "-xc++-header", str(HERE / "cuda.h")])
    return folder / "cuda.h"  # g++ finds the .gch by this name


def _built(path: Path, command: list[str], source: str = "") -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")  # other processes share the cache
        result = subprocess.run(
            [*command, "-o", unfinished], input=source, text=True, capture_output=True
        )
        if result.returncode:  # not a RuntimeError, which a test might expect
            raise SystemError(f"the emulated GPU cannot compile this:\n{result.stderr[:2000]}")
        unfinished.rename(path)
    return path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
