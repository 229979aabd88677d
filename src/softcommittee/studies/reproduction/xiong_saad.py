"""The experiments behind Xiong and Saad's figures. The presets define their scenarios, sizes and sweeps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dynamics.prediction import predict
from ...model.results import ERRORS
from ...model.scenario import Scenario
from ...model.statistics import average_over_trials
from ...simulation.run import simulate
from ...storage.problem_files import read_problem_file
from .experiments import Experiment, ExperimentResults, Experiments

PAPER_THEORY, EXACT_THEORY, SIMULATION = METHODS = ("local-gaussian", "dmft", "simulation")
# The times over which the paper fits the decay of Fig. 2, and the R0 that it states for that figure.
DECAY_WINDOW = slice(350, 500)
STATED_R0 = [[0.001, 0], [0, 0]]
# The values of alpha at which every network has left the plateau by t = 1000.
SPECIALIZED_ALPHAS = slice(20, None)
_COARSE_ALPHAS = [20, 50, 100]


class _PresetExperiments:
    """A builder of the experiments on one preset. With `is_final`, only its last 5% of time is recorded.

    The keywords `over` of each method add axes to the preset's sweep, or replace their values.
    """

    def __init__(self, name: str, quick: bool, is_final: bool = False) -> None:
        preset = read_problem_file(name, Scenario.model_fields, ("time", "dimension", "trials"))
        self.name, self.quick, self.is_final = name, quick, is_final
        self.scenario = Scenario(**preset.fields)
        self.over = preset.sweep or {"alpha": [self.scenario.alpha]}
        self.time = preset.run["time"] * np.linspace(0.95, 1, 11) if is_final else preset.run["time"]
        self.dimension, self.trials = preset.run["dimension"], preset.run["trials"]

    def build_paper_theory(self, accuracy: float = 0.01, **over: Sequence[Any]) -> Experiment:
        """Build the prediction by the paper's approximation. `accuracy` applies at the full size."""
        arguments = {"time": self.time, "method": PAPER_THEORY, "accuracy": 0.03 if self.quick else accuracy}
        return Experiment(predict, self.scenario, self.over | over, arguments)

    def build_exact_theory(self, time: float | None = None, **over: Sequence[Any]) -> Experiment:
        """Build the prediction by `dmft`, up to `time` or the preset's end time."""
        times = time or self.time
        # The cost grows faster than the square of the time, and is highest at the end of a plateau.
        is_long = np.max(times) > 300
        accuracy = 0.1 if self.quick else 0.05 if is_long else 0.02
        times = times / 4 if self.quick and is_long else times
        arguments = {"time": times, "method": EXACT_THEORY, "accuracy": accuracy}
        return Experiment(predict, self.scenario, self.over | over, arguments)

    def build_simulation(
        self, dimension: int | None = None, trials: int | None = None, **over: Sequence[Any]
    ) -> Experiment:
        """Build the simulation. The quick size is a fifth of `dimension`, with four trials."""
        dimension, trials = dimension or self.dimension, trials or self.trials
        if self.quick:
            dimension, trials = dimension // 5, 4
        arguments = {"time": self.time, "dimension": dimension, "trials": trials}
        return Experiment(simulate, self.scenario, self.over | over, arguments)

    def build_fresh_theory(self) -> Experiment:
        """Build the prediction for fresh examples, alpha = ∞."""
        other_axes = {name: values for name, values in self.over.items() if name != "alpha"}
        return Experiment(predict, self.scenario, other_axes | {"alpha": [math.inf]}, {"time": self.time})

    def build_experiments(self, overrides: Mapping[str, Experiment] | None = None) -> Experiments:
        """Build `<preset>-<method>` for each of `METHODS`. `overrides` replaces or adds experiments."""
        experiments = {
            PAPER_THEORY: self.build_paper_theory(),
            EXACT_THEORY: self.build_exact_theory(),
            SIMULATION: self.build_simulation(),
            **(overrides or {}),
        }
        if self.quick and self.is_final:
            # To t = 1000, even the coarsest exact solution can take minutes.
            del experiments[EXACT_THEORY]
        return {f"{self.name}-{suffix}": experiment for suffix, experiment in experiments.items()}

    def build_alpha_sweeps(self, accuracy: float) -> Experiments:
        """Build sweeps over alpha: the exact theory at three values, and the others including alpha = ∞."""
        alphas = _COARSE_ALPHAS if self.quick else self.over["alpha"]
        return self.build_experiments(
            {
                PAPER_THEORY: self.build_paper_theory(accuracy, alpha=alphas),
                EXACT_THEORY: self.build_exact_theory(alpha=_COARSE_ALPHAS),
                SIMULATION: self.build_simulation(alpha=[*alphas, math.inf]),
                "fresh": self.build_fresh_theory(),
            }
        )


def build_fig1_experiments(quick: bool) -> Experiments:
    """Build the learning curves at small alpha."""
    return _PresetExperiments("fig1", quick).build_experiments()


def build_fig2_experiments(quick: bool) -> Experiments:
    """Build the learning curves at alpha = 20, with three dimensions and two values of R0."""
    preset = _PresetExperiments("fig2", quick)
    return preset.build_experiments(
        {
            PAPER_THEORY: preset.build_paper_theory(1e-3),
            # Later errors are below the absolute accuracy of the exact theory.
            EXACT_THEORY: preset.build_exact_theory(time=DECAY_WINDOW.stop),
            "fresh": preset.build_fresh_theory(),
            "stated": preset.build_paper_theory(R0=[STATED_R0]),
            "small": preset.build_simulation(dimension=500, trials=30),
            "medium": preset.build_simulation(dimension=1000, trials=30),
        }
    )


def build_fig3_experiments(quick: bool) -> Experiments:
    """Build the learning curves and final errors of two students with three teachers."""
    preset = _PresetExperiments("fig3", quick)
    curves = preset.build_experiments({"fresh": preset.build_fresh_theory()})
    return curves | _PresetExperiments("fig3b", quick, is_final=True).build_alpha_sweeps(0.01)


def build_fig4_experiments(quick: bool) -> Experiments:
    """Build the learning curves with noisy labels."""
    return _PresetExperiments("fig4", quick).build_experiments()


def build_fig5_experiments(quick: bool) -> Experiments:
    """Build the learning curves at three noise levels, for alpha = 20 and 12."""
    curves = _PresetExperiments("fig5a", quick).build_experiments()
    return curves | _PresetExperiments("fig5b", quick).build_experiments()


def build_fig6_experiments(quick: bool) -> Experiments:
    """Build the final errors against alpha, at two noise levels."""
    return _PresetExperiments("fig6", quick, is_final=True).build_alpha_sweeps(1e-3)


def build_fig7_experiments(quick: bool) -> Experiments:
    """Build the final errors against the noise."""
    preset = _PresetExperiments("fig7", quick, is_final=True)
    return preset.build_experiments({EXACT_THEORY: preset.build_exact_theory(noise=[0.1, 0.3, 0.5])})


def build_fig8_experiments(quick: bool) -> Experiments:
    """Build the learning curves and final errors with and without weight decay."""
    curves = _PresetExperiments("fig8a", quick).build_experiments()
    return curves | _PresetExperiments("fig8b", quick, is_final=True).build_alpha_sweeps(1e-3)


def list_computed_methods(results: ExperimentResults, preset: str) -> list[str]:
    """List the `METHODS` that have a result for `preset`."""
    return [method for method in METHODS if f"{preset}-{method}" in results]


def compute_final_errors(result: xr.Dataset) -> xr.Dataset:
    """Compute the errors and their `_sem`: a theory's at its last time, a simulation's averaged over time."""
    errors = result[list(ERRORS)]
    if "trial" in result.dims:
        return average_over_trials(errors.mean("time"))
    sems = {f"{name}_sem": result.get(f"{name}_sem", 0 * result[name]) for name in ERRORS}
    return errors.assign(sems).isel(time=-1, drop=True)


def compute_excess_error(results: ExperimentResults, preset: str, method: str) -> xr.Dataset:
    """Compute `excess` = E_g(alpha) - E_g(∞) and `excess_sem`, at the `SPECIALIZED_ALPHAS`.

    A simulation's E_g(∞) is simulated at the same N, and a theory's is the experiment `<preset>-fresh`.
    """
    final = compute_final_errors(results[f"{preset}-{method}"])
    limit = final if method == SIMULATION else compute_final_errors(results[f"{preset}-fresh"])
    limit = limit.sel(alpha=math.inf, drop=True)
    final = final.sel(alpha=np.isfinite(final.alpha)).sel(alpha=SPECIALIZED_ALPHAS)
    sem = (final.test_error_sem**2 + limit.test_error_sem**2) ** 0.5
    return xr.Dataset({"excess": final.test_error - limit.test_error, "excess_sem": sem})
