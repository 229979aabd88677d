"""Measurement of a trial at its output times."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...model.averages import compute_errors
from ...model.moments import FieldMoments
from ...model.results import MAX_RECORDED_EXAMPLES
from ...runtime.arrays import Array
from ..divergence import MAX_SQUARED_NORM, build_divergence_error
from ..held_out import build_held_out_students, compute_held_out_errors, sum_squared_residuals
from ..parameters import NetworkParameters
from ..plan import SimulationPlan
from .examples import ExampleBuffer
from .memory import count_buffered_snapshots
from .networks import NetworkStack, stack_snapshots
from .student import Student
from .work import WorkCounter

# The multiplications between two checks for cancellation, in computing the two-time correlation.
_MAX_BLOCK_MULTIPLICATIONS = 2**32


class CurveRecorder:
    """Buffers snapshots of the student, and measures many of them in one pass over the examples.

    `examples` are the training set or, for fresh examples, the sample on which fields are recorded.
    """

    def __init__(
        self, plan: SimulationPlan, teacher: NetworkParameters,
        examples: ExampleBuffer, held_out_examples: ExampleBuffer | None, work: WorkCounter,
    ) -> None:  # fmt: skip
        self._plan, self._teacher, self._source, self._work = plan, teacher, examples.source, work
        self._examples, self._held_out_examples = examples, held_out_examples
        self._capacity, K = count_buffered_snapshots(plan, self._source), plan.scenario.K
        self._buffer = NetworkParameters(
            np.empty((self._capacity, K, self._source.coordinate_count)), np.empty((self._capacity, K))
        )
        self._buffered_count = self._measured_count = 0
        self._segments: defaultdict[str, list[Array]] = defaultdict(list)

    def record_snapshot(self, student: Student) -> None:
        """Copy the parameters of `student` at the next output time, and measure the buffer if it is full."""
        student.copy_parameters(self._buffer, self._buffered_count)
        self._buffered_count += 1
        if self._buffered_count == self._capacity:
            self._flush_buffer()

    def build_curve(self) -> dict[str, Array]:
        """Build the arrays of the learning curve, once every output time has been recorded."""
        if self._buffered_count:
            self._flush_buffer()
        curve = {name: np.concatenate(self._segments.pop(name)) for name in list(self._segments)}
        if "fields" in self._plan.record:
            curve["y"] = self._examples.teacher.compute_fields(self._examples.rows[:MAX_RECORDED_EXAMPLES])[0]
            curve["z"] = self._examples.noise[:MAX_RECORDED_EXAMPLES].copy()
        if "correlation" in self._plan.record:
            curve["correlation"] = self._compute_correlation(curve.pop("J"))
        return curve

    def _flush_buffer(self) -> None:
        """Measure the buffered snapshots, and empty the buffer."""
        snapshots = self._buffer.index_stack(slice(self._buffered_count))
        for name, values in self._measure_snapshots(snapshots).items():
            self._segments[name].append(values.copy())
        self._measured_count += self._buffered_count
        self._buffered_count = 0
        self._work.report_work()

    def _measure_snapshots(self, snapshots: NetworkParameters) -> dict[str, Array]:
        """Compute every variable that has a time axis, with one entry for each snapshot."""
        plan, components = self._plan, self._plan.components
        moments = self._compute_moments(snapshots)
        values = {"Q": moments.Q, "R": moments.R} | self._compute_test_errors(snapshots, moments)
        values["training_error"] = (
            values["test_error"] if plan.scenario.fresh_examples else self._compute_training_error(snapshots)
        )
        if components.optimizer.trains_outputs:
            values["student_outputs"] = snapshots.output_weights
        if "fields" in plan.record:
            students = NetworkStack(snapshots, components.activation, self._source)
            values["x"] = students.compute_fields(self._examples.rows[:MAX_RECORDED_EXAMPLES])
        if "correlation" in plan.record:
            values["J"] = snapshots.hidden_weights
        return values

    def _compute_moments(self, snapshots: NetworkParameters) -> FieldMoments:
        """Compute Q and R of each snapshot. Raise `ComputationError` if one has diverged."""
        plan, J, v = self._plan, snapshots.hidden_weights, snapshots.output_weights
        with np.errstate(over="ignore", invalid="ignore"):
            Q = self._source.compute_overlaps(J, J)
            is_bounded = np.trace(Q, axis1=1, axis2=2) + np.vecdot(v, v) < MAX_SQUARED_NORM
        if not is_bounded.all():
            time_index = self._measured_count + np.argmin(is_bounded)
            raise build_divergence_error(plan, int(plan.presentation_counts[time_index]))
        R = self._source.compute_overlaps(J, self._teacher.hidden_weights)
        return FieldMoments((Q + Q.mT) / 2, R, plan.components.initial_moments.T)

    def _compute_test_errors(self, snapshots: NetworkParameters, moments: FieldMoments) -> dict[str, Array]:
        """Compute the errors on unseen inputs: on any held-out examples, or else from Q and R."""
        components, examples = self._plan.components, self._held_out_examples
        if examples is None:
            return compute_errors(components, moments.Q, moments.R, snapshots.output_weights)
        parameters = build_held_out_students(components, snapshots, moments)
        students = NetworkStack(parameters, components.activation, examples.source)
        return compute_held_out_errors(
            components.labels, examples.targets, self._evaluate_blocks(students, examples)
        )

    def _compute_training_error(self, snapshots: NetworkParameters) -> Array:
        """Compute the mean of (output - label)²/2 over the training set, for each snapshot."""
        students = stack_snapshots(snapshots, self._plan.components.activation, self._source)
        labels, sums = self._examples.labels, np.zeros(len(snapshots.hidden_weights))
        for block, outputs in self._evaluate_blocks(students, self._examples):
            sums += sum_squared_residuals(outputs, labels[block])
        return sums / (2 * len(labels))

    def _evaluate_blocks(
        self, students: NetworkStack, examples: ExampleBuffer
    ) -> Iterator[tuple[slice, Array]]:
        """Yield each block of `examples` with the outputs (examples, networks) on it, reporting progress."""
        for block in students.split_into_blocks(len(examples.rows)):
            rows = examples.rows[block]
            yield block, students.compute_outputs(rows)
            self._work.report_work(rows.size * students.vector_count)

    def _compute_correlation(self, J: Array) -> Array:
        """Compute J_i(t) Σ J_k(t'), of shape (times, times, K, K), from `J` (times, K, coordinates)."""
        time_count, K, coordinate_count = J.shape
        vectors = J.reshape(-1, coordinate_count)
        block_size, blocks = max(_MAX_BLOCK_MULTIPLICATIONS // vectors.size, 1), []
        for start in range(0, len(vectors), block_size):
            blocks.append(self._source.compute_overlaps(vectors, vectors[start : start + block_size]))
            self._work.report_work()
        return np.hstack(blocks).reshape(time_count, K, time_count, K).swapaxes(1, 2)
