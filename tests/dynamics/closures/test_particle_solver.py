import numba
import numpy as np
import pytest
from checks import load_reference

import softcommittee as sc
from softcommittee.dynamics.closures.particle_solver import combine_runs
from softcommittee.runtime.errors import ComputationError

ERRORS = ("generalization_error", "training_error")
REFERENCE_CASES = load_reference("restricted-sets")["loose"]
FINE_SOLUTIONS = load_reference("particle-closures")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["large-alpha", "replica"])
@pytest.mark.parametrize(
    ("case", "times"), [(REFERENCE_CASES[0], [50]), (REFERENCE_CASES[1], range(200, 301, 5))], ids=["2", "20"]
)
def test_reference_values_are_within_two_combined_uncertainties(case, times, method):
    result = sc.predict(sc.Scenario(**case["scenario"]), list(times), method).mean("time")
    for name in ERRORS:
        expected, uncertainty = case[method][name]
        assert abs(result[name] - expected) <= 2 * np.hypot(uncertainty, result[f"{name}_sem"])


def test_uncertainty_combines_standard_error_and_distance_from_coarse_mean():
    coarse_runs, fine_runs = ([{"Q": np.array(value)} for value in values] for values in ([0, 2], [2, 8]))
    assert combine_runs(coarse_runs, fine_runs) == pytest.approx({"Q": 5, "Q_sem": np.hypot(3, 4)})


@pytest.mark.slow
@pytest.mark.parametrize("method", ["large-alpha", "replica"])
def test_uncertainty_is_calibrated_against_a_fine_solution(method):
    scenario = sc.Scenario(**FINE_SOLUTIONS["scenario"])
    expected = {name: np.array(values) for name, values in FINE_SOLUTIONS[method].items()}
    results = [sc.predict(scenario, FINE_SOLUTIONS["times"], method, seed=seed) for seed in range(8)]
    z_scores = np.abs(
        [
            (result[name] - expected[name]) / np.hypot(result[f"{name}_sem"], expected[f"{name}_sem"])
            for result in results
            for name in ERRORS
        ]
    )
    assert np.mean(z_scores < 2) >= 0.9
    # An exact standard error gives an RMS of 1. The uncertainty also includes a bound on the bias.
    assert np.sqrt(np.mean(z_scores**2)) > 0.5


@pytest.mark.slow
def test_solver_is_stable_as_node_covariances_become_singular():
    result = sc.predict(sc.Scenario(alpha=0.5, noise=0.6, learning_rate=1), [5, 10, 20], "large-alpha")
    assert np.all(np.diff(result.training_error) < 0)


@pytest.mark.slow
def test_seeded_result_is_independent_of_thread_count(monkeypatch):
    scenario = sc.Scenario(alpha=4)
    first, other = (sc.predict(scenario, [1], "large-alpha", seed=seed) for seed in (1, 2))
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    assert first.identical(sc.predict(scenario, [1], "large-alpha", seed=1))
    assert not first.equals(other)


@pytest.mark.slow
def test_unreachable_accuracy_raises_with_remedy():
    method = sc.methods.LargeAlpha(particles=128, most_particles=128)
    with pytest.raises(
        ComputationError, match=r"did not converge from time 2.*`accuracy` = 0.001.*`most_particles`"
    ):
        sc.predict(sc.Scenario(students=1, alpha=1, noise=0.3), [2], method, accuracy=1e-3)
