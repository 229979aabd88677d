"""The solver for the theories without particles: it refines the quadrature until two solutions agree."""

from collections.abc import Callable

import numpy as np

from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress, scale_progress
from ...runtime.threads import run_jobs
from ..method import Task
from .equations import MomentEquations
from .nodes import Nodes, generate_quadrature_rules
from .problem import ClosureProblem, Variables
from .recorded_examples import RecordedExamples, add_example_nodes
from .time_stepping import DeterministicSystem, collect_curve, integrate_moments

# Builds the system from the equations and the relative tolerance of a time step.
type SystemFactory = Callable[[MomentEquations, float], DeterministicSystem]

# The absolute tolerance of the generalization and training errors.
_ERROR_TOLERANCE = 1e-11
# The last two solutions may differ by this fraction of `accuracy`.
_SAFETY_FACTOR = 0.7
# The refinement has stalled once this many consecutive levels together have not halved the difference.
_STALL_LEVEL_COUNT = 3


def _compute_difference(coarse: Variables, fine: Variables) -> Array:
    """Compute at each time the largest relative change in the two errors, or in Q and R over max(1, Q)."""
    scale = np.maximum(1.0, fine["Q"].max(axis=(1, 2)))
    changes = [np.abs(fine[name] - coarse[name]).max(axis=(1, 2)) / scale for name in ("Q", "R")]
    for name in ("generalization_error", "training_error"):
        change = np.abs(fine[name] - coarse[name]) - _ERROR_TOLERANCE
        changes.append(change / np.maximum(fine[name], _ERROR_TOLERANCE))
    return np.max(changes, axis=0)


def solve_by_refinement(
    problem: ClosureProblem,
    task: Task,
    build_system: SystemFactory,
    *,
    max_nodes: int,
    stop_on_stall: bool,
    example_node_count: int,
) -> Variables:
    """Return the first curve, on at most `max_nodes` nodes, that agrees with the previous one to `accuracy`.

    Raises `ComputationError` if there is none or, with `stop_on_stall`, if the refinement stalls. Recorded
    fields come from `example_node_count` values of (y, z).
    """

    def solve_on_nodes(
        nodes: Nodes, tolerance: float, progress: Progress, examples: RecordedExamples | None = None
    ) -> Variables:
        def compute_curve(job_progress: Progress) -> Variables:
            system = build_system(MomentEquations(problem, nodes), tolerance)
            with np.errstate(all="ignore"):
                states = integrate_moments(system, task.times, tolerance, job_progress)
                return collect_curve(system, states, task.times, examples)

        # On the main thread, numba turns a Ctrl-C into a SystemError if the kernel returns several arrays.
        return run_jobs([compute_curve], progress)[0]

    previous_curve, relative_errors, completed, error_history = None, None, 0.0, list[float]()
    for level, nodes in enumerate(generate_quadrature_rules(problem, task.accuracy, max_nodes)):
        # The tolerance falls with the level, so that the difference includes the time-stepping error.
        tolerance = task.accuracy * 3e-3 / (1 + 2 * level)
        progress = scale_progress(task.progress, completed, completed := completed + 0.4 * (1 - completed))
        curve = solve_on_nodes(nodes, tolerance, progress)
        if previous_curve:
            relative_errors = _compute_difference(previous_curve, curve) / _SAFETY_FACTOR
            max_error = relative_errors.max()
            if max_error <= task.accuracy:
                if task.record:
                    rng, progress = (
                        np.random.default_rng(task.seed),
                        scale_progress(task.progress, completed, 1.0),
                    )
                    extended_nodes, examples = add_example_nodes(problem, nodes, example_node_count, rng)
                    curve["x"] = solve_on_nodes(extended_nodes, tolerance, progress, examples)["x"]
                    curve |= examples.compute_teacher_variables(problem, extended_nodes)
                return curve
            # Quasi-random errors fall no faster than 1/nodes, so stop if `max_nodes` cannot suffice.
            if nodes.is_sampled and max_error * len(nodes.weight) / max_nodes > 2 * task.accuracy:
                break
            error_history.append(max_error)
            has_history = len(error_history) > _STALL_LEVEL_COUNT
            if stop_on_stall and has_history and max_error > error_history[-1 - _STALL_LEVEL_COUNT] / 2:
                break
        previous_curve = curve
    remedy = f"set `most_nodes` above {max_nodes}, or use method `dmft`."
    if relative_errors is None:
        raise ComputationError(
            f"Estimating the quadrature error needs two rules of at most {max_nodes} nodes, and there are "
            f"fewer: {remedy}"
        )
    failure_time = task.times[np.argmax(~(relative_errors <= task.accuracy))]
    raise ComputationError(
        f"The quadrature over the teacher's fields did not converge from time {failure_time:g}: relative "
        f"error {relative_errors.max():.2g}, `accuracy` = {task.accuracy:g}. Raise `accuracy`, lower `time`, "
        f"{remedy}"
    )
