"""Finding the jumps and narrow features of a function of time, which an adaptive solver could step over."""

import math
from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev

from ..runtime.arrays import Array

# The uniform probe has this spacing, within these limits on its sample count.
_SPACING, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 0.025, 2**11, 2**20
# Early times are also probed geometrically, from `_FIRST_TIME` on.
_RELATIVE_SPACING, _FIRST_TIME = 0.004, 1e-3
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# Relative changes below this are rounding error.
_MIN_JUMP = 1e-9
_MAX_BISECTIONS = 64
# An interval needs no breakpoint if a polynomial of this degree matches it to this relative tolerance.
_DEGREE, _TOLERANCE = 8, 1e-5


class ProbedFunction:
    """A function of time with its `breakpoints` before the last of `times`. `evaluate` maps it over an array.

    Each jump moves to the nearest time with 12 significant digits, and the later value holds there. So the
    jumps of `t > 3` and `t >= 3` both coincide with an output time or a schedule's point at 3.
    """

    def __init__(self, function: Callable[[float], float], evaluate: Callable[[Array], Array], times: Array):
        self._function = function
        samples = _choose_sample_times(times)
        values = evaluate(samples)
        before, after = _locate_jumps(evaluate, samples, values)
        self._jumps = [float(f"{time:.12g}") for time in before.tolist()]
        self._lower_limits, self._upper_limits = [0.0, *after.tolist()], [*before.tolist(), math.inf]
        floor = 0.01 * float(np.trapezoid(values, samples / times[-1]))
        breakpoints = set(self._jumps)
        for first, stop in pairwise([0, *np.searchsorted(samples, after).tolist(), len(samples)]):
            breakpoints.update(_partition_samples(samples[first:stop], values[first:stop], floor))
        self.breakpoints = tuple(sorted(time for time in breakpoints if 0 < time < times[-1]))

    def __call__(self, time: float) -> float:
        index = bisect_right(self._jumps, time)
        return self._function(min(max(time, self._lower_limits[index]), self._upper_limits[index]))


def _choose_sample_times(times: Array) -> Array:
    """Choose the probe's times, including all `times` but the last, where a schedule may be undefined."""
    end = float(times[-1])
    count = int(np.clip(end / _SPACING, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT))
    # Jitter prevents aliasing with a periodic function.
    indices = np.arange(count)
    uniform = (indices + indices * _GOLDEN_RATIO % 1 / 4) * (end / count)
    first, crossover = _FIRST_TIME * min(end, 1.0), end / count / _RELATIVE_SPACING
    geometric = np.exp(np.arange(math.log(first), math.log(crossover), _RELATIVE_SPACING))
    return np.unique(np.concatenate([uniform, geometric, times[:-1], [end * (1 - 1e-11)]]))


def _locate_jumps(evaluate: Callable[[Array], Array], times: Array, values: Array) -> tuple[Array, Array]:
    """Find the last time before each jump and the first time after it, by bisection."""
    changes, widths = np.diff(values), np.diff(times)
    slopes = changes / widths
    slope_changes = np.pad(np.abs(np.diff(slopes)), 1, constant_values=np.inf)
    is_irregular = np.maximum(slope_changes[:-1], slope_changes[1:]) > 0.2 * np.abs(slopes)
    indices = np.flatnonzero(is_irregular & (np.abs(changes) > _MIN_JUMP * values[1:]))
    left, right, left_value, right_value = (a[indices + side] for a in (times, values) for side in (0, 1))
    # Bisection halves the change of a continuous function, and preserves that of a jump.
    threshold = 0.02 * np.abs(changes[indices])
    is_jump = np.ones(len(indices), dtype=bool)
    for _ in range(_MAX_BISECTIONS):
        middle = left + (right - left) / 2
        active = np.flatnonzero(is_jump & (left < middle) & (middle < right))
        if not len(active):
            break
        value = evaluate(middle[active])
        is_early = np.abs(value - left_value[active]) > np.abs(right_value[active] - value)
        early, late = active[is_early], active[~is_early]
        right[early], right_value[early] = middle[early], value[is_early]
        left[late], left_value[late] = middle[late], value[~is_early]
        is_jump &= np.abs(right_value - left_value) > threshold
    return left[is_jump], right[is_jump]


def _partition_samples(times: Array, values: Array, floor: float) -> list[float]:
    """Find interior times that divide the samples into intervals that `_is_resolved` accepts."""
    edges, pending = [0], [(0, len(times) - 1)]
    while pending:
        first, last = pending.pop()
        if not _is_resolved(times[first : last + 1], values[first : last + 1], floor):
            middle = (first + last) // 2
            pending += [(middle, last), (first, middle)]
            continue
        if len(edges) > 1 and _is_resolved(times[edges[-2] : last + 1], values[edges[-2] : last + 1], floor):
            edges.pop()
        edges.append(last)
    return [float(times[index]) for index in edges[1:-1]]


def _is_resolved(times: Array, values: Array, floor: float) -> bool:
    """Return whether a few samples determine the others, with an absolute tolerance below `floor`."""
    if len(times) <= 4:
        return True
    tolerance = _TOLERANCE * max(values.max(), floor)
    if np.ptp(values) <= tolerance:
        return True
    # A multistep solver chooses its step from the values at the two ends.
    if values.max() > 2 * max(values[0], values[-1]) + tolerance:
        return False
    x = 2 * (times - times[0]) / (times[-1] - times[0]) - 1
    nodes = np.unique(np.searchsorted(x[:-1], chebyshev.chebpts2(min(_DEGREE, len(x) // 2) + 1)))
    coefficients = np.linalg.lstsq(chebyshev.chebvander(x[nodes], len(nodes) - 1), values[nodes])[0]
    return bool(np.abs(chebyshev.chebval(x, coefficients) - values).max() <= tolerance)
