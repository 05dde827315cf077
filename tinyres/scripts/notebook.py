"""Run a notebook's cells. IPython translates them, and carries out their magics."""

import ast
import asyncio
import json
from typing import Any
from unittest.mock import patch

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.text import SList
from traitlets.config import Config

FOR_THE_EDITOR = "matplotlib", "load_ext", "reload_ext", "autoreload", "debug", "pinfo", "pinfo2"


class Shell(InteractiveShell):
    """IPython, with no window and no system shell. An error ends the run, as in "Run all"."""

    place = cell = ""  # the name and the text of the cell that is running
    system: Any  # IPython gives it each shell line. Ours notes the line, and does not run it

    def run_cell(self, raw_cell: str, *args: Any, **options: Any) -> Any:
        """Magics such as %%capture call it too, for the rest of their cell."""
        above = self.cell[: max(self.cell.find(raw_cell.strip()), 0)].count("\n")
        text = "\n" * above + self.transform_cell(raw_cell)
        code = self.compile(ast.parse(text, self.place), self.place, "exec")
        if (coroutine := eval(code, self.user_ns)) is not None:
            self.loop_runner(coroutine)

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
        if magic_name == "time":  # IPython's would lose the cell's name and its line numbers
            return self.run_cell(cell)
        magic = self.find_cell_magic(magic_name)
        if magic is None or magic.__module__.endswith("magics.script"):  # %%bash, and its like
            return self.system(cell)
        return super().run_cell_magic(magic_name, line, cell)

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        if magic_name in FOR_THE_EDITOR:
            return None
        if self.find_line_magic(magic_name) is None:
            return self.system(line)
        return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def getoutput(self, cmd: str, *args: Any, **options: Any) -> SList:
        self.system(cmd)
        return SList()

    def showtraceback(self, *args: Any, **options: Any) -> None:
        raise  # the error that a magic has just caught


def run_notebook(text: str, program: Any) -> None:
    try:
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
        sources = ["".join(cell["source"]) for cell in cells]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{program.path} is damaged, or no notebook of format 4") from error
    config = Config(HistoryManager={"enabled": False}, OSMagics={"cd_force_quiet": True})
    with patch("atexit.register"):  # it has nothing to save
        shell = Shell(str(program.twin.base), None, program.module, config=config)
    with asyncio.Runner() as runner, patch.object(InteractiveShell, "_instance", shell):
        shell.system, shell.loop_runner = program.skipped.append, runner.run
        shell.compile.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        for number, shell.cell in enumerate(sources, 1):
            shell.place = f"{program.path}, cell {number}"
            shell.run_cell(shell.cell)
