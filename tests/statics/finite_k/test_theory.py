"""The finite-K theory against a separate implementation, its limits, and trained networks."""

import numpy as np
import pytest
import xarray as xr
from checks import assert_agrees, load_reference, summarize_trials

import softcommittee as sc
from softcommittee.statics.finite_k import iteration
from softcommittee.statics.finite_k.theory import FiniteKTheory

VARIABLE_NAMES = {"Delta": "specialization", "eps_t": "training_error", "eps_g": "generalization_error"}
POINTS = [
    pytest.param(point, marks=[pytest.mark.slow] * (point["K"] > 3))
    for point in load_reference("equilibrium")["finite_K_theory_T0"]
]


@pytest.mark.parametrize("point", POINTS)
def test_matches_reference_values(point):
    result = sc.equilibrium(sc.Ensemble(units=point["K"], noise=point["gamma"]), point["alpha"])
    for reference_name, name in VARIABLE_NAMES.items():
        assert_agrees(
            result[name],
            point[reference_name],
            result[f"{name}_sem"],
            point[f"{reference_name}_se"],
            allowance=0,
        )
    assert result.stable
    assert result.generalization_error_sem < 0.01 * result.generalization_error
    np.testing.assert_allclose(np.diag(result.Q), 1, 1e-6)


@pytest.mark.slow
def test_stays_site_symmetric_near_its_spinodal():
    result = sc.equilibrium(sc.Ensemble(units=5, noise=0.2), 6, "specialized")
    assert result.stable
    assert np.ptp(np.diag(result.R)) == 0


@pytest.mark.parametrize("noise", [1e-2, 1e-7, 0])
def test_low_noise_gives_linear_least_squares(noise):
    result = sc.equilibrium(sc.Ensemble(units=2, noise=noise), 100, "specialized")
    np.testing.assert_allclose(result.training_error, noise**2 / 2 * 0.99, 1e-3)
    np.testing.assert_allclose(result.generalization_error, noise**2 / 2 / 99, 0.01)


def test_branch_is_found_close_to_one_example_per_weight():
    assert sc.equilibrium(sc.Ensemble(units=2, noise=1e-3), 1.15, "specialized").stable


@pytest.mark.slow
def test_an_oscillating_iteration_converges():
    result = sc.equilibrium(sc.Ensemble(units=3, noise=0.037), 1.401, "all")
    assert not result.stable.any()


def test_an_unstable_solution_is_never_the_best():
    ensemble = sc.Ensemble(units=3, noise=0.5)
    both, best = sc.equilibrium(ensemble, 16, "all"), sc.equilibrium(ensemble, 16)
    assert (both.replicon < 0).all()
    assert not both.best.any()
    assert best.absent
    assert best.generalization_error.isnull()


@pytest.mark.parametrize(("noise", "load"), [(0.2, 10), (0.5, 15)])
def test_best_equals_the_marked_branch_of_all(noise, load):
    ensemble = sc.Ensemble(units=2, noise=noise)
    both, best = sc.equilibrium(ensemble, load, "all"), sc.equilibrium(ensemble, load)
    assert both.best.values.tolist() == [True, False]
    xr.testing.assert_equal(best, both.drop_vars("best").sel(branch="specialized", drop=True))


@pytest.mark.parametrize("noise", [0, 0.2])
def test_best_skips_the_unspecialized_branch_far_above_the_transition(noise, monkeypatch):
    monkeypatch.setattr(FiniteKTheory, "solve_unspecialized", lambda *_: pytest.fail("solved in full"))
    assert sc.equilibrium(sc.Ensemble(units=2, noise=noise), 20).specialization > 0.95


def test_no_branch_is_found_where_the_examples_can_be_fitted():
    result = sc.equilibrium(sc.Ensemble(units=2, noise=0.2), 0.1, "all")
    assert result.absent.all()
    assert result.free_energy.isnull().all()
    assert not (result.stable | result.best).any()


def test_a_failed_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(iteration, "_MAX_CYCLES", 1)
    with pytest.raises(sc.ComputationError, match=r"`examples_per_weight` = 5\.0.*did not converge"):
        sc.equilibrium(sc.Ensemble(units=2, noise=0.2), 5)


@pytest.mark.slow
def test_free_energy_at_fixed_specialization_is_minimal_on_the_branch():
    ensemble = sc.Ensemble(units=3, noise=0.2)
    unconstrained = sc.equilibrium(ensemble, 10)
    constrained = sc.equilibrium(
        ensemble, 10, specialization=unconstrained.specialization.item() + np.array([-0.03, 0, 0.03])
    )
    assert constrained.free_energy.values.argmin() == 1
    assert constrained.free_energy[1] == pytest.approx(unconstrained.free_energy.item(), 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("units", "noise", "load"), [(2, 0.2, 10), (3, 0.2, 10), (5, 0.2, 10), (3, 0.02, 2), (2, 0.5, 40)]
)
def test_trained_networks_agree(units, noise, load):
    ensemble = sc.Ensemble(units=units, noise=noise)
    theory, runs = sc.equilibrium(ensemble, load), sc.sample(ensemble, load, dimension=150, trials=30)
    runs["training_error"] = runs.training_error * noise**2 / runs.noise_variance
    # The allowances are for N = 150.
    allowances = {"specialization": 0.001, "training_error": 0.002, "generalization_error": 0.01}
    for name, allowance in (allowances | {"classification_error": 0.01}).items():
        mean, sem = summarize_trials(runs[name])
        assert_agrees(mean, theory[name], sem, theory[f"{name}_sem"], allowance=allowance)


@pytest.mark.slow
@pytest.mark.parametrize("units", [3, 5])
def test_classifiers_break_site_symmetry_as_trained_networks_do(units):
    ensemble = sc.Ensemble(units=units, task="classification")
    theory, runs = sc.equilibrium(ensemble, 100), sc.sample(ensemble, 100, dimension=50, trials=10)
    assert theory.stable
    assert np.ptp(theory.R.sum("n").values) > 0.5
    for name in ("specialization", "training_error", "test_error", "classification_error"):
        mean, sem = summarize_trials(runs[name])
        assert_agrees(mean, theory[name], sem, theory[f"{name}_sem"], allowance=0.01)
    symmetric = sc.equilibrium(ensemble.replace(units=np.inf), 100, "specialized")
    assert runs.training_error.max() < 0.9 * symmetric.training_error
    assert runs.specialization.max() < 0.6 * symmetric.specialization
