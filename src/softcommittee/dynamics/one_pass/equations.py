"""The equations of motion, for any loss, rule and input spectrum.

The overlaps are resolved by the eigenvalues λ of the input covariance: C = Σ_λ s_λ C_λ, where C is the
covariance of the n = K + M fields h = (x, y), and the fractions s_λ of the trace sum to 1. With
A = E[∂G/∂h], and zeros in the teachers' rows of A and of G::

    dC_λ/dt = η λ (A C_λ + C_λ Aᵀ) + η² λ E[G Gᵀ] - γ (P C_λ + C_λ P)        P projects on the students
    dv/dt = η_v E[δ g(x)] - γ v                                               δ = -∂loss/∂output

Isotropic inputs have the single eigenvalue 1. `layout.py` defines the state vector.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...model.optimizers import Rates
from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from .layout import StateLayout, expand_state


class Averages(NamedTuple):
    """The averages over a fresh example that enter the equations."""

    drift: Array
    """A = E[∂G_i/∂h_a], of shape (K, n)."""
    diffusion: Array
    """E[G_i G_k] for each row (i, k) of `pairs`, of shape (pair count,)."""
    output_drift: Array
    """E[δ g(x_i)], of shape (K,)."""


type Averager = Callable[[Array, Array, Array], Averages]
"""A function of the covariance C (n, n), the weights w = (-v, v*) (n,), and `pairs` (pair count, 2)."""


@kernel
def fill_derivative(
    layout: StateLayout, state: Array, averages: Averages, rates: Rates[float], derivative: Array
) -> None:
    """Fill `derivative` with dC_λ/dt and dv/dt, in the layout of `state`."""
    drift, eta, gamma = averages.drift, rates.learning_rate, rates.weight_decay
    (K, n), entry_count, indices = drift.shape, len(layout.entries), layout.entry_indices
    for entry in range(entry_count):
        a, b = layout.entries[entry, 0], layout.entries[entry, 1]
        for mode in range(len(layout.eigenvalues)):
            offset, total, student_count = mode * entry_count, 0.0, 0
            if a < K:
                student_count = 1
                for c in range(n):
                    total += drift[a, c] * state[np.uint64(offset + indices[b, c])]
            if b < K:
                student_count = 2
                total += eta * averages.diffusion[entry]
                for c in range(n):
                    total += drift[b, c] * state[np.uint64(offset + indices[a, c])]
            derivative[offset + entry] = (
                eta * layout.eigenvalues[mode] * total - student_count * gamma * state[offset + entry]
            )
    for i in range(K):
        index, output_drift = len(state) - K + i, averages.output_drift[layout.representatives[i]]
        derivative[index] = (
            rates.output_learning_rate * output_drift - gamma * state[index] if layout.trains_outputs else 0.0
        )


def compute_derivative(layout: StateLayout, averager: Averager, state: Array, rates: Rates[float]) -> Array:
    """Compute the time derivative of `state`, for a solver in Python."""
    derivative = np.empty_like(state)
    fill_derivative(
        layout, state, averager(*expand_state(layout, state), layout.student_pairs), rates, derivative
    )
    return derivative
