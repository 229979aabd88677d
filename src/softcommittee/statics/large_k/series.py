"""h(x) = (2 arcsin(x/2) - x)/π, the covariance of two erf units beyond its linear part.

The theory needs h's divided differences at points that may nearly coincide. Its power series has only
positive terms, so Horner's rule gives them all without cancellation.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.compilation import kernel

# The terms fall by 4 for every two powers, and a third difference multiplies them by up to power³/6.
_DEGREE = 63
_COEFFICIENTS = np.array(
    [
        math.comb(power - 1, power // 2) / (math.pi * power * 4 ** (power - 1))
        if power % 2 and power > 1
        else 0
        for power in range(_DEGREE, -1, -1)
    ]
)

H_AT_ONE = 1 / 3 - 1 / math.pi
SLOPE_AT_ONE = (2 / math.sqrt(3) - 1) / math.pi


class Slopes(NamedTuple):
    """The first two derivatives of h at x, and its secant from x to 1."""

    secant: float
    """h[x, 1] = (c - h(x))/(1 - x)."""
    slope: float
    curvature: float


@kernel
def compute_divided_differences(w: float, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """Compute h(w), h[w, x], h[w, x, y] and h[w, x, y, z]; at one point, h, h', h''/2 and h'''/6."""
    value = first = second = third = 0.0
    for coefficient in _COEFFICIENTS:
        third = third * z + second
        second = second * y + first
        first = first * x + value
        value = value * w + coefficient
    return value, first, second, third


@kernel
def compute_slopes(gap: float) -> Slopes:
    """Compute h[x, 1], h'(x) and h''(x) at x = 1 - `gap`."""
    x = 1 - gap
    root = math.sqrt(4 - x * x)
    # The difference of two arcsines is the arcsine of gap·quotient, which does not cancel as gap → 0.
    quotient = (2 - gap) / (root + math.sqrt(3) * x)
    angle = math.asin(gap * quotient) / gap if gap > 1e-9 else quotient
    return Slopes(
        (2 * angle - 1) / math.pi, x * x / (math.pi * root * (2 + root)), 2 * x / (math.pi * root**3)
    )
