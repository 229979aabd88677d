"""The mean of many replicas, and its uncertainty."""

from functools import cached_property

import numpy as np

from ...runtime.arrays import Array

type Curves = list[dict[str, Array]]

COARSE_RATE_FRACTION = 0.25
"""A coarse replica has this fraction of the examples and, in continuous time, twice the step size."""
COARSE_REPLICA_RATIO = 2
"""Coarse replicas for each fine one."""

# The bias of a coarse replica over that of a fine one. Doubling the step multiplies its error
# by 2.7 at the longest steps, and by 4 in the limit. The bias from sampling follows the examples in a step,
# and grows about as much when they are halved.
_BIAS_RATIO = 2.7


class Estimate:
    """The statistics of one variable over the fine replicas, with the bias estimated from coarse ones."""

    def __init__(self, name: str, fine: Curves, coarse: Curves) -> None:
        self._fine, self._coarse = (np.array([curve[name] for curve in curves]) for curves in (fine, coarse))
        self.mean = self._fine.mean(axis=0)

    @cached_property
    def variance(self) -> Array:
        """The sampling variance of the mean."""
        return _compute_variance_of_mean(self._fine)

    def estimate_squared_bias(self, noise_multiple: float = 1.0) -> Array:
        """Return max(d² - `noise_multiple` · Var d, 0) / (ratio - 1)², with d = fine mean - coarse mean."""
        squared_difference = np.square(self.mean - self._coarse.mean(axis=0))
        noise_variance = self.variance + _compute_variance_of_mean(self._coarse)
        return np.maximum(squared_difference - noise_multiple * noise_variance, 0) / (_BIAS_RATIO - 1) ** 2

    @property
    def sem(self) -> Array:
        """The root mean square error expected of `mean`."""
        return np.sqrt(self.variance + self.estimate_squared_bias())


def _compute_variance_of_mean(replicas: Array) -> Array:
    return replicas.var(axis=0, ddof=1) / len(replicas)
