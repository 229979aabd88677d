"""The averages for ReLU and GELU units.

Both are g(h) = E[h θ(u)], where the gate u is h plus independent Gaussian noise. The variance of that noise,
the smoothing, is 0 for ReLU and 1 for GELU. Their slopes are sums of such step functions θ(u). Stein's lemma
removes the factors h and leaves orthant probabilities, which have closed forms for up to three gates and are
a line integral for four (Plackett, 1954).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.cubature import build_legendre_rule
from ...model.expansions import MIN_VARIANCE, Expansion
from ...runtime.arrays import Array
from ...runtime.compilation import inlined, kernel
from ...runtime.vector_arcsin import arcsin
from .equations import Averages

RELU = Expansion(linear=0.5, gated_terms=((0.5, 0.0),))
GELU = Expansion(linear=0.5, gated_terms=((0.5, 1.0),))
_SMOOTHING = {RELU: 0.0, GELU: 1.0}
# Every gate has this fraction of its variance as extra smoothing, which avoids 0/0 for parallel units.
_MIN_RELATIVE_SMOOTHING = 1e-12
# The same for the gates within δ, where two students' slopes multiply it. Four nearly dependent gates amplify
# rounding and the line integral's error. Every unit is smoothed equally, so a δ of 0 stays 0.
_RESIDUAL_RELATIVE_SMOOTHING = 1e-8


class _SlopeTerms(NamedTuple):
    """A student's g'(h) = Σ coefficient·E[θ(u)], with one smoothing for the gate u of each term."""

    coefficients: Array
    smoothings: Array


class _PathRule(NamedTuple):
    """A quadrature rule for the line integral over τ in [0, 1]."""

    squares: Array
    """τ² at each node."""
    complements: Array
    """1 - τ², without cancellation."""
    weights: Array


class RectifierUnits(NamedTuple):
    """The parameters of ReLU and GELU units."""

    smoothings: Array
    """The smoothing of each unit, (n,)."""
    drift_slope: _SlopeTerms
    diffusion_slope: _SlopeTerms
    """A g' with fewer terms, since the cost of E[G Gᵀ] is quadratic in their number."""
    path: _PathRule


class _ConditionalMoments(NamedTuple):
    """The covariances of three gates u, c and d, given the fourth."""

    uc: float
    ud: float
    cd: float
    cc: float
    dd: float


def is_rectifier(g: Expansion) -> bool:
    """Return whether `g` is ReLU or GELU."""
    return g in _SMOOTHING


def build_rectifier_units(expansions: Sequence[Expansion]) -> RectifierUnits:
    """Build the parameters of units with these `expansions`, students first."""
    smoothings = np.array([_SMOOTHING[g] for g in expansions])
    if expansions[0] == RELU:
        drift_slope = diffusion_slope = _SlopeTerms(np.ones(1), np.zeros(1))
    else:
        # These finite differences are accurate to 2e-8 and to 2e-7.
        drift_slope = _build_gelu_slope(0.01, {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12})
        diffusion_slope = _build_gelu_slope(0.001, {-1: -0.5, 1: 0.5})
    # τ = cos ψ. For nearly parallel units the integrand varies fastest near ψ = 0, so nodes cluster there.
    nodes, weights = build_legendre_rule(32 if smoothings.all() else 64)
    angles = math.pi / 2 * nodes**3
    path_weights = np.sin(angles) * 1.5 * math.pi * nodes**2 * weights
    path = _PathRule(np.cos(angles) ** 2, np.sin(angles) ** 2, path_weights)
    return RectifierUnits(smoothings, drift_slope, diffusion_slope, path)


def estimate_rectifier_cost(expansions: Sequence[Expansion]) -> float:
    """Estimate the number of arcsines in one entry of E[G Gᵀ]."""
    return (300 if expansions[0] == RELU else 1200) * len(expansions) ** 2 / 2


def _build_gelu_slope(step: float, stencil: dict[int, float]) -> _SlopeTerms:
    """Approximate g'(h) = d[β Φ(βh)]/dβ at β = 1 with a `stencil` that maps offsets to coefficients."""
    beta = 1 + step * np.array(list(stencil))
    return _SlopeTerms(np.array(list(stencil.values())) * beta / step, beta**-2)


@inlined
def _compute_gate_scale(variance: float, smoothing: float) -> float:
    """Compute the reciprocal of the standard deviation of the gate of a field with this `variance`."""
    return 1 / math.sqrt(max(variance, 0.0) * (1 + _MIN_RELATIVE_SMOOTHING) + smoothing + MIN_VARIANCE)


@inlined
def _compute_quadrant_probability(correlation: float) -> float:
    """Compute the probability that two gates with this `correlation` are both positive."""
    return 0.25 + arcsin(correlation) / (2 * math.pi)


@inlined
def _condition_on_gate(rho: Array, u: int, w: int, c: int, d: int) -> _ConditionalMoments:
    """Compute the covariances of the gates u, c and d given gate w, from the correlations `rho`, (4, 4)."""
    wc, wd = rho[w, c], rho[w, d]
    uc, ud = rho[u, c] - rho[u, w] * wc, rho[u, d] - rho[u, w] * wd
    return _ConditionalMoments(uc, ud, rho[c, d] - wc * wd, 1 - wc * wc, 1 - wd * wd)


@inlined
def _compute_partial_arcsin(moments: _ConditionalMoments, precision: float) -> float:
    """Compute the arcsin of the correlation of c and d given also u, whose variance is 1 / `precision`."""
    uc, ud = moments.uc, moments.ud
    product = (moments.cc - uc * uc * precision) * (moments.dd - ud * ud * precision)
    return arcsin((moments.cd - uc * ud * precision) / math.sqrt(max(product, MIN_VARIANCE)))


@kernel
def _average_four_gates(rho: Array, left: Array, right: Array, covariance: float, path: _PathRule) -> float:
    """Compute E[a b θ(u_0) … θ(u_3)] for gates of variance 1 with the correlations `rho`, (4, 4).

    `left` and `right`, (4,), are the covariances of the fields a and b with the gates. `covariance` is E[ab].
    """
    orthant, boundary = 1 / 16, 0.0
    for u in range(3):
        for w in range(u + 1, 4):
            c = 0 if u > 0 else 1 if w > 1 else 2
            moments, r = _condition_on_gate(rho, u, w, c, 6 - u - w - c), rho[u, w]
            variance = 1 - r * r
            orthant += arcsin(r) / (8 * math.pi)
            factor = left[u] * (right[w] - r * right[u]) + left[w] * (right[u] - r * right[w])
            probability = 0.25 + _compute_partial_arcsin(moments, 1 / variance) / (2 * math.pi)
            boundary += factor / math.sqrt(variance) * probability
    # E[Π sign(u)] grows from 0 as the correlations of gate 0 are scaled from τ = 0 to 1.
    if rho[0, 1] != 0 or rho[0, 2] != 0 or rho[0, 3] != 0:
        squares, complements, weights = path
        for w in range(1, 4):
            c = 1 if w > 1 else 2
            moments, r, total = _condition_on_gate(rho, 0, w, c, 6 - w - c), rho[0, w], 0.0
            variance = 1 - r * r
            for node in range(len(weights)):
                precision = 1 / (complements[node] + squares[node] * variance)
                angle = _compute_partial_arcsin(moments, squares[node] * precision)
                total += weights[node] * math.sqrt(precision) * angle
            orthant += r * total / (4 * math.pi**2)
    return covariance * orthant + boundary / (2 * math.pi)


@kernel
def _compute_diffusion(
    units: RectifierUnits, C: Array, w: Array, i: int, k: int, noise_variance: float
) -> float:
    """Compute E[g'(h_i) g'(h_k) δ²], with δ = Σ_a w_a g(h_a) + noise."""
    slope, path, unit_smoothings = units.diffusion_slope, units.path, units.smoothings
    rho, left, right = np.ones((4, 4)), np.empty(4), np.empty(4)
    fields, scales, smoothings = np.empty(4, dtype=np.int64), np.empty(4), np.empty(4)
    total, term_count = 0.0, len(slope.coefficients)
    for term_pair in range(term_count * term_count):
        term_i, term_k = term_pair // term_count, term_pair % term_count
        smoothing_i, smoothing_k = slope.smoothings[term_i], slope.smoothings[term_k]
        scale = _compute_gate_scale(C[i, i], smoothing_i) * _compute_gate_scale(C[k, k], smoothing_k)
        is_same_gate = i == k and unit_smoothings[i] == 0
        average = noise_variance * (0.5 if is_same_gate else _compute_quadrant_probability(C[i, k] * scale))
        for a in range(len(C)):
            for b in range(a + 1):
                fields[0], fields[1], fields[2], fields[3] = i, k, a, b
                smoothings[0], smoothings[1] = smoothing_i, smoothing_k
                # With one slope, or the square of unit i or k, too few gates are distinct to amplify errors.
                extra = 0.0 if i == k or (a == b and a in (i, k)) else _RESIDUAL_RELATIVE_SMOOTHING
                smoothings[2] = unit_smoothings[a] + extra * abs(C[a, a])
                smoothings[3] = unit_smoothings[b] + extra * abs(C[b, b])
                weight, repeated_index = w[a] * w[b] * (1 if a == b else 2), 0
                for u in range(4):
                    scales[u] = _compute_gate_scale(C[fields[u], fields[u]], smoothings[u])
                    # θ(h)² = θ(h), which on average is twice θ(h) times an independent gate.
                    for other in range(u):
                        if smoothings[u] == 0 and fields[u] == fields[other] and scales[u] != 0:
                            scales[u], weight, repeated_index = 0.0, 2 * weight, u
                # With an independent gate at index 0, the line integral vanishes.
                scales[0], scales[repeated_index] = scales[repeated_index], scales[0]
                fields[0], fields[repeated_index] = fields[repeated_index], fields[0]
                for u in range(4):
                    left[u], right[u] = C[a, fields[u]] * scales[u], C[b, fields[u]] * scales[u]
                    for other in range(u):
                        r = C[fields[u], fields[other]] * scales[u] * scales[other]
                        r = max(min(r, 1 - _MIN_RELATIVE_SMOOTHING), _MIN_RELATIVE_SMOOTHING - 1)
                        rho[u, other] = rho[other, u] = r
                average += weight * _average_four_gates(rho, left, right, C[a, b], path)
        total += slope.coefficients[term_i] * slope.coefficients[term_k] * average
    return total


@kernel
def _bound_correlations(C: Array, K: int) -> Array:
    """Return a copy of C with each student's variance raised until none of its correlations exceeds 1.

    A solver's trial states overshoot as units become parallel, and these formulas would amplify the excess.
    """
    C = C.copy()
    for i in range(K):
        for a in range(len(C)):
            if C[a, a] > 0:
                C[i, i] = max(C[i, i], C[i, a] * C[i, a] / C[a, a])
    return C


@kernel
def compute_rectifier_averages(
    units: RectifierUnits, C: Array, w: Array, K: int, pairs: Array, noise_variance: float
) -> Averages:
    """Compute the averages for ReLU and GELU. The arguments are as in `compute_closed_form_averages`."""
    smoothings, slope, C = units.smoothings, units.drift_slope, _bound_correlations(C, K)
    drift, diffusion, output_drift = np.zeros((K, len(C))), np.empty(len(pairs)), np.zeros(K)
    for i in range(K):
        for a in range(len(C)):
            scale_a = _compute_gate_scale(C[a, a], smoothings[a])
            # The fractions of a gate's variance that come from its noise, and from its field.
            noise_a = 1 - C[a, a] * scale_a * scale_a
            for term in range(len(slope.coefficients)):
                scale_i = _compute_gate_scale(C[i, i], slope.smoothings[term])
                r = C[i, a] * scale_i * scale_a
                sine = math.sqrt(max(1 - r * r, _MIN_RELATIVE_SMOOTHING))
                weight = -w[i] * w[a] * slope.coefficients[term]
                drift[i, a] += weight * (
                    _compute_quadrant_probability(r) + noise_a * r / (2 * math.pi * sine)
                )
                drift[i, i] += weight * scale_i / scale_a * (sine - noise_a / sine) / (2 * math.pi)
            scale_i = _compute_gate_scale(C[i, i], smoothings[i])
            r, signal_i = C[i, a] * scale_i * scale_a, C[i, i] * scale_i * scale_i
            sine = math.sqrt(max(1 - r * r, _MIN_RELATIVE_SMOOTHING))
            boundary = (signal_i - noise_a) * sine + (1 - signal_i) * noise_a / sine
            output_drift[i] += w[a] * (
                C[i, a] * _compute_quadrant_probability(r) + boundary / (2 * math.pi * scale_i * scale_a)
            )
    for p in range(len(pairs)):
        i, k = pairs[p, 0], pairs[p, 1]
        diffusion[p] = w[i] * w[k] * _compute_diffusion(units, C, w, i, k, noise_variance)
    return Averages(drift, diffusion, output_drift)
