"""Can you build it yourself, and then say what a network will do?

The first call writes the textbook into DIR, with the key functions left blank.
It adds clinic.py, with networks to predict, diagnose and repair on the engine
that you build. Every later call grades your answers and says what to do next.
Your files are never overwritten: to start one afresh, delete it.
"""

import textwrap
from pathlib import Path

from tinyres.demos.kit import Code, Heading, Parts, Table, cli, options
from tinyres.learn import grade, hand_out


def explain(result: dict) -> Parts:
    folder, exercises = Path(result["folder"]), result["exercises"]
    left = [each for each in exercises if not each["passed"]]
    if result["written"]:
        yield f"\nNew in {folder}: {', '.join(result['written'])}."
    rows = [
        (str(number), each["name"], status(each), f"{each['file']}:{each['line']}")
        for number, each in enumerate(exercises, start=1)
    ]
    title = f"{len(exercises) - len(left)} of {len(exercises)} exercises pass."
    yield Table(title, ["", "exercise", "state", "where"], rows, "rlll")
    if not left:
        yield "\nYou have built it all. To watch it work, go to the folder above yours and run:"
        yield Code(f'python -m "{folder.resolve().name}"')
        return
    yield "\nYou can skip an exercise: the grader uses the textbook's function in its place."
    yield "Only the questions in clinic.py run on your own engine, and may have to wait for it."

    # A file that cannot be run fails all of its exercises with one problem, which is shown once.
    wrong = [each for each in left if status(each) in ("FAILS", "cannot run")]
    for each in {(each["file"], each["line"], each["problem"]): each for each in wrong}.values():
        yield Heading(f"To fix: {each['name' if each['file_runs'] else 'file']}")
        yield from details(each, folder, each["problem"])
    for each in [each for each in left if status(each) == "to do"][:1]:
        yield Heading(f"Next: {each['name']}")
        task = f"Read the file down to there, write {each['function']}, and run this command again."
        yield from details(each, folder, task)


def status(exercise: dict) -> str:
    if not exercise["file_runs"]:
        return "cannot run"
    if exercise["waits"]:
        return "waits"
    return "passes" if exercise["passed"] else "to do" if exercise["blank"] else "FAILS"


def details(exercise: dict, folder: Path, sentence: str) -> Parts:
    yield Code(f"{folder / exercise['file']}:{exercise['line']}")  # for an editor to open
    yield sentence
    yield from (labelled(name, exercise[name]) for name in ("expected", "got") if name in exercise)
    if "input" in exercise:
        yield "This is the simplest input that shows it:"
        yield from (labelled(name, value) for name, value in exercise["input"].items())
    if exercise.get("printed"):
        yield from ("That run printed:", Code(exercise["printed"]))
    if exercise["file_runs"] and ("printed" in exercise or exercise["blank"]):  # or it never ran
        yield f"Hint: {exercise['hint']}"


def labelled(label: str, text: str) -> Code:
    """An array's rows stay under one another."""
    return Code(f"{label:16} {textwrap.indent(text, ' ' * 17).lstrip()}")


def add_arguments(parser: options.Parser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where your files are, or will be")
    meaning = "draws the networks in clinic.py (default: the seed that it has, or 0 for a new one)"
    parser.add_argument("--seed", type=options.integer(0), help=meaning)


def run(args: options.Flags) -> dict:
    folder, seed = args.folder.expanduser(), args.typed_seed
    written = hand_out(folder, seed or 0)
    return {"folder": str(folder), "written": written, "exercises": grade(folder, seed)}


if __name__ == "__main__":
    cli.run_this_file()
