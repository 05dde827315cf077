"""The audit hook. It tells the guard what Python is about to do, until the process ends."""

import atexit
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from types import FrameType
from typing import Any
from unittest.mock import patch

from .guard import Guard
from .twin import MARK

EVENTS = "open", "os.", "shutil.", "_winapi.", "sqlite3.", "subp", "tempfile.", "http.", "tinyres."
# These write checkpoints from compiled code, and raise no event. With each: where its path stands.
SILENT = {"safetensors.numpy.serialize_file": 1, "h5py.h5f.create": 0, "h5py.h5f.open": 0}

_latest: list[Guard] = []
_left_behind: set[threading.Thread] = set()
_thread = threading.local()


@contextmanager
def listening(guard: Guard) -> Iterator[None]:
    """Inside, the guard hears everything. Afterwards it hears what the script has left running."""
    if not _latest:
        sys.addaudithook(_hear)  # Python has no way to remove it
    elif not _latest[0].is_over:
        raise RuntimeError("a script that is being watched cannot open another")
    _latest[:], threads = [guard], set(threading.enumerate())
    with ExitStack() as patches:
        for name, position in SILENT.items():
            with suppress(ImportError):
                patches.enter_context(patch(name, partial(_announce, resolve_name(name), position)))
        try:
            yield
        finally:
            _left_behind.update(set(threading.enumerate()) - threads)
            atexit.register(_leave)  # the latest is the first to run


def is_theirs(frame: FrameType) -> bool:
    return MARK in str(frame.f_globals.get("__file__"))


def their_frames() -> list[FrameType]:
    """Their functions that are running in this thread, the innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_theirs(frame)]


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if not (event.startswith(EVENTS) and args) or getattr(_thread, "is_busy", False):
        return
    _thread.is_busy = True  # what the guard itself does raises events too
    try:
        if not _latest[0].is_over or threading.current_thread() in _left_behind or their_frames():
            _latest[0].hear(event, *args)
    finally:
        _thread.is_busy = False


def _announce(function: Any, position: int, *args: Any, **options: Any) -> Any:
    only_reads = function.__name__ == "open" and args[1:2] == (0,)  # as h5py says it
    sys.audit("open", args[position], None, os.O_RDONLY if only_reads else os.O_RDWR)
    return function(*args, **options)


def _leave() -> None:
    """As Python exits, it may run code of theirs that no hook hears. That is to find no folder."""
    os.chdir(nowhere := tempfile.mkdtemp(prefix=MARK))
    with suppress(OSError):  # Windows keeps the current folder
        os.rmdir(nowhere)
