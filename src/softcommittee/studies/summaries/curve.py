"""One error as a function of time, with its uncertainty, and its minimum."""

from typing import NamedTuple, Self

import numpy as np
from scipy.interpolate import CubicSpline

from ...runtime.arrays import Array

# Errors below this are dominated by rounding in the overlaps that they are computed from.
ERROR_FLOOR = 1e-12
# A difference is significant from this many standard errors.
MIN_Z_SCORE = 3.0
# Bound on the integration error of a deterministic solver, for outputs of order 1.
RESOLUTION = 1e-8


class Curve(NamedTuple):
    """Values at increasing times and their standard errors, which are 0 if nothing was sampled.

    All three have shape (time,). Differences below `resolution` may be numerical error.
    """

    times: Array
    values: Array
    sem: Array
    resolution: float = RESOLUTION

    def average_between(self, first_fraction: float, last_fraction: float) -> tuple[float, float]:
        """Compute the time averages of `values` and of `sem` between two fractions of the run."""
        times = self.times[0] + np.ptp(self.times) * np.linspace(first_fraction, last_fraction, 101)
        return np.interp(times, self.times, self.values).mean(), np.interp(times, self.times, self.sem).mean()

    def truncate_after(self, last_index: int) -> Self:
        """Return the curve up to and including `last_index`."""
        kept = slice(last_index + 1)
        return self._replace(times=self.times[kept], values=self.values[kept], sem=self.sem[kept])


class StoppingPoint(NamedTuple):
    """A stopping time, its uncertainty, and the error at that time."""

    time: float
    time_sem: float
    error: float


def find_best_stop(curve: Curve, accuracy: float = 0.0) -> StoppingPoint:
    """Find the minimum, or the last point if that is as low within the noise and the relative `accuracy`.

    `time_sem` is half the range of the times at which the error is within one standard error of its minimum,
    extended to the time returned.
    """
    times, values, sem, resolution = curve
    index = int(values.argmin())
    margin = MIN_Z_SCORE * np.hypot(sem[index], sem[-1]) + accuracy * abs(values[index])
    optimal_times = times[values <= values[index] + sem[index]]
    if values[-1] - values[index] <= margin + ERROR_FLOOR * resolution / RESOLUTION:
        return StoppingPoint(times[-1], (times[-1] - optimal_times[0]) / 2 if sem[index] else 0.0, values[-1])
    time, error = times[index], values[index]
    if index > 0:
        neighbours = slice(max(index - 2, 0), index + 3)
        fine_times = np.linspace(times[index - 1], times[index + 1], 401)
        interpolated = CubicSpline(times[neighbours], values[neighbours])(fine_times)
        # A spline through a steep decrease can undershoot, and then the nearest output time is more accurate.
        if error - interpolated.min() < 0.05 * error:
            time, error = fine_times[interpolated.argmin()], interpolated.min()
    # A sampled minimum is not located to much better than the spacing of the output times.
    spacing = np.gradient(times)[index] if sem[index] else 0.0
    return StoppingPoint(time, max(np.ptp(optimal_times), spacing) / 2, error)
