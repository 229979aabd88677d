"""Errors measured on held-out examples, where the overlaps do not give them in closed form.

The examples are the test rows of a data matrix or, for committees with labels ±1, *field samples*: the
M + K standard normals of `FieldFactors`, on which a network's weights are its factor.
"""

from collections.abc import Iterable

import numpy as np

from ..model.components import Components
from ..model.labels import LabelModel, find_misclassified
from ..model.moments import FieldMoments
from ..runtime.arrays import Array
from .parameters import NetworkParameters

# Each trial draws its own, so the trials' scatter includes their error: at most 0.0014 in a probability.
_FIELD_SAMPLE_COUNT = 2**17


def count_held_out_examples(components: Components) -> int:
    """Count the held-out examples of one trial: 0 if the errors are computed from the overlaps."""
    if (test_rows := components.inputs.get_test_rows()) is not None:
        return len(test_rows)
    unit_count = components.scenario.M + components.scenario.K
    return _FIELD_SAMPLE_COUNT if components.labels.is_binary and unit_count > 2 else 0


def build_held_out_teacher(components: Components, teacher: NetworkParameters) -> NetworkParameters:
    """Express `teacher` in the coordinates of the held-out examples."""
    if components.inputs.get_test_rows() is not None:
        return teacher
    return teacher._replace(hidden_weights=components.initial_moments.factorize().build_teacher_factor())


def build_held_out_students(
    components: Components, students: NetworkParameters, moments: FieldMoments
) -> NetworkParameters:
    """Express a stack of `students`, whose fields have `moments`, in the held-out examples' coordinates."""
    if components.inputs.get_test_rows() is not None:
        return students
    return students._replace(hidden_weights=moments.factorize().build_student_factor())


def sum_squared_residuals(outputs: Array, labels: Array) -> Array:
    """Compute Σ (output - label)² for each network, from `outputs` (examples, networks) and `labels`."""
    residuals = outputs - labels[:, None]
    return np.einsum("pn,pn->n", residuals, residuals).astype(float)


def compute_held_out_errors(
    label_model: LabelModel, targets: Array, output_blocks: Iterable[tuple[slice, Array]]
) -> dict[str, Array]:
    """Compute each network's mean errors on the examples, averaging over the label noise exactly.

    `output_blocks` yields slices that partition `targets` (examples,), each with the outputs
    (examples in the slice, networks).
    """
    clean_labels = label_model.compute_labels(targets)
    label_means, label_variances = label_model.compute_label_moments(targets)

    def sum_errors(block: slice, outputs: Array) -> list[Array]:
        return [
            sum_squared_residuals(outputs, clean_labels[block]) / 2,
            sum_squared_residuals(outputs, label_means[block]) / 2,
            np.count_nonzero(find_misclassified(outputs, clean_labels[block, None]), axis=0),
        ]

    sums = np.sum([sum_errors(block, outputs) for block, outputs in output_blocks], axis=0)
    generalization_error, error_from_means, classification_error = sums / len(targets)
    errors = {
        "generalization_error": generalization_error,
        "test_error": error_from_means + np.mean(label_variances) / 2,
    }
    return errors | ({"classification_error": classification_error} if label_model.is_binary else {})
