"""Saad and Solla's averages for erf units, and for units that are sums of them.

A factor g'(h_i) in an average over fields h ~ N(0, C) leaves them Gaussian, with the covariance
C - c cᵀ / (1 + C_ii), where c is column i of C, and multiplies the result by √(2 / π(1 + C_ii)).
The remaining average is E[g(h_a) g(h_b)] = (2/π) arcsin(C_ab / √((1 + C_aa)(1 + C_bb))).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.expansions import Expansion
from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ...runtime.vector_arcsin import arcsin
from .equations import Averages


class ErfSumUnits(NamedTuple):
    """Each unit's g(h) = Σ coefficient·erf(gain·h/√2), with the terms of all units concatenated."""

    offsets: Array
    """The index of each unit's first term, followed by the number of terms."""
    unit_indices: Array
    """The unit of each term."""
    coefficients: Array
    gains: Array


def is_erf_sum(g: Expansion) -> bool:
    """Return whether `g` consists only of continuous sigmoids."""
    return bool(g.sigmoids) and g == Expansion(sigmoids=g.sigmoids) and all(b > 0 for _, b in g.sigmoids)


def build_erf_units(expansions: Sequence[Expansion]) -> ErfSumUnits | None:
    """Build the parameters of units with these `expansions`, students first. Plain erf units need none."""
    if all(g.sigmoids == ((1.0, 1.0),) for g in expansions):
        return None
    term_counts = [len(g.sigmoids) for g in expansions]
    coefficients, variances = np.concatenate([g.sigmoids for g in expansions], dtype=float).T.copy()
    unit_indices = np.repeat(np.arange(len(expansions)), term_counts)
    return ErfSumUnits(np.cumsum([0, *term_counts]), unit_indices, coefficients, variances**-0.5)


def estimate_erf_cost(expansions: Sequence[Expansion]) -> float:
    """Estimate the number of arcsines in one entry of E[G Gᵀ]."""
    return (len(expansions[0].sigmoids) * sum(len(g.sigmoids) for g in expansions)) ** 2 / 2


@kernel
def compute_erf_averages(
    units: None, C: Array, w: Array, K: int, pairs: Array, noise_variance: float
) -> Averages:
    """Compute the averages for g(h) = erf(h/√2). The arguments are as in `compute_closed_form_averages`."""
    n = len(C)
    drift, diffusion, output_drift = np.empty((K, n)), np.empty(len(pairs)), np.empty(K)
    for i in range(K):
        shifted_variance, curvature, total = 1 + C[i, i], 0.0, 0.0
        for a in range(n):
            product = shifted_variance * (1 + C[a, a])
            drift[i, a] = -w[i] * w[a] * 2 / (math.pi * math.sqrt(product - C[i, a] * C[i, a]))
            curvature += drift[i, a] * C[i, a]
            total += w[a] * arcsin(C[i, a] / math.sqrt(product))
        drift[i, i] -= curvature / shifted_variance
        output_drift[i] = 2 / math.pi * total
    # Row d holds the fields (a, a + d mod n). That covers the triangle with rows long enough to vectorise.
    row_count = n // 2 + 1
    overlaps, weights, sines = np.empty(row_count * n), np.empty(row_count * n), np.empty(row_count * n)
    for d in range(row_count):
        for a in range(n):
            b = a + d - n if a + d >= n else a + d
            overlaps[d * n + a] = C[a, b]
            weights[d * n + a] = w[a] * w[b] * (1 if d == 0 or 2 * d == n else 2)
    # The slopes of students i and k each subtract one outer product, of `on_i` and of `on_k`, from C.
    on_i, on_k, scale = np.empty(2 * n), np.empty(2 * n), np.empty(2 * n)
    for p in range(len(pairs)):
        i, k = pairs[p, 0], pairs[p, 1]
        scale_i = 1 / math.sqrt(1 + C[i, i])
        k_on_i = C[i, k] * scale_i
        scale_k = 1 / math.sqrt(1 + C[k, k] - k_on_i * k_on_i)
        for a in range(n):
            a_on_i = C[i, a] * scale_i
            a_on_k = (C[k, a] - k_on_i * a_on_i) * scale_k
            on_i[a], on_k[a] = a_on_i, a_on_k
            scale[a] = 1 / math.sqrt(1 + overlaps[a] - a_on_i * a_on_i - a_on_k * a_on_k)
        for a in range(row_count):
            on_i[n + a], on_k[n + a], scale[n + a] = on_i[a], on_k[a], scale[a]
        for d in range(row_count):
            for a in range(n):
                # Unsigned indices avoid the check for negative ones, which would prevent vector loads.
                c, index = np.uint64(a + d), np.uint64(d * n + a)
                sines[index] = (overlaps[index] - on_i[a] * on_i[c] - on_k[a] * on_k[c]) * scale[a] * scale[c]
        total = 0.0
        for term in range(row_count * n):
            total += weights[term] * arcsin(sines[term])
        diffusion[p] = w[i] * w[k] * 2 / math.pi * scale_i * scale_k * (2 / math.pi * total + noise_variance)
    return Averages(drift, diffusion, output_drift)


@kernel
def compute_erf_sum_averages(
    units: ErfSumUnits, C: Array, w: Array, K: int, pairs: Array, noise_variance: float
) -> Averages:
    """Compute the averages for sums of erfs, by treating each term as an erf unit with the field gain·h."""
    offsets, unit_indices, coefficients, gains = units
    term_count, student_term_count = len(unit_indices), offsets[1]
    term_C, term_w = np.empty((term_count, term_count)), np.empty(term_count)
    for a in range(term_count):
        term_w[a] = w[unit_indices[a]] * coefficients[a]
        for b in range(term_count):
            term_C[a, b] = gains[a] * gains[b] * C[unit_indices[a], unit_indices[b]]
    block_size = student_term_count * student_term_count
    term_pairs = np.empty((len(pairs) * block_size, 2), dtype=np.int64)
    for p in range(len(term_pairs)):
        term_pairs[p, 0] = offsets[pairs[p // block_size, 0]] + p // student_term_count % student_term_count
        term_pairs[p, 1] = offsets[pairs[p // block_size, 1]] + p % student_term_count
    by_term = compute_erf_averages(None, term_C, term_w, offsets[K], term_pairs, noise_variance)
    drift, diffusion, output_drift = np.zeros((K, len(C))), np.zeros(len(pairs)), np.zeros(K)
    for i in range(offsets[K]):
        output_drift[unit_indices[i]] += coefficients[i] * by_term.output_drift[i]
        for a in range(term_count):
            drift[unit_indices[i], unit_indices[a]] += gains[i] * gains[a] * by_term.drift[i, a]
    for p in range(len(term_pairs)):
        diffusion[p // block_size] += gains[term_pairs[p, 0]] * gains[term_pairs[p, 1]] * by_term.diffusion[p]
    return Averages(drift, diffusion, output_drift)


def compute_erf_field_averages(C: Array, w: Array, K: int, variance: float) -> tuple[Array, Array]:
    """Compute E[∂G_i/∂h_a], (K, n), and E[G_i G_k], (K, K), for n erf units with fields h ~ N(0, C).

    G_i = -w_i g'(h_i) (Σ_a w_a g(h_a) + noise), and `variance` is that of the noise.
    """
    averages = compute_erf_averages(None, C, w, K, np.indices((K, K)).reshape(2, -1).T.copy(), variance)
    return averages.drift, averages.diffusion.reshape(K, K)
