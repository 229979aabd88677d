"""Finite temperature: Hamiltonian Monte Carlo, run until its averages have converged."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from .landscape import EnergyLandscape

# Each round is twice as long as the last. The first only tunes the step, and a round that fails is burn-in.
FIRST_ROUND_DRAWS, MAX_ROUNDS = 64, 9
# Limits for each monitored observable: its effective sample size, and its drift in standard errors.
MIN_EFFECTIVE_DRAWS = 25
MAX_DRIFT = 3.0
_TARGET_ACCEPTANCE = 0.8
# In w most modes have a frequency near 1, and this is about a third of their period.
_TRAJECTORY_DURATION = 2.0
_MAX_LEAPFROG_STEPS = 200


class ThermalAverage(NamedTuple):
    """Thermal means over the round that converged, with its diagnostics."""

    measurements: Array
    effective_draws: float
    acceptance: float


def compute_thermal_average(
    landscape: EnergyLandscape,
    position: Array,
    measure_observables: Callable[[Array, float], Array],
    monitored_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> ThermalAverage:
    """Average `measure_observables(weights, energy)` over exp(-H/T), starting at `position` w (K, N).

    Convergence is tested on the first `monitored_count` observables.
    """
    chain = _HamiltonianChain(landscape, position, rng)
    for round_index in range(MAX_ROUNDS):
        draw_count = FIRST_ROUND_DRAWS << round_index
        trace, acceptance, total = np.empty((draw_count, monitored_count)), np.empty(draw_count), np.zeros(())
        # The step is held fixed while measuring, since adapting it would bias the distribution.
        for _ in range(draw_count // 2 if round_index else draw_count):
            chain.step_size *= math.exp(
                (0.1 if round_index else 0.5)
                * (chain.draw_next_state(progress, round_index) - _TARGET_ACCEPTANCE)
            )
        if not round_index:
            continue
        for draw_index in range(draw_count):
            acceptance[draw_index] = chain.draw_next_state(progress, round_index)
            measurements = measure_observables(chain.state.weights, chain.state.energy)
            trace[draw_index], total = measurements[:monitored_count], total + measurements
        effective_draws, drift = compute_diagnostics(trace)
        if effective_draws >= MIN_EFFECTIVE_DRAWS and drift <= MAX_DRIFT:
            return ThermalAverage(total / draw_count, effective_draws, float(acceptance.mean()))
    raise ComputationError(
        f"Monte Carlo did not converge: its last {draw_count} draws had an effective sample size of "
        f"{effective_draws:.0f} (minimum {MIN_EFFECTIVE_DRAWS}) and a drift of {drift:.1f} standard errors "
        f"(maximum {MAX_DRIFT:g}). Raise `temperature`, lower `dimension`, or move `examples_per_weight` "
        "away from the glass and the transition."
    )


def compute_diagnostics(trace: Array) -> tuple[float, float]:
    """Compute the smallest effective sample size and largest drift of `trace` (draws, observables).

    The drift is the difference between the means of the two halves, in standard errors. The autocorrelation
    is summed up to its first negative pair of lags (Geyer's initial positive sequence).
    """
    draw_count = len(trace)
    centred = trace - trace.mean(axis=0)
    covariance = (
        np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * draw_count, axis=0)) ** 2, axis=0)[:draw_count]
        / draw_count
    )
    if not np.all(np.ptp(trace, axis=0) > 0):
        return 0.0, math.inf
    pair_sums = covariance[0::2] + covariance[1::2]
    spectral_density = 2 * (pair_sums * np.logical_and.accumulate(pair_sums > 0)).sum(axis=0) - covariance[0]
    spectral_density = np.maximum(spectral_density, covariance[0])
    difference = 2 * centred[: draw_count // 2].mean(axis=0)
    effective_draws = draw_count * covariance[0] / spectral_density
    drift = np.abs(difference) / np.sqrt(4 * spectral_density / draw_count)
    return float(effective_draws.min()), float(drift.max())


class _HamiltonianChain:
    """A Markov chain in w with unit mass, whose stationary distribution is exp(-U/T)."""

    def __init__(self, landscape: EnergyLandscape, position: Array, rng: np.random.Generator) -> None:
        self.landscape, self.position, self.rng, self.step_size = landscape, position, rng, 0.1
        self.state = landscape.evaluate_potential(position)

    def draw_next_state(self, progress: Progress, round_index: int) -> float:
        """Propose one leapfrog trajectory, accept or reject it, and return its acceptance probability."""
        temperature, rng = self.landscape.ensemble.temperature, self.rng
        # A varying step and duration keep the trajectory from resonating with any one mode.
        step_size = self.step_size * rng.uniform(0.8, 1.2)
        step_count = min(
            math.ceil(_TRAJECTORY_DURATION * rng.uniform(0.5, 1.5) / self.step_size), _MAX_LEAPFROG_STEPS
        )
        momentum = math.sqrt(temperature) * rng.standard_normal(self.position.shape)
        initial_hamiltonian = self.state.potential + np.vdot(momentum, momentum) / 2
        position, state = self.position, self.state
        for step_index in range(step_count):
            progress(1 - 0.5**round_index)
            momentum -= (step_size if step_index else step_size / 2) * state.gradient
            position = position + step_size * momentum
            state = self.landscape.evaluate_potential(position)
        momentum -= step_size / 2 * state.gradient
        log_ratio = (
            float(initial_hamiltonian - state.potential - np.vdot(momentum, momentum) / 2) / temperature
        )
        probability = 0.0 if math.isnan(log_ratio) else math.exp(min(log_ratio, 0.0))
        if rng.random() < probability:
            self.position, self.state = position, state
        return probability
