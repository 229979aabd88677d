"""Time integration: adaptive if the moments are the whole state, and Adams-Bashforth with particles."""

import math
from collections.abc import Iterator

import numpy as np

from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from ..integration import build_divergence_error, compute_divergence_limit, integrate, split_at_breakpoints
from .equations import ABSOLUTE_TOLERANCE
from .gaussian import GaussianSystem
from .gaussian_saddle import SaddlePointError
from .mixture import MixtureSystem
from .particles import ParticleSystem
from .problem import Variables
from .recorded_examples import RecordedExamples

type DeterministicSystem = GaussianSystem | MixtureSystem

# Steps start at this fraction of their full size, and grow to it over this many relaxation times.
_INITIAL_STEP_FRACTION, _WARMUP_RELAXATION_TIMES = 0.03, 30.0
# A run has diverged if its elapsed time times its current relaxation rate exceeds this.
_MAX_STIFFNESS = 1e8
# The solve is aborted once the saddle point has failed in this many trial steps at nearly the same time.
_MAX_SADDLE_FAILURES = 6


def _build_saddle_error(time: float) -> ComputationError:
    """Build the user-facing error for a `SaddlePointError` at `time`."""
    return ComputationError(
        f"The replica saddle point does not converge at time {time:.4g}. Lower `time`, or use method `dmft`."
    )


def collect_curve(
    system: DeterministicSystem | ParticleSystem,
    states: Iterator[Array],
    times: Array,
    examples: RecordedExamples | None,
) -> Variables:
    """Build the learning curve from the `states` at `times`, with the fields of any `examples`."""
    snapshots = []
    for time, state in zip(times, states, strict=True):
        try:
            snapshots.append(system.compute_observables(state, examples))
        except SaddlePointError:
            raise _build_saddle_error(time) from None
    return system.equations.problem.build_curve(snapshots)


def integrate_moments(
    system: DeterministicSystem, times: Array, tolerance: float, progress: Progress
) -> Iterator[Array]:
    """Yield the state at each of `times`, with a relative error of `tolerance` in each step."""
    failure_times = list[float]()

    def compute_derivative(time: float, state: Array) -> Array:
        # A trial step that is too long can leave the domain of the equations. Returning NaN rejects it.
        if np.isfinite(state.sum()):
            try:
                return system.compute_derivative(time, state)
            except SaddlePointError:
                failure_times.append(time)
                recent_times = failure_times[-_MAX_SADDLE_FAILURES:]
                if sum(abs(recent - time) <= 1e-3 * time for recent in recent_times) == _MAX_SADDLE_FAILURES:
                    raise _build_saddle_error(time) from None
        return np.full_like(state, np.nan)

    return integrate(
        compute_derivative,
        system.build_initial_state(),
        times,
        progress,
        rtol=tolerance,
        atol=ABSOLUTE_TOLERANCE,
        breakpoints=system.equations.problem.optimizer.breakpoints,
    )


def integrate_particles(
    system: ParticleSystem, times: Array, relative_step: float, progress: Progress
) -> Iterator[Array]:
    """Yield the state at each of `times` by the second-order Adams-Bashforth rule, advancing the particles.

    A full step is `relative_step` times the shortest relaxation time. Steps are shorter in the transient
    after time 0 or after a discontinuity in a schedule.
    """
    optimizer, state, end_time = (
        system.equations.problem.optimizer,
        system.build_initial_state(),
        float(times[-1]),
    )
    divergence_limit = compute_divergence_limit(state)
    time, step_size, relaxation_count, previous_derivative = 0.0, math.inf, 0.0, None
    output_index = int(times[0] == 0)
    if output_index:
        yield state
    for _, last_interior_time, segment_end in split_at_breakpoints(end_time, optimizer.breakpoints):
        while time < segment_end:
            try:
                derivative = system.compute_derivative(time, state)
            except SaddlePointError:
                raise _build_saddle_error(time) from None
            # Half of the second derivative, by a backward difference.
            curvature = (
                0.0 if previous_derivative is None else (derivative - previous_derivative) / (2 * step_size)
            )
            max_step = min(2 * step_size, relative_step * end_time / 20)
            lookahead_time = min(time + max_step, last_interior_time)
            eta, gamma, _ = np.maximum(
                optimizer.evaluate_rates(time), optimizer.evaluate_rates(lookahead_time)
            )
            rate = system.estimate_relaxation_rate(eta, gamma) if np.isfinite(derivative).all() else math.nan
            if not (rate * time < _MAX_STIFFNESS and np.abs(state).max() < divergence_limit):
                raise build_divergence_error(time)
            warmup_factor = min(1.0, _INITIAL_STEP_FRACTION + relaxation_count / _WARMUP_RELAXATION_TIMES)
            step_size = min(max_step, relative_step * warmup_factor / max(rate, 1e-300))
            remaining_steps = math.ceil((segment_end - time) / step_size)
            step_size = (segment_end - time) / remaining_steps
            new_state = state + step_size * (derivative + step_size * curvature)
            system.clip_covariances(new_state)
            system.advance_particles(time, step_size, new_state)
            new_time = time + step_size if remaining_steps > 1 else segment_end
            while output_index < len(times) and times[output_index] <= new_time:
                elapsed = times[output_index] - time
                yield state + elapsed * (derivative + elapsed * curvature)
                output_index += 1
            time, state, previous_derivative = new_time, new_state, derivative
            relaxation_count += rate * step_size
            progress(time / end_time)
        rates_before, rates_after = map(optimizer.evaluate_rates, (last_interior_time, segment_end))
        if not np.allclose(rates_before, rates_after, rtol=1e-9, atol=0):
            relaxation_count, previous_derivative = 0.0, None
