"""Run independent jobs, such as seeds and variants, on all cores. The results never depend on it.

The matrices here are too small for BLAS to gain from threads, so each core gets a process of its
own. loky starts them, and can send them any function, a lambda too.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

import tinyres

from . import options, terminal

Result = TypeVar("Result")

WORKER_BYTES = 100 * 2**20  # Python and its imports
LARGE = 1e8  # floats in a job, from which on BLAS gains more from threads than it spends on them
ONE_THREAD = {f"{name}_THREADS": "1" for name in ("OPENBLAS_NUM", "VECLIB_MAXIMUM", "OMP_NUM")}

most_workers: int | None = None  # set by --workers; None allows one for each core


def run(
    jobs: Sequence[Callable[[], Result]], label: str, floats: float = 0, here: bool = False
) -> list[Result]:
    """Each job's result, in order. `floats` is how many numbers a job holds at once.

    Every job starts from the caller's random state, and leaves it alone. Jobs that are quick can
    stay `here`, in this process.
    """
    is_alone = here or len(jobs) <= 1
    # The number of threads can change how BLAS rounds, so it must not depend on the workers'.
    threads = None if is_alone and not 0 < floats < LARGE else 1
    tasks = [partial(_do, job, tinyres.get_rng_state(), threads) for job in jobs]
    if not is_alone:
        import loky  # which is slow to load

        fitting = options.free_memory() // (4 * floats + WORKER_BYTES)
        if (workers := min(most_workers or loky.cpu_count(), len(jobs), int(fitting))) > 1:
            return _in_workers(tasks, label, workers)
    return [task() for task in (terminal.progress(tasks, label) if len(tasks) > 1 else tasks)]


def _do(job: Callable[[], Result], random_state: Any, threads: int | None) -> Result:
    with tinyres.fork_rng(), threadpool_limits(threads), np.errstate(all="ignore"):
        tinyres.set_rng_state(random_state)
        return job()


def _in_workers(tasks: Sequence[Callable], label: str, workers: int) -> list[Any]:
    from loky import get_reusable_executor

    me = os.getpid()
    pool = get_reusable_executor(workers, initializer=_start, initargs=(me,), env=ONE_THREAD)
    try:
        # The workers start now, and inherit this deafness: only the parent answers Ctrl-C.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            started = [pool.submit(task) for task in tasks]
        finally:
            signal.signal(signal.SIGINT, handler)
        finished = futures.as_completed(started)
        for _ in terminal.progress(started, label):
            next(finished).result()  # it raises a job's error at once
        return [job.result() for job in started]
    except BaseException as error:  # also Ctrl-C. The pool would wait for the other jobs.
        pool.shutdown(kill_workers=True)
        if isinstance(error, futures.BrokenExecutor):
            raise RuntimeError("a worker died, perhaps out of memory: try --workers 1") from error
        raise


def _start(parent: int) -> None:
    def end_with_parent() -> None:  # a parent that is killed has no chance to end its workers
        while os.getppid() == parent:  # an orphan gets another parent, except on Windows
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
