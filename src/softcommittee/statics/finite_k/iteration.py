"""The saddle-point equations on one set of sampled examples, iterated to a fixed point."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from ...model.committee import (
    build_site_symmetric_matrix,
    compute_labels,
    compute_outputs_and_slopes,
    compute_specialization,
)
from ...model.cubature import draw_sobol_normals
from ...model.ensemble import Ensemble
from ...model.moments import compute_matrix_power
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from .proximal import ProximalPoint, ProximalProblem, minimize_locally, search_lower_minima

# The tolerance on the distance to the fixed point, in R, ln S and ln V: well below their sampling error.
TOLERANCE = 2e-4
_MAX_CYCLES = 400
# A smaller Δ has left the specialized branch, and a larger V diverges, which means zero training error.
_MIN_SPECIALIZATION = 0.02
_MAX_RESPONSE = 3000.0
# Limits on an extrapolation along a slow direction: its length, and its length in iteration steps.
_MAX_EXTRAPOLATION_LENGTH, _MAX_EXTRAPOLATION_FACTOR = 0.3, 30.0
# The fraction of examples that restarts may still move to a lower minimum at convergence.
_MAX_NONGLOBAL_FRACTION = 2e-3
# Units of a classifier can merge, which makes S singular. This bounds its smallest/largest eigenvalue.
_MIN_EIGENVALUE_RATIO = 1e-6
# Without site symmetry a full step in R overshoots, and the iteration cycles.
_DAMPING = 0.3


class OrderParameters(NamedTuple):
    """The order parameters, each of shape (K, K)."""

    R: Array
    S: Array
    V: Array


class FixedPointIteration:
    """The saddle-point equations as a map, ordered so that a locally stable solution is an attractor.

    The averages use 2^`log2_point_count` Sobol points and their antithetic copies. With `is_site_symmetric`
    they are also taken over permutations of the units, which removes much of their sampling error.
    `fixed_specialization` constrains Δ, and requires `is_site_symmetric`.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        load: float,
        is_site_symmetric: bool,
        fixed_specialization: float | None,
        log2_point_count: int,
        seed: int,
        progress: Progress,
    ) -> None:
        self.K, self.progress = ensemble.K, progress
        self.is_site_symmetric, self.fixed_specialization = is_site_symmetric, fixed_specialization
        self.alpha = load * self.K
        # Exact second moments and antithetic pairs in z and the noise cancel the largest sampling errors.
        normals = draw_sobol_normals(2 * self.K + 1, log2_point_count, seed)
        normals = compute_matrix_power(normals @ normals.T / normals.shape[1], -0.5) @ normals
        noise, y, z = normals[0], normals[1 : self.K + 1], normals[self.K + 1 :]
        self.y, self.z = np.hstack([y, y]), np.hstack([z, -z])
        if ensemble.noise:
            self.y, self.z = np.hstack([self.y, self.y]), np.hstack([self.z, self.z])
        self.labels = compute_labels(
            ensemble, self.y, np.concatenate([noise, noise, -noise, -noise])[: self.y.shape[1]]
        )
        self.noise = ensemble.noise * noise
        self.displacement = np.zeros_like(self.y)
        self.proximal_problem: ProximalProblem
        self.proximal_point: ProximalPoint

    def find_fixed_point(self, state: OrderParameters) -> OrderParameters | None:
        """Iterate from `state` to a fixed point; return None if Δ or the training error tends to 0.

        Slow directions are extrapolated forwards only (SQUAREM), which cannot converge to a repelling point.
        """
        for _ in range(_MAX_CYCLES):
            first_iterate = self._update_state(state)
            second_iterate = self._update_state(first_iterate)
            is_unspecialized = (
                self.is_site_symmetric
                and self.fixed_specialization is None
                and compute_specialization(second_iterate.R) < _MIN_SPECIALIZATION
            )
            if is_unspecialized or np.linalg.eigvalsh(second_iterate.V)[-1] > _MAX_RESPONSE:
                return None
            start, middle, end = map(_encode_state, (state, first_iterate, second_iterate))
            step, second_difference = middle - start, end - 2 * middle + start
            step_size = float(np.linalg.norm(step)) / math.sqrt(self.K) + 1e-300
            factor = float(np.linalg.norm(step) / (np.linalg.norm(second_difference) + 1e-300))
            # A factor of 1/2 removes an oscillation of period two.
            factor = min(max(factor, 0.5), _MAX_EXTRAPOLATION_FACTOR)
            if step_size * max(factor, 1.0) < TOLERANCE:
                tolerance = self._compute_proximal_tolerance(second_iterate)
                moved_fraction = search_lower_minima(
                    self.proximal_problem, self.proximal_point, tolerance, self.progress
                )
                if moved_fraction < _MAX_NONGLOBAL_FRACTION:
                    return second_iterate
                self.displacement = self.proximal_point.fields - self.proximal_problem.cavity_fields
            factor = min(factor, max(_MAX_EXTRAPOLATION_LENGTH / step_size, 1.0))
            R, log_S, log_V = start + 2 * factor * step + factor**2 * second_difference
            extrapolated = (R, _apply_matrix_function(np.exp, log_S), _apply_matrix_function(np.exp, log_V))
            state = self._update_state(OrderParameters(*map(self._project_symmetry, extrapolated)))
        raise ComputationError(
            f"The saddle-point equations did not converge to {TOLERANCE:g} in {_MAX_CYCLES} cycles."
        )

    def compute_training_error(self) -> float:
        """Compute E[(σ(x) - θ)²]/2 at the latest state."""
        return float(np.mean(self.proximal_point.residual**2)) / 2

    def compute_replicon(self) -> float:
        """Compute 1 minus the spectral radius of αK E[A ⊗ A], with A = ∂x/∂ω - I; positive where stable."""
        K, hessian = self.K, self.proximal_problem.compute_hessian(self.proximal_point)
        response = np.linalg.inv(hessian.T) @ self.proximal_problem.inverse_V - np.eye(K)
        flattened = response.reshape(len(response), -1)
        moments = (
            (flattened.T @ flattened / len(flattened)).reshape((K,) * 4).swapaxes(1, 2).reshape(K**2, -1)
        )
        return 1 - self.alpha * float(np.abs(np.linalg.eigvals(moments)).max())

    def _compute_proximal_tolerance(self, state: OrderParameters) -> float:
        """Compute the tolerance on the fields x, which scales with their fluctuation S^½."""
        return 1e-3 * math.sqrt(np.trace(state.S) / self.K)

    def _update_state(self, state: OrderParameters) -> OrderParameters:
        """Solve the proximal problem at `state`, and evaluate the equations for V, S and R once."""
        sqrt_S = compute_matrix_power(state.S, 0.5)
        self.proximal_problem = ProximalProblem(
            np.linalg.inv(state.V), state.R @ self.y + sqrt_S @ self.z, self.labels
        )
        self.proximal_point = minimize_locally(
            self.proximal_problem,
            self.proximal_problem.cavity_fields + self.displacement,
            self._compute_proximal_tolerance(state),
            self.progress,
        )
        self.displacement = self.proximal_point.fields - self.proximal_problem.cavity_fields
        u = self.proximal_problem.inverse_V @ self.displacement
        uy_moment, uz_moment, uu_moment = (
            self._average_outer_product(u, other) for other in (self.y, self.z, u)
        )
        if self.is_site_symmetric:
            uz_error, uu_error = self._estimate_sampling_errors(state, sqrt_S)
            uz_moment, uu_moment = uz_moment - uz_error, uu_moment - uu_error
        # Solving self_energy·S^½ = -αK E[u zᵀ] by least squares keeps sampling errors finite as units merge.
        self_energy = solve_continuous_lyapunov(state.S, -uz_moment @ sqrt_S - sqrt_S @ uz_moment.T)
        teacher_coupling = uy_moment + self_energy @ state.R
        fixed_R = build_site_symmetric_matrix(self.K, 0.0, self.fixed_specialization or 0.0)
        if self.fixed_specialization is not None:
            teacher_coupling = build_site_symmetric_matrix(self.K, teacher_coupling.sum() / self.K, 0.0)
        V = _solve_normalized_response(
            self_energy, teacher_coupling @ teacher_coupling.T + uu_moment, 1 - np.diag(fixed_R @ fixed_R)
        )
        S = _apply_matrix_function(
            lambda values: np.maximum(values, _MIN_EIGENVALUE_RATIO * values[-1]), V @ uu_moment @ V
        )
        R = V @ teacher_coupling + fixed_R
        R = R if self.is_site_symmetric else state.R + _DAMPING * (R - state.R)
        return OrderParameters(*map(self._project_symmetry, (R, S, V)))

    def _estimate_sampling_errors(self, state: OrderParameters, sqrt_S: Array) -> tuple[Array, Array]:
        """Compute the sampling errors of αK E[u zᵀ] and αK E[u uᵀ] in the network linearized at R y.

        There u is linear in z and in the noise, so the averages are known and serve as control variates.
        """
        slopes, outputs = state.R @ self.y[:, : len(self.noise)], np.empty(len(self.noise))
        compute_outputs_and_slopes(False, slopes, outputs)
        z, scaled_slopes = self.z[:, : len(self.noise)], sqrt_S @ slopes
        linear_response = slopes / (1 + np.sum(slopes * (state.V @ slopes), axis=0))
        output_fluctuation = np.sum(scaled_slopes * z, axis=0)
        variance_error = (
            output_fluctuation**2 - np.sum(scaled_slopes**2, axis=0) + self.noise**2 - np.mean(self.noise**2)
        )
        uz_error = self._average_outer_product(linear_response, scaled_slopes - output_fluctuation * z)
        return uz_error, self._average_outer_product(linear_response * variance_error, linear_response)

    def _average_outer_product(self, left: Array, right: Array) -> Array:
        """Compute αK E[left rightᵀ] (K, K) from samples of shape (K, examples)."""
        return self._project_symmetry(self.alpha / left.shape[1] * (left @ right.T))

    def _project_symmetry(self, matrix: Array) -> Array:
        """Project `matrix` on site symmetry if that is imposed, since extrapolation amplifies rounding."""
        if self.is_site_symmetric:
            return build_site_symmetric_matrix(self.K, matrix.sum() / self.K, compute_specialization(matrix))
        return matrix


def _solve_normalized_response(self_energy: Array, source: Array, norms: Array) -> Array:
    """Find the positive V = (μ + `self_energy`)⁻¹ with diag(V `source` V) = `norms`, by Newton's method.

    The unknown μ is diagonal. The matrices have the shape (K, K), and `norms` (K,).
    """
    multipliers = np.sqrt(np.diag(source) / norms) - np.linalg.eigvalsh(self_energy)[0]
    for _ in range(200):
        V = np.linalg.inv(self_energy + np.diag(multipliers))
        Q = V @ source @ V
        # At a large load the source of unspecialized units is ill conditioned, and Q has a rounding error.
        rounding = 1e-15 * (np.abs(V) @ np.abs(source) @ np.abs(V)).max()
        if np.abs(np.diag(Q) / norms - 1).max() < 1e-12 + min(rounding, TOLERANCE / 10):
            return (V + V.T) / 2
        step = np.linalg.solve(2 * V * Q, np.diag(Q) - norms)
        # Go at most half way to where V would stop being positive.
        multipliers += step / max(1.0, -2 * np.linalg.eigvals(V * step).real.min())
    raise ComputationError("The multipliers of the constraint Q_ii = 1 did not converge.")


def _encode_state(state: OrderParameters) -> Array:
    """Stack R, ln S and ln V: coordinates in which any extrapolation keeps S and V positive definite."""
    return np.array(
        [state.R, _apply_matrix_function(np.log, state.S), _apply_matrix_function(np.log, state.V)]
    )


def _apply_matrix_function(function: Callable[[Array], Array], matrix: Array) -> Array:
    """Apply `function` to the eigenvalues of a symmetric `matrix`."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T
