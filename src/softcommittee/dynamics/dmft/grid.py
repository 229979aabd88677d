"""The time grid: short steps in a transient, then steps limited by the fastest relaxation rate."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...model.components import Components
from ...model.scenario import Scenario
from ...runtime.arrays import Array
from .problem import DmftProblem

_MIN_STEP_COUNT = 12
# Steps past the end, so that the training error there is smoothed from both sides.
_EXTRA_STEP_COUNT = 4


@dataclass(frozen=True)
class Grid:
    """The step boundaries, and the scheduled rates within each step."""

    edges: Array
    learning_rate: Array
    weight_decay: Array
    output_learning_rate: Array

    @cached_property
    def steps(self) -> Array:
        """The length of each step."""
        return np.diff(self.edges)


class TimeGridBuilder:
    """Integrates the required step density over time, and builds grids from it."""

    def __init__(self, problem: DmftProblem, end: float, stops: Array) -> None:
        self._problem, self._end = problem, end
        self._optimizer = problem.components.optimizer
        breaks = np.array([time for time in self._optimizer.breakpoints if 0 < time < end])
        self.breakpoints = np.concatenate([[0], breaks, [end]])
        """The ends of the intervals within which the solution is smooth."""
        self._stops = np.union1d(self.breakpoints, stops)
        if problem.sampling.has_discrete_steps:
            return
        before, after = self._evaluate_rates(np.nextafter(breaks, 0)), self._evaluate_rates(breaks)
        jumps = np.append(0, breaks[~np.isclose(before, after).all(axis=1)])
        after_jumps = jumps[:, None] + end * np.geomspace(1e-9, 1, 200)
        self._times = np.unique([*np.linspace(0, end, 2000), *self._stops, *after_jumps[after_jumps < end]])

        widths = np.diff(self._times)
        rates = self._evaluate_rates(self._times[:-1] + widths / 2)
        relaxation_rate = rates @ _estimate_relaxation_rates(problem)
        elapsed = np.append(0, np.cumsum(relaxation_rate * widths))
        last_jump = jumps[np.searchsorted(jumps, self._times[:-1], side="right") - 1]
        since_jump = elapsed[:-1] - np.interp(last_jump, self._times, elapsed)
        # A step's error comes from examples presented twice within a relaxation time 1/speed, and so falls as
        # 1/alpha until the steps reach the limit of stability. These are the coarsest steps ever taken.
        step_rate = np.maximum(relaxation_rate / 2.4, np.sqrt(relaxation_rate / problem.scenario.alpha) / 0.6)
        counts = widths * (step_rate / np.minimum(1, 0.06 + 0.1 * since_jump) + _MIN_STEP_COUNT / end)
        change = np.abs(np.gradient(relaxation_rate)) / np.maximum(
            relaxation_rate, relaxation_rate.max() / 10 + 1e-300
        )
        self._count = np.append(0, np.cumsum(counts + 2 * change))

    def estimate_step_count(self, grid_density: float) -> float:
        """Return the approximate number of steps of `build_grid(grid_density, 2)`."""
        if self._problem.sampling.has_discrete_steps:
            return self._end / self._problem.sampling.compute_step_duration() + 1
        return 2 * (grid_density * self._count[-1] + len(self._stops)) + _EXTRA_STEP_COUNT

    def build_grid(self, grid_density: float, split: int) -> Grid:
        """Build `grid_density` times the minimum number of steps, each subdivided into `split` parts."""
        if (sampling := self._problem.sampling).has_discrete_steps:
            step_count = int(sampling.count_completed_steps(np.array(self._end))) + 1
            edges = sampling.compute_step_duration() * np.arange(step_count + 1)
            return Grid(edges, *self._evaluate_rates(edges[:-1]).T.copy())
        parts = [self._stops]
        for first, last in pairwise(np.interp(self._stops, self._times, self._count)):
            counts = np.linspace(first, last, split * int(np.ceil(grid_density * (last - first))) + 1)
            parts.append(np.interp(counts[1:-1], self._count, self._times))
        edges = np.unique(np.concatenate(parts))
        edges = np.append(edges, self._end + (edges[-1] - edges[-2]) * np.arange(1, _EXTRA_STEP_COUNT + 1))
        centers = np.minimum((edges[:-1] + edges[1:]) / 2, np.nextafter(self._end, 0))
        return Grid(edges, *self._evaluate_rates(centers).T.copy())

    def _evaluate_rates(self, times: Array) -> Array:
        return np.stack(self._optimizer.evaluate_rate_arrays(times), axis=-1)


def bound_step_count(scenario: Scenario, end: float) -> float:
    """Return a lower bound on the number of steps to time `end`, at no cost."""
    if (sampling := Components(scenario).sampling).has_discrete_steps:
        return end / sampling.compute_step_duration() + 1
    return 2 * _MIN_STEP_COUNT + _EXTRA_STEP_COUNT


def _estimate_relaxation_rates(problem: DmftProblem) -> Array:
    """Estimate the fastest relaxation rate per unit of each scheduled rate, in the order of `Rates`.

    The Jacobian of the mean update is a finite difference over Gaussian perturbations of the fields, which
    is valid for discontinuous rules. It is evaluated at the initial state and at the teacher.
    """
    K, M, rng = problem.K, problem.M, np.random.default_rng(0)
    u, z, residuals, perturbation = np.split(rng.normal(size=(M + 1 + 2 * K, 4096)), [M, M + 1, M + 1 + K])
    labels, size = problem.compute_labels(u, z[0]), 0.3
    slope = gain = 0.0
    for x in (problem.initial_weights @ np.vstack([u, residuals]), (problem.sqrt_T @ u)[np.arange(K) % M]):
        up, down = (
            problem.components.compute_updates(x + sign * size * perturbation, problem.outputs, labels)
            for sign in (1, -1)
        )
        # The update's magnitude sets the rate if it does not depend on the fields, as in Hebb's rule.
        slope = max(
            slope, np.linalg.norm((up - down) @ perturbation.T, 2) / (2 * size * len(labels)), up.std() / 4
        )
        gain = max(gain, np.linalg.norm(problem.activation(x), 2) ** 2 / len(labels))
    # Output weights take explicit steps, which must be shorter.
    return np.array([slope, 1.0, 4 * gain])
