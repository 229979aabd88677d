"""A control variate for sums over quasi-random nodes.

For fresh examples, m = Δ = 0, the averages have closed forms. The quadrature error in that case is most of
the quadrature error for a fixed set.
"""

import numpy as np

from ...model.moments import FieldMoments
from ...runtime.arrays import Array
from ..one_pass.erf import compute_erf_field_averages
from .gaussian_averages import compute_gaussian_averages, compute_gaussian_errors
from .nodes import Nodes
from .problem import ClosureProblem


def _compute_fresh_moments(problem: ClosureProblem, nodes: Nodes, R: Array, C: Array) -> tuple[Array, Array]:
    """Compute the mean (K, node) and covariance (K, K, node) of x at m = Δ = 0."""
    return R @ problem.T_inverse @ nodes.y, np.repeat(C[:, :, None], len(nodes.weight), axis=2)


def compute_sum_corrections(
    problem: ClosureProblem, nodes: Nodes, R: Array, C: Array
) -> tuple[Array, Array, Array]:
    """Compute closed form minus node sum, at m = Δ = 0, for ⟨G yᵀ⟩ (K, M), ⟨∂G/∂x⟩ and ⟨G Gᵀ⟩ (K, K)."""
    K, weight, outputs = problem.K, nodes.weight, problem.student_outputs
    gain_ratios = np.divide(problem.gains, outputs, out=np.ones(K), where=outputs > 0)[:, None]
    covariance = FieldMoments(problem.compute_overlap(R, C), R, problem.T).build_covariance()
    signed_outputs = np.concatenate([-outputs, problem.labels.output_weights])
    slopes, exact_Z = compute_erf_field_averages(covariance, signed_outputs, K, problem.labels.noise**2)
    G, H, Z = compute_gaussian_averages(
        *_compute_fresh_moments(problem, nodes, R, C), nodes.label, outputs, problem.gains
    )
    return (
        gain_ratios * slopes @ covariance[:, K:] - (G * weight) @ nodes.y.T,
        gain_ratios * slopes[:, :K] - H @ weight,
        gain_ratios * gain_ratios.T * exact_Z - Z @ weight,
    )


def compute_error_correction(problem: ClosureProblem, nodes: Nodes, R: Array, C: Array) -> float:
    """Compute closed form over node sum, at m = Δ = 0, for the training error.

    The correction is a factor because an additive term could make the error negative.
    """
    exact_error = problem.compute_generalization_error(R, C) + problem.labels.noise**2 / 2
    mean, covariance = _compute_fresh_moments(problem, nodes, R, C)
    summed_error = (
        compute_gaussian_errors(mean, covariance, nodes.label, problem.student_outputs) @ nodes.weight
    )
    return float(exact_error / summed_error) if summed_error > 0 else 1.0
