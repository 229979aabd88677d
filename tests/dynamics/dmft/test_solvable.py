"""dmft against problems that can be solved by other means."""

import numpy as np
import pytest
from checks import assert_agrees

import softcommittee as sc


def assert_matches_exact(theory, name, exact, allowance=0.0):
    value, sem = (theory[key].values.squeeze() for key in (name, f"{name}_sem"))
    assert_agrees(value, exact, sem, allowance=allowance + 0.001)


@pytest.mark.parametrize("alpha", [0.5, 4])
def test_hebbian_learning_has_its_closed_form(alpha):
    eta, gamma, Q0, R0, t = 0.7, 0.2, 0.5, 0.1, np.array([0.5, 2, 5, 10])
    scenario = sc.Scenario(
        students=1, alpha=alpha, rule="hebbian", labels="sign", learning_rate=eta, weight_decay=gamma, Q0=Q0,
        R0=R0,
    )  # fmt: skip
    theory = sc.predict(scenario, t, record="response")
    decay, drift = np.exp(-gamma * t), np.sqrt(2 / np.pi)
    gain = eta * (1 - decay) / gamma
    fresh = decay**2 * Q0 + 2 * decay * R0 * gain * drift + eta**2 * (1 - decay**2) / (2 * gamma)
    assert_matches_exact(theory, "R", decay * R0 + gain * drift)
    assert_matches_exact(theory, "Q", fresh + gain**2 * (drift**2 + 1 / alpha))
    assert_matches_exact(theory, "response", np.tril(decay[:, None] / decay), allowance=0.003)


def compute_regression_errors(alpha, noise, initial_distance, compute_residual):
    """Both errors, given the residual fraction along each Marchenko-Pastur eigenvalue λ."""
    angle = (np.arange(2000) + 0.5) * np.pi / 2000
    values = 1 + 1 / alpha + 2 * np.cos(angle) / np.sqrt(alpha)
    weights = 2 * np.sin(angle) ** 2 / values / angle.size
    residual = compute_residual(values)
    fresh = (initial_distance * residual**2 + noise**2 * (1 - residual) ** 2 / (alpha * values)) @ weights
    training = (initial_distance * values + noise**2 / alpha) * residual**2 @ weights
    return (fresh + initial_distance * max(1 - alpha, 0)) / 2, (
        training + noise**2 * max(1 - 1 / alpha, 0)
    ) / 2


LINEAR = sc.Scenario(students=1, activation="linear", noise=0.4, Q0=0.25, R0=0.0)


@pytest.mark.parametrize("alpha", [0.6, 3])
def test_full_batch_descent_of_a_linear_unit_follows_its_spectrum(alpha):
    steps = np.array([0, 1, 2, 5, 12])
    theory = sc.predict(
        LINEAR.replace(alpha=alpha, batch_fraction=1, learning_rate=0.15 / alpha), steps * alpha
    )
    fresh, training = compute_regression_errors(
        alpha, 0.4, 1.25, lambda values: (1 - 0.15 * values) ** steps[:, None]
    )
    assert_matches_exact(theory, "generalization_error", fresh)
    assert_matches_exact(theory, "training_error", training)


def test_slow_sgd_of_a_linear_unit_is_gradient_flow():
    eta, flow = 0.01, np.array([0.2, 0.5, 1, 2])
    theory = sc.predict(LINEAR.replace(alpha=4, learning_rate=eta), flow / eta)
    fresh, training = compute_regression_errors(4, 0.4, 1.25, lambda values: np.exp(-flow[:, None] * values))
    # The noise of SGD adds a part of order eta for each unit of flow.
    assert_matches_exact(theory, "generalization_error", fresh, allowance=2 * eta)
    assert_matches_exact(theory, "training_error", training, allowance=2 * eta)


@pytest.mark.slow
def test_dmft_converges_to_one_pass_as_alpha_grows():
    scenario, times = sc.Scenario(learning_rate=1, noise=0.3), [3, 10, 30, 60]
    fresh = sc.predict(scenario, times)
    curves = [sc.predict(scenario.replace(alpha=alpha), times) for alpha in (5, 50, 1e6)]
    gaps = [abs(curve.generalization_error / fresh.generalization_error - 1).max() for curve in curves]
    assert gaps[0] > 5 * gaps[1] > 5 * gaps[2]
    for name in ("generalization_error", "training_error", "Q"):
        assert_matches_exact(curves[-1], name, fresh[name].values, allowance=0.002)
