"""Activations as sums of four kinds of term, whose Gaussian pair averages have closed forms.

The terms are h, h², S_b(h) and h S_b(h). The sigmoid S_b(h) = erf(h / √(2b)) is sign(h) smoothed by a
Gaussian of variance b, and is sign(h) itself at b = 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array

type Terms = tuple[tuple[float, float], ...]

# A floor on variances, so that a field that is identically 0 needs no special case.
MIN_VARIANCE = 1e-100


class Expansion(NamedTuple):
    """g(h) = linear·h + quadratic·h² + Σ c S_b(h) + Σ c h S_b(h)."""

    linear: float = 0.0
    quadratic: float = 0.0
    sigmoids: Terms = ()
    """The pairs (c, b) of the terms c S_b(h)."""
    gated_terms: Terms = ()
    """The pairs (c, b) of the terms c h S_b(h)."""


def _average_sigmoid_slope(g: Expansion, variance: Array) -> Array | float:
    """Compute E[Σ c S_b'(h)] = Σ c √(2 / (π (variance + b))) over the sigmoids of `g`."""
    return sum(c * np.sqrt(2 / (math.pi * (variance + b))) for c, b in g.sigmoids)


def _average_square_times_gated(
    g: Expansion, a_variance: Array, h_variance: Array, covariance: Array
) -> Array | float:
    """Compute E[a² Σ c h S_b(h)] over the gated terms of `g`, for jointly Gaussian a and h."""
    return sum(
        c
        * np.sqrt(2 / (math.pi * (h_variance + b)))
        * (a_variance * h_variance + covariance**2 * (2 - h_variance / (h_variance + b)))
        for c, b in g.gated_terms
    )


def average_expansion_product(
    f: Expansion, g: Expansion, left: Array, right: Array, covariance: Array
) -> Array:
    """Compute E[f(a) g(h)] for Gaussian a and h with mean 0, in the shape of `covariance`.

    `left` and `right` are the variances of a and h, and broadcast against their `covariance`.
    """
    left, right = np.maximum(left, MIN_VARIANCE), np.maximum(right, MIN_VARIANCE)
    total = np.zeros(covariance.shape)
    # The product of an odd term and an even term averages to 0.
    if f.linear or g.linear:
        total += covariance * (
            f.linear * (g.linear + _average_sigmoid_slope(g, right))
            + g.linear * _average_sigmoid_slope(f, left)
        )
    if f.quadratic or g.quadratic:
        total += f.quadratic * g.quadratic * (left * right + 2 * covariance**2)
        total += f.quadratic * _average_square_times_gated(g, left, right, covariance)
        total += g.quadratic * _average_square_times_gated(f, right, left, covariance)
    for c, b in f.sigmoids:
        for d, e in g.sigmoids:
            rho = (covariance / np.sqrt((left + b) * (right + e))).clip(-1, 1)
            total += 2 / math.pi * c * d * np.arcsin(rho)
    for c, b in f.gated_terms:
        for d, e in g.gated_terms:
            scale = np.sqrt((left + b) * (right + e))
            rho = (covariance / scale).clip(-1, 1)
            sine = np.sqrt(1 - rho**2)
            p, q = b / (left + b), e / (right + e)
            remainder = (1 - p - q) * sine + (p * q / sine if b and e else 0.0)
            total += 2 / math.pi * c * d * scale * (rho * np.arcsin(rho) + remainder)
    return total
