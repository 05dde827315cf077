"""Run a student's code in a process of its own, with limits of time and memory.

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
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from .workbook import NAMES

Report = dict[str, Any]

MOST_SECONDS = 5  # for one call, which should take milliseconds
MOST_BYTES = 10**9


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
        with open(self.output, "rb") as output:
            output.seek(max(0, self.output.stat().st_size - 2000))
            return "\n".join(output.read().decode(errors="replace").splitlines()[-20:])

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


def supervise(arguments: list[str], journal: Journal, folder: Path) -> None:
    """Run Python with these arguments, again and again, until it gets to its end."""
    while True:
        problem = run(arguments, journal)
        stopped = {name: each for name, each in journal.entries().items() if "running" in each}
        if not stopped and not problem:
            return
        if not stopped:
            raise RuntimeError(f"the grader failed outside your code:\n{journal.printed()}")
        name, report = stopped.popitem()
        del report["running"]
        stack = journal.stack.read_text("ascii", errors="replace")
        if stack.startswith("Timeout"):
            problem = "Your code was still running here when time ran out. Is it an endless loop?"
            report |= place_in(stack, folder, report.get("function", ""))
        problem = problem or "Your code ended Python."
        journal.write(name, report | {"problem": problem, "printed": journal.printed()})


def run(arguments: list[str], journal: Journal) -> str:
    """Run it once, and say what went wrong, if anything.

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
        process.wait()
    return f"Your code ended Python, with status {process.returncode}." * bool(process.returncode)


def place_in(stack: str, folder: Path, function: str) -> Report:
    """The innermost line in the student's files, outside the functions that were given to them.

    The stack is text, innermost call first: no more is left of a process that ran out of time.
    """
    inside = f"{folder}{os.sep}"
    escaped = inside.encode("ascii", "backslashreplace").decode()  # as faulthandler writes it
    either = f"(?:{re.escape(inside)}|{re.escape(escaped)})"
    frames = re.findall(rf'File "{either}([^"]+)", line (\d+)(?:,? in (.+))?', stack)
    given = NAMES - {function.rpartition(".")[2]}
    frames = [each for each in frames if each[2] not in given] or frames
    return {"file": frames[0][0], "line": int(frames[0][1])} if frames else {}
