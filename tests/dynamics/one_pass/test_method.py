from unittest import mock

import numpy as np
import pytest
from checks import draw_scenarios, load_reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

import softcommittee as sc

CASES = load_reference("one-pass")["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_values(case):
    result = sc.predict(sc.Scenario(**case["scenario"]), case["times"])
    for name in {"generalization_error", "Q", "R", "student_outputs"} & set(case):
        np.testing.assert_allclose(result[name], case[name], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "start",
    [
        {"students": 3, "R0": 0},
        {"students": 3, "R0": 0, "Q0": np.diag([0.2, 0.5, 0.7])},
        {"students": 2, "R0": [[0.1, 0.1], [0.02, 0.02]], "T": [[1, 0.3], [0.3, 1]]},
        {"students": 2, "R0": [[0.1, 0.0], [0.1, 0.0]], "Q0": [[0.5, 0.5], [0.5, 0.5]]},
    ],
)
def test_a_symmetric_start_never_specializes(start):
    result = sc.predict(sc.Scenario(learning_rate=1.0, **start), [1e3, 1e4])
    assert result.generalization_error[-1] > 1e-3
    R = result.R[-1].values
    assert np.all(R == R[:1]) or np.all(R == R[:, :1])


@pytest.mark.parametrize("fields", [{"activation": "relu"}, {"rule": "adatron", "labels": "sign"}])
def test_student_with_zero_update_stays_at_the_origin(fields):
    result = sc.predict(sc.Scenario(students=1, Q0=0, R0=0, **fields), [20])
    assert result.Q.item() == result.R.item() == 0


def test_progress_increases_to_one():
    fractions = []
    sc.predict(sc.Scenario(), 100, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[0] < 0.1
    assert fractions[-1] == 1


def test_a_linear_unit_decays_exponentially_in_each_mode():
    """With u = J - B, d(u²_λ)/dt = -2ηλ u²_λ + η² λ Σ s_λ u²_λ, which is linear."""
    rate, times, values = 0.4, np.linspace(0, 80, 9), np.array([1.5, 0.5])
    scenario = sc.Scenario(students=1, activation="linear", learning_rate=rate, R0=0.25)
    error = sc.predict(scenario.replace(inputs={"spectrum": values}), times).generalization_error
    matrix = -2 * rate * np.diag(values) + rate**2 * np.outer(values, values / 2)
    expected = [values / 2 @ expm(time * matrix) @ np.ones(2) / 2 for time in times]
    assert expected[-1] < 1e-12
    np.testing.assert_allclose(error, expected, rtol=1e-5, atol=2e-15)


def test_hebbian_learning_matches_closed_form():
    rate, t = 0.5, np.array([1.0, 10, 100])
    scenario = sc.Scenario(students=1, rule="hebbian", labels="sign", learning_rate=rate, R0=0)
    result = sc.predict(scenario, t)
    R = rate * t * np.sqrt(2 / np.pi)
    Q = 0.5 + R**2 + rate**2 * t
    np.testing.assert_allclose(result.Q[:, 0, 0], Q, rtol=1e-6)
    np.testing.assert_allclose(result.classification_error, np.arccos(R / np.sqrt(Q)) / np.pi, atol=1e-6)


def test_error_far_below_accuracy_has_small_relative_error():
    scenario, times = sc.Scenario(learning_rate=1.0, R0=[[0.01, 0], [0, 0]]), np.arange(280, 400, 20)
    error = sc.predict(scenario, times).generalization_error.values
    assert error[0] < 1e-8
    reference_error = sc.predict(scenario, times, accuracy=1e-10).generalization_error
    np.testing.assert_allclose(error, reference_error, rtol=1e-3, atol=1e-13)
    # The error is quadratic in the slowest mode. It is linear in the next, which decays only 3% faster.
    slowest = sc.fixed_points(scenario).eigenvalue.sel(point="optimum")[0]
    assert np.log(error[1] / error[0]) / 20 == pytest.approx(2 * slowest.item(), rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("students", [2, 4])
def test_relu_reaches_the_teacher_in_few_steps(students):
    """Near the teacher, four gates are almost dependent, and their rounding error can stall the solver."""
    J, calls = np.random.default_rng(2).normal(size=(students, 1000)) / 45, []
    scenario = sc.Scenario(students=students, teachers=2, activation="relu", Q0=J @ J.T, R0=J[:, :2])
    with mock.patch("softcommittee.dynamics.one_pass.compiled_solver._CHUNK_SECONDS", 0):
        result = sc.predict(scenario.replace(learning_rate=0.2), 2000, progress=calls.append)
    assert len(calls) < 3000
    assert result.generalization_error[-1] < (1e-11 if students == 2 else 1e-6)


def test_symmetric_and_general_layouts_agree_for_thirty_two_units():
    scenario = sc.Scenario(students=32, learning_rate=0.05)
    perturbation = 1e-10 * np.random.default_rng(0).normal(size=(32, 32))
    symmetric = sc.predict(scenario, [20])
    general = sc.predict(scenario.replace(R0=scenario.overlaps().R + perturbation), [20])
    assert len(np.unique(symmetric.R)) == 2
    np.testing.assert_allclose(general.R, symmetric.R, atol=1e-6)
    np.testing.assert_allclose(general.Q, symmetric.Q, atol=1e-6)


def test_function_schedule_matches_piecewise_linear_schedule():
    scenario = sc.Scenario(learning_rate=[(0, 1), (20, 0.2)], noise=0.2)
    function = sc.predict(scenario.replace(learning_rate=lambda t: 1 - t / 25), 20)
    np.testing.assert_allclose(function.Q, sc.predict(scenario, 20).Q, atol=1e-7)


@given(draw_scenarios(st.just(np.inf)))
def test_covariance_stays_positive_semidefinite_and_determines_test_error(scenario):
    result, T = sc.predict(scenario, 200), scenario.overlaps().T
    joint = [np.block([[Q, R], [R.T, T]]) for Q, R in zip(result.Q.values, result.R.values, strict=True)]
    assert np.linalg.eigvalsh(joint).min() > -1e-7
    weights = np.repeat([-1, 1], [scenario.K, scenario.M])
    scales = np.sqrt(1 + np.diagonal(joint, axis1=1, axis2=2))
    errors = np.arcsin(joint / (scales[:, :, None] * scales[:, None, :])) @ weights @ weights / np.pi
    np.testing.assert_allclose(result.test_error, errors + scenario.noise**2 / 2, rtol=0, atol=1e-9)
