"""dmft's uncertainties, symmetries, limits and edge cases."""

import numba
import numpy as np
import pytest
import xarray as xr
from checks import assert_agrees, draw_scenarios, summarize_trials
from hypothesis import given, settings
from hypothesis import strategies as st

import softcommittee as sc
from softcommittee.model.components import Components

NOISY = sc.Scenario(alpha=4, learning_rate=1, noise=0.3)
FIG2 = sc.Scenario(alpha=20, learning_rate=0.5, R0=[[0.01, 0], [0, 0]])


def test_a_seed_gives_the_same_numbers_on_any_number_of_threads(monkeypatch):
    first, other = (sc.predict(NOISY, 5, accuracy=0.05, seed=seed) for seed in (3, 4))
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    xr.testing.assert_equal(first, sc.predict(NOISY, 5, accuracy=0.05, seed=3))
    assert not first.equals(other)


@pytest.mark.parametrize("students", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_symmetric_start_never_specializes(students):
    scenario = sc.Scenario(students=students, alpha=20, learning_rate=1, R0=np.zeros((students, students)))
    R = sc.predict(scenario, [50, 500], accuracy=0.1).R.values
    assert np.ptp(R, axis=2).max() < 1e-12
    assert R.min() > 0.3


@pytest.mark.slow
def test_the_plateau_ends_at_the_same_time_for_every_seed():
    exits = []
    for seed in range(4):
        error = sc.predict(FIG2, np.arange(100.0, 331), accuracy=0.02, seed=seed).generalization_error
        exits.append(error.time[error < error[0] / 2][0].item())
    assert exits[0] > 200
    assert np.ptp(exits) < 0.03 * np.mean(exits)


@pytest.mark.slow
def test_sem_is_calibrated():
    cases = [
        NOISY,
        sc.Scenario(students=1, alpha=1.5, learning_rate=1.5, noise=0.4),
        sc.Scenario(students=2, teachers=3, alpha=15, activation="relu", noise=0.1),
    ]
    times, scores = [2, 6, 20], []
    for scenario in cases:
        reference = sc.predict(scenario, times, accuracy=0.0025, seed=100)
        for seed in range(12):
            curve = sc.predict(scenario, times, accuracy=0.02, seed=seed)
            for name in ("generalization_error", "training_error"):
                sem = np.hypot(curve[f"{name}_sem"], reference[f"{name}_sem"])
                scores.append(abs(curve[name] - reference[name]) / sem)
    within = [np.mean(np.array(scores) < sems) for sems in (1, 2, 3)]
    # A normal deviation gives 68%, 95% and 99.7%. The margins are those of about 100 independent scores.
    assert 0.58 < within[0] < 0.9
    assert within[1] > 0.9
    assert within[2] > 0.975


def test_recorded_functions_are_consistent_with_the_curve():
    curve = sc.predict(NOISY, [0, 2, 8], accuracy=0.03, record=["fields", "correlation", "response"])
    same_time = np.arange(3), np.arange(3)
    np.testing.assert_allclose(curve.correlation.values[same_time], curve.Q, atol=1e-12)
    np.testing.assert_allclose(curve.response.values[same_time], [np.eye(2)] * 3, atol=1e-12)
    assert not curve.response.values[np.triu_indices(3, 1)].any()
    g = Components(NOISY).activation
    losses = (g(curve.y.values).sum(-1) + curve.z.values - g(curve.x.values).sum(-1)) ** 2 / 2
    sem = losses.std(axis=1) / np.sqrt(losses.shape[1])
    assert_agrees(losses.mean(axis=1), curve.training_error, sem, allowance=0.02)


def test_too_many_presentations_are_refused_at_once():
    with pytest.raises(sc.InputError, match=r"time/alpha = 200.*End by time 800"):
        sc.predict(NOISY, 801)
    with pytest.raises(sc.InputError, match=r"steps × students.*Shorten `time`"):
        sc.predict(NOISY.replace(alpha=1e6), 1e6)


@pytest.mark.parametrize("students", [300, 1000])
def test_too_many_students_are_refused_before_the_solver_is_built(students, monkeypatch):
    monkeypatch.delattr("softcommittee.dynamics.dmft.refinement.Solver")
    with pytest.raises(sc.InputError, match="use fewer `students`"):
        sc.predict(sc.Scenario(students=students, teachers=2, alpha=4), 10)


def test_a_learning_rate_that_needs_very_many_steps_is_refused_at_once():
    with pytest.raises(sc.InputError, match=r"minutes of one core.*lower `learning_rate`"):
        sc.predict(sc.Scenario(alpha=2, learning_rate=1000), 5)


def test_an_unattainable_accuracy_is_an_error():
    with pytest.raises(sc.ComputationError, match="coarser `accuracy`"):
        sc.predict(NOISY, 10, sc.methods.DMFT(minutes=0.01), accuracy=0.002)


def test_divergence_is_an_error_that_gives_the_time():
    with pytest.raises(sc.ComputationError, match=r"diverged at time \d.*`learning_rate`"):
        sc.predict(NOISY.replace(activation="linear", learning_rate=5), 3, accuracy=0.1)


EDGE_CASES = {
    "no weights": {"Q0": 0.0},
    "identical students": {"Q0": np.full((2, 2), 0.5), "R0": [[0.2, 0.0], [0.2, 0.0]]},
    "identical teachers": {"T": np.ones((2, 2))},
    "student equal to the teacher": {"Q0": 1.0, "R0": 1.0},
    "student equal to a noiseless teacher": {"Q0": 1.0, "R0": 1.0, "noise": 0},
    "no learning": {"learning_rate": 0},
    "decay alone": {"learning_rate": 0, "weight_decay": 0.3},
}


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_agree_with_simulation(name):
    scenario, times = NOISY.replace(**EDGE_CASES[name]), [0, 1, 6]
    theory = sc.predict(scenario, times, accuracy=0.03)
    trials = sc.simulate(scenario, times, dimension=500, trials=16)
    for error in ("generalization_error", "training_error"):
        sems = trials[error].std("trial").values / 4, theory[f"{error}_sem"].values
        assert_agrees(theory[error], trials[error].mean("trial"), *sems, allowance=0.02)


def test_end_time_zero_is_the_start():
    curve, fresh = sc.predict(NOISY, [0]), sc.predict(NOISY.replace(alpha=np.inf), [0])
    for name in ("generalization_error", "training_error", "Q", "R"):
        np.testing.assert_allclose(curve[name], fresh[name], atol=1e-8)


@settings(max_examples=10, derandomize=True)
@given(draw_scenarios(st.floats(0.5, 50)))
def test_random_scenarios_agree_with_simulation(scenario):
    times = [1, 4]
    theory = sc.predict(scenario, times, accuracy=0.05)
    trials = sc.simulate(scenario, times, dimension=500, trials=24)
    for name in ("generalization_error", "training_error"):
        assert_agrees(
            theory[name], *summarize_trials(trials[name]), theory[f"{name}_sem"].values, allowance=0.02
        )
