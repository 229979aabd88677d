"""The coefficients of each step."""

import numpy as np

import softcommittee as sc
from softcommittee.model.components import Components
from softcommittee.simulation.plan import SimulationPlan
from softcommittee.simulation.rates import compute_step_coefficients


def test_interpolation_includes_every_step_of_a_short_pulse():
    scenario = sc.Scenario(learning_rate=lambda t: 1.0 + (3.12 < t <= 3.17))
    plan = SimulationPlan(Components(scenario), np.array([10.0]), 1000)
    times = np.arange(2000, 5000) * plan.step_duration
    expected = (1 + ((times > 3.12) & (times <= 3.17))) / 1000
    np.testing.assert_allclose(compute_step_coefficients(plan, range(2000, 5000)).hidden_step, expected)
