"""Relative error control for quantities far below the absolute tolerance.

These are a vanishing generalization error, and students that start near a fixed point at the origin. Such
weights grow exponentially, so an error that is negligible in absolute terms shifts the escape time.
"""

import math
from typing import NamedTuple

import numpy as np

from ...model.components import Components
from ...runtime.arrays import Array
from ...runtime.compilation import kernel
from .closed_forms import estimate_rounding_error
from .layout import StateLayout, expand_state

# Above this scale the absolute tolerance is sufficient.
_MAX_SCALE = 1e-2


class InitialScales(NamedTuple):
    """The magnitudes at time 0. Each is infinite if it needs no relative control."""

    students: Array
    """The scale of each student, (K,)."""
    overlap: float
    """The largest |R|, if R = 0 is invariant."""
    output_coupling: float
    """1 if an output weight drives its hidden weights at J = 0, and otherwise 0."""
    tolerance: float
    """The relative error allowed in a step."""


class ErrorControl(NamedTuple):
    """The parameters that determine the error allowed in a step."""

    tolerance: float
    """The absolute and the relative tolerance, before `compute_tolerance_factor`."""
    rounding_error: float
    """The rounding error of the averages, below which no step can meet a tolerance."""
    initial_scales: InitialScales


def build_error_control(components: Components, tolerance: float) -> ErrorControl:
    """Build the error control for the problem's initial state and a step's `tolerance`."""
    moments, v = components.initial_moments, components.scenario.output_weights()[0]
    rounding_error = estimate_rounding_error(components)
    slope = np.abs(components.activation.compute_slope([-1e-100, 1e-100])).max()
    coupling = float(components.rule.name != "gradient-descent" or slope > 1e-9)
    student_scales = np.maximum(np.sqrt(moments.Q.diagonal().clip(0)), coupling * np.abs(v))
    scales = np.append(student_scales, (1 - coupling) * np.abs(moments.R).max())
    scales[(scales == 0) | (scales > _MAX_SCALE)] = math.inf
    relative_tolerance = max(tolerance, 100 * rounding_error) if np.isfinite(scales).any() else math.inf
    initial_scales = InitialScales(scales[:-1], float(scales[-1]), coupling, relative_tolerance)
    return ErrorControl(tolerance, rounding_error, initial_scales)


@kernel
def compute_tolerance_factor(diffusion: Array, tolerance: float, rounding_error: float) -> float:
    """Compute the factor, at most 1, on `tolerance` that keeps a vanishing error accurate in relative terms.

    The largest E[G²] in `diffusion` vanishes in proportion to the generalization error, and costs nothing.
    """
    max_diffusion = 0.0
    for value in diffusion:
        max_diffusion = max(max_diffusion, value)
    return min(1.0, max(min(1e4, 1e-4 / tolerance) * max_diffusion, rounding_error / tolerance))


@kernel
def fill_error_bounds(layout: StateLayout, initial: InitialScales, state: Array, bounds: Array) -> None:
    """Fill `bounds` with the largest error that a step may make in each entry of `state`."""
    for index in range(len(bounds)):
        bounds[index] = math.inf
    if initial.tolerance == math.inf:
        return
    C, w = expand_state(layout, state)
    K, entry_count = len(layout.representatives), len(layout.entries)
    scales, overlap = np.empty(K), initial.overlap
    for i in range(K):
        scales[i] = max(initial.students[i], math.sqrt(abs(C[i, i])), initial.output_coupling * abs(w[i]))
        bounds[len(state) - K + i] = initial.tolerance * max(scales[i], abs(w[i]))
        for a in range(K, len(C)):
            overlap = max(overlap, abs(C[i, a]))
    for index in range(len(state) - K):
        a, b = layout.entries[index % entry_count, 0], layout.entries[index % entry_count, 1]
        if a < K:
            bounds[index] = initial.tolerance * (scales[a] * scales[b] if b < K else min(scales[a], overlap))
