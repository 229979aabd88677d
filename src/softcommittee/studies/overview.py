"""One number for each point of a sweep, as its tables, line plots and heat maps show it."""

from collections.abc import Sequence

import xarray as xr

from ..model.statistics import average_over_trials
from ..runtime.errors import InputError
from ..runtime.validation import format_unknown_name
from .summaries.run import SUMMARIES, is_learning_curve, summarize

MISSING_SUFFIX = "_missing_trials"
_UNIT_AXES = {"i", "k", "n", "example", "time2"}
_DEFAULT_QUANTITIES = (
    "generalization_error", "training_error", "classification_error", "specialization",
    "plateau_height", "plateau_length", "best_time", "final_generalization_error",
)  # fmt: skip


def list_quantities(result: xr.Dataset) -> list[str]:
    """List the names that `build_overview` accepts: scalar numeric variables, and any summaries."""
    names = [
        str(name)
        for name, variable in result.items()
        if variable.dtype.kind in "fiub" and name != "failed" and not _UNIT_AXES & set(variable.dims)
    ]
    names = [name for name in names if not name.endswith("_sem")]
    return [*names, *SUMMARIES] if is_learning_curve(result) else names


def list_default_quantities(result: xr.Dataset) -> list[str]:
    """List the `_DEFAULT_QUANTITIES` that have a value in `result`, or else all its scalar variables."""
    names = [name for name in list_quantities(result) if name in result]
    return [name for name in _DEFAULT_QUANTITIES if name in names and result[name].notnull().any()] or names


def reduce_sweep_points(result: xr.Dataset, names: Sequence[str], keep_time: bool = False) -> xr.Dataset:
    """Select the variables or summaries `names` with any `_sem`, at the last time unless `keep_time`.

    Trials give their mean and standard error. Where only some trials have a value the mean is NaN, and
    `<name>_missing_trials` counts the others. A variable taken at one time has it in the attribute `time`.
    """
    quantities = list_quantities(result)
    for name in names or [""]:
        if name not in quantities:
            raise InputError(format_unknown_name("quantity", name, quantities))
    values = result[_list_with_sems(result, quantities)]
    is_trial = _compute_trial_mask(values) if "trial" in values.dims else None
    time_dependent_names = [name for name in names if name in values and "time" in values[name].coords]
    if summary_names := [name for name in names if name not in result]:
        summaries = summarize(result, trials="each")
        if "trial" in summaries.dims:
            # Labels align the two, since `summarize` drops the padding of a point selected from a sweep.
            values = values.assign_coords(trial=values.trial.values)
            summaries = summaries.assign_coords(trial=values.trial.values[: summaries.sizes["trial"]])
        values = values.assign(summaries[_list_with_sems(summaries, summary_names)].data_vars)
    end_time = float(result.time.values.flat[-1]) if "time" in result.coords else None
    if "time" in values.dims and not keep_time:
        values = values.isel(time=-1)
    values = values[_list_with_sems(values, names)]
    if is_trial is not None and "trial" in values.dims:
        values = _average_and_count_missing(values, is_trial)
    for name in [*time_dependent_names, *(name for name in summary_names if name.startswith("final_"))]:
        if "time" not in values[name].dims:
            values[name] = values[name].assign_attrs(time=end_time)
    return values.assign_attrs(result.attrs)


def describe_time(values: xr.Dataset) -> str:
    """Describe the time of an overview's `values`, such as "at time 10", or "" for several times."""
    if "time" not in values.coords or values.time.ndim:
        return ""
    time = f"time {values.time.item():g}"
    names = [name for name in values if not str(name).endswith(("_sem", MISSING_SUFFIX))]
    timed_count = sum("time" in values[name].attrs for name in names)
    if 0 < timed_count < len(names):
        return f"at {time}, with summaries up to it"
    return f"at {time}" if timed_count else f"up to {time}"


def _list_with_sems(result: xr.Dataset, names: Sequence[str]) -> list[str]:
    """List those `names` that `result` has, each followed by its `_sem` if there is one."""
    return [key for name in names for key in (name, f"{name}_sem") if key in result]


def _compute_trial_mask(values: xr.Dataset) -> xr.DataArray:
    """Compute a mask along `trial`, false for the trailing NaN padding of a point with fewer trials."""
    has_value = xr.DataArray([False] * values.sizes["trial"], dims="trial")
    for variable in values.values():
        # Boolean variables are padded with False, which cannot be distinguished from a value.
        if "trial" in variable.dims and variable.dtype.kind != "b":
            is_set = variable.notnull().reset_coords(drop=True)
            has_value = has_value | (is_set.any("time") if "time" in is_set.dims else is_set)
    has_value = has_value.drop_vars("trial", errors="ignore")
    reverse = {"trial": slice(None, None, -1)}
    return has_value.isel(reverse).cumsum("trial").isel(reverse) > 0


def _average_and_count_missing(values: xr.Dataset, is_trial: xr.DataArray) -> xr.Dataset:
    """Average `values` over trials, adding `<name>_missing_trials` where only some trials have a value."""
    samples = {
        name: variable.astype(float).where(is_trial)
        for name, variable in values.items()
        if "trial" in variable.dims and not str(name).endswith("_sem")
    }
    averages, trial_count = average_over_trials(values.assign(samples), is_trial), is_trial.sum("trial")
    for name, variable in samples.items():
        value_count = variable.count("trial")
        if ((value_count > 0) & (value_count < trial_count)).any():
            averages[f"{name}{MISSING_SUFFIX}"] = trial_count - value_count
    return averages
