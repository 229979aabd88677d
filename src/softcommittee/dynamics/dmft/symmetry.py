"""Projecting sampled averages on the permutation symmetries of the initial state.

A symmetric state is unstable, so sampling noise would otherwise end the plateau.
"""

import math
from typing import NamedTuple

import numpy as np

from ...model.scenario import Scenario
from ...model.symmetry import classify_pairs, classify_teachers, compute_asymmetries, find_identical_students
from ...runtime.arrays import Array
from ...runtime.compilation import kernel

# Below this asymmetry, sampling noise would affect the plateau's length as much as the initial state does.
_WEAK_ASYMMETRY = 0.05
_MAX_PERMUTATIONS = 32


class SymmetryClasses(NamedTuple):
    """Matrices of class labels 0, 1, ...; averages with equal labels are equal by symmetry."""

    units: Array  # one row over students
    pairs: Array  # students by students
    teachers: Array  # students by teachers
    twins: Array  # for each student, the first one with the same weights


def find_symmetry_classes(scenario: Scenario) -> SymmetryClasses:
    """Return the symmetry classes of a scenario's initial state."""
    K, overlaps = scenario.K, scenario.overlaps()
    labels = classify_pairs(overlaps.build_covariance(), np.concatenate(scenario.output_weights()), K)
    parts = labels.diagonal()[None, :K], labels[:K, :K], labels[:K, K:]
    ranks = (np.unique(part, return_inverse=True)[1] for part in parts)
    return SymmetryClasses._make([*ranks, find_identical_students(overlaps.Q, scenario.output_weights()[0])])


@kernel
def average_by_class(blocks: Array, labels: Array, factor: float) -> None:
    """In each of a row of blocks, replace each entry by `factor` times the mean of those with its label."""
    rows, columns = labels.shape
    members, totals = np.zeros(labels.size), np.zeros(labels.size)
    for label in labels.flat:
        members[label] += 1
    for first in range(0, blocks.shape[1], columns):
        for label in range(labels.size):
            totals[label] = 0
        for i in range(rows):
            for k in range(columns):
                totals[labels[i, k]] += blocks[i, first + k]
        for i in range(rows):
            for k in range(columns):
                blocks[i, first + k] = factor * totals[labels[i, k]] / members[labels[i, k]]


def compute_teacher_permutations(scenario: Scenario) -> Array:
    """Return the permutations (copy, M) of the teacher fields under which each example is repeated.

    Copies whose equivalent teachers are cyclically permuted have the same label. The sampling noise on a
    student's asymmetry between those teachers is then proportional to that asymmetry.
    """
    classes, strengths = classify_teachers(scenario), compute_asymmetries(scenario)
    period = math.lcm(*np.unique_counts(classes).counts)
    if period > _MAX_PERMUTATIONS or not np.any((strengths > 0) & (strengths < _WEAK_ASYMMETRY)):
        period = 1
    teacher_permutations = np.empty((period, len(classes)), np.int64)
    for members in (np.flatnonzero(classes == first) for first in np.unique(classes)):
        teacher_permutations[:, members] = [np.roll(members, shift) for shift in range(period)]
    return teacher_permutations
