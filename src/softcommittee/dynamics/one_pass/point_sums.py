"""The inner loops of the quadratures, compiled for each activation, loss and rule."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ...model.activations import evaluate_activation
from ...model.expansions import MIN_VARIANCE
from ...model.kernel_dispatch import specialized_kernel
from ...model.losses import evaluate_loss
from ...model.rules import evaluate_rule
from ...runtime.arrays import Array

MIN_ANGLE_RADIANS = 1e-7
"""A student at a smaller angle to the span of other units is treated as being at this angle."""
# The number of points in a block, which fits in the L1 cache.
_BLOCK_SIZE = 256


class LabelledPoints(NamedTuple):
    """A quadrature rule for Gaussian averages, with the labels at its points."""

    z: Array
    """Independent standard normals, of shape (dimensions, points)."""
    labels: Array
    """Of shape (1, points) without label noise, and (2, points) with it."""
    weights: Array
    """For each label, its point's weight times its own probability."""
    loss_labels: Array
    """The labels for δ: `labels`, or the targets if `labels` holds only the signs of real labels."""


class UpdateMoments(NamedTuple):
    """Sums over `LabelledPoints`."""

    cross_moments: Array
    """E[G zᵀ], of shape (K, dimensions)."""
    second_moments: Array
    """E[G Gᵀ], of shape (K, K)."""
    output_drift: Array
    """E[δ g(x)], of shape (K,)."""


class PolarFactors(NamedTuple):
    """The radial and the angular factor of `cubature.build_polar_rule`."""

    radii: Array
    radial_weights: Array
    angular_nodes: Array
    """Fractions of a sector's width."""
    angular_weights: Array


@cache
def compile_point_sums(
    activation_code: int, loss_code: int, rule_code: int
) -> Callable[[LabelledPoints, Array, Array], UpdateMoments]:
    """Compile the sums over `points`, for the fields x = L z, with L (K, dimensions), and the weights v."""

    @specialized_kernel(activation_code, loss_code, rule_code)
    def sum_over_points(points: LabelledPoints, L: Array, v: Array) -> UpdateMoments:
        K, n = L.shape
        cross_moments, second_moments, output_drift = np.zeros((K, n)), np.zeros((K, K)), np.zeros(K)
        shape = K, _BLOCK_SIZE
        x, hidden, slope, G = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(shape)
        weighted_G, output, delta = np.empty(_BLOCK_SIZE), np.empty(_BLOCK_SIZE), np.empty(_BLOCK_SIZE)
        for start in range(0, points.z.shape[1], _BLOCK_SIZE):
            point_count = min(_BLOCK_SIZE, points.z.shape[1] - start)
            for p in range(point_count):
                output[p] = 0.0
            for i in range(K):
                for p in range(point_count):
                    x[i, p] = 0.0
                for a in range(n):
                    z, factor = points.z[a, start:], L[i, a]
                    for p in range(point_count):
                        x[i, p] += factor * z[p]
                for p in range(point_count):
                    hidden[i, p], slope[i, p] = evaluate_activation(activation_code, x[i, p])
                    output[p] += v[i] * hidden[i, p]
            for row in range(len(points.labels)):
                label, weight = points.labels[row, start:], points.weights[row, start:]
                loss_label = points.loss_labels[row, start:]
                for p in range(point_count):
                    delta[p] = evaluate_loss(loss_code, output[p], loss_label[p])[1]
                for i in range(K):
                    total = 0.0
                    for p in range(point_count):
                        G[i, p] = evaluate_rule(
                            rule_code, x[i, p], slope[i, p], v[i], output[p], label[p], delta[p]
                        )
                        weighted_G[p] = weight[p] * G[i, p]
                        total += weight[p] * delta[p] * hidden[i, p]
                    output_drift[i] += total
                    for a in range(n):
                        z, total = points.z[a, start:], 0.0
                        for p in range(point_count):
                            total += weighted_G[p] * z[p]
                        cross_moments[i, a] += total
                    for k in range(i + 1):
                        total = 0.0
                        for p in range(point_count):
                            total += weighted_G[p] * G[k, p]
                        second_moments[k, i] = second_moments[i, k] = second_moments[i, k] + total
        return UpdateMoments(cross_moments, second_moments, output_drift)

    return sum_over_points


@cache
def compile_pair_sums(
    student_code: int, teacher_code: int
) -> Callable[[Array, Array, int, Array, PolarFactors], tuple[Array, Array]]:
    """Compile the `drift` and `output_drift` of least squares, in the rows `student_indices`.

    Each term of δ = Σ_a w_a g(h_a) involves two fields, and is integrated with the polar rule.
    """

    @specialized_kernel(student_code, teacher_code)
    def sum_over_pairs(
        C: Array, w: Array, K: int, student_indices: Array, polar: PolarFactors
    ) -> tuple[Array, Array]:
        radii, radial_weights, angular_nodes, angular_weights = polar
        drift, output_drift, g_a = np.zeros((K, len(C))), np.zeros(K), np.empty(len(radii))
        for i in student_indices:
            for a in range(len(C)):
                std_i, std_a = math.sqrt(max(C[i, i], MIN_VARIANCE)), math.sqrt(max(C[a, a], MIN_VARIANCE))
                cosine = min(max(C[i, a] / (std_i * std_a), -1.0), 1.0)
                split = min(max(math.acos(cosine), MIN_ANGLE_RADIANS), math.pi - MIN_ANGLE_RADIANS)
                z1_moment = z2_moment = 0.0
                for node in range(2 * len(angular_nodes)):
                    sector_start, width = (split, math.pi - split) if node % 2 else (0.0, split)
                    angle = sector_start + width * angular_nodes[node // 2]
                    scale_i, scale_a = std_i * math.sin(angle), std_a * math.sin(angle - split)
                    if a < K:
                        for p in range(len(radii)):
                            g_a[p] = evaluate_activation(student_code, scale_a * radii[p])[0]
                    else:
                        for p in range(len(radii)):
                            g_a[p] = evaluate_activation(teacher_code, scale_a * radii[p])[0]
                    value_sum = slope_sum = 0.0
                    for p in range(len(radii)):
                        value, slope = evaluate_activation(student_code, scale_i * radii[p])
                        value_sum += radial_weights[p] * g_a[p] * value
                        slope_sum += radial_weights[p] * g_a[p] * slope * radii[p]
                    weight = w[a] * width * angular_weights[node // 2] / (2 * math.pi)
                    output_drift[i] += weight * value_sum
                    z1_moment += weight * slope_sum * math.sin(angle)
                    z2_moment -= weight * slope_sum * math.cos(angle)
                # For a = i the two fields are equal, and the term does not depend on z2.
                z2_moment = 0.0 if a == i else z2_moment / math.sin(split)
                drift[i, a] -= w[i] * z2_moment / std_a
                drift[i, i] -= w[i] * (z1_moment - math.cos(split) * z2_moment) / std_i
        return drift, output_drift

    return sum_over_pairs
