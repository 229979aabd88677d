"""The averages for linear and quadratic units, by Wick's theorem."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.expansions import Expansion
from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from .equations import Averages


class MonomialUnits(NamedTuple):
    """Each unit's g(h) = linear·h + quadratic·h². One of its two coefficients is 0."""

    linear: Array
    quadratic: Array


def is_monomial(g: Expansion) -> bool:
    """Return whether `g` is a multiple of h or of h²."""
    return g in (Expansion(linear=g.linear), Expansion(quadratic=g.quadratic))


def build_monomial_units(expansions: Sequence[Expansion]) -> MonomialUnits:
    """Build the parameters of units with these `expansions`, students first."""
    return MonomialUnits(
        *np.array([[g.linear for g in expansions], [g.quadratic for g in expansions]], float)
    )


@kernel
def compute_monomial_averages(
    units: MonomialUnits, C: Array, w: Array, K: int, pairs: Array, noise_variance: float
) -> Averages:
    """Compute the averages for the residual δ = Σ_a (b_a h_a + d_a h_a²) + noise.

    The arguments are as in `compute_closed_form_averages`.
    """
    linear, quadratic, n = units.linear, units.quadratic, len(C)
    # Cb is the vector C b, and CdC holds the students' rows of C diag(d) C.
    b, d, Cb, CdC = np.empty(n), np.empty(n), np.zeros(n), np.zeros((K, n))
    for a in range(n):
        b[a], d[a] = w[a] * linear[a], w[a] * quadratic[a]
    mean, mean_square = 0.0, noise_variance
    for a in range(n):
        mean += d[a] * C[a, a]
        for c in range(n):
            Cb[a] += C[a, c] * b[c]
            mean_square += C[a, c] * (b[a] * b[c] + 2 * d[a] * d[c] * C[a, c])
    mean_square += mean * mean
    drift, diffusion, output_drift = np.empty((K, n)), np.empty(len(pairs)), np.empty(K)
    for i in range(K):
        for a in range(n):
            drift[i, a] = -w[i] * (linear[i] * b[a] + 4 * quadratic[i] * d[a] * C[i, a])
            for c in range(n):
                CdC[i, c] += C[i, a] * d[a] * C[a, c]
        drift[i, i] -= 2 * d[i] * mean
        output_drift[i] = linear[i] * Cb[i] + quadratic[i] * (C[i, i] * mean + 2 * CdC[i, i])
    for p in range(len(pairs)):
        i, k = pairs[p, 0], pairs[p, 1]
        # E[h_i h_k δ²]
        moment = C[i, k] * mean_square + 2 * Cb[i] * Cb[k] + 4 * mean * CdC[i, k]
        for a in range(n):
            moment += 8 * CdC[i, a] * d[a] * C[a, k]
        diffusion[p] = b[i] * b[k] * mean_square + 4 * d[i] * d[k] * moment
    return Averages(drift, diffusion, output_drift)
