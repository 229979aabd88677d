"""The errors, free energy and replicons of a saddle point."""

import math
from typing import NamedTuple

from ...runtime.compilation import kernel
from .saddle import ConstrainedProblem, SaddlePoint
from .series import compute_divided_differences, compute_slopes


class Observables(NamedTuple):
    """One row of results. Each replicon is positive where the state is stable against further breaking."""

    training_error: float
    test_error: float
    free_energy: float
    delta0: float
    delta1: float
    eta_hat: float
    m: float
    m_hat: float
    replicon0: float
    replicon1: float
    covariance_deficit: float
    """c - h(Δ), which is the generalization error of regression."""
    residual: float
    """The relative residual of the saddle-point equations at this load."""


@kernel
def compute_observables(problem: ConstrainedProblem, saddle: SaddlePoint, load: float) -> Observables:
    """Evaluate the free energy f, the errors and the replicons of `saddle` at `load`.

    The formulas of the package's docstring are rearranged to stay finite at T = 0 and at η = ∞.
    """
    outer_gap, gap, inverse_eta, log_Y_ratio, M_over_Y, saddle_coupling, X2_over_Y = saddle
    outer_secant, outer_slope, outer_curvature = compute_slopes(outer_gap)
    inner_secant, slope, curvature = compute_slopes(gap)
    width, p, v = outer_gap - gap, inverse_eta + inner_secant, math.exp(-log_Y_ratio)
    secant = compute_divided_differences(1 - outer_gap, 1 - gap, 0.0, 0.0)[1]
    D, S = problem.squared_error - outer_gap * outer_secant, problem.max_gap - outer_gap

    # X3/X2, and ln(X2/X3) in the form that keeps its precision.
    X_ratio = v * p / X2_over_Y
    log_X_ratio = (
        math.log1p(secant / p * math.expm1(log_Y_ratio))
        if log_Y_ratio < 30
        else log_Y_ratio + math.log(X2_over_Y / p)
    )
    # X3² A1: the mean squared residual within a cluster, multiplied by X3².
    squared_residual = X_ratio * (D * X_ratio + secant * width)
    energy_term = load * (D / X2_over_Y + log_X_ratio / M_over_Y) - S - log_Y_ratio / M_over_Y
    thermal_term = (
        load * math.log1p(inner_secant / inverse_eta) - math.log(gap) if problem.temperature > 0 else 0.0
    )

    coupling = load / X2_over_Y**2
    residual = abs(coupling * outer_slope * D - S) / problem.max_gap if problem.max_gap > 0 else 0.0
    is_broken = log_Y_ratio > 0
    return Observables(
        (squared_residual * (inverse_eta / p) ** 2 + problem.temperature * inner_secant / p) / 2,
        problem.squared_error / 2,
        (inverse_eta * v * energy_term + problem.temperature * thermal_term) / 2,
        1 - outer_gap,
        1 - gap,
        1 / inverse_eta,
        min(math.exp(math.log(gap * M_over_Y) + log_Y_ratio), 1.0) if is_broken else math.nan,
        M_over_Y / (inverse_eta * v) if is_broken else math.nan,
        1 - coupling * (outer_curvature * D + outer_slope**2),
        1 - load / p**2 * (curvature * squared_residual + slope**2),
        problem.covariance_deficit,
        residual + (abs(coupling / saddle_coupling - 1) if is_broken else 0.0),
    )
