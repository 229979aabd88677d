"""Derivative-free minimization, in the box [0, 1]^d, of an expensive function that may be noisy or fail.

A grid scan finds the basins. In each, a trust region follows the lowest point and shrinks until a quadratic
fits all its values within their noise. The result is that quadratic's minimum, which uses every point in the
region and so avoids the selection bias of the lowest sampled value.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter

from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from .quadratic import QuadraticFit

# Maps positions (point, d), and whether coarse accuracy suffices, to values (inf on failure) and their sems.
type NoisyFunction = Callable[[Array, bool], tuple[Array, Array]]

# Points along each axis of the scan, by the number of axes. The dense scan is for a cheap function.
_SCAN_POINT_COUNTS = {1: 9, 2: 5, 3: 4, 4: 3}
_DENSE_SCAN_POINT_COUNTS = {1: 33, 2: 9, 3: 5, 4: 4}
MAX_AXIS_COUNT = max(_SCAN_POINT_COUNTS)
_MAX_BASIN_COUNT = 4
_MIN_RADIUS = 1e-5
_MAX_ITERATIONS = 80


class Minimum(NamedTuple):
    """The `position` of a minimum, (d,), and `samples` from the distribution of its error, (sample, d)."""

    position: Array
    samples: Array


def estimate_sem(samples: Array, estimate: float) -> float:
    """Estimate the standard error as the 68.3% quantile of |`samples` - `estimate`|, robust to outliers."""
    return float(np.quantile(np.abs(samples - estimate), 0.683))


class _EvaluationHistory:
    """All evaluated `positions` (point, d), with their `values` and `sems` (point,)."""

    def __init__(self, function: NoisyFunction, axis_count: int) -> None:
        self._function = function
        self.positions, self.values, self.sems = np.empty((0, axis_count)), np.empty(0), np.empty(0)
        self._is_accurate = np.empty(0, bool)

    def evaluate_positions(self, positions: Array, coarse: bool = False) -> None:
        """Evaluate and record those `positions` that have not been evaluated at full accuracy."""
        accurate_positions = self.positions[self._is_accurate]
        positions = _clip_to_box(positions)
        positions = positions[~(positions[:, None] == accurate_positions).all(axis=-1).any(axis=-1)]
        if len(positions):
            values, sems = self._function(positions, coarse)
            self.positions = np.vstack([self.positions, positions])
            self.values, self.sems = np.append(self.values, values), np.append(self.sems, sems)
            self._is_accurate = np.append(self._is_accurate, [not coarse] * len(positions))

    def find_indices_within(self, centre: Array, radius: float) -> Array:
        """Find the points within `radius` of `centre`, in the maximum norm."""
        return np.flatnonzero(np.abs(self.positions - centre).max(axis=1) <= radius + 1e-11)

    def find_lowest_position(self, indices: Array) -> Array:
        """Find the position with the least value + sem among `indices`."""
        return self.positions[indices[(self.values + self.sems)[indices].argmin()]]


def find_minimum(
    function: NoisyFunction, axis_count: int, dense: bool = False, initial_guess: Array | None = None
) -> Minimum:
    """Minimize `function` over [0, 1]^`axis_count`. The scan is finer if `dense`, and has `initial_guess`."""
    history = _EvaluationHistory(function, axis_count)
    point_count = (_DENSE_SCAN_POINT_COUNTS if dense else _SCAN_POINT_COUNTS)[axis_count]
    grid = np.array(list(itertools.product(np.linspace(0, 1, point_count), repeat=axis_count)))
    history.evaluate_positions(grid, coarse=True)
    starts = list(grid[_find_local_minima(history, (point_count,) * axis_count)])
    if initial_guess is not None and not np.isclose(grid, initial_guess).all(axis=1).any():
        history.evaluate_positions(initial_guess[None], coarse=True)
    spacing = 1 / (point_count - 1)
    lowest = history.find_lowest_position(np.arange(len(history.values)))
    starts = [lowest, *(start for start in starts if np.abs(start - lowest).max() > spacing)]
    minima = [_refine_minimum(history, start, spacing) for start in starts[:_MAX_BASIN_COUNT]]
    if len(minima) == 1:
        return minima[0]
    values, _ = function(np.array([minimum.position for minimum in minima]), False)
    return minima[values.argmin()]


def _clip_to_box(positions: Array) -> Array:
    """Clip `positions` to [0, 1], rounded so that positions which differ only by rounding are equal."""
    return np.clip(positions.round(12), 0, 1)


def _build_stencil(axis_count: int) -> Array:
    """Build the corners of [-1, 1]^d and five points on each axis, so that a cubic term leaves residuals."""
    corners = list(itertools.product((-1.0, 1.0), repeat=axis_count))
    axial_points = [step * np.eye(axis_count) for step in (-1, -0.5, 0, 0.5, 1)]
    return np.unique(np.vstack([corners, *axial_points]) + 0.0, axis=0)


def _find_local_minima(history: _EvaluationHistory, shape: tuple[int, ...]) -> Array:
    """Find the indices of the scan's points that are significantly below all neighbours, lowest first."""
    footprint = np.ones((3,) * len(shape), bool)
    footprint[(1,) * len(shape)] = False
    lower_limits = (history.values - history.sems).reshape(shape)
    neighbours = minimum_filter(lower_limits, footprint=footprint, mode="constant", cval=np.inf).ravel()
    indices = np.flatnonzero(history.values + history.sems < neighbours)
    return indices[history.values[indices].argsort()]


def _refine_minimum(history: _EvaluationHistory, position: Array, radius: float) -> Minimum:
    """Converge from `position` to its basin's minimum, with a trust region of half-width `radius`."""
    stencil, max_radius = _build_stencil(len(position)), 1 / (_SCAN_POINT_COUNTS[len(position)] - 1)
    interior_fit_count, boundary_step_count = 0, 0
    for _ in range(_MAX_ITERATIONS):
        centre = np.clip(position, radius, 1 - radius)
        history.evaluate_positions(centre + radius * stencil)
        indices, fit = history.find_indices_within(centre, radius), None
        if np.isfinite(history.values[indices]).all():
            fit = QuadraticFit(
                (history.positions[indices] - centre) / radius, history.values[indices], history.sems[indices]
            )
            position = _clip_to_box(centre + radius * fit.minimum)
        if fit is None or not fit.is_adequate:
            # The minimum of an inadequate fit may still lie in a valley between the stencil's points.
            history.evaluate_positions(position[None])
            position = history.find_lowest_position(history.find_indices_within(centre, radius))
        relative_step = np.abs(np.clip(position, radius, 1 - radius) - centre).max() / radius
        is_movable = np.where(position < centre, centre > radius, centre < 1 - radius)
        is_on_boundary = bool(((np.abs(position - centre) > 0.95 * radius) & is_movable).any())
        if fit is not None and fit.is_adequate:
            is_on_boundary = is_on_boundary and fit.compute_decrease_significance() > 2
            interior_fit_count = 0 if is_on_boundary else interior_fit_count + 1
            if interior_fit_count > 1 or (interior_fit_count and relative_step < 0.5):
                minimum, samples = fit.estimate_corrected_minimum(-centre / radius, (1 - centre) / radius)
                return Minimum(
                    _clip_to_box(centre + radius * minimum), _clip_to_box(centre + radius * samples)
                )
        elif not is_on_boundary:
            # The minimum is at a kink, or at the edge of the region in which the function fails.
            if radius < _MIN_RADIUS:
                return Minimum(position, np.clip(position + radius * stencil, 0, 1))
            radius /= 2
        boundary_step_count = boundary_step_count + 1 if is_on_boundary else 0
        if boundary_step_count > 1:
            radius = min(2 * radius, max_radius)
    raise ComputationError(
        f"The search did not converge in {_MAX_ITERATIONS} iterations. Narrow the bounds in `over`, or tune "
        "fewer settings."
    )
