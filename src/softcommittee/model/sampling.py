"""Sampling laws: when each training example is presented.

A theory takes the limit of infinite `dimension` N, and a simulation rounds the same law to whole examples.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..runtime.arrays import Array

# The values of the scenario's field `sampling`.
SAMPLING_ORDERS = ("replacement", "epochs")


@dataclass(frozen=True)
class Sampling(ABC):
    """The size of the training set, the order in which it is presented, and the size of a batch."""

    alpha: float
    """Training examples per input dimension; inf for fresh examples."""
    order: str
    """One of `SAMPLING_ORDERS`."""

    has_discrete_steps: ClassVar[bool]
    """Whether a step keeps a finite duration as N → ∞. Otherwise time is continuous in that limit."""

    def compute_set_size(self, dimension: int) -> int:
        """Compute the number of examples in the training set, or 0 for fresh examples."""
        return 0 if math.isinf(self.alpha) else round(self.alpha * dimension)

    @abstractmethod
    def compute_batch_size(self, dimension: int) -> int:
        """Compute the number of examples in one step."""

    @abstractmethod
    def compute_step_duration(self, dimension: float = math.inf) -> float:
        """Compute the time that one step takes."""

    def count_completed_steps(self, times: Array, dimension: float = math.inf) -> Array:
        """Count the steps that have ended by each of `times`. The step duration must be positive."""
        # The margin keeps a step that ends exactly at an output time from being lost to rounding.
        return (times / self.compute_step_duration(dimension) * (1 + 1e-14)).astype(np.int64)

    def count_distinct_draws(self, dimension: int) -> int:
        """Count the consecutive draws that are without replacement: one, a batch, or an epoch."""
        count = self._count_distinct_in_batch(dimension)
        # An epoch of batches without repeats omits any examples that do not fill a batch.
        return self.compute_set_size(dimension) // count * count if self.order == "epochs" else count

    @abstractmethod
    def _count_distinct_in_batch(self, dimension: int) -> int:
        """Count the draws that the batch itself requires to be distinct."""

    @abstractmethod
    def compute_presentation_probability(self, count: int, duration: float) -> float:
        """Compute P(an example is presented at least `count` ≥ 1 times) in a step of `duration`, as N → ∞.

        This and `draw_presentation_counts` describe the order `replacement`.
        """

    @abstractmethod
    def draw_presentation_counts(self, duration: float, size: int, rng: np.random.Generator) -> Array:
        """Draw how often each of `size` examples is presented in a step of `duration`, as N → ∞."""


@dataclass(frozen=True)
class FixedBatchSampling(Sampling):
    """Batches whose size does not grow with N. Presentations form a Poisson process of rate 1/alpha."""

    batch_size: int

    has_discrete_steps = False

    def compute_batch_size(self, dimension: int) -> int:
        return self.batch_size

    def compute_step_duration(self, dimension: float = math.inf) -> float:
        return self.batch_size / dimension

    def _count_distinct_in_batch(self, dimension: int) -> int:
        return 1

    def compute_presentation_probability(self, count: int, duration: float) -> float:
        # Importing scipy.special takes longer than a small simulation, which does not need it.
        from scipy.special import gammainc

        mean_count = duration / self.alpha
        return -math.expm1(-mean_count) if count == 1 else float(gammainc(count, mean_count))

    def draw_presentation_counts(self, duration: float, size: int, rng: np.random.Generator) -> Array:
        return rng.poisson(duration / self.alpha, size)


@dataclass(frozen=True)
class FractionalBatchSampling(Sampling):
    """Batches of distinct examples that hold `batch_fraction` of the set, so each is in a step or is not."""

    batch_fraction: float

    has_discrete_steps = True

    def compute_batch_size(self, dimension: int) -> int:
        return round(self.batch_fraction * self.compute_set_size(dimension))

    def compute_step_duration(self, dimension: float = math.inf) -> float:
        # This does not depend on how the batch size is rounded.
        return self.batch_fraction * self.alpha

    def _count_distinct_in_batch(self, dimension: int) -> int:
        return self.compute_batch_size(dimension)

    def compute_presentation_probability(self, count: int, duration: float) -> float:
        return min(duration / self.alpha, 1.0) if count == 1 else 0.0

    def draw_presentation_counts(self, duration: float, size: int, rng: np.random.Generator) -> Array:
        return rng.binomial(1, self.compute_presentation_probability(1, duration), size)
