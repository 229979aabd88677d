"""A student's errors on fresh examples, as Gaussian averages that its overlaps determine.

Q (..., K, K), R (..., K, M) and the student's output weights (..., K) may be stacks with equal leading axes.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from .activations import ACTIVATIONS, Activation
from .components import Components
from .cubature import build_polar_rule, draw_sobol_normals, refine_until_converged
from .expansions import MIN_VARIANCE, average_expansion_product
from .labels import LabelModel, find_misclassified
from .moments import FieldMoments

# How closely two levels of quadrature must agree: where it converges exponentially, and where it does not.
_SMOOTH_TOLERANCE, _NONSMOOTH_TOLERANCE = 1e-7, 1e-3
_POLAR_LEVELS, _SOBOL_LEVELS = range(10, 20), range(14, 23)
# Pairs of fields that are integrated together, which bounds the memory.
_BLOCK_SIZE = 16
_ERF = ACTIVATIONS["erf"]


def compute_errors(
    components: Components, Q: Array, R: Array, student_outputs: ArrayLike | None = None
) -> dict[str, Array]:
    """Compute `generalization_error`, `test_error` and, for labels ±1, `classification_error`.

    Each has the shape of the leading axes. `student_outputs` defaults to the scenario's initial values.
    """
    v = components.scenario.output_weights()[0] if student_outputs is None else np.asarray(student_outputs)
    T, labels = components.initial_moments.T, components.labels
    if labels.is_binary:
        errors = _compute_binary_errors(FieldMoments(Q, R, T), v, components.activation, labels)
        return dict(zip(("classification_error", "generalization_error", "test_error"), errors, strict=True))
    error = compute_generalization_error(
        Q, R, T, v, labels.output_weights, components.activation, labels.activation
    )
    return {"generalization_error": error, "test_error": error + labels.noise**2 / 2}


def compute_generalization_error(
    Q: Array,
    R: Array,
    T: Array,
    student_outputs: ArrayLike = 1.0,
    teacher_outputs: ArrayLike = 1.0,
    student: Activation = _ERF,
    teacher: Activation = _ERF,
) -> Array:
    """Compute ½ E[(Σ v_i g(x_i) - Σ v*_n g*(y_n))²], for g = `student` and g* = `teacher`."""
    v, u = np.broadcast_to(student_outputs, Q.shape[:-1]), np.broadcast_to(teacher_outputs, T.shape[:-1])
    q, t = (np.diagonal(C, axis1=-2, axis2=-1) for C in (Q, T))

    def evaluate_bilinear_form(left: Array, matrix: Array, right: Array) -> Array:
        return (left[..., None, :] @ matrix @ right[..., :, None])[..., 0, 0]

    error = (
        evaluate_bilinear_form(v, compute_pair_averages(student, student, q, q, Q), v) / 2
        + evaluate_bilinear_form(u, compute_pair_averages(teacher, teacher, t, t, T), u) / 2
        - evaluate_bilinear_form(v, compute_pair_averages(student, teacher, q, t, R), u)
    )
    # The terms cancel as the student approaches the teacher, and rounding can leave -1e-16.
    return np.maximum(error, 0.0)


def compute_pair_averages(f: Activation, g: Activation, left: Array, right: Array, C: Array) -> Array:
    """Compute the matrix E[f(a_i) g(b_k)], in the shape (..., I, K) of the cross-covariance C of a and b.

    `left` (..., I) and `right` (..., K) are the variances of a and b.
    """
    left, right = left[..., :, None], right[..., None, :]
    if f.expansion is not None and g.expansion is not None:
        return average_expansion_product(f.expansion, g.expansion, left, right, C)
    pairs = np.stack(np.broadcast_arrays(left, right, C), axis=-1).reshape(-1, 3)

    def integrate_block(block: Array, level: int) -> Array:
        a, b, weights = _build_pair_rule(block[:, 0], block[:, 1], block[:, 2], level)
        return np.einsum("ap,ap,ap->a", f(a), g(b), weights)

    tolerance = _SMOOTH_TOLERANCE if f.is_regular and g.is_regular else _NONSMOOTH_TOLERANCE / 10
    averages = [
        refine_until_converged(partial(integrate_block, block), _POLAR_LEVELS, tolerance, "your activation")
        for block in _split_into_blocks(pairs)
    ]
    return np.concatenate(averages).reshape(C.shape)


def _split_into_blocks(array: Array) -> list[Array]:
    return np.array_split(array, math.ceil(len(array) / _BLOCK_SIZE))


def _build_pair_rule(left: Array, right: Array, covariance: Array, level: int) -> tuple[Array, Array, Array]:
    """Build nodes a and b and weights, each (pairs, points), for pairs with the variances `left`, `right`."""
    left, right = np.sqrt(np.maximum(left, 0.0)), np.sqrt(np.maximum(right, 0.0))
    rho = (covariance / np.maximum(left * right, MIN_VARIANCE)).clip(-1, 1)
    z1, z2, weights = build_polar_rule(rho, level)
    parallel, orthogonal = right * rho, right * np.sqrt(1 - rho**2)
    return left[:, None] * z1, parallel[:, None] * z1 + orthogonal[:, None] * z2, weights


def _compute_binary_errors(
    moments: FieldMoments, student_outputs: Array, student: Activation, labels: LabelModel
) -> Array:
    """Compute the classification, generalization and test errors for labels ±1, along a new first axis."""
    Q, R, T = moments
    stack_shape = Q.shape[:-2]
    v = np.broadcast_to(student_outputs, Q.shape[:-1]).reshape(-1, Q.shape[-1]).astype(float)
    Q, R = Q.reshape(-1, *Q.shape[-2:]), R.reshape(-1, *R.shape[-2:])
    # A linear network is equivalent to a single unit.
    if student.name == "linear":
        Q, R, v = v[:, None] @ Q @ v[:, :, None], v[:, None] @ R, np.ones((len(v), 1))
    if labels.activation.name == "linear":
        u = labels.output_weights
        T, R, labels = np.array([[u @ T @ u]]), R @ u[:, None], replace(labels, output_weights=np.ones(1))
    K, M = R.shape[1:]

    def compute_clean_and_mean_labels(y: Array) -> tuple[Array, Array]:
        targets = labels.compute_targets(y)
        return labels.compute_labels(targets), labels.compute_label_moments(targets)[0]

    def sum_errors(output: Array, clean: Array, mean: Array, weights: Array) -> Array:
        """Sum over the points, using ½ E[(label - output)²] = ½ (1 + E[output²]) - E[output·label]."""
        squares = (1 + np.vecdot(output * output, weights)) / 2
        squared_errors = (squares - np.vecdot(output, label * weights) for label in (clean, mean))
        return np.array([np.vecdot(find_misclassified(output, clean), weights), *squared_errors])

    def integrate_polar(block: Array, level: int) -> Array:
        y, x, weights = _build_pair_rule(np.full(len(block), T[0, 0]), Q[block, 0, 0], R[block, 0, 0], level)
        return sum_errors(v[block] * student(x), *compute_clean_and_mean_labels(y[:, None]), weights)

    def integrate_sobol(level: int) -> Array:
        z, factors = draw_sobol_normals(M + K, level), FieldMoments(Q, R, T).factorize()
        clean, mean = compute_clean_and_mean_labels(factors.teacher_root @ z[:M])
        weights = np.full(2**level, 2.0**-level)
        states = zip(v, factors.build_student_factor(), strict=True)
        return np.array([sum_errors(w @ student(L @ z), clean, mean, weights) for w, L in states]).T

    if K == M == 1:
        # A user's activation may change sign away from 0, where the polar rule has no sector boundary.
        is_builtin = student.is_builtin and labels.activation.is_builtin
        tolerance = _SMOOTH_TOLERANCE if is_builtin else _NONSMOOTH_TOLERANCE
        errors = np.hstack(
            [
                refine_until_converged(
                    partial(integrate_polar, block), _POLAR_LEVELS, tolerance, "the errors"
                )
                for block in _split_into_blocks(np.arange(len(Q)))
            ]
        )
    else:
        errors = refine_until_converged(integrate_sobol, _SOBOL_LEVELS, _NONSMOOTH_TOLERANCE, "the errors")
    return np.maximum(errors, 0.0).reshape(3, *stack_shape)
