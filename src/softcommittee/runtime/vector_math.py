"""Branch-free exp and erf for kernels, in the precision of their argument.

The C library's versions are scalar calls that stop a loop from vectorising. These are polynomials, fitted
at import to the rounding error of float32 or float64. They can be called only from compiled code.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numpy.polynomial import Chebyshev, Polynomial

from .compilation import INLINE_JIT_OPTIONS, inlined

# Beyond this, erf(x/√2) is ±1 in float64.
_SATURATED = 8.5


def exp(x: float) -> float:
    """Return exp(x), to a relative error of about |x| ulp. It underflows to a tiny normal number."""
    raise NotImplementedError("`exp` can be called only from a kernel")


def exp_with_complement(x: float) -> tuple[float, float]:
    """Return exp(x) and 1 - exp(x) for x ≤ 0. The second keeps its relative accuracy as x → 0."""
    raise NotImplementedError("`exp_with_complement` can be called only from a kernel")


def evaluate_scaled_erf(x: float) -> tuple[float, float]:
    """Return g(x) = erf(x/√2) to a relative error of a few ulp, and g'(x) to an absolute error as small."""
    raise NotImplementedError("`evaluate_scaled_erf` can be called only from a kernel")


def fit_polynomial(
    function: Callable[[float], float], degree: int, low: float, high: float, float_type: Any
) -> Any:
    """Interpolate `function` at Chebyshev points, as a polynomial in u = (2x - low - high) / (high - low).

    Returns a tuple of `degree` + 1 coefficients of `float_type`, highest power first.
    """
    series = Chebyshev.interpolate(np.vectorize(function), degree, domain=[low, high])
    return tuple(float_type(c) for c in Chebyshev(series.coef).convert(kind=Polynomial).coef[::-1])


def _fit_unscaled_polynomial(
    function: Callable[[float], float], degree: int, low: float, high: float, float_type: Any
) -> Any:
    """Like `fit_polynomial`, but return the coefficients of a polynomial in x itself."""
    interpolant = Polynomial(fit_polynomial(function, degree, low, high, float)[::-1], domain=[low, high])
    return tuple(float_type(c) for c in interpolant.convert().coef[::-1])


@intrinsic  # type: ignore[untyped-decorator]
def evaluate_polynomial(typing_context: Any, coefficients: Any, u: Any) -> Any:
    """`evaluate_polynomial(coefficients, u)` applies Horner's rule to a tuple, highest power first."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = builder.extract_value(arguments[0], 0)
        for index in range(1, coefficients.count):
            product = builder.fmul(total, arguments[1], flags=["contract"])
            total = builder.fadd(product, builder.extract_value(arguments[0], index), flags=["contract"])
        return total

    return u(coefficients, u), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def _compute_power_of_two(typing_context: Any, exponent: Any) -> Any:
    """`_compute_power_of_two(exponent)` builds 2^exponent from its bits, for an integer-valued float."""
    layout = np.finfo(exponent.name)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(types.Integer.from_bitwidth(layout.bits))
        biased = builder.add(builder.fptosi(arguments[0], integer), integer(int(layout.maxexp) - 1))
        return builder.bitcast(builder.shl(biased, integer(int(layout.nmant))), arguments[0].type)

    return exponent(exponent), generate_code


@overload(exp, jit_options=INLINE_JIT_OPTIONS)
def _implement_exp(x):  # type: ignore[no-untyped-def]
    float_type = np.dtype(x.name).type
    coefficients = fit_polynomial(math.exp2, 5 if float_type is np.float32 else 11, -0.5, 0.5, float_type)
    # Stopping well short of underflow keeps later products out of the slow subnormal range.
    min_power, max_power = (
        float_type(np.finfo(float_type).minexp // 3),
        float_type(np.finfo(float_type).maxexp - 1),
    )
    log2_e = float_type(math.log2(math.e))

    def evaluate(x):  # type: ignore[no-untyped-def]
        power = x * log2_e
        power = min_power if power < min_power else power
        power = max_power if power > max_power else power
        exponent = np.rint(power)
        remainder = power - exponent
        return evaluate_polynomial(coefficients, remainder + remainder) * _compute_power_of_two(exponent)

    return evaluate


@inlined
def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Return a b + c, which fast math may fuse but not reassociate."""
    return evaluate_polynomial((a, c), b)


@overload(exp_with_complement, jit_options=INLINE_JIT_OPTIONS)
def _implement_exp_with_complement(x):  # type: ignore[no-untyped-def]
    # exp(x) = 2^n (1 + r p(r)) with an integer n. Near x = 0, n is 0 and 1 - 2^n is exactly 0.
    float_type = np.dtype(x.name).type

    def compute_secant_slope(r: float) -> float:
        return math.expm1(r * math.log(2)) / r if r else math.log(2)

    coefficients = _fit_unscaled_polynomial(
        compute_secant_slope, 4 if float_type is np.float32 else 10, -0.5, 0.5, float_type
    )
    one, min_power, log2_e = (
        float_type(1),
        float_type(np.finfo(float_type).minexp // 3),
        float_type(math.log2(math.e)),
    )

    def evaluate(x):  # type: ignore[no-untyped-def]
        power = x * log2_e
        power = min_power if power < min_power else power
        exponent = np.rint(power)
        remainder, scale = power - exponent, _compute_power_of_two(exponent)
        slope, offset = evaluate_polynomial(coefficients, remainder), scale * remainder
        return _multiply_add(offset, slope, scale), _multiply_add(-offset, slope, one - scale)

    return evaluate


@overload(evaluate_scaled_erf, jit_options=INLINE_JIT_OPTIONS)
def _implement_scaled_erf(x):  # type: ignore[no-untyped-def]
    # g(x) = (1 - e) + e u p(u), with e = exp(-x²/2) and u = x / (x + offset). No term is negative, so
    # nothing cancels.
    float_type, offset = np.dtype(x.name).type, 4.0

    def compute_factor(u: float) -> float:
        z = offset * u / (1 - u) / math.sqrt(2)
        if z < 0.5:
            return (math.erf(z) * math.exp(z * z) - math.expm1(z * z)) / u
        return (1 - math.erfc(z) * math.exp(z * z)) / u

    degree = 7 if float_type is np.float32 else 18
    coefficients = _fit_unscaled_polynomial(
        compute_factor, degree, 0, _SATURATED / (_SATURATED + offset), float_type
    )
    half, pole, saturated, slope = (
        float_type(0.5),
        float_type(offset),
        float_type(_SATURATED),
        float_type(math.sqrt(2 / math.pi)),
    )

    def evaluate(x):  # type: ignore[no-untyped-def]
        gaussian, complement = exp_with_complement(-half * x * x)
        magnitude = abs(x)
        u = (magnitude if magnitude < saturated else saturated) / (magnitude + pole)
        return np.copysign(
            _multiply_add(gaussian * u, evaluate_polynomial(coefficients, u), complement), x
        ), slope * gaussian

    return evaluate
