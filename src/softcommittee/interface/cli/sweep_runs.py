"""The implementation of the command `sweep`."""

import inspect
import sys
from collections.abc import Collection, Mapping
from typing import Any

import xarray as xr

import softcommittee as sc

from ...model.ensemble import Ensemble
from ...model.request import parse_output_times
from ...model.results import ERRORS
from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...runtime.validation import format_unknown_name
from ...storage.tables import build_table
from ...studies.overview import describe_time, list_default_quantities, reduce_sweep_points
from ...studies.summaries.run import SUMMARIES, require_time_count
from ..progress import call_with_progress
from .outputs import OutputFiles, print_table
from .ranges import parse_axis_values

_MAX_PRINTED_FAILURES = 3


class SweepOutputs(OutputFiles):
    """The output files of a sweep, with the quantities to print and draw and the kind of figure."""

    def __init__(
        self,
        result_path: str | None,
        figure_path: str | None,
        quantities: list[str] | None,
        figure_kind: str | None,
    ) -> None:
        super().__init__(result_path, figure_path)
        self.quantities = quantities and [name.lower().replace("-", "_") for name in quantities]
        self.figure_kind = figure_kind


def run_sweep(
    problem: Scenario | Ensemble,
    axes: Mapping[str, Any],
    function_name: str,
    options: Mapping[str, Any],
    flag_names: Collection[str],
    execution: Mapping[str, Any],
    outputs: SweepOutputs,
) -> None:
    """Sweep the public function `function_name` over `axes`, then save, print and draw the result.

    An option that the function does not accept is refused if it is in `flag_names`, and ignored if it came
    from the file. `execution` holds the arguments `store`, `executor` and `workers` of `sweep`.
    """
    function = getattr(sc, function_name)
    parameters = inspect.signature(function).parameters
    for name in [*(name for name in options if name in flag_names), *axes]:
        if name not in parameters and name not in type(problem).model_fields:
            raise InputError(f"`{name}` does not apply to `--run {function_name}`. Choose another `--run`.")
    arguments = {name: value for name, value in options.items() if name in parameters and name not in axes}
    if "time" in axes:
        raise InputError("Every point already has an axis `time`. List its values after `--time`.")
    if function_name in ("equilibrium", "sample") and "examples_per_weight" not in {*axes, *arguments}:
        raise InputError("The load is missing. Give `--load`, or sweep `examples_per_weight`.")
    if isinstance(problem, Scenario):
        known_quantities = [*ERRORS, "classification_error", *SUMMARIES]
        for name in outputs.quantities or ():
            if name not in known_quantities:
                raise InputError(format_unknown_name("name in `--show`", name, known_quantities))
            if name in SUMMARIES:
                require_time_count(len(parse_output_times(arguments["time"])))
    over = {name: parse_axis_values(name, values) for name, values in axes.items()}
    result = call_with_progress("sweep", sc.sweep, problem, over, function, **execution, **arguments)
    print(f"note: each point is kept in '{execution['store']}', and is not computed again.", file=sys.stderr)
    outputs.save_result(result)
    overview = reduce_sweep_points(result, outputs.quantities or list_default_quantities(result))
    title = ", ".join(filter(None, (result.attrs["method"], describe_time(overview))))
    print_table(build_table(overview.reset_coords(drop=True)), title)
    report_failed_points(result)
    outputs.save_plot(result, panels=outputs.quantities, kind=outputs.figure_kind)


def report_failed_points(result: xr.Dataset) -> None:
    """Print the number of failed points, if any, and the first error messages to standard error."""
    if "failed" not in result or not result.failed.any():
        return
    failures = result.failure.to_series()[result.failed.values.ravel()].reset_index()
    print(f"note: {len(failures)} of {result.failed.size} points failed.", file=sys.stderr)
    for *labels, message in failures.head(_MAX_PRINTED_FAILURES).itertuples(index=False):
        coordinates = ", ".join(
            f"{axis} = {str(label).removesuffix('.0')}"
            for axis, label in zip(result.failed.dims, labels, strict=True)
        )
        print(f"  {coordinates}: {message}", file=sys.stderr)
