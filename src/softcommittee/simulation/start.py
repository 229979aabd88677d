"""The teacher, and the student at time 0."""

from collections.abc import Callable

import numpy as np

from ..model.moments import compute_matrix_power
from ..runtime.arrays import Array
from .parameters import NetworkParameters
from .plan import SimulationPlan


def build_initial_networks(
    plan: SimulationPlan, normal_vectors: Array, compute_overlaps: Callable[[Array, Array], Array]
) -> tuple[NetworkParameters, NetworkParameters]:
    """Build the student and the teacher from M + K independent standard normal vectors in N dimensions.

    `normal_vectors` (M + K, coordinates) may be in any coordinates, which the result then shares.
    `compute_overlaps(left, right)` computes left Σ rightᵀ in those coordinates.
    """
    moments, M = plan.components.initial_moments, plan.scenario.M
    factors, variances = moments.factorize(), moments.Q.diagonal()
    basis = normal_vectors
    # Cholesky QR orthonormalizes the vectors. A second pass removes the rounding error of a steep spectrum.
    for _ in range(2):
        basis = np.linalg.solve(np.linalg.cholesky(compute_overlaps(basis, basis)), basis)
    B = factors.teacher_root @ basis[:M]
    if plan.start == "random":
        J = np.sqrt(variances.clip(0) / plan.dimension)[:, None] * normal_vectors[M:]
    else:
        # Normalizing each unit keeps one of very small norm above the rank tolerance of the square root.
        norms = np.sqrt(np.where(variances > 0, variances, 1.0))[:, None]
        residual_root = norms * compute_matrix_power(factors.residual_covariance / norms / norms.T, 0.5)
        J = factors.loadings @ basis[:M] + residual_root @ basis[M:]
    student_outputs, teacher_outputs = plan.scenario.output_weights()
    return NetworkParameters(J, student_outputs), NetworkParameters(B, teacher_outputs)
