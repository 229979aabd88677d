"""The explorer's two figures. Unlike those of `plot`, they are annotated and have a fixed, fast layout."""

import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from ...dynamics.methods import METHODS
from ...model.results import read_scenario
from ...runtime.arrays import Array
from ...studies.trials import average_matched_trials
from ..plots.branches import build_equilibrium_curves, draw_branches, draw_free_energy
from ..plots.phase_diagrams import draw_phase_diagram
from ..plots.series import Series, build_series
from ..plots.style import COLOURS, DASHES, MARKERS, add_legend, use_plot_style

# Each open page runs on its own thread, and matplotlib's settings are global.
_MATPLOTLIB_LOCK = threading.Lock()
_SCREEN_STYLE: dict[Any, Any] = {
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markeredgewidth": 1.4,
}
_PRIMARY_COLOUR, _APPROXIMATE_COLOUR, _MUTED_COLOUR = "#1F2937", "#CC79A7", "#B8BEC6"
_PLATEAU_COLOUR, _SELECTION_COLOUR = "#FFF3D1", "#C2185B"
_SIMULATION_COLOURS = ("#009E73", "#7B3FB8", "#8C6D31", "#56B4E9")
# Smaller errors are clipped, since further decades on the axis would flatten the plateau.
MIN_DISPLAYED_ERROR = 1e-5
_TRAJECTORY_MARKER_COUNT = 40
_COMPACT_LEGEND = {
    "borderpad": 0,
    "borderaxespad": 0.4,
    "handlelength": 1,
    "handletextpad": 0.4,
    "columnspacing": 0.9,
}


@contextmanager
def _open_svg_figure(svg: io.StringIO) -> Iterator[Figure]:
    """Yield an empty figure in the explorer's style, and write it to `svg` on exit."""
    with _MATPLOTLIB_LOCK, use_plot_style(), mpl.rc_context(_SCREEN_STYLE):
        figure = Figure((10, 4.5))
        yield figure
        figure.savefig(svg, format="svg")


def draw_learning_figure(
    results: Sequence[xr.Dataset], summary: xr.Dataset, baseline: xr.Dataset | None
) -> str:
    """Draw the errors and overlaps of `results`, and return SVG text.

    `summary` describes the first result. `baseline` is the curve before the sliders were moved.
    """
    all_series = [_restyle_series(series, results[0]) for series in build_series(results, None)]
    with _open_svg_figure(svg := io.StringIO()) as figure:
        grid = figure.add_gridspec(
            2, 2, width_ratios=(2, 1), height_ratios=(3, 2),
            left=0.085, right=0.985, bottom=0.09, top=0.94, wspace=0.2, hspace=0.38,
        )  # fmt: skip
        error_axes = figure.add_subplot(grid[0, 0])
        overlap_axes = figure.add_subplot(grid[1, 0], sharex=error_axes)
        end_time = float(results[0].time[-1])
        overlap_axes.set(xlim=(0, end_time), xlabel="time (examples seen per input)")
        _draw_errors(error_axes, all_series, baseline)
        _draw_overlaps(overlap_axes, all_series)
        _shade_plateau(error_axes, overlap_axes, summary, end_time)
        _draw_trajectories(figure.add_subplot(grid[:, 1]), all_series)
    return svg.getvalue()


def _restyle_series(series: Series, primary_result: xr.Dataset) -> Series:
    """Apply the explorer's labels and colours, and match simulated units to those of `primary_result`."""
    if series.is_measured:
        reference = primary_result.isel(trial=0, missing_dims="ignore")
        colour = _SIMULATION_COLOURS[MARKERS.index(series.shape) % len(_SIMULATION_COLOURS)]
        return series._replace(mean=average_matched_trials(series.result, reference), colour=colour)
    if METHODS[series.result.attrs["method"]].exact:
        return series._replace(label="exact theory", colour=_PRIMARY_COLOUR, shape=DASHES[0])
    return series._replace(label="approximate theory", colour=_APPROXIMATE_COLOUR, shape=DASHES[1])


def _draw_errors(axes: Axes, all_series: Sequence[Series], baseline: xr.Dataset | None) -> None:
    """Draw the generalization error, and for a fixed set the training error, on a logarithmic scale."""
    handles = {series.label: series.create_legend_handle() for series in all_series}
    plotted_errors = [series.mean.generalization_error.values for series in all_series]
    for series in all_series:
        series.draw(axes, "generalization_error")
    if not read_scenario(all_series[0].result).fresh_examples:
        for series in all_series:
            series.draw(axes, "training_error", COLOURS[4])
        handles["training error"] = Line2D([], [], color=COLOURS[4])
        plotted_errors += [series.mean.training_error.values for series in all_series]
    if baseline is not None:
        (handles["before your changes"],) = axes.plot(
            baseline.time, baseline.generalization_error, color=_MUTED_COLOUR, zorder=1
        )
        plotted_errors.append(baseline.generalization_error.values)
    low, high = np.clip([np.min(plotted_errors), np.max(plotted_errors)], MIN_DISPLAYED_ERROR, None)
    # The word "plateau" needs a margin below a curve that ends on it.
    margin = 1.2 * (high / low) ** 0.2 if low > MIN_DISPLAYED_ERROR else 1.2
    axes.set(yscale="log", ylim=(low / margin, high * 2.5), title="How wrong the student is")
    axes.set_ylabel("generalization error")
    # Plain numbers are easier to read than powers, and quicker to typeset.
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axes.yaxis.set_major_formatter(lambda value, _: np.format_float_positional(value, 7, trim="-"))
    axes.yaxis.set_minor_locator(NullLocator())
    add_legend(axes, handles, loc="upper right", ncols=1 + (len(handles) > 2), columnspacing=1)


def _draw_overlaps(axes: Axes, all_series: Sequence[Series]) -> None:
    """Draw the first student unit's overlap with each teacher unit."""
    teachers = range(min(all_series[0].mean.sizes["n"], len(COLOURS)))
    for series in all_series:
        for n in teachers:
            series.draw(axes, "R", COLOURS[n], i=0, n=n)
    axes.set(ylabel="overlap", title="What student unit 1 resembles")
    handles = {f"{'' if n else 'teacher unit '}{n + 1}": Line2D([], [], color=COLOURS[n]) for n in teachers}
    add_legend(axes, handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(handles), **_COMPACT_LEGEND)


def _shade_plateau(error_axes: Axes, overlap_axes: Axes, summary: xr.Dataset, end_time: float) -> None:
    """Shade the plateau of `summary`, if any. One that has not ended extends to `end_time`."""
    start, end = float(summary.plateau_start), np.fmin(float(summary.plateau_end), end_time)
    if np.isnan(start):
        return
    for axes in (error_axes, overlap_axes):
        axes.axvspan(start, end, color=_PLATEAU_COLOUR, linewidth=0, zorder=0)
    transform = error_axes.get_xaxis_transform()
    error_axes.text(
        (start + end) / 2, 0.05, "plateau", transform=transform, ha="center", color="#8A6100", size=10
    )


def _draw_trajectories(axes: Axes, all_series: Sequence[Series]) -> None:
    """Draw each student unit's overlaps with teacher units 1 and 2, with markers at equal time intervals."""
    R, T = (
        _project_to_plane(all_series[0].mean.R.values),
        _project_to_plane(read_scenario(all_series[0].result).overlaps().T[:2]),
    )
    for series in all_series:
        if series.is_measured:
            axes.plot(
                *_project_to_plane(series.result.R.values[0]).transpose(2, 0, 1),
                color=series.colour,
                linewidth=0.8,
            )
    axes.axline((0, 0), slope=1, color=_MUTED_COLOUR, linewidth=0.8, linestyle=DASHES[2], zorder=0)
    for n, target in enumerate(T):
        axes.plot(*target, "*", color=COLOURS[n], markersize=17, zorder=1)
        label_offset: dict[str, Any] = {"xytext": (0, 12 if n else -19), "textcoords": "offset points"}
        axes.annotate(f"teacher {n + 1}", target, color=COLOURS[n], ha="center", **label_offset)
    for trajectory in R.transpose(1, 2, 0):
        axes.plot(*trajectory, color=_PRIMARY_COLOUR, linewidth=0.7)
        axes.plot(
            *trajectory[:, :: len(R) // _TRAJECTORY_MARKER_COUNT],
            "o",
            color=_PRIMARY_COLOUR,
            markersize=4,
            alpha=0.35,
            mew=0,
        )
        axes.plot(
            *trajectory[:, -1], "o", color=_PRIMARY_COLOUR, markerfacecolor="white", markersize=5.5, mew=1.3
        )
    points = np.concatenate([R.ravel(), T.ravel(), [0]])
    margin = 0.2 * np.ptp(points) or 1
    limits = (points.min() - margin, points.max() + margin)
    axes.set(xlim=limits, ylim=limits, aspect="equal", anchor="N", title="Where the student units go")
    axes.set(xlabel="overlap with teacher unit 1", ylabel="overlap with teacher unit 2")
    axes.text(
        0, -0.2,
        "Each line is one student unit, ending at ○.\nDots mark equal steps of time, so they\n"
        "crowd where it lingers. On the dotted line\nit resembles both teacher units equally.",
        transform=axes.transAxes, va="top", color="0.35", linespacing=1.4,
    )  # fmt: skip


def _project_to_plane(overlaps: Array) -> Array:
    """Reduce overlaps of shape (..., M) to (..., 2). The second column is 0 if M = 1."""
    return np.concatenate([overlaps, 0 * overlaps], axis=-1)[..., :2]


def draw_equilibrium_figure(results: Mapping[str, xr.Dataset], noise: float, load: float) -> str:
    """Draw the phase diagram, learning curve and free energy at (`noise`, `load`), and return SVG text."""
    with _open_svg_figure(svg := io.StringIO()) as figure:
        grid = figure.add_gridspec(
            2, 2, width_ratios=(5, 4), left=0.06, right=0.99, bottom=0.1, top=0.94, wspace=0.25, hspace=0.5
        )
        diagram_axes, curve_axes, energy_axes = map(figure.add_subplot, (grid[:, 0], grid[0, 1], grid[1, 1]))
        handles = draw_phase_diagram(diagram_axes, results["phases"], "Which phase wins")
        bounds = diagram_axes.get_position()
        diagram_axes.set_position((bounds.x0, bounds.y0 + 0.14, bounds.width, bounds.height - 0.14))
        diagram_axes.plot(
            noise,
            load,
            "o",
            color=_SELECTION_COLOUR,
            markersize=9,
            mec="white",
            mew=1.5,
            clip_on=False,
            zorder=5,
        )
        add_legend(
            diagram_axes, handles, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=3, fontsize=8
        )
        handles = draw_branches(
            curve_axes, "generalization_error", build_equilibrium_curves([(results["curve"], "equilibrium")])
        )
        curve_axes.axvline(load, color=_SELECTION_COLOUR, linewidth=1)
        curve_axes.set_title("The error as examples are added")
        add_legend(curve_axes, handles, loc="lower left", fontsize=8)
        draw_free_energy(energy_axes, build_equilibrium_curves([(results["free_energy"], None)]))
        energy_axes.set(title="The valleys at this point", ylabel="free energy")
    return svg.getvalue()
