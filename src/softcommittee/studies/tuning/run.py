"""The entry point of tuning."""

import json
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import xarray as xr
from pydantic import Field

from ...dynamics.method import Method
from ...model.request import parse_output_times
from ...model.results import build_attributes
from ...model.scenario import Scenario
from ...model.schedules import RATE_FIELDS
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError, InputError
from ...runtime.progress import Progress
from ...runtime.validation import Count, Positive, format_unknown_name, validate_argument
from ...storage.destinations import PathLike
from ..summaries.curve import find_best_stop
from ..sweeps.calls import Failure, Outcome
from .bounds import Bounds, parse_bounds
from .objective import (
    MIN_RESOLVED_ERROR,
    FieldChanges,
    Objective,
    compute_log_errors,
    compute_score,
    extract_error_curve,
)
from .result import Tuning, is_schedule
from .schedules import optimize_schedules
from .search import MAX_AXIS_COUNT, Minimum, estimate_sem, find_minimum

TUNABLE_SETTINGS = (*RATE_FIELDS, "time", "Q0", "student_outputs", "batch_fraction")
MAX_KNOT_COUNT = 65
_STOPPING_TIME_COUNT = 161


def tune(
    scenario: Scenario,
    over: Mapping[str, tuple[float, float]],
    time: float | None = None,
    knots: int | None = None,
    method: str | Method | None = None,
    accuracy: float | None = None,
    seed: int = 0,
    store: PathLike | None = None,
    executor: Any = None,
    progress: Progress | None = None,
    *,
    workers: int | None = None,
) -> Tuning:
    """Find the settings that give the least generalization error, by theory.

    Parameters
    ----------
    scenario
        The problem, which is also the untuned run.
    over
        The bounds (lowest, highest) of each setting to tune: `learning_rate`, `weight_decay`, `time` (the
        stopping time), `output_learning_rate`, `Q0`, `student_outputs` or `batch_fraction`.
    time
        When the error is measured. If `time` is tuned, this is only the end of the untuned run, which by
        default is the highest time.
    knots
        Tune each rate in `over` as a piecewise-linear schedule with this many points. It needs fresh
        examples.
    method, accuracy, seed
        As in `predict`. The default theory is exact, and a finer `accuracy` locates a flat minimum better.
    store, executor, workers
        As in `sweep`.
    progress
        Called with the fraction done.

    Returns
    -------
    The best `scenario` and `time`, the tuned values in `best` and `best_sem`, their `error` and `error_sem`,
    and the points `tried`. If the search finds nothing better than the untuned scenario, `notes` reports
    it, and that scenario is the result unless the bounds exclude it.
    """
    scenario = validate_argument("scenario", scenario, Scenario)
    bounds = _parse_search_bounds(scenario, over)
    time_bounds = bounds.get("time")
    if time is None and time_bounds is None:
        raise InputError("`tune` needs the `time` at which to measure the error, or its bounds in `over`.")
    end_time = time_bounds.high if time is None and time_bounds else validate_argument("time", time, Positive)
    times = (
        time_bounds.compute_value(np.linspace(0, 1, _STOPPING_TIME_COUNT))
        if time_bounds
        else np.array([end_time])
    )
    field_bounds = {name: limits for name, limits in bounds.items() if name != "time"}
    options = {"method": method, "accuracy": accuracy, "seed": seed}
    objective = Objective(scenario, options, store, executor, workers, progress)
    upper_bound_scenario = scenario.replace(**{name: limits.high for name, limits in field_bounds.items()})
    accuracy = objective.resolve_accuracy(upper_bound_scenario, times)
    if knots is not None:
        knots = _validate_knots(knots, scenario, bounds)

    best: dict[str, Any] = {}
    best_sem: dict[str, float] = {}
    if field_bounds:
        minimum = _optimize_constants(objective, field_bounds, times)
        for axis, (name, limits) in enumerate(field_bounds.items()):
            best[name] = float(limits.compute_value(minimum.position[axis]))
            best_sem[name] = estimate_sem(limits.compute_value(minimum.samples[:, axis]), best[name])
    else:
        objective.score_variants([{}], times)
    history = objective.build_history_table(list(field_bounds))
    if knots is not None:
        objective.progress_per_batch = 0.01
        best, best_sem = optimize_schedules(objective, field_bounds, minimum.position, knots, end_time), {}

    tuning = Tuning()
    tuning.bounds, tuning.untuned_scenario, tuning.untuned_time = bounds, scenario, end_time
    tuning.scenario, tuning.time = scenario.replace(**best), end_time
    tuning.best = {
        name: value if knots is None else getattr(tuning.scenario, name) for name, value in best.items()
    }
    if time_bounds:
        (outcome,) = objective.solve_variants([best], times)
        stop = find_best_stop(extract_error_curve(_require_success(outcome)), accuracy)
        tuning.time = float(stop.time)
        tuning.best = {**tuning.best, "time": tuning.time}
        best_sem["time"] = float(stop.time_sem)
    tuning.best_sem = best_sem
    _solve_final_curves(tuning, objective, best, np.union1d(times, parse_output_times(end_time)))
    tuning.notes = _collect_notes(tuning)
    if tuning.error > tuning.untuned_error:
        if excluded := _find_settings_outside_bounds(tuning):
            tuning.notes.append(
                f"The untuned scenario has the lower error {tuning.untuned_error:.5g}, but its "
                f"`{excluded[0]}` is outside the bounds. Widen them."
            )
        else:
            _restore_untuned(tuning, np.union1d(times, [end_time]))
    method_name = tuning["tuned"].attrs["method"]
    tuning["tried"] = history.assign_attrs(
        build_attributes("tuning", scenario, method_name, seed, accuracy=accuracy, time=tuning.time),
        tuning=_serialize_best_values(tuning),
    )
    objective.progress(1.0)
    return tuning


def _parse_search_bounds(scenario: Scenario, over: Any) -> dict[str, Bounds]:
    """Validate `over`, and that `scenario` accepts both bounds of each field."""
    if not isinstance(over, Mapping) or not over:
        raise InputError(
            f'`over` must map settings to bounds, such as {{"weight_decay": (0, 0.1)}}; '
            f"got {reprlib.repr(over)}."
        )
    for name in over:
        if name not in TUNABLE_SETTINGS:
            remedy = " Use `sweep` for it." if name in Scenario.model_fields else ""
            raise InputError(format_unknown_name("setting to tune", name, TUNABLE_SETTINGS) + remedy)
    bounds = {name: parse_bounds(name, pair) for name, pair in over.items()}
    fields = [name for name in bounds if name != "time"]
    if len(fields) > MAX_AXIS_COUNT:
        raise InputError(
            f"`over` accepts at most {MAX_AXIS_COUNT} settings besides `time`; got {len(fields)}. "
            "Set some in the scenario."
        )
    for name in fields:
        for value in bounds[name]:
            scenario.replace(**{name: value})
    return bounds


def _validate_knots(knots: int, scenario: Scenario, bounds: Mapping[str, Bounds]) -> int:
    """Validate `knots`, which requires fresh examples and only rates in `bounds`."""
    knots = validate_argument("knots", knots, Annotated[Count, Field(ge=2, le=MAX_KNOT_COUNT)])
    if unsupported := [name for name in bounds if name not in RATE_FIELDS]:
        raise InputError(f"With `knots`, only rates are tuned; got `{unsupported[0]}` in `over`. Remove it.")
    if not scenario.fresh_examples:
        raise InputError(
            f"Schedules are tuned at `alpha` = inf; got {scenario.alpha:g}. Omit `knots`, or compare a few "
            "schedules with `sweep`."
        )
    return knots


def _optimize_constants(objective: Objective, bounds: Mapping[str, Bounds], times: Array) -> Minimum:
    """Minimize the least error over `times`, with respect to a constant value of each field in `bounds`."""

    def evaluate_positions(positions: Array, coarse: bool) -> tuple[Array, Array]:
        variants = [
            {
                name: float(limits.compute_value(position))
                for (name, limits), position in zip(bounds.items(), row, strict=True)
            }
            for row in positions
        ]
        return compute_log_errors(objective.score_variants(variants, times, coarse))

    untuned = {name: _get_setting(objective.scenario, name) for name in bounds}
    initial_guess = None
    if all(isinstance(value, float) for value in untuned.values()):
        initial_guess = np.array([limits.compute_position(untuned[name]) for name, limits in bounds.items()])
    # The theory of fresh examples does not sample, so it is cheap enough for the dense scan.
    return find_minimum(evaluate_positions, len(bounds), objective.scenario.fresh_examples, initial_guess)


def _get_setting(scenario: Scenario, name: str) -> Any:
    """Get a field's value, with an unset `Q0` as the multiple of the identity that it stands for."""
    if name == "Q0" and scenario.Q0 is None:
        return float(scenario.overlaps().Q[0, 0])
    return getattr(scenario, name)


def _require_success(outcome: Outcome) -> xr.Dataset:
    """Return the learning curve of the best settings, or raise `ComputationError` if its solve failed."""
    if isinstance(outcome, Failure):
        raise ComputationError(f"The solve at the best settings failed. {outcome.reason}")
    return outcome


def _solve_final_curves(tuning: Tuning, objective: Objective, best: FieldChanges, times: Array) -> None:
    """Set the curves and errors of `tuning` from new solves, since a minimum over noise is biased low."""
    tuned, untuned = objective.solve_variants([best, {}], np.union1d(times, [0.0, tuning.time]))
    _set_tuned_curve(tuning, _require_success(tuned))
    if not isinstance(untuned, Failure):
        tuning["untuned"] = untuned.assign_attrs(role="untuned")
        untuned = untuned.sel(time=[tuning.untuned_time])
    score = compute_score(untuned)
    tuning.untuned_error, tuning.untuned_error_sem = score.error, score.sem


def _set_tuned_curve(tuning: Tuning, curve: xr.Dataset) -> None:
    """Store `curve` as the tuned learning curve, with its error at `tuning.time`."""
    tuning["tuned"] = curve.assign_attrs(role="tuned")
    score = compute_score(curve.sel(time=[tuning.time]))
    tuning.error, tuning.error_sem = score.error, score.sem


def _find_settings_outside_bounds(tuning: Tuning) -> list[str]:
    """Find the tuned settings whose untuned value is a number that the bounds exclude."""
    untuned = {
        name: tuning.untuned_time if name == "time" else _get_setting(tuning.untuned_scenario, name)
        for name in tuning.best
    }
    return [
        name
        for name, value in untuned.items()
        if isinstance(value, float) and not tuning.bounds[name].low <= value <= tuning.bounds[name].high
    ]


def _restore_untuned(tuning: Tuning, stopping_times: Array) -> None:
    """Replace the search's result by the untuned scenario, stopped at the best of `stopping_times`."""
    curve = tuning["untuned"]
    time = float(curve.generalization_error.sel(time=stopping_times).idxmin())
    settings = {
        name: time if name == "time" else _get_setting(tuning.untuned_scenario, name) for name in tuning.best
    }
    if settings != tuning.best:
        search_result = ", ".join(
            f"`{name}` = {value:.4g}" if isinstance(value, float) else f"a schedule of `{name}`"
            for name, value in tuning.best.items()
        )
        tuning.notes = [
            f"The untuned scenario is kept: the best result within the bounds, {search_result}, has the "
            f"higher error {tuning.error:.5g}. Wider bounds, or a schedule with more `knots`, may do better."
        ]
        tuning.best = settings
        tuning.best_sem = {name: np.nan for name, value in settings.items() if isinstance(value, float)}
    tuning.scenario, tuning.time = tuning.untuned_scenario, time
    _set_tuned_curve(tuning, curve)


def _collect_notes(tuning: Tuning) -> list[str]:
    """List a warning for each best value on a bound, and for an error too small to resolve."""
    notes = []
    for name, value in tuning.best.items():
        values = np.array(value)[:, 1] if np.ndim(value) else np.array([value])
        low, high = tuning.bounds[name]
        if name == "time" and value == high:
            notes.append(f"Stopping before time {high:g} gains nothing measurable.")
        elif values.max() == high or values.min() == low != 0:
            bound = high if values.max() == high else low
            notes.append(f"The best `{name}` reaches its bound {bound:g}. Wider bounds may do better.")
    if tuning.error < 100 * MIN_RESOLVED_ERROR:
        notes.append("The error is too small to resolve, and other settings may do as well. Shorten `time`.")
    return notes


def _serialize_best_values(tuning: Tuning) -> str:
    """Serialize the bounds, best value and sem of each tuned number or schedule as JSON."""
    return json.dumps(
        {
            name: {"bounds": tuning.bounds[name], "best": value, "sem": tuning.best_sem.get(name)}
            for name, value in tuning.best.items()
            if isinstance(value, float) or is_schedule(name, value)
        }
    )
