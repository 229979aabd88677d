"""Panels of equilibrium: branches against the load, and the free energy against the specialization."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from ...model.equilibria import LOAD, read_ensemble
from ...model.results import read_settings
from ...model.statistics import average_over_trials
from ...runtime.arrays import Array
from ...runtime.errors import InputError
from .style import COLOURS, DASHES, MARKERS, POINT_STYLE, LegendHandles, draw_error_band, is_measured

QUANTITY_LABELS = {
    "generalization_error": r"generalization error $\epsilon_g$",
    "test_error": r"test error $\epsilon_p$",
    "training_error": r"training error $\epsilon_t$",
    "classification_error": r"classification error $\epsilon_c$",
    "specialization": r"specialization $\Delta$",
    "free_energy": r"free energy $F/(NK)$",
}
AXIS_LABELS = {
    LOAD: r"examples per weight $P/(NK)$",
    "noise": r"noise $\gamma$",
    "temperature": "temperature $T$",
}
_METHOD_LABELS = {"1rsb": "1RSB theory", "rs": "RS theory", "high-temperature": "high-temperature theory"}
_ABBREVIATIONS = {LOAD: "load", "units": "K", "dimension": "N", "specialization": "Δ"}
_STABILITY_DASHES = {"equilibrium": DASHES[0], "metastable": DASHES[1], "unstable": DASHES[2]}
# These axes stay within one curve.
_INTERNAL_AXES = ("branch", "trial", "i", "k", "n")
_MAX_CURVE_COUNT = 24
# An axis is logarithmic if max / min exceeds this ratio.
_MAX_LINEAR_RATIO = 8


class EquilibriumCurve(NamedTuple):
    """A result that is drawn along `axis`, with its style."""

    result: xr.Dataset
    axis: str
    label: str
    colour: str
    marker: str | None  # None for a theory


class _ResultSlice(NamedTuple):
    """A result at one point of `sliced_axes`, with the user's label if there is one."""

    result: xr.Dataset
    axis: str
    label: str | None
    sliced_axes: list[str]


def build_equilibrium_curves(results: Sequence[tuple[xr.Dataset, str | None]]) -> list[EquilibriumCurve]:
    """Split (result, label) pairs into styled curves. A sample takes the colour of its ensemble's theory."""
    slices = _slice_results(results)
    all_parameters = [_format_parameters(item.result) for item in slices]
    varying_names = [
        name
        for name in dict.fromkeys(itertools.chain(*all_parameters))
        if len({parameters.get(name) for parameters in all_parameters}) > 1
    ]
    # A sample has finitely many units, so `units` is ignored when matching it to a theory.
    keys = [
        tuple(parameters.get(name) for name in varying_names if name != "units")
        for parameters in all_parameters
    ]
    theory_keys = [key for key, item in zip(keys, slices, strict=True) if not is_measured(item.result)]
    curves: list[EquilibriumCurve] = []
    for (result, axis, label, sliced_axes), parameters, key in zip(slices, all_parameters, keys, strict=True):
        theory_count = sum(curve.marker is None for curve in curves)
        marker, colour_index = None, theory_count
        names = sliced_axes if label else [name for name in varying_names if name in parameters]
        label_parts = [f"{_ABBREVIATIONS.get(name, name)} = {parameters[name]}" for name in names]
        if is_measured(result):
            sample_count = len(curves) - theory_count
            marker = MARKERS[sample_count % len(MARKERS)]
            has_own_theory = theory_keys.count(key) == 1 and len(set(theory_keys)) > 1
            colour_index = theory_keys.index(key) if has_own_theory else len(theory_keys) + sample_count
            settings = read_settings(result)
            label = label or f"sample from {settings['start']}, N = {settings['dimension']}"
            result = average_over_trials(result) if "trial" in result.dims else result
        label = ", ".join([label or _METHOD_LABELS.get(result.attrs["method"], "theory"), *label_parts])
        # A repeated label ends in four characters such as " (2)".
        repeat_count = sum(label in (curve.label, curve.label[:-4]) for curve in curves)
        label += f" ({repeat_count + 1})" if repeat_count else ""
        curves.append(EquilibriumCurve(result, axis, label, COLOURS[colour_index % len(COLOURS)], marker))
    return curves


def _slice_results(results: Sequence[tuple[xr.Dataset, str | None]]) -> list[_ResultSlice]:
    """Choose the horizontal axis of each result, and slice it at every point of its other axes."""
    slices: list[_ResultSlice] = []
    for result, label in results:
        outer_axes = [str(axis) for axis in result.dims if axis not in _INTERNAL_AXES]
        if not outer_axes:
            result, outer_axes = result.expand_dims(LOAD), [LOAD]
        axis = max(
            outer_axes, key=lambda name: (result.sizes[name] > 1, name == "specialization", name == LOAD)
        )
        other_sizes = {name: result.sizes[name] for name in outer_axes if name != axis}
        if len(slices) + math.prod(other_sizes.values()) > _MAX_CURVE_COUNT:
            raise InputError(
                f"A panel can show at most {_MAX_CURVE_COUNT} curves. "
                f"Select some points of {outer_axes} with `sel`."
            )
        sliced_axes = [name for name, size in other_sizes.items() if size > 1]
        for indices in np.ndindex(*other_sizes.values()):
            point = result.isel(dict(zip(other_sizes, indices, strict=True)))
            slices.append(_ResultSlice(point.sortby(axis), axis, label, sliced_axes))
    if len(x_axes := {item.axis for item in slices} - {"specialization"}) > 1:
        raise InputError(f"The results have different axes, {sorted(x_axes)}. Plot each separately.")
    return slices


def draw_branches(axes: Axes, name: str, curves: Sequence[EquilibriumCurve]) -> LegendHandles:
    """Draw `name`: solid in equilibrium, dashed if metastable, dotted if unstable, as points if measured."""
    handles: LegendHandles = {}
    stabilities = set()
    for curve in curves:
        result, x = curve.result, curve.result[curve.axis].values
        if curve.marker:
            style = {"color": curve.colour, "marker": curve.marker, **POINT_STYLE, "zorder": 3}
            axes.errorbar(x, result[name], result.get(f"{name}_sem"), elinewidth=0.8, **style)
            handles[curve.label] = Line2D([], [], **style)
            continue
        for index in range(result.sizes.get("branch", 1)):
            branch = result.isel(branch=index, missing_dims="ignore")
            stabilities |= _draw_branch(axes, x, branch, name, curve.colour)
        handles[curve.label] = Line2D([], [], color=curve.colour)
    for stability, dashes in _STABILITY_DASHES.items():
        if stability in stabilities and stability != "equilibrium":
            handles[stability] = Line2D([], [], color="0.3", linestyle=dashes)
    axis = curves[0].axis
    if axis == LOAD and _has_wide_range(loads := [curve.result[axis].values for curve in curves]):
        axes.set_xscale("log")
        if not _has_wide_range(loads, 60):
            # Over so few decades matplotlib labels the minor ticks too, and the labels overlap.
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axes.xaxis.set_major_formatter("{x:g}")
    if name in ("generalization_error", "classification_error") and _has_wide_range(
        [curve.result[name].values for curve in curves]
    ):
        axes.set_yscale("log")
    axes.set_xlabel(AXIS_LABELS.get(axis, axis.replace("_", " ")))
    axes.set_ylabel(QUANTITY_LABELS[name])
    return handles


def draw_free_energy(axes: Axes, curves: Sequence[EquilibriumCurve]) -> LegendHandles:
    """Draw the free energy against Δ. With several loads, each curve is shifted to start at 0."""
    is_shifted = len({curve.result[LOAD].item() for curve in curves}) > 1
    handles: LegendHandles = {}
    maxima = []
    for curve in curves:
        x, free_energy = curve.result.specialization.values, curve.result.free_energy.values
        free_energy = free_energy - free_energy[0] if is_shifted else free_energy
        branch = curve.result.assign(free_energy=("specialization", free_energy))
        _draw_branch(axes, x, branch, "free_energy", curve.colour)
        handles[curve.label] = Line2D([], [], color=curve.colour)
        maxima.append(np.fmax.reduce(free_energy[x <= max(0.8, x[0])]))
    if any((~curve.result.stable & ~curve.result.absent).any() for curve in curves):
        handles["unstable"] = Line2D([], [], color="0.3", linestyle=_STABILITY_DASHES["unstable"])
    # The limits exclude the steep rise as Δ → 1, which would compress the barrier and the minima.
    (bottom, top), maximum = axes.get_ylim(), np.fmax.reduce(maxima)
    if maximum > (minimum := axes.dataLim.y0) and top > (limit := maximum + 0.6 * (maximum - minimum)):
        bottom, top = minimum - 0.08 * (maximum - minimum), limit
    ylabel = QUANTITY_LABELS["free_energy"] + (", from its start" if is_shifted else "")
    axes.set(xlabel=QUANTITY_LABELS["specialization"], ylabel=ylabel, ylim=(bottom, top))
    return handles


def _draw_branch(axes: Axes, x: Array, result: xr.Dataset, name: str, colour: str) -> set[str]:
    """Draw each segment in the dash pattern of its stability, and return the stabilities that occur."""
    y = result[name].broadcast_like(result.stable).values
    is_best = result.best.values == 1 if "best" in result else np.ones(len(x), bool)
    stability = np.where(
        result.stable.values == 1, np.where(is_best, "equilibrium", "metastable"), "unstable"
    )
    # Only points of one group are joined, since the best branch is discontinuous at the transition.
    group = 2 * np.isnan(y) + ((result.specialization.values > 0) & ("specialization" not in result.dims))
    boundaries = np.flatnonzero((stability[1:] != stability[:-1]) | (np.diff(group) != 0)) + 1
    stabilities = set()
    for start, end in itertools.pairwise([0, *boundaries, len(x)]):
        if np.isnan(y[start]):
            continue
        segment = slice(start, end + (end < len(x) and group[end] == group[start]))
        marker = "_" if len(x[segment]) == 1 else ""
        axes.plot(
            x[segment], y[segment], color=colour, linestyle=_STABILITY_DASHES[stability[start]], marker=marker
        )
        stabilities.add(str(stability[start]))
    if (sem := result.get(f"{name}_sem")) is not None and sem.ndim:
        draw_error_band(axes, x, y, sem.values, colour)
    return stabilities


def _format_parameters(result: xr.Dataset) -> dict[str, str]:
    """Format the ensemble's fields, overridden by the result's scalar coordinates."""
    coordinates = {str(name): value.item() for name, value in result.coords.items() if not value.ndim}
    parameters = read_ensemble(result).model_dump(exclude_none=True) | coordinates
    return {
        name: f"{value:.4g}".replace("inf", "∞") if isinstance(value, float) else str(value)
        for name, value in parameters.items()
    }


def _has_wide_range(arrays: Sequence[Array], ratio: float = _MAX_LINEAR_RATIO) -> bool:
    """Return whether all values are positive and max / min exceeds `ratio`, ignoring NaN."""
    values = np.concatenate([array.ravel() for array in arrays])
    return bool(0 < ratio * np.fmin.reduce(values) < np.fmax.reduce(values))
