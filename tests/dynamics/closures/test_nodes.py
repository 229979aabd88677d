from itertools import permutations

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.dynamics.closures.nodes import build_lattice
from softcommittee.dynamics.closures.problem import ClosureProblem
from softcommittee.model.averages import compute_generalization_error
from softcommittee.model.components import Components

CYCLIC_R0 = 0.1 * np.array([[3, 1, 0], [0, 3, 1], [1, 0, 3]])
SCENARIOS = [
    sc.Scenario(students=1, noise=0.5),
    sc.Scenario(students=2, teachers=5, R0=0.01 * np.eye(2, 5)),
    sc.Scenario(students=3, R0=CYCLIC_R0, noise=0.2),
    sc.Scenario(students=4, R0=0, T=0.7 * np.eye(4) + 0.3),
    sc.Scenario(students=2, teachers=3, T=[[1, 1, 0], [1, 1, 0], [0, 0, 0.5]]),
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_symmetry_reduced_lattice_gives_label_variance(scenario):
    nodes = build_lattice(ClosureProblem(Components(scenario)), 13, 10**5)
    target_variance = 2 * compute_generalization_error(
        np.zeros((1, 1)), np.zeros((1, scenario.M)), scenario.overlaps().T
    )
    assert nodes.label**2 @ nodes.weight == pytest.approx(target_variance + scenario.noise**2, rel=1e-5)


@pytest.mark.parametrize("scenario", SCENARIOS[1:4])
def test_group_average_matches_enumeration_of_symmetries(scenario):
    (Q, R, T), K, M = scenario.overlaps(), scenario.K, scenario.M
    matrix = np.random.default_rng(0).normal(size=(K, K + M))
    permuted_matrices = [
        matrix[np.ix_(i, [*i, *np.add(n, K)])]
        for i in permutations(range(K))
        for n in permutations(range(M))
        if all(np.allclose(A[np.ix_(a, b)], A) for A, a, b in [(Q, i, i), (R, i, n), (T, n, n)])
    ]
    assert len(permuted_matrices) > 1
    np.testing.assert_allclose(
        ClosureProblem(Components(scenario)).symmetry.average_matrix(matrix),
        np.mean(permuted_matrices, axis=0),
    )
