"""The `one-pass` theory: Saad and Solla's equations for learning from fresh examples."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...model.components import Components
from ...model.cubature import refine_until_converged
from ...model.scenario import Scenario
from ...model.statistics import compute_mean_and_sem
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError, InputError
from ...runtime.memory import require_memory
from ...runtime.progress import Progress, scale_progress
from ...runtime.threads import run_jobs
from ..method import Method, Task
from .closed_forms import ClosedFormAverager, find_closed_form, has_exact_averages
from .layout import build_layout
from .quadrature import (
    SCRAMBLING_COUNT,
    HebbianAverager,
    SingleUnitAverager,
    SobolAverager,
    SobolDiffusionAverager,
)
from .solver import OnePassSolver

MAX_UNIT_COUNT = 512
MAX_SAMPLED_UNIT_COUNT = 64
# The limit for one evaluation of the equations. A step takes 15 evaluations and cannot be interrupted.
_MAX_ARCSIN_COUNT = 5e7
# tanh's erf terms, GELU's finite-difference slope and ReLU's line integral are about this accurate.
_MIN_APPROXIMATED_ACCURACY = 1e-7
_DEFAULT_SAMPLED_ACCURACY, _MIN_SAMPLED_ACCURACY = 1e-3, 1e-5
# The plateau amplifies the error of a step, so a step's tolerance is this fraction of `accuracy`.
_TOLERANCE_RATIO, _SAMPLED_TOLERANCE_RATIO = 1e-4, 0.03
# A quadrature of level l has 2^l points.
_MIN_POLAR_LEVEL, _MIN_SOBOL_LEVEL, _MAX_LEVEL = 10, 12, 19


class OnePass(Method):
    """Exact for fresh examples as N → ∞ (Saad and Solla, 1995). For isotropic inputs::

        dR/dt = η E[G yᵀ] - γ R        dQ/dt = η E[G xᵀ + x Gᵀ] + η² E[G Gᵀ] - 2γ Q

    `accuracy` bounds the error of the overlaps and errors: absolutely below 1, and relatively above it. Where
    the averages are sampled it bounds their standard error, and its default is 1e-3.
    """

    name = "one-pass"
    exact = True
    default_accuracy = 1e-6
    finest_accuracy = 1e-10
    covers = (
        "fresh examples",
        "activations",
        "output weights",
        "trained outputs",
        "schedules",
        "losses",
        "rules",
        "sign labels",
        "batches",
        "binary inputs",
        "structured inputs",
    )

    def objection(self, scenario: Scenario) -> str | None:
        is_too_wide = scenario.K + scenario.M > MAX_UNIT_COUNT
        return super().objection(scenario) or (
            f"more than {MAX_UNIT_COUNT} units in all" if is_too_wide else None
        )

    def usual_accuracy(self, scenario: Scenario) -> float:
        return _DEFAULT_SAMPLED_ACCURACY if _is_sampled(Components(scenario)) else self.default_accuracy

    def admit(self, task: Task) -> None:
        unit_count, is_sampled = task.scenario.K + task.scenario.M, _is_sampled(task.components)
        if is_sampled:
            min_accuracy, condition = _MIN_SAMPLED_ACCURACY, "where `one-pass` samples its averages"
        else:
            is_exact = all(map(has_exact_averages, task.components.activations))
            min_accuracy = self.finest_accuracy if is_exact else _MIN_APPROXIMATED_ACCURACY
            condition = "for this `activation`"
        if task.accuracy < min_accuracy:
            raise InputError(
                f"`accuracy` must be at least {min_accuracy:g} {condition}; got {task.accuracy:g}."
            )
        if is_sampled and unit_count > MAX_SAMPLED_UNIT_COUNT:
            raise InputError(
                f"`students` + `teachers` = {unit_count} is too many for `one-pass` in this scenario, where "
                f"the limit is {MAX_SAMPLED_UNIT_COUNT}. Use fewer units, a symmetric start, or `simulate`."
            )
        require_memory(
            40 * len(task.times) * unit_count**2 * (SCRAMBLING_COUNT if is_sampled else 1),
            f"The overlaps at {len(task.times)} times",
            "Give fewer in `time`.",
        )

    def solve(self, task: Task) -> dict[str, Array]:
        solver, solve_deterministically = OnePassSolver(task), _select_deterministic_solver(task.components)
        if solve_deterministically is None:
            return _solve_by_sampling(solver)
        return solver.build_curve(solve_deterministically(solver, _TOLERANCE_RATIO * task.accuracy))


def _select_deterministic_solver(components: Components) -> Callable[[OnePassSolver, float], Array] | None:
    """Return the function of (solver, step tolerance) that solves this problem without sampling, if any."""
    closed_form = find_closed_form(components)
    if closed_form is not None and _is_within_cost_limit(components, closed_form):
        return lambda solver, tolerance: solver.solve_closed_form(closed_form, tolerance)
    if HebbianAverager.is_applicable(components):
        return _solve_hebbian
    if SingleUnitAverager.is_applicable(components):
        return _solve_single_unit
    return None


def _is_sampled(components: Components) -> bool:
    """Return whether the averages need Sobol points."""
    return _select_deterministic_solver(components) is None


def _is_within_cost_limit(components: Components, closed_form: ClosedFormAverager) -> bool:
    """Return whether one evaluation of `closed_form` takes at most `_MAX_ARCSIN_COUNT` arcsines."""
    max_pair_count = _MAX_ARCSIN_COUNT / closed_form.cost_per_pair
    # Symmetry reduces the number of pairs, but is slow to find, so only a wide network looks for it.
    return (
        closed_form.K**2 <= max_pair_count or len(build_layout(components)[0].student_pairs) <= max_pair_count
    )


def _scale_refinement_progress(progress: Progress, index: int) -> Progress:
    """Give refinement `index` half of the remaining progress, since the number of refinements is unknown."""
    return scale_progress(progress, 1 - 0.5**index, 1 - 0.5 ** (index + 1))


def _solve_hebbian(solver: OnePassSolver, tolerance: float) -> Array:
    """Compute the summaries for the Hebbian rule on real labels."""
    return solver.solve_with_averager(
        HebbianAverager(solver.task.components), tolerance, solver.task.progress
    )


def _solve_single_unit(solver: OnePassSolver, tolerance: float) -> Array:
    """Compute the summaries for K = M = 1, refining the polar rule until two solutions agree."""
    task = solver.task

    def solve_at_level(level: int) -> Array:
        progress = _scale_refinement_progress(task.progress, level - _MIN_POLAR_LEVEL)
        return solver.solve_with_averager(SingleUnitAverager(task.components, level), tolerance, progress)

    levels = range(_MIN_POLAR_LEVEL, _MAX_LEVEL)
    summaries = refine_until_converged(solve_at_level, levels, task.accuracy, "the learning curve")
    task.progress(1.0)
    return summaries


def _solve_by_sampling(solver: OnePassSolver) -> dict[str, Array]:
    """Average the curves of independent scramblings, adding points until the standard error is `accuracy`."""
    task, components, accuracy = solver.task, solver.task.components, solver.task.accuracy
    averager_class = (
        SobolDiffusionAverager if SobolDiffusionAverager.is_applicable(components) else SobolAverager
    )
    seeds = range(SCRAMBLING_COUNT * task.seed, SCRAMBLING_COUNT * (task.seed + 1))
    tolerance, level, refinement_index = _SAMPLED_TOLERANCE_RATIO * accuracy, _MIN_SOBOL_LEVEL, 0
    while True:
        jobs = [
            partial(
                solver.solve_with_averager,
                averager_class(components, level, seed),
                tolerance,
                is_sampled=True,
            )
            for seed in seeds
        ]
        summaries = np.array(run_jobs(jobs, _scale_refinement_progress(task.progress, refinement_index)))
        mean, sem = compute_mean_and_sem(summaries)
        error = float(np.max(sem / np.maximum(np.abs(mean), 1)))
        if error <= accuracy:
            break
        if level == _MAX_LEVEL or error > accuracy * 2 ** (_MAX_LEVEL - level):
            raise ComputationError(
                f"With {2**level} points the overlaps have the standard error {error:.2g}, and the limit of "
                f"{2**_MAX_LEVEL} points cannot reach `accuracy` = {accuracy:g}. Raise `accuracy`, or give a "
                "less symmetric `R0`."
            )
        # The error decreases about as points^(-2/3) where the integrand jumps.
        level = min(level + math.ceil(1.5 * math.log2(error / accuracy)), _MAX_LEVEL)
        refinement_index += 1
    curve = {}
    for name, samples in solver.build_curve(summaries).items():
        curve[name], curve[f"{name}_sem"] = compute_mean_and_sem(samples)
    task.progress(1.0)
    return curve
