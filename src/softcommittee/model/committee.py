"""The networks of an `Ensemble`: their outputs, and their errors as functions of the overlaps."""

import math

import numpy as np

from ..runtime.arrays import Array
from ..runtime.compilation import kernel
from .activations import ACTIVATIONS, evaluate_activation
from .ensemble import Ensemble
from .expansions import average_expansion_product
from .labels import compute_signs
from .moments import FieldMoments

_ERF, _RELU = ACTIVATIONS["erf"].code, ACTIVATIONS["relu"].code


@kernel
def compute_outputs_and_slopes(is_relu: bool, fields: Array, outputs: Array) -> None:
    """Write Σ_i g(x_i)/√K to `outputs` (examples,), and overwrite `fields` (K, examples) by g'(x_i)/√K."""
    scale = 1 / math.sqrt(len(fields))
    for example in range(len(outputs)):
        outputs[example] = 0.0
    for unit in range(len(fields)):
        row = fields[unit]
        for example in range(len(row)):
            x = row[example]
            value, slope = evaluate_activation(_RELU, x) if is_relu else evaluate_activation(_ERF, x)
            outputs[example] += scale * value
            row[example] = scale * slope


def compute_outputs(ensemble: Ensemble, fields: Array) -> Array:
    """Compute Σ_i g(x_i)/√K, of shape (examples,), from `fields` (K, examples)."""
    outputs = np.empty(fields.shape[1])
    compute_outputs_and_slopes(ensemble.activation == "relu", np.array(fields, float, order="C"), outputs)
    return outputs


def compute_labels(ensemble: Ensemble, teacher_fields: Array, standard_noise: Array) -> Array:
    """Compute the labels of `teacher_fields` (K, examples), given standard normal noise (examples,)."""
    targets = compute_outputs(ensemble, teacher_fields)
    if ensemble.classifies:
        return ensemble.label_size * compute_signs(targets)
    return targets + ensemble.noise * standard_noise


def average_activation_product(ensemble: Ensemble, overlap: Array | float) -> Array:
    """Compute E[g(a) g(b)] for standard normal a and b with E[ab] = `overlap`, elementwise."""
    g, variance = ACTIVATIONS[ensemble.activation].get_expansion(), np.ones(())
    return average_expansion_product(g, g, variance, variance, np.asarray(overlap))


def average_slope_product(ensemble: Ensemble, overlap: float) -> float:
    """Compute E[g'(a) g'(b)], which is the derivative of `average_activation_product` by `overlap`."""
    if ensemble.activation == "relu":
        return math.acos(-max(min(overlap, 1.0), -1.0)) / (2 * math.pi)
    return 2 / math.pi / math.sqrt(4 - overlap**2)


def compute_regression_error(ensemble: Ensemble, Q: Array, R: Array) -> float:
    """Compute ½ E[(student's output - teacher's output)²] from Q and R (K, K), for units of norm 1."""
    student, teacher, mixed = average_activation_product(ensemble, np.array([Q, np.eye(len(Q)), R]))
    return max(float(np.sum(student + teacher - 2 * mixed)) / (2 * len(Q)), 0.0)


def compute_specialization(R: Array) -> float:
    """Compute Δ: the mean of the diagonal of R (K, K) minus the mean of its other entries."""
    K = len(R)
    return float(K * np.trace(R) - R.sum()) / (K * (K - 1))


def match_units(R: Array) -> Array:
    """Find the permutation of the student's units that maximizes the trace of R (K, K)."""
    # Importing scipy.optimize takes longer than a phase diagram, which does not need it.
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(R.T, maximize=True)[1]


def build_site_symmetric_matrix(K: int, uniform_eigenvalue: float, other_eigenvalue: float) -> Array:
    """Build the K×K matrix with one eigenvalue on (1, ..., 1) and another on its orthogonal complement."""
    return other_eigenvalue * np.eye(K) + (uniform_eigenvalue - other_eigenvalue) / K


class HeldOutSample:
    """The Gaussian fields of `count` test inputs, for the errors that involve signs and have no closed form.

    Each trial or replicate draws its own, so that the sampling error is part of their scatter.
    """

    def __init__(self, ensemble: Ensemble, count: int, rng: np.random.Generator) -> None:
        self._ensemble = ensemble
        self._normals = rng.standard_normal((2 * ensemble.K, count))
        self.signs = compute_signs(compute_outputs(ensemble, self._normals[: ensemble.K]))

    def compute_errors(self, Q: Array, R: Array) -> dict[str, float]:
        """Compute the generalization, test and classification errors of a student with Q and R (K, K)."""
        ensemble = self._ensemble
        factor = FieldMoments(Q, R, np.eye(ensemble.K)).factorize().build_student_factor()
        outputs = compute_outputs(ensemble, factor @ self._normals)
        if ensemble.classifies:
            error = float(np.mean((outputs - ensemble.label_size * self.signs) ** 2)) / 2
        else:
            error = compute_regression_error(ensemble, Q, R)
        return {
            "generalization_error": error,
            "test_error": error + ensemble.noise**2 / 2,
            "classification_error": float(np.mean(outputs * self.signs < 0)),
        }
