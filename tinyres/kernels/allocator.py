"""The two settings of the process that tinyres touches, both to spend less time on memory."""

import ctypes
import functools
import gc
import os
import sys
from collections.abc import Callable
from typing import Any

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # the numbers of these settings in glibc's malloc.h


def keep_a_reserve() -> None:
    """Keep the memory that one training step frees, for the next step to use.

    Linux's malloc hands freed memory back to the system, and fetching it anew can take a quarter of
    a step. So it is asked to serve arrays of up to 32 MiB from its heap, and to shrink the heap
    only once 256 MiB at its end are free. That is no bound on what it keeps: one array in use holds
    the heap open up to itself, so the process may stay at its peak size.

    It holds for the whole process. TINYRES_MALLOC_RESERVE=0 in the environment declines.
    """
    if sys.platform != "linux" or os.environ.get("TINYRES_MALLOC_RESERVE") == "0":
        return
    if configure := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        configure(_MMAP_THRESHOLD, 32 * 2**20)  # larger arrays still go straight back
        configure(_TRIM_THRESHOLD, 256 * 2**20)


def pausing_the_collector(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python's garbage collector waits until the function is over.

    A growing graph would set it off again and again, and it would find nothing: a graph has no
    cycles. Only a call that found it running restarts it, so calls may nest, and threads overlap.
    """

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if not gc.isenabled():
            return function(*args, **options)
        try:
            gc.disable()
            return function(*args, **options)
        finally:
            gc.enable()

    return call
