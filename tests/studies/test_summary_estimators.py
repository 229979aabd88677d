"""Summaries of computed curves, against fixed points, dense solves and closed forms."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import expit

import softcommittee as sc
from softcommittee.model.results import build_attributes

NOISY = sc.Scenario(R0=0.001, noise=0.1)
OVERSHOOTING = sc.Scenario(noise=0.6, learning_rate=1, R0=0.001)


def summarize_prediction(scenario, time):
    return sc.summarize(sc.predict(scenario, time))


def summarize_values(times, values):
    attributes = build_attributes("prediction", sc.Scenario(), "one-pass")
    return sc.summarize(xr.Dataset({"generalization_error": ("time", values)}, {"time": times}, attributes))


@pytest.fixture(scope="module")
def overfitting_runs():
    scenario = sc.Scenario(alpha=2, noise=0.5, learning_rate=1)
    return sc.simulate(scenario, np.linspace(0, 20, 201), dimension=1000, trials=10)


@pytest.mark.parametrize("stride", [1, 5, 20])
def test_a_simulated_minimum_is_found_at_any_spacing(overfitting_runs, stride):
    runs = overfitting_runs.isel(time=slice(None, None, stride))
    summary = sc.summarize(runs, "mean")
    # The minimum of `dmft` is at t = 7.7.
    assert abs(summary.best_time - 7.7) < 3 * summary.best_time_sem < 5
    assert not summary.settled
    assert summary.plateau_height.isnull()
    assert sc.summarize(runs).best_time.median() == pytest.approx(7.7, abs=2)


def test_a_sparse_decreasing_simulation_has_not_settled():
    runs = sc.simulate(sc.Scenario(), np.linspace(0, 6, 11), dimension=500, trials=4)
    assert not sc.summarize(runs, "mean").settled
    assert not sc.summarize(runs).settled.any()


@pytest.mark.parametrize(("end", "expected"), [(0.001, False), (6, False), (150, False), (1000, True)])
def test_only_a_converged_prediction_has_settled(end, expected):
    assert summarize_prediction(NOISY, np.linspace(0, end, 11)).settled == expected


def test_stationary_fluctuations_are_no_plateau_or_minimum():
    runs = sc.simulate(sc.Scenario(students=1, noise=0.2), np.linspace(0, 150, 401), dimension=300, trials=6)
    summary = sc.summarize(runs)
    assert summary.plateau_height.isnull().all()
    assert summary.settled.all()
    assert sc.summarize(runs, "mean").early_stopping_gain == 0


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("time", [30, 300, np.geomspace(0.02, 40, 40)])
def test_a_linear_network_has_no_plateau(noise, time):
    scenario = sc.Scenario(activation="linear", R0=0.01, noise=noise, learning_rate=0.2)
    assert summarize_prediction(scenario, time).plateau_height.isnull()


def test_rounding_noise_is_no_plateau():
    times = np.linspace(0, 300, 101)
    values = np.exp(-times) + np.where(times < 200, 3e-12, 1e-16)
    assert summarize_values(times, values).plateau_height.isnull()


def test_the_optimum_of_correlated_teachers_is_no_plateau():
    scenario = sc.Scenario(
        T=[[1, 0.8], [0.8, 1]], Q0=[[1, 0.8], [0.8, 1]], R0=[[1, 0.8], [0.8, 1]], noise=0.1
    )
    assert summarize_prediction(scenario, 2000).plateau_height.isnull()


@pytest.mark.parametrize("end", [200, 250, 300, 330, 360, 400, 1000, 3000])
def test_a_plateau_approached_from_below_is_found_at_any_end(end):
    summary = summarize_prediction(OVERSHOOTING, end)
    height = sc.fixed_points(OVERSHOOTING).generalization_error.sel(point="plateau").item()
    assert summary.plateau_height == pytest.approx(height, rel=0.015)
    dense = sc.predict(OVERSHOOTING, np.linspace(100, 400, 301)).generalization_error
    exit_time = dense.time[dense > summary.plateau_height / 1.05].max().item()
    assert summary.plateau_end.item() == pytest.approx(
        exit_time if end > exit_time else np.nan, abs=4, nan_ok=True
    )


@pytest.mark.parametrize("step", [0.02, 0.08])
def test_a_shallow_plateau_ends_halfway_through_its_step(step):
    times = np.linspace(0, 400, 201)
    summary = summarize_values(times, 1 + np.exp(-times / 5) + step * expit((200 - times) / 10))
    assert summary.plateau_height == pytest.approx(1 + step, abs=step / 20)
    assert summary.plateau_end == pytest.approx(200, abs=2)


def test_a_plateau_below_the_final_overfitted_error_is_found():
    times = np.linspace(0, 400, 401)
    values = 0.5 + np.exp(-times / 3) + 0.5 * expit((100 - times) / 5) + expit((times - 300) / 30)
    assert summarize_values(times, values).plateau_height == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("scenario", [NOISY, OVERSHOOTING, NOISY.replace(weight_decay=0.004, noise=0.2)])
def test_every_reported_decay_rate_is_the_slowest_eigenvalue(scenario):
    expected = -sc.fixed_points(scenario).eigenvalue.sel(point="optimum")[0].item()
    ends = np.array([350, 400, 450, 500, 600, 700, 800, 1000, 1500])
    summaries = xr.concat([summarize_prediction(scenario, end) for end in ends], "end")
    is_estimated = summaries.decay_rate.notnull().values
    assert is_estimated[ends >= 1000].all()
    rates = summaries.isel(end=is_estimated)
    np.testing.assert_array_less(abs(rates.decay_rate - expected), 2 * rates.decay_rate_sem)


@pytest.mark.parametrize("times", [np.linspace(0, 60, 11), np.geomspace(0.1, 60, 60)])
def test_decay_rate_of_an_exponential_is_exact(times):
    assert summarize_values(times, 0.3 + np.exp(-0.1 * times)).decay_rate == pytest.approx(0.1, rel=1e-6)


@pytest.mark.parametrize("exponent", [0.5, 1, 2, 3])
def test_a_power_law_has_no_decay_rate(exponent):
    times = np.linspace(0, 100, 101)
    assert summarize_values(times, (1 + times) ** -exponent).decay_rate.isnull()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("first_time", [0, 10])
def test_a_nonfinite_trial_has_nan_summaries(overfitting_runs, value, first_time):
    runs = overfitting_runs.isel(trial=slice(3))
    nonfinite_runs = runs.where((runs.trial != runs.trial[1]) | (runs.time < first_time), value)
    summary = sc.summarize(nonfinite_runs)
    xr.testing.assert_equal(summary.isel(trial=[0, 2]), sc.summarize(runs).isel(trial=[0, 2]))
    for undefined in (summary.isel(trial=1), sc.summarize(nonfinite_runs, "mean")):
        assert (
            undefined[["best_time", "best_error", "plateau_height", "decay_rate"]]
            .to_dataarray()
            .isnull()
            .all()
        )
        assert not undefined.settled
