"""Independent jobs on threads, with progress and a prompt Ctrl-C."""

import contextvars
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

import numba
from threadpoolctl import threadpool_limits

from . import allocations, cgroups
from .progress import Progress
from .resource_limits import RESOURCE_LIMITS

type Job[Result] = Callable[[Progress], Result]


def get_thread_count() -> int:
    """Return the number of threads that a computation may use, under the tightest limit.

    The limits are `NUMBA_NUM_THREADS` (by default the CPU affinity), those of cgroups, SLURM and a dask
    worker, and the call's `RESOURCE_LIMITS`.
    """
    limits = cgroups.read_cpu_quota(), allocations.read_core_count(), RESOURCE_LIMITS.get().threads
    return math.ceil(min(numba.config.NUMBA_NUM_THREADS, *limits))


def run_jobs[Result](
    jobs: Sequence[Job[Result]], progress: Progress, thread_count: int | None = None
) -> list[Result]:
    """Run `jobs` concurrently on `thread_count` threads, and return their results in order.

    Each job reports its own progress several times a second. After Ctrl-C or another job's failure that
    callback raises, which cancels the job. `progress` is called on the calling thread only.
    """
    fractions = [0.0] * len(jobs)
    cancellation = threading.Event()

    def run_job(index: int) -> Result:
        def report_progress(fraction: float) -> None:
            if cancellation.is_set():
                raise CancelledError
            fractions[index] = fraction

        result = jobs[index](report_progress)
        fractions[index] = 1.0
        return result

    pool = ThreadPoolExecutor(thread_count or get_thread_count())
    # One BLAS thread each: the jobs already fill the cores, and sums keep one order on any machine size.
    with threadpool_limits(limits=1, user_api="blas"):
        try:
            futures = [
                pool.submit(contextvars.copy_context().run, run_job, index) for index in range(len(jobs))
            ]
            pending = set(futures)
            while pending:
                finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                progress(sum(fractions) / len(jobs))
        finally:
            cancellation.set()
            pool.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]
