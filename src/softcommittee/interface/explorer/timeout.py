"""The timeout of the computations that sliders trigger, which a page cannot otherwise interrupt."""

import threading
from time import monotonic

from numba.core import event

from ...runtime.errors import ComputationError
from ...runtime.progress import Progress

TIMEOUT_SECONDS = 10.0


class SliderTimeoutError(ComputationError):
    """A computation ran for longer than `TIMEOUT_SECONDS`."""


class _ExecutionClock(event.Listener):  # type: ignore[misc]
    """Wall-clock seconds, excluding those in which any thread compiles or loads a kernel.

    Solvers run on worker threads, so the calling thread's CPU time does not measure them. Compilation happens
    once, can exceed the timeout by itself, and cannot be cancelled.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compilation_depth = 0
        self._paused_at = self._paused_seconds = 0.0

    def on_start(self, event: event.Event) -> None:
        with self._lock:
            if not self._compilation_depth:
                self._paused_at = monotonic()
            self._compilation_depth += 1

    def on_end(self, event: event.Event) -> None:
        with self._lock:
            if self._compilation_depth == 1:
                self._paused_seconds += monotonic() - self._paused_at
            # A compilation that began before this listener was registered has no start event.
            self._compilation_depth = max(0, self._compilation_depth - 1)

    def get_seconds(self) -> float:
        """Return the clock's value in seconds, from an arbitrary origin."""
        with self._lock:
            return (self._paused_at if self._compilation_depth else monotonic()) - self._paused_seconds


_CLOCK = _ExecutionClock()
event.register("numba:compiler_lock", _CLOCK)


def start_timeout(remedy: str = "Move a slider to try again.") -> Progress:
    """Return a progress callback that raises `SliderTimeoutError` once `TIMEOUT_SECONDS` have elapsed."""
    deadline = _CLOCK.get_seconds() + TIMEOUT_SECONDS

    def check_deadline(fraction: float) -> None:
        if _CLOCK.get_seconds() > deadline:
            raise SliderTimeoutError(f"The theory timed out after {TIMEOUT_SECONDS:g} seconds. {remedy}")

    return check_deadline
