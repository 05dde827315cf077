"""The audit hook. It tells the guard what Python is about to do, until the process ends."""

import atexit
import functools
import importlib.util
import os
import pkgutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any
from unittest.mock import patch

from .guard import Guard

MARK = ".tinyres-twin-"  # starts a twin's name, and so is in the `__file__` of all their code
EVENTS = (
    "open",
    "os.",
    "shutil.",
    "_winapi.",
    "sqlite3.",
    "subp",
    "tempfile.",
    "http.",
    "tinyres.",
)
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# These write checkpoints from compiled code, and raise no event. With each: where its path stands.
SILENT = {"safetensors.numpy.serialize_file": 1, "h5py.h5f.create": 0, "h5py.h5f.open": 0}

_running: list[Guard] = []
_ended: list[Guard] = []
_left_behind: set[threading.Thread] = set()
_thread = threading.local()


@contextmanager
def listening(guard: Guard) -> Iterator[None]:
    """Inside, the guard hears everything. Afterwards it hears what the script has left running."""
    if not (_running or _ended):
        sys.addaudithook(_hear)  # Python has no way to remove it
    threads = set(threading.enumerate())
    with ExitStack() as patches:
        for name, position in SILENT.items():
            if importlib.util.find_spec(name.partition(".")[0]):
                loud = functools.partial(_announced, pkgutil.resolve_name(name), position)
                patches.enter_context(patch(name, loud))
        _running.append(guard)
        try:
            yield
        finally:
            _left_behind.update(set(threading.enumerate()) - threads)
            _ended[:] = [_running.pop()]
            atexit.register(_leave)  # the latest is the first to run


def is_theirs(frame: FrameType) -> bool:
    return MARK in str(frame.f_globals.get("__file__"))


def their_frames() -> list[FrameType]:
    """Their functions that are running in this thread, the innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_theirs(frame)]


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if not event.startswith(EVENTS) or (event == "open" and not args[2] & WRITING):
        return
    if not args or isinstance(args[0], int) or getattr(_thread, "is_busy", False):
        return  # a file that is open already, or the guard's own doing
    _thread.is_busy = True
    try:
        if _running or threading.current_thread() in _left_behind or their_frames():
            (_running or _ended)[-1].hear(event, *args)
    finally:
        _thread.is_busy = False


def _leave() -> None:
    """As Python exits, it may run code of theirs that no hook hears. That is to find no folder."""
    os.chdir(nowhere := tempfile.mkdtemp(prefix=MARK))
    with suppress(OSError):  # Windows keeps the current folder
        os.rmdir(nowhere)


def _announced(function: Any, position: int, *args: Any, **options: Any) -> Any:
    only_reads = function.__name__ == "open" and args[1:2] == (0,)
    sys.audit("open", args[position], None, os.O_RDONLY if only_reads else os.O_RDWR)
    return function(*args, **options)
