"""Fresh Gaussian examples in a few coordinates, against the same examples in all N."""

import numpy as np
import pytest
from checks import assert_agrees, summarize_trials
from scipy import stats
from scipy.special import erf

import softcommittee as sc
from softcommittee.simulation.cpu.kernels.basis import rotate_into_leading_coordinates
from softcommittee.simulation.cpu.sources import MovingBasisSource


def simulate_all_coordinates(scenario, N, step_count, trial_count):
    """Compute the final Q and R of many trials from random weights, in NumPy, for T = I."""
    rng, M, b = np.random.default_rng(1), scenario.M, scenario.batch
    J = rng.normal(size=(trial_count, scenario.K, N)) * np.sqrt(0.5 / N)
    for _ in range(step_count):
        inputs = rng.normal(size=(trial_count, N, b))
        x, labels = J @ inputs, erf(inputs[:, :M] / np.sqrt(2)).sum(axis=1)
        residuals = (
            labels + scenario.noise * rng.normal(size=(trial_count, b)) - erf(x / np.sqrt(2)).sum(axis=1)
        )
        G = residuals[:, None] * np.sqrt(2 / np.pi) * np.exp(-(x**2) / 2)
        J = J + (scenario.learning_rate * G @ inputs.mT - b * scenario.weight_decay * J) / N
    return J @ J.mT, J[..., :M]


@pytest.mark.parametrize("batch", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_has_the_distribution_of_the_full_chain_in_few_dimensions(batch):
    scenario = sc.Scenario(students=3, teachers=2, learning_rate=2, noise=0.5, weight_decay=0.1, batch=batch)
    assert 2 * MovingBasisSource(36, 3, 2, batch).coordinate_count <= 36
    runs = sc.simulate(scenario, [2], 36, trials=400, start="random").isel(time=0)
    full_overlaps = simulate_all_coordinates(scenario, 36, 72 // batch, 2000)
    for actual, expected in zip((runs.Q.values, runs.R.values), full_overlaps, strict=True):
        assert stats.ks_2samp(actual, expected).pvalue.min() > 1e-3
    wrong_Q, _ = simulate_all_coordinates(scenario.replace(learning_rate=2.3), 36, 72 // batch, 2000)
    assert stats.ks_2samp(runs.Q.values, wrong_Q).pvalue.min() < 1e-3


def test_squared_input_norms_are_chi_squared_in_n_dimensions():
    basis, rows = MovingBasisSource(32, 2, 2, 1), np.empty((100_000, 16), np.float32)
    basis.fill_rows(rows, 5, np.random.default_rng(0))
    assert stats.kstest(np.vecdot(rows, rows), stats.chi2(32).cdf).pvalue > 1e-3


def test_rotation_preserves_the_overlaps_of_dependent_vectors():
    vectors = np.random.default_rng(0).normal(size=(4, 16))
    vectors[1], vectors[2] = 2 * vectors[0], 0
    rotated = vectors.copy()
    rotate_into_leading_coordinates(rotated, 3, np.empty((4, 4)))
    np.testing.assert_allclose(rotated @ rotated.T, vectors @ vectors.T, atol=1e-12)
    assert np.array_equal(rotated[:, :3], vectors[:, :3])
    assert not rotated[:, 7:].any()


def test_agrees_with_the_one_pass_theory():
    scenario = sc.Scenario(students=3, teachers=2, learning_rate=1, noise=0.3, weight_decay=0.01)
    runs, theory = sc.simulate(scenario, [2, 10, 30], 10_000, trials=8), sc.predict(scenario, [2, 10, 30])
    for name in ("Q", "R", "generalization_error"):
        mean, sem = summarize_trials(runs[name])
        assert_agrees(mean, theory[name], sem + 3e-4, allowance=0.002)
