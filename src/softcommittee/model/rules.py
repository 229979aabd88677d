"""The learning rules G_i in J_i ← J_i + (η/N) G_i ξ, each defined once for kernels and for arrays.

A definition takes its unit's field x, slope g'(x) and output weight v, the network's output, the label, and
the loss's δ = -∂loss/∂output, all in one precision. `kernel_dispatch.py` shows how a kernel selects one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.compilation import INLINE_JIT_OPTIONS, inlined
from ..runtime.errors import InputError
from .field_types import Function
from .kernel_dispatch import FunctionTable, ScalarFunction, apply_broadcast, specialized_kernel
from .labels import compute_sign
from .user_code import Omitted, describe_function
from .user_compilation import compile_user_function


@inlined
def _compute_mistake_sign(output: Any, label: Any) -> Any:
    """Return the label's sign if the output is 0 or has the other sign, and otherwise 0."""
    sign = compute_sign(label)
    return sign if sign * output <= 0 else type(label)(0)


@inlined
def _evaluate_gradient_descent(x: Any, slope: Any, v: Any, output: Any, label: Any, delta: Any) -> Any:
    return v * slope * delta


@inlined
def _evaluate_hebbian(x: Any, slope: Any, v: Any, output: Any, label: Any, delta: Any) -> Any:
    return v * label


@inlined
def _evaluate_perceptron(x: Any, slope: Any, v: Any, output: Any, label: Any, delta: Any) -> Any:
    return v * _compute_mistake_sign(output, label)


@inlined
def _evaluate_adatron(x: Any, slope: Any, v: Any, output: Any, label: Any, delta: Any) -> Any:
    return v * _compute_mistake_sign(output, label) * abs(x)


@dataclass(frozen=True)
class Rule(ScalarFunction):
    """A learning rule. The two flags let a theory average over the label noise exactly."""

    is_linear_in_label: bool = False
    """Whether G is linear in the label and in δ."""
    uses_only_signs: bool = False
    """Whether G depends on the label and the output only through their signs."""

    def __call__(
        self, x: ArrayLike, slope: ArrayLike, v: ArrayLike,
        output: ArrayLike, label: ArrayLike, delta: ArrayLike,
    ) -> Array:  # fmt: skip
        """Compute G on arrays, which broadcast."""
        return apply_broadcast(_compile_array_kernel(self.code), x, slope, v, output, label, delta)


RULES = FunctionTable(
    Rule("gradient-descent", _evaluate_gradient_descent, is_linear_in_label=True),
    Rule("hebbian", _evaluate_hebbian, is_linear_in_label=True),
    Rule("perceptron", _evaluate_perceptron, uses_only_signs=True),
    Rule("adatron", _evaluate_adatron, uses_only_signs=True),
)


def resolve_rule(choice: str | Function | Omitted) -> Rule:
    """Look up a built-in rule by name, or compile a user's function."""
    return RULES.resolve_choice("rule", choice, _register_user_rule)


def evaluate_rule(
    code: int, x: float, slope: float, v: float, output: float, label: float, delta: float
) -> float:
    """Return G, inside a kernel."""
    raise NotImplementedError("`evaluate_rule` can be called only from a kernel")


@overload(evaluate_rule, jit_options=INLINE_JIT_OPTIONS, prefer_literal=True)
def _select_rule(code, x, slope, v, output, label, delta):  # type: ignore[no-untyped-def]
    definition = RULES.get_definition(code)
    return lambda code, x, slope, v, output, label, delta: definition(x, slope, v, output, label, delta)


@cache
def _compile_array_kernel(code: int) -> Callable[[Array, Array], None]:
    @specialized_kernel(code)
    def compute_updates(arguments: Array, updates: Array) -> None:
        for index in range(len(updates)):
            x, slope, v, output, label, delta = arguments[:, index]
            updates[index] = evaluate_rule(code, x, slope, v, output, label, delta)

    return compute_updates


def _register_user_rule(field: str, function: Function, code: int) -> Rule:
    """Compile a user's G(x, v, output, label), which is evaluated in float64, and check that it is finite."""
    compiled, return_count = compile_user_function(field, function, ("x", "v", "output", "label"))
    if return_count > 1:
        raise InputError(f"`{field}`, {describe_function(function)}, must return one number, G.")

    @inlined
    def evaluate_user_rule(x: Any, slope: Any, v: Any, output: Any, label: Any, delta: Any) -> Any:
        return type(x)(compiled(np.float64(x), np.float64(v), np.float64(output), np.float64(label)))

    rule = RULES.add_definition(Rule("user", evaluate_user_rule, code=code))
    x, output, label = 2 * np.random.default_rng(0).normal(size=(3, 10_000))
    is_finite = np.isfinite(rule(x, 0.0, 1.0, output, label, 0.0))
    if not is_finite.all():
        index = np.argmin(is_finite)
        raise InputError(
            f"`{field}`, {describe_function(function)}, is not finite at x = {x[index]:.3g}, v = 1, output = "
            f"{output[index]:.3g}, label = {label[index]:.3g}. Define it for all real arguments."
        )
    return rule
