"""The manual's code runs, its commands parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
import types
from pathlib import Path

import pytest

from tinyres.demos import cli

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_code_runs(page, tmp_path, monkeypatch):
    """The blocks hold their own assertions, and share one namespace."""
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("page")
    module.__package__ = "demos"
    monkeypatch.setitem(sys.modules, "page", module)
    for block in blocks_of(page):
        exec(compile(block, page, "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES)
def test_links_and_commands_are_real(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = PAGES[page].read_text(encoding="utf-8")
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (PAGES[page].parent / link).exists()] == []
    for line in re.findall(r"`tinyres ([a-z][^`]*)`", text):
        name, *flags = shlex.split(line)
        assert name in cli.COMMANDS
        if flags and not re.search(r"\b[A-Z]{2,}|\bN\b|\.\.\.|…|--help", line):  # no placeholders
            cli.parse(cli.demo_named(name), flags)


def test_the_readme_quotes_the_textbook_as_it_is():
    (quoted,) = re.findall(r"```py\n(.*?)```", PAGES["README.md"].read_text("utf-8"), re.DOTALL)
    assert quoted in (ROOT / "tinyres/textbook/ops.py").read_text("utf-8")


@pytest.mark.long
def test_the_manuals_demo_runs(tmp_path):
    (tmp_path / "mine.py").write_text(blocks_of("contributing.md")[-1], encoding="utf-8")
    line = [sys.executable, "mine.py", "--depth", "6", "--plot", "mine.svg"]
    assert b"furthest apart at width" in subprocess.check_output(line, cwd=tmp_path)
    assert (tmp_path / "mine.svg").exists()
