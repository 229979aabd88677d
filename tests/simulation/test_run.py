"""The initial state, seeding, recorded variables, progress and interruption of `simulate`."""

import math
import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from checks import assert_agrees, draw_scenarios, summarize_trials
from hypothesis import given
from hypothesis import strategies as st

import softcommittee as sc
from softcommittee.model.averages import compute_errors
from softcommittee.model.components import Components

FIXED_AND_FRESH = pytest.mark.parametrize("alpha", [3, math.inf])


@given(draw_scenarios(st.sampled_from([0.1, 3.0, math.inf]), max_units=6), st.integers(12, 150))
def test_starts_exactly_and_keeps_valid_overlaps(scenario, dimension):
    runs = sc.simulate(scenario, [0, 1, 5], dimension, trials=2)
    Q, R, T = scenario.overlaps()
    np.testing.assert_allclose(runs.Q[:, 0] - Q, 0, atol=1e-10)
    np.testing.assert_allclose(runs.R[:, 0] - R, 0, atol=1e-10)
    assert (
        np.linalg.eigvalsh(runs.Q.values - runs.R.values @ np.linalg.inv(T) @ runs.R.values.mT).min() > -1e-9
    )
    np.testing.assert_allclose(runs.test_error, runs.generalization_error + scenario.noise**2 / 2)
    assert np.isfinite(runs.training_error).all()


@FIXED_AND_FRESH
def test_random_start_has_the_overlaps_of_independent_weights(alpha):
    scenario = sc.Scenario(alpha=alpha, Q0=[[1, 0.5], [0.5, 4]], T=2)
    runs = sc.simulate(scenario, 0, 100, trials=200, start="random").isel(time=0)
    expected = [(runs.Q, np.diag([1, 4])), (runs.R, 0), (100 * runs.R**2, [[2], [8]])]
    for value, target in expected:
        mean, sem = summarize_trials(value)
        assert_agrees(mean, target, sem, allowance=0)


def test_theory_follows_a_trial_from_its_random_start():
    scenario = sc.Scenario(students=3, teachers=2, noise=0.1)
    run = sc.simulate(scenario, [0, 1, 3], 10**6, trials=1, start="random").isel(trial=0)
    theory = sc.predict(scenario.starting_at(run.isel(time=0)), run.time.values)
    np.testing.assert_allclose(run.R, theory.R, atol=4 / math.sqrt(10**6))


@FIXED_AND_FRESH
def test_a_trial_depends_only_on_the_seed_and_its_index(monkeypatch, alpha):
    def simulate_on_threads(thread_count, trials, seed=7):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", thread_count)
        return sc.simulate(sc.Scenario(alpha=alpha, noise=0.3), 20, 333, trials, seed=seed)

    serial = simulate_on_threads(1, 3)
    assert serial.equals(simulate_on_threads(4, 5).isel(trial=slice(3)))
    reseeded = simulate_on_threads(1, 3, seed=8)
    final_errors = [*serial.generalization_error.values[:, -1], *reseeded.generalization_error.values[:, -1]]
    assert len(set(final_errors)) == 6


@FIXED_AND_FRESH
def test_output_times_do_not_change_the_examples(alpha):
    scenario = sc.Scenario(alpha=alpha, noise=0.3)
    sparse, dense = (sc.simulate(scenario, times, 333, 1) for times in ([10], np.linspace(0, 10, 1201)))
    for name in sparse:
        np.testing.assert_allclose(dense[name][:, -1], sparse[name][:, -1], atol=1e-5)


def test_steps_too_small_for_float32_still_move_the_weights():
    def measure_drift(rate):
        R = sc.simulate(sc.Scenario(alpha=3, learning_rate=rate), [0, 5], 200, trials=1).R.values[0]
        return (R[1] - R[0]) / rate

    np.testing.assert_allclose(measure_drift(1e-8), measure_drift(1e-4), rtol=0.005)


def test_fields_of_fresh_examples_have_the_overlaps_as_covariances():
    run = sc.simulate(sc.Scenario(noise=0.5), [5], 200, 1, record="fields").isel(trial=0, time=0)
    fields, Q, R = np.column_stack([run.x, run.y]), run.Q.values, run.R.values
    np.testing.assert_allclose(np.cov(fields.T), np.block([[Q, R], [R.T, np.eye(2)]]), atol=0.09)
    assert run.z.std() == pytest.approx(0.5, rel=0.05)


@FIXED_AND_FRESH
def test_sampled_errors_of_sign_labels_are_those_of_the_overlaps(alpha):
    scenario = sc.Scenario(
        students=3, teachers=2, T=[[1, 0.4], [0.4, 2]], alpha=alpha, noise=0.5, labels="sign"
    )
    runs = sc.simulate(scenario, [0, 10], 200, trials=12)
    for name, exact in compute_errors(Components(scenario), runs.Q.values, runs.R.values).items():
        difference, sem = summarize_trials(runs[name] - exact)
        assert np.all(np.abs(difference) < 4 * sem + 5e-4)
        assert sem.max() < 1e-3


@pytest.mark.slow
def test_errors_on_a_data_matrix_are_those_of_its_test_rows():
    data = np.random.default_rng(0).normal(size=(20_000, 20)) * np.linspace(0.3, 2, 20)
    for labels in ("real", "sign"):
        scenario = sc.Scenario(inputs=data, alpha=2, noise=0.4, labels=labels)
        run = sc.simulate(scenario, [0, 10], trials=1).isel(trial=0)
        # These rows are Gaussian, so the overlaps give the errors up to the scatter of 4000 test rows.
        expected = sc.predict(
            scenario.replace(inputs="gaussian", alpha=math.inf).starting_at(run.isel(time=1)), 0
        )
        for name in expected.keys() & {"generalization_error", "test_error", "classification_error"}:
            assert run[name].values[1] == pytest.approx(expected[name].item(), rel=0.15)


def test_progress_rises_to_one():
    fractions = []
    sc.simulate(sc.Scenario(alpha=5), 300, trials=4, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@FIXED_AND_FRESH
def test_an_interruption_cancels_the_running_trials(alpha):
    def raise_interrupt(fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    initial_threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        sc.simulate(sc.Scenario(alpha=alpha), 1e9, progress=raise_interrupt)
    # A trial that was not cancelled would run for days.
    for thread in set(threading.enumerate()) - initial_threads:
        thread.join(timeout=30)
        assert not thread.is_alive()


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    code = """
import numba.core.event, softcommittee as sc
with numba.core.event.install_recorder("numba:compile") as recorder:
    for fields in {}, {"alpha": 2}, {"alpha": 2, "activation": "relu", "inputs": {"power_law": 1}}:
        sc.simulate(sc.Scenario(noise=0.1, **fields), 1, 200, 2)
print(len(recorder.buffer))
"""
    counts = [subprocess.check_output([sys.executable, "-c", code], env=os.environ) for _ in range(2)]
    assert int(counts[1]) == 0
