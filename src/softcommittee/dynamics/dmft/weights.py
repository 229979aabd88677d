"""The process of one weight coordinate θ. Its equation is linear, so it is solved without sampling.

    dθ = [-γ θ + η E[G uᵀ] θ* + η ∫ E[∂G/∂w(s)] θ⊥(s) ds] dt + η du

θ is stored as coefficients on an orthonormal basis: M teacher directions, K for the initial state, and K for
each step, in which the noise du has its Cholesky factor. The response χ to an impulse in each step obeys the
same equation, so a state stacks both, with shape (2, K, direction) and first index `THETA` or `CHI`.

A step is the implicit midpoint rule, linearized in the instantaneous part of the drift. It gives the
stationary variance and the integrated response of the fast fluctuations exactly at any step size.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import inlined, kernel
from .example_kernel import Accumulators
from .grid import Grid
from .history import History, add_combination, allocate_history, compute_latest_overlaps, get_row
from .problem import DmftProblem
from .symmetry import SymmetryClasses, average_by_class
from .triangular import extend_cholesky, get_row_offset

THETA, CHI = 0, 1

# Variance added so that directions without noise of their own keep a pivot: relative to the fields' jitter,
# absolute for fields that have stopped, and relative to the noise, whose sums are rounded to float32.
_JITTER_FRACTION, _JITTER_FLOOR, _NOISE_FRACTION = 1e-3, 1e-11, 1e-6
# The persistent force is averaged over this many steps on either side.
_SMOOTHING_RADIUS = 6


class StepParameters(NamedTuple):
    """The constants of one replica's time stepping."""

    steps: Array
    learning_rate: Array
    weight_decay: Array
    output_learning_rate: Array
    presentation_weights: Array  # for each step, its duration divided by its presentations; 0 if it has none
    rate: float  # presentations per unit time
    implicitness: float  # the position of the presentations in a step: 0.5, or 0 with `batch_fraction`
    trains_outputs: bool
    classes: SymmetryClasses


class Weights(NamedTuple):
    """The state of the weight process. Each step calls `predict_fields`, then `advance_weights`."""

    state: Array  # (2, K, directions): θ and χ at the start of the step
    midpoint: Array  # the same at the time of the presentations
    outputs: Array  # (K): the output weights at the start of the step
    midpoint_outputs: Array
    past_weights: History
    past_response: History
    noise_factor: Array
    # The latest measurement of the equation, at unit learning rates: the drift is slope·θ + residual_drift,
    # and the noise over a time h is √h noise_scale·(K new directions).
    slope: Array
    residual_drift: Array
    noise_scale: Array
    output_weight_drift: Array


def initialize_weights(problem: DmftProblem, grid: Grid, first_updates: Array) -> Weights:
    """Return the state at time 0, with the noise scale estimated from `first_updates` (K, example)."""
    K, M, steps = problem.K, problem.M, len(grid.steps)
    state, midpoint, residual_drift = np.zeros((3, 2, K, M + K + steps * K))
    state[THETA, :, : M + K] = problem.initial_weights
    new = K * np.arange(1, steps + 1)
    second_moment = first_updates @ first_updates.T / first_updates.shape[1]
    average_by_class(second_moment, problem.classes.pairs, 1.0)
    noise_scale = np.linalg.cholesky(
        second_moment + (_NOISE_FRACTION * second_moment.trace() + 1e-60) * np.eye(K)
    )
    noise_factor = np.empty(steps * K * (steps * K + 1) // 2)
    return Weights(
        state, midpoint, np.array(problem.outputs), np.array(problem.outputs),
        allocate_history(K + new, K), allocate_history(new, K), noise_factor,
        np.zeros((K, K)), residual_drift, noise_scale, np.zeros(K),
    )  # fmt: skip


@kernel
def predict_fields(weights: Weights, parameters: StepParameters, step: int) -> tuple[Array, ...]:
    """Return the members of `FieldDistribution` at the midpoint of `step`, from the last measured drift."""
    K, M = parameters.classes.teachers.shape
    width, implicitness, midpoint = K * (step + 1), parameters.implicitness, weights.midpoint
    increment = _compute_increment(weights, parameters, step)
    teacher, jitter, response_kernel = np.empty((K, M)), np.zeros((K, K)), np.empty((K, width))
    mean_variance = 0.0
    for i in range(K):
        for part in range(2):
            for column in range(M + K + width):
                midpoint[part, i, column] = (
                    weights.state[part, i, column] + implicitness * increment[part, i, column]
                )
        output_increment = _compute_output_increment(weights, parameters, step, weights.outputs[i], i)
        weights.midpoint_outputs[i] = weights.outputs[i] + implicitness * output_increment
        for n in range(M):
            teacher[i, n] = midpoint[THETA, i, n]
        theta, chi = (
            get_row(weights.past_weights, width - K + i),
            get_row(weights.past_response, width - K + i),
        )
        for column in range(K + width):
            theta[column] = midpoint[THETA, i, M + column]
        for column in range(width):
            chi[column] = midpoint[CHI, i, M + K + column]
            # The midpoint includes half of this step's updates, but a repeated presentation all of its own.
            response_kernel[i, column] = (
                chi[column] * parameters.learning_rate[column // K] * (1 + (column >= width - K))
            )
        # Presentation times are uniform within the step, which adds variance to the midpoint's fields.
        for k in range(K):
            product = 0.0
            for column in range(M, M + K + width):
                product += increment[THETA, i, column] * increment[THETA, k, column]
            jitter[i, k] = implicitness * implicitness * product
            mean_variance += (i == k) * max(implicitness * implicitness, 1e-4) * product / K
    for i in range(K):
        jitter[i, i] += _JITTER_FRACTION * mean_variance + _JITTER_FLOOR
    return (
        teacher,
        compute_latest_overlaps(weights.past_weights, K, width),
        jitter,
        response_kernel,
        weights.midpoint_outputs,
    )


@kernel
def advance_weights(weights: Weights, parameters: StepParameters, step: int, sums: Accumulators) -> None:
    """Complete `step` with the averages in `sums`, or with the previous drift if it had no presentations."""
    K, M = parameters.classes.teachers.shape
    width, h, presentation_weight = (
        K * (step + 1),
        parameters.steps[step],
        parameters.presentation_weights[step],
    )
    _factor_noise(weights.noise_factor, parameters, step, sums.products)
    if presentation_weight > 0:
        average_by_class(sums.teacher, parameters.classes.teachers, presentation_weight / h)
        average_by_class(sums.slopes, parameters.classes.pairs, presentation_weight / h)
        average_by_class(sums.outputs, parameters.classes.units, presentation_weight / h)
        residual_drift = weights.residual_drift
        for i in range(K):
            noise = weights.noise_factor[get_row_offset(width - K + i) :]
            weights.output_weight_drift[i] = sums.outputs[0, i]
            for k in range(K):
                weights.slope[i, k] = sums.slopes[i, width - K + k] if parameters.implicitness else 0.0
                weights.noise_scale[i, k] = noise[width - K + k] / np.sqrt(h) if k <= i else 0.0
            for column in range(M + K + width):
                residual_drift[THETA, i, column] = sums.teacher[i, column] if column < M else 0.0
                residual_drift[CHI, i, column] = 0.0
            for column in range(width - K):
                residual_drift[THETA, i, M + K + column] = noise[column] / h
        add_combination(residual_drift[THETA], M, sums.slopes, weights.past_weights)
        add_combination(residual_drift[CHI], M + K, sums.slopes, weights.past_response)
        _add_product(residual_drift, -1.0, weights.slope, weights.midpoint, M + K + width)
    increment = _compute_increment(weights, parameters, step)
    for i in range(K):
        weights.outputs[i] += _compute_output_increment(
            weights, parameters, step, weights.midpoint_outputs[i], i
        )
        for part in range(2):
            for column in range(M + K + width):
                weights.state[part, i, column] += increment[part, i, column]
    if presentation_weight > 0:
        _smooth_force(weights, parameters, step)


@inlined
def _smooth_force(weights: Weights, parameters: StepParameters, step: int) -> None:
    """Smooth the measured noise before it is used to predict the next step.

    The component of u along earlier directions is a persistent force, smooth over those directions, plus
    sampling noise, which θ already contains. Predicting that noise again would inflate the variance of the
    fields, so its variance is transferred to the new directions.
    """
    K, M = parameters.classes.teachers.shape
    roots, removed_variance, innovation_variance = np.sqrt(parameters.steps[: step + 1]), 0.0, 0.0
    for i in range(K):
        noise = weights.noise_factor[get_row_offset(K * step + i) :]
        for k in range(i + 1):
            innovation_variance += noise[K * step + k] ** 2
        for past in range(step):
            radius = min(_SMOOTHING_RADIUS, step - 1 - past, past)
            for k in range(K):
                total = weight = 0.0
                for neighbor in range(past - radius, past + radius + 1):
                    total, weight = total + noise[K * neighbor + k], weight + roots[neighbor]
                smooth, measured = total / weight * roots[past], noise[K * past + k]
                weights.residual_drift[THETA, i, M + K + K * past + k] += (
                    smooth - measured
                ) / parameters.steps[step]
                removed_variance += measured * measured - smooth * smooth
    for i in range(K):
        for k in range(K):
            weights.noise_scale[i, k] *= np.sqrt(1 + max(removed_variance, 0.0) / innovation_variance)


@kernel
def _compute_increment(weights: Weights, parameters: StepParameters, step: int) -> Array:
    """Return (1 - c h A)⁻¹ (h · drift + noise), shape (2, K, direction), for A = η slope - γ.

    c is `parameters.implicitness` and h the step size.
    """
    K, M = parameters.classes.teachers.shape
    h, eta, gamma = parameters.steps[step], parameters.learning_rate[step], parameters.weight_decay[step]
    width = M + K * (2 + step)
    increment, implicit = np.empty((2, K, width)), np.empty((K, K))
    for i in range(K):
        for part in range(2):
            for column in range(width):
                increment[part, i, column] = h * (
                    eta * weights.residual_drift[part, i, column] - gamma * weights.state[part, i, column]
                )
        increment[CHI, i, width - K + i] += 1
        for k in range(K):
            increment[THETA, i, width - K + k] += eta * np.sqrt(h) * weights.noise_scale[i, k]
            implicit[i, k] = (i == k) - parameters.implicitness * h * (
                eta * weights.slope[i, k] - gamma * (i == k)
            )
    _add_product(increment, h * eta, weights.slope, weights.state, width)
    _solve_in_place(implicit, increment)
    # Identical students stay identical, whatever the pivots add.
    for i, first_identical in enumerate(parameters.classes.twins):
        for column in range(width):
            increment[THETA, i, column] = increment[THETA, first_identical, column]
    return increment


@inlined
def _compute_output_increment(
    weights: Weights, parameters: StepParameters, step: int, output: float, i: int
) -> float:
    drift = (
        parameters.output_learning_rate[step] * weights.output_weight_drift[i]
        - parameters.weight_decay[step] * output
    )
    return parameters.trains_outputs * parameters.steps[step] * drift


@inlined
def _factor_noise(factor: Array, parameters: StepParameters, step: int, products: Array) -> None:
    """Append this step's K rows to the Cholesky factor of Cov(u), from `products` (K, K · steps).

    Cov(u) is the Gram matrix of the sampled updates, so it is positive semidefinite.
    """
    K, width = products.shape
    offset, trace = width - K, 0.0
    for i in range(K):
        for k in range(i + 1):
            products[i, offset + k] = products[k, offset + i] = (
                products[i, offset + k] + products[k, offset + i]
            )
    for i in range(K):
        for column in range(width):
            products[i, column] *= parameters.presentation_weights[column // K]
    average_by_class(
        products, parameters.classes.pairs, parameters.rate * parameters.presentation_weights[step]
    )
    for i in range(K):
        trace += products[i, offset + i]
    for i in range(K):
        products[i, offset + i] += _NOISE_FRACTION * trace + 1e-60
    extend_cholesky(factor, 0, products, offset)


@inlined
def _add_product(total: Array, factor: float, matrix: Array, states: Array, width: int) -> None:
    for part in range(2):
        for i in range(len(matrix)):
            for k in range(len(matrix)):
                scale = factor * matrix[i, k]
                for column in range(width):
                    total[part, i, column] += scale * states[part, k, column]


@inlined
def _solve_in_place(matrix: Array, states: Array) -> None:
    """states ← matrix⁻¹ states, by Gauss-Jordan elimination. matrix ≈ 1, so no pivoting is needed."""
    K = len(matrix)
    for i in range(K):
        for k in range(K):
            multiplier = 1 - 1 / matrix[i, i] if k == i else matrix[k, i] / matrix[i, i]
            for column in range(K):
                matrix[k, column] -= multiplier * matrix[i, column]
            for part in range(2):
                for column in range(states.shape[2]):
                    states[part, k, column] -= multiplier * states[part, i, column]
