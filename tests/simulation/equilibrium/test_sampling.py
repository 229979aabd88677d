"""Trained and Gibbs-sampled networks against plain NumPy, quadrature and the large-K theory."""

import numba
import numpy as np
import pytest
import xarray as xr
from checks import assert_agrees, load_reference, summarize_trials
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.special import erf

import softcommittee as sc
from softcommittee.runtime.progress import ignore_progress
from softcommittee.simulation.equilibrium import gibbs, training
from softcommittee.simulation.equilibrium.landscape import EnergyLandscape

ACTIVATIONS = {"erf": lambda x: erf(x / np.sqrt(2)), "relu": lambda x: np.maximum(x, 0)}
NOISY = sc.Ensemble(units=3, noise=0.2)


def compute_reference_energy(landscape, vectors):
    """Compute H with NumPy, for `vectors` of shape (..., K, N)."""
    inputs = np.hstack(landscape.inputs)[: landscape.dimension, : landscape.example_count]
    fields = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True) @ inputs
    outputs = ACTIVATIONS[landscape.ensemble.activation](fields).sum(axis=-2) / np.sqrt(landscape.ensemble.K)
    return np.sum((outputs - landscape.labels) ** 2, axis=-1) / 2


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("example_count", [1, 128, 301])
def test_energy_and_gradient(activation, example_count):
    rng = np.random.default_rng(0)
    landscape = EnergyLandscape(NOISY.replace(activation=activation), example_count, 7, rng)
    vectors, direction = rng.normal(size=(2, 3, 7))
    position = landscape.whiten_vectors(vectors)
    evaluation = landscape.evaluate_potential(position)
    assert evaluation.energy == pytest.approx(compute_reference_energy(landscape, vectors), 1e-9)
    forward, backward = (
        landscape.evaluate_potential(position + step * direction).potential for step in (1e-6, -1e-6)
    )
    assert np.vdot(evaluation.gradient, direction) == pytest.approx((forward - backward) / 2e-6, 1e-6)


def test_training_finds_the_minimum_that_scipy_finds():
    landscape, teacher = EnergyLandscape(NOISY, 500, 6, np.random.default_rng(0)), np.eye(3, 6)
    _, energy = training.minimize_energy(landscape, landscape.whiten_vectors(teacher), ignore_progress)
    expected = minimize(
        lambda parameters: compute_reference_energy(landscape, parameters.reshape(3, 6)), teacher.ravel()
    )
    assert energy == pytest.approx(expected.fun, 1e-8)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_monte_carlo_gives_the_gibbs_average_of_two_angles(activation):
    rng = np.random.default_rng(0)
    landscape = EnergyLandscape(
        sc.Ensemble(units=2, noise=0.3, temperature=0.5, activation=activation), 12, 2, rng
    )
    angles = np.stack(np.meshgrid(*[np.linspace(0, 2 * np.pi, 200, endpoint=False)] * 2), axis=-1)
    energies = compute_reference_energy(landscape, np.stack([np.cos(angles), np.sin(angles)], axis=-1))
    start = landscape.whiten_vectors(np.eye(2))
    means = [
        gibbs.compute_thermal_average(
            landscape, start, lambda _, energy: np.array([energy]), 1, rng, ignore_progress
        ).measurements
        for _ in range(30)
    ]
    mean, sem = np.mean(means), np.std(means, ddof=1) / np.sqrt(len(means))
    assert_agrees(mean, np.average(energies, weights=np.exp(-energies / 0.5)), sem, allowance=0)
    assert abs(mean - np.average(energies, weights=np.exp(-energies / 0.7))) > 4 * sem


def test_diagnostics_estimate_effective_sample_size_and_detect_drift():
    noise = np.random.default_rng(0).normal(size=(2**15, 1))
    effective_draws, drift = gibbs.compute_diagnostics(lfilter([1], [1, -0.8], noise, axis=0))
    assert effective_draws == pytest.approx(len(noise) / 9, 0.15)
    assert drift < gibbs.MAX_DRIFT
    # The shift between the halves is 6 standard errors, and too small to add much autocorrelation.
    _, drift = gibbs.compute_diagnostics(
        noise + np.repeat([0, 12 / len(noise) ** 0.5], len(noise) // 2)[:, None]
    )
    assert drift > gibbs.MAX_DRIFT
    effective_draws, _ = gibbs.compute_diagnostics(noise[:256] + np.linspace(0, 4, 256)[:, None])
    assert effective_draws < gibbs.MIN_EFFECTIVE_DRAWS
    assert gibbs.compute_diagnostics(np.ones((256, 1))) == (0, np.inf)


def test_a_trial_depends_only_on_its_seed_and_load(monkeypatch):
    full = sc.sample(NOISY, [4, 10], dimension=20, trials=3, start="random", seed=1)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    subset = sc.sample(NOISY, 10, dimension=20, trials=2, start="random", seed=1)
    xr.testing.assert_equal(subset, full.sel(examples_per_weight=10, trial=[0, 1]))
    assert len(np.unique(full.training_error)) == 6


def test_clean_labels_are_learned_from_random_weights_and_units_are_matched():
    runs = sc.sample(sc.Ensemble(units=3), 10, dimension=20, trials=3, start="random")
    np.testing.assert_allclose(runs.R, [np.eye(3)] * 3, atol=1e-5)
    assert runs.generalization_error.max() < 1e-10


def test_runs_that_do_not_converge_are_errors(monkeypatch):
    monkeypatch.setattr(training, "MAX_STEPS", 3)
    with pytest.raises(sc.ComputationError, match=r"Trial 0 .* L-BFGS did not converge"):
        sc.sample(NOISY, 10, dimension=10, trials=1)
    monkeypatch.setattr(gibbs, "MAX_ROUNDS", 2)
    monkeypatch.setattr(gibbs, "MIN_EFFECTIVE_DRAWS", 1000)
    with pytest.raises(sc.ComputationError, match="Monte Carlo did not converge"):
        sc.sample(NOISY.replace(temperature=0.1), 10, dimension=10, trials=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ensemble": sc.Ensemble()}, "`units` must be finite"),
        ({"ensemble": NOISY.replace(temperature=1e-20)}, "temperature"),
        ({"dimension": 2}, "at least `units`"),
        ({"dimension": 10.5}, "dimension"),
        ({"dimension": 10**6}, "Lower `dimension`"),
        ({"examples_per_weight": 1e-4}, "no example"),
        ({"trials": 0}, "trials"),
        ({"start": "exact"}, "teacher"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.sample(**{"ensemble": NOISY, "examples_per_weight": 10} | arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [case for case in load_reference("equilibrium")["simulations"] if case["N"] <= 50]
)
def test_reference_experiments(case):
    ensemble = sc.Ensemble(units=case["K"], noise=case["gamma"])
    runs = sc.sample(ensemble, case["alpha"], case["N"], 20, case["start"])
    for reference_name, name in {"eps_t": "training_error", "eps_g": "generalization_error"}.items():
        mean, sem = summarize_trials(runs[name])
        assert_agrees(
            mean, case[reference_name], sem, case[f"{reference_name}_sd"] / np.sqrt(case["runs"]), allowance=0
        )


@pytest.mark.slow
def test_monte_carlo_approaches_the_large_K_theory():
    large_K = sc.Ensemble(noise=0.1, temperature=0.1)
    theory, gaps = sc.equilibrium(large_K, 12), []
    for units, trials in ((2, 40), (4, 20), (16, 6)):
        runs = sc.sample(large_K.replace(units=units), 12, dimension=60, trials=trials)
        mean, sem = summarize_trials(runs.generalization_error)
        gaps.append(abs(mean - theory.generalization_error))
    assert gaps[0] > gaps[1] > gaps[2]
    # The allowance is for K = 16 and N = 60.
    for name in ("generalization_error", "training_error", "specialization"):
        mean, sem = summarize_trials(runs[name])
        assert_agrees(mean, theory[name], sem, allowance=0.02)
