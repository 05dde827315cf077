"""A throwaway twin of a person's folders, in which their script may do as it likes.

The twin of /home/ada/project is TEMP/…/home/ada/project, and everything on the way there has its
twin too, so `../data` and `__file__` lead where they should. A twin starts as a link to the real
thing, which costs nothing, however much data lies there. It becomes a copy before it is changed.

Small things are copied at once, because C code and other programs write without telling us.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

MARK = ".tinyres-twin-"  # starts a twin's name, and so is in the `__file__` of all their code
# What is copied at once, for each of their folders. The time limit is for network drives.
MOST_FILES, MOST_BYTES, MOST_SECONDS = 2000, 256 * 2**20, 3.0
DATA_SET = 1000  # files in a subfolder, from which on it is left as one link


class Twin:
    def __init__(self, *folders: Path) -> None:
        self.folders, self.base = list(dict.fromkeys(folders)), _new_folder_near(folders[-1])
        self.tops = {folder.anchor: self.base / str(n) for n, folder in enumerate(folders)}

    def build(self) -> None:
        for folder in self.folders:
            for step in (*reversed(folder.parents), folder):
                self.open_up(self.of(step))
                if not self.of(step).exists():
                    self._linked(step).rename(self.of(step))
            self._copy_what_is_small(self.of(folder))

    def of(self, real: Path) -> Path:
        return self.tops[real.anchor].joinpath(*real.parts[1:])

    def real(self, text: str | Path) -> str:
        """A path, or a message with paths in it, as it would read without the twin."""
        for drive, top in self.tops.items():
            text = str(text).replace(f"{top}{os.sep}", drive).replace(str(top), drive)
            text = text.replace(repr(f"{top}{os.sep}")[1:-1], repr(drive)[1:-1])  # \\ on Windows
        return str(text)

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.base)

    def covers(self, real: Path) -> bool:
        """Whether it lies in one of their folders, and not just beside them."""
        return any(map(real.is_relative_to, self.folders)) and not self.holds(real)

    def redirected(self, path: str) -> str:
        """A full path into one of their folders, as the same path into the twin."""
        real = Path(os.path.realpath(path))
        return str(self.of(real)) if os.path.isabs(path) and self.covers(real) else path

    def is_link(self, path: Path) -> bool:
        """Whether a change to this part of the twin would reach something real."""
        is_hard_link = os.path.isfile(path) and path.stat().st_nlink > 1
        return self.holds(path) and (is_hard_link or not self.holds(Path(os.path.realpath(path))))

    def reach(self, path: Path) -> Path:
        """Where that name lies, once no folder of the twin on the way to it is a link."""
        if self.holds(path) and self.is_link(path.parent):
            self.open_up(self.reach(path.parent))
        return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))

    def open_up(self, folder: Path) -> None:
        """Turn a link to a folder into a folder of links."""
        if os.path.isdir(folder) and self.is_link(folder):
            links = self._linked(folder.resolve())
            with suppress(OSError):  # another of their processes has just done the same
                folder.unlink()
                links.rename(folder)

    def detach(self, path: Path, keep_content: bool = True) -> None:
        """Turn a link to a file into a copy of it."""
        if os.path.isfile(path) and self.is_link(path):
            copy = self.base / os.urandom(8).hex()
            shutil.copy2(path, copy) if keep_content else copy.touch()
            copy.replace(path)

    def inside(self, folder: Path, is_wanted: Callable[[str], bool]) -> list[str]:
        """Leaves out their own links. Those stay links, and may lead in a circle."""
        paths = (os.path.join(folder, name) for name in os.listdir(folder))
        return [path for path in paths if is_wanted(path) and not os.path.islink(self.real(path))]

    def _linked(self, source: Path) -> Path:
        """A new folder, with a link to each thing in that one."""
        folder = Path(tempfile.mkdtemp(dir=self.base))
        with suppress(PermissionError):  # some folders may be passed through, but not listed
            for entry in os.scandir(source):
                target = self.redirected(entry.path) if entry.is_symlink() else entry.path
                self._link(target, os.path.join(folder, entry.name))
        return folder

    def _link(self, target: str, name: str) -> None:
        """On Windows only a hard link to a file, or a junction to a folder, needs no privileges."""
        with suppress(OSError):
            return os.symlink(target, name)
        with suppress(OSError):
            if sys.platform == "win32" and os.path.isdir(target):
                import _winapi

                return _winapi.CreateJunction(target, name)
            return os.link(target, name)
        with suppress(OSError):  # neither reaches a network drive
            if self.covers(real := Path(target)):
                self._linked(real).rename(name) if real.is_dir() else shutil.copy2(real, name)
        return None

    def _copy_what_is_small(self, top: Path) -> None:
        """The newest files go first, because results are newer than the data behind them."""
        deadline, room = time.monotonic() + MOST_SECONDS, MOST_BYTES
        folders = [top]
        files: list[str] = []
        for folder in folders:
            has_room = len(files) < MOST_FILES and time.monotonic() < deadline
            if folder == top or (has_room and _is_small(folder)):
                self.open_up(folder)
                folders += map(Path, self.inside(folder, os.path.isdir))
                files += self.inside(folder, os.path.isfile)
        for file in sorted(files, key=os.path.getmtime, reverse=True)[:MOST_FILES]:
            if (size := os.path.getsize(file)) <= room / 2 and time.monotonic() < deadline:
                room -= size
                with suppress(OSError):  # it cannot be read, or the disk is full: it stays a link
                    self.detach(Path(file))


def _new_folder_near(folder: Path) -> Path:
    """A hard link cannot lead to another drive, so on Windows the twin is best on theirs."""
    temporary = Path(tempfile.gettempdir()).resolve()
    with suppress(OSError):
        if folder.drive != temporary.drive:
            (base := Path(folder.anchor, MARK + os.urandom(6).hex())).mkdir(0o700)
            return base
    return Path(tempfile.mkdtemp(prefix=MARK, dir=temporary))


def _is_small(folder: Path) -> bool:
    """Hidden folders, such as .git and .venv, hold no results, and count as large."""
    counts = accumulate(len(inner) + len(files) for _, inner, files in os.walk(folder))
    return not folder.name.startswith(".") and all(count < DATA_SET for count in counts)
