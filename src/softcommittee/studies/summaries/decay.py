"""The rate r of the final exponential approach of a curve, E(t) = E∞ + a·exp(-r t)."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import brentq
from scipy.special import exprel

from ...runtime.arrays import Array
from ..regression import fit_decay
from .curve import MIN_Z_SCORE, Curve

_MIN_POINT_COUNT = 5
_MAX_NODE_COUNT = 7
# Over fewer e-folds, an exponential cannot be distinguished from other decreasing functions.
_MIN_E_FOLDS = 1.5
_MAX_RELATIVE_UNCERTAINTY = 1 / 3
# Local rates use differences this many times the numerical noise, and agree if within `_RATE_TOLERANCE`.
_MIN_SIGNAL_TO_NOISE = 100
_RATE_TOLERANCE = 0.01


class DecayRate(NamedTuple):
    """A decay rate and its uncertainty. Both are NaN if the curve does not determine the rate."""

    value: float = np.nan
    sem: float = np.nan


def estimate_decay_rate(curve: Curve, start_time: float, path_length: Array | None = None) -> DecayRate:
    """Estimate the rate of the last monotonic approach to the final error.

    Parameters
    ----------
    curve
        The error.
    start_time
        The time before which the curve is ignored, such as the end of a plateau.
    path_length
        The cumulative distance moved by the overlaps at each output time, if known.

    Returns
    -------
    The rate, with an uncertainty that covers its dependence on the window of times that is used.
    """
    if curve.sem.any():
        rate = _fit_noisy_rate(curve, start_time)
    else:
        rate = _extrapolate_local_rates(curve, start_time, path_length)
    return rate if rate.sem < _MAX_RELATIVE_UNCERTAINTY * rate.value else DecayRate()


def _extrapolate_local_rates(curve: Curve, start_time: float, path_length: Array | None) -> DecayRate:
    """Extrapolate the local rates of a deterministic curve, over the second half of its last approach.

    A sum of exponentials has a local rate that converges once the slowest term dominates. While a slower term
    is emerging, the local rate changes increasingly fast, and there is no result.
    """
    times, values = curve.times, curve.values
    threshold = _MIN_SIGNAL_TO_NOISE * _estimate_numerical_noise(curve)
    resolved = np.flatnonzero(np.abs(values - values[-1]) > threshold)
    if resolved.size == 0:
        return DecayRate()
    last = resolved[-1] + 1
    signs = np.sign(np.diff(values[: last + 1]))
    excluded = np.flatnonzero((signs != signs[-1]) | (times[:last] < start_time))
    first = excluded[-1] + 1 if excluded.size else 0
    if last + 1 - first < _MIN_POINT_COUNT:
        return DecayRate()
    first = min(np.searchsorted(times, (times[first] + times[last]) / 2), last + 1 - _MIN_POINT_COUNT)
    nodes = np.unique(np.linspace(first, last, _MAX_NODE_COUNT).round().astype(int))
    # Differences below the resolution are taken over longer intervals, which reduces their relative error.
    is_weak = len(nodes) == _MAX_NODE_COUNT and abs(values[nodes[-2]] - values[last]) < curve.resolution
    stride = 2 if is_weak else 1
    triples = sliding_window_view(nodes, 2 * stride + 1)[:, ::stride]
    rates = np.array([_solve_local_rate(times[triple], values[triple]) for triple in triples])
    rate = rates[-1]
    if not (rates.min() > 0 and rate * (times[last] - times[first]) >= _MIN_E_FOLDS):
        return DecayRate()

    early_change, late_change = np.abs(np.diff(np.interp([0, 0.5, 1], np.linspace(0, 1, len(rates)), rates)))
    # A curve that is resolved down to its numerical noise has noisy local rates, and no slower term to come.
    is_truncated = last == len(times) - 1
    if late_change > max(0.7 * early_change, (1 if is_truncated else 5) * _RATE_TOLERANCE * rate):
        return DecayRate()
    is_single_exponential = np.ptp(rates) < 0.1 * _RATE_TOLERANCE * rate
    if path_length is not None and is_truncated and not is_single_exponential:
        # Near a nonzero minimum the error is linear in the slowest mode of the overlaps, so a rate well above
        # theirs is that of a transient. Near zero error it is quadratic, and twice their rate is correct.
        previous = nodes[-2]
        excess = (values[previous] - values[last]) / np.expm1(rate * (times[last] - times[previous]))
        overlap_rate = _solve_local_rate(times[triples[-1]], path_length[triples[-1]])
        if excess < 0.8 * values[last] and overlap_rate < 0.75 * rate:
            return DecayRate()
    # Changes that shrink by a factor 0.7 or less add up to at most 7/3 of the last one.
    return DecayRate(rate, max(np.ptp(rates), 7 / 3 * late_change, rate / _MIN_SIGNAL_TO_NOISE))


def _estimate_numerical_noise(curve: Curve) -> float:
    """Estimate the amplitude of the oscillations of a curve that has converged to within its `resolution`."""
    excess = np.abs(curve.values - curve.values[-1])
    unconverged = np.flatnonzero(excess > curve.resolution)
    first = unconverged[-1] + 1 if unconverged.size else 0
    turning_points = first + 1 + np.flatnonzero(np.diff(np.sign(np.diff(curve.values[first:]))))
    # The first turning point may be the crossing of two modes.
    amplitude = excess[turning_points[1] :].max() if len(turning_points) > 1 else 0.0
    return max(amplitude, 1e-4 * curve.resolution)


def _solve_local_rate(times: Array, values: Array) -> float:
    """Solve for the r > 0 at which E∞ + a·exp(-r t) passes through three points; NaN if there is none."""
    intervals, changes = np.diff(times), np.diff(values)
    slopes = changes / intervals
    if not (slopes[0] * slopes[1] > 0 and abs(slopes[0]) > abs(slopes[1])):
        return np.nan
    log_ratio = np.log(slopes[0] / slopes[1])

    def compute_residual(rate: float) -> float:
        averages = exprel(-rate * intervals)
        return rate * intervals[0] + np.log(averages[0] / averages[1]) - log_ratio

    upper_bound = (2 * log_ratio + 1) / intervals[0]
    while compute_residual(upper_bound) < 0:
        upper_bound *= 2
    return brentq(compute_residual, 0, upper_bound, xtol=1e-12 * upper_bound)


def _fit_noisy_rate(curve: Curve, start_time: float) -> DecayRate:
    """Fit by least squares the last approach that is significant against `sem`, in several windows."""
    times, values, sem, resolution = curve
    excess = values - curve.average_between(0.95, 1.0)[0]
    significant = np.abs(excess) > MIN_Z_SCORE * sem + resolution
    # Single points exceed the threshold by chance, so three consecutive ones are required.
    starts = np.flatnonzero(
        significant[:-2] & significant[1:-1] & significant[2:] & (times[:-2] >= start_time)
    )
    if starts.size == 0:
        return DecayRate()
    last = starts[-1] + 2
    distance = np.sign(excess[last]) * excess[:last]
    excluded = np.flatnonzero((distance <= 0) | (times[:last] < start_time))
    first = excluded[-1] + 1 if excluded.size else 0
    first += int(distance[first:].argmax()) if first < last else 0
    duration = times[last] - times[first]
    sigma = sem + 0.01 * np.abs(excess) + 0.1 * resolution

    def fit_window(start_fraction: float, end_fraction: float) -> DecayRate:
        start, stop = np.searchsorted(
            times, times[first] + duration * np.array([start_fraction, end_fraction])
        )
        return _fit_rate(*(array[start : stop + 1] for array in (times, values, sigma)))

    # The constant remainder after the approach determines E∞.
    rate = fit_window(0.25, 4)
    alternatives = [fit_window(0, 4), fit_window(0.5, 4), fit_window(0.25, 1.5)]
    if not rate.value * 0.75 * duration >= _MIN_E_FOLDS:
        return DecayRate()
    window_error = np.max([abs(other.value - rate.value) for other in alternatives])
    return DecayRate(rate.value, np.hypot(rate.sem, window_error))


def _fit_rate(times: Array, values: Array, sigma: Array) -> DecayRate:
    """Fit the rate, with a standard error corrected for the autocorrelation of the residuals."""
    if len(times) < _MIN_POINT_COUNT:
        return DecayRate()
    fit = fit_decay(times, values, sigma, None)
    rate, residuals = fit.parameters.rate, fit.residuals
    if not rate > 0:
        return DecayRate()
    chi_square = residuals @ residuals + 1e-300
    correlation = np.clip(residuals[1:] @ residuals[:-1] / chi_square, 0, 1 - 4 / len(residuals))
    variance_factor = max(chi_square / (len(residuals) - 3), 1) * (1 + correlation) / (1 - correlation)
    return DecayRate(rate, fit.sems.rate * np.sqrt(variance_factor))
