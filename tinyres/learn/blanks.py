"""Write the textbook into a student's folder, with the exercises' bodies left out."""

import ast
from pathlib import Path
from string import Template

from .cases import EDITION, case_of
from .exercises import EXERCISES
from .workbook import TEXTBOOK, definitions, original


def blanked(file: str, seed: int) -> str:
    """One file of the course. An exercise keeps its signature and its docstring."""
    source = Template(original(file)).substitute(vars(case_of(seed)))
    source = source.replace("SEED = 0\nEDITION = 1", f"SEED = {seed}\nEDITION = {EDITION}")
    lines = source.replace("  # noqa: F401", "").splitlines()
    functions = definitions(ast.parse(source))
    for number, exercise in reversed(list(enumerate(EXERCISES, start=1))):  # the last lines first
        if exercise.file == file:
            function = functions[exercise.function]
            docstring = function.body[0]
            blank = f"raise NotImplementedError  # exercise {number}: your code replaces this line"
            lines[docstring.end_lineno : function.end_lineno] = [" " * docstring.col_offset + blank]
    return "\n".join(lines) + "\n"


def hand_out(folder: str | Path, seed: int = 0) -> list[str]:
    """Write the files that the folder lacks, and return their names. Nothing is overwritten.

    The seed draws the networks that clinic.py asks about.
    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file: the course needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    names = sorted(["clinic.py", *(path.name for path in TEXTBOOK.glob("*.py"))])
    missing = [name for name in names if not (folder / name).exists()]
    for name in missing:
        with open(folder / name, "x", encoding="utf-8") as file:
            file.write(blanked(name, seed))
    return missing
