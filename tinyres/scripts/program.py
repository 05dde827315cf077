"""Run a person's file as Python or Jupyter would, but in a twin of its folder."""

import functools
import math
import os
import re
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from multiprocessing import spawn
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from ..data import read_source
from ..nn import Module
from .ending import Stopper, exiting
from .guard import Guard, is_theirs, listening, their_frames
from .stand_in import standing_in, weights_within
from .twin import MARK, Twin

PACKAGE = "their_folder"  # the file runs as a module of this package, so `from . import x` works
RULE = "Under tinyres, a script may change only files in its own folder, by a relative path."
COPIES = 6  # of the weights: they, their gradients, Adam's two means, and two to try things on


class Refused(PermissionError):
    """Their code was about to change a file outside the twin."""


class Program:
    """Their file. `module` holds its variables, once it has run."""

    stood_in = False  # whether it has imported torch, and got tinyres
    refusal = ""  # why the guard has stopped it

    def __init__(self, path: Path, name: str, flags: list[str], twin: Twin, device: str) -> None:
        self.path, self.flags, self.twin, self.device = path, flags, twin, device
        self.guard, self.stopper = Guard(twin, self._refuse), Stopper()
        self.skipped: list[str] = []  # a notebook's shell lines
        top = _top_package(path)
        self.package = module_from_spec(ModuleSpec(PACKAGE, None, is_package=True))
        self.package.__path__.append(str(twin.of(top)))
        parts = PACKAGE, *path.parent.relative_to(top).parts, path.stem.replace(".", "_")
        self.module = module_from_spec(ModuleSpec(".".join(parts), None))
        vars(self.module).update(__name__=name or ".".join(parts), __file__=str(twin.of(path)))

    def __reduce__(self) -> Any:
        """Sent to a spawned process, it runs there too."""
        return _run_in_child, (self.path, "__mp_main__", self.flags, self.twin, self.device)

    @property
    def notes(self) -> list[str]:
        """What a report should say of how it was run."""
        lines = "line was" if len(self.skipped) == 1 else "lines were"
        return [f"{len(self.skipped)} shell {lines} skipped."] if self.skipped else []

    def run(self) -> None:
        source, stdout = read_source(self.path), os.dup(1)
        os.dup2(2, 1)  # for the programs that it starts
        try:
            with self.stopper.running():
                if self.path.suffix == ".ipynb":
                    from .notebook import run_notebook  # IPython is slow to load

                    run_notebook(source, self)
                else:
                    exec(compile(source, self.path, "exec"), vars(self.module))
        except SystemExit as end:
            if end.code:
                raise
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
            if self.refusal:  # even if they caught it, or it met another thread
                raise Refused(self.refusal)

    def describe(self, error: BaseException) -> str:
        """The error in one line, after the last line of their files that it came through."""
        frames = traceback.walk_tb(error.__traceback__)
        places = [(frame.f_code.co_filename, line) for frame, line in frames if is_theirs(frame)]
        places = [place for place in places if place[0][0] != "<"]  # text that a magic has run
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError):  # in a file that theirs imports, it may be the encoding
            places += [(error.filename, error.lineno or 1)] if error.filename else []
            is_encoding = bool(re.search("codec|null bytes|utf-8", error.msg, re.IGNORECASE))
            message = f"SyntaxError: {error.msg}" + ": save that module as UTF-8" * is_encoding
        return self.refusal or self.twin.real(_after(places, message).removeprefix("ValueError: "))

    def _refuse(self, file: Path) -> NoReturn:
        places = [(frame.f_code.co_filename, frame.f_lineno) for frame in their_frames()[:1]]
        message = f"stopped before it could change {file}. {RULE}"
        self.refusal = self.refusal or _after(places, message)
        if self.guard.is_over:  # it ends a thread without a traceback
            raise SystemExit(self.refusal)
        raise self.stopper.insist(Refused(self.refusal))

    @contextmanager
    def surroundings(self) -> Iterator[None]:
        """What the file finds around it. Afterwards all is as before."""
        import matplotlib

        twin, go_to, show = self.twin, os.chdir, warnings.showwarning
        folders = [str(twin.of(self.path.parent)), ""]  # "" is the current one, even after %cd
        folders = folders[::-1] if self.path.suffix == ".ipynb" else folders
        before, preparation = dict(sys.modules), spawn.get_preparation_data

        def for_child(name: str) -> dict[str, Any]:
            """A spawned process starts from this. It is to run their file our way."""
            data = preparation(name).items()
            return {key: value for key, value in data if "init_main" not in key} | {"ours": self}

        matplotlib.use("agg")  # it has no window, so plt.show() returns at once
        with (
            standing_in(self),
            listening(self.guard),
            patch.dict(os.environ, PWD=os.getcwd()),
            patch.multiple(sys, path=folders + sys.path, argv=[self.module.__file__, *self.flags]),
            patch.object(sys, "dont_write_bytecode", True),
            patch.object(os, "chdir", lambda path: go_to(twin.redirected(os.fsdecode(path)))),
            patch.object(spawn, "get_preparation_data", for_child),
            patch.object(threading, "excepthook", lambda end: print(self.describe(end.exc_value))),
            patch.object(matplotlib, "use"),
            redirect_stdout(sys.stderr),
            warnings.catch_warnings(),
            ExitStack() as end,
        ):
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            warnings.showwarning = lambda text, *rest: show(twin.real(text), *rest)
            sys.modules.update({PACKAGE: self.package, self.module.__name__: self.module})
            end.callback(_forget_their_modules, before)
            if self.module.__name__ == "__main__":  # its run shows what layers in a list lead to
                end.enter_context(patch.object(Module, "_check_nothing_is_hidden", lambda _: None))
            yield


@contextmanager
def opened(
    file: str,
    flags: Sequence[str] = (),
    main: bool = True,
    device: str = "cpu",
    memory: float = math.inf,
) -> Iterator[Program]:
    """Stay inside for as long as their code may run, because its functions import and write too.

    Inside, prints go to stderr, and whatever is raised becomes a ValueError of one line. They see
    a GPU only if `device` is one. A model that is too large for `memory` bytes is refused.
    """
    path, here = Path(file).expanduser().resolve(), Path.cwd().resolve()
    if not path.is_file():
        raise ValueError(f"{file}: no such file")
    twin = Twin(here, _top_package(path), path.parent)
    flags = [re.sub("[^=]+$", lambda value: twin.redirected(value[0]), flag) for flag in flags]
    program = Program(path, "__main__" if main else "", flags, twin, device)
    try:
        twin.build()
        twin.detach(twin.of(path))  # so that `Path(__file__).resolve()` stays in the twin
        start = twin.of(path.parent if path.suffix == ".ipynb" else here)  # as Jupyter does
        with chdir(start), program.surroundings(), weights_within(memory / COPIES), exiting():
            yield program
    except (Exception, SystemExit) as error:
        raise ValueError(" ".join([program.describe(error), *program.notes])) from error
    finally:
        program.guard.close()


def load(target: str) -> Any:
    """What FILE.py:NAME names. The file runs in a twin, and runs again only if it has changed."""
    file, _, name = target.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not hasattr(module := _module(path, path.exists() and path.read_bytes()), name):
        raise ValueError(f"{path.name} defines no {name}")
    return getattr(module, name)


@functools.cache
def _module(path: Path, content: object) -> Any:
    with opened(str(path), main=False) as program:
        program.run()
    return program.module


def _run_in_child(*settings: Any) -> None:
    """As Python does in a spawned process: run the main file again, for its functions."""
    program, until_exit = Program(*settings), ExitStack()
    until_exit.enter_context(program.surroundings())
    vars(program.package)["surroundings"] = until_exit  # dropping it would end them
    sys.modules["__main__"] = program.module
    with suppress(RuntimeError):  # it has come to the line that starts processes
        program.run()


def _top_package(path: Path) -> Path:
    folder = path.parent
    while (folder / "__init__.py").is_file() and (folder.parent / "__init__.py").is_file():
        folder = folder.parent
    return folder


def _after(places: list[tuple[str, int]], message: str) -> str:
    return f"{Path(places[-1][0]).name}, line {places[-1][1]}: {message}" if places else message


def _forget_their_modules(before: dict[str, Any]) -> None:
    for name in sys.modules.keys() - before.keys():
        if name.startswith(PACKAGE) or MARK in repr(sys.modules[name]):
            del sys.modules[name]
    sys.modules.update(before)
