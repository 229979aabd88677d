"""Submitting calls to an executor, and collecting their outcomes."""

import pickle
import queue
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, Executor, Future

import cloudpickle

from ...model.fingerprints.traversal import compute_fingerprint
from ...runtime.progress import Progress
from ...runtime.resource_limits import ResourceLimits
from .call_queue import CallQueue, IndexedCall
from .calls import Call, Failure, Outcome

POLL_INTERVAL_SECONDS = 0.1

type CallFuture = Future[bytes | Failure]


def dispatch_calls(
    executor: Executor, pending: CallQueue, limits: ResourceLimits, max_submitted: int, progress: Progress
) -> Generator[tuple[int, Call, Outcome]]:
    """Yield each call's index, the call and its outcome, with up to `max_submitted` calls in flight.

    If the executor breaks, the calls that were not submitted stay in `pending`.
    """
    submitted: dict[CallFuture, IndexedCall] = {}
    completed: queue.SimpleQueue[CallFuture] = queue.SimpleQueue()
    is_broken = False
    try:
        while submitted or (not is_broken and pending):
            if not is_broken and len(submitted) < max_submitted and completed.empty() and pending:
                index, call = pending.pop_call()
                future = _submit_call(executor, call, limits)
                submitted[future] = index, call
                future.add_done_callback(completed.put)
                continue
            try:
                future = completed.get(timeout=POLL_INTERVAL_SECONDS)
            except queue.Empty:
                progress(0.0)
                continue
            error = "it was cancelled" if future.cancelled() else future.exception()
            is_broken = is_broken or isinstance(error, BrokenExecutor)
            outcome = _load_outcome(future.result()) if error is None else _describe_lost_call(error)
            yield *submitted.pop(future), outcome
    finally:
        for future in submitted:
            future.cancel()


def _submit_call(executor: Executor, call: Call, limits: ResourceLimits) -> CallFuture:
    """Submit `call`, or return a completed future with the reason why it could not be submitted."""
    rejected: CallFuture = Future()
    try:
        # cloudpickle transfers lambdas and a notebook's functions through any executor.
        payload = cloudpickle.dumps((call, compute_fingerprint(call).digest))
    except Exception as error:
        rejected.set_result(_describe_pickling_error(error))
        return rejected
    try:
        return executor.submit(_compute_pickled_call, payload, limits)
    except Exception as error:
        rejected.set_exception(error)
        return rejected


def _compute_pickled_call(payload: bytes, limits: ResourceLimits) -> bytes | Failure:
    """Compute a call on a worker, and return its pickled outcome."""
    try:
        call, expected_digest = pickle.loads(payload)
        # A worker imports the user's modules anew, without the changes that the caller has made to them.
        if compute_fingerprint(call).digest != expected_digest:
            return Failure("state", "A module on the worker holds other values than in the calling process.")
        return cloudpickle.dumps(call.execute(limits))
    except Exception as error:
        return _describe_pickling_error(error)


def _load_outcome(payload: bytes | Failure) -> Outcome:
    return payload if isinstance(payload, Failure) else pickle.loads(payload)


def _describe_pickling_error(error: Exception) -> Failure:
    if isinstance(error, MemoryError):
        return Failure("resources", "Out of memory.")
    return Failure(
        "pickling",
        f"The point cannot be transferred between processes ({type(error).__name__}: {error}). "
        "Make `run` and its arguments picklable, or omit `executor`.",
    )


def _describe_lost_call(error: object) -> Failure:
    cause = " ".join(str(error).split()) or type(error).__name__
    return Failure("resources", f"No worker returned this point: {cause}")
