"""The replica saddle point, Eqs. (A17) to (A19), for Gaussian nodes.

It is solved in whitened coordinates, where C = 1. There p = q - R T⁻¹ Rᵀ lies between 0 and 1, A = Q - q =
1 - p, L = p^½ and B = A⁻¹ L. Equation (A19) couples a node's x to a standard normal v through exp(xᵀ B v),
and the derivative of Eq. (A17) in q, which the paper omits, gives::

    p = α ⟨E_v[e eᵀ]⟩,        e = E[x | v] - R T⁻¹ y - L v

For a Gaussian of covariance Σ, E[x | v] = E[x] + N v with N = Σ B φ(B Σ B) and φ(s) = 2 / (1 + √(1 + 4s)).
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from .batched_linalg import (
    clip_eigenvalues,
    compose_matrices,
    compute_eigensystems,
    multiply_transposed,
    transform_covariances,
)
from .equations import (
    MIN_EIGENVALUE,
    Drift,
    GlobalAverages,
    MomentEquations,
    NodeAverages,
    StateMoments,
    divide_by_covariance,
)
from .problem import Variables

_MAX_ITERATIONS = 60
# As p reaches 1 the training set's fields determine the weights, and the saddle point ceases to exist.
_MAX_OVERLAP_EIGENVALUE = 1 - 1e-6
_FINITE_DIFFERENCE_STEP = 1e-8


class SaddlePointError(Exception):
    """The saddle-point iteration did not converge for the given moments."""


class WhitenedMoments(NamedTuple):
    """C^½ and C^-½, and m (K, node) and Σ = C + Δ (K, K, node) in the coordinates where C = 1."""

    root: Array
    inverse_root: Array
    m: Array
    Sigma: Array


class SaddleSolution(NamedTuple):
    """The solution p (K, K) and N (K, K, node), in the coordinates of `whitened`."""

    whitened: WhitenedMoments
    p: Array
    N: Array


def _whiten_moments(moments: StateMoments, eigenvalues: Array, eigenvectors: Array) -> WhitenedMoments:
    """Transform `moments` to the coordinates where C = 1, given the eigensystem of C."""
    deviations = np.sqrt(np.maximum(eigenvalues, MIN_EIGENVALUE))
    root, inverse_root = (
        (eigenvectors * deviations) @ eigenvectors.T,
        (eigenvectors / deviations) @ eigenvectors.T,
    )
    Sigma = transform_covariances(inverse_root[:, :, None], moments.Delta) + np.eye(len(root))[:, :, None]
    return WhitenedMoments(root, inverse_root, inverse_root @ moments.m, Sigma)


@kernel
def compute_gaussian_coupling(
    p: Array, min_eigenvalue: float, Sigma: Array, weight: Array
) -> tuple[Array, Array, Array]:
    """Compute the slope N = Σ B φ(B Σ B) of E[x | v] at each node.

    `p` is (K, K), `Sigma` (K, K, node) and `weight` (node,).
    Returns p with its eigenvalues clipped to [`min_eigenvalue`, 1), N (K, K, node), and ⟨(N - L)(N - L)ᵀ⟩.
    """
    K = len(p)
    p_eigenvalues, p_eigenvectors = compute_eigensystems(p.reshape(K, K, 1))
    L_eigenvalues, B_eigenvalues = np.empty((K, 1)), np.empty((K, 1))
    for i in range(K):
        p_eigenvalues[i, 0] = min(max(p_eigenvalues[i, 0], min_eigenvalue), _MAX_OVERLAP_EIGENVALUE)
        L_eigenvalues[i, 0] = math.sqrt(p_eigenvalues[i, 0])
        B_eigenvalues[i, 0] = L_eigenvalues[i, 0] / (1 - p_eigenvalues[i, 0])
    L, B = compose_matrices(p_eigenvectors, L_eigenvalues), compose_matrices(p_eigenvectors, B_eigenvalues)
    eigenvalues, eigenvectors = compute_eigensystems(multiply_transposed(B, multiply_transposed(B, Sigma)))
    for i in range(K):
        for n in range(len(weight)):
            eigenvalues[i, n] = 2 / (1 + math.sqrt(abs(1 + 4 * eigenvalues[i, n])))
    N = multiply_transposed(multiply_transposed(Sigma, B), compose_matrices(eigenvectors, eigenvalues))
    residual_covariance = np.empty((K, K))
    for i in range(K):
        for k in range(i + 1):
            total = 0.0
            for j in range(K):
                for n in range(len(weight)):
                    total += weight[n] * (N[i, j, n] - L[i, j, 0]) * (N[k, j, n] - L[k, j, 0])
            residual_covariance[i, k] = residual_covariance[k, i] = total
    return compose_matrices(p_eigenvectors, p_eigenvalues).reshape(K, K), N, residual_covariance


class GaussianSaddleClosure:
    """The drift of Eq. (13) for Gaussian nodes. Each solve is warm-started from the previous solution."""

    non_gaussian_term: Array | None = None
    """A (K, K) term added to the right side of the equation for p, if the fields are not Gaussian."""
    solution: SaddleSolution
    """The saddle point of the last `compute_drift`."""

    def __init__(self, equations: MomentEquations, tolerance: float) -> None:
        self.equations, self.tolerance = equations, tolerance
        K = equations.problem.K
        self._p = np.zeros((K, K))
        self._inverse_jacobian: Array | None = None
        # The unknowns are the lower triangle of p. These indices pack and unpack it.
        rows, columns = np.tril_indices(K)
        self._pack_indices = rows * K + columns
        self._unpack_indices = np.empty((K, K), dtype=int)
        self._unpack_indices[rows, columns] = self._unpack_indices[columns, rows] = np.arange(len(rows))

    def _solve_saddle_point(self, whitened: WhitenedMoments) -> SaddleSolution:
        """Solve the fixed-point equation p = F(p) by Broyden's method, or raise `SaddlePointError`.

        The equation has a second, unstable root near 0 in any direction along which m vanishes. A source term
        slightly above the tolerance makes that root negative, so any positive solution is the stable one.
        """
        problem, weight, K = self.equations.problem, self.equations.nodes.weight, len(whitened.root)
        # Fresh examples leave m and Δ at zero.
        alpha = 0.0 if problem.scenario.fresh_examples else problem.scenario.alpha
        min_source = 2 * self.tolerance
        source = alpha * (whitened.m * weight) @ whitened.m.T + min_source * np.eye(K)

        def compute_residual(p: Array) -> tuple[Array, Array, Array]:
            """Return the clipped p, N, and the packed residual F(p) - p."""
            p, N, residual_covariance = compute_gaussian_coupling(p, min_source / 2, whitened.Sigma, weight)
            mapped = problem.symmetry.average_matrix(source + alpha * residual_covariance)
            if self.non_gaussian_term is not None:
                mapped = clip_eigenvalues(mapped + self.non_gaussian_term, min_source)
            return p, N, (mapped - p).take(self._pack_indices)

        # The Jacobian is that of p - F(p), so its inverse converts a residual to a Newton step.
        (p, N, residual), inverse_jacobian = compute_residual(self._p), self._inverse_jacobian
        for _ in range(_MAX_ITERATIONS):
            squared_norm = residual @ residual
            if squared_norm < self.tolerance**2:
                self._p, self._inverse_jacobian = p, inverse_jacobian
                return SaddleSolution(whitened, p, N)
            if not math.isfinite(squared_norm):
                break
            if inverse_jacobian is None:
                perturbations = _FINITE_DIFFERENCE_STEP * np.eye(len(residual))[:, self._unpack_indices]
                perturbed = [compute_residual(p + perturbation)[-1] for perturbation in perturbations]
                jacobian = ((residual - np.array(perturbed)) / _FINITE_DIFFERENCE_STEP).T
                if np.linalg.eigvals(jacobian).real.min() <= 0:
                    # Newton's method would approach the unstable root, so restart from a larger p.
                    p, N, residual = compute_residual(p + (p + 0.02 * np.eye(K)) @ (np.eye(K) - p) / 2)
                    continue
                inverse_jacobian = np.linalg.inv(jacobian)
            previous_p, previous_residual = p, residual
            p, N, residual = compute_residual(p + (inverse_jacobian @ residual)[self._unpack_indices])
            if residual @ residual < 0.25 * squared_norm:
                decrease = previous_residual - residual
                secant_error = (p - previous_p).take(self._pack_indices) - inverse_jacobian @ decrease
                inverse_jacobian = inverse_jacobian + np.outer(secant_error, decrease / (decrease @ decrease))
            else:
                inverse_jacobian = None
        raise SaddlePointError

    def compute_drift(self, moments: StateMoments, local: NodeAverages, averages: GlobalAverages) -> Drift:
        """Compute D from Cov(Φ, x) = A⁻¹ (Σ - N Nᵀ), and U = Y + ⟨H (D - Δ)ᵀ⟩ C⁻¹ by Stein's lemma."""
        eigensystem, weight = (averages.eigenvalues, averages.eigenvectors), self.equations.nodes.weight
        whitened, p, N = self.solution = self._solve_saddle_point(_whiten_moments(moments, *eigensystem))
        A, root = np.eye(len(p)) - p, whitened.root
        excess_covariance = whitened.Sigma - multiply_transposed(N, N) - A[:, :, None]
        D = multiply_transposed(
            (root @ np.linalg.inv(A))[:, :, None], multiply_transposed(root[:, :, None], excess_covariance)
        )
        remainder = multiply_transposed(local.H, D - moments.Delta) @ weight
        remainder = self.equations.problem.symmetry.average_matrix(remainder)
        return Drift(averages.Y + divide_by_covariance(remainder, *eigensystem), D)

    def compute_observables(self, moments: StateMoments) -> Variables:
        """Compute p = q - R T⁻¹ Rᵀ in the original coordinates."""
        whitened, p, _ = self._solve_saddle_point(_whiten_moments(moments, *np.linalg.eigh(moments.C)))
        return {"p": whitened.root @ p @ whitened.root}
