"""The objective of tuning: the generalization error that one theory predicts for variants of a scenario."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...dynamics.prediction import MAX_ACCURACY, predict, prepare_prediction
from ...model.results import read_settings
from ...model.scenario import Scenario
from ...runtime.arrays import Array
from ...runtime.progress import Progress, ignore_progress, scale_progress
from ...storage.destinations import PathLike
from ...storage.point_store import PointStore
from ..summaries.curve import ERROR_FLOOR, Curve, find_best_stop
from ..sweeps.calls import Call, Failure, Outcome
from ..sweeps.cluster import validate_executor, validate_workers
from ..sweeps.points import compute_points, require_any_result

# Differences between errors below this are dominated by rounding.
MIN_RESOLVED_ERROR = 100 * ERROR_FLOOR
# The typical relative error of a deterministic theory, as a fraction of its `accuracy`.
_TYPICAL_ERROR_FRACTION = 0.4

# New values for some fields of a scenario.
type FieldChanges = Mapping[str, Any]


class Score(NamedTuple):
    """The least `error` over the output times, its `sem` and its `time`; or NaNs and a `failure` reason."""

    error: float
    sem: float
    time: float
    failure: str = ""


class Objective:
    """Solves and scores batches of variants of `scenario` in parallel. The arguments are those of `tune`."""

    def __init__(
        self,
        scenario: Scenario,
        predict_options: Mapping[str, Any],
        store: PathLike | None,
        executor: Any,
        workers: int | None,
        progress: Progress | None,
    ) -> None:
        validate_executor(executor)
        self.scenario, self.progress = scenario, progress or ignore_progress
        self.predict_options = predict_options
        """`method`, `accuracy` and `seed`."""
        self.progress_per_batch = 0.25
        """The fraction of the remaining progress that each batch takes, since their number is unknown."""
        self._executor, self._workers = executor, validate_workers(workers, executor)
        self._store = None if store is None else PointStore(store)
        self._history: list[tuple[FieldChanges, Score]] = []
        self._solve_count, self._completed_fraction = 0, 0.0

    def resolve_accuracy(self, scenario: Scenario, times: Array) -> float:
        """Validate the arguments of `predict` for `scenario`, and return the accuracy that it would use."""
        _, task = prepare_prediction(scenario, times, **self.predict_options)
        return task.accuracy

    def solve_variants(
        self, variants: Sequence[FieldChanges], times: Array, coarse: bool = False
    ) -> list[Outcome]:
        """Predict each variant's learning curve, with three times the tolerance if `coarse`.

        Every solve has its own seed, so sampling errors are independent.
        """
        calls = []
        for changes in variants:
            scenario, options = self.scenario.replace(**changes), dict(self.predict_options)
            if coarse:
                options["accuracy"] = min(3 * self.resolve_accuracy(self.scenario, times), MAX_ACCURACY)
            self._solve_count += 1
            options["seed"] = int(np.random.default_rng([options["seed"], self._solve_count]).integers(2**31))
            calls.append(Call(predict, scenario, {"time": times, **options}))
        start_fraction = self._completed_fraction
        self._completed_fraction += self.progress_per_batch * (1 - start_fraction)
        progress = scale_progress(self.progress, start_fraction, self._completed_fraction)
        return compute_points(calls, progress, self._store, self._executor, self._workers)

    def score_variants(
        self, variants: Sequence[FieldChanges], times: Array, coarse: bool = False
    ) -> list[Score]:
        """Solve and score each variant, and record the scores. Raise if the whole first batch fails."""
        outcomes = self.solve_variants(variants, times, coarse)
        if not self._history:
            require_any_result(outcomes)
        scores = [compute_score(outcome) for outcome in outcomes]
        self._history += zip(variants, scores, strict=True)
        return scores

    def build_history_table(self, fields: Sequence[str]) -> xr.Dataset:
        """Tabulate the values of `fields` and the score of every recorded variant, along the axis `point`."""
        variants, scores = zip(*self._history, strict=True)
        columns = {field: [changes[field] for changes in variants] for field in fields} | {
            "stopping_time": [score.time for score in scores],
            "generalization_error": [score.error for score in scores],
            "generalization_error_sem": [score.sem for score in scores],
            "failure": np.array([score.failure for score in scores], object),
        }
        return xr.Dataset({name: ("point", values) for name, values in columns.items()})


def extract_error_curve(prediction: xr.Dataset) -> Curve:
    """Extract the generalization error of `prediction`, with standard errors of 0 if it is deterministic."""
    values = prediction.generalization_error.values
    sem = np.asarray(prediction.get("generalization_error_sem", 0 * values))
    return Curve(prediction.time.values, values, sem)


def compute_score(outcome: Outcome) -> Score:
    """Score a solve by the minimum of its generalization error over time."""
    if isinstance(outcome, Failure):
        return Score(np.nan, np.nan, np.nan, outcome.reason)
    curve = extract_error_curve(outcome)
    stop = find_best_stop(curve._replace(sem=0 * curve.sem))
    sem = np.interp(stop.time, curve.times, curve.sem)
    if "generalization_error_sem" not in outcome:
        sem = _TYPICAL_ERROR_FRACTION * read_settings(outcome)["accuracy"] * stop.error
    return Score(float(stop.error), float(np.hypot(sem, ERROR_FLOOR)), float(stop.time))


def compute_log_errors(scores: Sequence[Score]) -> tuple[Array, Array]:
    """Compute log(error + `MIN_RESOLVED_ERROR`) and its standard error, which are inf and 0 for a failure."""
    errors, sems = np.array([score.error for score in scores]), np.array([score.sem for score in scores])
    errors, has_failed = np.maximum(errors, 0) + MIN_RESOLVED_ERROR, np.isnan(errors)
    return np.where(has_failed, np.inf, np.log(errors)), np.where(has_failed, 0, sems / errors)
