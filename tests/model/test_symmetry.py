import itertools

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.model.symmetry import (
    SymmetryGroup,
    classify_pairs,
    classify_teachers,
    compute_asymmetries,
    find_identical_students,
)

CYCLE = np.roll(np.eye(3), 1, axis=1)


def enumerate_orbits(covariance, outputs, K):
    """Find each ordered pair's lowest image under the symmetries, by trying every permutation."""
    size = len(covariance)
    lowest = index = np.arange(size * size).reshape(size, size)
    for students in itertools.permutations(range(K)):
        for teachers in itertools.permutations(range(K, size)):
            p = [*students, *teachers]
            if np.allclose(covariance[np.ix_(p, p)], covariance) and np.array_equal(outputs[p], outputs):
                lowest = np.minimum(lowest, index[np.ix_(p, p)])
    return lowest


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"R0": 0},
        {"R0": 0.2 * np.eye(3) + 0.1 * CYCLE},
        {"R0": np.diag([0.01, 0, 0])},
        {"teacher_outputs": [1, 1, 2]},
        {"teachers": 2, "Q0": np.diag([0.5, 0.5, 0.7])},
    ],
)
def test_classes_and_averages_follow_the_orbits_of_ordered_pairs(fields):
    scenario = sc.Scenario(students=3, **fields)
    start = scenario.overlaps().build_covariance(), np.concatenate(scenario.output_weights()), 3
    labels, expected = classify_pairs(*start).ravel(), enumerate_orbits(*start)
    assert np.array_equal(np.equal.outer(labels, labels), np.equal.outer(expected.ravel(), expected.ravel()))
    matrix = np.random.default_rng(0).normal(size=expected[:3].shape)
    means = [[matrix[expected[:3] == orbit].mean() for orbit in row] for row in expected[:3]]
    np.testing.assert_allclose(SymmetryGroup(*start).average_matrix(matrix), means)


def test_identical_students_agree_in_both_layers():
    assert find_identical_students(np.zeros((3, 3)), np.array([1.0, 2.0, 1.0])).tolist() == [0, 1, 0]
    assert find_identical_students(np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1.0]]), np.ones(3)).tolist() == [
        0,
        1,
        1,
    ]


def test_teachers_are_classified_by_overlaps_and_output_weights():
    assert classify_teachers(sc.Scenario(students=3, teacher_outputs=[1, 2, 1])).tolist() == [0, 1, 0]
    T = [[1, 0.3, 0], [0.3, 1, 0], [0, 0, 1]]
    assert classify_teachers(sc.Scenario(students=3, T=T)).tolist() == [0, 0, 2]


def test_row_and_column_means_are_not_asymmetries():
    assert compute_asymmetries(sc.Scenario(R0=[[0.1, 0.1], [0.02, 0.02]])) == [0]
    np.testing.assert_allclose(compute_asymmetries(sc.Scenario(students=3, R0=0.01)), [0.01, 0.01])
