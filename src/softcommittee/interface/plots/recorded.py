"""Panels for the variables that `record` adds: training fields and two-time functions."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from matplotlib.axes import Axes

from .series import Series

_MAX_SCATTER_POINTS = 1000


def draw_fields(axes: Axes, series: Sequence[Series]) -> None:
    """Draw the first student's field against that of its nearest teacher, on training examples.

    The time is the last positive time that all series have. If there is none, each is drawn at its end time.
    """
    common_times = reduce(np.intersect1d, [curve.result.time.values for curve in series])
    has_common_time = common_times.max(initial=0) > 0
    times = [float(common_times[-1] if has_common_time else curve.result.time[-1]) for curve in series]
    for curve, time in zip(series, times, strict=True):
        state = curve.result.isel(trial=0, i=0, missing_dims="ignore").sel(time=time)
        x = state.x.values[:_MAX_SCATTER_POINTS]
        y = state.y.values[:_MAX_SCATTER_POINTS, state.R.values.argmax()]
        axes.scatter(y, x, s=3, color=curve.colour, alpha=0.5, linewidths=0, rasterized=True)
    time_label = ", ".join(f"{time:g}" for time in (times if len(set(times)) > 1 else times[:1]))
    axes.set(xlabel="field $y$ of the nearest teacher", ylabel=f"training field $x_1$ at $t$ = {time_label}")


def draw_two_time_function(name: str, symbol: str, axes: Axes, series: Sequence[Series]) -> None:
    """Draw the mean diagonal entry of the matrix `name`(t, s) against t ≥ s, for three waiting times s."""
    times = series[0].mean.time.values
    for waiting_time in np.unique(times[[0, times.size // 10, times.size // 2]]):
        for curve in series:
            column = curve.mean.sel(time2=waiting_time, method="nearest")
            causal_part = column.sel(time=slice(column.time2.item(), None))
            diagonal = np.trace(causal_part[name].values, axis1=1, axis2=2) / causal_part.sizes["i"]
            curve._replace(mean=causal_part[["time"]].assign({name: ("time", diagonal)})).draw(axes, name)
    axes.set(xlabel="time $t$", ylabel=f"{name} ${symbol}(t, s)$, from $t = s$")
