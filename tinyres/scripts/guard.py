"""Hear of each change to a file before it happens, through Python's audit events.

    in the twin         it goes ahead, on a copy
    outside, and new    it goes ahead, and the file is removed at the end
    outside, and old    it is refused, and the run ends

This is care against accidents, and no sandbox: the script runs with the person's rights.
"""

import glob
import os
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from ..files import write_atomically
from .twin import Twin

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
            case ("os.symlink" | "os.link", (_, path, *_, folder)):
                self.change(path, folder)
            case "os.remove", (path, folder):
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
