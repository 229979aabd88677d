"""The style and layout that all figures share."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import xarray as xr
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...runtime.arrays import Array

# The matplotlib artist for each label of a legend.
type LegendHandles = dict[str, Any]

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#7F7F7F")
DASHES: tuple[Any, ...] = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1)),
    (0, (5, 1, 1, 1)),
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
)
# Keywords of `errorbar` for measured points.
POINT_STYLE: dict[str, Any] = {
    "linestyle": "none",
    "markersize": 3.2,
    "markerfacecolor": "white",
    "zorder": 1.5,
}
MARKERS = "osD^v<>p"
_MAX_MARKER_COUNT = 26

# Two panels fill the width of a two-column page.
_PANEL_INCHES = (3.5, 2.6)
_LEGEND_ROW_INCHES = 0.17
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "legend.fontsize": "small",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markeredgewidth": 0.8,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
}


def use_plot_style() -> AbstractContextManager[None]:
    """Return a context that applies the shared style to each rc parameter that is at its default."""
    default_names = [name for name in _RC_PARAMS if mpl.rcParams[name] == mpl.rcParamsDefault[name]]
    return mpl.rc_context({name: _RC_PARAMS[name] for name in default_names})


def is_measured(result: xr.Dataset) -> bool:
    """Return whether finite networks produced `result`, which is then drawn as points.

    This is a property of the method: a summary has the same kind whether it is of a theory or a simulation.
    """
    return result.attrs.get("method") in ("simulation", "sample")


def compute_marker_stride(point_count: int) -> int:
    """Compute the stride that reduces a simulated curve to at most `_MAX_MARKER_COUNT` markers."""
    return math.ceil(point_count / _MAX_MARKER_COUNT)


def draw_error_band(axes: Axes, x: Array, y: Array, sem: Array, colour: Any) -> None:
    """Shade y ± sem."""
    axes.fill_between(x, y - sem, y + sem, color=colour, alpha=0.2, linewidth=0)


def create_panel_grid(panel_count: int, column_count: int = 2) -> tuple[Figure, list[Axes]]:
    """Create a figure with `panel_count` panels, in rows of `column_count`."""
    column_count = min(column_count, panel_count)
    row_count = math.ceil(panel_count / column_count)
    size = (_PANEL_INCHES[0] * column_count, _PANEL_INCHES[1] * row_count + 0.3)
    figure = pyplot.figure(figsize=size, layout="constrained")
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def add_legend(parent: Axes | Figure, handles: Mapping[str, Any], **options: Any) -> None:
    """Add a legend of `handles` by label. A label may be a user's text, so it is never parsed as math."""
    for text in parent.legend(list(handles.values()), list(handles), **options).get_texts():
        text.set(parse_math=False, usetex=False)


def add_shared_legend(figure: Figure, handles: Mapping[str, Any], panel_count: int) -> None:
    """Add a legend above the axes, and increase the figure's height for its extra rows."""
    row_characters = 60 * min(panel_count, 2)
    column_count = max(1, min(len(handles), row_characters // max(len(label) + 8 for label in handles)))
    add_legend(figure, handles, loc="outside upper center", ncols=column_count, columnspacing=1.2)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * ((len(handles) - 1) // column_count))
