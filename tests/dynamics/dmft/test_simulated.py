"""dmft against finite networks."""

import numpy as np
import pytest
from checks import assert_agrees, load_reference, summarize_trials

import softcommittee as sc
from softcommittee.dynamics.dmft.costs import MAX_PRESENTATIONS

ERRORS = ("generalization_error", "training_error")
slow = pytest.mark.slow


def assert_within_accuracy(value, mean, sem):
    """1% plus three standard errors of the simulation, or 1e-5."""
    bound = np.maximum(0.01 * np.abs(mean) + 3 * np.asarray(sem), 1e-5)
    assert np.all(np.abs(value - mean) <= bound), f"{value} against {mean}, allowed {bound}"


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case["name"], marks=slow if case["scenario"]["alpha"] < 10 else ())
        for case in load_reference("simulated")["cases"]
    ],
)
def test_reference_simulations(case):
    theory = sc.predict(sc.Scenario(**case["scenario"]), case["times"])
    assert theory.attrs["method"] == "dmft"
    for name in ERRORS:
        assert_within_accuracy(theory[name].values, case[name], case[f"{name}_sem"])


CORRELATED_TEACHERS = [[1.0, 0.5, 0.1], [0.5, 1.4, -0.3], [0.1, -0.3, 0.7]]
NETWORKS = {
    "K = 1": ({"students": 1, "alpha": 3, "learning_rate": 1.5, "noise": 0.2}, 40),
    "K = 3": ({"students": 3, "alpha": 8, "learning_rate": 0.8, "noise": 0.3}, 60),
    "K = 4": ({"students": 4, "alpha": 6, "learning_rate": 0.5, "noise": 0.4, "weight_decay": 0.005}, 40),
    "K > M": ({"students": 3, "teachers": 1, "alpha": 4, "learning_rate": 0.7, "noise": 0.3}, 40),
    "correlated teachers": (
        {"students": 2, "teachers": 3, "T": CORRELATED_TEACHERS, "alpha": 6, "noise": 0.1},
        60,
    ),
    "alpha = 0.5": ({"alpha": 0.5, "learning_rate": 0.5, "noise": 0.3, "weight_decay": 0.02}, 15),
}


@slow
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_agree_with_simulation(name):
    settings, end = NETWORKS[name]
    scenario, times = sc.Scenario(**settings), end * np.array([0.05, 0.2, 0.5, 1])
    theory, trials = sc.predict(scenario, times), sc.simulate(scenario, times, dimension=2000, trials=64)
    for error in ERRORS:
        assert_within_accuracy(theory[error].values, *summarize_trials(trials[error]))


@slow
def test_presentation_limit_agrees_with_simulation():
    scenario = sc.Scenario(alpha=2, learning_rate=0.5, noise=0.4, weight_decay=0.004)
    times = 2 * MAX_PRESENTATIONS * np.array([0.05, 0.2, 0.5, 1])
    theory = sc.predict(scenario, times, accuracy=0.04)
    trials = sc.simulate(scenario, times, dimension=2000, trials=24)
    for error in ERRORS:
        assert_agrees(
            theory[error], *summarize_trials(trials[error]), theory[f"{error}_sem"].values, allowance=0.005
        )


CLASSIFIER = {"students": 1, "labels": "sign", "noise": 0.2}
FEATURES = {
    "relu": {"activation": "relu", "learning_rate": 0.4},
    "linear": {"activation": "linear", "learning_rate": 0.2},
    "tanh on erf": {"activation": "tanh", "teacher_activation": "erf"},
    "gelu": {"activation": "gelu", "learning_rate": 0.4},
    "quadratic": {"activation": "quadratic", "learning_rate": 0.01, "alpha": 10},
    "user activation": {"activation": lambda x: np.sin(x)},
    "fixed outputs": {"student_outputs": [1.2, -0.5], "teacher_outputs": [0.8, -1.0]},
    "trained outputs": {"student_outputs": [0.5, 0.2], "output_learning_rate": 0.5, "weight_decay": 0.01},
    "schedules": {"learning_rate": [(0, 1.5), (8, 1.5), (12, 0.2)], "weight_decay": lambda t: 0.002 * t},
    "perceptron": CLASSIFIER | {"rule": "perceptron", "weight_decay": 0.05},
    "adatron": CLASSIFIER | {"rule": "adatron"},
    "hebbian": CLASSIFIER | {"rule": "hebbian", "weight_decay": 0.1},
    "finite batch": {"batch": 8},
    "batch fraction": {"batch_fraction": 0.25, "learning_rate": 0.8},
    "full batch": {"batch_fraction": 1, "learning_rate": 0.3, "output_learning_rate": 0.1},
    "binary inputs": {"inputs": "binary"},
}


@slow
@pytest.mark.parametrize("name", FEATURES)
def test_features_agree_with_simulation(name):
    scenario, times = sc.Scenario(**{"alpha": 4, "noise": 0.3} | FEATURES[name]), [4, 8, 20]
    theory = sc.predict(scenario, times, accuracy=0.02)
    trials = sc.simulate(scenario, times, dimension=2000, trials=32)
    for key in (*ERRORS, "classification_error", "Q", "R", "student_outputs"):
        if key in trials:
            mean, sem = summarize_trials(trials[key])
            assert_agrees(theory[key], mean, sem, theory[f"{key}_sem"].values, allowance=0.005)


@slow
@pytest.mark.parametrize("batch_fraction", [None, 0.5])
def test_recorded_fields_and_correlation(batch_fraction):
    scenario = sc.Scenario(alpha=2, learning_rate=1, noise=0.5, batch_fraction=batch_fraction)
    times, record = [0, 3, 10, 20], ["fields", "correlation"]
    theory = sc.predict(scenario, times, record=record)
    trials = sc.simulate(scenario, times, dimension=2000, trials=32, record=record)
    mean, sem = summarize_trials(trials.correlation)
    assert_agrees(theory.correlation, mean, sem, theory.correlation_sem.values, allowance=0.005)
    # Overfitting shows as a correlation between an example's fields and its own noise.
    predicted, measured = (result.x.sum("i") * result.z for result in (theory, trials))
    predicted_sem = (predicted.std("example") / np.sqrt(predicted.sizes["example"])).values
    mean, sem = summarize_trials(measured.mean("example"))
    assert mean[-1] > 10 * predicted_sem[-1]
    assert_agrees(predicted.mean("example"), mean, sem, predicted_sem, allowance=0.005)
