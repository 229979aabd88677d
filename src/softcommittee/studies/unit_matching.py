"""Relabelling the hidden units of trials, among the units that their problem cannot distinguish."""

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from ..model.results import read_scenario, read_settings
from ..runtime.arrays import Array

# Overlaps of unit vectors fluctuate by up to this multiple of 1/√N.
FLUCTUATION_FACTOR = 3


def match_units(runs: xr.Dataset, reference: xr.Dataset | None) -> xr.Dataset:
    """Relabel each trial's units so that its last R is closest to that of `reference`, or of a typical trial.

    Two units are exchanged only if that preserves Q0, T and the output weights, and changes R0 by less than
    the fluctuations at this N. A trial keeps its labels until the exchange has a larger effect than that.
    """
    scenario, settings = read_scenario(runs), read_settings(runs)
    R = runs.R.transpose("trial", "time", "i", "n").values
    is_finite = np.isfinite(R[:, -1]).all(axis=(1, 2))
    if R.shape[2:] != (scenario.K, scenario.M) or not is_finite.any():
        return runs
    Q0, R0, T = scenario.overlaps()
    is_random = settings.get("start") == "random"
    if is_random:
        Q0, R0 = np.diag(Q0.diagonal()), np.zeros_like(R0)
    starts = R[:, 0] if runs.time[0] == 0 and not is_random else np.broadcast_to(R0, R[:, 0].shape)
    student_outputs, teacher_outputs = scenario.output_weights()
    student_pairs, teacher_pairs = (
        _find_exchangeable(Q0, student_outputs),
        _find_exchangeable(T, teacher_outputs),
    )
    fluctuation = FLUCTUATION_FACTOR / np.sqrt(settings["dimension"])
    # Relabelling for a gain that fluctuations could give would sort the noise, and so bias the means.
    penalty = min(16 / settings["dimension"], 0.25)
    target = _select_target(R[is_finite, -1], reference, float(runs.time[-1]), np.sqrt(penalty))

    students, teachers = (np.tile(np.arange(size), (*R.shape[:2], 1)) for size in R0.shape)
    for trial in np.flatnonzero(is_finite):
        start, last = starts[trial], R[trial, -1]
        allowed = teacher_pairs & _find_close_rows(R0.T, start.T, T, Q0, fluctuation)
        columns = _solve_assignment(last.T, target.T, penalty, allowed)
        allowed = student_pairs & _find_close_rows(R0, start[:, columns], Q0, T, fluctuation)
        rows = _solve_assignment(last[:, columns], target, penalty, allowed)
        change = np.abs(R[trial][:, rows][:, :, columns] - R[trial]).max(axis=(1, 2))
        threshold = min(fluctuation, 0.5) + np.abs(start[rows][:, columns] - R0).max()
        relabelled = np.logical_or.accumulate(change > threshold)
        students[trial, relabelled], teachers[trial, relabelled] = rows, columns
    return _permute_units(runs, students, teachers)


def _find_exchangeable(overlaps: Array, outputs: Array) -> Array:
    """Find the pairs of one network's units whose exchange preserves its `overlaps` and `outputs`."""
    off_diagonal = ~np.eye(len(outputs), dtype=bool)
    unit_values = np.stack([overlaps.diagonal(), outputs], axis=1)
    pairs = np.isclose(unit_values[:, None], unit_values, rtol=1e-9, atol=0).all(axis=-1)
    tolerance = 1e-12 * np.abs(overlaps).max()
    for unit, row in enumerate(overlaps):
        pairs[unit] &= ~((np.abs(overlaps - row) > tolerance) & off_diagonal & off_diagonal[unit]).any(axis=1)
    return pairs


def _find_close_rows(
    expected: Array, actual: Array, overlaps: Array, other_overlaps: Array, fluctuation: float
) -> Array:
    """Find the pairs (i, k) for which row i of `expected` and row k of `actual` agree within fluctuations.

    These scale with the distance between the units i and k, whose network has `overlaps`, and with
    the length of each unit of the network that has `other_overlaps`.
    """
    distances = np.sqrt(np.maximum(np.add.outer(overlaps.diagonal(), overlaps.diagonal()) - 2 * overlaps, 0))
    tolerances = fluctuation * np.sqrt(np.maximum(other_overlaps.diagonal(), 0))
    return np.array(
        [
            (np.abs(actual - row) <= np.outer(distance, tolerances)).all(axis=1)
            for row, distance in zip(expected, distances, strict=True)
        ]
    )


def _select_target(R: Array, reference: xr.Dataset | None, time: float, tie_break: float) -> Array:
    """Select the R to match: that of `reference` at `time`, or else the trial in `R` closest to the mean."""
    if reference is not None and "R" in reference and reference.R.shape[1:] == R.shape[1:]:
        target = reference.R.sel(time=time, method="nearest").values
        # A theory that never specializes prefers no pairing, so student i is paired with teacher i.
        if target.shape[1] > 1 and np.allclose(target, target[:, :1]):
            return target + tie_break * np.eye(*target.shape)
        if np.isfinite(target).all():
            return target
    return R[np.square(R - R.mean(axis=0)).sum(axis=(1, 2)).argmin()]


def _solve_assignment(rows: Array, target: Array, penalty: float, allowed: Array) -> Array:
    """Compute the order of `rows` that is closest to `target`, where each moved row costs `penalty`."""
    identity = np.eye(len(rows), dtype=bool)
    cost = np.square(target[:, None] - rows).sum(axis=-1) - penalty * identity
    return linear_sum_assignment(np.where(allowed | identity, cost, np.inf))[1]


def _permute_units(runs: xr.Dataset, students: Array, teachers: Array) -> xr.Dataset:
    """Apply permutations of the shape (trial, time, unit) to every variable."""
    permuted = {}
    for name, variable in runs.items():
        dimensions, values = variable.dims, variable.variable
        # In a two-time variable, the index k belongs to `time2`.
        time_axes = {"i": "time", "k": "time2" if "time2" in dimensions else "time", "n": "time"}
        for axis, time_axis in time_axes.items():
            if {"trial", time_axis, axis} <= set(dimensions):
                order = teachers if axis == "n" else students
                if time_axis == "time2":
                    order = order[:, np.searchsorted(runs.time, runs.time2).clip(max=order.shape[1] - 1)]
                index = xr.Variable(("trial", time_axis, axis), order).set_dims(dict(values.sizes)).values
                values = values.copy(data=np.take_along_axis(values.values, index, dimensions.index(axis)))
        permuted[name] = values
    return runs.assign(permuted)
