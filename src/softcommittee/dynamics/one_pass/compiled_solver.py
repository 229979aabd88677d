"""Dormand and Prince's method of order 8 (DOP853), compiled together with the closed forms.

A small network's equations take under a microsecond, so a solver in Python would dominate the run time.
"""

import math
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import DOP853

from ...model.optimizers import Rates
from ...runtime.arrays import Array
from ...runtime.compilation import inlined, kernel
from ..integration import build_divergence_error, compute_divergence_limit, split_at_breakpoints
from ..method import Task
from .closed_forms import ClosedFormAverager, UnitParameters, compute_closed_form_averages
from .equations import fill_derivative
from .error_bounds import ErrorControl, compute_tolerance_factor, fill_error_bounds
from .layout import StateLayout, allocate_summaries, expand_state, fill_summary

# The stages before `_END_STAGE` make a step. It is the derivative at the step's end, and the later stages
# are needed only for dense output.
_END_STAGE, _STAGE_COUNT = 12, 16
# The Butcher tableau: the coefficients of each stage, and its time as a fraction of the step.
_TABLEAU = np.zeros((_STAGE_COUNT, _STAGE_COUNT))
_TABLEAU[: _END_STAGE + 1, :_END_STAGE] = np.vstack([DOP853.A, DOP853.B])
_TABLEAU[_END_STAGE + 1 :] = DOP853.A_EXTRA
_STAGE_TIMES = np.concatenate([DOP853.C, [1.0], DOP853.C_EXTRA])
_FIFTH_ORDER_ERROR, _THIRD_ORDER_ERROR = np.array(DOP853.E5), np.array(DOP853.E3)
# The coefficients of the interpolating polynomial, as linear combinations of the stages.
_INCREMENT, (_START_SLOPE, _END_SLOPE) = _TABLEAU[_END_STAGE], np.eye(_STAGE_COUNT)[[0, _END_STAGE]]
_DENSE_OUTPUT = np.vstack(
    [_INCREMENT, _START_SLOPE - _INCREMENT, 2 * _INCREMENT - _START_SLOPE - _END_SLOPE, DOP853.D]
)
# A step is stable while step × fastest decay rate < 6.1. A margin damps the fast modes, which would
# otherwise oscillate at the tolerance and stop a vanishing error from decreasing.
_MAX_STEP_TIMES_DECAY_RATE = 5.5
_CHUNK_SECONDS = 0.05
# numba compiles a callee again for each integer literal that it receives, and this cast prevents that.
_cast_to_int64: Any = np.int64


class _IntervalEquations(NamedTuple):
    """The equations on an interval between breakpoints, where the rates are linear in time."""

    layout: StateLayout
    units: UnitParameters
    noise_variance: float
    error_control: ErrorControl
    divergence_limit: float
    start_time: float
    end_time: float
    start_rates: Rates[float]
    end_rates: Rates[float]


class _StepperState(NamedTuple):
    """The scalars that the solver carries from one chunk of steps to the next."""

    time: float
    step: float
    """The length of the next step, or 0 after a divergence."""
    max_decay_rate: float
    """The fastest decay rate in recent steps."""
    output_count: int
    """The number of output times passed."""


class _StepEstimates(NamedTuple):
    """The quantities that decide whether a step is accepted, and the length of the next."""

    error: float
    """The local error, in units of the tolerance."""
    decay_rate: float
    """An estimate of the Jacobian's spectral radius."""
    state_norm: float


def solve_compiled(
    task: Task, layout: StateLayout, initial_state: Array, averager: ClosedFormAverager, control: ErrorControl
) -> Array:
    """Compute the summary at each output time, (times, entries + K), for piecewise linear schedules."""
    times, optimizer = task.times, task.components.optimizer
    summaries = allocate_summaries(layout, len(times))
    fill_summary(layout, initial_state, summaries[0])
    state, step_count = initial_state.copy(), 1
    stepper = _StepperState(time=0.0, step=0.01, max_decay_rate=0.0, output_count=int(times[0] == 0))
    for interval in split_at_breakpoints(times[-1], optimizer.breakpoints):
        equations = _IntervalEquations(
            layout=layout,
            units=averager.units,
            noise_variance=averager.noise_variance,
            error_control=control,
            divergence_limit=compute_divergence_limit(initial_state),
            start_time=interval.start,
            end_time=interval.end,
            start_rates=optimizer.evaluate_rates(interval.start),
            end_rates=optimizer.evaluate_rates(interval.last_interior_time),
        )
        while stepper.time < interval.end:
            chunk_start_seconds = perf_counter()
            stepper = _run_steps(equations, stepper, step_count, state, times, summaries)
            if stepper.step == 0:
                raise build_divergence_error(stepper.time)
            task.progress(stepper.time / times[-1])
            # A chunk that reached the interval's end ran fewer steps, so it underestimates their duration.
            max_step_count = 8 * step_count if stepper.time < interval.end else step_count
            elapsed_seconds = perf_counter() - chunk_start_seconds
            step_count = max(1, min(max_step_count, int(step_count * _CHUNK_SECONDS / elapsed_seconds)))
    return summaries


@kernel
def _combine_stages(
    origin: Array, step: float, coefficients: Array, stages: Array, stage_count: int, result: Array
) -> None:
    """Set result = origin + step Σ_s coefficients_s stages_s, over the first `stage_count` stages."""
    for index in range(len(result)):
        result[index] = 0.0
    for stage in range(stage_count):
        if coefficients[stage] != 0:
            for index in range(len(result)):
                result[index] += coefficients[stage] * stages[stage, index]
    for index in range(len(result)):
        result[index] = origin[index] + step * result[index]


@inlined
def _interpolate_rates(start: Rates[float], end: Rates[float], fraction: float) -> Rates[float]:
    """Interpolate linearly between the rates at an interval's `start` and `end`."""
    return Rates(
        start.learning_rate + fraction * (end.learning_rate - start.learning_rate),
        start.weight_decay + fraction * (end.weight_decay - start.weight_decay),
        start.output_learning_rate + fraction * (end.output_learning_rate - start.output_learning_rate),
    )


@kernel
def _evaluate_stages(
    equations: _IntervalEquations,
    time: float,
    step: float,
    first_stage: int,
    stop_stage: int,
    state: Array,
    stage_states: Array,
    stages: Array,
) -> float:
    """Fill the rows `first_stage:stop_stage` of `stage_states` and of their derivatives `stages`.

    Both have the shape (`_STAGE_COUNT`, state size). Returns the tolerance at the last stage evaluated.
    """
    layout, control = equations.layout, equations.error_control
    K, duration = len(layout.representatives), equations.end_time - equations.start_time
    for stage in range(first_stage, stop_stage):
        stage_state = stage_states[stage]
        _combine_stages(state, step, _TABLEAU[stage], stages, stage, stage_state)
        fraction = (time + step * _STAGE_TIMES[stage] - equations.start_time) / duration
        rates = _interpolate_rates(equations.start_rates, equations.end_rates, fraction)
        C, w = expand_state(layout, stage_state)
        averages = compute_closed_form_averages(
            equations.units, C, w, K, layout.student_pairs, equations.noise_variance
        )
        fill_derivative(layout, stage_state, averages, rates, stages[stage])
    factor = compute_tolerance_factor(averages.diffusion, control.tolerance, control.rounding_error)
    return control.tolerance * factor


@kernel
def _estimate_step_error(
    stage_states: Array, stages: Array, step: float, tolerance: float, bounds: Array
) -> _StepEstimates:
    """Estimate a step's error from its stages. `bounds` caps the tolerance of each entry of the state."""
    # Squared norms: of the two error estimates, of differences between the last two stages, and of the state.
    fifth_order = third_order = state_difference = slope_difference = state_square = 0.0
    for index in range(stage_states.shape[1]):
        fine = coarse = 0.0
        for stage in range(_END_STAGE + 1):
            fine += _FIFTH_ORDER_ERROR[stage] * stages[stage, index]
            coarse += _THIRD_ORDER_ERROR[stage] * stages[stage, index]
        scale = 1 / min(tolerance * (1 + abs(stage_states[_END_STAGE, index])), bounds[index])
        fifth_order, third_order = fifth_order + (fine * scale) ** 2, third_order + (coarse * scale) ** 2
        # These two stages are both at the step's end, so their difference probes the Jacobian.
        state_difference += (stage_states[_END_STAGE, index] - stage_states[_END_STAGE - 1, index]) ** 2
        slope_difference += (stages[_END_STAGE, index] - stages[_END_STAGE - 1, index]) ** 2
        state_square += stage_states[_END_STAGE, index] ** 2
    error = (
        step * fifth_order / math.sqrt((fifth_order + 0.01 * third_order) * stage_states.shape[1] + 1e-300)
    )
    is_resolved = state_difference > 1e-26 * state_square
    decay_rate = math.sqrt(slope_difference / state_difference) if is_resolved else 0.0
    return _StepEstimates(error, decay_rate, math.sqrt(state_square))


@kernel
def _run_steps(
    equations: _IntervalEquations,
    stepper: _StepperState,
    max_step_count: int,
    state: Array,
    times: Array,
    summaries: Array,
) -> _StepperState:
    """Attempt up to `max_step_count` steps, updating `state` and the `summaries` at the `times` passed."""
    time, next_step, max_decay_rate, output_count = stepper
    layout, initial_scales = equations.layout, equations.error_control.initial_scales
    stage_states, stages = np.empty((_STAGE_COUNT, len(state))), np.empty((_STAGE_COUNT, len(state)))
    coefficients, bounds = np.empty(_STAGE_COUNT), np.empty(len(state))
    first_stage, dense_stage = _cast_to_int64(0), _cast_to_int64(_END_STAGE + 1)
    stage_count = _cast_to_int64(_STAGE_COUNT)
    for _ in range(max_step_count):
        is_last_step = time + next_step >= equations.end_time
        step = equations.end_time - time if is_last_step else next_step
        tolerance = _evaluate_stages(
            equations, time, step, first_stage, dense_stage, state, stage_states, stages
        )
        first_stage = 1
        fill_error_bounds(layout, initial_scales, stage_states[_END_STAGE], bounds)
        estimates = _estimate_step_error(stage_states, stages, step, tolerance, bounds)
        step_factor = min(10.0, 0.9 * estimates.error**-0.125) if estimates.error < 1e5 else 0.2
        if not estimates.error < 1:
            next_step = step * step_factor
            if next_step < 1e-14 * time or next_step < 1e-100:
                return _StepperState(time, 0.0, max_decay_rate, output_count)
            continue
        next_time = equations.end_time if is_last_step else time + step
        if estimates.state_norm > equations.divergence_limit:
            return _StepperState(next_time, 0.0, max_decay_rate, output_count)
        if output_count < len(times) and times[output_count] <= next_time:
            _evaluate_stages(equations, time, step, dense_stage, stage_count, state, stage_states, stages)
        while output_count < len(times) and times[output_count] <= next_time:
            _fill_dense_coefficients((times[output_count] - time) / step, coefficients)
            _combine_stages(state, step, coefficients, stages, stage_count, stage_states[0])
            fill_summary(layout, stage_states[0], summaries[output_count])
            output_count += 1
        for index in range(len(state)):
            state[index], stages[0, index] = stage_states[_END_STAGE, index], stages[_END_STAGE, index]
        time = next_time
        if is_last_step:
            break
        max_decay_rate = max(estimates.decay_rate, 0.97 * max_decay_rate)
        next_step = min(step * step_factor, _MAX_STEP_TIMES_DECAY_RATE / max_decay_rate)
    return _StepperState(time, next_step, max_decay_rate, output_count)


@kernel
def _fill_dense_coefficients(fraction: float, coefficients: Array) -> None:
    """Fill `coefficients` with the combination of stages that interpolates at a `fraction` of the step."""
    for stage in range(_STAGE_COUNT):
        total = 0.0
        for power in range(len(_DENSE_OUTPUT) - 1, -1, -1):
            total = (total + _DENSE_OUTPUT[power, stage]) * (1 - fraction if power % 2 else fraction)
        coefficients[stage] = total
