"""Degenerate scenarios, divergence, and requests that are refused."""

import math
import re

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.runtime.errors import ComputationError, InputError
from softcommittee.simulation.cpu.backend import CpuBackend

FIXED_AND_FRESH = pytest.mark.parametrize("alpha", [3, math.inf])


def simulate_trial(time=20, dimension=100, **fields):
    return sc.simulate(sc.Scenario(**fields), time, dimension, trials=1).isel(trial=0)


@FIXED_AND_FRESH
@pytest.mark.parametrize("fields", [{"Q0": 0}, {"Q0": np.ones((2, 2)), "R0": [[0.1, 0], [0.1, 0]]}])
def test_identical_students_learn_and_stay_identical(alpha, fields):
    run = simulate_trial(alpha=alpha, **fields)
    np.testing.assert_allclose(run.Q[:, 0, 0] + run.Q[:, 1, 1] - 2 * run.Q[:, 0, 1], 0, atol=1e-9)
    assert run.generalization_error[-1] < run.generalization_error[0] / 10


@FIXED_AND_FRESH
def test_the_teacher_is_a_fixed_point(alpha):
    run = simulate_trial(alpha=alpha, Q0=1, R0=1)
    assert max(run.generalization_error.max(), run.training_error.max()) < 1e-12


@FIXED_AND_FRESH
def test_a_singular_teacher_has_identical_units(alpha):
    run = simulate_trial(alpha=alpha, T=np.ones((2, 2)))
    np.testing.assert_allclose(run.R[..., 0], run.R[..., 1], atol=1e-9)
    assert run.generalization_error[-1] < run.generalization_error[0] / 10


@FIXED_AND_FRESH
def test_without_learning_the_weights_only_decay(alpha):
    run = simulate_trial(alpha=alpha, learning_rate=0, weight_decay=0.5)
    np.testing.assert_allclose(run.Q[:, 0, 0], 0.5 * (1 - 0.5 / 100) ** (200 * run.time), rtol=1e-5)


@FIXED_AND_FRESH
def test_end_time_zero_returns_the_initial_state(alpha):
    run = simulate_trial(0, alpha=alpha)
    assert run.time.values.tolist() == [0]
    np.testing.assert_allclose(run.Q[0], np.eye(2) / 2, atol=1e-12)


def test_one_example_is_memorized():
    run = simulate_trial(alpha=0.01, noise=0.3)
    assert run.training_error[-1] < 1e-12 < 0.3 < run.generalization_error[-1]


def test_large_weight_growth_does_not_change_earlier_training_errors():
    unstable, stable = simulate_trial(alpha=3, learning_rate=1e6), simulate_trial(alpha=3)
    assert unstable.Q[-1, 0, 0] > 1e9
    np.testing.assert_allclose(unstable.training_error[0], stable.training_error[0], rtol=1e-4)


@pytest.mark.parametrize("fields", [{"learning_rate": 2.5}, {"learning_rate": 1e300}, {"batch": 3000}])
def test_divergence_error_reports_the_time_and_a_stable_rate(fields):
    fields |= {"alpha": 3, "activation": "relu"}
    with pytest.raises(
        ComputationError, match=r"diverged at time [\d.]+\. Lower `learning_rate`"
    ) as error_info:
        simulate_trial(1000, **fields)
    suggested_rate = float(re.search(r"try (.*)\.$", str(error_info.value))[1])
    run = simulate_trial(1000, **fields | {"learning_rate": suggested_rate})
    assert run.training_error[-1] < run.training_error[0]


def test_divergence_by_decay_names_the_decay():
    with pytest.raises(ComputationError, match="`weight_decay`, then 1000, below 100"):
        simulate_trial(weight_decay=1000)


@pytest.mark.parametrize(
    ("fields", "arguments", "message"),
    [
        ({}, {"dimension": 3}, "`dimension` must be at least `students` . `teachers` = 4.* got 3"),
        ({}, {"dimension": 10.5}, "`dimension`.* got 10.5"),
        ({}, {"trials": 0}, "`trials`.* got 0"),
        ({}, {"trials": 10**13}, "GB of memory.*fewer `trials`"),
        ({}, {"seed": -1}, "`seed`.* got -1"),
        ({}, {"start": "teacher"}, "`start` must be 'exact' or 'random'"),
        ({}, {"record": "response"}, "`response`.*fields, correlation"),
        ({}, {"time": math.nan}, "`time` must be finite"),
        ({}, {"time": 1e300}, "`time` = 1e.300 at `dimension`"),
        ({"alpha": 1e4}, {"dimension": 10**6}, "training set.*GB of memory.*Lower `dimension` or `alpha`"),
        ({"alpha": 1e-4}, {}, "`alpha` = 0.0001.* no examples"),
        ({"alpha": 1, "batch_fraction": 1e-5}, {}, "`batch_fraction`.* empty batch"),
        ({"noise": 1e200}, {}, "`noise` must be at most 10000"),
        ({"Q0": 1e14}, {}, "`Q0` must be at most 1e.08"),
        ({"inputs": {"spectrum": [1, 0, 0, 0, 0]}}, {"dimension": 10}, "`inputs` vary in only 2 directions"),
        ({"inputs": np.eye(30, 8)}, {"dimension": 50}, "`dimension` is 8"),
        ({"learning_rate": lambda t: 0.5 - t}, {}, "`learning_rate` returned -0.01"),
    ],
)
def test_invalid_requests_are_refused_before_computing(monkeypatch, fields, arguments, message):
    monkeypatch.setattr(CpuBackend, "run_trials", None)
    with pytest.raises(InputError, match=message):
        sc.simulate(sc.Scenario(**fields), **{"time": 1} | arguments)
