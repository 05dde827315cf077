"""A student's files, run so that one exercise can be tried without the others.

Each file is run twice in one namespace: the textbook's version, then the student's. The textbook's
functions are then put back, so whatever the student *added* (imports, helpers, methods) stays, and
nothing that they left blank or got wrong is in the way. `using` puts their functions in again.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest.mock import patch

from ..data import read_source

TEXTBOOK = Path(__file__).resolve().parents[1] / "textbook"
# In reading order: each imports only those before it.
CHAPTERS = ["tensor", "ops", "conv", "initializers", "layers", "collapse", "normalize", "residual"]
FILES = [f"{name}.py" for name in ["slips", *CHAPTERS, "clinic"]]


def original(file: str) -> str:
    """The text of one of the course's files, with imports that work inside a student's folder."""
    path = Path(__file__).with_name(file) if file == "clinic.py" else TEXTBOOK / file
    return path.read_text(encoding="utf-8").replace("from ..textbook.", "from .")


def definitions(tree: ast.Module | ast.ClassDef, prefix: str = "") -> dict[str, ast.FunctionDef]:
    """A file's functions and methods."""
    found = {prefix + node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            found |= definitions(node, f"{node.name}.")
    return found


# By a name such as "relu" or "SGD.step". No two files have a function of the same name.
FILE_OF = {name: file for file in FILES for name in definitions(ast.parse(original(file)))}


def home_of(book: Any, function: str) -> tuple[Any, str]:
    """The package's module or class that holds this function, and its name there."""
    module = getattr(book, Path(FILE_OF[function]).stem)
    owner, _, name = function.rpartition(".")
    return getattr(module, owner) if owner else module, name


class Loader(SourceFileLoader):
    """Reads a student's file as every other program of people's is read, and never its bytecode."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(read_source(self.path), self.path, "exec")


class Workbook:
    """The folder as a package, from which its other files can be imported too."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.theirs: dict[str, Any] = {}  # the student's versions of the textbook's functions
        # Under its own name if it can be, since editors like to write `from NAME.ops import …`.
        taken = {*sys.modules, *sys.stdlib_module_names}
        is_free = folder.name.isidentifier() and folder.name not in taken
        self.package: Any = ModuleType(folder.name if is_free else "_tinyres_workbook")
        self.package.__path__ = [str(folder)]
        sys.modules[self.package.__name__] = self.package
        sys.path.append(str(folder))
        sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (Loader, [".py"]))

    def run_theirs(self, file: str) -> None:
        """Run the student's version on top of the textbook's. If that fails, the latter stays."""
        module = getattr(self.package, Path(file).stem)
        before = dict(vars(module))
        names = [name for name in FILE_OF if FILE_OF[name] == file]
        given = {name: getattr(*home_of(self.package, name)) for name in names}
        try:
            exec(Loader(module.__name__, module.__file__).get_code(module.__name__), vars(module))
            for name, function in given.items():
                home, attribute = home_of(self.package, name)
                if vars(home).get(attribute, function) is not function:
                    self.theirs[name] = vars(home)[attribute]
                setattr(home, attribute, function)
        except BaseException:
            vars(module).update(before)
            raise

    @contextmanager
    def using(self, functions: dict[str, Any]) -> Iterator[None]:
        """Within this block these replace the textbook's, in every file that has imported them."""
        swap = {id(getattr(*home_of(self.package, name))): functions[name] for name in functions}
        modules = [each for each in vars(self.package).values() if isinstance(each, ModuleType)]
        classes = [each for module in modules for each in vars(module).values()]
        with ExitStack() as swaps:
            for home in [*modules, *(each for each in classes if isinstance(each, type))]:
                for name, value in list(vars(home).items()):
                    if id(value) in swap:
                        swaps.enter_context(patch.object(home, name, swap[id(value)]))
            yield

    def untouched(self, name: str, file: str) -> ModuleType:
        """The textbook's version of a file, as a module of this package."""
        module = ModuleType(f"{self.package.__name__}.{name}")
        module.__package__, module.__file__ = self.package.__name__, str(self.folder / file)
        sys.modules[module.__name__] = module
        setattr(self.package, name, module)
        exec(compile(original(file), f"<the textbook's {file}>", "exec"), vars(module))
        return module
