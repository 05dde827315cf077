"""The `tinyres` command: pick a demo, parse its flags, run it, and report errors in one line."""

import argparse
import importlib
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import numpy as np

import tinyres

from .shell import options, parallel, report

PATH = {  # the demos, in the order in which a newcomer best meets them
    "A short path. Take it in this order:": "backprop flow depth variance init degradation explore",
    "For your own work:": "doctor train learn",
    "Further reading:": "ablation transformer identity jacobian curvature landscape phase "
    "recurrent denoise backends",
}
COMMANDS = tuple(name for names in PATH.values() for name in names.split())
TOOLS = "explore", "learn"  # they run no experiment, and have no plot
USAGE = """usage: tinyres [DEMO] [FLAGS]

Why deep networks fail to train, and what fixes them. Alone, it runs `flow`.
Each demo answers one question by running an experiment."""
FOOTER = """Every demo takes --json. Most take --seed N, --plot FILE and --backend cupy.
For a demo's background and its own flags, run: tinyres DEMO --help"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)  # argparse would print its whole usage text first


def demo_named(name: str) -> ModuleType:
    if name not in COMMANDS:
        raise ValueError(f"there is no demo {name!r}: choose from {', '.join(COMMANDS)}")
    return importlib.import_module(f".{name}", __package__)


def overview() -> str:
    lines = [USAGE]
    for stage, names in PATH.items():
        lines += ["", stage]
        lines += [f"  {name:11} {report.question(demo_named(name))}" for name in names.split()]
    return "\n".join([*lines, "", FOOTER])


def parse(demo: ModuleType, argv: Sequence[str]) -> argparse.Namespace:
    name = Path(str(demo.__file__)).stem
    parser = Parser(f"tinyres {name}", description=demo.__doc__, allow_abbrev=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(seed=None, backend="numpy", plot=None, workers=None, files=[], target=None)
    demo.add_arguments(parser)
    add = parser.add_argument
    add("--json", action="store_true", help="print the numbers as JSON, and nothing else")
    if name not in TOOLS:
        add("--seed", type=options.integer(0), help="of everything random (default 0)")
        add("--backend", choices=("numpy", "cupy"), help="cupy needs an NVIDIA GPU (default numpy)")
        workers = "processes that share the seeds and variants (default: one for each core)"
        add("--workers", type=options.integer(), metavar="N", help=workers)
    if name not in TOOLS and (hasattr(demo, "explain") or hasattr(demo, "plot")):
        add("--plot", type=options.plot_path, metavar="FILE", help="also draw it: .png, .svg, .pdf")
    end = argv.index("--") if "--" in argv else len(argv)
    args = parser.parse_args(argv[:end])
    args.their_flags = argv[end + 1 :]
    if args.their_flags and not (args.files or args.target):
        raise ValueError("what follows -- is for your own file, and none is named")
    options.check_files_differ(parser, args)
    args.typed_seed, args.seed = args.seed, args.seed or 0
    args.device = "cuda" if args.backend == "cupy" else "cpu"
    return args


def run(argv: list[str], demo: ModuleType | None) -> None:
    if not demo and argv[:1] in (["-h"], ["--help"], ["--version"]):
        print(f"tinyres {tinyres.__version__}" if argv[0] == "--version" else overview())
        return
    demo = demo or demo_named(argv.pop(0) if argv and not argv[0].startswith("-") else "flow")
    args = parse(demo, argv)
    tinyres.zeros(1, device=args.device)  # if there is no GPU, say so now
    tinyres.manual_seed(args.seed)
    parallel.most_workers = 1 if args.backend == "cupy" else args.workers  # there is one GPU
    show = getattr(demo, "show", partial(report.show, demo))  # a demo may print for itself,
    plot = getattr(demo, "plot", partial(report.plot, demo))  # and draw for itself
    with np.errstate(all="ignore"):  # here an overflow is a result, and is reported as one
        result = demo.run(args)
        try:
            if args.json:  # JSON has no inf and no NaN. They become null.
                print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))
            else:
                show(result)
        finally:
            if args.plot:
                report.save(plot, result, args.plot)


def complain(message: object, kind: str = "") -> None:
    print(f"tinyres:{kind}", *str(message).split("\n"), file=sys.stderr)


def main(argv: Sequence[str] | None = None, demo: ModuleType | None = None) -> int:
    for stream in sys.stdout, sys.stderr:  # Windows would write a file in cp1252, which has no ∂
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("default", category=UserWarning, module=__package__)
            warnings.showwarning = lambda message, *_, **__: complain(message, " warning:")
            run(list(sys.argv[1:] if argv is None else argv), demo)
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    except BrokenPipeError:  # a reader such as `head` has seen enough. The rest goes nowhere.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        complain(str(error) or type(error).__name__)
        return 2
    return 0


def run_this_file() -> NoReturn:
    """The last line of a demo: run the file that Python was started with, or a person's copy."""
    raise SystemExit(main(demo=sys.modules["__main__"]))
