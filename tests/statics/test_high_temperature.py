"""The high-temperature theory against reference values and a minimum over all overlaps."""

import numpy as np
import pytest
from checks import assert_agrees, load_reference, summarize_trials
from scipy.optimize import minimize

import softcommittee as sc

REFERENCE = load_reference("equilibrium")["high_temperature_alpha_over_T"]
ACTIVATION_PRODUCTS = {
    "erf": lambda x: 2 / np.pi * np.arcsin(x / 2),
    "relu": lambda x: (np.sqrt(np.maximum(1 - x**2, 0)) + x * np.arccos(-np.clip(x, -1, 1))) / (2 * np.pi),
}


def find_lines(units, activation="erf"):
    ensemble = sc.Ensemble(units=units, activation=activation, temperature=1)
    return sc.transitions(ensemble, "high-temperature")


def test_reference_lines():
    large_K = find_lines(np.inf)
    for name in ("spinodal", "transition"):
        assert large_K[name] == pytest.approx(REFERENCE["erf_large_K"][name], 1e-6)
        assert large_K[f"{name}_specialization"] == pytest.approx(
            REFERENCE["erf_large_K"][f"Delta_{name}"], 1e-6
        )
    assert np.isnan(large_K.instability)
    assert find_lines(np.inf, "relu").transition == pytest.approx(REFERENCE["relu_large_K"], 1e-6)
    # The other values are given to four or five figures.
    assert find_lines(2).transition == pytest.approx(REFERENCE["erf_K2_continuous"], abs=1e-3)
    for units in (3, 5):
        expected, actual = REFERENCE[f"erf_K{units}"], find_lines(units)
        assert actual.spinodal == pytest.approx(expected["spinodal"], abs=1e-3)
        assert actual.transition == pytest.approx(expected["transition"], abs=1e-3)
        assert actual.instability == pytest.approx(expected["unspecialised_unstable"], abs=1e-2)
    for units in (2, 10):
        assert find_lines(units, "relu").instability == pytest.approx(REFERENCE[f"relu_K{units}"], abs=1e-3)


@pytest.mark.parametrize(
    ("activation", "units", "ratio"),
    [("erf", 2, 10), ("erf", 2, 30), ("erf", 3, 50), ("relu", 2, 8), ("relu", 3, 3), ("relu", 3, 20)],
)
def test_best_branch_is_the_minimum_over_full_matrices(activation, units, ratio):
    average_product, identity = ACTIVATION_PRODUCTS[activation], np.eye(units)

    def compute_free_energy(parameters):
        vectors = parameters.reshape(units, -1) / np.linalg.norm(
            parameters.reshape(units, -1), axis=1, keepdims=True
        )
        Q, R = vectors @ vectors.T, vectors[:, :units]
        error = np.sum(average_product(Q) + average_product(identity) - 2 * average_product(R))
        return (ratio * error - np.linalg.slogdet(Q - R @ R.T)[1]) / (2 * units)

    start = np.hstack([2 * identity, identity]) + np.random.default_rng(0).normal(0, 0.1, (units, 2 * units))
    ensemble = sc.Ensemble(units=units, activation=activation, temperature=2)
    result = sc.equilibrium(ensemble, 2 * ratio, ansatz="high-temperature")
    assert result.free_energy == pytest.approx(2 * minimize(compute_free_energy, start.ravel()).fun, 1e-6)


@pytest.mark.parametrize("activation", ACTIVATION_PRODUCTS)
@pytest.mark.parametrize("units", [2, 3, 4, 17, 1000, np.inf])
def test_best_free_energy_is_continuous(activation, units):
    lines = find_lines(units, activation)
    near_lines = np.outer([lines.spinodal, lines.transition], 1 + np.array([-1e-6, 0, 1e-9, 1e-6, 1e-3]))
    loads = np.sort([1e-6, 0.1, 1e3, 1e6, *near_lines.ravel()])
    ensemble = sc.Ensemble(units=units, activation=activation, temperature=1)
    result = sc.equilibrium(ensemble, loads, ansatz="high-temperature")
    increments, errors = np.diff(result.free_energy), result.test_error.values
    assert np.all(increments <= np.diff(loads) * errors[:-1] + 1e-9)
    assert np.all(increments >= np.diff(loads) * errors[1:] - 1e-9)
    assert result.stable.all()


@pytest.mark.slow
@pytest.mark.parametrize(("activation", "ratio"), [("erf", 15), ("erf", 80), ("relu", 20)])
def test_monte_carlo_at_high_temperature(activation, ratio):
    ensemble = sc.Ensemble(units=3, activation=activation, temperature=3)
    theory = sc.equilibrium(ensemble, 3 * ratio, ansatz="high-temperature")
    runs = sc.sample(ensemble, 3 * ratio, dimension=40, trials=6)
    mean, sem = summarize_trials(runs.generalization_error)
    # The allowance is for N = 40 and for T = 3.
    assert_agrees(mean, theory.generalization_error, sem, allowance=0.03)
