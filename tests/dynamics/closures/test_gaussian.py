import numpy as np
import pytest
from checks import assert_agrees, draw_scenarios, load_reference, summarize_trials
from hypothesis import given, settings
from hypothesis import strategies as st

import softcommittee as sc
from softcommittee.dynamics.closures import deterministic_solver
from softcommittee.runtime.errors import ComputationError

ERRORS = ("generalization_error", "training_error")
CASES = load_reference("restricted-sets")["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_curves_match_reference_values(case):
    result = sc.predict(sc.Scenario(**case["scenario"]), case["times"], case["method"])
    for name in ERRORS:
        np.testing.assert_allclose(result[name], case[name], rtol=1e-3)
    for name in ("Q", "R"):
        np.testing.assert_allclose(result[name], case[name], atol=1e-3)


def test_finest_accuracy_is_reached():
    case = CASES[1]
    result = sc.predict(sc.Scenario(**case["scenario"]), case["times"], "local-gaussian", accuracy=1e-6)
    for name in ERRORS:
        np.testing.assert_allclose(result[name], case[name], rtol=1e-6)


@pytest.mark.slow
@settings(max_examples=10)
@given(draw_scenarios(st.just(np.inf)))
def test_fresh_examples_give_the_one_pass_theory(scenario):
    result, expected = (sc.predict(scenario, [1, 5], method) for method in ("local-gaussian", "one-pass"))
    for name in (*ERRORS, "Q", "R"):
        np.testing.assert_allclose(result[name], expected[name], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("fields", [{"students": 1, "learning_rate": 1}, {"T": 0}, {"Q0": 1, "R0": 1}])
def test_errors_converge_to_rounding_level(fields):
    result = sc.predict(sc.Scenario(alpha=50, **fields), [400, 600], "local-gaussian")
    for name in ERRORS:
        np.testing.assert_array_less(result[name], 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("teachers", [2, 5])
def test_symmetric_initial_state_never_specializes(teachers):
    scenario = sc.Scenario(teachers=teachers, alpha=200, learning_rate=1, Q0=[[0.4, 0], [0, 0.6]], R0=0)
    R = sc.predict(scenario, [1500], "local-gaussian", accuracy=1e-2).R.values
    assert np.ptp(R, axis=-1).max() < 1e-12


@pytest.mark.slow
def test_eight_inequivalent_teachers_agree_with_simulation():
    R0 = np.random.default_rng(0).uniform(0, 0.2, size=(2, 8))
    scenario = sc.Scenario(teachers=8, alpha=20, R0=R0, noise=0.1)
    result, simulated = (
        sc.predict(scenario, [2, 10], "local-gaussian"),
        sc.simulate(scenario, [2, 10], 500, 16),
    )
    for name in (*ERRORS, "Q", "R"):
        assert_agrees(result[name], *summarize_trials(simulated[name]), allowance=0.02)


def test_stalled_refinement_stops_early(monkeypatch):
    comparisons = []
    monkeypatch.setattr(
        deterministic_solver, "_compute_difference", lambda *curves: comparisons.append(curves) or np.ones(1)
    )
    with pytest.raises(ComputationError, match="did not converge"):
        sc.predict(sc.Scenario(alpha=2), [1], "local-gaussian")
    assert len(comparisons) == 4


def test_unreachable_accuracy_raises_with_remedy():
    method = sc.methods.LocalGaussian(most_nodes=500)
    with pytest.raises(
        ComputationError, match=r"did not converge from time \d+.*`accuracy` = 0.001.*`most_nodes`"
    ):
        sc.predict(sc.Scenario(alpha=0.5, learning_rate=1), 100, method)
