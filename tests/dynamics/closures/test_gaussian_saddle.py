import numpy as np
import pytest
from checks import assert_agrees, summarize_trials

import softcommittee as sc
from softcommittee.dynamics.closures import gaussian_saddle
from softcommittee.runtime.errors import ComputationError


def test_gaussian_coupling_matches_sinkhorn_on_a_grid():
    """Solve Eq. (A19) for one unit by Sinkhorn's plain iteration: E[x | v] = N v."""
    p, variance = 0.6, 0.7
    grid = np.linspace(-8, 8, 161)
    P, psi = (density / density.sum() for density in (np.exp(-(grid**2) / (2 * s)) for s in (variance, 1)))
    joint = np.exp(np.sqrt(p) / (1 - p) * np.outer(grid, grid))
    for _ in range(500):
        joint *= (P / joint.sum(axis=1))[:, None]
        joint *= psi / joint.sum(axis=0)
    _, N, _ = gaussian_saddle.compute_gaussian_coupling(
        np.array([[p]]), 0.0, np.array([[[variance]]]), np.ones(1)
    )
    assert N.item() == pytest.approx(grid @ joint @ grid, rel=1e-8)


def test_replica_overlap_increases_from_teacher_projection_towards_Q():
    result = sc.predict(sc.Scenario(alpha=3, noise=0.2), [0, 2, 20], "replica-gaussian")
    Q, R, q = (result[name].values for name in ("Q", "R", "q"))
    p_eigenvalues = np.linalg.eigvals(np.linalg.solve(Q - R @ R.mT, q - R @ R.mT)).real
    assert np.all(np.abs(p_eigenvalues[0]) < 1e-4)
    assert 0 < p_eigenvalues[1].max() < p_eigenvalues[2].max() < 1


@pytest.mark.parametrize("method", ["replica-gaussian", pytest.param("replica", marks=pytest.mark.slow)])
def test_saddle_point_failure_reports_the_time(method, monkeypatch):
    # Clipping p at 0.2 makes the iteration fail once the root exceeds that value.
    compute_coupling = gaussian_saddle.compute_gaussian_coupling
    monkeypatch.setattr(
        gaussian_saddle,
        "compute_gaussian_coupling",
        lambda p, *args: compute_coupling(np.minimum(p, 0.2), *args),
    )
    with pytest.raises(ComputationError, match=r"saddle point does not converge at time [1-9]\.?\d*\. "):
        sc.predict(sc.Scenario(alpha=2), 10, method)


@pytest.mark.slow
@pytest.mark.parametrize(("students", "teachers"), [(5, 5), (8, 2)])
def test_many_students_agree_with_simulation(students, teachers):
    scenario = sc.Scenario(students=students, teachers=teachers, alpha=30, learning_rate=0.2)
    result, simulated = (
        sc.predict(scenario, [1, 5], "replica-gaussian"),
        sc.simulate(scenario, [1, 5], 1000, 16),
    )
    for name in ("generalization_error", "training_error", "Q"):
        assert_agrees(result[name], *summarize_trials(simulated[name]), allowance=0.02)
