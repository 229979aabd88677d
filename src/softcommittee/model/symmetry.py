"""Permutation symmetries of the hidden units.

A symmetric state is unstable, so rounding, asymmetric quadrature nodes or sampling noise would end a
theory's plateau. Each theory prevents that by constraining to be equal what the initial state makes equal.

Throughout, `covariance` (K + M, K + M) is that of the fields and `output_weights` (K + M,) are the weights
of the same units, students first.
"""

import numpy as np

from ..runtime.arrays import Array
from .expansions import MIN_VARIANCE
from .scenario import Scenario

# Correlations that differ by less than this, and magnitudes by less than this fraction, count as equal.
_TOLERANCE = 1e-14


def _rank_values(values: Array, relative: bool) -> Array:
    """Assign dense ranks 0, 1, ... to `values`, with ties up to an absolute or `relative` tolerance."""
    order = np.argsort(values, axis=None)
    ascending = values.ravel()[order]
    ranks = np.zeros(values.size, dtype=np.int64)
    ranks[order[1:]] = np.cumsum(np.diff(ascending) > _TOLERANCE * (abs(ascending[1:]) if relative else 1))
    return ranks.reshape(values.shape)


def classify_pairs(covariance: Array, output_weights: Array, K: int) -> Array:
    """Label the ordered pairs of units, (K + M, K + M), with equal labels for indistinguishable pairs.

    (a, b) and (b, a) differ unless a symmetry exchanges them, which a cycle of three units does not. This is
    Weisfeiler-Leman refinement: two pairs keep one label only while the labels along their paths
    a → c → b agree as multisets, which are hashed as sums of products of random integers.
    """
    size, variances = len(covariance), covariance.diagonal()
    unit_keys = size * _rank_values(output_weights, True) + _rank_values(variances, True)
    unit_labels = np.unique(2 * unit_keys + (np.arange(size) < K), return_inverse=True)[1]
    norms = np.sqrt(np.maximum(variances, MIN_VARIANCE))
    pair_keys = 2 * _rank_values(covariance / np.outer(norms, norms), False) + np.eye(size, dtype=int)
    labels = (pair_keys * size + unit_labels[:, None]) * size + unit_labels
    rng = np.random.default_rng(0)
    class_count = 0
    while True:
        distinct, labels = np.unique(labels, return_inverse=True)
        if len(distinct) in (class_count, size * size):
            return labels
        class_count = len(distinct)
        # Integers this small multiply and add exactly as floats, in any order.
        first, second = rng.integers(2**20, size=(2, class_count)).astype(float)[:, labels]
        labels = rng.integers(2**62, size=class_count)[labels] + (first @ second).astype(np.int64)


def find_identical_students(Q: Array, student_outputs: Array) -> Array:
    """For each student, find the index of the first with the same weights in both layers, (K,).

    Such students receive the same updates, in a finite network too.
    """
    squared_norms, ranks = np.add.outer(Q.diagonal(), Q.diagonal()), _rank_values(student_outputs, True)
    coincide = squared_norms - 2 * Q <= _TOLERANCE * squared_norms
    return (coincide & np.equal.outer(ranks, ranks)).argmax(axis=1)


def classify_teachers(scenario: Scenario) -> Array:
    """For each teacher, find the index of the first that it can be exchanged with at equal labels, (M,)."""
    T, teacher_outputs = scenario.overlaps().T, scenario.output_weights()[1]
    units = np.arange(len(T))
    attributes = np.stack([T.diagonal(), teacher_outputs], axis=1)
    classes = units.copy()
    for n in units:
        overlaps_agree = (np.isclose(T, T[n]) | (units == n) | (units == units[:, None])).all(axis=1)
        classes[n] = np.argmax(overlaps_agree & np.isclose(attributes, attributes[n]).all(axis=1))
    return classes


def compute_asymmetries(scenario: Scenario) -> Array:
    """Compute the min(K, M) - 1 singular values of R0 after centring its rows and columns.

    Row and column means do not determine which student specializes to which teacher. Each singular value
    of the remainder sets the length of one plateau.
    """
    R = scenario.overlaps().R
    centred = R - R.mean(axis=0) - R.mean(axis=1, keepdims=True) + R.mean()
    singular_values = np.linalg.svd(centred, compute_uv=False)[:-1]
    return np.where(singular_values > _TOLERANCE * np.abs(R).max(), singular_values, 0.0)


def _extend_permutation(classes: Array, prefix: list[int]) -> list[int] | None:
    """Find by backtracking a permutation that preserves `classes` and maps 0, 1, ... to `prefix`, if any."""
    if not np.array_equal(classes[np.ix_(prefix, prefix)], classes[: len(prefix), : len(prefix)]):
        return None
    if len(prefix) == len(classes):
        return prefix
    unused = (unit for unit in range(len(classes)) if unit not in prefix)
    return next(filter(None, (_extend_permutation(classes, [*prefix, unit]) for unit in unused)), None)


def _group_exchangeable_teachers(classes: Array, K: int) -> list[list[int]]:
    """Partition the teachers into blocks in which a symmetry exchanges any two, permuting students too."""
    classes, blocks = np.roll(classes, -K, axis=(0, 1)), list[list[int]]()
    teachers = range(len(classes) - K)
    for n in teachers:
        for block in blocks:
            transposition = [{n: block[0], block[0]: n}.get(unit, unit) for unit in teachers]
            if _extend_permutation(classes, transposition):
                block.append(n)
                break
        else:
            blocks.append([n])
    return blocks


class SymmetryGroup:
    """The permutations of units that preserve `covariance` and `output_weights`.

    Averaging over the group is equivalent to adding the permuted copies of every example or node.
    """

    def __init__(self, covariance: Array, output_weights: Array, K: int) -> None:
        classes, size = classify_pairs(covariance, output_weights, K), len(covariance)
        # A stabilizer chain. Transversal a fixes the units before a, and each element of the group is a
        # unique product of one permutation from each transversal.
        self._transversals = [
            np.array([p for b in range(a, size) if (p := _extend_permutation(classes, [*range(a), b]))])
            for a in range(size)
        ]
        self.teacher_blocks = _group_exchangeable_teachers(classes, K)
        self.is_trivial = all(len(transversal) == 1 for transversal in self._transversals)
        # Each pair of units is labelled by the lowest index of a pair in its orbit.
        orbits = np.arange(size * size).reshape(size, size)
        for transversal in self._transversals:
            orbits = orbits[transversal[:, :, None], transversal[:, None, :]].min(axis=0)
        self._orbits = orbits[:K]
        self._orbit_sizes = np.bincount(self._orbits.ravel())

    def average_matrix(self, matrix: Array, first_unit: int = 0) -> Array:
        """Average over the group a matrix whose rows are students and whose columns start at `first_unit`."""
        if self.is_trivial:
            return matrix
        orbits = self._orbits[:, first_unit : first_unit + matrix.shape[1]]
        return np.bincount(orbits.ravel(), matrix.ravel())[orbits] / self._orbit_sizes[orbits]

    def draw_permutations(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` elements uniformly from the group, as an array (count, K + M)."""
        permutations = np.tile(np.arange(len(self._transversals)), (count, 1))
        for transversal in self._transversals:
            permutations = np.take_along_axis(permutations, rng.choice(transversal, count), axis=1)
        return permutations
