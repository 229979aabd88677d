"""The training energy of one data set, in coordinates that make it well conditioned.

A weight vector is J_i = v_i/|v_i|, so the v_i are free of constraints. The energy's curvature along the
uniform mode, in which all units move together, is about 6K times that of the other modes (for erf). So the
optimizer and the sampler work in the position w = M^½ v, where M (K, K) is the energy's mean curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from ...model.committee import average_slope_product, compute_labels, compute_outputs_and_slopes
from ...model.ensemble import Ensemble
from ...runtime.arrays import Array
from ...runtime.compilation import kernel

# Examples in a tile, which stays in cache between the forward and the backward product.
TILE_SIZE = 128
# The products take two units and four axes at a time, which halves the time that BLAS needs for so few units.
_UNIT_BLOCK_SIZE, _AXIS_BLOCK_SIZE = 2, 4


class _WhiteningScales(NamedTuple):
    """The two eigenvalues of M^-½."""

    other_modes: float
    uniform_mode: float


class Evaluation(NamedTuple):
    """The landscape at one position w."""

    potential: float
    """U."""
    gradient: Array
    """∂U/∂w, of shape (K, N)."""
    energy: float
    """The training energy H."""
    weights: Array
    """J, of shape (K, N)."""


class EnergyLandscape:
    """The energy of one training set. By isotropy, the teacher's vectors are the first K axes.

    `inputs` has the shape (tiles, padded N, `TILE_SIZE`), and `labels` (examples,).
    """

    def __init__(
        self, ensemble: Ensemble, example_count: int, dimension: int, rng: np.random.Generator
    ) -> None:
        self.ensemble, self.example_count, self.dimension = ensemble, example_count, dimension
        K, tile_count = ensemble.K, math.ceil(example_count / TILE_SIZE)
        # The padding axes are multiplied by zero weights.
        self.inputs = rng.standard_normal((tile_count, dimension + -dimension % _AXIS_BLOCK_SIZE, TILE_SIZE))
        noise = rng.standard_normal(example_count)
        teacher_fields = self.inputs[:, :K].transpose(1, 0, 2).reshape(K, -1)[:, :example_count]
        self.labels = compute_labels(ensemble, teacher_fields, noise)
        self.noise_variance = ensemble.noise**2 * float(np.mean(noise**2))

        # M has one eigenvalue for the uniform mode and one for the other modes. Entropy adds N·T to both.
        diagonal, off_diagonal = average_slope_product(ensemble, 1.0), average_slope_product(ensemble, 0.0)
        load = example_count / (dimension * K)
        self.curvature = dimension * (load * (diagonal - off_diagonal) + ensemble.temperature)
        uniform_curvature = self.curvature + dimension * load * K * off_diagonal
        self.scales = _WhiteningScales(self.curvature**-0.5, uniform_curvature**-0.5)

    def whiten_vectors(self, vectors: Array) -> Array:
        """Compute the position w = M^½ v from `vectors` v (K, N)."""
        mean = vectors.mean(axis=0)
        return (vectors - mean) / self.scales.other_modes + mean / self.scales.uniform_mode

    def evaluate_potential(self, position: Array) -> Evaluation:
        """Evaluate U = H + `curvature`·Σ_i (|v_i| - 1)²/2 at `position` w (K, N).

        The penalty keeps the lengths near 1. It does not depend on the directions, so it changes neither
        their minima nor their Gibbs distribution.
        """
        weights, gradient = np.empty_like(position), np.empty_like(position)
        is_relu = self.ensemble.activation == "relu"
        energy, length_penalty = _evaluate_potential(
            self.inputs, self.labels, is_relu, self.scales, self.curvature, position, weights, gradient
        )
        return Evaluation(energy + length_penalty, gradient, energy, weights)


@kernel
def _evaluate_potential(
    inputs: Array,
    labels: Array,
    is_relu: bool,
    scales: _WhiteningScales,
    penalty_coefficient: float,
    position: Array,
    weights: Array,
    gradient: Array,
) -> tuple[float, float]:
    """Return H and the length penalty at `position`; write J to `weights` and ∂U/∂w to `gradient` (K, N)."""
    K, dimension = position.shape
    _apply_inverse_sqrt_curvature(position, scales, weights)
    lengths = np.empty(K)
    for unit in range(K):
        lengths[unit] = math.sqrt(compute_dot_product(weights[unit], weights[unit]))
        for axis in range(dimension):
            weights[unit, axis] /= lengths[unit]
    vector_gradient = np.empty((K, dimension))
    energy = _compute_training_energy(inputs, labels, is_relu, weights, vector_gradient)
    length_penalty = 0.0
    for unit in range(K):
        length_error = lengths[unit] - 1
        length_penalty += penalty_coefficient * length_error**2 / 2
        radial = (
            penalty_coefficient * length_error
            - compute_dot_product(vector_gradient[unit], weights[unit]) / lengths[unit]
        )
        for axis in range(dimension):
            vector_gradient[unit, axis] = (
                vector_gradient[unit, axis] / lengths[unit] + radial * weights[unit, axis]
            )
    _apply_inverse_sqrt_curvature(vector_gradient, scales, gradient)
    return energy, length_penalty


@kernel
def _compute_training_energy(
    inputs: Array, labels: Array, is_relu: bool, weights: Array, gradient: Array
) -> float:
    """Return H = Σ (output - label)²/2 at `weights` J (K, N), and write ∂H/∂J to `gradient` (K, N)."""
    K, dimension = weights.shape
    shape = (K + -K % _UNIT_BLOCK_SIZE, inputs.shape[1])
    padded_weights, padded_gradient = np.zeros(shape), np.zeros(shape)
    fields, residuals = np.empty((shape[0], TILE_SIZE)), np.empty(TILE_SIZE)
    for unit in range(K):
        for axis in range(dimension):
            padded_weights[unit, axis] = weights[unit, axis]
    energy = 0.0
    for tile in range(len(inputs)):
        _compute_fields(padded_weights, inputs[tile], fields)
        compute_outputs_and_slopes(is_relu, fields[:K], residuals)
        tile_labels = labels[tile * TILE_SIZE : (tile + 1) * TILE_SIZE]
        for example in range(len(tile_labels)):
            residuals[example] -= tile_labels[example]
        for padding in range(len(tile_labels), TILE_SIZE):
            residuals[padding] = 0.0
        energy += compute_dot_product(residuals, residuals) / 2
        for unit in range(K):
            for example in range(TILE_SIZE):
                fields[unit, example] *= residuals[example]
        _accumulate_gradient(fields, inputs[tile], padded_gradient)
    for unit in range(K):
        for axis in range(dimension):
            gradient[unit, axis] = padded_gradient[unit, axis]
    return energy


@kernel
def _compute_fields(weights: Array, inputs: Array, fields: Array) -> None:
    """Write `weights` (K, N) @ `inputs` (N, tile) to `fields` (K, tile), with K and N padded."""
    fields.fill(0.0)
    for axis in range(0, len(inputs), _AXIS_BLOCK_SIZE):
        for unit in range(0, len(weights), _UNIT_BLOCK_SIZE):
            v0, v1, v2, v3 = (
                weights[unit, axis],
                weights[unit, axis + 1],
                weights[unit, axis + 2],
                weights[unit, axis + 3],
            )
            w0, w1, w2, w3 = (
                weights[unit + 1, axis],
                weights[unit + 1, axis + 1],
                weights[unit + 1, axis + 2],
                weights[unit + 1, axis + 3],
            )
            for example in range(inputs.shape[1]):
                x0, x1, x2, x3 = (
                    inputs[axis, example],
                    inputs[axis + 1, example],
                    inputs[axis + 2, example],
                    inputs[axis + 3, example],
                )
                fields[unit, example] += v0 * x0 + v1 * x1 + v2 * x2 + v3 * x3
                fields[unit + 1, example] += w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3


@kernel
def _accumulate_gradient(field_gradients: Array, inputs: Array, gradient: Array) -> None:
    """Add `field_gradients` (K, tile) @ `inputs`ᵀ (tile, N) to `gradient` (K, N), with K and N padded."""
    for axis in range(0, len(inputs), _AXIS_BLOCK_SIZE):
        for unit in range(0, len(field_gradients), _UNIT_BLOCK_SIZE):
            v0 = v1 = v2 = v3 = w0 = w1 = w2 = w3 = 0.0
            for example in range(TILE_SIZE):
                x0, x1, x2, x3 = (
                    inputs[axis, example],
                    inputs[axis + 1, example],
                    inputs[axis + 2, example],
                    inputs[axis + 3, example],
                )
                f, g = field_gradients[unit, example], field_gradients[unit + 1, example]
                v0, v1, v2, v3 = v0 + f * x0, v1 + f * x1, v2 + f * x2, v3 + f * x3
                w0, w1, w2, w3 = w0 + g * x0, w1 + g * x1, w2 + g * x2, w3 + g * x3
            for offset, (v, w) in enumerate(((v0, w0), (v1, w1), (v2, w2), (v3, w3))):
                gradient[unit, axis + offset] += v
                gradient[unit + 1, axis + offset] += w


@kernel
def _apply_inverse_sqrt_curvature(source: Array, scales: _WhiteningScales, target: Array) -> None:
    """Write M^-½ `source` to `target`, both of shape (K, N)."""
    K, dimension = source.shape
    for axis in range(dimension):
        mean = 0.0
        for unit in range(K):
            mean += source[unit, axis] / K
        for unit in range(K):
            target[unit, axis] = scales.other_modes * (source[unit, axis] - mean) + scales.uniform_mode * mean


@kernel
def compute_dot_product(left: Array, right: Array) -> float:
    """Compute the scalar product of two short vectors, for which a BLAS call would cost more than the sum."""
    result = 0.0
    for index in range(len(left)):
        result += left[index] * right[index]
    return result
