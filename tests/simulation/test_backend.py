"""The contract between `simulate` and a back end."""

import numpy as np
import pytest

import softcommittee as sc
from softcommittee.model.components import Components
from softcommittee.model.features import FEATURES
from softcommittee.runtime.errors import InputError
from softcommittee.runtime.progress import ignore_progress
from softcommittee.simulation.cpu.backend import CpuBackend
from softcommittee.simulation.plan import SimulationPlan


def test_the_cpu_back_end_covers_every_feature():
    assert CpuBackend.covers == set(FEATURES)


def test_a_feature_that_is_not_covered_is_refused(monkeypatch):
    monkeypatch.setattr(CpuBackend, "covers", CpuBackend.covers - {"sign labels"})
    with pytest.raises(InputError, match="CPU back end does not cover sign `labels`"):
        sc.simulate(sc.Scenario(labels="sign"), 1)


def test_a_new_field_is_refused_unless_it_has_its_default():
    class ExtendedScenario(sc.Scenario):
        new_field: float = 0.0

    CpuBackend().require_coverage(ExtendedScenario())
    with pytest.raises(InputError, match=r"does not cover `new_field` = 0\.5"):
        sc.simulate(ExtendedScenario(new_field=0.5), 1)


def test_trial_indices_select_the_trials_of_a_full_run():
    scenario, times = sc.Scenario(alpha=2, noise=0.3), np.array([0.0, 1.0, 3.0])
    plan = SimulationPlan(Components(scenario), times, 50)
    arrays = CpuBackend().run_trials(plan, 5, [3, 1], ignore_progress)
    expected = sc.simulate(scenario, times, 50, trials=4, seed=5).isel(trial=[3, 1])
    assert set(arrays) == set(expected)
    for name, values in arrays.items():
        np.testing.assert_array_equal(values, expected[name])
