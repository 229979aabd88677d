"""Zero temperature: L-BFGS to a local minimum of the training energy.

SciPy's L-BFGS holds the GIL for about as long as an evaluation takes here, which would serialise the trials.
"""

import math
from collections import deque

import numpy as np

from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from ...runtime.errors import ComputationError
from ...runtime.progress import Progress
from .landscape import EnergyLandscape, compute_dot_product

MAX_STEPS = 100_000
# In w the curvature is about 1, so |gradient|²/2 estimates H - min H. This bounds its ratio to H.
TOLERANCE = 1e-11
# A smaller training error counts as zero.
MAX_INTERPOLATION_ERROR = 1e-14
# ReLU's minima are nonsmooth, so the gradient stays finite. There the test is stagnation of the potential.
_STAGNATION_STEPS, _STAGNATION_TOLERANCE = 50, 1e-7
_HISTORY_SIZE = 12
_MAX_LINE_SEARCH_STEPS = 60


def minimize_energy(landscape: EnergyLandscape, position: Array, progress: Progress) -> tuple[Array, float]:
    """Run L-BFGS from `position` w (K, N); return the weights J (K, N) and the energy H at the minimum."""
    position_changes, gradient_changes = np.zeros((2, _HISTORY_SIZE, position.size))
    potential, gradient, energy, weights = landscape.evaluate_potential(position)
    is_nonsmooth = landscape.ensemble.activation == "relu"
    recent_potentials = deque([math.inf], maxlen=_STAGNATION_STEPS)
    fraction_done = 0.0
    for step in range(MAX_STEPS):
        if energy <= MAX_INTERPOLATION_ERROR * landscape.example_count:
            return weights, energy
        relative_gap = float(np.vdot(gradient, gradient)) / (2 * energy)
        if relative_gap <= TOLERANCE or (
            is_nonsmooth and recent_potentials[0] - potential <= _STAGNATION_TOLERANCE * potential
        ):
            return weights, energy
        recent_potentials.append(potential)
        fraction_done = max(fraction_done, math.log(relative_gap) / math.log(TOLERANCE))

        direction = -gradient
        _apply_inverse_hessian(position_changes, gradient_changes, step, direction.reshape(-1))
        # Bisection for the weak Wolfe conditions, which also handles nonsmooth points (Lewis and Overton).
        slope, length, min_length, max_length = np.vdot(gradient, direction), 1.0, 0.0, math.inf
        for _ in range(_MAX_LINE_SEARCH_STEPS):
            progress(fraction_done)
            trial = landscape.evaluate_potential(position + length * direction)
            if not trial.potential <= potential * (1 + 1e-14) + 1e-4 * length * slope:
                max_length = length
            elif np.vdot(trial.gradient, direction) < 0.9 * slope:
                min_length = length
            else:
                break
            length = min((min_length + max_length) / 2, 2 * length)
        else:
            break
        position = position + length * direction
        position_changes[step % _HISTORY_SIZE], gradient_changes[step % _HISTORY_SIZE] = (
            length * direction.ravel(),
            (trial.gradient - gradient).ravel(),
        )
        potential, gradient, energy, weights = trial
    raise ComputationError(
        f"L-BFGS did not converge to a minimum in {step + 1} steps; the training error was "
        f"{energy / landscape.example_count:.3g}. This happens near the capacity: "
        "move `examples_per_weight` away from it, or lower `dimension`."
    )


@kernel
def _apply_inverse_hessian(
    position_changes: Array, gradient_changes: Array, step_count: int, vector: Array
) -> None:
    """Multiply `vector` (K N,) in place by the L-BFGS inverse Hessian, using the two-loop recursion.

    The pairs (s, y) of the latest steps are stored in two ring buffers of shape (history, K N).
    """
    history_size = len(position_changes)
    coefficients, oldest_step = np.empty(history_size), max(step_count - history_size, 0)
    for step in range(step_count - 1, oldest_step - 1, -1):
        s, y = position_changes[step % history_size], gradient_changes[step % history_size]
        coefficients[step % history_size] = coefficient = compute_dot_product(
            s, vector
        ) / compute_dot_product(s, y)
        for index in range(len(vector)):
            vector[index] -= coefficient * y[index]
    if step_count:
        s, y = (
            position_changes[(step_count - 1) % history_size],
            gradient_changes[(step_count - 1) % history_size],
        )
        scale = compute_dot_product(s, y) / compute_dot_product(y, y)
        for index in range(len(vector)):
            vector[index] *= scale
    for step in range(oldest_step, step_count):
        s, y = position_changes[step % history_size], gradient_changes[step % history_size]
        coefficient = coefficients[step % history_size] - compute_dot_product(
            y, vector
        ) / compute_dot_product(s, y)
        for index in range(len(vector)):
            vector[index] += coefficient * s[index]
