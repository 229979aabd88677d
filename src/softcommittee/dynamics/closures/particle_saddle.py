"""The replica saddle point for nodes that hold particles.

Equation (A19) defines a joint distribution of x and a standard normal v, of the form M(x) exp(xᵀ B v) ψ(v),
whose marginal is the node's P(x). That is an entropic optimal transport problem, which Sinkhorn's iteration
solves on a grid in v. Integrating Eq. (14) by parts in v gives Φ = L⁻¹ E[v | x].

The solution is computed relative to that of `gaussian_saddle`, in each node's principal axes for v. There
ξ = Bᵀ (x - E[x]) has a diagonal covariance s, and Gaussian fields would give v | x the mean φ(s) ξ and the
variance φ(s), whose square root is the *width*. A particle's *correction* is E[v | x] - φ(s) ξ, and a grid
point's *residual* is E[ξ | v] - s φ(s) v.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ...runtime.vector_math import exp
from .batched_linalg import (
    add_transpose,
    compute_eigensystems,
    multiply_left,
    multiply_transposed,
    transform_covariances,
    transpose_stack,
)
from .equations import Drift, GlobalAverages, MomentEquations, NodeAverages, StateMoments
from .gaussian_saddle import GaussianSaddleClosure, SaddlePointError
from .particle_kernels import (
    ParticleBuffers,
    average_outer_products,
    get_population,
    subtract_mean,
    transform_particles,
)

# The spacing of the grid in v, in widths. The grid extends to ±(width + `_GRID_MARGIN`).
_GRID_SPACING, _GRID_MARGIN = 1.7, 2.8
# By the number of students.
_MAX_GRID_POINTS = {1: 64, 2: 1024, 3: 2744}
_MAX_SINKHORN_SWEEPS = 400
# The weight of each new estimate in the exponential moving average of `non_gaussian_term`.
_SMOOTHING_WEIGHT = 0.5


class _TransportGrid(NamedTuple):
    """A product rule for a standard normal v. Its last axis varies fastest."""

    points: Array
    """Of shape (K, point)."""
    weights: Array
    last_axis_size: int


class _SinkhornWarmStart(NamedTuple):
    """The grid sizes (node, K) and the potentials ψ (population, point) of the previous solve."""

    grid_shapes: Array
    potentials: Array


@kernel
def _build_grid(shape: Array, widths: Array) -> _TransportGrid:
    """Build a product of trapezoid rules with `shape`[i] points along axis i, scaled to unit variance."""
    point_count = stride = shape.prod()
    points, weights = np.empty((len(shape), point_count)), np.ones(point_count)
    for i, size in enumerate(shape):
        abscissae, densities, mass, variance = np.empty(size), np.empty(size), 0.0, 0.0
        for a in range(size):
            abscissae[a] = (2 * a + 1 - size) * (_GRID_MARGIN + widths[i]) / size
            densities[a] = math.exp(-(abscissae[a] ** 2) / 2)
            mass, variance = mass + densities[a], variance + densities[a] * abscissae[a] ** 2
        stride, scale = stride // size, math.sqrt(mass / variance)
        for block in range(point_count // stride):
            a = block % size
            for g in range(block * stride, (block + 1) * stride):
                points[i, g] = scale * abscissae[a]
                weights[g] *= densities[a] / mass
    return _TransportGrid(points, weights, shape[-1])


@kernel
def _evaluate_conditional_densities(
    xi: Array, widths: Array, points: Array, stride: int, axes: range, out: Array
) -> None:
    """Write to `out`[g, p] the unnormalised Gaussian density of v | x_p on `axes`, at point g × `stride`."""
    for g in range(len(out)):
        for p in range(out.shape[1]):
            out[g, p] = 0.0
        for i in axes:
            scaled_point, width = points[i, g * stride] / widths[i], widths[i]
            for p in range(out.shape[1]):
                out[g, p] -= (scaled_point - width * xi[i, p]) ** 2 / 2
        for p in range(out.shape[1]):
            out[g, p] = exp(out[g, p])


@kernel
def _run_sinkhorn(
    xi: Array, widths: Array, grid: _TransportGrid, psi: Array, corrections: Array, residuals: Array
) -> bool:
    """Update `psi` until the marginal of v equals the grid's weights, and return whether it converged.

    `xi` is (K, particle). Writes `corrections` (K, particle) and `residuals` (K, point). The Gibbs kernel is
    the product of an inner factor, for the grid's last axis, and an outer factor, for the other axes.
    """
    (K, size), (points, weights, inner_size) = xi.shape, grid
    outer_size = len(weights) // inner_size
    inner, outer = np.empty((inner_size, size)), np.empty((outer_size, size))
    _evaluate_conditional_densities(xi, widths, points, 1, range(K - 1, K), inner)
    _evaluate_conditional_densities(xi, widths, points, inner_size, range(K - 1), outer)
    # Blocks of `outer_size` rows: the normalised outer factor times (1, ξ_1, ..., ξ_K), and ψ times (1, v_K).
    outer_terms, psi_terms = np.empty(((K + 1) * outer_size, size)), np.empty((2 * outer_size, inner_size))
    normalizers = np.empty(size)
    for _ in range(_MAX_SINKHORN_SWEEPS):
        for a in range(outer_size):
            for b in range(inner_size):
                psi_terms[a, b] = psi[a * inner_size + b]
                psi_terms[outer_size + a, b] = psi[a * inner_size + b] * points[K - 1, b]
        inner_sums = psi_terms @ inner
        for p in range(size):
            normalizers[p] = 1e-300
        for a in range(outer_size):
            for p in range(size):
                normalizers[p] += inner_sums[a, p] * outer[a, p]
        for a in range(outer_size):
            for p in range(size):
                outer_terms[a, p] = outer[a, p] / normalizers[p]
            for i in range(K):
                for p in range(size):
                    outer_terms[(i + 1) * outer_size + a, p] = outer_terms[a, p] * xi[i, p]
        particle_sums = (outer_terms @ inner.T).reshape(K + 1, len(weights))
        masses, xi_sums = particle_sums[0], particle_sums[1:]
        # The squared Hellinger distance between the marginal of v and the grid's weights.
        distance = 0.0
        for g in range(len(weights)):
            distance += (math.sqrt(psi[g] * masses[g] / size) - math.sqrt(weights[g])) ** 2
            psi[g] = weights[g] * size / masses[g]
        if not distance > 0.25 / size:
            break
    for i in range(K):
        variance = widths[i] ** 2
        for g in range(len(weights)):
            residuals[i, g] = xi_sums[i, g] / masses[g] - (1 / variance - 1) * points[i, g]
        for p in range(size):
            corrections[i, p] = -variance * xi[i, p]
        for a in range(outer_size):
            row, factor = (outer_size + a, 1.0) if i == K - 1 else (a, points[i, a * inner_size])
            for p in range(size):
                corrections[i, p] += factor * inner_sums[row, p] * outer_terms[a, p]
    return distance <= 0.25 / size


@kernel
def _solve_transport(
    buffers: ParticleBuffers,
    corrections: Array,
    xi_maps: Array,
    widths: Array,
    warm_start: _SinkhornWarmStart,
) -> tuple[Array, Array, Array]:
    """Solve the transport problem of both populations at each node, and write the flat `corrections`.

    `xi_maps` (K, K, node) map w to ξ, and `widths` is (node, K). A node's potentials are reused if its grid
    is unchanged. Returns Cov(G, correction) and Cov(x, correction) for each population, and E_v[residual₁
    residual₂ᵀ] between each node's two populations, which has a NaN if either did not converge.
    """
    _, deviations, updates, boundaries = buffers
    grid_shapes, potentials = warm_start
    K, node_count = len(xi_maps), len(widths)
    G_covariance, x_covariance = np.empty((K, K, 2 * node_count)), np.empty((K, K, 2 * node_count))
    residual_products, unused_mean = np.zeros((K, K, node_count)), np.empty((K, 1))
    for n in range(node_count):
        shape, width = grid_shapes[n], widths[n]
        is_new_grid = False
        for i in range(K):
            required_size = int(2 * (_GRID_MARGIN + width[i]) / (_GRID_SPACING * width[i])) + 1
            if not required_size <= shape[i] <= required_size + 1:
                shape[i], is_new_grid = required_size, True
        while shape.prod() > potentials.shape[1]:
            shape[shape.argmax()] -= 1
        grid = _build_grid(shape, width)
        weights = grid.weights
        residuals = np.empty((2, K, len(weights)))
        for replicate in range(2):
            c = 2 * n + replicate
            w, correction = (
                get_population(deviations, boundaries, c),
                get_population(corrections, boundaries, c),
            )
            xi, psi = np.empty(w.shape), potentials[c]
            transform_particles(xi_maps, n, w, xi, False)
            if is_new_grid:
                psi[: len(weights)] = 1.0
            if not _run_sinkhorn(xi, width, grid, psi, correction, residuals[replicate]):
                residuals[replicate, 0, 0] = math.nan
            subtract_mean(correction, unused_mean, 0)
            average_outer_products(get_population(updates, boundaries, c), correction, G_covariance, c)
            average_outer_products(w, correction, x_covariance, c)
        for i in range(K):
            for k in range(K):
                for g in range(len(weights)):
                    residual_products[i, k, n] += weights[g] * residuals[0, i, g] * residuals[1, k, g]
    return G_covariance, x_covariance, residual_products


def average_population_pairs(array: Array) -> Array:
    """Average each node's two populations, which are adjacent along the last axis of `array`."""
    return (array[..., ::2] + array[..., 1::2]) / 2


class ParticleSaddleClosure(GaussianSaddleClosure):
    """The drift of Eq. (13) for particles. `compute_drift` must be called exactly once in each time step.

    The equation for q is quadratic in E[x | v] and multiplied by α, so the squared sampling noise of one
    population would dominate it. Each node therefore has two independent populations, and their cross product
    replaces the square.
    """

    populations_per_node = 2
    buffers: ParticleBuffers
    """The particles, which their `ParticleSystem` assigns."""
    deviation_gain: Array
    """C Φ - w = `deviation_gain` w + `correction_gain` correction. Both are (K, K, node)."""
    correction_gain: Array
    corrections: Array
    """Empty in a step that skips the transport problem. In the others, `correction_gain` compensates."""

    def __init__(self, equations: MomentEquations, tolerance: float) -> None:
        super().__init__(equations, tolerance)
        K, node_count = equations.problem.K, len(equations.nodes.weight)
        self.non_gaussian_term = np.zeros((K, K))
        self._principal_axes = np.repeat(np.eye(K)[:, :, None], node_count, axis=2)
        self._warm_start = _SinkhornWarmStart(
            np.zeros((node_count, K), dtype=np.int64), np.zeros((2 * node_count, _MAX_GRID_POINTS[K]))
        )
        # The shape of P changes over a time of order α, so at large α transport is solved every few steps.
        self._steps_per_solve = int(np.clip(equations.problem.scenario.alpha / 4, 1, 4))
        self._step_count = 0

    def compute_drift(self, moments: StateMoments, local: NodeAverages, averages: GlobalAverages) -> Drift:
        """Compute the Gaussian drift plus the latest non-Gaussian part."""
        gaussian_drift, self.corrections = super().compute_drift(moments, local, averages), np.empty(0)
        if self._step_count % self._steps_per_solve == 0:
            self._non_gaussian_drift = self._compute_non_gaussian_drift()
        self._step_count += 1
        return Drift(
            gaussian_drift.U + self._non_gaussian_drift.U, gaussian_drift.D + self._non_gaussian_drift.D
        )

    def _compute_non_gaussian_drift(self) -> Drift:
        """Compute the corrections' part of U and D. Also update `non_gaussian_term` and the two gains."""
        problem, weight, (whitened, p, N) = self.equations.problem, self.equations.nodes.weight, self.solution
        eigenvalues, eigenvectors = np.linalg.eigh(p)
        L, inverse_L = ((eigenvectors * eigenvalues**power) @ eigenvectors.T for power in (0.5, -0.5))
        B = np.linalg.inv(inverse_L - L)
        # Each node's axes V get the smallest rotation, so that its previous potential is a good warm start.
        projection = transpose_stack(multiply_left(B, self._principal_axes))
        s, rotation = compute_eigensystems(transform_covariances(projection, whitened.Sigma))
        V = self._principal_axes = multiply_transposed(self._principal_axes, transpose_stack(rotation))
        variances = 2 / (1 + np.sqrt(1 + 4 * np.abs(s)))
        xi_gradient = multiply_left(whitened.inverse_root @ B, V)
        self.corrections, widths = np.empty_like(self.buffers.deviations), np.sqrt(variances.T, order="C")
        G_covariance, x_covariance, residual_products = _solve_transport(
            self.buffers, self.corrections, transpose_stack(xi_gradient), widths, self._warm_start
        )
        if not np.isfinite(residual_products).all():
            raise SaddlePointError
        G_covariance, x_covariance = map(average_population_pairs, (G_covariance, x_covariance))

        # The non-Gaussian part of ⟨E_v[e eᵀ]⟩: the residual's square, and its product with N - L.
        N_correction = multiply_transposed(multiply_left(whitened.inverse_root, x_covariance), V)
        scatter = transform_covariances(multiply_left(inverse_L - L, V), residual_products) / 2
        scatter += multiply_transposed(N_correction, N - L[:, :, None])
        # That part falls as 1/α² and its sampling noise does not, so a Wiener filter replaces the factor α.
        alpha, particle_count = problem.scenario.alpha, 2 * np.diff(self.buffers.boundaries).max()
        symmetrize = problem.symmetry.average_matrix
        estimate = symmetrize(add_transpose(scatter @ weight)) / (1 / alpha + alpha / particle_count**2)
        self.non_gaussian_term += _SMOOTHING_WEIGHT * (estimate - self.non_gaussian_term)

        gain = multiply_left(whitened.root @ inverse_L, V)
        self.deviation_gain = (
            multiply_transposed(gain * variances, xi_gradient) - np.eye(problem.K)[:, :, None]
        )
        self.correction_gain = self._steps_per_solve * gain
        U = symmetrize(multiply_transposed(G_covariance, V) @ weight @ inverse_L @ whitened.inverse_root)
        return Drift(U, multiply_transposed(gain, x_covariance))
