"""The losses, each defined once for kernels and for arrays.

A definition takes (output, label) and returns the loss and δ = -∂loss/∂output, in the precision of its
arguments. `kernel_dispatch.py` shows how a kernel selects one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from numba.extending import overload
from numpy.typing import ArrayLike

from ..runtime.arrays import Array
from ..runtime.compilation import INLINE_JIT_OPTIONS, inlined
from .kernel_dispatch import FunctionTable, ScalarFunction, apply_broadcast, specialized_kernel


@inlined
def _evaluate_squared_loss(output: Any, label: Any) -> Any:
    residual = label - output
    return type(residual)(0.5) * residual * residual, residual


@dataclass(frozen=True)
class Loss(ScalarFunction):
    """A loss of one example."""

    is_squared: bool = False
    """Whether δ = label - output, for which Gaussian averages have closed forms."""

    def compute_delta(self, output: ArrayLike, label: ArrayLike) -> Array:
        """Compute δ = -∂loss/∂output on arrays, which broadcast."""
        return apply_broadcast(_compile_delta_kernel(self.code), output, label)


LOSSES = FunctionTable(Loss("squared", _evaluate_squared_loss, is_squared=True))


def evaluate_loss(code: int, output: float, label: float) -> tuple[float, float]:
    """Return the loss and δ = -∂loss/∂output, inside a kernel."""
    raise NotImplementedError("`evaluate_loss` can be called only from a kernel")


@overload(evaluate_loss, jit_options=INLINE_JIT_OPTIONS, prefer_literal=True)
def _select_loss(code, output, label):  # type: ignore[no-untyped-def]
    definition = LOSSES.get_definition(code)
    return lambda code, output, label: definition(output, label)


@cache
def _compile_delta_kernel(code: int) -> Callable[[Array, Array], None]:
    @specialized_kernel(code)
    def compute_deltas(arguments: Array, deltas: Array) -> None:
        outputs, labels = arguments[0], arguments[1]
        for index in range(len(deltas)):
            deltas[index] = evaluate_loss(code, outputs[index], labels[index])[1]

    return compute_deltas
