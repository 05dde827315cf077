"""The textbook is small, stands alone, and shows what it says."""

import ast
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tinyres import textbook

FOLDER = Path(textbook.__file__).parent
SOURCES = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.py")}


def code_lines(source):
    """Lines that are not blank, a comment or part of a docstring."""
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for index in range(node.lineno - 1, node.end_lineno):
                lines[index] = ""
    return sum(bool(line.strip()) and not line.strip().startswith("#") for line in lines)


def test_it_has_at_most_560_code_lines():
    assert code_lines('"""A\nB"""\n\n# c\nx = (\n    1\n)  # d\n') == 3
    assert sum(map(code_lines, SOURCES.values())) <= 560


def test_a_file_imports_only_numpy_the_standard_library_and_earlier_files():
    order = re.findall(r"^ +\d\. (\w+)\.py", textbook.__doc__, re.MULTILINE)
    assert {f"{name}.py" for name in order} == set(SOURCES) - {"__init__.py", "slips.py"}
    assert "import" not in SOURCES["slips.py"].replace("from typing import", "")
    for number, name in enumerate(["__init__", *order]):
        tree = ast.parse(SOURCES[f"{name}.py"])
        assert number == 0 or ast.get_docstring(tree).startswith(f"{number}. ")
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level == 1 and node.module in ["slips", *order[: number - 1]]
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                allowed = {"numpy", *sys.stdlib_module_names, *["cupy"] * (name == "__main__")}
                assert {n.split(".")[0] for n in names} <= allowed


@pytest.mark.long
def test_a_copy_under_another_name_shows_the_failures_and_the_fixes(tmp_path):
    shutil.copytree(FOLDER, tmp_path / "week3")
    line = [sys.executable, "-W", "error", "-m", "week3"]
    printed = subprocess.check_output(line, cwd=tmp_path).decode("ascii").replace("\r", "")
    rows = re.findall(r"^([a-zA-Z, -]+?) +\de.* (\S+)  (\w+) +(\S+)$", printed, re.MULTILINE)
    assert {name: verdict for name, _, verdict, _ in rows} == {
        "plain, Xavier": "VANISHES",
        "plain, Kaiming": "holds",
        "plain, sigmoid": "VANISHES",
        "plain, BatchNorm": "EXPLODES",
        "residual, Kaiming": "EXPLODES",
        "residual, scaled": "holds",
        "residual, BatchNorm": "holds",
        "pre-norm": "holds",
        "post-norm": "holds",
        "residual, Fixup": "holds",
    }
    predictions = re.findall(r"(\S+)  \w+ +\S+\n    .*expect (\d[\d.e+-]*\d|\d)", printed)
    assert len(predictions) == 8
    assert all(0.1 < float(change) / float(expected) < 10 for change, expected in predictions)
    ((change, bound),) = re.findall(r"(\S+)  \w+ +\S+\n    .*less than (\S+)\.", printed)
    assert float(change) < float(bound)
    cosines = {name: float(cosine) for name, *_, cosine in rows}
    assert min(cosines["plain, Xavier"], cosines["plain, Kaiming"], cosines["post-norm"]) > 0.9
    assert max(cosine for name, cosine in cosines.items() if re.search("Batch|scal", name)) < 0.7

    runs = re.findall(r"^(\w+, \w+) +(\d+) layers +(\d+)% +(\d+)% +(\d+)%", printed, re.M)
    scores = {(name, int(layers)): [*map(int, three)] for name, layers, *three in runs}
    assert len(scores) == 8
    assert max(scores["plain, Xavier", 100] + scores["plain, Kaiming", 100]) < 70
    assert min(scores["plain, Kaiming", 10] + scores["residual, BatchNorm", 100]) > 80
    assert min(scores["residual, scaled", 100]) > 80
    assert max(map(len, printed.splitlines())) <= 80


def test_without_cupy_the_flag_says_what_is_missing(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(sys, "argv", ["textbook", "--backend", "cupy"])
    monkeypatch.delitem(sys.modules, "tinyres.textbook.__main__", raising=False)
    with pytest.raises(SystemExit):
        runpy.run_module("tinyres.textbook", run_name="__main__")
    assert "needs CuPy and an NVIDIA GPU" in capsys.readouterr().err
