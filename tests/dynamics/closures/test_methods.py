"""The requirements common to all five theories."""

import subprocess
import sys

import numpy as np
import pytest
from checks import assert_agrees, draw_scenarios, summarize_trials
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

import softcommittee as sc
from softcommittee.runtime.errors import InputError

ERRORS = ("generalization_error", "training_error")
NAMES = ["local-gaussian", "replica-gaussian", "mixture", "large-alpha", "replica"]
every_method = pytest.mark.parametrize(
    "method", [*NAMES[:2], *(pytest.param(name, marks=pytest.mark.slow) for name in NAMES[2:])]
)


def get_sem(result, name):
    return result.get(f"{name}_sem", 0.0)


def assert_valid(result, scenario):
    for name in ERRORS:
        assert np.all(np.isfinite(result[name]))
    # The solver clips the training error at 0, so only a positive value is evidence.
    assert np.all(result.training_error > 0)
    for Q, R in zip(result.Q.values, result.R.values, strict=True):
        assert np.linalg.eigvalsh(np.block([[Q, R], [R.T, scenario.overlaps().T]])).min() > -1e-8


@pytest.fixture(scope="module")
def assert_matches_simulation():
    """An assertion that simulates each case once, for all methods."""
    simulations = {}

    def assert_matches(result, fields, trials):
        key = repr((fields, result.time.values, trials))
        if key not in simulations:
            simulations[key] = sc.simulate(sc.Scenario(**fields), result.time.values, 500, trials)
        for name in (*ERRORS, "Q", "R"):
            assert_agrees(
                result[name], *summarize_trials(simulations[key][name]), get_sem(result, name), allowance=0.02
            )

    return assert_matches


def choose_teacher_fields(method, two_teacher_fields):
    """Return `two_teacher_fields` for a Gaussian method, and one teacher for the costlier methods.

    All methods share the quadrature over the teachers, and one teacher needs a tenth of the nodes.
    """
    return two_teacher_fields if "gaussian" in method else {"students": 2, "teachers": 1, "T": 0.7}


@every_method
def test_distance_from_one_pass_scales_as_one_over_alpha(method):
    scenario = sc.Scenario(
        noise=0.2, weight_decay=0.02, **choose_teacher_fields(method, {"T": [[1, 0.3], [0.3, 0.7]]})
    )
    one_pass = sc.predict(scenario, [1, 2])
    alpha_10, alpha_100, limit = (
        sc.predict(scenario.replace(alpha=alpha), [1, 2], method) for alpha in (10, 100, 1e6)
    )
    for name in ERRORS:
        expected_distance = (alpha_10[name] - one_pass[name]) / 10
        assert_agrees(
            alpha_100[name] - one_pass[name], expected_distance, get_sem(alpha_100, name), allowance=0.2
        )
        assert_agrees(limit[name], one_pass[name], get_sem(limit, name), allowance=1e-3)
    # The overlaps' tolerance is absolute: a finite mixture is not exactly Gaussian even for fresh examples.
    for name in ("Q", "R"):
        assert np.all(abs(limit[name] - one_pass[name]) <= 3e-4 + 4 * get_sem(limit, name))


@every_method
@pytest.mark.parametrize(
    "fields",
    [
        {
            "learning_rate": [(0, 1), (3, 1), (3, 0.2)],
            "weight_decay": [(0, 0), (6, 0.1)],
            "noise": 0.2,
            "students": 2,
            "teachers": 1,
        },
        {"student_outputs": [1.5, -0.5], "teacher_outputs": [-1, 0.7]},
        {"students": 3, "teachers": 2, "T": [[1, -0.4], [-0.4, 1.5]], "weight_decay": 0.05},
    ],
    ids=["schedules", "output weights", "three students"],
)
def test_large_training_set_agrees_with_simulation(method, fields, assert_matches_simulation):
    fields = fields | {"alpha": 20}
    assert_matches_simulation(sc.predict(sc.Scenario(**fields), [2, 6], method), fields, trials=24)


@every_method
@pytest.mark.parametrize(
    "fields",
    [
        {"Q0": 0},
        {"Q0": 0, "students": 3, "teachers": 1, "noise": 0.2},
        {"Q0": [[1, 1, 0], [1, 1, 0], [0, 0, 0.5]], "students": 3, "teachers": 2},
        {"Q0": 0.25, "R0": 0.5},
        {"Q0": 1, "R0": 1, "noise": 0.3},
        {"T": [[1, 1], [1, 1]]},
        {"T": 0, "noise": 0.3},
    ],
    ids=str,
)
def test_singular_initial_states_agree_with_simulation(method, fields, assert_matches_simulation):
    fields = fields | {"alpha": 20}
    assert_matches_simulation(sc.predict(sc.Scenario(**fields), [1, 4], method), fields, trials=16)


@every_method
@pytest.mark.parametrize(
    ("fields", "times"),
    [({"Q0": 1, "R0": 1}, [0, 1, 3]), ({"learning_rate": 0}, [0, 1, 3]), ({}, 0)],
    ids=str,
)
def test_state_is_constant_without_updates(method, fields, times):
    scenario = sc.Scenario(alpha=5, **fields)
    result, initial = sc.predict(scenario, times, method), sc.predict(scenario.replace(alpha=np.inf), [0])
    for name in (*ERRORS, "Q", "R"):
        assert_agrees(result[name], initial[name], get_sem(result, name), allowance=1e-3)


@every_method
def test_large_learning_rate_gives_errors_close_to_one_pass(method):
    """At η = 100 the units saturate, and the generalization error hardly depends on α."""
    scenario = sc.Scenario(alpha=5, learning_rate=100)
    result = sc.predict(scenario, [0.5, 2], method)
    assert_valid(result, scenario)
    expected = sc.predict(scenario.replace(alpha=np.inf), [0.5, 2]).generalization_error
    assert_agrees(
        result.generalization_error, expected, get_sem(result, "generalization_error"), allowance=0.02
    )


@pytest.mark.parametrize("method", NAMES)
@pytest.mark.parametrize("fields", [{"alpha": 5, "learning_rate": 1e6}, {"alpha": 1e-6}], ids=str)
def test_extreme_rates_are_refused_with_remedy(method, fields):
    with pytest.raises(InputError, match=r"at most 30000 relaxation times.*`learning_rate`.*`alpha`.*`dmft`"):
        sc.predict(sc.Scenario(**fields), 2, method)


@pytest.mark.slow
@pytest.mark.parametrize("method", [*NAMES[:2], sc.methods.Mixture(components=3), *NAMES[3:]], ids=NAMES)
def test_students_merged_by_weight_decay_agree_with_simulation(method, assert_matches_simulation):
    fields = {"alpha": 20, "weight_decay": 0.5, "R0": [[0.2, 0.05], [0, 0.1]]}
    result = sc.predict(sc.Scenario(**fields), [40], method)
    assert np.ptp(result.Q.values) < 1e-6
    assert_matches_simulation(result, fields, trials=16)


@every_method
@settings(max_examples=6)
@given(draw_scenarios(st.floats(2, 100), max_units=2))
def test_random_scenarios_give_valid_curves(method, scenario):
    assert_valid(sc.predict(scenario, [0, 1, 3], method), scenario)


@every_method
def test_fields_are_a_sample_of_the_training_set(method):
    scenario = sc.Scenario(alpha=3, noise=0.3, **choose_teacher_fields(method, {}))
    result = sc.predict(scenario, [0, 6], method, record="fields")
    label = erf(result.y / np.sqrt(2)).sum("n") + result.z
    losses = (erf(result.x / np.sqrt(2)).sum("i") - label) ** 2 / 2
    # Examples that share a value of (y, z) are not independent.
    sem = losses.std("example") / np.sqrt(len(np.unique(np.abs(result.z))))
    assert_agrees(result.training_error, losses.mean("example"), sem, allowance=0)
    np.testing.assert_allclose(np.cov(result.x[0].T), result.Q[0], atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("method", NAMES[1:])
def test_symmetric_initial_state_never_specializes(method):
    scenario = sc.Scenario(alpha=200, learning_rate=1, Q0=[[0.4, 0], [0, 0.6]], R0=0)
    R = sc.predict(scenario, [300], method, accuracy=0.1).R.values
    assert np.ptp(R, axis=-1).max() < 1e-12


@pytest.mark.parametrize("method", NAMES)
def test_exceeded_limits_are_refused_with_dmft_as_remedy(method):
    with pytest.raises(InputError, match=r"more than 8 teachers.*`dmft`"):
        sc.predict(sc.Scenario(students=2, teachers=9, alpha=5), 1, method)
    with pytest.raises(InputError, match=r"at most \d+ relaxation times.*`dmft`"):
        sc.predict(sc.Scenario(alpha=5), 1e6, method)
    with pytest.raises(InputError, match=r"other than erf.*`dmft`"):
        sc.predict(sc.Scenario(alpha=5, activation="relu"), 1, method)
    if "gaussian" not in method:
        with pytest.raises(InputError, match=r"more than 3 students \(`students` = 4\).*`dmft`"):
            sc.predict(sc.Scenario(students=4, alpha=5), 1, method)


@pytest.mark.slow
def test_compare_command_plots_every_method_and_simulation(tmp_path):
    figure_path = tmp_path / "all.svg"
    flags = ["--alpha", "2", "--time", "5", "--students", "1", "--dimension", "200"]
    flags += ["--method", "all", "--plot", figure_path]
    process = subprocess.run(
        [sys.executable, "-m", "softcommittee", "compare", *flags], capture_output=True, check=True
    )
    assert b"`one-pass` is left out" in process.stderr
    for label in (*NAMES, "dmft", "simulation, N = 200"):
        assert f"<!-- {label} -->" in figure_path.read_text("utf-8")
