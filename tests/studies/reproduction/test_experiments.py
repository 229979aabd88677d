import math

import numpy as np
import pytest
import xarray as xr

import softcommittee as sc
from softcommittee.dynamics.prediction import prepare_prediction
from softcommittee.model.results import ERRORS
from softcommittee.runtime.progress import ignore_progress
from softcommittee.studies.reproduction.catalogue import FIGURES
from softcommittee.studies.reproduction.experiments import Experiment
from softcommittee.studies.reproduction.xiong_saad import SIMULATION, compute_excess_error
from softcommittee.studies.sweeps.grid import Grid


def build_all_experiments(quick):
    return {
        name: experiment
        for figure in FIGURES.values()
        for name, experiment in figure.build_experiments(quick).items()
    }


def test_the_default_sizes_are_the_papers():
    sizes = {
        name: (experiment.arguments["dimension"], experiment.arguments["trials"])
        for name, experiment in build_all_experiments(quick=False).items()
        if experiment.run.__name__ == "simulate"
    }
    assert sizes.pop("fig1-simulation") == (500, 20)
    assert [sizes.pop(f"fig2-{name}") for name in ("small", "medium", "simulation")] == [
        (500, 30),
        (1000, 30),
        (5000, 10),
    ]
    assert set(sizes.values()) == {(1000, 10)}


@pytest.mark.parametrize(("name", "axis"), [("3b", "alpha"), ("6", "alpha"), ("7", "noise"), ("8b", "alpha")])
def test_the_exact_theory_is_at_three_points_of_each_final_sweep(name, axis):
    exact, runs = (
        build_all_experiments(quick=False)[f"fig{name}-{method}"] for method in ("dmft", "simulation")
    )
    assert len(exact.over[axis]) == 3
    assert set(exact.over[axis]) < set(runs.over[axis])
    assert exact.arguments["time"][-1] == 1000


def test_every_theory_is_within_its_limits():
    theories = [
        experiment
        for experiment in build_all_experiments(quick=False).values()
        if experiment.run.__name__ == "predict"
    ]
    calls = [
        call
        for experiment in theories
        for call in Grid(experiment.problem, experiment.over, experiment.run, experiment.arguments).calls
    ]
    assert {prepare_prediction(call.problem, **call.arguments)[0].name for call in calls} == {
        "local-gaussian",
        "dmft",
        "one-pass",
    }


def test_a_failed_point_is_raised_with_its_coordinates():
    def diverge_at_alpha_2(scenario):
        if scenario.alpha == 2:
            raise sc.ComputationError("It diverged.")
        return {"value": 1.0}

    with pytest.raises(sc.ComputationError, match="At alpha = 2: It diverged"):
        Experiment(diverge_at_alpha_2, sc.Scenario(), {"alpha": [1, 2]}, {}).compute(None, ignore_progress)


def test_a_simulated_excess_is_relative_to_the_simulated_limit():
    values = xr.DataArray(
        [[[4.0, 6.0], [6.0, 8.0]], [[1.0, 1.0], [3.0, 3.0]]],
        {"alpha": [20, math.inf]},
        ("alpha", "trial", "time"),
    )
    excess = compute_excess_error(
        {"fig6-simulation": xr.Dataset(dict.fromkeys(ERRORS, values))}, "fig6", SIMULATION
    )
    np.testing.assert_allclose([excess.excess, excess.excess_sem], [[4], [math.sqrt(2)]])
