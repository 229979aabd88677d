"""Quadrature rules for Gaussian averages that have no closed form. Level l has about 2^l points."""

import math
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import ComputationError

# The Gaussian weight beyond this radius is below 1e-15.
_MAX_RADIUS = 8.5


@cache
def build_legendre_rule(order: int) -> tuple[Array, Array]:
    """Build the Gauss-Legendre nodes and weights on [0, 1], each of shape (order,)."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def compute_polar_order(level: float) -> int:
    """Compute the polar rule's number of angles in each of its four sectors, which is also that of radii."""
    return round(2 ** (level / 2 - 1))


@cache
def build_radial_rule(order: int) -> tuple[Array, Array]:
    """Build a rule for ∫ f(r) |r| exp(-r²/2) dr along a line through the origin of the plane.

    Returns the signed radii and weights, each of shape (2·order,). The weights sum to 1 on each side of 0.
    """
    nodes, weights = build_legendre_rule(order)
    # Activations change fastest near 0, so the radii are concentrated there.
    radii = _MAX_RADIUS * nodes**1.5
    radial_weights = nodes**0.5 * weights * radii * np.exp(-(radii**2) / 2)
    return np.concatenate([radii, -radii]), np.tile(radial_weights / radial_weights.sum(), 2)


def build_polar_rule(correlation: Array, level: float) -> tuple[Array, Array, Array]:
    """Build a rule for averages over two independent standard normals z1 and z2.

    The angle is split where z1 = 0 and where ρ z1 + √(1 - ρ²) z2 = 0, for ρ = `correlation`. So the rule
    converges exponentially for a function of these two fields that is smooth except where one of them is 0.

    Returns z1, z2 and the weights, each of shape (*correlation.shape, points).
    """
    order = compute_polar_order(level)
    (nodes, weights), (radii, radial_weights) = build_legendre_rule(order), build_radial_rule(order)
    split = np.arccos(np.clip(correlation, -1, 1))[..., None]
    angles = np.concatenate([split * nodes, split + (math.pi - split) * nodes], axis=-1)
    angular_weights = np.concatenate([split * weights, (math.pi - split) * weights], axis=-1) / (2 * math.pi)

    def multiply_factors(angular: Array, radial: Array) -> Array:
        return (angular[..., None] * radial).reshape(*split.shape[:-1], -1)

    z1, z2 = multiply_factors(np.sin(angles), radii), multiply_factors(-np.cos(angles), radii)
    return z1, z2, multiply_factors(angular_weights, radial_weights)


@lru_cache(maxsize=8)
def draw_sobol_normals(dimension: int, level: int, seed: int = 0) -> Array:
    """Draw scrambled Sobol points as standard normals, (dimension, 2^level). Levels are independent."""
    # scipy.stats takes longer to import than most predictions take to run.
    from scipy.special import ndtri
    from scipy.stats import qmc

    points = qmc.Sobol(dimension, rng=np.random.default_rng([seed, level])).random_base2(level)
    return np.ascontiguousarray(ndtri(points + 2.0**-31).T)


def refine_until_converged(
    estimate: Callable[[int], Array], levels: range, tolerance: float, quantity: str
) -> Array:
    """Return the first `estimate(level)` that is within `tolerance` of the previous level's.

    The tolerance is absolute below 1 and relative above it. `quantity` names the estimate in the
    `ComputationError` that is raised if `levels` are exhausted.
    """
    previous = estimate(levels[0])
    for level in levels[1:]:
        current = estimate(level)
        if not np.any(np.abs(current - previous) > tolerance * np.maximum(np.abs(current), 1)):
            return current
        previous = current
    raise ComputationError(
        f"The quadrature for {quantity} did not converge to {tolerance:.1g} with {2 ** levels[-1]} points."
    )
