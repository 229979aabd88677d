"""One trial: drawing its networks and examples, and training in chunks."""

import numpy as np

from ...runtime.arrays import Array
from ...runtime.progress import Progress
from ..held_out import build_held_out_teacher, count_held_out_examples
from ..plan import SimulationPlan
from ..random_streams import spawn_random_streams
from ..start import build_initial_networks
from .examples import ExampleBuffer
from .memory import compute_chunk_size
from .order import IndexSampler
from .recorder import CurveRecorder
from .sources import InputSource, create_held_out_source, create_training_source
from .student import Student
from .work import DRAW_COST, UPDATE_COST, WorkCounter

# From this many kernel calls in a chunk, resolving the overload once is cheaper than dispatching each.
_MIN_CALLS_TO_RESOLVE_OVERLOAD = 64


def run_trial(plan: SimulationPlan, seed: int, trial_index: int, progress: Progress) -> dict[str, Array]:
    """Run one trial, and return the arrays of its learning curve."""
    return Trial(plan, seed, trial_index, progress).compute_curve()


class Trial:
    """The networks and examples of one trial, which its constructor draws."""

    def __init__(self, plan: SimulationPlan, seed: int, trial_index: int, progress: Progress) -> None:
        self._plan = plan
        self._streams = streams = spawn_random_streams(seed, trial_index)
        source, held_out_source = (
            create_training_source(plan, streams.auxiliary),
            create_held_out_source(plan),
        )
        self._work = WorkCounter(plan, source, held_out_source, progress)
        self._chunk_size = compute_chunk_size(plan, source)

        normal_vectors = source.draw_normal_vectors(plan.scenario.M + plan.scenario.K, streams.weights)
        student, self._teacher = build_initial_networks(plan, normal_vectors, source.compute_overlaps)
        held_out_examples = self._draw_held_out_examples(held_out_source)

        label_model = plan.components.labels
        stored_examples = ExampleBuffer(plan.stored_example_count, source, self._teacher, label_model)
        if plan.scenario.fresh_examples:
            self._fill_buffer(stored_examples, streams.auxiliary, streams.auxiliary)
            self._examples = ExampleBuffer(self._chunk_size, source, self._teacher, label_model)
            self._sampler = None
        else:
            self._fill_buffer(stored_examples, streams.inputs, streams.noise)
            self._examples, self._sampler = stored_examples, IndexSampler(plan, streams.order)

        self._student = Student(plan, source, student)
        self._recorder = CurveRecorder(plan, self._teacher, stored_examples, held_out_examples, self._work)

    def compute_curve(self) -> dict[str, Array]:
        """Train to the last output time, and return the arrays of the learning curve."""
        presentation_counts = self._plan.presentation_counts
        for _ in range(np.count_nonzero(presentation_counts == 0)):
            self._recorder.record_snapshot(self._student)
        total_count = int(presentation_counts[-1])
        for first_index in range(0, total_count, self._chunk_size):
            self._train_chunk(first_index, min(self._chunk_size, total_count - first_index))
        return self._recorder.build_curve()

    def _train_chunk(self, first_index: int, count: int) -> None:
        """Present `count` examples from number `first_index` on, and record the output times among them."""
        student, recorder, presentation_counts = self._student, self._recorder, self._plan.presentation_counts
        student.load_chunk(self._examples, self._draw_order(first_index, count), first_index)
        first_output, stop_output = presentation_counts.searchsorted(
            [first_index, first_index + count], "right"
        )
        if stop_output - first_output >= _MIN_CALLS_TO_RESOLVE_OVERLOAD:
            student.resolve_overload()
        start = 0
        for stop in (presentation_counts[first_output:stop_output] - first_index).tolist():
            student.train_on_range(start, stop)
            recorder.record_snapshot(student)
            start = stop
        student.train_on_range(start, count)
        self._work.report_work(UPDATE_COST * self._plan.scenario.K * count * self._examples.source.row_width)

    def _draw_order(self, first_index: int, count: int) -> Array:
        """Draw the next `count` examples, and return their row indices in the example buffer."""
        if self._sampler is not None:
            return self._sampler.draw_indices(first_index, count)
        block_sizes = self._examples.draw_blocks(
            first_index, count, self._streams.inputs, self._streams.noise
        )
        return np.arange(sum(block_sizes))

    def _draw_held_out_examples(self, source: InputSource) -> ExampleBuffer | None:
        """Draw the held-out examples, or return None if the errors are computed from the overlaps."""
        components = self._plan.components
        if not (count := count_held_out_examples(components)):
            return None
        examples = ExampleBuffer(
            count, source, build_held_out_teacher(components, self._teacher), components.labels
        )
        self._fill_buffer(examples, self._streams.auxiliary, self._streams.auxiliary)
        return examples

    def _fill_buffer(
        self, examples: ExampleBuffer, input_rng: np.random.Generator, noise_rng: np.random.Generator
    ) -> None:
        """Draw every example of a buffer, reporting progress after each block."""
        for block_size in examples.draw_blocks(0, len(examples.rows), input_rng, noise_rng):
            self._work.report_work(DRAW_COST * block_size * examples.source.row_width)
