"""Choosing where calls are computed: in this process, on local workers, or on a user's executor."""

import warnings
from collections.abc import Generator
from concurrent.futures import Executor
from contextlib import closing
from time import perf_counter

from numba.core.event import install_timer

from ...runtime.allocations import PROCESS_BASE_BYTES
from ...runtime.memory import get_available_memory
from ...runtime.progress import Progress
from ...runtime.resource_limits import RESOURCE_LIMITS, ResourceLimits
from ...runtime.threads import get_thread_count
from .call_queue import CallQueue
from .calls import Call, Failure, Outcome
from .dispatch import dispatch_calls
from .worker_pool import start_worker_pool

type IndexedOutcomes = Generator[tuple[int, Outcome]]

# Typical costs of starting a pool, and of transferring one call and its result.
_POOL_STARTUP_SECONDS = 2.0
_DISPATCH_SECONDS = 0.001
# Calls submitted to a user's executor at a time. It should exceed the cores of a large cluster.
_MAX_SUBMITTED_CALLS = 8192


def execute_calls(
    pending: CallQueue, executor: Executor | None, workers: int | None, progress: Progress
) -> IndexedOutcomes:
    """Yield the index and outcome of each call as it completes. Closing the generator cancels the rest.

    Parameters
    ----------
    pending
        The calls to compute.
    executor
        The user's executor, or None for this machine.
    workers
        The number of local processes, where 1 is the calling process. With None, calls run in this process
        until their durations show that a pool would finish the rest sooner.
    progress
        Called several times a second, with the fraction done of the current call if that is known.
    """
    if executor is not None:
        while pending:
            # The executor runs one call on each of its cores.
            completed = _compute_remotely(
                executor, pending, ResourceLimits(threads=1), _MAX_SUBMITTED_CALLS, progress
            )
            yield from ((index, outcome) for index, _, outcome in completed)
        return
    if workers is None:
        yield from _compute_until_pool_is_faster(pending, progress)
    if workers != 1:
        yield from _compute_on_workers(pending, workers or get_thread_count(), progress)
    while pending:
        index, call = pending.pop_call()
        yield index, _compute_in_process(call, progress)


def _count_workers(max_workers: int, call_count: int) -> int:
    """Count the workers that have a call to compute and fit in memory."""
    return max(1, min(max_workers, call_count, int(get_available_memory() / (2 * PROCESS_BASE_BYTES))))


def _is_pool_faster(call_seconds: float, call_count: int, worker_count: int) -> bool:
    """Predict whether a pool would compute `call_count` calls of `call_seconds` each before this process."""
    return call_count * (call_seconds * (1 - 1 / worker_count) - _DISPATCH_SECONDS) > _POOL_STARTUP_SECONDS


def _compute_until_pool_is_faster(pending: CallQueue, progress: Progress) -> IndexedOutcomes:
    """Compute calls in this process for at least a pool's startup time, and until a pool would be faster."""
    max_workers = _count_workers(get_thread_count(), len(pending))
    total_seconds, completed_count = 0.0, 0
    while pending:
        if total_seconds > _POOL_STARTUP_SECONDS and _is_pool_faster(
            total_seconds / completed_count, len(pending), min(max_workers, len(pending))
        ):
            return
        index, call = pending.pop_call()
        # Compiling or loading a kernel happens once, so it does not predict the duration of other calls.
        compilation_seconds: list[float] = []
        start_time = perf_counter()
        with install_timer("numba:compiler_lock", compilation_seconds.append):
            outcome = _compute_in_process(call, progress)
        total_seconds += perf_counter() - start_time - sum(compilation_seconds)
        completed_count += 1
        yield index, outcome


class _ProgressCallbackError(BaseException):
    """Propagates an exception of the progress callback past the handlers that record a call's failure."""


def _compute_in_process(call: Call, progress: Progress) -> Outcome:
    """Compute `call` here. An exception from `progress` propagates, and is not a failure of the call."""

    def report_progress(fraction: float) -> None:
        try:
            progress(fraction)
        except Exception as error:
            raise _ProgressCallbackError(error) from None

    try:
        return call.execute(RESOURCE_LIMITS.get(), report_progress)
    except _ProgressCallbackError as wrapper:
        raise wrapper.args[0] from None


def _compute_remotely(
    executor: Executor, pending: CallQueue, limits: ResourceLimits, max_submitted: int, progress: Progress
) -> Generator[tuple[int, Call, Outcome]]:
    """Run `dispatch_calls`, but compute in this process each call whose inputs a worker cannot reproduce."""
    with closing(dispatch_calls(executor, pending, limits, max_submitted, progress)) as completed:
        for index, call, outcome in completed:
            if isinstance(outcome, Failure) and outcome.kind == "state":
                warnings.warn(
                    f"{outcome.reason} The points that read it are computed in the calling process. To use "
                    "the workers, pass such values to the function through a closure or `functools.partial`.",
                    stacklevel=1,
                )
                yield index, call, _compute_in_process(call, progress)
            else:
                yield index, call, outcome


def _compute_on_workers(pending: CallQueue, max_workers: int, progress: Progress) -> IndexedOutcomes:
    """Divide the cores and the memory among workers. If none can start, the calls stay in `pending`.

    A call that may have failed for lack of memory is retried with the whole machine, on a single worker.
    """
    retries: dict[int, Call] = {}
    while pending:
        worker_count = _count_workers(max_workers, len(pending))
        # With few calls, the longest sets the total time. Extra threads let it use cores that become idle.
        oversubscription = 2 if worker_count > 1 and len(pending) <= 4 * worker_count else 1
        limits = ResourceLimits(
            max(1, oversubscription * get_thread_count() // worker_count),
            get_available_memory() / worker_count - PROCESS_BASE_BYTES,
        )
        with start_worker_pool(worker_count, progress) as pool:
            if pool is None:
                break
            for index, call, outcome in _compute_remotely(pool, pending, limits, 2 * worker_count, progress):
                if isinstance(outcome, Failure) and outcome.kind in ("refusal", "resources", "pickling"):
                    retries[index] = call
                else:
                    yield index, outcome
    yield from _retry_serially(CallQueue(sorted(retries.items()), max(retries, default=0) + 1), progress)


def _retry_serially(pending: CallQueue, progress: Progress) -> IndexedOutcomes:
    """Compute calls one at a time on a worker, which isolates crashes, or else in this process."""
    limits = ResourceLimits(get_thread_count(), RESOURCE_LIMITS.get().memory)
    while pending:
        with start_worker_pool(1, progress) as pool:
            if pool is None:
                break
            for index, call, outcome in _compute_remotely(pool, pending, limits, 1, progress):
                is_unpicklable = isinstance(outcome, Failure) and outcome.kind == "pickling"
                yield index, _compute_in_process(call, progress) if is_unpicklable else outcome
    yield from execute_calls(pending, None, 1, progress)
