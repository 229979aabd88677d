"""Every feature that `one-pass` covers, compared with simulation."""

import math
from functools import cache

import numpy as np
import pytest
from checks import assert_agrees, summarize_trials

import softcommittee as sc
from softcommittee.model.features import FEATURES

pytestmark = pytest.mark.slow

TIMES = [1, 4, 12]
# Finite N shifts each value by a few times 1/N. The smallest N here is 600.
ALLOWANCE = 0.01
ASYMMETRIC_SCENARIO = sc.Scenario(
    students=3,
    teachers=2,
    learning_rate=0.3,
    noise=0.3,
    weight_decay=0.01,
    Q0=[[0.4, 0.1, 0], [0.1, 0.5, -0.1], [0, -0.1, 0.6]],
    R0=[[0.3, 0.05], [0, 0.25], [0.1, -0.2]],
    T=[[1, 0.2], [0.2, 1.5]],
)
SINGLE_UNIT = {"students": 1, "teachers": 1, "Q0": 0.5, "R0": 0.1, "T": 1}
SIGN_LABELS = {"labels": "sign"}


def evaluate_leaky_relu(x):
    return x if x > 0 else 0.2 * x


def evaluate_hard_tanh(x):
    return max(-1.0, min(x, 1.0))


def compute_robust_update(x, v, output, label):
    return v * math.tanh(label - output)


CASES = {
    "erf": {},
    **{name: {"activation": name} for name in ("relu", "linear", "tanh", "gelu")},
    "quadratic": {"activation": "quadratic", "learning_rate": 0.01},
    "relu learns gelu": {"activation": "relu", "teacher_activation": "gelu"},
    "erf learns relu": {"teacher_activation": "relu"},
    "dead relu": {"activation": "relu", "Q0": np.diag([0.5, 0.5, 0]), "R0": 0.2},
    "user activation": {"activation": evaluate_leaky_relu, "output_learning_rate": 0.2},
    "user activation, one unit": {"activation": evaluate_leaky_relu, **SINGLE_UNIT},
    "user activation with kinks": {"activation": evaluate_hard_tanh},
    "fixed outputs": {"student_outputs": [1, -0.5, 0.7], "teacher_outputs": [2, -1]},
    "trained outputs": {"output_learning_rate": 0.4, "teacher_outputs": [2, -1]},
    "trained relu outputs": {"activation": "relu", "output_learning_rate": [[0, 0.4], [6, 0]]},
    "trained gelu outputs": {"activation": "gelu", "output_learning_rate": 0.2},
    "piecewise linear schedules": {
        "learning_rate": [[0, 1], [3, 1], [3, 0.2]],
        "weight_decay": [[0, 0.2], [8, 0]],
    },
    "function schedules": {
        "learning_rate": lambda t: 1 / (1 + t),
        "weight_decay": lambda t: 0.1 * math.sin(t) ** 2,
    },
    "hebbian": {"rule": "hebbian", "output_learning_rate": 0.1},
    **{
        f"{rule}, one unit": {"rule": rule, **SIGN_LABELS, **SINGLE_UNIT}
        for rule in ("hebbian", "perceptron", "adatron")
    },
    **{
        f"{rule}, signs": {"rule": rule, **SIGN_LABELS}
        for rule in ("gradient-descent", "perceptron", "adatron")
    },
    "perceptron, real labels": {"rule": "perceptron", **SINGLE_UNIT},
    "dead adatron": {"rule": "adatron", **SIGN_LABELS, **SINGLE_UNIT, "Q0": 0, "R0": 0},
    "user rule": {"rule": compute_robust_update},
    "batch": {"batch": 8},
    "binary": {"inputs": "binary"},
    "spectrum": {"inputs": {"spectrum": [6, 1, 1]}},
    "power law": {"inputs": {"power_law": 1, "modes": 20}, "activation": "relu", "learning_rate": 0.1},
    "covariance": {
        "inputs": {"covariance": [[2, 1], [1, 2]]},
        "rule": "perceptron",
        **SIGN_LABELS,
        **SINGLE_UNIT,
    },
}


@cache
def simulate_case(case):
    return sc.simulate(ASYMMETRIC_SCENARIO.replace(**CASES[case]), TIMES, dimension=2400, trials=16)


def assert_matches_simulation(theory, runs, allowance=ALLOWANCE):
    assert {name.removesuffix("_sem") for name in theory} == set(runs)
    for name in runs:
        mean, sem = summarize_trials(runs[name])
        assert_agrees(theory[name], mean, sem, np.asarray(theory.get(f"{name}_sem", 0)), allowance=allowance)


def test_cases_use_every_covered_feature():
    scenarios = [ASYMMETRIC_SCENARIO.replace(**fields) for fields in CASES.values()]
    used_features = {name for name, feature in FEATURES.items() if any(map(feature.is_used_by, scenarios))}
    # The only built-in loss is the default, so `test_extension.py` defines another.
    assert used_features | {"losses"} == set(sc.methods.OnePass.covers)


@pytest.mark.parametrize("case", CASES)
def test_feature_matches_simulation(case):
    assert_matches_simulation(
        sc.predict(ASYMMETRIC_SCENARIO.replace(**CASES[case]), TIMES), simulate_case(case)
    )


def test_theory_with_wrong_learning_rate_is_rejected():
    runs = simulate_case("erf")
    with pytest.raises(AssertionError):
        assert_matches_simulation(sc.predict(ASYMMETRIC_SCENARIO.replace(learning_rate=0.33), TIMES), runs)


def test_data_matrix_matches_theory_of_its_covariance():
    rng = np.random.default_rng(0)
    rows = (
        rng.laplace(size=(40_000, 600))
        * rng.choice([1, 2], 600)
        @ np.linalg.qr(rng.normal(size=(600, 600))).Q
    )
    scenario = ASYMMETRIC_SCENARIO.replace(inputs=rows)
    # Rows repeat here, as in a fixed set with alpha = 53.
    assert_matches_simulation(
        sc.predict(scenario, TIMES), sc.simulate(scenario, TIMES, trials=16), ALLOWANCE + 1 / 53
    )


def test_thirty_two_units_match_simulation():
    scenario, times = sc.Scenario(students=32, learning_rate=0.05, noise=0.2), [1, 10, 40]
    runs = sc.simulate(scenario, times, dimension=4000, trials=8, start="random")
    ratios = [
        runs.generalization_error[trial, 1:]
        / sc.predict(
            scenario.starting_at(runs.isel(trial=trial, time=0)), [9, 39], accuracy=1e-3
        ).generalization_error.values
        for trial in range(8)
    ]
    assert_agrees(np.mean(ratios, axis=0), 1, np.std(ratios, axis=0, ddof=1) / 8**0.5, allowance=ALLOWANCE)


def test_theory_predicts_each_trial_from_its_measured_overlaps():
    """Fluctuations on the plateau assign a teacher to each student, and the overlaps record which."""
    scenario = sc.Scenario(learning_rate=0.3, Q0=0.3)
    runs = sc.simulate(scenario, [300, 1500], dimension=4000, trials=8, start="random")
    for trial in runs.trial:
        theory = sc.predict(scenario.starting_at(runs.isel(trial=trial, time=0)), [1200])
        np.testing.assert_allclose(theory.R[0], runs.R[trial, 1], atol=0.05)
    assert len(np.unique(runs.R[:, 1, 0].argmax("n"))) == 2


@pytest.mark.parametrize(("activation", "end"), [("erf", 500), ("relu", 100)])
def test_vanishing_error_matches_simulation(activation, end):
    scenario, times = sc.Scenario(activation=activation, R0=0.4), np.linspace(0, end, 5)
    theory = sc.predict(scenario, times).generalization_error
    mean, sem = summarize_trials(
        sc.simulate(scenario, times, dimension=10_000, trials=8).generalization_error / theory
    )
    assert theory[-1] < 1e-9
    assert_agrees(mean, 1, sem, allowance=0.03)


def test_surplus_students_specialize_from_the_default_start():
    rates = {"learning_rate": 0.05, "output_learning_rate": 0.05}
    scenario = sc.Scenario(
        students=4, teachers=2, teacher_outputs=4, student_outputs=0.5, noise=0.01, **rates
    )
    theory = sc.predict(scenario, [1e4]).generalization_error
    runs = sc.simulate(scenario, [1e4], dimension=400, trials=4).generalization_error
    assert_agrees(theory, *summarize_trials(runs), allowance=0.03)
