"""Quadrature over the teacher's fields y and the label noise z."""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, factorial, ndtri

from ...model.moments import RANK_TOLERANCE, compute_matrix_power
from ...runtime.arrays import Array
from .problem import ClosureProblem


class Nodes(NamedTuple):
    """A quadrature rule. Each node represents its orbit under negation and the problem's symmetry group."""

    y: Array
    """The teacher's fields, of shape (M, node)."""
    z: Array
    """The additive label noise. It, `label` and `weight` have the shape (node,)."""
    label: Array
    weight: Array
    is_sampled: bool
    """Whether the nodes are quasi-random, so that sums over them need a control variate."""

    def select_nodes(self, indices: Array) -> Nodes:
        """Select the nodes at `indices`, which may repeat."""
        y = self.y.take(indices, axis=1)
        return Nodes(y, self.z[indices], self.label[indices], self.weight[indices], self.is_sampled)


def _factorize_teacher_covariance(T: Array) -> Array:
    """Compute L (M, rank) with L Lᵀ = T. At full rank it is T^½, which commutes with T's symmetries."""
    eigenvalues, eigenvectors = np.linalg.eigh(T)
    in_range = eigenvalues > RANK_TOLERANCE * eigenvalues[-1]
    if in_range.all():
        return compute_matrix_power(T, 0.5)
    return eigenvectors[:, in_range] * np.sqrt(eigenvalues[in_range])


def _count_axes(problem: ClosureProblem) -> int:
    """Count the quadrature's dimensions: the rank of T, plus one if there is label noise."""
    return _factorize_teacher_covariance(problem.T).shape[1] + (problem.labels.noise > 0)


def _build_nodes(problem: ClosureProblem, coordinates: Array, weight: Array, is_sampled: bool) -> Nodes:
    """Build nodes from standard normal `coordinates` (axis, node). Any noise is the last axis."""
    factor, labels = _factorize_teacher_covariance(problem.T), problem.labels
    y = factor @ coordinates[: factor.shape[1]]
    standard_noise = coordinates[-1] if labels.noise else np.zeros(len(weight))
    label = labels.compute_noisy_labels(y, standard_noise)
    return Nodes(y, labels.noise * standard_noise, label, weight, is_sampled)


def _enumerate_ball_points(
    spacing: Array, radius: float, parity: int, blocks: list[list[int]], max_count: int
) -> Array | None:
    """List the integer points k (axis, point) with k mod 2 = `parity` and |k × `spacing` / 2| ≤ `radius`.

    Only points that ascend along each block of axes are listed. Returns None if they exceed `max_count`.
    """
    previous_axes = {axis: block[i] for block in blocks for i, axis in enumerate(block[1:])}
    later_axis_counts = {axis: len(block) - 1 - i for block in blocks for i, axis in enumerate(block)}
    # `slack` is radius² minus the squared norm of each partial point.
    points, slack = np.zeros((0, 1), dtype=np.int64), np.array([radius**2])
    for axis, step in enumerate(spacing / 2):
        candidates = np.arange(-int(radius / step), int(radius / step) + 1)
        candidates = candidates[candidates % 2 == parity]
        new_slack = slack[:, None] - (candidates * step) ** 2
        is_feasible = new_slack >= later_axis_counts[axis] * (np.maximum(candidates, 0) * step) ** 2
        if axis in previous_axes:
            is_feasible &= candidates >= points[previous_axes[axis]][:, None]
        if is_feasible.sum() > max_count:
            return None
        rows, columns = np.nonzero(is_feasible)
        points, slack = np.vstack([points[:, rows], candidates[columns]]), new_slack[rows, columns]
    return points


def build_lattice(problem: ClosureProblem, frequency: float, max_nodes: int) -> Nodes | None:
    """Build the trapezoid rule on a lattice truncated to a ball, or return None if it exceeds `max_nodes`.

    It is exact up to the wave number `frequency` in the standardised y, so it converges exponentially, and it
    is invariant under permutations of the teachers. The ball's radius grows with `frequency`.
    """
    rank, noise = _factorize_teacher_covariance(problem.T).shape[1], problem.labels.noise
    tail_mass = max((4 / frequency) ** 13.3, 1e-14)
    # Along z the integrand varies on the scale 1/noise, and the Gaussian density must be resolved too.
    noise_frequency = math.hypot(math.sqrt(-2 * math.log(tail_mass)), min(noise, 1.0) * frequency)
    spacing = 2 * np.pi / np.array([frequency] * rank + [noise_frequency] * (noise > 0))
    radius = math.sqrt(chdtri(max(len(spacing), 1), tail_mass))
    blocks = problem.symmetry.teacher_blocks if rank == problem.M else [[axis] for axis in range(rank)]
    blocks = blocks + [[rank]] * (noise > 0)
    # A body-centred lattice saves nodes in many dimensions. In two it is coarsest along the diagonal, along
    # which the label varies most.
    parities, spacing = ((1, 0), spacing * math.sqrt(2)) if rank > 2 else ((1,), spacing)
    sublattices = []
    for parity in parities:
        if (sublattice := _enumerate_ball_points(spacing, radius, parity, blocks, 3 * max_nodes)) is None:
            return None
        sublattices.append(sublattice)
    points = np.hstack(sublattices)

    negated, multiplicities = np.empty_like(points), np.ones(points.shape[1])
    for block in blocks:
        negated[block] = -points[block[::-1]]
        # The multinomial count of a sorted block's distinct permutations.
        ties = np.tril(points[block].T[:, :, None] == points[block].T[:, None, :]).sum(axis=2)
        multiplicities *= factorial(len(block)) / ties.prod(axis=1)
    # Of each point and its negation, the lexicographically larger is kept, with the weight of both.
    ordering = np.sign(2 ** np.arange(len(points)) @ np.sign(points - negated))
    coordinates = points[:, ordering >= 0] * spacing[:, None] / 2
    weight = (multiplicities * (1 + ordering))[ordering >= 0] * np.exp(-0.5 * np.sum(coordinates**2, axis=0))
    weight /= weight.sum()
    for block in blocks:
        coordinates[block] /= np.sqrt(np.mean(coordinates[block] ** 2 @ weight))
    return _build_nodes(problem, coordinates, weight, is_sampled=False) if len(weight) <= max_nodes else None


def _build_sobol_nodes(problem: ClosureProblem, log2_count: int) -> Nodes:
    """Build 2^`log2_count` Sobol points with exact second moments. `log2_count` seeds the scrambling."""
    # Importing scipy.stats takes longer than solving most scenarios.
    from scipy.stats import qmc

    coordinates = ndtri(qmc.Sobol(_count_axes(problem), rng=log2_count).random_base2(log2_count).T + 2.0**-31)
    weight = np.full(2**log2_count, 2.0**-log2_count)
    whitening = compute_matrix_power(coordinates * weight @ coordinates.T, -0.5)
    return _build_nodes(problem, whitening @ coordinates, weight, is_sampled=True)


def generate_quadrature_rules(
    problem: ClosureProblem, accuracy: float, max_nodes: int, growth: float = 1.3
) -> Iterator[Nodes]:
    """Yield successively finer rules of at most `max_nodes` nodes. The first usually meets `accuracy`.

    They are lattices, whose frequency rises by the factor `growth`, unless there are more than three axes
    and fewer than three lattices fit. Then they are Sobol points.
    """
    axis_count = max(_count_axes(problem), 2)
    frequency = max(7.0, 16 * (2 / axis_count) ** 0.7 * (math.log(accuracy) / math.log(1e-3)) ** 0.7)
    growth = growth if axis_count <= 3 else growth**0.7
    if axis_count <= 3 or build_lattice(problem, frequency * growth**2, max_nodes):
        for level in count():
            if not (nodes := build_lattice(problem, frequency * growth**level, max_nodes)):
                return
            yield nodes
    for log2_count in range(max(8, round(-math.log2(accuracy))), max_nodes.bit_length()):
        yield _build_sobol_nodes(problem, log2_count)


def draw_random_nodes(problem: ClosureProblem, node_count: int, rng: np.random.Generator) -> Nodes:
    """Draw independent values of (y, z), as nodes of weight zero."""
    coordinates = rng.standard_normal((_count_axes(problem), node_count))
    return _build_nodes(problem, coordinates, np.zeros(node_count), is_sampled=True)
