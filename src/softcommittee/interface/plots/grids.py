"""Line plots and heat maps of scalar quantities against the axes of a sweep."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...runtime.arrays import Array
from ...runtime.errors import InputError
from ...studies.overview import MISSING_SUFFIX, describe_time
from ...studies.summaries.curve import ERROR_FLOOR
from .style import (
    COLOURS,
    DASHES,
    MARKERS,
    POINT_STYLE,
    add_shared_legend,
    create_panel_grid,
    draw_error_band,
    is_measured,
)

_MAX_LINE_COUNT = 24
# A scale is logarithmic if max / min exceeds this ratio.
_MAX_LINEAR_RATIO = 12
_MAX_LABEL_CHARACTERS = 24


class _SweepLine(NamedTuple):
    """One line of a panel: a result at fixed `indices` on every axis but the horizontal one."""

    result_index: int
    indices: dict[str, int]
    label: str


def list_varying_axes(result: xr.Dataset) -> list[str]:
    """List the axes with several values, longest first."""
    names = [str(axis) for axis, size in result.sizes.items() if size > 1]
    return sorted(names, key=lambda axis: -result.sizes[axis])


def draw_lines(results: Sequence[xr.Dataset], names: Sequence[str], labels: Sequence[str]) -> Figure:
    """Draw a panel for each name against the longest axis, with a colour for each point of the other axes."""
    axis_sizes = [(str(axis), size) for result in results for axis, size in result.sizes.items()]
    x_axis, _ = max(axis_sizes, key=lambda pair: pair[1])
    coordinates = _merge_coordinates(results, x_axis)
    lines = _list_lines(results, x_axis)
    line_labels = list(dict.fromkeys(line.label for line in lines))
    if len(line_labels) > _MAX_LINE_COUNT:
        raise InputError(
            f"A panel can show at most {_MAX_LINE_COUNT} lines. Select some with `sel`, or draw a map."
        )
    palette: Any = COLOURS
    if len(line_labels) > len(COLOURS):
        palette = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(line_labels)))
    figure, grid = create_panel_grid(len(names))
    for name, axes in zip(names, grid, strict=True):
        positions = _configure_axis(axes, "x", x_axis, coordinates)
        position_by_coordinate = dict(zip(coordinates.tolist(), positions.tolist(), strict=True))
        for result_index, indices, label in lines:
            result = results[result_index]
            values = result.isel(indices).squeeze(drop=True)
            if name not in values:
                continue
            if x_axis not in values.dims:
                # A result that lacks the axis altogether is constant along it.
                extent = np.atleast_1d(result[x_axis].values) if x_axis in result.coords else coordinates
                values = values.expand_dims({x_axis: extent})
            colour = palette[
                line_labels.index(label) if len(line_labels) > 1 else result_index % len(COLOURS)
            ]
            x = np.array(
                [position_by_coordinate[coordinate] for coordinate in values[x_axis].values.tolist()]
            )
            _draw_line(axes, x, values, name, _select_style(values, result_index) | {"color": colour})
        if lower_limit := _find_log_lower_limit(_collect_finite_values(results, name)):
            axes.set_yscale("log")
            axes.set_ylim(bottom=max(axes.get_ylim()[0], lower_limit / 2))
        axes.set_ylabel(_format_quantity(results, name), parse_math=False)
        _annotate_missing_trials(axes, results, name)
    handles = {
        label: Line2D([], [], color=palette[index]) for index, label in enumerate(line_labels) if label
    }
    for index, (label, result) in enumerate(zip(_append_times(results, labels), results, strict=True)):
        colour = "black" if len(line_labels) > 1 else COLOURS[index % len(COLOURS)]
        unique_label = f"{label} ({index + 1})" if label in handles else label
        handles[unique_label] = Line2D([], [], color=colour, **_select_style(result, index))
    add_shared_legend(figure, handles, len(names))
    return figure


def draw_maps(results: Sequence[xr.Dataset], names: Sequence[str], labels: Sequence[str]) -> Figure:
    """Draw a heat map for each name and result, on one colour scale per name. Missing points are grey."""
    for result in results:
        if len(list_varying_axes(result)) != 2:
            raise InputError(
                f"A map needs two axes with several values; got {dict(result.sizes)}. Select one point of "
                "any other with `sel`, or draw lines."
            )
    labels = _append_times(results, labels)
    panels = [
        (name, result, label)
        for name in names
        for result, label in zip(results, labels, strict=True)
        if name in result
    ]
    figure, grid = create_panel_grid(len(panels))
    colormap = mpl.colormaps["viridis"].with_extremes(bad="0.85")
    for (name, result, label), axes in zip(panels, grid, strict=True):
        all_values = _collect_finite_values(results, name)
        lower_limit, maximum = _find_log_lower_limit(all_values), all_values.max()
        norm = LogNorm(lower_limit, maximum) if lower_limit else Normalize(all_values.min(), maximum)
        x_axis, y_axis = sorted(list_varying_axes(result), key=list(result.sizes).index)
        result = result.squeeze().sortby(
            [axis for axis in (x_axis, y_axis) if result[axis].dtype.kind in "fiu"]
        )
        x_edges = _compute_cell_edges(axes, "x", x_axis, result[x_axis].values)
        y_edges = _compute_cell_edges(axes, "y", y_axis, result[y_axis].values)
        values = result[name].broadcast_like(result).transpose(y_axis, x_axis).values * 1.0
        values = np.maximum(values, norm.vmin or -np.inf)
        mesh = axes.pcolormesh(x_edges, y_edges, values, cmap=colormap, norm=norm, rasterized=True)
        figure.colorbar(mesh).set_label(_format_quantity([result], name), parse_math=False)
        axes.set_title(label, fontsize="medium", parse_math=False)
        _annotate_missing_trials(axes, [result], name)
    return figure


def _list_lines(results: Sequence[xr.Dataset], x_axis: str) -> list[_SweepLine]:
    """List the lines along `x_axis`. Each result stops one line beyond `_MAX_LINE_COUNT`."""
    lines = []
    for result_index, result in enumerate(results):
        other_axes = [axis for axis in list_varying_axes(result) if axis != x_axis]
        for point in itertools.islice(
            np.ndindex(*(result.sizes[axis] for axis in other_axes)), _MAX_LINE_COUNT + 1
        ):
            indices = dict(zip(other_axes, point, strict=True))
            parts = (
                f"{axis} = {_format_coordinate(result[axis].values[index])}"
                for axis, index in indices.items()
            )
            lines.append(_SweepLine(result_index, indices, ", ".join(parts)))
    return lines


def _merge_coordinates(results: Sequence[xr.Dataset], axis: Hashable) -> Array:
    """Merge the results' coordinates on `axis`: numbers in ascending order, names in order of appearance."""
    values = np.concatenate([result[axis].values for result in results if axis in result.dims])
    return np.unique(values) if values.dtype.kind in "fiu" else np.array(list(dict.fromkeys(values.tolist())))


def _select_style(result: xr.Dataset, result_index: int) -> dict[str, Any]:
    """Select a marker for a measurement, or a dash pattern for a theory."""
    if is_measured(result):
        return {"marker": MARKERS[result_index % len(MARKERS)], **POINT_STYLE}
    return {"linestyle": DASHES[result_index % len(DASHES)]}


def _draw_line(axes: Axes, x: Array, line: xr.Dataset, name: str, style: dict[str, Any]) -> None:
    """Draw the variable `name` against `x` in ascending order, with error bars or an error band."""
    order = np.argsort(x)
    values = line[name].values[order] * 1.0
    sem = line[f"{name}_sem"].values[order] if f"{name}_sem" in line else np.zeros(len(x))
    if "marker" in style:
        axes.errorbar(x[order], values, sem, elinewidth=0.8, **style)
        return
    # Markers show the points of a coarse sweep, including one that lies between two failed points.
    axes.plot(x[order], values, marker="." if len(x) < 20 else "", **style)
    draw_error_band(axes, x[order], values, sem, style["color"])


def _configure_axis(axes: Axes, direction: Literal["x", "y"], name: str, coordinates: Array) -> Array:
    """Set an axis's label, ticks and scale, and return the position of each coordinate.

    An axis of names, or one that includes infinity, is categorical, with evenly spaced positions.
    """
    axis = getattr(axes, f"{direction}axis")
    axis.set_label_text(name.replace("_", " "), parse_math=False)
    if coordinates.dtype.kind not in "fiu" or not np.isfinite(coordinates).all():
        tick_labels = [_format_coordinate(coordinate) for coordinate in coordinates]
        is_rotated = direction == "x" and len("".join(tick_labels)) > 40
        text_style = {"rotation": 20, "ha": "right"} if is_rotated else {}
        axis.set_ticks(range(len(coordinates)), tick_labels, parse_math=False, **text_style)
        return np.arange(len(coordinates))
    maximum = coordinates.max()
    if 0 < _MAX_LINEAR_RATIO * coordinates.min() < maximum and np.median(coordinates) < 0.35 * maximum:
        axes.set(**{f"{direction}scale": "log"})
    elif coordinates.dtype.kind != "f":
        axis.get_major_locator().set_params(integer=True)
    return coordinates


def _compute_cell_edges(axes: Axes, direction: Literal["x", "y"], name: str, coordinates: Array) -> Array:
    """Configure an axis, and compute the n + 1 edges of its n cells, at midpoints on the axis's scale."""
    centres = _configure_axis(axes, direction, name, coordinates) * 1.0
    scale = getattr(axes, f"{direction}axis").get_transform()
    padded_centres = np.pad(scale.transform(centres), 1, mode="reflect", reflect_type="odd")
    return scale.inverted().transform((padded_centres[1:] + padded_centres[:-1]) / 2)


def _collect_finite_values(results: Sequence[xr.Dataset], name: str) -> Array:
    """Collect the finite values of the variable `name` in all results, or [0] if there are none."""
    values = np.concatenate([result[name].values.ravel() for result in results if name in result]) * 1.0
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)


def _find_log_lower_limit(values: Array) -> float | None:
    """Find the lower limit of a logarithmic scale for `values`, or None if the scale should be linear.

    Values that reach 0 must span three times as many decades, as an error that decays to 0 does.
    """
    low, high = values[values > ERROR_FLOOR].min(initial=np.inf), values.max()
    if values.min() > ERROR_FLOOR:
        return low if high > _MAX_LINEAR_RATIO * low else None
    return low if values.min() > -ERROR_FLOOR and high > _MAX_LINEAR_RATIO**3 * low else None


def _format_coordinate(coordinate: Any) -> str:
    """Format a number to four digits, or shorten a long name with an ellipsis."""
    if isinstance(coordinate, str):
        return (
            coordinate
            if len(coordinate) <= _MAX_LABEL_CHARACTERS
            else f"{coordinate[:12]}…{coordinate[-11:]}"
        )
    return "∞" if coordinate == math.inf else f"{coordinate:.4g}"


def _format_quantity(results: Sequence[xr.Dataset], name: str) -> str:
    """Format the axis label of `name`, with its time if that is the same in all results that have it."""
    time, *other_times = {result[name].attrs.get("time") for result in results if name in result}
    return name.replace("_", " ") + ("" if time is None or other_times else f" at t = {time:g}")


def _append_times(results: Sequence[xr.Dataset], labels: Sequence[str]) -> Sequence[str]:
    """Append each result's time to its label, if the times differ."""
    if len({float(result.time) if describe_time(result) else None for result in results}) == 1:
        return labels
    times = [describe_time(result).partition(",")[0].replace("time", "t =") for result in results]
    return [f"{label} {time}".rstrip() for label, time in zip(labels, times, strict=True)]


def _annotate_missing_trials(axes: Axes, results: Sequence[xr.Dataset], name: str) -> None:
    """State below the panel how many points are omitted because some of their trials have no value."""
    counts = [result[name + MISSING_SUFFIX] for result in results if name + MISSING_SUFFIX in result]
    if point_count := sum(int((count > 0).sum()) for count in counts):
        note = f"{point_count} point{'s' * (point_count > 1)} omitted: not every trial has a value"
        axes.annotate(
            note, (0.5, 0), (0, -2), axes.xaxis.label, "offset points", ha="center", va="top", size="small"
        )
