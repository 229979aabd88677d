"""Progress callbacks, which receive the completed fraction of a computation."""

from collections.abc import Callable

type Progress = Callable[[float], None]


def ignore_progress(fraction: float) -> None:
    """Do nothing. This is the callback for a caller that passed none."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps a stage's fraction from [0, 1] to [`start`, `end`] of `progress`."""
    return lambda fraction: progress(start + (end - start) * fraction)
