"""Run a notebook's cells. IPython translates them, and carries out their magics."""

import ast
import asyncio
import atexit
import json
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magics.script import ScriptMagics
from IPython.utils.text import SList
from traitlets.config import Config


class Shell(InteractiveShell):
    """IPython, with no window and no system shell. An error ends the run, as in "Run all"."""

    place = cell = ""  # the name and the text of the cell that is running
    skipped: list[str]

    def run_cell(self, raw_cell: str, *args: Any, **options: Any) -> Any:
        """Magics such as %%capture call it too, for the rest of their cell."""
        above = self.cell[: max(self.cell.find(raw_cell.strip()), 0)].count("\n")
        text = "\n" * above + self.transform_cell(raw_cell)
        code = compile(text, self.place, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if (coroutine := eval(code, self.user_ns)) is not None:
            self.loop.run_until_complete(coroutine)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        if magic_name == "time":  # IPython's would lose the cell's name and its line numbers
            return self.run_cell(cell)
        magic = self.find_cell_magic(magic_name)
        if magic is None or magic.__module__ == ScriptMagics.__module__:  # %%bash, and its like
            return self.system(cell)
        return super().run_cell_magic(magic_name, line, cell)

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        """Extensions serve the editor, as autoreload and tensorboard do, and may be missing."""
        if magic_name in ("load_ext", "reload_ext") or self.find_line_magic(magic_name) is None:
            return self.system(line)
        if magic_name not in ("matplotlib", "debug"):  # there is nobody to look at them
            return super().run_line_magic(magic_name, line, _stack_depth + 1)
        return None

    def getoutput(self, cmd: str, *args: Any, **options: Any) -> SList:
        self.system(cmd)
        return SList()

    def system(self, cmd: str) -> None:
        self.skipped.append(cmd)

    def showtraceback(self, *args: Any, **options: Any) -> None:
        raise  # the error that a magic has just caught


def run_notebook(
    text: str, path: Path, module: ModuleType, settings: Path, skipped: list[str]
) -> None:
    """IPython keeps its files in `settings`. The lines that do not run are added to `skipped`."""
    try:
        cells = [
            "".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "code"
        ]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or no notebook of Jupyter's format 4") from error
    config = Config({"HistoryManager": {"enabled": False}})
    with patch.object(atexit, "register"):  # it has nothing to save
        shell = Shell(str(settings), user_module=module, config=config, display_page=True)
    with asyncio.Runner() as runner, patch.object(InteractiveShell, "_instance", shell):
        shell.skipped, shell.loop = skipped, runner.get_loop()
        for number, shell.cell in enumerate(cells, 1):
            shell.place = f"{path}, cell {number}"
            shell.run_cell(shell.cell)
