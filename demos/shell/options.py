"""Flags that several demos take, and the checks that refuse a bad value before any work is done."""

import argparse
import itertools
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


Parser = argparse.ArgumentParser
Flags = argparse.Namespace  # what it has read: one attribute for each flag


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def integer(least: int = 1, most: int = 2**31, step: int = 1) -> Callable[[str], int]:
    """An argparse type for whole numbers in a range."""

    def whole_number(text: str) -> int:
        if text.lstrip("+-").isdecimal() and int(text) in range(least, most + 1, step):
            return int(text)
        allowed = f"a whole number from {least} to {most}"
        if step > 1:
            allowed = f"one of {least}, {least + step}, {least + 2 * step} and so on"
        raise argparse.ArgumentTypeError(f"{text!r} is not {allowed}")

    return whole_number


def non_negative(text: str) -> float:
    """An argparse type for finite numbers from 0 up."""
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number of 0 or more")


def writable_path(text: str) -> Path:
    """An argparse type for a file that will be written at the end. It is not touched now.

    The path is absolute, because a person's code may change the working folder before then.
    """
    path = Path(os.path.realpath(os.path.expanduser(text)))
    # Not tempfile: on Windows it retries for ever in a folder that refuses new files.
    trial = path.parent / f"{path.name}.{os.urandom(4).hex()}.part"
    try:
        if path.is_file():
            path.open("ab").close()
        elif path.exists():
            raise argparse.ArgumentTypeError(f"cannot write {text}: it is a folder or a device")
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {text}: {error.strerror}") from error
    return path


def plot_path(text: str) -> Path:
    formats = ".png", ".svg", ".pdf", ".jpg", ".jpeg"
    if (path := writable_path(text)).suffix.lower() not in formats:
        raise argparse.ArgumentTypeError(f"{text} must end in one of {', '.join(formats)}")
    return path


def add(parser: Parser, flag: str, default: Any, about: str, kind: Any) -> None:
    """A flag takes several values if its default is a list. `kind` is a type, or the names."""
    how = {"type": kind, "metavar": "N"} if callable(kind) else {"choices": kind}
    nargs, usual = ("+", default) if isinstance(default, list) else (None, [default])
    help = f"{about} (default {' '.join(map(str, usual))})"
    parser.add_argument(flag, nargs=nargs, default=default, help=help, **how)


def add_count(parser: Parser, flag: str, default: int, about: str, *limits: int) -> None:
    add(parser, flag, default, about, integer(*limits))


def add_seeds(parser: Parser) -> None:
    add_count(parser, "--seeds", 1, "repeat with this many seeds, from --seed up", 1, 1000)


def seeds(args: Flags) -> range:
    return range(args.seed, args.seed + args.seeds)


def depths(args: Flags) -> list[int]:
    """Those that a demo is to compare, the shallowest first."""
    if len(set(args.depth)) < 2:
        raise ValueError("--depth takes two or more different depths, to compare them")
    return sorted(set(args.depth))


def add_data(parser: Parser) -> None:
    help = "digits (default), mnist, fashion-mnist, cifar10, a folder of such files, or an .npz"
    parser.add_argument("--data", default="digits", metavar="NAME|PATH", help=help)


def check_files_differ(parser: Parser, args: Flags) -> None:
    """No flag may write the file that another reads or writes, under whatever name."""
    named = []  # (flag, file, whether it is written)
    for action in parser._actions:
        value = getattr(args, action.dest, None)
        if value and re.search("FILE|PATH|SCRIPT", str(action.metavar)):
            for each in value if isinstance(value, list) else [value]:
                file = Path(os.path.expanduser(re.sub(r":\w+$", "", str(each))))  # less :FUNCTION
                named.append(((*action.option_strings, each)[0], file, isinstance(each, Path)))
    for (flag, a, writes), (other, b, also_writes) in itertools.combinations(named, 2):
        if (writes or also_writes) and (a == b or a.exists() and b.exists() and a.samefile(b)):
            raise ValueError(f"{flag} and {other} name one file, and one would overwrite the other")


def free_memory() -> float:
    """In bytes."""
    import psutil  # which a browser lacks

    return psutil.virtual_memory().available


def check_memory(floats: float, advice: str) -> None:
    """Refuse a run that holds about this many float32 numbers at once, if they cannot fit."""
    needed, free = 4 * floats / 2**30, free_memory() / 2**30
    if needed > free:
        sizes = f"{needed:,.1f} GiB of memory, and the limit is {free:,.1f} GiB"
        raise ValueError(f"this needs about {sizes}: {advice}")
