"""The figure of the results of `tune`, `confirm` and `decay_threshold`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from ...model.results import get_kind
from ...studies.sweeps.layout import get_swept_axes
from ...studies.tuning.bounds import Bounds
from .learning_curves import draw_error
from .series import build_series
from .style import COLOURS, POINT_STYLE, add_legend, create_panel_grid

_ERRORBAR_STYLE = {"marker": "o", "elinewidth": 0.8, **POINT_STYLE}
_REFERENCE_LINE_STYLE: dict[str, Any] = {"color": COLOURS[1], "linewidth": 0.8}


def is_tuning(result: xr.Dataset) -> bool:
    """Return whether `result` is a single search, confirmation or threshold, and not a sweep of them."""
    return get_kind(result) in ("tuning", "confirmation", "threshold") and not get_swept_axes(result)


def draw_tuning_figure(results: Sequence[xr.Dataset]) -> Figure:
    """Draw a panel for each tuned setting, the learning curves, and each confirmation or threshold."""
    panel_functions: list[Callable[[Axes], None]] = []
    stopping_time = None
    for result in results:
        for name, optimum in json.loads(result.attrs.get("tuning", "{}")).items():
            if name == "time":
                stopping_time = optimum["best"]
            elif np.ndim(optimum["best"]):
                panel_functions.append(partial(_draw_schedule, name, optimum["best"]))
            else:
                panel_functions.append(partial(_draw_search, result, name, optimum))
    if curves := [result for result in results if "time" in result.dims]:
        panel_functions.append(partial(_draw_curves, curves, stopping_time))
    for kind, draw_result in (("confirmation", _draw_confirmation), ("threshold", _draw_threshold)):
        panel_functions += [partial(draw_result, result) for result in results if get_kind(result) == kind]
    panel_count = len(panel_functions)
    figure, grid = create_panel_grid(max(panel_count, 1), column_count=3 if panel_count == 3 else 2)
    for draw_panel, axes in zip(panel_functions, grid, strict=False):
        draw_panel(axes)
    return figure


def _mark_estimate(axes: Axes, value: float, sem: float) -> None:
    """Draw a vertical line at `value`, in a band of one standard error."""
    axes.axvline(value, **_REFERENCE_LINE_STYLE)
    axes.axvspan(value - sem, value + sem, color=_REFERENCE_LINE_STYLE["color"], alpha=0.2, linewidth=0)


def _draw_search(evaluations: xr.Dataset, name: str, optimum: dict[str, Any], axes: Axes) -> None:
    """Draw the error of every evaluated point against the setting `name`, whatever its other settings."""
    errors, bounds = evaluations.generalization_error, Bounds(*optimum["bounds"])
    axes.errorbar(
        evaluations[name], errors, evaluations.generalization_error_sem, color=COLOURS[0], **_ERRORBAR_STYLE
    )
    _mark_estimate(axes, optimum["best"], optimum["sem"])
    if bounds.low <= 0 <= bounds.high:
        axes.set_xscale(
            "symlog", linthresh=10 ** np.ceil(np.log10(bounds.linear_threshold / 2)), linscale=0.5
        )
    elif bounds.high > 12 * bounds.low > 0:
        axes.set_xscale("log")
    if 0 < 4 * errors.min() < errors.max():
        axes.set_yscale("log")
    axes.set(xlabel=name.replace("_", " "), ylabel="generalization error")


def _draw_schedule(name: str, knots: list[list[float]], axes: Axes) -> None:
    """Draw the best schedule of the setting `name`, from its (time, value) `knots`."""
    axes.plot(*np.transpose(knots), marker=".", color=COLOURS[0])
    axes.set(xlabel="time $t$", ylabel=f"best {name.replace('_', ' ')}")


def _draw_curves(results: Sequence[xr.Dataset], stopping_time: float | None, axes: Axes) -> None:
    """Draw the tuned and untuned learning curves, and mark any tuned `stopping_time`."""
    series = [
        curve._replace(
            label=curve.result.attrs.get("role", curve.label), colour=COLOURS[index % len(COLOURS)]
        )
        for index, curve in enumerate(build_series(results, None))
    ]
    draw_error("generalization_error", axes, series)
    handles = {curve.label: curve.create_legend_handle() for curve in series}
    if stopping_time is not None:
        handles["best stop"] = axes.axvline(stopping_time, **_REFERENCE_LINE_STYLE)
    add_legend(axes, handles)


def _draw_confirmation(result: xr.Dataset, axes: Axes) -> None:
    """Draw each simulated run's excess error over the tuned run, one row per run."""
    rows = np.arange(result.sizes["run"])
    axes.errorbar(result.excess, rows, xerr=result.excess_sem, color="black", **_ERRORBAR_STYLE)
    axes.axvline(0, **_REFERENCE_LINE_STYLE)
    suffixes = np.where(result.verdict == "diverges", " (diverges)", "")
    axes.set_yticks(rows, [run + suffix for run, suffix in zip(result.run.values, suffixes, strict=True)])
    axes.locator_params("x", nbins=3)
    axes.set(xlabel="simulated excess error", ylim=(len(rows) - 0.5, -0.5))


def _draw_threshold(result: xr.Dataset, axes: Axes) -> None:
    """Draw the ratio of the errors with and without weight decay against alpha, and mark the threshold."""
    axes.errorbar(result.alpha, result.ratio, result.ratio_sem, color=COLOURS[0], **_ERRORBAR_STYLE)
    axes.axhline(1, color="0.6", linewidth=0.6)
    if np.isfinite(result.threshold):
        _mark_estimate(axes, result.threshold.item(), result.threshold_sem.item())
    axes.set(xscale="log", xlabel=r"$\alpha$", ylabel="error with decay / without")
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
