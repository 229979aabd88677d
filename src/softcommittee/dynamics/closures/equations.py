"""The equations that all five theories share: the first two moments of Xiong and Saad's Eqs. (7) and (13).

A node is one value of (y, z). The student's fields on the training examples at a node have the mean
R T⁻¹ y + m and the covariance C + Δ, where C = Q - R T⁻¹ Rᵀ. For fresh examples m and Δ are zero. With ⟨·⟩
the average over nodes, E[·] the average within a node, and sym A = A + Aᵀ::

    dR/dt = η ⟨E[G] yᵀ⟩ - γ R
    dC/dt = η sym(S C) + η² ⟨E[G Gᵀ]⟩ - 2γ C,            S = ⟨Cov(G, x) + E[G] mᵀ⟩ C⁻¹
    dm/dt = (η/α) E[G] + η U m - γ m
    dΔ/dt = (η sym Cov(G, x) + η² E[G Gᵀ]) / α + η sym(U Δ + (S - U) D) - 2γ Δ

A theory chooses a representation of P(x | y, z), which gives the `NodeAverages`, and a closure of the drift,
which gives U and D.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from .batched_linalg import add_transpose, multiply_left
from .control_variate import compute_error_correction, compute_sum_corrections
from .nodes import Nodes
from .problem import ClosureProblem, Variables

# C goes to zero as the student converges, and along some directions on the plateau. This added diffusion
# keeps it above the integrator's absolute error, so that no variance becomes negative.
_MIN_DIFFUSION = 1e-12
ABSOLUTE_TOLERANCE = 1e-3 * _MIN_DIFFUSION
# Eigenvalues of C below this, as for a singular initial state, count as zero.
MIN_EIGENVALUE = 0.1 * _MIN_DIFFUSION
# The last entry of the state is log det(C + this), used only for step-size control. It bounds the relative
# error of C's small eigenvalues, which could change sign if only the entries of C were controlled.
_LOG_DETERMINANT_SHIFT = 100 * _MIN_DIFFUSION


class StateMoments(NamedTuple):
    """The unknowns R (K, M), C (K, K), m (K, node) and Δ (K, K, node)."""

    R: Array
    C: Array
    m: Array
    Delta: Array


class NodeAverages(NamedTuple):
    """Averages within each node."""

    G: Array
    """E[G], of shape (K, node)."""
    H: Array
    """E[∂G_i/∂x_k], of shape (K, K, node), as are the next two."""
    Gx: Array
    """Cov(G, x)."""
    Z: Array
    """E[G Gᵀ]."""


class GlobalAverages(NamedTuple):
    """Averages over the training set, and the eigensystem of C."""

    W: Array
    """⟨E[G] yᵀ⟩, of shape (K, M)."""
    Z: Array
    """⟨E[G Gᵀ]⟩, of shape (K, K), as are the next two."""
    S: Array
    """⟨Cov(G, x) + E[G] mᵀ⟩ C⁻¹."""
    Y: Array
    """⟨Cov(G, x)⟩ C⁻¹."""
    eigenvalues: Array
    eigenvectors: Array


class Drift(NamedTuple):
    """U = ⟨E[G Φᵀ]⟩ (K, K) and D = C Cov(Φ, x) - C (K, K, node), for the Φ of Eq. (14)."""

    U: Array
    D: Array


class LargeAlphaClosure:
    """The drift of Eq. (16), in which Φ = C⁻¹ (x - E[x]). It depends only on the moments."""

    populations_per_node = 1
    """The number of independent particle populations that the closure needs at each node."""

    def compute_drift(self, moments: StateMoments, local: NodeAverages, averages: GlobalAverages) -> Drift:
        """Return U = Y and D = Δ."""
        return Drift(averages.Y, moments.Delta)

    def compute_observables(self, moments: StateMoments) -> Variables:
        """Return the variables that the closure adds to a result, which are none."""
        return {}


def divide_by_covariance(matrix: Array, eigenvalues: Array, eigenvectors: Array) -> Array:
    """Compute `matrix` C⁻¹ from the eigensystem of C, regularised at `MIN_EIGENVALUE`.

    C⁻¹ is never formed: when weight decay merges two students, its rounding error would dominate the other
    directions.
    """
    return (matrix @ eigenvectors * (eigenvalues / (eigenvalues**2 + MIN_EIGENVALUE**2))) @ eigenvectors.T


class MomentEquations:
    """The module's equations, discretised on `nodes`, for a flat state vector."""

    def __init__(self, problem: ClosureProblem, nodes: Nodes) -> None:
        self.problem, self.nodes = problem, nodes
        K, node_count = problem.K, len(nodes.weight)
        self._T_inverse_y = problem.T_inverse @ nodes.y
        self._weighted_y = (nodes.y * nodes.weight).T.copy()
        self._identity = np.eye(K)
        self._shapes = [(K, problem.M), (K, K), (K, node_count), (K, K, node_count)]
        self._offsets = np.cumsum([0, *map(np.prod, self._shapes)]).tolist()

    def build_initial_state(self) -> Array:
        """Build the state at time 0, where m = Δ = 0 as the weights are independent of the training set."""
        state = np.zeros(self._offsets[-1] + 1)
        moments = self.unpack_state(state)
        moments.R[:], moments.C[:] = self.problem.R0, self.problem.C0
        return state

    def unpack_state(self, state: Array) -> StateMoments:
        """Return views of the moments in a flat `state`, or in its derivative."""
        offsets = self._offsets
        return StateMoments(
            *[state[offsets[i] : offsets[i + 1]].reshape(shape) for i, shape in enumerate(self._shapes)]
        )

    def compute_field_moments(self, moments: StateMoments) -> tuple[Array, Array]:
        """Compute the mean (K, node) and covariance (K, K, node) of x at each node."""
        return moments.R @ self._T_inverse_y + moments.m, moments.C[:, :, None] + moments.Delta

    def compute_global_averages(self, moments: StateMoments, local: NodeAverages) -> GlobalAverages:
        """Average `local` over the nodes and over the symmetry group."""
        problem, weight, C = self.problem, self.nodes.weight, moments.C
        W, H, Z = local.G @ self._weighted_y, local.H @ weight, local.Z @ weight
        # Only the remainder ⟨Cov(G, x)⟩ - ⟨H⟩ C is divided by C, so the drift stays accurate as C → 0.
        remainder, Gm = local.Gx @ weight - H @ C, (local.G * weight) @ moments.m.T
        if self.nodes.is_sampled:
            W_correction, H_correction, Z_correction = compute_sum_corrections(
                problem, self.nodes, moments.R, C
            )
            W, H, Z = W + W_correction, H + H_correction, Z + Z_correction
        symmetrize = problem.symmetry.average_matrix
        W, H, Z = symmetrize(W, problem.K), symmetrize(H), symmetrize(Z) + _MIN_DIFFUSION * self._identity
        remainder, Gm = symmetrize(remainder), symmetrize(Gm)
        eigenvalues, eigenvectors = np.linalg.eigh(C)
        S, Y = H + divide_by_covariance(np.array([remainder + Gm, remainder]), eigenvalues, eigenvectors)
        return GlobalAverages(W, Z, S, Y, eigenvalues, eigenvectors)

    def compute_observables(self, moments: StateMoments, node_errors: Array) -> Variables:
        """Compute R, C and `training_error`, given the training error at each node."""
        error = node_errors @ self.nodes.weight
        if self.nodes.is_sampled:
            error *= compute_error_correction(self.problem, self.nodes, moments.R, moments.C)
        return {"R": moments.R.copy(), "C": moments.C.copy(), "training_error": error}

    def compute_derivative(
        self, time: float, moments: StateMoments, local: NodeAverages, averages: GlobalAverages, drift: Drift
    ) -> Array:
        """Compute the time derivative of the flat state, by the module's equations."""
        eta, gamma, _ = self.problem.optimizer.evaluate_rates(time)
        dR = eta * averages.W - gamma * moments.R
        dC = eta * add_transpose(averages.S @ moments.C) + eta**2 * averages.Z - 2 * gamma * moments.C
        self_coupling, linear = eta / self.problem.scenario.alpha, eta * drift.U - gamma * self._identity
        dm = self_coupling * local.G + linear @ moments.m
        drift_term = multiply_left(linear, moments.Delta) + multiply_left(
            eta * (averages.S - drift.U), drift.D
        )
        dDelta = add_transpose(self_coupling * (local.Gx + eta / 2 * local.Z) + drift_term)
        shifted_eigenvalues = np.abs(averages.eigenvalues) + _LOG_DETERMINANT_SHIFT
        dlog_determinant = np.vdot(averages.eigenvectors / shifted_eigenvalues, dC @ averages.eigenvectors)
        return np.concatenate([dR, dC, dm, dDelta, dlog_determinant], axis=None)
