"""Rates that change over time."""

import math
from contextlib import suppress
from numbers import Real
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.errors import InputError
from .breakpoints import ProbedFunction
from .field_types import Function, Rows

RATE_FIELDS: Final = ("learning_rate", "weight_decay", "output_learning_rate")


class Schedule:
    """A rate as a function of time, from a number, a list of points or a user's function.

    Points are joined by straight lines, and the first and last values hold beyond them. Two points at one
    time make a jump, and the later value holds at that time.
    """

    constant: float | None
    """The value, if it never changes."""
    breakpoints: tuple[float, ...]
    """The times that a solver must not step across: those of the points, or those found in a function."""

    def __init__(self, field: str, specification: float | Rows | Function) -> None:
        self._field = field
        self._function = specification if callable(specification) else None
        self.constant, self.breakpoints = (
            None,
            specification.breakpoints if isinstance(specification, ProbedFunction) else (),
        )
        if not callable(specification):
            self._times, self._values = np.array(
                specification if isinstance(specification, tuple) else [(0.0, specification)]
            ).T
            if np.all(self._values == self._values[0]):
                self.constant = float(self._values[0])
            else:
                self.breakpoints = tuple(sorted(set(self._times.tolist())))

    @property
    def is_function(self) -> bool:
        """Whether the rate is a user's function, and so need not be linear between its `breakpoints`."""
        return self._function is not None

    def locate_breakpoints(self, times: Array) -> ProbedFunction | None:
        """Probe the user's function up to the last of `times`. Return None if the rate is not a function."""
        if self._function is None or times[-1] <= 0:
            return None
        return ProbedFunction(self._function, self, times)

    def __call__(self, times: ArrayLike) -> Array:
        """Evaluate the rate at `times`, in their shape."""
        times = np.asarray(times, dtype=float)
        if self._function is None:
            return np.asarray(np.interp(times, self._times, self._values))
        arguments = times.ravel().tolist()
        if len(arguments) > 1:
            # Validation in bulk is ten times faster. After any failure, the loop below finds the time.
            with suppress(Exception):
                batch = np.array(list(map(self._function, arguments)))
                if batch.dtype.kind in "biuf" and batch.min() >= 0 and batch.max() < math.inf:
                    return batch.astype(float).reshape(times.shape)
        values = [self._evaluate_checked(self._function, time) for time in arguments]
        return np.reshape(values, times.shape)

    def _evaluate_checked(self, function: Function, time: float) -> float:
        """Evaluate a user's `function`, and raise `InputError` unless it returns a valid rate."""
        remedy = "It must take a time and return a finite number that is not negative."
        try:
            value = np.asarray(function(time)).item()
        except Exception as error:
            raise InputError(f"`{self._field}` raised {error!r} at time {time:g}. {remedy}") from error
        if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
            raise InputError(f"`{self._field}` returned {value!r} at time {time:g}. {remedy}")
        return float(value)
