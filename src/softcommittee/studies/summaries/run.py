"""The entry point of summaries."""

import reprlib
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from ...model.results import get_kind, read_scenario, read_settings
from ...model.statistics import compute_mean_and_sem
from ...runtime.arrays import Array
from ...runtime.errors import InputError
from ...runtime.validation import validate_argument
from ..sweeps.layout import map_points
from ..trials import average_matched_trials
from .curve import ERROR_FLOOR, MIN_Z_SCORE, RESOLUTION, Curve, find_best_stop
from .decay import estimate_decay_rate
from .noise import estimate_noise, estimate_noise_of_mean
from .plateau import compute_specialization, find_plateau
from .settling import has_settled

Trials = Literal["each", "mean"]

_MIN_TIME_COUNT = 10
# A user's `run` may return a learning curve too.
_LEARNING_CURVE_KINDS = ("prediction", "simulation", "extrapolation", "custom")
# The variables of every summary.
SUMMARIES = (
    "plateau_height", "plateau_start", "plateau_end", "plateau_length", "best_time", "best_error",
    "early_stopping_gain", "final_generalization_error", "final_test_error", "final_training_error",
    "settled", "decay_rate",
)  # fmt: skip
_ERRORS = ("generalization_error", "test_error", "training_error", "classification_error")
# Below this fraction of the teacher's own `specialization`, a network is in the symmetric phase.
_SYMMETRIC_PHASE_FRACTION = 0.3


def summarize(result: xr.Dataset, trials: Trials = "each") -> xr.Dataset:
    """Describe a learning curve in a few numbers, for each trial and each point of a sweep.

    Parameters
    ----------
    result
        A result of `predict` or `simulate`, or a sweep of them, with at least ten output times.
    trials
        "each" summarizes every trial, and "mean" their mean curve.

    Returns
    -------
    Of the generalization error: `plateau_height`, `plateau_start`, `plateau_end` and `plateau_length`;
    `best_time`, `best_error` and `early_stopping_gain`; and the `decay_rate` of its last approach. Then each
    error at the last time as `final_<name>`, and whether they have `settled`. A feature that a curve lacks is
    NaN, and so is every feature of a curve that is not finite.
    """
    if not (isinstance(result, xr.Dataset) and is_learning_curve(result)):
        raise InputError(
            f"`result` must be a learning curve, or a sweep of them; got {reprlib.repr(result)}."
        )
    require_time_count(result.sizes["time"])
    summarize_point = partial(_summarize_point, trials=validate_argument("trials", trials, Trials))
    return map_points(summarize_point, result).assign_attrs(kind="summary")


def is_learning_curve(result: xr.Dataset) -> bool:
    """Test whether `result` is of a learning curve's kind, and has the generalization error over time."""
    return (
        get_kind(result) in _LEARNING_CURVE_KINDS
        and "scenario" in result.attrs
        and "generalization_error" in result
        and "time" in result.dims
    )


def require_time_count(count: int) -> None:
    """Raise `InputError` unless a curve with this many output times can be summarized."""
    if count < _MIN_TIME_COUNT:
        raise InputError(
            f"A summary needs {_MIN_TIME_COUNT} output times; got {count}. "
            "Give `time` an end time, or a longer list."
        )


class _CurveContext(NamedTuple):
    """The properties that all curves of one result share."""

    times: Array
    accuracy: float
    output_scale: float  # the largest squared output weight of the teacher
    symmetric_threshold: float  # the `specialization` below which a network is in the symmetric phase
    may_overfit: bool
    is_simulated: bool


def _build_context(result: xr.Dataset) -> _CurveContext:
    scenario = read_scenario(result)
    T = scenario.overlaps().T
    # With a linear activation or identical teachers, the optimum itself can be unspecialized.
    is_linear = "linear" in (scenario.activation, scenario.teacher_activation)
    teacher_order = 0.0 if is_linear else float(compute_specialization(T, T))
    return _CurveContext(
        result.variables["time"].values,
        read_settings(result).get("accuracy", 0.0),
        float(np.square(scenario.output_weights()[1]).max()),
        _SYMMETRIC_PHASE_FRACTION * teacher_order if teacher_order > RESOLUTION else 0.0,
        not scenario.fresh_examples,
        "trial" in result.dims or get_kind(result) == "simulation",
    )


def _extract_arrays(result: xr.Dataset) -> dict[str, Array]:
    """Extract the errors, their sems and the overlaps, with axes (trial, time, ...) or (time, ...)."""
    return {
        str(name): result.variables[name].transpose("trial", "time", ..., missing_dims="ignore").values
        for name in result
        if name in ("Q", "R") or str(name).removesuffix("_sem") in _ERRORS
    }


def _summarize_point(result: xr.Dataset, trials: Trials) -> xr.Dataset:
    """Summarize a result that is not a sweep."""
    context, arrays = _build_context(result), _extract_arrays(result)
    if "trial" not in result.dims:
        noises = _estimate_noises(context, arrays)
        variables = _summarize_curves(context, arrays, noises)
    elif trials == "each":
        rows = []
        for index in range(result.sizes["trial"]):
            trial = {name: array[index] for name, array in arrays.items()}
            rows.append(_summarize_curves(context, trial, _estimate_noises(context, trial)))
        variables = {name: ("trial", [row[name] for row in rows]) for name in rows[0]}
    else:
        noises = {
            name: estimate_noise_of_mean(context.times, arrays[name]) for name in _list_finite_errors(arrays)
        }
        # Hidden units cannot be matched between trials by overlaps that are not finite.
        names = list(arrays) if _has_overlaps(arrays) else [name for name in arrays if name in _ERRORS]
        with np.errstate(invalid="ignore"):
            means = average_matched_trials(result[names])
        variables = _summarize_curves(context, _extract_arrays(means), noises)
        if _has_overlaps(arrays):
            # Trials that specialize in different directions cancel in the mean overlaps.
            variables["settled"] &= not _is_escaping(context, arrays["Q"], arrays["R"])
        if variables["best_time"] < context.times[-1] and result.sizes["trial"] > 1:
            best_times = context.times[arrays["generalization_error"].argmin(axis=1)]
            _, trial_sem = compute_mean_and_sem(best_times)
            variables["best_time_sem"] = np.hypot(variables["best_time_sem"], trial_sem)
    return xr.Dataset(variables, attrs=result.attrs)


def _list_finite_errors(arrays: dict[str, Array]) -> list[str]:
    """List the errors that are finite throughout."""
    return [name for name in _ERRORS if name in arrays and np.isfinite(arrays[name]).all()]


def _has_overlaps(arrays: dict[str, Array]) -> bool:
    return all(name in arrays and np.isfinite(arrays[name]).all() for name in ("Q", "R"))


def _estimate_noises(context: _CurveContext, arrays: dict[str, Array]) -> dict[str, Array]:
    """Estimate the standard deviation at each time of each finite error of a single curve."""
    noises = {}
    for name in _list_finite_errors(arrays):
        sem = arrays.get(f"{name}_sem", np.nan)
        if context.is_simulated:
            noises[name] = np.fmin(estimate_noise(context.times, arrays[name]), sem)
        else:
            noises[name] = np.nan_to_num(np.broadcast_to(sem, context.times.shape))
    return noises


def _summarize_curves(
    context: _CurveContext, arrays: dict[str, Array], noises: dict[str, Array]
) -> dict[str, Any]:
    """Summarize one trial, mean or prediction. `noises` has an entry for each finite error."""
    times, sem = context.times, arrays.get("generalization_error_sem")
    names = [name for name in SUMMARIES if name.startswith("plateau_")]
    names += ["best_time", "best_time_sem", "best_error", "best_error_sem", "early_stopping_gain"]
    summary: dict[str, Any] = {name: np.nan for name in names if sem is not None or name in SUMMARIES}
    for name in _ERRORS:
        summary |= {f"final_{key}": float(arrays[key][-1]) for key in (name, f"{name}_sem") if key in arrays}
    summary |= {"settled": False, "decay_rate": np.nan, "decay_rate_sem": np.nan}
    if "generalization_error" not in noises:
        return summary

    # Numerical error scales with the squared outputs, which are small only if both of these are.
    resolution = RESOLUTION * min(
        max(context.output_scale, arrays["generalization_error"].max(), ERROR_FLOOR), 1.0
    )
    curves = {name: Curve(times, arrays[name], noise, resolution) for name, noise in noises.items()}
    error = curves["generalization_error"]
    unspecialized, escaping, path_length = np.zeros(len(times), bool), False, None
    if _has_overlaps(arrays):
        Q, R = arrays["Q"], arrays["R"]
        unspecialized, escaping = (
            compute_specialization(R, Q) < context.symmetric_threshold,
            _is_escaping(context, Q, R),
        )
        steps = np.hypot(*(np.linalg.norm(np.diff(overlap, axis=0), axis=(1, 2)) for overlap in (Q, R)))
        path_length = np.append(0, np.cumsum(steps))

    plateau = find_plateau(error, unspecialized, context.may_overfit)
    # The lowest of n fluctuations is about √(2 ln n) standard deviations below their mean.
    selection_factor = (
        (np.sqrt(2 * np.log(len(times))) + MIN_Z_SCORE) / (np.sqrt(2) * MIN_Z_SCORE)
        if context.is_simulated
        else 1
    )
    stop = find_best_stop(error._replace(sem=selection_factor * error.sem), context.accuracy)
    rate = estimate_decay_rate(error, np.fmax(plateau.end, times[0]), path_length)
    features = {
        "plateau_height": plateau.height,
        "plateau_start": plateau.start,
        "plateau_end": plateau.end,
        "plateau_length": plateau.end - plateau.start,
        "best_time": stop.time,
        "best_error": stop.error,
        "early_stopping_gain": error.values[-1] - stop.error,
        "decay_rate": rate.value,
        "decay_rate_sem": rate.sem,
    }
    if sem is not None:
        features |= {"best_time_sem": stop.time_sem, "best_error_sem": np.interp(stop.time, times, sem)}
    settled = not escaping and all(has_settled(curve) for curve in curves.values())
    return summary | {name: float(value) for name, value in features.items()} | {"settled": settled}


def _is_escaping(context: _CurveContext, Q: Array, R: Array) -> bool:
    """Test whether the specialization or the norm of `R` grew by over 10% in the last 30% of the run.

    Near a saddle point the errors are constant, and only the overlaps show the instability. They have shape
    (..., time, K, K) and (..., time, K, M), and any leading axis of trials is averaged over.
    """
    times, measures = context.times, [np.linalg.norm(R, axis=(-2, -1))]
    if context.symmetric_threshold:
        measures.append(compute_specialization(R, Q))
    means = [measure.reshape(-1, len(times)).mean(axis=0) for measure in measures]
    earlier_time = times[-1] - 0.3 * np.ptp(times)
    return any(mean[-1] > 1.1 * np.interp(earlier_time, times, mean) + ERROR_FLOOR for mean in means)
