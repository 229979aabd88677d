"""Parsing of the arguments that `predict` and `simulate` share: `time` and `record`."""

import reprlib
from collections.abc import Collection, Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from ..runtime.validation import format_unknown_name

DEFAULT_TIME_COUNT = 101


def parse_output_times(time: ArrayLike) -> Array:
    """Validate an increasing list of times, or expand an end time to 101 evenly spaced times from 0."""
    try:
        times = np.asarray(time)
    except ValueError:
        times = np.array([])
    received = f"got {reprlib.repr(time)}."
    if times.dtype.kind not in "iuf" or times.ndim > 1 or times.size == 0:
        raise InputError(
            f"`time` must be an end time or a list of output times, such as `--time 1 2 5`; {received}"
        )
    if not np.all(np.isfinite(times) & (times >= 0)):
        raise InputError(f"`time` must be finite and not negative; {received}")
    if times.ndim == 0:
        # Exact arithmetic gives each time the float that its literal has, so it can be selected by value.
        step = Fraction(repr(float(times))) / (DEFAULT_TIME_COUNT - 1)
        return np.unique([index * step.numerator / step.denominator for index in range(DEFAULT_TIME_COUNT)])
    if np.any(times[1:] <= times[:-1]):
        raise InputError(f"`time` must be increasing; {received} Sort it and drop repeats.")
    return times.astype(float)


def parse_record_options(record: str | Iterable[str], valid_names: Collection[str]) -> frozenset[str]:
    """Convert `record`, one name or several, to a set of `valid_names`."""
    names = [record] if isinstance(record, str) or not isinstance(record, Iterable) else list(record)
    for name in names:
        if name not in valid_names:
            raise InputError(format_unknown_name("`record` entry", name, valid_names))
    return frozenset(names)
