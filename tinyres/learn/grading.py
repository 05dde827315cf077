"""Grade a folder: have its answers checked in another process, and choose a hint for each."""

import re
import tempfile
import tomllib
from pathlib import Path

from . import supervision
from .exercises import EXERCISES, Exercise
from .inputs import all_of, shown
from .supervision import Journal, Report

HINTS = tomllib.loads(Path(__file__).with_name("hints.toml").read_text(encoding="utf-8"))


def grade(folder: str | Path, seed: int | None = None) -> list[Report]:
    """For each exercise: its name, whether it passed, its file, line and function, and a hint.

    One that did not pass has a `problem` too. `blank` says whether it is still to be written,
    `file_runs` whether its file got as far as defining it, and `waits` whether it needs an earlier
    answer. Where there are any, its `input`, `expected`, `got` and what it `printed` are given as
    text. With a `seed`, the second part passes only if its questions are that seed's.
    """
    folder = Path(folder).resolve()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        journal = Journal(Path(scratch), supervision.MOST_SECONDS)
        arguments = map(str, [folder, scratch, journal.seconds, "" if seed is None else seed])
        supervision.supervise(["-m", "tinyres.learn.checking", *arguments], journal, folder)
        entries = journal.entries()
    return [with_hint(each, entries[each.name]) for each in EXERCISES]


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
