"""A pool of local worker processes that never outlives its parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, wait
from contextlib import ExitStack, contextmanager, suppress

import psutil

from ...runtime.progress import Progress
from .dispatch import POLL_INTERVAL_SECONDS


@contextmanager
def start_worker_pool(worker_count: int, progress: Progress) -> Iterator[Executor | None]:
    """Start a pool, and kill it on exit. The value is None if this process cannot start workers."""
    # Unlike the standard library's pool, loky's does not import the user's script again, and can be killed.
    from loky import ProcessPoolExecutor

    with ExitStack() as stack:
        probe = None
        # A daemonic process, such as a worker of multiprocessing.Pool or of dask, may not have children.
        if not multiprocessing.current_process().daemon:
            # The system may lack semaphores, or have reached its limit on processes, threads or files.
            with suppress(OSError, RuntimeError, BrokenExecutor):
                pool = ProcessPoolExecutor(
                    worker_count, initializer=_initialize_worker, initargs=(os.getpid(),)
                )
                stack.callback(pool.shutdown, kill_workers=True)
                probe = pool.submit(os.getpid)
        while probe and wait([probe], POLL_INTERVAL_SECONDS).not_done:
            progress(0.0)
        yield pool if probe and probe.exception() is None else None


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent process handles, and exit when the parent exits."""

    def exit_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_pid).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
