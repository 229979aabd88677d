"""Interpolating one replica's trajectory to a learning curve at the output times."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicSpline

from ...model.averages import compute_errors
from ...runtime.arrays import Array
from .grid import Grid
from .problem import DmftProblem
from .replica import Trajectory

# Errors are interpolated on a logarithmic scale down to this size, below which float32 rounding dominates.
_LOG_OFFSET = 1e-9
# The training error is fitted by a parabola over this many steps on either side.
_WINDOW = 9


def compute_curve(
    problem: DmftProblem, grid: Grid, breakpoints: Array, trajectory: Trajectory, times: Array
) -> dict[str, Array]:
    """The errors, overlaps and trained output weights at `times`."""
    states = {"Q": trajectory.edges.Q, "R": trajectory.edges.R}
    if problem.scenario.trains_outputs:
        states["student_outputs"] = trajectory.edges.outputs
    test_errors, ratios = (
        compute_errors(problem.components, *trajectory.edges),
        _estimate_error_ratio(problem, trajectory),
    )
    if problem.sampling.has_discrete_steps:
        indices = problem.sampling.count_completed_steps(times)
        values = {name: series[indices] for name, series in (states | test_errors).items()}
        ratio = ratios[indices]
    else:
        values = {
            name: _interpolate(grid.edges, series, breakpoints, times) for name, series in states.items()
        }
        for name, series in test_errors.items():
            logarithm = _interpolate(grid.edges, np.log(series + _LOG_OFFSET), breakpoints, times)
            values[name] = np.maximum(np.exp(logarithm) - _LOG_OFFSET, 0.0)
        ratio = np.exp(_smooth_series(grid, np.log(ratios), trajectory.counts, times))
    # At time 0 the weights are independent of the training set.
    ratio[times == 0] = 1.0
    return values | {
        "training_error": np.maximum(ratio * (values["test_error"] + _LOG_OFFSET) - _LOG_OFFSET, 0.0)
    }


def _estimate_error_ratio(problem: DmftProblem, trajectory: Trajectory) -> Array:
    """Return training error / test error in each step.

    The loss at the cavity fields has the test error as its mean, and serves as a control variate.
    """
    training, cavity, product, square = trajectory.losses.T / [[2], [2], [4], [4]]
    test = compute_errors(problem.components, *trajectory.midpoints)["test_error"]
    coefficient = ((product - training * cavity) / np.maximum(square - cavity**2, _LOG_OFFSET**2)).clip(0, 1)
    training = np.maximum(training - coefficient * (cavity - test), training / 2)
    return (training + _LOG_OFFSET) / (test + _LOG_OFFSET)


def _interpolate(edges: Array, series: Array, breakpoints: Array, times: Array) -> Array:
    """Evaluate cubic splines through `series` at `times`, one for each interval between `breakpoints`."""
    values = np.empty((len(times), *series.shape[1:]))
    for first, last in pairwise(breakpoints):
        known, requested = (edges >= first) & (edges <= last), (times >= first) & (times <= last)
        values[requested] = CubicSpline(edges[known], series[known])(times[requested])
    return values


def _smooth_series(grid: Grid, series: Array, counts: Array, times: Array) -> Array:
    """Evaluate local quadratic regressions of `series` (step), weighted by `counts`. It is 0 at time 0."""
    sampled = counts > 0
    centres = np.append(0, (grid.edges[:-1] + grid.steps / 2)[sampled])
    series, counts = np.append(0, series[sampled]), np.append(counts.max(), counts[sampled])
    position = np.interp(times, centres, np.arange(len(centres)))[:, None]
    neighbors = np.rint(position).astype(np.int64) + np.arange(-_WINDOW, _WINDOW + 1)
    inside, neighbors = (neighbors >= 0) & (neighbors < len(centres)), neighbors.clip(0, len(centres) - 1)
    weights = np.sqrt(inside * counts[neighbors] * np.maximum(1 - ((neighbors - position) / _WINDOW) ** 2, 0))
    # Early steps grow geometrically, and the curve is nearest a parabola against their number.
    early = 4 * grid.steps[0] + np.ptp(centres[neighbors], axis=1, keepdims=True) / 4
    offsets = np.log((centres[neighbors] + early) / (times[:, None] + early))
    offsets /= np.ptp(offsets, axis=1, keepdims=True)
    design = weights[..., None] * offsets[..., None] ** np.arange(3)
    return np.vecdot(np.linalg.pinv(design)[:, 0], weights * series[neighbors])
