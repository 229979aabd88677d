"""The label and style of each learning curve in a figure."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ...model.results import read_scenario, read_settings
from ...model.scenario import Scenario
from ...studies.scenario_equivalence import find_different_fields
from ...studies.trials import average_matched_trials
from .arguments import validate_labels
from .style import COLOURS, DASHES, MARKERS, POINT_STYLE, compute_marker_stride, draw_error_band, is_measured

_MAX_VALUE_CHARACTERS = 24
_SIMULATION_COLOURS = ("black", "#7F7F7F", *COLOURS[::-1])[: len(COLOURS)]


class Series(NamedTuple):
    """A learning curve, its mean over any trials, and its style."""

    result: xr.Dataset
    mean: xr.Dataset
    label: str
    colour: str
    shape: Any  # a marker if measured, and otherwise a dash pattern

    @property
    def is_measured(self) -> bool:
        """Whether the series is drawn as points."""
        return is_measured(self.result)

    def create_legend_handle(self) -> Line2D:
        """Create the legend handle of this series."""
        style = {"marker": self.shape, **POINT_STYLE} if self.is_measured else {"linestyle": self.shape}
        return Line2D([], [], color=self.colour, **style)

    def draw(self, axes: Axes, name: str, colour: str | None = None, **indices: int) -> None:
        """Draw the variable `name` at the unit `indices` against time, with its standard error."""
        colour = colour or self.colour
        time, value = self.mean.time.values, self.mean[name].isel(indices).values
        sem = self.mean[f"{name}_sem"].isel(indices).values if f"{name}_sem" in self.mean else 0 * value
        if self.is_measured:
            stride = compute_marker_stride(time.size)
            style = {"color": colour, "marker": self.shape, "elinewidth": 0.8, **POINT_STYLE}
            axes.errorbar(time[::stride], value[::stride], sem[::stride], **style)
            return
        if sem.any():
            draw_error_band(axes, time, value, sem, colour)
        axes.plot(time, value, marker="_" if time.size == 1 else "", color=colour, linestyle=self.shape)


def build_series(results: Sequence[xr.Dataset], labels: Sequence[str] | None) -> list[Series]:
    """Build a series for each result, with the units of a simulation matched to those of its theory.

    Colour encodes the scenario if there are several, and otherwise the method. The dash pattern or the marker
    encodes the method.
    """
    validate_labels(labels, len(results))
    scenarios = normalize_scenarios(results)
    scenario_labels = _format_scenario_differences(scenarios)
    distinct_labels = list(dict.fromkeys(scenario_labels))
    label_pairs = list(zip(map(_format_method, results), scenario_labels, strict=True))
    theories: dict[str, xr.Dataset] = {}
    for scenario, result in zip(scenarios, results, strict=True):
        if not is_measured(result):
            theories.setdefault(scenario, result)
    # Each (method, repeat count) gets the next free index among the markers, or among the dash patterns.
    marker_indices: dict[tuple[str, int], int] = {}
    dash_indices: dict[tuple[str, int], int] = {}
    series = []
    for index, result in enumerate(results):
        method_label, scenario_label = label_pairs[index]
        repeat_count = label_pairs[:index].count(label_pairs[index])
        style_indices, shapes, palette = (
            (marker_indices, MARKERS, _SIMULATION_COLOURS)
            if is_measured(result)
            else (dash_indices, DASHES, COLOURS)
        )
        style_index = style_indices.setdefault((method_label, repeat_count), len(style_indices))
        if len(distinct_labels) > 1:
            colour = COLOURS[distinct_labels.index(scenario_label) % len(COLOURS)]
        else:
            colour = palette[style_index % len(palette)]
        theory = theories.get(scenarios[index])
        mean = average_matched_trials(result, theory) if "trial" in result.dims else result
        label = ", ".join(filter(None, label_pairs[index])) + (
            f" ({repeat_count + 1})" if repeat_count else ""
        )
        shape = shapes[style_index % len(shapes)]
        series.append(Series(result, mean, str(labels[index]) if labels else label, colour, shape))
    return series


def normalize_scenarios(results: Sequence[xr.Dataset]) -> list[str]:
    """Return, for each result, the scenario JSON of the first result with an equivalent scenario."""
    end_time = max(float(result.time.max()) for result in results)
    scenarios = {result.attrs["scenario"]: read_scenario(result) for result in results}
    first_equivalent = {
        text: next(
            key for key, other in scenarios.items() if not find_different_fields(scenario, other, end_time)
        )
        for text, scenario in scenarios.items()
    }
    return [first_equivalent[result.attrs["scenario"]] for result in results]


def _format_method(result: xr.Dataset) -> str:
    """Format the result's method, with its dimension if it has one."""
    dimension = read_settings(result).get("dimension")
    return result.attrs["method"] + (f", N = {dimension}" if dimension else "")


def _format_scenario_differences(scenarios: Sequence[str]) -> list[str]:
    """Format, for each scenario JSON, the fields in which the scenarios differ. Long values are numbered."""
    parsed_scenarios = [json.loads(scenario) for scenario in scenarios]
    label_parts: list[list[str]] = [[] for _ in scenarios]
    for name in Scenario.model_fields:
        values = [
            str(fields.get(name, "default")).replace("Infinity", "∞").removesuffix(".0")
            for fields in parsed_scenarios
        ]
        if len(distinct_values := list(dict.fromkeys(values))) > 1:
            for parts, value in zip(label_parts, values, strict=True):
                is_short = len(value) <= _MAX_VALUE_CHARACTERS
                parts.append(
                    f"{name} = {value}" if is_short else f"{name} #{distinct_values.index(value) + 1}"
                )
    return [", ".join(parts) for parts in label_parts]
