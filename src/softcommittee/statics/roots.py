"""Bracketed roots and minima inside kernels, by Chandrupatla's method and by Brent's.

A search that loses its bracket or evaluates NaN returns NaN, which the caller turns into an error.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..runtime.compilation import inlined, kernel

type ScalarFunction = Callable[[float, Any], float]

_RELATIVE_TOLERANCE = 1e-14
# The longest interpolation step that is accepted without evaluating the function, in units of the tolerance.
_MAX_FINAL_STEP = 1e5
# The tolerance on a minimizer. The error of the minimum's value is about its square.
_MINIMIZER_TOLERANCE = 1e-6
_MAX_ITERATIONS = 400


class Point(NamedTuple):
    """An argument, and the function's value there."""

    x: float
    value: float


@inlined
def find_root_between(
    function: ScalarFunction, arguments: Any, newest: Point, opposite: Point, tolerance: float
) -> float:
    """Find the root of `function(x, arguments)` between two points of opposite sign, within `tolerance`."""
    previous = opposite
    for _ in range(_MAX_ITERATIONS):
        x, has_converged = _propose_root(newest, opposite, previous, tolerance)
        if has_converged:
            return x
        value = function(x, arguments)
        if (value > 0) == (newest.value > 0):
            previous = newest
        else:
            previous, opposite = opposite, newest
        newest = Point(x, value)
    return math.nan


@inlined
def find_root_beyond(
    function: ScalarFunction, arguments: Any, start: Point, step: float, tolerance: float
) -> float:
    """Find the root of a function that is negative at `start` and turns positive in the direction of `step`.

    The step triples until the root is bracketed.
    """
    end = start
    for _ in range(_MAX_ITERATIONS):
        if not end.value < 0:
            break
        start = end
        end = Point(start.x + step, function(start.x + step, arguments))
        step *= 3
    return find_root_between(function, arguments, start, end, tolerance)


@inlined
def find_minimum_between(
    function: ScalarFunction, arguments: Any, left: Point, best: Point, right: Point
) -> Point:
    """Minimize `function(x, arguments)` between `left` and `right`, given a point `best` below both."""
    low, high = left.x, right.x
    second, third = (left, right) if left.value < right.value else (right, left)
    step = previous_step = high - low
    for _ in range(_MAX_ITERATIONS):
        if math.isnan(best.value + second.value + third.value):
            break
        if high - low < 4 * _MINIMIZER_TOLERANCE:
            return best
        previous_step, step = step, _compute_brent_step(best, second, third, low, high, previous_step)
        trial = Point(best.x + step, function(best.x + step, arguments))
        if not trial.value >= best.value:
            trial, best = best, trial
        low, high = (trial.x, high) if trial.x < best.x else (low, trial.x)
        if trial.value <= second.value:
            second, third = trial, second
        elif trial.value <= third.value:
            third = trial
    return Point(math.nan, math.nan)


@kernel
def _compute_brent_step(
    best: Point, second: Point, third: Point, low: float, high: float, previous_step: float
) -> float:
    """Compute the step from `best` to the vertex of the parabola through the three lowest points.

    If it leaves (`low`, `high`) or exceeds half of `previous_step`, a golden section replaces it.
    """
    x = best.x
    r, q = (x - second.x) * (best.value - third.value), (x - third.x) * (best.value - second.value)
    step = ((x - third.x) * q - (x - second.x) * r) / (2 * (r - q))
    longer_side = high - x if high - x > x - low else low - x
    if abs(step) < _MINIMIZER_TOLERANCE < abs(previous_step) / 2 or abs(step) < _MINIMIZER_TOLERANCE / 2:
        return math.copysign(_MINIMIZER_TOLERANCE, longer_side)
    return step if abs(step) < abs(previous_step) / 2 and low < x + step < high else 0.382 * longer_side


@kernel
def _propose_root(newest: Point, opposite: Point, previous: Point, tolerance: float) -> tuple[float, bool]:
    """Return the next iterate and False, or the root and True. `newest` and `opposite` bracket the root."""
    (a, fa), (b, fb), (c, fc) = newest, opposite, previous
    if not (fa <= 0 <= fb or fb <= 0 <= fa):
        return math.nan, True
    best = newest if abs(fa) <= abs(fb) else opposite
    min_fraction = (tolerance + _RELATIVE_TOLERANCE * abs(best.x)) / abs(b - a)
    if best.value == 0 or not min_fraction < 0.5:
        return best.x, True
    fraction = 0.5
    if c == b:
        fraction = min(max(fa / (fa - fb), 0.01), 0.99) if math.isfinite(fa - fb) else 0.5
    else:
        # Inverse quadratic interpolation is safe where the parabola through the three points is monotonic.
        xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
        if phi * phi < xi and (1 - phi) * (1 - phi) < 1 - xi:
            fraction = fa / (fb - fa) * (fc / (fb - fc))
            fraction += (c - a) / (b - a) * (fa / (fc - fa)) * (fb / (fc - fb))
            # Convergence is superlinear, so a step this short needs no check.
            step = fraction * (b - a)
            if 0 <= fraction < _MAX_FINAL_STEP * min_fraction and abs(step) < 1e-3 * abs(a - c):
                return a + step, True
    return a + min(max(fraction, min_fraction), 1 - min_fraction) * (b - a), False
