"""The activations g, each defined once for kernels and for arrays.

A definition takes x and returns g(x) and g'(x), without branches and in the precision of x.
`kernel_dispatch.py` shows how a kernel selects one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.compilation import INLINE_JIT_OPTIONS, inlined
from ..runtime.errors import InputError
from ..runtime.vector_math import evaluate_scaled_erf, exp_with_complement
from .expansions import Expansion
from .field_types import Function
from .kernel_dispatch import FunctionTable, ScalarFunction, specialized_kernel
from .user_code import Omitted, describe_function
from .user_compilation import compile_user_function


@inlined
def _evaluate_erf(x: Any) -> Any:
    return evaluate_scaled_erf(x)


@inlined
def _evaluate_relu(x: Any) -> Any:
    zero = type(x)(0)
    # In this form NaN propagates, so a divergence is detected.
    return zero if x < zero else x, type(x)(x > zero)


@inlined
def _evaluate_linear(x: Any) -> Any:
    return x, type(x)(1)


@inlined
def _evaluate_tanh(x: Any) -> Any:
    one, two = type(x)(1), type(x)(2)
    decay, complement = exp_with_complement(-two * abs(x))
    g = np.copysign(complement / (one + decay), x)
    return g, one - g * g


@inlined
def _evaluate_gelu(x: Any) -> Any:
    half = type(x)(0.5)
    sigmoid, sigmoid_slope = evaluate_scaled_erf(x)
    gate = half + half * sigmoid
    return x * gate, gate + half * x * sigmoid_slope


@inlined
def _evaluate_quadratic(x: Any) -> Any:
    return x * x, x + x


@dataclass(frozen=True)
class Activation(ScalarFunction):
    """An activation function."""

    expansion: Expansion | None = None
    """g as a sum of terms whose Gaussian averages have closed forms, if it is one."""
    is_regular: bool = True
    """Whether g is continuous, and g' is continuous except at 0."""

    def __call__(self, x: ArrayLike) -> Array:
        """Compute g on an array: in float32 if that is its dtype, and otherwise in float64."""
        return self._compute_derivative(0, x)

    def compute_slope(self, x: ArrayLike) -> Array:
        """Compute g' on an array."""
        return self._compute_derivative(1, x)

    def get_expansion(self) -> Expansion:
        """Return `expansion`, which the caller knows to exist."""
        assert self.expansion is not None, f"the activation {self.name} has no expansion"
        return self.expansion

    def _compute_derivative(self, order: int, x: ArrayLike) -> Array:
        x = np.asarray(x)
        flat = np.ravel(x if x.dtype == np.float32 else x.astype(float, copy=False))
        values = np.empty_like(flat)
        _compile_array_kernel(self.code, order)(flat, values)
        return values.reshape(x.shape)


# tanh is a mixture of sigmoids. These seven are a least-squares fit, within 4e-8 of it everywhere.
_TANH_SIGMOIDS = (
    (0.00635613093762, 0.14595975718),
    (0.084740528117, 0.250608295825),
    (0.266317537808, 0.423632840885),
    (0.34764028981, 0.721713759132),
    (0.225557952302, 1.24139957866),
    (0.0647303279809, 2.14629811151),
    (0.00465722210419, 3.7887538239),
)

ACTIVATIONS = FunctionTable(
    Activation("erf", _evaluate_erf, Expansion(sigmoids=((1.0, 1.0),))),
    Activation("relu", _evaluate_relu, Expansion(linear=0.5, gated_terms=((0.5, 0.0),))),
    Activation("linear", _evaluate_linear, Expansion(linear=1.0)),
    Activation("tanh", _evaluate_tanh, Expansion(sigmoids=_TANH_SIGMOIDS)),
    Activation("gelu", _evaluate_gelu, Expansion(linear=0.5, gated_terms=((0.5, 1.0),))),
    Activation("quadratic", _evaluate_quadratic, Expansion(quadratic=1.0)),
)


def resolve_activation(choice: str | Function | Omitted, field: str = "activation") -> Activation:
    """Look up a built-in activation by name, or compile a user's function. Errors name `field`."""
    return ACTIVATIONS.resolve_choice(field, choice, _register_user_activation)


def evaluate_activation(code: int, x: float) -> tuple[float, float]:
    """Return g(x) and g'(x), inside a kernel."""
    raise NotImplementedError("`evaluate_activation` can be called only from a kernel")


@overload(evaluate_activation, jit_options=INLINE_JIT_OPTIONS, prefer_literal=True)
def _select_activation(code, x):  # type: ignore[no-untyped-def]
    definition = ACTIVATIONS.get_definition(code)
    return lambda code, x: definition(x)


@cache
def _compile_array_kernel(code: int, order: int) -> Callable[[Array, Array], None]:
    @specialized_kernel(code, order)
    def apply_activation(x: Array, values: Array) -> None:
        for index in range(len(x)):
            values[index] = evaluate_activation(code, x[index])[order]

    return apply_activation


# The step that balances rounding error against truncation error in a central difference.
_DIFFERENCE_STEP = 2.0**-17


def _register_user_activation(field: str, function: Function, code: int) -> Activation:
    """Compile a user's g or (g, g') in float64, with a missing g' by finite differences, and validate it."""
    compiled, return_count = compile_user_function(field, function, ("x",))
    if return_count > 2:
        raise InputError(
            f"`{field}`, {describe_function(function)}, must return g(x), or the pair g(x), g'(x)."
        )
    has_slope, h = return_count == 2, _DIFFERENCE_STEP
    g: Function = inlined((lambda x: float(compiled(x)[0])) if has_slope else lambda x: float(compiled(x)))

    def estimate_one_sided_slope(step: float) -> float:
        return (4 * g(step) - g(2 * step) - 3 * g(0.0)) / (2 * step)

    slope_jump = round(estimate_one_sided_slope(h) - estimate_one_sided_slope(-h), 7)
    # A difference must not straddle a kink at 0.
    min_distance = h if slope_jump else 0.0

    @inlined
    def estimate_slope(x: float) -> float:
        x = max(x, min_distance) if x > 0 else min(x, -min_distance)
        return (g(x + h) - g(x - h)) / (2 * h)

    slope: Function = inlined(lambda x: float(compiled(x)[1])) if has_slope else estimate_slope

    @inlined
    def evaluate_user_activation(x: Any) -> Any:
        return type(x)(g(np.float64(x))), type(x)(slope(np.float64(x)))

    activation = ACTIVATIONS.add_definition(Activation("user", evaluate_user_activation, code=code))
    grid = np.linspace(-3 * math.pi, 3 * math.pi, 20_000)
    values, slopes = activation(grid), activation.compute_slope(grid)
    if not (is_finite := np.isfinite(values + slopes)).all():
        raise InputError(
            f"`{field}`, {describe_function(function)}, is not finite at x = "
            f"{grid[np.argmin(is_finite)]:.3g}. Define it for every real x."
        )
    return replace(
        activation, is_regular=not (_has_jump(values) or _has_jump(slopes - slope_jump * (grid > 0)))
    )


def _has_jump(values: Array) -> bool:
    """Return whether finely sampled `values` have an increment far larger than the adjacent ones."""
    increments = np.abs(np.diff(values))
    # A numerical derivative can spread one jump over two increments, so compare with those two away.
    threshold = 10 * (increments[:-4] + increments[4:]) + 1e-6 * np.abs(values).max()
    return bool(np.any(increments[2:-2] > threshold))
