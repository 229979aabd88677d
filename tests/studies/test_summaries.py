import numpy as np
import pytest
import xarray as xr
from scipy.special import expit

import softcommittee as sc
from softcommittee.model.results import build_attributes
from softcommittee.studies.summaries.curve import Curve
from softcommittee.studies.summaries.plateau import find_plateau

TIMES = np.linspace(0, 400, 401)


def build_result(values, kind="prediction", method="one-pass"):
    axes = ("trial", "time")[-np.ndim(values) :]
    return xr.Dataset(
        {"generalization_error": (axes, values)},
        {"time": TIMES},
        build_attributes(kind, sc.Scenario(), method),
    )


def compute_plateau_curve(escape_time):
    return 0.02 * (np.exp(-TIMES / 5) + expit((escape_time - TIMES) / 20)) + 1e-9


def test_a_known_plateau_and_decay_are_measured():
    summary = sc.summarize(build_result(compute_plateau_curve(200)))
    assert summary.plateau_height == pytest.approx(0.02, rel=0.005)
    ends = np.interp([summary.plateau_start, summary.plateau_end], TIMES, compute_plateau_curve(200))
    np.testing.assert_allclose(ends / summary.plateau_height.item(), [1.05, 1 / 1.05], rtol=1e-3)
    assert summary.decay_rate == pytest.approx(1 / 20, rel=0.02)
    assert (summary.best_time, summary.early_stopping_gain, summary.settled) == (400, 0, False)


def test_a_known_minimum_is_found_between_output_times():
    values = 0.1 + np.exp(-TIMES / 10) - 0.05 * np.exp(-TIMES / 30)
    summary, best_time = sc.summarize(build_result(values)), 15 * np.log(60)
    assert summary.best_time == pytest.approx(best_time, abs=0.01)
    assert summary.early_stopping_gain == pytest.approx(
        0.05 * np.exp(-best_time / 30) - np.exp(-best_time / 10), 1e-4
    )
    assert summary.settled


def test_a_single_exponential_has_no_plateau():
    assert sc.summarize(build_result(np.exp(-TIMES / 50))).plateau_height.isnull()


def test_a_rise_by_overfitting_is_no_plateau():
    values = 0.2 + np.exp(-TIMES / 5) - 0.1 * np.exp(-TIMES / 50)
    assert np.isnan(find_plateau(Curve(TIMES, values, 0 * values), unspecialized=True).height)


def test_each_noisy_trial_has_its_own_plateau():
    noise = np.random.default_rng(0).normal(1, 0.005, (2, len(TIMES)))
    summary = sc.summarize(
        build_result(
            noise * [compute_plateau_curve(150), compute_plateau_curve(250)], "simulation", "simulation"
        )
    )
    np.testing.assert_allclose(summary.plateau_end, np.array([150, 250]) - 20 * np.log(20), atol=6)


def test_plateau_and_decay_are_those_of_the_fixed_points():
    scenario = sc.Scenario(R0=1e-12)
    summary, points = (
        sc.summarize(sc.predict(scenario, np.linspace(0, 2600, 1301))),
        sc.fixed_points(scenario),
    )
    assert summary.plateau_height == pytest.approx(points.generalization_error[0].item(), rel=1e-3)
    # At the teacher the error is least, so it is quadratic in the slowest mode.
    assert summary.decay_rate == pytest.approx(-2 * points.eigenvalue[1, 0].item(), rel=0.03)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (3, "learning curve"),
        (build_result(TIMES, "comparison"), "learning curve"),
        (build_result(TIMES).head(5), "10 output"),
    ],
)
def test_bad_input_is_refused(result, message):
    with pytest.raises(sc.InputError, match=message):
        sc.summarize(result)
