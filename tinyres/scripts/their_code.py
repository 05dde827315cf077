"""Run a person's own script or notebook, with tinyres standing in for PyTorch."""

import ast
import contextlib
import json
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import tinyres

from . import their_saves
from .stand_in import standing_in, weights_within

PACKAGE = "their_folder"  # the file runs as a module of this package, so `from . import x` works
NOT_THEIRS = (
    Path(tinyres.__file__).parent,
    Path(__file__).parents[2] / "demos",
    sys.prefix,
    sys.base_prefix,
)
COPIES = 6  # of the weights: they, their gradients, Adam's two means, and two to try things on
TIMER = re.compile(r"^([ \t]*)%%?(time|capture)\b[ \t]*", re.MULTILINE)  # these run what follows
MAGIC = re.compile(r"(\s*)(\w+\s*=\s*)?[%!?]|(\s*).*\?$")


class Program:
    """Their file, as a module that has not run yet."""

    importer: Any  # it knows whether the file has imported torch
    seeded = False  # whether it has called manual_seed
    failure: str | None = None  # the error that ended its training

    def __init__(self, file: str, is_main: bool) -> None:
        self.path = path = Path(file).expanduser().resolve()
        if not path.is_file():
            raise ValueError(f"{file}: no such file")
        folder = path.parent
        while (folder / "__init__.py").is_file() and (folder.parent / "__init__.py").is_file():
            folder = folder.parent
        self.package = ModuleType(PACKAGE)
        self.package.__path__ = [str(folder)]
        parent = ".".join([PACKAGE, *path.parent.relative_to(folder).parts])
        self.module = ModuleType("__main__" if is_main else f"{parent}.{path.stem}")
        vars(self.module).update(__file__=str(path), __package__=parent)

    def run(self) -> None:
        source, names = tinyres.data.read_source(self.path), vars(self.module)
        try:
            if self.path.suffix == ".ipynb":
                names["display"] = print
                for number, cell in enumerate(_code_cells(source, self.path), 1):
                    place = f"{self.path}, cell {number}"
                    exec(compile(_without_magics(cell, place), place, "exec"), names)
            else:
                exec(compile(source, self.path, "exec"), names)
        except SystemExit as end:
            if end.code:
                raise


def _code_cells(source: str, path: Path) -> list[str]:
    try:
        cells = json.loads(source)["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or no notebook of Jupyter's format 4") from error


def _without_magics(cell: str, place: str) -> ast.Module:
    """A line that starts with % may also go on with a formula, so only what Python refuses goes."""
    cell = TIMER.sub(r"\1", cell)
    lines = [] if cell.lstrip().startswith("%%") else cell.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), place)
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            if not (magic := MAGIC.match(lines[index])):
                raise
            lines[index] = f"{magic[1] or magic[3] or ''}pass"


@contextlib.contextmanager
def surroundings(
    program: Program, flags: Sequence[str] = (), memory: float = float("inf")
) -> Iterator[None]:
    """Keep them up for as long as their code may run, because its functions import and print too.

    Inside, prints go to stderr, and whatever is raised becomes one line with their line number.
    """
    from unittest.mock import patch  # slow to load, and most runs have no file of theirs

    import matplotlib

    path, before, seed = program.path, dict(sys.modules), tinyres.manual_seed
    folders = [path.parent, Path.cwd()]

    def manual_seed(number: int) -> None:
        program.seeded = True
        seed(number)

    matplotlib.use("agg")  # it has no window, so plt.show() returns at once
    try:
        with (
            standing_in() as importer,
            weights_within(memory / COPIES),
            their_saves.redirected(),
            patch.multiple(sys, path=[*map(str, folders), *sys.path], argv=[str(path), *flags]),
            patch.object(tinyres, "manual_seed", manual_seed),
            patch.object(matplotlib, "use"),
            contextlib.chdir(path.parent if path.suffix == ".ipynb" else Path.cwd()),  # as Jupyter
            contextlib.redirect_stdout(sys.stderr),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            sys.modules.update({PACKAGE: program.package, program.module.__name__: program.module})
            program.importer = importer
            # As in PyTorch, a script may keep layers in a plain list. Its run shows what follows.
            guard = patch.object(tinyres.nn.Module, "_check_nothing_is_hidden", lambda model: None)
            with guard if program.module.__name__ == "__main__" else contextlib.nullcontext():
                yield
    except (Exception, SystemExit) as error:
        raise ValueError(describe(error, path)) from error
    finally:
        for name in sys.modules.keys() - before.keys():
            file = getattr(sys.modules[name], "__file__", None) or ""
            if name.partition(".")[0] == PACKAGE or _is_theirs(file, folders):
                del sys.modules[name]
        sys.modules.update(before)


def describe(error: BaseException, path: Path) -> str:
    """The error, after the last line of their files that it came through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):  # in a file that theirs imports, it may be the encoding
        places.append((error.filename or "", error.lineno))
        is_encoding = re.search("codec|null bytes|utf-8", error.msg, re.IGNORECASE)
        message = f"SyntaxError: {error.msg}" + ": save that module as UTF-8" * bool(is_encoding)
    for file, line in reversed(places):
        if file.startswith(str(path)) or _is_theirs(file, [path.parent, Path.cwd()]):
            return f"{Path(file).name}, line {line}: {message}"
    return message.removeprefix("ValueError: ")


def _is_theirs(file: str, folders: list[Path]) -> bool:
    """Whether it lies in one of the folders, and not in a library that is installed below it."""
    return any(
        Path(file).is_relative_to(folder)
        and not any(
            Path(file).is_relative_to(library) and not folder.is_relative_to(library)
            for library in NOT_THEIRS
        )
        for folder in folders
    )
