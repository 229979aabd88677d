"""The figure of learning curves: errors, overlaps and recorded variables against time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...runtime.errors import InputError
from .arguments import validate_panels
from .recorded import draw_fields, draw_two_time_function
from .series import Series, build_series, normalize_scenarios
from .style import COLOURS, add_legend, create_panel_grid

# The error axis is logarithmic if max / min exceeds this ratio.
_MAX_LINEAR_ERROR_RATIO = 30
# The time axis is logarithmic if the median time is below this fraction of the end time.
_MIN_LINEAR_MEDIAN_FRACTION = 1 / 12


def draw_learning_curves(
    results: Sequence[xr.Dataset], panels: Sequence[str] | None, labels: Sequence[str] | None
) -> Figure:
    """Draw one panel for each name in `panels`, under a shared legend."""
    if any("time" not in result.dims for result in results):
        raise InputError(
            "A learning curve needs a `time` axis. Select times with a list, as in sel(time=[10])."
        )
    series = build_series(results, labels)
    series_by_panel = {
        name: [curve for curve in series if _PANEL_VARIABLES.get(name, name) in curve.result]
        for name in _PANEL_FUNCTIONS
    }
    available_panels = [name for name in _PANEL_FUNCTIONS if series_by_panel[name]]
    if panels is None:
        has_one_scenario = len(set(normalize_scenarios(results))) == 1
        # Colour cannot encode both the scenario and the entry of an overlap matrix.
        panels = [
            name
            for name in available_panels
            if name != "test_error" and (has_one_scenario or name.endswith("_error"))
        ]
    validate_panels(panels, available_panels)
    figure, grid = create_panel_grid(len(panels))
    for name, axes in zip(panels, grid, strict=True):
        _PANEL_FUNCTIONS[name](axes, series_by_panel[name])
    column_characters = max(len(curve.label) + 8 for curve in series)
    column_count = max(1, min(len(series), 55 * min(len(panels), 2) // column_characters))
    handles = {curve.label: curve.create_legend_handle() for curve in series}
    add_legend(figure, handles, loc="outside upper center", ncols=column_count)
    return figure


def draw_error(name: str, axes: Axes, series: Sequence[Series]) -> None:
    """Draw the error `name` against time."""
    for curve in series:
        curve.draw(axes, name)
    values = np.concatenate([curve.mean[name].values for curve in series])
    if values.max() > _MAX_LINEAR_ERROR_RATIO * values.min() and values.max() > 0:
        axes.set_yscale("log", nonpositive="clip")
        # An error bar may extend to zero, so the limits come from the means.
        axes.set_ylim(values[values > 0].min() / 1.5, values.max() * 1.5)
    _configure_axes(axes, series, name.replace("_", " "))


def _draw_entries(name: str, symbol: str, ylabel: str, axes: Axes, series: Sequence[Series]) -> None:
    """Draw each entry of a matrix or vector in its own colour, or by diagonal if there are too many."""
    entries = [
        (curve, index)
        for curve in series
        for index in np.ndindex(curve.mean[name].shape[1:])
        if name != "Q" or index[0] <= index[1]
    ]
    indices = sorted({index for _, index in entries})
    handles = {}
    for curve, index in entries:
        if len(indices) <= len(COLOURS):
            label, colour = (
                f"${symbol}_{{{''.join(str(i + 1) for i in index)}}}$",
                COLOURS[indices.index(index)],
            )
        else:
            label, colour = ("diagonal", COLOURS[0]) if len(set(index)) == 1 else ("off-diagonal", COLOURS[1])
        curve.draw(axes, name, colour, **dict(zip(map(str, curve.mean[name].dims[1:]), index, strict=True)))
        handles[label] = Line2D([], [], color=colour)
    axes.legend(handles.values(), handles, ncols=2, handlelength=1.2, columnspacing=1)
    _configure_axes(axes, series, ylabel)


def _configure_axes(axes: Axes, series: Sequence[Series], ylabel: str) -> None:
    """Label both axes, and choose the scale of the time axis."""
    times = np.unique(np.concatenate([curve.mean.time.values for curve in series]))
    if times[0] > 0 and np.median(times) < _MIN_LINEAR_MEDIAN_FRACTION * times[-1]:
        axes.set_xscale("log")
    axes.set(xlabel="time $t$", ylabel=ylabel)


_PANEL_FUNCTIONS: dict[str, Callable[[Axes, Sequence[Series]], None]] = {
    **{
        name: partial(draw_error, name)
        for name in ("generalization_error", "training_error", "test_error", "classification_error")
    },
    "Q": partial(_draw_entries, "Q", "Q", "student overlaps"),
    "R": partial(_draw_entries, "R", "R", "student-teacher overlaps"),
    "student_outputs": partial(_draw_entries, "student_outputs", "v", "output weights"),
    "fields": draw_fields,
    "correlation": partial(draw_two_time_function, "correlation", "C"),
    "response": partial(draw_two_time_function, "response", r"\chi"),
}
# The variable that a panel needs, where it differs from the panel's name.
_PANEL_VARIABLES = {"fields": "x"}
