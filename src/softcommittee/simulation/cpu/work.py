"""A trial's progress, estimated from its count of operations."""

from ...runtime.progress import Progress
from ..held_out import count_held_out_examples
from ..plan import SimulationPlan
from .sources import InputSource

# The approximate costs of drawing one coordinate and of updating one weight, in multiplications.
DRAW_COST, UPDATE_COST = 40, 4


class WorkCounter:
    """Reports the completed fraction of a trial's drawing, training and measuring."""

    def __init__(
        self, plan: SimulationPlan, source: InputSource, held_out_source: InputSource, progress: Progress
    ) -> None:
        K, presentation_count = plan.scenario.K, int(plan.presentation_counts[-1])
        vector_count = len(plan.times) * K
        training_cost = DRAW_COST * plan.stored_example_count + UPDATE_COST * K * presentation_count
        held_out_cost = count_held_out_examples(plan.components) * (DRAW_COST + vector_count)
        total = source.row_width * (training_cost + vector_count * plan.set_size)
        self._total = max(total + held_out_source.row_width * held_out_cost, 1)
        self._completed, self._progress = 0.0, progress

    def report_work(self, multiplication_count: float = 0) -> None:
        """Add completed work, and call the progress callback, which raises if the trial is cancelled."""
        self._completed += multiplication_count
        self._progress(self._completed / self._total)
