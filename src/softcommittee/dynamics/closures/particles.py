"""P(x | y, z) as populations of particles at each node, with no assumption about its shape.

The moment equations give each node's mean and covariance, and the particles supply only the higher moments.
They drift, diffuse and jump according to Eq. (13) or (16), and an affine map then matches their mean and
covariance to the equations. This moment matching removes most of their sampling noise.
"""

import math

import numpy as np
from scipy.linalg import expm

from ...runtime.arrays import Array
from .batched_linalg import (
    compose_matrices,
    compute_eigensystems,
    compute_square_roots,
    multiply_left,
    multiply_transposed,
)
from .equations import MIN_EIGENVALUE, LargeAlphaClosure, MomentEquations, NodeAverages, StateMoments
from .nodes import Nodes
from .particle_kernels import (
    ParticleBuffers,
    RandomPools,
    StepParameters,
    UpdateParameters,
    advance_populations,
    measure_populations,
)
from .particle_saddle import ParticleSaddleClosure, average_population_pairs
from .problem import Variables
from .recorded_examples import RecordedExamples

type ParticleClosure = LargeAlphaClosure | ParticleSaddleClosure

# Random numbers are read from pools at random offsets, which costs far less than generating them.
_MIN_POOL_SIZE = 2**15
# Population sizes are multiples of this, which suits vector instructions.
_SIZE_MULTIPLE = 32
# Steps are too short for any variance to fall below this fraction of its previous value.
_MIN_VARIANCE_RATIO = 0.3


def make_labels_nonnegative(nodes: Nodes) -> Nodes:
    """Negate the nodes with negative labels, which makes the rule invariant under teacher permutations.

    A node with label zero is kept with both signs, each at half the weight.
    """
    is_zero = np.abs(nodes.label) < 1e-12
    indices = np.concatenate([np.arange(len(is_zero)), np.flatnonzero(is_zero)])
    signs = np.concatenate([np.where(is_zero, 1, np.sign(nodes.label)), -np.ones(is_zero.sum())])
    nodes = nodes._replace(weight=nodes.weight / (1 + is_zero)).select_nodes(indices)
    return nodes._replace(y=nodes.y * signs, z=nodes.z * signs, label=nodes.label * signs)


class ParticleSystem:
    """The moment equations, coupled to populations of about `mean_population_size` particles.

    The state vector holds only the moments. This object holds the particles.
    """

    def __init__(
        self,
        equations: MomentEquations,
        closure: ParticleClosure,
        mean_population_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.equations, self.closure, self._rng = equations, closure, rng
        nodes, problem, K = equations.nodes, equations.problem, equations.problem.K
        self._populations_per_node = per_node = closure.populations_per_node
        # Nodes related by a permutation of teachers use common random numbers. Independent noise would break
        # the symmetry of R and determine when the students specialize.
        keys = np.round([nodes.label, nodes.z, np.sum(nodes.y**2, axis=0)], 9) + 0.0
        _, representatives, orbits = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        self._stream_indices = (per_node * orbits.reshape(-1, 1) + np.arange(per_node)).ravel()
        # Sizes proportional to √weight minimise the bias for a given total.
        root_weight = np.sqrt(nodes.weight)
        relative_sizes = np.where(root_weight > 0, root_weight / root_weight[root_weight > 0].mean(), 1.0)
        sizes = mean_population_size * relative_sizes[representatives][orbits.ravel()]
        sizes = _SIZE_MULTIPLE * np.ceil(sizes / _SIZE_MULTIPLE * (1 - 1e-9)).astype(np.int64)
        self._sizes = self._repeat_per_population(sizes)
        self._pool_size = max(_MIN_POOL_SIZE, 16 * int(sizes.max()))
        normals = rng.standard_normal((self._pool_size + sizes.max() + 1) // 2)
        self._normals = np.concatenate([normals, -normals]) / math.sqrt(np.mean(normals**2))
        self._uniforms = rng.random(self._pool_size)
        unmatched, deviations, updates = np.zeros((3, K * self._sizes.sum()))
        self._buffers = ParticleBuffers(
            unmatched, deviations, updates, np.concatenate([[0], np.cumsum(self._sizes)])
        )
        if isinstance(closure, ParticleSaddleClosure):
            closure.buffers = self._buffers
        self._update_parameters = UpdateParameters(
            self._repeat_per_population(nodes.label), problem.student_outputs, problem.gains
        )
        self._min_variances = np.zeros(len(nodes.label))
        # A step of pure unit diffusion draws the initial Gaussian particles.
        zero_matrices, zero_means = np.zeros((K, K, len(self._sizes))), np.zeros((K, len(self._sizes)))
        self._apply_step(
            StepParameters(
                zero_matrices, zero_matrices, np.empty(0), np.eye(K), zero_means, zero_means, 0.0, 0.0
            )
        )

    def _repeat_per_population(self, array: Array) -> Array:
        """Convert the last axis of `array` from nodes to populations."""
        return np.repeat(array, self._populations_per_node, axis=-1)

    def _average_per_node(self, array: Array) -> Array:
        """Convert the last axis of `array` from populations to nodes."""
        return array if self._populations_per_node == 1 else average_population_pairs(array)

    def build_initial_state(self) -> Array:
        """Build the flat state at time 0."""
        return self.equations.build_initial_state()

    def _match_moments(self, moments: StateMoments) -> tuple[Array, NodeAverages, Array]:
        """Match the particles to `moments`, and return each node's E[x], averages and training error."""
        mean, covariance = self.equations.compute_field_moments(moments)
        min_eigenvalue = MIN_EIGENVALUE * max(1.0, moments.C.trace())
        root, inverse_root = compute_square_roots(covariance, min_eigenvalue)
        _, whitening = compute_square_roots(self._unmatched_covariance, min_eigenvalue / 100)
        matching = multiply_transposed(self._repeat_per_population(root), whitening)
        G, Gx, GG, errors = measure_populations(
            self._buffers, matching, self._repeat_per_population(mean), self._update_parameters
        )
        # The regression of G on x replaces E[∂G/∂x]. It stays finite as the covariance becomes singular.
        H = multiply_transposed(multiply_transposed(self._average_per_node(Gx), inverse_root), inverse_root)
        Z = self._average_per_node(GG + G[:, None] * G)
        local = NodeAverages(self._average_per_node(G), H, multiply_transposed(H, covariance), Z)
        return mean, local, self._average_per_node(errors)

    def compute_derivative(self, time: float, state: Array) -> Array:
        """Compute the time derivative of `state`, and store the averages that the particles' step needs."""
        moments = self.equations.unpack_state(state)
        self._mean, self._local, _ = self._match_moments(moments)
        self._averages = self.equations.compute_global_averages(moments, self._local)
        self._drift = self.closure.compute_drift(moments, self._local, self._averages)
        return self.equations.compute_derivative(time, moments, self._local, self._averages, self._drift)

    def estimate_relaxation_rate(self, eta: float, gamma: float) -> float:
        """Estimate the fastest relaxation rate at the state of the last `compute_derivative`."""
        H, problem = self._local.H, self.equations.problem
        eigenvalues = np.linalg.eigvals([H @ self.equations.nodes.weight, self._averages.S])
        global_slope = float(np.linalg.norm(eigenvalues, axis=1).max())
        # The trace of H², unlike a norm, ignores the regression's noise along a direction of small variance.
        node_slope = math.sqrt(np.abs(np.einsum("ikn,kin->n", H, H)).max())
        global_rate, node_rate = (eta * slope * max(2.0, eta * slope) for slope in (global_slope, node_slope))
        return global_rate + node_rate / problem.scenario.alpha + 2 * gamma

    def clip_covariances(self, state: Array) -> None:
        """Keep the node covariances of a new `state` positive, in place.

        Where an ill-conditioned covariance rotates, the error of a step can exceed its smallest eigenvalue.
        """
        moments = self.equations.unpack_state(state)
        _, covariance = self.equations.compute_field_moments(moments)
        eigenvalues, eigenvectors = compute_eigensystems(covariance)
        deficits = np.maximum(_MIN_VARIANCE_RATIO * self._min_variances - eigenvalues, 0.0)
        moments.Delta[:] += compose_matrices(eigenvectors, deficits)
        self._min_variances = (eigenvalues + deficits).min(axis=0)

    def advance_particles(self, time: float, step_size: float, new_state: Array) -> None:
        """Advance the particles by `step_size`, from the last `compute_derivative` at `time` to `new_state`.

        Between jumps, dw = (η S - γ) w dt + η Z^½ dW. Jumps x ← x + η G occur at the rate 1/α.
        """
        equations, problem, averages = self.equations, self.equations.problem, self._averages
        eta, gamma, _ = problem.optimizer.evaluate_rates(time + step_size / 2)
        half_propagator = expm(step_size / 2 * (eta * averages.S - gamma * np.eye(problem.K)))
        linear = np.repeat((half_propagator @ half_propagator)[:, :, None], len(self._sizes), axis=2)
        correction_gain, corrections = linear, np.empty(0)
        if isinstance(self.closure, ParticleSaddleClosure):
            # The drift of Eq. (13) exceeds that of Eq. (16) by η (S - U)(C Φ - w).
            gain = step_size * eta * half_propagator @ (averages.S - self._drift.U)
            linear += self._repeat_per_population(multiply_left(gain, self.closure.deviation_gain))
            correction_gain = self._repeat_per_population(multiply_left(gain, self.closure.correction_gain))
            corrections = self.closure.corrections
        eigenvalues, eigenvectors = np.linalg.eigh(averages.Z)
        noise_factor = (
            eta * half_propagator @ (eigenvectors * np.sqrt(step_size * np.abs(eigenvalues))) @ eigenvectors.T
        )
        presentations = step_size / problem.scenario.alpha
        new_mean, _ = equations.compute_field_moments(equations.unpack_state(new_state))
        start_mean = self._repeat_per_population(self._mean)
        # The jumps' contribution to the new mean is subtracted, since the particles accumulate it themselves.
        end_mean = self._repeat_per_population(new_mean - presentations * eta * self._local.G)
        self._apply_step(
            StepParameters(
                linear, correction_gain, corrections, noise_factor, start_mean, end_mean, eta, presentations
            )
        )

    def _apply_step(self, step: StepParameters) -> None:
        """Draw each population's offsets into the random pools, and apply `step` to the particles."""
        K, streams = self.equations.problem.K, self._stream_indices
        offsets = self._rng.integers(self._pool_size, size=(K + 2, len(streams))).take(streams, axis=1)
        pools = RandomPools(self._normals, self._uniforms, offsets[:K], offsets[K], offsets[K + 1])
        self._unmatched_covariance = advance_populations(self._buffers, step, self._update_parameters, pools)

    def compute_observables(self, state: Array, examples: RecordedExamples | None) -> Variables:
        """Compute the snapshot of `state` for `build_curve`, with the fields of any `examples`."""
        moments, K = self.equations.unpack_state(state), self.equations.problem.K
        mean, _, errors = self._match_moments(moments)
        observables = self.equations.compute_observables(moments, errors) | self.closure.compute_observables(
            moments
        )
        if examples:
            populations = self._populations_per_node * examples.node_indices
            starts, sizes = self._buffers.boundaries[populations], self._sizes[populations]
            indices = K * starts + (examples.uniforms * sizes).astype(int) + np.outer(np.arange(K), sizes)
            x = mean[:, examples.node_indices] + self._buffers.deviations[indices]
            observables["x"] = examples.apply_symmetries(x.T)
        return observables
