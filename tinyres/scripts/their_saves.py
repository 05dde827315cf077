"""Keep a person's files safe from a run of their script that is only a look at it.

What it saves with torch.save, and what it writes over a file that was there before, goes to a
temporary folder. It finds those files under the names that it gave them, so it can load them back.
This is care against accidents, and no sandbox: the script runs with the person's rights.
"""

import builtins
import io
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import tinyres
from tinyres import files


class Saves:
    is_over = False  # a library that was imported meanwhile may have kept our `open`

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.copies: dict[str, Path] = {}  # by the name that the script uses
        self.created: set[str] = set()
        self.seal = os.urandom(16)  # a pickle can run code, so only those of this run are opened

    def place(self, path: Any, writes: bool = False, always: bool = False) -> Any:
        """Where that file is now. An old one is copied before it is first written to."""
        if self.is_over or not isinstance(path, str | os.PathLike):
            return path
        name = os.path.realpath(path)
        if writes and name not in self.copies and name not in self.created:
            copy = self.folder / str(len(self.copies))
            if os.path.isfile(name) and not always:
                self.copies[name] = shutil.copyfile(name, copy)
            elif always:
                self.copies[name] = copy
            elif not os.path.exists(name):
                self.created.add(name)
        return self.copies.get(name, path)

    def redirect(self, function: Any, writes: Callable[..., bool]) -> Callable[..., Any]:
        """The function, with its first argument replaced by where that file is now."""

        def redirected(file: Any, *args: Any, **options: Any) -> Any:
            if options.get("dir_fd") is None:
                file = self.place(file, writes(*args, **options))
            return function(file, *args, **options)

        return redirected

    def rename(self, source: Any, target: Any, real: Any = os.replace, **options: Any) -> None:
        if options or os.path.isdir(source):
            return real(source, target, **options)
        shutil.copyfile(source, target)
        return os.remove(source)

    def save(self, obj: Any, f: Any, *args: Any, **options: Any) -> None:
        """A pickle, as in PyTorch, because scripts save whole models and their own classes."""
        with _opened(self.place(f, writes=True, always=True), "wb") as file:
            file.write(self.seal + pickle.dumps(obj))

    def load(self, f: Any, *args: Any, real: Any = files.load, **options: Any) -> Any:
        with _opened(f, "rb") as file:
            is_ours = file.read(len(self.seal)) == self.seal
            return (
                pickle.load(file) if is_ours else real(getattr(file, "name", f), *args, **options)
            )

    def clean_up(self) -> None:
        """A save that went through open(), or was copied, is of no use after this run."""
        self.is_over = True
        for path in filter(Path.is_file, map(Path, self.created)):
            with path.open("rb") as file:
                is_ours = file.read(len(self.seal)) == self.seal
            if is_ours:
                path.unlink()


def _opened(f: Any, mode: str) -> Any:
    return open(os.path.expanduser(f), mode) if isinstance(f, str | os.PathLike) else nullcontext(f)


@contextmanager
def redirected() -> Iterator[None]:
    from unittest.mock import patch  # slow to load, and most runs have no file of theirs

    with tempfile.TemporaryDirectory(prefix="tinyres-") as folder, ExitStack() as undo:
        saves = Saves(folder)
        undo.callback(saves.clean_up)
        opener = saves.redirect(open, lambda mode="r", *_, **__: not set(mode) <= set("rbt"))
        remove = saves.redirect(os.remove, lambda **_: True)
        stat = saves.redirect(os.stat, lambda **_: False)
        for module in (builtins, io):
            undo.enter_context(patch.object(module, "open", opener))
        undo.enter_context(patch.multiple(os, stat=stat, remove=remove, unlink=remove))
        undo.enter_context(patch.multiple(os, rename=saves.rename, replace=saves.rename))
        for module in (tinyres, files):
            undo.enter_context(patch.multiple(module, save=saves.save, load=saves.load))
        yield
