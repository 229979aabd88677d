"""Estimating the fluctuations of a simulated curve, as opposed to its shape."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtri

from ...runtime.arrays import Array
from .curve import ERROR_FLOOR

_WINDOWS_PER_RUN = 5
_MAX_WINDOW_COUNT = 40


def estimate_noise(times: Array, values: Array) -> Array:
    """Estimate the standard deviation of the fluctuations of one curve, as proportional to `values`."""
    return _estimate_residual_std(
        times, np.log(np.maximum(values, ERROR_FLOOR))[None], _choose_degree(times)
    ) * np.abs(values)


def estimate_noise_of_mean(times: Array, trial_values: Array) -> Array:
    """Estimate the standard deviation (time,) of the noise in the mean of `trial_values` (trial, time).

    This is less than the standard error, which includes differences between trials that persist in time
    (their training sets, their escape times) and so do not distort the shape of the mean.
    """
    trial_count = len(trial_values)
    if trial_count == 1:
        return estimate_noise(times, trial_values[0])
    logs = np.log(np.maximum(trial_values, ERROR_FLOOR))
    # Subtracting the mean removes the common shape, however few the output times are.
    deviations = (logs - logs.mean(axis=0)) * np.sqrt(trial_count / (trial_count - 1))
    relative_std = min(
        _estimate_residual_std(times, deviations, 1),
        _estimate_residual_std(times, logs, _choose_degree(times)),
    )
    return relative_std * np.linalg.norm(trial_values, axis=0) / trial_count


def _choose_degree(times: Array) -> int:
    """Choose cubic fits for sparse `times`, and quadratic where a cubic would absorb correlated noise."""
    return 3 if len(times) < 6 * _WINDOWS_PER_RUN else 2


def _estimate_residual_std(times: Array, rows: Array, degree: int) -> float:
    """Estimate the standard deviation of `rows` (row, time) about local polynomials of this `degree`.

    Each window holds a fifth of the output times. The median over windows ignores those with a sharp feature,
    and is weighted by the time that each represents, so that densely sampled transients do not dominate it.
    """
    window_size = max(degree + 3, len(times) // _WINDOWS_PER_RUN)
    stride = max((len(times) - window_size) // _MAX_WINDOW_COUNT, 1)
    window_times = sliding_window_view(times, window_size)[::-stride]
    windows = sliding_window_view(rows, window_size, axis=1)[:, ::-stride]
    durations = np.ptp(window_times, axis=1)
    scaled_times = (window_times - window_times.mean(axis=1, keepdims=True)) / durations[:, None]
    basis = np.linalg.qr(scaled_times[..., None] ** np.arange(degree + 1)).Q
    residuals = windows - np.einsum("wtd,rwd->rwt", basis, np.einsum("wtd,rwt->rwd", basis, windows))
    weights = np.broadcast_to(durations, windows.shape[:2])
    median = np.quantile(np.square(residuals).sum(axis=-1), 0.5, weights=weights, method="inverted_cdf")
    return float(np.sqrt(median / chdtri(window_size - degree - 1, 0.5)))
