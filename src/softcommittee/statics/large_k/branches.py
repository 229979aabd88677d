"""The specialized branch, and tables of solutions over loads.

f is stationary in Δ when a X2/Y = Δ/(ρ h'(Δ)), which gives one load for each Δ. That load has one minimum,
the spinodal. Larger Δ form the specialized branch, and smaller Δ the free-energy barrier. The branch is
parametrized by `log_inverse_gap` = -ln(1 - Δ), which is the `x` of each `Point` here, with the load as value.
"""

import math
from typing import NamedTuple

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ..roots import Point, find_minimum_between, find_root_beyond
from .observables import compute_observables
from .saddle import (
    ConstrainedProblem,
    RegressionProblem,
    SaddlePoint,
    find_glass_onset,
    fix_specialization,
    solve_saddle_point,
)
from .series import SLOPE_AT_ONE, compute_slopes

# The step in -ln(1 - Δ) of the search for a bracket of the spinodal, and the tolerance on roots in it.
_BRACKET_STEP = 0.4
LOG_GAP_TOLERANCE = 1e-13


class BranchPoint(NamedTuple):
    """A saddle point that is also stationary in Δ, and the load at which it is."""

    problem: ConstrainedProblem
    saddle: SaddlePoint
    load: float


class _TargetLoad(NamedTuple):
    problem: RegressionProblem
    load: float


@kernel
def solve_branch_point(problem: RegressionProblem, log_inverse_gap: float) -> BranchPoint:
    """Solve a X2/Y = Δ/(ρ h'(Δ)) at Δ = 1 - exp(-`log_inverse_gap`)."""
    gap = math.exp(-log_inverse_gap)
    constrained = fix_specialization(problem, gap)
    target = (1 - gap) / (problem.signal * compute_slopes(gap).slope)
    saddle = solve_saddle_point(constrained, find_glass_onset(constrained), 1.0, target)
    return BranchPoint(constrained, saddle, target * saddle.X2_over_Y)


@kernel
def find_spinodal(problem: RegressionProblem) -> tuple[float, float]:
    """Find -ln(1 - Δ) and the load at which the specialized branch begins."""
    disorder = (problem.min_squared_error + problem.temperature) / max(problem.signal, 1.0) ** 2
    if disorder == 0:
        return math.inf, 1.0
    start = 2.0 - math.log(min(disorder, 1.0))
    right, best = Point(start + _BRACKET_STEP, math.inf), Point(start, _compute_load(start, problem))
    while True:
        left = Point(best.x - _BRACKET_STEP, _compute_load(best.x - _BRACKET_STEP, problem))
        # With almost no noise or temperature the minimum is flat to rounding error.
        if not left.value < best.value * (1 - 1e-13):
            minimum = find_minimum_between(_compute_load, problem, left, best, right)
            return minimum.x, minimum.value
        right, best = best, left


@kernel
def tabulate_specialized(
    problem: RegressionProblem, spinodal: Point, loads: Array, gaps: Array, rows: Array
) -> None:
    """Write 1 - Δ to `gaps` (points,) and the `Observables` to `rows` (points, fields).

    No entry of `loads` (points,) may be below the load of `spinodal`.
    """
    for index, load in enumerate(loads):
        if math.isinf(spinodal.x):
            # With noiseless labels at zero temperature the student equals the teacher.
            log_inverse_gap, constrained = math.inf, fix_specialization(problem, 0.0)
            saddle = SaddlePoint(0.0, 0.0, (load - 1) * SLOPE_AT_ONE, 0.0, 1.0, 0.0, load * SLOPE_AT_ONE)
        else:
            start = Point(spinodal.x, math.log(spinodal.value / load))
            log_inverse_gap = find_root_beyond(
                _compute_load_residual, _TargetLoad(problem, load), start, 1 - start.value, LOG_GAP_TOLERANCE
            )
            constrained, saddle, _ = solve_branch_point(problem, log_inverse_gap)
        gaps[index] = math.exp(-log_inverse_gap)
        write_row(compute_observables(constrained, saddle, load), rows[index])


@kernel
def tabulate_constrained(problem: RegressionProblem, loads: Array, gaps: Array, rows: Array) -> None:
    """Write the `Observables` to `rows` (points, fields), at `loads` and Δ = 1 - `gaps` (points,)."""
    constrained = fix_specialization(problem, gaps[0])
    glass_onset = find_glass_onset(constrained)
    for index, load in enumerate(loads):
        if index and gaps[index] != gaps[index - 1]:
            constrained = fix_specialization(problem, gaps[index])
            glass_onset = find_glass_onset(constrained)
        saddle = solve_saddle_point(constrained, glass_onset, 2.0, load)
        write_row(compute_observables(constrained, saddle, load), rows[index])


@kernel
def write_row(values: tuple[float, ...], row: Array) -> None:
    """Copy the fields of a named tuple to `row`, in order."""
    for column, value in enumerate(values):
        row[column] = value


@kernel
def _compute_load(log_inverse_gap: float, problem: RegressionProblem) -> float:
    """Compute the load at which f is stationary at Δ = 1 - exp(-`log_inverse_gap`)."""
    return solve_branch_point(problem, log_inverse_gap).load


@kernel
def _compute_load_residual(log_inverse_gap: float, target: _TargetLoad) -> float:
    """Compute the logarithm of the branch's load over the target load."""
    return math.log(_compute_load(log_inverse_gap, target.problem) / target.load)
