"""Comparison of a theory with a simulation, in standard errors."""

import json
import reprlib

import numpy as np
import xarray as xr

from ..model.results import Kind, get_kind, read_scenario, read_settings
from ..model.scenario import Scenario
from ..model.user_code import Omitted
from ..runtime.arrays import Array
from ..runtime.errors import InputError
from .comparison_notes import collect_notes
from .scenario_equivalence import find_different_fields, resolve_fields
from .sweeps.layout import extract_point, get_swept_axes
from .trials import average_matched_trials

# Relative rounding error, which is the only variation at time 0, where all trials have the same overlaps.
_RELATIVE_ROUNDING_ERROR = 1e-6


def compare(theory: xr.Dataset, runs: xr.Dataset) -> xr.Dataset:
    """Compare a theory with a simulation of the same scenario, at the output times that they share.

    Parameters
    ----------
    theory
        A result of `predict` or `extrapolate`.
    runs
        A result of `simulate`, with its trials.

    Returns
    -------
    Each variable that both have gains an axis `statistic`:

    - `theory` and `theory_sem`, which is 0 for a theory that does not sample;
    - `simulation` and `simulation_sem`, over trials whose hidden units were matched to the theory's;
    - `difference`, theory minus simulation, and `deviation`, the same in combined standard errors.

    Results of different scenarios are refused. The attribute `note`, if present, reports a large deviation
    and each reason why the two need not agree, one on each line.
    """
    _require_result("theory", theory, "predict", ("prediction", "extrapolation"), has_trials=False)
    _require_result("runs", runs, "simulate", ("simulation",), has_trials=True)
    runs = _align_times(runs, theory.time.values)
    if (shared_times := np.intersect1d(theory.time, runs.time)).size == 0:
        raise InputError("`theory` and `runs` share no output time. Give both calls the same `time`.")
    if axes := get_swept_axes(theory) + get_swept_axes(runs):
        raise InputError(f"`compare` takes one point of a sweep at a time. Select it: sel({axes[0]}=...).")
    theory, runs = _extract_selected_point("theory", theory), _extract_selected_point("runs", runs)
    runs = runs.isel(time=runs.time.values <= shared_times[-1])
    scenario = read_scenario(theory)
    matching_trials = _find_trials_starting_at(scenario, runs)
    _require_same_scenario(scenario, runs, bool(matching_trials.any()))
    measured = average_matched_trials(runs, theory)
    variables = {}
    for name in theory:
        if (
            name in runs
            and name in measured
            and _get_unit_counts(theory[name]) == _get_unit_counts(runs[name])
        ):
            sem = theory.get(f"{name}_sem", xr.zeros_like(theory[name]))
            variables[name] = _compute_statistics(
                *xr.align(theory[name], sem, measured[name], measured[f"{name}_sem"])
            )
    attributes = (
        theory.attrs
        | {"kind": "comparison"}
        | {f"simulation_{key}": runs.attrs[key] for key in ("scenario", "settings", "seed")}
    )
    comparison = xr.Dataset(variables, attrs=attributes)
    shares_start = read_settings(runs).get("start") != "random" or bool(matching_trials.all())
    if notes := collect_notes(comparison, runs, shares_start, get_kind(theory) == "extrapolation"):
        comparison.attrs["note"] = "\n".join(notes)
    return comparison


def _align_times(runs: xr.Dataset, times: Array) -> xr.Dataset:
    """Replace each output time of `runs` by the one of the sorted `times` that it equals up to rounding."""
    own = runs.time.values
    nearest = times[np.searchsorted((times[1:] + times[:-1]) / 2, own)]
    aligned = np.where(np.isclose(own, nearest, rtol=1e-13, atol=0), nearest, own)
    return runs.assign_coords({axis: aligned for axis in ("time", "time2") if axis in runs.dims})


def _require_result(
    parameter: str, result: object, function_name: str, kinds: tuple[Kind, ...], has_trials: bool
) -> None:
    """Raise `InputError` unless `result` is a learning curve of one of `kinds`, or from a user's `run`."""
    requirement = f"`{parameter}` must be a result of `{function_name}`"
    if not isinstance(result, xr.Dataset) or "scenario" not in result.attrs or "time" not in result.dims:
        raise InputError(f"{requirement}; got {reprlib.repr(result)}.")
    if (kind := get_kind(result)) not in (*kinds, "custom"):
        raise InputError(
            f"{requirement}; got one of the kind {kind!r}. Call `compare(theory, runs)` in this order."
        )
    if ("trial" in result.dims) != has_trials:
        raise InputError(
            f"{requirement}, {'with' if has_trials else 'without'} the axis `trial`; "
            f"got the axes {tuple(result.dims)}."
        )


def _extract_selected_point(parameter: str, result: xr.Dataset) -> xr.Dataset:
    """Convert a selected point of a sweep to an ordinary result, unless it failed or lost its coordinates."""
    if "failed" in result and result.failed.any():
        raise InputError(
            f"`{parameter}` is a point of a sweep that failed. {result.failure.item()} Select another point."
        )
    for name in json.loads(result.attrs.get("sweep", "{}")):
        if name not in result.coords and (name in Scenario.model_fields or name in ("dimension", "start")):
            raise InputError(
                f"`{parameter}` is from a sweep over `{name}`, and has lost that coordinate. "
                f"Select the point with sel({name}=...), without `drop`."
            )
    return extract_point(result)


def _find_trials_starting_at(scenario: Scenario, runs: xr.Dataset) -> Array:
    """Test, for each trial, whether its measured state at time 0 is the start of `scenario`."""
    Q0, R0, _ = scenario.overlaps()
    matches = np.full(runs.sizes["trial"], runs.time.values[0] == 0 and "Q" in runs and "R" in runs)
    for name, expected in {"Q": Q0, "R": R0, "student_outputs": scenario.output_weights()[0]}.items():
        if name in runs:
            actual = runs[name].isel(time=0).transpose("trial", ...).values
            if actual.shape[1:] != expected.shape:
                return np.zeros_like(matches)
            # `starting_at` copies R and the output weights, and may raise the diagonal of Q by 1e-5.
            tolerance = (2e-5 if name == "Q" else _RELATIVE_ROUNDING_ERROR) * np.abs(expected).max()
            matches &= np.abs(actual - expected).reshape(len(matches), -1).max(axis=1) <= tolerance
    return matches


def _require_same_scenario(scenario: Scenario, runs: xr.Dataset, starts_at_trial: bool) -> None:
    """Raise `InputError` unless the theory's `scenario` is the problem that `runs` simulated."""
    simulated, settings = read_scenario(runs), read_settings(runs)
    names = find_different_fields(scenario, simulated, float(runs.time[-1]))
    ignored = {"Q0", "R0", "student_outputs"} if starts_at_trial else set()
    if settings.get("start") == "random" and scenario.K == simulated.K:
        # A random start uses only the diagonal of Q0. If it was not recorded, allow for its sampling error.
        tolerance = _RELATIVE_ROUNDING_ERROR if runs.time[0] == 0 else 5 * np.sqrt(2 / settings["dimension"])
        actual, expected = scenario.overlaps().Q.diagonal(), simulated.overlaps().Q.diagonal()
        ignored |= {"Q0", "R0"} if np.allclose(actual, expected, rtol=tolerance, atol=0) else {"R0"}
    first, second = resolve_fields(scenario), resolve_fields(simulated)
    if differences := [
        f"`{name}` is {_format_value(first[name])} in `theory` and {_format_value(second[name])} in `runs`"
        for name in names
        if name not in ignored
    ]:
        raise InputError(
            f"`theory` and `runs` are of different scenarios: {'; '.join(differences)}. "
            "Give `predict` and `simulate` the same scenario, or use `plot` to show different ones."
        )


def _format_value(value: object) -> str:
    """Format the value of a scenario's field for an error message."""
    if isinstance(value, Omitted):
        return f"{value} (digest {value.digest})"
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray) else value)


def _get_unit_counts(variable: xr.DataArray) -> list[int | None]:
    """Get the numbers of student and teacher units in `variable`, or None for an absent axis."""
    return [variable.sizes.get(axis) for axis in ("i", "n")]


def _compute_statistics(
    theory: xr.DataArray, theory_sem: xr.DataArray, mean: xr.DataArray, sem: xr.DataArray
) -> xr.DataArray:
    """Stack the statistics of one variable along a last axis `statistic`. `mean` and `sem` are simulated."""
    difference = theory - mean
    magnitude = abs(theory).max([axis for axis in ("i", "k", "n") if axis in theory.dims])
    combined_sem = (theory_sem**2 + sem**2 + (_RELATIVE_ROUNDING_ERROR * magnitude) ** 2) ** 0.5
    columns = {
        "theory": theory,
        "theory_sem": theory_sem,
        "simulation": mean,
        "simulation_sem": sem,
        "difference": difference,
        "deviation": difference / combined_sem,
    }
    return xr.Dataset(columns).to_dataarray("statistic").transpose(..., "statistic")
