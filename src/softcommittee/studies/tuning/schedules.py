"""Gradient-based optimization of piecewise-linear schedules, for a deterministic theory.

Schedules are represented by `positions` of shape (rate, knot), each in [0, 1] within its rate's `Bounds`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize

from ...model.schedules import RATE_FIELDS, Schedule
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from .bounds import Bounds
from .objective import Objective, compute_log_errors

_FINITE_DIFFERENCE_STEP = 1e-5
_MAX_ITERATIONS = 1000
# The search ends when an iteration lowers the logarithm of the error by less than this fraction.
_RELATIVE_TOLERANCE = 1e-8


def optimize_schedules(
    objective: Objective,
    bounds: Mapping[str, Bounds],
    constant_positions: Array,
    knot_count: int,
    end_time: float,
) -> dict[str, Array]:
    """Find schedules that locally minimize the error at `end_time`, as (knot, 2) arrays of (time, value).

    The search starts from the best constant rates, `constant_positions` of shape (rate,), and about doubles
    the knots at each stage. The last stage starts from the scenario's own schedules if their error is lower.
    """
    stage_knot_counts = [knot_count]
    while stage_knot_counts[0] > 3:
        stage_knot_counts.insert(0, stage_knot_counts[0] // 2 + 1)
    positions = np.repeat(constant_positions[:, None], 2, axis=1)
    for count in stage_knot_counts:
        previous_times = _compute_knot_times(positions.shape[1], end_time)
        times = _compute_knot_times(count, end_time)
        start = np.array([np.interp(times, previous_times, row) for row in positions])
        if count == knot_count:
            start = _select_start(objective, bounds, start, end_time)
        positions = _optimize_positions(objective, bounds, start, end_time)
    return _build_schedules(bounds, positions, end_time)


def _compute_knot_times(count: int, end_time: float) -> Array:
    """Compute Chebyshev–Lobatto nodes, dense at both ends, where an optimal rate changes fastest."""
    return end_time * (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def _build_schedules(bounds: Mapping[str, Bounds], positions: Array, end_time: float) -> dict[str, Array]:
    """Convert `positions` to each rate's (time, value) points."""
    times = _compute_knot_times(positions.shape[1], end_time)
    return {
        name: np.stack([times, limits.compute_value(row)], axis=1)
        for (name, limits), row in zip(bounds.items(), positions, strict=True)
    }


def _evaluate_candidates(
    objective: Objective, bounds: Mapping[str, Bounds], candidates: Sequence[Array], end_time: float
) -> Array:
    """Compute the logarithm of the error at `end_time` for each array of positions in `candidates`."""
    variants = [_build_schedules(bounds, positions, end_time) for positions in candidates]
    log_errors, _ = compute_log_errors(objective.score_variants(variants, np.array([end_time])))
    return log_errors


def _select_start(objective: Objective, bounds: Mapping[str, Bounds], start: Array, end_time: float) -> Array:
    """Select `start` or the scenario's own schedules at the same knots, whichever has the lower error."""
    times = _compute_knot_times(start.shape[1], end_time)
    schedules: dict[str, Schedule] = dict(zip(RATE_FIELDS, objective.scenario.schedules(), strict=True))
    untuned = np.array([limits.compute_position(schedules[name](times)) for name, limits in bounds.items()])
    start_value, untuned_value = _evaluate_candidates(objective, bounds, [start, untuned], end_time)
    return untuned if untuned_value < start_value else start


def _optimize_positions(
    objective: Objective, bounds: Mapping[str, Bounds], start: Array, end_time: float
) -> Array:
    """Run L-BFGS-B from the positions `start`, with finite differences that are solved in parallel."""
    max_value = -np.inf

    def compute_value_and_gradient(vector: Array) -> tuple[float, Array]:
        nonlocal max_value
        steps = np.where(vector < 0.5, _FINITE_DIFFERENCE_STEP, -_FINITE_DIFFERENCE_STEP)
        candidates = [row.reshape(start.shape) for row in (vector, *(vector + np.diag(steps)))]
        values = _evaluate_candidates(objective, bounds, candidates, end_time)
        if not np.isfinite(values).all():
            # A finite penalty lets the line search backtrack from a schedule that diverges.
            return max(max_value, 0.0) + 1, np.zeros_like(vector)
        max_value = max(max_value, values[0])
        return values[0], (values[1:] - values[0]) / steps

    solution = minimize(
        compute_value_and_gradient,
        start.ravel(),
        method="L-BFGS-B",
        jac=True,
        bounds=[(0.0, 1.0)] * start.size,
        options={"maxcor": 40, "ftol": _RELATIVE_TOLERANCE, "maxiter": _MAX_ITERATIONS},
    )
    if solution.nit >= _MAX_ITERATIONS:
        raise ComputationError(
            f"The schedule did not converge in {solution.nit} iterations. Use fewer `knots`."
        )
    return np.reshape(solution.x, start.shape)
