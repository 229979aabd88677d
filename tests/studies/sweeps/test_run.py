import itertools
import math
from concurrent.futures import Executor

import numpy as np
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.model.results import read_scenario
from softcommittee.studies.sweeps import grid, points
from softcommittee.studies.sweeps.layout import iterate_points

BASE = sc.Scenario(noise=0.1)


def assert_same_result(point, direct):
    xr.testing.assert_equal(point, direct)
    assert read_scenario(point).model_dump_json() == read_scenario(direct).model_dump_json()
    assert point.attrs["method"] == direct.attrs["method"]


def test_each_point_is_the_direct_call_whatever_its_size():
    schedule = [(0, 1), (5, 0.1)]
    swept = sc.sweep(BASE, {"students": np.arange(1, 4), "learning_rate": [0.5, schedule]}, time=10)
    assert swept.Q.dims == ("students", "learning_rate", "time", "i", "k")
    assert swept.learning_rate.values.tolist() == ["0.5", "[[0.0, 1.0], [5.0, 0.1]]"]
    assert swept.Q.sel(students=1).isel(i=1).isnull().all()
    direct = [
        sc.predict(BASE.replace(students=K, learning_rate=r), 10) for K in (1, 2, 3) for r in (0.5, schedule)
    ]
    for point, expected in zip(iterate_points(swept), direct, strict=True):
        assert_same_result(point, expected)


def test_arguments_can_be_swept_and_points_compared():
    runs = sc.sweep(BASE, {"dimension": [50, 100], "trials": [2, 3]}, run=sc.simulate, time=2)
    direct = sc.simulate(BASE, 2, dimension=100, trials=2)
    assert_same_result(list(iterate_points(runs))[2], direct)
    theory = sc.predict(BASE, 2)
    xr.testing.assert_equal(sc.compare(theory, runs.sel(dimension=100, trials=2)), sc.compare(theory, direct))
    with pytest.raises(sc.InputError, match=r"sel\(dimension"):
        sc.compare(theory, runs)


def test_ensembles_are_swept_over_fields_and_loads():
    swept = sc.sweep(sc.Ensemble(), {"noise": [0.1, 0.2], "examples_per_weight": [2, 30]}, ansatz="rs")
    direct = sc.equilibrium(sc.Ensemble(noise=0.2), [2, 30], ansatz="rs")
    np.testing.assert_allclose(swept.generalization_error.sel(noise=0.2), direct.generalization_error, 1e-7)
    assert swept.stable.dtype == bool


def test_a_swept_field_that_is_also_a_variable_keeps_both():
    trained = BASE.replace(output_learning_rate=0.1)
    swept = sc.sweep(trained, {"student_outputs": [0.5, 1.0]}, time=3)
    assert swept.student_outputs_result.isel(time=0, i=0).values.tolist() == [0.5, 1.0]
    assert_same_result(next(iterate_points(swept)), sc.predict(trained.replace(student_outputs=0.5), 3))


def test_results_with_different_labels_and_variables_are_merged():
    def run(scenario):
        sem = {"value_sem": ("x", [0.5, 0.5])} if scenario.noise else {}
        return xr.Dataset({"value": ("x", [1, 2]), **sem}, {"x": [scenario.noise, 2.0]})

    swept = sc.sweep(BASE, {"noise": [0, 1]}, run)
    np.testing.assert_array_equal(swept.value, [[1, np.nan, 2], [np.nan, 1, 2]])
    np.testing.assert_array_equal(swept.value_sem, [[0, np.nan, 0], [np.nan, 0.5, 0.5]])


def test_failures_are_recorded_and_the_other_points_are_computed(tmp_path):
    linear = sc.Scenario(students=1, activation="linear")
    swept = sc.sweep(linear, {"learning_rate": [9, 0.5], "alpha": [math.inf, 5]}, time=50, method="one-pass")
    assert swept.failed.values.tolist() == [[True, True], [False, True]]
    assert "diverges" in swept.failure[0, 0].item()
    assert "does not cover" in swept.failure[1, 1].item()
    assert (swept.generalization_error.isnull().all("time") == swept.failed).all()
    sc.save(swept, tmp_path / "sweep.nc")
    xr.testing.assert_identical(sc.load(tmp_path / "sweep.nc"), swept)
    assert sc.summarize(swept).best_error.notnull().values.tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    ("run", "arguments", "expected"),
    [
        (sc.predict, {"time": 1}, "prediction"),
        (sc.simulate, {"time": 1, "dimension": 20, "trials": 2}, "simulation"),
        (lambda scenario: sc.summarize(sc.predict(scenario, 1)), {}, "summary"),
        (lambda scenario: {"value": 1.0}, {}, "custom"),
        (lambda scenario: sc.predict(scenario, 1) if scenario.noise else {"value": 1.0}, {}, "custom"),
    ],
)
def test_a_sweep_has_the_kind_of_its_points(run, arguments, expected):
    assert sc.sweep(BASE, {"noise": [0, 0.1]}, run, **arguments).attrs["kind"] == expected


def test_the_summary_of_a_sweep_has_the_kind_summary():
    summary = sc.summarize(sc.sweep(BASE, {"noise": [0, 0.1]}, time=1))
    assert {result.attrs["kind"] for result in (summary, *iterate_points(summary))} == {"summary"}


def test_a_sweep_with_no_result_raises():
    with pytest.raises(sc.ComputationError, match="ZeroDivisionError"):
        sc.sweep(BASE, {"noise": [0, 1]}, lambda scenario: 1 / 0)


def test_progress_rises_to_one_and_can_stop_the_sweep():
    fractions = []
    sc.sweep(BASE, {"noise": [0, 0.1, 0.2]}, time=5, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1

    def raise_after_start(fraction):
        if fraction > 0:
            raise LookupError

    with pytest.raises(LookupError):
        sc.sweep(BASE, {"noise": [0, 0.1]}, time=5, progress=raise_after_start)


@pytest.mark.parametrize(
    ("over", "arguments", "message"),
    [
        ({}, {}, "`over` must map"),
        ({"nois": [1]}, {}, "Did you mean `noise`"),
        ({"noise": 0.1}, {}, "list of values for `noise`"),
        ({"activation": "relu"}, {}, "list of values"),
        ({"noise": []}, {}, "no value"),
        ({"noise": [1, 1.0]}, {}, "repeats"),
        ({"noise": [0.1, -1]}, {}, "At the point noise = -1"),
        ({"noise": [1]}, {"alpha": 3}, "field of the problem"),
        ({"noise": [1]}, {"acuracy": 3}, "Did you mean `accuracy`"),
        ({"noise": [1]}, {"accuracy": 3}, "`accuracy`"),
        ({"seed": [1]}, {"seed": 3}, "both"),
        ({"method": ["dmft", "dmtf"]}, {}, "Did you mean `dmft`"),
        ({"dimension": [10, 0.5]}, {"run": sc.simulate}, "`dimension`"),
        ({"noise": range(2000), "seed": range(2000)}, {}, "limit is 1000000"),
        ({"noise": [1]}, {"run": "simulate"}, "`run` must be a function"),
        ({"noise": [1]}, {"executor": 4}, "`executor`"),
        ({"noise": [1]}, {"workers": 0}, "`workers`"),
        ({"noise": [1]}, {"workers": True}, "`workers`"),
        ({"noise": [1]}, {"workers": 2, "executor": Executor()}, "`workers` = 2.*Remove one"),
        ({"noise": [*range(9000), -1, 0.5]}, {}, "At the point noise = -1"),
        ({"noise": range(9000), "R0": [0.1, 5]}, {}, "At the point .*R0 = 5"),
        ({"noise": [1]}, {"store": __file__}, "`store` must be a "),
    ],
)
def test_bad_input_is_refused(over, arguments, message):
    with pytest.raises(sc.InputError, match=message):
        sc.sweep(BASE, over, time=1, **arguments)


def test_a_large_sweep_starts_before_most_points_are_built(tmp_path, monkeypatch):
    built, replace = [], sc.Scenario.replace
    monkeypatch.setattr(
        sc.Scenario, "replace", lambda *a, **changes: built.append(1) or replace(*a, **changes)
    )

    def interrupt_after_first_point(fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    over = {"noise": np.linspace(0, 1, 400), "learning_rate": np.linspace(0.1, 1, 250)}
    with pytest.raises(KeyboardInterrupt):
        sc.sweep(
            BASE, over, lambda s: {"noise_level": s.noise}, tmp_path, progress=interrupt_after_first_point
        )
    assert len(list(tmp_path.iterdir())) == 1
    assert len(built) < 4000


def test_batched_lookup_resumes_a_partly_stored_sweep(tmp_path, monkeypatch):
    def run(scenario):
        return {"square": scenario.noise**2}

    monkeypatch.setattr(points, "_LOOKUP_BATCH_SIZE", 7)
    sc.sweep(BASE, {"noise": range(0, 400, 4)}, run, tmp_path)
    inodes = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    fractions = []
    swept = sc.sweep(BASE, {"noise": range(400)}, run, tmp_path, progress=fractions.append)
    np.testing.assert_array_equal(swept.square, np.arange(400) ** 2)
    assert {path: path.stat().st_ino for path in inodes} == inodes
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_an_invalid_combination_outside_the_validated_sample_is_a_failed_point(monkeypatch):
    monkeypatch.setattr(grid, "_select_indices_to_validate", lambda shape: [])
    swept = sc.sweep(BASE, {"R0": [0.1, 5, 0.2]}, lambda scenario: {"value": 1.0})
    assert swept.failed.values.tolist() == [False, True, False]
    assert "At the point R0 = 5" in swept.failure[1].item()


@pytest.mark.parametrize("problem", [sc.Scenario(alpha=5), sc.Ensemble()])
def test_axis_values_are_those_that_the_problem_saves(problem):
    compared_count = 0
    for field, value in itertools.product(type(problem).model_fields, [1, 0.25, np.int64(2), math.inf]):
        try:
            expected = grid._serialize_field(problem.replace(**{field: value}), field)
        except sc.InputError:
            continue
        assert repr(grid.Grid(problem, {field: [value]}, lambda problem: {}, {}).values[field]) == repr(
            [expected]
        )
        compared_count += 1
    assert compared_count >= 8


def test_time_must_be_an_argument():
    with pytest.raises(sc.InputError, match="missing a required argument: 'time'"):
        sc.sweep(BASE, {"noise": [1]})
    with pytest.raises(sc.InputError, match="already has an axis `time`"):
        sc.sweep(BASE, {"time": [1, 2]})
