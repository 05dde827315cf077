"""Check each answer, and describe what is wrong. This is the process that runs the student's code.

In the first part an answer is tried against the textbook's, and the report has the simplest input
on which they differ. In the second part it goes to its judge in cases.py.
"""

import copy
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import textbook
from ..textbook import normalize, residual  # noqa: F401  (these load all that is tried)
from .cases import case_of
from .exercises import EXERCISES, Exercise
from .grading import FINISHED, Journal, Report, place_in
from .inputs import all_of, shown
from .trials import Mistake, Observed, described
from .workbook import FILE_OF, FILES, Workbook, home_of


class Waiting(BaseException):
    """It takes the place of a function that does not pass yet. A call to it raises it."""

    def __call__(self, *_: Any, **__: Any) -> None:
        raise self


class Checker:
    """Writes a report on each exercise into the journal, unless an earlier process has."""

    def __init__(self, folder: Path, journal: Journal, seed: int | None) -> None:
        self.folder, self.journal, self.workbook = folder, journal, Workbook(folder)
        self.errors = journal.entries()  # for a file: why it cannot be run, or {}
        for file in FILES:
            self.workbook.untouched(Path(file).stem, file)
            if not self.errors.get(file):
                with journal.running(file, {"line": 1}, patience=3):  # its imports may be slow
                    self.errors[file] = self.attempt("", self.workbook.run_theirs, file)
                journal.write(file, self.errors[file])
        if seed not in (None, own := self.workbook.package.clinic.SEED):
            problem = f"Its questions are those of seed {own}. Move it away to get {seed}'s."
            self.errors["clinic.py"] = self.errors["clinic.py"] or {"problem": problem, "line": 1}

    def report(self, exercise: Exercise) -> Report:
        function, file = exercise.function, FILE_OF[exercise.function]
        answer = self.workbook.theirs.get(function)
        code = getattr(inspect.unwrap(answer) if callable(answer) else None, "__code__", None)
        line = code.co_firstlineno if code and Path(code.co_filename).name == file else 1
        report: Report = {"name": exercise.name, "function": function, "file": file, "line": line}
        report |= {"passed": False, "blank": False, "waits": False, "file_runs": True}
        if error := self.errors[file]:
            problem = f"{file} cannot be run. {error['problem']}"
            return report | error | {"problem": problem, "blank": False, "file_runs": False}
        if answer is None:
            advice = "Check its name and indentation, or move the file away to get a blank one."
            return report | {"problem": f"{file} has no {function}. {advice}"}
        check = self.judged if exercise.inputs is None else self.simplest_failure
        if failure := check(exercise, report):
            return report | failure | {"printed": self.journal.printed()}
        return report | {"passed": True}

    def simplest_failure(self, exercise: Exercise, report: Report) -> Report:
        """The first input on which the answer differs from the textbook's. {} if there is none."""

        def observe(book: Any, arguments: dict[str, Any]) -> Observed:
            function = getattr(*home_of(book, exercise.function))
            return exercise.trial(book, function, **copy.deepcopy(arguments))

        def compare(arguments: dict[str, Any]) -> Report:
            expected, got = observe(textbook, arguments), observe(self.workbook.package, arguments)
            return first_difference(expected, got, exercise.tolerance)

        others = {each.function for each in EXERCISES} - {exercise.function}
        alone = {name for name in self.workbook.theirs if FILE_OF[name] == report["file"]} - others
        with self.workbook.using({name: self.workbook.theirs[name] for name in alone}):
            for number, arguments in enumerate(all_of(exercise.inputs)):
                given = {"input": number}  # to write each one out would take longer than to try it
                with self.journal.running(exercise.name, report | given):
                    if found := self.attempt(exercise.function, compare, arguments):
                        return found if "blank" in found else found | given
        return {}

    def judged(self, exercise: Exercise, report: Report) -> Report:
        """The second part runs on all of the student's functions, and waits for those that fail."""
        engine = dict(self.workbook.theirs)
        reports = self.journal.entries()
        for each in EXERCISES:
            if each.inputs is not None and not reports[each.name]["passed"]:
                engine[each.function] = Waiting(each.name)
        answer, clinic = engine[exercise.function], self.workbook.package.clinic
        lab = self.workbook.untouched("_lab", "clinic.py")  # they may have changed its helpers
        case = case_of(clinic.SEED, clinic.EDITION)
        lab.generator.bit_generator.state = np.random.PCG64(case.noise_seed).state
        with self.workbook.using(engine), self.journal.running(exercise.name, report, patience=6):
            failure = self.attempt(exercise.function, exercise.trial, lab, answer, case)
        if failure.get("waits"):  # it may not have got as far as the blank
            lines, first = inspect.getsourcelines(answer)
            if "raise NotImplementedError" in lines[-1]:
                failure |= {"blank": True, "line": first + len(lines) - 1}
        return failure

    def attempt(self, function: str, action: Callable, *arguments: Any) -> Report:
        """What the action finds wrong, or what it raised, and where in the student's files."""
        try:
            return action(*arguments) or {}
        except Waiting as error:
            return {"problem": f'This runs on your engine, and needs "{error}".', "waits": True}
        except BaseException as error:  # sys.exit() too
            stack = "".join(reversed(traceback.format_exception(error, chain=False)))
            return explained(error, self.folder) | place_in(stack, self.folder, function)


def first_difference(expected: Observed, got: Observed, tolerance: float) -> Report:
    for what, right in expected.items():
        if right is not None and (how := difference(right, got[what], tolerance)):
            texts = {"expected": shown(right), "got": shown(got[what])}
            note = " The ∂y that it was given is 0.5, -1.5, 2.5 and so on." * what.startswith("∂")
            return {"problem": f"Your {what} is wrong{how}{note}", **texts}
    return {}


def difference(right: Any, theirs: Any, tolerance: float) -> str:
    """The end of a sentence that says how two values differ, or "" if they agree."""
    if np.asarray(theirs).dtype.kind not in "iuf":
        return f". It is {described(theirs)}."
    if np.shape(theirs) != np.shape(right):
        return ". It has the wrong shape."
    relations = {
        "": right,
        ". It is all zeros.": np.zeros_like(right),
        ". It has the wrong sign.": np.negative(right),
        ". It is the square of the right value.": np.square(right),
        ". It is the square root of the right value.": np.sqrt(right),
    }
    for text, value in relations.items():
        if np.allclose(theirs, value, rtol=tolerance, atol=tolerance):
            return text
    return "." if np.isfinite(theirs).all() else ". It is not finite."


def explained(error: BaseException, folder: Path) -> Report:
    """What went wrong, in a line or two."""
    if isinstance(error, NotImplementedError):
        return {"problem": "This line stands where code is missing.", "blank": True}
    if isinstance(error, SystemExit):
        return {"problem": "Your code calls exit() here."}
    if isinstance(error, Mistake):
        return {"problem": str(error)}
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    message = message.replace(f"{folder}{os.sep}", "")
    return {"problem": f"{type(error).__name__}: {message[:300]}".removesuffix(": ")}


def main(folder: str, scratch: str, seconds: str, seed: str) -> None:
    np.seterr(all="ignore")  # only values count: np.where may overflow in the branch that it drops
    journal = Journal(Path(scratch), float(seconds))
    done = journal.entries()
    checker = Checker(Path(folder), journal, int(seed) if seed else None)
    for exercise in EXERCISES:
        if exercise.name not in done:
            journal.write(exercise.name, checker.report(exercise))
    os._exit(FINISHED)  # without waiting for a thread that the student's code may have started


if __name__ == "__main__":
    main(*sys.argv[1:])
