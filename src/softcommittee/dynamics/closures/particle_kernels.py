"""Kernels over populations of particles. A population is a sample of x at one node.

A flat array holds the populations consecutively, each as a (K, particle) block, and population c has the
particles `boundaries[c]` to `boundaries[c + 1]`. Other arrays have the population as their last axis. Inner
loops run over particles.
"""

from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import inlined, kernel
from ...runtime.vector_math import evaluate_scaled_erf


class ParticleBuffers(NamedTuple):
    """The flat arrays of all particles, and the populations' `boundaries` in them."""

    unmatched: Array
    """The centred particles after a step, before their covariance is matched to the moment equations."""
    deviations: Array
    """w = x - E[x], after moment matching."""
    updates: Array
    """G - E[G]."""
    boundaries: Array


class UpdateParameters(NamedTuple):
    """The constants of G_i = gains_i g'(x_i) (label - Σ_j student_outputs_j g(x_j))."""

    labels: Array
    """One label for each population."""
    student_outputs: Array
    gains: Array


class StepParameters(NamedTuple):
    """One time step, which has this linear part between two sets of jumps::

    w ← linear w + correction_gain correction + noise_factor normals
    """

    linear: Array
    """Of shape (K, K, population), as is `correction_gain`."""
    correction_gain: Array
    corrections: Array
    """The flat array of `particle_saddle`'s non-Gaussian terms, or an empty array to omit them."""
    noise_factor: Array
    """Of shape (K, K)."""
    start_mean: Array
    """x - w for the first set of jumps, of shape (K, population). `end_mean` is that for the second."""
    end_mean: Array
    learning_rate: float
    presentations: float
    """The expected number of presentations of each example in the step."""


class RandomPools(NamedTuple):
    """Pools of random numbers, and the offsets at which each population reads them in one step."""

    normals: Array
    uniforms: Array
    normal_offsets: Array
    """Of shape (K, population)."""
    first_jump_offsets: Array
    """Into `uniforms`, of shape (population,), as is `second_jump_offsets`."""
    second_jump_offsets: Array


@inlined
def get_population(flat: Array, boundaries: Array, c: int) -> Array:
    """Return the (K, particle) view of population `c` in `flat`."""
    K = len(flat) // boundaries[-1]
    return flat[K * boundaries[c] : K * boundaries[c + 1]].reshape(K, boundaries[c + 1] - boundaries[c])


@inlined
def transform_particles(matrices: Array, c: int, source: Array, out: Array, accumulate: bool) -> None:
    """Write `matrices`[:, :, c] @ `source` to `out`, or add it to `out` if `accumulate`."""
    for i in range(len(out)):
        for k in range(len(out)):
            factor = matrices[i, k, c]
            if accumulate or k:
                for p in range(out.shape[1]):
                    out[i, p] += factor * source[k, p]
            else:
                for p in range(out.shape[1]):
                    out[i, p] = factor * source[k, p]


@inlined
def average_outer_products(a: Array, b: Array, out: Array, c: int) -> None:
    """Write the mean of a bᵀ over the particles to `out`[:, :, c]."""
    for i in range(len(a)):
        for k in range(len(b)):
            total = 0.0
            for p in range(a.shape[1]):
                total += a[i, p] * b[k, p]
            out[i, k, c] = total / a.shape[1]


@inlined
def subtract_mean(population: Array, means: Array, c: int) -> None:
    """Centre `population` in place, and write its mean to `means`[:, c]."""
    for i in range(len(population)):
        total = 0.0
        for p in range(population.shape[1]):
            total += population[i, p]
        means[i, c] = mean = total / population.shape[1]
        for p in range(population.shape[1]):
            population[i, p] -= mean


@kernel
def measure_populations(
    buffers: ParticleBuffers, matching: Array, mean: Array, parameters: UpdateParameters
) -> tuple[Array, Array, Array, Array]:
    """Write `deviations` = `matching` @ `unmatched`, and `updates` at x = `mean` + `deviations`.

    Returns each population's E[G], Cov(G, x), Cov(G, G) and training error.
    """
    unmatched, deviations, updates, boundaries = buffers
    labels, student_outputs, gains = parameters
    K, population_count = mean.shape
    G_mean, errors = np.empty((K, population_count)), np.empty(population_count)
    Gx, GG = np.empty(matching.shape), np.empty(matching.shape)
    residuals = np.empty(np.diff(boundaries).max())
    for c in range(population_count):
        w, G = get_population(deviations, boundaries, c), get_population(updates, boundaries, c)
        size = boundaries[c + 1] - boundaries[c]
        transform_particles(matching, c, get_population(unmatched, boundaries, c), w, False)
        residuals[:size] = labels[c]
        for i in range(K):
            field_mean, output_weight, gain = mean[i, c], student_outputs[i], gains[i]
            for p in range(size):
                g, slope = evaluate_scaled_erf(field_mean + w[i, p])
                residuals[p] -= output_weight * g
                G[i, p] = gain * slope
        for i in range(K):
            for p in range(size):
                G[i, p] *= residuals[p]
        total = 0.0
        for p in range(size):
            total += residuals[p] * residuals[p]
        errors[c] = total / (2 * size)
        subtract_mean(G, G_mean, c)
        average_outer_products(G, w, Gx, c)
        average_outer_products(G, G, GG, c)
    return G_mean, Gx, GG, errors


@inlined
def _apply_jumps(
    w: Array,
    mean: Array,
    c: int,
    parameters: UpdateParameters,
    expected_count: float,
    uniforms: Array,
    offset: int,
    slopes: Array,
) -> None:
    """Apply x ← x + G to `expected_count` particles on average, drawn with replacement from population `c`.

    The gains in `parameters` include η. `uniforms` is read from `offset`, and `slopes` (K,) is scratch space.
    """
    labels, student_outputs, gains = parameters
    for jump in range(int(expected_count + uniforms[offset])):
        p, residual = int(uniforms[(offset + 1 + jump) % len(uniforms)] * w.shape[1]), labels[c]
        for i in range(len(w)):
            g, slopes[i] = evaluate_scaled_erf(mean[i, c] + w[i, p])
            residual -= student_outputs[i] * g
        for i in range(len(w)):
            w[i, p] += gains[i] * slopes[i] * residual


@kernel
def advance_populations(
    buffers: ParticleBuffers, step: StepParameters, parameters: UpdateParameters, pools: RandomPools
) -> Array:
    """Advance `deviations` by one `step` into `unmatched`, and return its covariances (K, K, population).

    By Strang splitting, half of the jumps precede the drift and diffusion, and half follow them.
    """
    boundaries, uniforms = buffers.boundaries, pools.uniforms
    K, population_count = step.start_mean.shape
    jump_parameters = UpdateParameters(
        parameters.labels, parameters.student_outputs, step.learning_rate * parameters.gains
    )
    slopes, means, covariance = np.empty(K), np.empty((K, population_count)), np.empty(step.linear.shape)
    for c in range(population_count):
        w, new_w = (
            get_population(buffers.deviations, boundaries, c),
            get_population(buffers.unmatched, boundaries, c),
        )
        jump_count = step.presentations * w.shape[1] / 2
        _apply_jumps(
            w, step.start_mean, c, jump_parameters, jump_count, uniforms, pools.first_jump_offsets[c], slopes
        )
        transform_particles(step.linear, c, w, new_w, False)
        if step.corrections.size:
            transform_particles(
                step.correction_gain, c, get_population(step.corrections, boundaries, c), new_w, True
            )
        for k in range(K):
            noise = pools.normals[pools.normal_offsets[k, c] :]
            for i in range(K):
                factor = step.noise_factor[i, k]
                for p in range(new_w.shape[1]):
                    new_w[i, p] += factor * noise[p]
        _apply_jumps(
            new_w,
            step.end_mean,
            c,
            jump_parameters,
            jump_count,
            uniforms,
            pools.second_jump_offsets[c],
            slopes,
        )
        subtract_mean(new_w, means, c)
        average_outer_products(new_w, new_w, covariance, c)
    return covariance
