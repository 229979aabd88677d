"""The order in which a fixed training set is presented."""

import numpy as np

from ...runtime.arrays import Array
from ..plan import SimulationPlan
from .kernels.draws import draw_random_bits, sample_indices


class IndexSampler:
    """Draws indices into the training set, without replacement within a batch or an epoch if required."""

    def __init__(self, plan: SimulationPlan, rng: np.random.Generator) -> None:
        self._permutation, self._rng = np.arange(plan.set_size), rng
        self._distinct_count = plan.distinct_draw_count
        # The order within a step that presents every example once has no effect.
        self._is_full_batch = plan.batch_size == plan.distinct_draw_count == plan.set_size

    def draw_indices(self, first_index: int, count: int) -> Array:
        """Draw the next `count` indices, given that `first_index` have been drawn."""
        if self._is_full_batch:
            return np.arange(first_index, first_index + count) % len(self._permutation)
        indices, words = np.empty(count, np.int64), draw_random_bits(count, np.uint64, self._rng)
        sample_indices(self._permutation, first_index, self._distinct_count, words, indices)
        return indices
