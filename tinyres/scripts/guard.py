"""Hear of each change to a file before it happens, through Python's audit events.

    in the twin         it goes ahead, on a copy
    outside, and new    it goes ahead, and the file is removed at the end
    outside, and old    it is refused, and the run ends

This is care against accidents, and no sandbox: the script runs with the person's rights.
"""

import atexit
import glob
import os
import re
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType
from typing import Any
from unittest.mock import patch
from urllib.parse import unquote, urlparse

from ..files import write_atomically
from .twin import MARK, Twin

CACHES = ".cache .cupy .matplotlib Library/Caches AppData/Local/matplotlib AppData/Local/tinyres"
CACHE_VARIABLES = re.compile(r".*CACHE.*|HF_HOME|TORCH_HOME|MPLCONFIGDIR|TINYRES_DATA")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
STREAMS = ("/dev/std", "/dev/fd/", "/proc/")
SYSTEM = "/usr", "/lib", "/lib64", "/etc", "/sys", sys.prefix, sys.base_prefix
WORDS = re.compile(r"""(?<=")[^"]+(?=")|(?<=')[^']+(?=')|[^\s"'=,;<>|&()]+""")


class Guard:
    is_over = False  # whether the run has ended
    has_fetched = False  # whether the script has used the web

    def __init__(self, twin: Twin, refuse: Callable[[Path], None]) -> None:
        self.twin, self.refuse = twin, refuse
        self.made: dict[Path, bool] = {}  # outside the twin. With each: whether we remove it

    def hear(self, event: str, *args: Any) -> None:
        match event, args:
            case _, (int(), *_):  # a file that is open already
                pass
            case "open", (path, _, flags) if flags & WRITING:
                if not (flags & os.O_EXCL and os.path.lexists(path)):  # that fails by itself
                    self.write(path, keep_content=not flags & os.O_TRUNC)
            case "os.chmod" | "os.chown" | "os.utime" | "os.truncate", (path, *_):
                self.write(path)
            case "_winapi.CopyFile2", (_, path, *_):
                self.write(path)
            case "os.mkdir", (path, _, folder) if not os.path.lexists(_full(path, folder)):
                self.change(path, folder)
            case ("os.remove", (path, folder)) | ("os.symlink" | "os.link", (_, path, *_, folder)):
                self.change(path, folder)
            case ("os.rmdir" | "shutil.rmtree", (path, folder)):
                self.twin.open_up(self.change(path, folder))
            case "os.rename", (source, target, source_folder, target_folder):
                old, new = self.change(source, source_folder), self.change(target, target_folder)
                if new in self.made:  # a folder takes its files along
                    self.made |= {new / each.relative_to(old): True for each in old.rglob("*")}
            case "os.chdir", (path,):  # through a link, it would leave the twin
                self.twin.open_up(self.twin.reach(_full(path)))
            case "os.scandir", (path,) if self.twin.holds(real := _full(path or ".").resolve()):
                for inner in self.twin.inside(real, os.path.isdir) if os.path.isdir(real) else ():
                    self.twin.open_up(Path(inner))  # os.walk and rglob follow no link
            case "sqlite3.connect", (name,) if "mode=ro" not in (name := os.fsdecode(name)):
                self.hand_over(unquote(urlparse(name).path) if name[:5] == "file:" else name)
            case "subprocess.Popen", (_, command, folder, _):
                self.start(command, os.fsdecode(folder or ""))
            case "os.system", (command,):
                self.start(command, "")
            case ("tempfile.mkstemp" | "tempfile.mkdtemp", (path,)):  # who made it removes it
                self.made[self.twin.reach(_full(path))] = False
            case "http.client.connect", _:
                self.has_fetched = True
            case "tinyres.download", (path,):
                self.keep(_full(path).resolve())

    def change(self, path: Any, folder: int | None = None) -> Path:
        """Before that name is made, replaced or removed. Returns where it lies."""
        place = self.twin.reach(_full(path, folder))
        real = Path(self.twin.real(place))
        is_in_twin, is_theirs = self.twin.holds(place), self.twin.covers(real)
        if (is_in_twin and is_theirs) or self.twin.holds(real) or self.is_cache(real):
            return place
        is_old = os.path.lexists(real) and self.made.keys().isdisjoint([real, *real.parents])
        if is_old or (self.is_over and is_theirs):
            self.refuse(real)
        if not (is_in_twin or os.path.lexists(real)):
            self.made.setdefault(real, True)
        return place

    def write(self, path: Any, keep_content: bool = True) -> None:
        """Before the content changes. If the name is a link, that of its target does."""
        if (os.path.exists(path) and not os.path.isfile(path)) or str(path).startswith(STREAMS):
            return
        place = self.twin.reach(_full(path))
        if self.twin.holds(place) or not place.is_symlink():
            self.twin.detach(self.change(place), keep_content)
        if (target := os.path.realpath(place)) != str(place) and not os.path.islink(target):
            self.write(target, keep_content)

    def hand_over(self, path: Any) -> None:
        """Before code that we cannot hear gets it. A copy is safe, whether that reads or writes."""
        if self.twin.holds(place := self.twin.reach(_full(path))):
            self.twin.open_up(place)
            self.twin.detach(place)
        else:
            self.change(place) if os.path.isdir(place) else self.write(place)

    def start(self, command: Any, folder: Any) -> None:
        """A program may change any file that its command names."""
        parts = list(map(os.fsdecode, command if isinstance(command, list) else [command]))
        line = parts[-1] if parts[1:2] in ([], ["-c"]) else ""  # for a shell
        programs = {parts[0], sys.executable, *line.split()[:1]}  # these are run, not changed
        for word in sorted({*parts, *WORDS.findall(" ".join(parts))} - programs):
            pattern = os.path.join(folder, os.path.expanduser(os.path.expandvars(word)))
            for path in glob.glob(pattern) if word.strip("/\\") else ():
                if not self.is_installed(path):
                    self.hand_over(path)

    def is_installed(self, path: str) -> bool:
        """Programs read such a file, or run it. Nothing in their folders counts as one."""
        place = Path(os.path.abspath(path))
        is_theirs = self.twin.holds(place) or self.twin.covers(place.resolve())
        return not is_theirs and bool(any(map(place.is_relative_to, SYSTEM)) or shutil.which(path))

    def keep(self, download: Path) -> None:
        """It goes to the real folder too, so that it need not be fetched again."""
        real = Path(self.twin.real(download))
        self.made[real] = False
        if not real.exists():
            real.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(real, download.read_bytes())

    def is_cache(self, real: Path) -> bool:
        """Libraries keep these in order themselves. A folder that holds the script is none."""
        named = [value for name, value in os.environ.items() if CACHE_VARIABLES.fullmatch(name)]
        caches = {(Path.home() / name).resolve() for name in CACHES.split() + named if name}
        caches -= {above for folder in self.twin.folders for above in (folder, *folder.parents)}
        return "__pycache__" in real.parts or not caches.isdisjoint([real, *real.parents])

    def close(self) -> None:
        """Remove what it made. If it used the web, what is in other folders may be a data set."""
        self.is_over = True
        for path in sorted(self.made, reverse=True):  # a folder comes after its files
            is_ours = self.made.pop(path) and path.parent.resolve() == path.parent  # not via a link
            if is_ours and (self.twin.covers(path) or not self.has_fetched):
                with suppress(OSError):  # it is gone, or holds a file that is not the script's
                    path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        shutil.rmtree(self.twin.base, ignore_errors=True)


def _full(path: Any, folder: int | None = None) -> Path:
    """`folder` is an open folder that the name is relative to. Only Linux tells which it is."""
    start = os.getcwd() if folder in (None, -1) else os.path.realpath(f"/proc/self/fd/{folder}")
    return Path(start, os.fsdecode(path))


# The audit hook. It tells the guard what Python is about to do, until the process ends.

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
    with ExitStack() as end:
        for name, position in SILENT.items():
            with suppress(ImportError):
                end.enter_context(patch(name, partial(_announce, resolve_name(name), position)))
        end.callback(atexit.register, _leave)  # the latest is the first to run
        end.callback(lambda: _left_behind.update(set(threading.enumerate()) - threads))
        yield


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
