import numpy as np
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.interface.plots.series import build_series
from softcommittee.studies.trials import average_matched_trials

TIMES = [0, 20, 300]


@pytest.fixture(scope="module")
def pair():
    scenario = sc.Scenario(learning_rate=1, noise=0.1)
    return sc.predict(scenario, TIMES), sc.simulate(scenario, TIMES, dimension=1000, trials=12)


def test_the_statistics_are_those_of_the_trials(pair):
    theory, runs = pair
    comparison = sc.compare(theory, runs)
    last = comparison.generalization_error.sel(time=300).to_series()
    values = runs.generalization_error.sel(time=300).values
    sem = values.std(ddof=1) / np.sqrt(12)
    assert last.simulation_sem == pytest.approx(sem)
    assert last.deviation == pytest.approx((last.theory - values.mean()) / sem, rel=1e-4)
    assert abs(comparison.R.sel(statistic="deviation")).max() < 5
    assert "note" not in comparison.attrs


def test_units_are_matched_before_averaging(pair):
    theory, runs = pair
    swapped = runs.isel(trial=slice(5), i=[1, 0], k=[1, 0])
    mixed = xr.concat([swapped, runs.isel(trial=slice(5, None))], "trial")
    assert abs(mixed.R.mean("trial") - theory.R).max() > 0.3
    assert abs(sc.compare(theory, mixed).R.sel(statistic="difference")).max() < 0.03


def test_trials_are_aligned_even_if_the_theory_never_specializes():
    scenario = sc.Scenario(learning_rate=1, R0=0.0)
    R = sc.compare(sc.predict(scenario, [1000]), sc.simulate(scenario, [1000], dimension=200, trials=8)).R
    np.testing.assert_allclose(R.sel(statistic="simulation")[0], np.eye(2), atol=0.01)


def test_a_weak_asymmetry_is_reported():
    scenario = sc.Scenario(R0=[[0.01, 0], [0, 0]])
    comparison = sc.compare(sc.predict(scenario, [1]), sc.simulate(scenario, [1], dimension=400, trials=2))
    assert "is below 3/√N = 0.15" in comparison.attrs["note"]


@pytest.mark.parametrize(("fields", "time"), [({"Q0": 0}, 5), ({"learning_rate": 0}, 5), ({}, 0)])
def test_no_asymmetry_note_where_fluctuations_have_no_effect(fields, time):
    scenario = sc.Scenario(**fields)
    assert "note" not in sc.compare(sc.predict(scenario, time), sc.simulate(scenario, time, 100, 2)).attrs


def test_swapped_arguments_and_disjoint_times_are_refused(pair):
    theory, runs = pair
    with pytest.raises(sc.InputError, match="in this order"):
        sc.compare(runs, theory)
    with pytest.raises(sc.InputError, match="kind 'comparison'"):
        sc.compare(sc.compare(theory, runs), runs)
    with pytest.raises(sc.InputError, match="with the axis `trial`"):
        sc.compare(theory, runs.isel(trial=0))
    with pytest.raises(sc.InputError, match="share no output time"):
        sc.compare(theory.isel(time=[1]), runs.isel(time=[2]))


def compare_scenario(scenario, time, dimension=400, trials=8, **options):
    return sc.compare(sc.predict(scenario, time), sc.simulate(scenario, time, dimension, trials, **options))


@pytest.mark.parametrize(
    "fields",
    [
        {"teachers": 1, "R0": [[0], [0.4]]},
        {"R0": [[0, 0], [0.3, 0.3]]},
        {"teachers": 1, "R0": 0, "student_outputs": [0.3, 1]},
        {"teachers": 1, "R0": 0, "Q0": [[4, 0], [0, 0.1]]},
        {"students": 1, "teachers": 2, "R0": [[0, 0.4]]},
        {"R0": 0},
    ],
)
def test_units_that_have_not_specialized_by_chance_keep_their_labels(fields):
    scenario = sc.Scenario(**fields)
    theory, runs = sc.predict(scenario, [0, 2]), sc.simulate(scenario, [0, 2], 1000, 8)
    comparison = sc.compare(theory, runs)
    for name in "QR":
        np.testing.assert_allclose(comparison[name].sel(statistic="simulation"), runs[name].mean("trial"))
    np.testing.assert_allclose(build_series([theory, runs], None)[1].mean.R, runs.R.mean("trial"))


@pytest.mark.parametrize(
    ("fields", "start", "is_matched"),
    [
        ({}, "exact", False),
        ({}, "random", True),
        ({"R0": 0.01}, "exact", True),
        ({"R0": 0, "student_outputs": [1, 2], "teacher_outputs": [1, 2]}, "exact", False),
        ({"Q0": [[0.5, 0], [0, 0.6]], "T": [[1, 0], [0, 2]]}, "random", False),
        ({"R0": 0, "student_outputs": [1, 2]}, "exact", True),
    ],
)
def test_opposite_trials_are_matched_only_among_indistinguishable_units(fields, start, is_matched):
    runs = sc.simulate(sc.Scenario(**fields), [0, 0.01], 10_000, 3, start)
    runs.R[:, 1] = np.array([np.eye(2), np.eye(2), np.eye(2)[::-1]])
    mean = average_matched_trials(runs).R
    np.testing.assert_allclose(mean[1], np.eye(2) if is_matched else runs.R[:, 1].mean("trial"))
    np.testing.assert_allclose(mean[0], runs.R[:, 0].mean("trial"))


def test_two_time_correlations_follow_the_labels_at_both_times():
    runs = sc.simulate(sc.Scenario(R0=0, T=[[1, 0], [0, 2]]), [0, 1], 200, 3, record="correlation")
    runs.R[:, 1] = np.array([np.eye(2), np.eye(2), np.eye(2)[::-1]])
    expected = runs.correlation.values.copy()
    expected[2, 1] = expected[2, 1, :, ::-1].copy()
    expected[2, :, 1] = expected[2, :, 1, :, ::-1].copy()
    np.testing.assert_allclose(average_matched_trials(runs).correlation, expected.mean(axis=0))


def test_extrapolation_keeps_the_labels_of_distinct_students():
    scenario = sc.Scenario(teachers=1, R0=[[0], [0.4]])
    runs = sc.sweep(scenario, {"dimension": [500, 2000]}, sc.simulate, time=[2])
    np.testing.assert_allclose(sc.extrapolate(runs).R, sc.predict(scenario, [2]).R, atol=0.02)


@pytest.mark.parametrize(
    "fields",
    [
        {"noise": 0.2},
        {"students": 3},
        {"learning_rate": [(0, 1), (100, 1), (100, 0.5)]},
        {"R0": 0.1},
        {"teacher_outputs": [1, 2]},
        {"inputs": {"spectrum": [4, 1]}},
        {"inputs": "binary"},
    ],
)
def test_different_scenarios_are_refused(pair, fields):
    theory = sc.predict(sc.Scenario(learning_rate=1, noise=0.1).replace(**fields), TIMES)
    with pytest.raises(sc.InputError, match=f"different scenarios: `{next(iter(fields))}`"):
        sc.compare(theory, pair[1])


def test_equivalent_scenarios_are_accepted(pair):
    scenario = sc.Scenario(
        learning_rate=[(0, 1), (400, 1), (500, 0)],
        noise=0.1,
        teachers=2,
        Q0=[[0.5, 0], [0, 0.5]],
        R0=0.2 * 0.5**0.5,
        teacher_activation="erf",
        student_outputs=[1, 1],
        inputs={"spectrum": [3, 3]},
    )
    theory = sc.predict(scenario, TIMES)
    np.testing.assert_allclose(sc.compare(theory, pair[1]).R[..., 0], pair[0].R, atol=1e-4)
    assert [series.label for series in build_series([theory, pair[1]], None)] == [
        "one-pass",
        "simulation, N = 1000",
    ]


def test_sweep_points_are_compared_by_their_own_scenarios():
    scenario = sc.Scenario(students=1, activation="linear")
    theory = sc.predict(scenario.replace(learning_rate=0.2), [5])
    runs = sc.sweep(scenario, {"learning_rate": [0.2, 0.5, 50]}, sc.simulate, time=[5], dimension=200)
    assert "note" not in sc.compare(theory, runs.sel(learning_rate=0.2)).attrs
    for selection, message in [
        (runs.sel(learning_rate=0.5), "0.2 in `theory` and 0.5 in `runs`"),
        (runs.sel(learning_rate=50), "failed.*diverged"),
        (runs.sel(learning_rate=0.2, drop=True), "lost that coordinate"),
    ]:
        with pytest.raises(sc.InputError, match=message):
            sc.compare(theory, selection)


def test_a_theory_can_start_at_a_random_trial():
    scenario = sc.Scenario()
    runs = sc.simulate(scenario, [0, 2], 10_000, 1, "random")
    theory = sc.predict(scenario.starting_at(runs.isel(trial=0, time=0)), [0, 2])
    comparison = sc.compare(theory, runs)
    assert abs(comparison.R.sel(statistic="difference")).max() < 0.02
    assert "random weights" not in comparison.attrs["note"]
    assert "random weights" in sc.compare(theory, runs.sel(time=[2])).attrs["note"]
    with pytest.raises(sc.InputError, match="`Q0`"):
        sc.compare(sc.predict(scenario.replace(Q0=1), [2]), runs)


@pytest.mark.parametrize(
    ("fields", "dimension", "expected"),
    [
        ({"batch": 500}, 1000, "`batch` far below N; got 500"),
        ({"inputs": {"power_law": 1.5, "modes": 200}}, 200, "eigenvalues of `inputs` dominate"),
        ({"inputs": np.random.default_rng(0).normal(size=(150, 100))}, 100, "150 rows, so they repeat"),
        ({"students": 8}, 40, "`students` + `teachers` is 16"),
    ],
)
def test_finite_size_causes_are_named(fields, dimension, expected):
    assert expected in compare_scenario(sc.Scenario(**fields), [2], dimension).attrs["note"]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("one-pass", "N → ∞"),
        ("dmft", "N → ∞"),
        ("large-alpha", "is an approximation"),
        ("user-method", "may be an approximation"),
    ],
)
@pytest.mark.parametrize("trial_count", [1, 2, 12])
def test_a_large_deviation_is_reported(pair, method, expected, trial_count):
    theory = pair[0].assign(generalization_error=2 * pair[0].generalization_error).assign_attrs(method=method)
    deviation, cause = sc.compare(theory, pair[1].isel(trial=slice(trial_count))).attrs["note"].splitlines()
    assert "`generalization_error`" in deviation
    assert expected in cause


@pytest.mark.parametrize(
    ("fields", "time"),
    [
        (
            {"students": 4, "teachers": 2, "R0": 0.14, "teacher_outputs": 4, "student_outputs": 0.5}
            | {"learning_rate": 0.05, "output_learning_rate": 0.05, "noise": 0.01},
            1e4,
        ),
        ({"R0": 0, "learning_rate": 1}, 1000),
        ({"students": 1, "activation": "quadratic", "R0": 0, "learning_rate": 0.02}, 200),
    ],
    ids=["surplus students", "no specialization", "sign"],
)
def test_a_symmetry_that_only_the_trials_broke_is_reported(fields, time):
    scenario = sc.Scenario(**fields)
    assert "the trials broke" in compare_scenario(scenario, [time], trials=4).attrs["note"]
    assert "the trials broke" not in compare_scenario(scenario, [1], trials=4).attrs.get("note", "")


def test_output_times_that_differ_by_rounding_are_compared():
    scenario = sc.Scenario(students=1, activation="linear")
    theory = sc.predict(scenario, np.linspace(0, 10, 101))
    comparison = sc.compare(theory, sc.simulate(scenario, 10, dimension=50, trials=2))
    np.testing.assert_array_equal(comparison.time, theory.time)
