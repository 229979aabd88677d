"""Computing a list of points, skipping those that are already stored."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import batched
from typing import Any, Protocol

import xarray as xr

from ...runtime.errors import ComputationError, InputError
from ...runtime.memory import require_memory
from ...runtime.progress import Progress
from ...storage.point_store import PointStore
from .call_queue import CallQueue, IndexedCall
from .calls import Call, Failure, Outcome, limit_blas_threads
from .cluster import connect_executor
from .execution import execute_calls
from .point_keys import build_point_keys

# The memory overhead of a Dataset, besides its arrays.
_BYTES_PER_RESULT = 10_000
# Calls are built and looked up in the store in batches, so that a large sweep starts at once.
_LOOKUP_BATCH_SIZE = 2048


class CallList(Protocol):
    """A sized iterable of calls, which may build each one on demand."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Call | Failure]: ...


def compute_points(
    calls: CallList,
    progress: Progress,
    store: PointStore | None = None,
    executor: Any = None,
    workers: int | None = None,
) -> list[Outcome]:
    """Return the outcome of each call. A point is in the store before `progress` counts it.

    A `Failure` in `calls` is its own outcome. `executor` and `workers` are those of `sweep`, validated by
    `validate_executor` and `validate_workers`.
    """
    outcomes: dict[int, Outcome] = {}
    # A call without a key is neither read from the store nor written to it.
    keys: dict[int, str] = {}
    is_memory_checked = False

    def report_progress(fraction: float) -> None:
        progress((len(outcomes) + fraction) / len(calls))

    def record_outcome(index: int, outcome: Outcome) -> None:
        nonlocal is_memory_checked
        outcomes[index] = outcome
        if isinstance(outcome, xr.Dataset) and not is_memory_checked:
            is_memory_checked = True
            require_memory(
                len(calls) * (2 * outcome.nbytes + _BYTES_PER_RESULT),
                f"Gathering {len(calls)} results",
                "Use fewer points or output times, or a `run` that returns only what you need.",
            )

    def find_missing_calls() -> Iterator[IndexedCall]:
        """Yield the calls to compute, and record the outcomes of the others."""
        for batch in batched(enumerate(calls), _LOOKUP_BATCH_SIZE, strict=False):
            outcomes.update((index, call) for index, call in batch if isinstance(call, Failure))
            valid = {index: call for index, call in batch if isinstance(call, Call)}
            if store:
                for index, key in zip(valid, build_point_keys(list(valid.values())), strict=True):
                    if key is None:
                        continue
                    if (stored := store.read(key)) is None:
                        keys[index] = key
                    else:
                        record_outcome(
                            index, Failure("computation", stored) if isinstance(stored, str) else stored
                        )
            report_progress(0.0)
            yield from ((index, call) for index, call in valid.items() if index not in outcomes)

    pending = CallQueue(find_missing_calls(), len(calls))
    if store and pending:
        store.require_writable()

    # Calls on a user's threads set and restore BLAS's one limit in any order, so it is held here as well.
    with (
        limit_blas_threads(),
        connect_executor(executor if pending else None) as connected_executor,
        closing(execute_calls(pending, connected_executor, workers, report_progress)) as completed,
    ):
        for index, outcome in completed:
            if store and (key := keys.pop(index, None)):
                if isinstance(outcome, xr.Dataset):
                    store.write(key, outcome)
                elif isinstance(outcome, Failure) and outcome.kind == "computation":
                    store.write(key, outcome.reason)
            record_outcome(index, outcome)
            report_progress(0.0)
    return [outcomes[index] for index in range(len(calls))]


def require_any_result(outcomes: Sequence[Outcome]) -> None:
    """Raise, with the first reason, if every point failed."""
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    if len(failures) < len(outcomes):
        return
    if all(failure.kind == "refusal" for failure in failures):
        raise InputError(failures[0].reason)
    first = next(failure for failure in failures if failure.kind != "refusal")
    raise ComputationError(f"Every point failed. The first reason: {first.reason}")
