"""A scenario in the canonical form of the closed equations: distinct students, and output weights ≥ 0."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...model.averages import compute_generalization_error
from ...model.components import Components
from ...model.moments import FieldMoments, compute_matrix_power
from ...model.symmetry import SymmetryGroup, find_identical_students
from ...runtime.arrays import Array

# Arrays by variable name: at one time, or with time as the first axis.
type Variables = dict[str, Array]


def count_relaxation_times(components: Components, end_time: float) -> float:
    """Compute ∫ [η Σ v² (1 + 1/α) + γ + 1/α] dt to `end_time`: a run's length in its fastest time scale."""
    scenario, rates = (
        components.scenario,
        components.optimizer.evaluate_rate_arrays(np.linspace(0, end_time, 101)),
    )
    gradient_rate = rates.learning_rate.mean() * np.sum(scenario.output_weights()[0] ** 2)
    return float(
        end_time * (gradient_rate + rates.weight_decay.mean() + (1 + gradient_rate) / scenario.alpha)
    )


class ClosureProblem:
    """The canonical form of a scenario. `K` counts distinct students.

    Identical students, as with Q0 = 0, stay identical and are merged into one unit. Its entry in
    `student_outputs` is the sum of their output weights, and its entry in `gains`, which scale the updates G,
    is the output weight of one of them. Unmerged, they would make Q - R T⁻¹ Rᵀ singular at all times, and
    rounding error could separate them.
    """

    def __init__(self, components: Components) -> None:
        self.scenario = scenario = components.scenario
        self.optimizer = components.optimizer
        # g is odd, so the unit (J, v) equals the unit (-J, -v).
        student_signs, self.teacher_signs = (np.where(v < 0, -1.0, 1.0) for v in scenario.output_weights())
        student_outputs, teacher_outputs = map(np.abs, scenario.output_weights())
        self.labels = replace(components.labels, output_weights=teacher_outputs)
        Q, R, T = components.initial_moments
        Q, R = Q * np.outer(student_signs, student_signs), R * np.outer(student_signs, self.teacher_signs)
        self.T = T * np.outer(self.teacher_signs, self.teacher_signs)
        distinct, unit_indices, multiplicities = np.unique(
            find_identical_students(Q, student_outputs), return_inverse=True, return_counts=True
        )
        # Maps the fields of the merged units to those of the scenario's students.
        self._expansion = np.eye(len(distinct))[unit_indices] * student_signs[:, None]
        self.K, self.M = len(distinct), scenario.M
        self.gains = student_outputs[distinct]
        self.student_outputs = self.gains * multiplicities
        self.T_inverse = compute_matrix_power(self.T, -1)
        moments = FieldMoments(Q[np.ix_(distinct, distinct)], R[distinct], self.T)
        self.R0, self.C0 = moments.R, moments.factorize().residual_covariance
        # The power of π distinguishes a merged unit from a single unit with the same total output weight.
        unit_keys = np.concatenate([self.student_outputs * np.pi ** (multiplicities - 1), teacher_outputs])
        self.symmetry = SymmetryGroup(moments.build_covariance(), unit_keys, self.K)

    def compute_overlap(self, R: Array, C: Array) -> Array:
        """Compute Q = C + R T⁻¹ Rᵀ from R (..., K, M) and C (..., K, K)."""
        return C + R @ self.T_inverse @ R.mT

    def compute_generalization_error(self, R: Array, C: Array) -> Array:
        """Compute the generalization error, of shape (...), from R (..., K, M) and C (..., K, K)."""
        Q = self.compute_overlap(R, C)
        return compute_generalization_error(Q, R, self.T, self.student_outputs, self.labels.output_weights)

    def build_curve(self, snapshots: Sequence[Variables]) -> Variables:
        """Build the learning curve of the scenario's own units from the observables at each time.

        A snapshot has R, C and `training_error`, and optionally p = q - R T⁻¹ Rᵀ and x (example, K).
        """
        series = {name: np.array([snapshot[name] for snapshot in snapshots]) for name in snapshots[0]}
        R, expansion = series["R"], self._expansion
        curve = {
            "generalization_error": self.compute_generalization_error(R, series["C"]),
            "training_error": np.maximum(series["training_error"], 0.0),
            "R": expansion @ R * self.teacher_signs,
        }
        for name, residual_name in (("Q", "C"), ("q", "p")):
            if residual_name in series:
                overlap = self.compute_overlap(R, series[residual_name])
                curve[name] = expansion @ ((overlap + overlap.mT) / 2) @ expansion.T
        return curve | ({"x": series["x"] @ expansion.T} if "x" in series else {})
