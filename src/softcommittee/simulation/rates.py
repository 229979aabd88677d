"""The optimizer's coefficients for each step of a simulation."""

from typing import Any

import numpy as np

from ..model.optimizers import Rates, StepCoefficients
from ..model.schedules import Schedule
from ..runtime.arrays import Array
from .plan import SimulationPlan

# A user's function is sampled at its breakpoints, at least every `_MAX_SAMPLE_INTERVAL` in time, and wherever
# linear interpolation has a relative error above `_INTERPOLATION_TOLERANCE`.
_MAX_SAMPLE_INTERVAL, _INTERPOLATION_TOLERANCE = 0.25, 1e-4
# Splitting an interval off centre avoids aliasing with a periodic function.
_SPLIT_FRACTION = 0.382


def compute_step_coefficients(plan: SimulationPlan, steps: range) -> StepCoefficients[Any]:
    """Compute the coefficients of consecutive `steps`, from the rates at the start of each step.

    A coefficient is a float if its rate is constant, and otherwise an array of shape (len(steps),).
    """
    optimizer = plan.components.optimizer
    rates = Rates[Any](*(_evaluate_schedule(plan, schedule, steps) for schedule in optimizer.schedules))
    return optimizer.compute_step_coefficients(rates, plan.step_duration, plan.batch_size)


def _evaluate_schedule(plan: SimulationPlan, schedule: Schedule, steps: range) -> Array | float:
    """Evaluate `schedule` at the start of each of `steps`, or return its constant value."""
    if schedule.constant is not None:
        return schedule.constant
    step_indices = np.arange(steps.start, steps.stop, dtype=float)
    if schedule.is_function:
        return _interpolate_function(plan, schedule, step_indices)
    return schedule(step_indices * plan.step_duration)


def _interpolate_function(plan: SimulationPlan, schedule: Schedule, steps: Array) -> Array:
    """Interpolate a user's function at consecutive `steps`, since one call costs dozens of steps."""
    step_duration, last_index = plan.step_duration, len(steps) - 1
    values = np.full(len(steps), np.nan)
    knots = np.append(np.arange(0, last_index, max(int(_MAX_SAMPLE_INTERVAL / step_duration), 1)), last_index)
    start, stop = np.searchsorted(plan.breakpoint_steps, [steps[0], steps[-1]])
    knots = np.union1d(knots, plan.breakpoint_steps[start:stop] - int(steps[0]))
    values[knots] = schedule(steps[knots] * step_duration)
    left, right = knots[:-1], knots[1:]
    while (is_divisible := right - left > 1).any():
        left, right = left[is_divisible], right[is_divisible]
        split = left + np.maximum((_SPLIT_FRACTION * (right - left)).astype(int), 1)
        values[split] = schedule(steps[split] * step_duration)
        interpolated = values[left] + (values[right] - values[left]) * (split - left) / (right - left)
        is_inaccurate = np.abs(values[split] - interpolated) > _INTERPOLATION_TOLERANCE * interpolated
        left, split, right = left[is_inaccurate], split[is_inaccurate], right[is_inaccurate]
        left, right = np.append(left, split), np.append(split, right)
    is_sampled = ~np.isnan(values)
    return np.interp(steps, steps[is_sampled], values[is_sampled])
