import math

import numpy as np
import pytest

import softcommittee as sc


def make_small_scenario(scale, **fields):
    """Build a student parallel to the teacher, on the unstable direction of the origin."""
    return sc.Scenario(
        students=1, Q0=scale**2, R0=scale, student_outputs=scale, output_learning_rate=0.5, **fields
    )


@pytest.mark.parametrize("scale", [1e-10, 1e-15])
@pytest.mark.parametrize("rate", [0.5, lambda t: 0.5])
def test_theory_follows_exponential_growth_from_the_origin(scale, rate):
    # dR/dt = η c v and dv/dt = η c R, with c = g'(0) E[g'(y)] = √2/π.
    growth = 1e-5 / scale
    time = math.log(growth) / (0.5 * math.sqrt(2) / math.pi)
    result = sc.predict(make_small_scenario(scale, learning_rate=rate), [time])
    assert result.R.item() == pytest.approx(1e-5, rel=1e-6)


def test_small_quadratic_student_grows_exponentially():
    # dR/dt = 2η E[x y³] = 6η R.
    result = sc.predict(
        sc.Scenario(students=1, activation="quadratic", Q0=1e-30, R0=1e-15, learning_rate=0.01), [300]
    )
    assert result.R.item() == pytest.approx(1e-15 * math.exp(18), rel=1e-6)


@pytest.mark.parametrize("scale", [1e-8, 1e-15])
def test_simulated_growth_matches_theory(scale):
    scenario, times = make_small_scenario(scale), [math.log(1e-3 / scale) / 0.225]
    runs = sc.simulate(scenario, times, dimension=4000, trials=2)
    np.testing.assert_allclose(runs.R.mean(), sc.predict(scenario, times).R.item(), rtol=0.25)


def test_simulation_initializes_students_with_very_different_norms():
    runs = sc.simulate(sc.Scenario(Q0=[[1, 0], [0, 1e-20]], R0=0), [0, 0.01], trials=1)
    np.testing.assert_allclose(runs.Q.values[0, 0].diagonal(), [1, 1e-20], rtol=1e-9)
