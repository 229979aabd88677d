"""The loads at which the phases change. A `Point` on the specialized branch is (-ln(1 - Δ), load)."""

import math
from typing import NamedTuple

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ..roots import Point, find_minimum_between, find_root_beyond
from .branches import LOG_GAP_TOLERANCE, solve_branch_point, write_row
from .observables import compute_observables
from .saddle import (
    ConstrainedProblem,
    RegressionProblem,
    SaddlePoint,
    compute_capacity,
    compute_rs_instability,
    find_glass_onset,
    fix_specialization,
    solve_saddle_point,
)
from .series import H_AT_ONE, compute_slopes

# The dynamic glass line is bracketed on this grid in -ln(1 - δ1).
_DYNAMIC_GRID_STEP, _DYNAMIC_GRID_SIZE = 0.25, 120


class TransitionLines(NamedTuple):
    """Loads, and the specialized branch's Δ at three of them. A line that does not exist is infinite."""

    capacity: float
    dynamic_glass: float
    glass: float
    spinodal: float
    transition: float
    replica_symmetric: float
    spinodal_specialization: float
    transition_specialization: float
    replica_symmetric_specialization: float


class _BranchComparison(NamedTuple):
    """A problem, its restriction to Δ = 0, and the glass onset of that restriction."""

    problem: RegressionProblem
    unspecialized: ConstrainedProblem
    glass_onset: SaddlePoint


@kernel
def tabulate_lines(problem: RegressionProblem, spinodal: Point, row: Array) -> None:
    """Write the `TransitionLines` of `problem` to `row` (fields,)."""
    unspecialized = fix_specialization(problem, 1.0)
    glass_onset = find_glass_onset(unspecialized)
    transition = rs_onset = spinodal
    if math.isfinite(spinodal.x):
        comparison = _BranchComparison(problem, unspecialized, glass_onset)
        start = Point(spinodal.x, min(_compute_free_energy_gain(spinodal.x, comparison), 0.0))
        root = find_root_beyond(_compute_free_energy_gain, comparison, start, 1.0, LOG_GAP_TOLERANCE)
        transition = Point(root, solve_branch_point(problem, root).load)
        rs_onset = Point(math.inf, math.inf)
        start = Point(spinodal.x, _compute_rs_replicon(spinodal.x, problem))
        # At T = γ² the replicon vanishes at the spinodal itself, which is located less precisely than loads.
        if start.value < -1e-4:
            root = find_root_beyond(_compute_rs_replicon, problem, start, 1.0, LOG_GAP_TOLERANCE)
            rs_onset = Point(root, solve_branch_point(_impose_replica_symmetry(problem), root).load)
    lines = TransitionLines(
        capacity=compute_capacity(unspecialized) if problem.temperature == 0 else math.inf,
        dynamic_glass=_find_dynamic_glass(unspecialized) if problem.allows_rsb else math.inf,
        glass=glass_onset.coupling * glass_onset.X2_over_Y**2 if problem.allows_rsb else math.inf,
        spinodal=spinodal.value,
        transition=transition.value,
        replica_symmetric=rs_onset.value,
        spinodal_specialization=-math.expm1(-spinodal.x),
        transition_specialization=-math.expm1(-transition.x),
        replica_symmetric_specialization=(
            -math.expm1(-rs_onset.x) if math.isfinite(rs_onset.value) else math.inf
        ),
    )
    write_row(lines, row)


@kernel
def _compute_free_energy_gain(log_inverse_gap: float, comparison: _BranchComparison) -> float:
    """Compute (f0 - f)/(f0 + f), with f on the specialized branch and f0 at Δ = 0 and the same load."""
    problem, unspecialized, glass_onset = comparison
    constrained, saddle, load = solve_branch_point(problem, log_inverse_gap)
    f = compute_observables(constrained, saddle, load).free_energy
    unspecialized_saddle = solve_saddle_point(unspecialized, glass_onset, 2.0, load)
    f0 = compute_observables(unspecialized, unspecialized_saddle, load).free_energy
    return -1.0 if f0 <= 0 else (f0 - f) / (f0 + f)


@kernel
def _impose_replica_symmetry(problem: RegressionProblem) -> RegressionProblem:
    """Copy `problem` with `allows_rsb` false."""
    return RegressionProblem(problem.signal, problem.min_squared_error, problem.temperature, False)


@kernel
def _compute_rs_replicon(log_inverse_gap: float, problem: RegressionProblem) -> float:
    """Compute the replicon of the RS specialized branch at Δ = 1 - exp(-`log_inverse_gap`)."""
    point = solve_branch_point(_impose_replica_symmetry(problem), log_inverse_gap)
    return -compute_rs_instability(point.saddle.inner_gap, point.problem)


@kernel
def _find_dynamic_glass(problem: ConstrainedProblem) -> float:
    """Find the smallest load at which unspecialized clusters with m = 1 exist."""
    left = Point(0.0, math.inf)
    best = Point(_DYNAMIC_GRID_STEP, _compute_cluster_load(_DYNAMIC_GRID_STEP, problem))
    min_load = math.inf
    for index in range(2, _DYNAMIC_GRID_SIZE):
        right = Point(index * _DYNAMIC_GRID_STEP, _compute_cluster_load(index * _DYNAMIC_GRID_STEP, problem))
        if left.value > best.value < right.value * (1 - 1e-12):
            minimum = find_minimum_between(_compute_cluster_load, problem, left, best, right)
            min_load = min(min_load, minimum.value)
        left, best = best, right
    # Nearly noiseless labels at zero temperature have their minimum at δ1 = 1.
    return min(min_load, best.value)


@kernel
def _compute_cluster_load(log_inverse_gap: float, problem: ConstrainedProblem) -> float:
    """Solve (inner) at δ0 = 0 and m = 1 for the load at which δ1 = 1 - exp(-`log_inverse_gap`).

    α = δ1/((1 - δ1) h'(δ1) [D/(T X2)² + h(δ1)/(T X2 · T X3)])
    """
    gap = math.exp(-log_inverse_gap)
    secant, slope, _ = compute_slopes(gap)
    TX2, TX3 = problem.temperature + H_AT_ONE, problem.temperature + gap * secant
    squared_residual = (problem.squared_error - H_AT_ONE) / TX2**2 + (H_AT_ONE - gap * secant) / (TX2 * TX3)
    return (1 - gap) / (gap * slope * squared_residual)
