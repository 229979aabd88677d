"""A branch-free arcsin in float64, for kernels. The C library's stops a loop from vectorising."""

import math

import numpy as np

from .compilation import inlined
from .vector_math import evaluate_polynomial, fit_polynomial

_COEFFICIENTS = fit_polynomial(
    lambda square: math.asin(math.sqrt(square)) / math.sqrt(square), 12, 0, 0.25, np.float64
)


@inlined
def arcsin(x: float) -> float:
    """Return arcsin(x) to a few ulp. An argument that rounding has put beyond ±1 counts as ±1."""
    magnitude = abs(x)
    # Above 1/2, arcsin(x) = π/2 - 2 arcsin(√((1 - x) / 2)).
    is_reflected = magnitude > 0.5
    square = max(0.5 - 0.5 * magnitude, 0.0) if is_reflected else magnitude * magnitude
    angle = (math.sqrt(square) if is_reflected else magnitude) * evaluate_polynomial(
        _COEFFICIENTS, 8 * square - 1
    )
    return math.copysign(math.pi / 2 - 2 * angle if is_reflected else angle, x)
