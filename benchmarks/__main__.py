"""Time a training step in tinyres, PyTorch and DeZero, side by side: python -m benchmarks"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from rich import box, print
from rich.table import Table
from threadpoolctl import threadpool_info, threadpool_limits

import tinyres

from . import dezero_models
from .ops import OPS, one_pass, seconds
from .worker import Burst, Worker
from .workloads import ALL, MAIN, OTHER_SHAPES

CORES = os.cpu_count() or 1


def in_turn(workers: Sequence[Worker], rounds: int, steps: int = 2) -> list[Burst]:
    """Workers take turns, so that a busy moment on the machine slows them all alike."""
    for worker in workers:
        worker.run(steps=2)  # warm up
    bursts = [[worker.run(steps, seconds=0.3) for worker in workers] for _ in range(rounds)]
    return [
        Burst(
            statistics.median(burst.seconds for burst in own),
            statistics.mean(burst.mean for burst in own),
            statistics.mean(burst.collector for burst in own),
            own[-1].peak_megabytes,
        )
        for own in zip(*bursts, strict=True)
    ]


def compare(names: Sequence[str], threads: int, args: argparse.Namespace) -> None:
    table = Table("workload", title=f"{threads} thread(s), {args.device}", box=box.SIMPLE)
    for heading in ("tinyres ms", "PyTorch ms", "ratio", "DeZero ms", "tinyres MB", "PyTorch MB"):
        table.add_column(heading.replace(" ", "\n"), justify="right")
    for name in names:
        engines = ["tinyres", "torch"]
        if (
            name in dezero_models.NAMES
            and threads == 1
            and args.device == "cpu"
            and find_spec("dezero")
        ):
            engines.append("dezero")
        with ExitStack() as stack:
            workers = [Worker(threads, each, name, args.device, args.batch) for each in engines]
            ours, theirs, *dezero = in_turn([stack.enter_context(w) for w in workers], args.rounds)
        table.add_row(
            name,
            f"{ours.seconds * 1e3:.1f}",
            f"{theirs.seconds * 1e3:.1f}",
            f"{ours.seconds / theirs.seconds:.2f}",
            f"{dezero[0].seconds * 1e3:.1f}" if dezero else "",
            f"{ours.peak_megabytes:.0f}",
            f"{theirs.peak_megabytes:.0f}",
        )
    print(table)


def speed(args: argparse.Namespace) -> None:
    for threads in dict.fromkeys([1, CORES]):
        compare(args.only or list(MAIN), threads, args)


def shapes(args: argparse.Namespace) -> None:
    compare(args.only or list(OTHER_SHAPES), 1, args)


def ops(args: argparse.Namespace) -> None:
    import torch  # only this part runs it in this process

    torch.set_num_threads(1)
    table = Table("op", "tinyres ms", "PyTorch ms", "ratio", box=box.SIMPLE)
    with threadpool_limits(1):
        for name in args.only or OPS:
            ours, theirs = seconds([one_pass(T, name) for T in (tinyres, torch)], args.rounds)
            table.add_row(name, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ours / theirs:.1f}")
    print(table)


def scaling(args: argparse.Namespace) -> None:
    """Ten times the work should take ten times the time, and ten times the memory for training."""
    for names in (("mlp100", "mlp1000"), ("resnet20", "resnet182"), ("resnet20", "resnet20-b640")):
        with Worker(1, "tinyres", names[0]) as base, Worker(1, "tinyres", names[1]) as tenfold:
            small, large = in_turn([base, tenfold], rounds=3)
        memory = large.peak_megabytes - tenfold.megabytes_before_training
        memory /= small.peak_megabytes - base.megabytes_before_training
        slower = large.seconds / small.seconds
        print(f"{names[1]} ÷ {names[0]}: time {slower:.1f}, memory {memory:.1f}")
    for name in ("convnet", "mlp100"):
        with Worker(1, "tinyres", name) as worker:
            early, late = worker.run(steps=10).peak_megabytes, worker.run(steps=990).peak_megabytes
        print(f"{name}: peak {early:.1f} MB after 10 steps, {late:.1f} MB after 1,000")


def depth(args: argparse.Namespace) -> None:
    """A deep graph is many small objects, so Python's garbage collector has a share in the time."""
    title = "a step of 1,000 blocks ÷ one of 100"
    table = Table(
        "engine", "medians", "means", "means less collecting", title=title, box=box.SIMPLE
    )
    for engine in ("tinyres", "tinyres+torch", "torch"):
        with Worker(1, engine, "mlp100") as base, Worker(1, engine, "mlp1000") as tenfold:
            small, large = in_turn([base, tenfold], args.rounds, steps=5)
        rest = (large.mean - large.collector) / (small.mean - small.collector)
        ratios = large.seconds / small.seconds, large.mean / small.mean, rest
        table.add_row(engine, *(f"{ratio:.1f}" for ratio in ratios))
    print(table)


FILL_AND_FREE = """
import numpy, psutil, tinyres
arrays = [numpy.ones(10**6) for _ in range(121)]
del arrays[:120]
print(round(psutil.Process().memory_info().rss / 1e6))
"""


def reserve(args: argparse.Namespace) -> None:
    """The worst case for kernels/allocator.py: only the newest of many arrays stays in use."""
    for setting in "10":
        environment = os.environ | {"TINYRES_MALLOC_RESERVE": setting}
        held = int(subprocess.check_output([sys.executable, "-c", FILL_AND_FREE], env=environment))
        print(f"TINYRES_MALLOC_RESERVE={setting}: {held} MB held after freeing 960 MB")


def imports(args: argparse.Namespace) -> None:
    def start_up(module: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True)
        return time.perf_counter() - start

    compileall.compile_dir(Path(__file__).parents[1] / "tinyres", quiet=1)  # as pip did for NumPy
    pairs = [(start_up("numpy"), start_up("tinyres")) for _ in range(3 * args.rounds)]
    numpy, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"start and import: numpy {numpy * 1e3:.0f} ms, tinyres {ours * 1e3:.0f} ms")


def main() -> None:
    parts = {part.__name__: part for part in (speed, shapes, ops, scaling, depth, reserve, imports)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="run only this part")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*ALL, *OPS],
        metavar="NAME",
        help=", ".join(ALL) + ", or an op",
    )
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine takes")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, help="instead of each workload's own batch size")
    args = parser.parse_args()

    print(f"NumPy {version('numpy')}, PyTorch {version('torch')}, {CORES} cores")
    for blas in threadpool_info():
        print(f"BLAS: {blas['internal_api']} {blas['version']}, kernel {blas.get('architecture')}")
    for part in [parts[args.part]] if args.part else parts.values():
        part(args)


if __name__ == "__main__":
    main()
