"""Run independent jobs, such as seeds and variants, on all cores. The results never depend on it.

The matrices here are too small for BLAS to gain from threads, so each core gets a process of its
own. loky starts them, and can send them any function, a lambda too.
"""

import os
import time
from _thread import start_new_thread
from collections.abc import Callable, Sequence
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
            watch = {"initializer": start_new_thread, "initargs": (_end_with, (os.getpid(),))}
            pool = loky.get_reusable_executor(workers, env=ONE_THREAD, **watch)
            try:
                started = [pool.submit(task) for task in tasks]
                return [job.result() for job in terminal.progress(started, label)]
            except BaseException:  # also Ctrl-C, which loky hands on as a job's error
                pool.shutdown(kill_workers=True)  # or it would wait for the other jobs
                raise
    return [task() for task in (terminal.progress(tasks, label) if len(tasks) > 1 else tasks)]


def _do(job: Callable[[], Result], random_state: Any, threads: int | None) -> Result:
    with tinyres.fork_rng(), threadpool_limits(threads), np.errstate(all="ignore"):
        tinyres.set_rng_state(random_state)
        return job()


def _end_with(parent: int) -> None:
    """A thread of each worker. A parent that is killed has no chance to end them."""
    while os.getppid() == parent:  # an orphan gets another parent, except on Windows
        time.sleep(0.5)
    os._exit(1)
