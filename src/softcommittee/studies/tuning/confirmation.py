"""Validation of tuned settings by simulating finite networks."""

import reprlib
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import numpy as np
import xarray as xr
from pydantic import Field

from ...model.results import build_attributes
from ...model.scenario import Scenario
from ...model.statistics import compute_mean_and_sem
from ...runtime.arrays import Array
from ...runtime.errors import ComputationError, InputError
from ...runtime.progress import Progress, ignore_progress
from ...runtime.validation import Count, Positive, Seed, validate_argument
from ...simulation.run import DEFAULT_DIMENSION, simulate
from ...storage.destinations import PathLike
from ...storage.point_store import PointStore
from ..summaries.curve import ERROR_FLOOR, MIN_Z_SCORE
from ..sweeps.calls import Call, Failure, Outcome
from ..sweeps.cluster import validate_executor, validate_workers
from ..sweeps.points import compute_points, require_any_result
from .result import Tuning, is_schedule

DEFAULT_TRIALS = 20
# No multiple of 0 differs from it, so the neighbour of 0 is this fraction of the bound of larger magnitude.
_ZERO_NEIGHBOUR_FRACTION = 0.1


class _TrainingRun(NamedTuple):
    """A scenario and its stopping time."""

    scenario: Scenario
    time: float


def confirm(
    tuning: Tuning,
    dimension: int = DEFAULT_DIMENSION,
    trials: int = DEFAULT_TRIALS,
    factor: float = 2.0,
    seed: int = 0,
    store: PathLike | None = None,
    executor: Any = None,
    progress: Progress | None = None,
    *,
    workers: int | None = None,
) -> xr.Dataset:
    """Simulate the tuned settings, their neighbours and the untuned run, and compare their errors.

    All runs share each trial's teacher, data and start, so the paired differences have small standard errors.

    Parameters
    ----------
    tuning
        The result of `tune`.
    dimension, trials, seed
        As in `simulate`.
    factor
        A neighbour has one setting multiplied or divided by this, as far as its bounds allow.
    store, executor, workers
        As in `sweep`.
    progress
        Called with the fraction done.

    Returns
    -------
    Over `run`: the mean `generalization_error` and its `excess` over the tuned run, each with its `_sem`, and
    a `verdict`. That is "worse" or "better" from three standard errors, and otherwise "unresolved", or
    "diverges". `confirmed` is whether every other run is worse or diverges.
    """
    if not isinstance(tuning, Tuning):
        raise InputError(f"`tuning` must be what `tune` returned; got {reprlib.repr(tuning)}.")
    options = validate_confirmation_options(dimension, trials, seed)
    factor = validate_argument("factor", factor, Annotated[Positive, Field(gt=1)])
    validate_executor(executor)
    workers = validate_workers(workers, executor)
    tuned = _TrainingRun(tuning.scenario, tuning.time)
    untuned = _TrainingRun(tuning.untuned_scenario, tuning.untuned_time)
    alternatives = [("untuned", untuned), *_generate_neighbours(tuning, factor)]
    runs = {"tuned": tuned} | {label: run for label, run in alternatives if run != tuned}
    calls = [Call(simulate, run.scenario, {"time": [run.time], **options}) for run in runs.values()]
    outcomes = compute_points(
        calls, progress or ignore_progress, None if store is None else PointStore(store), executor, workers
    )
    require_any_result(outcomes)
    errors = np.array(
        [
            _extract_trial_errors(label, outcome, options["trials"])
            for label, outcome in zip(runs, outcomes, strict=True)
        ]
    )
    variables = {}
    for name, values in {"generalization_error": errors, "excess": errors - errors[0]}.items():
        variables[name], variables[f"{name}_sem"] = compute_mean_and_sem(values, axis=1)
    excess, margin = variables["excess"], MIN_Z_SCORE * variables["excess_sem"] + ERROR_FLOOR
    cases = {"diverges": np.isnan(excess), "worse": excess > margin, "better": excess < -margin}
    verdicts = ["", *np.select(list(cases.values()), list(cases), "unresolved").tolist()[1:]]
    settings = {"dimension": options["dimension"], "trials": options["trials"], "time": tuning.time}
    return xr.Dataset(
        {name: ("run", values) for name, values in (variables | {"verdict": verdicts}).items()}
        | {"confirmed": set(verdicts[1:]) <= {"worse", "diverges"}},
        {"run": list(runs)},
        build_attributes("confirmation", tuning.scenario, "simulation", options["seed"], **settings),
    )


def validate_confirmation_options(
    dimension: int = DEFAULT_DIMENSION, trials: int = DEFAULT_TRIALS, seed: int = 0
) -> dict[str, Any]:
    """Validate the arguments of `simulate`, requiring enough trials to estimate a standard error."""
    return {
        "dimension": validate_argument("dimension", dimension, Count),
        "trials": validate_argument("trials", trials, Annotated[Count, Field(ge=4)]),
        "seed": validate_argument("seed", seed, Seed),
    }


def _generate_neighbours(tuning: Tuning, factor: float) -> Iterator[tuple[str, _TrainingRun]]:
    """Yield the label and run for each tuned setting divided and multiplied by `factor`, within bounds."""
    for name, best in tuning.best.items():
        if not (isinstance(best, float) or is_schedule(name, best)):
            continue
        bounds = tuning.bounds[name]
        for operator, scale in (("/", 1 / factor), ("×", factor)):
            value: float | Array
            if is_schedule(name, best):
                times, rates = np.transpose(best)
                value = np.column_stack([times, np.clip(scale * rates, bounds.low, bounds.high)])
                label = f"{name} {operator} {factor:g}"
            else:
                scaled = scale * best or _ZERO_NEIGHBOUR_FRACTION * bounds.extreme_value
                value = float(np.clip(scaled, bounds.low, bounds.high))
                label = f"{name} = {value:.4g}"
            if name == "time":
                yield label, _TrainingRun(tuning.scenario, float(value))
            else:
                yield label, _TrainingRun(tuning.scenario.replace(**{name: value}), tuning.time)


def _extract_trial_errors(label: str, outcome: Outcome, trial_count: int) -> Array:
    """Extract the final generalization errors, (trial,), which are NaN for an alternative that diverges."""
    if not isinstance(outcome, Failure):
        return outcome.generalization_error.isel(time=-1).values
    if label == "tuned" or outcome.kind != "computation":
        raise ComputationError(f"The simulation of the run '{label}' failed. {outcome.reason}")
    return np.full(trial_count, np.nan)
