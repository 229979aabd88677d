import json
import pickle
import subprocess
import sys
import tomllib
from decimal import Decimal

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.model.components import Components
from softcommittee.model.features import FEATURES
from softcommittee.model.request import parse_output_times

DATA = np.random.default_rng(0).normal(size=(50, 6)) * np.arange(6) + 3

FEATURE_EXAMPLES = {
    "fixed set": "alpha = 2",
    "activations": "teacher_activation = 'ReLU'",
    "output weights": "teacher_outputs = [1, -2]",
    "trained outputs": "output_learning_rate = 0.1",
    "schedules": "weight_decay = [[0, 0.1], [10, 0]]",
    "rules": "rule = 'AdaTron'",
    "sign labels": "labels = 'sign'",
    "epochs": "alpha = 2\nsampling = 'epochs'",
    "batches": "batch = 8",
    "batch fraction": "alpha = 2\nbatch_fraction = 0.5",
    "binary inputs": "inputs = 'binary'",
    "structured inputs": "inputs = {power_law = 1.5}",
}


def round_trip_json(scenario):
    return sc.Scenario(**json.loads(scenario.model_dump_json(exclude_none=True)))


@pytest.mark.parametrize("feature", FEATURE_EXAMPLES)
def test_each_field_is_one_feature_and_survives_saving(feature):
    scenario = sc.Scenario(**tomllib.loads(FEATURE_EXAMPLES[feature]))
    used = {name for name in FEATURES if FEATURES[name].is_used_by(scenario)}
    assert used == {feature, "fresh examples" if scenario.fresh_examples else "fixed set"}
    copies = (
        round_trip_json(scenario),
        pickle.loads(pickle.dumps(scenario)),
        sc.Scenario(**scenario.model_dump()),
    )
    assert {scenario} == set(copies)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"activation": "rleu"}, "`activation` must be one of .*did you mean `relu`"),
        ({"rule": 3}, "`rule` must be one of"),
        ({"learning_rate": -1}, "`learning_rate` must be greater"),
        ({"learning_rate": True}, "`learning_rate` must be a number"),
        ({"learning_rate": float("nan")}, "`learning_rate` must be finite"),
        ({"learning_rate": [1, 2]}, r"\[time, value\] points"),
        ({"weight_decay": [[5, 1], [0, 1]]}, "in order of time"),
        ({"student_outputs": [1, 2, 3]}, "`student_outputs` must have 2 numbers"),
        ({"Q0": [[1, 0], [0]]}, "rows of equal length"),
        ({"R0": 2}, "No vectors have"),
        ({"batch_fraction": 0.5}, "finite `alpha`"),
        ({"alpha": 2, "batch": 2, "batch_fraction": 0.5}, "Remove one"),
        ({"inputs": {"spectrum": [1, -1]}}, "positive eigenvalues"),
        ({"inputs": {"covariance": [[1, 2], [0, 1]]}}, "symmetric"),
        ({"inputs": {"power_law": 1, "modes": 0}}, "`modes` must be"),
        ({"inputs": {"powerlaw": 1}}, "power_law"),
        ({"inputs": "digits.csv"}, "read_matrix"),
        ({"inputs": np.eye(5)}, "say which"),
        ({"inputs": np.where(DATA == DATA[3, 2], np.nan, DATA)}, r"entry \[3, 2\]"),
        ({"inputs": DATA, "alpha": 7}, "Keep `alpha` below 6.667"),
        ({"inputs": DATA, "students": 4}, "6 columns"),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(sc.InputError, match=message):
        sc.Scenario(**fields)


def test_a_saved_function_is_named_and_cannot_be_run():
    def build_scaled_function(factor):
        return lambda x: factor * x

    scenario = sc.Scenario(activation=build_scaled_function(2), rule=max, learning_rate=abs, inputs=DATA)
    saved = round_trip_json(scenario)
    assert saved.model_dump_json() == scenario.model_dump_json()
    assert saved == round_trip_json(scenario.replace(activation=build_scaled_function(2)))
    assert saved != round_trip_json(scenario.replace(activation=build_scaled_function(3)))
    for use in (
        lambda s: Components(s).activation,
        lambda s: Components(s).rule,
        lambda s: s.schedule("learning_rate"),
    ):
        with pytest.raises(sc.InputError, match="Supply it again"):
            use(saved)


def test_points_are_joined_and_a_repeated_time_jumps():
    schedule = sc.Scenario(learning_rate=[(10, 1), (20, 3), (20, 0.5)]).schedule("learning_rate")
    np.testing.assert_allclose(schedule([0, 15, 20 - 1e-9, 20, 99]), [1, 2, 3, 0.5, 0.5])
    assert (schedule.breakpoints, schedule.constant) == ((10, 20), None)
    assert sc.Scenario().schedule("learning_rate").constant == 0.5


@pytest.mark.parametrize("function", [lambda t: 1 / t, lambda t: t - 1, lambda t: None, lambda: 1])
def test_a_bad_schedule_names_the_time(function):
    with pytest.raises(sc.InputError, match=r"`weight_decay` .* at time 0"):
        sc.Scenario(weight_decay=function).schedule("weight_decay")([0, 2])


def test_inputs_have_mean_variance_one():
    inputs = sc.Scenario(inputs={"covariance": [[2, 1], [1, 2]]}).inputs
    np.testing.assert_allclose(inputs.eigenvalues(), [1.5, 0.5])
    np.testing.assert_allclose(inputs.eigenvalues(3), np.array([9, 9, 3]) / 7)
    data = sc.Scenario(inputs=DATA).inputs
    covariance = data.compute_overlaps(np.eye(6), np.eye(6))
    np.testing.assert_allclose(covariance, 6 * np.cov(DATA.T) / np.cov(DATA.T).trace(), atol=1e-12)
    assert (len(data.get_training_rows()), len(data.get_test_rows())) == (40, 10)


def test_a_measured_state_becomes_a_start():
    scenario = sc.Scenario(noise=0.1)
    uninterrupted = sc.predict(scenario, [10, 30])
    resumed = sc.predict(scenario.starting_at(uninterrupted.isel(time=0)), [20])
    np.testing.assert_allclose(resumed.Q[0], uninterrupted.Q[1], atol=1e-6)
    assert scenario.starting_at({"Q": (1 - 1e-7) * np.eye(2), "R": np.eye(2)}).Q0[0][0] == pytest.approx(1)
    with pytest.raises(sc.InputError, match="Choose a trial and a time"):
        scenario.starting_at(uninterrupted)


def test_a_wide_data_matrix_needs_only_its_gram_matrix():
    rng = np.random.default_rng(0)
    data = sc.Scenario(inputs=rng.normal(size=(10, 2**18))).inputs  # Σ would take 550 GB
    singular_values = np.linalg.svd(data.rows, compute_uv=False)[::-1]
    np.testing.assert_allclose(data.eigenvalues()[-10:], singular_values**2 / 10, atol=1e-6)
    assert data.eigenvalues().mean() == pytest.approx(1)
    weights = rng.normal(size=(3, 2, 2**18))
    expected = [np.cov(state @ data.rows.T, bias=True) for state in weights]
    np.testing.assert_allclose(data.compute_overlaps(weights, weights), expected, rtol=1e-9)


@pytest.mark.parametrize(("K", "M"), [(3, 3), (4, 2), (3, 1), (2, 5), (7, 3), (1, 4), (300, 1), (2, 400)])
def test_the_default_start_distinguishes_all_units(K, M):
    R0 = sc.Scenario(students=K, teachers=M).overlaps().R
    assert np.unique(R0, axis=0).shape == np.unique(R0, axis=1).shape == (K, M)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"alpha": 2}, "fixed training set"), ({"inputs": {"spectrum": [4, 1]}}, "eigenvectors")],
)
def test_a_later_state_is_refused_where_overlaps_do_not_determine_the_future(fields, cause):
    scenario = sc.Scenario(**fields)
    runs = sc.simulate(scenario, [0, 2], dimension=100, trials=1, start="random").isel(trial=0)
    np.testing.assert_allclose(scenario.starting_at(runs.sel(time=0)).R0, runs.R[0])
    with pytest.raises(sc.InputError, match=f"at time 2.*{cause}"):
        scenario.starting_at(runs.sel(time=2))
    with pytest.raises(sc.InputError, match=f"at an unknown time.*{cause}"):
        scenario.starting_at(runs.sel(time=2, drop=True))


def test_a_state_from_fresh_examples_can_start_a_fixed_set():
    state = sc.predict(sc.Scenario(), [5]).isel(time=0)
    np.testing.assert_allclose(sc.Scenario(alpha=2).starting_at(state).R0, state.R)


@pytest.mark.parametrize("end", ["0.7", "0.3", "1.1", "4.35", "7e-5", "123.456"])
def test_default_output_times_equal_their_decimal_literals(end):
    assert parse_output_times(float(end)).tolist() == [
        float(Decimal(end) * index / 100) for index in range(101)
    ]


def test_stating_a_scenario_imports_nothing_heavy():
    code = "import sys, softcommittee.model.scenario; print({'numba', 'scipy', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
