"""Phase diagrams in the plane of the load and one other parameter."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.ndimage import distance_transform_cdt

from ...model.equilibria import LOAD, PHASES, compute_phase_boundaries, read_ensemble
from ...runtime.arrays import Array
from ...runtime.errors import InputError
from .branches import AXIS_LABELS
from .style import DASHES, LegendHandles

# Tints of the shared palette, in the order of `PHASES`. A glass is the darker shade of its phase.
_PHASE_COLOURS = ("#E3F3EC", "#8FD0B8", "#E2EEF7", "#A9CDE6", "#EE9F63", "#FCEBD9")
# The legend label and style of each phase boundary.
_BOUNDARY_STYLES: dict[str, tuple[str, dict[str, Any]]] = {
    "transition": ("transition", {"color": "black", "linewidth": 1.3}),
    "spinodal": ("spinodal", {"color": "black", "linewidth": 0.8, "linestyle": DASHES[1]}),
    "instability": ("Δ = 0 unstable", {"color": "black", "linewidth": 0.8, "linestyle": DASHES[3]}),
    "replica_symmetric": (
        "replica symmetric",
        {"color": "#D55E00", "linewidth": 0.9, "linestyle": DASHES[2]},
    ),
    "glass": ("glass", {"color": "#0072B2", "linewidth": 1.0}),
    "dynamic_glass": ("dynamic glass", {"color": "#0072B2", "linewidth": 0.8, "linestyle": DASHES[2]}),
    "capacity": ("capacity", {"color": "#009E73", "linewidth": 1.0, "linestyle": DASHES[3]}),
}
_SYMBOLS = {"noise": r"\gamma", "temperature": "T", "units": "K"}
# The size of a character in a phase's label, as fractions of the panel's width and height.
_CHARACTER_WIDTH, _CHARACTER_HEIGHT = 0.024, 0.075
# A phase whose upper / lower load never exceeds this ratio is covered by its boundary lines.
_MIN_PHASE_RATIO = 1.005


def draw_phase_diagram(axes: Axes, result: xr.Dataset, title: str | None) -> LegendHandles:
    """Shade and label the phases of a `transitions` result, and draw their boundaries."""
    varying_axes = [str(name) for name, size in result.spinodal.sizes.items() if size > 1]
    if len(varying_axes) != 1 or result[varying_axes[0]].dtype.kind not in "iuf":
        raise InputError(
            f"A phase diagram needs several numbers on exactly one axis; got {dict(result.spinodal.sizes)}. "
            "Give a list such as `noise`, and select one point of any other axis with `sel`."
        )
    (axis,) = varying_axes
    result = result.squeeze([name for name in result.spinodal.dims if name != axis]).sortby(axis)
    result = result.isel({axis: np.isfinite(result[axis].values)})
    x, lines = result[axis].values, {name: result[name].values for name in _BOUNDARY_STYLES if name in result}
    if axis == "temperature":
        # Only T = 0 has a capacity, and its phases have no width.
        lines["capacity"] = np.full(len(x), np.nan)
    if LOAD in result.dims and result[LOAD].min() < result[LOAD].max():
        low, high = result[LOAD].min().item(), result[LOAD].max().item()
    else:
        low, high = np.nanmin(list(lines.values())) / 3, 3 * np.nanmax(lines["transition"])
    is_logarithmic = x[0] > 0 and np.median(x) < x[-1] / 5
    axes.set(xscale="log" if is_logarithmic else "linear", yscale="log", xlim=(x[0], x[-1]), ylim=(low, high))
    axes.set(xlabel=AXIS_LABELS.get(axis, axis.replace("_", " ")), ylabel=AXIS_LABELS[LOAD])
    axes.set_title(
        title or _format_fixed_parameters(result, axis), fontsize="medium", parse_math=title is None
    )

    # Edges are clipped far outside the limits, so that they cross the frame where the boundary lines do.
    edges = np.clip([0 * x, *compute_phase_boundaries(lines), np.full(len(x), np.inf)], low / 1e3, high * 1e3)
    handles: LegendHandles = {}
    for name, (label, style) in _BOUNDARY_STYLES.items():
        if name in lines and np.isfinite(lines[name]).sum() > 1:
            axes.plot(x, lines[name], label=name, **style)
            handles[label] = Line2D([], [], **style)
    for phase, colour, lower, upper in zip(PHASES, _PHASE_COLOURS, edges, edges[1:], strict=False):
        if np.any(np.minimum(upper, high) > _MIN_PHASE_RATIO * np.maximum(lower, low)):
            axes.fill_between(x, lower, upper, color=colour, linewidth=0, zorder=0)
            # The spinodal runs inside the unspecialized phases, and must not cross their labels.
            top = upper if phase.startswith("specialized") else np.minimum(upper, lines["spinodal"])
            if not _label_region(axes, phase, x, lower, top):
                handles[phase] = Patch(color=colour)
    return handles


def mark_transition(axes: Axes, lines: xr.Dataset) -> LegendHandles:
    """Mark the transition on a panel whose axis is the load, if it is in view."""
    (low, high), load = axes.get_xlim(), lines.transition.item()
    if axes.get_xlabel() != AXIS_LABELS[LOAD] or not low < load < high:
        return {}
    return {"transition": axes.axvline(load, color="0.6", linewidth=0.6, zorder=0)}


def _label_region(axes: Axes, phase: str, x: Array, lower: Array, upper: Array) -> bool:
    """Label the region between `lower` and `upper` where its clearance is largest. Return whether it fits."""
    to_axes_coordinates = axes.transScale + axes.transLimits
    (edge_x, bottom), (_, top) = (
        to_axes_coordinates.transform(np.column_stack([x, edge])).T for edge in (lower, upper)
    )
    for text in (phase, phase.replace(" ", "\n")):
        text_lines = text.splitlines()
        # On this grid the text is a square of 2·half_width cells.
        half_width = 8
        text_size = (_CHARACTER_WIDTH * max(map(len, text_lines)), _CHARACTER_HEIGHT * len(text_lines))
        grid_x, grid_y = (np.arange(0, 1, side / (2 * half_width)) for side in text_size)
        is_inside = (grid_y[:, None] > np.interp(grid_x, edge_x, bottom)) & (
            grid_y[:, None] < np.interp(grid_x, edge_x, top)
        )
        clearance = distance_transform_cdt(np.pad(is_inside, 1))[1:-1, 1:-1]
        if clearance.max() >= half_width:
            best_cells = np.argwhere(clearance == clearance.max())
            row, column = best_cells[len(best_cells) // 2]
            axes.text(
                grid_x[column],
                grid_y[row],
                text,
                transform=axes.transAxes,
                ha="center",
                va="center",
                size="small",
            )
            return True
    return False


def _format_fixed_parameters(result: xr.Dataset, axis: str) -> str:
    """Format the parameters that the diagram holds fixed."""
    ensemble = read_ensemble(result)
    values = {
        name: result[name].item() if name in result.coords and name != axis else getattr(ensemble, name)
        for name in _SYMBOLS
    }
    fixed_names = [
        name for name in _SYMBOLS if name != axis and not (name == "noise" and ensemble.classifies)
    ]
    parts = [f"${_SYMBOLS[name]} = {values[name]:.3g}$".replace("inf", r"\infty") for name in fixed_names]
    return ", ".join([*parts, *(["classification"] if ensemble.classifies else [])])
