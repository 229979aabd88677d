"""The large-K theory against its own definition, exact identities and limits."""

import numpy as np
import pytest
from scipy.optimize import differential_evolution, minimize

import softcommittee as sc
from softcommittee.runtime.progress import ignore_progress
from softcommittee.statics.ansatz import choose_theory

GAMMA0, LAMBDA0 = np.sqrt(np.pi / 6 - 1 / 3), np.sqrt(np.pi / 6)
LINE_NAMES = ["capacity", "dynamic_glass", "glass", "spinodal", "transition", "replica_symmetric"]


def h(x):
    return (2 * np.arcsin(x / 2) - x) / np.pi


C, SLOPE = h(1), (2 / np.sqrt(3) - 1) / np.pi


def compute_reference_free_energy(load, noise, T, delta, delta0, delta1, m):
    X3, eta, M = 1 + (C - h(delta1)) / T, (1 - delta1) / T, m / T
    X2, Y = X3 + M * (h(delta1) - h(delta0)), eta + M * (delta1 - delta0)
    energy = (h(delta0) - 2 * h(delta) + C + noise**2) / X2 + np.log(X2 / X3) / M + T * np.log(X3)
    return (load * energy - (delta0 - delta**2) / Y - np.log(Y / eta) / M - T * np.log(1 - delta1)) / 2


@pytest.mark.parametrize("seed", range(6))
def test_solution_is_the_global_maximum_of_the_free_energy(seed):
    rng = np.random.default_rng(seed)
    noise, delta = rng.uniform(0.1, 0.6), rng.uniform(0, 0.9) * (seed > 0)
    T, load = noise**2 * 10 ** rng.uniform(-1.5, 0.2), noise**2 * rng.uniform(40, 200)

    def compute_negative_free_energy(p):
        delta0 = delta**2 + p[0] * (1 - delta**2)
        return -compute_reference_free_energy(
            load, noise, T, delta, delta0, delta0 + p[1] * (1 - delta0), p[2]
        )

    bounds = [(0, 0.9999), (0, 0.9999), (1e-3, 1)]
    optimum = differential_evolution(
        compute_negative_free_energy, bounds, rng=rng, tol=1e-10, vectorized=True, updating="deferred"
    )
    result = sc.equilibrium(sc.Ensemble(noise=noise, temperature=T), load, specialization=delta)
    assert result.free_energy == pytest.approx(-optimum.fun, 1e-7)


def check_random_ensembles(ensemble_count, seed):
    """Solve each ensemble at random loads, on each of its lines, and on both sides of them."""
    rng = np.random.default_rng(seed)

    def draw_parameter(maximum):
        return rng.choice(
            [0, maximum * rng.random(), maximum * 10 ** rng.uniform(-4, 0), 10 ** rng.uniform(-12, -4)]
        )

    for _ in range(ensemble_count):
        ensemble = sc.Ensemble(noise=draw_parameter(3), temperature=draw_parameter(100))
        for ansatz in ("1rsb", "rs"):
            # Building a Dataset would cost several times as much as these solves.
            theory = choose_theory(ensemble, ansatz)
            lines = [load for name, load in theory.find_lines().items() if name in LINE_NAMES and load > 0]
            near_lines = np.outer(lines, 1 + np.array([0, 1e-10, -1e-10, 1e-6, -1e-6, 1e-3, -1e-3]))
            loads = np.sort([0.01, 1e4, *10 ** rng.uniform(-2, 4, 20), *near_lines.ravel()])
            result = theory.solve_best(loads, ignore_progress)
            f, increments = result["free_energy"], np.diff(result["free_energy"])
            # df/dα lies between 0 and the test error of the unspecialized branch.
            rounding = 1e-10 * f[1:] + 1e-15
            assert np.all(increments >= -rounding), ensemble
            assert np.all(increments <= np.diff(loads) * (C + ensemble.noise**2 / 2) + rounding), ensemble
            assert np.all(result["training_error"] >= 0), ensemble
            assert np.all(result["training_error"] <= result["test_error"] * (1 + 1e-9)), ensemble


def test_random_points_are_solved_and_the_best_free_energy_is_continuous():
    check_random_ensembles(50, seed=0)


@pytest.mark.slow
def test_two_thousand_random_ensembles():
    check_random_ensembles(2000, seed=1)


@pytest.mark.parametrize("temperature", [0, 3e-12])
def test_symmetric_ansatz_finds_its_roots_near_capacity(temperature):
    loads = np.linspace(1.6388, 1.6392, 401)
    ensemble = sc.Ensemble(noise=1e-5, temperature=temperature)
    f = sc.equilibrium(ensemble, loads, "unspecialized", "rs").free_energy.values
    assert np.diff(f).max() < 1.2 * np.diff(f)[-1]


@pytest.mark.parametrize("noise", [0.02, 0.2, GAMMA0, 3.0])
def test_identities_of_the_bayesian_posterior(noise):
    ensemble = sc.Ensemble(noise=noise, temperature=noise**2)
    lines = sc.transitions(ensemble)
    assert lines.glass == pytest.approx(lines.transition.item(), 1e-9)
    assert lines.dynamic_glass == pytest.approx(lines.spinodal.item(), 1e-9)
    result = sc.equilibrium(ensemble, lines.transition.item() * np.geomspace(0.01, 100, 40))
    np.testing.assert_allclose(result.training_error, noise**2 / 2, 1e-9)
    for overlap in (result.delta0, result.delta1):
        np.testing.assert_allclose(overlap, result.specialization, atol=1e-9)


@pytest.mark.parametrize("noise", [0.0, 0.1, GAMMA0])
def test_finite_temperature_tends_to_zero_temperature(noise):
    def solve_branches(temperature):
        ensemble = sc.Ensemble(noise=noise, temperature=temperature)
        result = sc.equilibrium(ensemble, [0.05, 0.15, 0.85, 2.5, 22, 300], "all")
        return result[["free_energy", "training_error", "specialization"]].to_dataarray().values

    expected = solve_branches(0)
    for temperature in (1e-4, 1e-7, 1e-10):
        # The entropy grows as ln(1/T).
        np.testing.assert_allclose(
            solve_branches(temperature), expected, atol=30 * temperature * np.log(1 / temperature)
        )


def test_high_temperature_is_the_limit():
    ensemble, ratios = sc.Ensemble(noise=0.3, temperature=1e6), np.array([10, 65, 100, 1000])
    full, limit = (sc.equilibrium(ensemble, 1e6 * ratios, "all", name) for name in (None, "high-temperature"))
    for name in ("free_energy", "training_error", "specialization", "classification_error"):
        np.testing.assert_allclose(full[name], limit[name], 1e-5)


@pytest.mark.parametrize("branch", ["specialized", "unspecialized"])
def test_training_error_is_the_derivative_of_the_free_energy(branch):
    load, T, step = np.array([5.3, 5.6, 40]), 0.01, 1e-4
    low, middle, high = (
        sc.equilibrium(sc.Ensemble(noise=0.2, temperature=T / (1 + change)), load, branch)
        for change in (-step, 0, step)
    )
    energy = (high.free_energy * (1 + step) - low.free_energy * (1 - step)) / (2 * step)
    np.testing.assert_allclose(energy, load * middle.training_error, 1e-6)


def test_symmetric_closed_form_and_its_stability():
    noise, loads, deltas = 0.3, np.array([[0.1], [2], [30]]), np.linspace(0, 0.99, 12)
    result = sc.equilibrium(sc.Ensemble(noise=noise), loads.ravel(), ansatz="rs", specialization=deltas)
    D = 2 * (C - h(deltas)) + noise**2
    error = np.maximum(np.sqrt(D) - np.sqrt(SLOPE * (1 - deltas**2) / loads), 0) ** 2 / 2
    np.testing.assert_allclose(result.training_error, error, 1e-9)
    curvature = 2 / (np.pi * 3**1.5)
    np.testing.assert_equal(result.stable[2].values, (1 - deltas**2) * (curvature / SLOPE + SLOPE / D) < 1)


def test_2rsb_lowers_the_capacity_only_where_1rsb_is_unstable():
    def compute_two_step_capacity(p, noise):
        inner, outer, q = np.exp(p[0]) * (1 + p[1] ** 2), np.exp(p[0]), 1 - np.exp(-(p[2] ** 2))
        X1, Y1 = SLOPE + inner * (C - h(q)), 1 + inner * (1 - q)
        X0, Y0 = X1 + outer * h(q), Y1 + outer * q
        energy = np.log(X1 / SLOPE) / inner + np.log(X0 / X1) / outer + (C + noise**2) / X0
        return (np.log(Y1) / inner + np.log(Y0 / Y1) / outer) / energy

    for noise, stable in ((0.08, False), (0.2, True)):
        ensemble = sc.Ensemble(noise=noise)
        capacity = sc.transitions(ensemble).capacity.item()
        assert sc.equilibrium(ensemble, capacity).stable == stable
        two_step_capacity = minimize(
            compute_two_step_capacity, [3, 0.5, 2], (noise,), "Nelder-Mead", tol=1e-12
        ).fun
        assert 1 - two_step_capacity / capacity == pytest.approx(0 if stable else 2.25e-5, abs=1e-7)


def test_matched_labels_are_noisy_regression():
    loads = [25, 100]
    classification = sc.equilibrium(sc.Ensemble(task="classification"), loads, "specialized")
    noisy = sc.equilibrium(sc.Ensemble(noise=GAMMA0), loads, "specialized")
    for name in ("free_energy", "test_error", "classification_error", "specialization"):
        np.testing.assert_allclose(classification[name], noisy[name], 1e-10)
    assert noisy.stable.all()
    assert not classification.stable.any()


@pytest.mark.parametrize("scale", [0.01, 0.3, 1.0, 100.0])
def test_other_labels_leave_a_floor_in_the_classification_error(scale):
    result = sc.equilibrium(sc.Ensemble(task="classification", label_scale=scale), 1e12, "specialized")
    rho = scale / LAMBDA0
    floor = np.arccos((C + rho / np.pi) / np.sqrt((C + rho**2 / np.pi) / 3)) / np.pi
    assert result.classification_error == pytest.approx(floor, 1e-6)
