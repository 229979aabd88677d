"""The saddle point at a fixed specialization Δ.

At fixed Δ the saddle points of all loads form one curve, along which p = X3/η increases. With h[...] for the
divided differences of h, write::

    S = δ0 - Δ²      s = h[δ0, δ1]      v = η/Y      j = X2 v/X3      a = α (Y/X2)²

Then f is stationary in δ0, δ1 and m when::

    a h'(δ0) D = S                                                                   (outer)
    a [D v (h'(δ1) - h'(δ0))/(δ1 - δ0) + h'(δ1) s j] = 1                              (inner)
    a [D h[δ0, δ0, δ1] + s² ψ(1 - X3/X2)] = ψ(1 - v),    ψ(x) = -(x + ln(1 - x))/x²    (step)

Given δ0 and p, the ratio of the last two fixes v, and then (inner) gives a. Given p, (outer) fixes δ0. The
load a (X2/Y)² increases with p, which leaves one last root. With replica symmetry (RS) only (outer) remains.

The curve is parametrized by the coordinate 1/η - `_GAP_WEIGHT`·(1 - δ1). At T = 0 a negative coordinate is a
state of zero training error, and a positive one has δ1 = 1.
"""

import math
from typing import NamedTuple

from ...runtime.compilation import kernel
from ..roots import Point, find_root_between, find_root_beyond
from .series import compute_divided_differences, compute_slopes

# About h''(1)/2, which makes p a smooth function of the coordinate, even at T = 0.
_GAP_WEIGHT = 0.06
# ln(Y/η) diverges at the capacity of nearly noiseless labels. A larger value is treated as infinite.
_MAX_LOG_Y_RATIO = 1e13
# A lower bound on the δ1 of a glass, since m would be about 1/δ1 there.
_MIN_GLASS_OVERLAP = 0.01
# The scan for RS roots steps the fraction x = (1 - δ)/(1 - Δ²) by √x over this number.
_RS_SCAN_RESOLUTION = 24


class RegressionProblem(NamedTuple):
    """Labels ρτ + γ·N(0, 1) at a temperature."""

    signal: float
    """ρ."""
    min_squared_error: float
    """D at Δ = δ0 = 1, which is (1 - ρ)² c + γ²."""
    temperature: float
    allows_rsb: bool
    """Whether replica symmetry may break."""


class ConstrainedProblem(NamedTuple):
    """A problem at one fixed specialization Δ."""

    max_gap: float
    """1 - Δ², the upper bound on 1 - δ0 and 1 - δ1."""
    squared_error: float
    """D at δ0 = 1: twice the test error."""
    covariance_deficit: float
    """c - h(Δ)."""
    temperature: float
    allows_rsb: bool


class SaddlePoint(NamedTuple):
    """A point on the curve of saddle points."""

    outer_gap: float
    """1 - δ0."""
    inner_gap: float
    """1 - δ1."""
    inverse_eta: float
    """1/η, which is 0 where the training error is 0."""
    log_Y_ratio: float
    """ln(Y/η), which is 0 with replica symmetry."""
    M_over_Y: float
    coupling: float
    """a."""
    X2_over_Y: float


class _TargetCondition(NamedTuple):
    """The condition a (X2/Y)^power = target, which selects one point of a problem's curve."""

    problem: ConstrainedProblem
    power: float
    target: float


class _InnerParameters(NamedTuple):
    """The quantities that stay fixed while (outer) is solved for δ0."""

    problem: ConstrainedProblem
    inner_gap: float
    inverse_eta: float
    p: float


class _StepCoefficients(NamedTuple):
    """The functions of δ0 and δ1 in (inner) and (step)."""

    width: float
    """δ1 - δ0."""
    secant: float
    """s."""
    second_difference: float
    """h[δ0, δ0, δ1]."""
    third_difference: float
    """h[δ0, δ0, δ1, δ1]."""
    D: float
    secant_over_p: float
    """s/p, which is below 1."""


@kernel
def fix_specialization(problem: RegressionProblem, gap: float) -> ConstrainedProblem:
    """Constrain `problem` to Δ = 1 - `gap`."""
    deficit = gap * compute_slopes(gap).secant
    squared_error = problem.min_squared_error + 2 * problem.signal * deficit
    return ConstrainedProblem(
        gap * (2 - gap), squared_error, deficit, problem.temperature, problem.allows_rsb
    )


@kernel
def solve_saddle_point(
    problem: ConstrainedProblem, glass_onset: SaddlePoint, power: float, target: float
) -> SaddlePoint:
    """Solve a (X2/Y)^`power` = `target`, given the result of `find_glass_onset`. Power 2 fixes the load."""
    condition, tolerance = _TargetCondition(problem, power, target), _compute_tolerance(problem)
    if not problem.allows_rsb:
        return _find_dominant_rs_solution(condition)
    onset_residual = math.log(glass_onset.coupling * glass_onset.X2_over_Y**power / target)
    if onset_residual < 0:
        low = Point(_encode_coordinate(glass_onset.inner_gap, problem.temperature), onset_residual)
        root = find_root_beyond(_compute_rsb_residual, condition, low, _compute_first_step(low.x), tolerance)
        return _solve_rsb(problem, root)
    start = _encode_coordinate(problem.max_gap, problem.temperature)
    low = Point(start, min(_compute_rs_residual(start, condition), 0.0))
    if math.isnan(onset_residual):
        root = find_root_beyond(_compute_rs_residual, condition, low, _compute_first_step(start), tolerance)
        return _solve_rs(problem, root)
    end = _encode_coordinate(glass_onset.outer_gap, problem.temperature)
    high = Point(end, max(_compute_rs_residual(end, condition), 0.0))
    return _solve_rs(problem, find_root_between(_compute_rs_residual, condition, low, high, tolerance))


@kernel
def find_glass_onset(problem: ConstrainedProblem) -> SaddlePoint:
    """Find the point at which replica symmetry first breaks as the load grows; `coupling` is NaN if none.

    The RSB solutions bifurcate where the replicon vanishes, but are physical only from where m falls to 1.
    """
    zero_gap, tolerance = Point(0.0, compute_rs_instability(0.0, problem)), _compute_tolerance(problem)
    if zero_gap.value <= 0 or not problem.allows_rsb:
        return SaddlePoint(0.0, 0.0, 0.0, 0.0, 0.0, math.nan, math.nan)
    gap = min(problem.max_gap, 1 - _MIN_GLASS_OVERLAP)
    largest_gap = Point(gap, compute_rs_instability(gap, problem))
    if largest_gap.value < 0:
        gap = find_root_between(compute_rs_instability, problem, largest_gap, zero_gap, tolerance)
    start = _encode_coordinate(gap, problem.temperature)
    low = Point(start, min(_compute_m_residual(start, problem), 0.0))
    root = find_root_beyond(_compute_m_residual, problem, low, abs(start) / 2 + 1e-3, tolerance)
    return _solve_rsb(problem, root)


@kernel
def compute_rs_instability(gap: float, problem: ConstrainedProblem) -> float:
    """Compute minus the RS replicon, S (h''/h' + h'/D) - 1, at δ = 1 - `gap`. It increases through 0 in δ."""
    secant, slope, curvature = compute_slopes(gap)
    return (
        (problem.max_gap - gap) * (curvature / slope + slope / (problem.squared_error - gap * secant)) - 1
        if gap < problem.max_gap
        else -1.0
    )


@kernel
def compute_capacity(problem: ConstrainedProblem) -> float:
    """Compute the largest load with zero training error, at T = 0: the load at coordinate 0."""
    saddle = _solve_rsb(problem, 0.0) if problem.allows_rsb else _solve_rs(problem, 0.0)
    return saddle.coupling * saddle.X2_over_Y**2


@kernel
def _decode_coordinate(coordinate: float, temperature: float) -> tuple[float, float]:
    """Return 1 - δ1 and 1/η, whose product is T, at a `coordinate` of the curve."""
    larger = (abs(coordinate) + math.sqrt(coordinate * coordinate + 4 * _GAP_WEIGHT * temperature)) / 2
    smaller = _GAP_WEIGHT * temperature / larger if temperature > 0 else 0.0
    return (smaller / _GAP_WEIGHT, larger) if coordinate > 0 else (min(larger / _GAP_WEIGHT, 1.0), smaller)


@kernel
def _encode_coordinate(gap: float, temperature: float) -> float:
    """Return the coordinate at which δ1 = 1 - `gap`."""
    return (temperature / gap if temperature > 0 else 0.0) - _GAP_WEIGHT * gap


@kernel
def _compute_first_step(coordinate: float) -> float:
    """Compute the first step of a search for a bracket that starts at `coordinate`."""
    return abs(coordinate) + _GAP_WEIGHT


@kernel
def _compute_tolerance(problem: ConstrainedProblem) -> float:
    """Compute the absolute tolerance on gaps and coordinates, which scale with 1 - Δ²."""
    return 1e-16 * problem.max_gap


@kernel
def _solve_rs(problem: ConstrainedProblem, coordinate: float) -> SaddlePoint:
    """Solve (outer) for a, with δ0 = δ1, at `coordinate`."""
    gap, inverse_eta = _decode_coordinate(coordinate, problem.temperature)
    gap = min(gap, problem.max_gap)
    secant, slope, _ = compute_slopes(gap)
    coupling = (problem.max_gap - gap) / (slope * (problem.squared_error - gap * secant))
    return SaddlePoint(gap, gap, inverse_eta, 0.0, 1.0, coupling, inverse_eta + secant)


@kernel
def _compute_rs_residual(coordinate: float, condition: _TargetCondition) -> float:
    """Compute S p^power - target·h'(δ) D, a form of (outer) that stays finite at δ = Δ = 0."""
    problem, power, target = condition
    gap, inverse_eta = _decode_coordinate(coordinate, problem.temperature)
    secant, slope, _ = compute_slopes(gap)
    if problem.max_gap == 1 and gap > 1 - 1e-15:
        return 0.0
    D = problem.squared_error - gap * secant
    return (problem.max_gap - gap) * (inverse_eta + secant) ** power - target * slope * D


@kernel
def _find_dominant_rs_solution(condition: _TargetCondition) -> SaddlePoint:
    """Scan for the RS roots, which are multiple where RS is unstable, and return that of largest f."""
    problem, power, load = condition
    temperature, max_gap, tolerance = problem.temperature, problem.max_gap, _compute_tolerance(problem)
    start = _encode_coordinate(max_gap, temperature)
    low = Point(start, min(_compute_rs_residual(start, condition), 0.0))
    best, best_score = _solve_rs(problem, math.nan), -math.inf
    # At low temperature a pair of roots appears where 1 - δ is about √T, so the scan ends by halving past it.
    fraction = 1.0
    min_fraction = 1e-4 if temperature == 0 else min(0.1 * math.sqrt(temperature) / max_gap, 0.01)
    while fraction > 0:
        if fraction > min_fraction:
            fraction = max(fraction - math.sqrt(fraction) / _RS_SCAN_RESOLUTION, fraction / 2)
            reaches_capacity = temperature == 0 and fraction <= min_fraction
            end = 0.0 if reaches_capacity else _encode_coordinate(fraction * max_gap, temperature)
            high, root = Point(end, _compute_rs_residual(end, condition)), math.nan
            if low.value <= 0:
                root = find_root_between(_compute_rs_residual, condition, low, high, tolerance)
            low = high
        else:
            fraction = 0.0
            root = find_root_beyond(
                _compute_rs_residual, condition, low, _compute_first_step(low.x), tolerance
            )
        if math.isnan(root):
            continue
        saddle = _solve_rs(problem, root)
        gap, p = saddle.inner_gap, saddle.X2_over_Y
        # 2f/T + α ln T, which also ranks the states of zero error.
        score = math.inf
        if power == 2 and gap > 0:
            D = problem.squared_error - gap * (p - saddle.inverse_eta)
            score = (load * D / p - max_gap + gap) / gap
            score += load * math.log(p) + (load - 1) * math.log(gap)
        if score >= best_score:
            best, best_score = saddle, score
    return best


@kernel
def _solve_rsb(problem: ConstrainedProblem, coordinate: float) -> SaddlePoint:
    """Solve (outer), (inner) and (step) at a `coordinate` beyond the zero of the replicon."""
    gap, inverse_eta = _decode_coordinate(coordinate, problem.temperature)
    inner = _InnerParameters(problem, gap, inverse_eta, inverse_eta + compute_slopes(gap).secant)
    outer_gap = 1.0
    if problem.max_gap < 1:
        low = Point(problem.max_gap, max(_compute_outer_residual(problem.max_gap, inner), 0.0))
        high = Point(gap, min(_compute_outer_residual(gap, inner), 0.0))
        outer_gap = find_root_between(_compute_outer_residual, inner, low, high, _compute_tolerance(problem))
    return _solve_inner_and_step(outer_gap, inner)[0]


@kernel
def _compute_rsb_residual(coordinate: float, condition: _TargetCondition) -> float:
    """Compute ln(a (X2/Y)^power/target) for the RSB solution at `coordinate`."""
    saddle = _solve_rsb(condition.problem, coordinate)
    return math.log(saddle.coupling * saddle.X2_over_Y**condition.power / condition.target)


@kernel
def _compute_m_residual(coordinate: float, problem: ConstrainedProblem) -> float:
    """Compute (1 - m)/(1 + m) for the RSB solution at `coordinate`."""
    saddle = _solve_rsb(problem, coordinate)
    return -math.tanh((math.log(saddle.inner_gap * saddle.M_over_Y) + saddle.log_Y_ratio) / 2)


@kernel
def _compute_outer_residual(outer_gap: float, inner: _InnerParameters) -> float:
    """Compute a h'(δ0) D - S at δ0 = 1 - `outer_gap`, with (inner) and (step) solved."""
    return _solve_inner_and_step(outer_gap, inner)[1]


@kernel
def _solve_inner_and_step(outer_gap: float, inner: _InnerParameters) -> tuple[SaddlePoint, float]:
    """Solve (inner) and (step) at δ0 = 1 - `outer_gap`; return the solution and the residual of (outer)."""
    problem, gap, inverse_eta, p = inner
    outer_secant, slope, _ = compute_slopes(outer_gap)
    width = outer_gap - gap
    _, _, second, third = compute_divided_differences(1 - outer_gap, 1 - outer_gap, 1 - gap, 1 - gap)
    secant, D = slope + width * second, problem.squared_error - outer_gap * outer_secant
    coefficients = _StepCoefficients(width, secant, second, third, D, secant / p)

    U, W = _compute_step_terms(0.0, coefficients)
    log_Y_ratio = find_root_beyond(
        _compute_step_residual, coefficients, Point(0.0, -width * W), min(1.5 * width * W / abs(U), 1.0), 0.0
    )
    U, W = _compute_step_terms(log_Y_ratio, coefficients)
    M_over_Y = -math.expm1(-log_Y_ratio) / width if log_Y_ratio > 0.1 else W / U
    v = math.exp(-log_Y_ratio)
    j = coefficients.secant_over_p + (1 - coefficients.secant_over_p) * v
    inner_slope = secant + width * (second + width * third)
    coupling = 1 / (D * v * (2 * second + width * third) + inner_slope * secant * j)
    saddle = SaddlePoint(outer_gap, gap, inverse_eta, log_Y_ratio, M_over_Y, coupling, p * j)
    return saddle, coupling * slope * D - (problem.max_gap - outer_gap)


@kernel
def _compute_step_residual(log_Y_ratio: float, coefficients: _StepCoefficients) -> float:
    """Compute (1 - v) U - (δ1 - δ0) W at v = exp(-`log_Y_ratio`)."""
    if log_Y_ratio > _MAX_LOG_Y_RATIO:
        return 0.0
    U, W = _compute_step_terms(log_Y_ratio, coefficients)
    return -math.expm1(-log_Y_ratio) * U - coefficients.width * W


@kernel
def _compute_step_terms(log_Y_ratio: float, coefficients: _StepCoefficients) -> tuple[float, float]:
    """Compute U and W of (1 - v) U = (δ1 - δ0) W: (step) over (inner), less what cancels as δ0 → δ1."""
    width, secant, second, third, D, k = coefficients
    one_minus_v = -math.expm1(-log_Y_ratio)
    v = 1 - one_minus_v
    j = k + (1 - k) * v
    remainder = _compute_psi_remainder(one_minus_v, log_Y_ratio)
    psi = 0.5 + one_minus_v * remainder
    X_remainder = _compute_psi_remainder(k * one_minus_v / j, log_Y_ratio + math.log(j))
    U = D * second * (1 - 2 * v * remainder) + secant**2 * (k / j * X_remainder - remainder + (1 - k) * psi)
    return U, psi * (D * third * v + secant * (second + width * third) * j)


@kernel
def _compute_psi_remainder(x: float, logarithm: float) -> float:
    """Compute (ψ(x) - 1/2)/x = Σ xⁿ/(n + 3), given `logarithm` = -ln(1 - x)."""
    if x > 0.2:
        return (logarithm - x - x * x / 2) / x**3
    total = 0.0
    for denominator in range(24, 2, -1):
        total = total * x + 1 / denominator
    return total
