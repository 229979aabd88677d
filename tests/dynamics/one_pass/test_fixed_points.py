import math

import numpy as np
import pytest

import softcommittee as sc


@pytest.mark.parametrize("K", [2, 3, 6])
def test_plateau_matches_saad_and_solla_at_small_learning_rate(K):
    rate = 1e-4
    plateau = sc.fixed_points(sc.Scenario(students=K, learning_rate=rate)).sel(point="plateau")
    np.testing.assert_allclose(plateau.Q, 1 / (2 * K - 1), rtol=5e-3)
    np.testing.assert_allclose(plateau.R, 1 / math.sqrt(K * (2 * K - 1)), rtol=1e-3)
    expected_error = K / math.pi * (math.pi / 6 - K * math.asin(1 / (2 * K)))
    assert plateau.generalization_error == pytest.approx(expected_error, rel=1e-3)
    # The (K - 1)² unstable modes are those that break the permutation symmetry.
    escape_rate = 2 * rate * K / (math.pi * math.sqrt(2 * K - 1) * (2 * K + 1) ** 1.5)
    np.testing.assert_allclose(plateau.eigenvalue[: (K - 1) ** 2], escape_rate, rtol=2e-3)
    assert plateau.eigenvalue[(K - 1) ** 2] < 1e-3 * escape_rate


def test_single_erf_unit_eigenvalues_match_biehl_and_schwarze():
    rate, critical_rate = 1.3, math.pi * math.sqrt(5 / 3)
    scenario = sc.Scenario(students=1, learning_rate=rate)
    expected = [
        -2 * rate / (3**1.5 * math.pi),
        4 * rate / (math.sqrt(3) * math.pi) * (rate / critical_rate - 1),
    ]
    np.testing.assert_allclose(sc.fixed_points(scenario).eigenvalue.sel(point="optimum"), expected, rtol=1e-7)
    assert sc.largest_learning_rate(scenario) == pytest.approx(critical_rate, rel=1e-7)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"students": 1, "activation": "linear"}, 2),
        ({"students": 1, "activation": "linear", "inputs": {"spectrum": [9, 1]}}, 2),
        ({"students": 3, "activation": "linear", "student_outputs": [1, 2, -1]}, 2 / 6),
        ({"students": 1, "activation": "relu", "noise": 0.5, "weight_decay": 1}, 2),
    ],
)
def test_largest_learning_rate_matches_closed_form(fields, expected):
    assert sc.largest_learning_rate(sc.Scenario(**fields)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"students": 5},
        {"activation": "relu"},
        {"T": [[1, 0.3], [0.3, 2]], "teacher_outputs": [1, -1]},
        {"students": 3, "teachers": 2},
    ],
)
def test_learning_converges_just_below_the_largest_rate_and_not_above(fields):
    scenario = sc.Scenario(**fields)
    largest, optimum = sc.largest_learning_rate(scenario), sc.fixed_points(scenario).sel(point="optimum")
    perturbed = scenario.replace(Q0=optimum.Q.values + 1e-5 * np.eye(scenario.K), R0=optimum.R.values)
    for factor in (0.998, 1.002):
        error = sc.predict(perturbed.replace(learning_rate=factor * largest), [300, 600]).generalization_error
        assert (error[1] > error[0]) == (factor > 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"learning_rate": 1, "noise": 0.3, "weight_decay": 0.005},
        {"activation": "relu", "noise": 0.2},
        {"noise": 0.1, "output_learning_rate": 0.5},
    ],
)
def test_eigenvalues_match_escape_and_convergence_rates(fields):
    scenario = sc.Scenario(**fields)
    points = sc.fixed_points(scenario)
    plateau, optimum = points.sel(point="plateau"), points.sel(point="optimum")
    escape_rate, slowest_eigenvalue = float(plateau.eigenvalue[0]), float(optimum.eigenvalue[0])
    assert slowest_eigenvalue < 0 < escape_rate

    perturbed_plateau = scenario.starting_at(plateau).replace(R0=plateau.R.values + 1e-6 * np.eye(2))
    times = [6 / escape_rate, 7 / escape_rate, 20 / escape_rate - 30 / slowest_eigenvalue]
    curve = sc.predict(perturbed_plateau, times, accuracy=1e-7)
    specialization = (curve.R[:, 0, 0] - curve.R[:, 0, 1]).values
    assert math.log(specialization[1] / specialization[0]) == pytest.approx(1, rel=0.01)
    np.testing.assert_allclose(curve.generalization_error[0], plateau.generalization_error, rtol=1e-4)
    np.testing.assert_allclose(curve.Q[-1], optimum.Q, atol=1e-7)
    np.testing.assert_allclose(curve.R[-1], optimum.R, atol=1e-7)

    perturbed_optimum = scenario.replace(Q0=optimum.Q.values + np.diag([0.1, 0.02]), R0=optimum.R.values)
    late_curve = sc.predict(
        perturbed_optimum, [-9 / slowest_eigenvalue, -10 / slowest_eigenvalue], accuracy=1e-7
    )
    distance = np.abs(late_curve.R - optimum.R).max(["i", "n"]).values
    assert math.log(distance[0] / distance[1]) == pytest.approx(1, rel=0.05)


def test_missing_fixed_point_is_nan_or_an_error(tmp_path):
    points = sc.fixed_points(sc.Scenario(learning_rate=30))
    assert points.generalization_error.sel(point="plateau").isnull()
    assert points.eigenvalue.sel(point="optimum")[0] > 0
    sc.save(points, tmp_path / "points.nc")
    assert sc.load(tmp_path / "points.nc").identical(points)
    with pytest.raises(sc.ComputationError, match="does not converge"):
        sc.fixed_points(sc.Scenario(learning_rate=30, noise=0.1))
    with pytest.raises(sc.ComputationError, match="No student was found"):
        sc.largest_learning_rate(sc.Scenario(students=2, teachers=3))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"alpha": 5}, "`alpha`"),
        ({"learning_rate": [(0, 1), (1, 0)]}, "schedule"),
        ({"rule": "hebbian"}, "`rule`"),
        ({"labels": "sign"}, "sign `labels`"),
        ({"learning_rate": 0}, "must be positive"),
        ({"teacher_activation": "relu"}, "`teacher_activation`"),
        ({"inputs": {"power_law": 1}}, "8 distinct"),
        ({"students": 60}, "too many"),
    ],
)
def test_uncovered_scenario_is_rejected(fields, message):
    with pytest.raises(sc.InputError, match=message):
        sc.fixed_points(sc.Scenario(**fields))
