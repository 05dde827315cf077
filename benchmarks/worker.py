"""One engine training one workload, in a process of its own so that its memory can be read."""

import gc
import importlib
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

import numpy as np
import psutil

from . import dezero_models
from .workloads import ALL


def training_step(
    engine: str, name: str, device: str = "cpu", batch: int | None = None
) -> Callable[[], float]:
    """Forward, cross-entropy, backward and SGD with momentum, in float32.

    The engine "tinyres+torch" is tinyres, in a process that has loaded PyTorch too.
    """
    build, shape = ALL[name]
    shape = (batch or shape[0], *shape[1:])
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal(shape, np.float32), rng.integers(10, size=shape[0])
    if engine == "dezero":
        return dezero_models.training_step(name, x, y)

    torch, *_ = map(importlib.import_module, engine.split("+"))
    if engine == "torch":
        torch.backends.cudnn.allow_tf32 = False  # true float32 on a GPU too, as in CuPy
    torch.manual_seed(0)
    model = build(torch).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    inputs, labels = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss.item()  # on a GPU, this also waits for the step to finish

    return step


class Burst(NamedTuple):
    seconds: float  # the median step
    mean: float  # which counts the rare full garbage collections too
    collector: float  # the seconds of that mean that went to collecting
    peak_megabytes: float  # of the whole process, so far


def _peak_megabytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource  # POSIX only

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _serve(pipe: Connection, *what: Any) -> None:
    step = training_step(*what)
    pipe.send(_peak_megabytes())
    marks: list[float] = []  # the start and the end of each collection
    gc.callbacks.append(lambda phase, details: marks.append(time.perf_counter()))
    while request := pipe.recv():
        marks.clear()
        steps, seconds = request
        times: list[float] = []
        while len(times) < steps or sum(times) < seconds:
            start = time.perf_counter()
            if not math.isfinite(step()):
                raise ArithmeticError(f"{what} diverged, so its times would mean nothing")
            times.append(time.perf_counter() - start)
        collecting = sum(marks[1::2]) - sum(marks[::2])
        means = sum(times) / len(times), collecting / len(times)
        pipe.send(Burst(statistics.median(times), *means, _peak_megabytes()))


class Worker:
    def __init__(self, threads: int, *what: Any) -> None:
        """`what` holds training_step's arguments."""
        for library in ("OPENBLAS", "OMP", "MKL"):  # read once, as the new process starts
            os.environ[f"{library}_NUM_THREADS"] = str(threads)
        os.environ["VECLIB_MAXIMUM_THREADS"] = str(threads)  # Apple's Accelerate
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, *what), daemon=True)
        self.process.start()
        theirs.close()
        self.megabytes_before_training: float = self.pipe.recv()

    def run(self, steps: int, seconds: float = 0) -> Burst:
        """At least that many steps, for at least that long."""
        time.sleep(0.15)  # lets the previous worker's threads stop spinning
        self.pipe.send((steps, seconds))
        return self.pipe.recv()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.terminate()
        self.process.join()
