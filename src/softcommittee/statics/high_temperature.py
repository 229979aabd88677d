"""The limit of high temperature, in which the load α grows with T and the training error is the test error.

The overlaps then minimise, subject to Q_ii = 1::

    f/T = (α/T) test_error(Q, R) - ln det(Q - R Rᵀ)/(2K)

With site symmetry R has the eigenvalues r on (1, ..., 1) and Δ elsewhere, and Q - R Rᵀ has u and s. Write C
and R_o for the entries off the diagonals of Q and R, R_d for R's diagonal, and P'(x) = E[g'(a) g'(b)] at
E[ab] = x. The minimum is at::

    1/u = 1/s + (α/T) K P'(C)
    r/u = (α/T) [P'(R_d) + (K - 1) P'(R_o)]
    Δ/s = (α/T) [P'(R_d) - P'(R_o)]
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from ..model.committee import (
    HeldOutSample,
    average_activation_product,
    average_slope_product,
    build_site_symmetric_matrix,
)
from ..model.ensemble import Ensemble
from ..runtime.arrays import Array
from ..runtime.errors import ComputationError
from ..runtime.progress import Progress
from .theory import EquilibriumTheory, Variables, expand_by_mask

# The range of α/T in which 1 - Δ and the errors are resolved.
MIN_LOAD_RATIO, MAX_LOAD_RATIO = 1e-9, 1e6
# Wider networks have Gaussian outputs, to within about 1% in the classification error.
MAX_SAMPLED_UNITS = 64
_HELD_OUT_FIELD_COUNT = 2**18
# The Δ that replaces 0 in the third condition, where both sides vanish.
_MIN_SPECIALIZATION = 1e-5


class SymmetricOverlaps(NamedTuple):
    """Site-symmetric overlaps: the eigenvalues Δ and r of R, and s and u of Q - R Rᵀ."""

    specialization: float
    r: float
    s: float
    u: float


class HighTemperatureTheory(EquilibriumTheory):
    """The high-temperature theory of any number of erf or ReLU units."""

    points_per_job = 100

    @property
    def load_range(self) -> tuple[float, float]:
        return MIN_LOAD_RATIO * self.ensemble.temperature, MAX_LOAD_RATIO * self.ensemble.temperature

    def solve_specialized(self, loads: Array, progress: Progress) -> Variables:
        load_ratios, lines = self._compute_load_ratios(loads), self._scaled_lines
        exists = load_ratios >= lines["spinodal"]
        min_specialization = max(lines["spinodal_specialization"], _MIN_SPECIALIZATION)
        states = [
            _minimize_specialized(self.ensemble, min_specialization, load_ratio)
            for load_ratio in load_ratios[exists].tolist()
        ]
        return expand_by_mask(exists, self._build_variables(loads[exists], states, progress))

    def solve_constrained(self, loads: Array, specializations: Array, progress: Progress) -> Variables:
        points = zip(specializations.tolist(), self._compute_load_ratios(loads).tolist(), strict=True)
        return self._build_variables(
            loads, [_minimize_constrained(self.ensemble, *point) for point in points], progress
        )

    def solve_unspecialized(self, loads: Array, progress: Progress) -> Variables:
        is_stable = ~(self._compute_load_ratios(loads) > self._scaled_lines["instability"])
        return super().solve_unspecialized(loads, progress) | {"stable": is_stable}

    def is_specialized_preferred(self, specialized: Variables, unspecialized: Variables) -> Array:
        # Just past a continuous transition the free energies differ by less than their rounding error.
        return super().is_specialized_preferred(specialized, unspecialized) | ~unspecialized["stable"]

    def find_lines(self) -> dict[str, float]:
        absent = dict.fromkeys(("capacity", "dynamic_glass", "glass", "replica_symmetric"), math.nan)
        temperature = self.ensemble.temperature
        return absent | {
            name: value * (1 if name.endswith("specialization") else temperature)
            for name, value in self._scaled_lines.items()
        }

    @property
    def _scaled_lines(self) -> dict[str, float]:
        return _find_scaled_lines(Ensemble(units=self.ensemble.units, activation=self.ensemble.activation))

    @cached_property
    def _held_out_sample(self) -> HeldOutSample:
        return HeldOutSample(
            self.ensemble, _HELD_OUT_FIELD_COUNT // self.ensemble.K, np.random.default_rng(self.seed)
        )

    def _compute_load_ratios(self, loads: Array) -> Array:
        """Compute α/T."""
        return loads / self.ensemble.temperature

    def _build_variables(
        self, loads: Array, states: list[SymmetricOverlaps], progress: Progress
    ) -> Variables:
        """Compute the result variables of `states`, one for each of `loads` (points,)."""
        ensemble = self.ensemble
        overlaps = SymmetricOverlaps(*np.reshape(states, (-1, 4)).T)
        student, teacher, mixed = _compute_output_covariances(ensemble, overlaps)
        error = np.maximum(student + teacher - 2 * mixed, 0) / 2
        test_error = error + ensemble.noise**2 / 2
        variables = {
            "generalization_error": error,
            "test_error": test_error,
            "training_error": test_error.copy(),
        }
        if ensemble.activation == "relu":
            variables["classification_error"] = np.zeros_like(error)
        elif ensemble.units > MAX_SAMPLED_UNITS:
            variables["classification_error"] = (
                np.arccos(np.minimum(mixed / np.sqrt(student * teacher), 1)) / np.pi
            )
        else:
            error_rate = np.empty_like(error)
            for index, (specialization, r, s, u) in enumerate(states):
                progress(index / len(states))
                R = build_site_symmetric_matrix(ensemble.K, r, specialization)
                Q = R @ R + build_site_symmetric_matrix(ensemble.K, u, s)
                error_rate[index] = self._held_out_sample.compute_errors(Q, R)["classification_error"]
            variables["classification_error"] = error_rate
            variables["classification_error_sem"] = np.sqrt(
                error_rate * (1 - error_rate) / len(self._held_out_sample.signs)
            )
        return variables | {
            "specialization": np.asarray(overlaps.specialization),
            "free_energy": loads * test_error - ensemble.temperature * _compute_entropy(ensemble, overlaps),
            "R_hat": np.asarray(overlaps.r - overlaps.specialization),
            "Q_hat": np.asarray(_compute_Q_hat(ensemble, overlaps)),
            "stable": np.ones(len(loads), bool),
        }


def _compute_Q_hat(ensemble: Ensemble, state: SymmetricOverlaps) -> float:
    """Compute K C, which stays finite as K → ∞."""
    return (state.r**2 + state.u - 1) / (1 - 1 / ensemble.units)


def _compute_output_covariances(ensemble: Ensemble, state: SymmetricOverlaps) -> tuple[Array, Array, Array]:
    """Compute the output variances of student and teacher and their covariance, less the squared mean."""
    inverse_K, squared_mean = 1 / ensemble.units, average_activation_product(ensemble, 0.0)

    def sum_off_diagonal(scaled_overlap: float) -> Array:
        """Sum the covariances with the K - 1 other units, whose overlap is `scaled_overlap`/K."""
        if ensemble.infinite:
            return np.asarray(average_slope_product(ensemble, 0.0) * scaled_overlap)
        return (ensemble.units - 1) * (
            average_activation_product(ensemble, inverse_K * scaled_overlap) - squared_mean
        )

    teacher, R_hat = average_activation_product(ensemble, 1.0) - squared_mean, state.r - state.specialization
    mixed = (
        average_activation_product(ensemble, state.specialization + inverse_K * R_hat)
        - squared_mean
        + sum_off_diagonal(R_hat)
    )
    return teacher + sum_off_diagonal(_compute_Q_hat(ensemble, state)), teacher, mixed


def _compute_entropy(ensemble: Ensemble, state: SymmetricOverlaps) -> Array:
    """Compute ln det(Q - R Rᵀ)/(2K)."""
    if ensemble.infinite:
        return np.log(state.s) / 2
    return (np.log(state.s) + np.log(state.u / state.s) / ensemble.units) / 2


def _compute_slope_products(ensemble: Ensemble, state: SymmetricOverlaps) -> tuple[float, float]:
    """Compute P'(R_d) and P'(R_o)."""
    off_diagonal = (state.r - state.specialization) / ensemble.units
    return average_slope_product(ensemble, state.specialization + off_diagonal), average_slope_product(
        ensemble, off_diagonal
    )


def _minimize_constrained(ensemble: Ensemble, specialization: float, load_ratio: float) -> SymmetricOverlaps:
    """Minimize f at fixed Δ and α/T = `load_ratio`, by solving the second condition for ln s.

    Given s, the first condition fixes u, and Q_ii = 1 fixes C and r.
    """
    max_gap, units = (1 - specialization) * (1 + specialization), ensemble.units
    if ensemble.infinite:
        return SymmetricOverlaps(specialization, 1.0, max_gap, 0.0)

    def build_state(log_s: float) -> SymmetricOverlaps:
        s = math.exp(log_s)
        u = 1 / (1 / s + load_ratio * units * average_slope_product(ensemble, max_gap - s))
        r_squared = 1 + (units - 1) * (max_gap - s) - u
        return SymmetricOverlaps(specialization, math.sqrt(max(r_squared, 0.0)), s, u)

    def compute_r_residual(log_s: float) -> float:
        state = build_state(log_s)
        diagonal, off_diagonal = _compute_slope_products(ensemble, state)
        return state.r - state.u * load_ratio * (diagonal + (units - 1) * off_diagonal)

    return build_state(
        _find_root(compute_r_residual, math.log(1e-12 * max_gap), math.log(max_gap + 1 / (units - 1)))
    )


def _compute_specialization_residual(ensemble: Ensemble, specialization: float, load_ratio: float) -> float:
    """Compute the third condition's right side over its left, less 1: positive where f falls with |Δ|."""
    state = _minimize_constrained(ensemble, specialization, load_ratio)
    diagonal, off_diagonal = _compute_slope_products(ensemble, state)
    return load_ratio * state.s * (diagonal - off_diagonal) / specialization - 1


def _minimize_specialized(
    ensemble: Ensemble, min_specialization: float, load_ratio: float
) -> SymmetricOverlaps:
    """Solve all three conditions for Δ ≥ `min_specialization`, which is the spinodal's Δ."""
    if _compute_specialization_residual(ensemble, min_specialization, load_ratio) <= 0:
        return _minimize_constrained(ensemble, min_specialization, load_ratio)
    log_gap = _find_root(
        lambda y: _compute_specialization_residual(ensemble, -math.expm1(y), load_ratio),
        math.log(0.1 / load_ratio),
        math.log1p(-min_specialization),
    )
    return _minimize_constrained(ensemble, -math.expm1(log_gap), load_ratio)


@cache
def _find_scaled_lines(ensemble: Ensemble) -> dict[str, float]:
    """Find the spinodal, the transition and the instability as values of α/T, and Δ at the first two."""

    def find_load_ratio(specialization: float) -> float:
        """Find the α/T at which f is stationary at Δ = `specialization`."""
        return math.exp(
            _find_root(
                lambda y: _compute_specialization_residual(ensemble, specialization, math.exp(y)), 0.0, 25.0
            )
        )

    def compute_free_energy(specialization: float, load_ratio: float) -> float:
        """Compute f/T, up to a term that does not depend on Δ."""
        state = _minimize_constrained(ensemble, specialization, load_ratio)
        student, _, mixed = _compute_output_covariances(ensemble, state)
        return float(load_ratio * (student / 2 - mixed) - _compute_entropy(ensemble, state))

    def compute_free_energy_gain(specialization: float) -> float:
        load_ratio = find_load_ratio(specialization)
        return compute_free_energy(0.0, load_ratio) - compute_free_energy(specialization, load_ratio)

    # Infinitely many odd units have no term in Δ², so Δ = 0 is a minimum at every load.
    is_always_stable = ensemble.infinite and ensemble.activation == "erf"
    instability = (
        math.nan
        if is_always_stable
        else 2 / (1 / find_load_ratio(_MIN_SPECIALIZATION) + 1 / find_load_ratio(-_MIN_SPECIALIZATION))
    )
    spinodal_specialization = float(
        minimize_scalar(find_load_ratio, bounds=(_MIN_SPECIALIZATION, 0.9), options={"xatol": 1e-8}).x
    )
    spinodal = find_load_ratio(spinodal_specialization)
    if spinodal >= instability * (1 - 1e-9):
        spinodal_specialization, transition_specialization, spinodal, transition = (
            0.0,
            0.0,
            instability,
            instability,
        )
    elif spinodal >= instability * (1 - 1e-5):
        # The difference in f is below rounding error, so the quartic expansion in Δ gives the transition.
        transition_specialization, transition = (
            4 * spinodal_specialization / 3,
            spinodal + (instability - spinodal) / 9,
        )
    else:
        transition_specialization = _find_root(compute_free_energy_gain, spinodal_specialization, 0.95)
        transition = find_load_ratio(transition_specialization)
    return {
        "spinodal": spinodal,
        "transition": transition,
        "instability": instability,
        "spinodal_specialization": spinodal_specialization,
        "transition_specialization": transition_specialization,
    }


def _find_root(function: Callable[[float], float], low: float, high: float) -> float:
    """Find the root of `function` between `low` and `high`, or raise `ComputationError`."""
    try:
        return brentq(function, low, high, xtol=1e-15, maxiter=200)
    except (ValueError, RuntimeError) as error:
        raise ComputationError(f"The high-temperature equations did not converge: {error}") from None
