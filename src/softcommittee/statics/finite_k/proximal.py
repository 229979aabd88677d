"""The proximal problem x = argmin (x - ω)ᵀ V⁻¹ (x - ω)/2 + (σ(x) - θ)²/2, for many examples at once.

Fields have the shape (K, examples), and scalars (examples,).
"""

import math
from typing import NamedTuple

import numpy as np

from ...model.committee import compute_outputs_and_slopes
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress

_MAX_NEWTON_STEPS = 300
# The largest |g''|, at x = ±1.
_MAX_CURVATURE = math.sqrt(2 / (math.pi * math.e))


class ProximalPoint(NamedTuple):
    """Fields x, with the residual σ - θ, the gradient of σ, and the objective there."""

    fields: Array
    residual: Array
    slopes: Array
    objective: Array

    def take_examples(self, indices: Array) -> ProximalPoint:
        """Copy the examples at `indices`."""
        return ProximalPoint(*(array.take(indices, axis=-1) for array in self))

    def put_examples(self, indices: Array, other: ProximalPoint) -> None:
        """Overwrite the examples at `indices` by `other`."""
        for array, new_array in zip(self, other, strict=True):
            array[..., indices] = new_array


class ProximalProblem(NamedTuple):
    """V⁻¹ (K, K), and each example's untrained fields ω and label θ."""

    inverse_V: Array
    cavity_fields: Array
    labels: Array

    def take_examples(self, indices: Array) -> ProximalProblem:
        """Copy the examples at `indices`."""
        return ProximalProblem(self.inverse_V, self.cavity_fields.take(indices, axis=1), self.labels[indices])

    def evaluate_objective(self, fields: Array) -> ProximalPoint:
        """Evaluate the objective at x = `fields`."""
        slopes, residual = fields.copy(), np.empty(len(self.labels))
        compute_outputs_and_slopes(False, slopes, residual)
        residual -= self.labels
        displacement = fields - self.cavity_fields
        return ProximalPoint(
            fields,
            residual,
            slopes,
            (np.einsum("im,im->m", displacement, self.inverse_V @ displacement) + residual**2) / 2,
        )

    def compute_hessian(self, point: ProximalPoint) -> Array:
        """Compute V⁻¹ + ∇σ ∇σᵀ + (σ - θ) ∇²σ, of shape (K, K, examples). For erf, g''(x) = -x g'(x)."""
        hessian = point.slopes[:, None] * point.slopes + self.inverse_V[:, :, None]
        np.einsum("iim->im", hessian)[...] -= point.residual * point.fields * point.slopes
        return hessian


def minimize_locally(
    problem: ProximalProblem, fields: Array, tolerance: float, progress: Progress
) -> ProximalPoint:
    """Find a local minimum for each example by Newton's method with backtracking, starting at `fields`.

    An example has converged once no component of its step reaches `tolerance`.
    """
    result = point = problem.evaluate_objective(fields)
    active = np.arange(len(point.objective))
    for _ in range(_MAX_NEWTON_STEPS):
        progress(0.0)
        gradient = problem.inverse_V @ (point.fields - problem.cavity_fields) + point.residual * point.slopes
        step = _solve_modified_newton(problem.compute_hessian(point), gradient)
        step_size = np.abs(step).max(axis=0)
        step /= np.maximum(step_size, 1.0)
        trial = problem.evaluate_objective(point.fields - step)
        # Newton's error squares at each step, so a short step is both safe to take and the last one.
        is_unconverged = ~(step_size < tolerance)
        increased = np.flatnonzero(is_unconverged & (trial.objective > point.objective))
        while len(increased):
            step[:, increased] /= 3
            trial.put_examples(
                increased,
                problem.take_examples(increased).evaluate_objective(
                    point.fields[:, increased] - step[:, increased]
                ),
            )
            is_above_tolerance = np.abs(step[:, increased]).max(axis=0) > tolerance
            increased = increased[
                is_above_tolerance & (trial.objective[increased] > point.objective[increased])
            ]
        if len(active) == len(result.objective):
            result = trial
        else:
            result.put_examples(active, trial)
        remaining = np.flatnonzero(is_unconverged)
        if not len(remaining):
            return result
        active, problem, point = (
            active[remaining],
            problem.take_examples(remaining),
            trial.take_examples(remaining),
        )
    raise ComputationError(f"The proximal problem did not converge in {_MAX_NEWTON_STEPS} Newton steps.")


def search_lower_minima(
    problem: ProximalProblem, point: ProximalPoint, tolerance: float, progress: Progress
) -> float:
    """Restart from 2K points, write any lower minima to `point`, and return the fraction of examples moved.

    A lower minimum has a residual below √(2·objective). If the objective is convex up to there, none exists.
    """
    K = len(point.fields)
    min_eigenvalue = np.linalg.eigvalsh(problem.inverse_V)[0]
    candidates = np.flatnonzero(np.sqrt(2 * point.objective) * _MAX_CURVATURE / math.sqrt(K) > min_eigenvalue)
    has_moved = np.zeros(len(point.objective), bool)
    candidate_problem = problem.take_examples(candidates)
    # The minima differ in which unit is displaced across the nonlinear range of g, opposite to the others.
    offsets = np.eye(K) - 1 / K
    for offset in [*offsets, *-offsets] if len(candidates) else []:
        restarted = minimize_locally(
            candidate_problem, candidate_problem.cavity_fields + 2 * offset[:, None], tolerance, progress
        )
        improved = np.flatnonzero(restarted.objective < point.objective[candidates] * (1 - 1e-6))
        point.put_examples(candidates[improved], restarted.take_examples(improved))
        has_moved[candidates[improved]] = True
    return float(has_moved.mean())


def _solve_modified_newton(matrix: Array, vector: Array) -> Array:
    """Solve `matrix` (K, K, examples) x = `vector` (K, examples) in place, by Gaussian elimination.

    Pivots are made positive, so that -x is a descent direction. Each operation is vectorized over the
    examples, whereas LAPACK would solve the small systems one at a time.
    """
    row_count = len(vector)
    for row in range(row_count):
        matrix[row, row] = np.abs(matrix[row, row]) + 1e-12
        factors = matrix[row, row + 1 :] / matrix[row, row]
        vector[row + 1 :] -= factors * vector[row]
        for below, factor in enumerate(factors, row + 1):
            matrix[below, below:] -= factor * matrix[row, below:]
    for row in reversed(range(row_count)):
        vector[row] -= np.einsum("im,im->m", matrix[row, row + 1 :], vector[row + 1 :])
        vector[row] /= matrix[row, row]
    return vector
