"""Error control: solve, estimate the sampling variance and the bias, and refine the larger one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.memory import get_available_memory, require_memory
from ...runtime.progress import Progress, scale_progress
from ...runtime.threads import get_thread_count, run_jobs
from ..method import Task
from . import recorded
from .costs import MAX_HISTORY_ROWS, REPLICA_BYTES, CostModel
from .curves import compute_curve
from .estimate import COARSE_RATE_FRACTION, COARSE_REPLICA_RATIO, Curves, Estimate
from .grid import Grid, TimeGridBuilder, bound_step_count
from .lanes import LANES
from .problem import DmftProblem
from .replica import InstabilityError, solve_replica

_CONTROLLED = ("generalization_error", "training_error")
_MIN_REPLICA_COUNT = 8
# `accuracy` is this many standard errors.
_SIGMAS = 2.5
# Errors below this are held to the absolute tolerance that they have at this size.
_ERROR_FLOOR = 1e-3
# At most this many output times are checked, each over a window of times with this spacing in log t.
_CHECKED_TIMES, _SPACING = 101, 0.05


@dataclass(frozen=True)
class Resolution:
    """The numerical parameters of one refinement round."""

    grid_density: float  # the number of steps, relative to the minimum
    rate: float  # presentations per unit time, in each replica
    replicas: int


def check_limits(task: Task, minutes: float) -> None:
    """Raise `InputError` if the first round would exceed a limit of size, time or memory."""
    costs = CostModel(task)
    # Building the grid takes seconds for hundreds of units, so a lower bound on its size is checked first.
    step_count = bound_step_count(task.scenario, task.times[-1])
    costs.check_limits(step_count, 24 * LANES * step_count / costs.span, _MIN_REPLICA_COUNT, minutes)
    solver = Solver(task)
    resolution = solver.choose_initial_resolution()
    costs.check_limits(solver.count_steps(resolution), resolution.rate, resolution.replicas, minutes)


class Solver:
    """Solves a task at increasing resolution until the estimated error is within `accuracy`."""

    def __init__(self, task: Task) -> None:
        self._task, self._problem = task, DmftProblem(task.scenario)
        self._end = float(task.times[-1]) or 1e-9
        self._grid_builder = TimeGridBuilder(
            self._problem, self._end, task.times if task.record else np.zeros(0)
        )
        self.costs = CostModel(task)
        indices = np.unique(np.linspace(0, len(task.times) - 1, _CHECKED_TIMES).round().astype(int))
        self._checked = np.minimum(task.times[indices, None] * np.exp(_SPACING * np.arange(-4, 4)), self._end)

    def choose_initial_resolution(self) -> Resolution:
        """Return the cheapest resolution with enough presentations in each step for stability."""
        scale = math.sqrt(0.02 / self._task.accuracy)
        grid_density, blocks = max(scale, 1.0), min(max(42 * scale, 24), 60)
        steps, alpha = self._grid_builder.estimate_step_count(grid_density), self._task.scenario.alpha
        rate = max(
            blocks * LANES * steps / self.costs.span, 20 * self._problem.K * steps / alpha, 16 * LANES / alpha
        )
        return Resolution(grid_density, rate, _MIN_REPLICA_COUNT)

    def count_steps(self, resolution: Resolution) -> float:
        """Return the approximate number of steps of a fine replica."""
        return self._grid_builder.estimate_step_count(resolution.grid_density)

    def solve(self, minutes: float) -> dict[str, Array]:
        """The learning curve with its uncertainties, unless that needs more than `minutes` of one core."""
        resolution, completed_fraction, failures = self.choose_initial_resolution(), 0.0, 0
        fine: Curves = []
        coarse: Curves = []
        for attempt in range(100):
            # The first round is a small part of the whole, and each later one is probably the last.
            target_fraction = completed_fraction + (1 - completed_fraction) * (0.8 if attempt else 0.15)
            try:
                self._add_replicas(
                    fine,
                    coarse,
                    resolution,
                    attempt,
                    scale_progress(self._task.progress, completed_fraction, target_fraction),
                )
                variance, bias = self._estimate_errors(fine, coarse)
                if (variance + bias).max() <= 1:
                    return self._build_result(fine, coarse)
                probe = partial(
                    self._estimate_step_bias,
                    fine,
                    resolution,
                    attempt,
                    scale_progress(self._task.progress, target_fraction, target_fraction),
                )
                refined = self._refine_resolution(resolution, float(variance.max()), float(bias.max()), probe)
            except InstabilityError as instability:
                failures += 1
                refined = Resolution(2 * resolution.grid_density, 2 * resolution.rate, resolution.replicas)
                if failures == 3 or self._exceeds_limits(refined, minutes):
                    raise ComputationError(
                        f"`dmft` diverged at time {instability.time:.4g}, on each grid that it tried. Lower "
                        "`learning_rate` (or `output_learning_rate`), or end before then."
                    ) from None
            else:
                if self._exceeds_limits(refined, minutes):
                    raise ComputationError(
                        self._format_limit_error(math.sqrt((variance + bias).max()), minutes)
                    )
            if (refined.grid_density, refined.rate) != (resolution.grid_density, resolution.rate):
                fine, coarse = [], []
            resolution, completed_fraction = refined, target_fraction
        raise ComputationError(
            "`dmft` did not converge in 100 refinements. Raise `accuracy`, or use `simulate`."
        )

    def _add_replicas(
        self, fine: Curves, coarse: Curves, resolution: Resolution, attempt: int, progress: Progress
    ) -> None:
        """Append replicas to `fine` and `coarse` until there are `resolution.replicas` fine ones."""
        new = range(len(fine), resolution.replicas)
        coarse_indices = range(COARSE_REPLICA_RATIO * new.start, COARSE_REPLICA_RATIO * new.stop)
        curves = self._solve_replicas(
            resolution, attempt, [(2, 1.0, new), (1, COARSE_RATE_FRACTION, coarse_indices)], progress
        )
        fine += curves[: len(new)]
        coarse += curves[len(new) :]

    def _estimate_step_bias(
        self, fine: Curves, resolution: Resolution, attempt: int, progress: Progress
    ) -> float:
        """Return the squared bias from the step size alone, using coarse replicas at the full rate."""
        if self._problem.sampling.has_discrete_steps:
            return 0.0
        first = COARSE_REPLICA_RATIO * resolution.replicas
        group = 1, 1.0, range(first, first + _MIN_REPLICA_COUNT // 2)
        return float(
            self._estimate_errors(fine, self._solve_replicas(resolution, attempt, [group], progress))[1].max()
        )

    def _solve_replicas(
        self, resolution: Resolution, attempt: int, groups: list[tuple[int, float, range]], progress: Progress
    ) -> Curves:
        """Solve groups of replicas, each given as (step subdivision, fraction of the rate, indices)."""
        jobs: list[Callable[[Progress], dict[str, Array]]] = []
        for split, rate_fraction, indices in groups:
            replica = partial(
                self._solve_replica,
                self._grid_builder.build_grid(resolution.grid_density, split),
                rate_fraction * resolution.rate,
            )
            jobs += [partial(replica, (attempt, split, index), (split, index) == (2, 0)) for index in indices]
        size = self.costs.estimate_memory(
            self._grid_builder.estimate_step_count(resolution.grid_density), resolution.rate
        )
        require_memory(size, f"`dmft` at `accuracy` = {self._task.accuracy:g}", "Ask for a coarser one.")
        return run_jobs(jobs, progress, max(1, min(get_thread_count(), int(get_available_memory() // size))))

    def _solve_replica(
        self, grid: Grid, rate: float, key: tuple[int, ...], first: bool, progress: Progress
    ) -> dict[str, Array]:
        task, problem = self._task, self._problem
        rng = np.random.default_rng(np.random.SeedSequence(task.seed, spawn_key=key))
        if problem.sampling.has_discrete_steps:
            edges = problem.sampling.count_completed_steps(task.times)
        else:
            edges = np.searchsorted(grid.edges, task.times)
        with np.errstate(all="ignore"):
            trajectory = solve_replica(
                problem, grid, rate, set(edges.tolist()) if task.record else set(), rng, progress
            )
        combined = compute_curve(
            problem, grid, self._grid_builder.breakpoints, trajectory, np.append(task.times, self._checked)
        )
        values = {name: series[: len(task.times)] for name, series in combined.items()}
        values |= {f"checked {name}": combined[name][len(task.times) :] for name in _CONTROLLED}
        if "correlation" in task.record:
            values["correlation"] = recorded.compute_correlation(trajectory, edges)
        if "response" in task.record:
            values["response"] = recorded.compute_response(problem, grid, trajectory, edges)
        if "fields" in task.record and first:
            values |= recorded.sample_fields(problem, grid, trajectory, edges, rng)
        return values

    def _estimate_errors(self, fine: Curves, coarse: Curves) -> tuple[Array, Array]:
        """The squared sampling error and bias at each checked time, in units of the tolerance."""
        variances, biases = list[Array](), list[Array]()
        for name in _CONTROLLED:
            estimate = Estimate(f"checked {name}", fine, coarse)
            mean = estimate.mean.reshape(self._checked.shape)
            # At the exit from a plateau, a small shift in time is a large relative error. There the
            # tolerance is the change that a relative shift of t by `accuracy` would make.
            powers = np.abs(np.diff(np.log(mean + 1e-300))) / _SPACING
            powers = np.where(self._checked[:, 1:] < self._end, powers, powers[:, 3:4]).clip(min=1)
            tolerance = self._task.accuracy / _SIGMAS * np.maximum(mean[:, 1:] * powers, _ERROR_FLOOR)
            # Neighbouring times are pooled, since the largest of many noisy estimates would overstate it.
            for parts, squares in (
                (variances, estimate.variance),
                (biases, estimate.estimate_squared_bias(noise_multiple=6)),
            ):
                parts.append((squares.reshape(mean.shape)[:, 1:] / tolerance**2).mean(axis=1))
        return np.concatenate(variances), np.concatenate(biases)

    def _refine_resolution(
        self, resolution: Resolution, variance: float, bias: float, step_bias: Callable[[], float]
    ) -> Resolution:
        """The effort that should bring the squared sampling error to 0.55, and the squared bias to 0.2."""
        samples, size, grid_density = max(variance / 0.55, 1.0), 1.0, resolution.grid_density
        # If the variance is large, the additional samples will also remove a small bias.
        bias_threshold = 0.35 * max(variance / 4, 1)
        if samples > 48:
            # Replicas that leave a plateau at very different times inflate both error estimates, so
            # a large increase is preceded by an intermediate round.
            samples = min(samples / 12, 16)
        elif bias > bias_threshold:
            # One part of the bias is of second order in the step. The other is inverse to a replica's size,
            # and grows with the presentations per example.
            from_steps = min(step_bias(), bias)
            if from_steps > bias_threshold:
                grid_density *= min(max((from_steps / 0.2) ** 0.28, 1.3), 3)
            size = min(max((math.sqrt(bias) - math.sqrt(from_steps)) / math.sqrt(0.2), 1.5), 32)
        elif samples < 2.5:
            return replace(resolution, replicas=2 * math.ceil(resolution.replicas * max(samples, 1.2) / 2))
        total = resolution.rate * max(resolution.replicas * samples, _MIN_REPLICA_COUNT * size)
        variance_limit, bias_limit = (limit / self.costs.bytes_per_rate for limit in REPLICA_BYTES)
        rate = max(
            min(total / _MIN_REPLICA_COUNT, variance_limit),
            min(size * resolution.rate, bias_limit),
            resolution.rate,
        )
        if (grid_density, rate) == (resolution.grid_density, resolution.rate):
            total = max(total, 1.2 * rate * resolution.replicas)
        return Resolution(grid_density, rate, 2 * math.ceil(total / rate / 2 - 1e-9))

    def _exceeds_limits(self, resolution: Resolution, minutes: float) -> bool:
        return (
            self._grid_builder.estimate_step_count(resolution.grid_density) * self._problem.K
            > 1.5 * MAX_HISTORY_ROWS
            or resolution.replicas
            * self.costs.estimate_seconds(
                self._grid_builder.estimate_step_count(resolution.grid_density), resolution.rate
            )
            > 60 * minutes
        )

    def _format_limit_error(self, excess: float, minutes: float) -> str:
        return (
            f"`dmft` has reached an accuracy of {excess * self._task.accuracy:.2g}, and cannot reach "
            f"{self._task.accuracy:g} within its limits ({minutes:g} minutes of one core, and its longest "
            "grid). Ask for a coarser `accuracy` or an earlier end, or allow more with "
            "`methods.DMFT(minutes=...)`."
        )

    def _build_result(self, fine: Curves, coarse: Curves) -> dict[str, Array]:
        result = {name: values for name, values in fine[0].items() if name not in coarse[0]}
        for name in coarse[0]:
            if not name.startswith("checked"):
                estimate = Estimate(name, fine, coarse)
                result |= {name: estimate.mean, f"{name}_sem": estimate.sem}
        return result
