"""A panel in which colour encodes the case, and the dash pattern or marker encodes the method."""

from collections.abc import Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from ..style import COLOURS, POINT_STYLE, create_panel_grid, draw_error_band

type LineStyle = Mapping[str, Any]

SOLID: LineStyle = {"linestyle": "-", "linewidth": 1.1}
DASHED: LineStyle = {"linestyle": (0, (4, 1.5)), "linewidth": 1.1}
DOTTED: LineStyle = {"linestyle": (0, (1, 1.5)), "linewidth": 1.1}
CIRCLES: LineStyle = {**POINT_STYLE, "marker": "o"}
CROSSES: LineStyle = {"linestyle": "none", "marker": "x", "markersize": 5, "zorder": 3}


class Panel:
    """One Axes, which assigns a colour to each case that is drawn in it."""

    def __init__(self, axes: Axes, title: str) -> None:
        self.axes = axes
        self._case_colours: dict[str, str] = {}
        axes.set_title(title, loc="left", fontsize="medium")

    def draw_curve(
        self, case: str, style: LineStyle, data: xr.Dataset, name: str, x: xr.DataArray | None = None
    ) -> None:
        """Draw the variable `name` against `x` or its own axis, with standard errors if it has them."""
        colour = self._case_colours.setdefault(case, COLOURS[len(self._case_colours) % len(COLOURS)])
        y, sem = data[name], data.get(f"{name}_sem")
        x = y[y.dims[0]] if x is None else x
        if "marker" in style:
            self.axes.errorbar(x, y, sem, color=colour, elinewidth=0.8, **style)
            return
        self.axes.plot(x, y, color=colour, **style)
        if sem is not None:
            draw_error_band(self.axes, x.values, y.values, sem.values, colour)

    def label_axes(self, xlabel: str, ylabel: str, legend_columns: int = 1, **properties: Any) -> None:
        """Set the labels and other `properties` of the Axes, and add the legend of cases.

        A legend of more than two columns goes at the top, where the y range is extended for it.
        """
        self.axes.set(xlabel=xlabel, ylabel=ylabel, **properties)
        if "xticks" in properties:
            self.axes.xaxis.set_major_formatter("{x:g}")
            self.axes.xaxis.set_minor_formatter(NullFormatter())
        if legend_columns > 2:
            bottom, top = self.axes.get_ylim()
            self.axes.set_ylim(bottom, top + 0.15 * (top - bottom))
        if len(self._case_colours) > 1:
            handles = [Line2D([], [], color=colour, linewidth=3) for colour in self._case_colours.values()]
            self.axes.legend(
                handles,
                self._case_colours,
                loc="upper right" if legend_columns > 2 else "best",
                ncols=legend_columns,
                handlelength=0.8,
                columnspacing=0.6,
                handletextpad=0.4,
            )


def create_panels(legend_styles: Mapping[str, LineStyle], *titles: str) -> tuple[Figure, list[Panel]]:
    """Create a figure with a panel for each title, under a legend of the methods' styles."""
    figure, grid = create_panel_grid(len(titles), column_count=3 if len(titles) == 3 else 2)
    handles = [Line2D([], [], color="black", **style) for style in legend_styles.values()]
    figure.legend(handles, legend_styles, loc="outside upper center", ncols=len(legend_styles))
    return figure, [Panel(axes, title) for axes, title in zip(grid, titles, strict=True)]
