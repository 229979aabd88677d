"""The implementation of the command `tune`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...model.scenario import Scenario
from ...runtime.errors import InputError
from ...simulation.run import simulate
from ...storage.tables import build_table
from ...studies.formatting import format_with_uncertainty
from ...studies.tuning.confirmation import confirm, validate_confirmation_options
from ...studies.tuning.run import tune
from ...studies.tuning.threshold import decay_threshold
from ..progress import call_with_progress
from .outputs import OutputFiles, print_table


def run_tuning(
    scenario: Scenario,
    bounds: Mapping[str, str],
    options: dict[str, Any],
    simulation_options: dict[str, Any] | None,
    execution: Mapping[str, Any],
    result_path: str | None,
    figure_path: str | None,
) -> None:
    """Call `tune`, and `confirm` unless `simulation_options` is None; then save and draw the result.

    `bounds` maps each tuned name to the text LOW:HIGH. `execution` holds `store`, `executor` and `workers`.
    """
    outputs = OutputFiles(result_path, figure_path)
    over = {name: _parse_bounds(name, text) for name, text in bounds.items()}
    if simulation_options is not None:
        simulation_options = validate_confirmation_options(**simulation_options, seed=options.get("seed", 0))
        # A simulation of zero steps validates `dimension` before the search begins.
        simulate(scenario, [0.0], simulation_options["dimension"], trials=1)
    tuning = call_with_progress("tune", tune, scenario, over, **options, **execution)
    print(f"# {tuning.tried.attrs['method']}, at time {tuning.time:.4g}\n{tuning!r}", flush=True)
    if simulation_options is not None:
        simulation_options |= execution
        confirmation = call_with_progress("confirm", confirm, tuning, **simulation_options)
        tuning["confirmation"] = confirmation
        print()
        title = "simulation: {trials} trials at N = {dimension}".format(**simulation_options)
        print_table(build_table(confirmation.drop_vars("confirmed")), title)
        print(f"# {_describe_confirmation(confirmation)}")
    outputs.save_result(tuning)
    outputs.save_plot(tuning)


def run_threshold_search(
    scenario: Scenario,
    alpha_bounds: str,
    options: dict[str, Any],
    result_path: str | None,
    figure_path: str | None,
) -> None:
    """Call `decay_threshold` within `alpha_bounds`, the text LOW:HIGH; then save, print and draw."""
    outputs = OutputFiles(result_path, figure_path)
    alpha = _parse_bounds("--decay-threshold", alpha_bounds)
    result = call_with_progress("tune", decay_threshold, scenario, alpha, **options)
    outputs.save_result(result)
    title = f"{result.attrs['method']}: generalization error at time {options['time']:g}"
    print_table(build_table(result.drop_vars(["threshold", "threshold_sem"])), title)
    if np.isfinite(result.threshold):
        threshold = format_with_uncertainty(result.threshold.item(), result.threshold_sem.item())
        print(f"This decay hurts above alpha = {threshold}")
    else:
        print(result.attrs["note"])
    outputs.save_plot(result)


def _parse_bounds(name: str, text: str) -> tuple[float, float]:
    """Parse the text LOW:HIGH of the option `name`."""
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"`{name}` needs bounds LOW:HIGH, such as 0.1:2; got {text!r}.") from None
    return low, high


def _describe_confirmation(confirmation: xr.Dataset) -> str:
    """Describe in one line whether simulation confirmed the tuned settings, with a remedy if it did not."""
    if confirmation.confirmed:
        return "Confirmed: the tuned run beats every other by more than three standard errors."
    if (confirmation.verdict == "better").any():
        return (
            "Not confirmed: another run does better at this N. Try a larger --dimension or finer --accuracy."
        )
    return "No run measurably beats the tuned one, but some are too close to tell. Try more --trials."
