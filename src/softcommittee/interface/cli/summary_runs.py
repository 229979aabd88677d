"""The implementation of the command `summarize`."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import softcommittee as sc

from ...model.request import parse_output_times
from ...model.results import get_kind, read_scenario
from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...storage.tables import build_table
from ...studies.formatting import format_with_uncertainty
from ...studies.overview import list_default_quantities
from ...studies.summaries.run import require_time_count
from ...studies.sweeps.layout import extract_point, get_swept_axes
from ..progress import call_with_progress
from .outputs import OutputFiles, print_table
from .sweep_runs import report_failed_points

_CURVE_KINDS = ("prediction", "simulation", "extrapolation")
_MAX_PRINTED_EIGENVALUES = 4
_MAX_PANEL_COUNT = 4


def run_summary(
    path_or_problem: str | tuple[Scenario, dict[str, Any]],
    each_trial: bool,
    include_fixed_points: bool,
    result_path: str | None,
    figure_path: str | None,
) -> None:
    """Summarize a saved result, or the prediction for a (scenario, options) pair, and write the outputs."""
    outputs = OutputFiles(result_path, figure_path)
    if isinstance(path_or_problem, str):
        curves = _load_curves(path_or_problem)
        fixed_points = _compute_fixed_points(_read_single_scenario(curves)) if include_fixed_points else None
    else:
        scenario, options = path_or_problem
        require_time_count(len(parse_output_times(options["time"])))
        fixed_points = _compute_fixed_points(scenario) if include_fixed_points else None
        prediction = call_with_progress("predict", sc.predict, scenario, **options)
        curves = {prediction.attrs["method"]: prediction}
    summaries = {
        name: sc.summarize(curve, "each" if each_trial else "mean") for name, curve in curves.items()
    }
    results = summaries if fixed_points is None else summaries | {"fixed_points": fixed_points}
    outputs.save_result(results if len(results) > 1 else next(iter(results.values())))
    for name, summary in summaries.items():
        _print_summary(summary, f"{name}, to time {curves[name].time.values[-1]:g}")
        report_failed_points(summary)
    if fixed_points is not None:
        _print_fixed_points(fixed_points)
    panels = None
    if any(map(get_swept_axes, curves.values())):
        # Given the curves, `plot` summarizes each trial and draws their mean with its standard error.
        panels = list_default_quantities(next(iter(summaries.values())))[:_MAX_PANEL_COUNT]
    outputs.save_plot(curves, panels=panels)


def _load_curves(path: str) -> dict[str, xr.Dataset]:
    """Load the learning curves in a file by name. If it has none, return every result for validation."""
    loaded = sc.load(path)
    results = loaded if isinstance(loaded, dict) else {str(loaded.attrs.get("method")): loaded}
    return {name: result for name, result in results.items() if get_kind(result) in _CURVE_KINDS} or results


def _read_single_scenario(results: Mapping[str, xr.Dataset]) -> Scenario:
    """Read the scenario of the first result, which must not be a sweep."""
    first_result = next(iter(results.values()))
    if get_swept_axes(first_result) or "scenario" not in first_result.attrs:
        raise InputError("`--fixed-points` needs a single scenario. State it with a TOML file or with flags.")
    return read_scenario(extract_point(first_result))


def _compute_fixed_points(scenario: Scenario) -> xr.Dataset:
    """Compute the fixed points, with `largest_learning_rate`, which is NaN if its search fails."""
    fixed_points = call_with_progress("fixed points", sc.fixed_points, scenario)
    try:
        largest_rate = call_with_progress("largest learning rate", sc.largest_learning_rate, scenario)
    except sc.ComputationError as error:
        print(f"note: {error}", file=sys.stderr)
        largest_rate = np.nan
    return fixed_points.assign(largest_learning_rate=largest_rate)


def _print_summary(summary: xr.Dataset, title: str) -> None:
    """Print a table if `summary` has axes, and otherwise one `name = value` line for each variable."""
    values = summary.drop_vars(["failed", "failure", "method_used"], errors="ignore")
    if values.dims:
        print_table(build_table(values), title)
        return
    print(f"# {title}")
    for name in values:
        if not str(name).endswith("_sem"):
            print(f"{name} = {_format_value(values[name].item(), float(values.get(f'{name}_sem', 0.0)))}")
    if values.plateau_start.notnull() and values.plateau_end.isnull():
        print("# The plateau has not ended yet. Run to a later `--time`.")


def _format_value(value: float | bool, sem: float) -> str:
    """Format a boolean as "yes" or "no", NaN as "none", and a number with its standard error."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if np.isnan(value) else format_with_uncertainty(value, sem)


def _print_fixed_points(fixed_points: xr.Dataset) -> None:
    """Print each fixed point's error and leading eigenvalues, then the largest learning rate."""
    columns = {name: fixed_points[name].values for name in ("point", "generalization_error")}
    for rank, eigenvalues in enumerate(fixed_points.eigenvalue.values[:, :_MAX_PRINTED_EIGENVALUES].T, 1):
        columns[f"eigenvalue_{rank}"] = eigenvalues
    print()
    print_table(pd.DataFrame(columns), "fixed points, with their largest eigenvalues")
    print(f"largest_learning_rate = {fixed_points.largest_learning_rate.item():.5g}")
