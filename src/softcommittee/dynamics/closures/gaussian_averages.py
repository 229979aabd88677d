"""Averages of the update G_i = gain_i g'(x_i) d, with d = label - Σ_j v_j g(x_j), over many Gaussians.

A factor g'(x_i) tilts a Gaussian (μ, Σ). With φ = 1 + Σ_ii and s the i-th column of Σ, the product is the
weight √(2/πφ) exp(-μ_i²/2φ) times the Gaussian (μ - s μ_i/φ, Σ - s sᵀ/φ). Every average then reduces to the
mean and variance of the residual d under a tilted Gaussian.

The last axis of every array indexes the Gaussians, and so does every inner loop, so that it vectorises. The
private kernels process the first `size` Gaussians of a block.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ...runtime.vector_math import evaluate_scaled_erf, exp

# Gaussians are processed in blocks of this size, so that the tilted copies stay in the cache.
_BLOCK_SIZE = 256
_MAX_RULE_ORDER = 32
# Row n holds the n-point Gauss-Legendre rule on [0, 1].
_RULE_POINTS, _RULE_WEIGHTS = np.zeros((2, _MAX_RULE_ORDER + 1, _MAX_RULE_ORDER))
for _order in range(1, _MAX_RULE_ORDER + 1):
    _points, _weights = np.polynomial.legendre.leggauss(_order)
    _RULE_POINTS[_order, :_order], _RULE_WEIGHTS[_order, :_order] = (_points + 1) / 2, _weights / 2
# The order is chosen for an error of exp(-2 × this), about 1e-11.
_HALF_LOG_ERROR = 12.5


class _GaussianInputs(NamedTuple):
    """The arguments of `compute_gaussian_averages`."""

    mean: Array
    covariance: Array
    label: Array
    v: Array
    gains: Array


class _GaussianOutputs(NamedTuple):
    """Buffers for E[G], E[∂G/∂x], E[G Gᵀ] and E[d²]/2. An empty `G` or `error` skips that part."""

    G: Array
    H: Array
    Z: Array
    error: Array


@kernel
def _tilt_gaussians(
    mean: Array, cov: Array, i: int, size: int, weight: Array, tilted_mean: Array, tilted_cov: Array
) -> None:
    """Multiply `weight` by E[g'(x_i)], and write the moments of the Gaussians tilted by g'(x_i)."""
    for n in range(size):
        inverse_phi = 1 / (1 + cov[i, i, n])
        weight[n] *= math.sqrt(2 / math.pi * inverse_phi) * exp(-0.5 * mean[i, n] ** 2 * inverse_phi)
    for j in range(len(mean)):
        for n in range(size):
            tilted_mean[j, n] = mean[j, n] - cov[i, j, n] * mean[i, n] / (1 + cov[i, i, n])
        for k in range(len(mean)):
            for n in range(size):
                tilted_cov[j, k, n] = cov[j, k, n] - cov[i, j, n] * cov[i, k, n] / (1 + cov[i, i, n])


@kernel
def _compute_mean_residuals(
    mean: Array, cov: Array, v: Array, label: Array, size: int, h: Array, scale: Array, d: Array
) -> None:
    """Write `scale`_j = 1/√φ_j, `h`_j = μ_j/√φ_j and `d` = E[d], using E[g(x_j)] = g(h_j)."""
    for n in range(size):
        d[n] = label[n]
    for j in range(len(mean)):
        for n in range(size):
            scale[j, n] = 1 / math.sqrt(1 + cov[j, j, n])
            h[j, n] = mean[j, n] * scale[j, n]
        output_weight = v[j]
        for n in range(size):
            d[n] -= output_weight * evaluate_scaled_erf(h[j, n])[0]


@kernel
def _compute_mean_square_residuals(
    cov: Array, v: Array, size: int, h: Array, scale: Array, upper_limit: Array, d: Array
) -> None:
    """Replace `d` = E[d] by E[d²], given the outputs of `_compute_mean_residuals`. With ρ = Σ_jk/√(φ_j φ_k)::

    Cov(g_j, g_k) = (2/π) ∫ exp(-(h_j² + h_k² - 2 h_j h_k sin a) / 2cos²a) da,    0 < a < asin ρ

    This is integrated in t = tan(a/2), with `upper_limit` as scratch space. Unlike Owen's T function, it
    loses no digits as Σ goes to zero.
    """
    for n in range(size):
        d[n] *= d[n]
    for j in range(len(v)):
        for k in range(j + 1):
            for n in range(size):
                rho = cov[j, k, n] * scale[j, n] * scale[k, n]
                upper_limit[n] = rho / (1 + math.sqrt(1 - rho * rho))
            # The integrand is singular at t = ±1, and the rule's error falls with the distance from there.
            max_limit = 1e-9
            for n in range(size):
                max_limit = max(max_limit, abs(upper_limit[n]))
            required_order = _HALF_LOG_ERROR / math.acosh(2 / max_limit - 1)
            order = int(required_order) + 1 if required_order < _MAX_RULE_ORDER else _MAX_RULE_ORDER
            for point in range(order):
                abscissa = _RULE_POINTS[order, point]
                weight = _RULE_WEIGHTS[order, point] * v[j] * v[k] * (4 if j == k else 8) / math.pi
                for n in range(size):
                    t, a, b = abscissa * upper_limit[n], h[j, n], h[k, n]
                    plus, minus = 1 + t * t, (1 - t * t) ** 2
                    inverse = 1 / (plus * minus)
                    exponent = (2 * a * b * t - 0.5 * (a * a + b * b) * plus) * plus * plus * inverse
                    d[n] += weight * upper_limit[n] * minus * inverse * exp(exponent)


@kernel
def _compute_chunk(inputs: _GaussianInputs, outputs: _GaussianOutputs, start: int, stop: int) -> None:
    """Write the averages of the Gaussians with indices `start` to `stop`."""
    mean, cov, label, v, gains = inputs
    G, H, Z, error = outputs
    K = len(mean)
    # The suffix is the number of tilts applied.
    vectors, matrices = np.empty((5, K, _BLOCK_SIZE)), np.empty((3, K, K, _BLOCK_SIZE))
    mean_0, mean_1, mean_2, h, scale = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    cov_0, cov_1, cov_2 = matrices[0], matrices[1], matrices[2]
    scalars = np.empty((4, _BLOCK_SIZE))
    weight_1, weight_2, d, scratch = scalars[0], scalars[1], scalars[2], scalars[3]
    for block_start in range(start, stop, _BLOCK_SIZE):
        size = min(_BLOCK_SIZE, stop - block_start)
        # Unsigned, so that indexing from it needs no test for negative values.
        offset, labels = np.uint64(block_start), label[block_start:]
        for i in range(K):
            for n in range(size):
                mean_0[i, n] = mean[i, offset + np.uint64(n)]
            for k in range(K):
                for n in range(size):
                    cov_0[i, k, n] = cov[i, k, offset + np.uint64(n)]
        if error.size:
            _compute_mean_residuals(mean_0, cov_0, v, labels, size, h, scale, d)
            _compute_mean_square_residuals(cov_0, v, size, h, scale, scratch, d)
            for n in range(size):
                error[offset + np.uint64(n)] = d[n] / 2
        for i in range(len(G)):
            for n in range(size):
                weight_1[n] = 1.0
            _tilt_gaussians(mean_0, cov_0, i, size, weight_1, mean_1, cov_1)
            _compute_mean_residuals(mean_1, cov_1, v, labels, size, h, scale, d)
            for n in range(size):
                G[i, offset + np.uint64(n)] = gains[i] * weight_1[n] * d[n]
            for k in range(i + 1):
                for n in range(size):
                    weight_2[n] = weight_1[n]
                _tilt_gaussians(mean_1, cov_1, k, size, weight_2, mean_2, cov_2)
                _compute_mean_residuals(mean_2, cov_2, v, labels, size, h, scale, d)
                _compute_mean_square_residuals(cov_2, v, size, h, scale, scratch, d)
                for a, b in ((i, k), (k, i)):
                    Z_factor, H_factor = gains[a] * gains[b], -gains[a] * v[b]
                    for n in range(size):
                        Z[a, b, offset + np.uint64(n)] = Z_factor * weight_2[n] * d[n]
                        H[a, b, offset + np.uint64(n)] = H_factor * weight_2[n]
        # The diagonal of H also has E[gain_i g''(x_i) d], which follows from g'' = -x g' and Stein's lemma.
        for i in range(len(G)):
            for n in range(size):
                d[n] = mean_0[i, n] * G[i, offset + np.uint64(n)]
            for k in range(K):
                for n in range(size):
                    d[n] += cov_0[i, k, n] * H[i, k, offset + np.uint64(n)]
            for n in range(size):
                H[i, i, offset + np.uint64(n)] -= d[n] / (1 + cov_0[i, i, n])


def _compute_in_chunks(inputs: _GaussianInputs, outputs: _GaussianOutputs) -> None:
    """Fill `outputs` in kernel calls of a few hundredths of a second, between which Ctrl-C is handled."""
    K, gaussian_count = inputs.mean.shape
    chunk_size = max(32, 2 * 10**7 // (K * (K + 1)) ** 2)
    for start in range(0, gaussian_count, chunk_size):
        _compute_chunk(inputs, outputs, start, min(start + chunk_size, gaussian_count))


def compute_gaussian_averages(
    mean: Array, covariance: Array, label: Array, v: Array, gains: Array
) -> tuple[Array, Array, Array]:
    """Compute E[G] (K, n), E[∂G_i/∂x_k] (K, K, n) and E[G Gᵀ] (K, K, n) for x ~ N(mean, covariance).

    The shapes are (K, n) for `mean`, (K, K, n) for `covariance`, (n,) for `label`, and (K,) for the rest.
    """
    G, H, Z = np.empty(mean.shape), np.empty(covariance.shape), np.empty(covariance.shape)
    _compute_in_chunks(
        _GaussianInputs(mean, covariance, label, v, gains), _GaussianOutputs(G, H, Z, np.empty(0))
    )
    return G, H, Z


def compute_gaussian_errors(mean: Array, covariance: Array, label: Array, v: Array) -> Array:
    """Compute E[d²]/2, of shape (n,), for the arguments of `compute_gaussian_averages`."""
    outputs = _GaussianOutputs(
        np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0, 0)), np.empty(len(label))
    )
    _compute_in_chunks(_GaussianInputs(mean, covariance, label, v, v), outputs)
    return outputs.error
