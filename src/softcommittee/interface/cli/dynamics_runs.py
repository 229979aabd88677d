"""The implementation of the commands `predict`, `simulate` and `compare`."""

import sys
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

import softcommittee as sc

from ...model.request import parse_record_options
from ...model.results import RECORD_OPTIONS
from ...model.scenario import Scenario
from ...runtime.errors import ComputationError, InputError
from ...storage.tables import build_table
from ..progress import call_with_progress
from .options import SIMULATION_OPTIONS
from .outputs import OutputFiles, print_table

# The approximation of Xiong and Saad, which `compare` adds by default on a fixed training set.
_DEFAULT_APPROXIMATION = "local-gaussian"
# The overlaps of more theories than this are illegible in one panel.
_MAX_THEORIES_WITH_OVERLAPS = 3
_PRINTED_TIME_STRIDE = 10


def run_prediction(
    scenario: Scenario, options: dict[str, Any], result_path: str | None, figure_path: str | None
) -> None:
    """Call `predict` with `options`, then save, draw and print the result."""
    outputs = _validate_outputs(options, result_path, figure_path)
    result = call_with_progress("predict", sc.predict, scenario, **options)
    outputs.save_result(result)
    outputs.save_plot(result)
    print_table(build_table(_select_printed_errors(result, options)), result.attrs["method"])


def run_simulation(
    scenario: Scenario, options: dict[str, Any], result_path: str | None, figure_path: str | None
) -> None:
    """Call `simulate` with `options`, save and draw the result, and print its mean over trials."""
    from ...studies.trials import average_matched_trials

    outputs = _validate_outputs(options, result_path, figure_path)
    result = call_with_progress("simulate", sc.simulate, scenario, **options)
    outputs.save_result(result)
    outputs.save_plot(result)
    means = average_matched_trials(_select_printed_errors(result, options))
    print_table(build_table(means[sorted(means, key=str)]), f"mean of {result.sizes['trial']} trials")


def run_comparison(
    scenario: Scenario, options: dict[str, Any], result_path: str | None, figure_path: str | None
) -> None:
    """Simulate, and compare with each theory. A failed theory is reported after the others are saved."""
    outputs = _validate_outputs(options, result_path, figure_path)
    arguments_by_method, required_methods = _plan_predictions(scenario, options)
    simulation_options = {
        name: value for name, value in options.items() if name not in ("method", "accuracy")
    }
    simulation_options["record"] = parse_record_options(options.get("record", ()), RECORD_OPTIONS) - {
        "response"
    }
    simulation = call_with_progress("simulate", sc.simulate, scenario, **simulation_options)
    predictions, failures = {}, {}
    for name, arguments in arguments_by_method.items():
        try:
            predictions[name] = call_with_progress(name, sc.predict, scenario, **arguments)
        except ComputationError as error:
            failures[name] = f"`{name}` is left out. {error}"

    comparisons = {name: sc.compare(prediction, simulation) for name, prediction in predictions.items()}
    outputs.save_result(
        comparisons if outputs.is_csv and comparisons else predictions | {"simulation": simulation}
    )
    omit_overlaps = len(predictions) > _MAX_THEORIES_WITH_OVERLAPS and not options.get("record")
    panels = ["generalization_error", "training_error"] if omit_overlaps else None
    outputs.save_plot(predictions, simulation, panels=panels)
    _print_comparisons(comparisons, options)
    for name in failures.keys() - required_methods:
        print(f"note: {failures[name]}", file=sys.stderr)
    if messages := [failures[name] for name in required_methods if name in failures]:
        raise ComputationError("\n".join(messages))


def _plan_predictions(
    scenario: Scenario, options: dict[str, Any]
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return the validated arguments of `predict` by method name, and the methods that must succeed."""
    from ...dynamics.methods import METHODS
    from ...dynamics.prediction import choose_method, prepare_prediction

    theory_options = {name: value for name, value in options.items() if name not in SIMULATION_OPTIONS}
    record = parse_record_options(options.get("record", ()), RECORD_OPTIONS)
    requested_names = np.ravel(options.get("method", [])).tolist()
    named_methods = [choose_method(scenario, name).name for name in requested_names if name != "all"]
    required_methods = named_methods or [choose_method(scenario, None).name]
    if "all" in requested_names:
        optional_methods = list(METHODS)
    else:
        optional_methods = [] if named_methods or scenario.fresh_examples else [_DEFAULT_APPROXIMATION]
    arguments_by_method = {}
    for name in dict.fromkeys(required_methods + optional_methods):
        arguments: dict[str, Any] = theory_options | {
            "method": name,
            "record": record.intersection(METHODS[name].records),
        }
        try:
            prepare_prediction(scenario, **arguments)
            arguments_by_method[name] = arguments
        except InputError as error:
            if name in required_methods:
                raise
            if "all" in requested_names:
                print(f"note: `{name}` is left out. {error}", file=sys.stderr)
    return arguments_by_method, required_methods


def _print_comparisons(comparisons: Mapping[str, xr.Dataset], options: dict[str, Any]) -> None:
    """Print a table for each method and error, followed by the distinct notes of the comparisons."""
    from ...dynamics.methods import METHODS

    # The exact theories come last, so that they stay on the screen.
    for name in sorted(comparisons, key=lambda name: METHODS[name].exact):
        label = name if METHODS[name].exact else f"{name} (an approximation)"
        errors = _select_printed_errors(comparisons[name], options).drop_vars("test_error")
        for error_name, statistics in errors.items():
            table = build_table(statistics.drop_sel(statistic="difference").to_dataset("statistic"))
            print_table(table, f"{error_name}: {label} against simulation")
            print()
    notes = [note for result in comparisons.values() for note in result.attrs.get("note", "").splitlines()]
    for note in dict.fromkeys(notes):
        print(textwrap.fill(note, 100, initial_indent="# ", subsequent_indent="# "))


def _validate_outputs(
    options: dict[str, Any], result_path: str | None, figure_path: str | None
) -> OutputFiles:
    """Validate both paths, and that the result's format can hold the variables of `record`."""
    outputs = OutputFiles(result_path, figure_path)
    if outputs.is_csv and options.get("record"):
        raise InputError(
            f"CSV cannot hold the variables of `record`; got `--out` {result_path}. Use the suffix .nc."
        )
    return outputs


def _select_printed_errors(result: xr.Dataset, options: dict[str, Any]) -> xr.Dataset:
    """Select the errors at every output time if `time` is a list, and at every tenth if it is an end time."""
    errors = result[[name for name in result if "_error" in str(name)]]
    return errors if np.ndim(options["time"]) else errors.isel(time=slice(None, None, _PRINTED_TIME_STRIDE))
