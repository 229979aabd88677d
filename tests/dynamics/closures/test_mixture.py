import numpy as np
import pytest

import softcommittee as sc
from softcommittee.dynamics.closures.equations import MomentEquations
from softcommittee.dynamics.closures.mixture import MixtureSystem
from softcommittee.dynamics.closures.nodes import build_lattice
from softcommittee.dynamics.closures.problem import ClosureProblem
from softcommittee.dynamics.methods import Mixture
from softcommittee.model.components import Components

ERRORS = ("generalization_error", "training_error")


def test_one_component_is_the_local_gaussian_theory():
    scenario = sc.Scenario(alpha=3, noise=0.2, weight_decay=0.01, T=[[1, 0.3], [0.3, 0.8]])
    result, gaussian = (
        sc.predict(scenario, [2, 10], method, 1e-3) for method in (Mixture(components=1), "local-gaussian")
    )
    for name in (*ERRORS, "Q", "R"):
        np.testing.assert_allclose(result[name], gaussian[name], rtol=1e-5)


def test_relabelling_conserves_node_mass_mean_and_covariance():
    problem, rng = ClosureProblem(Components(sc.Scenario(alpha=2))), np.random.default_rng(0)
    nodes = build_lattice(problem, 5, 100)
    node_count = len(nodes.weight)
    weights = rng.dirichlet(np.ones(9), node_count).T
    offset, root = rng.normal(size=(2, 9, node_count)), rng.normal(size=(2, 2, 9, node_count))
    offset -= np.sum(weights * offset, axis=1, keepdims=True)
    covariance = np.einsum("ijcn,kjcn->ikcn", root, root)
    second_moment = covariance + offset[:, None] * offset
    derivatives = MixtureSystem(MomentEquations(problem, nodes), 3).compute_relabelling(
        np.sum(weights * second_moment, axis=2),
        weights,
        offset.reshape(2, -1),
        covariance.reshape(2, 2, -1).copy(),
    )
    dlog_weight, dmean, dcovariance = (
        derivative.reshape(*derivative.shape[:-1], 9, node_count) for derivative in derivatives
    )
    assert np.abs(dlog_weight).max() > 0.1
    cross = dmean[:, None] * offset
    for derivative in (
        dlog_weight,
        dlog_weight * offset + dmean,
        dlog_weight * second_moment + dcovariance + cross + cross.swapaxes(0, 1),
    ):
        np.testing.assert_allclose(np.sum(weights * derivative, axis=-2), 0, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "non_gaussian_errors"),
    [
        ({"alpha": 2}, ERRORS),
        # Here one Gaussian already has the generalization error to within the mixture's accuracy.
        ({"alpha": 5, "noise": 0.3, "learning_rate": 1}, ["training_error"]),
    ],
)
def test_more_components_approach_the_particles(fields, non_gaussian_errors):
    scenario = sc.Scenario(**fields)
    particles = sc.predict(scenario, [30], "large-alpha", accuracy=0.02)
    mixtures = [sc.predict(scenario, [30], Mixture(components=n)) for n in (1, 3, 5, 7)]
    for name in non_gaussian_errors:
        distances = np.array([abs(mixture[name] - particles[name]).item() for mixture in mixtures])
        assert np.all(np.diff(distances) < 0)
        assert distances[-1] < distances[0] / 3
    # The larger of the two relative distances decreases in every case.
    distances = np.max(
        [[abs(mixture[name] / particles[name] - 1).item() for name in ERRORS] for mixture in mixtures], 1
    )
    assert np.all(np.diff(distances) < 0)
    assert distances[-1] < distances[0] / 3
