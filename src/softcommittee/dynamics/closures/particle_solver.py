"""The solver for the theories with particles, and its error estimate.

Independent runs are made at one resolution, and again with four times the particles, shorter steps and finer
nodes. The bias falls at least as 1/√particles, so the distance between the two means bounds the bias of the
finer mean. The uncertainty combines this distance with the finer mean's standard error.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...model.statistics import compute_mean_and_sem
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress, scale_progress
from ...runtime.threads import run_jobs
from ..method import Task
from .equations import MomentEquations
from .nodes import Nodes, generate_quadrature_rules
from .particles import ParticleClosure, ParticleSystem, make_labels_nonnegative
from .problem import ClosureProblem, Variables
from .recorded_examples import RecordedExamples, add_example_nodes
from .time_stepping import collect_curve, integrate_particles

type ClosureFactory = Callable[[MomentEquations], ParticleClosure]

_RUNS_PER_RESOLUTION = 4
_MAX_NODES = 4096
# Recorded fields come from this many values of (y, z), and their negatives.
_EXAMPLE_NODE_COUNT = 512
# Errors below this have the absolute tolerance `accuracy` × this.
_MIN_ERROR_SCALE = 1e-4
# The uncertainty at time t is relative to the larger of the errors at t and at this fraction of t. Where a
# curve leaves a plateau, a slight delay would otherwise count as a large relative error.
_LOOKBACK_FRACTION = 0.8


class ParticleResolution(NamedTuple):
    """The discretisation of one run."""

    nodes: Nodes
    mean_population_size: int
    relative_step: float
    """The step size in units of the shortest relaxation time."""


def _generate_resolutions(
    problem: ClosureProblem, accuracy: float, population_size: int
) -> Iterator[ParticleResolution]:
    """Yield successively finer resolutions, of which the second has the mean size `population_size`."""
    for level, nodes in enumerate(generate_quadrature_rules(problem, accuracy, _MAX_NODES, growth=1.15)):
        relative_step = min(0.7, 3 * math.sqrt(accuracy)) / 1.3**level
        yield ParticleResolution(
            make_labels_nonnegative(nodes), population_size * 4**level // 4, relative_step
        )


def _compute_curve(
    problem: ClosureProblem,
    build_closure: ClosureFactory,
    resolution: ParticleResolution,
    times: Array,
    rng: np.random.Generator,
    progress: Progress,
    examples: RecordedExamples | None = None,
) -> Variables:
    """Compute the learning curve of one run at `times`, with the fields of any `examples`."""
    equations = MomentEquations(problem, resolution.nodes)
    with np.errstate(all="ignore"):
        system = ParticleSystem(equations, build_closure(equations), resolution.mean_population_size, rng)
        states = integrate_particles(system, times, resolution.relative_step, progress)
        return collect_curve(system, states, times, examples)


def combine_runs(coarse_runs: list[Variables], fine_runs: list[Variables]) -> Variables:
    """Average `fine_runs`, and add `<name>_sem` = √(standard error² + (fine mean - coarse mean)²)."""
    estimate = {}
    for name in fine_runs[0]:
        coarse_mean, _ = compute_mean_and_sem([run[name] for run in coarse_runs])
        estimate[name], sem = compute_mean_and_sem([run[name] for run in fine_runs])
        estimate[f"{name}_sem"] = np.hypot(sem, estimate[name] - coarse_mean)
    return estimate


def _sample_fields(
    problem: ClosureProblem,
    task: Task,
    build_closure: ClosureFactory,
    resolution: ParticleResolution,
    rng: np.random.Generator,
) -> Variables:
    """Sample x, y and z of the recorded examples, in one more run at `resolution`."""
    nodes, examples = add_example_nodes(problem, resolution.nodes, _EXAMPLE_NODE_COUNT, rng)
    progress = scale_progress(task.progress, 0.95, 1.0)
    curve = _compute_curve(
        problem, build_closure, resolution._replace(nodes=nodes), task.times, rng, progress, examples
    )
    return {"x": curve["x"]} | examples.compute_teacher_variables(problem, nodes)


def solve_with_particles(
    problem: ClosureProblem,
    task: Task,
    build_closure: ClosureFactory,
    population_size: int,
    max_population_size: int,
) -> Variables:
    """Return the first estimate that meets the accuracy, or raise `ComputationError`.

    The mean population size starts at `population_size`, and quadruples up to `max_population_size`.
    """
    times, indices = np.unique([task.times, _LOOKBACK_FRACTION * task.times], return_inverse=True)
    (output_indices, lookback_indices), rng = indices.reshape(2, -1), np.random.default_rng(task.seed)
    coarse_runs, relative_errors, completed = list[Variables](), np.full(len(output_indices), np.inf), 0.0
    for resolution in _generate_resolutions(problem, task.accuracy, population_size):
        if resolution.mean_population_size > max_population_size:
            break
        jobs = [
            partial(_compute_curve, problem, build_closure, resolution, times, run_rng)
            for run_rng in rng.spawn(_RUNS_PER_RESOLUTION)
        ]
        increment = (1 - completed) * (0.7 if completed else 0.2)
        fine_runs = run_jobs(
            jobs, scale_progress(task.progress, completed, completed := completed + increment)
        )
        if coarse_runs:
            estimate = combine_runs(coarse_runs, fine_runs)
            magnitude = np.maximum(estimate["generalization_error"], estimate["training_error"])
            uncertainty = np.maximum(estimate["generalization_error_sem"], estimate["training_error_sem"])
            scale = np.maximum(magnitude[output_indices], magnitude[lookback_indices])
            relative_errors = uncertainty[output_indices] / np.maximum(scale, _MIN_ERROR_SCALE)
            if relative_errors.max() <= task.accuracy:
                curve = {name: values[output_indices] for name, values in estimate.items()}
                return curve | (
                    _sample_fields(problem, task, build_closure, resolution, rng) if task.record else {}
                )
            # No part of the uncertainty falls faster than 1/particles, so stop if the maximum cannot suffice.
            if relative_errors.max() * resolution.mean_population_size / max_population_size > task.accuracy:
                break
        coarse_runs = fine_runs
    failure_time = task.times[np.argmax(~(relative_errors <= task.accuracy))]
    raise ComputationError(
        f"The particle estimate did not converge from time {failure_time:g}: relative error "
        f"{relative_errors.max():.2g}, `accuracy` = {task.accuracy:g}. Raise `accuracy`, lower `time`, set "
        f"`most_particles` above {max_population_size}, or use method `dmft`."
    )
