"""Finding the plateau of a learning curve.

A plateau is found by its dwell time, the time that log E spends in a band around a level. Unlike a slope,
this is insensitive to the fluctuations of a trial.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from .curve import ERROR_FLOOR, MIN_Z_SCORE, Curve, find_best_stop

# The plateau lasts while the error is within this fraction of its height.
_RELATIVE_BAND_WIDTH = 0.05
# Half-widths of the bands in log E. The narrower ones detect a plateau that is close to the final error.
_LOG_BAND_WIDTHS = np.log1p(_RELATIVE_BAND_WIDTH) / 3.0 ** np.arange(4)
# The error must then decrease this many times faster than on the plateau. Narrow bands need a larger ratio.
_MIN_SPEED_RATIO = 2.0
_MIN_NARROW_SPEED_RATIO = 4.0
_MIN_INTERVAL_COUNT = 2
_SUBDIVISIONS = 16


class Plateau(NamedTuple):
    """`end` is NaN for a plateau that has not been left, and all three are if there is none."""

    height: float = np.nan
    start: float = np.nan
    end: float = np.nan


class _LogCurve:
    """log E interpolated on a finer grid, with its `final` level and the significant difference `noise`."""

    def __init__(self, curve: Curve) -> None:
        indices = np.arange(len(curve.times))
        fine_indices = np.arange(_SUBDIVISIONS * indices[-1] + 1) / _SUBDIVISIONS
        values = np.maximum(curve.values, curve.resolution)
        self.times, self.logs = (np.interp(fine_indices, indices, y) for y in (curve.times, np.log(values)))
        self.durations = np.gradient(self.times)
        self.final = np.median(self.logs[self.times >= self.times[-1] - 0.03 * np.ptp(self.times)])
        self.noise = MIN_Z_SCORE * np.median((curve.sem / values)[len(values) // 2 :])
        # Levels at which numerical error is comparable to the band cannot hold a plateau.
        self.min_level = np.log(curve.resolution) + 2 * _LOG_BAND_WIDTHS[0]
        order = np.argsort(self.logs)
        self.levels = self.logs[order]
        self._time_below = np.cumsum(self.durations[order]) - self.durations[order] / 2

    def measure_bands(self, width: float) -> tuple[Array, Array, Array]:
        """Compute the dwell time, median level and validity of the band ±`width` around each of `levels`."""
        lower = np.searchsorted(self.levels, self.levels - width)
        upper = np.searchsorted(self.levels, self.levels + width, "right")
        below = np.interp(self.levels - width, self.levels, self._time_below)
        above = np.interp(self.levels + width, self.levels, self._time_below)
        medians = np.interp((below + above) / 2, self._time_below, self.levels)
        valid = (upper - lower >= _MIN_INTERVAL_COUNT * _SUBDIVISIONS) & (medians > self.min_level)
        return above - below, medians, valid


def find_plateau(curve: Curve, unspecialized: Array | bool, may_overfit: bool = True) -> Plateau:
    """Find the level with the longest dwell time before a faster decrease, or that of the symmetric phase.

    Parameters
    ----------
    curve
        The generalization error.
    unspecialized
        Whether the network is in the symmetric phase, at each output time or at all of them.
    may_overfit
        Whether the error can increase by overfitting. A level that it increased to is then no plateau.
    """
    log_curve = _LogCurve(curve)
    indices = np.flatnonzero(np.broadcast_to(unspecialized, curve.times.shape))
    last_index = int(indices[-1]) if indices.size else 0
    # Before specialization, the last constant level is the plateau, whatever preceded it.
    if last_index == len(curve.times) - 1 and np.isfinite(
        level := _find_final_level(log_curve, 0.2, may_overfit)
    ):
        return _delimit_plateau(log_curve, level, has_escaped=False)
    plateau = _find_escaped_plateau(log_curve)
    if (
        np.isnan(plateau.height)
        and curve.times[_MIN_INTERVAL_COUNT] < find_best_stop(curve).time < curve.times[-1]
    ):
        # Overfitting can raise the final error above a plateau that preceded the minimum.
        plateau = _find_escaped_plateau(_LogCurve(curve.truncate_after(int(curve.values.argmin()))))
    if np.isnan(plateau.height) and last_index >= _MIN_INTERVAL_COUNT:
        # The units specialize before the error has decreased enough to show it.
        level = _find_final_level(_LogCurve(curve.truncate_after(last_index)), 2 / 3, may_overfit)
        if not may_overfit or log_curve.final < level + _LOG_BAND_WIDTHS[0]:
            plateau = _delimit_plateau(log_curve, level, has_escaped=last_index < len(curve.times) - 1)
    return plateau


def _find_final_level(curve: _LogCurve, min_fraction: float, may_overfit: bool) -> float:
    """Find the final level of log E if its dwell time is at least `min_fraction` of the run, or NaN."""
    width = max(_LOG_BAND_WIDTHS[0], curve.noise / 2)
    if may_overfit and curve.levels[0] < curve.final - _LOG_BAND_WIDTHS[0] - curve.noise:
        return np.nan
    dwell_times, medians, valid = curve.measure_bands(width)
    valid &= (np.abs(curve.levels - curve.final) <= width) & (
        dwell_times >= min_fraction * np.ptp(curve.times)
    )
    return medians[np.where(valid, dwell_times, 0).argmax()] if valid.any() else np.nan


def _find_escaped_plateau(curve: _LogCurve) -> Plateau:
    """Find the longest plateau before a faster decrease that is significant against the noise."""
    longest, longest_dwell_time = Plateau(), 0.0
    # A band narrower than the noise would resolve single fluctuations.
    for width in [
        max(_LOG_BAND_WIDTHS[0], curve.noise),
        *_LOG_BAND_WIDTHS[1:][_LOG_BAND_WIDTHS[1:] >= curve.noise],
    ]:
        is_narrow = width < _LOG_BAND_WIDTHS[0]
        dwell_times, medians, valid = curve.measure_bands(width)
        # The shortest dwell time of any band between each level and the final one.
        shortest = np.minimum.accumulate(np.where(curve.levels >= curve.final + width, dwell_times, np.inf))
        valid &= dwell_times >= (_MIN_NARROW_SPEED_RATIO if is_narrow else _MIN_SPEED_RATIO) * shortest
        valid &= medians > curve.final + max(width, 1.5 * curve.noise)
        if is_narrow or curve.noise:
            # Local maxima and fluctuations have a dwell time that is short relative to their entry time.
            entries = np.maximum(
                np.searchsorted(-np.minimum.accumulate(curve.logs), -(curve.levels + _LOG_BAND_WIDTHS[0])),
                np.searchsorted(np.maximum.accumulate(curve.logs), curve.levels - width),
            )
            valid &= dwell_times > (1 if is_narrow else 0.4) * (curve.times[entries] - curve.times[0])
        index = np.where(valid, dwell_times, 0).argmax()
        if valid[index] and dwell_times[index] > longest_dwell_time:
            longest = _delimit_plateau(curve, medians[index], has_escaped=True)
            longest_dwell_time = dwell_times[index]
    return longest


def _delimit_plateau(curve: _LogCurve, level: float, has_escaped: bool) -> Plateau:
    """Find the interval in which log E is in the band around `level`, ignoring brief excursions.

    If the curve `has_escaped` to a constant level under two bands below, the band extends halfway there.
    """
    if np.isnan(level):
        return Plateau()
    times, offsets, width = curve.times, curve.logs - level, _LOG_BAND_WIDTHS[0]
    step = curve.final - level
    late_change = abs(np.median(curve.logs[times >= times[-1] - 0.3 * np.ptp(times)]) - curve.final)
    if has_escaped and -step > max(curve.noise, 2 * _LOG_BAND_WIDTHS[-1], 4 * late_change):
        width = min(width, -step / 2)
    # The interval maximizes the time inside the band minus the time outside it.
    inside = np.abs(offsets) <= max(width, curve.noise)
    net_time_inside = np.append(0, np.cumsum(np.where(inside, curve.durations, -curve.durations)))
    stop = (net_time_inside - np.minimum.accumulate(net_time_inside)).argmax()
    first = net_time_inside[: stop + 1].argmin()
    first += (np.abs(offsets[first:]) <= width).argmax()
    start = _interpolate_root(times, np.abs(offsets) - width, first - 1) if first else times[0]
    side = np.sign(step if abs(step) > width else offsets[-1])
    if max(abs(step), abs(offsets[-1]) - curve.noise) <= max(width, curve.noise):
        return Plateau(np.exp(level), start)
    distance = side * offsets - width
    last = first + np.cumsum(np.where(distance <= 0, curve.durations, -curve.durations)[first:]).argmax()
    return Plateau(np.exp(level), start, _interpolate_root(times, distance, last))


def _interpolate_root(times: Array, values: Array, index: int) -> float:
    """Interpolate the time at which `values` is 0 between `index` and `index + 1`; NaN past the end."""
    if index + 1 == len(times):
        return np.nan
    fraction = np.clip(values[index] / (values[index] - values[index + 1]), 0, 1)
    return times[index] + fraction * (times[index + 1] - times[index])


def compute_specialization(R: Array, Q: Array) -> Array:
    """Compute an order parameter of specialization, from 0 in the symmetric phase to about 1.

    It is the norm of R_in/√Q_ii with its row and column means subtracted, relative to its full norm. `R` has
    shape (..., K, M) and `Q` (..., K, K). The result has shape (...), and is NaN if K or M is 1.
    """
    if min(R.shape[-2:]) == 1:
        return np.full(R.shape[:-2], np.nan)
    R = R / np.sqrt(np.maximum(np.diagonal(Q, axis1=-2, axis2=-1), ERROR_FLOOR))[..., None]
    centred = R - R.mean(-1, keepdims=True)
    centred -= centred.mean(-2, keepdims=True)
    norms = [np.linalg.norm(part, axis=(-2, -1)) for part in (centred, R)]
    return norms[0] / np.maximum(norms[1], ERROR_FLOOR) / np.sqrt(1 - 1 / min(R.shape[-2:]))
