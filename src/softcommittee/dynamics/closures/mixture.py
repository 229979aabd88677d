"""P(x | y, z) as a mixture of Gaussians at each node, the paper's Appendix B.

Equation (16) is linear in P once its global matrices are known, so each component follows the equations of a
Gaussian node, and nothing is fitted. Diffusion would soon make the components identical. To keep them
distinct, mass at x is relabelled as component k at a rate proportional to w_k N(x; c_k, s) / N(x; 0, 1), in
the node's whitened coordinates, where (w_k, c_k, s) is the initial mixture. The node's moments are conserved.
"""

import math

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ...runtime.vector_math import exp
from .batched_linalg import (
    compose_matrices,
    compute_eigensystems,
    compute_square_roots,
    transform_covariances,
)
from .equations import (
    MIN_EIGENVALUE,
    GlobalAverages,
    LargeAlphaClosure,
    MomentEquations,
    NodeAverages,
    StateMoments,
    divide_by_covariance,
)
from .gaussian import compute_node_averages, sample_gaussian_fields
from .gaussian_averages import compute_gaussian_errors
from .problem import Variables
from .recorded_examples import RecordedExamples

# The relabelling rate is this fraction of the rate at which diffusion merges components, or of the learning
# rate if that is smaller. Any positive rate gives Eq. (16) in the limit of many components.
_RELABELLING_RATE_FRACTION = 0.25
# A direction with less than this fraction of the variance, as between students that merge, is only partly
# whitened. Full whitening would amplify the integrator's errors until its step size underflowed.
_MIN_VARIANCE_FRACTION = 1e-6


@kernel
def _transfer_amounts(source: Array, destination: Array, amounts: Array) -> None:
    """Subtract `amounts` from `source` and add them to `destination`."""
    for n in range(len(amounts)):
        source[n] -= amounts[n]
    for n in range(len(amounts)):
        destination[n] += amounts[n]


@kernel
def _compute_relabelling_fluxes(
    mean: Array, precision: Array, scaled_mass: Array, centres: Array, amplitudes: Array, variance: float
) -> tuple[Array, Array, Array]:
    """Compute each component's net inflow of mass, first moment and second moment (lower triangle only).

    The flux from j to k is Gaussian j times `amplitudes`[k] exp(-|x - `centres`[k]|² / 2 `variance`).
    `precision` is (Σ_j + variance)⁻¹, and `scaled_mass` is the mass of j times √det(variance × precision).
    These two, `mean` and the results end in the axes (component, node).
    """
    K, component_count, node_count = mean.shape
    mass = np.zeros((component_count, node_count))
    first_moment, second_moment = np.zeros(mean.shape), np.zeros(precision.shape)
    flux_mean, flux, scratch = np.empty((K, node_count)), np.empty(node_count), np.empty(node_count)
    for j in range(component_count):
        for k in range(component_count):
            if j == k:
                continue
            flux[:] = 0.0
            for a in range(K):
                scratch[:] = 0.0
                for b in range(K):
                    centre = centres[k, b]
                    for n in range(node_count):
                        scratch[n] += precision[a, b, j, n] * (centre - mean[b, j, n])
                centre = centres[k, a]
                for n in range(node_count):
                    flux[n] += scratch[n] * (centre - mean[a, j, n])
                    flux_mean[a, n] = centre - variance * scratch[n]
            amplitude = amplitudes[k]
            for n in range(node_count):
                flux[n] = amplitude * scaled_mass[j, n] * exp(-0.5 * flux[n])
            _transfer_amounts(mass[j], mass[k], flux)
            for a in range(K):
                for n in range(node_count):
                    scratch[n] = flux[n] * flux_mean[a, n]
                _transfer_amounts(first_moment[a, j], first_moment[a, k], scratch)
                for b in range(a + 1):
                    for n in range(node_count):
                        covariance = variance * ((a == b) - variance * precision[a, b, j, n])
                        scratch[n] = flux[n] * (flux_mean[a, n] * flux_mean[b, n] + covariance)
                    _transfer_amounts(second_moment[a, b, j], second_moment[a, b, k], scratch)
    return mass, first_moment, second_moment


class MixtureSystem:
    """The ODE system for mixtures, initialised on a Gauss-Hermite grid of `points_per_axis`^K components.

    The state holds the moments of every component, as if each were a node, followed by their log weights.
    """

    def __init__(self, equations: MomentEquations, points_per_axis: int) -> None:
        self.equations, problem, nodes = equations, equations.problem, equations.nodes
        points, weights = np.polynomial.hermite_e.hermegauss(points_per_axis)
        indices = np.indices((points_per_axis,) * problem.K).reshape(problem.K, -1)
        self._grid, self._grid_weights = points[indices], np.prod(weights[indices] / weights.sum(), axis=0)
        # The fraction of a node's initial covariance that lies within the components.
        self._within_fraction = 1 / points_per_axis
        self._component_count, self._node_count = len(self._grid_weights), len(nodes.weight)
        tiled_nodes = nodes.select_nodes(np.tile(np.arange(self._node_count), self._component_count))
        self._component_equations = MomentEquations(problem, tiled_nodes._replace(is_sampled=False))

    def _split_components(self, array: Array) -> Array:
        """View the last axis of `array` as (component, node)."""
        return array.reshape(*array.shape[:-1], self._component_count, self._node_count)

    def build_initial_state(self) -> Array:
        """Build the flat state at time 0, in which each mixture has the moments of the initial Gaussian."""
        state = self._component_equations.build_initial_state()
        _, C, m, Delta = self._component_equations.unpack_state(state)
        root = compute_square_roots(C[:, :, None], MIN_EIGENVALUE)[0][:, :, 0]
        self._split_components(m)[:] = math.sqrt(1 - self._within_fraction) * (root @ self._grid)[:, :, None]
        Delta[:] = (self._within_fraction - 1) * (root @ root)[:, :, None]
        return np.concatenate([state, np.repeat(np.log(self._grid_weights), self._node_count)])

    def _compute_weights(self, state: Array) -> Array:
        """Compute the normalised mixture weights (component, node) of `state`."""
        weights = np.exp(self._split_components(state[-self._component_count * self._node_count :]))
        return weights / weights.sum(axis=0)

    def compute_derivative(self, time: float, state: Array) -> Array:
        """Compute the time derivative of `state`: Eq. (16) for each component, plus relabelling."""
        problem, equations = self.equations.problem, self._component_equations
        moments, weights = equations.unpack_state(state), self._compute_weights(state)

        def average_components(array: Array) -> Array:
            return np.einsum("...cn,cn->...n", self._split_components(array), weights)

        mean, covariance = equations.compute_field_moments(moments)
        local = compute_node_averages(problem, mean, covariance, equations.nodes.label)
        node_m = average_components(moments.m)
        offset = (self._split_components(moments.m) - node_m[:, None]).reshape(moments.m.shape)
        node_Delta = average_components(moments.Delta + offset[:, None] * offset)
        node_averages = NodeAverages(
            G=average_components(local.G),
            H=average_components(local.H),
            Gx=average_components(local.Gx + local.G[:, None] * offset),
            Z=average_components(local.Z),
        )
        node_moments = StateMoments(moments.R, moments.C, node_m, node_Delta)
        averages = self.equations.compute_global_averages(node_moments, node_averages)

        drift = LargeAlphaClosure().compute_drift(moments, local, averages)
        derivative = np.append(
            equations.compute_derivative(time, moments, local, averages, drift), 0 * weights
        )
        _, _, dm, dDelta = equations.unpack_state(derivative)
        # Y acts on a node's mean, but S acts on deviations from that mean.
        eta = problem.optimizer.evaluate_rates(time).learning_rate
        dm += eta * (averages.S - averages.Y) @ offset
        if self._component_count > 1:
            rate = _compute_relabelling_rate(eta, averages)
            terms = self.compute_relabelling(moments.C[:, :, None] + node_Delta, weights, offset, covariance)
            for total, term in zip((derivative[-weights.size :], dm, dDelta), terms, strict=True):
                total += rate * term
        return derivative

    def compute_relabelling(
        self, node_covariance: Array, weights: Array, offset: Array, covariance: Array
    ) -> tuple[Array, Array, Array]:
        """Compute the derivatives of each component's log weight, mean and covariance, at unit rate.

        `node_covariance` is (K, K, node) and `weights` is (component, node). `offset`, a component's mean
        minus its node's, `covariance` and the results end in an axis of length component × node.
        """
        K, fraction = len(node_covariance), self._within_fraction
        min_eigenvalue = max(MIN_EIGENVALUE, _MIN_VARIANCE_FRACTION * node_covariance.trace().max())
        root, whitening = (
            np.tile(stack, len(weights)) for stack in compute_square_roots(node_covariance, min_eigenvalue)
        )
        mean = np.einsum("ikn,kn->in", whitening, offset)
        Sigma = transform_covariances(whitening, covariance)
        eigenvalues, eigenvectors = compute_eigensystems(Sigma)
        variance = fraction / (1 - fraction)
        precisions = 1 / (np.maximum(eigenvalues, 0) + variance)
        fluxes = _compute_relabelling_fluxes(
            self._split_components(mean),
            self._split_components(compose_matrices(eigenvectors, precisions)),
            weights * self._split_components(np.sqrt(np.prod(variance * precisions, axis=0))),
            np.ascontiguousarray(self._grid.T / math.sqrt(1 - fraction)),
            self._grid_weights * np.exp(np.sum(self._grid**2, axis=0) / 2) / fraction ** (K / 2),
            variance,
        )
        dlog_weight, dfirst, dsecond = ((flux / weights).reshape(*flux.shape[:-2], -1) for flux in fluxes)
        dsecond = np.where(np.tri(K, dtype=bool)[:, :, None], dsecond, dsecond.swapaxes(0, 1))
        dmean = dfirst - dlog_weight * mean
        dSigma = dsecond - dlog_weight * Sigma - dfirst[:, None] * mean - mean[:, None] * dmean
        return dlog_weight, np.einsum("ikn,kn->in", root, dmean), transform_covariances(root, dSigma)

    def compute_observables(self, state: Array, examples: RecordedExamples | None) -> Variables:
        """Compute the snapshot of `state` for `build_curve`, with the fields of any `examples`."""
        problem, equations = self.equations.problem, self._component_equations
        moments, weights = equations.unpack_state(state), self._compute_weights(state)
        mean, covariance = equations.compute_field_moments(moments)
        errors = compute_gaussian_errors(mean, covariance, equations.nodes.label, problem.student_outputs)
        node_errors = np.sum(weights * self._split_components(errors), axis=0)
        observables = self.equations.compute_observables(moments, node_errors)
        if examples:
            cumulative_weights = np.cumsum(weights[:-1, examples.node_indices], axis=0)
            component_indices = np.sum(cumulative_weights < examples.uniforms, axis=0)
            indices = component_indices * self._node_count + examples.node_indices
            x = sample_gaussian_fields(mean[:, indices], covariance[..., indices], examples.normals)
            observables["x"] = examples.apply_symmetries(x)
        return observables


def _compute_relabelling_rate(eta: float, averages: GlobalAverages) -> float:
    """Compute the rate from a smooth minimum of `eta` and the merging rate η² tr(Z C⁻¹) / K."""
    relative_diffusion = divide_by_covariance(averages.Z, averages.eigenvalues, averages.eigenvectors)
    merging_rate = eta**2 * relative_diffusion.trace() / len(averages.Z)
    return _RELABELLING_RATE_FRACTION * merging_rate * eta / math.hypot(merging_rate, eta, 1e-300)
