"""Grade a folder: run the student's code in a process of its own, with limits of time and memory.

That process may be ended at any moment. So before each call of the student's code, it writes into a
journal what it is about to try. If it never comes back, we add why, and start another, which goes
on from there.

This guards against accidents. It is no sandbox: the code runs with the student's own rights.
"""

import faulthandler
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from .exercises import EXERCISES, Exercise
from .inputs import all_of, shown
from .workbook import FILE_OF

Report = dict[str, Any]

MOST_SECONDS = 5  # for one call, which should take milliseconds
MOST_BYTES = 10**9
FINISHED = 86  # the exit status once all is checked. The student's code may end Python with 0
HINTS = tomllib.loads(Path(__file__).with_name("hints.toml").read_text(encoding="utf-8"))


class Journal:
    """A temporary folder, through which the two processes talk."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self.log, self.output, self.stack = folder / "log", folder / "output", folder / "stack"
        self.log.touch()

    def entries(self) -> dict[str, Report]:
        """The latest word on each exercise and file."""
        return dict(map(json.loads, self.log.read_bytes().splitlines()))

    def write(self, name: str, report: Report) -> None:
        with open(self.log, "a", encoding="ascii") as log:
            log.write(json.dumps([name, report]) + "\n")

    def printed(self) -> str:
        """The end of what the latest call printed."""
        end = self.output.read_bytes()[-2000:].decode(errors="replace")
        return "\n".join(end.splitlines()[-20:])

    @contextmanager
    def running(self, name: str, report: Report, patience: float = 1) -> Iterator[None]:
        """Around a call of the student's code. `report` will stand if it does not come back."""
        self.write(name, report | {"running": True})
        os.ftruncate(1, 0)  # standard output is the file `output`
        os.lseek(1, 0, os.SEEK_SET)
        with open(self.stack, "wb") as stack:
            # This timer is a thread outside Python, so no loop or `except` can hold it off.
            faulthandler.dump_traceback_later(patience * self.seconds, exit=True, file=stack)
            try:
                yield
            finally:
                faulthandler.cancel_dump_traceback_later()


def grade(folder: str | Path, seed: int | None = None) -> list[Report]:
    """For each exercise: its name, whether it passed, its file, line and function, and a hint.

    One that did not pass has a `problem` too. `blank` says whether it is still to be written,
    `file_runs` whether its file got as far as defining it, and `waits` whether it needs an earlier
    answer. Where there are any, its `input`, `expected`, `got` and what it `printed` are given as
    text. With a `seed`, the second part passes only if its questions are that seed's.
    """
    folder = Path(folder).resolve()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        journal = Journal(Path(scratch), MOST_SECONDS)
        arguments = [folder, scratch, journal.seconds, "" if seed is None else seed]
        while problem := run(["-m", "tinyres.learn.checking", *map(str, arguments)], journal):
            blame_the_latest_call(problem, journal, folder)
        entries = journal.entries()
    return [with_hint(each, entries[each.name]) for each in EXERCISES]


def blame_the_latest_call(problem: str, journal: Journal, folder: Path) -> None:
    """Its report now says why it never came back, so the next process will pass over it."""
    stopped = {name: each for name, each in journal.entries().items() if "running" in each}
    if not stopped:
        raise RuntimeError(f"the grader failed outside your code:\n{journal.printed()}")
    name, report = stopped.popitem()
    del report["running"]
    stack = journal.stack.read_text("ascii", errors="replace")
    if stack.startswith("Timeout"):
        problem = "Your code was still running here when time ran out. Is it an endless loop?"
        report |= place_in(stack, folder, report.get("function", ""))
    journal.write(name, report | {"problem": problem, "printed": journal.printed()})


def run(arguments: list[str], journal: Journal) -> str:
    """Run Python with these arguments, and say what kept it from finishing, if anything.

    Memory is watched from outside, since Windows has no rlimit and macOS does not enforce it.
    """
    # It imports what we import, writes no bytecode, and prints at once.
    command = [sys.executable, "-P", "-B", "-u", "-Xutf8", "-Wignore", *arguments]
    paths = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"}
    with open(journal.output, "wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=os.environ | paths
        )
    family = [psutil.Process(process.pid)]  # on Windows, a launcher: its child is the real Python
    try:
        while process.poll() is None:
            with suppress(psutil.Error):  # one of them has just ended
                family[1:] = family[0].children(recursive=True)
                memory = sum(each.memory_info().rss for each in family)
                if memory + journal.output.stat().st_size > MOST_BYTES:
                    return (
                        f"Your code took over {MOST_BYTES / 1e9:g} GB of memory: an endless loop?"
                    )
            time.sleep(0.05)
    finally:
        for each in family:
            with suppress(psutil.Error):
                each.kill()
        status = process.wait()
    return f"Your code ended Python, with status {status}." if status != FINISHED else ""


def place_in(stack: str, folder: Path, function: str) -> Report:
    """The innermost line in the student's files, outside the functions that were given to them.

    The stack is text, innermost call first: no more is left of a process that ran out of time.
    """
    inside = f"{folder}{os.sep}"
    escaped = inside.encode("ascii", "backslashreplace").decode()  # as faulthandler writes it
    either = f"(?:{re.escape(inside)}|{re.escape(escaped)})"
    frames = re.findall(rf'File "{either}([^"]+)", line (\d+)(?:,? in (.+))?', stack)
    given = {name.rpartition(".")[2] for name in FILE_OF} - {function.rpartition(".")[2]}
    frames = [each for each in frames if each[2] not in given] or frames
    return {"file": frames[0][0], "line": int(frames[0][1])} if frames else {}


def with_hint(exercise: Exercise, report: Report) -> Report:
    """Write out the input that failed. Add the first hint that fits, or else how to begin."""
    if "input" in report:
        arguments = list(all_of(exercise.inputs))[report["input"]]
        report["input"] = {name: shown(value) for name, value in arguments.items()}
    inputs = [f"{name}={value}" for name, value in report.get("input", {}).items()]
    mistake, own = " ".join([report.get("problem", ""), *inputs]), HINTS[exercise.name]
    candidates = [] if report["blank"] else [*HINTS["any exercise"].items(), *own.items()]
    fitting = (text for fits, text in candidates if re.search(fits, mistake, re.DOTALL))
    return report | {"hint": next(fitting, own["begin"])}
