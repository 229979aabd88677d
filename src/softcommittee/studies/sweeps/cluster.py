"""The arguments `workers` and `executor`: an executor, a dask client, or a dask scheduler's address."""

import reprlib
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from ...runtime.errors import InputError
from ...runtime.validation import Count, validate_argument

_CONNECT_TIMEOUT_SECONDS = 10


def validate_workers(workers: Any, executor: Any) -> int | None:
    """Convert `workers` to a positive integer or None. It cannot be combined with an `executor`."""
    if workers is not None and executor is not None:
        raise InputError(
            f"`workers` = {reprlib.repr(workers)} counts local processes, and `executor` has its own. "
            "Remove one."
        )
    return validate_argument("workers", workers, Count | None)


def validate_executor(executor: Any) -> None:
    """Raise `InputError` unless `connect_executor` can use `executor`."""
    if not (executor is None or isinstance(executor, Executor | str) or hasattr(executor, "get_executor")):
        raise InputError(
            "`executor` must be a `concurrent.futures.Executor`, a dask `Client` or a scheduler's address; "
            f"got {reprlib.repr(executor)}."
        )


@contextmanager
def connect_executor(executor: Any) -> Iterator[Executor | None]:
    """Resolve `executor` to an `Executor`. Only a connection made here is closed afterwards."""
    if isinstance(executor, str):
        with _connect_client(executor) as client, connect_executor(client) as client_executor:
            yield client_executor
    elif hasattr(executor, "get_executor"):
        # Otherwise dask would hash every call, to merge equal ones.
        yield executor.get_executor(pure=False)
    else:
        yield executor


def _connect_client(address: str) -> Any:
    """Connect a dask `Client` to the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs dask. Run: pip install 'softcommittee[cluster]'") from None
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at '{address}' ({error}). Give the address that `dask scheduler` "
            "prints, such as tcp://HOST:8786."
        ) from None
