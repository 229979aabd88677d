"""The optimizer: how the rule's updates and the weight decay change the parameters."""

from dataclasses import dataclass
from typing import NamedTuple

from ..runtime.arrays import Array
from .schedules import Schedule


class Rates[Value: (float, Array)](NamedTuple):
    """The rates at one time, or along several."""

    learning_rate: Value
    """η."""
    weight_decay: Value
    """γ."""
    output_learning_rate: Value
    """η_v."""


class StepCoefficients[Value: (float, Array)](NamedTuple):
    """The coefficients of one step on a batch, with sums over its examples::

    J ← decay_factor·J + hidden_step·Σ G ξ        v ← decay_factor·v + output_step·Σ δ g(x)
    """

    hidden_step: Value
    decay_factor: Value
    output_step: Value


@dataclass(frozen=True)
class Optimizer:
    """Stochastic gradient descent with weight decay. For each example, in N dimensions::

    J ← J + (η/N) G ξ - (γ/N) J        v ← v + (η_v/N) δ g(x) - (γ/N) v, if `trains_outputs`
    """

    learning_rate: Schedule
    weight_decay: Schedule
    output_learning_rate: Schedule
    trains_outputs: bool
    """Whether the output weights v learn. Otherwise they do not decay either."""

    @property
    def schedules(self) -> tuple[Schedule, Schedule, Schedule]:
        """The schedules, in the order of `Rates`."""
        return self.learning_rate, self.weight_decay, self.output_learning_rate

    @property
    def breakpoints(self) -> list[float]:
        """The sorted times at which any rate may jump or bend, which a solver must not step across."""
        return sorted({time for schedule in self.schedules for time in schedule.breakpoints})

    def evaluate_rates(self, time: float) -> Rates[float]:
        """Evaluate the rates at one `time`."""
        return Rates(*(float(one(time)) if one.constant is None else one.constant for one in self.schedules))

    def evaluate_rate_arrays(self, times: Array) -> Rates[Array]:
        """Evaluate the rates at `times`, each in their shape."""
        return Rates(*(schedule(times) for schedule in self.schedules))

    def compute_step_coefficients[Value: (float, Array)](
        self, rates: Rates[Value], step_duration: float, batch_size: int
    ) -> StepCoefficients[Value]:
        """Convert `rates` to the coefficients of a step that takes `step_duration` = `batch_size`/N."""
        example_duration = step_duration / batch_size
        return StepCoefficients(
            example_duration * rates.learning_rate,
            1 - step_duration * rates.weight_decay,
            example_duration * rates.output_learning_rate,
        )
