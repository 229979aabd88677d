"""Integration of the equations to a fixed point, and their linearisation there."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import LSODA
from scipy.linalg import orth

from ...model.components import Components
from ...model.optimizers import Rates
from ...runtime.arrays import Array
from ...runtime.progress import Progress
from ..integration import compute_divergence_limit
from .equations import Averager, compute_derivative
from .layout import StateLayout, build_layout

# The largest relative change of a converged state while the time grows tenfold: to stop early, and in the
# last decade of a slow approach.
_MAX_EARLY_CHANGE, _MAX_FINAL_CHANGE = 1e-9, 1e-4
# A state whose derivative is below this, in units of η², has also converged.
_MAX_STATIONARY_DERIVATIVE = 1e-10
_DECADES = range(2, 10)
_MAX_STEP_COUNT = 5000
# ReLU's averages have terms in h^(3/2) where two units are parallel, so slopes are extrapolated in √h.
_STEP_ROOTS = np.array([0.008, 0.016, 0.032, 0.048, 0.064])
# Above this relative error of the extrapolation, the equations are taken to be non-differentiable.
_MAX_EXTRAPOLATION_ERROR = 1e-3


class FixedPoint(NamedTuple):
    """A stationary state, without reduction by symmetry."""

    overlaps: Array
    """C_λ for each eigenvalue of the input covariance, of shape (modes, n, n)."""
    student_outputs: Array
    """v, of shape (K,)."""


def _unpack_state(layout: StateLayout, state: Array) -> FixedPoint:
    """Expand a state vector to full matrices."""
    K = len(layout.representatives)
    return FixedPoint(state[:-K].reshape(len(layout.eigenvalues), -1)[:, layout.entry_indices], state[-K:])


def integrate_to_fixed_point(
    components: Components, averager: Averager, rates: Rates[float], progress: Progress
) -> FixedPoint | None:
    """Compute the limit of the solution from the initial state, or None if it diverges or does not converge.

    An initial state that is already a fixed point is returned even if it is unstable.
    """
    layout, state = build_layout(components)
    divergence_limit, decade = compute_divergence_limit(state), _DECADES[0]

    def evaluate_derivative(time: float, state: Array) -> Array:
        progress((decade - _DECADES[0]) / len(_DECADES))
        return compute_derivative(layout, averager, state, rates)

    def estimate_jacobian(time: float, state: Array) -> Array:
        # LSODA's own difference steps scale with each variable, so rounding dominates as one tends to 0.
        derivative, perturbed_states = evaluate_derivative(time, state), state + 1e-7 * np.eye(len(state))
        return np.transpose([evaluate_derivative(time, y) - derivative for y in perturbed_states]) * 1e7

    # The slowest modes relax at a rate of order η², so the equations are stiff.
    time_scale = 1 / min(rates.learning_rate, 1) ** 2
    end = time_scale * 10.0 ** _DECADES[-1]
    solver = LSODA(evaluate_derivative, 0, state, end, rtol=1e-9, atol=1e-9, jac=estimate_jacobian)
    for _ in range(_MAX_STEP_COUNT):
        if np.abs(evaluate_derivative(0, solver.y)).max() < _MAX_STATIONARY_DERIVATIVE / time_scale:
            return _unpack_state(layout, solver.y)
        with np.errstate(all="ignore"):
            if solver.step() or not np.abs(solver.y).max() < divergence_limit:
                break
        if solver.t >= time_scale * 10.0**decade:
            change = np.abs(solver.y - state).max() / (1 + np.abs(state).max())
            state, decade = solver.y.copy(), decade + 1
            if change < (_MAX_EARLY_CHANGE if solver.status == "running" else _MAX_FINAL_CHANGE):
                return _unpack_state(layout, state)
        if solver.status != "running":
            break
    return None


def compute_jacobian(
    components: Components, averager: Averager, point: FixedPoint, rates: Rates[float], progress: Progress
) -> Array | None:
    """Linearise the equations at `point`, or return None if they are not differentiable there.

    The matrix is square, with one coordinate for each independent perturbation of the student. A fixed point
    usually has students that are parallel to a teacher or to each other, so its C is on the boundary of the
    positive semidefinite matrices. The finite differences therefore perturb the weight vectors.
    """
    layout = build_layout(components, use_symmetry=False)[0]
    K, n, (rows, columns) = components.scenario.K, len(layout.entry_indices), layout.entries.T
    identity = np.eye(n)
    teacher_directions = np.pad(orth(point.overlaps[0, K:, K:], rcond=1e-10).T, [(0, 0), (K, 0)])
    # J_i gains h times a direction of the teacher; or J_i and J_k both gain √h times a new direction.
    perturbations = [(identity[i], direction) for i in range(K) for direction in teacher_directions]
    perturbations += [(np.maximum(identity[i], identity[k]), None) for i, k in layout.student_pairs]
    overlap_coordinate_count = len(perturbations) * len(point.overlaps)

    def pack_state(overlaps: Array, student_outputs: Array) -> Array:
        return np.concatenate([overlaps[:, rows, columns].ravel(), student_outputs])

    def perturb_state(h: float, coordinate: int) -> Array:
        overlaps, student_outputs = point.overlaps.copy(), point.student_outputs.copy()
        if coordinate >= overlap_coordinate_count:
            student_outputs[coordinate - overlap_coordinate_count] += h
        else:
            mode, index = divmod(coordinate, len(perturbations))
            C, (unit_mask, direction) = overlaps[mode], perturbations[index]
            if direction is None:
                C += h * np.outer(unit_mask, unit_mask)
            else:
                transform = identity + h * np.outer(unit_mask, direction)
                C[:] = transform @ C @ transform.T
        return pack_state(overlaps, student_outputs)

    state = pack_state(*point)
    derivative = compute_derivative(layout, averager, state, rates)
    steps = _STEP_ROOTS**2 * min(point.overlaps[0].trace() / n, 1)
    # The weights that extrapolate to h = 0, with all the steps and without the longest.
    fine_weights, coarse_weights = (
        np.linalg.inv(np.vander(roots))[-1] / steps[: len(roots)] for roots in (_STEP_ROOTS, _STEP_ROOTS[:-1])
    )
    coordinate_count = overlap_coordinate_count + K * layout.trains_outputs
    directions, slopes = np.empty((2, coordinate_count, len(state)))
    error = 0.0
    for coordinate in range(coordinate_count):
        states = np.array([perturb_state(h, coordinate) for h in steps])
        changes = np.array([compute_derivative(layout, averager, y, rates) for y in states]) - derivative
        directions[coordinate], slopes[coordinate] = fine_weights @ (states - state), fine_weights @ changes
        error = max(error, np.abs(coarse_weights @ changes[:-1] - slopes[coordinate]).max())
        progress((coordinate + 1) / coordinate_count)
    if not error <= _MAX_EXTRAPOLATION_ERROR * max(np.abs(slopes).max(), rates.learning_rate**2):
        return None
    return np.linalg.solve(directions @ directions.T, directions @ slopes.T)
