"""P(x | y, z) as one Gaussian at each node, Eq. (17)."""

import numpy as np

from ...runtime.arrays import Array
from .batched_linalg import compute_square_roots
from .equations import LargeAlphaClosure, MomentEquations, NodeAverages
from .gaussian_averages import compute_gaussian_averages, compute_gaussian_errors
from .gaussian_saddle import GaussianSaddleClosure
from .problem import ClosureProblem, Variables
from .recorded_examples import RecordedExamples


def compute_node_averages(
    problem: ClosureProblem, mean: Array, covariance: Array, label: Array
) -> NodeAverages:
    """Average over x ~ N(mean (K, n), covariance (K, K, n)). Cov(G, x) = E[∂G/∂x] Σ by Stein's lemma."""
    G, H, Z = compute_gaussian_averages(mean, covariance, label, problem.student_outputs, problem.gains)
    return NodeAverages(G, H, np.einsum("ijn,jkn->ikn", H, covariance), Z)


def sample_gaussian_fields(mean: Array, covariance: Array, normals: Array) -> Array:
    """Compute x = mean + covariance^½ normals, of shape (n, K), from arrays whose last axis has length n."""
    root, _ = compute_square_roots(np.ascontiguousarray(covariance), 1e-30)
    return (mean + np.einsum("ikn,kn->in", root, normals)).T


class GaussianSystem:
    """The ODE system for Gaussian nodes, whose whole state is the moments."""

    def __init__(
        self, equations: MomentEquations, closure: LargeAlphaClosure | GaussianSaddleClosure
    ) -> None:
        self.equations, self.closure = equations, closure

    def build_initial_state(self) -> Array:
        """Build the flat state at time 0."""
        return self.equations.build_initial_state()

    def compute_derivative(self, time: float, state: Array) -> Array:
        """Compute the time derivative of `state`."""
        equations = self.equations
        moments = equations.unpack_state(state)
        mean, covariance = equations.compute_field_moments(moments)
        local = compute_node_averages(equations.problem, mean, covariance, equations.nodes.label)
        averages = equations.compute_global_averages(moments, local)
        drift = self.closure.compute_drift(moments, local, averages)
        return equations.compute_derivative(time, moments, local, averages, drift)

    def compute_observables(self, state: Array, examples: RecordedExamples | None) -> Variables:
        """Compute the snapshot of `state` for `build_curve`, with the fields of any `examples`."""
        equations = self.equations
        moments = equations.unpack_state(state)
        mean, covariance = equations.compute_field_moments(moments)
        errors = compute_gaussian_errors(
            mean, covariance, equations.nodes.label, equations.problem.student_outputs
        )
        observables = equations.compute_observables(moments, errors)
        if examples:
            indices = examples.node_indices
            x = sample_gaussian_fields(mean[:, indices], covariance[:, :, indices], examples.normals)
            observables["x"] = examples.apply_symmetries(x)
        return observables | self.closure.compute_observables(moments)
