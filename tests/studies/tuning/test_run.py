import math
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from checks import assert_agrees
from scipy import stats
from scipy.optimize import brentq, minimize_scalar

import softcommittee as sc
from softcommittee.studies.sweeps import execution

# One linear unit has dE/dt = (η² - 2η) E + η² noise²/2, from E = 1/2.
LINEAR = sc.Scenario(students=1, activation="linear", noise=0.5, Q0=0, R0=0, learning_rate=1)
RATE_BOUNDS = {"learning_rate": (0.01, 20)}


def compute_linear_error(rate, time=10):
    final = rate * 0.5**2 / 2 / (2 - rate)
    return final + (0.5 - final) * math.exp((rate**2 - 2 * rate) * time)


@pytest.fixture(scope="module")
def linear_tuning():
    return sc.tune(LINEAR, RATE_BOUNDS, time=10)


def test_the_best_rate_of_a_linear_unit_is_that_of_its_closed_form(linear_tuning):
    expected = minimize_scalar(compute_linear_error, bounds=(0.01, 1.9), options={"xatol": 1e-9})
    assert (
        linear_tuning.scenario.learning_rate
        == linear_tuning.best["learning_rate"]
        == pytest.approx(expected.x, rel=1e-3)
    )
    assert linear_tuning.error == pytest.approx(expected.fun, rel=1e-5)
    assert linear_tuning.untuned_error == pytest.approx(compute_linear_error(1), rel=1e-5)
    assert "diverges" in linear_tuning.tried.failure[linear_tuning.tried.learning_rate == 20].item()
    assert f"learning_rate = {expected.x:.3f}"[:-1] in repr(linear_tuning)


def test_the_best_schedule_of_a_linear_unit_approaches_the_optimal_control():
    # The rate η = E/(E + noise²/2) makes E fall fastest, which gives log E - noise²/(2E) = const - t.
    min_error = brentq(lambda error: math.log(2 * error) - 0.125 / error + 0.25 + 10, 1e-3, 0.5)
    schedule = sc.tune(LINEAR, {"learning_rate": (0, 1.5)}, time=10, knots=5)
    assert min_error < schedule.error < 1.01 * min_error
    assert schedule.scenario.learning_rate == schedule.best["learning_rate"]


def test_a_stopping_time_is_tuned_alone_or_with_a_rate():
    # A rate that rises makes the error rise again.
    rising = LINEAR.replace(learning_rate=[(0, 0.3), (20, 1.5)])
    curve = sc.predict(rising, np.linspace(0, 20, 4001)).generalization_error
    time_only = sc.tune(rising, {"time": (0, 20)})
    assert time_only.time == pytest.approx(curve.idxmin().item(), abs=0.01)
    assert (time_only.error, time_only.untuned_error) == pytest.approx(
        (curve.min().item(), curve[-1].item()), rel=1e-5
    )
    # Decay shrinks initial weights whose norm is far too large.
    large_norm = rising.replace(Q0=50)
    joint = sc.tune(large_norm, {"time": (0, 20), "weight_decay": (0, 1)})
    grid = sc.sweep(large_norm, {"weight_decay": np.linspace(0, 0.2, 21)}, time=20).generalization_error
    assert joint.best["weight_decay"] == pytest.approx(grid.min("time").idxmin().item(), abs=0.01)
    assert 0.99 * grid.min() < joint.error <= grid.min() < grid[0].min()


def test_a_best_value_on_its_bound_is_noted():
    bounded = sc.tune(LINEAR, {"learning_rate": (0.01, 0.05), "time": (0, 10)})
    assert bounded.best == {"learning_rate": 0.05, "time": 10}
    assert "reaches its bound 0.05" in repr(bounded)
    assert "gains nothing" in repr(bounded)
    assert bounded.untuned_error < bounded.error
    assert "its `learning_rate` is outside the bounds" in repr(bounded)


@pytest.mark.parametrize(
    ("rate", "bounds", "knots"),
    [
        ([(0, 0.8), (4, 0.35), (10, 0.1)], (0.01, 1.5), None),
        (lambda time: 1 / (1.2 + time / 2), (0.01, 1.5), None),
        ([(0, 0.8), (4, 0.35), (10, 0.1)], (0.01, 0.05), 2),
    ],
    ids=["schedule", "function", "knots"],
)
def test_the_untuned_scenario_is_returned_if_the_search_is_worse(rate, bounds, knots):
    scenario = LINEAR.replace(learning_rate=rate)
    tuning = sc.tune(scenario, {"learning_rate": bounds}, time=10, knots=knots)
    assert tuning.scenario == scenario
    assert tuning.best == {"learning_rate": scenario.learning_rate}
    expected = sc.predict(scenario, [10]).generalization_error.item()
    assert tuning.error == tuning.untuned_error == pytest.approx(expected, rel=1e-5)
    assert "The untuned scenario is kept" in repr(tuning)
    assert sc.plot(tuning).axes[-1].get_ylabel() == "generalization error"
    assert sc.confirm(tuning, dimension=50, trials=4).run[0] == "tuned"


@pytest.mark.parametrize("bounds", [(-3, 2), (-3, 0), (-3, -0.1)])
def test_student_outputs_accepts_negative_bounds(bounds):
    # Without learning the error is (v² Q - 2 v R + 1)/2, which is least at v = R/Q.
    scenario = LINEAR.replace(learning_rate=0, Q0=0.5, R0=-0.6)
    tuning = sc.tune(scenario, {"student_outputs": bounds}, time=1)
    assert tuning.best["student_outputs"] == pytest.approx(-1.2, rel=1e-3)


def test_a_tuning_is_saved_and_resumed(linear_tuning, tmp_path):
    sc.save(linear_tuning, tmp_path / "best.nc")
    xr.testing.assert_identical(sc.load(tmp_path / "best.nc")["tried"], linear_tuning.tried)
    sc.tune(LINEAR, RATE_BOUNDS, time=10, store=tmp_path / "points")
    modification_times = {path: path.stat().st_mtime_ns for path in (tmp_path / "points").iterdir()}
    xr.testing.assert_identical(
        sc.tune(LINEAR, RATE_BOUNDS, time=10, store=tmp_path / "points").tried, linear_tuning.tried
    )
    assert modification_times == {path: path.stat().st_mtime_ns for path in (tmp_path / "points").iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"over": {}}, "`over` must map"),
        ({"over": {"weight_decy": (0, 1)}}, "Did you mean `weight_decay`"),
        ({"over": {"noise": (0, 1)}}, "Use `sweep`"),
        ({"over": {"weight_decay": 0.1}}, "needs bounds"),
        ({"over": {"weight_decay": (1, 0)}}, "lowest, highest"),
        ({"over": {"weight_decay": (0, math.inf)}}, "finite"),
        ({"over": {"batch_fraction": (0.1, 1)}}, "`alpha` is inf"),
        ({"time": None}, "needs the `time`"),
        ({"time": [1, 2]}, "`time`"),
        ({"knots": 1}, "`knots`"),
        ({"knots": 3, "over": {"time": (0, 1)}}, "only rates"),
        ({"knots": 3, "scenario": LINEAR.replace(alpha=2)}, "`alpha` = inf"),
        ({"workers": 0}, "`workers`"),
        ({"workers": 2, "executor": Executor()}, "`workers` = 2.*Remove one"),
        ({"method": "dmtf"}, "Did you mean `dmft`"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.tune(**{"scenario": LINEAR, "over": RATE_BOUNDS, "time": 10} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"tuning": LINEAR}, "what `tune` returned"), ({"trials": 1}, "`trials`"), ({"factor": 1}, "`factor`")],
)
def test_a_confirmation_refuses_bad_input(linear_tuning, arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.confirm(**{"tuning": linear_tuning} | arguments)


def test_a_threshold_needs_a_decay_and_finite_sets():
    with pytest.raises(sc.InputError, match="no decay to judge"):
        sc.decay_threshold(LINEAR, (1, 5), 10)
    with pytest.raises(sc.InputError, match="`alpha`"):
        sc.decay_threshold(LINEAR.replace(weight_decay=0.1), (0, 5), 10)
    with pytest.raises(sc.InputError, match="`workers`"):
        sc.decay_threshold(LINEAR.replace(weight_decay=0.1), (1, 5), 10, workers=0)


class ClosedFormTheory(sc.methods.Method):
    """A theory with log E = `weight_decay` (1/13 - 1/alpha), so that the threshold is alpha = 13."""

    name = "closed-form"
    default_accuracy = finest_accuracy = 1e-6

    def objection(self, scenario):
        return None

    def solve(self, task):
        error = math.exp(task.scenario.weight_decay * (1 / 13 - 1 / task.scenario.alpha))
        return {"generalization_error": np.full(len(task.times), error)}


def test_the_threshold_of_a_closed_form_is_found():
    result = sc.decay_threshold(LINEAR.replace(weight_decay=0.5), (2, 100), 10, ClosedFormTheory())
    assert result.attrs["kind"] == "threshold"
    assert result.threshold == pytest.approx(13, rel=1e-6)
    np.testing.assert_allclose(result.without_decay, 1)
    for name in ("with_decay", "ratio"):
        np.testing.assert_allclose(result[name], np.exp(0.5 * (1 / 13 - 1 / result.alpha)))
    np.testing.assert_allclose(result.ratio_sem, math.sqrt(2) * result.with_decay_sem, rtol=1e-6)


def test_workers_sets_the_pool_size_and_does_not_change_the_result(linear_tuning, monkeypatch):
    pool_sizes = []

    def start_thread_pool(worker_count, progress):
        pool_sizes.append(worker_count)
        return ThreadPoolExecutor(1)

    monkeypatch.setattr(execution, "start_worker_pool", start_thread_pool)
    tuning = sc.tune(LINEAR, RATE_BOUNDS, time=10, workers=2)
    assert max(pool_sizes) == 2
    xr.testing.assert_identical(tuning.tried, linear_tuning.tried)


def test_confirmation_statistics_are_those_of_paired_trials(linear_tuning):
    confirmation = sc.confirm(linear_tuning, dimension=50, trials=6)
    tuned, untuned = (
        sc.simulate(scenario, [10], 50, 6).generalization_error.values.ravel()
        for scenario in (linear_tuning.scenario, LINEAR)
    )
    row = confirmation.sel(run="untuned")
    assert row.generalization_error == pytest.approx(untuned.mean())
    assert row.excess == pytest.approx((untuned - tuned).mean())
    assert row.excess_sem == pytest.approx(stats.sem(untuned - tuned))
    assert (linear_tuning.tried.attrs["kind"], confirmation.attrs["kind"]) == ("tuning", "confirmation")


NOISY_RELU = sc.Scenario(activation="relu", alpha=4, noise=0.5)
CASES = {
    "weight decay": (NOISY_RELU, {"weight_decay": (0, 0.5)}, {"time": 20, "accuracy": 0.03}),
    "stopping time": (
        sc.Scenario(alpha=2, noise=0.5, learning_rate=1),
        {"time": (0, 30)},
        {"accuracy": 0.03},
    ),
    "learning rate": (sc.Scenario(noise=0.3, learning_rate=1), {"learning_rate": (0.05, 5)}, {"time": 200}),
    "schedule": (sc.Scenario(noise=0.3), {"learning_rate": (0, 5)}, {"time": 200, "knots": 5}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_simulation_confirms_that_tuned_values_beat_their_neighbours_and_the_untuned_run(case):
    scenario, over, options = CASES[case]
    tuning = sc.tune(scenario, over, **options)
    confirmation = sc.confirm(tuning, dimension=1000, trials=40)
    assert confirmation.verdict.values.tolist() == ["", "worse", "worse", "worse"]
    assert confirmation.confirmed
    tuned = confirmation.sel(run="tuned")
    sems = tuned.generalization_error_sem.item(), tuning.error_sem
    assert_agrees(tuned.generalization_error, tuning.error, *sems, allowance=0.01)


@pytest.mark.slow
def test_simulation_rejects_a_suboptimal_rate():
    tuning = sc.tune(LINEAR.replace(learning_rate=20), RATE_BOUNDS, time=10)
    tuning.best = {"learning_rate": 0.8}
    tuning.scenario = LINEAR.replace(**tuning.best)
    confirmation = sc.confirm(tuning)
    assert confirmation.verdict.values.tolist() == ["", "diverges", "better", "worse"]
    assert not confirmation.confirmed


@pytest.mark.slow
def test_simulated_decay_lowers_the_error_below_the_threshold_and_raises_it_above():
    scenario = NOISY_RELU.replace(weight_decay=0.08)
    result = sc.decay_threshold(scenario, (1, 20), time=15, accuracy=0.05)
    threshold = result.threshold.item()
    assert result.threshold_sem < 0.1 * threshold
    over = {"alpha": [threshold / 1.3, threshold * 1.3], "weight_decay": [0, 0.08]}
    runs = sc.sweep(scenario, over, sc.simulate, time=[15], trials=400)
    excess = runs.generalization_error.diff("weight_decay").squeeze()
    below, above = (excess.mean("trial") / excess.std("trial") * np.sqrt(400)).values
    assert below < -3 < 3 < above
