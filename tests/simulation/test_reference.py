"""Simulations against independent programs, and against the exact theory's fields and correlations."""

import numpy as np
import plain_loop
import pytest
from checks import assert_agrees, load_reference, summarize_trials

import softcommittee as sc


@pytest.mark.parametrize("case", load_reference("simulated")["cases"], ids=lambda case: case["name"])
def test_agrees_with_reference_simulations(case):
    runs = sc.simulate(sc.Scenario(**case["scenario"]), case["times"], dimension=1000, trials=16)
    for name in ("generalization_error", "training_error"):
        mean, sem = summarize_trials(runs[name])
        assert_agrees(mean, case[name], sem, case[f"{name}_sem"], allowance=0.01)


def test_quantized_inputs_agree_with_float_inputs():
    scenario, times = sc.Scenario(alpha=2, learning_rate=1, noise=0.5), [1, 5, 20]
    runs = sc.simulate(scenario, times, 100, trials=300)
    float_runs = [plain_loop.run_trial(scenario, times, 100, seed) for seed in range(300)]
    for name in ("Q", "R", "generalization_error", "training_error"):
        mean, sem = summarize_trials(runs[name])
        float_mean, float_sem = summarize_trials(runs[name].copy(data=[run[name] for run in float_runs]))
        assert_agrees(mean, float_mean, sem, float_sem, allowance=0)


def test_noiseless_learning_passes_the_plateau_and_reaches_the_teacher():
    run = sc.simulate(sc.Scenario(alpha=20, R0=[[0.01, 0], [0, 0]]), [2000], trials=2)
    assert run.generalization_error.max() < 1e-9
    assert run.training_error.max() < 1e-9


@pytest.mark.slow
def test_fields_and_correlations_agree_with_dmft():
    scenario, times = sc.Scenario(alpha=2, learning_rate=1, noise=0.5), [0, 2, 10]
    record = ["fields", "correlation"]
    runs = sc.simulate(scenario, times, 2048, trials=16, record=record)
    theory = sc.predict(scenario, times, "dmft", record=record)
    for name in ("x", "y", "z", "correlation"):
        assert runs[name].dims == ("trial", *theory[name].dims)
    mean, sem = summarize_trials(runs.correlation)
    assert_agrees(mean, theory.correlation, sem, theory.Q_sem.max().item(), allowance=0.01)

    def compute_moments(result):
        x, y = result.x.isel(time=-1, i=0), result.y.isel(n=0)
        return x * x, x * y, x * result.z, x * result.x.isel(time=1, i=0), np.abs(x)

    for simulated, exact in zip(compute_moments(runs), compute_moments(theory), strict=True):
        mean, sem = summarize_trials(simulated.mean("example"))
        assert_agrees(mean, exact.mean(), sem, exact.std().item() / np.sqrt(exact.size), allowance=0.01)
