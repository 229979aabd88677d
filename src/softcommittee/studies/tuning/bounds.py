"""The range in which a setting is tuned, and its map to the unit interval of the search."""

import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...runtime.arrays import Array
from ...runtime.errors import InputError
from ...runtime.validation import NonNegative, Real, validate_argument

# A range that includes 0 is searched on a log scale down to this fraction of its extent, and linearly below.
_LINEAR_FRACTION = 0.015


class Bounds(NamedTuple):
    """A range of values. A position from 0 at `low` to 1 at `high` is linear in asinh(value/`knee`)."""

    low: float
    high: float

    @property
    def linear_threshold(self) -> float:
        """The magnitude at which the scale changes from linear to logarithmic."""
        if self.low <= 0 <= self.high:
            return _LINEAR_FRACTION * abs(self.extreme_value)
        return min(abs(self.low), abs(self.high))

    @property
    def extreme_value(self) -> float:
        """The bound of the larger magnitude."""
        return max(self.high, self.low, key=abs)

    def compute_position(self, value: ArrayLike) -> Array:
        """Map each `value`, clipped to the bounds, to its position in [0, 1]."""
        lower, upper = np.arcsinh(np.array(self) / self.linear_threshold)
        return np.clip(
            (np.arcsinh(np.asarray(value) / self.linear_threshold) - lower) / (upper - lower), 0, 1
        )

    def compute_value(self, position: ArrayLike) -> Array:
        """Map each `position` in [0, 1] to its value. The positions 0 and 1 give the bounds exactly."""
        lower, upper = np.arcsinh(np.array(self) / self.linear_threshold)
        position = np.asarray(position, dtype=float)
        interior = self.linear_threshold * np.sinh(lower + (upper - lower) * position)
        return np.where(position <= 0, self.low, np.where(position >= 1, self.high, interior))


def parse_bounds(name: str, pair: Any) -> Bounds:
    """Validate the user's `pair` (lowest, highest) for the setting `name`."""
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise InputError(f"`{name}` needs bounds (lowest, highest); got {reprlib.repr(pair)}.")
    value_type = Real if name == "student_outputs" else NonNegative
    low, high = (validate_argument(name, value, value_type) for value in pair)
    if low >= high:
        raise InputError(f"The bounds of `{name}` must be (lowest, highest); got ({low:g}, {high:g}).")
    return Bounds(low, high)
