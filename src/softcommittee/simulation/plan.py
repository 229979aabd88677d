"""The arguments of `simulate`, converted to whole examples and steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..model.components import Components
from ..model.results import MAX_RECORDED_EXAMPLES
from ..model.scenario import Scenario
from ..runtime.arrays import Array

Start = Literal["exact", "random"]


@dataclass(frozen=True)
class SimulationPlan:
    """The specification that all trials share, independent of the back end."""

    components: Components
    times: Array
    """The increasing output times."""
    dimension: int
    """N."""
    start: Start = "exact"
    record: frozenset[str] = frozenset()

    @property
    def scenario(self) -> Scenario:
        """The scenario that `components` were resolved from."""
        return self.components.scenario

    @cached_property
    def set_size(self) -> int:
        """The number of examples in the training set, or 0 for fresh examples."""
        return self.components.sampling.compute_set_size(self.dimension)

    @cached_property
    def batch_size(self) -> int:
        """The number of examples in one step."""
        return self.components.sampling.compute_batch_size(self.dimension)

    @cached_property
    def step_duration(self) -> float:
        """The time that one step takes."""
        return self.components.sampling.compute_step_duration(self.dimension)

    @cached_property
    def distinct_draw_count(self) -> int:
        """The number of consecutive draws from the training set that are without replacement."""
        return self.components.sampling.count_distinct_draws(self.dimension)

    @cached_property
    def step_counts(self) -> Array:
        """The number of steps completed by each output time."""
        return self.components.sampling.count_completed_steps(self.times, self.dimension)

    @cached_property
    def presentation_counts(self) -> Array:
        """The number of examples presented in the steps completed by each output time."""
        return self.step_counts * self.batch_size

    @property
    def stored_example_count(self) -> int:
        """The size of the training set or, without one, of the sample on which fields are recorded."""
        return self.set_size or (MAX_RECORDED_EXAMPLES if "fields" in self.record else 0)

    @cached_property
    def breakpoint_steps(self) -> Array:
        """The sorted indices of the steps at and beside each breakpoint of a schedule that is a function."""
        last_step_time = (self.step_counts[-1] - 1) * self.step_duration
        times = np.append(self.times[self.times < last_step_time], last_step_time)
        functions = [schedule.locate_breakpoints(times) for schedule in self.components.optimizer.schedules]
        breakpoints = np.array([time for function in functions if function for time in function.breakpoints])
        return np.unique(np.rint(breakpoints / self.step_duration).astype(np.int64)[:, None] + [-1, 0, 1])

    def estimate_result_bytes(self, trial_count: int) -> int:
        """Estimate the peak memory of the results of `trial_count` trials."""
        K, M, time_count = self.scenario.K, self.scenario.M, len(self.times)
        curve_bytes = 8 * time_count * (K * (K + M + 1) + 4) + 4000
        if "fields" in self.record:
            curve_bytes += 4 * MAX_RECORDED_EXAMPLES * (time_count * K + M + 1)
        if "correlation" in self.record:
            curve_bytes += 8 * (time_count * K) ** 2
        # Stacking the trials copies every curve.
        return 2 * trial_count * curve_bytes
